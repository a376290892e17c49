//! The part of a scan's condition that an index can serve.
//!
//! With its values put in, a cover gives [`KeyRanges`]. Those choose what is read, and go into the router's
//! predicate index. They may have too many rows, never too few.

use std::cmp::Ordering;
use std::ops::Bound::{Excluded, Included, Unbounded};

use ahash::AHashSet;

use super::expr::{Column, Expr};
use super::step::{Scan, ScanColumn};
use super::walk::{Columns, Tree};
use crate::error::{Result, unless_row_fails};
use crate::query::{KeyRanges, Term, Test};
use crate::sql::builtins::Comparison;
use crate::sql::scalar::Datum;
use crate::value::{Range, RecordId, Value};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cover {
    All(Vec<Cover>),
    Any(Vec<Cover>),
    /// A condition that does not depend on the row.
    Gate(Expr),
    /// A column, by its place in the scan, against a value that does not depend on the row.
    Compare(usize, Comparison, Expr),
    In(usize, Expr),
    IsNull(usize),
    /// A value for each column of a key that has several.
    Key(Vec<(usize, Expr)>),
    /// A test that no index serves, with the columns that it reads. If it has a value that does not depend on
    /// the row, that is still worked out first: an error must not tell whether there is a row.
    Opaque(Columns, Option<Expr>),
    /// What a later step will test. If it fails here, it narrows nothing.
    Hint(Box<Cover>),
}

/// Gives the value of an expression that does not depend on the row.
pub type Values<'a> = &'a mut dyn FnMut(&Expr) -> Result<Datum>;

impl Cover {
    pub const EVERYTHING: Self = Self::All(Vec::new());

    pub fn of(scan: &Scan) -> Self {
        let own: Columns = scan.columns.iter().map(|own| own.column).collect();
        let builder = Builder { scan, own };
        let mut parts: Vec<Self> = scan
            .condition
            .conjuncts()
            .iter()
            .map(|term| builder.cover(term))
            .collect();
        parts.extend(builder.whole_key(&parts));
        parts.extend(scan.hints.iter().map(|hint| Self::Hint(builder.cover(hint).into())));
        Self::All(parts)
    }

    pub fn ranges(&self, scan: &Scan, values: Values) -> Result<KeyRanges> {
        Ok(match self {
            Self::All(parts) => {
                let mut ranges = KeyRanges::everything();
                for part in parts {
                    ranges = ranges.and(part.ranges(scan, values)?);
                    if ranges.is_nothing() {
                        break;
                    }
                }
                ranges
            }
            Self::Any(parts) => {
                let mut alternatives = Vec::new();
                for part in parts {
                    let ranges = part.ranges(scan, values)?;
                    if ranges.is_everything() {
                        return Ok(ranges);
                    }
                    alternatives.push(ranges);
                }
                KeyRanges::any(alternatives)
            }
            Self::Gate(condition) if values(condition)?.is_true() => KeyRanges::everything(),
            Self::Gate(_) => KeyRanges::nothing(),
            Self::Compare(place, comparison, value) => compared(&scan.columns[*place], *comparison, &values(value)?),
            Self::In(place, set) => among(&scan.columns[*place], elements(&values(set)?)),
            Self::IsNull(place) => tested(&scan.columns[*place], Some(Test::Equals(Value::Null))),
            Self::Key(parts) => {
                let mut key = Vec::new();
                for (place, value) in parts {
                    key.push(scan.columns[*place].key_part(&values(value)?));
                }
                match key.into_iter().collect::<Option<Value>>() {
                    Some(key) => KeyRanges::equals("id", RecordId::new(scan.table.name().clone(), key).into()),
                    None => KeyRanges::everything(),
                }
            }
            Self::Opaque(_, value) => {
                value.as_ref().map(values).transpose()?;
                KeyRanges::everything()
            }
            Self::Hint(hint) => unless_row_fails(hint.ranges(scan, values))?.unwrap_or_else(KeyRanges::everything),
        })
    }

    /// Covers the rows on which the condition can differ, when the columns in `changed` go from `old` to `new`.
    pub fn difference(&self, scan: &Scan, changed: &[Column], old: Values, new: Values) -> Result<KeyRanges> {
        let mut both = |value: &Expr| -> Result<Option<(Datum, Datum)>> {
            Ok(unless_row_fails(old(value))?.zip(unless_row_fails(new(value))?))
        };
        Ok(match self {
            Self::All(parts) | Self::Any(parts) => {
                let mut differences = Vec::new();
                for part in parts {
                    differences.push(part.difference(scan, changed, old, new)?);
                }
                KeyRanges::any(differences)
            }
            Self::Hint(hint) => hint.difference(scan, changed, old, new)?,
            Self::Opaque(read, _) if changed.iter().any(|column| read.contains(column)) => KeyRanges::everything(),
            // The parts of a key are among the comparisons too.
            Self::Opaque(..) | Self::IsNull(_) | Self::Key(_) => KeyRanges::nothing(),
            Self::Gate(value) | Self::Compare(_, _, value) | Self::In(_, value) => match both(value)? {
                Some((old, new)) if old == new => KeyRanges::nothing(),
                Some((old, new)) => self.between(scan, &old, &new),
                None => KeyRanges::everything(),
            },
        })
    }

    fn between(&self, scan: &Scan, old: &Datum, new: &Datum) -> KeyRanges {
        match self {
            Self::In(place, _) => {
                let old: AHashSet<&Datum> = elements(old).collect();
                let new: AHashSet<&Datum> = elements(new).collect();
                among(&scan.columns[*place], old.symmetric_difference(&new).copied())
            }
            Self::Compare(place, Comparison::Equal, _) => among(&scan.columns[*place], [old, new].into_iter()),
            Self::Compare(place, ..) => {
                let column = &scan.columns[*place];
                let ends = column.stored_value(old, true).zip(column.stored_value(new, true));
                let test = ends.map(|(old, new)| match old.cmp(&new) {
                    Ordering::Less => within(Included(old), Included(new)),
                    _ => within(Included(new), Included(old)),
                });
                tested(column, test)
            }
            _ => KeyRanges::everything(),
        }
    }
}

fn elements(set: &Datum) -> impl Iterator<Item = &Datum> {
    set.array().into_iter().flat_map(|array| &array.elements)
}

fn within(start: std::ops::Bound<Value>, end: std::ops::Bound<Value>) -> Test {
    Test::Within(Range { start, end }.into())
}

fn tested(column: &ScanColumn, test: Option<Test>) -> KeyRanges {
    let (Some(stored), Some(test)) = (&column.stored, test) else {
        return KeyRanges::everything();
    };
    let path = [stored.field.clone()].into();
    KeyRanges::all_of(vec![Term { path, test }])
}

fn among<'a>(column: &ScanColumn, values: impl Iterator<Item = &'a Datum>) -> KeyRanges {
    KeyRanges::any(values.map(|value| compared(column, Comparison::Equal, value)))
}

fn compared(column: &ScanColumn, comparison: Comparison, datum: &Datum) -> KeyRanges {
    if datum.is_null() {
        return KeyRanges::nothing();
    }
    let value = column.stored_value(datum, comparison != Comparison::Equal);
    let test = value.and_then(|value| match comparison {
        Comparison::Equal => Some(Test::Equals(value)),
        Comparison::Less => Some(within(Excluded(Value::Null), Excluded(value))),
        Comparison::LessOrEqual => Some(within(Excluded(Value::Null), Included(value))),
        Comparison::Greater => Some(within(Excluded(value), Unbounded)),
        Comparison::GreaterOrEqual => Some(within(Included(value), Unbounded)),
        Comparison::NotEqual => None,
    });
    tested(column, test)
}

struct Builder<'a> {
    scan: &'a Scan,
    own: Columns,
}

impl Builder<'_> {
    /// Whether it is the same for all rows, and cheap enough to work out twice.
    fn is_value(&self, expr: &Expr) -> bool {
        !expr.has_subquery() && expr.free().is_disjoint(&self.own)
    }

    fn place(&self, expr: &Expr) -> Option<usize> {
        let column = expr.as_column()?;
        self.scan.columns.iter().position(|own| own.column == column)
    }

    fn cover(&self, condition: &Expr) -> Cover {
        let opaque = |value: Option<&Expr>| Cover::Opaque(condition.free(), value.cloned());
        let column = |place: usize| &self.scan.columns[place];
        match condition {
            _ if self.is_value(condition) => Cover::Gate(condition.clone()),
            Expr::And(terms) => Cover::All(terms.iter().map(|term| self.cover(term)).collect()),
            Expr::Or(terms) => Cover::Any(terms.iter().map(|term| self.cover(term)).collect()),
            Expr::Compare(compare) => {
                let mut ways = compare.both_ways().into_iter();
                let Some((own, comparison, value)) = ways.find(|(_, _, value)| self.is_value(value)) else {
                    return opaque(None);
                };
                let serves = |place: &usize| match comparison {
                    Comparison::Equal => column(*place).serves_equality(&compare.comparator),
                    Comparison::NotEqual => false,
                    _ => column(*place).serves_order(&compare.comparator),
                };
                match self.place(own).filter(serves) {
                    Some(place) => Cover::Compare(place, comparison, value.clone()),
                    None => opaque(Some(value)),
                }
            }
            Expr::In(test) if self.is_value(&test.set) => match self.place(&test.value) {
                Some(place) if column(place).serves_equality(&test.comparator) => Cover::In(place, test.set.clone()),
                _ => opaque(Some(&test.set)),
            },
            Expr::IsNull(inner) if let Some(place) = self.place(inner) => Cover::IsNull(place),
            Expr::Not(inner) if let Some(place) = self.place(inner) => {
                Cover::Compare(place, Comparison::Equal, Expr::FALSE)
            }
            _ if let Some(place) = self.place(condition) => Cover::Compare(place, Comparison::Equal, Expr::TRUE),
            _ => opaque(None),
        }
    }

    fn whole_key(&self, parts: &[Cover]) -> Option<Cover> {
        let value_at = |key_place: usize| {
            parts.iter().find_map(|part| match part {
                Cover::Compare(place, Comparison::Equal, value)
                    if self.scan.columns[*place].key_place == Some(key_place) =>
                {
                    Some((*place, value.clone()))
                }
                _ => None,
            })
        };
        let length = self.scan.table.key_length;
        if length < 2 {
            return None;
        }
        (0..length).map(value_at).collect::<Option<_>>().map(Cover::Key)
    }
}
