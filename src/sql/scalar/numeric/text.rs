//! A `numeric` from text and from floats, and its own text.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;

use super::{MAX_SCALE, MAX_WHOLE_DIGITS, NAN, from_decimal, from_parts, overflow};
use crate::error::Result;
use crate::sql::scalar::Type;
use crate::sql::scalar::integer::{split_radix, split_sign, without_separators};
use crate::sql::scalar::text::{invalid_text, trim_spaces};
use crate::value::postgres::Numeric;

/// Keeps the scale that is written, so `1.50` stays `1.50`.
pub fn parse(written: &str) -> Result<Numeric> {
    let invalid = || invalid_text(&Type::Numeric, written);
    let text = trim_spaces(written);
    if text.eq_ignore_ascii_case("nan") {
        return Ok(NAN);
    }
    let (sign, text) = split_sign(text);
    if text.eq_ignore_ascii_case("inf") || text.eq_ignore_ascii_case("infinity") {
        return Ok(Numeric::Special(f64::INFINITY * f64::from(sign)));
    }

    let (radix, text) = split_radix(text);
    let (number, exponent) = match text.split_once(['e', 'E']) {
        Some((number, exponent)) if radix == 10 => (number, exponent),
        _ => (text, "0"),
    };
    let (whole, fraction) = match number.split_once('.') {
        Some(parts) if radix == 10 => parts,
        _ => (number, ""),
    };
    let (exponent_sign, exponent) = split_sign(exponent);
    let whole = without_separators(whole, radix).ok_or_else(invalid)?;
    let fraction = without_separators(fraction, radix).ok_or_else(invalid)?;
    let exponent = without_separators(exponent, 10).ok_or_else(invalid)?;
    if exponent.is_empty() || (whole.is_empty() && fraction.is_empty()) {
        return Err(invalid());
    }

    let exponent: i32 = exponent.parse().map_err(|_| overflow())?;
    let scale = fraction.len() as i64 - i64::from(exponent * exponent_sign);
    let digits = format!("{whole}{fraction}");
    if let Ok(mantissa) = i128::from_str_radix(&digits, radix) {
        return from_parts(mantissa * i128::from(sign), scale);
    }
    // Reading takes quadratic time, so what cannot fit is refused first.
    let digits = digits.trim_start_matches('0');
    if digits.len() as i64 > MAX_WHOLE_DIGITS + MAX_SCALE {
        return Err(overflow());
    }
    let mantissa = BigInt::parse_bytes(digits.as_bytes(), radix).ok_or_else(invalid)?;
    from_decimal(BigDecimal::new(mantissa * sign, scale))
}

pub fn print(number: &Numeric) -> String {
    number.to_string()
}

/// As `float8::numeric`: with the 15 digits that a float is sure to hold.
pub fn from_float(float: f64) -> Numeric {
    with_significant_digits(float, 15)
}

pub fn from_float4(float: f64) -> Numeric {
    with_significant_digits(float, 6)
}

fn with_significant_digits(float: f64, digits: usize) -> Numeric {
    let text = format!("{float:.*e}", digits - 1);
    match text.split_once('e') {
        Some((mantissa, exponent)) => parse(&format!("{}e{exponent}", mantissa.trim_end_matches('0'))).unwrap_or(NAN),
        None => Numeric::Special(float),
    }
}
