//! Mirrors tables of a PostgreSQL database, by logical replication. It knows nothing of subscribers.
//!
//! `pg_catalog` reads PostgreSQL's catalog, from which `problems` says what is in the way and `mapping` how rows map.
//! `session` streams from a `slot`, and has `copy` fill what the stream cannot, in a `stage`. `monitor` watches for
//! what the stream never says.
//! All of it runs on one thread of its own, which may block.

mod backfill;
mod check;
mod copy;
mod mapping;
mod mirror;
mod monitor;
mod pg_catalog;
mod problems;
mod session;
mod settings;
pub mod slot;
mod stage;
mod table_sync;
mod types;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

pub use check::check;
use parking_lot::Mutex;
use session::Session;
pub use settings::Settings;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
pub use types::{Mapper, Scalar};

use crate::catalog::Place;
use crate::error::{Error, Result};
use crate::execute::Executor;
use crate::health::Health;
use crate::metrics::{Counter, Gauge};
pub use crate::postgres::{Lsn, pgoutput};
use crate::store::{Store, Versionstamp};

const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(5)];

pub struct Follower {
    shared: Arc<Shared>,
    /// The thread holds the receiver for as long as it runs.
    stop: watch::Sender<bool>,
}

#[derive(Default)]
pub struct Metrics {
    pub lag_seconds: Gauge<f64, AtomicU64>,
    pub copies: Counter,
    pub failures: Counter,
}

#[derive(Default)]
struct Shared {
    progress: watch::Sender<Progress>,
    /// Asks for a probe now.
    poll_now: Notify,
    /// How many callers wait for PostgreSQL's position.
    waiting: AtomicUsize,
    errors: Mutex<Errors>,
    metrics: Metrics,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    /// Every source commit up to here is in the commits up to `versionstamp`, which may not be durable yet.
    position: Lsn,
    versionstamp: Versionstamp,
    /// So is everything that PostgreSQL had committed by this time.
    fresh_as_of: Option<Instant>,
    is_streaming: bool,
}

#[derive(Default)]
struct Errors {
    stream: Option<Error>,
    catalog: Option<Error>,
}

/// What the parts on the follower's thread share.
struct Context {
    settings: Settings,
    place: Place,
    executor: Arc<Executor>,
    health: Arc<Health>,
    shared: Arc<Shared>,
    started: Instant,
}

impl Follower {
    /// Returns at once, whether or not PostgreSQL is there. The node is stale until it has caught up.
    pub async fn start(
        settings: Option<Settings>,
        place: Place,
        executor: Arc<Executor>,
        health: Arc<Health>,
    ) -> Result<Option<Self>> {
        let followed = settings.as_ref().map_or(&[][..], |settings| &settings.tables);
        executor
            .transact(|transaction| mirror::claim(transaction, &place, followed))
            .await?;
        let Some(settings) = settings else { return Ok(None) };
        let shared = Arc::<Shared>::default();
        let (stop, mut stopped) = watch::channel(false);
        let context = Arc::new(Context {
            settings,
            place,
            executor,
            health,
            shared: shared.clone(),
            started: Instant::now(),
        });
        context.update_health();
        // Apart from the thread, so that the node turns stale even if that is stuck.
        let watched = Arc::downgrade(&context);
        tokio::spawn(async move {
            while watched.upgrade().map(|context| context.update_health()).is_some() {
                sleep(Duration::from_millis(100)).await;
            }
        });
        let runtime = tokio::runtime::Handle::current();
        let thread = std::thread::Builder::new()
            .name("follow".into())
            .stack_size(crate::pool::STACK)
            .spawn(move || {
                let _stale = StaleWhenDropped(&context.health);
                let (probes, probed) = watch::channel(None);
                runtime.block_on(async {
                    tokio::select! {
                        () = monitor::run(&context, &probes) => {}
                        () = context.keep_streaming(probed) => {}
                        _ = stopped.changed() => {}
                    }
                });
            });
        thread.map(|_| Some(Self { shared, stop })).map_err(Error::invalid)
    }

    pub async fn stop(&self) {
        self.stop.send_replace(true);
        self.stop.closed().await;
    }

    pub fn metrics(&self) -> &Metrics {
        &self.shared.metrics
    }

    /// Waits for a commit that holds everything up to `position`, or up to where PostgreSQL is now.
    pub async fn reached(&self, position: Option<Lsn>) -> Versionstamp {
        let mut progress = self.shared.progress.subscribe();
        if let Some(position) = position {
            let is_there = |progress: &Progress| progress.position >= position;
            // An LSN mostly comes by itself. One that does not may need PostgreSQL's log flushed.
            if timeout(Duration::from_millis(100), progress.wait_for(is_there))
                .await
                .is_err()
            {
                let _waiting = Waiting::on(&self.shared);
                _ = progress.wait_for(is_there).await;
            }
        } else {
            // Counted before the time is taken, so that every later probe is exact.
            let _waiting = Waiting::on(&self.shared);
            let asked = Instant::now();
            self.shared.poll_now.notify_one();
            _ = progress.wait_for(|progress| progress.fresh_as_of > Some(asked)).await;
        }
        progress.borrow().versionstamp
    }
}

struct StaleWhenDropped<'a>(&'a Health);

impl Drop for StaleWhenDropped<'_> {
    fn drop(&mut self) {
        self.0.set_stale(true);
    }
}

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

impl Context {
    fn store(&self) -> &Store {
        &self.executor.store
    }

    fn mapper(&self) -> types::Mapper {
        types::Mapper::new(self.executor.settings.limits)
    }

    async fn keep_streaming(&self, mut probes: watch::Receiver<Option<monitor::Probe>>) {
        let [mut pause, longest] = RETRY_PAUSES;
        loop {
            let before = self.shared.progress.borrow().fresh_as_of;
            let streamed = async {
                let mut session = Session::open(self).await?;
                self.report(|errors| &mut errors.stream, None);
                session.run(&mut probes).await
            };
            let error = streamed.await.err();
            self.shared
                .progress
                .send_modify(|progress| progress.is_streaming = false);
            self.shared.metrics.failures.inc();
            self.report(|errors| &mut errors.stream, error);
            pause = if self.shared.progress.borrow().fresh_as_of == before {
                (pause * 2).min(longest)
            } else {
                RETRY_PAUSES[0]
            };
            sleep(pause).await;
        }
    }

    fn advance(&self, position: Lsn, fresh_as_of: Option<Instant>) {
        let versionstamp = self.store().tip().versionstamp();
        self.shared.progress.send_modify(|progress| {
            *progress = Progress {
                position,
                versionstamp,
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
    fn report(&self, part: fn(&mut Errors) -> &mut Option<Error>, error: Option<Error>) {
        let mut errors = self.shared.errors.lock();
        if let Some(new) = error
            .as_ref()
            .filter(|_| errors.stream != error && errors.catalog != error)
        {
            tracing::error!(error = %new, "cannot follow PostgreSQL, and will keep trying");
        }
        *part(&mut errors) = error;
    }

    fn update_health(&self) {
        self.update_health_from(&self.shared.progress.borrow());
    }

    fn update_health_from(&self, progress: &Progress) {
        // A change can have come no earlier than the last probe that was reached, and the next is due after `poll`.
        let lag = progress.fresh_as_of.map_or(self.started.elapsed(), |fresh_as_of| {
            fresh_as_of.elapsed().saturating_sub(self.settings.poll)
        });
        let is_stale = progress.fresh_as_of.is_none() || lag > self.settings.max_lag;
        let problem = is_stale.then(|| {
            let errors = self.shared.errors.lock();
            let state = match progress.fresh_as_of {
                Some(_) => "further behind PostgreSQL than `follow.max_lag`",
                None => "not yet caught up with PostgreSQL",
            };
            errors
                .stream
                .as_ref()
                .or(errors.catalog.as_ref())
                .map_or(state.into(), |error| format!("{state}: {error}"))
        });
        self.shared.metrics.lag_seconds.set(lag.as_secs_f64());
        self.health.set_stale(is_stale);
        self.health.report(problem);
    }
}
