//! What the executor asks of a log.

use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;

use crate::error::{Cause, Error, Result};
use crate::store::{FinishedTransaction, Versionstamp};

#[async_trait]
pub trait CommitLog: Send + Sync {
    /// Makes a transaction the next commit, unless a commit after its base wrote to something that it
    /// read: that is a [`conflict`]. When this returns, the store's tip includes the commit, or the one
    /// that it conflicted with. It may block its thread, so it is polled on the pool.
    async fn commit(&self, transaction: FinishedTransaction, attempts: &Attempts) -> Result<Versionstamp>;

    /// Waits, for as long as it takes, until the store's tip has every commit that has been acknowledged
    /// anywhere. Gives a versionstamp at or past them all.
    async fn latest(&self) -> Versionstamp;

    /// How often a request that conflicts is run again before its client is told to retry.
    fn max_attempts(&self) -> usize;
}

/// One request's attempts to commit. It is dropped when the request ends.
#[derive(Default)]
pub struct Attempts {
    /// How many of them have conflicted.
    pub conflicts: usize,
    alive: OnceLock<Arc<()>>,
}

impl Attempts {
    /// Identifies the request, and lets a log tell whether it still runs.
    pub(super) fn handle(&self) -> Weak<()> {
        Arc::downgrade(self.alive.get_or_init(Arc::default))
    }
}

pub fn conflict() -> Error {
    Error::new(
        Cause::Conflict,
        "Transaction conflict: another transaction changed what this one read. Nothing was written, and it can be retried",
    )
}
