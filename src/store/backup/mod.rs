//! Backups: the `default` column family as of one commit, with no events or history.
//!
//! A backup is a folder with two files, and this is a stored format. `entries` has each key and then its
//! value, both led by a big-endian length of 4 bytes. The first is the floor record that names the commit; the
//! others follow in order. `backup.json` is the [`Manifest`]. It is written last, so without it a backup is unfinished.

mod dump;
mod files;
mod restore;

use aws_lc_rs::digest::{Context, SHA256};
pub use dump::Dump;
pub use files::{Writer, verify};
pub use restore::restore;
use serde::{Deserialize, Serialize};

use super::Versionstamp;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Manifest {
    /// Of the keys and values, as in a data folder.
    pub format: u32,
    /// The last commit in it, and that commit's time.
    pub versionstamp: Versionstamp,
    pub time: jiff::Timestamp,
    /// Of `entries`.
    pub bytes: u64,
    pub sha256: String,
}

/// The length and the digest of what has passed.
#[derive(Clone)]
struct Checksum {
    bytes: u64,
    digest: Context,
}

impl Checksum {
    fn new() -> Self {
        Self {
            bytes: 0,
            digest: Context::new(&SHA256),
        }
    }

    fn add(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        self.digest.update(bytes);
    }

    fn sha256(&self) -> String {
        data_encoding::HEXLOWER.encode(self.digest.clone().finish().as_ref())
    }
}
