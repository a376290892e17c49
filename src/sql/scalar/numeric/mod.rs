//! `numeric` with PostgreSQL's scales: `1.50 + 1` is `2.50`, and a quotient has at least 16 digits.

pub mod powers;
mod text;

use std::cmp::Ordering;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};
use rust_decimal::Decimal;

use crate::error::{Error, Result};
use crate::sql::error::{DIVISION_BY_ZERO, NUMERIC_VALUE_OUT_OF_RANGE, error, fail};
use crate::value::postgres::Numeric;

pub use text::{from_float, from_float4, parse, print};

pub const NAN: Numeric = Numeric::Special(f64::NAN);
const MAX_WHOLE_DIGITS: i64 = 131_072;
const MAX_SCALE: i64 = 16_383;

pub fn from_int(number: i64) -> Numeric {
    Numeric::Short(number.into())
}

/// Keeps the scale, unless it is negative.
pub fn from_decimal(number: BigDecimal) -> Result<Numeric> {
    let (mantissa, scale) = number.as_bigint_and_scale();
    if let Some(short) = mantissa.to_i128().and_then(|mantissa| short(mantissa, scale)) {
        return Ok(short);
    }
    if number.is_zero() && scale < 0 {
        return Ok(from_int(0));
    }
    if scale > MAX_SCALE || (number.digits() as i64).saturating_sub(scale) > MAX_WHOLE_DIGITS {
        return Err(overflow());
    }
    if scale < 0 {
        return from_decimal(number.with_scale(0));
    }
    Ok(Numeric::Long(number.into()))
}

/// The number `mantissa / 10^scale`.
pub fn from_parts(mantissa: i128, scale: i64) -> Result<Numeric> {
    match short(mantissa, scale) {
        Some(short) => Ok(short),
        None => from_decimal(BigDecimal::new(mantissa.into(), scale)),
    }
}

fn short(mantissa: i128, scale: i64) -> Option<Numeric> {
    let number = Decimal::try_from_i128_with_scale(mantissa, scale.try_into().ok()?);
    number.ok().map(Numeric::Short)
}

pub fn overflow() -> Error {
    error(NUMERIC_VALUE_OUT_OF_RANGE, "value overflows numeric format")
}

pub fn division_by_zero() -> Error {
    error(DIVISION_BY_ZERO, "division by zero")
}

/// How many digits it shows after the point. `None` for NaN and the infinities.
pub fn scale(number: &Numeric) -> Option<i64> {
    match number {
        Numeric::Short(number) => Some(number.scale().into()),
        Numeric::Long(number) | Numeric::InJson(number) => Some(number.fractional_digit_count()),
        Numeric::Special(_) => None,
    }
}

pub fn is_nan(number: &Numeric) -> bool {
    matches!(number, Numeric::Special(float) if float.is_nan())
}

/// Two short numbers' mantissas at the greater of their scales, and that scale.
fn aligned(a: &Numeric, b: &Numeric) -> Option<(i128, i128, i64)> {
    let (Numeric::Short(a), Numeric::Short(b)) = (a, b) else {
        return None;
    };
    let scale = a.scale().max(b.scale());
    let widen = |number: &Decimal| number.mantissa().checked_mul(10_i128.pow(scale - number.scale()));
    Some((widen(a)?, widen(b)?, scale.into()))
}

/// The same for numbers of any length.
fn aligned_long(a: &BigDecimal, b: &BigDecimal) -> (BigInt, BigInt, i64) {
    let scale = a.fractional_digit_count().max(b.fractional_digit_count());
    let widen = |number: &BigDecimal| number.with_scale(scale).into_bigint_and_scale().0;
    (widen(a), widen(b), scale)
}

/// Beside an infinity, only a number's sign counts.
fn sign_or_special(number: &Numeric) -> f64 {
    match number.digits() {
        Some(digits) => digits.signum().to_f64().unwrap_or(0.0),
        None => number.as_f64(),
    }
}

fn special(result: f64) -> Numeric {
    if result == 0.0 {
        from_int(0)
    } else {
        Numeric::Special(result)
    }
}

pub fn negate(number: &Numeric) -> Numeric {
    match number {
        Numeric::Short(short) if short.is_zero() => number.clone(),
        Numeric::Short(short) => Numeric::Short(-*short),
        Numeric::Long(long) | Numeric::InJson(long) => Numeric::Long((-&**long).into()),
        Numeric::Special(float) => Numeric::Special(-float),
    }
}

pub fn abs(number: &Numeric) -> Numeric {
    if sign(number).is_lt() {
        negate(number)
    } else {
        number.clone()
    }
}

/// How it compares with zero. NaN is greater.
pub fn sign(number: &Numeric) -> Ordering {
    compare(number, &from_int(0))
}

pub fn add(a: &Numeric, b: &Numeric) -> Result<Numeric> {
    if let Some((a, b, scale)) = aligned(a, b)
        && let Some(sum) = a.checked_add(b)
    {
        return from_parts(sum, scale);
    }
    let Some((a, b)) = a.digits().zip(b.digits()) else {
        return Ok(special(sign_or_special(a) + sign_or_special(b)));
    };
    let (a, b, scale) = aligned_long(&a, &b);
    from_decimal(BigDecimal::new(a + b, scale))
}

pub fn subtract(a: &Numeric, b: &Numeric) -> Result<Numeric> {
    add(a, &negate(b))
}

pub fn multiply(a: &Numeric, b: &Numeric) -> Result<Numeric> {
    if let (Numeric::Short(a), Numeric::Short(b)) = (a, b)
        && let Some(product) = a.mantissa().checked_mul(b.mantissa())
    {
        return from_parts(product, (a.scale() + b.scale()).into());
    }
    let Some((a, b)) = a.digits().zip(b.digits()) else {
        return Ok(special(sign_or_special(a) * sign_or_special(b)));
    };
    let (a, a_scale) = a.into_bigint_and_scale();
    let (b, b_scale) = b.into_bigint_and_scale();
    let product = BigDecimal::new(a * b, a_scale + b_scale);
    from_decimal(rescale(
        &product,
        MAX_SCALE.min(a_scale + b_scale),
        RoundingMode::HalfUp,
    ))
}

/// The operands of a division, or else its result where one of them is NaN or infinite.
enum Division {
    Finite(BigDecimal, BigDecimal),
    Special(Numeric),
}

fn division(a: &Numeric, b: &Numeric) -> Result<Division> {
    if b.is_zero() && !is_nan(a) {
        return Err(division_by_zero());
    }
    Ok(match a.digits().zip(b.digits()) {
        Some((a, b)) => Division::Finite(a, b),
        None => Division::Special(special(sign_or_special(a) / sign_or_special(b))),
    })
}

pub fn divide(a: &Numeric, b: &Numeric) -> Result<Numeric> {
    match division(a, b)? {
        Division::Finite(a, b) => from_decimal(quotient(&a, &b, quotient_scale(&a, &b))),
        Division::Special(result) => Ok(result),
    }
}

/// The whole part of the quotient.
pub fn divide_whole(a: &Numeric, b: &Numeric) -> Result<Numeric> {
    match division(a, b)? {
        Division::Finite(a, b) => {
            let (a, b, _) = aligned_long(&a, &b);
            from_decimal((a / b).into())
        }
        Division::Special(result) => Ok(result),
    }
}

pub fn remainder(a: &Numeric, b: &Numeric) -> Result<Numeric> {
    match division(a, b)? {
        Division::Finite(a, b) => {
            let (a, b, scale) = aligned_long(&a, &b);
            from_decimal(BigDecimal::new(a % b, scale))
        }
        Division::Special(_) if scale(a).is_some() && !is_nan(b) => Ok(a.clone()),
        Division::Special(_) => Ok(NAN),
    }
}

/// Enough places for 16 significant digits, and no fewer than either operand has.
pub fn quotient_scale(dividend: &BigDecimal, divisor: &BigDecimal) -> i64 {
    let (dividend_place, dividend_group) = leading_group(dividend);
    let (divisor_place, divisor_group) = leading_group(divisor);
    let place = dividend_place - divisor_place - i64::from(dividend_group <= divisor_group);
    let shown = dividend.fractional_digit_count().max(divisor.fractional_digit_count());
    (16 - 4 * place).max(shown).clamp(0, 1000)
}

/// Rounded to `scale` places. The divisor is not zero.
pub fn quotient(dividend: &BigDecimal, divisor: &BigDecimal, scale: i64) -> BigDecimal {
    let (dividend, dividend_scale) = dividend.as_bigint_and_scale();
    let (divisor, divisor_scale) = divisor.as_bigint_and_scale();
    // One digit more than is kept decides the rounding.
    let shift = scale + 1 + divisor_scale - dividend_scale;
    let digits = if shift >= 0 {
        &*dividend * power_of_ten(shift) / &*divisor
    } else {
        &*dividend / (&*divisor * power_of_ten(-shift))
    };
    rescale(&BigDecimal::new(digits, scale + 1), scale, RoundingMode::HalfUp)
}

fn power_of_ten(exponent: i64) -> BigInt {
    BigInt::from(10).pow(exponent as u32)
}

/// PostgreSQL keeps digits in groups of four. Gives the place of the first group that is not zero, and that group.
fn leading_group(number: &BigDecimal) -> (i64, u64) {
    if number.is_zero() {
        return (0, 0);
    }
    let (mantissa, scale) = number.abs().into_bigint_and_scale();
    let place = (number.digits() as i64 - scale - 1).div_euclid(4);
    let group = BigDecimal::new(mantissa, scale + 4 * place).with_scale(0);
    (place, group.to_u64().unwrap_or(0))
}

/// The library's own rounding goes through decimal digits, which is slow for a long number.
fn rescale(number: &BigDecimal, scale: i64, mode: RoundingMode) -> BigDecimal {
    let (mantissa, own_scale) = number.as_bigint_and_scale();
    if scale >= own_scale {
        return number.with_scale(scale);
    }
    let unit = power_of_ten(own_scale - scale);
    let kept = &*mantissa / &unit;
    let dropped = &*mantissa - &kept * &unit;
    let goes_outward = match mode {
        RoundingMode::Down => false,
        RoundingMode::Ceiling => dropped.is_positive(),
        RoundingMode::Floor => dropped.is_negative(),
        _ => dropped.abs() * 2 >= unit,
    };
    BigDecimal::new(if goes_outward { kept + dropped.signum() } else { kept }, scale)
}

/// To exactly `places` digits after the point, or to tens, hundreds and so on if that is negative.
pub fn round(number: &Numeric, places: i64, mode: RoundingMode) -> Result<Numeric> {
    match number.digits() {
        Some(digits) => from_decimal(rescale(&digits, places.clamp(-MAX_WHOLE_DIGITS - 1, MAX_SCALE), mode)),
        None => Ok(number.clone()),
    }
}

/// Without the zeros at the end of its fraction.
pub fn trim(number: &Numeric) -> Result<Numeric> {
    match number.digits() {
        Some(digits) => from_decimal(digits.normalized()),
        None => Ok(number.clone()),
    }
}

/// Rounds to a column of `numeric(precision, scale)`.
pub fn fit(number: &Numeric, precision: i64, scale: i64) -> Result<Numeric> {
    let rounded = round(number, scale, RoundingMode::HalfUp)?;
    let fits = match rounded.digits() {
        Some(digits) => {
            digits.is_zero() || digits.digits() as i64 - digits.fractional_digit_count() <= precision - scale
        }
        None => is_nan(number),
    };
    if !fits {
        fail!(NUMERIC_VALUE_OUT_OF_RANGE, "numeric field overflow");
    }
    Ok(rounded)
}

/// NaN is greater than all else, and equal to itself.
pub fn compare(a: &Numeric, b: &Numeric) -> Ordering {
    if let Some((a, b, _)) = aligned(a, b) {
        return a.cmp(&b);
    }
    match a.digits().zip(b.digits()) {
        Some((a, b)) => a.cmp(&b),
        None => super::float::compare(sign_or_special(a), sign_or_special(b)),
    }
}

/// Appends bytes that sort as the number does, whatever its scale.
pub fn write_key(number: &Numeric, out: &mut Vec<u8>) {
    let (digits, scale) = match number {
        Numeric::Short(short) => (short.mantissa().to_string(), i64::from(short.scale())),
        Numeric::Long(long) | Numeric::InJson(long) => {
            let (mantissa, scale) = long.as_bigint_and_scale();
            (mantissa.to_string(), scale)
        }
        Numeric::Special(float) if float.is_nan() => return out.push(6),
        Numeric::Special(float) => return out.push(if *float < 0.0 { 1 } else { 5 }),
    };
    if digits == "0" {
        return out.push(3);
    }
    let is_negative = digits.starts_with('-');
    let digits = digits.trim_start_matches('-');
    out.push(if is_negative { 2 } else { 4 });
    let start = out.len();
    let whole_digits = (digits.len() as i64 - scale) as i32;
    out.extend((whole_digits ^ i32::MIN).to_be_bytes());
    out.extend(digits.trim_end_matches('0').bytes());
    out.push(0);
    if is_negative {
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}
