//! Starts a session: resumes from the slot if it continues the mirrors, and otherwise copies every table.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::state::Session;
use crate::error::{Result, bail};
use crate::follow::context::Context;
use crate::follow::copy::Snapshot;
use crate::follow::mapping::TableMapping;
use crate::follow::pg_catalog::{self, PgCatalog};
use crate::follow::slot::{self, Checkpoint, Replay};
use crate::follow::table_sync::{SyncState, TableSync};
use crate::follow::{check, mirror, stage};
use crate::postgres::{Connection, Lsn, Mode, identifier};
use crate::store::Rows;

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
        let source = identify_source(&mut stream, &pg_catalog).await?;
        let (slot, replay) = slot::choose(&mut queries, settings, store, &source).await?;
        queries.close().await;

        let mut session = Self::new(context, stream, source, replay);
        if let Some(replay) = replay {
            session.tables = stored_tables(context, mappings);
            session.start_streaming(&slot, replay.from).await?;
            session.apply_catalog(&pg_catalog).await?;
        } else {
            for warning in check::warnings(&pg_catalog, settings) {
                tracing::warn!("{warning}");
            }
            session.copy_all(&slot).await?;
            session.start_streaming(&slot, session.applied).await?;
        }
        session.commit_received().await?;
        Ok(session)
    }

    fn new(context: &'a Context, stream: Connection, source: String, replay: Option<Replay>) -> Self {
        let position = replay.map(|replay| replay.until).unwrap_or_default();
        Self {
            context,
            stream,
            tables: Vec::new(),
            relations: HashMap::new(),
            described: None,
            edits: Vec::new(),
            mapper: context.mapper(),
            transaction: None,
            received: position,
            applied: position,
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
        }
    }

    /// Makes the slot, and commits a copy of every table as of its start.
    async fn copy_all(&mut self, slot: &str) -> Result<()> {
        let settings = &self.context.settings;
        let all: Vec<usize> = (0..settings.tables.len()).collect();
        let snapshot = Snapshot::of_new_slot(settings, &mut self.stream, slot, settings.temporary_slot).await?;
        let copies = snapshot.copy(self.context, &all).await?;
        self.received = copies.first().map(|(_, staged)| staged.position).unwrap_or_default();
        self.tables = copies.into_iter().map(TableSync::copied).collect();
        if !self.commit().await? {
            bail!("An index was defined during the copy, so the copy starts over");
        }
        Ok(())
    }

    async fn start_streaming(&mut self, slot: &str, from: Lsn) -> Result<()> {
        self.finish_replay(from)?;
        let publication = identifier(&self.context.settings.publication).replace('\'', "''");
        let start = format!(
            "START_REPLICATION SLOT {} LOGICAL {from} (proto_version '1', publication_names '{publication}')",
            identifier(slot),
        );
        self.stream.query(&start).await?;
        tracing::info!(slot, position = %self.applied, "following PostgreSQL");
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

/// Each table with the mapping that its rows were stored under. One that has none must be copied.
fn stored_tables(context: &Context, mappings: Vec<TableMapping>) -> Vec<TableSync> {
    let catalog = context.store().tip().catalog();
    let mut tables = Vec::new();
    for mapping in mappings {
        let table = mirror::find(&catalog, &context.place, &mapping.table);
        tables.push(match mirror::mapping_of(&table) {
            Some(stored) => TableSync::new(stored, SyncState::Current),
            None => TableSync::new(mapping, SyncState::Outdated),
        });
    }
    tables
}
