//! `CHANGEFEED`: a table's own history, which `SHOW CHANGES` reads.
//!
//! It is written by the transaction that makes the changes, as ordinary keys in the table's `changes` space. So it is in
//! every backup and in a cluster's log, and lasts as long as the table says, whatever the `events` settings are.
//!
//! | Key, after the space | Value |
//! |---|---|
//! | 1, versionstamp (8), number within the commit (4) | one change, as `SHOW CHANGES` gives it |
//! | 2 | the key up to which changes have been deleted |
//!
//! A changefeed's versionstamp is not the commit's. As in SurrealDB, it is the time in milliseconds, times 65536, plus a count.

mod record;
mod show;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
pub(super) use record::{Recorder, taken_versionstamp};

use super::Runner;
use crate::catalog::{Address, Catalog, Class, Entry, Place, Space, Table};
use crate::clock;
use crate::error::Result;
use crate::query::Scope;
use crate::query::syntax::Changefeed;
use crate::store::{Key, KeyRange, Rows, layout};

const CHANGES: u8 = 1;
const TRIMMED: u8 = 2;

fn versionstamp_at(time: Timestamp) -> u64 {
    let milliseconds = time.as_millisecond().clamp(0, i64::MAX >> 16);
    milliseconds.cast_unsigned() << 16
}

/// The first versionstamp that has not expired.
fn oldest_kept(retention: Duration) -> u64 {
    clock::now().checked_sub(retention).map_or(0, versionstamp_at)
}

/// What the keys of one commit's changes start with.
fn commit_key(space: Space, versionstamp: u64) -> Key {
    let mut key = layout::index_prefix(space, CHANGES);
    key.extend(versionstamp.to_be_bytes());
    key
}

/// The changes from a versionstamp on.
fn changes_since(space: Space, versionstamp: u64) -> KeyRange {
    KeyRange {
        start: commit_key(space, versionstamp),
        end: layout::index_prefix(space, TRIMMED),
    }
}

/// The table's own, or else its database's. A mirror has none.
fn changefeed_of(catalog: &Catalog, place: &Place, table: &Table) -> Option<Changefeed> {
    if table.mirror.is_some() {
        return None;
    }
    let of_database = || catalog.database(place)?.definition.changefeed;
    table.definition.changefeed.or_else(of_database)
}

impl Runner<'_> {
    /// After a definition has changed, gives a space to each table that now keeps its changes, and takes it from the others.
    pub(super) fn update_changefeeds(&self, address: &Address, old: Option<&Entry>, scope: &Scope) -> Result<()> {
        let transaction = self.transaction(scope)?;
        let catalog = transaction.catalog();
        let (place, tables): (Place, Vec<&Arc<Table>>) = match (address.class, old) {
            (Class::Table, _) => {
                let table = catalog.table(&address.place, &address.name);
                (address.place.clone(), table.into_iter().collect())
            }
            (Class::Database, Some(Entry::Database(old))) => {
                let place = Place::new(&address.place.namespace, &address.name);
                let new = catalog.database(&place).and_then(|new| new.definition.changefeed);
                if new.is_some() == old.definition.changefeed.is_some() {
                    return Ok(());
                }
                // Read as a range, so that a table that is defined meanwhile is a conflict.
                drop(transaction.scan(&KeyRange::space(Space::CATALOG), false));
                let tables = catalog.tables(&place).collect();
                (place, tables)
            }
            _ => return Ok(()),
        };
        for table in tables {
            let keeps_changes = changefeed_of(&catalog, &place, table).is_some();
            if keeps_changes != table.changes.is_some() {
                let mut table = Table::clone(table);
                table.changes = keeps_changes.then(Space::generate);
                let address = place.address(Class::Table, table.name());
                transaction.put_entry(&address, Some(&Entry::Table(table.into())))?;
            }
        }
        Ok(())
    }
}
