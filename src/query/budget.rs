//! What one evaluation may spend: time, stack and the size of its values.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::error::{Cause, Error, Result};
use crate::value::Limits;

/// Looking at the clock costs about as much as a step, so it is done this rarely.
const STEPS_PER_CHECK: u32 = 128;

pub struct Budget {
    pub limits: Limits,
    /// When time runs out, and how much there was.
    deadline: Cell<(Instant, Duration)>,
    cancelled: Option<Arc<AtomicBool>>,
    steps: Cell<u32>,
    depth: Cell<usize>,
}

impl Budget {
    pub fn new(limits: Limits, time: Duration, cancelled: Option<Arc<AtomicBool>>) -> Self {
        Self {
            limits,
            deadline: Cell::new((deadline(time), time)),
            cancelled,
            steps: Cell::new(0),
            depth: Cell::new(0),
        }
    }

    /// Counts one small step.
    pub fn step(&self) -> Result<()> {
        self.spend(1)
    }

    /// Counts work on a value of this weight, which is not small if the value is large.
    pub fn weigh(&self, weight: usize) -> Result<()> {
        self.spend((weight / 256).min(STEPS_PER_CHECK as usize) as u32)
    }

    fn spend(&self, steps: u32) -> Result<()> {
        self.steps.set(self.steps.get() + steps);
        if self.steps.get() < STEPS_PER_CHECK { Ok(()) } else { self.check() }
    }

    /// Looks at the clock now: for use around a step that is not small.
    pub fn check(&self) -> Result<()> {
        self.steps.set(0);
        if self.cancelled.as_ref().is_some_and(|cancelled| cancelled.load(Ordering::Relaxed)) {
            return Err(Error::new(Cause::Interrupted, "The query was cancelled"));
        }
        let (deadline, time) = self.deadline.get();
        if Instant::now() > deadline {
            let message = format!(
                "The query ran longer than {time:?}, which is its TIMEOUT or `limits.query_timeout`. Narrow it, or define an index"
            );
            return Err(Error::new(Cause::TimedOut(time), message));
        }
        Ok(())
    }

    /// Starts the time afresh, after a wait that was not this evaluation's doing.
    pub fn renew(&self) {
        let time = self.deadline.get().1;
        self.deadline.set((deadline(time), time));
    }

    /// Runs `work` under a `TIMEOUT`, which can shorten the time but not lengthen it.
    pub fn within<T>(&self, time: Duration, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let outer = self.deadline.get();
        self.deadline.set(outer.min((deadline(time), time)));
        let result = work().and_then(|done| self.check().map(|()| done));
        self.deadline.set(outer);
        result
    }

    /// Runs `work` one level down. Functions, computed fields and rules can call each other without end.
    pub fn descend<T, E: From<Error>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        if self.depth.get() > self.limits.nesting * 4 {
            return Err(Error::limit(
                "Functions, subqueries or computed fields call each other too deeply",
                "limits.nesting",
            )
            .into());
        }
        self.step()?;
        self.depth.set(self.depth.get() + 1);
        let result = work();
        self.depth.set(self.depth.get() - 1);
        result
    }
}

fn deadline(time: Duration) -> Instant {
    Instant::now() + time.min(Duration::from_secs(1 << 30))
}
