//! Writes a commit: its rows, its events and the history of its keys, in one batch.

use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use rocksdb::WriteBatch;
use rocksdb::perf::{PerfStatsLevel, set_perf_stats};

use super::commit::{Changes, Commit, CommitHeader, floor_record};
use super::disk::{Disk, Family, Snapshot, put_or_delete};
use super::handle::Store;
use super::large_rows;
use super::layout::{self, Key, Versionstamp};
use super::ring::AppliedCommit;
use super::view::View;
use crate::catalog::{Address, Catalog, Entry, Space};
use crate::clock;
use crate::error::Result;

impl Store {
    /// Makes `changes` the next commit. It is durable once [`Store::wait_durable`] says so.
    pub fn append(&self, mut changes: Changes) -> Result<Versionstamp> {
        let writing = self.writing.lock();
        let tip = self.head.tip_for_append()?;
        let versionstamp = tip.versionstamp() + 1;
        let catalog = tip.catalog_after(&changes.events)?;
        if self.disk.is_capturing() {
            large_rows::shrink(&mut changes, &self.disk)?;
        }
        let mut header = header_after(tip.header(), &changes);
        let size = (header.offset - tip.header().offset) as usize;
        let retired = changes.retired_spaces(tip.definitions(), &catalog)?;
        if !retired.is_empty() {
            header.offset += self.swapped_in_bytes(&changes, tip.definitions(), &catalog)?;
        }
        if !Arc::ptr_eq(tip.definitions(), &catalog) && self.has_loaded() {
            let named = catalog.spaces();
            self.loaded.lock().retain(|space, _| !named.contains(space));
        }

        let mut batch = WriteBatch::with_capacity_bytes(256 + 2 * size);
        for write in &changes.writes {
            put_or_delete(&mut batch, &write.key, write.after.as_deref());
        }
        if self.disk.is_capturing() {
            add_events(&mut batch, &self.disk, versionstamp, &header, &changes);
        } else {
            // With no events kept, the floor is always the last commit.
            batch.put(layout::metadata_key(layout::FLOOR), floor_record(versionstamp, &header));
            self.disk.publish_floor(versionstamp, &header);
        }
        self.disk.reclaimer.note_retired(&retired, &self.disk.db);
        for space in retired {
            batch.put(layout::retired_key(versionstamp, space), []);
        }
        self.disk.mark_changed(&changes.writes, versionstamp);
        // Or RocksDB would count each comparison of keys. The setting is the thread's own.
        set_perf_stats(PerfStatsLevel::Disable);
        self.disk.db.write(batch).map_err(|error| self.head.fail(error))?;
        let puts = changes.writes.iter().filter(|write| write.after.is_some());
        self.disk.gaps.note_puts(puts.map(|write| &write.key[..]));

        let snapshot = Snapshot::take(&self.disk, versionstamp);
        let view = View::new(snapshot.into(), versionstamp, header, catalog);
        let commit = Arc::new(Commit {
            versionstamp,
            header,
            events: changes.events,
            keys: changes.writes.into_iter().map(|write| write.key).collect(),
        });
        let evicted = self.head.push(AppliedCommit::new(commit, view));
        drop(writing);
        drop(evicted);
        Ok(versionstamp)
    }

    /// The size of the spaces that this commit gives to tables: for rows, indexes, a view's state or a changefeed.
    /// It stands for the size of those that they replace, which stay as long as the commit's events do.
    fn swapped_in_bytes(&self, changes: &Changes, before: &Catalog, after: &Catalog) -> Result<u64> {
        let mut new_spaces = AHashSet::new();
        for event in &changes.events {
            if event.space == Space::CATALOG
                && let Some(row) = &event.after
            {
                let address = Address::of(row)?;
                let had = before.at(&address).map(Entry::spaces).unwrap_or_default();
                let has = after.at(&address).map(Entry::spaces).unwrap_or_default();
                new_spaces.extend(has.into_iter().filter(|space| !had.contains(space)));
            }
        }
        let mut loaded = self.loaded.lock();
        let mut size: u64 = new_spaces.iter().filter_map(|space| loaded.remove(space)).sum();
        // A view's last batch is not loaded, but comes with the commit.
        for write in &changes.writes {
            if new_spaces.contains(&layout::space_of(&write.key)) {
                size += write.after.as_ref().map_or(0, Vec::len) as u64;
            }
        }
        Ok(size)
    }

    /// Fills a space that no definition names yet, with no commit, events or history. It is durable
    /// with the next commit. Until one names the space, nobody can read it.
    pub fn load(&self, entries: impl IntoIterator<Item = (Key, Option<Vec<u8>>)>) -> Result<()> {
        let mut batch = WriteBatch::default();
        let mut sizes = AHashMap::<Space, u64>::new();
        let mut keys = Vec::new();
        for (key, value) in entries {
            put_or_delete(&mut batch, &key, value.as_deref());
            let size = key.len() + value.map_or(0, |value| value.len());
            *sizes.entry(layout::space_of(&key)).or_default() += size as u64;
            keys.push(key);
        }
        for (space, size) in sizes {
            *self.loaded.lock().entry(space).or_default() += size;
        }
        self.health()?;
        self.disk.db.write(batch).map_err(|error| self.head.fail(error))?;
        self.disk.gaps.note_puts(keys.iter().map(Vec::as_slice));
        // With the lock, the next commit's snapshot has yet to be taken, and so will have all of this.
        let _writing = self.writing.lock();
        self.disk.rows.note_unknown_writes(self.tip().versionstamp() + 1);
        Ok(())
    }

    /// Whether a space has been loaded that no definition names yet.
    pub fn has_loaded(&self) -> bool {
        !self.loaded.lock().is_empty()
    }

    /// The tip, with what has been loaded since it was appended.
    pub fn tip_with_loaded(&self) -> View {
        let _writing = self.writing.lock();
        let tip = self.tip();
        let snapshot = Snapshot::take(&self.disk, tip.versionstamp());
        View::new(
            snapshot.into(),
            tip.versionstamp(),
            *tip.header(),
            tip.definitions().clone(),
        )
    }
}

fn add_events(
    batch: &mut WriteBatch,
    disk: &Disk,
    versionstamp: Versionstamp,
    header: &CommitHeader,
    changes: &Changes,
) {
    let events = disk.family(Family::Events);
    let mut pieces = changes.pieces.iter().map(Vec::as_slice);
    let first = pieces.next().unwrap_or_default();
    let mut with_header = Vec::with_capacity(32 + first.len());
    header.encode(&mut with_header);
    with_header.extend(first);
    batch.put_cf(events, layout::event_key(versionstamp, 0), with_header);
    for (number, piece) in (1..).zip(pieces) {
        batch.put_cf(events, layout::event_key(versionstamp, number), piece);
    }

    let history = disk.family(Family::History);
    for write in &changes.writes {
        let before = write.before.as_deref().unwrap_or_default();
        batch.put_cf(history, layout::history_key(&write.key, versionstamp), before);
    }
}

fn header_after(last: &CommitHeader, changes: &Changes) -> CommitHeader {
    let mut size = 0;
    for piece in &changes.pieces {
        size += 40 + piece.len();
    }
    for write in &changes.writes {
        size += 8 + write.key.len() + write.before.as_ref().map_or(0, Vec::len);
    }
    let now = || (clock::now().as_nanosecond() as i64).max(last.time + 1);
    CommitHeader {
        time: changes.time.unwrap_or_else(now),
        sequence: changes.source.map_or(last.sequence, |source| source.sequence),
        from_source: changes.source.is_some(),
        suspect: changes.source.is_some_and(|source| source.suspect),
        offset: last.offset + size as u64,
    }
}
