//! Ties a record user's sessions, and the tokens that we issue, to the user's row. `execute::revocation` has the idea.

use super::granted::refused;
use super::token::Token;
use crate::catalog::Place;
use crate::error::{Cause, Error, Result};
use crate::execute::Executor;
use crate::execute::revocation::{ensure_stamp, has_row, stamp};
use crate::store::{Rows, Transaction, View};
use crate::value::RecordId;

/// The claim that holds the row's stamp, after a number that tells which store keeps that.
pub const STAMP_CLAIM: &str = "row_stamp";

fn deleted() -> Error {
    refused("REVOKED: the user's row was deleted")
}

/// The stamp for a new session of this user. Only the first one for a row writes.
pub async fn stamp_for_session(executor: &Executor, place: &Place, user: &RecordId, needs_row: bool) -> Result<i64> {
    if let Some(stamp) = stamp(&executor.store.durable(), place, user)? {
        return Ok(stamp);
    }
    let add_stamp = |transaction: &Transaction| {
        if needs_row && !has_row(transaction, place, user)? {
            // The row may be among those that a copy is about to bring.
            if transaction.catalog().is_held_by_name(place, user.table()) {
                return Err(Error::new(Cause::Unavailable, Error::held()));
            }
            return Err(deleted());
        }
        ensure_stamp(transaction, place, user)
    };
    let (stamp, _) = executor.transact(add_stamp).await?;
    Ok(stamp)
}

pub fn stamp_claim(view: &View, place: &Place, stamp: i64) -> String {
    format!("{}{stamp:x}", claim_prefix(view, place))
}

/// A database's space is drawn at random. A cluster's nodes and a restored backup share it, and sidecars do not.
fn claim_prefix(view: &View, place: &Place) -> String {
    let space = view
        .definitions()
        .database(place)
        .map_or(0, |database| database.space.0);
    format!("{space:x}.")
}

/// The stamp for a session of a token that we issued. It refuses the token if its row has been deleted since.
pub async fn stamp_for_token(executor: &Executor, token: &Token<'_>, place: &Place, user: &RecordId) -> Result<i64> {
    let view = executor.store.durable();
    let Some(claim) = token.claims.field(STAMP_CLAIM).as_text() else {
        return stamp_for_session(executor, place, user, true).await;
    };
    let is_mirror = view
        .definitions()
        .table(place, user.table())
        .is_some_and(|table| table.mirror.is_some());
    if is_mirror && !claim.starts_with(&claim_prefix(&view, place)) {
        // Another sidecar issued it, and each has stamps of its own.
        return stamp_for_session(executor, place, user, true).await;
    }
    match stamp(&view, place, user)? {
        Some(stamp) if stamp_claim(&view, place, stamp) == claim => Ok(stamp),
        _ => Err(deleted()),
    }
}
