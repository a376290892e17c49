//! The arguments of one call, read by type, with errors that name the function and the argument.

use std::fmt::Display;
use std::ops::{Bound, Index, Range};
use std::time::Duration;

use jiff::Timestamp;

use crate::error::{Error, Result};
use crate::query::Scope;
use crate::value::{Array, Object, RecordId, Value};

pub struct Args<'a> {
    pub name: &'a str,
    pub values: &'a [Value],
    pub scope: &'a Scope<'a>,
}

/// An argument that was left out is NONE.
impl Index<usize> for Args<'_> {
    type Output = Value;

    fn index(&self, at: usize) -> &Value {
        self.values.get(at).unwrap_or(&Value::None)
    }
}

/// Defines a reader for an argument of one kind of value.
macro_rules! readers {
    ($($name:ident -> $result:ty, $wanted:literal, $pattern:pat => $value:expr;)*) => {$(
        pub fn $name(&self, at: usize) -> Result<$result> {
            match self[at].plain() {
                $pattern => Ok($value),
                _ => Err(self.wants(at, $wanted)),
            }
        }
    )*};
}

impl Args<'_> {
    readers! {
        array -> &Array, "an array", Value::Array(array) => array;
        object -> &Object, "an object", Value::Object(object) => object;
        set -> &Array, "a set", Value::Set(items) => items;
        bytes -> &[u8], "bytes", Value::Bytes(bytes) => bytes;
        closure -> &Value, "a closure, such as |$x| $x + 1", closure @ Value::Closure(_) => closure;
        record -> &RecordId, "a record id", Value::Record(id, _) => id;
        datetime -> Timestamp, "a datetime", Value::Datetime(at, _) => *at;
        duration -> Duration, "a duration", Value::Duration(span) => *span;
        number -> &Value, "a number", number @ (Value::Int(_) | Value::Float(_) | Value::Real(_) | Value::Decimal(_) | Value::Numeric(_)) => number;
    }

    pub fn text(&self, at: usize) -> Result<&str> {
        self[at].as_text().ok_or_else(|| self.wants(at, "a string"))
    }

    pub fn int(&self, at: usize) -> Result<i64> {
        self[at].as_int().ok_or_else(|| self.wants(at, "an integer"))
    }

    pub fn float(&self, at: usize) -> Result<f64> {
        self[at].as_f64().ok_or_else(|| self.wants(at, "a number"))
    }

    /// An integer of at least `least`.
    pub fn count(&self, at: usize, least: usize) -> Result<usize> {
        let count = usize::try_from(self.int(at)?).ok().filter(|count| *count >= least);
        count.ok_or_else(|| self.wants(at, format_args!("at least {least}")))
    }

    /// An array in which every element passes `test`.
    pub fn array_of(&self, at: usize, wanted: &str, test: fn(&Value) -> bool) -> Result<&[Value]> {
        match &self[at] {
            Value::Array(items) if items.iter().all(test) => Ok(items),
            _ => Err(self.wants(at, format_args!("an array of {wanted}"))),
        }
    }

    pub fn optional<'a, T>(&'a self, at: usize, read: impl Fn(&'a Self, usize) -> Result<T>) -> Result<Option<T>> {
        (at < self.values.len()).then(|| read(self, at)).transpose()
    }

    /// Bounds given from argument `at` on: one range, or a start and an end that is not included.
    pub fn bounds(&self, at: usize) -> Result<[Bound<i64>; 2]> {
        if let (Value::Range(range), true) = (&self[at], self.values.len() == at + 1) {
            return range
                .ends_as(Value::as_int)
                .map(Into::into)
                .ok_or_else(|| self.wants(at, "a range of integers"));
        }
        Ok([
            self.optional(at, Self::int)?.map_or(Bound::Unbounded, Bound::Included),
            self.optional(at + 1, Self::int)?
                .map_or(Bound::Unbounded, Bound::Excluded),
        ])
    }

    /// The part of `length` items that [`Self::bounds`] picks. A negative bound counts from the end.
    pub fn span(&self, at: usize, length: usize) -> Result<Range<usize>> {
        let place = |n: i64, past: i64| {
            let from_start = if n < 0 { (n + length as i64).max(0) } else { n };
            (from_start.saturating_add(past) as usize).min(length)
        };
        let edge = |bound: Bound<i64>, included: i64, open: usize| match bound {
            Bound::Included(n) => place(n, included),
            Bound::Excluded(n) => place(n, 1 - included),
            Bound::Unbounded => open,
        };
        let [start, end] = self.bounds(at)?;
        let start = edge(start, 0, 0);
        Ok(start..edge(end, 1, length).max(start))
    }

    /// Refuses a result of `count` parts of `weight` each before it is built.
    pub fn reserve(&self, count: usize, weight: usize) -> Result<()> {
        let budget = self.scope.budget();
        let size = count.saturating_mul(weight);
        budget.limits.check_size(size).and_then(|()| budget.admit(size))
    }

    /// An array of these elements, which are weighed before any is copied.
    pub fn copy_all<'v>(&self, items: impl Iterator<Item = &'v Value>) -> Result<Value> {
        let items: Vec<_> = items.collect();
        self.reserve(1, items.iter().map(|item| item.weight()).sum())?;
        Ok(items.into_iter().cloned().collect())
    }

    /// Builds an array, and stops as soon as it is too large or takes too long.
    pub fn collect(&self, items: impl IntoIterator<Item = Value>) -> Result<Value> {
        let mut weight = 0;
        let checked = items.into_iter().map(|item| {
            weight += item.weight();
            self.scope.budget().step().and(self.reserve(1, weight)).map(|()| item)
        });
        checked.collect()
    }

    /// Builds a string of values as text, and stops as soon as it is too large.
    pub fn join(&self, items: &[Value], separator: &str) -> Result<Value> {
        // Only the length of text is known ahead.
        let known: usize = items.iter().filter_map(Value::as_text).map(str::len).sum();
        self.reserve(
            1,
            known.saturating_add(separator.len().saturating_mul(items.len().saturating_sub(1))),
        )?;
        let mut joined = String::new();
        for (at, item) in items.iter().enumerate() {
            joined.push_str(if at == 0 { "" } else { separator });
            joined.push_str(&item.to_text());
            self.scope.budget().step().and(self.reserve(1, joined.len()))?;
        }
        Ok(joined.into())
    }

    /// The result of a checked computation.
    pub fn in_range(&self, result: Option<impl Into<Value>>) -> Result<Value> {
        result
            .map(Into::into)
            .ok_or_else(|| self.error("the result is out of range"))
    }

    pub fn wants(&self, at: usize, wanted: impl Display) -> Error {
        self.error(format_args!(
            "argument {} must be {wanted}, but is {}",
            at + 1,
            self[at].brief()
        ))
    }

    pub fn error(&self, why: impl Display) -> Error {
        Error::invalid(format_args!("Incorrect arguments for function {}(): {why}", self.name))
    }
}
