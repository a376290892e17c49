//! The rows of a block, as other blocks look them up.

use std::collections::hash_map::Entry;

use ahash::AHashMap;

use super::machine::weight_of;
use crate::sql::plan::Row;

/// About what a key's own map takes.
const KEY_WEIGHT: usize = 192;

#[derive(Clone, Default)]
pub struct RowSet {
    /// Each row with how often it is there. A block with no key has all of its rows under the empty one.
    by_key: AHashMap<Vec<u8>, AHashMap<Row, i64>>,
    weight: usize,
}

impl RowSet {
    /// With `times` below zero, it takes the row out.
    pub fn add(&mut self, key: Vec<u8>, row: Row, times: i64) {
        let key_weight = KEY_WEIGHT + key.len();
        let mut bucket = match self.by_key.entry(key) {
            Entry::Occupied(bucket) => bucket,
            Entry::Vacant(bucket) => {
                self.weight += key_weight;
                bucket.insert_entry(AHashMap::new())
            }
        };
        let weight = weight_of(&row);
        match bucket.get_mut().entry(row) {
            Entry::Vacant(entry) => {
                entry.insert(times);
                self.weight += weight;
            }
            Entry::Occupied(entry) if *entry.get() + times == 0 => {
                entry.remove();
                self.weight -= weight;
            }
            Entry::Occupied(mut entry) => *entry.get_mut() += times,
        }
        if bucket.get().is_empty() {
            bucket.remove();
            self.weight -= key_weight;
        }
    }

    /// Those with this key or, with none, all.
    pub fn matching(&self, key: Option<&[u8]>) -> impl Iterator<Item = &Row> {
        let all = key.is_none().then(|| self.by_key.values()).into_iter().flatten();
        let buckets = key.and_then(|key| self.by_key.get(key)).into_iter().chain(all);
        let counted = buckets.flatten();
        counted.flat_map(|(row, count)| std::iter::repeat_n(row, usize::try_from(*count).unwrap_or(0)))
    }

    pub fn weight(&self) -> usize {
        self.weight
    }
}
