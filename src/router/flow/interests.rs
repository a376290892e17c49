//! What a flow listens for: the rows of its own table, and whatever else it has read.

use ahash::{AHashMap, AHashSet};

use crate::execute::{Trace, Watch};
use crate::router::index::{Filing, Links};
use crate::value::{RecordId, Text};

/// The slot of a flow's own table. Watches have those from 1 up.
pub const MAIN: u64 = 0;

/// The evaluation that made a read, and has to be done again if that changes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reader {
    /// Of the parts of the rule and of WHERE that do not depend on the row.
    Fold,
    /// Of the tests that the index makes through this field's link.
    Link(Text),
    /// Of whether a row is in the result, and where.
    Row(RecordId),
    /// Of a row or a group that the client is shown.
    Shown(RecordId),
}

#[derive(Default)]
pub struct Interests {
    main: Vec<Filing>,
    /// Most flows read nothing else, and there may be a great many of them.
    reads: Option<Box<Reads>>,
    /// What the index has yet to be told.
    edits: Vec<Edit>,
    /// Whether an index holds the filings. Until one does, no edits are kept.
    is_filed: bool,
}

/// A filing to put into the index, or to take out of it.
pub struct Edit {
    pub is_added: bool,
    pub slot: u64,
    pub filing: Filing,
}

#[derive(Default)]
struct Reads {
    slots: AHashMap<u64, Slot>,
    by_watch: AHashMap<Watch, u64>,
    by_reader: AHashMap<Reader, Vec<u64>>,
    of_clock: AHashSet<Reader>,
    last_slot: u64,
    weight: usize,
}

pub struct Slot {
    pub watch: Watch,
    pub readers: AHashSet<Reader>,
    /// For a tally, the count.
    pub count: Option<usize>,
}

/// About what it takes to link one reader and one slot, both ways.
const LINK_WEIGHT: usize = 200;

impl Edit {
    fn of_main(is_added: bool, filing: Filing) -> Self {
        Self { is_added, slot: MAIN, filing }
    }

    fn of_watch(is_added: bool, slot: u64, watch: &Watch) -> Self {
        Self { is_added, slot, filing: Filing { space: watch.space, cover: watch.cover.clone(), links: Links::None } }
    }
}

fn weight(watch: &Watch) -> usize {
    400 + 2 * watch.cover.weight()
}

impl Interests {
    pub fn main(&self) -> &[Filing] {
        &self.main
    }

    pub fn set_main(&mut self, main: Vec<Filing>) {
        if main != self.main {
            let old = std::mem::replace(&mut self.main, main);
            if self.is_filed {
                self.edits.extend(old.into_iter().map(|filing| Edit::of_main(false, filing)));
                self.edits.extend(self.main.iter().map(|filing| Edit::of_main(true, filing.clone())));
            }
        }
    }

    /// Replaces what `reader` is known to have read.
    pub fn record(&mut self, reader: Reader, trace: Trace) {
        if trace.is_empty() && self.reads.is_none() {
            return;
        }
        let reads = self.reads.get_or_insert_default();
        let mut slots = Vec::with_capacity(trace.watches.len());
        for (watch, count) in trace.watches {
            let slot = reads.by_watch.get(&watch).copied().unwrap_or_else(|| {
                reads.last_slot += 1;
                self.edits.extend(self.is_filed.then(|| Edit::of_watch(true, reads.last_slot, &watch)));
                reads.weight += weight(&watch);
                reads.by_watch.insert(watch.clone(), reads.last_slot);
                reads.slots.insert(reads.last_slot, Slot { watch, readers: AHashSet::default(), count });
                reads.last_slot
            });
            reads.slots.entry(slot).and_modify(|slot| _ = slot.readers.insert(reader.clone()));
            slots.push(slot);
        }
        slots.sort_unstable();
        slots.dedup();
        let old = reads.by_reader.remove(&reader).unwrap_or_default();
        reads.weight = reads.weight + slots.len() * LINK_WEIGHT - old.len() * LINK_WEIGHT;
        for number in old.into_iter().filter(|slot| slots.binary_search(slot).is_err()) {
            let is_unread = reads
                .slots
                .get_mut(&number)
                .is_some_and(|slot| slot.readers.remove(&reader) && slot.readers.is_empty());
            if let Some(slot) = is_unread.then(|| reads.slots.remove(&number)).flatten() {
                reads.by_watch.remove(&slot.watch);
                reads.weight -= weight(&slot.watch);
                self.edits.extend(self.is_filed.then(|| Edit::of_watch(false, number, &slot.watch)));
            }
        }
        _ = if trace.clock { reads.of_clock.insert(reader.clone()) } else { reads.of_clock.remove(&reader) };
        if !slots.is_empty() {
            reads.by_reader.insert(reader, slots);
        }
    }

    pub fn forget(&mut self, reader: Reader) {
        self.record(reader, Trace::default());
    }

    /// Forgets every reader that `keep` does not.
    pub fn retain(&mut self, keep: impl Fn(&Reader) -> bool) {
        let readers = self.reads.iter().flat_map(|reads| reads.by_reader.keys().chain(&reads.of_clock));
        readers
            .filter(|reader| !keep(reader))
            .cloned()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|reader| self.forget(reader));
    }

    /// Forgets the links that `keep` does not name.
    pub fn retain_links(&mut self, keep: impl Fn(&Text) -> bool) {
        let followed = self
            .main
            .iter()
            .filter(|filing| filing.links != Links::None)
            .flat_map(|filing| filing.cover.alternatives().first()?.first());
        let gone: Vec<Text> = followed.map(|term| term.path[0].clone()).filter(|field| !keep(field)).collect();
        gone.into_iter().for_each(|field| self.forget(Reader::Link(field)));
    }

    /// The latest slot. Those that are made later have others.
    pub fn mark(&self) -> u64 {
        self.reads.as_ref().map_or(0, |reads| reads.last_slot)
    }

    pub fn slot(&mut self, slot: u64) -> Option<&mut Slot> {
        self.reads.as_mut()?.slots.get_mut(&slot)
    }

    /// A tally's count, if its slot is no later than `mark`.
    pub fn count(&self, watch: &Watch, mark: u64) -> Option<usize> {
        let reads = self.reads.as_ref()?;
        reads.slots.get(reads.by_watch.get(watch).filter(|slot| **slot <= mark)?)?.count
    }

    pub fn clock_readers(&self) -> impl Iterator<Item = &Reader> {
        self.reads.iter().flat_map(|reads| &reads.of_clock)
    }

    pub fn watches(&self) -> impl Iterator<Item = &Watch> {
        self.reads.iter().flat_map(|reads| reads.by_watch.keys())
    }

    pub fn weight(&self) -> usize {
        let main = self.main.iter().map(|filing| 2 * filing.cover.weight()).sum::<usize>();
        main + self.reads.as_ref().map_or(0, |reads| reads.weight + reads.of_clock.len() * LINK_WEIGHT)
    }

    /// Asks for every filing to be put into an index, or taken out of it.
    pub fn set_filed(&mut self, is_filed: bool) {
        if std::mem::replace(&mut self.is_filed, is_filed) == is_filed {
            return;
        }
        let slots = self.reads.iter().flat_map(|reads| &reads.slots);
        self.edits.extend(self.main.iter().map(|filing| Edit::of_main(is_filed, filing.clone())));
        self.edits.extend(slots.map(|(number, slot)| Edit::of_watch(is_filed, *number, &slot.watch)));
    }

    pub fn take_edits(&mut self) -> Vec<Edit> {
        std::mem::take(&mut self.edits)
    }
}
