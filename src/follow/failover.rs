//! What it takes to go on from a standby, or after one has been promoted.

use std::time::Duration;

use tokio::time::sleep;

use super::pg_catalog;
use super::settings::Settings;
use crate::error::Result;
use crate::postgres::{Connection, Lsn, Mode, identifier};

const STANDBY_PAUSE: Duration = Duration::from_millis(50);
const BETWEEN_PROMPTS: Duration = Duration::from_millis(250);

/// Has standbys keep a copy of the slot. PostgreSQL then sends nothing before those in `synchronized_standby_slots`
/// have it. A hosted server may refuse, and a failover there means a copy.
pub async fn enable(replication: &mut Connection, slot: &str) -> Result<()> {
    let alter = format!("ALTER_REPLICATION_SLOT {} (FAILOVER true)", identifier(slot));
    match replication.query(&alter).await {
        Err(error) if replication.sqlstate.is_some() => {
            tracing::warn!(slot, %error, "the slot cannot be made a failover slot");
            replication.finish().await
        }
        altered => altered.map(drop),
    }
}

/// Waits as the stream of a failover slot does, for the rows of a copy as of `position`.
pub async fn wait_for_standbys(settings: &Settings, position: Lsn) -> Result<()> {
    let behind = format!(
        "SELECT string_agg(name, ', ')
        FROM regexp_split_to_table(lower(current_setting('synchronized_standby_slots')), '[^a-z0-9_]+') name
        LEFT JOIN pg_replication_slots ON slot_name = name
        WHERE name <> '' AND coalesce(restart_lsn < '{position}', true)"
    );
    let mut connection = pg_catalog::connect(settings, Mode::Queries).await?;
    let mut logged = String::new();
    loop {
        let slots = connection.value(&behind, 0).await?;
        if slots.is_empty() {
            connection.close().await;
            return Ok(());
        }
        if slots != logged {
            tracing::info!(slots, "the copy waits until the standbys have its rows too");
            logged = slots;
        }
        sleep(STANDBY_PAUSE).await;
    }
}

/// Where the server's timeline left an earlier one. `None` if it does not descend from that.
pub async fn fork(replication: &mut Connection, timeline: &str, earlier: &str) -> Result<Option<Lsn>> {
    let history = match replication.value(&format!("TIMELINE_HISTORY {timeline}"), 1).await {
        Ok(history) => history,
        // The first timeline has no history, and another's may have been removed.
        Err(_) if replication.sqlstate.is_some() => return replication.finish().await.map(|()| None),
        Err(error) => return Err(error),
    };
    // Each line has a timeline, where it ended, and why.
    let end_of_earlier = |line: &str| {
        let mut words = line.split_whitespace();
        words.next().filter(|word| *word == earlier)?;
        words.next()?.parse().ok()
    };
    Ok(history.lines().find_map(end_of_earlier))
}

/// Runs `creating`. A new slot on a standby starts only once the primary has logged which transactions are running.
pub async fn prompting_primary<T>(settings: &Settings, creating: impl Future<Output = T>) -> T {
    let prompts = async {
        if let Err(error) = prompt(settings).await {
            tracing::warn!(%error, "cannot ask the primary to let a new slot start");
        }
        std::future::pending().await
    };
    tokio::select! {
        created = creating => created,
        never = prompts => never,
    }
}

async fn prompt(settings: &Settings) -> Result<()> {
    let Some(target) = &settings.primary else {
        return Ok(());
    };
    let mut primary = Connection::open(target, Mode::Queries).await?;
    let may_ask = "SELECT has_function_privilege('pg_log_standby_snapshot()', 'EXECUTE')";
    let prompt = if primary.value(may_ask, 0).await? == "t" {
        "SELECT pg_log_standby_snapshot()"
    } else {
        // It does so by itself every 15 seconds, but only if anything else has been logged.
        "SELECT pg_logical_emit_message(false, 'lqrouter', '')"
    };
    loop {
        primary.query(prompt).await?;
        sleep(BETWEEN_PROMPTS).await;
    }
}
