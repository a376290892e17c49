//! A backup's folder: writing it, and checking it.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::manifest::{Checksum, Manifest};
use crate::error::{Error, Result, bail};
use crate::store::commit::decode_floor_record;
use crate::store::{folder, layout};

const ENTRIES: &str = "entries";
const MANIFEST: &str = "backup.json";

/// Removes what it wrote if it is dropped unfinished.
pub struct Writer {
    path: PathBuf,
    entries: File,
    is_finished: bool,
}

impl Writer {
    pub fn create(path: &Path) -> Result<Self> {
        let failed = |error| unwritable(path, error);
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)
            .map_err(failed)?;
        // A volume of its own has this one entry from the start.
        let mut found = path.read_dir().map_err(failed)?.flatten();
        if found.any(|entry| entry.file_name() != "lost+found") {
            bail!(
                "The folder {} is not empty. A backup never overwrites: name a new folder",
                path.display()
            );
        }
        Ok(Self {
            entries: private_file(&path.join(ENTRIES)).map_err(failed)?,
            path: path.into(),
            is_finished: false,
        })
    }

    pub fn write(&mut self, piece: &[u8]) -> Result<()> {
        self.entries
            .write_all(piece)
            .map_err(|error| unwritable(&self.path, error))
    }

    /// Reads back what was written, and only then makes it a backup.
    pub fn finish(mut self, manifest: &Manifest) -> Result<()> {
        let failed = |error| unwritable(&self.path, error);
        self.entries.sync_all().map_err(failed)?;
        check_entries(&self.path, manifest)?;
        crate::failpoint::reach("backup-manifest");
        write_manifest(&self.path, manifest).map_err(failed)?;
        self.is_finished = true;
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if !self.is_finished {
            _ = fs::remove_file(self.path.join(MANIFEST));
            _ = fs::remove_file(self.path.join(ENTRIES));
        }
    }
}

fn write_manifest(path: &Path, manifest: &Manifest) -> io::Result<()> {
    let mut file = private_file(&path.join(MANIFEST))?;
    writeln!(file, "{}", serde_json::to_string_pretty(manifest)?)?;
    file.sync_all()?;
    folder::sync(path)?;
    folder::sync(&path.join(".."))
}

/// A backup has password hashes and signing keys in it.
fn private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

/// Checks that the folder is a whole backup, of a format that this release reads.
pub fn verify(path: &Path) -> Result<Manifest> {
    let text = match fs::read(path.join(MANIFEST)) {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(
            "{} is not a backup, or is an unfinished one: it has no {MANIFEST}. Name a folder that `lqrouter backup` completed",
            path.display()
        ),
        other => other.map_err(|error| unreadable(path, error))?,
    };
    let malformed = |error| damaged(path, format_args!("{MANIFEST}: {error}"));
    // A newer format may have other fields.
    let fields: serde_json::Value = serde_json::from_slice(&text).map_err(malformed)?;
    if let Some(format) = fields["format"].as_u64().and_then(|format| u32::try_from(format).ok())
        && format > layout::FORMAT
    {
        return Err(folder::newer(format_args!("The backup {}", path.display()), format));
    }
    let manifest = serde_json::from_value(fields).map_err(malformed)?;
    check_entries(path, &manifest)?;
    Ok(manifest)
}

pub(super) fn open_entries(path: &Path) -> Result<BufReader<File>> {
    match File::open(path.join(ENTRIES)) {
        Ok(file) => Ok(BufReader::with_capacity(1 << 20, file)),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(damaged(path, format_args!("{ENTRIES} is missing"))),
        Err(error) => Err(unreadable(path, error)),
    }
}

pub(super) fn read_part(entries: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    let mut part = Vec::new();
    entries.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length);
    let is_whole = entries.take(length.into()).read_to_end(&mut part)? == length as usize;
    if is_whole {
        Ok(part)
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

fn check_entries(path: &Path, manifest: &Manifest) -> Result<()> {
    let mut entries = open_entries(path)?;
    let mut checksum = Checksum::new();
    while let bytes @ [_, ..] = entries.fill_buf().map_err(|error| unreadable(path, error))? {
        let length = bytes.len();
        checksum.add(bytes);
        entries.consume(length);
    }
    if checksum.bytes != manifest.bytes {
        return Err(damaged(
            path,
            format_args!("{ENTRIES} has {} bytes, not {}", checksum.bytes, manifest.bytes),
        ));
    }
    if checksum.sha256() != manifest.sha256 {
        return Err(damaged(path, format_args!("{ENTRIES} does not match its SHA-256")));
    }
    // The first entry is the floor record, which names the last commit.
    let mut entries = open_entries(path)?;
    let _key = read_part(&mut entries).map_err(|error| damaged(path, error))?;
    let record = read_part(&mut entries).map_err(|error| damaged(path, error))?;
    let (versionstamp, header) = decode_floor_record(&record).map_err(|error| damaged(path, error))?;
    if versionstamp != manifest.versionstamp || i128::from(header.time) != manifest.time.as_nanosecond() {
        return Err(damaged(
            path,
            format_args!("{MANIFEST} names another commit than {ENTRIES} holds"),
        ));
    }
    Ok(())
}

pub(super) fn damaged(path: &Path, why: impl Display) -> Error {
    Error::storage(format_args!(
        "The backup {} is damaged: {why}. Use another backup",
        path.display()
    ))
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    Error::storage(format_args!("Cannot read the backup {}: {error}", path.display()))
}

fn unwritable(path: &Path, error: io::Error) -> Error {
    Error::storage(format_args!(
        "Cannot write the backup {}: {error}. Name a folder that you can write to, with space free",
        path.display()
    ))
}
