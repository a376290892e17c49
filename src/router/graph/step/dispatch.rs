//! Finds the bindings and nodes that a slice's changes concern.

use super::state::Step;
use crate::error::{Error, Result};
use crate::router::bind::BoundPlan;
use crate::router::graph::binding::Id;
use crate::router::graph::node::Node;
use crate::router::index::Resolver;
use crate::router::pace::Verdict;

impl Step<'_> {
    /// A plan is made from definitions, so it goes when they change. Its subscriptions join again.
    pub fn drop_redefined(&mut self) -> Result<()> {
        let redefined = self.slice.redefined()?;
        if redefined.is_empty() {
            return Ok(());
        }
        let catalog = self.slice.to.view.definitions();
        let is_concerned = |node: &Node| {
            let BoundPlan { call, viewer, .. } = &*node.bound;
            match call.select() {
                // A named view is held with no change to its own definition.
                Some(call) if catalog.is_held_by_name(&viewer.caller.place, &call.table) => true,
                Some(call) => redefined.concern(&viewer.caller.place, &call.table, call.reads_other_tables),
                None => redefined.concern(&viewer.caller.place, "", true),
            }
        };
        let concerned: Vec<Id> = self
            .graph
            .nodes
            .values()
            .filter(|node| is_concerned(node))
            .map(|node| node.id)
            .collect();
        for id in concerned {
            let Some(node) = self.graph.nodes.get_mut(&id) else {
                continue;
            };
            let (call, place) = (&node.bound.call, &node.bound.viewer.caller.place);
            // A mirror gets a new space when it is copied afresh, and so may its views.
            let is_there = |name| {
                let table = self.slice.to.view.definitions().table(place, name);
                table.is_some_and(|table| Some(table.space) == node.space() || table.is_replaceable())
            };
            let verdict = match call.select() {
                Some(call) if !is_there(&call.table) => Verdict::of(&Error::not_found("Table", &call.table)),
                _ => Verdict::Rejoin,
            };
            let rows = if call.is_subquery() {
                None
            } else {
                node.rows(self.graph.slice, self.services)
            };
            self.drop_node(id, &verdict, rows);
        }
        Ok(())
    }

    /// Hands each change to the bindings and nodes that it concerns.
    pub fn dispatch(&mut self) -> Result<()> {
        let mut found = Vec::new();
        let mut candidates = 0;
        for (at, change) in self.changes.all.iter().enumerate() {
            for (image, moment) in [(&change.before, &self.slice.from), (&change.after, &self.slice.to)] {
                if let Some(row) = image {
                    self.graph
                        .index
                        .probe(change.space, row, &Resolver::new(&moment.view), &mut found)?;
                }
            }
            found.sort_unstable();
            found.dedup();
            self.graph.prefetch_nodes(&found);
            for listener in found.drain(..) {
                let is_concerned = match self.graph.nodes.get_mut(&listener.owner) {
                    Some(node) => node.is_concerned(listener.slot, change),
                    None => self.binding(listener.owner).is_some_and(|binding| {
                        binding
                            .dependencies
                            .is_concerned(listener.slot, change.before.as_ref(), change.after.as_ref())
                    }),
                };
                if is_concerned {
                    candidates += 1;
                    self.wake(listener, Some(at as u32));
                    self.charge_dispatch(listener.owner, candidates);
                }
            }
        }
        self.services.stats.candidates.inc_by(candidates as u64);
        if self.slice.to.time != self.slice.from.time {
            for listener in self.graph.clock_listeners.clone() {
                self.wake(listener, None);
            }
        }
        Ok(())
    }

    fn charge_dispatch(&mut self, owner: Id, candidates: usize) {
        let Some(node) = self.graph.nodes.get(&owner) else {
            return;
        };
        if let Some(verdict) = self.pace.charge_dispatch(
            node.charge.payers(),
            node.invalidations.len(),
            candidates,
            self.services,
        ) {
            self.drop_node(owner, &verdict, None);
        }
    }
}
