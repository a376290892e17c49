//! A transaction while it runs: its own writes over a view, and a record of what it has read.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::AHashMap;

use super::commit::{Changes, Event, RowVersion, Write};
use super::layout::{self, Key, KeyRange};
use super::merge::{Entries, Overlay, overlaid};
use super::read_set::ReadSet;
use super::view::{Rows, View};
use crate::catalog::{Address, Catalog, Entry, Space};
use crate::error::{Error, Result};
use crate::value::{Object, RecordId, cbor};

/// What the log is asked to put in order.
pub struct FinishedTransaction {
    pub base: View,
    pub reads: ReadSet,
    pub changes: Changes,
}

impl FinishedTransaction {
    pub fn catalog_after(&self) -> Result<Arc<Catalog>> {
        self.base.catalog_after(&self.changes.events)
    }

    /// The spaces that nothing names once this is committed.
    pub fn retired_spaces(&self) -> Result<Vec<Space>> {
        let after = self.catalog_after()?;
        self.changes.retired_spaces(self.base.definitions(), &after)
    }
}

/// Shared by reference while statements run, since a write's own expressions read from it.
pub struct Transaction {
    base: View,
    max_bytes: Cell<usize>,
    is_read_only: bool,
    /// Drawn at random. Transactions add to different parts of a counter by it, and so seldom conflict.
    pub shard: u8,
    reads: RefCell<ReadSet>,
    state: RefCell<State>,
}

struct State {
    catalog: Arc<Catalog>,
    writes: BTreeMap<Key, Written>,
    events: Vec<Event>,
    /// See [`Transaction::stage`].
    staged: Vec<Space>,
    bytes: usize,
    /// While a statement may be rolled back alone: each key's value before it.
    undo: Option<Vec<(Key, Stored)>>,
}

impl State {
    fn overlay(&self, range: &KeyRange) -> impl DoubleEndedIterator<Item = Result<(Key, Overlay)>> {
        let written = self.writes.range::<Key, _>(&range.start..&range.end);
        written.map(|(key, written)| Ok((key.clone(), written.now.clone().map_or(Overlay::Absent, Overlay::Value))))
    }
}

/// A key's value, if it has one.
type Stored = Option<Vec<u8>>;

struct Written {
    in_base: Stored,
    now: Stored,
}

impl Transaction {
    pub fn new(base: View, max_bytes: usize) -> Self {
        let state = State {
            catalog: base.catalog(),
            writes: BTreeMap::new(),
            events: Vec::new(),
            staged: Vec::new(),
            bytes: 0,
            undo: None,
        };
        Self {
            base,
            max_bytes: max_bytes.into(),
            is_read_only: false,
            shard: rand::random(),
            reads: RefCell::default(),
            state: state.into(),
        }
    }

    pub fn read_only(base: View) -> Self {
        Self {
            is_read_only: true,
            ..Self::new(base, 0)
        }
    }

    pub fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    pub fn base(&self) -> &View {
        &self.base
    }

    /// Rises with every write to a row.
    pub fn revision(&self) -> usize {
        self.state.borrow().events.len()
    }

    /// What counts against `limits.transaction_size`.
    pub fn bytes(&self) -> usize {
        self.state.borrow().bytes
    }

    /// For the server's own last writes, once the statements have been held to the limit.
    pub fn lift_limit(&self) {
        self.max_bytes.set(usize::MAX);
    }

    /// Every write to a row so far.
    pub fn events(&self) -> Ref<'_, [Event]> {
        Ref::map(self.state.borrow(), |state| &state.events[..])
    }

    pub fn has_written(&self, key: &[u8]) -> bool {
        self.state.borrow().writes.contains_key(key)
    }

    /// Gives a new space whose writes need not stay in memory: [`Self::take_staged`] hands them out, to be loaded into
    /// the store. Nobody else knows the space before the commit, so its rows have no events and its reads no conflicts.
    pub fn stage(&self) -> Space {
        let space = Space::generate();
        self.state.borrow_mut().staged.push(space);
        space
    }

    pub fn is_staged(&self, space: Space) -> bool {
        self.state.borrow().staged.contains(&space)
    }

    /// Takes out the writes to all staged spaces.
    pub fn take_staged(&self) -> Vec<(Key, Stored)> {
        let staged = self.state.borrow().staged.clone();
        staged.into_iter().flat_map(|space| self.take_writes(space)).collect()
    }

    /// Takes out the writes to one staged space.
    pub fn take_writes(&self, space: Space) -> Vec<(Key, Stored)> {
        let KeyRange { start, end } = KeyRange::space(space);
        let writes = &mut self.state.borrow_mut().writes;
        let taken = writes.extract_if(start..end, |_, _| true);
        taken.map(|(key, written)| (key, written.now)).collect()
    }

    /// The first entry of a scan. Unlike one, it does not copy all that has been written in the range.
    pub fn first(&self, range: &KeyRange, reverse: bool) -> Result<Option<(Key, Vec<u8>)>> {
        if range.is_empty() {
            return Ok(None);
        }
        let below = self.scan_below(range, reverse);
        let state = self.state.borrow();
        let written = state.overlay(range);
        if reverse {
            overlaid(below, written.rev(), reverse).next().transpose()
        } else {
            overlaid(below, written, reverse).next().transpose()
        }
    }

    /// What lies under the transaction's own writes.
    fn scan_below(&self, range: &KeyRange, reverse: bool) -> Entries<'_> {
        if self.is_staged(layout::space_of(&range.start)) {
            return self.base.snapshot().disk.scan_latest(range, reverse);
        }
        self.reads.borrow_mut().add_range(range);
        self.base.scan(range, reverse)
    }

    /// Notes that the transaction depends on this definition, or on its absence.
    pub fn depend_on(&self, address: Address) {
        self.reads.borrow_mut().add_definition(address);
    }

    /// Counts a write against the limit.
    fn admit(&self, bytes: usize) -> Result<()> {
        if self.is_read_only {
            return Err(Error::invalid(
                "A snapshot cannot be written to. Use `begin` for a transaction",
            ));
        }
        let state = &mut *self.state.borrow_mut();
        state.bytes += bytes + 64;
        if state.bytes > self.max_bytes.get() {
            return Err(Error::limit(
                format_args!(
                    "The transaction writes more than {} bytes. Split it",
                    self.max_bytes.get()
                ),
                "limits.transaction_size",
            ));
        }
        Ok(())
    }

    /// Sets a key. The caller has read it, or knows otherwise that it holds `before`.
    pub fn put(&self, key: Key, before: Option<Vec<u8>>, after: Option<Vec<u8>>) -> Result<()> {
        let size = |value: &Stored| value.as_ref().map_or(0, Vec::len);
        self.admit(key.len() + size(&before) + size(&after))?;
        let state = &mut *self.state.borrow_mut();
        if let Some(undo) = &mut state.undo {
            undo.push((key.clone(), before.clone()));
        }
        let written = state.writes.entry(key).or_insert(Written {
            in_base: before,
            now: None,
        });
        written.now = after;
        Ok(())
    }

    /// Writes a row, with its event. The caller has read `before`.
    pub fn put_row(&self, space: Space, id: RecordId, before: Option<Object>, after: Option<Object>) -> Result<()> {
        let encoded = |row: &Object| {
            let mut bytes = Vec::with_capacity(row.weight());
            cbor::store(row, &mut bytes);
            bytes
        };
        self.put(
            layout::row_key(space, &id),
            before.as_ref().map(encoded),
            after.as_ref().map(encoded),
        )?;
        if self.is_staged(space) {
            return Ok(());
        }
        self.state.borrow_mut().events.push(Event {
            space,
            id,
            before,
            after,
            version: RowVersion::Only,
        });
        Ok(())
    }

    /// Adds the event of a write whose row is not stored.
    pub fn put_dropped(&self, space: Space, id: RecordId, before: Option<Object>, after: Object) -> Result<()> {
        self.admit(before.as_ref().map_or(0, Object::weight) + after.weight())?;
        self.state.borrow_mut().events.push(Event {
            space,
            id,
            before,
            after: Some(after),
            version: RowVersion::Dropped,
        });
        Ok(())
    }

    /// Defines, redefines or removes. What is read back is parsed from the row, as it will be after a restart.
    pub fn put_entry(&self, address: &Address, entry: Option<&Entry>) -> Result<()> {
        let before = self.row(Space::CATALOG, &address.id())?;
        let after = entry.map(|entry| entry.to_row(address));
        if before.as_ref().map(|row| &row[..]) == after.as_ref().map(|row| &row[..]) {
            return Ok(());
        }
        Arc::make_mut(&mut self.state.borrow_mut().catalog)
            .apply(address, after.as_ref())
            .map_err(Error::invalid)?;
        self.put_row(Space::CATALOG, address.id(), before, after)
    }

    /// Runs `statement`, and undoes its writes if it fails. It may hold attempts of its own.
    pub fn attempt<T>(&self, statement: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut state = self.state.borrow_mut();
        let outer = state.undo.replace(Vec::new());
        let catalog = state.catalog.clone();
        let events = state.events.len();
        let bytes = state.bytes;
        drop(state);

        let result = statement();
        let state = &mut *self.state.borrow_mut();
        let undo = std::mem::replace(&mut state.undo, outer).unwrap_or_default();
        if result.is_err() {
            for (key, value) in undo.into_iter().rev() {
                state.writes.entry(key).and_modify(|written| written.now = value);
            }
            state.events.truncate(events);
            state.catalog = catalog;
            state.bytes = bytes;
        } else if let Some(outer) = &mut state.undo {
            outer.extend(undo);
        }
        result
    }

    /// Leaves one event for each row that differs from what it was at the start, and none for the states between.
    pub fn keep_net_changes(&self) {
        let events = &mut self.state.borrow_mut().events;
        mark_versions(events);
        let net = |event: &Event| {
            let (before, after) = match event.space {
                // Each definition that was replaced may have spaces to retire.
                Space::CATALOG => (event.before.as_ref(), event.after.as_ref()),
                _ => event.net_change()?,
            };
            Some(Event {
                space: event.space,
                id: event.id.clone(),
                before: before.cloned(),
                after: after.cloned(),
                version: RowVersion::Only,
            })
        };
        *events = events.iter().filter_map(net).collect();
    }

    pub fn finish(self) -> FinishedTransaction {
        let State { writes, mut events, .. } = self.state.into_inner();
        if events.len() > 1 {
            mark_versions(&mut events);
        }
        let writes = writes
            .into_iter()
            .filter(|(_, written)| written.in_base != written.now)
            .map(|(key, written)| Write {
                key,
                before: written.in_base,
                after: written.now,
            })
            .collect();
        let changes = Changes {
            pieces: Event::encode_all(&events),
            events,
            writes,
            source: None,
            time: None,
        };
        FinishedTransaction {
            base: self.base,
            reads: self.reads.into_inner(),
            changes,
        }
    }
}

/// Where a row was written more than once, marks the last write and those that it supersedes.
fn mark_versions(events: &mut [Event]) {
    let mut latest = AHashMap::with_capacity(events.len());
    for at in 0..events.len() {
        if matches!(events[at].version, RowVersion::Dropped) {
            continue;
        }
        if let Some(earlier) = latest.insert((events[at].space, events[at].id.clone()), at) {
            let origin = match std::mem::replace(&mut events[earlier].version, RowVersion::Superseded) {
                RowVersion::Last(origin) => origin,
                _ => events[earlier].before.clone(),
            };
            events[at].version = RowVersion::Last(origin);
        }
    }
}

impl Rows for Transaction {
    fn catalog(&self) -> Arc<Catalog> {
        self.state.borrow().catalog.clone()
    }

    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        if let Some(written) = self.state.borrow().writes.get(key) {
            return Ok(written.now.clone());
        }
        if self.is_staged(layout::space_of(key)) {
            return Ok(self.base.snapshot().disk.db.get(key)?);
        }
        self.reads.borrow_mut().add_key(key);
        self.base.get(key)
    }

    /// Sees the writes made before the scan starts, so that a statement does not meet its own.
    fn scan(&self, range: &KeyRange, reverse: bool) -> Entries<'_> {
        if range.is_empty() {
            return Box::new(std::iter::empty());
        }
        let mut written: Vec<_> = self.state.borrow().overlay(range).collect();
        if reverse {
            written.reverse();
        }
        overlaid(self.scan_below(range, reverse), written.into_iter(), reverse)
    }
}
