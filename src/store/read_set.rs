//! What a transaction has read. It conflicts with any later commit that writes to a part of that.

use std::collections::{BTreeMap, BTreeSet};

use super::layout::{self, Key, KeyRange};
use crate::catalog::{Address, Space};

/// Past this many keys and ranges, a read counts as one of its whole space.
const MAX_READS: usize = 100_000;

#[derive(Clone, Debug, Default)]
pub struct ReadSet {
    pub keys: BTreeSet<Key>,
    /// Each start with its end. They do not overlap.
    pub ranges: BTreeMap<Key, Key>,
    /// Kept as names, since their keys are needed only when the catalog has changed.
    pub definitions: Vec<Address>,
}

impl ReadSet {
    pub fn add_key(&mut self, key: &[u8]) {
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
        // Merge it with each range that it touches.
        while let Some((other_start, other_end)) = self.ranges.range::<Key, _>(..=&end).next_back()
            && *other_end >= start
        {
            let other_start = other_start.clone();
            start = start.min(other_start.clone());
            end = end.max(other_end.clone());
            self.ranges.remove(&other_start);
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

    pub(super) fn covers(&self, key: &Key) -> bool {
        if self.keys.contains(key) {
            return true;
        }
        let nearest = self.ranges.range::<Key, _>(..=key).next_back();
        nearest.is_some_and(|(_, end)| key < end)
    }
}

fn definition_key(address: &Address) -> Key {
    layout::row_key(Space::CATALOG, &address.id())
}
