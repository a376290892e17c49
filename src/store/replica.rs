//! What a store needs to be a replica of a log that is kept elsewhere: to start anew at any commit,
//! and to be copied from.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rocksdb::WriteBatch;

use super::append::{floor_record, retired};
use super::{CommitHeader, FinishedTransaction, Key, Store, Versionstamp, View, folder, layout};
use crate::catalog::{Entry, Place, Space};
use crate::error::Result;

/// Names the cluster that the folder belongs to. A file, so that it is read before the database is
/// opened, and so that a backup is a single node's.
pub(super) const CLUSTER_FILE: &str = "CLUSTER";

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
            Err(_) => Ok(if folder::holds_data(path) {
                Self::SingleNode
            } else {
                Self::Nobody
            }),
        }
    }

    /// Marks a new folder, before it has a database, as a cluster's.
    pub fn mark_as_cluster(path: &Path, cluster: &str) -> Result<()> {
        let _lock = folder::claim(path)?;
        mark(path, cluster)
    }
}

fn mark(path: &Path, cluster: &str) -> Result<()> {
    let temporary = path.join(CLUSTER_FILE).with_extension("new");
    let written = File::create(&temporary).and_then(|mut file| {
        writeln!(file, "{cluster}").and_then(|()| file.sync_all())?;
        fs::rename(&temporary, path.join(CLUSTER_FILE)).and_then(|()| File::open(path)?.sync_all())
    });
    written.map_err(|error| folder::unusable(path, error))
}

impl Store {
    pub fn mark_as_cluster(&self, cluster: &str) -> Result<()> {
        mark(&self.options.path, cluster)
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
            match value {
                Some(value) => batch.put(key, value),
                None => batch.delete(key),
            }
        }
        Ok(self.disk.db.write(batch)?)
    }

    /// Opens the store again, with what it was filled with as the state after a commit of that time.
    pub fn starting_at(self: Arc<Self>, versionstamp: Versionstamp, time: i64) -> Result<Arc<Self>> {
        let (options, floor) = (
            self.options.clone(),
            floor_record(
                versionstamp,
                &CommitHeader {
                    time,
                    ..CommitHeader::default()
                },
            ),
        );
        self.set_metadata(layout::FLOOR, Some(&floor)).and(self.close())?;
        drop(self);
        Self::open(options)
    }
}

impl View {
    /// Every space that can be read.
    pub fn spaces(&self) -> Vec<Space> {
        let catalog = self.definitions();
        let addresses = catalog.within(&Place::ROOT);
        let defined = addresses
            .iter()
            .filter_map(|address| catalog.at(address))
            .flat_map(Entry::spaces);
        [Space::CATALOG, Space::MIGRATIONS, Space::STAMPS]
            .into_iter()
            .chain(defined)
            .collect()
    }
}

impl FinishedTransaction {
    /// The spaces that nothing names once this is committed.
    pub fn retired(&self) -> Result<Vec<Space>> {
        retired(
            self.base.definitions(),
            &*self.base.catalog_after(&self.changes.events)?,
            &self.changes,
        )
    }
}
