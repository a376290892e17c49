//! Applies the log's commits to the store, in order.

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
        Self { versionstamp: tip.versionstamp(), time: tip.envelope().time }
    }

    pub fn read(row: &mut Reader) -> Result<Self> {
        Ok(Self { versionstamp: row.integer()? as Versionstamp, time: row.integer()? })
    }
}

/// Whether this error says that the store must be built anew.
pub fn is_lost(error: &Error) -> bool {
    *error.cause() == Cause::Truncated
}

fn lost() -> Error {
    Error::new(Cause::Truncated, "it was trimmed past this node's last commit, or rewound; the node rebuilds")
}

pub async fn prepare(connection: &mut Connection) -> Result<()> {
    let sql = format!(
        "SELECT vs, time, CASE WHEN vs > $1 THEN entry END FROM lq.log WHERE vs BETWEEN $1 AND $2 ORDER BY vs LIMIT {PAGE}"
    );
    connection.prepare("tail", &sql).await
}

/// Applies the commits up to `until`, or all. With none, the store then has what was committed by the time given back.
pub async fn catch_up(connection: &mut Connection, store: &Store, until: Option<Versionstamp>) -> Result<Instant> {
    loop {
        let (from, started, mut rows) = (Position::of(store), Instant::now(), 0);
        let last = until.unwrap_or(i64::MAX as Versionstamp);
        connection.call(&[("tail", &[&from.versionstamp.to_be_bytes(), &last.to_be_bytes()])]).await?;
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
            _ => return Ok(started),
        }
    }
}
