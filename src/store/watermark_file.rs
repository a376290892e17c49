//! A file beside the database that says how far the watermark has come.
//!
//! RocksDB takes a damaged or missing log for the torn end of a crash, and opens without those commits.
//! This file tells the two apart. It is written after a sync and is never synced itself, so it may be
//! behind, but never ahead.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::folder::{self, WATERMARK_FILE};
use super::layout::Versionstamp;
use crate::error::Result;

pub struct WatermarkFile(File);

impl WatermarkFile {
    pub fn open(path: &Path) -> Result<Self> {
        let opened = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(path.join(WATERMARK_FILE));
        opened.map(Self).map_err(|error| folder::unusable(path, error))
    }

    /// A commit that is known to have been durable, or 0.
    pub fn read(path: &Path) -> Versionstamp {
        std::fs::read_to_string(path.join(WATERMARK_FILE))
            .ok()
            .and_then(|text| text.trim().parse().ok())
            .unwrap_or(0)
    }

    /// If this fails, the file is only further behind.
    pub fn record(&self, durable: Versionstamp) {
        _ = self.0.write_all_at(format!("{durable:020}\n").as_bytes(), 0);
    }
}
