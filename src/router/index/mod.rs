//! The predicate index: which flows can a row concern?
//!
//! Each alternative of a cover is filed in the *group* for its *shape*: the fields that it compares for
//! equality, and at most one more test. A probe reads each shape's fields from the row once and looks
//! up their hash, so its cost follows the number of shapes and matches, not of flows. It may find too
//! many, never too few.

mod intervals;
mod resolve;

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, Hasher};

use ahash::{AHashMap, RandomState};
use intervals::Intervals;
pub use resolve::{Links, Resolver};

use crate::catalog::Space;
use crate::error::Result;
use crate::query::{Cover, FieldPath, Term, Test};
use crate::value::{Object, Value};

/// A probe visits every shape of its table, at nobody's expense. Shapes past this many go on the scan
/// list, where each test is charged to its flow's account.
const MOST_SHAPES: usize = 128;

/// A flow, and which of its interests this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Listener {
    pub flow: u32,
    pub slot: u64,
}

/// Rows that someone wants to hear of.
#[derive(Clone, Debug, PartialEq)]
pub struct Filing {
    pub space: Space,
    pub cover: Cover,
    pub links: Links,
}

#[derive(Default)]
pub struct Index {
    spaces: AHashMap<Space, Vec<Group>>,
    hasher: RandomState,
    entries: usize,
}

#[derive(Default, PartialEq)]
struct Shape {
    /// Sorted.
    equal: Vec<FieldPath>,
    holds: Option<FieldPath>,
    within: Option<FieldPath>,
    links: Links,
}

struct Group {
    shape: Shape,
    /// By the hash of the equal values, then of the held one.
    points: BTreeSet<(u64, u32, Listener)>,
    ranges: AHashMap<u64, Intervals>,
}

/// One alternative, as it is filed.
struct Entry<'a> {
    shape: Shape,
    hash: u64,
    extra: Option<&'a Test>,
}

const FIRST: Listener = Listener { flow: 0, slot: 0 };
const LAST: Listener = Listener { flow: u32::MAX, slot: u64::MAX };

impl Filing {
    /// The slow, obvious form of a probe.
    pub fn admits(&self, row: &Object, resolver: &Resolver) -> Result<bool> {
        'alternatives: for terms in self.cover.alternatives() {
            for term in terms {
                if resolver.value(row, &term.path, &self.links)?.is_some_and(|value| !term.test.passes(&value)) {
                    continue 'alternatives;
                }
            }
            return Ok(true);
        }
        Ok(false)
    }
}

impl Index {
    pub fn len(&self) -> usize {
        self.entries
    }

    pub fn is_empty(&self) -> bool {
        self.spaces.is_empty()
    }

    pub fn watches(&self, space: Space) -> bool {
        self.spaces.contains_key(&space)
    }

    pub fn insert(&mut self, filing: &Filing, listener: Listener) {
        let hasher = &self.hasher;
        for terms in filing.cover.alternatives() {
            let groups = self.spaces.entry(filing.space).or_default();
            let mut entry = Entry::new(terms, &filing.links, hasher);
            if groups.len() >= MOST_SHAPES && !groups.iter().any(|group| group.shape == entry.shape) {
                entry = Entry::new(&[], &filing.links, hasher);
            }
            let at = groups.iter().position(|group| group.shape == entry.shape).unwrap_or(groups.len());
            if at == groups.len() {
                groups.push(Group { shape: entry.shape, points: BTreeSet::new(), ranges: AHashMap::default() });
            }
            self.entries += usize::from(match entry.extra {
                Some(Test::Within(range)) => groups[at].ranges.entry(entry.hash).or_default().insert(range, listener),
                extra => groups[at].points.insert((entry.hash, held_hash(extra, hasher), listener)),
            });
        }
    }

    pub fn remove(&mut self, filing: &Filing, listener: Listener) {
        let (Some(groups), hasher) = (self.spaces.get_mut(&filing.space), &self.hasher) else { return };
        for terms in filing.cover.alternatives().iter().map(Vec::as_slice).chain([&[][..]]) {
            let entry = Entry::new(terms, &filing.links, hasher);
            if let Some(at) = groups.iter().position(|group| group.shape == entry.shape) {
                self.entries -= usize::from(groups[at].remove(&entry, listener, hasher));
                if groups[at].points.is_empty() && groups[at].ranges.is_empty() {
                    groups.swap_remove(at);
                }
            }
        }
        if groups.is_empty() {
            self.spaces.remove(&filing.space);
        }
    }

    /// Adds the listeners that `row` may concern, some perhaps more than once.
    pub fn probe(&self, space: Space, row: &Object, resolver: &Resolver, found: &mut Vec<Listener>) -> Result<()> {
        let (Some(groups), hasher) = (self.spaces.get(&space), &self.hasher) else { return Ok(()) };
        groups.iter().try_for_each(|group| group.probe(row, resolver, hasher, found))
    }
}

fn held_hash(test: Option<&Test>, hasher: &RandomState) -> u32 {
    match test {
        Some(Test::Holds(value)) => hasher.hash_one(value) as u32,
        _ => 0,
    }
}

impl<'a> Entry<'a> {
    fn new(terms: &'a [Term], links: &Links, hasher: &RandomState) -> Self {
        let mut equal: Vec<&Term> = terms.iter().filter(|term| matches!(term.test, Test::Equals(_))).collect();
        equal.sort_by_key(|term| &term.path);
        let mut hash = hasher.build_hasher();
        for term in &equal {
            if let Test::Equals(value) = &term.test {
                value.hash(&mut hash);
            }
        }
        let narrowness = |term: &&Term| match &term.test {
            Test::Equals(_) => None,
            Test::Holds(_) => Some(3),
            Test::Within(range) => Some(
                [&range.start, &range.end].into_iter().filter(|bound| **bound != std::ops::Bound::Unbounded).count(),
            ),
        };
        let extra = terms.iter().filter(|term| narrowness(term).is_some()).max_by_key(narrowness);
        let path_if = |wanted: fn(&Test) -> bool| extra.filter(|term| wanted(&term.test)).map(|term| term.path.clone());
        let shape = Shape {
            equal: equal.iter().map(|term| term.path.clone()).collect(),
            holds: path_if(|test| matches!(test, Test::Holds(_))),
            within: path_if(|test| matches!(test, Test::Within(_))),
            links: if terms.iter().any(|term| term.path.len() > 1) { links.clone() } else { Links::default() },
        };
        Self { shape, hash: hash.finish(), extra: extra.map(|term| &term.test) }
    }
}

impl Group {
    fn remove(&mut self, entry: &Entry, listener: Listener, hasher: &RandomState) -> bool {
        let Some(Test::Within(range)) = entry.extra else {
            return self.points.remove(&(entry.hash, held_hash(entry.extra, hasher), listener));
        };
        let Some(intervals) = self.ranges.get_mut(&entry.hash) else { return false };
        let removed = intervals.remove(range, listener);
        if intervals.is_empty() {
            self.ranges.remove(&entry.hash);
        }
        removed
    }

    fn probe(&self, row: &Object, resolver: &Resolver, hasher: &RandomState, found: &mut Vec<Listener>) -> Result<()> {
        let value = |path: &FieldPath| resolver.value(row, path, &self.shape.links);
        let mut hash = hasher.build_hasher();
        for path in &self.shape.equal {
            match value(path)? {
                Some(value) if !matches!(*value, Value::Regex(_)) => value.hash(&mut hash),
                _ => {
                    found.extend(self.points.iter().map(|(_, _, listener)| listener));
                    self.ranges.values().for_each(|intervals| intervals.containing(None, found));
                    return Ok(());
                }
            }
        }
        let hash = hash.finish();
        if let Some(path) = &self.shape.within {
            let Some(intervals) = self.ranges.get(&hash) else { return Ok(()) };
            intervals.containing(value(path)?.as_deref(), found);
            return Ok(());
        }
        let mut between = |low: u32, high: u32| {
            found.extend(
                self.points
                    .range((hash, low, FIRST)..)
                    .take_while(|point| **point <= (hash, high, LAST))
                    .map(|(_, _, listener)| listener),
            )
        };
        match self.shape.holds.as_ref().map(value).transpose()?.flatten().as_deref() {
            Some(Value::Array(items)) => items
                .iter()
                .map(|item| hasher.hash_one(item) as u32)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .for_each(|held| between(held, held)),
            None | Some(Value::String(_) | Value::Object(_) | Value::Range(_)) => between(0, u32::MAX),
            Some(_) => {}
        }
        Ok(())
    }
}
