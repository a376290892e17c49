//! What every part of the router works with: the store, the settings, the workers and the counters.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::stats::Stats;
use crate::budget::Budget;
use crate::execute::Settings;
use crate::health::Health;
use crate::store::Store;

pub struct Services {
    pub store: Arc<Store>,
    pub settings: Arc<Settings>,
    pub options: Options,
    pub health: Arc<Health>,
    pub stats: Stats,
    /// They evaluate a slice while the tail waits.
    pub workers: rayon::ThreadPool,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub workers: usize,
    /// The bytes that one connection may have waiting.
    pub outbox: usize,
    pub subscriptions_per_connection: usize,
    /// The bytes of state that the subscriptions of one identity, and of all, may keep.
    pub state_per_identity: usize,
    pub state_total: usize,
    /// The part of that which all guests may keep.
    pub state_of_guests: usize,
    /// Once they all keep more than this, a result that is cheap to read again is kept only if it is shared.
    pub state_to_spare: usize,
    /// An unindexed query is reported once it has taken this long in all.
    pub costly_scan: Duration,
}

impl Services {
    /// For evaluating a live query, which may also build its state. `cancelled` calls the work off.
    pub fn budget(&self, cancelled: Option<Arc<AtomicBool>>) -> Budget {
        // State takes several times the bytes that it is counted as.
        let for_state = self.options.state_per_identity.saturating_mul(4);
        let most_memory = self.settings.most_memory().saturating_add(for_state);
        Budget::new(self.settings.limits, self.settings.query_timeout, cancelled).holding(most_memory)
    }
}
