//! Starts a session: resumes from the slot if it continues the mirrors, and otherwise copies every table.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::gate::Gate;
use super::schema::wait_for_survey;
use super::state::Session;
use crate::error::Result;
use crate::follow::context::Context;
use crate::follow::copy::Snapshot;
use crate::follow::log_end::{self, LogEnd};
use crate::follow::mapping::TableMapping;
use crate::follow::pg_catalog::{self, PgCatalog};
use crate::follow::slot::{self, Checkpoint, Replay};
use crate::follow::stage::Ledger;
use crate::follow::status::Phase;
use crate::follow::survey::Survey;
use crate::follow::table_sync::{SyncState, TableSync};
use crate::follow::{check, claim, failover, mirror, purge, stage};
use crate::postgres::{Connection, Lsn, Mode, identifier};
use crate::store::Rows;

impl<'a> Session<'a> {
    pub async fn open(context: &'a Arc<Context>) -> Result<Self> {
        let settings = &context.settings;
        let store = context.store();
        stage::take_over(store)?;
        stage::drop_unused(store)?;
        purge::finish(store)?;

        let mut queries = pg_catalog::connect(settings, Mode::Queries).await?;
        // A standby that has just started may be behind the mirrors, and have the policies of before them.
        let mut log_end = LogEnd::default();
        log_end.reach(&mut queries, settings, log_end::FLUSHED).await?;
        log_end.close().await;
        queries.close().await;

        let survey = wait_for_survey(context).await?;
        let mut stream = pg_catalog::connect(settings, Mode::Replication).await?;
        let source = identify_source(&mut stream, &survey.pg_catalog).await?;
        context.shared.salt.store(salt_of(&source), Ordering::Relaxed);
        let mut queries = pg_catalog::connect(settings, Mode::Queries).await?;
        let (slot, replay) = slot::choose(&mut queries, &mut stream, settings, store, &source).await?;
        queries.close().await;

        let mut session = Self::new(context, stream, survey, source, replay);
        if let Some(replay) = replay {
            session.resume(&slot, replay).await?;
        } else {
            for warning in check::warnings(&session.survey.pg_catalog, &session.survey.settings) {
                tracing::warn!("{warning}");
            }
            session.copy_all(&slot).await?;
        }
        session.has_command_ids = !session.survey.pg_catalog.is_standby;
        session.commit_received().await?;
        Ok(session)
    }

    fn new(
        context: &'a Arc<Context>,
        stream: Connection,
        survey: Survey,
        source: String,
        replay: Option<Replay>,
    ) -> Self {
        let position = replay.map(|replay| replay.until).unwrap_or_default();
        Self {
            context,
            stream,
            tables: Vec::new(),
            copy: None,
            copy_pause: Duration::ZERO,
            has_unused_spaces: false,
            gate: Gate::new(survey.digest.visible.clone()),
            survey,
            is_schema_due: true,
            has_command_ids: false,
            relations: HashMap::new(),
            described: None,
            edits: Vec::new(),
            mapper: context.mapper(),
            transaction: None,
            received: position,
            applied: position,
            permissions_applied: Lsn::default(),
            checkpoint: Checkpoint {
                source,
                position: Lsn::default(),
                last_sent: Lsn::default(),
                digest: replay.and_then(|replay| replay.digest),
            },
            confirmed: Lsn::default(),
            last_sent: Lsn::default(),
            replay,
            has_unreported_progress: false,
            probes: VecDeque::new(),
            checked: Arc::default(),
            indexed: Arc::default(),
            needed_indexes: Arc::default(),
        }
    }

    async fn resume(&mut self, slot: &str, replay: Replay) -> Result<()> {
        self.tables = stored_tables(self.context, &self.survey.mappings);
        for (sync, table) in self.tables.iter().zip(&self.survey.settings.tables) {
            let phase = if sync.is_outdated() {
                Phase::Queued(None)
            } else {
                Phase::Streaming
            };
            self.context.shared.statuses.set(table, phase);
        }
        self.start_streaming(slot, replay.from).await?;
        // After a crash, the stored schema can be later than the checkpoint's digest.
        let catalog = self.context.store().tip().catalog();
        let stored = catalog.schema(&self.context.place).map(|schema| schema.lineage);
        let is_stored = stored == Some(claim::lineage(&self.schema_to_store()));
        // A standby has no statistics to tell of a policy that came and went.
        let is_standby = self.survey.pg_catalog.is_standby;
        let is_unchanged = is_stored && !is_standby && replay.digest == Some(self.survey.digest.hash);
        self.apply_survey(!is_unchanged).await
    }

    /// Makes the slot, and stages a copy of every table as of its start.
    async fn copy_all(&mut self, slot: &str) -> Result<()> {
        let context = self.context;
        let all = &self.survey.settings.tables;
        context.shared.statuses.set_all(all, &Phase::Queued(None));
        let snapshot =
            Snapshot::of_new_slot(context, all, &mut self.stream, slot, context.settings.temporary_slot).await?;
        let copies = snapshot.copy(context, all, Ledger::SESSION).await?;
        self.received = copies.survey.position;
        self.tables = copies.tables.into_iter().map(|(_, sync)| sync).collect();
        self.adopt(copies.survey).await?;
        if self.has_failover_slot() {
            failover::wait_for_standbys(&context.settings, self.received).await?;
        }
        self.start_streaming(slot, self.received).await
    }

    fn has_failover_slot(&self) -> bool {
        self.survey.pg_catalog.has_failover_slots() && !self.context.settings.temporary_slot
    }

    async fn start_streaming(&mut self, slot: &str, from: Lsn) -> Result<()> {
        if self.has_failover_slot() {
            failover::enable(&mut self.stream, slot).await?;
        }
        self.finish_replay(from)?;
        let publication = identifier(&self.context.settings.publication).replace('\'', "''");
        let start = format!(
            "START_REPLICATION SLOT {} LOGICAL {from} (proto_version '1', publication_names '{publication}')",
            identifier(slot),
        );
        self.stream.query(&start).await?;
        tracing::info!(slot, position = %self.received, "following PostgreSQL");
        Ok(())
    }
}

/// The system identifier, the timeline and the publication's OID, as in `7301…/1/16402`.
async fn identify_source(stream: &mut Connection, pg_catalog: &PgCatalog) -> Result<String> {
    let mut parts = stream.query("IDENTIFY_SYSTEM").await?;
    parts.truncate(2);
    if let Some(publication) = &pg_catalog.publication {
        parts.push(publication.oid.to_string());
    }
    Ok(parts.join("/"))
}

/// Made of the cluster and the publication, so that a row keeps its key on a new timeline.
fn salt_of(source: &str) -> i64 {
    let lasting: Vec<&str> = source.split('/').step_by(2).collect();
    mirror::lineage(&lasting.join("/"))
}

/// Each table with the mapping that its rows were stored under. One that has none must be copied.
fn stored_tables(context: &Context, mappings: &[TableMapping]) -> Vec<TableSync> {
    let catalog = context.store().tip().catalog();
    let mut tables = Vec::new();
    for mapping in mappings {
        let table = mirror::find(&catalog, &context.place, &mapping.table);
        tables.push(match mirror::mapping_of(&table) {
            Some(stored) => TableSync::new(stored, SyncState::Current),
            None => TableSync::new(mapping.clone(), SyncState::Outdated),
        });
    }
    tables
}
