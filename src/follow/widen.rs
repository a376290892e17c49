//! Gives a mirror the columns that its table has gained, without reading the table again.

use super::shape::Shape;
use super::{Context, mirror};
use crate::catalog::{Place, Table};
use crate::error::Result;
use crate::store::{Draft, KeyRange, Rows};
use crate::value::{Object, Text, Value, cbor, key};

const ROWS_PER_COMMIT: usize = 1000;

/// The rows are updated first and the shape last, so that a crash in between leads to a copy.
pub async fn widen(context: &Context, shape: &Shape, additions: &[(Text, Value)], source: &str) -> Result<()> {
    let mut after = (!additions.is_empty()).then(Vec::new);
    while let Some(start) = after {
        after = context.executor.transact(|draft| fill(draft, &context.place, shape, additions, &start)).await?.0;
        tokio::task::yield_now().await;
    }
    context.executor.transact(|draft| redeclare(draft, &context.place, shape, source)).await.map(drop)
}

/// Fills some rows from `start` on, and gives the key to go on from.
fn fill(
    draft: &Draft,
    place: &Place,
    shape: &Shape,
    additions: &[(Text, Value)],
    start: &[u8],
) -> Result<Option<Vec<u8>>> {
    let Some(table) = mirror::open(draft, place, &shape.table) else { return Ok(None) };
    if start.is_empty()
        && let Some(Value::Object(mut known)) = table.mirror.clone()
    {
        // Half filled, its rows have no shape and are like no other sidecar's.
        known.remove("shape");
        known.insert("lineage", rand::random::<i64>());
        let mut table = Table::clone(&table);
        table.mirror = Some(known.into());
        mirror::save(draft, place, table)?;
    }
    let mut range = KeyRange::space(table.space);
    range.start = range.start.max(start.to_vec());
    let mut weight = 0;
    for (count, entry) in (1..).zip(draft.scan(&range, false)) {
        let (key, bytes) = entry?;
        let before = cbor::load(&bytes)?;
        let after = Object::from([additions, &before].concat());
        weight += after.weight();
        if let Some(id) = before.id().cloned() {
            mirror::write(draft, place, &table, &id, [Some(before), Some(after)])?;
        }
        if count == ROWS_PER_COMMIT || weight > 256 << 10 {
            return Ok(Some(key::after(&key)));
        }
    }
    Ok(None)
}

/// Makes the definition agree with the shape. False if the mirror has been removed.
pub fn redeclare(draft: &Draft, place: &Place, shape: &Shape, source: &str) -> Result<bool> {
    let Some(table) = mirror::open(draft, place, &shape.table) else { return Ok(false) };
    mirror::save(draft, place, mirror::declared(Table::clone(&table), shape, source)?).map(|()| true)
}
