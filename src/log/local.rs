//! The log of a single node: the store itself, behind one lock.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{CommitLog, Contest, conflict};
use crate::error::Result;
use crate::store::{Store, Transaction, Versionstamp};

pub struct LocalLog {
    store: Arc<Store>,
    /// Keeps a verdict true until its transaction is appended. No sync happens under it.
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
    async fn commit(&self, Transaction { base, reads, changes }: Transaction, _: &Contest) -> Result<Versionstamp> {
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
    fn most_attempts(&self) -> usize {
        usize::MAX
    }
}
