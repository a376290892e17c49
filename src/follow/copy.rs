//! Copies tables, as of a new slot's starting point, into spaces that nobody reads yet.

use std::time::{Duration, Instant};

use super::settings::Wanted;
use super::shape::Shape;
use super::stage::{self, BATCH, Staged, spaces};
use super::survey::Survey;
use super::types::Mapper;
use super::{Context, mirror};
use crate::error::{Error, Result, bail};
use crate::execute::index;
use crate::postgres::{Connection, Reader, identifier};
use crate::store::layout;
use crate::value::{Object, RecordId, cbor};

const BETWEEN_REPORTS: Duration = Duration::from_secs(5);

/// Makes the slot, and copies the tables at these places in the settings.
pub async fn take(
    context: &Context,
    connection: &mut Connection,
    slot: &str,
    is_temporary: bool,
    places: &[usize],
) -> Result<Vec<(Shape, Staged)>> {
    let settings = &context.settings;
    tracing::info!(slot, "making a replication slot, which waits for the write transactions that are open");
    connection.query("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ").await?;
    let lifetime = if is_temporary { "TEMPORARY" } else { "" };
    let create = format!("CREATE_REPLICATION_SLOT {} {lifetime} LOGICAL pgoutput (SNAPSHOT 'use')", identifier(slot));
    let position = connection.value(&create, 1).await?.parse()?;
    // Reading takes the lock that keeps a rewrite out. LOCK TABLE would need a right to every column.
    for at in places {
        connection.query(&format!("SELECT FROM {} LIMIT 0", settings.tables[*at].sql())).await?;
    }
    let survey = Survey::take(connection, settings).await?;
    if places.iter().any(|at| survey.tables[*at].as_ref().is_some_and(|table| table.is_rewritten)) {
        bail!("A table was rewritten as its copy began, so the copy starts over");
    }
    let (shapes, mut copies) = (Shape::all(&survey, settings)?, Vec::new());
    for at in places {
        let shape = shapes[*at].clone();
        let defined = mirror::find(context.store().tip().definitions(), &context.place, &shape.table);
        let mut staged = Staged::empty(defined, position);
        staged.table = mirror::with_link_indexes(staged.table, &shape);
        fill(&mut staged, &shape, context, connection, &settings.tables[*at]).await?;
        staged.copied = Some(shape.clone());
        copies.push((shape, staged));
    }
    connection.query("COMMIT").await.map(|_| copies)
}

async fn fill(
    staged: &mut Staged,
    shape: &Shape,
    context: &Context,
    connection: &mut Connection,
    wanted: &Wanted,
) -> Result<()> {
    let (store, table) = (context.store(), &mut staged.table);
    stage::reserve(store, spaces(table))?;
    let expected: f64 = connection.json(&format!("SELECT reltuples FROM pg_class WHERE oid = {}", shape.oid)).await?;
    let columns: Vec<String> = shape.columns.iter().map(|column| identifier(&column.name)).collect();
    let (only, filter) = (if shape.is_partitioned { "" } else { "ONLY" }, shape.filter.as_deref().unwrap_or("true"));
    connection.start(&format!("SELECT {} FROM {only} {} WHERE {filter}", columns.join(", "), wanted.sql())).await?;
    let (mut mapper, mut batch, mut bytes) = (context.mapper(), Vec::new(), 0);
    let (started, mut reported, mut rows) = (Instant::now(), Instant::now(), 0u64);
    while let Some(values) = connection.row().await? {
        let mut values = Reader(&values);
        let texts: Vec<Option<&str>> = shape.columns.iter().map(|_| values.value()).collect::<Result<_>>()?;
        let (id, row) = mapped(shape, &texts, &mut mapper)?;
        let mut encoded = Vec::with_capacity(row.weight());
        cbor::store(&row, &mut encoded);
        (rows, bytes) = (rows + 1, bytes + row.weight());
        batch.push((layout::row_key(table.space, &id), Some(encoded)));
        table.indexes.retain(|index| {
                let added = index::entries(index, &id, &row).map(|entries| batch.extend(entries.into_iter().map(|(key, id)| (key, Some(id)))));
                added.inspect_err(|error| tracing::error!(table = %wanted, %error, "removed an index that cannot hold a mirrored row")).is_ok()
            });
        if bytes >= BATCH {
            bytes = 0;
            store.load(batch.drain(..))?;
            if reported.elapsed() >= BETWEEN_REPORTS {
                reported = Instant::now();
                tracing::info!(table = %wanted, rows, of_about = (expected as u64).max(rows), "copying");
            }
            tokio::task::yield_now().await;
        }
    }
    store.load(batch)?;
    context.shared.instruments.copies.inc();
    staged.suspect = mapper.suspect;
    tracing::info!(table = %wanted, rows, seconds = started.elapsed().as_secs_f32(), "copied");
    Ok(())
}

fn mapped(shape: &Shape, texts: &[Option<&str>], mapper: &mut Mapper) -> Result<(RecordId, Object)> {
    let id = shape
        .id(|at| texts[at], mapper)
        .ok_or_else(|| Error::invalid(format_args!("A row of '{}' has NULL in its key", shape.table)))?;
    let columns = shape.columns.iter().zip(texts).filter(|(column, _)| column.field != "id");
    let row =
        shape.row(&id, columns.map(|(column, text)| (column.field.clone(), column.value(*text, mapper))).collect());
    Ok((id, row))
}
