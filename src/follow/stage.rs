//! A table's next rows, gathered on disk in spaces that nobody reads until one commit puts them in its place.
//! That is how a copy, a TRUNCATE and a transaction too large for memory arrive.

use tokio::task::yield_now;

use super::context::Context;
use super::generated::Generator;
use super::mapping::TableMapping;
use super::mirror::{self, Edit};
use crate::catalog::{Index, Place, Space, Table};
use crate::error::Result;
use crate::execute::index;
use crate::postgres::Lsn;
use crate::query::syntax::DefineIndex;
use crate::store::{Key, KeyRange, Rows, Store, Transaction, layout};
use crate::value::cbor;

/// The bytes written at once.
pub const BATCH: usize = 1 << 20;

/// A list of the spaces being filled, so that a crash leaves none behind. It is the metadata key that has it.
#[derive(Clone, Copy)]
pub struct Ledger(&'static str);

impl Ledger {
    /// Those for the session's next commit.
    pub const SESSION: Self = Self("follow/staged");
    /// Those of a copy beside the stream, which outlast commits.
    pub const BACKGROUND: Self = Self("follow/copying");
}

pub struct StagingTable {
    /// It holds every transaction before this, and must wait until the other tables do too.
    pub position: Lsn,
    pub table: Table,
    /// The mapping of the rows, if they were copied from PostgreSQL. Otherwise they have the mirror's.
    pub copied: Option<TableMapping>,
    pub suspect: bool,
    /// The rows that it replaces, and so their events, have a column that the role may no longer read.
    pub drops_revoked: bool,
    pub ledger: Ledger,
    /// Those of the migrations, when it began.
    indexes: Vec<DefineIndex>,
}

impl StagingTable {
    pub fn empty(defined: Table, position: Lsn) -> Self {
        let indexes = mirror::own_indexes(&defined);
        Self {
            position,
            table: mirror::emptied(defined),
            copied: None,
            suspect: false,
            drops_revoked: false,
            ledger: Ledger::SESSION,
            indexes,
        }
    }

    /// Starts from the rows that the mirror has.
    pub async fn of_mirror(context: &Context, mapping: &TableMapping, position: Lsn) -> Result<Self> {
        let store = context.store();
        let view = context.store().tip();
        let defined = mirror::find(view.definitions(), &context.place, &mapping.table);
        let staged = Self::empty(defined.clone(), position);
        reserve(store, staged.ledger, spaces(&staged.table))?;
        for (from, to) in spaces(&defined).zip(spaces(&staged.table)) {
            let moved = |(key, value)| (layout::moved(key, to), value);
            load(
                store,
                view.scan(&KeyRange::space(from), false).map(|entry| entry.map(moved)),
            )
            .await?;
        }
        Ok(staged)
    }

    /// False if it lacks a row to change, or the table was redefined here.
    pub async fn apply(
        &mut self,
        context: &Context,
        mapping: &TableMapping,
        generator: &Generator,
        edits: &[Edit],
    ) -> Result<bool> {
        let store = context.store();
        let place = &context.place;
        let mut edits = edits.iter().peekable();
        reserve(store, self.ledger, spaces(&self.table))?;
        while edits.peek().is_some() {
            // The transaction is never committed: it works out what to write, as it would for a small transaction.
            let transaction = Transaction::new(store.tip_with_loaded(), usize::MAX);
            if !self.swap_in(&transaction, place, "")? {
                return Ok(false);
            }
            let full = transaction.bytes() + BATCH;
            while transaction.bytes() < full
                && let Some(edit) = edits.next()
            {
                if !edit.apply(&transaction, context, mapping, generator)? {
                    return Ok(false);
                }
            }
            self.table.indexes = mirror::find(&transaction.catalog(), place, &mapping.table).indexes;
            let writes = transaction
                .finish()
                .changes
                .writes
                .into_iter()
                .map(|write| (write.key, write.after));
            store.load(writes.filter(|(key, _)| layout::space_of(key) != Space::CATALOG))?;
            yield_now().await;
        }
        Ok(true)
    }

    /// Puts it in the table's place. False if an index was defined or removed meanwhile.
    pub fn swap_in(&self, transaction: &Transaction, place: &Place, source: &str) -> Result<bool> {
        let is_defined = mirror::open(transaction, place, self.table.name()).is_some();
        let mut table = mirror::find(&transaction.catalog(), place, self.table.name());
        if mirror::own_indexes(&table) != self.indexes {
            return Ok(false);
        }
        table.space = self.table.space;
        table.indexes = self.table.indexes.clone();
        if let Some(mapping) = &self.copied {
            table = mirror::declared(table, mapping, source)?;
        } else if !is_defined || self.table.mirror.is_none() {
            return Ok(false);
        }
        mirror::save(transaction, place, table)?;
        Ok(true)
    }
}

/// Fills an index that the table does not name yet. Only the follower writes to a mirror, so it stays true.
pub async fn fill_index(store: &Store, table: &Table, index: &Index) -> Result<()> {
    reserve(store, Ledger::SESSION, [index.space])?;
    let view = store.tip();
    let entries = |(_, bytes): (Key, Vec<u8>)| {
        let row = cbor::load(&bytes)?;
        row.id().map_or(Ok(Vec::new()), |id| index::entries(index, id, &row))
    };
    let entries = view
        .scan(&KeyRange::space(table.space), false)
        .flat_map(|row| match row.and_then(entries) {
            Ok(entries) => entries.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        });
    load(store, entries).await
}

async fn load(store: &Store, entries: impl Iterator<Item = Result<(Key, Vec<u8>)>>) -> Result<()> {
    let mut batch = Vec::new();
    let mut bytes = 0;
    for entry in entries {
        let (key, value) = entry?;
        bytes += key.len() + value.len();
        batch.push((key, Some(value)));
        if bytes >= BATCH {
            bytes = 0;
            store.load(batch.drain(..))?;
            yield_now().await;
        }
    }
    store.load(batch)
}

/// Loads a part of a view that is being worked out afresh. [`drop_unused`] deletes what its commit does not use.
pub fn load_view_batch(store: &Store, writes: Vec<(Key, Option<Vec<u8>>)>) -> Result<()> {
    let mut spaces: Vec<Space> = writes.iter().map(|(key, _)| layout::space_of(key)).collect();
    spaces.dedup();
    reserve(store, Ledger::SESSION, spaces)?;
    store.load(writes)
}

pub fn spaces(table: &Table) -> impl Iterator<Item = Space> {
    table.indexes.iter().map(|index| index.space).chain([table.space])
}

fn reserved(store: &Store, ledger: Ledger) -> Result<Vec<Space>> {
    let metadata = store.metadata(ledger.0)?.unwrap_or_default();
    Ok(metadata
        .as_chunks()
        .0
        .iter()
        .map(|space| Space(u64::from_be_bytes(*space)))
        .collect())
}

/// Comes before the first write to a space.
pub fn reserve(store: &Store, ledger: Ledger, spaces: impl IntoIterator<Item = Space>) -> Result<()> {
    let known = reserved(store, ledger)?;
    let new: Vec<Space> = spaces.into_iter().filter(|space| !known.contains(space)).collect();
    if new.is_empty() {
        return Ok(());
    }
    let bytes: Vec<u8> = new
        .iter()
        .chain(&known)
        .flat_map(|space| space.0.to_be_bytes())
        .collect();
    store.set_metadata(ledger.0, Some(&bytes))
}

/// Gives the session the spaces of a background copy that has ended.
pub fn take_over(store: &Store) -> Result<()> {
    let spaces = reserved(store, Ledger::BACKGROUND)?;
    if spaces.is_empty() {
        return Ok(());
    }
    reserve(store, Ledger::SESSION, spaces)?;
    store.set_metadata(Ledger::BACKGROUND.0, None)
}

/// Deletes what was staged and never put to use.
pub fn drop_unused(store: &Store) -> Result<()> {
    let reserved = reserved(store, Ledger::SESSION)?;
    let catalog = store.tip().catalog();
    if reserved.is_empty() {
        return Ok(());
    }
    let named = catalog.spaces();
    for space in reserved {
        if !named.contains(&space) {
            store.discard(space)?;
        }
    }
    store.set_metadata(Ledger::SESSION.0, None)
}
