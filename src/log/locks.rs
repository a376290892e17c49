//! Lets a transaction that conflicted run again with its tables to itself.
//!
//! Every commit passes the gates of the spaces that it writes, shared. A second attempt closes the
//! gates of all that the first one touched, and only until it is ordered, not until it is synced.
//! Gates are taken in order, and their queues are fair.

use std::collections::BTreeSet;

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::catalog::Space;
use crate::store::{FinishedTransaction, layout};

const GATES: usize = 1024;

pub struct TableLocks(Box<[RwLock<()>]>);

/// The gates that a request has asked to have closed.
#[derive(Default)]
pub struct LockSet(BTreeSet<usize>);

impl Default for TableLocks {
    fn default() -> Self {
        Self((0..GATES).map(|_| RwLock::new(())).collect())
    }
}

fn gate(space: Space) -> usize {
    (space.0 % GATES as u64) as usize
}

fn written(transaction: &FinishedTransaction) -> impl Iterator<Item = usize> {
    transaction
        .changes
        .writes
        .iter()
        .map(|write| gate(layout::space_of(&write.key)))
}

impl LockSet {
    pub fn of(transaction: &FinishedTransaction) -> Self {
        Self(
            transaction
                .reads
                .spaces()
                .map(gate)
                .chain(written(transaction))
                .collect(),
        )
    }

    fn includes(&self, other: &Self) -> bool {
        self.0.is_superset(&other.0)
    }

    /// Adds `other`. If that is nothing new, the conflict was over a definition.
    pub fn widen(&mut self, other: Self) {
        if self.includes(&other) {
            self.0.insert(gate(Space::CATALOG));
        }
        self.0.extend(other.0);
    }
}

impl TableLocks {
    pub async fn pass(&self, transaction: &FinishedTransaction) -> Vec<RwLockReadGuard<'_, ()>> {
        let mut gates: Vec<usize> = written(transaction).collect();
        gates.sort_unstable();
        gates.dedup();
        let mut passes = Vec::with_capacity(gates.len());
        for gate in gates {
            passes.push(self.0[gate].read().await);
        }
        passes
    }

    pub async fn close(&self, lock_set: &LockSet) -> Vec<RwLockWriteGuard<'_, ()>> {
        let mut closed = Vec::with_capacity(lock_set.0.len());
        for gate in &lock_set.0 {
            closed.push(self.0[*gate].write().await);
        }
        closed
    }
}
