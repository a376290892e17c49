//! Ranges as sets of values. Each function takes lists of ranges that are in order, apart, and not empty.

use crate::error::Result;
use crate::sql::scalar::{Bound, Range, RangeType};

/// The first one's lower bound, and the last one's upper bound.
pub fn span(ranges: &[Range]) -> Option<(&Bound, &Bound)> {
    Some((ranges.first()?.bounds()?.0, ranges.last()?.bounds()?.1))
}

pub fn union(of: &RangeType, a: &[Range], b: &[Range]) -> Result<Vec<Range>> {
    of.merge([a, b].concat())
}

pub fn intersection(of: &RangeType, mut a: &[Range], mut b: &[Range]) -> Result<Vec<Range>> {
    let mut common = Vec::new();
    while let ([Range::Between(a_lower, a_upper), ..], [Range::Between(b_lower, b_upper), ..]) = (a, b) {
        let lower = if of.compare_lowers(a_lower, b_lower)?.is_ge() {
            a_lower
        } else {
            b_lower
        };
        let upper = if of.compare_uppers(a_upper, b_upper)?.is_le() {
            a = &a[1..];
            a_upper
        } else {
            b = &b[1..];
            b_upper
        };
        if !of.ends_before(upper, lower)? {
            common.push(Range::Between(lower.clone(), upper.clone()));
        }
    }
    Ok(common)
}

pub fn difference(of: &RangeType, a: &[Range], b: &[Range]) -> Result<Vec<Range>> {
    intersection(of, a, &complement(b))
}

/// The gaps before, between and after the ranges.
fn complement(ranges: &[Range]) -> Vec<Range> {
    let mut gaps = Vec::new();
    let mut start = Some(Bound::Unbounded);
    for (lower, upper) in ranges.iter().filter_map(Range::bounds) {
        if let Some((start, end)) = start.zip(other_side(lower)) {
            gaps.push(Range::Between(start, end));
        }
        start = other_side(upper);
    }
    gaps.extend(start.map(|start| Range::Between(start, Bound::Unbounded)));
    gaps
}

/// The bound of what lies beyond this one, if anything does.
fn other_side(bound: &Bound) -> Option<Bound> {
    match bound {
        Bound::Included(value) => Some(Bound::Excluded(value.clone())),
        Bound::Excluded(value) => Some(Bound::Included(value.clone())),
        Bound::Unbounded => None,
    }
}
