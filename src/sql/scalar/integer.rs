//! The integer types, which are all held as an `i64`: their ranges and their text.

use std::borrow::Cow;

use super::text::{invalid_text, trim_spaces};
use super::{Datum, Type};
use crate::error::{Error, Result};
use crate::sql::error::{NUMERIC_VALUE_OUT_OF_RANGE, error, fail};

pub fn out_of_range(data_type: &Type) -> Error {
    error(NUMERIC_VALUE_OUT_OF_RANGE, format_args!("{data_type} out of range"))
}

/// The number as a value of this type. `None` stands for one that overflowed on its way here.
pub fn fit(number: Option<i64>, data_type: &Type) -> Result<Datum> {
    let fits = |number: &i64| match data_type {
        Type::Int2 => i16::try_from(*number).is_ok(),
        Type::Int4 => i32::try_from(*number).is_ok(),
        Type::Oid => u32::try_from(*number).is_ok(),
        _ => true,
    };
    number
        .filter(fits)
        .map(Datum::Int)
        .ok_or_else(|| out_of_range(data_type))
}

/// How many bits the type has.
pub fn width(data_type: &Type) -> u32 {
    match data_type {
        Type::Int2 => 16,
        Type::Int4 => 32,
        _ => 64,
    }
}

/// Drops the bits that the type has no room for.
pub fn wrap(number: i64, data_type: &Type) -> i64 {
    let spare = 64 - width(data_type);
    number << spare >> spare
}

pub fn parse(written: &str, data_type: &Type) -> Result<Datum> {
    let (sign, text) = split_sign(trim_spaces(written));
    let (radix, text) = split_radix(text);
    let (text, junk) = text.split_at(
        text.find(|c: char| !c.is_digit(radix) && c != '_')
            .unwrap_or(text.len()),
    );
    let digits = without_separators(text, radix).filter(|digits| !digits.is_empty());
    let digits = digits.ok_or_else(|| invalid_text(data_type, written))?;
    let number = i128::from_str_radix(&digits, radix).ok();
    let mut number = number.and_then(|number| i64::try_from(number * i128::from(sign)).ok());
    // An oid may also be written as the `int4` with the same bits.
    if *data_type == Type::Oid
        && let Some(signed) = number.and_then(|number| i32::try_from(number).ok())
    {
        number = Some(signed.cast_unsigned().into());
    }
    match fit(number, data_type) {
        Ok(datum) if junk.is_empty() => Ok(datum),
        Ok(_) => Err(invalid_text(data_type, written)),
        Err(_) => fail!(
            NUMERIC_VALUE_OUT_OF_RANGE,
            "value \"{written}\" is out of range for type {data_type}"
        ),
    }
}

/// Gives 1 or -1, and what follows the sign.
pub(super) fn split_sign(text: &str) -> (i32, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    }
}

/// Gives the radix that a start such as `0x` names, and what follows it.
pub(super) fn split_radix(text: &str) -> (u32, &str) {
    let radix = match text.get(..2) {
        Some("0x" | "0X") => 16,
        Some("0o" | "0O") => 8,
        Some("0b" | "0B") => 2,
        _ => return (10, text),
    };
    (radix, text[2..].strip_prefix('_').unwrap_or(&text[2..]))
}

/// `1_000` gives `1000`. `None` unless it is all digits, with single underscores between them.
pub(super) fn without_separators(text: &str, radix: u32) -> Option<Cow<'_, str>> {
    let is_digits = |text: &str| text.chars().all(|c| c.is_digit(radix));
    if is_digits(text) {
        return Some(text.into());
    }
    let is_grouped = text.split('_').all(|group| !group.is_empty() && is_digits(group));
    is_grouped.then(|| text.replace('_', "").into())
}
