//! Starts the follower's thread, keeps a session open on it, and lets callers wait for a position.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::claim::claim;
use super::context::{Context, Metrics, Progress, Shared};
use super::monitor::{self, Probe};
use super::session::Session;
use super::settings::Settings;
use super::table_set::TableSet;
use super::{pg_catalog, survey};
use crate::catalog::{NeededIndexes, Place};
use crate::error::{Error, Result, bail};
use crate::execute::Executor;
use crate::health::Health;
use crate::postgres::{Lsn, Mode};
use crate::store::{Transaction, Versionstamp};

/// Between one session's failure and the next session.
const MIN_RETRY_PAUSE: Duration = Duration::from_millis(100);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(5);

pub struct Follower {
    shared: Arc<Shared>,
    /// The thread holds the receiver for as long as it runs.
    stop: watch::Sender<bool>,
}

impl Follower {
    /// Returns at once, whether or not PostgreSQL is there. The node is stale until it has caught up.
    pub async fn start(
        settings: Option<Settings>,
        place: Place,
        executor: Arc<Executor>,
        health: Arc<Health>,
        needed_indexes: watch::Receiver<Arc<NeededIndexes>>,
    ) -> Result<Option<Self>> {
        // With no list of tables, this waits for the publication's.
        if settings.as_ref().is_none_or(|settings| !settings.tables.is_empty()) {
            executor
                .transact(|transaction| claim(transaction, &place, settings.as_ref(), &executor))
                .await?;
        }
        let Some(settings) = settings else {
            return survey::forget_printed(&executor.store).map(|()| None);
        };
        let shared = Arc::<Shared>::default();
        let (stop, mut stopped) = watch::channel(false);
        let context = Context {
            settings,
            place,
            executor,
            health: health.clone(),
            shared: shared.clone(),
            started: Instant::now(),
            failed_columns: Default::default(),
            needed_indexes,
        };
        context.update_health();
        let main_runtime = Handle::current();
        let thread = std::thread::Builder::new()
            .name("follow".into())
            .stack_size(crate::pool::STACK)
            .spawn(move || {
                let _stale = StaleWhenDropped(&health);
                // With the main runtime, each packet from PostgreSQL would wake one of its workers, only to wake this thread.
                let own_runtime = match Builder::new_current_thread().enable_all().build() {
                    Ok(runtime) => runtime,
                    Err(error) => return tracing::error!(%error, "the follower cannot start"),
                };
                own_runtime.block_on(async {
                    tokio::select! {
                        () = follow(context, &main_runtime) => {}
                        _ = stopped.changed() => {}
                    }
                });
                // A lookup of PostgreSQL's address may still hang.
                own_runtime.shutdown_background();
            });
        thread.map_err(Error::invalid)?;
        Ok(Some(Self { shared, stop }))
    }

    pub async fn stop(&self) {
        self.stop.send_replace(true);
        self.stop.closed().await;
    }

    pub fn metrics(&self) -> &Metrics {
        &self.shared.metrics
    }

    /// Brings the metrics of each table up to date.
    pub fn measure_tables(&self) {
        self.shared.statuses.measure(&self.shared.metrics.tables);
    }

    /// A line for each table that is not simply streaming.
    pub fn describe_tables(&self) -> String {
        self.shared.statuses.describe()
    }

    /// Follows the tables and columns of these settings from now on.
    pub fn reload(&self, settings: Settings) {
        *self.shared.reloaded.lock() = Some(settings);
        self.shared.poll_now.notify_one();
    }

    /// Waits for a commit that holds everything up to `position`, or up to where PostgreSQL is now.
    pub async fn reached(&self, position: Option<Lsn>) -> Versionstamp {
        let mut progress = self.shared.progress.subscribe();
        if let Some(position) = position {
            let is_there = |progress: &Progress| progress.position >= position;
            // An LSN mostly comes by itself. One that does not may need PostgreSQL's log flushed.
            let is_late = timeout(Duration::from_millis(100), progress.wait_for(is_there))
                .await
                .is_err();
            if is_late {
                let _waiting = Waiting::on(&self.shared);
                _ = progress.wait_for(is_there).await;
            }
        }
        // Past the last commit that the stream sent there may be a REVOKE, which only a probe finds.
        if position.is_none_or(|position| progress.borrow().permissions_as_of < position) {
            // Counted before the time is taken, so that every later probe is exact.
            let _waiting = Waiting::on(&self.shared);
            let asked = Instant::now();
            self.shared.poll_now.notify_one();
            _ = progress.wait_for(|progress| progress.fresh_as_of > Some(asked)).await;
        }
        progress.borrow().versionstamp
    }
}

async fn follow(context: Context, main_runtime: &Handle) {
    let mut is_claimed = !context.settings.tables.is_empty();
    while !is_claimed {
        let error = claim_published(&context).await.err();
        is_claimed = error.is_none();
        context.report(|errors| &mut errors.stream, error);
        context.update_health();
        if !is_claimed {
            context.shared.metrics.failures.inc();
            sleep(context.settings.poll).await;
        }
    }
    let context = Arc::new(context);
    // Apart from the thread, so that the node turns stale even if that is stuck.
    let watched = Arc::downgrade(&context);
    main_runtime.spawn(async move {
        while let Some(context) = watched.upgrade() {
            context.update_health();
            drop(context);
            sleep(Duration::from_millis(100)).await;
        }
    });
    let (probes, probed) = watch::channel(None);
    tokio::join!(monitor::run(&context, &probes), keep_streaming(&context, probed));
}

async fn claim_published(context: &Context) -> Result<()> {
    let mut connection = pg_catalog::connect(&context.settings, Mode::Queries).await?;
    let set = TableSet::read(&mut connection, context).await;
    connection.close().await;
    let settings = set?.settings;
    // A misspelt name there would have every column of the real table stored.
    if let Some(named) = settings.named_only_in_columns().first() {
        bail!("`follow.columns` names {named}, which is not in `follow.tables` or the publication");
    }
    let work = |transaction: &Transaction| claim(transaction, &context.place, Some(&settings), &context.executor);
    context.executor.transact(work).await.map(drop)
}

async fn keep_streaming(context: &Arc<Context>, mut probes: watch::Receiver<Option<Probe>>) {
    let fresh_as_of = || context.shared.progress.borrow().fresh_as_of;
    let mut pause = MIN_RETRY_PAUSE;
    loop {
        let before = fresh_as_of();
        let error = run_session(context, &mut probes).await.err();
        context.stop_streaming();
        context.shared.metrics.failures.inc();
        context.report(|errors| &mut errors.stream, error);
        // Back off only while sessions get nowhere.
        pause = if fresh_as_of() == before {
            (pause * 2).min(MAX_RETRY_PAUSE)
        } else {
            MIN_RETRY_PAUSE
        };
        sleep(pause).await;
    }
}

async fn run_session(context: &Arc<Context>, probes: &mut watch::Receiver<Option<Probe>>) -> Result<()> {
    let mut session = Session::open(context).await?;
    context.report(|errors| &mut errors.stream, None);
    session.run(probes).await
}

struct StaleWhenDropped<'a>(&'a Health);

impl Drop for StaleWhenDropped<'_> {
    fn drop(&mut self) {
        self.0.set_stale(true);
    }
}

/// Counts a caller among those who wait for PostgreSQL's position, while it lives.
struct Waiting<'a>(&'a Shared);

impl<'a> Waiting<'a> {
    fn on(shared: &'a Shared) -> Self {
        shared.waiting.fetch_add(1, Ordering::SeqCst);
        shared.poll_now.notify_one();
        Self(shared)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Ordering::SeqCst);
    }
}
