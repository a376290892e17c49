//! SQL's types and values: their text, their order, their JSON, and the casts between them.
//!
//! A [`Datum`] does not say which [`Type`] it has. The binder knows that, and passes it along.

mod array;
pub mod casts;
mod collation;
mod datum;
pub mod float;
pub mod integer;
pub mod json;
pub mod letters;
mod network;
pub mod numeric;
pub mod order;
pub mod range;
pub mod temporal;
pub mod text;
mod types;

pub use collation::Collation;
pub use datum::{Array, Bound, Datum, Dimension, Inet, Interval, Range, TimeTz};
pub use json::Json;
pub use types::{EnumType, Field, RangeType, RecordType, Type};
