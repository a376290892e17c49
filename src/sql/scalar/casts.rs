//! Conversions between types, as `pg_cast` has them, with those through text and of arrays' elements.

use super::{Datum, Type};
use crate::budget::Budget;
use crate::error::Result;

/// Where a cast may be made without being written. Each allows those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Context {
    Implicit,
    Assignment,
    Explicit,
}

#[derive(Clone, Copy, Debug)]
pub struct Cast {
    pub context: Context,
    /// The datum stays as it is, as from `int4` to `int8` or from `varchar` to `text`.
    pub is_relabel: bool,
    pub can_fail: bool,
}

/// The types differ, and neither is unknown. Records are converted by the binder.
pub fn find(_from: &Type, _to: &Type) -> Option<Cast> {
    todo!()
}

/// For types that [`find`] has a cast for. NULL stays NULL.
pub fn convert(_datum: &Datum, _from: &Type, _to: &Type, _budget: &Budget) -> Result<Datum> {
    todo!()
}

/// The `atttypmod` for what is written after a type's name, as in `numeric(10, 2)`.
pub fn modifier(_data_type: &Type, _written: &[i32]) -> Result<i32> {
    todo!()
}

/// Rounds, pads or cuts a value, or each element of an array, to an `atttypmod`. NULL stays NULL.
pub fn apply_modifier(_datum: &Datum, _data_type: &Type, _modifier: i32, _context: Context) -> Result<Datum> {
    todo!()
}
