//! Decides whether what a session signed in with is still there: its system user, its access method, its row.
//!
//! An id cannot tell a record user's row from one that was made again after a delete. So a user's first sign-in
//! stores a random *stamp* for the row, and sessions and tokens carry it. The commit that deletes the row deletes its
//! stamp too. Stamps are rows of [`Space::STAMPS`], with the key `[table, namespace, database, record key]`.

use ahash::AHashMap;

use crate::catalog::{Actor, Address, Catalog, Class, Entry, Identity, Place, Space, Table};
use crate::error::{Cause, Error, Result};
use crate::object;
use crate::store::{Event, KeyRange, Rows, Transaction, layout};
use crate::value::{Object, RecordId, Text, Value, cbor};

pub const REVOKED: &str =
    "REVOKED: the user or access method that this session signed in with was removed or changed. Sign in again";

pub fn revoked() -> Error {
    Error::new(Cause::SessionExpired, REVOKED)
}

pub fn is_revoked(identity: &Identity, rows: &dyn Rows) -> Result<bool> {
    if identity.origin.is_some() && identity.is_revoked(&rows.catalog()) {
        return Ok(true);
    }
    has_lost_row(identity, rows)
}

/// Whether the identity is tied to a row that has been deleted since it signed in.
pub(super) fn has_lost_row(identity: &Identity, rows: &dyn Rows) -> Result<bool> {
    match (&identity.actor, identity.row_stamp) {
        (Actor::Record { place, id }, Some(own)) => Ok(stamp(rows, place, id)? != Some(own)),
        _ => Ok(false),
    }
}

/// A user's stamp, if they have signed in since their row was made.
pub fn stamp(rows: &dyn Rows, place: &Place, user: &RecordId) -> Result<Option<i64>> {
    let user = stored_id(&rows.catalog(), place, user);
    let row = rows.row(Space::STAMPS, &stamp_id(place, &user))?;
    Ok(row.and_then(|row| row.field("stamp").as_int()))
}

/// A user's stamp, which is made now if there is none.
pub fn ensure_stamp(transaction: &Transaction, place: &Place, user: &RecordId) -> Result<i64> {
    if let Some(stamp) = stamp(transaction, place, user)? {
        return Ok(stamp);
    }
    transaction.depend_on(place.address(Class::Table, user.table()));
    let user = &stored_id(&transaction.catalog(), place, user);
    let id = stamp_id(place, user);
    let stamp: i64 = rand::random();
    let row = object! { "id" => id.clone(), "user" => user.clone(), "stamp" => stamp };
    transaction.put_row(Space::STAMPS, id, None, Some(row))?;
    Ok(stamp)
}

pub fn has_row(rows: &dyn Rows, place: &Place, user: &RecordId) -> Result<bool> {
    match rows.catalog().table(place, user.table()) {
        Some(table) => Ok(rows
            .get(&layout::row_key(table.space, &table.stored_id(user)))?
            .is_some()),
        None => Ok(false),
    }
}

/// A user's id as their row has it. A token has only its text.
pub fn stored_id(catalog: &Catalog, place: &Place, user: &RecordId) -> RecordId {
    catalog
        .table(place, user.table())
        .map_or_else(|| user.clone(), |table| table.stored_id(user))
}

/// The user whose sessions this event ends, if it ends any.
pub fn revoked_user(event: &Event) -> Option<&RecordId> {
    if event.space != Space::STAMPS || event.after.is_some() {
        return None;
    }
    user_of(event.before.as_ref()?)
}

/// Deletes the stamps of the rows that a transaction takes away, one by one or with their table.
pub(super) fn delete_stamps(transaction: &Transaction) -> Result<()> {
    // The stamps must not be what makes a transaction too large. There is at most one for each row that goes.
    transaction.lift_limit();
    let mut deleted: AHashMap<(Space, Text), Vec<RecordId>> = AHashMap::new();
    let mut redefined = Vec::new();
    for event in transaction.events().iter() {
        match &event.before {
            Some(row) if event.space == Space::CATALOG => redefined.push(Address::of(row)?),
            Some(_) if event.after.is_none() => deleted
                .entry((event.space, event.id.table().clone()))
                .or_default()
                .push(event.id.clone()),
            _ => {}
        }
    }
    for ((space, table), users) in deleted {
        delete_for_rows(transaction, space, &table, &users)?;
    }
    redefined.sort();
    redefined.dedup();
    for address in &redefined {
        delete_for_table(transaction, address)?;
    }
    Ok(())
}

fn delete_for_rows(transaction: &Transaction, space: Space, table: &str, users: &[RecordId]) -> Result<()> {
    // Most tables hold no users, and cost only this look.
    if transaction
        .scan(&stamps_under(&[table]), false)
        .next()
        .transpose()?
        .is_none()
    {
        return Ok(());
    }
    let Some(place) = place_of(&transaction.catalog(), space) else {
        return Ok(());
    };
    for user in users {
        let id = stamp_id(&place, user);
        if let Some(row) = transaction.row(Space::STAMPS, &id)? {
            transaction.put_row(Space::STAMPS, id, Some(row), None)?;
        }
    }
    Ok(())
}

/// A table that was removed has lost every row. A mirror or a view whose rows the follower replaced may have kept some.
fn delete_for_table(transaction: &Transaction, address: &Address) -> Result<()> {
    let Some(old) = table_at(transaction.base().definitions(), address) else {
        return Ok(());
    };
    let catalog = transaction.catalog();
    let new = table_at(&catalog, address);
    if new.is_some_and(|new| new.space == old.space) {
        return Ok(());
    }
    // A view that was removed and defined again has a new space too, but not a staged one.
    let replaced = new.filter(|new| new.mirror.is_some() || transaction.is_staged(new.space));
    let place = &address.place;
    for entry in transaction.scan(
        &stamps_under(&[&address.name, &place.namespace, &place.database]),
        false,
    ) {
        let row = cbor::load(&entry?.1)?;
        let user = user_of(&row).ok_or_else(|| Error::storage("A stored stamp names no user"))?;
        let is_kept = match replaced {
            Some(new) => transaction.get(&layout::row_key(new.space, user))?.is_some(),
            None => false,
        };
        if !is_kept {
            transaction.put_row(Space::STAMPS, stamp_id(place, user), Some(row), None)?;
        }
    }
    Ok(())
}

fn table_at<'a>(catalog: &'a Catalog, address: &Address) -> Option<&'a Table> {
    catalog.at(address).and_then(Entry::as_table).map(|table| &**table)
}

/// The database of the table whose rows are in `space`.
fn place_of(catalog: &Catalog, space: Space) -> Option<Place> {
    let is_that_table = |address: &Address| table_at(catalog, address).is_some_and(|table| table.space == space);
    catalog
        .within(&Place::ROOT)
        .into_iter()
        .find(is_that_table)
        .map(|address| address.place)
}

fn user_of(stamp: &Object) -> Option<&RecordId> {
    match stamp.field("user") {
        Value::Record(user, _) => Some(user),
        _ => None,
    }
}

fn stamp_id(place: &Place, user: &RecordId) -> RecordId {
    let names = [user.table(), &place.namespace, &place.database].map(|name| Value::from(name.clone()));
    RecordId::new(
        "stamp",
        names.into_iter().chain([user.key().clone()]).collect::<Value>(),
    )
}

/// The stamps whose keys begin with these names.
fn stamps_under(names: &[&str]) -> KeyRange {
    let start: Value = names.iter().map(|name| Value::from(*name)).collect();
    let mut prefix = layout::extended(layout::prefix(Space::STAMPS), &start);
    // The last byte ends the array.
    prefix.pop();
    KeyRange::prefixed(prefix)
}
