//! A session's main loop: the stream's messages, the monitor's probes, a copy's progress, and a tick for reports.

use std::time::Duration;

use tokio::sync::watch;

use super::copies;
use super::feedback::BETWEEN_REPORTS;
use super::state::{Session, SourceTransaction};
use crate::error::{Cause, Error, Result, bail};
use crate::follow::monitor::Probe;
use crate::follow::slot::Checkpoint;
use crate::follow::spool::Spooled;
use crate::postgres::Streamed;
use crate::postgres::pgoutput::{self, Message};

const MAX_SILENCE: Duration = Duration::from_secs(120);
const MAX_PROBES: usize = 256;
/// The stream describes every published table once, and never says that one is gone.
const MAX_RELATIONS: usize = 100_000;

impl Session<'_> {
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
                        self.advance(None);
                    }
                }
                Ok(()) = probes.changed() => {
                    let probe = probes.borrow_and_update().clone();
                    if let Some(probe) = probe {
                        self.handle_probe(probe).await?;
                    }
                }
                () = copies::has_work(&mut self.copy) => {
                    if let Some(copy) = &mut self.copy {
                        copy.catch_up(self.context).await?;
                    }
                    if self.transaction.is_none() {
                        self.commit_received().await?;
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

    async fn handle_message(&mut self, streamed: Streamed) -> Result<()> {
        let data = match streamed {
            Streamed::Data(data) => data,
            Streamed::Keepalive { position, wants_reply } => {
                if self.transaction.is_none() {
                    self.finish_replay(position)?;
                    self.received = self.received.max(position);
                    self.commit_received().await?;
                }
                if wants_reply {
                    self.report(false).await?;
                }
                return Ok(());
            }
        };
        let described = self.described.take();
        let decoded = pgoutput::decode(&data)?;
        if let (Some(copy), Some(SourceTransaction { commit, .. })) = (&mut self.copy, self.transaction) {
            let message = &data;
            copy.note(&decoded, Spooled { commit, message })?;
        }
        match decoded {
            Message::Begin(commit, xid) => {
                self.finish_replay(commit)?;
                // A copy or a catalog that stands before this transaction goes in first, so that it stays a commit of its own.
                if let Some(position) = self.awaited()
                    && position <= commit
                {
                    self.received = self.received.max(position);
                    self.commit_received().await?;
                }
                let transaction = SourceTransaction { commit, xid };
                self.admit(transaction).await?;
                self.transaction = Some(transaction);
            }
            Message::Commit(end) => {
                self.transaction = None;
                self.received = self.received.max(end);
                self.last_sent = end;
                self.finish_replay(end)?;
                self.commit_received().await?;
                if self.relations.len() > MAX_RELATIONS {
                    bail!("The stream has described over {MAX_RELATIONS} tables, so it starts again to forget them");
                }
            }
            Message::Relation(oid, columns) => {
                self.relations.insert(oid, columns);
                self.described = Some(oid);
                for sync in &mut self.tables {
                    if sync.mapping.oid == oid {
                        sync.layout = None;
                    }
                }
            }
            Message::Change(change) => {
                if let Some(partition) = described
                    && partition != change.table
                {
                    self.check_partition(partition, change.table).await?;
                }
                self.buffer_change(&change).await?;
            }
            Message::Truncate(oids) => {
                for oid in oids {
                    self.truncate(oid);
                }
            }
            Message::Other => {}
        }
        Ok(())
    }

    async fn handle_probe(&mut self, probe: Probe) -> Result<()> {
        let is_unchanged = probe.mappings.is_ok_and(|mappings| mappings == self.survey.probed);
        if is_unchanged {
            self.confirm(probe.position).await?;
            self.check_digest(probe.digest).await?;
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
}
