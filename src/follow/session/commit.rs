//! Turns what has been received into commits, copying the outdated tables first.

use super::{MISMATCH, Session, with_keepalives};
use crate::error::{Cause, Error, Result};
use crate::follow::copy::Snapshot;
use crate::follow::table_sync::{SyncState, TableSync};
use crate::follow::{backfill, pg_catalog, slot, stage};
use crate::postgres::Mode;
use crate::store::Transaction;

impl Session<'_> {
    /// Between transactions: copies what is outdated and, once every table stands at the same position, commits.
    pub(super) async fn commit_received(&mut self) -> Result<()> {
        while self.replay.is_none() {
            self.resolve_possible_rewrites();
            let outdated: Vec<usize> = (0..self.tables.len())
                .filter(|at| matches!(self.tables[*at].state, SyncState::Outdated))
                .collect();
            if !outdated.is_empty() {
                self.recopy(&outdated).await?;
            }
            if self.latest_stage().is_some_and(|position| position > self.received) || self.commit().await? {
                break;
            }
        }
        Ok(())
    }

    async fn recopy(&mut self, table_indexes: &[usize]) -> Result<()> {
        let context = self.context;
        context
            .shared
            .progress
            .send_modify(|progress| progress.is_streaming = false);
        let work = async {
            let mut replication = pg_catalog::connect(&context.settings, Mode::Replication).await?;
            let snapshot =
                Snapshot::of_new_slot(&context.settings, &mut replication, &slot::random_name(), true).await?;
            // The slot was only for its snapshot, and goes with its connection.
            replication.close().await;
            snapshot.copy(context, table_indexes).await
        };
        for (at, copy) in table_indexes
            .iter()
            .zip(with_keepalives(&mut self.stream, self.checkpoint.position, work).await?)
        {
            self.tables[*at] = TableSync::copied(copy);
        }
        Ok(())
    }

    /// Makes the stages and the edits one commit. False if a table had to be outdated or staged instead.
    pub(super) async fn commit(&mut self) -> Result<bool> {
        // The commit's own transaction cannot read what is staged.
        for at in 0..self.tables.len() {
            if self.tables[at].staged().is_some() && self.tables[at].weight > 0 && !self.stage_edits(at).await? {
                return Ok(false);
            }
        }
        let context = self.context;
        let has_stages = self.latest_stage().is_some();
        if has_stages || !self.edits.is_empty() {
            let suspect = self.mapper.suspect
                || self
                    .tables
                    .iter()
                    .filter_map(TableSync::staged)
                    .any(|staged| staged.suspect);
            let drops_revoked = self
                .tables
                .iter()
                .filter_map(TableSync::staged)
                .any(|staged| staged.drops_revoked);
            let mut unfit = None;
            let work = |transaction: &Transaction| {
                unfit = self.write(transaction)?;
                unfit.map_or(Ok(()), |_| Err(Error::invalid("A table is outdated")))
            };
            match (
                context
                    .executor
                    .transact_unsynced(
                        Some(crate::store::SourceCommit {
                            sequence: self.received.0,
                            suspect,
                        }),
                        work,
                    )
                    .await?
                    .0,
                unfit,
            ) {
                (Ok(()), _) => {}
                (Err(_), Some(at)) => {
                    self.mark_outdated(at, MISMATCH);
                    return Ok(false);
                }
                (Err(error), None) if *error.cause() == Cause::Limit && !self.edits.is_empty() => {
                    self.spill().await?;
                    return Ok(false);
                }
                (Err(error), None) => return Err(error),
            }
            self.edits = Vec::new();
            self.mapper.suspect = false;
            self.tables
                .iter_mut()
                .for_each(|sync| (sync.state, sync.weight) = (SyncState::Current, 0));
            if drops_revoked {
                context.store().forget_history()?;
            }
            if has_stages {
                stage::drop_unused(context.store())?;
            }
        }
        self.applied = self.received;
        if has_stages {
            self.save_checkpoint()?;
        }
        for sync in &mut self.tables {
            if let Some(backfill) = sync.backfill.take_if(|backfill| backfill.position <= self.applied) {
                let work = backfill::finish(context, &sync.mapping, &backfill.additions, &self.checkpoint.source);
                with_keepalives(&mut self.stream, self.checkpoint.position, work).await?;
            }
        }
        let mut fresh_as_of = None;
        let matches_mapping = self.tables.iter().all(TableSync::matches_mapping);
        while let Some((_, asked)) = self
            .probes
            .pop_front_if(|(position, _)| matches_mapping && *position <= self.applied)
        {
            fresh_as_of = Some(asked);
        }
        self.has_unreported_progress = fresh_as_of.is_none() && self.stream.has_streamed();
        if !self.has_unreported_progress {
            context.advance(self.applied, fresh_as_of);
        }
        Ok(true)
    }

    /// Gives the place of a table that cannot be written.
    fn write(&self, transaction: &Transaction) -> Result<Option<usize>> {
        let place = &self.context.place;
        for (at, sync) in self.tables.iter().enumerate() {
            if !sync.staged().map_or(Ok(true), |staged| {
                staged.swap_in(transaction, place, &self.checkpoint.source)
            })? {
                return Ok(Some(at));
            }
        }
        for (at, edit) in &self.edits {
            if !edit.apply(transaction, place, &self.tables[*at].mapping)? {
                return Ok(Some(*at));
            }
        }
        Ok(None)
    }
}
