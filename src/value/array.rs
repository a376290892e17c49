//! A shared list of values that knows its own weight and depth.

use std::ops::Deref;
use std::sync::Arc;

use super::Value;

#[derive(Clone, Debug)]
pub struct Array(Arc<Items>);

#[derive(Clone, Debug)]
struct Items {
    values: Vec<Value>,
    weight: usize,
    depth: u32,
    is_of_identity: bool,
    is_of_column: bool,
    has_type: bool,
}

impl Array {
    /// Copies the elements only if the array is shared.
    pub fn into_vec(self) -> Vec<Value> {
        Arc::unwrap_or_clone(self.0).values
    }

    pub(super) fn is_of_identity(&self) -> bool {
        self.0.is_of_identity
    }

    pub(super) fn of_identity(mut self) -> Self {
        Arc::make_mut(&mut self.0).is_of_identity = true;
        self
    }

    /// Whether it is from a mirror's column of arrays, in which a NULL is greater than any other element.
    pub fn is_of_column(&self) -> bool {
        self.0.is_of_column
    }

    #[must_use]
    pub fn of_column(mut self) -> Self {
        Arc::make_mut(&mut self.0).is_of_column = true;
        self
    }

    pub(super) fn has_type(&self) -> bool {
        self.0.has_type
    }

    pub fn weight(&self) -> usize {
        self.0.weight
    }

    pub fn depth(&self) -> usize {
        self.0.depth as usize
    }
}

impl From<Vec<Value>> for Array {
    fn from(values: Vec<Value>) -> Self {
        let weight = values.iter().map(Value::weight).fold(0, usize::saturating_add);
        let depth = 1 + values.iter().map(Value::depth).max().unwrap_or(0);
        Self(Arc::new(Items {
            has_type: values.iter().any(Value::has_type),
            values,
            weight,
            depth: depth as u32,
            is_of_identity: false,
            is_of_column: false,
        }))
    }
}

impl Default for Array {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl Deref for Array {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0.values
    }
}
