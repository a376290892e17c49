//! SQL's order and equality, as the type's default B-tree operator class has them.

use std::cmp::Ordering;

use super::{Collation, Datum, Type};
use crate::error::Result;

impl Type {
    /// Whether PostgreSQL can compare its values. It cannot `json`, nor can we a type that we do not know.
    pub fn is_comparable(&self) -> bool {
        todo!()
    }

    /// NULL is greater than all else, and equal to NULL.
    pub fn compare(&self, _a: &Datum, _b: &Datum, _collation: Collation) -> Result<Ordering> {
        todo!()
    }

    /// Appends bytes that sort as [`Self::compare`] does, and are the same exactly for equal values. None is
    /// the start of another's, so keys can be joined. NULL is the one byte `0xff`, and no other starts with that or with 0.
    pub fn write_key(&self, _datum: &Datum, _collation: Collation, _out: &mut Vec<u8>) -> Result<()> {
        todo!()
    }
}
