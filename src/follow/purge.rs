//! Gives up the events that hold a revoked column, even if the daemon dies just after the commit that drops it.

use crate::error::Result;
use crate::store::Store;

/// The metadata key that is there from before such a commit until its events have been given up.
const DUE: &str = "follow/purge";

/// Comes before the commit.
pub fn announce(store: &Store) -> Result<()> {
    store.set_metadata(DUE, Some(&[]))
}

/// Comes after the commit, and at each start.
pub fn finish(store: &Store) -> Result<()> {
    if store.metadata(DUE)?.is_some() {
        crate::failpoint::reach("purge");
        store.forget_history()?;
        store.set_metadata(DUE, None)?;
    }
    Ok(())
}
