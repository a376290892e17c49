//! Budgets of work and state. A record user has one account for all connections; a guest or a
//! system user has one for each.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::Router;
use crate::error::{Error, Result};
use crate::metrics::Gauge;

/// How long one account's flows may hold up one slice, in time on a core.
pub const SLICE_BUDGET: Duration = Duration::from_millis(100);
const LANES_PER_ACCOUNT: usize = 2;
const THREADS_PER_ACCOUNT: usize = 32;

pub struct Account {
    /// The latest slice, and the time spent on it.
    work: Mutex<(u64, Duration)>,
    state: AtomicUsize,
    pub lanes: Arc<Semaphore>,
    pub lane_threads: Arc<Semaphore>,
}

impl Default for Account {
    fn default() -> Self {
        Self {
            work: Mutex::default(),
            state: AtomicUsize::new(0),
            lanes: Semaphore::new(LANES_PER_ACCOUNT).into(),
            lane_threads: Semaphore::new(THREADS_PER_ACCOUNT).into(),
        }
    }
}

impl Account {
    /// Adds `time` to what has been spent on a slice, and gives what is left.
    pub fn spend(&self, slice: u64, time: Duration) -> Duration {
        let mut work = self.work.lock();
        *work = (slice, if work.0 == slice { work.1 + time } else { time });
        SLICE_BUDGET.saturating_sub(work.1)
    }
}

/// The state of one flow or one query, counted against its account for as long as that lives.
pub struct Charge {
    pub account: Arc<Account>,
    total: Gauge,
    bytes: usize,
}

impl Charge {
    pub fn new(account: Arc<Account>, router: &Router) -> Self {
        Self { account, total: router.stats.state_bytes.clone(), bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Fails if the flow grows, and that takes it past a budget.
    pub fn set(&mut self, bytes: usize, router: &Router) -> Result<()> {
        let grows = bytes > self.bytes;
        self.adjust(bytes);
        if grows && self.account.state.load(Ordering::Relaxed) > router.options.state_per_identity {
            return Err(Error::limit(
                "This user's subscriptions keep too much state. Narrow the query, or add a LIMIT",
                "limits.state_per_identity",
            ));
        }
        if grows && self.total.get() > router.options.state_total as i64 {
            return Err(Error::limit("The server's subscriptions keep too much state", "limits.state_total"));
        }
        Ok(())
    }

    fn adjust(&mut self, bytes: usize) {
        if bytes != self.bytes {
            self.account.state.fetch_add(bytes.wrapping_sub(self.bytes), Ordering::Relaxed);
            self.total.inc_by(bytes as i64 - self.bytes as i64);
            self.bytes = bytes;
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.adjust(0);
    }
}
