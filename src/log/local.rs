//! The log of a single node: the store itself, behind one lock.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::commit_log::{Attempts, CommitLog, conflict};
use crate::error::Result;
use crate::store::{FinishedTransaction, Store, Versionstamp};

pub struct LocalLog {
    store: Arc<Store>,
    /// Keeps the result of the conflict check true until its transaction is appended. No sync happens under it.
    ordering: Mutex<()>,
}

impl LocalLog {
    pub fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            ordering: Mutex::new(()),
        }
    }
}

#[async_trait]
impl CommitLog for LocalLog {
    async fn commit(
        &self,
        FinishedTransaction { base, reads, changes }: FinishedTransaction,
        _: &Attempts,
    ) -> Result<Versionstamp> {
        let _ordering = self.ordering.lock();
        if self.store.conflicts(base.versionstamp(), &reads)? {
            return Err(conflict());
        }
        self.store.append(changes)
    }

    async fn latest(&self) -> Versionstamp {
        self.store.durable().versionstamp()
    }

    /// Each attempt locks all that the earlier ones touched, so one of them succeeds.
    fn max_attempts(&self) -> usize {
        usize::MAX
    }
}
