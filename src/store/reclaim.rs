//! Gives the file system back the bytes of a retired space.
//!
//! Deleting its keys frees nothing by itself. RocksDB rewrites files only as new writes come, and even then keeps what
//! any snapshot can see, which in a quiet store is everything. So the space is compacted away under a filter, which
//! takes no notice of snapshots. That is safe once none is left from before the commit that retired it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ahash::AHashMap;
use parking_lot::Mutex;
use rocksdb::DB;
use rocksdb::compaction_filter::Decision;

use super::layout;
use crate::catalog::Space;
use crate::error::Result;

/// Space 0 is the folder's own, and is never retired.
const NO_SPACE: u64 = 0;

#[derive(Default)]
pub struct Reclaimer {
    /// The space whose keys compaction drops.
    doomed: Arc<AtomicU64>,
    /// For each space that was retired since the store was opened, RocksDB's sequence number after that commit.
    retired_at: Mutex<AHashMap<Space, u64>>,
}

impl Reclaimer {
    /// The compaction filter of the data.
    pub fn filter(&self) -> impl FnMut(u32, &[u8], &[u8]) -> Decision + Send + use<> {
        let doomed = self.doomed.clone();
        move |_, key, _| match doomed.load(Ordering::Relaxed) {
            NO_SPACE => Decision::Keep,
            space if layout::space_of(key).0 == space => Decision::Remove,
            _ => Decision::Keep,
        }
    }

    /// Comes just before the commit that retires them is written.
    pub fn note_retired(&self, spaces: &[Space], db: &DB) {
        for space in spaces {
            self.retired_at.lock().insert(*space, db.latest_sequence_number() + 1);
        }
    }

    /// Whether a snapshot from before its retirement is still open, such as that of a backup or an export.
    pub fn is_in_use(&self, space: Space, db: &DB) -> Result<bool> {
        let Some(retired_at) = self.retired_at.lock().get(&space).copied() else {
            return Ok(false);
        };
        let oldest = db.property_int_value("rocksdb.oldest-snapshot-sequence")?;
        Ok(oldest.is_some_and(|oldest| oldest != 0 && oldest < retired_at))
    }

    /// From now on, compaction drops this space, in place of the last one.
    pub fn doom(&self, space: Space) {
        self.retired_at.lock().remove(&space);
        self.doomed.store(space.0, Ordering::Relaxed);
    }
}
