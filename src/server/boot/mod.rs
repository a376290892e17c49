//! Starts the daemon, in order: store, log, root user, migrations, router, follower, listeners. And stops it.

mod rehearsal;
mod root;
mod settings;

use std::sync::Arc;
use std::time::Duration;

pub use rehearsal::expected_catalog;
use tokio::sync::watch;

use super::listener::Listeners;
use super::shared::Server;
use super::{auth, http, metrics, migrations, parsed, queries};
use crate::catalog::{Identity, Place};
use crate::config::{Config, Memory};
use crate::error::{Error, Result};
use crate::execute::{Caller, Executor, cursors};
use crate::follow::{self, Follower};
use crate::health::Health;
use crate::log::postgres::{PostgresLog, refuse_cluster_folder};
use crate::log::{CommitLog, LocalLog};
use crate::pool::Pool;
use crate::query::syntax::Role;
use crate::router::{self, Router};
use crate::store::Store;

/// How long a build may stand still before another node of the cluster goes on with it.
const TAKE_BUILD_OVER: Duration = Duration::from_secs(3);

pub struct Daemon {
    server: Arc<Server>,
    listeners: Listeners,
}

impl Daemon {
    pub async fn start(config: Config) -> Result<Self> {
        // More than one crypto backend may be linked in, and then none is the default.
        _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let pool = Pool::start().map_err(Error::invalid)?;
        let server = pool.spawn(open(config, pool.clone())).await?;
        let own = server.clone();
        pool.spawn(async move { own.update_indexes(true).await }).await;
        let routes = |is_admin| http::routes(&server, is_admin);
        let opened = Listeners::open(
            &server.config,
            routes,
            &server.draining,
            &server.metrics.refused_connections,
        )
        .await;
        match opened {
            Ok(listeners) => {
                server.pool.spawn(run_builds(server.clone())).detach();
                tokio::spawn(keep_up(server.clone()));
                Ok(Self { server, listeners })
            }
            Err(error) => close(&server).await.and(Err(error)),
        }
    }

    /// Takes the certificates, the providers' keys and the followed tables from `config`.
    pub fn reload(&self, config: &Config) -> Result<()> {
        // None changes unless all can.
        let followed = follow::Settings::of(&config.follow)?;
        let renewed = super::tls::acceptor(config)?;
        self.server.auth.reload(config)?;
        self.listeners.renew(renewed);
        if let (Some(follower), Some(followed)) = (&self.server.follower, followed) {
            follower.reload(followed);
        }
        Ok(())
    }

    /// Reads `config`'s folder of named queries. Nothing changes if a file is wrong.
    pub async fn reload_queries(&self, config: Config) -> Result<()> {
        let server = self.server.clone();
        let reloaded = async move { server.reload_queries(&config).await };
        self.server.pool.spawn(reloaded).await
    }

    /// Returns if the node can go on only by starting again, which rebuilds its store from the cluster's log.
    pub async fn must_rebuild(&self) {
        match &self.server.cluster {
            Some(log) => log.lost().await,
            None => std::future::pending().await,
        }
    }

    /// Stops accepting, lets each connection close in its turn, and syncs the store.
    pub async fn shut_down(self) -> Result<()> {
        let server = &self.server;
        server.draining.send_replace(true);
        _ = std::fs::remove_file(server.config.storage.url_file());
        // Each connection holds a receiver for as long as it is open.
        let time_limit = server.config.server.drain_timeout + Duration::from_secs(1);
        if tokio::time::timeout(time_limit, server.draining.closed())
            .await
            .is_err()
        {
            tracing::warn!(
                connections = server.draining.receiver_count(),
                "some connections did not close within `server.drain_timeout`"
            );
        }
        close(server).await
    }
}

/// Builds indexes and views in the background, until the daemon begins to shut down.
async fn run_builds(server: Arc<Server>) {
    let take_over_after = if server.cluster.is_some() {
        TAKE_BUILD_OVER
    } else {
        Duration::ZERO
    };
    let mut draining = server.draining.subscribe();
    tokio::select! {
        () = server.executor.run_builds(take_over_after) => {}
        _ = draining.changed() => {}
    }
}

/// The work that no request asks for, until the daemon stops.
async fn keep_up(server: Arc<Server>) {
    let retention = server.config.limits.key_retention;
    let forget_keys = async {
        loop {
            let executor = server.executor.clone();
            let forgotten = server.pool.spawn(async move { executor.forget_keys(retention).await });
            if let Err(error) = forgotten.await {
                tracing::warn!(%error, "could not delete old write keys");
            }
            tokio::time::sleep((retention / 4).clamp(Duration::from_millis(100), Duration::from_hours(1))).await;
        }
    };
    let mut draining = server.draining.subscribe();
    tokio::select! {
        () = forget_keys => {}
        () = server.clone().keep_indexes() => {}
        _ = draining.wait_for(|draining| *draining) => {}
    }
}

async fn close(server: &Server) -> Result<()> {
    if let Some(follower) = &server.follower {
        follower.stop().await;
    }
    if let Some(log) = &server.cluster {
        log.stop().await;
    }
    server.router.stop();
    let store = server.executor.store.clone();
    let closed = server.pool.spawn(async move { store.close_for_exit() }).await;
    server.pool.stop();
    closed
}

async fn open(config: Config, pool: Pool) -> Result<Arc<Server>> {
    config.warnings().for_each(|warning| tracing::warn!("{warning}"));
    let memory = Memory::of(&config);
    let limits = &config.limits;
    let settings = settings::settings(&config);
    let queries = queries::read(&config)?;
    let steps = match &config.schema.migrations {
        Some(folder) => migrations::read(folder, settings.limits)?,
        None => Vec::new(),
    };
    let auth = auth::Authenticator::new(&config)?;
    let followed = follow::Settings::of(&config.follow)?;
    let health = Arc::new(Health::default());
    let (store, log, cluster): (_, Arc<dyn CommitLog>, _) = match config.cluster_settings()? {
        Some(cluster) => {
            let log = Arc::new(PostgresLog::join(cluster, config.store_options(), health.clone()).await?);
            (log.store().clone(), log.clone(), Some(log))
        }
        None => {
            refuse_cluster_folder(&config.storage.path)?;
            let store = Store::open(config.store_options())?;
            (store.clone(), Arc::new(LocalLog::new(store)), None)
        }
    };
    let executor = Arc::new(Executor::new(store.clone(), log, settings));
    let needed_indexes = watch::Sender::default();
    let prepared = async {
        let mut owner = Caller::new(Identity::system(Place::ROOT, Role::Owner), config.place());
        // The follower starts after the migrations, so they cannot wait for its copies.
        owner.reads_held = true;
        root::define(
            &executor,
            &owner,
            &config.auth.root_user,
            &root::password(&config, cluster.as_deref())?,
        )
        .await?;
        if cluster.as_ref().is_some_and(|cluster| cluster.was_rewound) {
            executor
                .transact(|transaction| cursors::invalidate_all(transaction, &router::Cursor::default().to_string()))
                .await?;
        }
        executor
            .transact(|transaction| follow::choose_permissions(transaction, &owner.place, followed.as_ref()))
            .await?;
        migrations::apply(&executor, &owner, &steps).await?;
        let options = router::Options {
            workers: config.router.workers,
            outbox: limits.outbox.0 as usize,
            subscriptions_per_connection: limits.subscriptions_per_connection,
            state_per_identity: memory.state_per_identity,
            state_total: memory.state_total,
            state_of_guests: executor.settings.crowds.guests_part_of(memory.state_total),
            state_to_spare: memory.cache / 64,
            costly_scan: config.log.slow_query,
        };
        let router = Router::start(store.clone(), executor.settings.clone(), health.clone(), options)?;
        // The follower would drop the indexes that it is not told of.
        needed_indexes.send_replace(Arc::new(queries::needed_indexes(
            &queries,
            store.durable().definitions(),
            &config,
        )));
        let needed = needed_indexes.subscribe();
        match Follower::start(followed, owner.place, executor.clone(), health.clone(), needed).await {
            Ok(follower) => Ok((router, follower)),
            Err(error) => {
                router.stop();
                Err(error)
            }
        }
    };
    let prepared = prepared.await;
    if prepared.is_err() {
        _ = store.close();
    }
    let (router, follower) = prepared?;
    Ok(Arc::new(Server {
        metrics: metrics::Metrics::new(&executor, &router, &auth, follower.as_ref(), cluster.as_deref()),
        parsed: parsed::Cache::default(),
        queries: watch::Sender::new(queries.into()),
        needed_indexes,
        slots: Default::default(),
        roster: Default::default(),
        replies: super::replies::Replies::start(store),
        outboxes: super::unsent::OutboxBudget::new(memory.outbox_total).into(),
        draining: watch::Sender::new(false),
        config,
        executor,
        cluster,
        follower,
        router,
        health,
        pool,
        auth,
    }))
}
