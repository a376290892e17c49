//! Chooses between indexes that could each serve a read, by looking at them.
//!
//! The shape of `tenant = 1 AND assignee = 7` does not say which of the two finds fewer rows, and there are no
//! statistics. But stepping through an index costs a small part of what reading its rows does. So the candidates step
//! through theirs side by side, and the first to reach its end is the one to read.

use super::Runner;
use crate::catalog::Table;
use crate::error::Result;
use crate::plan::access::{AccessPath, Keys, ScanHints};
use crate::query::KeyRanges;
use crate::store::{Entries, Rows};

/// If the index that looks best has no more entries than this, no other is tried.
const FEW_ENTRIES: usize = 32;
/// If none has ended after so many, the one that looks best is read.
const MAX_ENTRIES: usize = 16_384;
/// One that has the rows in the wanted order is read only in part, so less is to be gained.
const MAX_ENTRIES_IF_IN_ORDER: usize = 512;

impl Runner<'_> {
    /// For a reader to whom it does not matter in which order rows are found, beyond what `hints` asks for.
    pub fn narrowest_path<'t>(
        &self,
        table: &'t Table,
        key_ranges: &KeyRanges,
        hints: ScanHints,
    ) -> Result<AccessPath<'t>> {
        let likeliest = AccessPath::new(table, key_ranges, hints);
        let mut rivals = likeliest.rivals(key_ranges, hints);
        if rivals.is_empty() {
            return Ok(likeliest);
        }
        let most = if hints.order.is_some() && likeliest.is_presorted() {
            MAX_ENTRIES_IF_IN_ORDER
        } else {
            MAX_ENTRIES
        };
        Ok(match self.first_to_end(&likeliest, &rivals, most)? {
            Some(rival) => rivals.swap_remove(rival),
            None => likeliest,
        })
    }

    /// The place of the rival that has the fewest entries, if those are fewer than the likeliest's and than `most`.
    fn first_to_end(&self, likeliest: &AccessPath, rivals: &[AccessPath], most: usize) -> Result<Option<usize>> {
        let has_ended = |entries: &mut Entries| entries.next().transpose().map(|entry| entry.is_none());
        let mut own = index_entries(self.rows, likeliest);
        for _ in 0..FEW_ENTRIES {
            if has_ended(&mut own)? {
                return Ok(None);
            }
        }
        let mut others: Vec<Entries> = rivals.iter().map(|rival| index_entries(self.rows, rival)).collect();
        for _ in 0..most {
            for (place, other) in others.iter_mut().enumerate() {
                if has_ended(other)? {
                    return Ok(Some(place));
                }
            }
            if has_ended(&mut own)? {
                break;
            }
        }
        Ok(None)
    }
}

fn index_entries<'a>(rows: &'a dyn Rows, path: &'a AccessPath) -> Entries<'a> {
    Box::new(path.ranges.iter().flat_map(move |range| match &range.keys {
        Keys::Range(keys) => rows.scan(keys, false),
        Keys::One(key) => Box::new(std::iter::once(Ok((key.clone(), Vec::new())))),
    }))
}
