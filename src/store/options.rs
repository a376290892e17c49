//! How a store is set up.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Options {
    pub path: PathBuf,
    pub sync: bool,
    pub retention: Duration,
    pub max_size: u64,
    /// Keep no events until `Store::capture` is first called.
    pub on_demand: bool,
    /// For RocksDB's cache and write buffers together.
    pub memory: usize,
}
