//! What a live query listens for: the rows of its own table, and whatever else its evaluations have read.

use std::sync::Arc;

use ahash::AHashMap;
use slab::Slab;
use smallvec::SmallVec;

use super::index::IndexEntry;
use super::prefetch::prefetch;
use crate::execute::{Dependency, Trace};
use crate::few::FewSet;
use crate::plan::links::Link;
use crate::value::{Object, RecordId, Value};

/// The slot of a query's own table. Each other dependency has a number of its own.
pub const OWN_TABLE: u32 = u32::MAX;

/// About what it takes to link one reader and one slot, both ways.
const LINK_WEIGHT: usize = 200;
const SLOT_WEIGHT: usize = 400;

/// Links from a query's own table, each from the table that the one before leads to.
pub type LinkPath = Arc<[Link]>;

/// The evaluation that made a read, and has to be done again if that changes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reader {
    /// Of the parts of the rule and of WHERE that do not depend on the row.
    Plan,
    /// Of the tests that the index makes on the row that these links lead to.
    Links(LinkPath),
    /// Of whether a row is in the result, and where.
    Row(RecordId),
    /// Of a row or a group that the client is shown.
    Shown(RecordId),
    /// Of one field of such a row that holds a subquery, by its place in the SELECT.
    Field(RecordId, usize),
    /// Of a part of a plan in SQL.
    Stage(StageReader),
}

/// The evaluation within a stage that made a read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StageReader {
    pub stage: u32,
    /// The row of the stage's input that it was for.
    pub input: u32,
    pub part: StagePart,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum StagePart {
    /// All that the input's row gives rests on it.
    Whole,
    /// The stage's own scan.
    Scan,
    /// What one row of that scan gives.
    Row(RecordId),
}

#[derive(Clone, Default)]
pub struct Dependencies {
    own_table: Vec<IndexEntry>,
    own_table_weight: usize,
    /// Most queries read nothing else, and there may be a great many of them.
    traced: Option<Box<Traced>>,
    /// What their owner has yet to register or unregister. `None` while none of them is registered.
    edits: Option<Vec<Edit>>,
}

/// In ascending order.
type SlotNumbers = SmallVec<[u32; 4]>;

#[derive(Clone, Default)]
struct Traced {
    slots: Slab<Slot>,
    by_dependency: AHashMap<Arc<Dependency>, u32>,
    by_reader: AHashMap<Reader, SlotNumbers>,
    /// What each row's [`Reader::Field`]s need of it.
    field_inputs: AHashMap<RecordId, Value>,
    weight: usize,
}

#[derive(Clone)]
pub struct Slot {
    pub dependency: Arc<Dependency>,
    pub readers: FewSet<Reader>,
}

/// Something to start or to stop listening for.
#[derive(Clone)]
pub struct Edit {
    pub is_added: bool,
    pub slot: u32,
    pub source: Source,
}

/// Where news comes from.
#[derive(Clone)]
pub enum Source {
    Index(IndexEntry),
    Subquery { id: u64, searched_for: Option<Value> },
    Clock,
}

impl Source {
    fn of(dependency: &Dependency) -> Self {
        match dependency {
            Dependency::Rows {
                space,
                key_ranges,
                links,
                ..
            } => Self::Index(IndexEntry {
                space: *space,
                key_ranges: key_ranges.clone(),
                links: links.clone(),
            }),
            Dependency::Subquery { id, searched_for } => Self::Subquery {
                id: *id,
                searched_for: searched_for.clone(),
            },
            Dependency::Clock => Self::Clock,
        }
    }
}

fn weight(dependency: &Dependency) -> usize {
    match dependency {
        // The index has a copy of the key ranges.
        Dependency::Rows { key_ranges, .. } => SLOT_WEIGHT + 2 * key_ranges.weight(),
        _ => SLOT_WEIGHT,
    }
}

impl Dependencies {
    pub fn own_table(&self) -> &[IndexEntry] {
        &self.own_table
    }

    pub fn set_own_table(&mut self, entries: Vec<IndexEntry>) {
        if entries == self.own_table {
            return;
        }
        self.own_table_weight = entries.iter().map(|entry| 2 * entry.key_ranges.weight()).sum();
        let old = std::mem::replace(&mut self.own_table, entries);
        if let Some(edits) = &mut self.edits {
            edits.extend(own_table_edits(&old, false));
            edits.extend(own_table_edits(&self.own_table, true));
        }
    }

    /// Whether every change of its table concerns it.
    pub fn is_unindexed(&self) -> bool {
        self.own_table.iter().any(|entry| entry.key_ranges.is_everything())
    }

    /// Replaces what `reader` is known to have read.
    pub fn record(&mut self, reader: Reader, trace: Trace) {
        if trace.is_empty() && self.traced.is_none() {
            return;
        }
        let traced = self.traced.get_or_insert_default();
        // This is the usual case when a row's subquery has changed.
        if matches!(&trace[..], [read] if traced.only_read(&reader) == Some(read)) {
            return;
        }
        let mut slots: SlotNumbers = trace
            .into_iter()
            .map(|read| traced.slot_for(read, &mut self.edits))
            .collect();
        slots.sort_unstable();
        slots.dedup();
        let old_slots = traced.by_reader.remove(&reader).unwrap_or_default();
        for slot in slots.iter().filter(|slot| old_slots.binary_search(slot).is_err()) {
            traced.slots[*slot as usize].readers.insert(reader.clone());
            traced.weight += LINK_WEIGHT;
        }
        for slot in old_slots.iter().filter(|slot| slots.binary_search(slot).is_err()) {
            traced.remove_reader(*slot, &reader, &mut self.edits);
        }
        if !slots.is_empty() {
            traced.by_reader.insert(reader, slots);
        }
    }

    pub fn forget(&mut self, reader: Reader) {
        self.record(reader, Trace::new());
    }

    /// The id of a subquery, if that is all that `reader` has read.
    pub fn only_subquery(&self, reader: &Reader) -> Option<u64> {
        match self.traced.as_ref()?.only_read(reader)? {
            Dependency::Subquery { id, .. } => Some(*id),
            _ => None,
        }
    }

    pub fn field_input(&self, id: &RecordId) -> Option<&Value> {
        self.traced.as_ref()?.field_inputs.get(id)
    }

    pub fn set_field_input(&mut self, id: &RecordId, input: Option<Value>) {
        let traced = self.traced.get_or_insert_default();
        let weight = |input: &Value| LINK_WEIGHT + input.weight();
        traced.weight += input.as_ref().map_or(0, weight);
        let old = match input {
            Some(input) => traced.field_inputs.insert(id.clone(), input),
            None => traced.field_inputs.remove(id),
        };
        traced.weight -= old.as_ref().map_or(0, weight);
    }

    pub fn slot(&self, slot: u32) -> Option<&Slot> {
        self.traced.as_ref()?.slots.get(slot as usize)
    }

    /// Asks for the memory that tells who has read this slot.
    pub fn prefetch(&self, slot: u32) {
        let Some(traced) = &self.traced else { return };
        prefetch(&**traced);
        if let Some(slot) = traced.slots.get(slot as usize) {
            prefetch(&*slot.dependency);
        }
    }

    /// Whether a change that the index found for a slot alters a column that was read.
    pub fn is_concerned(&self, slot: u32, before: Option<&Object>, after: Option<&Object>) -> bool {
        match self.slot(slot).map(|slot| &*slot.dependency) {
            Some(Dependency::Rows { columns, .. }) => columns.differ(before, after),
            _ => false,
        }
    }

    /// Everything but its own table.
    pub fn traced(&self) -> impl Iterator<Item = &Dependency> {
        self.traced
            .iter()
            .flat_map(|traced| &traced.slots)
            .map(|(_, slot)| &*slot.dependency)
    }

    /// The ids of the subqueries that it reads.
    pub fn subqueries(&self) -> impl Iterator<Item = u64> {
        self.traced().filter_map(|dependency| match dependency {
            Dependency::Subquery { id, .. } => Some(*id),
            _ => None,
        })
    }

    pub fn weight(&self) -> usize {
        self.own_table_weight + self.traced.as_ref().map_or(0, |traced| traced.weight)
    }

    /// The edits that bring the registrations up to date. The first call gives all that there is.
    pub fn register(&mut self) -> Vec<Edit> {
        match self.edits.replace(Vec::new()) {
            Some(edits) => edits,
            None => self.all_edits(true).collect(),
        }
    }

    /// The edits that take every registration out again.
    pub fn unregister(&mut self) -> Vec<Edit> {
        let Some(mut edits) = self.edits.take() else {
            return Vec::new();
        };
        edits.extend(self.all_edits(false));
        edits
    }

    /// For a copy, or when what held the registrations is gone.
    pub fn mark_unregistered(&mut self) {
        self.edits = None;
    }

    fn all_edits(&self, is_added: bool) -> impl Iterator<Item = Edit> {
        let slots = self.traced.iter().flat_map(|traced| &traced.slots);
        let traced = slots.map(move |(slot, Slot { dependency, .. })| Edit {
            is_added,
            slot: slot as u32,
            source: Source::of(dependency),
        });
        own_table_edits(&self.own_table, is_added).chain(traced)
    }
}

fn own_table_edits(entries: &[IndexEntry], is_added: bool) -> impl Iterator<Item = Edit> {
    entries.iter().map(move |entry| Edit {
        is_added,
        slot: OWN_TABLE,
        source: Source::Index(entry.clone()),
    })
}

impl Traced {
    fn only_read(&self, reader: &Reader) -> Option<&Dependency> {
        match self.by_reader.get(reader)?[..] {
            [slot] => Some(&self.slots[slot as usize].dependency),
            _ => None,
        }
    }

    fn slot_for(&mut self, dependency: Dependency, edits: &mut Option<Vec<Edit>>) -> u32 {
        if let Some(slot) = self.by_dependency.get(&dependency) {
            return *slot;
        }
        let dependency = Arc::new(dependency);
        let slot = self.slots.insert(Slot {
            dependency: dependency.clone(),
            readers: FewSet::default(),
        }) as u32;
        if let Some(edits) = edits {
            edits.push(Edit {
                is_added: true,
                slot,
                source: Source::of(&dependency),
            });
        }
        self.weight += weight(&dependency);
        self.by_dependency.insert(dependency, slot);
        slot
    }

    /// The slot goes with its last reader.
    fn remove_reader(&mut self, slot: u32, reader: &Reader, edits: &mut Option<Vec<Edit>>) {
        let readers = &mut self.slots[slot as usize].readers;
        readers.remove(reader);
        self.weight -= LINK_WEIGHT;
        if !readers.is_empty() {
            return;
        }
        let dependency = self.slots.remove(slot as usize).dependency;
        self.by_dependency.remove(&dependency);
        self.weight -= weight(&dependency);
        if let Some(edits) = edits {
            edits.push(Edit {
                is_added: false,
                slot,
                source: Source::of(&dependency),
            });
        }
    }
}
