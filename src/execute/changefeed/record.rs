//! Adds a transaction's changes to the changefeeds as it is put in order, and deletes those that have expired.

use std::collections::BTreeMap;

use super::{TRIMMED, changefeed_of, commit_key, oldest_kept, versionstamp_at};
use crate::catalog::{Address, Catalog, Entry, Space};
use crate::error::{Cause, Result};
use crate::execute::Executor;
use crate::execute::structure::structure_of;
use crate::log::{Attempts, conflict};
use crate::query::syntax::{Changefeed, Definition};
use crate::store::{Event, FinishedTransaction, KeyRange, Rows, Versionstamp, View, Write, layout};
use crate::value::{Object, cbor, surrealdb_diff};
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
    ) -> Result<Versionstamp> {
        let additions = additions(&finished)?;
        if additions.is_empty() {
            return self.log.commit(finished, attempts).await;
        }
        let _turn = self.changefeed_turn.lock().await;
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
            table_change(event)?
        } else {
            Some(row_change(event, changefeed))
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

/// `None` if only the table's fields, indexes or events have changed.
fn table_change(event: &Event) -> Result<Option<Object>> {
    let definition = |row: &Option<Object>| -> Result<_> {
        let entry = row.as_ref().map(Entry::from_row).transpose()?;
        Ok(entry.and_then(|entry| Some(entry.as_table()?.definition.clone())))
    };
    Ok(match definition(&event.after)? {
        Some(new) if new.changefeed.is_some() && definition(&event.before)?.as_ref() != Some(&new) => {
            Some(object! { "define_table" => structure_of(&Definition::Table(new)) })
        }
        _ => None,
    })
}

fn row_change(event: &Event, changefeed: Changefeed) -> Object {
    let original = if changefeed.original {
        event.before.clone()
    } else {
        None
    };
    match (original, event.after.clone()) {
        (None, Some(after)) => object! { "update" => after },
        // The patch leads back from the new row to the old one.
        (Some(before), Some(after)) => {
            object! { "update" => surrealdb_diff(&after.clone().into(), &before.into()), "current" => after }
        }
        (None, None) => object! { "delete" => object! { "id" => event.id.clone() } },
        (Some(before), None) => object! { "delete" => object! { "id" => event.id.clone(), "original" => before } },
    }
}

/// The same transaction on `tip`, where all that it read still holds, with the writes to its changefeeds.
fn stamped(finished: &FinishedTransaction, all: &BTreeMap<Space, Additions>, tip: View) -> Result<FinishedTransaction> {
    let mut reads = finished.reads.clone();
    let mut changes = finished.changes.clone();
    let writes = &mut changes.writes;

    let key = layout::index_prefix(Space::CHANGEFEED_CLOCK, 0);
    reads.add_key(&key);
    let before = tip.get(&key)?;
    let last = before.as_deref().map_or(0, layout::number);
    let versionstamp = versionstamp_at(clock::now()).max(last + 1);
    let after = Some(versionstamp.to_be_bytes().to_vec());
    writes.push(Write { key, before, after });

    for (space, additions) in all {
        for (number, change) in (0u32..).zip(&additions.changes) {
            let mut key = commit_key(*space, versionstamp);
            key.extend(number.to_be_bytes());
            writes.push(Write {
                key,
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
