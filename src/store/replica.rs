//! What a store needs to be a replica of a log that is kept elsewhere: to start anew at any commit,
//! and to be copied from.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rocksdb::WriteBatch;

use super::commit::{CommitHeader, floor_record};
use super::disk::put_or_delete;
use super::folder::{self, CLUSTER_FILE};
use super::handle::Store;
use super::layout::{self, Key, Versionstamp};
use crate::error::Result;

/// Whose data a folder holds.
#[derive(Debug, PartialEq)]
pub enum FolderOwner {
    Nobody,
    SingleNode,
    Cluster(String),
}

impl FolderOwner {
    pub fn of(path: &Path) -> Result<Self> {
        match fs::read_to_string(path.join(CLUSTER_FILE)) {
            Ok(id) => Ok(Self::Cluster(id.trim().into())),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(folder::unusable(path, error)),
            Err(_) if folder::holds_data(path) => Ok(Self::SingleNode),
            Err(_) => Ok(Self::Nobody),
        }
    }

    /// Marks a new folder, before it has a database, as a cluster's.
    pub fn mark_as_cluster(path: &Path, cluster: &str) -> Result<()> {
        let _lock = folder::claim(path)?;
        folder::write_cluster_file(path, cluster)
    }
}

impl Store {
    pub fn mark_as_cluster(&self, cluster: &str) -> Result<()> {
        folder::write_cluster_file(&self.options.path, cluster)
    }

    pub fn set_epoch(&self, epoch: u64) -> Result<()> {
        self.epoch.store(epoch, Ordering::Relaxed);
        self.set_metadata(layout::EPOCH, Some(&epoch.to_be_bytes()))
    }

    /// Closes the store, of which this is the only handle, and opens an empty one in its place.
    pub fn erased(self: Arc<Self>) -> Result<Arc<Self>> {
        let options = self.options.clone();
        self.close()?;
        drop(self);
        folder::erase(&options.path)?;
        Self::open(options)
    }

    /// Sets and deletes keys of a store that has no commit yet.
    pub fn fill<'a>(&self, entries: impl IntoIterator<Item = &'a (Key, Option<Vec<u8>>)>) -> Result<()> {
        let mut batch = WriteBatch::default();
        for (key, value) in entries {
            put_or_delete(&mut batch, key, value.as_deref());
        }
        Ok(self.disk.db.write(batch)?)
    }

    /// Opens the store again, with what it was filled with as the state after a commit of that time.
    pub fn starting_at(self: Arc<Self>, versionstamp: Versionstamp, time: i64) -> Result<Arc<Self>> {
        let options = self.options.clone();
        let header = CommitHeader {
            time,
            ..CommitHeader::default()
        };
        let written = self.set_metadata(layout::FLOOR, Some(&floor_record(versionstamp, &header)));
        let closed = self.close();
        written.and(closed)?;
        drop(self);
        Self::open(options)
    }
}
