//! The predicate index: which live queries can a row concern?
//!
//! Each OR branch of a query's condition is stored under its *shape*: the fields that it compares for
//! equality, and at most one more test. `room = 7 AND n > 3` and `room = 9 AND n > 0` have one shape.
//! A probe reads each shape's fields from the row once and looks up their hash, so its cost follows
//! the number of shapes and matches, not of queries. It may find too many, never too few.

mod intervals;
mod listener;
mod resolve;
mod searches;

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Bound;
use std::sync::Arc;

use ahash::{AHashMap, RandomState};
use intervals::Intervals;
pub use listener::Listener;
pub use resolve::Resolver;
use searches::Searches;

use crate::catalog::Space;
use crate::error::Result;
use crate::plan::links::Links;
use crate::query::syntax::{DefineAnalyzer, FieldPath};
use crate::query::{KeyRanges, Term, Test};
use crate::value::postgres::Type;
use crate::value::{Object, Value};

/// A probe visits every shape of its table, at nobody's expense, so one account may add only so many.
/// Its further branches are stored under one of their tests. Past the second bound they are tested
/// against every change, at that account's expense.
const SHAPES_PER_ACCOUNT: usize = 32;
const SHAPES_OF_ONE_TEST_PER_ACCOUNT: usize = 128;
const SHAPES_PER_TABLE: usize = 2048;

/// Rows that someone wants to hear of.
#[derive(Clone, Debug, PartialEq)]
pub struct IndexEntry {
    pub space: Space,
    pub key_ranges: KeyRanges,
    pub links: Links,
}

#[derive(Default)]
pub struct Index {
    spaces: AHashMap<Space, Vec<Group>>,
    hasher: RandomState,
    branches: usize,
}

#[derive(Default, PartialEq)]
struct Shape {
    /// Sorted.
    equal: Vec<FieldPath>,
    holds: Option<FieldPath>,
    within: Option<FieldPath>,
    searched: Option<(FieldPath, Arc<DefineAnalyzer>)>,
    /// The collation that the ranges of `within` are in.
    collation: Option<Type>,
    /// The paths whose constants have been converted to a mirrored column's type.
    typed: Vec<FieldPath>,
    links: Links,
}

/// The branches of one shape.
struct Group {
    shape: Shape,
    /// The account that added the shape.
    account: u64,
    /// By the hash of the equal values, then of the held one.
    points: BTreeSet<(u64, u32, Listener)>,
    ranges: AHashMap<u64, Intervals>,
    searches: Searches,
}

/// One OR branch, as it is stored.
struct Branch<'a> {
    shape: Shape,
    /// Of the values that it compares for equality.
    hash: u64,
    extra: Option<&'a Test>,
}

impl IndexEntry {
    /// The slow, obvious form of a probe.
    pub fn admits(&self, row: &Object, resolver: &Resolver) -> Result<bool> {
        'alternatives: for terms in self.key_ranges.alternatives() {
            for term in terms {
                if resolver
                    .value(row, &term.path, &self.links)?
                    .is_some_and(|value| !term.test.passes(&value))
                {
                    continue 'alternatives;
                }
            }
            return Ok(true);
        }
        Ok(false)
    }
}

/// The ways to store a branch, best first: by all of its tests, by its narrowest, and by none.
fn ways_to_store(terms: &[Term]) -> [&[Term]; 3] {
    let equality = terms.iter().find(|term| matches!(term.test, Test::Equals(_)));
    let narrowest = equality.or(terms.first());
    [terms, narrowest.map_or(&[], std::slice::from_ref), &[]]
}

impl Index {
    pub fn len(&self) -> usize {
        self.branches
    }

    pub fn is_empty(&self) -> bool {
        self.spaces.is_empty()
    }

    pub fn watches(&self, space: Space) -> bool {
        self.spaces.contains_key(&space)
    }

    /// `account` is who pays for the query.
    pub fn insert(&mut self, entry: &IndexEntry, listener: Listener, account: u64) {
        for terms in entry.key_ranges.alternatives() {
            let groups = self.spaces.entry(entry.space).or_default();
            for terms in ways_to_store(terms) {
                let branch = Branch::new(terms, &entry.links, &self.hasher);
                let known = groups.iter().position(|group| group.shape == branch.shape);
                if known.is_none() && !may_add_shape(groups, terms, account) {
                    continue;
                }
                let Branch { shape, hash, extra } = branch;
                let at = known.unwrap_or_else(|| {
                    groups.push(Group {
                        shape,
                        account,
                        points: BTreeSet::new(),
                        ranges: AHashMap::new(),
                        searches: Searches::default(),
                    });
                    groups.len() - 1
                });
                let is_new = match extra {
                    Some(Test::Within(range)) => groups[at].ranges.entry(hash).or_default().insert(range, listener),
                    Some(Test::Matches(terms)) => groups[at].searches.insert(hash, terms, listener, &self.hasher),
                    _ => groups[at]
                        .points
                        .insert((hash, held_hash(extra, &self.hasher), listener)),
                };
                self.branches += usize::from(is_new);
                break;
            }
        }
    }

    pub fn remove(&mut self, entry: &IndexEntry, listener: Listener) {
        let Some(groups) = self.spaces.get_mut(&entry.space) else {
            return;
        };
        for terms in entry.key_ranges.alternatives() {
            for terms in ways_to_store(terms) {
                let branch = Branch::new(terms, &entry.links, &self.hasher);
                let Some(at) = groups.iter().position(|group| group.shape == branch.shape) else {
                    continue;
                };
                self.branches -= usize::from(groups[at].remove(&branch, listener, &self.hasher));
                if groups[at].points.is_empty() && groups[at].ranges.is_empty() && groups[at].searches.is_empty() {
                    groups.swap_remove(at);
                }
            }
        }
        if groups.is_empty() {
            self.spaces.remove(&entry.space);
        }
    }

    /// Adds the listeners that `row` may concern, some perhaps more than once.
    pub fn probe(&self, space: Space, row: &Object, resolver: &Resolver, found: &mut Vec<Listener>) -> Result<()> {
        let Some(groups) = self.spaces.get(&space) else {
            return Ok(());
        };
        groups
            .iter()
            .try_for_each(|group| group.probe(row, resolver, &self.hasher, found))
    }
}

fn may_add_shape(groups: &[Group], terms: &[Term], account: u64) -> bool {
    let most = match terms {
        [] => return true,
        [_] => SHAPES_OF_ONE_TEST_PER_ACCOUNT,
        _ => SHAPES_PER_ACCOUNT,
    };
    groups.len() < SHAPES_PER_TABLE && groups.iter().filter(|group| group.account == account).count() < most
}

fn held_hash(test: Option<&Test>, hasher: &RandomState) -> u32 {
    match test {
        Some(Test::Holds(value)) => hasher.hash_one(value) as u32,
        _ => 0,
    }
}

/// How few rows a test that is no equality is likely to pass.
fn narrowness(test: &Test) -> Option<usize> {
    match test {
        Test::Equals(_) => None,
        Test::Matches(_) => Some(4),
        Test::Holds(_) => Some(3),
        Test::Within(range) => Some(
            [&range.start, &range.end]
                .into_iter()
                .filter(|end| **end != Bound::Unbounded)
                .count(),
        ),
    }
}

impl<'a> Branch<'a> {
    fn new(terms: &'a [Term], links: &Links, hasher: &RandomState) -> Self {
        let mut equal: Vec<&Term> = terms
            .iter()
            .filter(|term| matches!(term.test, Test::Equals(_)))
            .collect();
        equal.sort_by_key(|term| &term.path);
        let mut shape = Shape::default();
        let mut hash = hasher.build_hasher();
        for term in equal {
            if let Test::Equals(value) = &term.test {
                value.hash(&mut hash);
                shape.equal.push(term.path.clone());
            }
        }
        let others = terms.iter().filter(|term| narrowness(&term.test).is_some());
        let extra = others.max_by_key(|term| narrowness(&term.test));
        match extra {
            Some(Term {
                path,
                test: Test::Holds(_),
            }) => shape.holds = Some(path.clone()),
            Some(Term {
                path,
                test: Test::Matches(terms),
            }) => shape.searched = Some((path.clone(), terms.analyzer.clone())),
            Some(Term { path, .. }) => shape.within = Some(path.clone()),
            None => {}
        }
        shape.collation = extra.and_then(|term| term.test.collation()).cloned();
        let is_used = |term: &&Term| matches!(term.test, Test::Equals(_));
        let used = terms.iter().filter(is_used).chain(extra);
        let (typed, plain): (Vec<&Term>, Vec<&Term>) = used.partition(|term| term.test.has_type());
        shape.typed = typed.iter().map(|term| term.path.clone()).collect();
        shape.typed.retain(|path| plain.iter().all(|term| term.path != *path));
        shape.typed.sort();
        if terms.iter().any(|term| term.path.len() > 1) {
            shape.links = links.clone();
        }
        Self {
            shape,
            hash: hash.finish(),
            extra: extra.map(|term| &term.test),
        }
    }
}

impl Group {
    fn remove(&mut self, branch: &Branch, listener: Listener, hasher: &RandomState) -> bool {
        if let Some(Test::Matches(terms)) = branch.extra {
            return self.searches.remove(branch.hash, terms, listener, hasher);
        }
        let Some(Test::Within(range)) = branch.extra else {
            return self
                .points
                .remove(&(branch.hash, held_hash(branch.extra, hasher), listener));
        };
        let Some(intervals) = self.ranges.get_mut(&branch.hash) else {
            return false;
        };
        let is_removed = intervals.remove(range, listener);
        if intervals.is_empty() {
            self.ranges.remove(&branch.hash);
        }
        is_removed
    }

    fn probe(&self, row: &Object, resolver: &Resolver, hasher: &RandomState, found: &mut Vec<Listener>) -> Result<()> {
        // A typed value can be looked up only among constants of its type or, if it equals its text, among texts.
        let can_look_up = |path: &FieldPath, value: &Value| {
            let is_text = value
                .as_typed()
                .is_some_and(|typed| typed.column_type.is_equal_as_text());
            !value.has_type()
                || self.shape.typed.contains(path)
                || (is_text && self.shape.within.as_ref() != Some(path))
        };
        let value = |path: &FieldPath| -> Result<_> {
            let value = resolver.value(row, path, &self.shape.links)?;
            Ok(value.filter(|value| can_look_up(path, value)))
        };
        let mut hash = hasher.build_hasher();
        for path in &self.shape.equal {
            match value(path)? {
                Some(value) if !matches!(*value, Value::Regex(_)) => value.hash(&mut hash),
                // The value is unknown, or equals any text that it matches.
                _ => {
                    found.extend(self.points.iter().map(|(_, _, listener)| listener));
                    found.extend(self.searches.listeners());
                    self.ranges
                        .values()
                        .for_each(|intervals| intervals.containing(None, found));
                    return Ok(());
                }
            }
        }
        let hash = hash.finish();
        if let Some((path, analyzer)) = &self.shape.searched {
            if self.searches.has_any(hash) {
                let text = resolver.value(row, path, &self.shape.links)?;
                match text.and_then(|text| analyzer.distinct_terms(&text).ok()) {
                    Some(present) => self.searches.matching(hash, &present, hasher, found),
                    None => found.extend(self.searches.listeners()),
                }
            }
            return Ok(());
        }
        if let Some(path) = &self.shape.within {
            if let Some(intervals) = self.ranges.get(&hash) {
                match (value(path)?, &self.shape.collation) {
                    (Some(value), Some(collation)) => intervals.containing(Some(&collation.apply(&value)), found),
                    (value, _) => intervals.containing(value.as_deref(), found),
                }
            }
            return Ok(());
        }
        let mut find_held = |low: u32, high: u32| {
            let points = self.points.range((hash, low, Listener::FIRST)..);
            let points = points.take_while(|point| **point <= (hash, high, Listener::LAST));
            found.extend(points.map(|(_, _, listener)| listener));
        };
        let container = match &self.shape.holds {
            Some(path) => value(path)?,
            None => None,
        };
        match container.as_deref() {
            Some(Value::Array(items) | Value::Set(items)) => {
                let hashes: BTreeSet<u32> = items.iter().map(|item| hasher.hash_one(item) as u32).collect();
                hashes.into_iter().for_each(|held| find_held(held, held));
            }
            // Text, objects and ranges hold things in other ways than by equality.
            None | Some(Value::String(_) | Value::Typed(_) | Value::Object(_) | Value::Range(_)) => {
                find_held(0, u32::MAX)
            }
            Some(_) => {}
        }
        Ok(())
    }
}
