//! Chooses how to read a table: by id, by an index or whole. A plan may find too many rows, never too few.

use std::ops::Bound;

use crate::catalog::{Index, Table};
use crate::object;
use crate::query::{Cover, FieldPath, Term, Test};
use crate::store::{KeyRange, layout};
use crate::value::{Object, Range, Text, Value};

pub struct Plan<'t> {
    pub table: &'t Table,
    pub legs: Vec<Leg<'t>>,
}

/// One range of keys, of the table or of an index.
pub struct Leg<'t> {
    pub index: Option<&'t Index>,
    pub keys: Keys,
    pub sorted: Sorted,
    /// How many leading columns are fixed, and whether the next is bounded.
    fixed: usize,
    bounded: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keys {
    One(layout::Key),
    Range(KeyRange),
}

/// How far a leg yields rows in the order that was asked for.
#[derive(Clone, Copy, Default)]
pub struct Sorted {
    /// By this many of the order's leading fields.
    pub fields: usize,
    /// By all of them, and by id among ties.
    pub wholly: bool,
    pub reverse: bool,
    /// Read in reverse, but with each run of equal values turned round so that ids ascend.
    pub regroup: bool,
}

/// An ORDER BY: each field's path, if it is a stored one, and whether it descends.
pub type Wanted = [(Option<Vec<Text>>, bool)];

#[derive(Clone, Copy, Default)]
pub struct Wishes<'a> {
    /// Given when the reader will stop early if it can.
    pub order: Option<&'a Wanted>,
    /// `WITH INDEX`
    pub indexes: Option<&'a [Text]>,
}

impl<'t> Plan<'t> {
    pub fn new(table: &'t Table, cover: &Cover, wishes: Wishes) -> Self {
        let mut legs = Vec::new();
        for terms in cover.alternatives() {
            let best = best_legs(table, terms, wishes);
            if best.iter().any(Leg::reads_all) {
                return Self { table, legs: best_legs(table, &[], wishes) };
            }
            legs.extend(best);
        }
        legs.sort_by(|a, b| a.keys.cmp(&b.keys));
        legs.dedup_by(|a, b| a.keys == b.keys);
        Self { table, legs }
    }

    /// Whether two legs, or one, can meet a row twice.
    pub fn may_repeat(&self) -> bool {
        let elements = |leg: &Leg| matches!(&leg.keys, Keys::Range(range) if leg.index.is_some() && range.start[8] == layout::ELEMENTS);
        let apart = |pair: &[Leg]| match (&pair[0].keys, &pair[1].keys) {
            (Keys::One(_), Keys::One(_)) => true,
            (Keys::Range(a), Keys::Range(b)) => a.end <= b.start && a.start[..8] == b.start[..8],
            _ => false,
        };
        self.legs.iter().any(elements) || !self.legs.windows(2).all(apart)
    }

    pub fn reads_all(&self) -> bool {
        self.legs.iter().any(Leg::reads_all)
    }

    pub fn is_sorted(&self) -> bool {
        self.legs.iter().all(|leg| leg.sorted.wholly || leg.sorted.fields > 0)
    }

    /// What `EXPLAIN` says: one entry for each way of reading, with none of the constants.
    pub fn explain(&self) -> Vec<Object> {
        let mut ways: Vec<Object> = Vec::new();
        for leg in &self.legs {
            let operation = match (leg.index, &leg.keys) {
                (Some(_), _) => "Iterate Index",
                (None, Keys::One(_)) => "Iterate Record",
                (None, _) if leg.bounded => "Iterate Range",
                (None, _) => "Iterate Table",
            };
            let mut detail = object! { "table" => self.table.name().clone(), "ordered" => leg.sorted.fields > 0 };
            if let Some(index) = leg.index {
                detail.insert("index", index.definition.name.clone());
                detail.insert("equal_columns", leg.fixed);
                detail.insert("range", leg.bounded);
            }
            let way = object! { "operation" => operation, "detail" => detail };
            if !ways.iter().any(|known| known.is_identical(&way)) {
                ways.push(way);
            }
        }
        ways
    }
}

impl Leg<'_> {
    fn reads_all(&self) -> bool {
        self.fixed == 0 && !self.bounded
    }

    /// Higher is likelier to read less. There are no statistics, so this goes by shape alone.
    fn merit(&self, ordered: bool) -> impl Ord + use<> {
        let single = matches!(self.keys, Keys::One(_))
            || self.index.is_some_and(|index| index.definition.unique && self.fixed == index.paths.len());
        let sorted = if ordered { (self.sorted.fields, self.sorted.wholly) } else { (0, false) };
        (single, self.fixed, self.bounded, sorted, self.index.is_none())
    }
}

fn best_legs<'t>(table: &'t Table, terms: &[Term], wishes: Wishes) -> Vec<Leg<'t>> {
    let order = wishes.order.unwrap_or_default();
    let allowed =
        table.indexes.iter().filter(|index| wishes.indexes.is_none_or(|names| names.contains(&index.definition.name)));
    let choices = allowed
        .flat_map(|index| [vec![by_index(index, terms, order)], by_element(index, terms)])
        .chain([vec![by_id(table, terms, order)]]);
    choices.max_by_key(|legs| legs.first().map(|leg| leg.merit(wishes.order.is_some()))).unwrap_or_default()
}

fn test_of<'a>(terms: &'a [Term], path: &[Text]) -> Option<&'a Test> {
    terms.iter().find(|term| *term.path == *path && !matches!(term.test, Test::Holds(_))).map(|term| &term.test)
}

fn by_id<'t>(table: &'t Table, terms: &[Term], order: &Wanted) -> Leg<'t> {
    let prefix = layout::prefix(table.space);
    let key_of = |value: &Value| match value {
        Value::Record(id, _) if id.table() == table.name() => Some(id.key().clone()),
        _ => None,
    };
    let bound = |bound: &Bound<Value>| match bound {
        Bound::Included(value) => key_of(value).map_or(Bound::Unbounded, Bound::Included),
        Bound::Excluded(value) => key_of(value).map_or(Bound::Unbounded, Bound::Excluded),
        Bound::Unbounded => Bound::Unbounded,
    };
    let (keys, fixed, bounded) = match test_of(terms, &["id".into()]) {
        Some(Test::Equals(value)) => {
            (Keys::One(layout::extended(prefix, &key_of(value).unwrap_or_default())), 1, false)
        }
        Some(Test::Within(range)) => {
            let (start, end) = (bound(&range.start), bound(&range.end));
            (
                Keys::Range(KeyRange::between(&prefix, start.as_ref(), end.as_ref())),
                0,
                (&start, &end) != (&Bound::Unbounded, &Bound::Unbounded),
            )
        }
        _ => (Keys::Range(KeyRange::prefixed(prefix)), 0, false),
    };
    Leg { index: None, keys, sorted: sorted(&[], &[], order), fixed, bounded }
}

fn by_index<'t>(index: &'t Index, terms: &[Term], order: &Wanted) -> Leg<'t> {
    let test = |column: usize| test_of(terms, index.paths.get(column)?.as_deref()?);
    let (mut prefix, mut fixed) = (layout::index_prefix(index.space, layout::WHOLE_VALUES), 0);
    while let Some(Test::Equals(value)) = test(fixed) {
        (prefix, fixed) = (layout::extended(prefix, value), fixed + 1);
    }
    let (range, bounded) = match test(fixed) {
        Some(Test::Within(range)) => (KeyRange::between(&prefix, range.start.as_ref(), range.end.as_ref()), true),
        _ => (KeyRange::prefixed(prefix), false),
    };
    let (equal, rest) = index.paths.split_at(fixed);
    Leg { index: Some(index), keys: Keys::Range(range), sorted: sorted(equal, rest, order), fixed, bounded }
}

/// `CONTAINS` on the first column: the arrays with that element, and every value that holds things in another way.
fn by_element<'t>(index: &'t Index, terms: &[Term]) -> Vec<Leg<'t>> {
    let held = terms.iter().find_map(|term| match &term.test {
        Test::Holds(value) if Some(&term.path) == index.paths[0].as_ref() => Some(value),
        _ => None,
    });
    let Some(held) = held else { return Vec::new() };
    let of_kind = |any: Value| {
        let mut start = layout::index_prefix(index.space, layout::WHOLE_VALUES);
        start.push(layout::extended(Vec::new(), &any)[0]);
        KeyRange::prefixed(start)
    };
    let others = ["".into(), Object::default().into(), Range { start: Bound::Unbounded, end: Bound::Unbounded }.into()]
        .map(of_kind);
    let ranges = [KeyRange::prefixed(layout::extended(layout::index_prefix(index.space, layout::ELEMENTS), held))]
        .into_iter()
        .chain(others);
    ranges
        .map(|range| Leg {
            index: Some(index),
            keys: Keys::Range(range),
            sorted: Sorted::default(),
            fixed: 0,
            bounded: true,
        })
        .collect()
}

/// How keys serve `order` that agree on the `equal` columns, run by the other `columns` and then by id.
fn sorted(equal: &[Option<FieldPath>], mut columns: &[Option<FieldPath>], order: &Wanted) -> Sorted {
    let (mut fields, mut direction, mut ids_descend) = (0, None, false);
    for (path, descending) in order {
        match (path.as_deref(), columns.split_first()) {
            (Some([id]), None) if id == "id" => {
                ids_descend = *descending;
                break;
            }
            (Some(path), Some((Some(column), rest)))
                if **column == *path && *direction.get_or_insert(*descending) == *descending =>
            {
                columns = rest
            }
            (Some(path), _) if equal.iter().flatten().any(|column| **column == *path) => {}
            _ => return Sorted { fields, reverse: direction == Some(true), ..Sorted::default() },
        }
        fields += 1;
    }
    let reverse = direction.unwrap_or(ids_descend);
    let wholly = columns.is_empty() && (reverse || !ids_descend);
    Sorted {
        fields: if wholly { order.len() } else { fields },
        wholly,
        reverse,
        regroup: wholly && reverse && !ids_descend,
    }
}
