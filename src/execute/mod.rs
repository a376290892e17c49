//! Runs statements on a view of the store, and hands their writes to the log as transactions.
//!
//! It knows nothing of subscribers: `LIVE` and `KILL` come out as an [`Effect`] for the server to act
//! on. The router evaluates with the reading half of [`Runner`], so a notification and a SELECT agree.

mod alter;
pub mod builds;
mod changefeed;
mod choose_index;
mod counts;
mod credentials;
pub mod cursors;
mod define;
mod events;
mod export;
mod fields;
mod graph_schema;
mod import;
pub mod index;
mod info;
mod join;
mod keyed_script;
mod pure;
mod remove;
pub mod revocation;
mod row_editor;
mod rules;
mod runner;
mod scan;
mod script;
mod search;
mod select;
pub mod sql;
mod statement;
mod store_row;
mod structure;
mod template;
mod trace;
mod traverse;
pub mod views;
mod write;
mod write_filter;
mod write_keys;

use std::sync::Arc;
use std::time::Duration;

pub use events::refuse_events_on_mirrors;
pub use export::Export;
pub use keyed_script::check_keyed;
pub use rules::AnsweredRule;
pub use runner::{Clock, Runner, needs_identity};
pub use scan::ScanPosition;
pub use script::{InteractiveTransaction, Outcome, Script, run_within};
pub use select::only;
pub use statement::{Effect, Request};
pub use trace::{Dependency, Subqueries, Trace};
pub use write_keys::WriteKey;

use crate::budget::Crowds;
use crate::catalog::{Identity, Place};
use crate::error::{Cause, Result};
use crate::log::{Attempts, CommitLog, LockSet, TableLocks};
use crate::metrics::Counter;
use crate::store::{FinishedTransaction, SourceCommit, Store, Transaction, Versionstamp};
use crate::value::Limits;

pub struct Executor {
    pub store: Arc<Store>,
    pub settings: Arc<Settings>,
    log: Arc<dyn CommitLog>,
    locks: TableLocks,
    /// Held while a transaction is given its place in the changefeeds.
    changefeed_turn: tokio::sync::Mutex<()>,
    key_usage: write_keys::Usage,
    pub conflicts: Counter,
    pub builds: builds::Builds,
}

#[derive(Debug)]
pub struct Settings {
    pub limits: Limits,
    /// Bounds what a transaction writes, and the rows that a statement holds or returns.
    pub transaction_size: usize,
    /// What the machine can spare for one statement.
    pub memory: usize,
    pub crowds: Arc<Crowds>,
    pub query_timeout: Duration,
    pub transaction_timeout: Duration,
    /// Counts stored rows that statements and subscriptions read.
    pub rows_read: Counter,
}

/// Who runs a statement, and where.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub identity: Arc<Identity>,
    pub place: Place,
    /// `OPTION IMPORT` is in force.
    pub importing: bool,
    /// `USE` only selects, and says what is missing. A first write still defines it.
    pub use_only_selects: bool,
    /// Set while a definition runs as a statement by itself.
    pub awaited: Option<builds::Awaited>,
    /// It reads a held table's old rows, where others would wait for the new ones.
    pub reads_held: bool,
}

impl Caller {
    pub fn new(identity: impl Into<Arc<Identity>>, place: Place) -> Self {
        Self {
            identity: identity.into(),
            place,
            importing: false,
            use_only_selects: false,
            awaited: None,
            reads_held: false,
        }
    }
}

impl Executor {
    pub fn new(store: Arc<Store>, log: Arc<dyn CommitLog>, settings: Settings) -> Self {
        Self {
            store,
            log,
            settings: settings.into(),
            locks: TableLocks::default(),
            changefeed_turn: tokio::sync::Mutex::default(),
            key_usage: write_keys::Usage::default(),
            conflicts: Counter::default(),
            builds: builds::Builds::default(),
        }
    }

    /// Runs `work` as one serializable transaction, again if it conflicts, and returns once it is durable.
    /// The versionstamp is its commit's or, if it wrote nothing, that of what it read.
    pub async fn transact<T>(&self, work: impl FnMut(&Transaction) -> Result<T>) -> Result<(T, Versionstamp)> {
        let (result, versionstamp) = self.transact_unsynced(None, work).await?;
        // Even an error may tell of a commit that a crash could still take back.
        self.store.wait_durable(versionstamp).await?;
        Ok((result?, versionstamp))
    }

    /// Like [`Self::transact`], but returns once the commit is ordered. `source` is for a followed commit's header.
    pub async fn transact_unsynced<T>(
        &self,
        source: Option<SourceCommit>,
        mut work: impl FnMut(&Transaction) -> Result<T>,
    ) -> Result<(Result<T>, Versionstamp)> {
        let mut lock_set = LockSet::default();
        let mut attempts = Attempts::default();
        let mut needs_turn = false;
        loop {
            // The first attempt locks nothing here.
            let exclusive = self.locks.lock_exclusive(&lock_set).await;
            // The last attempt took a changefeed's versionstamp while it ran, so any other write to a changefeed would
            // make it conflict again. This attempt holds the turn from its start, and those writes wait.
            let turn = if needs_turn {
                Some(self.changefeed_turn.lock().await)
            } else {
                None
            };
            // A view is filled in the commit that swaps a mirror's new rows in, so that commit must see them.
            let base = if source.is_some() && self.store.has_loaded() {
                self.store.tip_with_loaded()
            } else {
                self.store.tip()
            };
            let transaction = Transaction::new(base, self.settings.transaction_size);
            let result = work(&transaction);
            if result.is_err() || transaction.revision() == 0 {
                return Ok((result, transaction.base().versionstamp()));
            }
            let mut finished = Self::finish(transaction)?;
            finished.changes.source = source;
            let touched = LockSet::of(&finished);
            needs_turn = changefeed::taken_versionstamp(&finished).is_some();
            let committed = if exclusive.is_empty() {
                self.commit_once(finished).await
            } else {
                self.order(finished, &attempts, turn).await
            };
            let error = match committed {
                Ok(versionstamp) => return Ok((result, versionstamp)),
                Err(error) => error,
            };
            attempts.conflicts += 1;
            if *error.cause() != Cause::Conflict || attempts.conflicts >= self.log.max_attempts() {
                return Err(error);
            }
            lock_set.widen(touched);
            self.conflicts.inc();
        }
    }

    /// Waits until every write that has been acknowledged, by any node, can be read here. The caller bounds the wait.
    pub async fn catch_up(&self) -> Result<Versionstamp> {
        let latest = self.log.latest().await;
        self.store.wait_durable(latest).await.map(|()| latest)
    }

    fn finish(transaction: Transaction) -> Result<FinishedTransaction> {
        revocation::delete_stamps(&transaction)?;
        Ok(transaction.finish())
    }

    async fn commit_once(&self, finished: FinishedTransaction) -> Result<Versionstamp> {
        let _shared = self.locks.lock_shared(&finished).await;
        self.order(finished, &Attempts::default(), None).await
    }
}
