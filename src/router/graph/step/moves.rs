//! Takes bindings from their node to one with their new plan, and finds what their members must be sent.

use super::frames::{Audience, FrameBuffer};
use super::state::{Outcome, Phase, Step, Switch};
use crate::error::Result;
use crate::router::bind::BoundPlan;
use crate::router::graph::binding::Id;
use crate::router::graph::node::Node;
use crate::router::index::Listener;
use crate::router::pace::Verdict;
use crate::router::result::{Lists, Row, steps_between};
use crate::router::snapshot::Rows;
use crate::value::RecordId;

impl Step<'_> {
    /// If others hold a node with the new plan, the bindings switch to it, and no row is read. Or else
    /// their own node takes the new plan, and reads only the rows between the two.
    pub fn move_bindings(&mut self, from: Id, bound: BoundPlan, bindings: Vec<Id>) {
        let Some(node) = self.graph.node(from).filter(|node| node.bound.key != bound.key) else {
            return;
        };
        if !node.bound.can_become(&bound) {
            return self.drop_bindings(&bindings, &Verdict::Rejoin);
        }
        match self.graph.node_ids.get(&bound.key).and_then(|id| self.graph.node(*id)) {
            Some(loaded) if bound.call.is_subquery() => self.switch_subquery(&bindings, loaded.id),
            Some(loaded) if node.keeps_results() && loaded.keeps_results() => {
                self.begin_switch(from, bindings, loaded.id)
            }
            _ => self.replan(from, bound, &bindings),
        }
    }

    fn drop_bindings(&mut self, bindings: &[Id], verdict: &Verdict) {
        for id in bindings {
            self.drop_binding(*id, verdict, None);
        }
    }

    /// Gives the bindings' node the new plan, or a copy of it if others hold it too, or are about to.
    fn replan(&mut self, from: Id, bound: BoundPlan, bindings: &[Id]) {
        let Some(node) = self.graph.node(from) else { return };
        let mut id = from;
        if bindings.len() == node.bindings.len() && !self.switch_targets.contains(&from) {
            self.graph.forget_key(from);
        } else {
            let payers = self
                .binding(bindings[0])
                .map_or(&node.charge, |binding| &binding.charge)
                .shared_payers();
            let attempt = self
                .pace
                .attempt(&payers, None, self.services, |_| Ok(node.fork(&payers, self.services)));
            let fork = match attempt.result {
                Ok(fork) => fork,
                Err(verdict) => return self.drop_bindings(bindings, &verdict),
            };
            id = fork.id;
            self.graph.insert_node(fork);
            for binding in bindings {
                self.graph.move_binding(*binding, id);
            }
        }
        self.schedule(id, bound.call.depth, Phase::Advance);
        if let Some(node) = self.graph.nodes.get_mut(&id) {
            node.next_bound = Some(bound.into());
        }
    }

    fn switch_subquery(&mut self, bindings: &[Id], to: Id) {
        for id in bindings {
            self.graph.move_binding(*id, to);
            let readers = self.binding(*id).into_iter().flat_map(|binding| binding.readers.keys());
            for reader in readers.copied().collect::<Vec<Listener>>() {
                self.wake(reader, None);
            }
        }
    }

    /// Until the graph settles, the bindings hold neither node, so that they get neither's frames.
    fn begin_switch(&mut self, from: Id, bindings: Vec<Id>, to: Id) {
        let old_rows = self
            .graph
            .nodes
            .get_mut(&from)
            .and_then(|node| node.rows(self.graph.slice, self.services));
        let Some(old_rows) = old_rows else {
            return self.drop_bindings(&bindings, &Verdict::Rejoin);
        };
        for id in &bindings {
            self.graph.release_node(from, *id);
        }
        self.switch_targets.insert(to);
        self.switches.push(Switch { bindings, old_rows, to });
    }

    /// Now that every node stands at the end of the slice, compares what each switch left with what it finds.
    pub fn finish_switches(&mut self) {
        for switch in std::mem::take(&mut self.switches) {
            match self.frames_of_switch(&switch) {
                Ok(frames) => {
                    self.graph
                        .arrivals
                        .extend(switch.bindings.iter().map(|binding| (*binding, switch.to)));
                    self.outcomes.push(Outcome::Moved {
                        bindings: switch.bindings,
                        frames: frames.and_then(|frames| frames.finish(self.pace, self.services)),
                    });
                }
                Err(verdict) => {
                    for id in switch.bindings {
                        self.drop_binding(id, &verdict, Some(switch.old_rows.clone()));
                    }
                }
            }
        }
    }

    /// `None` if no member is live.
    fn frames_of_switch(&mut self, switch: &Switch) -> Result<Option<FrameBuffer>, Verdict> {
        let node = self.graph.nodes.get_mut(&switch.to).filter(|node| node.keeps_results());
        let new_rows = node
            .and_then(|node| node.rows(self.slice.number, self.services))
            .ok_or(Verdict::Rejoin)?;
        let node = self.graph.node(switch.to).ok_or(Verdict::Rejoin)?;
        let binding = self.binding(switch.bindings[0]).ok_or(Verdict::Rejoin)?;
        let members = switch
            .bindings
            .iter()
            .flat_map(|binding| self.graph.members_of_binding(*binding));
        let Some(audience) = Audience::of(members) else {
            return Ok(None);
        };
        let mut frames = FrameBuffer::new(&node.bound.call, audience);
        let compare = |_: &_| self.compare(&switch.old_rows, &new_rows, node, &mut frames);
        self.pace
            .attempt(binding.charge.payers(), None, self.services, compare)
            .result?;
        Ok(Some(frames))
    }

    fn compare(&self, old: &Rows, new: &Rows, node: &Node, frames: &mut FrameBuffer) -> Result<()> {
        let kept_result = |row: &Row| Ok(row.result.clone().unwrap_or_default());
        let is_deleted = |id: &RecordId| {
            let of_rows = node.bound.select().filter(|select| select.plan.grouping.is_none());
            let change = of_rows.and_then(|select| self.changes.get(select.selection.table.space, id));
            Ok(change.is_some_and(|change| change.after.is_none()))
        };
        let lists = Lists {
            old: &old.rows,
            new: &new.rows,
            old_result: &kept_result,
            new_result: &kept_result,
            is_deleted: &is_deleted,
        };
        for step in steps_between(&old.rows, &new.rows) {
            lists.emit(step, &mut |change| {
                frames.push(change, self.pace, self.services);
                Ok(())
            })?;
        }
        Ok(())
    }
}
