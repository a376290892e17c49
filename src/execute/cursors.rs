//! Named cursors of the commit feed: rows `{id, query, digest, consumer, position}` in their database's own space.
//! They are written through the log, so they are durable, and shared by every node.

use uuid::Uuid;

use super::Caller;
use crate::catalog::{Entry, Place, Space};
use crate::error::{Error, Result, bail};
use crate::object;
use crate::query::syntax::{Level, Role};
use crate::store::{KeyRange, Rows, Transaction};
use crate::value::{Object, RecordId, Value, cbor};

const MAX_CURSORS: usize = 10_000;

pub fn id(name: &str) -> RecordId {
    RecordId::new("cursor", name)
}

pub fn space(rows: &dyn Rows, place: &Place) -> Result<Space> {
    place.require(Level::Database)?;
    rows.catalog()
        .database(place)
        .map(|database| database.space)
        .ok_or_else(|| Error::not_found("Database", &place.database))
}

/// Makes `consumer` the cursor's only one, and gives its position. A new cursor starts at `now`.
pub fn claim(
    transaction: &Transaction,
    place: &Place,
    name: &str,
    (query, digest): (&str, &str),
    consumer: Uuid,
    now: &str,
) -> Result<Value> {
    let space = space(transaction, place)?;
    let before = transaction.row(space, &id(name))?;
    let mut after = match &before {
        Some(row) if row.field("digest").as_text() != Some(digest) => {
            bail!(
                "The cursor '{name}' belongs to another query, or to other parameters: {}. Use another name, or REMOVE CURSOR it first",
                row.field("query").to_text()
            )
        }
        Some(row) => row.clone(),
        None if transaction
            .scan(&KeyRange::space(space), false)
            .nth(MAX_CURSORS - 1)
            .is_some() =>
        {
            bail!("A database may have {MAX_CURSORS} named cursors. REMOVE CURSOR those that are not used")
        }
        None => object! { "id" => id(name), "query" => query, "digest" => digest, "position" => now },
    };
    after.insert("consumer", consumer);
    let position = after.field("position").clone();
    transaction.put_row(space, id(name), before, Some(after))?;
    Ok(position)
}

/// Moves the cursor to `position`, unless `is_past` says that its present one is further on.
pub fn acknowledge(
    transaction: &Transaction,
    place: &Place,
    name: &str,
    consumer: Uuid,
    position: &str,
    is_past: impl Fn(&str) -> bool,
) -> Result<()> {
    let space = space(transaction, place)?;
    let Some(before) = transaction
        .row(space, &id(name))?
        .filter(|row| *row.field("consumer") == consumer.into())
    else {
        bail!("The cursor '{name}' was removed, or has another consumer now");
    };
    if before.field("position").as_text().is_some_and(is_past) {
        return Ok(());
    }
    let mut after = before.clone();
    after.insert("position", position);
    transaction.put_row(space, id(name), Some(before), Some(after))
}

pub(super) fn remove(transaction: &Transaction, caller: &Caller, name: &str) -> Result<()> {
    caller.identity.require_role(Role::Editor, &caller.place, "Cursor")?;
    let space = space(transaction, &caller.place)?;
    let before = transaction
        .row(space, &id(name))?
        .ok_or_else(|| Error::not_found("Cursor", name))?;
    transaction.put_row(space, id(name), Some(before), None)
}

/// After a rewind, a consumer may have been sent commits that are gone, so every cursor must say `TRUNCATED`.
/// `void` is a position that does.
pub fn invalidate_all(transaction: &Transaction, void: &str) -> Result<()> {
    let catalog = transaction.catalog();
    for address in catalog.within(&Place::ROOT) {
        let Some(Entry::Database(database)) = catalog.at(&address) else {
            continue;
        };
        for entry in transaction.scan(&KeyRange::space(database.space), false) {
            let before = cbor::load(&entry?.1)?;
            let Some(id) = before.id().cloned() else { continue };
            let mut after = before.clone();
            after.insert("position", void);
            after.remove("consumer");
            transaction.put_row(database.space, id, Some(before), Some(after))?;
        }
    }
    Ok(())
}

/// Each cursor's query, by name.
pub(super) fn all(rows: &dyn Rows, place: &Place) -> Result<Object> {
    let each = rows.scan(&KeyRange::space(space(rows, place)?), false).map(|entry| {
        let row = cbor::load(&entry?.1)?;
        Ok((
            row.id().map(|id| id.key().to_text()).unwrap_or_default().into(),
            row.field("query").clone(),
        ))
    });
    each.collect()
}
