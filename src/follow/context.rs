//! What the parts of the follower share: its settings, how far it has come, and the health that follows from that.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::generated::Failures;
use super::settings::Settings;
use super::status::{Statuses, TableMetrics};
use super::types::Mapper;
use crate::catalog::{NeededIndexes, Place};
use crate::error::Error;
use crate::execute::Executor;
use crate::health::Health;
use crate::metrics::{Counter, Gauge};
use crate::postgres::Lsn;
use crate::store::{Store, Versionstamp};

#[derive(Default)]
pub struct Metrics {
    pub lag_seconds: Gauge<f64, AtomicU64>,
    pub copies: Counter,
    pub failures: Counter,
    pub tables: TableMetrics,
}

/// What callers on other threads see too.
#[derive(Default)]
pub struct Shared {
    pub progress: watch::Sender<Progress>,
    /// Asks for a probe now.
    pub poll_now: Notify,
    /// How many callers wait for PostgreSQL's position.
    pub waiting: AtomicUsize,
    pub errors: Mutex<Errors>,
    pub metrics: Metrics,
    pub statuses: Statuses,
    /// What row keys are hashed with. Sidecars of one database agree on it, and users cannot know it.
    pub salt: AtomicI64,
    /// The config at the last SIGHUP.
    pub reloaded: Mutex<Option<Settings>>,
}

#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// Every source commit up to here is in the commits up to `versionstamp`, which may not be durable yet.
    pub position: Lsn,
    pub versionstamp: Versionstamp,
    /// Every change of permissions up to here is in those commits too.
    pub permissions_as_of: Lsn,
    /// So is everything that PostgreSQL had committed by this time.
    pub fresh_as_of: Option<Instant>,
    pub is_streaming: bool,
}

/// The last error of the session, and that of the monitor.
#[derive(Default)]
pub struct Errors {
    pub stream: Option<Error>,
    pub catalog: Option<Error>,
}

/// What the parts on the follower's threads share.
pub struct Context {
    pub settings: Settings,
    pub place: Place,
    pub executor: Arc<Executor>,
    pub health: Arc<Health>,
    pub shared: Arc<Shared>,
    pub started: Instant,
    pub failed_columns: Failures,
    pub needed_indexes: watch::Receiver<Arc<NeededIndexes>>,
}

impl Context {
    pub fn store(&self) -> &Store {
        &self.executor.store
    }

    pub fn mapper(&self) -> Mapper {
        let mut mapper = Mapper::new(self.executor.settings.limits);
        mapper.salt = self.salt();
        mapper
    }

    pub fn salt(&self) -> i64 {
        self.shared.salt.load(Ordering::Relaxed)
    }

    pub fn stop_streaming(&self) {
        self.shared
            .progress
            .send_modify(|progress| progress.is_streaming = false);
    }

    pub fn advance(&self, position: Lsn, permissions_as_of: Lsn, fresh_as_of: Option<Instant>) {
        let versionstamp = self.store().tip().versionstamp();
        self.shared.progress.send_modify(|progress| {
            *progress = Progress {
                position,
                versionstamp,
                permissions_as_of,
                fresh_as_of: fresh_as_of.max(progress.fresh_as_of),
                is_streaming: true,
            };
            // Before anyone who waits is woken, so that they are not then refused.
            if fresh_as_of.is_some() {
                self.update_health_from(progress);
            }
        });
    }

    /// Keeps the error for `/ready`, and logs it unless it is known.
    pub fn report(&self, part: fn(&mut Errors) -> &mut Option<Error>, error: Option<Error>) {
        let mut errors = self.shared.errors.lock();
        let is_known = errors.stream == error || errors.catalog == error;
        if let Some(new) = &error
            && !is_known
        {
            tracing::error!(error = %new, "cannot follow PostgreSQL, and will keep trying");
        }
        *part(&mut errors) = error;
    }

    pub fn update_health(&self) {
        self.update_health_from(&self.shared.progress.borrow());
    }

    fn update_health_from(&self, progress: &Progress) {
        let lag = match progress.fresh_as_of {
            // A change can have come no earlier than the last probe that was reached, and the next is due after `poll`.
            Some(fresh_as_of) => fresh_as_of.elapsed().saturating_sub(self.settings.poll),
            None => self.started.elapsed(),
        };
        let problem = if progress.fresh_as_of.is_none() {
            Some(self.with_last_error("not yet caught up with PostgreSQL"))
        } else if lag > self.settings.max_lag {
            Some(self.with_last_error("further behind PostgreSQL than `follow.max_lag`"))
        } else {
            None
        };
        self.shared.metrics.lag_seconds.set(lag.as_secs_f64());
        self.health.set_stale(problem.is_some());
        self.health.report(problem);
    }

    fn with_last_error(&self, state: &str) -> String {
        let errors = self.shared.errors.lock();
        match errors.stream.as_ref().or(errors.catalog.as_ref()) {
            Some(error) => format!("{state}: {error}"),
            None => state.into(),
        }
    }
}
