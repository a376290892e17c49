//! The store's parts, and the methods that only ask one of them.

use std::fs::File;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;

use ahash::AHashMap;
use parking_lot::Mutex;

use super::clock_file::ClockFile;
use super::commit::{Commit, CommitHeader};
use super::disk::Disk;
use super::head::Head;
use super::layout::{self, Versionstamp};
use super::options::Options;
use super::read_set::ReadSet;
use super::view::View;
use super::watermark_file::WatermarkFile;
use super::{conflict, retention};
use crate::catalog::Space;
use crate::error::{Error, Result};
use crate::metrics::Histogram;

pub struct Store {
    pub(super) disk: Arc<Disk>,
    pub(super) head: Head,
    pub(super) options: Options,
    pub(super) epoch: AtomicU64,
    /// Held across each write, so that commits reach RocksDB in order.
    pub(super) writing: Mutex<()>,
    /// The bytes loaded into each space that no definition names yet.
    pub(super) loaded: Mutex<AHashMap<Space, u64>>,
    /// Large commits that some reader holds, so that a thousand slow readers share one copy.
    pub(super) large_commits: Mutex<Vec<Weak<Commit>>>,
    pub(super) threads: Mutex<Vec<JoinHandle<()>>>,
    pub sync_seconds: Histogram,
    pub(super) watermark_file: WatermarkFile,
    pub(super) clock_file: ClockFile,
    pub(super) _lock: File,
}

impl Store {
    /// The state after the last appended commit, which a crash may yet take back.
    pub fn tip(&self) -> View {
        self.head.tip()
    }

    /// The state at the watermark.
    pub fn durable(&self) -> View {
        self.head.durable()
    }

    /// Waits until the watermark is at or past `versionstamp`. If the disk fails first, some of what
    /// was appended may have reached it all the same.
    pub async fn wait_durable(&self, versionstamp: Versionstamp) -> Result<()> {
        self.head.wait_durable(versionstamp).await
    }

    /// Whether that commit has been appended, and so will be durable with one of the next two syncs, but is not yet.
    pub fn is_unsynced(&self, versionstamp: Versionstamp) -> bool {
        self.head.is_unsynced(versionstamp)
    }

    /// An error once the disk has failed. Reads go on, at the last watermark.
    pub fn health(&self) -> Result<()> {
        self.head.health()
    }

    /// Calls `listener` whenever the watermark moves. There is one listener.
    pub fn on_advance(&self, listener: impl Fn() + Send + Sync + 'static) {
        self.head.set_listener(Box::new(listener));
    }

    /// Names this history. A restore, or a crash with `sync = false`, starts another.
    pub fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Relaxed)
    }

    /// Whether a commit after `base` wrote to something in `reads`. It may err towards yes. The answer
    /// holds only while nothing is appended, which the caller sees to.
    pub fn conflicts(&self, base: Versionstamp, reads: &ReadSet) -> Result<bool> {
        conflict::check(&self.disk, &self.head, base, reads)
    }

    /// Keeps events from now on. Gives the versionstamp after which they are complete, which may not be durable yet.
    pub fn capture(&self) -> Result<Versionstamp> {
        if !self.disk.is_capturing() {
            let _writing = self.writing.lock();
            self.disk.set_metadata(layout::CAPTURING, Some(&[]))?;
            self.disk.start_capturing();
        }
        Ok(self.floor())
    }

    /// Keeps every commit after `versionstamp` from being trimmed.
    pub fn retain_after(&self, versionstamp: Versionstamp) {
        self.head.retain_after(versionstamp);
    }

    /// The earliest versionstamp that can be read as of, and resumed from.
    pub fn floor(&self) -> Versionstamp {
        self.disk.floor()
    }

    /// The last durable commit whose header passes `test`, which holds up to some commit and not after it.
    /// It is the floor if none after the floor does.
    pub fn last_commit_where(&self, test: impl Fn(&CommitHeader) -> bool) -> Result<Versionstamp> {
        retention::last_commit_where(&self.disk, &self.head, test)
    }

    /// The size of the events and history that are kept, before compression.
    pub fn retained_bytes(&self) -> u64 {
        retention::retained_bytes(&self.disk, &self.head)
    }

    /// Has the next trim give up every event and old row so far, because they hold what must not be kept.
    pub fn forget_history(&self) -> Result<()> {
        let tip = self.tip().versionstamp();
        self.set_metadata(layout::PURGE_UP_TO, Some(&tip.to_be_bytes()))
    }

    /// Deletes a space that no readable commit names.
    pub fn discard(&self, space: Space) -> Result<()> {
        self.loaded.lock().remove(&space);
        self.disk.delete_space(space)
    }

    /// A file in the data folder that has no name, and goes when it is closed.
    pub fn scratch_file(&self) -> Result<File> {
        tempfile::tempfile_in(&self.options.path).map_err(Error::storage)
    }

    /// A small value that belongs to this folder alone, outside every commit.
    pub fn metadata(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.disk.metadata(name)
    }

    pub fn set_metadata(&self, name: &str, value: Option<&[u8]>) -> Result<()> {
        self.health()?;
        self.disk
            .set_metadata(name, value)
            .map_err(|error| self.head.fail(error))
    }
}
