//! The order of PostgreSQL's arrays. Their elements decide, row by row, with a NULL after every other. Arrays with
//! the same elements go by their number of dimensions, and then by the length of each.

use std::ops::Bound;

use super::{Range, Value};

impl Value {
    /// For an array or a range of arrays, a value that sorts in that order.
    #[must_use]
    pub fn in_array_order(&self) -> Self {
        match self {
            Self::Array(items) => {
                let mut key = Vec::with_capacity(items.len());
                let mut lengths = Vec::new();
                flatten(items, &mut key, &mut lengths);
                if lengths.len() > 1 {
                    // NONE is less than any element, so an array with more elements still comes later.
                    key.extend([Self::None, self.depth().into()]);
                    key.extend(lengths);
                }
                key.into()
            }
            Self::Range(range) => Self::from(Range {
                start: range.start.as_ref().map(Self::in_array_order),
                end: range.end.as_ref().map(Self::in_array_order),
            }),
            _ => self.clone(),
        }
    }
}

/// Collects the elements, and the length of each list that they are in.
fn flatten(items: &[Value], elements: &mut Vec<Value>, lengths: &mut Vec<Value>) {
    lengths.push(items.len().into());
    for item in items {
        match item {
            Value::Array(inner) => flatten(inner, elements, lengths),
            _ if item.is_nullish() && !item.is_unknown() => elements.push(greatest()),
            _ => elements.push(item.clone()),
        }
    }
}

/// Ranges are the last kind of value, and no column's array holds one.
fn greatest() -> Value {
    Value::from(Range {
        start: Bound::Unbounded,
        end: Bound::Unbounded,
    })
}
