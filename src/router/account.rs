//! Budgets of work and state. A record user has one account for all connections; a guest or a
//! system user has one for each.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use ahash::AHashMap;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{Router, Subscriber};
use crate::catalog::Actor;
use crate::error::{Error, Result};
use crate::metrics::Gauge;

/// How long one account's flows may hold up one slice.
const SLICE_BUDGET: Duration = Duration::from_millis(100);
const LANES_PER_ACCOUNT: usize = 2;
const THREADS_PER_ACCOUNT: usize = 32;

pub struct Account {
    /// The latest slice, and the time spent on it.
    work: Mutex<(u64, Duration)>,
    state: AtomicUsize,
    pub lanes: Arc<Semaphore>,
    pub lane_threads: Arc<Semaphore>,
}

#[derive(Default)]
pub struct Accounts(Mutex<AHashMap<Actor, Weak<Account>>>);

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

impl Accounts {
    pub fn of(&self, actor: &Actor, subscriber: &Subscriber) -> Arc<Account> {
        if !matches!(actor, Actor::Record { .. }) {
            return subscriber.account.clone();
        }
        let mut accounts = self.0.lock();
        if let Some(account) = accounts.get(actor).and_then(Weak::upgrade) {
            return account;
        }
        if accounts.len() == accounts.capacity() {
            accounts.retain(|_, account| account.strong_count() > 0);
            let room = accounts.len();
            accounts.reserve(room);
        }
        let account = Arc::<Account>::default();
        accounts.insert(actor.clone(), Arc::downgrade(&account));
        account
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

/// The state of one flow, counted against its account for as long as the flow lives.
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
