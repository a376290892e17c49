//! Records how far the mirrors have come, and tells PostgreSQL, so that the slot can forget what is durable here.

use std::time::Duration;

use super::state::Session;
use crate::error::{Result, bail};
use crate::follow::slot::Checkpoint;
use crate::postgres::{Connection, Lsn};

pub const BETWEEN_REPORTS: Duration = Duration::from_secs(1);

impl Session<'_> {
    /// Ends the replay once the stream is at `position`. Until then nothing is confirmed or committed.
    pub(super) fn finish_replay(&mut self, position: Lsn) -> Result<()> {
        if let Some(replay) = self.replay.take_if(|replay| replay.until <= position) {
            if !replay.agrees_with(self.last_sent) {
                Checkpoint::forget(self.context.store())?;
                bail!(
                    "PostgreSQL's history is not the one that was mirrored, as after a restore, so every table is copied afresh"
                );
            }
            self.last_sent = replay.last_sent;
            self.save_checkpoint()?;
        }
        Ok(())
    }

    pub(super) fn save_checkpoint(&mut self) -> Result<()> {
        // Behind a copy, the stream is ahead of what is applied.
        if self.checkpoint.position != self.applied && self.replay.is_none() && self.last_sent <= self.applied {
            self.checkpoint.position = self.applied;
            self.checkpoint.last_sent = self.last_sent;
            self.checkpoint.save(self.context.store())?;
        }
        Ok(())
    }

    pub(super) async fn report(&mut self, wants_reply: bool) -> Result<()> {
        self.save_checkpoint()?;
        self.stream.report(self.checkpoint.position, wants_reply).await
    }

    /// Lets the slot forget what is synced here. `safe` is where the log ended when a probe found that
    /// `synchronous_standby_names` does not match us, so no commit up to there takes us for its standby.
    pub(super) async fn confirm(&mut self, safe: Lsn) -> Result<()> {
        let position = self.checkpoint.position;
        if self.confirmed < position && position <= safe {
            self.stream.confirm(position).await?;
            self.confirmed = position;
        }
        Ok(())
    }
}

/// Does long work without reading the stream, which PostgreSQL would close if it heard nothing.
pub async fn with_keepalives<T>(
    stream: &mut Connection,
    synced: Lsn,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let mut work = std::pin::pin!(work);
    loop {
        match tokio::time::timeout(BETWEEN_REPORTS, &mut work).await {
            Ok(done) => return done,
            Err(_) => stream.report(synced, false).await?,
        }
    }
}
