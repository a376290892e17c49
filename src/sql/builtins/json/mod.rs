//! The operators and functions of `json`, which is text, and of `jsonb`.

mod access;
mod build;
mod change;
mod contain;
mod path;
mod record;
mod text_access;

use super::Registry;
use crate::error::{Error, Result};
use crate::sql::error::{ARRAY_SUBSCRIPT_ERROR, INVALID_PARAMETER_VALUE, error, fail};
use crate::sql::scalar::Datum;

pub use record::{json_to_record, json_to_records};

pub fn register(registry: &mut Registry) {
    registry.comparisons("jsonb", "jsonb");
    access::register(registry);
    build::register(registry);
    change::register(registry);
    contain::register(registry);
    path::register(registry);
    text_access::register(registry);
}

/// An index counts from 0, or from the end if it is negative.
fn position(index: i64, length: usize) -> Option<usize> {
    let position = if index < 0 { index + length as i64 } else { index };
    usize::try_from(position).ok().filter(|position| *position < length)
}

/// A step of a path, as an index into an array.
fn parse_index(step: &str) -> Option<i64> {
    step.trim_ascii_start().parse::<i32>().ok().map(i64::from)
}

/// The elements of an array that may have only one dimension.
fn flat_list(argument: &Datum) -> Result<&[Datum]> {
    let array = argument.array()?;
    if array.dimensions.len() > 1 {
        fail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
    }
    Ok(&array.elements)
}

fn not_an_array() -> Error {
    error(
        INVALID_PARAMETER_VALUE,
        "cannot get the elements or the length of a JSON value that is not an array",
    )
}

fn not_an_object() -> Error {
    error(
        INVALID_PARAMETER_VALUE,
        "cannot get the keys or the fields of a JSON value that is not an object",
    )
}
