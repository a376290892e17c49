//! What a backup says of itself, and the checksum that ties that to its entries.

use aws_lc_rs::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use crate::store::layout::Versionstamp;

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
pub struct Checksum {
    pub bytes: u64,
    digest: Context,
}

impl Checksum {
    pub fn new() -> Self {
        Self {
            bytes: 0,
            digest: Context::new(&SHA256),
        }
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        self.digest.update(bytes);
    }

    pub fn sha256(&self) -> String {
        data_encoding::HEXLOWER.encode(self.digest.clone().finish().as_ref())
    }
}
