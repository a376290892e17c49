//! Runs the flows that a slice touched, each within a budget and none at another's risk.
//!
//! Flows are hashed into many more partitions than there are workers, which pull them as they come
//! free. Every flow comes back with its frames or a verdict, even after a panic, so the barrier at the
//! end of a slice always completes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::account::SLICE_BUDGET;
use super::engine::FlowId;
use super::flow::{Flow, Slice};
use super::frame::Notice;
use super::lane::Stream;
use super::{Reason, Router};
use crate::error::{Cause, Error, Result};
use crate::meter::Stopwatch;
use crate::query::Budget;

const PARTITIONS: FlowId = 256;
/// With fewer candidates than this, waking the workers costs more than it saves.
const WORTH_SHARING: u64 = 512;
/// Once a slice has taken this long, each further flow gets only `HURRIED`.
const LONG_SLICE: Duration = Duration::from_millis(400);
const HURRIED: Duration = Duration::from_millis(2);
/// The most bytes of frames that one slice holds before they are delivered.
const MOST_BUFFERED: usize = 128 << 20;

pub struct Job {
    pub id: FlowId,
    pub flow: Option<Box<Flow>>,
    pub notices: Vec<Notice>,
    pub verdict: Option<Verdict>,
}

/// Why a flow did not get through a slice.
pub enum Verdict {
    /// Its members should join again from before the slice.
    Rejoin,
    /// The same, because it ran out of time.
    Costly,
    /// The same, because its account's other flows, or the slice, left it too little. Only its owner is to blame.
    Starved,
    End(Reason, String),
}

/// How flows are run, and where their frames go.
pub enum Pace<'a> {
    /// On the tail: briefly, with frames kept until the slice is done.
    Shared { slice: u64, started: Instant, buffered: AtomicUsize },
    /// In a lane: at length, and as fast as the connection reads.
    Own(&'a Stream<'a>),
}

impl Job {
    pub fn new(id: FlowId, flow: Box<Flow>, verdict: Option<Verdict>) -> Self {
        Self { id, flow: Some(flow), notices: Vec::new(), verdict }
    }
}

impl Verdict {
    /// The end that an error means for a subscription.
    pub fn of(error: &Error) -> Self {
        let reason = match error.cause() {
            Cause::NotFound("Namespace" | "Database" | "Table" | "Cursor", _) => Reason::Removed,
            Cause::Cancelled => Reason::Killed,
            Cause::Truncated => Reason::Lagged,
            Cause::TimedOut(_) | Cause::Interrupted | Cause::Limit | Cause::Exhausted => Reason::TooCostly,
            _ => Reason::Failed,
        };
        Self::End(reason, error.to_string())
    }
}

impl Pace<'_> {
    pub fn shared() -> Self {
        static SLICES: AtomicU64 = AtomicU64::new(1);
        Self::Shared {
            slice: SLICES.fetch_add(1, Ordering::Relaxed),
            started: Instant::now(),
            buffered: AtomicUsize::new(0),
        }
    }

    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Shared { .. })
    }

    /// Counts time against a flow's account, and gives what that has left of this slice.
    pub fn charge(&self, flow: &Flow, time: Duration) -> Duration {
        match self {
            Self::Shared { slice, .. } => flow.charge.account.spend(*slice, time),
            Self::Own(_) => Duration::MAX,
        }
    }

    /// Runs `work` on a flow, at its account's expense. Gives a verdict if it did not finish.
    pub fn attempt(
        &self,
        flow: &mut Flow,
        router: &Router,
        work: impl FnOnce(&mut Flow, &Budget) -> Result<()>,
    ) -> Option<Verdict> {
        let (stopwatch, left) = (Stopwatch::start(), self.charge(flow, Duration::ZERO));
        let (budget, share) = match self {
            Self::Shared { .. } if left.is_zero() => return Some(Verdict::Starved),
            Self::Shared { started, .. } => {
                let share = if stopwatch.started() - *started > LONG_SLICE { left.min(HURRIED) } else { left };
                (router.budget(None).sharing(stopwatch, share), share)
            }
            Self::Own(_) => (router.budget(flow.members.first().map(|member| member.ended.clone())), left),
        };
        let result = catch_unwind(AssertUnwindSafe(|| work(flow, &budget)));
        let spent = stopwatch.elapsed();
        router.add_cost(flow, spent);
        self.charge(flow, spent);
        match result {
            Ok(Ok(())) => None,
            Ok(Err(error)) => Some(match error.cause() {
                Cause::TimedOut(_) if self.is_shared() && share < SLICE_BUDGET / 2 => Verdict::Starved,
                Cause::TimedOut(_) if self.is_shared() => Verdict::Costly,
                Cause::Interrupted if self.is_shared() => Verdict::Rejoin,
                _ => Verdict::of(&error),
            }),
            Err(_) => Some(Verdict::End(
                Reason::Failed,
                "The server hit a bug while it evaluated this query. Its log has the details".into(),
            )),
        }
    }

    pub fn run_all(&self, jobs: &mut [Job], slice: &Slice, router: &Router, candidates: u64) {
        if !self.is_shared() || candidates < WORTH_SHARING || jobs.len() < 2 {
            return jobs.iter_mut().for_each(|job| self.run(job, slice, router));
        }
        jobs.sort_unstable_by_key(|job| job.id % PARTITIONS);
        let partitions: Vec<&mut [Job]> = jobs.chunk_by_mut(|a, b| a.id % PARTITIONS == b.id % PARTITIONS).collect();
        router.workers.install(|| {
            partitions.into_par_iter().with_max_len(1).for_each(|partition| {
                rayon::current_thread_index()
                    .inspect(|worker| _ = router.stats.partitions.get_or_create(&[("worker", *worker)]).inc());
                partition.iter_mut().for_each(|job| self.run(job, slice, router));
            });
        });
    }

    fn run(&self, job: &mut Job, slice: &Slice, router: &Router) {
        let Some(flow) = job.flow.as_deref_mut().filter(|_| job.verdict.is_none()) else { return };
        let Some(first) = flow.members.first().cloned() else { return };
        let mut bytes = 0;
        job.verdict = self.attempt(flow, router, |flow, budget| {
            flow.run(slice, router, budget, &mut |notice| match self {
                Self::Own(stream) => stream.send(&first, &notice, budget),
                Self::Shared { buffered, .. } => {
                    let size = notice.size(first.subscriber.format);
                    bytes += size;
                    job.notices.push(notice);
                    // More than any outbox takes: its members will be parked, so the rest would be wasted.
                    let is_too_much =
                        bytes > router.options.outbox || buffered.fetch_add(size, Ordering::Relaxed) > MOST_BUFFERED;
                    if is_too_much {
                        Err(Error::new(Cause::Interrupted, "Too many frames for one slice"))
                    } else {
                        Ok(())
                    }
                }
            })
        });
    }
}
