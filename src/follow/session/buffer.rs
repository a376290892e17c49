//! Holds changes until their commit: in memory, or in a staging table once they are too many.

use super::feedback::with_keepalives;
use super::state::Session;
use crate::error::Result;
use crate::follow::mirror::{self, Edit};
use crate::follow::stage::StagingTable;
use crate::follow::table_sync::{SyncState, TableSync};
use crate::postgres::pgoutput::Change;

pub const MISMATCH: &str = "it lacks a changed row, or was redefined here";

impl Session<'_> {
    pub(super) async fn buffer_change(&mut self, change: &Change<'_>) -> Result<()> {
        let Some(mut at) = self.table_needing(change.table) else {
            return Ok(());
        };
        let mut edit = self.edit(at, change);
        if edit.is_none() {
            // The table may have gained a column or a label since the last look at the catalog.
            self.reload_catalog().await?;
            match self.table_needing(change.table) {
                Some(now_at) => at = now_at,
                None => return Ok(()),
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
        let max_weight = self.context.executor.settings.transaction_size / 8;
        let weight: usize = self.tables.iter().map(|sync| sync.weight).sum();
        if weight > max_weight {
            self.spill().await?;
        }
        Ok(())
    }

    /// `None` if the change does not fit the table's mapping.
    fn edit(&mut self, at: usize, change: &Change) -> Option<Edit> {
        let sent = self.relations.get(&change.table);
        self.tables[at].edit(change, sent, &self.survey.settings.tables[at], &mut self.mapper)
    }

    pub(super) fn truncate(&mut self, oid: u32) {
        let Some(at) = self.table_needing(oid) else { return };
        self.take_edits(at);
        let context = self.context;
        let sync = &mut self.tables[at];
        if let SyncState::Staged(staged) = &mut sync.state {
            staged.table = mirror::emptied(staged.table.clone());
        } else {
            let defined = mirror::find(context.store().tip().definitions(), &context.place, &sync.mapping.table);
            sync.state = SyncState::Staged(StagingTable::empty(defined, self.applied).into());
        }
    }

    /// Moves the edits that take the most memory to a staging table.
    pub(super) async fn spill(&mut self) -> Result<()> {
        let heaviest = (0..self.tables.len())
            .max_by_key(|at| self.tables[*at].weight)
            .unwrap_or_default();
        self.stage_edits(heaviest).await.map(drop)
    }

    /// False if the table turned out to be outdated.
    pub(super) async fn stage_edits(&mut self, at: usize) -> Result<bool> {
        let context = self.context;
        let applied = self.applied;
        let edits = self.take_edits(at);
        let generator = &self.survey.generators[at];
        let followed = &self.survey.settings.tables[at];
        let TableSync { mapping, state, .. } = &mut self.tables[at];
        let work = async {
            if let SyncState::Current = state {
                tracing::info!(table = %followed, "staging a large transaction on disk");
                *state = SyncState::Staged(StagingTable::of_mirror(context, mapping, applied).await?.into());
            }
            if let SyncState::Staged(staged) = state {
                staged.apply(context, mapping, generator, &edits).await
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
}
