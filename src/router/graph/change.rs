//! What a slice asks of a node, and what comes of it.

use ahash::AHashSet;

use crate::execute::sql::KeyBytes;
use crate::value::Value;

/// What a slice has done to a node's result.
pub enum Change {
    None,
    /// A subscription's rows have changed.
    Rows,
    /// A subquery's value has, and was this.
    Value(Value),
    /// A block's rows with these keys have.
    Keys(AHashSet<KeyBytes>),
}

/// A dependency that the slice has touched.
#[derive(Clone, Copy)]
pub struct Invalidation {
    pub slot: u32,
    /// The place of the change among the slice's, unless it was the clock or a subquery.
    pub change: Option<u32>,
}
