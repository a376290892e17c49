//! Trims events and history by age and by size, and deletes retired spaces once nobody can read them.

use std::sync::Arc;
use std::time::Duration;

use rocksdb::WriteBatch;

use super::commit::{CommitHeader, floor_record};
use super::disk::{Disk, Family};
use super::head::Head;
use super::layout::{self, KeyRange, Versionstamp};
use super::options::Options;
use crate::catalog::Space;
use crate::error::Result;
use crate::{clock, failpoint};

/// History is in key order, so it goes only by compaction. One is asked for each time as much has
/// been trimmed as is kept, but not for less than this.
const MIN_COMPACTED: u64 = 64 << 20;
/// A smaller space is left to ordinary compaction.
const MIN_RECLAIMED: usize = 1 << 20;

/// Returns once the store is closed, or the disk has failed.
pub fn run(disk: &Arc<Disk>, head: &Head, options: &Options) {
    let pause = (options.retention / 4).clamp(Duration::from_millis(10), Duration::from_secs(1));
    let mut compacted_at = disk.floor_offset();
    while !head.wait_for_close(pause) && head.health().is_ok() {
        if let Err(error) = trim(disk, head, options) {
            tracing::debug!(%error, "could not trim the event keyspace");
            continue;
        }
        let offset = disk.floor_offset();
        if offset - compacted_at > retained_bytes(disk, head).max(MIN_COMPACTED) {
            let history = disk.family(Family::History);
            disk.db.compact_range_cf::<&[u8], &[u8]>(history, None, None);
            compacted_at = offset;
        }
    }
}

pub fn retained_bytes(disk: &Disk, head: &Head) -> u64 {
    let floor = disk.floor_offset();
    head.tip().header().offset.saturating_sub(floor)
}

/// A binary search of the durable commits that are kept.
pub fn last_commit_where(disk: &Disk, head: &Head, test: impl Fn(&CommitHeader) -> bool) -> Result<Versionstamp> {
    let mut low = disk.floor();
    let mut high = head.durable().versionstamp();
    while low < high {
        let middle = high - (high - low) / 2;
        if test(&disk.header(middle)?) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    Ok(low)
}

fn trim(disk: &Arc<Disk>, head: &Head, options: &Options) -> Result<()> {
    if disk.is_capturing() {
        raise_floor(disk, head, last_expired(disk, head, options)?)?;
    }
    delete_retired(disk, head)
}

/// The last commit that is too old, is over the size limit, or was asked to be forgotten.
fn last_expired(disk: &Disk, head: &Head, options: &Options) -> Result<Versionstamp> {
    let min_time = clock::now().as_nanosecond() - options.retention.as_nanos() as i128;
    let min_offset = head.durable().header().offset.saturating_sub(options.max_size);
    let by_age = last_commit_where(disk, head, |header| i128::from(header.time) < min_time)?;
    let by_size = if retained_bytes(disk, head) > options.max_size {
        last_commit_where(disk, head, |header| header.offset < min_offset)? + 1
    } else {
        0
    };
    let by_request = disk
        .metadata(layout::PURGE_UP_TO)?
        .map_or(0, |bytes| layout::number(&bytes));
    Ok(by_age.max(by_size).max(by_request))
}

/// Gives up the events up to `floor`, as far as they are durable and the router has read them.
fn raise_floor(disk: &Disk, head: &Head, floor: Versionstamp) -> Result<()> {
    let floor = floor.min(head.retained_after()).min(head.durable().versionstamp());
    let previous = disk.floor();
    if floor <= previous {
        return Ok(());
    }
    let events = disk.family(Family::Events);
    let header = disk.header(floor)?;
    let mut batch = WriteBatch::default();
    batch.put(layout::metadata_key(layout::FLOOR), floor_record(floor, &header));
    batch.delete_range_cf(events, layout::event_key(previous, 0), layout::event_key(floor + 1, 0));

    // The floor is durable before files or history go, or a crash would leave it promising too much.
    failpoint::reach("trim");
    disk.db.write(batch).map_err(|error| head.fail(error))?;
    disk.db.flush_wal(true).map_err(|error| head.fail(error))?;

    failpoint::reach("trim-files");
    disk.publish_floor(floor, &header);
    let last_key = layout::event_key(floor, u32::MAX);
    disk.db
        .delete_file_in_range_cf(events, layout::event_key(0, 0), last_key)?;
    Ok(())
}

/// Deletes the spaces that were retired at or before the floor.
fn delete_retired(disk: &Arc<Disk>, head: &Head) -> Result<()> {
    let start = layout::metadata_key(layout::RETIRED);
    let first_kept = disk.floor().min(head.durable().versionstamp()) + 1;
    let end = [&start[..], &first_kept.to_be_bytes()].concat();
    // The latest state, not a view: these deletions belong to no commit, so a view may not show them.
    let retired: Vec<_> = disk
        .scan_latest(&KeyRange { start, end }, false)
        .collect::<Result<_>>()?;
    for (key, _) in retired {
        let space = layout::retired_space(&key);
        let first_unread = head.retained_after().saturating_add(1);
        let expired = head.ring().take_before(layout::retired_at(&key).min(first_unread));
        drop(expired);
        if disk.reclaimer.is_in_use(space, &disk.db)? {
            break;
        }
        let is_large = is_large(disk, space)?;
        disk.reclaimer.doom(space);
        if is_large {
            free_files(disk, space)?;
        }
        disk.delete_space(space)?;
        failpoint::reach("retire");
        disk.db.delete(key)?;
    }
    Ok(())
}

fn is_large(disk: &Disk, space: Space) -> Result<bool> {
    let mut size = 0;
    for entry in disk.scan_latest(&KeyRange::space(space), false) {
        let (key, value) = entry?;
        size += key.len() + value.len();
        if size >= MIN_RECLAIMED {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Rewrites the files that hold a doomed space's keys, their history, or the events that wrote them.
fn free_files(disk: &Disk, space: Space) -> Result<()> {
    let keys = KeyRange::space(space);
    let events = KeyRange {
        start: layout::event_key(0, 0).into(),
        end: layout::event_key(disk.floor(), u32::MAX).into(),
    };
    for (family, range) in [
        (Family::Data, &keys),
        (Family::History, &keys),
        (Family::Events, &events),
    ] {
        let family = disk.family(family);
        // RocksDB keeps its log until every family has been flushed.
        disk.db.flush_cf(family)?;
        // Files that lie wholly within the range need not be read.
        disk.db.delete_file_in_range_cf(family, &range.start, &range.end)?;
        disk.db.compact_range_cf(family, Some(&range.start), Some(&range.end));
    }
    Ok(())
}
