//! The data folder: its lock and its format version, both checked before anything in it is touched.

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use super::layout::FORMAT;
use crate::error::{Error, Result};

const FORMAT_FILE: &str = "FORMAT";
/// RocksDB's own folder, inside ours.
pub const DATABASE: &str = "db";
pub const WATERMARK_FILE: &str = "WATERMARK";
/// Names the cluster that the folder belongs to. A file, so that it is read before the database is
/// opened, and so that a backup is a single node's.
pub const CLUSTER_FILE: &str = "CLUSTER";

/// Why a database is being made. Until it is whole, its `FORMAT` file has another name, which says that.
#[derive(Clone, Copy)]
pub enum Creation {
    Empty,
    Restored,
}

impl Creation {
    fn file(self) -> &'static str {
        match self {
            Self::Empty => "FORMAT.new",
            Self::Restored => "FORMAT.restoring",
        }
    }
}

/// Locks the folder, making it if need be, and says whether it is new.
pub fn claim(path: &Path) -> Result<(File, bool)> {
    let lock = lock(path)?;
    let text = match fs::read(path.join(FORMAT_FILE)) {
        Ok(text) => text,
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(unusable(path, error)),
        Err(_) if path.join(Creation::Restored.file()).exists() => {
            return Err(Error::storage(format_args!(
                "A restore into the data folder {} did not finish. Run `lqrouter restore` again",
                path.display()
            )));
        }
        Err(_) if holds_data(path) => return Err(damaged(path, format_args!("its {FORMAT_FILE} file is missing"))),
        Err(_) => return Ok((lock, true)),
    };
    let text = String::from_utf8_lossy(&text);
    let version = text.trim().strip_prefix("lqrouter ");
    match version.and_then(|version| version.parse().ok()) {
        Some(FORMAT) => Ok((lock, false)),
        Some(1) => upgrade(path).map(|()| (lock, false)),
        Some(version) if version > FORMAT => Err(newer(format_args!("The data folder {}", path.display()), version)),
        _ => Err(damaged(path, format_args!("its {FORMAT_FILE} file names no format"))),
    }
}

/// Comes before any write, so that an earlier release never meets what it cannot read.
fn upgrade(path: &Path) -> Result<()> {
    let failed = |error| unusable(path, error);
    let next = path.join("FORMAT.next");
    write_synced(&next, format_args!("lqrouter {FORMAT}")).map_err(failed)?;
    fs::rename(next, path.join(FORMAT_FILE)).map_err(failed)?;
    sync(path).map_err(failed)
}

pub fn lock(path: &Path) -> Result<File> {
    let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(path);
    let lock = made
        .and_then(|()| File::open(path))
        .map_err(|error| unusable(path, error))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::Error(error)) => Err(unusable(path, error)),
        Err(TryLockError::WouldBlock) => Err(Error::storage(format_args!(
            "Another lqrouter is using the data folder {}. Stop it, or set another `storage.path`",
            path.display()
        ))),
    }
}

/// Whether it has anything but the remains of a database that was never finished.
pub fn holds_data(path: &Path) -> bool {
    let has = |name| path.join(name).exists();
    let is_unfinished = has(Creation::Empty.file()) || has(Creation::Restored.file());
    let has_database = has(DATABASE) || has(WATERMARK_FILE);
    has(FORMAT_FILE) || (has_database && !is_unfinished)
}

/// Has `fill` make the database of a locked folder that holds no data, and then records the format.
pub fn make<T>(path: &Path, creation: Creation, fill: impl FnOnce() -> Result<T>) -> Result<T> {
    let failed = |error| unusable(path, error);
    let marker = path.join(creation.file());
    // One that is left over would later pass for a sign that the database is unfinished.
    _ = fs::rename(path.join(Creation::Empty.file()), &marker);
    write_synced(&marker, format_args!("lqrouter {FORMAT}")).map_err(failed)?;
    sync(path).map_err(failed)?;
    let database = path.join(DATABASE);
    if database.exists() {
        fs::remove_dir_all(database).map_err(failed)?;
    }

    let made = fill()?;

    crate::failpoint::reach("format");
    fs::rename(&marker, path.join(FORMAT_FILE)).map_err(failed)?;
    sync(path).map_err(failed)?;
    Ok(made)
}

pub fn write_cluster_file(path: &Path, cluster: &str) -> Result<()> {
    let failed = |error| unusable(path, error);
    let temporary = path.join(CLUSTER_FILE).with_extension("new");
    write_synced(&temporary, cluster).map_err(failed)?;
    fs::rename(&temporary, path.join(CLUSTER_FILE)).map_err(failed)?;
    sync(path).map_err(failed)
}

fn write_synced(path: &Path, line: impl Display) -> io::Result<()> {
    let mut file = File::create(path)?;
    writeln!(file, "{line}")?;
    file.sync_all()
}

/// Makes the names in a folder durable.
pub fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Makes the database of a closed folder one that was never finished, which the next start replaces.
pub fn erase(path: &Path) -> Result<()> {
    let _lock = lock(path)?;
    let failed = |error| unusable(path, error);
    fs::write(path.join(WATERMARK_FILE), "").map_err(failed)?;
    fs::rename(path.join(FORMAT_FILE), path.join(Creation::Empty.file())).map_err(failed)
}

pub fn unusable(path: &Path, why: impl Display) -> Error {
    Error::storage(format_args!(
        "Cannot use the data folder {}: {why}. Set `storage.path` to a folder that you can write to, with space free",
        path.display()
    ))
}

pub fn damaged(path: &Path, why: impl Display) -> Error {
    let is_node = path.join(CLUSTER_FILE).exists();
    let then = if is_node {
        "the node joins its cluster anew"
    } else {
        "run `lqrouter restore` with a backup"
    };
    Error::storage(format_args!(
        "The data folder {} is damaged: {why}. Nothing in it was changed. Move it away, and {then}",
        path.display()
    ))
}

pub fn newer(what: impl Display, version: u32) -> Error {
    Error::storage(format_args!(
        "{what} has format {version}, and this lqrouter reads up to {FORMAT}. Run the newer release that wrote it"
    ))
}
