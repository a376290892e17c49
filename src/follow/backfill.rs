//! Gives a mirror the columns that its table has gained, without reading the table again.

use std::sync::Arc;

use super::context::Context;
use super::field::{self, Field};
use super::mapping::TableMapping;
use super::{mirror, stage};
use crate::catalog::{Place, Table};
use crate::error::Result;
use crate::execute::views;
use crate::postgres::Lsn;
use crate::store::{KeyRange, Rows, Transaction};
use crate::value::{Value, cbor, key};

const ROWS_PER_COMMIT: usize = 1000;

/// Old rows get the new columns only when the stream is past the ALTER TABLE. Sooner, a row would show
/// a default that its own transaction went on to replace, and a rule could let the wrong user see it.
pub struct Backfill {
    pub position: Lsn,
    /// The highest column number from before.
    pub last_old_column: i16,
    /// The new fields, as rows from before them have them.
    pub additions: Vec<Field>,
}

/// Until the rows are filled they fit no mapping, so a crash leads to a copy, and they are like no other sidecar's.
pub fn begin(transaction: &Transaction, place: &Place, mapping: &TableMapping) -> Result<()> {
    alter(transaction, place, mapping, |table| Ok(unfinished(table))).map(drop)
}

fn unfinished(mut table: Table) -> Table {
    if let Some(Value::Object(known)) = &mut table.mirror {
        known.insert("is_widening", true);
        known.insert("lineage", rand::random::<i64>());
    }
    table
}

pub async fn finish(context: &Context, mapping: &TableMapping, additions: &[Field], source: &str) -> Result<()> {
    let executor = &context.executor;
    let place = &context.place;
    // The types come first, so that conditions treat the values rightly as they appear.
    let typed = |table| mirror::declared(table, mapping, source).map(unfinished);
    executor
        .transact(|transaction| alter(transaction, place, mapping, typed))
        .await?;
    let load_batch = |writes| stage::load_view_batch(context.store(), writes);
    let mut next = Some(Vec::new());
    while let Some(start) = next {
        let fill_some = |transaction: &Transaction| {
            let next = fill(transaction, place, mapping, additions, &start)?;
            views::follow(transaction, place, &executor.settings, &[], Some(&load_batch)).map(|()| next)
        };
        (next, _) = executor.transact(fill_some).await?;
        tokio::task::yield_now().await;
    }
    stage::drop_unused(context.store())?;
    executor
        .transact(|transaction| redeclare(transaction, place, mapping, source))
        .await
        .map(drop)
}

/// Fills some rows from `start` on, and gives the key to go on from.
fn fill(
    transaction: &Transaction,
    place: &Place,
    mapping: &TableMapping,
    additions: &[Field],
    start: &[u8],
) -> Result<Option<Vec<u8>>> {
    let Some(table) = mirror::open(transaction, place, &mapping.table) else {
        return Ok(None);
    };
    // It keeps to a size of its own, and a row may be larger than the limit.
    transaction.lift_limit();
    let mut range = KeyRange::space(table.space);
    range.start = range.start.max(start.to_vec());
    let mut weight = 0;
    for (count, entry) in (1..).zip(transaction.scan(&range, false)) {
        let (key, bytes) = entry?;
        let before = cbor::load(&bytes)?;
        if let Some(id) = before.id().cloned() {
            let after = mapping.row(&id, additions.iter().cloned().chain(field::all_of(&before)));
            weight += after.weight();
            mirror::write(transaction, place, &table, &id, Some(before), Some(after))?;
        }
        if count == ROWS_PER_COMMIT || weight > 256 << 10 {
            return Ok(Some(key::after(&key)));
        }
    }
    Ok(None)
}

/// Makes the definition agree with the mapping. False if the mirror has been removed.
pub fn redeclare(transaction: &Transaction, place: &Place, mapping: &TableMapping, source: &str) -> Result<bool> {
    alter(transaction, place, mapping, |table| {
        mirror::declared(table, mapping, source)
    })
}

fn alter(
    transaction: &Transaction,
    place: &Place,
    mapping: &TableMapping,
    change: impl Fn(Table) -> Result<Table>,
) -> Result<bool> {
    let Some(table) = mirror::open(transaction, place, &mapping.table) else {
        return Ok(false);
    };
    let changed = change(Arc::unwrap_or_clone(table))?;
    mirror::save(transaction, place, changed)?;
    Ok(true)
}
