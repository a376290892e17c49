//! Fills an empty data folder from a backup. It has no epoch, so its first start opens a new one.

use std::io::{self, BufRead};
use std::path::Path;
use std::sync::Arc;

use rocksdb::WriteBatch;

use super::dump::Dump;
use super::files;
use super::manifest::Manifest;
use crate::error::{Result, bail};
use crate::store::disk::{Access, Disk};
use crate::store::folder::{self, Creation};
use crate::store::view::View;
use crate::store::watermark_file::WatermarkFile;

const BATCH: usize = 1 << 20;

/// `memory` is for RocksDB. `progress` is told of each number of bytes loaded.
pub fn restore(backup: &Path, path: &Path, memory: usize, progress: impl Fn(u64)) -> Result<Manifest> {
    let manifest = files::verify(backup)?;
    let _lock = folder::lock(path)?;
    if folder::holds_data(path) {
        bail!(
            "The data folder {} is not empty. A restore never overwrites: move the folder away, or set another `storage.path`",
            path.display()
        );
    }
    folder::make(path, Creation::Restored, || {
        let unusable = |error| folder::unusable(path, error);
        let disk = Disk::open(path, memory, Access::Create).map_err(unusable)?;
        let mut entries = files::open_entries(backup)?;
        while let Some(batch) = next_batch(&mut entries, &progress).map_err(|error| files::damaged(backup, error))? {
            disk.db
                .write_without_wal(batch)
                .map_err(|error| unusable(error.into()))?;
            crate::failpoint::reach("restore");
        }
        disk.end_run().map_err(unusable)?;
        drop(disk);
        let mut restored = backup_of(path, memory).map_err(|error| files::damaged(backup, error))?;
        // The entries of an earlier format are valid in this one.
        restored.format = manifest.format;
        if restored != manifest {
            return Err(files::damaged(
                backup,
                "what was restored is not what its manifest describes",
            ));
        }
        Ok(())
    })?;
    WatermarkFile::open(path)?.record(manifest.versionstamp);
    Ok(manifest)
}

fn next_batch(entries: &mut impl BufRead, progress: impl Fn(u64)) -> io::Result<Option<WriteBatch>> {
    let mut batch = WriteBatch::default();
    while batch.size_in_bytes() < BATCH && !entries.fill_buf()?.is_empty() {
        let key = files::read_part(entries)?;
        let value = files::read_part(entries)?;
        progress((8 + key.len() + value.len()) as u64);
        batch.put(key, value);
    }
    Ok(if batch.is_empty() { None } else { Some(batch) })
}

/// The manifest that a backup of the folder would have, read from its files alone.
fn backup_of(path: &Path, memory: usize) -> Result<Manifest> {
    let disk = Arc::new(Disk::open(path, memory, Access::Read)?);
    let mut dump = Dump::of(View::of_head(&disk)?)?;
    while dump.piece()?.is_some() {}
    dump.manifest()
}
