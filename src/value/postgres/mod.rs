//! Values that mean what they mean in PostgreSQL, where the language has nothing like them.
//!
//! | In PostgreSQL | Here |
//! |---|---|
//! | `numeric`, and a float's NaN and infinities | [`Numeric`]: a number among the others, with all its digits |
//! | `float4` | `Value::Real`: compared as the number that it is, and shown with the digits that PostgreSQL prints |
//! | A date past 9999-12-30, or infinite | [`FarDate`]: a datetime among the others |
//! | An enum, `citext`, `char(n)`, `interval`, `time`, `money`, `inet`, a range | [`Typed`]: PostgreSQL's text, ordered by its [`Type`] |
//! | Text under a collation | A plain string. It is marked as it is read (`value::origin`), and becomes [`Typed`] only to be ordered |
//!
//! NULL is in `value::missing`.

mod collation;
mod datetime;
mod document;
mod icu;
mod interval;
mod locale;
mod money;
mod network;
mod numeric;
mod range;
mod real;
mod typed;
mod types;

pub use collation::Collation;
pub use datetime::{FarDate, parse_timestamp};
pub use document::parse_document;
pub use interval::{Interval, scale_interval};
pub use numeric::Numeric;
pub use real::{nearest_real, parse_real, real_as_printed};
pub use typed::Typed;
pub use types::{Labels, Type};
