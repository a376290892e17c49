//! What the committer's thread shares with those who write: how fresh the store is, or why the log cannot be used.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use tokio::sync::{Notify, watch};

use super::priority::Priorities;
use super::settings::Settings;
use super::tail;
use crate::error::Error;
use crate::health::Health;
use crate::metrics::{Counter, Gauge};
use crate::store::Store;

#[derive(Default)]
pub struct Metrics {
    pub lag_seconds: Gauge<f64, AtomicU64>,
    pub groups: Counter,
    pub resends: Counter,
    pub failures: Counter,
}

pub struct Shared {
    pub store: Arc<Store>,
    pub settings: Settings,
    pub health: Arc<Health>,
    pub progress: watch::Sender<Progress>,
    /// Asks for a look at the log now.
    pub poll_now: Notify,
    pub priorities: Priorities,
    pub metrics: Metrics,
}

pub struct Progress {
    /// The store has everything that was committed by this time.
    pub fresh_as_of: Instant,
    /// Why the log cannot be used now.
    pub error: Option<Error>,
}

impl Shared {
    pub fn advance(&self, fresh_as_of: Instant) {
        // Before anyone who waits is woken, so that they are not then refused.
        self.health
            .vouch_until(fresh_as_of + self.settings.poll() + self.settings.max_lag);
        self.progress.send_modify(|progress| {
            progress.fresh_as_of = fresh_as_of;
            if progress.error.take().is_some() {
                tracing::info!("the cluster's log is back");
                self.health.report(None);
            }
        });
    }

    /// Keeps the error for writers and `/ready`, and logs it unless it is known.
    pub fn report(&self, error: Error) {
        self.metrics.failures.inc();
        self.health
            .report(Some(format!("the cluster's log cannot be used: {error}")));
        if tail::is_lost(&error) {
            self.health.set_stale(true);
        }
        self.progress.send_modify(|progress| {
            if progress.error.as_ref() != Some(&error) {
                tracing::error!(%error, "the cluster's log cannot be used");
            }
            progress.error = Some(error);
        });
    }
}
