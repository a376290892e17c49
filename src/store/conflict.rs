//! What a transaction has read, and whether a later commit wrote to any of it.

use std::collections::{BTreeMap, BTreeSet};

use super::disk::Family;
use super::layout::{self, Key, KeyRange};
use super::view::entries;
use super::{Store, Versionstamp};
use crate::catalog::{Address, Space};
use crate::error::Result;

/// Past this many keys and ranges, a read counts as one of its whole space.
const MAX_READS: usize = 100_000;
/// How many history entries a check may look at before it assumes a conflict.
const MAX_HISTORY: usize = 10_000;

#[derive(Clone, Debug, Default)]
pub struct Reads {
    pub keys: BTreeSet<Key>,
    /// Each start with its end. They do not overlap.
    pub ranges: BTreeMap<Key, Key>,
    /// Kept as names, since their keys are needed only when the catalog has changed.
    pub definitions: Vec<Address>,
}

impl Reads {
    pub(super) fn add_key(&mut self, key: &[u8]) {
        if self.keys.len() < MAX_READS {
            self.keys.insert(key.to_vec());
        } else {
            self.add_range(&KeyRange::space(layout::space_of(key)));
        }
    }

    pub(super) fn add_range(&mut self, range: &KeyRange) {
        let KeyRange { mut start, mut end } = if self.ranges.len() < MAX_READS {
            range.clone()
        } else {
            KeyRange::space(layout::space_of(&range.start))
        };
        while let Some((other, other_end)) = self
            .ranges
            .range::<Key, _>(..=&end)
            .next_back()
            .filter(|(_, other_end)| **other_end >= start)
        {
            let other = other.clone();
            (start, end) = (start.min(other.clone()), end.max(other_end.clone()));
            self.ranges.remove(&other);
        }
        self.ranges.insert(start, end);
    }

    pub(super) fn add_definition(&mut self, address: Address) {
        if self.definitions.len() >= 64 {
            self.add_key(&definition_key(&address));
        } else if !self.definitions.contains(&address) {
            self.definitions.push(address);
        }
    }

    pub fn definition_keys(&self) -> impl Iterator<Item = Key> {
        self.definitions.iter().map(definition_key)
    }

    /// The spaces of the keys and ranges, with repeats.
    pub fn spaces(&self) -> impl Iterator<Item = Space> {
        self.keys
            .iter()
            .chain(self.ranges.keys())
            .map(|key| layout::space_of(key))
    }

    fn covers(&self, key: &Key) -> bool {
        self.keys.contains(key)
            || self
                .ranges
                .range::<Key, _>(..=key)
                .next_back()
                .is_some_and(|(_, end)| key < end)
    }
}

fn definition_key(address: &Address) -> Key {
    layout::row_key(Space::CATALOG, &address.id())
}

impl Store {
    /// Whether a commit after `base` wrote to something in `reads`. It may err towards yes. The answer
    /// holds only while nothing is appended, which the caller sees to.
    pub fn conflicts(&self, base: Versionstamp, reads: &Reads) -> Result<bool> {
        let definitions: Vec<Key> = if self.disk.has_changed(Space::CATALOG, base) {
            reads.definition_keys().collect()
        } else {
            Vec::new()
        };
        if definitions.is_empty() && !reads.spaces().any(|space| self.disk.has_changed(space, base)) {
            return Ok(false);
        }
        let (tip, recent) = {
            let state = self.state.lock();
            let since = state.ring.len().checked_sub((state.tip.versionstamp() - base) as usize);
            (
                state.tip.clone(),
                since.map(|since| {
                    state
                        .ring
                        .range(since..)
                        .map(|applied| applied.commit.clone())
                        .collect::<Vec<_>>()
                }),
            )
        };
        if let Some(commits) = recent {
            return Ok(commits
                .iter()
                .flat_map(|commit| &commit.keys)
                .any(|key| reads.covers(key) || definitions.contains(key)));
        }
        let keys = reads.keys.iter().chain(&definitions).map(|key| KeyRange {
            start: layout::history_key(key, base + 1),
            end: crate::value::key::after(key),
        });
        let ranges = reads.ranges.iter().map(|(start, end)| KeyRange {
            start: start.clone(),
            end: end.clone(),
        });
        let changed = keys
            .chain(ranges)
            .filter(|range| self.disk.has_changed(layout::space_of(&range.start), base));
        for (seen, entry) in changed
            .flat_map(|range| entries(tip.snapshot().iterator(Family::History, &range), false))
            .enumerate()
        {
            if seen > MAX_HISTORY || layout::split_history_key(&entry?.0).1 > base {
                return Ok(true);
            }
        }
        Ok(self.disk.check_history(base).is_err())
    }
}
