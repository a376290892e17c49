//! Writes a commit: its rows, its events and the history of its keys, in one batch.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use ahash::AHashMap;
use rocksdb::WriteBatch;
use rocksdb::perf::{PerfStatsLevel, set_perf_stats};

use super::disk::{Family, Snapshot};
use super::{AppliedCommit, Changes, Commit, CommitHeader, Key, State, Store, Versionstamp, View, layout};
use crate::catalog::{Address, Catalog, Entry, Space};
use crate::clock;
use crate::error::{Cause, Error, Result};

/// The ring keeps recent commits decoded, each with its snapshot, up to both of these bounds and a
/// quarter of the store's memory.
const RING_COMMITS: usize = 2048;
const RING_WEIGHT: usize = 64 << 20;

/// In eighths of the ring's bounds.
pub(super) enum Fill {
    Full = 8,
    /// Leaves room for the next group, so that its writers need free nothing.
    WithRoom = 7,
    /// Small enough for the processor's cache, so that each commit reuses memory that is warm.
    Lean = 1,
}

impl Store {
    /// Makes `changes` the next commit. It is durable once [`Store::wait_durable`] says so.
    pub fn append(&self, changes: Changes) -> Result<Versionstamp> {
        let writing = self.writing.lock();
        self.health()?;
        let tip = {
            let state = self.state.lock();
            if state.closed {
                return Err(Error::new(
                    Cause::Unavailable,
                    "The server is shutting down. Nothing was written: try again",
                ));
            }
            state.tip.clone()
        };
        let versionstamp = tip.versionstamp() + 1;
        let catalog = tip.catalog_after(&changes.events)?;
        let capturing = self.capturing.load(Ordering::Acquire);
        let mut header = header_after(tip.header(), &changes);
        let mut batch = WriteBatch::with_capacity_bytes(256 + 2 * (header.offset - tip.header().offset) as usize);
        if changes.source.is_some() {
            header.offset += self.swapped_in(&catalog, &changes)?;
        }
        changes
            .writes
            .iter()
            .for_each(|write| set(&mut batch, &write.key, write.after.as_deref()));
        if capturing {
            self.add_events(&mut batch, versionstamp, &header, &changes);
        } else {
            batch.put(
                layout::metadata_key(layout::FLOOR.as_bytes()),
                floor_record(versionstamp, &header),
            );
            self.disk.publish_floor(versionstamp, &header);
        }
        for space in retired(tip.definitions(), &catalog, &changes)? {
            batch.put(
                layout::metadata_key(
                    &[
                        layout::RETIRED.as_bytes(),
                        &versionstamp.to_be_bytes(),
                        &space.0.to_be_bytes(),
                    ]
                    .concat(),
                ),
                [],
            );
        }
        self.disk.changed.write().extend(
            changes
                .writes
                .chunk_by(|a, b| a.key[..8] == b.key[..8])
                .map(|same| (layout::space_of(&same[0].key), versionstamp)),
        );
        // Or RocksDB would count each comparison of keys. The setting is the thread's own.
        set_perf_stats(PerfStatsLevel::Disable);
        self.disk.db.write(batch).map_err(|error| self.fail(&error.into()))?;

        let view = View::new(
            Snapshot::take(&self.disk, versionstamp).into(),
            versionstamp,
            header,
            catalog,
        );
        let keys = changes.writes.into_iter().map(|write| write.key).collect();
        let commit = Arc::new(Commit {
            versionstamp,
            header,
            events: changes.events,
            keys,
        });
        let evicted = self.publish_tip(AppliedCommit {
            weight: commit.weight(),
            commit,
            view,
        });
        drop(writing);
        drop(evicted);
        Ok(versionstamp)
    }

    /// The size of the loaded tables that this commit names. The rows that they replace stay as long as its events do.
    fn swapped_in(&self, catalog: &Catalog, changes: &Changes) -> Result<u64> {
        let (mut loaded, mut size) = (std::mem::take(&mut *self.loaded.lock()), 0);
        let definitions = changes.events.iter().filter(|event| event.space == Space::CATALOG);
        for row in definitions.filter_map(|event| event.after.as_ref()) {
            if let Some(Entry::Table(table)) = catalog.at(&Address::of(row)?) {
                size += loaded.remove(&table.space).unwrap_or(0);
            }
        }
        Ok(size)
    }

    fn add_events(&self, batch: &mut WriteBatch, versionstamp: Versionstamp, header: &CommitHeader, changes: &Changes) {
        let (events, history) = (self.disk.family(Family::Events), self.disk.family(Family::History));
        let (first, rest) = changes
            .pieces
            .split_first()
            .map_or((&[][..], &[][..]), |(first, rest)| (first, rest));
        let mut head = Vec::with_capacity(32 + first.len());
        header.encode(&mut head);
        head.extend(first);
        for (number, piece) in (0..).zip([&head].into_iter().chain(rest)) {
            batch.put_cf(events, layout::event_key(versionstamp, number), piece);
        }
        for write in &changes.writes {
            batch.put_cf(
                history,
                layout::history_key(&write.key, versionstamp),
                write.before.as_deref().unwrap_or_default(),
            );
        }
    }

    /// Gives back what falls out of the ring, to be freed outside the locks.
    fn publish_tip(&self, applied: AppliedCommit) -> Vec<AppliedCommit> {
        let state = &mut *self.state.lock();
        state.tip = applied.view.clone();
        state.ring_weight += applied.weight;
        state.ring.push_back(applied);
        if state.unsynced() >= state.wanted {
            self.appended.notify_one();
        }
        self.evict(state, Fill::Full)
    }

    /// Shrinks the ring to `fill`.
    pub(super) fn evict(&self, state: &mut State, fill: Fill) -> Vec<AppliedCommit> {
        let eighths = fill as usize;
        let (mut evicted, weight) = (Vec::new(), RING_WEIGHT.min(self.options.memory / 4));
        while (state.ring.len() > RING_COMMITS / 8 * eighths
            || state.ring_weight > weight / 8 * eighths.max(Fill::WithRoom as usize))
            && let Some(oldest) = state.ring.pop_front()
        {
            state.ring_weight -= oldest.weight;
            evicted.push(oldest);
        }
        evicted
    }

    /// Fills a space that no definition names yet, with no commit, events or history. It is durable
    /// with the next commit. Until one names the space, nobody can read it.
    pub fn load(&self, entries: impl IntoIterator<Item = (Key, Option<Vec<u8>>)>) -> Result<()> {
        let (mut batch, mut sizes) = (WriteBatch::default(), AHashMap::<Space, u64>::new());
        for (key, value) in entries {
            set(&mut batch, &key, value.as_deref());
            let size = key.len() + value.map_or(0, |value| value.len());
            *sizes.entry(layout::space_of(&key)).or_default() += size as u64;
        }
        sizes
            .into_iter()
            .for_each(|(space, size)| *self.loaded.lock().entry(space).or_default() += size);
        self.health()?;
        self.disk.db.write(batch).map_err(|error| self.fail(&error.into()))
    }

    /// The tip, with what has been loaded since it was appended.
    pub fn tip_with_loaded(&self) -> View {
        let (_writing, tip) = (self.writing.lock(), self.tip());
        let snapshot = Snapshot::take(&self.disk, tip.versionstamp());
        View::new(
            snapshot.into(),
            tip.versionstamp(),
            *tip.header(),
            tip.definitions().clone(),
        )
    }
}

fn set(batch: &mut WriteBatch, key: &[u8], value: Option<&[u8]>) {
    match value {
        Some(value) => batch.put(key, value),
        None => batch.delete(key),
    }
}

fn header_after(last: &CommitHeader, changes: &Changes) -> CommitHeader {
    let history = changes
        .writes
        .iter()
        .map(|write| 8 + write.key.len() + write.before.as_ref().map_or(0, Vec::len));
    let size: usize = changes.pieces.iter().map(|piece| 40 + piece.len()).chain(history).sum();
    CommitHeader {
        time: changes
            .time
            .unwrap_or_else(|| (clock::now().as_nanosecond() as i64).max(last.time + 1)),
        sequence: changes.source.map_or(last.sequence, |(sequence, _)| sequence),
        from_source: changes.source.is_some(),
        suspect: changes.source.is_some_and(|(_, suspect)| suspect),
        offset: last.offset + size as u64,
    }
}

pub(super) fn floor_record(versionstamp: Versionstamp, header: &CommitHeader) -> Vec<u8> {
    let mut metadata = versionstamp.to_be_bytes().to_vec();
    header.encode(&mut metadata);
    metadata
}

/// The spaces that no definition names after this commit, though one did before or during it.
pub(super) fn retired(before: &Catalog, after: &Catalog, changes: &Changes) -> Result<Vec<Space>> {
    let mut retired = Vec::new();
    for event in changes.events.iter().filter(|event| event.space == Space::CATALOG) {
        let Some(row) = &event.before else { continue };
        let address = Address::of(row)?;
        let kept = after.at(&address).map(|entry| entry.spaces()).unwrap_or_default();
        let had = match (&event.version, before.at(&address)) {
            (super::RowVersion::Only, Some(entry)) => entry.spaces(),
            _ => Entry::from_row(row)?.spaces(),
        };
        retired.extend(had.into_iter().filter(|space| !kept.contains(space)));
    }
    Ok(retired)
}
