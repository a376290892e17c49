//! The rows of a block, as other blocks look them up.

use std::collections::hash_map::Entry;

use ahash::AHashMap;
use smallvec::SmallVec;

use super::machine::weight_of;
use crate::few::FewMap;
use crate::sql::plan::Row;

/// About what a key's own entry takes.
const KEY_WEIGHT: usize = 128;

/// The key of a group or a lookup. Most are short or empty, and then need no allocation.
pub type KeyBytes = SmallVec<[u8; 24]>;

#[derive(Clone, Default)]
pub struct RowSet {
    /// A block with no key has all of its rows under the empty one.
    by_key: FewMap<KeyBytes, Bucket>,
    weight: usize,
}

/// Each row with how often it is there. Most keys have only one.
#[derive(Clone)]
enum Bucket {
    One(Row, i64),
    Many(Box<AHashMap<Row, i64>>),
}

impl RowSet {
    /// With `times` below zero, it takes the row out.
    pub fn add(&mut self, key: KeyBytes, row: Row, times: i64) {
        let key_weight = KEY_WEIGHT + key.len();
        let row_weight = weight_of(&row);
        let Some(bucket) = self.by_key.get_mut(&key) else {
            self.by_key.insert(key, Bucket::One(row, times));
            self.weight += key_weight + row_weight;
            return;
        };
        let old_length = bucket.len();
        bucket.add(row, times);
        let length = bucket.len();
        self.weight = self.weight + length * row_weight - old_length * row_weight;
        if length == 0 {
            self.by_key.remove(&key);
            self.weight -= key_weight;
        }
    }

    /// Those with this key or, with none, all.
    pub fn matching(&self, key: Option<&[u8]>) -> impl Iterator<Item = &Row> {
        let all = key.is_none().then(|| self.by_key.values()).into_iter().flatten();
        let own = key.and_then(|key| self.by_key.get(&KeyBytes::from(key)));
        let counted = own.into_iter().chain(all).flat_map(Bucket::rows);
        counted.flat_map(|(row, count)| std::iter::repeat_n(row, usize::try_from(*count).unwrap_or(0)))
    }

    pub fn weight(&self) -> usize {
        self.weight
    }
}

impl Bucket {
    fn add(&mut self, row: Row, times: i64) {
        match self {
            Self::One(own, count) if *own == row => *count += times,
            Self::One(own, count) => *self = Self::Many(AHashMap::from([(own.clone(), *count), (row, times)]).into()),
            Self::Many(rows) => match rows.entry(row) {
                Entry::Occupied(entry) if *entry.get() + times == 0 => _ = entry.remove(),
                entry => *entry.or_default() += times,
            },
        }
    }

    /// How many different rows it has.
    fn len(&self) -> usize {
        match self {
            Self::One(_, count) => usize::from(*count != 0),
            Self::Many(rows) => rows.len(),
        }
    }

    fn rows(&self) -> impl Iterator<Item = (&Row, &i64)> {
        let (one, many) = match self {
            Self::One(row, count) => (Some((row, count)), None),
            Self::Many(rows) => (None, Some(rows.iter())),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }
}
