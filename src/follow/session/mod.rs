//! One replication connection, from its slot to its failure.
//!
//! Edits wait for their commit in memory or, if they are many, in a stage on disk. What the stream cannot bring
//! about, such as a changed mapping, marks the table as outdated, and it is copied as of a later position. Until
//! the stream gets there nothing is committed; then the copy and the other tables' edits go in as one commit.
//! So every commit is a state that PostgreSQL had, and a crash loses only work.

mod commit;
mod schema;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::copy::Snapshot;
use super::mapping::TableMapping;
use super::mirror::{self, Edit};
use super::monitor::Probe;
use super::pg_catalog::{self, PgCatalog};
use super::slot::{self, Checkpoint, Replay};
use super::stage::{self, StagingTable};
use super::table_sync::{SyncState, TableSync};
use super::types::Mapper;
use super::{Context, check};
use crate::catalog::Catalog;
use crate::error::{Cause, Error, Result, bail};
use crate::postgres::pgoutput::{self, Change, Message};
use crate::postgres::{Connection, Lsn, Mode, Streamed, identifier};
use crate::store::Rows;

const BETWEEN_REPORTS: Duration = Duration::from_secs(1);
const MAX_SILENCE: Duration = Duration::from_secs(120);
const MISMATCH: &str = "it lacks a changed row, or was redefined here";

pub struct Session<'a> {
    context: &'a Context,
    /// Takes replication commands only, and no query: see [`PgCatalog::read`].
    stream: Connection,
    /// In the order of the settings.
    tables: Vec<TableSync>,
    /// The columns that the stream sends, by table.
    relations: HashMap<u32, Vec<(String, u32)>>,
    /// The table that the last message described, if it described one.
    described: Option<u32>,
    /// Each with its table's place in `tables`.
    edits: Vec<(usize, Edit)>,
    mapper: Mapper,
    /// Within a transaction: where its commit record starts, and its id.
    transaction: Option<(Lsn, u32)>,
    /// Every commit up to these has been received, and applied. The checkpoint's has been synced.
    received: Lsn,
    applied: Lsn,
    checkpoint: Checkpoint,
    /// What the slot was last told that it may forget.
    confirmed: Lsn,
    /// Where the last transaction that the stream sent ends.
    last_sent: Lsn,
    replay: Option<Replay>,
    /// `applied` has moved, and those who wait are yet to be woken: in a backlog, once for each read is enough.
    has_unreported_progress: bool,
    /// Those that the stream has yet to reach.
    probes: VecDeque<(Lsn, Instant)>,
    /// Our catalog, when the mirrors' definitions were last checked.
    checked: Arc<Catalog>,
}

impl<'a> Session<'a> {
    pub async fn open(context: &'a Context) -> Result<Self> {
        let settings = &context.settings;
        let store = context.store();
        stage::drop_unused(store)?;
        let mut queries = pg_catalog::connect(settings, Mode::Queries).await?;
        let pg_catalog = PgCatalog::read(&mut queries, settings).await?;
        let mappings = match TableMapping::all(&pg_catalog, settings) {
            Ok(mappings) => mappings,
            Err(problems) => {
                queries.close().await;
                return Err(problems);
            }
        };
        let mut stream = pg_catalog::connect(settings, Mode::Replication).await?;
        let system = stream.query("IDENTIFY_SYSTEM").await?.into_iter().take(2);
        let source = system
            .chain(pg_catalog.publication.iter().map(|found| found.oid.to_string()))
            .collect::<Vec<_>>()
            .join("/");
        let (slot, replay) = slot::choose(&mut queries, settings, store, &source).await?;
        queries.close().await;
        let position = replay.map(|replay| replay.until);
        let mut session = Self {
            context,
            stream,
            tables: Vec::new(),
            relations: HashMap::new(),
            described: None,
            edits: Vec::new(),
            mapper: context.mapper(),
            transaction: None,
            received: position.unwrap_or_default(),
            applied: position.unwrap_or_default(),
            checkpoint: Checkpoint {
                source,
                position: Lsn::default(),
                last_sent: Lsn::default(),
            },
            confirmed: Lsn::default(),
            last_sent: Lsn::default(),
            replay,
            has_unreported_progress: false,
            probes: VecDeque::new(),
            checked: Arc::default(),
        };
        if position.is_some() {
            let catalog = store.tip().catalog();
            let sync = |mapping: &TableMapping| match mirror::mapping_of(&mirror::find(
                &catalog,
                &context.place,
                &mapping.table,
            )) {
                Some(stored) => TableSync::new(stored, SyncState::Current),
                None => TableSync::new(mapping.clone(), SyncState::Outdated),
            };
            session.tables = mappings.iter().map(sync).collect();
        } else {
            check::warnings(&pg_catalog, settings)
                .iter()
                .for_each(|warning| tracing::warn!("{warning}"));
            let all: Vec<usize> = (0..mappings.len()).collect();
            let snapshot = Snapshot::of_new_slot(settings, &mut session.stream, &slot, settings.temporary_slot).await?;
            let copies = snapshot.copy(context, &all).await?;
            session.received = copies.first().map(|(_, staged)| staged.position).unwrap_or_default();
            session.tables = copies.into_iter().map(TableSync::copied).collect();
            if !session.commit().await? {
                bail!("An index was defined during the copy, so the copy starts over");
            }
        }
        let publication = identifier(&settings.publication).replace('\'', "''");
        let start = format!(
            "START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names '{publication}')",
            identifier(&slot),
            replay.map_or(session.applied, |replay| replay.from)
        );
        session.finish_replay(replay.map_or(session.applied, |replay| replay.from))?;
        session.stream.query(&start).await?;
        tracing::info!(slot, position = %session.applied, "following PostgreSQL");
        if position.is_some() {
            session.apply_catalog(&pg_catalog).await?;
        }
        session.commit_received().await.map(|()| session)
    }

    /// Ends only with an error.
    pub async fn run(&mut self, probes: &mut watch::Receiver<Option<Probe>>) -> Result<()> {
        let mut ticks = tokio::time::interval(BETWEEN_REPORTS);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut silent_ticks = 0;
        self.context.shared.poll_now.notify_one();
        loop {
            tokio::select! {
                streamed = self.stream.streamed() => {
                    silent_ticks = 0;
                    let streamed = streamed.or_else(|error| self.stream_failed(error))?;
                    self.handle_message(streamed).await?;
                    while self.stream.has_streamed() {
                        let streamed = self.stream.streamed().await?;
                        self.handle_message(streamed).await?;
                    }
                    if std::mem::take(&mut self.has_unreported_progress) {
                        self.context.advance(self.applied, None);
                    }
                }
                Ok(()) = probes.changed() => {
                    let probe = probes.borrow_and_update().clone();
                    if let Some(probe) = probe {
                        self.handle_probe(probe).await?;
                    }
                }
                _ = ticks.tick() => {
                    silent_ticks += 1;
                    if BETWEEN_REPORTS * silent_ticks > MAX_SILENCE {
                        bail!("PostgreSQL has sent nothing for {MAX_SILENCE:?}");
                    }
                    self.report(true).await?;
                }
            }
        }
    }

    /// Ends the session with the stream's error. If PostgreSQL refused to send a change, it would refuse again each
    /// time, since it decodes with the catalog of that moment: the publication may have had another name, or a value
    /// may have no UTF-8 form. Only a new slot gets past that change.
    fn stream_failed(&self, error: Error) -> Result<Streamed> {
        if self.stream.sqlstate.is_none() || *error.cause() == Cause::Unavailable {
            return Err(error);
        }
        Checkpoint::forget(self.context.store())?;
        Err(error.context("A change cannot be streamed, so every table is copied afresh"))
    }

    /// Ends the replay once the stream is at `position`. Until then nothing is confirmed or committed.
    fn finish_replay(&mut self, position: Lsn) -> Result<()> {
        if let Some(replay) = self.replay.take_if(|replay| replay.until <= position) {
            if !replay.agrees_with(self.last_sent) {
                Checkpoint::forget(self.context.store())?;
                bail!(
                    "PostgreSQL's history is not the one that was mirrored, as after a restore, so every table is copied afresh"
                );
            }
            self.last_sent = replay.last_sent;
            self.save_checkpoint()?;
        }
        Ok(())
    }

    fn save_checkpoint(&mut self) -> Result<()> {
        // Behind a copy, the stream is ahead of what is applied.
        if self.checkpoint.position != self.applied && self.replay.is_none() && self.last_sent <= self.applied {
            self.checkpoint.position = self.applied;
            self.checkpoint.last_sent = self.last_sent;
            self.checkpoint.save(self.context.store())?;
        }
        Ok(())
    }

    async fn report(&mut self, wants_reply: bool) -> Result<()> {
        self.save_checkpoint()?;
        self.stream.report(self.checkpoint.position, wants_reply).await
    }

    /// Lets the slot forget what is synced here. `safe` is where the log ended when a probe found that
    /// `synchronous_standby_names` does not match us, so no commit up to there takes us for its standby.
    async fn confirm(&mut self, safe: Lsn) -> Result<()> {
        let position = self.checkpoint.position;
        if self.confirmed < position && position <= safe {
            self.stream.confirm(position).await?;
            self.confirmed = position;
        }
        Ok(())
    }

    async fn handle_message(&mut self, streamed: Streamed) -> Result<()> {
        let data = match streamed {
            Streamed::Data(data) => data,
            Streamed::Keepalive { position, wants_reply } => {
                if self.transaction.is_none() {
                    self.finish_replay(position)?;
                    self.received = self.received.max(position);
                    self.commit_received().await?;
                }
                return if wants_reply { self.report(false).await } else { Ok(()) };
            }
        };
        let described = self.described.take();
        match pgoutput::decode(&data)? {
            Message::Begin(commit, id) => {
                self.finish_replay(commit)?;
                // A copy that stands before this transaction goes in first, so that it stays a commit of its own.
                if let Some(position) = self.latest_stage().filter(|position| *position <= commit) {
                    self.received = self.received.max(position);
                    self.commit_received().await?;
                }
                self.transaction = Some((commit, id));
            }
            Message::Commit(end) => {
                self.transaction = None;
                self.received = self.received.max(end);
                self.last_sent = end;
                self.finish_replay(end)?;
                self.commit_received().await?;
            }
            Message::Relation(oid, columns) => {
                self.relations.insert(oid, columns);
                self.described = Some(oid);
                self.tables
                    .iter_mut()
                    .filter(|sync| sync.mapping.oid == oid)
                    .for_each(|sync| sync.layout = None);
            }
            Message::Change(change) => {
                if let Some(partition) = described.filter(|oid| *oid != change.table) {
                    self.check_partition(partition, change.table);
                }
                self.buffer_change(&change).await?;
            }
            Message::Truncate(oids) => {
                oids.into_iter().for_each(|oid| self.truncate(oid));
            }
            Message::Other => {}
        }
        Ok(())
    }

    /// The table with this OID, if it needs the changes of the transaction at hand.
    fn table_needing(&self, oid: u32) -> Option<usize> {
        let (commit, _) = self.transaction.filter(|(commit, _)| *commit >= self.applied)?;
        self.tables
            .iter()
            .position(|sync| sync.mapping.oid == oid && sync.needs(commit))
    }

    fn latest_stage(&self) -> Option<Lsn> {
        self.tables
            .iter()
            .filter_map(TableSync::staged)
            .map(|staged| staged.position)
            .max()
    }

    /// `None` if the change does not fit the table's mapping.
    fn edit(&mut self, at: usize, change: &Change) -> Option<Edit> {
        let sync = &mut self.tables[at];
        if sync.layout.is_none() {
            sync.layout = sync.layout_of(self.relations.get(&change.table)?, &self.context.settings.tables[at]);
        }
        sync.edit(change, &mut self.mapper)
    }

    async fn buffer_change(&mut self, change: &Change<'_>) -> Result<()> {
        let Some(at) = self.table_needing(change.table) else {
            return Ok(());
        };
        let mut edit = self.edit(at, change);
        if edit.is_none() {
            // The table may have gained a column or a label since the last look at the catalog.
            self.reload_catalog().await?;
            if self.table_needing(change.table) != Some(at) {
                return Ok(());
            }
            edit = self.edit(at, change);
        }
        let Some(edit) = edit else {
            self.mark_outdated(at, "a change does not fit its columns");
            return Ok(());
        };
        self.tables[at].weight += edit.weight();
        self.edits.push((at, edit));
        // A commit holds each row several times over: before and after, decoded and encoded.
        if self.tables.iter().map(|sync| sync.weight).sum::<usize>()
            > self.context.executor.settings.transaction_size / 8
        {
            self.spill().await?;
        }
        Ok(())
    }

    fn truncate(&mut self, oid: u32) {
        let Some(at) = self.table_needing(oid) else { return };
        self.take_edits(at);
        let context = self.context;
        let sync = &mut self.tables[at];
        sync.truncated_by = self.transaction.map(|(_, id)| id);
        if let SyncState::Staged(staged) = &mut sync.state {
            staged.table = mirror::emptied(staged.table.clone());
        } else {
            let defined = mirror::find(context.store().tip().definitions(), &context.place, &sync.mapping.table);
            sync.state = SyncState::Staged(StagingTable::empty(defined, self.applied).into());
        }
    }

    /// Moves the edits that take the most memory to their table's stage.
    async fn spill(&mut self) -> Result<()> {
        let heaviest = (0..self.tables.len())
            .max_by_key(|at| self.tables[*at].weight)
            .unwrap_or_default();
        self.stage_edits(heaviest).await.map(drop)
    }

    /// False if the table turned out to be outdated.
    async fn stage_edits(&mut self, at: usize) -> Result<bool> {
        let context = self.context;
        let applied = self.applied;
        let edits = self.take_edits(at);
        let TableSync { mapping, state, .. } = &mut self.tables[at];
        let work = async {
            if let SyncState::Current = state {
                tracing::info!(table = %context.settings.tables[at], "staging a large transaction on disk");
                *state = SyncState::Staged(StagingTable::of_mirror(context, mapping, applied).await?.into());
            }
            if let SyncState::Staged(staged) = state {
                staged.apply(context, mapping, &edits).await
            } else {
                Ok(true)
            }
        };
        let fits = with_keepalives(&mut self.stream, self.checkpoint.position, work).await?;
        if !fits {
            self.mark_outdated(at, MISMATCH);
        }
        Ok(fits)
    }

    fn take_edits(&mut self, at: usize) -> Vec<Edit> {
        self.tables[at].weight = 0;
        self.edits
            .extract_if(.., |(table, _)| *table == at)
            .map(|(_, edit)| edit)
            .collect()
    }

    fn mark_outdated(&mut self, at: usize, reason: &str) {
        tracing::info!(table = %self.context.settings.tables[at], reason, "the table will be copied afresh");
        self.take_edits(at);
        self.tables[at].state = SyncState::Outdated;
        self.tables[at].possible_rewrite = None;
    }
}

/// Does long work without reading the stream, which PostgreSQL would close if it heard nothing.
async fn with_keepalives<T>(stream: &mut Connection, synced: Lsn, work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut work = std::pin::pin!(work);
    loop {
        match tokio::time::timeout(BETWEEN_REPORTS, &mut work).await {
            Ok(done) => return done,
            Err(_) => stream.report(synced, false).await?,
        }
    }
}
