//! Keeps the mirrors' mappings and definitions in step with PostgreSQL's catalog.

use std::sync::Arc;

use super::Session;
use crate::error::Result;
use crate::follow::mapping::TableMapping;
use crate::follow::monitor::{EXACT_END, Probe};
use crate::follow::pg_catalog::{self, PgCatalog};
use crate::follow::table_sync::{PossibleRewrite, SyncState, TableSync};
use crate::follow::{Context, backfill};
use crate::postgres::{Connection, Lsn, Mode};
use crate::store::{Rows, Transaction};

const MAX_PROBES: usize = 256;
const CHANGED: &str = "its columns, storage, partitions or publication changed";

impl Session<'_> {
    pub(super) async fn handle_probe(&mut self, probe: Probe) -> Result<()> {
        if probe
            .mappings
            .is_ok_and(|mappings| self.tables.iter().map(|sync| &sync.mapping).eq(&mappings))
        {
            self.confirm(probe.position).await?;
            if self.probes.len() == MAX_PROBES {
                self.probes.pop_back();
            }
            self.probes.push_back((probe.position, probe.asked));
        } else {
            // The probe may be older than the mappings. If it found a problem that is still there, this ends the session.
            self.reload_catalog().await?;
            self.context.shared.poll_now.notify_one();
        }
        self.check_definitions().await?;
        if self.transaction.is_none() {
            self.commit_received().await
        } else {
            Ok(())
        }
    }

    pub(super) async fn reload_catalog(&mut self) -> Result<()> {
        let settings = &self.context.settings;
        let mut connection = pg_catalog::connect(settings, Mode::Queries).await?;
        let pg_catalog = PgCatalog::read(&mut connection, settings).await?;
        connection.close().await;
        self.apply_catalog(&pg_catalog).await
    }

    pub(super) async fn apply_catalog(&mut self, pg_catalog: &PgCatalog) -> Result<()> {
        let context = self.context;
        let mappings = TableMapping::all(pg_catalog, &context.settings)?
            .into_iter()
            .zip(pg_catalog.tables.iter().flatten());
        for (at, (mapping, pg_table)) in mappings.enumerate() {
            let sync = &mut self.tables[at];
            if sync.mapping == mapping {
                continue;
            }
            let old = std::mem::replace(&mut sync.mapping, mapping);
            sync.layout = None;
            if let SyncState::Outdated = sync.state {
                continue;
            }
            let rewriter = pg_table
                .last_altered_by
                .filter(|_| old.differs_only_in_files(&sync.mapping) && sync.backfill.is_none());
            // The stream may yet send a column that came and went, under a name that another has now.
            let may_backfill = sync.keeps_definition() && !pg_table.has_dropped_after(old.last_column);
            let additions = if may_backfill {
                old.additions(&sync.mapping, &mut self.mapper)
            } else {
                None
            };
            match (rewriter, additions) {
                (Some(xid), _) => {
                    sync.possible_rewrite = Some(PossibleRewrite {
                        xid,
                        position: end_of_log(context).await?,
                    })
                }
                (None, Some(additions)) if additions.is_empty() => {
                    // The mapping is stored before any change that is read with it. A backfill stores it when it ends.
                    if sync.backfill.is_none() {
                        let source = &self.checkpoint.source;
                        context
                            .executor
                            .transact(|transaction| {
                                backfill::redeclare(transaction, &context.place, &sync.mapping, source)
                            })
                            .await?;
                    }
                }
                (None, Some(additions)) => {
                    context
                        .executor
                        .transact(|transaction| backfill::begin(transaction, &context.place, &sync.mapping))
                        .await?;
                    let backfill = sync.backfill.get_or_insert_default();
                    backfill.position = end_of_log(context).await?;
                    backfill.additions.extend(additions);
                }
                (None, None) => self.mark_outdated(at, CHANGED),
            }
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
            if sync
                .possible_rewrite
                .take_if(|possible_rewrite| sync.truncated_by == Some(possible_rewrite.xid))
                .is_some()
            {
                self.checked = Arc::default();
            } else if sync
                .possible_rewrite
                .as_ref()
                .is_some_and(|possible_rewrite| possible_rewrite.position <= self.received)
            {
                self.mark_outdated(at, CHANGED);
            }
        }
    }

    /// Repairs what a DEFINE or REMOVE here did to a mirror.
    async fn check_definitions(&mut self) -> Result<()> {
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
            if !context.executor.transact(declare).await?.0 {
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
