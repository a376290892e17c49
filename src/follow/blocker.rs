//! Finds out which transaction or lock a copy is waiting for.

use std::fmt;
use std::time::Duration;

use serde::Deserialize;
use tokio::time::sleep;

use super::pg_catalog;
use super::settings::Settings;
use crate::error::Result;
use crate::postgres::Mode;

/// Most waits are over by then, and need no connection to look into them.
const FIRST_LOOK: Duration = Duration::from_millis(200);
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

/// Any role may read `pg_locks`. Of another's session, it may not know when the transaction began.
const BLOCKER: &str = "SELECT coalesce((
    SELECT json_build_object(
        'table', relation::regclass::text, 'process', blocker,
        'transaction', coalesce(transactionid, backend_xid)::text,
        'seconds', extract(epoch FROM now() - xact_start)::int8)
    FROM pg_locks waiter
    CROSS JOIN unnest(pg_blocking_pids(waiter.pid)) blocker
    LEFT JOIN pg_stat_activity session ON session.pid = blocker
    WHERE NOT granted AND waiter.pid = $process LIMIT 1), 'null')";

#[derive(Clone, PartialEq, Deserialize)]
pub struct Blocker {
    /// Set if it is a lock on a table.
    table: Option<String>,
    /// 0 for a prepared transaction.
    process: u32,
    transaction: Option<String>,
    /// The age of the transaction.
    seconds: Option<i64>,
}

impl Blocker {
    pub fn labels(&self) -> Vec<(&'static str, String)> {
        let kind = if self.table.is_some() { "lock" } else { "transaction" };
        vec![
            ("kind", kind.into()),
            ("pid", self.process.to_string()),
            ("xid", self.transaction.clone().unwrap_or_default()),
        ]
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(table) = &self.table {
            write!(f, "a lock on {table}, behind ")?;
        }
        match &self.transaction {
            Some(xid) => write!(f, "transaction {xid}")?,
            None => f.write_str("a transaction")?,
        }
        match (self.process, self.seconds) {
            (0, _) => f.write_str(" (prepared)"),
            (process, None) => write!(f, " (process {process})"),
            (process, Some(seconds)) => write!(f, " (process {process}, open for {seconds} s)"),
        }
    }
}

/// Runs `work`, and meanwhile reports what keeps this process of PostgreSQL's waiting.
pub async fn watching<T>(
    settings: &Settings,
    process: Option<u32>,
    report: impl Fn(Blocker),
    work: impl Future<Output = T>,
) -> T {
    let watch = async {
        sleep(FIRST_LOOK).await;
        // The copy does not depend on it.
        if let Err(error) = look(settings, process.unwrap_or_default(), report).await {
            tracing::debug!(%error, "cannot tell what the copy waits for");
        }
        std::future::pending().await
    };
    tokio::select! {
        done = work => done,
        never = watch => never,
    }
}

async fn look(settings: &Settings, process: u32, report: impl Fn(Blocker)) -> Result<()> {
    let mut connection = pg_catalog::connect(settings, Mode::Queries).await?;
    let sql = BLOCKER.replace("$process", &process.to_string());
    let mut logged = None;
    loop {
        if let Some(blocker) = connection.json::<Option<Blocker>>(&sql).await? {
            if logged.replace(blocker.labels()) != Some(blocker.labels()) {
                tracing::info!("the copy waits for {blocker}");
            }
            report(blocker);
        }
        sleep(BETWEEN_LOOKS).await;
    }
}
