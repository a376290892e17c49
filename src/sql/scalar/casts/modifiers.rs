//! What is written after a type's name, as in `varchar(20)`, and what it does to a value.

use super::Context;
use crate::error::Result;
use crate::sql::error::{INVALID_PARAMETER_VALUE, STRING_DATA_RIGHT_TRUNCATION, SYNTAX_ERROR, fail};
use crate::sql::scalar::{Datum, Type, numeric, temporal};
use crate::value::Limits;

/// PostgreSQL adds the size of a value's header to these modifiers.
const HEADER: i32 = 4;
const MAX_LENGTH: i32 = 10 << 20;
/// A `numeric`'s scale is the lowest 11 bits of its modifier, with a sign.
const SCALE_BITS: u32 = 11;

/// The `atttypmod` for what is written after a type's name, as in `numeric(10, 2)`.
pub fn modifier(data_type: &Type, written: &[i32]) -> Result<i32> {
    match (data_type, written) {
        (_, []) => Ok(-1),
        (Type::Array(element), _) => modifier(element, written),
        (Type::Varchar | Type::Char, [length @ 1..=MAX_LENGTH]) => Ok(length + HEADER),
        (Type::Varchar | Type::Char, _) => fail!(
            INVALID_PARAMETER_VALUE,
            "length for type {data_type} must be one number between 1 and {MAX_LENGTH}"
        ),
        (Type::Numeric, [precision]) => modifier(data_type, &[*precision, 0]),
        (Type::Numeric, [precision @ 1..=1000, scale @ -1000..=1000]) => {
            Ok((precision << 16 | scale & ((1 << SCALE_BITS) - 1)) + HEADER)
        }
        (Type::Numeric, _) => fail!(
            INVALID_PARAMETER_VALUE,
            "NUMERIC precision must be between 1 and 1000, and its scale between -1000 and 1000"
        ),
        (Type::Time | Type::TimeTz | Type::Timestamp | Type::TimestampTz | Type::Interval, _) => {
            temporal::modifier(data_type, written)
        }
        _ => fail!(SYNTAX_ERROR, "type modifier is not allowed for type \"{data_type}\""),
    }
}

/// Rounds, pads or cuts a value, or each element of an array, to an `atttypmod`. NULL stays NULL.
pub fn apply_modifier(datum: &Datum, data_type: &Type, modifier: i32, context: Context) -> Result<Datum> {
    if modifier < 0 || datum.is_null() {
        return Ok(datum.clone());
    }
    match data_type {
        Type::Array(element) => {
            // Padding can make each element far larger.
            let mut size = 0;
            let array = datum.array()?.map(|datum| {
                let fitted = apply_modifier(datum, element, modifier, context)?;
                size += fitted.weight();
                Limits::default().check_size(size)?;
                Ok(fitted)
            });
            Ok(array?.into())
        }
        Type::Varchar | Type::Char if modifier >= HEADER => {
            fit_text(datum.text()?, data_type, (modifier - HEADER) as usize, context)
        }
        Type::Numeric if modifier >= HEADER => {
            let precision = (modifier - HEADER) >> 16;
            let scale = (modifier - HEADER) << (32 - SCALE_BITS) >> (32 - SCALE_BITS);
            Ok(numeric::fit(datum.numeric()?, precision.into(), scale.into())?.into())
        }
        Type::Time | Type::TimeTz | Type::Timestamp | Type::TimestampTz | Type::Interval => {
            temporal::apply_modifier(datum, data_type, modifier)
        }
        _ => Ok(datum.clone()),
    }
}

fn fit_text(text: &str, data_type: &Type, length: usize, context: Context) -> Result<Datum> {
    let end = text.char_indices().nth(length).map_or(text.len(), |(at, _)| at);
    let (kept, cut) = text.split_at(end);
    if context != Context::Explicit && cut.contains(|c| c != ' ') {
        fail!(
            STRING_DATA_RIGHT_TRUNCATION,
            "value too long for type {data_type}({length})"
        );
    }
    if *data_type == Type::Varchar {
        return Ok(kept.into());
    }
    Ok((kept.to_owned() + &" ".repeat(length - kept.chars().count())).into())
}
