//! Gives a mirror the columns that its table has gained, without reading the table again.

use std::sync::Arc;

use super::shape::Shape;
use super::{Context, mirror, stage};
use crate::catalog::{Index, Place, Table};
use crate::error::Result;
use crate::postgres::Lsn;
use crate::store::{Draft, KeyRange, Rows};
use crate::value::{Text, Value, cbor, key};

const ROWS_PER_COMMIT: usize = 1000;

/// Old rows get the new columns only when the stream is past the ALTER TABLE. Sooner, a row would show
/// a default that its own transaction went on to replace, and a rule could let the wrong user see it.
#[derive(Default)]
pub struct Widening {
    pub position: Lsn,
    /// The new fields, as rows from before them have them.
    pub additions: Vec<(Text, Value)>,
}

/// Until the rows are filled they fit no shape, so a crash leads to a copy, and they are like no other sidecar's.
pub fn begin(draft: &Draft, place: &Place, shape: &Shape) -> Result<()> {
    alter(draft, place, shape, |table| Ok(unfinished(table))).map(drop)
}

fn unfinished(mut table: Table) -> Table {
    if let Some(Value::Object(known)) = &mut table.mirror {
        known.insert("is_widening", true);
        known.insert("lineage", rand::random::<i64>());
    }
    table
}

pub async fn finish(context: &Context, shape: &Shape, additions: &[(Text, Value)], source: &str) -> Result<()> {
    let (executor, store, place) = (&context.executor, context.store(), &context.place);
    // The types come first, so that conditions treat the values rightly as they appear.
    let typed = |table| mirror::declared(table, shape, source).map(unfinished);
    executor.transact(|draft| alter(draft, place, shape, typed)).await?;
    let mut after = Some(Vec::new());
    while let Some(start) = after {
        after = executor
            .transact(|draft| fill(draft, place, shape, additions, &start))
            .await?
            .0;
        tokio::task::yield_now().await;
    }
    let filled = mirror::find(store.tip().definitions(), place, &shape.table);
    let indexes = mirror::missing_link_indexes(&filled, shape);
    for index in &indexes {
        stage::fill_index(store, &filled, index).await?;
    }
    let finished = |mut table: Table| {
        // A migration may have defined one meanwhile.
        let missing = mirror::missing_link_indexes(&table, shape);
        let is_missing = |index: &&Index| missing.iter().any(|other| other.definition == index.definition);
        table.indexes.extend(indexes.iter().filter(is_missing).cloned());
        mirror::declared(table, shape, source)
    };
    executor.transact(|draft| alter(draft, place, shape, finished)).await?;
    stage::sweep(store)
}

/// Fills some rows from `start` on, and gives the key to go on from.
fn fill(
    draft: &Draft,
    place: &Place,
    shape: &Shape,
    additions: &[(Text, Value)],
    start: &[u8],
) -> Result<Option<Vec<u8>>> {
    let Some(table) = mirror::open(draft, place, &shape.table) else {
        return Ok(None);
    };
    let mut range = KeyRange::space(table.space);
    range.start = range.start.max(start.to_vec());
    let mut weight = 0;
    for (count, entry) in (1..).zip(draft.scan(&range, false)) {
        let (key, bytes) = entry?;
        let before = cbor::load(&bytes)?;
        if let Some(id) = before.id().cloned() {
            let after = shape.row(&id, [additions, &before].concat());
            weight += after.weight();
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
    alter(draft, place, shape, |table| mirror::declared(table, shape, source))
}

fn alter(draft: &Draft, place: &Place, shape: &Shape, change: impl Fn(Table) -> Result<Table>) -> Result<bool> {
    let Some(table) = mirror::open(draft, place, &shape.table) else {
        return Ok(false);
    };
    mirror::save(draft, place, change(Arc::unwrap_or_clone(table))?).map(|()| true)
}
