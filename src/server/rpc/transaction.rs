//! The interactive transactions that one connection has open, and their limits.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use ahash::AHashMap;
use jiff::Timestamp;
use uuid::Uuid;

use super::params::invalid_params;
use crate::budget::{Claim, Work};
use crate::error::{Cause, Error, Result};
use crate::execute::{Effect, InteractiveTransaction};

const MOST_TRANSACTIONS: usize = 64;
/// A written row is kept both as bytes and as a value, which takes more.
const MEMORY_PER_WEIGHT: usize = 3;

/// What an open transaction has done so far.
pub struct Transaction {
    pub writes: InteractiveTransaction,
    /// Its `LIVE` and `KILL` statements, which wait for its commit.
    pub deferred: Vec<Effect>,
}

/// A request holds the lock while it runs. Committing or cancelling takes the transaction out.
pub type SharedTransaction = Arc<tokio::sync::Mutex<Option<Transaction>>>;

#[derive(Default)]
pub struct Transactions(AHashMap<Uuid, Open>);

struct Open {
    session: Option<Uuid>,
    /// A snapshot has none.
    deadline: Option<Timestamp>,
    /// The weight of its writes, after its last request.
    writes_weight: usize,
    /// The same for its deferred statements.
    deferred_weight: usize,
    /// Counts both against its user's crowds.
    claim: Claim,
    transaction: SharedTransaction,
}

pub fn unknown_transaction() -> Error {
    invalid_params(
        "the id of an open transaction of this session. One ends by itself after `limits.transaction_timeout`",
    )
}

impl Transactions {
    pub fn open(
        &mut self,
        session: Option<Uuid>,
        writes: InteractiveTransaction,
        deadline: Option<Timestamp>,
        claim: Claim,
    ) -> Result<Uuid> {
        if self.0.len() >= MOST_TRANSACTIONS {
            return Err(Error::new(
                Cause::Limit,
                format_args!("A connection may have {MOST_TRANSACTIONS} open transactions. Commit or cancel one"),
            ));
        }
        // Each snapshot keeps on the disk all that has been overwritten since it began.
        if deadline.is_none() && self.0.values().any(|open| open.deadline.is_none()) {
            return Err(Error::new(
                Cause::Limit,
                "A connection may have one snapshot. Cancel the one that it has",
            ));
        }
        let transaction = Transaction {
            writes,
            deferred: Vec::new(),
        };
        let open = Open {
            session,
            deadline,
            writes_weight: 0,
            deferred_weight: 0,
            claim,
            transaction: Arc::new(Some(transaction).into()),
        };
        let id = Uuid::new_v4();
        self.0.insert(id, open);
        Ok(id)
    }

    /// A session's transaction, to run more statements in. It fails if all of them together weigh more than `limit`.
    pub fn resume(&self, id: Uuid, session: Option<Uuid>, limit: usize) -> Result<SharedTransaction> {
        let Some(open) = self.0.get(&id).filter(|open| open.session == session) else {
            return Err(unknown_transaction());
        };
        let weight: usize = self
            .0
            .values()
            .map(|open| open.writes_weight + open.deferred_weight)
            .sum();
        if weight > limit {
            let what = "This connection's open transactions hold too much. Commit or cancel one";
            return Err(Error::limit(what, "limits.transaction_size"));
        }
        open.claim.check(Work::New)?;
        Ok(open.transaction.clone())
    }

    /// Records what a transaction weighs after a request, which has deferred the statements in `added`.
    pub fn reweigh(&mut self, id: Uuid, writes: &InteractiveTransaction, added: &[Effect]) {
        if let Some(open) = self.0.get_mut(&id) {
            open.writes_weight = writes.weight();
            open.deferred_weight += added.iter().map(Effect::weight).sum::<usize>();
            open.claim
                .set(MEMORY_PER_WEIGHT * (open.writes_weight + open.deferred_weight));
        }
    }

    pub fn remove(&mut self, id: Uuid, session: Option<Uuid>) -> Result<SharedTransaction> {
        match self.0.entry(id) {
            Entry::Occupied(open) if open.get().session == session => Ok(open.remove().transaction),
            _ => Err(unknown_transaction()),
        }
    }

    pub fn cancel_session(&mut self, session: Option<Uuid>) {
        self.0.retain(|_, open| open.session != session);
    }

    /// Cancels those whose time is up, and gives the earliest deadline of the rest.
    pub fn expire(&mut self, now: Timestamp) -> Option<Timestamp> {
        self.0
            .retain(|_, open| open.deadline.is_none_or(|deadline| deadline > now));
        self.0.values().filter_map(|open| open.deadline).min()
    }
}
