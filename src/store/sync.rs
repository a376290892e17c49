//! Group commit: one sync makes everything appended so far durable, and moves the watermark to it.

use std::time::{Duration, Instant};

use super::disk::Disk;
use super::head::{Group, Head};
use super::ring::RingSize;
use super::watermark_file::WatermarkFile;
use crate::failpoint;
use crate::metrics::Histogram;

/// A sync costs far more than a commit. So under load it waits for a group as large as the last, up
/// to this many commits, and for no longer than `MAX_WAIT`. A lone writer never waits.
const FULL_GROUP: u64 = 16;
const MAX_WAIT: Duration = Duration::from_millis(1);
/// No writer waits for a followed commit, so a backlog of those gathers for longer.
const BACKLOG_GROUP: u64 = 128;
const BACKLOG_WAIT: Duration = Duration::from_millis(4);
/// A router that is within this many commits of the tip finds them all in a small ring.
const SMALL_LAG: u64 = 192;

pub struct Syncer<'a> {
    pub disk: &'a Disk,
    pub head: &'a Head,
    /// If false, the write-ahead log is only handed to the operating system.
    pub fsync: bool,
    pub watermark_file: &'a WatermarkFile,
    pub seconds: &'a Histogram,
}

impl Syncer<'_> {
    /// Returns once the store is closed and all is synced, or the disk has failed.
    pub fn run(&self) {
        let mut last_size = 0;
        while let Some(group) = self.next_group(last_size) {
            last_size = group.size;

            failpoint::reach("sync");
            let started = Instant::now();
            if let Err(error) = self.disk.db.flush_wal(self.fsync) {
                self.head.fail(error);
                return;
            }
            self.seconds.observe(started.elapsed().as_secs_f64());

            failpoint::reach("publish");
            let versionstamp = group.last.versionstamp();
            let previous = self.head.advance_watermark(group.last);
            if self.fsync {
                self.watermark_file.record(versionstamp);
            }

            // Freeing old commits here spares the writer, which is what bounds a backlog's speed.
            let ring_size = self.ring_size(last_size);
            let evicted = self.head.ring().shrink(ring_size);
            drop(previous);
            drop(evicted);
        }
    }

    fn next_group(&self, last_size: u64) -> Option<Group> {
        let is_followed = self.head.wait_for_commit()?.header().from_source;
        Some(if is_followed && last_size >= FULL_GROUP {
            self.head.wait_for_group(BACKLOG_GROUP, BACKLOG_WAIT)
        } else {
            self.head.wait_for_group(FULL_GROUP.min(last_size), MAX_WAIT)
        })
    }

    fn ring_size(&self, group_size: u64) -> RingSize {
        let is_busy = group_size >= FULL_GROUP / 2;
        let lag = self
            .head
            .tip()
            .versionstamp()
            .saturating_sub(self.head.retained_after());
        // With no history kept, the ring is all that can clear a transaction of a conflict.
        let has_history = self.disk.is_capturing();
        if is_busy && lag <= SMALL_LAG && has_history {
            RingSize::Small
        } else {
            RingSize::WithRoom
        }
    }
}
