//! Turns a folded condition into tests that an index can serve.
//!
//! Key ranges are an OR of ANDs of tests on fields. `room = 7 AND len(body) > 3 OR pinned = true` gives
//! `room = 7 OR pinned = true`. They *cover* the condition: every row that passes the condition is in
//! them, though the reverse need not hold. Table scans and the router's predicate index both use them.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use super::eval::first_typed;
use super::syntax::{Expr, FieldPath, MatchMode, Matches, Operator, Part, Search, Terms, field_names};
use crate::value::postgres::Type;
use crate::value::text::{Joined, Name};
use crate::value::{Object, Range, Text, Value};

/// An AND of ORs is multiplied out only up to this many alternatives; past it, one side is dropped.
const MAX_PRODUCTS: usize = 256;
const MAX_TERMS: usize = 8;
const MAX_ALTERNATIVES: usize = 50_000;
/// Multiplying out copies constants, up to this many bytes.
const MAX_COPIED: usize = 32 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Test {
    Equals(Value),
    /// `CONTAINS`
    Holds(Value),
    Within(Arc<Range>),
    /// `@@`: the text has all of these terms, of which there is at least one.
    Matches(Arc<Terms>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub path: FieldPath,
    pub test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KeyRanges(Vec<Vec<Term>>);

impl KeyRanges {
    pub fn everything() -> Self {
        Self(vec![Vec::new()])
    }

    pub fn nothing() -> Self {
        Self(Vec::new())
    }

    /// One alternative.
    pub fn all_of(terms: Vec<Term>) -> Self {
        Self(vec![terms])
    }

    pub fn equals(field: &str, value: Value) -> Self {
        if value.holds_unknown() {
            return Self::nothing();
        }
        Self(vec![vec![Term {
            path: [field.into()].into(),
            test: Test::Equals(value),
        }]])
    }

    /// `usable` leaves out terms whose field could differ between the stored row and the one that is tested.
    pub fn of(condition: &Expr, usable: &dyn Fn(&Term) -> bool) -> Self {
        let term = |path: &FieldPath, test| {
            let term = Term {
                path: path.clone(),
                test,
            };
            if usable(&term) {
                Self(vec![vec![term]])
            } else {
                Self::everything()
            }
        };
        match condition {
            Expr::Value(value) if !value.is_truthy() => Self::nothing(),
            Expr::And(terms) => {
                let (mut key_ranges, mut work) = (Self::everything(), 0);
                for term in terms {
                    key_ranges = key_ranges.and(Self::of(term, usable));
                    work += key_ranges.0.len();
                    // Leaving the rest out only covers more.
                    if work > MAX_TERMS * MAX_ALTERNATIVES {
                        break;
                    }
                }
                key_ranges
            }
            Expr::Or(terms) => Self::any(terms.iter().map(|term| Self::of(term, usable))),
            Expr::Search(search)
                if let Search::Matches(Matches {
                    field,
                    mode,
                    terms: Some(terms),
                    ..
                }) = &**search
                    && let Some(path) = field.field_names().map(FieldPath::from) =>
            {
                Self::searched(terms, *mode, &|test| term(&path, test))
            }
            Expr::Policies(policies) => policies.key_ranges.clone(),
            Expr::If(branches, Some(otherwise)) => {
                let taken = branches
                    .iter()
                    .map(|(condition, body)| Self::of(condition, usable).and(Self::of(body, usable)));
                Self::any(taken.chain([Self::of(otherwise, usable)]))
            }
            _ => match comparison(condition) {
                Some((path, operator, constant)) => Self::compared(operator, &constant, &|test| term(&path, test)),
                None => Self::everything(),
            },
        }
    }

    fn searched(wanted: &Arc<Terms>, mode: MatchMode, term: &dyn Fn(Test) -> Self) -> Self {
        if mode != MatchMode::Any && !wanted.terms.is_empty() {
            return term(Test::Matches(wanted.clone()));
        }
        let alone = |one: &Text| Terms {
            analyzer: wanted.analyzer.clone(),
            terms: vec![one.clone()],
        };
        Self::any(wanted.terms.iter().map(|one| term(Test::Matches(alone(one).into()))))
    }

    fn compared(operator: Operator, constant: &Value, term: &dyn Fn(Test) -> Self) -> Self {
        let within = |start, end| term(Test::Within(Range { start, end }.into()));
        let value = constant.clone();
        match (operator, constant) {
            (_, Value::Regex(_)) => Self::everything(),
            (Operator::In, Value::Range(_)) if constant.holds_unknown() => Self::nothing(),
            (Operator::Equal | Operator::Exact, _) => term(Test::Equals(value)),
            (Operator::Less, _) => within(Bound::Unbounded, Bound::Excluded(value)),
            (Operator::LessOrEqual, _) => within(Bound::Unbounded, Bound::Included(value)),
            (Operator::Greater, _) => within(Bound::Excluded(value), Bound::Unbounded),
            (Operator::GreaterOrEqual, _) => within(Bound::Included(value), Bound::Unbounded),
            (Operator::In, Value::Array(items)) => Self::any(items.iter().map(|item| term(Test::Equals(item.clone())))),
            (Operator::In, Value::Range(range)) => term(Test::Within(range.clone())),
            (Operator::In, Value::None | Value::Null) => Self::nothing(),
            (Operator::Contains, _) => term(Test::Holds(value)),
            (Operator::ContainsAny | Operator::AnyIn, Value::Array(items)) => {
                Self::any(items.iter().map(|item| term(Test::Holds(item.clone()))))
            }
            (Operator::ContainsAll, Value::Array(items)) if !items.is_empty() => term(Test::Holds(items[0].clone())),
            _ => Self::everything(),
        }
    }

    pub fn any(all: impl IntoIterator<Item = Self>) -> Self {
        let (mut alternatives, mut weight) = (Vec::new(), 0);
        for key_ranges in all {
            weight += key_ranges.weight();
            if key_ranges.is_everything()
                || alternatives.len() + key_ranges.0.len() > MAX_ALTERNATIVES
                || weight > 4 * MAX_COPIED
            {
                return Self::everything();
            }
            alternatives.extend(key_ranges.0);
        }
        Self(alternatives)
    }

    #[must_use]
    pub fn and(self, other: Self) -> Self {
        let (few, many) = if self.0.len() <= other.0.len() {
            (self, other)
        } else {
            (other, self)
        };
        if few.is_everything() {
            return many;
        }
        if few.0.len() > 1 && few.0.len() * many.0.len() > MAX_PRODUCTS {
            return few;
        }
        if few.0.len() == 1 && many.0.len() > MAX_PRODUCTS && many.0[0].len() >= MAX_TERMS {
            return many;
        }
        if many.0.len() > 1 && few.weight() * many.0.len() + many.weight() * few.0.len() > MAX_COPIED {
            return many;
        }
        Self(
            few.0
                .iter()
                .flat_map(|left| many.0.iter().filter_map(|right| joined(left, right)))
                .collect(),
        )
    }

    pub fn is_everything(&self) -> bool {
        self.0.iter().any(Vec::is_empty)
    }

    pub fn is_nothing(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether some test is of a path with more than one field, which may go through a link.
    pub fn has_nested_path(&self) -> bool {
        self.0.iter().flatten().any(|term| term.path.len() > 1)
    }

    /// Whether a row may be inside, going by its top-level fields alone.
    pub fn may_pass(&self, row: &Object) -> bool {
        let may_pass = |term: &Term| term.path.len() > 1 || term.test.passes(row.field(&term.path[0]));
        self.0.iter().any(|terms| terms.iter().all(may_pass))
    }

    pub fn alternatives(&self) -> &[Vec<Term>] {
        &self.0
    }

    pub fn weight(&self) -> usize {
        let weight = |term: &Term| match &term.test {
            Test::Equals(value) | Test::Holds(value) => value.weight(),
            Test::Within(range) => Value::Range(range.clone()).weight(),
            Test::Matches(wanted) => wanted.terms.iter().map(|term| Value::SLOT + term.len()).sum(),
        };
        self.0
            .iter()
            .flatten()
            .map(|term| 2 * size_of::<Term>() + weight(term))
            .sum()
    }

    /// Covers every row on which two foldings of one condition can disagree.
    pub fn of_difference(old: &Expr, new: &Expr, usable: &dyn Fn(&Term) -> bool) -> Self {
        let either = || Self::any([Self::of(old, usable), Self::of(new, usable)]);
        match (old, new) {
            _ if old == new => Self::nothing(),
            (Expr::And(old_terms), Expr::And(new_terms)) | (Expr::Or(old_terms), Expr::Or(new_terms))
                if old_terms.len() == new_terms.len() =>
            {
                let pairs = || old_terms.iter().zip(new_terms);
                let changed = Self::any(pairs().map(|(old, new)| Self::of_difference(old, new, usable)));
                let unchanged = pairs().filter(|(a, b)| matches!(old, Expr::And(_)) && a == b);
                let key_ranges =
                    unchanged.fold(changed, |key_ranges, (term, _)| key_ranges.and(Self::of(term, usable)));
                if key_ranges.is_everything() {
                    either()
                } else {
                    key_ranges
                }
            }
            (Expr::Binary(a, old_pair), Expr::Binary(b, new_pair)) if a == b && old_pair[0] == new_pair[0] => {
                let between = match (a, &old_pair[1], &new_pair[1]) {
                    (
                        Operator::In | Operator::NotIn | Operator::ContainsAny | Operator::AnyIn,
                        Expr::Value(Value::Array(old)),
                        Expr::Value(Value::Array(new)),
                    ) => {
                        let [old, new] = [old, new].map(|items| BTreeSet::from_iter(items.iter()));
                        (
                            if *a == Operator::NotIn { Operator::In } else { *a },
                            old.symmetric_difference(&new).copied().cloned().collect(),
                        )
                    }
                    (
                        Operator::Less | Operator::LessOrEqual | Operator::Greater | Operator::GreaterOrEqual,
                        Expr::Value(old),
                        Expr::Value(new),
                    ) => (
                        Operator::In,
                        Range {
                            start: Bound::Included(old.min(new).clone()),
                            end: Bound::Included(old.max(new).clone()),
                        }
                        .into(),
                    ),
                    _ => return either(),
                };
                Self::of(
                    &Expr::binary(old_pair[0].clone(), between.0, Expr::Value(between.1)),
                    usable,
                )
            }
            _ => either(),
        }
    }
}

/// A field, an operator and a constant, if that is what `condition` is.
fn comparison(condition: &Expr) -> Option<(FieldPath, Operator, Value)> {
    let prefixed = |field: Option<Vec<Text>>, prefix: &Expr| match prefix {
        Expr::Value(prefix) if let Value::String(prefix) = prefix.plain() => {
            Some((field?.into(), Operator::In, starting_with(prefix).into()))
        }
        _ => None,
    };
    match condition {
        Expr::Binary(operator, pair) if let Some(constant) = pair[1].constant() => {
            Some((pair[0].field_names()?.into(), *operator, constant.clone()))
        }
        Expr::Call(function, args) if function.name == "string::starts_with" && args.len() == 2 => {
            prefixed(args[0].field_names(), &args[1])
        }
        Expr::Path(path) => match path.split_last()? {
            // A longer path may go through an array, and then gives an array of answers.
            (Part::Method(name, args), field @ [_]) if name == "starts_with" && args.len() == 1 => {
                prefixed(field_names(field), &args[0])
            }
            _ => None,
        },
        _ => None,
    }
}

fn starting_with(prefix: &str) -> Range {
    let mut stem = prefix.trim_end_matches(char::MAX).to_owned();
    let next = stem.pop().and_then(|last| (last..=char::MAX).nth(1));
    // The least duration is the first value above every string.
    let end = next.map_or(Duration::ZERO.into(), |next| format!("{stem}{next}").into());
    Range {
        start: Bound::Included(prefix.into()),
        end: Bound::Excluded(end),
    }
}

/// Both lists of terms, or `None` if no row can pass them.
fn joined(left: &[Term], right: &[Term]) -> Option<Vec<Term>> {
    let mut terms = left.to_vec();
    for term in right {
        let has_room = terms.len() < MAX_TERMS;
        let same = terms
            .iter_mut()
            .find(|other| other.path == term.path && other.test.is_about_whole_value());
        match (same.map(|other| &mut other.test), &term.test) {
            (Some(Test::Equals(value)), test @ (Test::Equals(_) | Test::Within(_))) => {
                test.passes(value).then_some(())?
            }
            (Some(test @ Test::Within(_)), Test::Equals(value)) => {
                *test = test.passes(value).then(|| term.test.clone())?
            }
            (Some(Test::Within(range)), Test::Within(other)) if has_typed_bound(range) == has_typed_bound(other) => {
                *range = intersection(range, other).into()
            }
            _ if has_room => terms.push(term.clone()),
            _ => {}
        }
    }
    Some(terms)
}

fn has_typed_bound(range: &Range) -> bool {
    range.bounds().any(Value::has_type)
}

fn intersection(a: &Range, b: &Range) -> Range {
    let tighter = |a: &Bound<Value>, b: &Bound<Value>, wanted: Ordering| match (a, b) {
        (Bound::Unbounded, bound) | (bound, Bound::Unbounded) => bound.clone(),
        (Bound::Included(x) | Bound::Excluded(x), Bound::Included(y) | Bound::Excluded(y)) => {
            if x.cmp(y) == wanted || (x == y && matches!(a, Bound::Excluded(_))) {
                a.clone()
            } else {
                b.clone()
            }
        }
    };
    Range {
        start: tighter(&a.start, &b.start, Ordering::Greater),
        end: tighter(&a.end, &b.end, Ordering::Less),
    }
}

impl Test {
    /// Whether it is an equality or a range, and so does not look into the value.
    pub fn is_about_whole_value(&self) -> bool {
        matches!(self, Self::Equals(_) | Self::Within(_))
    }

    /// Whether no constant of this test is, or holds, an array, an object or NONE.
    pub fn is_about_plain_values(&self) -> bool {
        let plain =
            |value: &Value| !value.is_none() && !matches!(value, Value::Array(_) | Value::Set(_) | Value::Object(_));
        match self {
            Self::Equals(value) | Self::Holds(value) => plain(value),
            Self::Within(range) => range.bounds().all(plain),
            Self::Matches(_) => true,
        }
    }

    /// Whether its constant has been converted to a mirrored column's type.
    pub fn has_type(&self) -> bool {
        match self {
            Self::Equals(value) | Self::Holds(value) => value.has_type(),
            Self::Within(range) => has_typed_bound(range),
            Self::Matches(_) => false,
        }
    }

    /// The collation that a row's plain text has to be put in, to be compared with its bounds.
    pub fn collation(&self) -> Option<&Type> {
        let Self::Within(range) = self else { return None };
        let typed = range.bounds().find_map(first_typed)?.as_typed()?;
        Some(&typed.column_type).filter(|column_type| column_type.is_only_order())
    }

    /// Whether a field with this value may pass. Text, objects and ranges hold things in other ways
    /// than arrays do, and a regular expression equals what it matches: those always may.
    pub fn passes(&self, value: &Value) -> bool {
        match (self, value.plain()) {
            (Self::Matches(wanted), _) => match wanted.analyzer.distinct_terms(value) {
                Ok(present) => wanted.are_all_in(&present),
                Err(_) => true,
            },
            (Self::Equals(constant), _) if constant.is_nullish() => constant == value,
            // Only evaluation converts a constant for a column that the query was not known to reach.
            _ if value.has_type() && !self.has_type() => true,
            (Self::Within(range), _) if let Some(collation) = self.collation() => {
                range.contains(&collation.apply(value))
            }
            (Self::Equals(_), Value::Regex(_))
            | (Self::Holds(_), Value::String(_) | Value::Typed(_) | Value::Object(_) | Value::Range(_)) => true,
            (Self::Equals(constant), _) => constant == value,
            (Self::Holds(constant), Value::Array(items) | Value::Set(items)) => items.contains(constant),
            (Self::Holds(_), _) => false,
            (Self::Within(range), _) => range.contains(value),
        }
    }
}

/// Shows the fields and the kinds of test, never the constants: they may come from hidden rows.
impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let test = match self.test {
            Test::Equals(_) => "equals",
            Test::Holds(_) => "contains",
            Test::Within(_) => "range",
            Test::Matches(_) => "matches",
        };
        write!(f, "{} {test}", Joined(self.path.iter().map(|name| Name(name)), "."))
    }
}
