//! Adds a transaction's changes to the changefeeds as it is put in order, and deletes those that have expired.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::MutexGuard;

use super::{TRIMMED, changefeed_of, changes_since, commit_key, oldest_kept, versionstamp_at};
use crate::catalog::{Address, Catalog, Entry, Place, Space, Table};
use crate::error::{Cause, Result};
use crate::execute::Executor;
use crate::execute::structure::structure_of;
use crate::log::{Attempts, conflict};
use crate::query::syntax::{Changefeed, Definition};
use crate::store::{Event, FinishedTransaction, Key, KeyRange, Rows, Transaction, Versionstamp, View, Write, layout};
use crate::value::{Object, RecordId, cbor, surrealdb_diff};
use crate::{clock, object};

/// A commit deletes this many expired changes of a table, besides twice as many as it adds.
const TRIMMED_PER_COMMIT: usize = 64;

/// What a transaction adds to one table's changefeed.
struct Additions {
    changefeed: Changefeed,
    changes: Vec<Vec<u8>>,
}

impl Executor {
    /// Hands a transaction to the log.
    ///
    /// Versionstamps must rise in the order of the commits, or a reader who goes on from the last one would miss some.
    /// So each is taken from one key. It is read last, on the tip, so that transactions do not conflict over it.
    pub(in crate::execute) async fn order(
        &self,
        finished: FinishedTransaction,
        attempts: &Attempts,
        turn: Option<MutexGuard<'_, ()>>,
    ) -> Result<Versionstamp> {
        let additions = additions(&finished)?;
        if additions.is_empty() {
            return self.log.commit(finished, attempts).await;
        }
        let _turn = match turn {
            Some(turn) => turn,
            None => self.changefeed_turn.lock().await,
        };
        let mut tries = 0;
        loop {
            let tip = self.store.tip();
            if self.store.conflicts(finished.base.versionstamp(), &finished.reads)? {
                return Err(conflict());
            }
            tries += 1;
            match self.log.commit(stamped(&finished, &additions, tip)?, attempts).await {
                // Another node of a cluster may have taken the versionstamp.
                Err(error) if *error.cause() == Cause::Conflict && tries < self.log.max_attempts() => {}
                result => return result,
            }
        }
    }
}

/// Writes changes to a changefeed while the transaction runs. It is for those that are too many to be events.
pub struct Recorder<'a> {
    transaction: &'a Transaction,
    changefeed: Changefeed,
    space: Space,
    versionstamp: u64,
    recorded: u32,
}

impl<'a> Recorder<'a> {
    /// `None` if the table has no changefeed. This takes the commit's versionstamp now, and not as it is put in order.
    pub fn new(transaction: &'a Transaction, place: &Place, table: &Table) -> Result<Option<Self>> {
        let (Some(space), Some(changefeed)) = (table.changes, changefeed_of(&transaction.catalog(), place, table))
        else {
            return Ok(None);
        };
        let last = transaction.get(&clock_key())?;
        let versionstamp = match &last {
            Some(taken) if transaction.has_written(&clock_key()) => layout::number(taken),
            last => versionstamp_after(last.as_deref()),
        };
        transaction.put(clock_key(), last, Some(versionstamp.to_be_bytes().to_vec()))?;
        Ok(Some(Self {
            transaction,
            changefeed,
            space,
            versionstamp,
            recorded: 0,
        }))
    }

    /// What to copy from the space that the changefeed had before. That leaves out the key which says how far it was
    /// trimmed: it points into the old space, and nothing has been deleted from the new one.
    pub fn unexpired_in(&self, old: Space) -> KeyRange {
        changes_since(old, oldest_kept(self.changefeed.retention))
    }

    pub fn record(&mut self, id: &RecordId, before: Option<&Object>, after: Option<&Object>) -> Result<()> {
        let mut bytes = Vec::new();
        cbor::store(&row_change(id, before, after, self.changefeed), &mut bytes);
        let key = change_key(self.space, self.versionstamp, self.recorded);
        self.recorded += 1;
        self.transaction.put(key, None, Some(bytes))
    }
}

/// The versionstamp that a [`Recorder`] has taken for this transaction.
pub fn taken_versionstamp(finished: &FinishedTransaction) -> Option<u64> {
    let mut writes = finished.changes.writes.iter();
    let to_clock = writes.find(|write| layout::space_of(&write.key) == Space::CHANGEFEED_CLOCK)?;
    to_clock.after.as_deref().map(layout::number)
}

/// It holds the last versionstamp that was taken.
fn clock_key() -> Key {
    layout::index_prefix(Space::CHANGEFEED_CLOCK, 0)
}

fn versionstamp_after(last: Option<&[u8]>) -> u64 {
    versionstamp_at(clock::now()).max(last.map_or(0, layout::number) + 1)
}

fn change_key(space: Space, versionstamp: u64, number: u32) -> Key {
    let mut key = commit_key(space, versionstamp);
    key.extend(number.to_be_bytes());
    key
}

/// By the space of each changefeed.
fn additions(finished: &FinishedTransaction) -> Result<BTreeMap<Space, Additions>> {
    let mut all = BTreeMap::<Space, Additions>::new();
    let events = &finished.changes.events;
    if !finished.base.definitions().has_changefeeds() && events.iter().all(|event| event.space != Space::CATALOG) {
        return Ok(all);
    }
    let catalog = finished.catalog_after()?;
    for event in events {
        let Some(address) = table_of(event, &catalog)? else {
            continue;
        };
        let Some(table) = catalog.at(&address).and_then(Entry::as_table) else {
            continue;
        };
        let (Some(space), Some(changefeed)) = (table.changes, changefeed_of(&catalog, &address.place, table)) else {
            continue;
        };
        let change = if event.space == Space::CATALOG {
            if ends_changefeed(event)? {
                // The changes so far belong to the old one, and go with it.
                all.remove(&space);
            }
            table_change(event)?
        } else {
            Some(row_change(
                &event.id,
                event.before.as_ref(),
                event.after.as_ref(),
                changefeed,
            ))
        };
        let Some(change) = change else { continue };
        let mut bytes = Vec::new();
        cbor::store(&change, &mut bytes);
        let changes = Vec::new();
        all.entry(space)
            .or_insert(Additions { changefeed, changes })
            .changes
            .push(bytes);
    }
    Ok(all)
}

/// Where the definition stands that an event changes, or that of the table with a changefeed whose row it changes.
fn table_of(event: &Event, catalog: &Catalog) -> Result<Option<Address>> {
    if event.space == Space::CATALOG {
        event.after.as_ref().map(Address::of).transpose()
    } else {
        Ok(catalog.with_changefeed(event.space).cloned())
    }
}

fn table_in(row: Option<&Object>) -> Result<Option<Arc<Table>>> {
    let entry = row.map(Entry::from_row).transpose()?;
    Ok(entry.as_ref().and_then(Entry::as_table).cloned())
}

/// Whether this change to a table's definition takes away the changefeed that it had.
fn ends_changefeed(event: &Event) -> Result<bool> {
    let old = table_in(event.before.as_ref())?.and_then(|table| table.changes);
    let new = table_in(event.after.as_ref())?.and_then(|table| table.changes);
    Ok(old.is_some() && old != new)
}

/// `None` if only the table's fields, indexes or events have changed.
fn table_change(event: &Event) -> Result<Option<Object>> {
    let definition =
        |row: &Option<Object>| -> Result<_> { Ok(table_in(row.as_ref())?.map(|table| table.definition.clone())) };
    Ok(match definition(&event.after)? {
        Some(new) if new.changefeed.is_some() && definition(&event.before)?.as_ref() != Some(&new) => {
            Some(object! { "define_table" => structure_of(&Definition::Table(new)) })
        }
        _ => None,
    })
}

fn row_change(id: &RecordId, before: Option<&Object>, after: Option<&Object>, changefeed: Changefeed) -> Object {
    let original = if changefeed.original { before.cloned() } else { None };
    match (original, after.cloned()) {
        (None, Some(after)) => object! { "update" => after },
        // The patch leads back from the new row to the old one.
        (Some(before), Some(after)) => {
            object! { "update" => surrealdb_diff(&after.clone().into(), &before.into()), "current" => after }
        }
        (None, None) => object! { "delete" => object! { "id" => id.clone() } },
        (Some(before), None) => object! { "delete" => object! { "id" => id.clone(), "original" => before } },
    }
}

/// The same transaction on `tip`, where all that it read still holds, with the writes to its changefeeds.
fn stamped(finished: &FinishedTransaction, all: &BTreeMap<Space, Additions>, tip: View) -> Result<FinishedTransaction> {
    let mut reads = finished.reads.clone();
    let mut changes = finished.changes.clone();
    let writes = &mut changes.writes;

    let versionstamp = if let Some(taken) = taken_versionstamp(finished) {
        taken
    } else {
        let key = clock_key();
        reads.add_key(&key);
        let before = tip.get(&key)?;
        let next = versionstamp_after(before.as_deref());
        let after = Some(next.to_be_bytes().to_vec());
        writes.push(Write { key, before, after });
        next
    };

    for (space, additions) in all {
        for (number, change) in (0u32..).zip(&additions.changes) {
            writes.push(Write {
                key: change_key(*space, versionstamp, number),
                before: None,
                after: Some(change.clone()),
            });
        }
        trim(&tip, *space, additions, writes)?;
    }
    Ok(FinishedTransaction {
        base: tip,
        reads,
        changes,
    })
}

/// It goes on from where it stopped, since RocksDB is slow to step over keys that have been deleted.
fn trim(tip: &View, space: Space, additions: &Additions, writes: &mut Vec<Write>) -> Result<()> {
    let position_key = layout::index_prefix(space, TRIMMED);
    let position = tip.get(&position_key)?;
    let expired = KeyRange {
        start: position.clone().unwrap_or_else(|| commit_key(space, 0)),
        end: commit_key(space, oldest_kept(additions.changefeed.retention)),
    };
    let mut last = None;
    for entry in tip
        .scan(&expired, false)
        .take(TRIMMED_PER_COMMIT + 2 * additions.changes.len())
    {
        let (key, change) = entry?;
        last = Some(key.clone());
        writes.push(Write {
            key,
            before: Some(change),
            after: None,
        });
    }
    if last.is_some() {
        writes.push(Write {
            key: position_key,
            before: position,
            after: last,
        });
    }
    Ok(())
}
