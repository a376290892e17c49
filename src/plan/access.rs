//! Chooses how to read a table: by id, by an index or whole. It may find too many rows, never too few.

use std::ops::Bound;

use crate::catalog::{Index, Table};
use crate::object;
use crate::query::syntax::FieldPath;
use crate::query::{KeyRanges, Term, Test};
use crate::store::{KeyRange, layout};
use crate::value::postgres::Interval;
use crate::value::{Object, Range, Text, Value};

/// The ranges of keys to read, in the order of their keys.
pub struct AccessPath<'t> {
    pub table: &'t Table,
    pub ranges: Vec<RangeScan<'t>>,
}

/// One range of keys, of the table or of an index.
pub struct RangeScan<'t> {
    pub index: Option<&'t Index>,
    pub keys: Keys,
    pub presorted: Presorted,
    /// How many leading columns are compared for equality.
    equal_columns: usize,
    /// Whether the column after those has a bound.
    is_bounded: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keys {
    One(layout::Key),
    Range(KeyRange),
}

/// How far a range yields rows in the order that was asked for.
#[derive(Clone, Copy, Default)]
pub struct Presorted {
    /// By this many of the order's leading fields.
    pub fields: usize,
    /// By all of them, and by id among ties.
    pub wholly: bool,
    pub reverse: bool,
    /// Read in reverse, but with each run of equal values turned round so that ids ascend.
    pub regroup: bool,
}

/// One field of an ORDER BY.
pub struct SortColumn {
    /// `None` if no index can give it, because it is computed, may be hidden, or is a link with a collation.
    pub path: Option<Vec<Text>>,
    pub descending: bool,
    pub nulls_are_greatest: bool,
}

#[derive(Clone, Copy, Default)]
pub struct ScanHints<'a> {
    /// Given when the reader will stop early if it can.
    pub order: Option<&'a [SortColumn]>,
    /// `WITH INDEX`
    pub indexes: Option<&'a [Text]>,
}

impl<'t> AccessPath<'t> {
    pub fn new(table: &'t Table, key_ranges: &KeyRanges, hints: ScanHints) -> Self {
        let mut ranges = Vec::new();
        for terms in key_ranges.alternatives() {
            let best = best_ranges(table, terms, hints);
            if best.iter().any(RangeScan::reads_all) {
                return Self {
                    table,
                    ranges: best_ranges(table, &[], hints),
                };
            }
            ranges.extend(best);
        }
        ranges.sort_by(|a, b| a.keys.cmp(&b.keys));
        ranges.dedup_by(|a, b| a.keys == b.keys);
        Self { table, ranges }
    }

    /// The ways to find the same rows through other indexes, each of which starts with a column that this leaves unused.
    pub fn rivals(&self, key_ranges: &KeyRanges, hints: ScanHints) -> Vec<Self> {
        let (Some(own), Some(terms)) = (self.ranges.first(), key_ranges.alternatives().first()) else {
            return Vec::new();
        };
        let Some(own_index) = own.index.filter(|_| !own.is_one_row() && terms.len() > 1) else {
            return Vec::new();
        };
        let used_columns = own.equal_columns + usize::from(own.is_bounded);
        let is_used = |path: &FieldPath| {
            own_index
                .paths
                .iter()
                .take(used_columns)
                .flatten()
                .any(|used| used == path)
        };
        let mut rivals = Vec::new();
        for index in &self.table.indexes {
            let Some(Some(first)) = index.paths.first() else {
                continue;
            };
            if is_used(first) || terms.iter().all(|term| term.path != *first) {
                continue;
            }
            let indexes = Some(std::slice::from_ref(&index.definition.name));
            let rival = Self::new(self.table, key_ranges, ScanHints { indexes, ..hints });
            if !rival.reads_all() {
                rivals.push(rival);
            }
        }
        rivals
    }

    /// Whether two ranges, or one, can meet a row twice.
    pub fn may_repeat(&self) -> bool {
        let are_apart = |pair: &[RangeScan]| match (&pair[0].keys, &pair[1].keys) {
            (Keys::One(_), Keys::One(_)) => true,
            (Keys::Range(a), Keys::Range(b)) => {
                a.end <= b.start && layout::space_of(&a.start) == layout::space_of(&b.start)
            }
            _ => false,
        };
        self.ranges.iter().any(RangeScan::reads_elements) || !self.ranges.windows(2).all(are_apart)
    }

    pub fn reads_all(&self) -> bool {
        self.ranges.iter().any(RangeScan::reads_all)
    }

    pub fn is_presorted(&self) -> bool {
        self.ranges
            .iter()
            .all(|range| range.presorted.wholly || range.presorted.fields > 0)
    }

    /// The columns by which, and then by id, the rows come out when no order is asked for.
    /// `None` if there are no such columns.
    pub fn natural_order(&self) -> Option<Vec<FieldPath>> {
        if self.may_repeat() {
            return None;
        }
        let Some(first) = self.ranges.first() else {
            return Some(Vec::new());
        };
        let Some(index) = first.index else {
            return Some(Vec::new());
        };
        let constant = if self.ranges.len() == 1 { first.equal_columns } else { 0 };
        index.paths[constant..].iter().cloned().collect()
    }

    /// What `EXPLAIN` says: one entry for each way of reading, with none of the constants.
    pub fn explain(&self) -> Vec<Object> {
        let mut ways: Vec<Object> = Vec::new();
        for range in &self.ranges {
            let operation = match (range.index, &range.keys) {
                (Some(_), _) => "Iterate Index",
                (None, Keys::One(_)) => "Iterate Record",
                (None, _) if range.is_bounded => "Iterate Range",
                (None, _) => "Iterate Table",
            };
            let mut detail = object! { "table" => self.table.name().clone(), "ordered" => range.presorted.fields > 0 };
            if let Some(index) = range.index {
                detail.insert("index", index.definition.name.clone());
                detail.insert("equal_columns", range.equal_columns);
                detail.insert("range", range.is_bounded);
            }
            let way = object! { "operation" => operation, "detail" => detail };
            if !ways.iter().any(|known| known.is_identical(&way)) {
                ways.push(way);
            }
        }
        ways
    }
}

/// Whether no index and no id helps to find the rows that pass `key_ranges`.
pub fn needs_full_scan(table: &Table, key_ranges: &KeyRanges) -> bool {
    AccessPath::new(table, key_ranges, ScanHints::default()).reads_all()
}

impl RangeScan<'_> {
    fn reads_all(&self) -> bool {
        self.equal_columns == 0 && !self.is_bounded
    }

    /// An index has one entry for each element of an array.
    fn reads_elements(&self) -> bool {
        match (self.index, &self.keys) {
            (Some(index), Keys::Range(range)) => range
                .start
                .starts_with(&layout::index_prefix(index.space, layout::ELEMENTS)),
            _ => false,
        }
    }

    fn is_one_row(&self) -> bool {
        let is_unique_match = |index: &Index| index.definition.unique && self.equal_columns == index.paths.len();
        matches!(self.keys, Keys::One(_)) || self.index.is_some_and(is_unique_match)
    }

    /// Higher is likelier to read less. There are no statistics, so this goes by shape alone.
    fn merit(&self, is_ordered: bool) -> impl Ord + use<> {
        let presorted = if is_ordered {
            (self.presorted.fields, self.presorted.wholly)
        } else {
            (0, false)
        };
        (
            self.is_one_row(),
            self.equal_columns,
            self.is_bounded,
            presorted,
            self.index.is_none(),
        )
    }
}

fn best_ranges<'t>(table: &'t Table, terms: &[Term], hints: ScanHints) -> Vec<RangeScan<'t>> {
    let order = hints.order.unwrap_or_default();
    let mut choices = Vec::new();
    for index in &table.indexes {
        if hints
            .indexes
            .is_some_and(|names| !names.contains(&index.definition.name))
        {
            continue;
        }
        if index.definition.search.is_some() {
            choices.push(by_term(index, terms).into_iter().collect());
        } else {
            choices.push(by_index(index, terms, order));
            choices.push(by_element(index, terms));
        }
    }
    choices.push(vec![by_id(table, terms, order)]);
    let merit = |ranges: &Vec<RangeScan>| ranges.first().map(|range| range.merit(hints.order.is_some()));
    choices.into_iter().max_by_key(merit).unwrap_or_default()
}

/// The equality or the range that the terms have for a field.
fn test_of<'a>(terms: &'a [Term], path: &[Text]) -> Option<&'a Test> {
    let term = terms
        .iter()
        .find(|term| *term.path == *path && term.test.is_about_whole_value())?;
    Some(&term.test)
}

fn by_id<'t>(table: &'t Table, terms: &[Term], order: &[SortColumn]) -> RangeScan<'t> {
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
    let mut scan = RangeScan {
        index: None,
        keys: Keys::Range(KeyRange::prefixed(prefix.clone())),
        presorted: presorted(&[], &[], order),
        equal_columns: 0,
        is_bounded: false,
    };
    match test_of(terms, &["id".into()]) {
        Some(Test::Equals(value)) => {
            scan.keys = Keys::One(layout::extended(prefix, &key_of(value).unwrap_or_default()));
            scan.equal_columns = 1;
        }
        Some(Test::Within(range)) => {
            let start = bound(&range.start);
            let end = bound(&range.end);
            scan.keys = Keys::Range(KeyRange::between(&prefix, start.as_ref(), end.as_ref()));
            scan.is_bounded = start != Bound::Unbounded || end != Bound::Unbounded;
        }
        _ => {}
    }
    scan
}

fn by_index<'t>(index: &'t Index, terms: &[Term], order: &[SortColumn]) -> Vec<RangeScan<'t>> {
    let test = |column: usize| test_of(terms, index.paths.get(column)?.as_deref()?);
    let mut prefix = layout::index_prefix(index.space, layout::WHOLE_VALUES);
    let mut equal_columns = 0;
    while let Some(Test::Equals(value)) = test(equal_columns) {
        prefix = layout::extended(prefix, &index.entry_value(equal_columns, value.clone()));
        equal_columns += 1;
    }
    // Under a collation, the texts that start alike do not stand together.
    let is_by_code_points = |range: &Range| range.bounds().any(|bound| matches!(bound, Value::String(_)));
    let (range, is_bounded) = match test(equal_columns) {
        Some(Test::Within(range)) if index.type_of(equal_columns).is_none() || !is_by_code_points(range) => (
            KeyRange::between(&prefix, range.start.as_ref(), range.end.as_ref()),
            true,
        ),
        _ => (KeyRange::prefixed(prefix.clone()), false),
    };
    let (equal, rest) = index.paths.split_at(equal_columns);
    let scan = |range| RangeScan {
        index: Some(index),
        keys: Keys::Range(range),
        presorted: presorted(equal, rest, order),
        equal_columns,
        is_bounded,
    };

    // NULLs come first in an index. For an order that has them last, they are a range of their own.
    let is_next_column = |column: &&SortColumn| {
        column.path.is_some() && column.path.as_deref() == rest.first().and_then(Option::as_deref)
    };
    if !order
        .iter()
        .find(is_next_column)
        .is_some_and(|column| column.nulls_are_greatest)
    {
        return vec![scan(range)];
    }
    let after_nulls = KeyRange::between(&prefix, Bound::Excluded(&Value::Null), Bound::Unbounded).start;
    let cut = after_nulls.max(range.start.clone()).min(range.end.clone());
    vec![
        scan(KeyRange {
            start: range.start,
            end: cut.clone(),
        }),
        scan(KeyRange {
            start: cut,
            end: range.end,
        }),
    ]
}

/// `CONTAINS` on the first column: the arrays with that element, and every value that holds things in another way.
fn by_element<'t>(index: &'t Index, terms: &[Term]) -> Vec<RangeScan<'t>> {
    let element = terms.iter().find_map(|term| match &term.test {
        Test::Holds(value) if Some(&term.path) == index.paths[0].as_ref() => Some(value),
        _ => None,
    });
    let Some(element) = element else { return Vec::new() };
    // The first byte of a value's key is its kind.
    let all_of_kind = |example: Value| {
        let mut start = layout::index_prefix(index.space, layout::WHOLE_VALUES);
        start.push(layout::extended(Vec::new(), &example)[0]);
        KeyRange::prefixed(start)
    };
    let ranges = [
        KeyRange::prefixed(layout::extended(
            layout::index_prefix(index.space, layout::ELEMENTS),
            &index.entry_value(0, element.clone()),
        )),
        all_of_kind("".into()),
        all_of_kind(Interval::default().into()),
        all_of_kind(Object::default().into()),
        all_of_kind(
            Range {
                start: Bound::Unbounded,
                end: Bound::Unbounded,
            }
            .into(),
        ),
    ];
    let scan = |range| RangeScan {
        index: Some(index),
        keys: Keys::Range(range),
        presorted: Presorted::default(),
        equal_columns: 0,
        is_bounded: true,
    };
    ranges.into_iter().map(scan).collect()
}

/// `@@`: the rows that have one of its terms.
fn by_term<'t>(index: &'t Index, terms: &[Term]) -> Option<RangeScan<'t>> {
    let path = index.searched_path()?;
    let wanted = terms.iter().find_map(|term| match &term.test {
        Test::Matches(wanted) if *term.path == *path && index.analyzer.as_ref() == Some(&wanted.analyzer) => {
            Some(wanted)
        }
        _ => None,
    })?;
    Some(RangeScan {
        index: Some(index),
        keys: Keys::Range(term_range(index, wanted.longest())),
        presorted: Presorted::default(),
        equal_columns: 1,
        is_bounded: false,
    })
}

/// The entries of a FULLTEXT index for one term.
pub fn term_range(index: &Index, term: &str) -> KeyRange {
    let prefix = layout::index_prefix(index.space, layout::ELEMENTS);
    KeyRange::prefixed(layout::extended(prefix, &term.into()))
}

/// How well keys serve `order` that agree on the `equal` columns, and run by the other `columns` and then by id.
fn presorted(equal: &[Option<FieldPath>], mut columns: &[Option<FieldPath>], order: &[SortColumn]) -> Presorted {
    let mut fields = 0;
    // Whether the index is read backwards. The first column that is used decides.
    let mut backwards = None;
    let mut ids_descend = false;
    for SortColumn {
        path,
        descending,
        nulls_are_greatest,
    } in order
    {
        // Only the first column that varies can have its NULLs read apart.
        let fits = backwards.is_none_or(|backwards| backwards == *descending && !nulls_are_greatest);
        match (path.as_deref(), columns.split_first()) {
            (Some([id]), None) if id == "id" => {
                ids_descend = *descending;
                break;
            }
            (Some(path), Some((Some(column), rest))) if **column == *path && fits => {
                backwards = Some(*descending);
                columns = rest;
            }
            // All rows of the range agree on it.
            (Some(path), _) if equal.iter().flatten().any(|column| **column == *path) => {}
            _ => {
                return Presorted {
                    fields,
                    reverse: backwards == Some(true),
                    ..Presorted::default()
                };
            }
        }
        fields += 1;
    }
    let reverse = backwards.unwrap_or(ids_descend);
    let wholly = columns.is_empty() && (reverse || !ids_descend);
    Presorted {
        fields: if wholly { order.len() } else { fields },
        wholly,
        reverse,
        regroup: wholly && reverse && !ids_descend,
    }
}
