//! Names the instruments of every layer, and writes them for Prometheus.

use std::sync::atomic::{AtomicU64, Ordering};

use prometheus_client::registry::{Metric, Registry};

use super::auth::Authenticator;
use super::unsent::OutboxBudget;
use crate::execute::Executor;
use crate::follow::Follower;
use crate::log::postgres::PostgresLog;
use crate::metrics::{Counter, Gauge};
use crate::router::Router;
use crate::store::Store;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Seconds = prometheus_client::metrics::gauge::Gauge<f64, AtomicU64>;

#[derive(Default)]
pub struct Metrics {
    registry: Registry,
    pub connections: Gauge,
    pub refused_connections: Counter,
    pub requests: Counter,
    pub slow_queries: Counter,
    commits: Counter,
    lag_commits: Gauge,
    lag_seconds: Seconds,
    events_bytes: Gauge,
    pub events_max_bytes: Gauge,
    outbox_bytes: Gauge,
    pub user_memory_bytes: Gauge,
    pub ready: Gauge,
}

impl Metrics {
    pub fn new(
        executor: &Executor,
        router: &Router,
        auth: &Authenticator,
        follower: Option<&Follower>,
        cluster: Option<&PostgresLog>,
    ) -> Self {
        let mut own = Self::default();
        let stats = router.stats();
        let mut registry = Registry::with_prefix("lqrouter");
        fn add(registry: &mut Registry, name: &str, help: &str, metric: &(impl Metric + Clone)) {
            registry.register(name, help, metric.clone());
        }
        let r = &mut registry;
        add(r, "ready", "1 if /ready succeeds", &own.ready);
        add(
            r,
            "commits",
            "Durable commits, since the data folder was made",
            &own.commits,
        );
        add(
            r,
            "conflicts",
            "Transactions that conflicted and ran again",
            &executor.conflicts,
        );
        add(
            r,
            "fsync_seconds",
            "Time to sync one group of commits",
            &executor.store.sync_seconds,
        );
        add(
            r,
            "events_bytes",
            "Size of the event keyspace and its history, before compression",
            &own.events_bytes,
        );
        add(
            r,
            "events_max_bytes",
            "The setting events.max_size",
            &own.events_max_bytes,
        );
        add(
            r,
            "rows_read",
            "Stored rows that statements and subscriptions read",
            &executor.settings.rows_read,
        );
        add(
            r,
            "builds",
            "Indexes and views that are being built",
            &executor.builds.running,
        );
        add(
            r,
            "built_rows",
            "Rows that this node has gone through to build them",
            &executor.builds.rows,
        );
        add(r, "requests", "RPC and SQL requests", &own.requests);
        add(
            r,
            "slow_queries",
            "Statements that took longer than log.slow_query",
            &own.slow_queries,
        );
        add(
            r,
            "busy_refusals",
            "New work refused because users or guests together were at a limit",
            &executor.settings.crowds.refusals,
        );
        add(
            r,
            "user_memory_bytes",
            "Memory of users' running work, against limits.user_memory",
            &own.user_memory_bytes,
        );
        add(
            r,
            "guest_state_bytes",
            "State that guests' flows keep",
            &stats.guest_state_bytes,
        );
        add(
            r,
            "failed_sign_ins",
            "Sign-ins and sign-ups whose credentials were refused",
            &auth.throttle.failures,
        );
        add(r, "connections", "Open WebSockets", &own.connections);
        add(
            r,
            "refused_connections",
            "Connections refused for limits.connections",
            &own.refused_connections,
        );
        add(
            r,
            "outbox_bytes",
            "Bytes of frames and replies that wait for clients",
            &own.outbox_bytes,
        );
        add(
            r,
            "router_lag_commits",
            "Durable commits that the router has yet to route",
            &own.lag_commits,
        );
        add(
            r,
            "router_lag_seconds",
            "Age of the oldest of those commits",
            &own.lag_seconds,
        );
        add(
            r,
            "delivery_seconds",
            "Time from the first commit of a slice until its frames are in the outboxes",
            &stats.delay_seconds,
        );
        add(r, "subscriptions", "Open subscriptions", &stats.subscriptions);
        add(r, "flows", "Distinct queries that the router evaluates", &stats.flows);
        add(r, "scanned_flows", "Flows that no index narrows", &stats.scanned_flows);
        add(
            r,
            "costly_scans",
            "Unindexed flows whose evaluation has added up to log.slow_query",
            &stats.costly_scans,
        );
        add(
            r,
            "nodes",
            "SYNC results and subqueries that the router keeps",
            &stats.nodes,
        );
        add(
            r,
            "node_loads",
            "Times that a node's result was read from the store",
            &stats.node_loads,
        );
        add(
            r,
            "node_evaluations",
            "Times that a slice of commits gave a node work",
            &stats.node_evaluations,
        );
        add(
            r,
            "encodings",
            "Frames made for slices of commits, once for all who share them",
            &stats.encodings,
        );
        add(
            r,
            "index_entries",
            "Entries in the predicate index",
            &stats.index_entries,
        );
        add(r, "flow_state_bytes", "State that flows keep", &stats.state_bytes);
        add(r, "changes", "Row changes routed", &stats.changes);
        add(
            r,
            "candidates",
            "Pairs of a change and a flow that the index could not rule out",
            &stats.candidates,
        );
        add(
            r,
            "refolds",
            "Times that a flow evaluated its row-independent parts again",
            &stats.refolds,
        );
        add(
            r,
            "notifications",
            "Frames sent for subscriptions, checkpoints aside",
            &stats.notifications,
        );
        add(
            r,
            "parked_connections",
            "Connections that are catching up at their own pace",
            &stats.parked,
        );
        add(
            r,
            "held_subscriptions",
            "Subscriptions that wait for a table's copy",
            &stats.held,
        );
        add(r, "parkings", "Times that a connection was parked", &stats.parkings);
        add(r, "resets", "SYNC results that had to be sent afresh", &stats.resets);
        add(
            r,
            "endings",
            "Subscriptions that the server ended, by reason",
            &stats.endings,
        );
        add(r, "worker_partitions", "Partitions run, by worker", &stats.partitions);
        if let Some(follow) = follower.map(Follower::metrics) {
            add(
                r,
                "follow_lag_seconds",
                "Age of the oldest change in PostgreSQL that may not be applied",
                &follow.lag_seconds,
            );
            add(r, "follow_copies", "Tables copied from PostgreSQL", &follow.copies);
            add(
                r,
                "follow_failures",
                "Times that the replication stream failed or could not start",
                &follow.failures,
            );
            let tables = &follow.tables;
            add(
                r,
                "follow_table_state",
                "1 for the state that a table is in",
                &tables.state,
            );
            add(
                r,
                "follow_table_held_seconds",
                "How long a table has been held for a copy",
                &tables.held_seconds,
            );
            add(r, "follow_copy_rows", "Rows that a table's copy has read", &tables.rows);
            add(
                r,
                "follow_copy_expected_rows",
                "About how many it will read",
                &tables.expected_rows,
            );
            add(
                r,
                "follow_copy_blocker",
                "1 for the transaction or the lock that a copy waits for",
                &tables.blocker,
            );
        }
        if let Some(log) = cluster.map(PostgresLog::metrics) {
            add(
                r,
                "cluster_lag_seconds",
                "Age of the oldest commit of the cluster that may not be applied",
                &log.lag_seconds,
            );
            add(
                r,
                "cluster_groups",
                "Groups of transactions sent to PostgreSQL",
                &log.groups,
            );
            add(
                r,
                "cluster_resends",
                "Transactions sent again because their answer was lost",
                &log.resends,
            );
            add(
                r,
                "cluster_failures",
                "Times that the connection to the log failed or could not be made",
                &log.failures,
            );
        }
        own.registry = registry;
        own
    }

    /// Brings the gauges that are sampled up to date, and writes all the metrics.
    pub fn render(&self, store: &Store, router: &Router, outboxes: &OutboxBudget) -> String {
        let routed = router.position().versionstamp();
        let watermark = store.durable().versionstamp();
        self.commits.inner().fetch_max(watermark, Ordering::Relaxed);
        self.lag_commits.set(watermark.saturating_sub(routed) as i64);
        self.lag_seconds.set(router.time_behind(routed).as_secs_f64());
        self.events_bytes.set(store.retained_bytes() as i64);
        self.outbox_bytes.set(outboxes.bytes.load(Ordering::Relaxed) as i64);
        let mut text = String::new();
        _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
