//! The log of a cluster. PostgreSQL orders, checks and keeps the commits, and every node applies all of
//! them to its own store. There is no leader.
//!
//! A transaction becomes a `encoded`. The `committer`, on a thread of its own, sends proposals in groups
//! and applies the `tail` of the log. A node starts by `join`. The SQL is in `migrations/postgres`, which
//! `schema` applies, and the bytes that it holds are in `format`.

mod check;
mod committer;
mod encoded;
mod format;
mod import;
mod join;
mod owner;
mod priority;
mod schema;
mod submission;
mod tail;
mod trim;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use async_trait::async_trait;
pub use check::check;
use committer::Committer;
pub use import::import;
pub use owner::refuse_cluster_folder;
use priority::Priorities;
use submission::Submission;
use tokio::sync::{Notify, mpsc, watch};

use super::{Attempts, CommitLog};
use crate::error::{Cause, Error, Result};
use crate::health::Health;
use crate::metrics::{Counter, Gauge};
use crate::postgres::Target;
use crate::store::{self, FinishedTransaction, Store, Versionstamp};

/// Transactions that wait for the committer. More wait in their callers.
const QUEUE: usize = 1024;
const MAX_ATTEMPTS: usize = 32;
/// Between attempts to reach PostgreSQL: at first, and at most.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(1)];

#[derive(Clone)]
pub struct Settings {
    pub target: Target,
    pub max_lag: Duration,
    pub timeout: Duration,
    pub retention: Duration,
    pub max_size: u64,
}

pub struct PostgresLog {
    /// This node had commits that the log has lost.
    pub was_rewound: bool,
    shared: Arc<Shared>,
    queue: mpsc::Sender<Submission>,
    /// The thread holds the receiver for as long as it runs.
    stop: watch::Sender<bool>,
    /// Generated once for the cluster, for nodes whose config has none.
    pub root_password: String,
}

#[derive(Default)]
pub struct Metrics {
    pub lag_seconds: Gauge<f64, AtomicU64>,
    pub groups: Counter,
    pub resends: Counter,
    pub failures: Counter,
}

struct Shared {
    store: Arc<Store>,
    settings: Settings,
    health: Arc<Health>,
    progress: watch::Sender<Progress>,
    /// Asks for a look at the log now.
    poll_now: Notify,
    priorities: Priorities,
    metrics: Metrics,
}

struct Progress {
    /// The store has everything that was committed by this time.
    fresh_as_of: Instant,
    /// Why the log cannot be used now.
    error: Option<Error>,
}

impl Settings {
    /// Between two looks at the log, in case a writer died before it could say that it had written.
    fn poll(&self) -> Duration {
        (self.max_lag / 4).min(self.timeout / 2).min(Duration::from_secs(1))
    }

    /// How long PostgreSQL may take over this many bytes: a second more for each MiB.
    fn timeout_for(&self, bytes: usize) -> Duration {
        self.timeout + Duration::from_secs(bytes as u64 >> 20)
    }
}

impl PostgresLog {
    /// Opens the store, and returns once it has caught up. Waits for PostgreSQL if that is away. It blocks.
    pub async fn join(settings: Settings, options: store::Options, health: Arc<Health>) -> Result<Self> {
        let join::Joined {
            store,
            cluster,
            was_rewound,
        } = join::join(&settings, options).await?;
        let shared = Arc::new(Shared {
            progress: watch::Sender::new(Progress {
                fresh_as_of: Instant::now(),
                error: None,
            }),
            poll_now: Notify::new(),
            priorities: Priorities::default(),
            metrics: Metrics::default(),
            store,
            settings,
            health,
        });
        shared.advance(Instant::now());
        let (queue, submissions) = mpsc::channel(QUEUE);
        let (stop, mut stopped) = watch::channel(false);
        let own = shared.clone();
        let started = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .and_then(|runtime| {
                std::thread::Builder::new()
                    .name("cluster".into())
                    .stack_size(crate::pool::STACK)
                    .spawn(move || {
                        runtime.block_on(async {
                            tokio::select! {
                                () = Committer::new(&own, submissions).run() => {}
                                () = trim::keep_trimming(&own.settings) => {}
                                _ = stopped.changed() => {}
                            }
                        });
                        runtime.shutdown_background();
                    })
            });
        started
            .map_err(Error::invalid)
            .inspect_err(|_| _ = shared.store.close())?;
        Ok(Self {
            shared,
            queue,
            stop,
            root_password: cluster.root_password,
            was_rewound,
        })
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.shared.store
    }

    /// Returns if the log no longer continues the store's last commit. Only a new [`Self::join`] repairs that.
    pub async fn lost(&self) {
        let is_lost = |progress: &Progress| progress.error.as_ref().is_some_and(tail::is_lost);
        _ = self.shared.progress.subscribe().wait_for(is_lost).await;
    }

    pub async fn stop(&self) {
        self.stop.send_replace(true);
        self.stop.closed().await;
    }

    pub fn metrics(&self) -> &Metrics {
        &self.shared.metrics
    }

    pub fn measure_lag(&self) {
        let Shared {
            progress,
            settings,
            metrics,
            ..
        } = &*self.shared;
        metrics.lag_seconds.set(
            progress
                .borrow()
                .fresh_as_of
                .elapsed()
                .saturating_sub(settings.poll())
                .as_secs_f64(),
        );
    }
}

#[async_trait]
impl CommitLog for PostgresLog {
    async fn commit(&self, transaction: FinishedTransaction, attempts: &Attempts) -> Result<Versionstamp> {
        let (submission, receipt) = Submission::of(transaction)?;
        let Shared {
            progress,
            settings,
            priorities,
            ..
        } = &*self.shared;
        // A write waits out a short absence, but not each write anew.
        let since = {
            let progress = progress.borrow();
            if progress.error.is_some() {
                progress.fresh_as_of
            } else {
                Instant::now()
            }
        };
        let deadline = since + settings.timeout_for(submission.encoded.size());
        // A first conflict is often with this node, and its turns settle that.
        let read = (attempts.conflicts > 0).then(|| submission.encoded.read_spaces.clone());
        let queued = async {
            priorities.give_way(&submission.transaction).await;
            _ = self.queue.send(submission).await;
        };
        if Instant::now() < deadline {
            _ = tokio::time::timeout_at(deadline.into(), queued).await;
        }
        let answer = receipt.answer(deadline).await.unwrap_or_else(|is_in_doubt| {
            let why = progress.borrow().error.as_ref().map(Error::to_string);
            let why = why.unwrap_or_else(|| "its turn or its answer did not come within `cluster.timeout`".into());
            Err(if is_in_doubt { unknown(why) } else { unavailable(why) })
        });
        if let Some(read) = read {
            let has_lost = answer.as_ref().is_err_and(|error| *error.cause() == Cause::Conflict);
            priorities.settle(attempts, has_lost.then_some(read));
        }
        answer
    }

    async fn latest(&self) -> Versionstamp {
        let mut progress = self.shared.progress.subscribe();
        let asked = Instant::now();
        self.shared.poll_now.notify_one();
        _ = progress.wait_for(|progress| progress.fresh_as_of > asked).await;
        self.shared.store.tip().versionstamp()
    }

    fn max_attempts(&self) -> usize {
        MAX_ATTEMPTS
    }
}

impl Shared {
    fn advance(&self, fresh_as_of: Instant) {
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
    fn report(&self, error: Error) {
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

fn unavailable(why: impl std::fmt::Display) -> Error {
    Error::new(
        Cause::Unavailable,
        format_args!("The cluster's log in PostgreSQL cannot be written to ({why}). Nothing was written: try again"),
    )
}

fn unknown(why: impl std::fmt::Display) -> Error {
    Error::new(
        Cause::OutcomeUnknown,
        format_args!(
            "The outcome is unknown: this write was sent to PostgreSQL, and may or may not be committed ({why}). Read before you repeat it"
        ),
    )
}
