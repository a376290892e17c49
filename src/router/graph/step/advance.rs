//! Brings the nodes that a slice has touched to its end, and wakes those who read a result that changed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ahash::AHashSet;
use parking_lot::Mutex;

use super::frames::FrameBuffer;
use super::state::{JOB_WEIGHT, Outcome, Step};
use crate::error::{Cause, Error, Result};
use crate::protocol::{Format, Notice};
use crate::router::graph::binding::Id;
use crate::router::graph::change::Change;
use crate::router::graph::loader::{Loader, NewlyMade};
use crate::router::graph::node::{Node, Output};
use crate::router::index::Listener;
use crate::router::pace::Verdict;
use crate::value::Value;

struct Job {
    node: Box<Node>,
    cancelled: Option<Arc<AtomicBool>>,
    /// The encoding of one of its live members, if it has any.
    format: Option<Format>,
    frames: Option<Vec<Notice>>,
    result: Result<Change, Verdict>,
    has_turned_costly: bool,
    /// It takes over another plan, and so another key.
    is_replanned: bool,
}

impl Step<'_> {
    pub fn advance(&mut self, ids: AHashSet<Id>) {
        let mut jobs: Vec<Job> = ids.into_iter().filter_map(|id| self.lend(id)).collect();
        self.services.stats.node_evaluations.inc_by(jobs.len() as u64);
        let pending = Mutex::new(NewlyMade::default());
        let work = jobs
            .iter()
            .map(|job| job.node.invalidations.len().max(JOB_WEIGHT))
            .sum();
        let step = &*self;
        self.pace
            .run_all(&mut jobs, work, self.services, |job| step.run(job, &pending));
        self.graph.adopt(pending.into_inner().additions);
        jobs.into_iter().for_each(|job| self.take_back(job));
    }

    fn lend(&mut self, id: Id) -> Option<Job> {
        let member = self.graph.members_of(id).find(|member| member.is_live);
        let format = member.map(|member| member.subscription.subscriber.format);
        let cancelled = self.cancelled(id);
        let node = self.graph.nodes.remove(&id)?;
        Some(Job {
            is_replanned: node.next_bound.is_some(),
            node,
            cancelled,
            format,
            frames: None,
            result: Ok(Change::None),
            has_turned_costly: false,
        })
    }

    fn run(&self, job: &mut Job, pending: &Mutex<NewlyMade>) {
        let node = &mut job.node;
        let payers = node.charge.shared_payers();
        let mut frames = job.format.map(|format| FrameBuffer::new(&node.bound.call, format));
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

    fn take_back(&mut self, job: Job) {
        let Job {
            node,
            frames,
            result,
            has_turned_costly,
            is_replanned,
            format,
            ..
        } = job;
        let id = node.id;
        let key = node.bound.key;
        let is_subquery = node.bound.call.is_subquery();
        let output = matches!(result, Ok(Change::Value(_))).then(|| node.output());
        self.graph.nodes.insert(id, node);
        let change = match result {
            Ok(change) => change,
            Err(verdict) => return self.drop_node(id, &verdict, None),
        };
        if is_replanned && *self.graph.node_ids.entry(key).or_insert(id) != id {
            self.graph.duplicates.push(id);
        }
        self.graph.register(id);
        if has_turned_costly && !is_subquery {
            self.outcomes.push(Outcome::TurnedCostly { node: id });
        }
        match (change, output) {
            (Change::Value(old), Some(Output::Value(new))) => self.wake_readers_of_value(id, &old, &new),
            (Change::Keys(keys), _) => {
                self.wake_readers(id, |key| matches!(key, Value::Bytes(key) if keys.contains(&key[..])));
            }
            (Change::Rows, _) if format.is_some() => self.outcomes.push(Outcome::Changed { node: id, frames }),
            _ => {}
        }
    }

    fn wake_readers_of_value(&mut self, node: Id, old: &Value, new: &Value) {
        let differing = std::cell::OnceCell::new();
        self.wake_readers(node, |searched_for| {
            match differing.get_or_init(|| differing_elements(old, new)) {
                // An element of another type may be converted before it is compared.
                Some(elements) => elements
                    .iter()
                    .any(|element| element == searched_for || !is_same_type(element, searched_for)),
                None => true,
            }
        });
    }

    /// Wakes those who read a subquery whose result has changed, unless they only looked for an element that has not.
    fn wake_readers(&mut self, node: Id, has_changed: impl Fn(&Value) -> bool) {
        let bindings = self.graph.nodes.get(&node).into_iter().flat_map(|node| &node.bindings);
        let readers = bindings
            .filter_map(|id| self.binding(*id))
            .flat_map(|binding| &binding.readers);
        let woken: Vec<Listener> = readers
            .filter(|(_, searched_for)| searched_for.as_ref().is_none_or(&has_changed))
            .map(|(reader, _)| *reader)
            .collect();
        woken.into_iter().for_each(|reader| self.wake(reader, None));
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
