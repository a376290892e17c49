//! An ordered list of which a client sees one stretch, and the steps that take that stretch from one
//! state to the next.

use std::collections::BTreeSet;
use std::sync::Arc;

use ahash::{AHashMap, AHashSet};

use crate::plan::Limit;
use crate::value::{RecordId, Value};

/// Up to this many edits, moving the tail of the list for each costs less than one pass over it.
const FEW_EDITS: usize = 16;
/// About what an entry takes, besides its key.
const ENTRY_WEIGHT: usize = 200;

/// A row's or a group's place in an order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub key: Arc<[u8]>,
    pub id: RecordId,
}

/// One row of a result, in its place.
#[derive(Clone)]
pub struct Row {
    pub entry: Entry,
    /// `None` if the result is too large to keep, so that the row has to be evaluated.
    pub result: Option<Value>,
}

#[derive(Clone)]
pub struct Ranking {
    entries: Vec<Entry>,
    limit: Limit,
    weight: usize,
}

/// The edits of one step.
pub struct Edits {
    /// The stretch as it was, unless the client sees the whole list.
    was_shown: Option<Vec<Entry>>,
    removed: Vec<Entry>,
    added: Vec<Entry>,
}

/// One step for a client. `old` and `new` are places in the lists of a [`Difference`].
/// `index` is where the client puts the row, and is right when its turn comes.
#[derive(Clone, Copy)]
pub enum Placement {
    Leave {
        old: usize,
    },
    Enter {
        new: usize,
        index: usize,
    },
    /// Without `has_moved`, the client has the row at `index` already.
    Stay {
        old: usize,
        new: usize,
        index: usize,
        has_moved: bool,
    },
}

/// What was taken out of the stretch that is shown, and what was put in. Each has its place there, before or after.
pub struct Difference {
    pub gone: Vec<(usize, Entry)>,
    pub come: Vec<(usize, Entry)>,
}

pub fn weight(key: &[u8]) -> usize {
    ENTRY_WEIGHT + key.len()
}

impl Ranking {
    pub fn new(limit: Limit) -> Self {
        Self {
            entries: Vec::new(),
            limit,
            weight: 0,
        }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn shown(&self) -> &[Entry] {
        let length = self.entries.len();
        &self.entries[self.limit.start.min(length)..self.limit.end().min(length)]
    }

    /// Where the entry with this key stands in the stretch that is shown.
    pub fn shown_place(&self, key: &[u8]) -> usize {
        self.shown().partition_point(|entry| *entry.key < *key)
    }

    /// Adds an entry that comes after all that are there.
    pub fn push(&mut self, entry: Entry) {
        self.weight += weight(&entry.key);
        self.entries.push(entry);
    }

    /// Gives the entries that were cut off.
    pub fn truncate(&mut self, length: usize) -> Vec<Entry> {
        let cut = self.entries.split_off(length.min(self.entries.len()));
        self.weight -= cut.iter().map(|entry| weight(&entry.key)).sum::<usize>();
        cut
    }

    pub fn begin(&self) -> Edits {
        let was_shown = (self.limit != Limit::NONE).then(|| self.shown().to_vec());
        Edits {
            was_shown,
            removed: Vec::new(),
            added: Vec::new(),
        }
    }

    fn find(&self, key: &[u8]) -> Result<usize, usize> {
        self.entries.binary_search_by(|entry| (*entry.key).cmp(key))
    }

    /// Takes out the entries with the keys in `old`, and puts in `new`.
    pub fn replace(&mut self, old: &[Arc<[u8]>], new: Vec<Entry>, edits: &mut Edits) {
        let mut places: Vec<usize> = old.iter().filter_map(|key| self.find(key).ok()).collect();
        places.sort_unstable();
        for place in &places {
            self.weight -= weight(&self.entries[*place].key);
            edits.removed.push(self.entries[*place].clone());
        }
        for entry in &new {
            self.weight += weight(&entry.key);
            edits.added.push(entry.clone());
        }
        if places.len() + new.len() <= FEW_EDITS {
            for place in places.into_iter().rev() {
                self.entries.remove(place);
            }
            for entry in new {
                let (Ok(place) | Err(place)) = self.find(&entry.key);
                self.entries.insert(place, entry);
            }
            return;
        }
        let mut place = 0;
        self.entries.retain(|_| {
            place += 1;
            places.binary_search(&(place - 1)).is_err()
        });
        self.entries.extend(new);
        self.entries.sort();
    }

    /// An entry that was replaced is both gone and come, even with the same key. One that was not touched is neither.
    pub fn finish(&self, edits: Edits) -> Difference {
        if let Some(was_shown) = edits.was_shown {
            return difference(was_shown, self.shown());
        }
        let placed = |entry: Entry| Some((self.find(&entry.key).ok()?, entry));
        let mut come: Vec<_> = edits.added.into_iter().filter_map(placed).collect();
        come.sort_unstable_by_key(|(place, _)| *place);
        let mut removed = edits.removed;
        removed.sort_unstable();
        let with_old_place = |(gone_ahead, entry): (usize, Entry)| {
            let (Ok(all_ahead) | Err(all_ahead)) = self.find(&entry.key);
            let come_ahead = come.partition_point(|(place, _)| *place < all_ahead);
            (all_ahead - come_ahead + gone_ahead, entry)
        };
        let gone = removed.into_iter().enumerate().map(with_old_place).collect();
        Difference { gone, come }
    }
}

fn difference(was: Vec<Entry>, is: &[Entry]) -> Difference {
    let mut gone = Vec::new();
    let mut come = Vec::new();
    let mut was = was.into_iter().enumerate().peekable();
    for (place, entry) in is.iter().enumerate() {
        let is_untouched = |(_, old): &(usize, Entry)| Arc::ptr_eq(&old.key, &entry.key);
        while let Some(old) = was.next_if(|old| !is_untouched(old) && old.1.key <= entry.key) {
            gone.push(old);
        }
        if was.next_if(is_untouched).is_none() {
            come.push((place, entry.clone()));
        }
    }
    gone.extend(was);
    Difference { gone, come }
}

impl Difference {
    /// What a client must do: first drop what leaves, then place the rest in their new order.
    ///
    /// It goes by places, and not by keys. A key may come from a column that the user cannot read, so a change of
    /// it must not show unless the order changes.
    ///
    /// Say `a b c` becomes `b c a`, and `b` was written but keeps its key. `b` is placed first. `a` still waits ahead of
    /// it, so its index is 1, where it is already. Then `a` moves to 2.
    pub fn placements(&self) -> Vec<Placement> {
        let mut steps = Vec::with_capacity(self.gone.len().max(self.come.len()));
        let coming: AHashSet<&RecordId> = self.come.iter().map(|(_, entry)| &entry.id).collect();
        let mut staying = AHashMap::new();
        for (old, (_, entry)) in self.gone.iter().enumerate() {
            if coming.contains(&entry.id) {
                staying.insert(&entry.id, old);
            } else {
                steps.push(Placement::Leave { old });
            }
        }
        // Until its turn, a row that stays still stands at its old place. If that is ahead of the row at
        // hand, it pushes that row's index up by one.
        let mut waiting_behind: BTreeSet<usize> = staying.values().copied().collect();
        let mut waiting_ahead = 0;
        let untouched_ahead_of = |old: usize| self.gone[old].0 - old;
        for (new, (place, entry)) in self.come.iter().enumerate() {
            let untouched_ahead = place - new;
            let old = staying.get(&entry.id).copied();
            let keeps_key = old.filter(|old| self.gone[*old].1.key == entry.key);
            let is_ahead = |waiting: &usize| {
                untouched_ahead_of(*waiting) < untouched_ahead || keeps_key.is_some_and(|old| *waiting < old)
            };
            while waiting_behind.first().is_some_and(is_ahead) {
                waiting_behind.pop_first();
                waiting_ahead += 1;
            }
            let Some(old) = old else {
                let index = place + waiting_ahead;
                steps.push(Placement::Enter { new, index });
                continue;
            };
            let has_moved = waiting_behind.first() != Some(&old) || untouched_ahead_of(old) != untouched_ahead;
            if !waiting_behind.remove(&old) {
                waiting_ahead -= 1;
            }
            let index = place + waiting_ahead;
            steps.push(Placement::Stay {
                old,
                new,
                index,
                has_moved,
            });
        }
        steps
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn entry(id: usize, key: u8) -> Entry {
        Entry {
            key: [key, id as u8].into(),
            id: RecordId::opaque(id.to_string()),
        }
    }

    fn ids(entries: &[Entry]) -> Vec<RecordId> {
        entries.iter().map(|entry| entry.id.clone()).collect()
    }

    /// For each row, its key before and after if it is there, and whether it is written even if its key stays.
    fn rows() -> impl Strategy<Value = Vec<(Option<u8>, Option<u8>, bool)>> {
        let key = || prop::option::weighted(0.9, 0..4u8);
        prop::collection::vec((key(), key(), any::<bool>()), 0..7)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_client_ends_in_the_new_order_and_moves_nothing_if_that_is_the_old(rows in rows(), is_limited: bool) {
            let limit = if is_limited { Limit { start: 1, count: 4 } } else { Limit::NONE };
            let mut ranking = Ranking::new(limit);
            let first = rows.iter().enumerate().filter_map(|(id, row)| Some(entry(id, row.0?)));
            ranking.replace(&[], first.collect(), &mut ranking.begin());
            let before = ids(ranking.shown());

            let mut removed = Vec::new();
            let mut added = Vec::new();
            for (id, (old, new, is_written)) in rows.into_iter().enumerate() {
                if old != new || is_written {
                    removed.extend(old.map(|key| entry(id, key).key));
                    added.extend(new.map(|key| entry(id, key)));
                }
            }
            let mut edits = ranking.begin();
            ranking.replace(&removed, added, &mut edits);
            let difference = ranking.finish(edits);

            let mut client = before.clone();
            let mut moves = 0;
            for step in difference.placements() {
                match step {
                    Placement::Leave { old } => client.retain(|id| *id != difference.gone[old].1.id),
                    Placement::Enter { new, index } => client.insert(index, difference.come[new].1.id.clone()),
                    Placement::Stay { new, index, has_moved, .. } => {
                        let id = &difference.come[new].1.id;
                        if has_moved {
                            client.retain(|other| other != id);
                            client.insert(index, id.clone());
                            moves += 1;
                        }
                        prop_assert_eq!(&client[index], id);
                    }
                }
            }
            prop_assert_eq!(&client, &ids(ranking.shown()));
            prop_assert!(client != before || moves == 0);
        }
    }
}
