//! Has the outdated tables copied beside the stream, and takes the copies in when they have caught up.

use std::collections::HashMap;
use std::time::Duration;

use super::state::Session;
use crate::error::Result;
use crate::follow::background::BackgroundCopy;
use crate::follow::stage::{self, Ledger};
use crate::follow::status::Phase;
use crate::follow::table_sync::{SyncState, TableSync};

/// Before a copy that follows a failed one.
const MIN_RETRY_PAUSE: Duration = Duration::from_millis(100);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(5);

impl Session<'_> {
    /// Between transactions. One copy runs at a time, of all the tables that were outdated when it began.
    pub(super) fn start_copy(&mut self) -> Result<()> {
        if self.copy.is_some() || !self.tables.iter().any(TableSync::is_outdated) {
            return Ok(());
        }
        let mut tables = Vec::new();
        let mut relations = HashMap::new();
        for (sync, followed) in self.tables.iter().zip(&self.survey.settings.tables) {
            if sync.is_outdated() {
                let oid = sync.mapping.oid;
                relations.insert(oid, self.relations.get(&oid).cloned().unwrap_or_default());
                tables.push(followed.clone());
            }
        }
        self.copy = Some(BackgroundCopy::start(self.context, tables, relations, self.copy_pause)?);
        Ok(())
    }

    /// Between transactions: stages the copies for the next commit, if they have caught up.
    pub(super) async fn finish_copy(&mut self) -> Result<()> {
        let context = self.context;
        let Some(copy) = self.copy.take_if(|copy| copy.is_over(self.received)) else {
            return Ok(());
        };
        let mut wanted = copy.tables.clone();
        let finished = copy.finish(context).await;
        stage::take_over(context.store())?;
        self.has_unused_spaces = true;

        let failure = finished.as_ref().err().map(ToString::to_string);
        if let Some(error) = &failure {
            tracing::error!(error, "a copy has failed, and will be tried again");
            context.shared.metrics.failures.inc();
            self.copy_pause = (self.copy_pause * 2).clamp(MIN_RETRY_PAUSE, MAX_RETRY_PAUSE);
        } else {
            self.copy_pause = Duration::ZERO;
        }
        let mut is_survey_due = failure.is_some();
        for mut copied in finished.unwrap_or_default() {
            let is_for = |sync: &TableSync| sync.mapping.table == copied.mapping.table && sync.is_outdated();
            let Some(at) = self.tables.iter().position(is_for) else {
                continue;
            };
            if let SyncState::Staged(staged) = &mut copied.state {
                staged.position = self.received;
                staged.ledger = Ledger::SESSION;
            }
            // It was worked out from the columns that the spool had.
            copied.layout = None;
            is_survey_due |= copied.mapping != self.survey.mappings[at];
            wanted.retain(|table| table.local != copied.mapping.table);
            self.tables[at] = copied;
        }
        context.shared.statuses.set_all(&wanted, &Phase::Queued(failure));
        // Either catalog may be the later one. A new survey is later than both.
        if is_survey_due || !wanted.is_empty() {
            self.reload_catalog().await?;
        }
        context.shared.statuses.keep_only(&self.survey.settings.tables);
        Ok(())
    }

    /// Whether an outdated table is yet to be marked as held.
    pub(super) fn is_hold_due(&self) -> bool {
        let is_due = |sync: &TableSync| {
            let tip = self.context.store().tip();
            !tip.definitions()
                .is_held_by_name(&self.context.place, &sync.mapping.table)
        };
        self.tables.iter().filter(|sync| sync.is_outdated()).any(is_due)
    }
}

/// Waits until the copy has something for the session to do, and for ever if there is no copy.
pub async fn has_work(copy: &mut Option<BackgroundCopy>) {
    match copy {
        Some(copy) => copy.has_work().await,
        None => std::future::pending().await,
    }
}
