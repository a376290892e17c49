//! Lets a transaction that conflicted run again with its tables to itself.
//!
//! Every commit takes a shared lock on the spaces that it writes. A retry takes an exclusive lock on all that
//! the earlier attempts touched, and holds it until it is ordered, not until it is synced. Spaces are hashed
//! onto a fixed number of locks, the *stripes*. Those are taken in order, and their queues are fair.

use std::collections::BTreeSet;

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::catalog::Space;
use crate::store::{FinishedTransaction, layout};

const STRIPES: usize = 1024;

pub struct TableLocks(Box<[RwLock<()>]>);

/// The stripes that a request's next attempt locks exclusively.
#[derive(Default)]
pub struct LockSet(BTreeSet<usize>);

impl Default for TableLocks {
    fn default() -> Self {
        Self((0..STRIPES).map(|_| RwLock::new(())).collect())
    }
}

impl TableLocks {
    pub async fn lock_shared(&self, transaction: &FinishedTransaction) -> Vec<RwLockReadGuard<'_, ()>> {
        let mut stripes: Vec<usize> = written_stripes(transaction).collect();
        stripes.sort_unstable();
        stripes.dedup();
        let mut guards = Vec::with_capacity(stripes.len());
        for stripe in stripes {
            guards.push(self.0[stripe].read().await);
        }
        guards
    }

    pub async fn lock_exclusive(&self, lock_set: &LockSet) -> Vec<RwLockWriteGuard<'_, ()>> {
        let mut guards = Vec::with_capacity(lock_set.0.len());
        for stripe in &lock_set.0 {
            guards.push(self.0[*stripe].write().await);
        }
        guards
    }
}

impl LockSet {
    /// All that a transaction read or wrote.
    pub fn of(transaction: &FinishedTransaction) -> Self {
        let read = transaction.reads.spaces().map(stripe_of);
        Self(read.chain(written_stripes(transaction)).collect())
    }

    /// Adds `other`. If that is nothing new, the conflict was over a definition, so the catalog is locked too.
    pub fn widen(&mut self, other: Self) {
        if self.0.is_superset(&other.0) {
            self.0.insert(stripe_of(Space::CATALOG));
        }
        self.0.extend(other.0);
    }
}

fn stripe_of(space: Space) -> usize {
    (space.0 % STRIPES as u64) as usize
}

fn written_stripes(transaction: &FinishedTransaction) -> impl Iterator<Item = usize> {
    let writes = transaction.changes.writes.iter();
    writes.map(|write| stripe_of(layout::space_of(&write.key)))
}
