//! The parts of the daemon that all connections use. `boot` makes them.

use std::sync::Arc;

use tokio::sync::watch;

use super::auth::Authenticator;
use super::metrics::Metrics;
use super::parsed;
use super::replies::Replies;
use super::rpc::{Roster, Slots};
use super::unsent::OutboxBudget;
use crate::catalog::PerUser;
use crate::config::Config;
use crate::execute::Executor;
use crate::follow::Follower;
use crate::health::Health;
use crate::log::postgres::PostgresLog;
use crate::pool::Pool;
use crate::router::Router;

pub struct Server {
    pub config: Config,
    pub executor: Arc<Executor>,
    pub cluster: Option<Arc<PostgresLog>>,
    pub follower: Option<Follower>,
    pub router: Arc<Router>,
    pub health: Arc<Health>,
    pub pool: Pool,
    pub auth: Authenticator,
    pub parsed: parsed::Cache,
    pub slots: PerUser<Slots>,
    pub metrics: Metrics,
    pub roster: Roster,
    pub replies: Replies,
    pub outboxes: Arc<OutboxBudget>,
    /// Set once the daemon is shutting down.
    pub draining: watch::Sender<bool>,
}

impl Server {
    /// Why `/ready` fails, if it does.
    pub fn problem(&self) -> Option<String> {
        if *self.draining.borrow() {
            return Some("shutting down".into());
        }
        if let Err(error) = self.executor.store.health() {
            return Some(error.to_string());
        }
        self.health.problem()
    }

    /// Reads the store, so it belongs on the pool.
    pub fn render_metrics(&self) -> String {
        if let Some(log) = &self.cluster {
            log.measure_lag();
        }
        self.metrics.ready.set(self.problem().is_none().into());
        self.metrics.events_max_bytes.set(self.config.events.max_size.0 as i64);
        self.metrics.render(&self.executor.store, &self.router, &self.outboxes)
    }
}
