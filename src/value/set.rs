//! Sets. A set is an array in ascending order with no two equal elements, but it is a kind of its own.

use super::Value;

impl Value {
    /// The set of these values. Of those that are equal, the first stays.
    pub fn set(items: impl IntoIterator<Item = Self>) -> Self {
        // A set has one order, so a mirror's values go by the language's.
        let mut items: Vec<Self> = items.into_iter().map(|item| item.without_origin().untyped()).collect();
        items.sort();
        items.dedup();
        Self::Set(items.into())
    }

    pub fn is_set(&self) -> bool {
        matches!(self, Self::Set(_))
    }

    /// The array of a set's elements. Any other value stays as it is.
    #[must_use]
    pub fn set_as_array(self) -> Self {
        match self {
            Self::Set(items) => Self::Array(items),
            other => other,
        }
    }

    /// The elements of an array or a set, or else the value alone.
    pub fn members(&self) -> &[Self] {
        match self {
            Self::Set(items) => items,
            other => other.elements(),
        }
    }
}
