//! Copies tables, as of a new slot's starting point, into spaces that nobody reads yet.

use std::time::{Duration, Instant};

use super::settings::Wanted;
use super::shape::Shape;
use super::survey::Survey;
use super::types::Mapper;
use super::{Context, mirror};
use crate::catalog::{Entry, Place, Space, Table};
use crate::error::{Error, Result, bail};
use crate::execute::index;
use crate::postgres::{Connection, Lsn, Reader, identifier};
use crate::query::syntax::DefineIndex;
use crate::store::{Draft, Rows, Store, layout};
use crate::value::{Object, RecordId, cbor};

/// The note that lists the spaces being filled, so that a crash leaves none behind.
const STAGED: &str = "follow/staged";
const BATCH: usize = 1 << 20;
const BETWEEN_REPORTS: Duration = Duration::from_secs(5);

/// A table's rows as of `position`, waiting for the other tables to get there.
pub struct Copy {
    pub position: Lsn,
    pub shape: Shape,
    pub suspect: bool,
    table: Table,
    /// Those of the migrations, when it began.
    indexes: Vec<DefineIndex>,
}

/// Makes the slot, and copies the tables at these places in the settings.
pub async fn take(
    context: &Context,
    connection: &mut Connection,
    slot: &str,
    is_temporary: bool,
    places: &[usize],
) -> Result<Vec<Copy>> {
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
        let indexes = mirror::own_indexes(&defined);
        let table = mirror::with_link_indexes(mirror::emptied(defined), &shape);
        let mut copy = Copy { position, shape, suspect: false, table, indexes };
        copy.fill(context, connection, &settings.tables[*at]).await?;
        copies.push(copy);
    }
    connection.query("COMMIT").await.map(|_| copies)
}

/// Deletes what was copied and never put to use.
pub fn sweep(store: &Store) -> Result<()> {
    let Some(staged) = store.note(STAGED)? else { return Ok(()) };
    let catalog = store.tip().catalog();
    let named: Vec<Space> =
        catalog.within(&Place::ROOT).iter().filter_map(|address| catalog.at(address)).flat_map(Entry::spaces).collect();
    let spaces = staged.as_chunks().0.iter().map(|space| Space(u64::from_be_bytes(*space)));
    spaces.filter(|space| !named.contains(space)).try_for_each(|space| store.discard(space))?;
    store.set_note(STAGED, None)
}

impl Copy {
    async fn fill(&mut self, context: &Context, connection: &mut Connection, wanted: &Wanted) -> Result<()> {
        let (store, shape, table) = (context.store(), &self.shape, &mut self.table);
        let mut staged = store.note(STAGED)?.unwrap_or_default();
        staged.extend(
            table.indexes.iter().map(|index| index.space).chain([table.space]).flat_map(|space| space.0.to_be_bytes()),
        );
        store.set_note(STAGED, Some(&staged))?;

        let expected: f64 =
            connection.json(&format!("SELECT reltuples FROM pg_class WHERE oid = {}", shape.oid)).await?;
        let columns: Vec<String> = shape.columns.iter().map(|column| identifier(&column.name)).collect();
        let (only, filter) =
            (if shape.is_partitioned { "" } else { "ONLY" }, shape.filter.as_deref().unwrap_or("true"));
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
            batch.push((layout::row_key(table.space, &id), encoded));
            table.indexes.retain(|index| {
                let added = index::entries(index, &id, &row).map(|entries| batch.extend(entries));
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
        self.suspect = mapper.suspect;
        tracing::info!(table = %wanted, rows, seconds = started.elapsed().as_secs_f32(), "copied");
        Ok(())
    }

    /// Puts the copy in the table's place. False if an index was defined or removed meanwhile.
    pub fn switch(&self, draft: &Draft, place: &Place, source: &str) -> Result<bool> {
        mirror::open(draft, place, &self.shape.table);
        let mut table = mirror::find(&draft.catalog(), place, &self.shape.table);
        if mirror::own_indexes(&table) != self.indexes {
            return Ok(false);
        }
        (table.space, table.indexes) = (self.table.space, self.table.indexes.clone());
        mirror::save(draft, place, mirror::declared(table, &self.shape, source)?).map(|()| true)
    }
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
