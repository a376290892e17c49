//! Keeps the mirrors' mappings and definitions in step with PostgreSQL's catalog.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::feedback::with_keepalives;
use super::state::Session;
use crate::catalog::postgres::Schema;
use crate::error::Result;
use crate::follow::backfill::Backfill;
use crate::follow::context::Context;
use crate::follow::mirror::Edit;
use crate::follow::status::Phase;
use crate::follow::storage::{self, NewPartitions};
use crate::follow::survey::{Digest, Survey};
use crate::follow::table_sync::{SyncState, TableSync};
use crate::follow::{backfill, indexes};
use crate::store::{Rows, Transaction};
use crate::value::Text;

/// Between two attempts to read a definition whose table is locked.
const LOCKED_PAUSE: Duration = Duration::from_millis(200);
const CHANGED: &str = "its columns, storage, partitions or publication changed";

impl Session<'_> {
    pub(super) async fn reload_catalog(&mut self) -> Result<()> {
        let reading = wait_for_survey(self.context);
        let survey = with_keepalives(&mut self.stream, self.checkpoint.position, reading).await?;
        self.adopt(survey).await
    }

    /// Reads the catalog again if a probe has found another digest.
    pub(super) async fn check_digest(&mut self, digest: Digest) -> Result<()> {
        let context = self.context;
        if digest.hash == self.survey.digest.hash {
            self.gate.visible = digest.visible;
            return Ok(());
        }
        if context.settings.applies_permissions {
            return self.reload_catalog().await;
        }
        // No commit has to wait for a view, so one that is locked is left to the next probe.
        let reading = Survey::take(context);
        match with_keepalives(&mut self.stream, self.checkpoint.position, reading).await? {
            Some(survey) => self.adopt(survey).await,
            None => Ok(()),
        }
    }

    /// Goes on with a later catalog.
    pub(super) async fn adopt(&mut self, survey: Survey) -> Result<()> {
        let has_changed = survey.digest.hash != self.survey.digest.hash || survey.schema != self.survey.schema;
        if survey.settings.tables != self.survey.settings.tables {
            self.gate.forget_tables();
        }
        self.survey = survey;
        self.line_up_tables();
        self.apply_survey(has_changed).await
    }

    /// Gives `tables` the survey's order. One that is new to the session has to be copied.
    fn line_up_tables(&mut self) {
        let mut old: HashMap<Text, (usize, TableSync)> = HashMap::new();
        for (at, sync) in std::mem::take(&mut self.tables).into_iter().enumerate() {
            old.insert(sync.mapping.table.clone(), (at, sync));
        }
        let mut new_places = vec![None; old.len()];
        for (at, mapping) in self.survey.mappings.iter().enumerate() {
            if let Some((old_place, sync)) = old.remove(&mapping.table) {
                new_places[old_place] = Some(at);
                self.tables.push(sync);
            } else {
                let table = &self.survey.settings.tables[at];
                tracing::info!(%table, "the table is followed from now on, and will be copied");
                self.context.shared.statuses.set(table, Phase::Queued(None));
                self.tables.push(TableSync::new(mapping.clone(), SyncState::Outdated));
            }
        }
        self.has_unused_spaces |= !old.is_empty();
        let moved = |(at, edit): (usize, Edit)| Some((new_places[at]?, edit));
        self.edits = std::mem::take(&mut self.edits).into_iter().filter_map(moved).collect();
    }

    /// `has_changed` says that the commits so far were made under another catalog than the survey's.
    pub(super) async fn apply_survey(&mut self, has_changed: bool) -> Result<()> {
        if has_changed && self.context.settings.applies_permissions {
            self.gate.closed_until = self.gate.closed_until.max(Some(self.survey.position));
        }
        self.gate.visible = self.survey.digest.visible.clone();
        self.is_schema_due = true;
        self.context.shared.statuses.keep_only(&self.survey.settings.tables);
        for at in 0..self.tables.len() {
            if self.tables[at].mapping != self.survey.mappings[at] {
                self.change_mapping(at).await?;
            }
        }
        Ok(())
    }

    /// The schema for a commit of all that has been received.
    pub(super) fn schema_to_store(&self) -> Schema {
        let mut schema = self.survey.schema.clone();
        schema.salt = format!("{:016x}", self.context.salt()).into();
        // A new column shows only when the stream is past its ALTER TABLE, for the reason at `Backfill`.
        for sync in &self.tables {
            if let Some(backfill) = sync
                .backfill
                .as_ref()
                .filter(|backfill| backfill.position > self.received)
                && let Some(relation) = schema.relations.get_mut(&sync.mapping.oid)
            {
                relation
                    .columns
                    .retain(|column| column.number <= backfill.last_old_column);
                if relation.primary_key.iter().any(|at| *at >= relation.columns.len()) {
                    relation.primary_key.clear();
                }
            }
        }
        schema
    }

    /// A table has changed in PostgreSQL. It is copied again, unless it has kept its rows or has only gained columns.
    async fn change_mapping(&mut self, at: usize) -> Result<()> {
        let context = self.context;
        let position = self.survey.position;
        let mapping = self.survey.mappings[at].clone();
        let Some(pg_table) = &self.survey.pg_catalog.tables[at] else {
            return Ok(());
        };
        let sync = &mut self.tables[at];
        let old = std::mem::replace(&mut sync.mapping, mapping);
        sync.layout = None;
        if let SyncState::Outdated = sync.state {
            return Ok(());
        }

        if old.differs_only_in_storage(&sync.mapping) && sync.backfill.is_none() {
            // The stored mapping is still the old one, so have it declared again.
            self.checked = Arc::default();
            if storage::keeps_rows(&old, &sync.mapping) {
                return Ok(());
            }
            if let Some(partitions) =
                storage::empty_arrivals(&old, &sync.mapping, &context.settings, self.has_command_ids).await
            {
                let earlier = sync.new_partitions.take().into_iter().flat_map(|new| new.partitions);
                let partitions = earlier.chain(partitions).collect();
                sync.new_partitions = Some(NewPartitions { position, partitions });
                return Ok(());
            }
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
            let backfill = sync.backfill.get_or_insert(Backfill {
                position,
                last_old_column: old.last_column,
                additions: Vec::new(),
            });
            backfill.position = position;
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
    pub(super) async fn check_partition(&mut self, partition: u32, table: u32) -> Result<()> {
        let Some(transaction) = self.transaction else {
            return Ok(());
        };
        if let Some(copy) = &mut self.copy {
            copy.note_partition(partition, table, transaction.commit);
        }
        // It may be newer than the last look.
        if let Some(at) = self.table_needing(table)
            && !self.tables[at].mapping.agrees_on_partition(partition, table)
        {
            self.reload_catalog().await?;
        }
        for at in 0..self.tables.len() {
            let TableSync {
                mapping,
                new_partitions,
                ..
            } = &self.tables[at];
            let is_in_doubt = !mapping.agrees_on_partition(partition, table)
                || new_partitions
                    .iter()
                    .any(|new| new.may_be_made_by(partition, transaction.xid));
            if is_in_doubt && self.table_needing(mapping.oid).is_some() {
                self.mark_outdated(at, CHANGED);
            }
        }
        Ok(())
    }

    /// Between transactions: the stream is past those that made the new partitions, so their mappings can be stored.
    pub(super) fn settle_new_partitions(&mut self) {
        for sync in &mut self.tables {
            if sync
                .new_partitions
                .take_if(|new| new.position <= self.received)
                .is_some()
            {
                self.checked = Arc::default();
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
                new_partitions: None,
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

    /// After a commit, which leaves no table staged: builds and drops indexes, if a definition or a named query has changed.
    pub(super) async fn check_indexes(&mut self) -> Result<()> {
        let catalog = self.context.store().tip().catalog();
        let needed = self.context.needed_indexes.borrow().clone();
        if Arc::ptr_eq(&catalog, &self.indexed) && Arc::ptr_eq(&needed, &self.needed_indexes) {
            return Ok(());
        }
        for sync in self
            .tables
            .iter()
            .filter(|sync| sync.backfill.is_none() && !sync.is_outdated())
        {
            let work = indexes::bring_in_step(self.context, &sync.mapping, &self.survey.schema);
            with_keepalives(&mut self.stream, self.checkpoint.position, work).await?;
        }
        self.indexed = catalog;
        self.needed_indexes = needed;
        Ok(())
    }
}

pub async fn wait_for_survey(context: &Context) -> Result<Survey> {
    let mut has_logged = false;
    loop {
        if let Some(survey) = Survey::take(context).await? {
            return Ok(survey);
        }
        if !std::mem::replace(&mut has_logged, true) {
            tracing::info!("a policy, a view or a function has changed, and reading it waits for a lock on a table");
        }
        tokio::time::sleep(LOCKED_PAUSE).await;
    }
}
