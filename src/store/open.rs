//! Opens a data folder's database, after a look for damage that changes nothing.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use super::disk::{Access, Disk};
use super::folder::{self, Creation};
use super::watermark_file::{self, WatermarkFile};
use super::{Options, Versionstamp, View};
use crate::error::{Error, Result};

/// Gives the folder's lock too.
pub fn checked(Options { path, memory, .. }: &Options) -> Result<(File, Arc<Disk>)> {
    let (lock, is_new) = folder::claim(path)?;
    let open = |access| Disk::open(path, *memory, access).map_err(|error| folder::unusable(path, error));
    if is_new {
        return Ok((
            lock,
            folder::make(path, Creation::Empty, || open(Access::Create))?.into(),
        ));
    }
    // A folder that belongs to another user is not a damaged one.
    if let Err(error) = path.join(folder::DATABASE).read_dir()
        && error.kind() == std::io::ErrorKind::PermissionDenied
    {
        return Err(folder::unusable(path, error));
    }
    let (head, durable) = (
        inspect(path, *memory).map_err(|error| folder::damaged(path, error))?,
        WatermarkFile::read(path),
    );
    if head < durable {
        let why = format_args!(
            "it had commits up to {durable}, and those after {head} cannot be read (to start without them, delete its {} file)",
            watermark_file::FILE
        );
        return Err(folder::damaged(path, why));
    }
    Ok((lock, open(Access::Write)?.into()))
}

/// The last commit, if no file is missing and the definitions can be read.
fn inspect(path: &Path, memory: usize) -> Result<Versionstamp> {
    let disk = Arc::new(Disk::open(path, memory, Access::Read)?);
    for file in disk.db.live_files()? {
        let name = file.name.trim_start_matches('/');
        if path
            .join(folder::DATABASE)
            .join(name)
            .metadata()
            .map(|found| found.len())
            .ok()
            != Some(file.size as u64)
        {
            return Err(Error::storage(format_args!("{name} is missing, or not of its size")));
        }
    }
    View::of_head(&disk).map(|head| head.versionstamp())
}
