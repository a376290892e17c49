//! The task that takes each running build forward, a step of each in turn.
//!
//! Every node of a cluster has one. Whichever commits a build's first step goes on with it, and another takes over only
//! once the build has stood still.

use std::time::{Duration, Instant};

use ahash::AHashMap;

use super::progress::Progress;
use super::step::{Step, Stepped};
use crate::catalog::{Address, Identity, Space};
use crate::error::{Cause, Error, Result};
use crate::execute::{Caller, Executor, Runner};
use crate::failpoint;
use crate::query::syntax::Role;
use crate::store::View;
use crate::value::Object;

/// How often it looks for builds that another node or a transaction has begun, and tries again after a failure.
const PAUSE: Duration = Duration::from_millis(500);

struct Builder<'a> {
    executor: &'a Executor,
    /// Drawn at random, and never 0.
    id: i64,
    take_over_after: Duration,
    /// By each build's space: the progress of another builder, and when that was first seen.
    watched: AHashMap<Space, (Progress, Instant)>,
    snapshots: AHashMap<Space, View>,
}

impl Executor {
    /// Never returns. It blocks, so it belongs on the pool. A single node has no other to wait for.
    pub async fn run_builds(&self, take_over_after: Duration) {
        let mut builder = Builder {
            executor: self,
            id: rand::random_range(1..i64::MAX),
            take_over_after,
            watched: AHashMap::new(),
            snapshots: AHashMap::new(),
        };
        loop {
            if !builder.round().await {
                _ = tokio::time::timeout(PAUSE, self.builds.begun.notified()).await;
            }
        }
    }
}

impl Builder<'_> {
    /// Says whether any build has moved.
    async fn round(&mut self) -> bool {
        let running = self.executor.store.durable().definitions().running_builds();
        self.executor.builds.running.set(running.len() as i64);
        let is_running = |space: &Space| running.iter().any(|(_, own)| own == space);
        self.watched.retain(|space, _| is_running(space));
        self.snapshots.retain(|space, _| is_running(space));

        let mut has_moved = false;
        for (address, space) in &running {
            let error = match self.advance(address, *space).await {
                Ok(moved) => {
                    has_moved |= moved;
                    continue;
                }
                Err(error) => error,
            };
            if is_lasting(&error) {
                // The message may quote a row, which the log must not hold.
                tracing::warn!(table = %address.name, "gave up building an index or a view; INFO says why");
                has_moved |= self.transact(address, *space, |step| step.fail(&error)).await.is_ok();
            }
        }
        has_moved
    }

    /// Takes one step, unless another builder is at work.
    async fn advance(&mut self, address: &Address, space: Space) -> Result<bool> {
        let seen = Progress::load(&self.executor.store.tip(), space)?;
        // It is put back only after a step that is known to have been committed.
        let snapshot = self.snapshots.remove(&space).filter(|_| seen.builder == self.id);
        if seen.builder != self.id && seen.builder != 0 && !self.has_stood_still(space, &seen) {
            return Ok(false);
        }
        let id = self.id;
        let take = |step: &Step| {
            let progress = Progress::load(step.transaction, space)?;
            if progress != seen {
                return Ok(Stepped::default());
            }
            step.take(
                Progress {
                    builder: id,
                    ..progress
                },
                snapshot.as_ref(),
            )
        };
        let stepped = self.transact(address, space, take).await?;
        self.executor.builds.rows.inc_by(stepped.rows);
        self.snapshots
            .extend(stepped.snapshot.map(|snapshot| (space, snapshot)));
        failpoint::reach("build");
        Ok(true)
    }

    fn has_stood_still(&mut self, space: Space, progress: &Progress) -> bool {
        let now = || (progress.clone(), Instant::now());
        let watched = self.watched.entry(space).or_insert_with(now);
        if watched.0 != *progress {
            *watched = now();
        }
        watched.1.elapsed() >= self.take_over_after
    }

    async fn transact<T>(&self, address: &Address, space: Space, work: impl Fn(&Step) -> Result<T>) -> Result<T> {
        let settings = &self.executor.settings;
        let place = &address.place;
        let caller = Caller::new(Identity::system(place.clone(), Role::Editor), place.clone());
        let committed = self.executor.transact(|transaction| {
            // A batch has bounds of its own.
            transaction.lift_limit();
            let budget = settings.budget();
            let runner = Runner::writing(transaction, &caller, settings, &budget);
            let no_vars = Object::default();
            work(&Step {
                runner: &runner,
                scope: &runner.scope(&no_vars),
                transaction,
                address,
                space,
            })
        });
        Ok(committed.await?.0)
    }
}

/// Whether the step would fail again, and not only while the log or the disk is away.
fn is_lasting(error: &Error) -> bool {
    match error.cause() {
        Cause::TimedOut(_) | Cause::Exhausted => true,
        Cause::Conflict | Cause::OutcomeUnknown => false,
        _ => !error.is_fatal(),
    }
}
