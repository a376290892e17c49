//! Under PostgreSQL's permissions, keeps each commit with the policies that it was made under.
//!
//! The stream says nothing of policies, grants, views or functions. So a transaction is let in only when a snapshot
//! sees it together with the catalog that we know. One snapshot serves for all that it sees, so a backlog takes one
//! query. The log has a commit a moment before snapshots see it, and until then it waits: it may have its own REVOKE.
//!
//! If the catalog has changed, we cannot tell where in the stream. So nothing is committed until the stream has come
//! to where the new catalog was read, and all up to there goes in with it as one commit.

use std::time::Duration;

use super::feedback::with_keepalives;
use super::state::{Session, SourceTransaction};
use crate::error::Result;
use crate::follow::pg_catalog;
use crate::follow::settings::Settings;
use crate::follow::survey::{Digest, DigestReader, Visible};
use crate::postgres::{Connection, Lsn, Mode};

const TIMEOUT: Duration = Duration::from_secs(30);
/// Between two looks for a transaction that is in the log, and still waits for a standby.
const MAX_PAUSE: Duration = Duration::from_millis(20);

pub struct Gate {
    /// The transactions that are known to have been seen with the session's catalog.
    pub visible: Visible,
    /// Nothing may be committed before the stream is here.
    pub closed_until: Option<Lsn>,
    reader: Option<(Connection, DigestReader)>,
}

impl Gate {
    pub fn new(visible: Visible) -> Self {
        Self {
            visible,
            closed_until: None,
            reader: None,
        }
    }

    /// The digest is of the followed tables, so its statement goes when those change.
    pub fn forget_tables(&mut self) {
        self.reader = None;
    }

    async fn read_digest(&mut self, settings: &Settings) -> Result<Digest> {
        // If the kept connection has failed, a new one is tried before the stream is given up.
        if let Some((connection, reader)) = &mut self.reader
            && let Ok(digest) = reader.read(connection).await
        {
            return Ok(digest);
        }
        let mut connection = pg_catalog::connect(settings, Mode::Queries).await?;
        connection.read_timeout = TIMEOUT;
        let mut reader = DigestReader::prepare(&mut connection, settings).await?;
        let digest = reader.read(&mut connection).await?;
        self.reader = Some((connection, reader));
        Ok(digest)
    }
}

impl Session<'_> {
    /// Returns when the session's catalog is one that this transaction has been seen with.
    pub(super) async fn admit(&mut self, SourceTransaction { commit, xid }: SourceTransaction) -> Result<()> {
        let mut pause = Duration::ZERO;
        while self.context.settings.applies_permissions && !self.gate.visible.sees(xid, commit) {
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
                self.stream.report(self.checkpoint.position, false).await?;
            }
            let reading = self.gate.read_digest(&self.survey.settings);
            let digest = with_keepalives(&mut self.stream, self.checkpoint.position, reading).await?;
            if digest.hash == self.survey.digest.hash {
                self.gate.visible = digest.visible;
            } else {
                self.reload_catalog().await?;
            }
            pause = (pause * 2).clamp(Duration::from_micros(500), MAX_PAUSE);
        }
        Ok(())
    }
}
