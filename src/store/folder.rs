//! The data folder: its lock and its format version, both checked before anything in it is touched.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use super::layout::FORMAT;
use crate::error::{Error, Result};

const FORMAT_FILE: &str = "FORMAT";
/// RocksDB's own folder, inside ours.
pub const DATABASE: &str = "db";

/// Locks the folder, making it if need be, and says whether it is new.
pub fn claim(path: &Path) -> Result<(File, bool)> {
    let failed = |error: std::io::Error| {
        Error::storage(format_args!(
            "Cannot use the data folder {}: {error}. Set `storage.path` to a folder that you can write to",
            path.display()
        ))
    };
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(failed)?;
    let lock = File::open(path).map_err(failed)?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            return Err(Error::storage(format_args!(
                "Another lqrouter is using the data folder {}. Stop it, or set another `storage.path`",
                path.display()
            )));
        }
        other => other.map_err(|error| failed(error.into()))?,
    }
    let text = match fs::read_to_string(path.join(FORMAT_FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok((lock, true)),
        other => other.map_err(failed)?,
    };
    match text.trim().strip_prefix("lqrouter ").and_then(|version| version.parse::<u32>().ok()) {
        Some(FORMAT) => Ok((lock, false)),
        Some(version) if version > FORMAT => Err(Error::storage(format_args!(
            "The data folder {} has format {version}, and this lqrouter reads up to {FORMAT}. Run the newer release that wrote it",
            path.display()
        ))),
        _ => Err(Error::storage(format_args!(
            "The data folder {} is damaged: its {FORMAT_FILE} file names no format. Restore a backup",
            path.display()
        ))),
    }
}

/// Records the format, once the database in a new folder exists.
pub fn mark(path: &Path) -> Result<()> {
    let draft = path.join("FORMAT.new");
    let written = File::create(&draft).and_then(|mut file| {
        writeln!(file, "lqrouter {FORMAT}")?;
        file.sync_all()?;
        fs::rename(&draft, path.join(FORMAT_FILE))?;
        File::open(path)?.sync_all()
    });
    written.map_err(|error| Error::storage(format_args!("Cannot write to the data folder {}: {error}", path.display())))
}
