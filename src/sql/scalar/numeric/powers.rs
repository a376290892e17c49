//! Roots, logarithms and powers of a `numeric`.
//!
//! PostgreSQL picks each result's scale from an estimate of its size, so those estimates are made the same way here.
//! The digits are worked out with spare places, and then rounded.

use std::cmp::Ordering;
use std::f64::consts::LN_10;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, One, RoundingMode, Signed, ToPrimitive, Zero};

use super::{MAX_WHOLE_DIGITS, NAN, abs, compare, from_decimal, from_int, is_nan, leading_group, overflow};
use super::{power_of_ten, quotient, rescale, sign};
use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::sql::error::{error, fail};
use crate::value::postgres::Numeric;

const INVALID_ARGUMENT_FOR_LOGARITHM: &str = "2201E";
const INVALID_ARGUMENT_FOR_POWER: &str = "2201F";
const INFINITY: Numeric = Numeric::Special(f64::INFINITY);
/// PostgreSQL rounds it up like this, which decides the scale of a result such as `1e10 ^ 0.5`.
#[expect(clippy::approx_constant)]
const LOG10_E: f64 = 0.434294481903252;
/// The most places that a result is given.
const MAX_PLACES: i64 = 1000;
const SPARE_PLACES: i64 = 30;
/// `exp` of this much overflows, and `exp` of its negative is zero.
const MAX_EXPONENT: f64 = 6000.0;

/// The places that give 16 significant digits to a result near `10^magnitude`, and no fewer than an operand has.
fn result_scale(magnitude: i64, operands: &[&BigDecimal]) -> i64 {
    let scales = operands.iter().map(|operand| operand.fractional_digit_count());
    scales.fold(16 - magnitude, i64::max).clamp(0, MAX_PLACES)
}

fn rounded(number: &BigDecimal, scale: i64) -> Result<Numeric> {
    from_decimal(rescale(number, scale, RoundingMode::HalfUp))
}

/// The exponent of ten of its first digit.
fn magnitude(number: &BigDecimal) -> i64 {
    number.digits() as i64 - number.fractional_digit_count() - 1
}

fn to_float(number: &BigDecimal) -> f64 {
    number.to_scientific_notation().parse().unwrap_or(f64::NAN)
}

/// The number times `10^places`, as an integer.
fn fixed(number: &BigDecimal, places: i64) -> BigInt {
    number.with_scale(places).into_bigint_and_scale().0
}

pub fn negative_square_root() -> Error {
    error(
        INVALID_ARGUMENT_FOR_POWER,
        "cannot take square root of a negative number",
    )
}

pub fn sqrt(number: &Numeric) -> Result<Numeric> {
    if sign(number).is_lt() {
        return Err(negative_square_root());
    }
    let Some(digits) = number.digits() else {
        return Ok(number.clone());
    };
    let scale = result_scale(2 * leading_group(&digits).0 + 1, &[&digits]);
    from_decimal(square_root(&digits, scale))
}

/// Rounded to `scale` places. The number is not negative.
pub fn square_root(number: &BigDecimal, scale: i64) -> BigDecimal {
    let root = BigDecimal::new(fixed(number, 2 * (scale + 1)).sqrt(), scale + 1);
    rescale(&root, scale, RoundingMode::HalfUp)
}

pub fn exp(number: &Numeric, budget: &Budget) -> Result<Numeric> {
    let Some(digits) = number.digits() else {
        return Ok(if sign(number).is_lt() {
            from_int(0)
        } else {
            number.clone()
        });
    };
    let estimate = (to_float(&digits) * LOG10_E).clamp(-2000.0, 2000.0);
    exponential(&digits, result_scale(estimate as i64, &[&digits]), budget)
}

fn exponential(exponent: &BigDecimal, scale: i64, budget: &Budget) -> Result<Numeric> {
    let estimate = to_float(exponent);
    if estimate >= MAX_EXPONENT {
        return Err(overflow());
    }
    if estimate <= -MAX_EXPONENT {
        return rounded(&BigDecimal::zero(), scale);
    }
    // The series is quick for a small exponent, and each squaring doubles the exponent again.
    const HALVINGS: u32 = 20;
    let places = scale + (estimate * LOG10_E).max(0.0) as i64 + SPARE_PLACES;
    let one = power_of_ten(places);
    let small = fixed(exponent, places) / (1 << HALVINGS);
    let mut sum = one.clone();
    let mut term = one.clone();
    for count in 1_u32.. {
        budget.weigh(places as usize * 16)?;
        term = term * &small / &one / count;
        if term.is_zero() {
            break;
        }
        sum += &term;
    }
    for _ in 0..HALVINGS {
        sum = &sum * &sum / &one;
    }
    rounded(&BigDecimal::new(sum, places), scale)
}

/// Fails unless a number with this sign has a logarithm.
pub fn check_logarithm(sign: Ordering) -> Result<()> {
    match sign {
        Ordering::Less => fail!(
            INVALID_ARGUMENT_FOR_LOGARITHM,
            "cannot take logarithm of a negative number"
        ),
        Ordering::Equal => fail!(INVALID_ARGUMENT_FOR_LOGARITHM, "cannot take logarithm of zero"),
        Ordering::Greater => Ok(()),
    }
}

/// About the exponent of ten of a positive number's natural logarithm.
fn logarithm_magnitude(number: &BigDecimal) -> i64 {
    let from_one = number - BigDecimal::one();
    if from_one.is_zero() {
        return 0;
    }
    if from_one.abs() <= BigDecimal::new(1.into(), 1) {
        return magnitude(&from_one);
    }
    let (mantissa, scale) = number.as_bigint_and_exponent();
    let leading = to_float(&BigDecimal::new(mantissa, scale + magnitude(number)));
    (leading.ln() + magnitude(number) as f64 * LN_10).abs().log10() as i64
}

/// The natural logarithm of a positive number, right to more than `scale` places.
fn logarithm(number: &BigDecimal, scale: i64, budget: &Budget) -> Result<BigDecimal> {
    let places = scale.max(0) + SPARE_PLACES;
    let tens = magnitude(number);
    let (mantissa, own_scale) = number.as_bigint_and_exponent();
    let leading = BigDecimal::new(mantissa, own_scale + tens);
    let mut result = fixed_logarithm(fixed(&leading, places), places, budget)?;
    if tens != 0 {
        result += fixed_logarithm(power_of_ten(places + 1), places, budget)? * tens;
    }
    Ok(BigDecimal::new(result, places))
}

/// For a number from 1 to 10. It and the result are scaled by `10^places`.
fn fixed_logarithm(mut number: BigInt, places: i64, budget: &Budget) -> Result<BigInt> {
    // Each square root halves the logarithm, and near 1 the series of 2 atanh((x - 1) / (x + 1)) is quick.
    const ROOTS: u32 = 8;
    let one = power_of_ten(places);
    for _ in 0..ROOTS {
        budget.weigh(places as usize * 64)?;
        number = (number * &one).sqrt();
    }
    let mut power = (&number - &one) * &one / (&number + &one);
    let square = &power * &power / &one;
    let mut sum = BigInt::zero();
    for odd in (1_u32..).step_by(2) {
        budget.weigh(places as usize * 16)?;
        if power.is_zero() {
            break;
        }
        sum += &power / odd;
        power = power * &square / &one;
    }
    Ok(sum << (ROOTS + 1))
}

pub fn ln(number: &Numeric, budget: &Budget) -> Result<Numeric> {
    check_logarithm(sign(number))?;
    let Some(digits) = number.digits() else {
        return Ok(number.clone());
    };
    let scale = result_scale(logarithm_magnitude(&digits), &[&digits]);
    rounded(&logarithm(&digits, scale, budget)?, scale)
}

pub fn log(base: &Numeric, number: &Numeric, budget: &Budget) -> Result<Numeric> {
    if is_nan(base) || is_nan(number) {
        return Ok(NAN);
    }
    check_logarithm(sign(base))?;
    check_logarithm(sign(number))?;
    let (base, number) = match (base.digits(), number.digits()) {
        (Some(base), Some(number)) => (base, number),
        (None, None) => return Ok(NAN),
        (None, Some(_)) => return Ok(from_int(0)),
        (Some(_), None) => return Ok(INFINITY),
    };
    if base == BigDecimal::one() {
        return Err(super::division_by_zero());
    }
    let base_magnitude = logarithm_magnitude(&base);
    let magnitude = logarithm_magnitude(&number) - base_magnitude;
    let scale = result_scale(magnitude, &[&base, &number]);
    let places = scale + magnitude.max(0) - base_magnitude.min(0);
    let dividend = logarithm(&number, places, budget)?;
    from_decimal(quotient(&dividend, &logarithm(&base, places, budget)?, scale))
}

/// Fails unless a base and an exponent with these signs have a real power.
pub fn check_power(base: Ordering, exponent: Ordering, is_whole_exponent: bool) -> Result<()> {
    if base.is_eq() && exponent.is_lt() {
        fail!(
            INVALID_ARGUMENT_FOR_POWER,
            "zero raised to a negative power is undefined"
        );
    }
    if base.is_lt() && !is_whole_exponent {
        fail!(
            INVALID_ARGUMENT_FOR_POWER,
            "a negative number raised to a non-integer power yields a complex result"
        );
    }
    Ok(())
}

fn is_odd(number: &BigDecimal) -> bool {
    fixed(number, 0).bit(0)
}

/// How many places a power with a whole exponent is given.
#[derive(Clone, Copy)]
pub enum WholePowerScale {
    /// Enough for 16 significant digits, from PostgreSQL 16 on.
    BySize,
    /// 16, or as many as the base has.
    Fixed,
}

pub fn power(base: &Numeric, exponent: &Numeric, rule: WholePowerScale, budget: &Budget) -> Result<Numeric> {
    if !is_nan(base) && !is_nan(exponent) {
        let is_whole = exponent.digits().is_none_or(|digits| digits.is_integer());
        check_power(sign(base), sign(exponent), is_whole)?;
    }
    let Some((base, exponent)) = base.digits().zip(exponent.digits()) else {
        return Ok(special_power(base, exponent));
    };
    if exponent.is_integer()
        && let Some(whole) = exponent.to_i32()
    {
        let estimate = power_magnitude(&base, whole);
        let scale = match rule {
            WholePowerScale::BySize => result_scale(estimate.max(-2000.0) as i64, &[&base, &exponent]),
            WholePowerScale::Fixed => result_scale(0, &[&base]),
        };
        return whole_power(&base, whole, estimate, scale, budget);
    }
    if base.is_zero() {
        return rounded(&base, 16);
    }

    let size = base.abs();
    let rough_scale = (8 - logarithm_magnitude(&size)).max(0);
    let roughly = |number: BigDecimal| rescale(&number, rough_scale, RoundingMode::HalfUp);
    let estimate = to_float(&roughly(roughly(logarithm(&size, rough_scale, budget)?) * &exponent));
    if estimate > MAX_EXPONENT * 1.01 {
        return Err(overflow());
    }
    if estimate < -MAX_EXPONENT * 1.01 {
        return rounded(&BigDecimal::zero(), MAX_PLACES);
    }
    let digits = (estimate * LOG10_E) as i64;
    let scale = result_scale(digits, &[&base, &exponent]);
    let places = scale + digits.max(0) + magnitude(&exponent).max(0);
    let result = exponential(&(logarithm(&size, places, budget)? * &exponent), scale, budget)?;
    Ok(if base.is_negative() && is_odd(&exponent) {
        super::negate(&result)
    } else {
        result
    })
}

/// About the exponent of ten of a power.
fn power_magnitude(base: &BigDecimal, exponent: i32) -> f64 {
    if base.is_zero() {
        return 0.0;
    }
    let tens = 4 * leading_group(base).0;
    let (mantissa, scale) = base.abs().into_bigint_and_scale();
    let leading = to_float(&BigDecimal::new(mantissa, scale + tens).with_scale(12));
    f64::from(exponent) * (leading.log10() + tens as f64)
}

fn whole_power(base: &BigDecimal, exponent: i32, estimate: f64, scale: i64, budget: &Budget) -> Result<Numeric> {
    if estimate > MAX_WHOLE_DIGITS as f64 {
        return Err(overflow());
    }
    if estimate + 1.0 < -scale as f64 {
        return rounded(&BigDecimal::zero(), scale);
    }
    let precision = (scale + estimate as i64).max(0) + SPARE_PLACES;
    let product = |a: &BigDecimal, b: &BigDecimal| {
        budget.afford((precision * precision / 100) as usize)?;
        let product = a * b;
        let excess = (product.digits() as i64 - precision).max(0);
        Ok::<_, Error>(product.with_scale(product.fractional_digit_count() - excess))
    };

    let mut result = BigDecimal::one();
    for bit in (0..i32::BITS - exponent.unsigned_abs().leading_zeros()).rev() {
        result = product(&result, &result)?;
        if exponent.unsigned_abs() >> bit & 1 == 1 {
            result = product(&result, base)?;
        }
    }
    if exponent < 0 {
        return from_decimal(quotient(&BigDecimal::one(), &result, scale));
    }
    rounded(&result, scale)
}

/// As C's `pow` has it where an operand is NaN or infinite.
fn special_power(base: &Numeric, exponent: &Numeric) -> Numeric {
    let one = from_int(1);
    if compare(base, &one).is_eq() || exponent.is_zero() {
        return one;
    }
    if is_nan(base) || is_nan(exponent) {
        return NAN;
    }
    let size = compare(&abs(base), &one);
    if size.is_eq() {
        return one;
    }
    if size != sign(exponent) {
        return from_int(0);
    }
    if sign(base).is_lt() && exponent.digits().is_some_and(|digits| is_odd(&digits)) {
        return Numeric::Special(f64::NEG_INFINITY);
    }
    INFINITY
}
