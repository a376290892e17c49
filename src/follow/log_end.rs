//! Asks where PostgreSQL's log ends. If a standby is followed, only its primary knows all that has been committed.

use std::time::{Duration, Instant};

use super::settings::Settings;
use crate::error::{Result, bail};
use crate::postgres::{Connection, Lsn, Mode};

pub const NEEDS_PRIMARY: &str = "`follow.url` leads to a standby, which cannot tell how far behind it is. Set `follow.primary_url` too, or follow the primary";

/// The stream reaches only whole records that are flushed. If the log ends otherwise, as after a commit
/// with `synchronous_commit = off`, an empty message of our own flushes it.
pub const EXACT: &str = "SELECT CASE WHEN pg_current_wal_flush_lsn() = inserted THEN inserted
    ELSE pg_logical_emit_message(true, 'lqrouter', '') END FROM pg_current_wal_insert_lsn() inserted";
pub const FLUSHED: &str = "SELECT pg_current_wal_flush_lsn()";
pub const INSERTED: &str = "SELECT pg_current_wal_insert_lsn()";

const MAX_REPLAY_WAIT: Duration = Duration::from_secs(20);
/// Between two looks at a standby that is behind.
const MAX_PAUSE: Duration = Duration::from_millis(50);

/// What one of the queries above gives, or `None` on a standby.
pub async fn unless_standby(connection: &mut Connection, query: &str) -> Result<Option<Lsn>> {
    let sql = format!("SELECT CASE WHEN NOT pg_is_in_recovery() THEN ({query}) END");
    match connection.value(&sql, 0).await?.as_str() {
        "" => Ok(None),
        position => position.parse().map(Some),
    }
}

/// Keeps its connection to the primary, once it has needed one.
#[derive(Default)]
pub struct LogEnd {
    primary: Option<Connection>,
}

impl LogEnd {
    /// The end as `query` has it. Once this returns, `followed` shows every commit up to there.
    pub async fn reach(&mut self, followed: &mut Connection, settings: &Settings, query: &str) -> Result<Lsn> {
        if let Some(end) = unless_standby(followed, query).await? {
            return Ok(end);
        }
        let end = self.of_primary(followed, settings).await?;
        let has_replayed = format!("SELECT pg_last_wal_replay_lsn() >= '{end}'");
        let started = Instant::now();
        let mut pause = Duration::from_millis(1);
        while followed.value(&has_replayed, 0).await? != "t" {
            if started.elapsed() > MAX_REPLAY_WAIT {
                bail!("The standby has not caught up with its primary in {MAX_REPLAY_WAIT:?}");
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(MAX_PAUSE);
        }
        Ok(end)
    }

    /// It is exact, since a standby replays only whole records.
    pub async fn of_primary(&mut self, standby: &mut Connection, settings: &Settings) -> Result<Lsn> {
        let mut primary = match self.primary.take() {
            Some(primary) => primary,
            None => connect_to_primary(standby, settings).await?,
        };
        let Some(end) = unless_standby(&mut primary, EXACT).await? else {
            bail!("`follow.primary_url` leads to a standby");
        };
        self.primary = Some(primary);
        Ok(end)
    }

    pub async fn close(self) {
        if let Some(primary) = self.primary {
            primary.close().await;
        }
    }
}

async fn connect_to_primary(standby: &mut Connection, settings: &Settings) -> Result<Connection> {
    const CLUSTER: &str = "SELECT system_identifier FROM pg_control_system()";
    let Some(target) = &settings.primary else {
        bail!("{NEEDS_PRIMARY}");
    };
    let mut primary = Connection::open(target, Mode::Queries).await?;
    if primary.value(CLUSTER, 0).await? != standby.value(CLUSTER, 0).await? {
        bail!("`follow.primary_url` does not lead to the primary of the standby in `follow.url`");
    }
    Ok(primary)
}
