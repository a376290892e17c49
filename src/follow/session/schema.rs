//! Keeps the mirrors' mappings and definitions in step with PostgreSQL's catalog.

use std::sync::Arc;

use super::state::Session;
use crate::error::Result;
use crate::follow::backfill;
use crate::follow::context::Context;
use crate::follow::mapping::TableMapping;
use crate::follow::monitor::EXACT_END;
use crate::follow::pg_catalog::{self, PgCatalog};
use crate::follow::table_sync::{PossibleRewrite, SyncState, TableSync};
use crate::postgres::{Connection, Lsn, Mode};
use crate::store::{Rows, Transaction};

const CHANGED: &str = "its columns, storage, partitions or publication changed";

impl Session<'_> {
    pub(super) async fn reload_catalog(&mut self) -> Result<()> {
        let settings = &self.context.settings;
        let mut connection = pg_catalog::connect(settings, Mode::Queries).await?;
        let pg_catalog = PgCatalog::read(&mut connection, settings).await?;
        connection.close().await;
        self.apply_catalog(&pg_catalog).await
    }

    pub(super) async fn apply_catalog(&mut self, pg_catalog: &PgCatalog) -> Result<()> {
        let mappings = TableMapping::all(pg_catalog, &self.context.settings)?;
        let pg_tables = pg_catalog.tables.iter().flatten();
        for (at, (mapping, pg_table)) in mappings.into_iter().zip(pg_tables).enumerate() {
            if self.tables[at].mapping != mapping {
                self.change_mapping(at, mapping, pg_table).await?;
            }
        }
        Ok(())
    }

    /// A table has changed in PostgreSQL. It is copied again, unless it was only truncated or has only gained columns.
    async fn change_mapping(&mut self, at: usize, mapping: TableMapping, pg_table: &pg_catalog::Table) -> Result<()> {
        let context = self.context;
        let sync = &mut self.tables[at];
        let old = std::mem::replace(&mut sync.mapping, mapping);
        sync.layout = None;
        if let SyncState::Outdated = sync.state {
            return Ok(());
        }

        if let Some(xid) = pg_table.last_altered_by
            && old.differs_only_in_files(&sync.mapping)
            && sync.backfill.is_none()
        {
            let position = end_of_log(context).await?;
            sync.possible_rewrite = Some(PossibleRewrite { xid, position });
            return Ok(());
        }

        // The stream may yet send a column that came and went, under a name that another has now.
        let may_backfill = sync.keeps_definition() && !pg_table.has_dropped_after(old.last_column);
        let additions = if may_backfill {
            old.additions(&sync.mapping, &mut self.mapper)
        } else {
            None
        };
        let Some(additions) = additions else {
            self.mark_outdated(at, CHANGED);
            return Ok(());
        };

        if !additions.is_empty() {
            let begin = |transaction: &Transaction| backfill::begin(transaction, &context.place, &sync.mapping);
            context.executor.transact(begin).await?;
            let backfill = sync.backfill.get_or_insert_default();
            backfill.position = end_of_log(context).await?;
            backfill.additions.extend(additions);
        } else if sync.backfill.is_none() {
            // The mapping is stored before any change that is read with it. A backfill stores it when it ends.
            let source = &self.checkpoint.source;
            let declare =
                |transaction: &Transaction| backfill::redeclare(transaction, &context.place, &sync.mapping, source);
            context.executor.transact(declare).await?;
        }
        Ok(())
    }

    /// Before a partition's first change, the stream describes the partition, and then sends the change as one of
    /// `table`. If that disagrees with a mapping, the partition was attached unseen, and may be gone by the next look
    /// at the catalog, with no word about its rows.
    pub(super) fn check_partition(&mut self, partition: u32, table: u32) {
        for at in 0..self.tables.len() {
            let mapping = &self.tables[at].mapping;
            let has_partition = mapping.oid == partition || mapping.partitions.contains(&partition);
            let gets_change = mapping.oid == table;
            if has_partition != gets_change && self.table_needing(mapping.oid).is_some() {
                self.mark_outdated(at, CHANGED);
            }
        }
    }

    /// Between transactions: a table's new files came from a TRUNCATE that the stream sent, or from a silent rewrite.
    pub(super) fn resolve_possible_rewrites(&mut self) {
        for at in 0..self.tables.len() {
            let sync = &mut self.tables[at];
            let Some(rewrite) = &sync.possible_rewrite else {
                continue;
            };
            if sync.truncated_by == Some(rewrite.xid) {
                sync.possible_rewrite = None;
                // The stored mapping still names the old files, so have it declared again.
                self.checked = Arc::default();
            } else if rewrite.position <= self.received {
                self.mark_outdated(at, CHANGED);
            }
        }
    }

    /// Repairs what a DEFINE or REMOVE here did to a mirror.
    pub(super) async fn check_definitions(&mut self) -> Result<()> {
        let context = self.context;
        let catalog = self.context.store().tip().catalog();
        if Arc::ptr_eq(&catalog, &self.checked) {
            return Ok(());
        }
        for at in 0..self.tables.len() {
            let TableSync {
                mapping,
                state: SyncState::Current,
                backfill: None,
                possible_rewrite: None,
                ..
            } = &self.tables[at]
            else {
                continue;
            };
            let declare = |transaction: &Transaction| {
                backfill::redeclare(transaction, &context.place, mapping, &self.checkpoint.source)
            };
            let (is_defined, _) = context.executor.transact(declare).await?;
            if !is_defined {
                self.mark_outdated(at, "it was removed here");
            }
        }
        self.checked = catalog;
        Ok(())
    }
}

async fn end_of_log(context: &Context) -> Result<Lsn> {
    let mut connection = Connection::open(&context.settings.target, Mode::Queries).await?;
    let position = connection.value(EXACT_END, 0).await?.parse();
    connection.close().await;
    position
}
