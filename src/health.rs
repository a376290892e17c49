//! Whether this node is fit to serve. Whatever feeds it commits says so; the server and the router listen.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use parking_lot::Mutex;

#[derive(Default)]
pub struct Health {
    problem: Mutex<Option<String>>,
    stale: AtomicBool,
    fresh_until: Mutex<Option<Instant>>,
}

impl Health {
    /// Why `/ready` should fail, or `None`.
    pub fn report(&self, problem: Option<String>) {
        *self.problem.lock() = problem;
    }

    /// Past `max_lag`, a revocation may not have arrived: user reads are refused, and checkpoints say so.
    pub fn set_stale(&self, stale: bool) {
        self.stale.store(stale, Ordering::Relaxed);
    }

    /// The node turns stale by itself at that time, even if it sleeps through it.
    pub fn vouch_until(&self, deadline: Instant) {
        *self.fresh_until.lock() = Some(deadline);
    }

    pub fn is_stale(&self) -> bool {
        self.stale.load(Ordering::Relaxed)
            || self
                .fresh_until
                .lock()
                .is_some_and(|deadline| deadline < Instant::now())
    }

    pub fn problem(&self) -> Option<String> {
        self.problem.lock().clone().or_else(|| {
            self.is_stale()
                .then(|| "this node is further behind its source than `max_lag`".into())
        })
    }
}
