//! Puts transactions in order. The executor and the router do not know which log they run on.

mod local;
mod turns;

use async_trait::async_trait;
pub use local::LocalLog;
pub use turns::{Claim, Turns};

use crate::error::{Cause, Error, Result};
use crate::store::{Transaction, Versionstamp};

#[async_trait]
pub trait CommitLog: Send + Sync {
    /// Makes a transaction the next commit, unless a commit after its base wrote to something that it
    /// read: that is a [`conflict`]. When this returns, the store's tip includes the commit, or the one
    /// that it conflicted with. It may block its thread, so it is polled on the pool.
    async fn commit(&self, transaction: Transaction) -> Result<Versionstamp>;

    /// How often a request that conflicts is run again before its client is told to retry.
    fn most_attempts(&self) -> usize;
}

pub fn conflict() -> Error {
    Error::new(
        Cause::Conflict,
        "Transaction conflict: another transaction changed what this one read. Nothing was written, and it can be retried",
    )
}
