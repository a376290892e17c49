//! Applies the log's commits to the store, in order.
//!
//! A commit can be visible before the synchronous standby has it: if its wait was cancelled, its session was
//! ended, or PostgreSQL restarted. A failover could still lose it, so none is applied until it is confirmed.

use std::time::Instant;

use super::format;
use crate::error::{Cause, Error, Result};
use crate::postgres::{Connection, Reader};
use crate::store::{Store, Versionstamp};

/// Rows are applied as they arrive, so this bounds only how long PostgreSQL keeps one snapshot.
const PAGE: usize = 4096;

/// One commit of one history.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Position {
    pub versionstamp: Versionstamp,
    pub time: i64,
}

impl Position {
    pub fn of(store: &Store) -> Self {
        let tip = store.tip();
        Self {
            versionstamp: tip.versionstamp(),
            time: tip.header().time,
        }
    }

    pub fn read(row: &mut Reader) -> Result<Self> {
        Ok(Self {
            versionstamp: row.integer()? as Versionstamp,
            time: row.integer()?,
        })
    }
}

/// Whether this error says that the store must be built anew.
pub fn is_lost(error: &Error) -> bool {
    *error.cause() == Cause::Truncated
}

fn lost() -> Error {
    Error::new(
        Cause::Truncated,
        "it was trimmed past this node's last commit, or rewound; the node rebuilds",
    )
}

/// The row lock is a write, so this transaction's commit waits for the standby, which then has all before it too.
const CONFIRM: &str = "SELECT last, (SELECT 1 FROM lq.cluster
        WHERE last > $1 AND current_setting('synchronous_standby_names') <> '' FOR KEY SHARE)
    FROM (SELECT coalesce(max(vs), 0) AS last FROM lq.log) log";

pub async fn prepare(connection: &mut Connection) -> Result<()> {
    let sql = format!(
        "SELECT vs, time, CASE WHEN vs > $1 THEN entry END FROM lq.log WHERE vs BETWEEN $1 AND $2 ORDER BY vs LIMIT {PAGE}"
    );
    connection.prepare("tail", &sql).await?;
    connection.prepare("confirm", CONFIRM).await
}

/// Gives the log's last commit, once the synchronous standby has it. `known` is one that was confirmed before.
pub async fn confirm(connection: &mut Connection, known: Versionstamp) -> Result<Versionstamp> {
    connection.call(&[("confirm", &[&known.to_be_bytes()])]).await?;
    let row = connection.row().await?.ok_or_else(format::damaged)?;
    connection.finish().await?;
    Ok(Reader(&row).integer()? as Versionstamp)
}

/// Confirms and applies all commits. The store then has what was committed by the time given back.
pub async fn catch_up(connection: &mut Connection, store: &Store) -> Result<Instant> {
    loop {
        let started = Instant::now();
        let known = store.tip().versionstamp();
        let last = confirm(connection, known).await?;
        apply(connection, store, last).await?;
        // After a long backlog, more has come meanwhile.
        if last < known + PAGE as Versionstamp {
            return Ok(started);
        }
    }
}

/// Applies the commits up to `last`. It is for the caller to see that they are confirmed.
pub async fn apply(connection: &mut Connection, store: &Store, last: Versionstamp) -> Result<()> {
    loop {
        let from = Position::of(store);
        let mut rows = 0;
        connection
            .call(&[("tail", &[&from.versionstamp.to_be_bytes(), &last.to_be_bytes()])])
            .await?;
        while let Some(row) = connection.row().await? {
            let mut row = Reader(&row);
            let at = Position::read(&mut row)?;
            match (rows, row.bytes()?) {
                (0, _) if at == from => {}
                (0, _) => return connection.finish().await.and(Err(lost())),
                (_, Some(entry)) if at.versionstamp == from.versionstamp + rows as u64 => {
                    store.append(format::changes(entry, at.time)?)?;
                }
                _ => return Err(format::damaged()),
            }
            rows += 1;
        }
        match rows {
            0 => return Err(lost()),
            PAGE => {}
            _ => return Ok(()),
        }
    }
}
