//! What a session knows: its position in the stream, and the state of each table.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::gate::Gate;
use crate::catalog::{Catalog, NeededIndexes};
use crate::follow::background::BackgroundCopy;
use crate::follow::context::Context;
use crate::follow::mirror::Edit;
use crate::follow::slot::{Checkpoint, Replay};
use crate::follow::stage::StagingTable;
use crate::follow::status::Phase;
use crate::follow::survey::Survey;
use crate::follow::table_sync::{SentColumns, SyncState, TableSync};
use crate::follow::types::Mapper;
use crate::postgres::{Connection, Lsn};

pub struct Session<'a> {
    pub(super) context: &'a Arc<Context>,
    /// Takes replication commands only, and no query: see `PgCatalog::read`.
    pub(super) stream: Connection,
    /// In the order of the survey's settings.
    pub(super) tables: Vec<TableSync>,
    pub(super) copy: Option<BackgroundCopy>,
    /// Before the next copy. It grows while they fail.
    pub(super) copy_pause: Duration,
    /// Spaces have been filled that the next commit may not name.
    pub(super) has_unused_spaces: bool,
    /// PostgreSQL's catalog, as it was last read. The tables have its mappings.
    pub(super) survey: Survey,
    /// The stored schema may not be the survey's.
    pub(super) is_schema_due: bool,
    pub(super) gate: Gate,
    /// What is new in PostgreSQL's catalog was written while this session ran, and not replayed from the WAL.
    pub(super) has_command_ids: bool,
    /// The columns that the stream sends, by table.
    pub(super) relations: HashMap<u32, SentColumns>,
    /// The table that the last message described, if it described one.
    pub(super) described: Option<u32>,
    /// Each with its table's place in `tables`.
    pub(super) edits: Vec<(usize, Edit)>,
    pub(super) mapper: Mapper,
    pub(super) transaction: Option<SourceTransaction>,
    /// Every commit up to here has been received.
    pub(super) received: Lsn,
    /// Every commit up to here is in the store, though it may not be durable yet.
    pub(super) applied: Lsn,
    /// So is every change of permissions up to here.
    pub(super) permissions_applied: Lsn,
    /// Every commit up to its position is durable.
    pub(super) checkpoint: Checkpoint,
    /// What the slot was last told that it may forget.
    pub(super) confirmed: Lsn,
    /// Where the last transaction that the stream sent ends.
    pub(super) last_sent: Lsn,
    pub(super) replay: Option<Replay>,
    /// `applied` has moved, and those who wait are yet to be woken: in a backlog, once for each read is enough.
    pub(super) has_unreported_progress: bool,
    /// The position and time of each probe that the stream has yet to reach.
    pub(super) probes: VecDeque<(Lsn, Instant)>,
    /// Our catalog, when the mirrors' definitions were last checked.
    pub(super) checked: Arc<Catalog>,
    /// The same for their indexes.
    pub(super) indexed: Arc<Catalog>,
    /// What the named queries needed then.
    pub(super) needed_indexes: Arc<NeededIndexes>,
}

/// The transaction of PostgreSQL's whose changes are arriving.
#[derive(Clone, Copy)]
pub struct SourceTransaction {
    /// Where its commit record starts.
    pub commit: Lsn,
    pub xid: u32,
}

impl Session<'_> {
    /// The place in `tables` of the table with this OID, if it needs the changes of the transaction at hand.
    pub(super) fn table_needing(&self, oid: u32) -> Option<usize> {
        let commit = self.transaction?.commit;
        if commit < self.applied {
            return None;
        }
        self.tables
            .iter()
            .position(|sync| sync.mapping.oid == oid && sync.needs(commit))
    }

    pub(super) fn staging_tables(&self) -> impl Iterator<Item = &StagingTable> {
        self.tables.iter().filter_map(TableSync::staged)
    }

    /// The position that the stream must reach before the staging tables can be committed.
    pub(super) fn latest_stage(&self) -> Option<Lsn> {
        self.staging_tables().map(|staged| staged.position).max()
    }

    /// The position that the stream must reach before the next commit, for a copy or for a new catalog.
    pub(super) fn awaited(&self) -> Option<Lsn> {
        self.latest_stage().max(self.gate.closed_until)
    }

    pub(super) fn take_edits(&mut self, at: usize) -> Vec<Edit> {
        self.tables[at].weight = 0;
        self.edits
            .extract_if(.., |(table, _)| *table == at)
            .map(|(_, edit)| edit)
            .collect()
    }

    pub(super) fn mark_outdated(&mut self, at: usize, reason: &str) {
        let table = &self.survey.settings.tables[at];
        tracing::info!(%table, reason, "the table will be copied afresh");
        self.context.shared.statuses.set(table, Phase::Queued(None));
        self.has_unused_spaces |= self.tables[at].staged().is_some();
        self.take_edits(at);
        self.tables[at].state = SyncState::Outdated;
        self.tables[at].new_partitions = None;
        self.tables[at].backfill = None;
    }
}
