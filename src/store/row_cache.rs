//! The rows that were lately read by their key, kept decoded.
//!
//! The users of one app read much the same rows, each through queries of their own. Finding a row in RocksDB and
//! decoding it takes several times as long as all else that a query does with it.
//!
//! A write takes no lock here and removes nothing. It stamps its key's *stripe* with its commit. A row that was read
//! at one commit is right at another if its stripe was last stamped no later than both.

use std::sync::atomic::{AtomicU16, AtomicU64, Ordering};

use ahash::RandomState;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::layout::Versionstamp;
use crate::error::Result;
use crate::value::Object;

const STRIPES: usize = 1 << 16;
/// A heavier row would push out many others.
const MAX_ROW_WEIGHT: usize = 4 << 10;
/// About what an entry takes, besides its key and its row's values.
const ENTRY_BYTES: usize = 256;
const USUAL_BYTES: usize = 1 << 10;

pub struct RowCache {
    rows: Cache<Box<[u8]>, Cached, Bytes>,
    /// The last commit that wrote a key of each stripe.
    stripes: Box<[AtomicU64]>,
    /// A few bits of the key that each stripe last missed. A row is kept only when it is asked for a second time.
    last_missed: Box<[AtomicU16]>,
    hasher: RandomState,
    /// The stripes know of every write after this commit: not of an earlier run's, nor of what is loaded outside commits.
    complete_since: AtomicU64,
}

#[derive(Clone)]
struct Cached {
    row: Object,
    read_at: Versionstamp,
}

#[derive(Clone)]
struct Bytes;

impl Weighter<Box<[u8]>, Cached> for Bytes {
    fn weight(&self, key: &Box<[u8]>, cached: &Cached) -> u64 {
        // Values take about twice the bytes that they are counted as.
        (ENTRY_BYTES + key.len() + 2 * cached.row.weight()) as u64
    }
}

impl RowCache {
    pub fn new(bytes: usize) -> Self {
        Self {
            rows: Cache::with_weighter(1 + bytes / USUAL_BYTES, bytes as u64, Bytes),
            stripes: (0..STRIPES).map(|_| AtomicU64::new(0)).collect(),
            last_missed: (0..STRIPES).map(|_| AtomicU16::new(0)).collect(),
            hasher: RandomState::new(),
            complete_since: AtomicU64::new(0),
        }
    }

    /// Says that any key may have been written up to this commit.
    pub fn note_unknown_writes(&self, versionstamp: Versionstamp) {
        self.complete_since.fetch_max(versionstamp, Ordering::AcqRel);
    }

    fn stripe(&self, key: &[u8]) -> &AtomicU64 {
        &self.stripes[self.hasher.hash_one(key) as usize % STRIPES]
    }

    /// It must be called before anyone can read at that commit.
    pub fn note_write(&self, key: &[u8], versionstamp: Versionstamp) {
        self.stripe(key).store(versionstamp, Ordering::Release);
    }

    /// The earliest commit since which a key is known to have stayed as it is.
    fn unchanged_since(&self, key: &[u8]) -> Versionstamp {
        let written = self.stripe(key).load(Ordering::Acquire);
        written.max(self.complete_since.load(Ordering::Acquire))
    }

    /// It also notes this miss.
    fn was_missed_before(&self, key: &[u8]) -> bool {
        let hash = self.hasher.hash_one(key);
        let bits = (hash >> 48) as u16;
        self.last_missed[hash as usize % STRIPES].swap(bits, Ordering::Relaxed) == bits
    }

    /// A row as of a commit. `read` gives it from the store.
    pub fn get_or_read(
        &self,
        key: &[u8],
        at: Versionstamp,
        read: impl FnOnce() -> Result<Option<Object>>,
    ) -> Result<Option<Object>> {
        // The entry first: whoever put it there may know of a later write than this reader does.
        let cached = self.rows.get(key);
        let unchanged_since = self.unchanged_since(key);
        if let Some(cached) = cached.filter(|cached| unchanged_since <= cached.read_at.min(at)) {
            return Ok(Some(cached.row));
        }
        let row = read()?;
        if let Some(row) = &row
            && unchanged_since <= at
            && row.weight() <= MAX_ROW_WEIGHT
            && self.was_missed_before(key)
        {
            let row = row.clone();
            self.rows.insert(key.into(), Cached { row, read_at: at });
        }
        Ok(row)
    }
}
