//! The whole database as of one commit.
//!
//! A recent commit has a RocksDB snapshot of its own. An older one is read from a later snapshot:
//! a key's first history entry after the commit holds its value then, and with no such entry it has
//! not changed. That costs one more seek, however long ago the commit was. A large row also takes
//! the steps that `large_rows` describes.

use std::sync::Arc;

use rocksdb::DBRawIterator;

use super::commit::{CommitHeader, Event};
use super::disk::{Disk, Family, Snapshot};
use super::large_rows::earlier_value;
use super::layout::{self, Key, KeyRange, Versionstamp};
use super::merge::{Entries, Overlay, overlaid};
use super::scan::Scan;
use crate::catalog::{Address, Catalog, Space};
use crate::error::Result;
use crate::value::{Object, RecordId, cbor, key};

/// Something to read from: a view, or a transaction.
pub trait Rows {
    fn catalog(&self) -> Arc<Catalog>;
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;
    fn scan(&self, range: &KeyRange, reverse: bool) -> Entries<'_>;

    fn row(&self, space: Space, id: &RecordId) -> Result<Option<Object>> {
        self.row_with_key(&layout::row_key(space, id))
    }

    fn row_with_key(&self, key: &[u8]) -> Result<Option<Object>> {
        decoded(self.get(key)?)
    }
}

fn decoded(row: Option<Vec<u8>>) -> Result<Option<Object>> {
    row.map(|bytes| cbor::load(&bytes)).transpose()
}

#[derive(Clone)]
pub struct View(Arc<Parts>);

struct Parts {
    snapshot: Arc<Snapshot>,
    versionstamp: Versionstamp,
    header: CommitHeader,
    catalog: Arc<Catalog>,
}

impl View {
    pub(super) fn new(
        snapshot: Arc<Snapshot>,
        versionstamp: Versionstamp,
        header: CommitHeader,
        catalog: Arc<Catalog>,
    ) -> Self {
        Self(Arc::new(Parts {
            snapshot,
            versionstamp,
            header,
            catalog,
        }))
    }

    pub(super) fn of_head(disk: &Arc<Disk>) -> Result<Self> {
        Self::loaded(Snapshot::take(disk, disk.opened_at).into(), disk.opened_at)
    }

    /// The state at an earlier commit.
    pub(super) fn rewound(&self, versionstamp: Versionstamp) -> Result<Self> {
        let Parts { snapshot, catalog, .. } = &*self.0;
        snapshot.disk.check_history(versionstamp)?;
        if snapshot.disk.has_changed(Space::CATALOG, versionstamp) {
            return Self::loaded(snapshot.clone(), versionstamp);
        }
        Ok(Self::new(
            snapshot.clone(),
            versionstamp,
            snapshot.disk.header(versionstamp)?,
            catalog.clone(),
        ))
    }

    fn loaded(snapshot: Arc<Snapshot>, versionstamp: Versionstamp) -> Result<Self> {
        let header = snapshot.disk.header(versionstamp)?;
        let bare = Self::new(snapshot.clone(), versionstamp, header, Arc::default());
        let rows = bare
            .scan(&KeyRange::space(Space::CATALOG), false)
            .map(|entry| Ok(entry?.1));
        let catalog = snapshot.disk.catalogs.parsed(rows.collect::<Result<_>>()?)?;
        Ok(Self::new(snapshot, versionstamp, header, catalog))
    }

    /// This view's catalog after a commit with these events.
    pub(super) fn catalog_after(&self, events: &[Event]) -> Result<Arc<Catalog>> {
        let mut catalog = self.0.catalog.clone();
        for event in events.iter().filter(|event| event.space == Space::CATALOG) {
            if let Some((before, after)) = event.net_change()
                && let Some(row) = after.or(before)
            {
                Arc::make_mut(&mut catalog).apply(&Address::of(row)?, after)?;
            }
        }
        Ok(catalog)
    }

    pub(super) fn snapshot(&self) -> &Arc<Snapshot> {
        &self.0.snapshot
    }

    pub fn versionstamp(&self) -> Versionstamp {
        self.0.versionstamp
    }

    /// The header of the commit that this is the state after.
    pub fn header(&self) -> &CommitHeader {
        &self.0.header
    }

    pub fn definitions(&self) -> &Arc<Catalog> {
        &self.0.catalog
    }

    /// Every space that can be read.
    pub fn spaces(&self) -> Vec<Space> {
        let mut spaces = vec![
            Space::CATALOG,
            Space::MIGRATIONS,
            Space::STAMPS,
            Space::CHANGEFEED_CLOCK,
            Space::WRITE_KEYS,
        ];
        spaces.extend(self.definitions().spaces());
        spaces
    }

    /// Whether a space may have been written to after this view's commit.
    pub fn is_outdated(&self, space: Space) -> bool {
        self.0.snapshot.disk.has_changed(space, self.0.versionstamp)
    }

    /// The history of a range, unless the snapshot alone is right for it.
    fn history(&self, range: impl FnOnce() -> KeyRange, key: &[u8]) -> Result<Option<DBRawIterator<'_>>> {
        let Parts {
            snapshot, versionstamp, ..
        } = &*self.0;
        if snapshot.versionstamp == *versionstamp {
            return Ok(None);
        }
        let mut history = None;
        if self.is_outdated(layout::space_of(key)) {
            history = Some(snapshot.iterator(Family::History, &range()));
        }
        snapshot.disk.check_history(*versionstamp)?;
        Ok(history)
    }

    /// A later snapshot does not keep a table that was removed before it. Its rows go once the floor has passed the
    /// removal, so a view that reads from such a snapshot asks this *after* each read.
    fn check_still_kept(&self) -> Result<()> {
        if self.0.snapshot.versionstamp == self.versionstamp() {
            return Ok(());
        }
        self.0.snapshot.disk.check_history(self.versionstamp())
    }

    fn checked<'a>(&'a self, mut entries: Entries<'a>) -> Entries<'a> {
        if self.0.snapshot.versionstamp == self.versionstamp() {
            return entries;
        }
        let mut has_failed = false;
        Box::new(std::iter::from_fn(move || {
            if has_failed {
                return None;
            }
            let entry = entries.next();
            let checked = self.check_still_kept();
            has_failed = checked.is_err();
            checked.err().map(Err).or(entry)
        }))
    }
}

impl Rows for View {
    fn catalog(&self) -> Arc<Catalog> {
        self.0.catalog.clone()
    }

    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let later = || KeyRange {
            start: layout::history_key(key, self.versionstamp() + 1),
            end: key::after(key),
        };
        if let Some(mut history) = self.history(later, key)? {
            history.seek_to_first();
            history.status()?;
            if history.valid() {
                return earlier_value(&mut history, key, &self.0.snapshot);
            }
        }
        let value = self.0.snapshot.get(key)?;
        self.check_still_kept()?;
        Ok(value)
    }

    fn row_with_key(&self, key: &[u8]) -> Result<Option<Object>> {
        let cache = &self.0.snapshot.disk.rows;
        cache.get_or_read(key, self.versionstamp(), || decoded(self.get(key)?))
    }

    fn scan(&self, range: &KeyRange, reverse: bool) -> Entries<'_> {
        if range.is_empty() {
            return Box::new(std::iter::empty());
        }
        let present = Box::new(Scan::new(&self.0.snapshot, range, reverse));
        let entries = match self.history(|| range.clone(), &range.start) {
            Ok(None) => present,
            Ok(Some(history)) => overlaid(
                present,
                earlier_values(history, &self.0.snapshot, self.versionstamp(), reverse),
                reverse,
            ),
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        self.checked(entries)
    }
}

/// For each key with any history, its value at `versionstamp`.
fn earlier_values<'a>(
    mut history: DBRawIterator<'a>,
    snapshot: &'a Snapshot,
    versionstamp: Versionstamp,
    reverse: bool,
) -> impl Iterator<Item = Result<(Key, Overlay)>> {
    if reverse {
        history.seek_to_last()
    } else {
        history.seek_to_first()
    }
    std::iter::from_fn(move || {
        let Some(entry) = history.key() else {
            return history.status().err().map(|error| Err(error.into()));
        };
        let key = layout::split_history_key(entry).0.to_vec();
        history.seek(layout::history_key(&key, versionstamp + 1));
        let has_changed = history
            .key()
            .is_some_and(|entry| layout::split_history_key(entry).0 == key);
        let overlay = if has_changed {
            match earlier_value(&mut history, &key, snapshot) {
                Ok(before) => before.map_or(Overlay::Absent, Overlay::Value),
                Err(error) => return Some(Err(error)),
            }
        } else {
            Overlay::Same
        };
        if let Err(error) = history.status() {
            return Some(Err(error.into()));
        }
        if reverse {
            history.seek_for_prev(&key);
        } else if !matches!(overlay, Overlay::Same) {
            history.seek(key::after(&key));
        }
        Some(Ok((key, overlay)))
    })
}
