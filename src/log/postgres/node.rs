//! One node's end of the cluster's log: starts the committer, and hands it transactions.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use tokio::sync::{Notify, mpsc, watch};

use super::committer::Committer;
use super::priority::Priorities;
use super::settings::Settings;
use super::shared::{Metrics, Progress, Shared};
use super::submission::{Reply, Submission, unavailable, unknown};
use super::{join, tail, trim};
use crate::error::{Cause, Error, Result};
use crate::health::Health;
use crate::log::commit_log::{Attempts, CommitLog};
use crate::store::{self, FinishedTransaction, Store, Versionstamp};

/// Transactions that wait for the committer. More wait in their callers.
const QUEUE: usize = 1024;
const MAX_ATTEMPTS: usize = 32;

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
        let (stop, stopped) = watch::channel(false);
        if let Err(error) = spawn(shared.clone(), submissions, stopped) {
            _ = shared.store.close();
            return Err(Error::invalid(error));
        }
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
        let age = self.shared.progress.borrow().fresh_as_of.elapsed();
        let lag = age.saturating_sub(self.shared.settings.poll());
        self.shared.metrics.lag_seconds.set(lag.as_secs_f64());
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
        // A first conflict is often with this node, and its table locks settle that.
        let is_retry = attempts.conflicts > 0;
        let read_spaces = if is_retry {
            submission.encoded.read_spaces.clone()
        } else {
            Vec::new()
        };
        let queued = async {
            priorities.yield_to_others(&submission.transaction).await;
            _ = self.queue.send(submission).await;
        };
        if Instant::now() < deadline {
            _ = tokio::time::timeout_at(deadline.into(), queued).await;
        }
        let why = || match &progress.borrow().error {
            Some(error) => error.to_string(),
            None => "its turn or its answer did not come within `cluster.timeout`".into(),
        };
        let answer = match receipt.wait(deadline).await {
            Reply::Answered(answer) => answer,
            Reply::InDoubt => Err(unknown(why())),
            Reply::NotWritten => Err(unavailable(why())),
        };
        if is_retry {
            let has_conflicted = answer.as_ref().is_err_and(|error| *error.cause() == Cause::Conflict);
            priorities.record_retry(attempts, read_spaces, has_conflicted);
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

/// Runs the committer and the trimming on a thread of their own, until `stopped` changes or the log is lost.
fn spawn(
    shared: Arc<Shared>,
    submissions: mpsc::Receiver<Submission>,
    mut stopped: watch::Receiver<bool>,
) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let thread = std::thread::Builder::new()
        .name("cluster".into())
        .stack_size(crate::pool::STACK);
    thread.spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                () = Committer::new(&shared, submissions).run() => {}
                () = trim::keep_trimming(&shared.settings) => {}
                _ = stopped.changed() => {}
            }
        });
        runtime.shutdown_background();
    })?;
    Ok(())
}
