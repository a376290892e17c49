//! Takes a graph through one slice.
//!
//! The predicate index finds the bindings and nodes that the slice's changes concern. They are then
//! dealt with from the deepest subqueries up, so that whatever an evaluation reads is already up to
//! date. At each depth the bindings come first: a user who loses a right must leave a node before that
//! node shows the slice's rows. A node whose result did not change wakes nobody.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ahash::{AHashMap, AHashSet};
use parking_lot::Mutex;

use super::binding::{Binding, Id, Member, Request};
use super::loader::{Loader, Pending};
use super::node::{Hit, Node};
use super::registry::Graph;
use crate::error::{Cause, Error, Result};
use crate::execute::Trace;
use crate::protocol::{Format, Notice};
use crate::router::account::Payers;
use crate::router::bind::BoundPlan;
use crate::router::dependencies::Reader;
use crate::router::index::{Listener, Resolver};
use crate::router::pace::{Pace, Verdict};
use crate::router::row_frames::RowFrames;
use crate::router::services::Services;
use crate::router::slice::{NetChanges, Slice};
use crate::router::snapshot::Rows;
use crate::value::Value;

/// Evaluating a node or a binding costs about as much as this many changes of a plain query.
const JOB_WEIGHT: usize = 16;

/// What a slice did to a subscription's result.
pub enum Outcome {
    /// For the node's live members. With no frames, there were more than any of them can take.
    Changed { node: Id, frames: Option<Vec<Notice>> },
    /// The node has now taken enough time to be reported, if no index serves it.
    TurnedCostly { node: Id },
    /// These are no longer in the graph. Those that were live hold the result from before the slice.
    Dropped {
        members: Vec<Member>,
        verdict: Verdict,
        rows: Option<Arc<Rows>>,
    },
}

/// Within one depth, the later phase is done first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Advance,
    Rebind,
}

struct Step<'a> {
    graph: &'a mut Graph,
    slice: &'a Slice,
    changes: &'a NetChanges,
    services: &'a Services,
    pace: &'a Pace,
    /// What has something to do, by depth.
    due: BTreeMap<(u8, Phase), AHashSet<Id>>,
    outcomes: Vec<Outcome>,
}

struct RebindJob {
    id: Id,
    request: Request,
    payers: Payers,
    cancelled: Option<Arc<AtomicBool>>,
    result: Option<Result<(BoundPlan, Trace), Verdict>>,
}

struct AdvanceJob {
    node: Box<Node>,
    cancelled: Option<Arc<AtomicBool>>,
    /// The encoding of one of its live members, if it has any.
    format: Option<Format>,
    old_value: Value,
    frames: Option<Vec<Notice>>,
    /// Whether its result changed.
    result: Result<bool, Verdict>,
    has_turned_costly: bool,
}

impl Graph {
    /// Call [`Self::settle`] once the outcomes have been dealt with.
    pub fn step(&mut self, slice: &Slice, services: &Services, pace: &Pace) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::new();
        if !self.is_empty() {
            let changes = NetChanges::of(slice.events().filter(|event| self.index.watches(event.space)));
            let mut step = Step {
                graph: self,
                slice,
                changes: &changes,
                services,
                pace,
                due: BTreeMap::new(),
                outcomes,
            };
            step.drop_redefined()?;
            step.dispatch()?;
            while let Some(((_, phase), ids)) = step.due.pop_last() {
                match phase {
                    Phase::Rebind => step.rebind(ids),
                    Phase::Advance => step.advance(ids),
                }
            }
            outcomes = step.outcomes;
        }
        self.at = slice.to.clone();
        self.slice = slice.number;
        Ok(outcomes)
    }
}

impl Step<'_> {
    /// A plan is made from definitions, so it goes when they change. Its subscriptions join again.
    fn drop_redefined(&mut self) -> Result<()> {
        let redefined = self.slice.redefined()?;
        if redefined.is_empty() {
            return Ok(());
        }
        let is_concerned = |node: &&Box<Node>| {
            let BoundPlan { call, viewer, .. } = &*node.bound;
            redefined.concern(&viewer.caller.place, &call.table, call.reads_other_tables)
        };
        let concerned: Vec<Id> = self
            .graph
            .nodes
            .values()
            .filter(is_concerned)
            .map(|node| node.id)
            .collect();
        for id in concerned {
            let Some(node) = self.graph.nodes.get_mut(&id) else {
                continue;
            };
            let (call, place) = (&node.bound.call, &node.bound.viewer.caller.place);
            let verdict = match self.slice.to.view.definitions().table(place, &call.table) {
                // A mirror gets a new space when it is copied afresh.
                Some(table) if table.space == node.space() || table.mirror.is_some() => Verdict::Rejoin,
                _ => Verdict::of(&Error::not_found("Table", &call.table)),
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
    fn dispatch(&mut self) -> Result<()> {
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

    fn binding(&self, id: Id) -> Option<&Binding> {
        self.graph.bindings.get(&id).map(|binding| &**binding)
    }

    fn charge_dispatch(&mut self, owner: Id, candidates: usize) {
        let Some(node) = self.graph.nodes.get(&owner) else {
            return;
        };
        if let Some(verdict) =
            self.pace
                .charge_dispatch(node.charge.payers(), node.hits.len(), candidates, self.services)
        {
            self.drop_node(owner, &verdict, None);
        }
    }

    /// Tells a binding or a node that one of its dependencies has been touched.
    fn wake(&mut self, Listener { owner, slot }: Listener, change: Option<u32>) {
        if let Some(node) = self.graph.nodes.get_mut(&owner) {
            node.hits.push(Hit { slot, change });
            if node.hits.len() == 1 {
                self.due
                    .entry((node.bound.call.depth, Phase::Advance))
                    .or_default()
                    .insert(owner);
            }
        } else if let Some(binding) = self.graph.bindings.get(&owner) {
            self.due
                .entry((binding.request.call.depth, Phase::Rebind))
                .or_default()
                .insert(owner);
        }
    }

    fn cancelled(&self, owner: Id) -> Option<Arc<AtomicBool>> {
        if self.pace.is_shared() {
            return None;
        }
        self.graph
            .any_subscription(owner)
            .map(|subscription| subscription.ended.clone())
    }

    fn rebind(&mut self, ids: AHashSet<Id>) {
        let job = |id: Id| {
            let binding = self.binding(id)?;
            let payers = binding.charge.shared_payers();
            Some(RebindJob {
                id,
                request: binding.request.clone(),
                payers,
                cancelled: self.cancelled(id),
                result: None,
            })
        };
        let mut jobs: Vec<RebindJob> = ids.into_iter().filter_map(job).collect();
        self.services.stats.refolds.inc_by(jobs.len() as u64);
        let pending = Mutex::new(Pending::default());
        let (graph, services, pace, at) = (&*self.graph, self.services, self.pace, &self.slice.to);
        let work = jobs.len() * JOB_WEIGHT;
        pace.run_all(&mut jobs, work, services, |job| {
            let attempt = pace.attempt(&job.payers, job.cancelled.take(), services, |budget| {
                Loader {
                    graph,
                    pending: &pending,
                    at,
                    services,
                    budget,
                    payers: &job.payers,
                }
                .bind(&job.request)
            });
            job.result = Some(attempt.result);
        });
        self.graph.adopt(pending.into_inner().additions);

        // Those who leave one node for the same plan move together.
        let mut moves = AHashMap::<(Id, u128), (BoundPlan, Vec<Id>)>::new();
        for RebindJob { id, result, .. } in jobs {
            match result.map(|result| result.and_then(|(bound, reads)| self.take_new_reads(id, reads).map(|()| bound)))
            {
                Some(Ok(bound)) => {
                    let Some(node) = self.binding(id).map(|binding| binding.node) else {
                        continue;
                    };
                    moves
                        .entry((node, bound.key))
                        .or_insert_with(|| (bound, Vec::new()))
                        .1
                        .push(id);
                }
                Some(Err(verdict)) => self.drop_binding(id, &verdict, None),
                None => {}
            }
        }
        for ((node, _), (bound, bindings)) in moves {
            self.move_bindings(node, bound, bindings);
        }
    }

    fn take_new_reads(&mut self, id: Id, reads: Trace) -> Result<(), Verdict> {
        let Some(binding) = self.graph.bindings.get_mut(&id) else {
            return Ok(());
        };
        binding.dependencies.record(Reader::Plan, reads);
        let weight = binding.weight();
        binding
            .charge
            .set(weight, &self.services.options)
            .map_err(|error| Verdict::of(&error))?;
        self.graph.register(id);
        Ok(())
    }

    /// Gives bindings a node with their new plan: the one that they hold if nobody else does, or else a copy.
    /// Its step then finds the difference, and reads only the rows between the two plans.
    fn move_bindings(&mut self, from: Id, bound: BoundPlan, bindings: Vec<Id>) {
        let Some(node) = self.graph.nodes.get(&from).filter(|node| node.bound.key != bound.key) else {
            return;
        };
        if !node.bound.can_become(&bound) {
            bindings
                .into_iter()
                .for_each(|id| self.drop_binding(id, &Verdict::Rejoin, None));
            return;
        }
        let mut id = from;
        if bindings.len() == node.bindings.len() {
            self.graph.forget_key(node.bound.key, from);
        } else {
            let payers = self
                .binding(bindings[0])
                .map_or(&node.charge, |binding| &binding.charge)
                .shared_payers();
            let mut fork = match self
                .pace
                .attempt(&payers, None, self.services, |_| Ok(node.fork(self.services)))
                .result
            {
                Ok(fork) => fork,
                Err(verdict) => {
                    return bindings
                        .into_iter()
                        .for_each(|id| self.drop_binding(id, &verdict, None));
                }
            };
            fork.charge.set_payers(payers);
            id = fork.id;
            self.graph.insert_node(fork);
            bindings
                .into_iter()
                .for_each(|binding| self.graph.move_binding(binding, id));
        }
        self.due
            .entry((bound.call.depth, Phase::Advance))
            .or_default()
            .insert(id);
        if let Some(node) = self.graph.nodes.get_mut(&id) {
            node.next_bound = Some(bound.into());
        }
    }

    fn advance(&mut self, ids: AHashSet<Id>) {
        let mut jobs: Vec<AdvanceJob> = ids.into_iter().filter_map(|id| self.lend(id)).collect();
        self.services.stats.node_evaluations.inc_by(jobs.len() as u64);
        let pending = Mutex::new(Pending::default());
        let work = jobs.iter().map(|job| job.node.hits.len().max(JOB_WEIGHT)).sum();
        let step = &*self;
        self.pace
            .run_all(&mut jobs, work, self.services, |job| step.run(job, &pending));
        self.graph.adopt(pending.into_inner().additions);
        jobs.into_iter().for_each(|job| self.take_back(job));
    }

    fn lend(&mut self, id: Id) -> Option<AdvanceJob> {
        let member = self.graph.members_of(id).find(|member| member.is_live);
        let format = member.map(|member| member.subscription.subscriber.format);
        let cancelled = self.cancelled(id);
        let node = self.graph.nodes.remove(&id)?;
        let old_value = node.value.clone();
        Some(AdvanceJob {
            node,
            cancelled,
            format,
            old_value,
            frames: None,
            result: Ok(false),
            has_turned_costly: false,
        })
    }

    fn run(&self, job: &mut AdvanceJob, pending: &Mutex<Pending>) {
        let (services, slice) = (self.services, self.slice);
        let node = &mut job.node;
        let payers = node.charge.shared_payers();
        let bound = node.next_bound.clone().unwrap_or_else(|| node.bound.clone());
        let can_skip = node.can_skip_step();
        let mut frames = job.format.map(|format| FrameBuffer::new(&bound, format));
        let attempt = self.pace.attempt(&payers, job.cancelled.take(), services, |budget| {
            let loader = Loader {
                graph: self.graph,
                pending,
                at: &slice.to,
                services,
                budget,
                payers: &payers,
            };
            let advanced = loader.with_binder(&bound.call, &bound.viewer, |binder| {
                node.advance(slice, self.changes, binder, &mut |change| {
                    let Some(frames) = &mut frames else { return Ok(()) };
                    let frame = frames.rows.push(change);
                    if !frames.keep(frame, self.pace, services) && can_skip {
                        return Err(Error::new(Cause::Cancelled, "Nobody can take these rows"));
                    }
                    Ok(())
                })
            });
            match advanced {
                Err(error) if *error.cause() == Cause::Cancelled && can_skip => {
                    node.skip_step(slice.number);
                    Ok(true)
                }
                advanced => advanced,
            }
        });
        job.has_turned_costly = node.cost.add(attempt.time, services);
        job.result = attempt.result;
        job.frames = frames.and_then(|mut frames| {
            let last = frames.rows.finish();
            frames.keep(last, self.pace, services);
            frames.kept
        });
    }

    fn take_back(&mut self, job: AdvanceJob) {
        let AdvanceJob {
            node,
            old_value,
            frames,
            result,
            has_turned_costly,
            format,
            ..
        } = job;
        let id = node.id;
        let key = node.bound.key;
        let is_subquery = node.bound.call.is_subquery();
        let new_value = node.value.clone();
        self.graph.nodes.insert(id, node);
        let has_changed = match result {
            Ok(has_changed) => has_changed,
            Err(verdict) => return self.drop_node(id, &verdict, None),
        };
        self.graph.register(id);
        if *self.graph.node_ids.entry(key).or_insert(id) != id {
            self.graph.duplicates.push(id);
        }
        if has_turned_costly && !is_subquery {
            self.outcomes.push(Outcome::TurnedCostly { node: id });
        }
        if has_changed && is_subquery {
            self.wake_readers(id, &old_value, &new_value);
        } else if has_changed && format.is_some() {
            self.outcomes.push(Outcome::Changed { node: id, frames });
        }
    }

    /// Wakes those who read a subquery whose result has changed, unless they only looked for an element that has not.
    fn wake_readers(&mut self, node: Id, old: &Value, new: &Value) {
        let differing = std::cell::OnceCell::new();
        let is_concerned = |searched_for: &Option<Value>| {
            let Some(searched_for) = searched_for else { return true };
            match differing.get_or_init(|| differing_elements(old, new)) {
                // An element of another type may be converted before it is compared.
                Some(elements) => elements
                    .iter()
                    .any(|element| element == searched_for || !is_same_type(element, searched_for)),
                None => true,
            }
        };
        let bindings = self.graph.nodes.get(&node).into_iter().flat_map(|node| &node.bindings);
        let readers = bindings
            .filter_map(|id| self.binding(*id))
            .flat_map(|binding| &binding.readers);
        let woken: Vec<Listener> = readers
            .filter(|(_, searched_for)| is_concerned(searched_for))
            .map(|(reader, _)| *reader)
            .collect();
        woken.into_iter().for_each(|reader| self.wake(reader, None));
    }

    fn drop_node(&mut self, id: Id, verdict: &Verdict, rows: Option<Arc<Rows>>) {
        let Some(node) = self.graph.remove_node(id) else { return };
        for binding in &node.bindings {
            self.drop_binding(*binding, verdict, rows.clone());
        }
    }

    /// Those who read a subquery that is dropped ask for it again. If it still fails, that is their failure.
    fn drop_binding(&mut self, id: Id, verdict: &Verdict, rows: Option<Arc<Rows>>) {
        let Some(binding) = self.graph.remove_binding(id) else {
            return;
        };
        for reader in binding.readers.keys() {
            self.wake(*reader, None);
        }
        if !binding.members.is_empty() {
            let members = binding.members.into_values().collect();
            self.outcomes.push(Outcome::Dropped {
                members,
                verdict: verdict.clone(),
                rows,
            });
        }
    }
}

/// A result's frames for one slice, for as long as its subscribers can take them all.
struct FrameBuffer {
    rows: RowFrames,
    format: Format,
    kept: Option<Vec<Notice>>,
    bytes: usize,
}

impl FrameBuffer {
    fn new(bound: &BoundPlan, format: Format) -> Self {
        Self {
            rows: RowFrames::new(&bound.plan.select),
            format,
            kept: Some(Vec::new()),
            bytes: 0,
        }
    }

    /// Says whether all frames so far have been kept.
    fn keep(&mut self, frame: Option<Notice>, pace: &Pace, services: &Services) -> bool {
        if let (Some(frame), Some(kept)) = (frame, &mut self.kept) {
            // This encodes it, on the worker and not on the tail.
            let size = frame.size(self.format);
            services.stats.encodings.inc();
            kept.push(frame);
            if !pace.may_buffer(size, self.bytes, services) {
                self.kept = None;
            }
            self.bytes += size;
        }
        self.kept.is_some()
    }
}

/// The elements that only one of two arrays has.
fn differing_elements(old: &Value, new: &Value) -> Option<Vec<Value>> {
    let (Value::Array(old), Value::Array(new)) = (old, new) else {
        return None;
    };
    let old: BTreeSet<&Value> = old.iter().collect();
    let new: BTreeSet<&Value> = new.iter().collect();
    Some(
        old.symmetric_difference(&new)
            .map(|element| (*element).clone())
            .collect(),
    )
}

fn is_same_type(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Record(a, _), Value::Record(b, _)) => a.table() == b.table(),
        _ => a.type_name() == b.type_name(),
    }
}
