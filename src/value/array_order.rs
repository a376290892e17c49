//! The order of PostgreSQL's arrays. Their elements decide, row by row, with a NULL after every other. Arrays with
//! the same elements go by their number of dimensions, and then by the length of each.

use std::ops::Bound;

use super::{Range, Value};

impl Value {
    /// For an array or a range of arrays, a value that sorts in that order. It must not be made of such a key again.
    #[must_use]
    pub fn array_sort_key(&self) -> Self {
        match self {
            Self::Array(_) => self.array_sort_key_with(&self.flattened()),
            Self::Range(range) => Self::from(Range {
                start: range.start.as_ref().map(Self::array_sort_key),
                end: range.end.as_ref().map(Self::array_sort_key),
            }),
            _ => self.clone(),
        }
    }

    /// The key of an array with this one's shape, and these elements.
    #[must_use]
    pub fn array_sort_key_with(&self, flattened: &Self) -> Self {
        let element = |item: &Self| match item.is_nullish() && !item.is_unknown() {
            true => greatest(),
            false => item.clone(),
        };
        let mut key: Vec<Self> = flattened.elements().iter().map(element).collect();
        let mut lengths = Vec::new();
        self.for_each_list(&mut |list| lengths.push(Self::from(list.len())));
        if lengths.len() > 1 {
            // NONE is less than any element, so an array with more elements still comes later.
            key.extend([Self::None, self.depth().into()]);
            key.extend(lengths);
        }
        key.into()
    }

    /// The elements of an array of any number of dimensions, as one list.
    #[must_use]
    pub fn flattened(&self) -> Self {
        let mut elements = Vec::new();
        self.add_elements(&mut elements);
        elements.into()
    }

    fn add_elements(&self, elements: &mut Vec<Self>) {
        match self {
            Self::Array(items) => items.iter().for_each(|item| item.add_elements(elements)),
            _ => elements.push(self.clone()),
        }
    }

    fn for_each_list(&self, each: &mut dyn FnMut(&[Self])) {
        if let Self::Array(items) = self {
            each(items);
            items.iter().for_each(|item| item.for_each_list(each));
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
