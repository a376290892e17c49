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

/// One step for a client. `old` and `new` are places in the lists that [`placements`] was given.
/// `index` is where the client puts the row, and is right when its turn comes.
#[derive(Clone, Copy)]
pub enum Placement {
    Leave { old: usize },
    Enter { new: usize, index: usize },
    Stay { old: usize, new: usize, index: usize },
}

/// What was taken out of the stretch that is shown, and what was put in.
pub struct Difference {
    pub gone: Vec<Entry>,
    /// Each with its place in the stretch.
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
        Difference {
            gone: edits.removed,
            come,
        }
    }
}

fn difference(was: Vec<Entry>, is: &[Entry]) -> Difference {
    let mut gone = Vec::new();
    let mut come = Vec::new();
    let mut was = was.into_iter().peekable();
    for (place, entry) in is.iter().enumerate() {
        let is_untouched = |old: &Entry| Arc::ptr_eq(&old.key, &entry.key);
        while let Some(old) = was.next_if(|old| !is_untouched(old) && old.key <= entry.key) {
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
    pub fn placements(&self) -> Vec<Placement> {
        let gone: Vec<_> = self.gone.iter().collect();
        let come: Vec<_> = self.come.iter().map(|(place, entry)| (*place, entry)).collect();
        placements(&gone, &come)
    }
}

/// What a client must do: first drop what leaves, then place the rest in their new order.
/// `come` is in that order, and has each entry's final place.
pub fn placements(gone: &[&Entry], come: &[(usize, &Entry)]) -> Vec<Placement> {
    let mut steps = Vec::with_capacity(gone.len().max(come.len()));
    let coming: AHashSet<&RecordId> = come.iter().map(|(_, entry)| &entry.id).collect();
    let mut staying = AHashMap::new();
    for (old, entry) in gone.iter().enumerate() {
        if coming.contains(&entry.id) {
            staying.insert(&entry.id, old);
        } else {
            steps.push(Placement::Leave { old });
        }
    }
    // Until its turn, a row that stays still stands at its old key. If that is ahead of the row at
    // hand, it pushes that row's index up by one.
    let mut waiting_behind: BTreeSet<&Entry> = staying.values().map(|old| gone[*old]).collect();
    let mut waiting_ahead = 0;
    for (new, (place, entry)) in come.iter().enumerate() {
        let old = staying.get(&entry.id).copied();
        if old.is_some_and(|old| !waiting_behind.remove(gone[old])) {
            waiting_ahead -= 1;
        }
        while waiting_behind.first().is_some_and(|waiting| waiting < entry) {
            waiting_behind.pop_first();
            waiting_ahead += 1;
        }
        let index = place + waiting_ahead;
        steps.push(match old {
            Some(old) => Placement::Stay { old, new, index },
            None => Placement::Enter { new, index },
        });
    }
    steps
}
