//! `float4` and `float8`: their text, their order and their range.

use std::cmp::Ordering;

use bigdecimal::BigDecimal;

use super::Type;
use super::text::{invalid_text, trim_spaces};
use crate::error::{Error, Result};
use crate::sql::error::{NUMERIC_VALUE_OUT_OF_RANGE, error, fail, unsupported};

pub fn parse(written: &str, data_type: &Type) -> Result<f64> {
    let text = trim_spaces(written);
    let Some(number) = read(text, data_type) else {
        if text
            .trim_start_matches(['+', '-'])
            .to_ascii_lowercase()
            .starts_with("0x")
        {
            return Err(unsupported("A float in hexadecimal"));
        }
        return Err(invalid_text(data_type, written));
    };
    let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
    let has_digits = mantissa.contains(|c| matches!(c, '1'..='9'));
    if has_digits && (number == 0.0 || number.is_infinite()) {
        fail!(
            NUMERIC_VALUE_OUT_OF_RANGE,
            "\"{written}\" is out of range for type {data_type}"
        );
    }
    Ok(number)
}

fn read(text: &str, data_type: &Type) -> Option<f64> {
    match data_type {
        Type::Float4 => text.parse::<f32>().ok().map(f64::from),
        _ => text.parse().ok(),
    }
}

pub fn print(number: f64, data_type: &Type) -> String {
    if number.is_nan() {
        return "NaN".into();
    }
    let sign = if number.is_sign_negative() { "-" } else { "" };
    if number.is_infinite() {
        return format!("{sign}Infinity");
    }
    let scientific = shortest(number.abs(), data_type);
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
    let exponent: i32 = exponent.parse().unwrap_or(0);
    let most_whole_digits = if *data_type == Type::Float4 { 6 } else { 15 };
    if !(-4..most_whole_digits).contains(&exponent) {
        return format!("{sign}{mantissa}e{exponent:+03}");
    }
    let digits = mantissa.replace('.', "");
    match usize::try_from(exponent + 1) {
        Ok(0) | Err(_) => format!("{sign}0.{}{digits}", "0".repeat((-exponent - 1) as usize)),
        Ok(whole) if whole >= digits.len() => format!("{sign}{digits:0<whole$}"),
        Ok(whole) => format!("{sign}{}.{}", &digits[..whole], &digits[whole..]),
    }
}

/// The fewest digits that are nearer to this float than to any other, as in `1.5e3`.
fn shortest(number: f64, data_type: &Type) -> String {
    let fewest = match data_type {
        Type::Float4 => format!("{:e}", number as f32),
        _ => format!("{number:e}"),
    };
    // Rust differs in two ways: it rounds a last digit's half up, and it takes a number halfway between two floats.
    let places = fewest.find('e').unwrap_or(0).saturating_sub(2);
    let nearest = format!("{number:.places$e}");
    if !is_halfway(&fewest, number, data_type) {
        let reads_back = read(&nearest, data_type) == Some(number);
        return if reads_back { nearest } else { fewest };
    }
    let mut longer = (places + 1..=16).map(|places| format!("{number:.places$e}"));
    let exact = longer.find(|text| read(text, data_type) == Some(number) && !is_halfway(text, number, data_type));
    exact.unwrap_or(fewest)
}

fn is_halfway(text: &str, number: f64, data_type: &Type) -> bool {
    // Below this, a number halfway between two floats has more digits than they do.
    if number < f64::from(1 << 24) {
        return false;
    }
    let neighbours = match data_type {
        Type::Float4 => [(number as f32).next_down(), (number as f32).next_up()].map(f64::from),
        _ => [number.next_down(), number.next_up()],
    };
    let (Ok(written), Ok(exact)) = (text.parse::<BigDecimal>(), BigDecimal::try_from(number)) else {
        return false;
    };
    let mirrored = written.double() - exact;
    let mut neighbours = neighbours.into_iter().flat_map(BigDecimal::try_from);
    neighbours.any(|neighbour| neighbour == mirrored)
}

/// NaN is greater than all else, and equal to itself.
pub fn compare(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

/// A number that sorts as the float does.
pub fn sort_number(number: f64) -> i64 {
    if number.is_nan() {
        return i64::MAX;
    }
    let size = number.abs().to_bits().cast_signed();
    if number < 0.0 { -size } else { size }
}

/// The nearest integer, or the even one of two. `None` if an `int8` cannot hold it.
pub fn to_int(number: f64) -> Option<i64> {
    let whole = number.round_ties_even();
    (i64::MIN as f64..-(i64::MIN as f64))
        .contains(&whole)
        .then_some(whole as i64)
}

pub fn overflow() -> Error {
    error(NUMERIC_VALUE_OUT_OF_RANGE, "value out of range: overflow")
}

/// Rounds a result to its type. It is an error if it became infinite or zero, unless the operands explain that.
pub fn fit(result: f64, data_type: &Type, may_be_infinite: bool, may_be_zero: bool) -> Result<f64> {
    let result = match data_type {
        Type::Float4 => f64::from(result as f32),
        _ => result,
    };
    if result.is_infinite() && !may_be_infinite {
        return Err(overflow());
    }
    if result == 0.0 && !may_be_zero {
        fail!(NUMERIC_VALUE_OUT_OF_RANGE, "value out of range: underflow");
    }
    Ok(result)
}
