//! An ordered list of which a client sees one stretch, and the changes that take that stretch from
//! one state to the next, each with the index that is right when its turn comes.

use std::collections::BTreeSet;
use std::sync::Arc;

use ahash::{AHashMap, AHashSet};

use crate::error::Result;
use crate::execute::order::SortKey;
use crate::value::RecordId;

#[derive(Debug)]
pub struct Ranked {
    /// No two are equal: it ends with the id.
    pub key: SortKey,
    pub id: RecordId,
}

pub type Entry = Arc<Ranked>;

pub struct Ranking {
    entries: Vec<Entry>,
    start: usize,
    limit: usize,
    weight: usize,
}

/// The edits of one step.
pub struct Edits {
    /// The stretch as it was, unless the client sees the whole list.
    was_shown: Option<Vec<Entry>>,
    removed: Vec<Entry>,
    added: Vec<Entry>,
}

pub enum Change<'a> {
    Leave(&'a RecordId),
    Enter(&'a RecordId, usize),
    /// With its index, and whether its key changed. If not, it may well be as it was.
    Stay(&'a RecordId, usize, bool),
}

/// About what an entry with this key takes.
pub fn weight(key: &SortKey) -> usize {
    160 + key.len()
}

impl Ranking {
    pub fn new((start, limit): (usize, usize)) -> Self {
        Self { entries: Vec::new(), start, limit, weight: 0 }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    /// How many entries it takes to fill the stretch.
    pub fn needed(&self) -> usize {
        self.start.saturating_add(self.limit)
    }

    pub fn shown(&self) -> &[Entry] {
        &self.entries[self.start.min(self.entries.len())..self.needed().min(self.entries.len())]
    }

    /// Adds entries that come after all that are there, in order.
    pub fn append(&mut self, entries: impl IntoIterator<Item = Entry>) {
        self.entries.extend(entries.into_iter().inspect(|entry| self.weight += weight(&entry.key)));
    }

    pub fn truncate(&mut self, length: usize) -> Vec<Entry> {
        let cut = self.entries.split_off(length.min(self.entries.len()));
        self.weight -= cut.iter().map(|entry| weight(&entry.key)).sum::<usize>();
        cut
    }

    pub fn begin(&self) -> Edits {
        Edits {
            was_shown: (self.start > 0 || self.limit < usize::MAX).then(|| self.shown().to_vec()),
            removed: Vec::new(),
            added: Vec::new(),
        }
    }

    /// For a step that replaces the whole list.
    pub fn begin_from(was_shown: &[Entry]) -> Edits {
        Edits { was_shown: Some(was_shown.to_vec()), removed: Vec::new(), added: Vec::new() }
    }

    fn find(&self, key: &SortKey) -> Result<usize, usize> {
        self.entries.binary_search_by(|entry| entry.key.cmp(key))
    }

    /// Takes out the entries with the keys in `old`, and puts in `new`.
    pub fn replace(&mut self, old: &[SortKey], new: Vec<Entry>, edits: &mut Edits) {
        /// Up to this many edits, moving the tail of the list for each costs less than one pass over it.
        const FEW: usize = 16;
        let mut places: Vec<usize> = old.iter().filter_map(|key| self.find(key).ok()).collect();
        places.sort_unstable();
        edits.removed.extend(
            places.iter().map(|at| self.entries[*at].clone()).inspect(|entry| self.weight -= weight(&entry.key)),
        );
        edits.added.extend(new.iter().cloned().inspect(|entry| self.weight += weight(&entry.key)));
        if places.len() + new.len() <= FEW {
            places.into_iter().rev().for_each(|at| drop(self.entries.remove(at)));
            for entry in new {
                let (Ok(at) | Err(at)) = self.find(&entry.key);
                self.entries.insert(at, entry);
            }
        } else {
            let mut each = 0..;
            self.entries.retain(|_| each.next().is_some_and(|at| places.binary_search(&at).is_err()));
            self.entries.extend(new);
            self.entries.sort_by(|a, b| a.key.cmp(&b.key));
        }
    }

    /// Calls `each` with what the client must do: first what leaves, then the rest in their new order.
    /// An entry that was replaced by one with the same key stays; one that was not touched is not mentioned.
    pub fn changes(&self, edits: Edits, mut each: impl FnMut(Change) -> Result<()>) -> Result<()> {
        let (gone, come) = match &edits.was_shown {
            Some(was) => differing(was, self.shown()),
            None => {
                let mut added: Vec<(usize, &Entry)> =
                    edits.added.iter().filter_map(|entry| Some((self.find(&entry.key).ok()?, entry))).collect();
                added.sort_unstable_by_key(|(at, _)| *at);
                (edits.removed.iter().collect(), added)
            }
        };
        let comes: AHashSet<&RecordId> = come.iter().map(|(_, entry)| &entry.id).collect();
        let mut staying = AHashMap::new();
        for entry in gone {
            if comes.contains(&entry.id) {
                _ = staying.insert(&entry.id, &entry.key)
            } else {
                each(Change::Leave(&entry.id))?
            }
        }
        // Until its turn, a row that stays still stands at its old key, perhaps ahead of the row at hand.
        let mut further: BTreeSet<&SortKey> = staying.values().copied().collect();
        let mut ahead = 0;
        for (at, entry) in come {
            let old_key = staying.get(&entry.id);
            if old_key.is_some_and(|key| !further.remove(key)) {
                ahead -= 1;
            }
            while further.first().is_some_and(|key| **key < entry.key) {
                further.pop_first();
                ahead += 1;
            }
            each(match old_key {
                Some(key) => Change::Stay(&entry.id, at + ahead, **key != entry.key),
                None => Change::Enter(&entry.id, at + ahead),
            })?;
        }
        Ok(())
    }
}

/// The entries that only `was` has, and those that only `is` has, with their places.
fn differing<'a>(was: &'a [Entry], is: &'a [Entry]) -> (Vec<&'a Entry>, Vec<(usize, &'a Entry)>) {
    let (mut gone, mut come, mut was) = (Vec::new(), Vec::new(), was.iter().peekable());
    for (at, entry) in is.iter().enumerate() {
        while let Some(old) = was.next_if(|old| !Arc::ptr_eq(old, entry) && old.key <= entry.key) {
            gone.push(old);
        }
        if was.next_if(|old| Arc::ptr_eq(old, entry)).is_none() {
            come.push((at, entry));
        }
    }
    gone.extend(was);
    (gone, come)
}
