//! Brings the nodes that a slice has touched to its end, and wakes those who read a result that changed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ahash::AHashSet;
use parking_lot::Mutex;

use super::frames::{Audience, FrameBuffer};
use super::state::{JOB_WEIGHT, Outcome, Step};
use crate::error::{Cause, Error, Result};
use crate::protocol::Notice;
use crate::router::graph::binding::Id;
use crate::router::graph::change::Change;
use crate::router::graph::loader::{Loader, NewlyMade};
use crate::router::graph::node::{Node, Output};
use crate::router::index::Listener;
use crate::router::pace::Verdict;
use crate::router::prefetch::prefetch;
use crate::value::Value;

/// The memory of this many nodes is asked for at once.
const PREFETCHED_TOGETHER: usize = 16;

struct Job {
    node: Box<Node>,
    cancelled: Option<Arc<AtomicBool>>,
    /// `None` if it has no live members.
    audience: Option<Audience>,
    frames: Option<Vec<Notice>>,
    result: Result<Change, Verdict>,
    has_turned_costly: bool,
    /// It takes over another plan, and so another key.
    is_replanned: bool,
}

impl Step<'_> {
    pub fn advance(&mut self, ids: AHashSet<Id>) {
        let mut jobs = Vec::with_capacity(ids.len());
        jobs.extend(ids.into_iter().filter_map(|id| self.lend(id)));
        jobs.iter().for_each(|job| self.prefetch_binding(&job.node));
        for job in &mut jobs {
            job.audience = self.audience_of(&job.node);
        }
        self.services.stats.node_evaluations.inc_by(jobs.len() as u64);
        let pending = Mutex::new(NewlyMade::default());
        let work = jobs
            .iter()
            .map(|job| job.node.invalidations.len().max(JOB_WEIGHT))
            .sum();
        let step = &*self;
        self.pace.run_in_parts(&mut jobs, work, self.services, |part| {
            for jobs in part.chunks_mut(PREFETCHED_TOGETHER) {
                jobs.iter_mut().for_each(|job| job.node.prefetch());
                jobs.iter_mut().for_each(|job| step.run(job, &pending));
            }
        });
        self.graph.adopt(pending.into_inner().additions);
        let mut woken = Vec::new();
        jobs.into_iter().for_each(|job| self.take_back(job, &mut woken));
        self.graph.prefetch_nodes(&woken);
        woken.into_iter().for_each(|reader| self.wake(reader, None));
    }

    fn lend(&mut self, id: Id) -> Option<Job> {
        let cancelled = self.cancelled(id);
        let node = self.graph.nodes.remove(&id)?;
        Some(Job {
            is_replanned: node.next_bound.is_some(),
            node,
            cancelled,
            audience: None,
            frames: None,
            result: Ok(Change::None),
            has_turned_costly: false,
        })
    }

    /// Most nodes have one binding, which leads to those who are told of a change.
    fn prefetch_binding(&self, node: &Node) {
        let first = node.bindings.iter().next();
        if let Some(binding) = first.and_then(|id| self.binding(*id)) {
            prefetch(binding);
        }
    }

    fn audience_of(&self, node: &Node) -> Option<Audience> {
        // A subquery has no members, and may have a great many bindings to look through.
        if node.depth > 0 {
            return None;
        }
        Audience::of(node.bindings.iter().flat_map(|id| self.graph.members_of_binding(*id)))
    }

    fn run(&self, job: &mut Job, pending: &Mutex<NewlyMade>) {
        let node = &mut job.node;
        let payers = node.charge.shared_payers();
        let mut frames = job
            .audience
            .map(|audience| FrameBuffer::new(&node.bound.call, audience));
        let attempt = self
            .pace
            .attempt(&payers, job.cancelled.take(), self.services, |budget| {
                let loader = Loader::new(self.graph, pending, &payers, self.services, budget);
                self.evaluate(node, &loader, &mut frames)
            });
        job.has_turned_costly = node.cost.add(attempt.time, self.services);
        job.result = attempt.result;
        job.frames = frames.and_then(|frames| frames.finish(self.pace, self.services));
    }

    fn evaluate(&self, node: &mut Node, loader: &Loader, frames: &mut Option<FrameBuffer>) -> Result<Change> {
        let bound = node.next_bound.clone().unwrap_or_else(|| node.bound.clone());
        let can_skip = node.has_nothing_to_maintain();
        let advanced = loader.with_binder(&bound.call, &bound.viewer, |binder| {
            node.advance(self.slice, self.changes, binder, &mut |change| {
                let Some(frames) = frames else { return Ok(()) };
                frames.push(change, self.pace, self.services);
                if frames.has_overflowed() && can_skip {
                    return Err(Error::new(Cause::Cancelled, "Nobody can take these rows"));
                }
                Ok(())
            })
        });
        match advanced {
            Err(error) if *error.cause() == Cause::Cancelled && can_skip => {
                node.skip_step(self.slice.number);
                Ok(Change::Rows)
            }
            advanced => advanced,
        }
    }

    /// Adds to `woken` those who must hear that its result has changed.
    fn take_back(&mut self, job: Job, woken: &mut Vec<Listener>) {
        let Job {
            node,
            frames,
            result,
            has_turned_costly,
            is_replanned,
            audience,
            ..
        } = job;
        let id = node.id;
        let new_key = is_replanned.then(|| node.bound.key);
        let is_subquery = node.depth > 0;
        let output = matches!(result, Ok(Change::Value(_))).then(|| node.output());
        self.graph.nodes.insert(id, node);
        let change = match result {
            Ok(change) => change,
            Err(verdict) => return self.drop_node(id, &verdict, None),
        };
        if let Some(key) = new_key
            && *self.graph.node_ids.entry(key).or_insert(id) != id
        {
            self.graph.duplicates.push(id);
        }
        self.graph.register(id);
        if has_turned_costly && !is_subquery {
            self.outcomes.push(Outcome::TurnedCostly { node: id });
        }
        match (change, output) {
            (Change::Value(old), Some(Output::Value(new))) => woken.extend(self.readers_of_value(id, &old, &new)),
            (Change::Keys(keys), _) => {
                woken.extend(self.readers(id, |key| matches!(key, Value::Bytes(key) if keys.contains(&key[..]))));
            }
            (Change::Rows, _) if audience.is_some() => self.outcomes.push(Outcome::Changed { node: id, frames }),
            _ => {}
        }
    }

    fn readers_of_value(&self, node: Id, old: &Value, new: &Value) -> Vec<Listener> {
        let differing = std::cell::OnceCell::new();
        self.readers(node, |searched_for| {
            match differing.get_or_init(|| differing_elements(old, new)) {
                // An element of another type may be converted before it is compared.
                Some(elements) => elements
                    .iter()
                    .any(|element| element == searched_for || !is_same_type(element, searched_for)),
                None => true,
            }
        })
    }

    /// Those who read a subquery whose result has changed, unless they only looked for an element that has not.
    fn readers(&self, node: Id, has_changed: impl Fn(&Value) -> bool) -> Vec<Listener> {
        let bindings = self.graph.node(node).into_iter().flat_map(|node| node.bindings.iter());
        let readers = bindings
            .filter_map(|id| self.binding(*id))
            .flat_map(|binding| binding.readers.iter());
        readers
            .filter(|(_, searched_for)| searched_for.as_ref().is_none_or(&has_changed))
            .map(|(reader, _)| *reader)
            .collect()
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
