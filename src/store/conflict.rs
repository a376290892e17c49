//! The check of optimistic concurrency control: did a commit after a transaction's base write to what it read?

use super::disk::{Disk, Family};
use super::head::Head;
use super::layout::{self, Key, KeyRange, Versionstamp};
use super::read_set::ReadSet;
use crate::catalog::Space;
use crate::error::Result;
use crate::value::key;

/// How many history entries a check may look at before it assumes a conflict.
const MAX_HISTORY: usize = 10_000;

pub fn check(disk: &Disk, head: &Head, base: Versionstamp, reads: &ReadSet) -> Result<bool> {
    let definitions: Vec<Key> = if disk.has_changed(Space::CATALOG, base) {
        reads.definition_keys().collect()
    } else {
        Vec::new()
    };
    if definitions.is_empty() && !reads.spaces().any(|space| disk.has_changed(space, base)) {
        return Ok(false);
    }

    // The commits are cloned, so that the ring is not locked while their keys are compared.
    let recent: Option<Vec<_>> = head
        .ring()
        .after(base)
        .map(|recent| recent.map(|applied| applied.commit.clone()).collect());
    if let Some(commits) = recent {
        let mut written = commits.iter().flat_map(|commit| &commit.keys);
        return Ok(written.any(|key| reads.covers(key) || definitions.contains(key)));
    }

    // The base is older than the ring, so look in the history of what was read.
    let keys = reads.keys.iter().chain(&definitions).map(|key| KeyRange {
        start: layout::history_key(key, base + 1),
        end: key::after(key),
    });
    let ranges = reads.ranges.iter().map(|(start, end)| KeyRange {
        start: start.clone(),
        end: end.clone(),
    });
    let tip = head.tip();
    let mut seen = 0;
    for range in keys.chain(ranges) {
        if !disk.has_changed(layout::space_of(&range.start), base) {
            continue;
        }
        for entry in tip.snapshot().scan(Family::History, &range, false) {
            if seen > MAX_HISTORY {
                return Ok(true);
            }
            let (_, written_at) = layout::split_history_key(&entry?.0);
            if written_at > base {
                return Ok(true);
            }
            seen += 1;
        }
    }
    // Trimmed history may have held a conflict.
    Ok(disk.check_history(base).is_err())
}
