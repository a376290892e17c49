//! Runs the work that a slice calls for, each piece within a budget and none at another's risk.
//!
//! Every piece comes back with its result or a verdict, even after a panic, so the barrier at the end
//! of a slice always completes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::account::{Account, SLICE_BUDGET, kind_of, spend};
use super::reason::Reason;
use super::services::Services;
use crate::budget::{Budget, Work};
use crate::error::{Cause, Error, Result};
use crate::meter::Stopwatch;

/// Jobs are handed to the workers in about this many parts, which they pull as they come free.
const PARTITIONS: usize = 256;
/// But a part has about this many changes to evaluate at least.
const SMALLEST_PARTITION: usize = 64;
/// Fewer changes than this take a few milliseconds. Waking the workers, and moving the jobs' memory to their cores
/// and back, would cost about as much as it saves.
const WORTH_SHARING: usize = 2048;
/// Once a slice has taken this long, each further job gets only `HURRIED`.
const LONG_SLICE: Duration = Duration::from_millis(400);
const HURRIED: Duration = Duration::from_millis(2);
/// The most bytes of frames that one slice holds before they are delivered.
const MAX_BUFFERED: usize = 128 << 20;
/// Finding a query for so many changes takes about this much time.
const CHANGES_PER_CHARGE: usize = 32;
const DISPATCH_TIME: Duration = Duration::from_micros(2);
/// A slice holds one pair of a change and a query for each so many bytes of `limits.state_per_identity`.
const CANDIDATE_MEMORY: usize = 64;

/// Why a query did not get through a slice. Unless they end, its subscriptions catch up from before it.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// It has to be made anew, such as after a change of definitions.
    Rejoin,
    /// A shared result turned out to depend on who is asking.
    NeedsIdentity,
    /// It ran out of time.
    Costly,
    /// Its users' other queries, or the slice, left it too little time.
    Starved,
    End(Reason, String),
}

impl Verdict {
    /// The end that an error means for a subscription.
    pub fn of(error: &Error) -> Self {
        Self::End(Reason::of(error), error.to_string())
    }
}

pub enum Pace {
    /// On the tail, where everyone waits: briefly, and with frames kept until the slice is done.
    Shared {
        slice: u64,
        started: Instant,
        buffered: AtomicUsize,
    },
    /// For one connection that is catching up: at length.
    Own,
}

/// The outcome of one piece of work, and the time that it took.
pub struct Attempt<T> {
    pub result: Result<T, Verdict>,
    pub time: Duration,
}

impl Pace {
    pub fn shared(slice: u64) -> Self {
        Self::Shared {
            slice,
            started: Instant::now(),
            buffered: AtomicUsize::new(0),
        }
    }

    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Shared { .. })
    }

    /// Counts time against accounts, and gives what they have left of this slice.
    pub fn charge(&self, payers: &[Arc<Account>], time: Duration) -> Duration {
        match self {
            Self::Shared { slice, .. } => spend(payers, *slice, time),
            Self::Own => Duration::MAX,
        }
    }

    /// Charges for finding a query, which now has `own` changes to evaluate out of `all` in the slice.
    /// Gives a verdict if it has to be left out of the slice.
    pub fn charge_dispatch(
        &self,
        payers: &[Arc<Account>],
        own: usize,
        all: usize,
        services: &Services,
    ) -> Option<Verdict> {
        if !own.is_multiple_of(CHANGES_PER_CHARGE) {
            return None;
        }
        // One query always goes on, so that a connection gets through a large commit in several passes.
        let is_crowded = all > own.max(services.options.state_per_identity / CANDIDATE_MEMORY);
        if !self.charge(payers, DISPATCH_TIME).is_zero() && !is_crowded {
            return None;
        }
        Some(if self.is_shared() {
            Verdict::Starved
        } else {
            Verdict::Rejoin
        })
    }

    /// Whether a frame of this size may be kept until the end of the slice, beside `own` bytes of the same query.
    pub fn may_buffer(&self, size: usize, own: usize, services: &Services) -> bool {
        let Self::Shared { buffered, .. } = self else {
            return true;
        };
        // With more than any outbox takes, its subscribers are parked, and the rest would be wasted.
        own + size <= services.options.outbox && buffered.fetch_add(size, Ordering::Relaxed) <= MAX_BUFFERED
    }

    /// Runs `work` at the expense of `payers`. Off the tail, `cancelled` calls it off.
    pub fn attempt<T>(
        &self,
        payers: &[Arc<Account>],
        cancelled: Option<Arc<AtomicBool>>,
        services: &Services,
        work: impl FnOnce(&Budget) -> Result<T>,
    ) -> Attempt<T> {
        let stopwatch = Stopwatch::start();
        let mut allowance = self.charge(payers, Duration::ZERO);
        let budget = match self {
            Self::Shared { .. } if allowance.is_zero() => {
                return Attempt {
                    result: Err(Verdict::Starved),
                    time: Duration::ZERO,
                };
            }
            Self::Shared { started, .. } => {
                if stopwatch.started() - *started > LONG_SLICE {
                    allowance = allowance.min(HURRIED);
                }
                services.budget(None).sharing(stopwatch, allowance)
            }
            // On the tail, time is too short for much memory to be taken.
            Self::Own => services
                .budget(cancelled)
                .among(&services.settings.crowds, kind_of(payers), Work::Ongoing),
        };
        let result = match catch_unwind(AssertUnwindSafe(|| work(&budget))) {
            Ok(result) => result.map_err(|error| self.verdict(&error, allowance)),
            Err(_) => Err(Verdict::End(
                Reason::Failed,
                "The server hit a bug while it evaluated this query. Its log has the details".into(),
            )),
        };
        let time = stopwatch.elapsed();
        self.charge(payers, time);
        Attempt { result, time }
    }

    fn verdict(&self, error: &Error, allowance: Duration) -> Verdict {
        match error.cause() {
            Cause::NeedsIdentity => Verdict::NeedsIdentity,
            // Loading it again finds that it has to wait.
            Cause::Held => Verdict::Rejoin,
            Cause::TimedOut(_) if self.is_shared() && allowance < SLICE_BUDGET / 2 => Verdict::Starved,
            Cause::TimedOut(_) if self.is_shared() => Verdict::Costly,
            Cause::Interrupted if self.is_shared() => Verdict::Rejoin,
            _ => Verdict::of(error),
        }
    }

    /// Calls `run` on each job: on the workers, if the jobs have so many `changes` between them that it pays.
    pub fn run_all<J: Send>(&self, jobs: &mut [J], changes: usize, services: &Services, run: impl Fn(&mut J) + Sync) {
        self.run_in_parts(jobs, changes, services, |part| part.iter_mut().for_each(&run));
    }

    /// The same, with `run` given all the jobs that one thread takes in a row.
    pub fn run_in_parts<J: Send>(
        &self,
        jobs: &mut [J],
        changes: usize,
        services: &Services,
        run: impl Fn(&mut [J]) + Sync,
    ) {
        if !self.is_shared() || changes < WORTH_SHARING || jobs.len() < 2 {
            return run(jobs);
        }
        let partitions = (changes / SMALLEST_PARTITION).min(PARTITIONS);
        let partition_size = jobs.len().div_ceil(partitions);
        services.workers.install(|| {
            jobs.par_chunks_mut(partition_size)
                .with_max_len(1)
                .for_each(|partition| {
                    if let Some(worker) = rayon::current_thread_index() {
                        services.stats.partitions.get_or_create(&[("worker", worker)]).inc();
                    }
                    run(partition);
                });
        });
    }
}

/// All the time that one query has taken.
#[derive(Clone, Copy, Default)]
pub struct Cost(pub Duration);

impl Cost {
    /// Says whether this takes it past the time at which an unindexed query is reported.
    pub fn add(&mut self, time: Duration, services: &Services) -> bool {
        let before = self.0;
        self.0 += time;
        (before..self.0).contains(&services.options.costly_scan)
    }
}
