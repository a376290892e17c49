//! A range of values, whose ends are each included, excluded or open.

use std::ops::{Bound, RangeBounds};

use super::Value;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    pub start: Bound<Value>,
    pub end: Bound<Value>,
}

impl Range {
    /// The values at the ends that are not open.
    pub fn bounds(&self) -> impl Iterator<Item = &Value> {
        [&self.start, &self.end].into_iter().filter_map(|bound| match bound {
            Bound::Included(value) | Bound::Excluded(value) => Some(value),
            Bound::Unbounded => None,
        })
    }

    pub fn contains(&self, value: &Value) -> bool {
        (self.start.as_ref(), self.end.as_ref()).contains(value)
    }

    /// Both ends as `read` takes them, if it takes each that is not open.
    pub fn ends_as<T>(&self, read: impl Fn(&Value) -> Option<T>) -> Option<(Bound<T>, Bound<T>)> {
        let end = |bound: &Bound<Value>| match bound {
            Bound::Included(value) => read(value).map(Bound::Included),
            Bound::Excluded(value) => read(value).map(Bound::Excluded),
            Bound::Unbounded => Some(Bound::Unbounded),
        };
        end(&self.start).zip(end(&self.end))
    }

    pub fn try_map<E>(&self, convert: impl Fn(&Value) -> Result<Value, E>) -> Result<Self, E> {
        let end = |bound: &Bound<Value>| match bound {
            Bound::Included(value) => convert(value).map(Bound::Included),
            Bound::Excluded(value) => convert(value).map(Bound::Excluded),
            Bound::Unbounded => Ok(Bound::Unbounded),
        };
        Ok(Self {
            start: end(&self.start)?,
            end: end(&self.end)?,
        })
    }

    /// The integers in the range, if both ends are integers.
    pub fn integers(&self) -> Option<std::ops::Range<i128>> {
        let edge = |bound: &Bound<Value>, included: i128| match bound {
            Bound::Included(end) if let Value::Int(n) = end.plain() => Some(i128::from(*n) + included),
            Bound::Excluded(end) if let Value::Int(n) = end.plain() => Some(i128::from(*n) + 1 - included),
            _ => None,
        };
        Some(edge(&self.start, 0)?..edge(&self.end, 1)?)
    }
}
