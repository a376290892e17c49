//! Trims events and history by age and by size, and deletes retired spaces once nobody can read them.

use std::sync::atomic::Ordering;
use std::time::Duration;

use rocksdb::WriteBatch;

use super::append::floor_record;
use super::disk::Family;
use super::view::entries;
use super::{KeyRange, Store, Versionstamp, layout};
use crate::clock;
use crate::error::Result;
use crate::failpoint;

/// History is in key order, so it goes only by compaction. One is asked for each time as much has
/// been trimmed as is kept, but not for less than this.
const MIN_COMPACTED: u64 = 64 << 20;

/// The metadata key with the versionstamp up to which events go, whatever their age and size.
const PURGE_UP_TO: &str = "unwanted";

impl Store {
    pub(super) fn keep_trimming(&self) {
        let pause = (self.options.retention / 4).clamp(Duration::from_millis(10), Duration::from_secs(1));
        let mut compacted_at = self.floor_offset();
        loop {
            let mut state = self.state.lock();
            self.closing.wait_while_for(&mut state, |state| !state.closed, pause);
            if state.closed || self.health().is_err() {
                return;
            }
            drop(state);
            let trimmed = self.trim().map(|()| self.floor_offset());
            match trimmed {
                Ok(offset) if offset - compacted_at > self.retained_bytes().max(MIN_COMPACTED) => {
                    self.disk
                        .db
                        .compact_range_cf::<&[u8], &[u8]>(self.disk.family(Family::History), None, None);
                    compacted_at = offset;
                }
                Ok(_) => {}
                Err(error) => tracing::debug!(%error, "could not trim the event keyspace"),
            }
        }
    }

    fn floor_offset(&self) -> u64 {
        self.disk.floor_offset.load(Ordering::SeqCst)
    }

    /// The size of the events and history that are kept, before compression.
    pub fn retained_bytes(&self) -> u64 {
        let floor = self.floor_offset();
        self.tip().header().offset.saturating_sub(floor)
    }

    /// Has the next trim give up every event and old row so far, because they hold what must not be kept.
    pub fn forget_history(&self) -> Result<()> {
        self.set_metadata(PURGE_UP_TO, Some(&self.tip().versionstamp().to_be_bytes()))
    }

    fn trim(&self) -> Result<()> {
        if self.capturing.load(Ordering::Acquire) {
            let oldest = clock::now().as_nanosecond() - self.options.retention.as_nanos() as i128;
            let least_offset = self.durable().header().offset.saturating_sub(self.options.max_size);
            let too_old = self.last_commit_where(|header| i128::from(header.time) < oldest)?;
            let too_much = if self.retained_bytes() > self.options.max_size {
                self.last_commit_where(|header| header.offset < least_offset)? + 1
            } else {
                0
            };
            let purge_up_to = self
                .metadata(PURGE_UP_TO)?
                .and_then(|metadata| metadata.try_into().ok())
                .map_or(0, u64::from_be_bytes);
            self.raise_floor(too_old.max(too_much).max(purge_up_to))?;
        }
        self.delete_retired()
    }

    /// Gives up the events up to `floor`, as far as they are durable and not held.
    fn raise_floor(&self, floor: Versionstamp) -> Result<()> {
        let floor = floor
            .min(self.retain_after.load(Ordering::Relaxed))
            .min(self.durable().versionstamp());
        let previous = self.floor();
        if floor <= previous {
            return Ok(());
        }
        let (events, end) = (self.disk.family(Family::Events), layout::event_key(floor + 1, 0));
        let (mut batch, header) = (WriteBatch::default(), self.disk.header(floor)?);
        batch.put(
            layout::metadata_key(layout::FLOOR.as_bytes()),
            floor_record(floor, &header),
        );
        batch.delete_range_cf(events, layout::event_key(previous, 0), end);
        failpoint::reach("trim");
        // The floor is durable before files or history go, or a crash would leave it promising too much.
        let written = self.disk.db.write(batch).and_then(|()| self.disk.db.flush_wal(true));
        written.map_err(|error| self.fail(&error.into()))?;
        failpoint::reach("trim-files");
        self.disk.publish_floor(floor, &header);
        Ok(self
            .disk
            .db
            .delete_file_in_range_cf(events, layout::event_key(0, 0), layout::event_key(floor, u32::MAX))?)
    }

    fn delete_retired(&self) -> Result<()> {
        let start = layout::metadata_key(layout::RETIRED.as_bytes());
        let durable = self.durable();
        let range = KeyRange {
            end: [
                &start[..],
                &(self.floor().min(durable.versionstamp()) + 1).to_be_bytes(),
            ]
            .concat(),
            start,
        };
        // The latest state, not a view: these deletions belong to no commit, so a view may not show them.
        let latest = super::disk::Snapshot::take(&self.disk, 0);
        for entry in entries(latest.iterator(Family::Data, &range), false) {
            let metadata = entry?.0;
            self.discard(layout::space_of(&metadata[metadata.len() - 8..]))?;
            failpoint::reach("retire");
            self.disk.db.delete(metadata)?;
        }
        Ok(())
    }

    /// Deletes a space that no readable commit names.
    pub fn discard(&self, space: crate::catalog::Space) -> Result<()> {
        let KeyRange { start, end } = KeyRange::space(space);
        self.disk.changed.write().remove(&space);
        Ok(self
            .disk
            .db
            .delete_range_cf(self.disk.family(Family::Data), start, end)?)
    }
}
