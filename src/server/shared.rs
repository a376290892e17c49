//! The parts of the daemon that all connections use. `boot` makes them.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::auth::Authenticator;
use super::metrics::Metrics;
use super::parsed;
use super::replies::Replies;
use super::rpc::{Roster, Slots};
use super::unsent::OutboxBudget;
use crate::catalog::{NeededIndexes, PerUser};
use crate::config::Config;
use crate::execute::Executor;
use crate::follow::Follower;
use crate::health::Health;
use crate::log::postgres::PostgresLog;
use crate::named::Queries;
use crate::pool::Pool;
use crate::router::{Reason, Router, Subscription};

/// A drain gives each connection this much of its time, up to `drain_timeout`.
const DRAIN_SHARE: Duration = Duration::from_millis(2);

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
    pub queries: watch::Sender<Arc<Queries>>,
    /// The follower builds those of the mirrors.
    pub needed_indexes: watch::Sender<Arc<NeededIndexes>>,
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

    /// Waits for a shutdown, and then for one connection's moment in it, so that clients come back spread out.
    pub async fn wait_for_drain(&self, draining: &mut watch::Receiver<bool>) {
        _ = draining.wait_for(|draining| *draining).await;
        let spread =
            (DRAIN_SHARE * self.metrics.connections.get() as u32).min(self.config.server.drain_timeout.mul_f32(0.9));
        tokio::time::sleep(spread.mul_f32(rand::random())).await;
    }

    /// Waits, for at most `limits.query_timeout`, until all that a followed PostgreSQL has committed can be read.
    pub async fn catch_up_with_postgres(&self) {
        let Some(follower) = &self.follower else { return };
        let reached = async { self.executor.store.wait_durable(follower.reached(None).await).await };
        _ = tokio::time::timeout(self.config.limits.query_timeout, reached).await;
    }

    /// Ends a subscription to a named query whose file has changed or is gone.
    pub fn end_if_outdated(&self, subscription: &Arc<Subscription>) {
        let Some(own) = subscription.named.get() else { return };
        let ending = match self.queries.borrow().get(&own.name) {
            Some(present) if present.is_same_as(own) => return,
            Some(_) => (Reason::Changed, "The named query has changed. Subscribe again"),
            None => (Reason::Removed, "The named query was removed"),
        };
        self.router.end(subscription, Some(ending));
    }

    /// Reads the store, so it belongs on the pool.
    pub fn render_metrics(&self) -> String {
        if let Some(log) = &self.cluster {
            log.measure_lag();
        }
        if let Some(follower) = &self.follower {
            follower.measure_tables();
        }
        self.metrics.ready.set(self.problem().is_none().into());
        self.metrics.events_max_bytes.set(self.config.events.max_size.0 as i64);
        let user_memory = self.executor.settings.crowds.memory();
        self.metrics.user_memory_bytes.set(user_memory as i64);
        self.metrics.render(&self.executor.store, &self.router, &self.outboxes)
    }
}
