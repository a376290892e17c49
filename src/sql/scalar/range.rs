//! Ranges in their canonical form, and the order of their bounds.

use std::cmp::Ordering;

use super::{Bound, Collation, Datum, Range, RangeType, integer};
use crate::error::Result;
use crate::sql::error::{DATA_EXCEPTION, DATETIME_FIELD_OVERFLOW, fail, unsupported};

/// 5874897-12-31.
const LAST_DATE: i32 = 2_145_031_948;

/// A bound as a place among the element's values, so that lower and upper bounds can be compared.
#[derive(Clone, Copy)]
pub struct Edge<'a> {
    /// `None` if there is no bound.
    pub value: Option<&'a Datum>,
    /// Whether it is just before the value, at it, or just after it. With no value, before or after all.
    pub side: Ordering,
}

impl<'a> Edge<'a> {
    pub fn lower(bound: &'a Bound) -> Self {
        Self::new(bound, Ordering::Greater)
    }

    pub fn upper(bound: &'a Bound) -> Self {
        Self::new(bound, Ordering::Less)
    }

    pub fn at(value: &'a Datum) -> Self {
        Self {
            value: Some(value),
            side: Ordering::Equal,
        }
    }

    fn new(bound: &'a Bound, inward: Ordering) -> Self {
        let (value, side) = match bound {
            Bound::Included(value) => (Some(value), Ordering::Equal),
            Bound::Excluded(value) => (Some(value), inward),
            Bound::Unbounded => (None, inward.reverse()),
        };
        Self { value, side }
    }
}

impl Range {
    /// NULL stands for no bound.
    pub fn bound(value: Datum, is_included: bool) -> Bound {
        match value {
            Datum::Null => Bound::Unbounded,
            _ if is_included => Bound::Included(value),
            _ => Bound::Excluded(value),
        }
    }

    pub fn bounds(&self) -> Option<(&Bound, &Bound)> {
        match self {
            Self::Empty => None,
            Self::Between(lower, upper) => Some((lower, upper)),
        }
    }
}

impl RangeType {
    pub fn compare_edges(&self, a: Edge, b: Edge) -> Result<Ordering> {
        if self.element.has_collation() {
            return Err(unsupported("A range of text"));
        }
        Ok(match (a.value, b.value) {
            (Some(x), Some(y)) => self.element.compare(x, y, Collation::C)?.then(a.side.cmp(&b.side)),
            (None, None) => a.side.cmp(&b.side),
            (None, Some(_)) => a.side,
            (Some(_), None) => b.side.reverse(),
        })
    }

    pub fn compare_lowers(&self, a: &Bound, b: &Bound) -> Result<Ordering> {
        self.compare_edges(Edge::lower(a), Edge::lower(b))
    }

    pub fn compare_uppers(&self, a: &Bound, b: &Bound) -> Result<Ordering> {
        self.compare_edges(Edge::upper(a), Edge::upper(b))
    }

    /// The empty range comes first.
    pub fn compare(&self, a: &Range, b: &Range) -> Result<Ordering> {
        match (a.bounds(), b.bounds()) {
            (Some(a), Some(b)) => Ok(self.compare_lowers(a.0, b.0)?.then(self.compare_uppers(a.1, b.1)?)),
            (a, b) => Ok(a.is_some().cmp(&b.is_some())),
        }
    }

    /// Whether a range that ends at `upper` lies wholly before one that starts at `lower`.
    pub fn ends_before(&self, upper: &Bound, lower: &Bound) -> Result<bool> {
        Ok(self.compare_edges(Edge::upper(upper), Edge::lower(lower))?.is_lt())
    }

    /// Whether a range that starts at `lower` goes on exactly where one ends at `upper`.
    pub fn meets(&self, upper: &Bound, lower: &Bound) -> Result<bool> {
        match (upper, lower) {
            (Bound::Included(a), Bound::Excluded(b)) | (Bound::Excluded(a), Bound::Included(b)) => {
                Ok(self.compare_edges(Edge::at(a), Edge::at(b))?.is_eq())
            }
            _ => Ok(false),
        }
    }

    /// The canonical range with bounds as a user gives them.
    pub fn range(&self, lower: Bound, upper: Bound) -> Result<Range> {
        if let (Some(a), Some(b)) = (Edge::lower(&lower).value, Edge::upper(&upper).value)
            && self.compare_edges(Edge::at(a), Edge::at(b))?.is_gt()
        {
            fail!(
                DATA_EXCEPTION,
                "range lower bound must be less than or equal to range upper bound"
            );
        }
        if !self.is_discrete || self.ends_before(&upper, &lower)? {
            return self.between(lower, upper);
        }
        let lower = match lower {
            Bound::Excluded(value) => self.successor(&value)?.map_or(Bound::Excluded(value), Bound::Included),
            canonical => canonical,
        };
        let upper = match upper {
            Bound::Included(value) => self.successor(&value)?.map_or(Bound::Included(value), Bound::Excluded),
            canonical => canonical,
        };
        self.between(lower, upper)
    }

    /// For bounds that are canonical already. It is empty if they are in the wrong order.
    pub fn between(&self, lower: Bound, upper: Bound) -> Result<Range> {
        if self.ends_before(&upper, &lower)? {
            return Ok(Range::Empty);
        }
        Ok(Range::Between(lower, upper))
    }

    /// An infinite date has none.
    fn successor(&self, value: &Datum) -> Result<Option<Datum>> {
        match value {
            Datum::Date(i32::MIN | i32::MAX) => Ok(None),
            Datum::Date(LAST_DATE) => fail!(DATETIME_FIELD_OVERFLOW, "date out of range"),
            Datum::Date(days) => Ok(Some(Datum::Date(days + 1))),
            _ => integer::fit(value.int()?.checked_add(1), &self.element).map(Some),
        }
    }

    /// The ranges of the multirange that covers all of these.
    pub fn merge(&self, mut ranges: Vec<Range>) -> Result<Vec<Range>> {
        super::order::try_sort(&mut ranges, |a, b| self.compare(a, b))?;
        let mut merged = Vec::new();
        for range in ranges {
            let Range::Between(lower, upper) = range else { continue };
            match merged.last_mut() {
                Some(Range::Between(start, end)) if !self.ends_before(end, &lower)? || self.meets(end, &lower)? => {
                    // Of two equal bounds, such as `1` and `1.0`, PostgreSQL keeps the later one.
                    if self.compare_lowers(&lower, start)?.is_eq() {
                        *start = lower;
                    }
                    if self.compare_uppers(&upper, end)?.is_ge() {
                        *end = upper;
                    }
                }
                _ => merged.push(Range::Between(lower, upper)),
            }
        }
        Ok(merged)
    }
}
