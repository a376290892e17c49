//! The RocksDB handle: its tuning, its snapshots, and what every view of it shares.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use ahash::AHashMap;
use parking_lot::RwLock;
use rocksdb::compaction_filter::Decision;
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, ColumnFamily, DB, DBCompressionType, DBRawIterator, ReadOptions,
    WriteBatch,
};

use super::catalogs::CatalogCache;
use super::commit::{CommitHeader, Write, decode_floor_record};
use super::folder;
use super::gaps::{Gaps, Sequence};
use super::layout::{self, KeyRange, Versionstamp};
use super::merge::Entries;
use super::reclaim::Reclaimer;
use super::row_cache::RowCache;
use crate::catalog::Space;
use crate::error::{Cause, Error, Result};

#[derive(Clone, Copy)]
pub enum Family {
    Data,
    Events,
    History,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Create,
    Write,
    /// Changes no file.
    Read,
}

const FAMILIES: [&str; 3] = ["default", "events", "history"];

pub struct Disk {
    pub db: DB,
    /// History is whole from this versionstamp on. It is raised before anything is deleted.
    floor: Arc<AtomicU64>,
    /// The offset in the floor's header, which cannot be read from disk while the floor is being raised.
    floor_offset: AtomicU64,
    /// Whether commits are written with their events and history.
    is_capturing: AtomicBool,
    /// The last commit that wrote to each space, since the database was opened.
    changed: RwLock<AHashMap<Space, Versionstamp>>,
    /// The last commit when it was opened. A space that `changed` lacks changed no later.
    pub opened_at: Versionstamp,
    pub catalogs: CatalogCache,
    pub reclaimer: Reclaimer,
    pub gaps: Gaps,
    pub rows: RowCache,
}

impl From<rocksdb::Error> for Error {
    fn from(error: rocksdb::Error) -> Self {
        Self::storage(error)
    }
}

impl Disk {
    pub fn open(path: &Path, memory: usize, access: Access) -> Result<Self> {
        let floor = Arc::new(AtomicU64::new(0));
        let mut general = rocksdb::Options::default();
        general.create_if_missing(access == Access::Create);
        general.create_missing_column_families(access == Access::Create);
        // A commit then costs no system call; the syncing thread writes the log out, a group at a time.
        general.set_manual_wal_flush(true);
        // One writer at a time comes here anyway.
        general.set_allow_concurrent_memtable_write(false);
        general.set_max_total_wal_size(256 << 20);
        general.set_max_open_files(512);
        general.set_keep_log_file_num(4);
        general.set_max_log_file_size(4 << 20);
        general.set_log_level(rocksdb::LogLevel::Warn);
        general.set_max_manifest_file_size(1 << 20);
        let cache = Cache::new_lru_cache(memory / 4);
        let reclaimer = Reclaimer::default();
        let families = [Family::Data, Family::Events, Family::History].map(|family| {
            (
                FAMILIES[family as usize],
                tuning(family, memory, &cache, &floor, &reclaimer),
            )
        });
        let db = match access {
            Access::Read => DB::open_cf_with_opts_for_read_only(&general, path.join(folder::DATABASE), families, false),
            Access::Create | Access::Write => DB::open_cf_with_opts(&general, path.join(folder::DATABASE), families),
        }?;
        let mut disk = Self {
            db,
            floor,
            floor_offset: AtomicU64::default(),
            is_capturing: AtomicBool::new(false),
            changed: RwLock::default(),
            opened_at: 0,
            catalogs: Default::default(),
            reclaimer,
            gaps: Gaps::default(),
            rows: RowCache::new(memory / 8),
        };
        let (floor, header) = disk.floor_record()?;
        disk.publish_floor(floor, &header);
        let mut events = disk.db.raw_iterator_cf(disk.family(Family::Events));
        events.seek_to_last();
        events.status()?;
        let last = events.key().map_or(0, layout::number);
        drop(events);
        disk.opened_at = last.max(floor);
        disk.rows.note_unknown_writes(disk.opened_at);
        Ok(disk)
    }

    pub fn family(&self, family: Family) -> &ColumnFamily {
        self.db
            .cf_handle(FAMILIES[family as usize])
            .expect("every family is opened at the start")
    }

    /// With no snapshot, so it sees all that has been loaded.
    pub fn scan_latest(&self, range: &KeyRange, reverse: bool) -> Entries<'_> {
        entries(self.db.raw_iterator_opt(within(range)), reverse)
    }

    /// Gives the epoch, which is new if the last run may have lost commits that it had announced.
    pub fn begin_run(&self, sync: bool) -> Result<u64> {
        let lost_nothing = self.metadata(layout::UNSYNCED) == Ok(None);
        let epoch = match self.metadata(layout::EPOCH)? {
            Some(bytes) if lost_nothing => layout::number(&bytes),
            _ => rand::random(),
        };
        self.set_metadata(layout::EPOCH, Some(&epoch.to_be_bytes()))?;
        self.set_metadata(layout::UNSYNCED, if sync { None } else { Some(&[]) })?;
        Ok(epoch)
    }

    /// Leaves no log for the next start to replay.
    pub fn end_run(&self) -> Result<()> {
        self.set_metadata(layout::UNSYNCED, None)?;
        for family in [Family::Data, Family::Events, Family::History] {
            self.db.flush_cf(self.family(family))?;
        }
        Ok(())
    }

    pub fn metadata(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.db.get(layout::metadata_key(name))?)
    }

    /// Durable when it returns, as is everything appended before it.
    pub fn set_metadata(&self, name: &str, value: Option<&[u8]>) -> Result<()> {
        let key = layout::metadata_key(name);
        match value {
            Some(value) => self.db.put(key, value)?,
            None => self.db.delete(key)?,
        }
        Ok(self.db.flush_wal(true)?)
    }

    fn floor_record(&self) -> Result<(Versionstamp, CommitHeader)> {
        match self.metadata(layout::FLOOR)? {
            Some(record) => decode_floor_record(&record),
            None => Ok((0, CommitHeader::default())),
        }
    }

    pub fn floor(&self) -> Versionstamp {
        self.floor.load(Ordering::SeqCst)
    }

    pub fn floor_offset(&self) -> u64 {
        self.floor_offset.load(Ordering::SeqCst)
    }

    pub fn is_capturing(&self) -> bool {
        self.is_capturing.load(Ordering::Acquire)
    }

    pub fn start_capturing(&self) {
        self.is_capturing.store(true, Ordering::Release);
    }

    /// The header of an appended commit at or after the floor.
    pub fn header(&self, versionstamp: Versionstamp) -> Result<CommitHeader> {
        if let Some(piece) = self
            .db
            .get_pinned_cf(self.family(Family::Events), layout::event_key(versionstamp, 0))?
        {
            return CommitHeader::decode(&mut &piece[..]);
        }
        let (floor, header) = self.floor_record()?;
        if floor == versionstamp {
            Ok(header)
        } else {
            Err(truncated())
        }
    }

    pub fn publish_floor(&self, floor: Versionstamp, header: &CommitHeader) {
        self.floor.fetch_max(floor, Ordering::SeqCst);
        self.floor_offset.fetch_max(header.offset, Ordering::SeqCst);
    }

    /// Compaction drops history whatever snapshots are open, so a reader asks this *after* it has read.
    pub fn check_history(&self, from: Versionstamp) -> Result<()> {
        if from < self.floor() { Err(truncated()) } else { Ok(()) }
    }

    /// `writes` are in key order, so those of one space stand together.
    pub fn mark_changed(&self, writes: &[Write], versionstamp: Versionstamp) {
        let mut changed = self.changed.write();
        for same_space in writes.chunk_by(|a, b| a.key[..8] == b.key[..8]) {
            changed.insert(layout::space_of(&same_space[0].key), versionstamp);
        }
        drop(changed);
        for write in writes {
            self.rows.note_write(&write.key, versionstamp);
        }
    }

    pub fn delete_space(&self, space: Space) -> Result<()> {
        let KeyRange { start, end } = KeyRange::space(space);
        self.changed.write().remove(&space);
        Ok(self.db.delete_range_cf(self.family(Family::Data), start, end)?)
    }

    pub fn has_changed(&self, space: Space, since: Versionstamp) -> bool {
        self.changed.read().get(&space).copied().unwrap_or(self.opened_at) > since
    }
}

pub fn put_or_delete(batch: &mut WriteBatch, key: &[u8], value: Option<&[u8]>) {
    match value {
        Some(value) => batch.put(key, value),
        None => batch.delete(key),
    }
}

fn truncated() -> Error {
    Error::new(
        Cause::Truncated,
        "TRUNCATED: that position is no longer in the event keyspace",
    )
}

fn tuning(
    family: Family,
    memory: usize,
    cache: &Cache,
    floor: &Arc<AtomicU64>,
    reclaimer: &Reclaimer,
) -> rocksdb::Options {
    let mut tuning = rocksdb::Options::default();
    let mut blocks = BlockBasedOptions::default();
    blocks.set_block_cache(cache);
    // Indexes and filters grow with the data, so they live in the cache too, in parts that are cheap to read again.
    blocks.set_cache_index_and_filter_blocks(true);
    blocks.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    blocks.set_partition_filters(true);
    // Three families with two buffers each take the rest of the memory.
    let buffer = (memory / 8).clamp(1 << 20, 32 << 20);
    tuning.set_write_buffer_size(buffer);
    tuning.set_max_bytes_for_level_base(16 * buffer as u64);
    tuning.set_compression_type(DBCompressionType::Lz4);
    match family {
        Family::Data => {
            blocks.set_bloom_filter(10.0, false);
            tuning.set_memtable_whole_key_filtering(true);
            tuning.set_memtable_prefix_bloom_ratio(0.02);
            tuning.set_compaction_filter("retired", reclaimer.filter());
        }
        // Keys only rise, so files never overlap and are moved down without being rewritten.
        Family::Events => {
            blocks.set_block_size(32 << 10);
            tuning.set_compaction_filter("retention", up_to_floor(floor, layout::number));
        }
        Family::History => {
            let commit_of = |key: &[u8]| layout::split_history_key(key).1;
            tuning.set_compaction_filter("retention", up_to_floor(floor, commit_of));
        }
    }
    tuning.set_block_based_table_factory(&blocks);
    tuning
}

/// A compaction filter that drops the keys of the commits that retention has given up.
fn up_to_floor(
    floor: &Arc<AtomicU64>,
    commit_of: fn(&[u8]) -> Versionstamp,
) -> impl FnMut(u32, &[u8], &[u8]) -> Decision + Send + use<> {
    let floor = floor.clone();
    move |_, key, _| {
        if commit_of(key) <= floor.load(Ordering::SeqCst) {
            Decision::Remove
        } else {
            Decision::Keep
        }
    }
}

/// A RocksDB snapshot that keeps its database open.
pub struct Snapshot {
    // Declared before `disk`, so that it is released first.
    inner: rocksdb::Snapshot<'static>,
    pub disk: Arc<Disk>,
    /// The last commit in it.
    pub versionstamp: Versionstamp,
}

impl Snapshot {
    pub fn take(disk: &Arc<Disk>, versionstamp: Versionstamp) -> Self {
        // SAFETY: the database is behind the `Arc` kept beside the snapshot, so it neither moves nor
        // closes while the snapshot lives, and the `'static` borrow never leaves this struct.
        let db: &'static DB = unsafe { &*std::ptr::from_ref(&disk.db) };
        Self {
            inner: db.snapshot(),
            disk: disk.clone(),
            versionstamp,
        }
    }

    pub fn sequence(&self) -> Sequence {
        self.inner.sequence_number()
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.inner.get_pinned(key)?.map(|value| value.to_vec()))
    }

    pub fn scan(&self, family: Family, range: &KeyRange, reverse: bool) -> Entries<'_> {
        entries(self.iterator(family, range), reverse)
    }

    pub fn iterator(&self, family: Family, range: &KeyRange) -> DBRawIterator<'_> {
        self.inner.raw_iterator_cf_opt(self.disk.family(family), within(range))
    }

    /// With `most_skipped`, it ends as `Incomplete` rather than step over more deleted keys in a row than that.
    pub fn data_iterator(&self, range: &KeyRange, most_skipped: Option<u64>) -> DBRawIterator<'_> {
        let mut options = within(range);
        if let Some(most) = most_skipped {
            options.set_max_skippable_internal_keys(most);
        }
        self.inner.raw_iterator_opt(options)
    }
}

fn within(range: &KeyRange) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.set_iterate_lower_bound(range.start.clone());
    options.set_iterate_upper_bound(range.end.clone());
    options
}

fn entries(mut iterator: DBRawIterator<'_>, reverse: bool) -> Entries<'_> {
    let mut has_started = false;
    let mut has_ended = false;
    Box::new(std::iter::from_fn(move || {
        if has_ended {
            return None;
        }
        match (has_started, reverse) {
            (false, false) => iterator.seek_to_first(),
            (false, true) => iterator.seek_to_last(),
            (true, false) => iterator.next(),
            (true, true) => iterator.prev(),
        }
        has_started = true;
        has_ended = !iterator.valid();
        match iterator.item() {
            Some((key, value)) => Some(Ok((key.to_vec(), value.to_vec()))),
            None => iterator.status().err().map(|error| Err(error.into())),
        }
    }))
}
