//! Puts transactions in order. The executor and the router do not know which log they run on.

mod local;
mod locks;
pub mod postgres;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
pub use local::LocalLog;
pub use locks::{LockSet, TableLocks};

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
    /// How many it has had so far.
    pub conflicts: usize,
    life: OnceLock<Arc<()>>,
}

impl Attempts {
    /// Lets a log tell whether the request still runs.
    fn life(&self) -> &Arc<()> {
        self.life.get_or_init(Arc::default)
    }
}

pub fn conflict() -> Error {
    Error::new(
        Cause::Conflict,
        "Transaction conflict: another transaction changed what this one read. Nothing was written, and it can be retried",
    )
}
