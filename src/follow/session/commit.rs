//! Turns what has been received into commits.

use std::cell::Cell;
use std::time::Instant;

use super::buffer::MISMATCH;
use super::feedback::with_keepalives;
use super::state::Session;
use crate::error::{Cause, Error, Result};
use crate::execute::views::{self, LoadBatch};
use crate::follow::status::Phase;
use crate::follow::table_sync::{SyncState, TableSync};
use crate::follow::{backfill, claim, mirror, purge, stage};
use crate::store::{SourceCommit, Transaction};
use crate::value::Text;

impl Session<'_> {
    /// Between transactions: sees to the copies, and commits unless a new catalog is still ahead of the stream.
    pub(super) async fn commit_received(&mut self) -> Result<()> {
        while self.replay.is_none() {
            self.finish_copy().await?;
            self.settle_new_partitions();
            self.start_copy()?;
            let is_behind = self.awaited().is_some_and(|position| position > self.received);
            if is_behind || self.commit().await? {
                break;
            }
        }
        Ok(())
    }

    /// Makes the staging tables and the edits one commit. False if a table had to be outdated or staged instead.
    async fn commit(&mut self) -> Result<bool> {
        // The commit's own transaction cannot read a staging table, so its edits go into it first.
        for at in 0..self.tables.len() {
            let sync = &self.tables[at];
            let has_edits_to_stage = sync.staged().is_some() && sync.weight > 0;
            if has_edits_to_stage && !self.stage_edits(at).await? {
                return Ok(false);
            }
        }
        let has_stages = self.latest_stage().is_some();
        let has_changes = has_stages || !self.edits.is_empty();
        let is_backfill_due = |sync: &TableSync| {
            sync.backfill
                .as_ref()
                .is_some_and(|backfill| backfill.position <= self.received)
        };
        self.is_schema_due |= self.tables.iter().any(is_backfill_due);
        if (has_changes || self.is_schema_due || self.is_hold_due()) && !self.commit_changes(has_changes).await? {
            return Ok(false);
        }
        self.applied = self.received;
        self.permissions_applied = self.permissions_applied.max(self.last_sent);
        self.checkpoint.digest = Some(self.survey.digest.hash);
        self.is_schema_due = false;
        let was_closed = self.gate.closed_until.take().is_some();
        if std::mem::take(&mut self.has_unused_spaces) || has_stages {
            stage::drop_unused(self.context.store())?;
        }
        // Such a commit may not be at the end of a transaction, which a restart would take it for.
        if has_stages || was_closed {
            self.save_checkpoint()?;
        }
        self.finish_backfills().await?;
        self.check_indexes().await?;
        self.publish_progress();
        Ok(true)
    }

    async fn commit_changes(&mut self, has_rows: bool) -> Result<bool> {
        let context = self.context;
        let revoked: Vec<_> = self
            .staging_tables()
            .filter(|staged| staged.drops_revoked)
            .map(|staged| staged.table.name().clone())
            .collect();
        let source = SourceCommit {
            sequence: self.received.0,
            suspect: self.mapper.suspect || self.staging_tables().any(|staged| staged.suspect),
        };
        if !revoked.is_empty() {
            purge::announce(context.store())?;
        }
        let has_loaded_views = Cell::new(false);
        let load_batch = |writes| {
            has_loaded_views.set(true);
            stage::load_view_batch(context.store(), writes)
        };
        let mut mismatched = None;
        let work = |transaction: &Transaction| {
            mismatched = self.write(transaction, &revoked, &load_batch)?;
            match mismatched {
                // Any error rolls the transaction back.
                Some(_) => Err(Error::invalid("A table is outdated")),
                None => Ok(()),
            }
        };
        let (written, versionstamp) = context
            .executor
            .transact_unsynced(has_rows.then_some(source), work)
            .await?;
        if let Err(error) = written {
            if let Some(at) = mismatched {
                self.mark_outdated(at, MISMATCH);
            } else if *error.cause() == Cause::Limit && !self.edits.is_empty() {
                self.spill().await?;
            } else {
                return Err(error);
            }
            return Ok(false);
        }

        self.edits = Vec::new();
        self.mapper.suspect = false;
        for (sync, followed) in self.tables.iter_mut().zip(&self.survey.settings.tables) {
            if sync.staged().is_some() {
                sync.state = SyncState::Current;
                context.shared.statuses.set(followed, Phase::Streaming);
            }
            sync.weight = 0;
        }
        if !revoked.is_empty() {
            context.store().wait_durable(versionstamp).await?;
            purge::finish(context.store())?;
        }
        if has_loaded_views.get() {
            stage::drop_unused(context.store())?;
        }
        Ok(true)
    }

    /// Runs each backfill whose ALTER TABLE the stream has passed.
    async fn finish_backfills(&mut self) -> Result<()> {
        for sync in &mut self.tables {
            if let Some(backfill) = sync.backfill.take_if(|backfill| backfill.position <= self.applied) {
                let work = backfill::finish(
                    self.context,
                    &sync.mapping,
                    &backfill.additions,
                    &self.checkpoint.source,
                );
                with_keepalives(&mut self.stream, self.checkpoint.position, work).await?;
            }
        }
        Ok(())
    }

    /// The mirrors are as fresh as the last probe whose position they have reached.
    fn publish_progress(&mut self) {
        let mut fresh_as_of = None;
        if self.tables.iter().all(TableSync::matches_mapping) {
            while let Some((position, asked)) = self.probes.pop_front_if(|(position, _)| *position <= self.applied) {
                self.permissions_applied = self.permissions_applied.max(position);
                fresh_as_of = Some(asked);
            }
        }
        self.has_unreported_progress = fresh_as_of.is_none() && self.stream.has_streamed();
        if !self.has_unreported_progress {
            self.advance(fresh_as_of);
        }
    }

    pub(super) fn advance(&self, fresh_as_of: Option<Instant>) {
        let permissions_as_of = if self.context.settings.applies_permissions {
            self.permissions_applied
        } else {
            self.applied
        };
        self.context.advance(self.applied, permissions_as_of, fresh_as_of);
    }

    /// Stops at the first table that cannot be written, and gives its place in `tables`.
    fn write(&self, transaction: &Transaction, revoked: &[Text], load_batch: LoadBatch) -> Result<Option<usize>> {
        let place = &self.context.place;
        if self.is_schema_due {
            claim::give_up_others(transaction, place, &self.survey.settings)?;
        }
        for (at, sync) in self.tables.iter().enumerate() {
            if sync.is_outdated() {
                claim::claim_table(transaction, place, &self.survey.settings.tables[at])?;
                mirror::hold(transaction, place, &sync.mapping.table)?;
            }
            if let Some(staged) = sync.staged()
                && !staged.swap_in(transaction, place, &self.checkpoint.source)?
            {
                return Ok(Some(at));
            }
        }
        for (at, edit) in &self.edits {
            if !edit.apply(
                transaction,
                self.context,
                &self.tables[*at].mapping,
                &self.survey.generators[*at],
            )? {
                return Ok(Some(*at));
            }
        }
        views::follow(
            transaction,
            place,
            &self.context.executor.settings,
            revoked,
            Some(load_batch),
        )?;
        if self.gate.closed_until.is_some() {
            // We do not know which policies the states within this commit were under.
            transaction.keep_net_changes();
        }
        if self.is_schema_due {
            claim::save_schema(transaction, place, self.schema_to_store())?;
        }
        Ok(None)
    }
}
