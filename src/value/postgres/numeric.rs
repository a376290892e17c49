//! PostgreSQL's `numeric`: exact, with up to 131,072 digits before the point and 16,383 after.

use std::fmt;
use std::sync::Arc;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};
use rust_decimal::Decimal;

const MAX_WHOLE_DIGITS: i64 = 131_072;
const MAX_SCALE: i64 = 16_383;
const MAX_EXPONENT: u16 = 1000;

#[derive(Clone, Debug)]
pub enum Numeric {
    /// Of up to 28 digits, which takes no allocation.
    Short(Decimal),
    Long(Arc<BigDecimal>),
    /// A number in a JSON document that neither an integer nor a float holds. It stays a number in JSON.
    InJson(Arc<BigDecimal>),
    /// NaN or an infinity.
    Special(f64),
}

impl Numeric {
    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(short) = Decimal::from_str_exact(text) {
            return Some(Self::Short(short));
        }
        let word = text.trim_start_matches(['+', '-']);
        if ["nan", "inf", "infinity"]
            .iter()
            .any(|special| word.eq_ignore_ascii_case(special))
        {
            return text.parse().ok().map(Self::Special);
        }
        Self::exact(parse_digits(text)?)
    }

    pub fn parse_json(text: &str) -> Option<Self> {
        parse_digits(text).map(|number| Self::InJson(number.into()))
    }

    /// `None` if PostgreSQL could not hold it either.
    pub fn exact(number: BigDecimal) -> Option<Self> {
        if !is_in_range(&number) {
            return None;
        }
        let number = without_exponent(number);
        // Prisma's `decimal(65,30)` pads every value with more zeros than a short one holds.
        let short = as_short(&number).or_else(|| as_short(&without_exponent(number.normalized())));
        Some(short.map_or_else(|| Self::Long(number.into()), Self::Short))
    }

    /// `None` for NaN and the infinities.
    pub fn digits(&self) -> Option<BigDecimal> {
        match self {
            Self::Short(number) => Some(BigDecimal::new(number.mantissa().into(), number.scale().into())),
            Self::Long(number) | Self::InJson(number) => Some(BigDecimal::clone(number)),
            Self::Special(_) => None,
        }
    }

    pub fn as_f64(&self) -> f64 {
        match self {
            Self::Special(float) => *float,
            _ => self.to_string().parse().unwrap_or(f64::NAN),
        }
    }

    pub fn as_int(&self) -> Option<i64> {
        match self {
            Self::Short(number) if number.is_integer() => number.to_i64(),
            Self::Long(number) | Self::InJson(number) if number.is_integer() => number.to_i64(),
            _ => None,
        }
    }

    pub fn is_zero(&self) -> bool {
        self.as_int() == Some(0)
    }

    pub fn weight(&self) -> usize {
        match self {
            Self::Long(number) | Self::InJson(number) => 64 + number.as_bigint_and_scale().0.bits() as usize / 2,
            Self::Short(_) | Self::Special(_) => 0,
        }
    }

    #[must_use]
    pub fn negated(&self) -> Self {
        self.map(|number| -number, |float| -float)
    }

    #[must_use]
    pub fn abs(&self) -> Self {
        self.map(|number| number.abs(), f64::abs)
    }

    #[must_use]
    pub fn sign(&self) -> Self {
        self.map(|number| number.signum(), f64::signum)
    }

    #[must_use]
    pub fn ceil(&self) -> Self {
        self.map(
            |number| number.with_scale_round(0, RoundingMode::Ceiling),
            |float| float,
        )
    }

    #[must_use]
    pub fn floor(&self) -> Self {
        self.map(|number| number.with_scale_round(0, RoundingMode::Floor), |float| float)
    }

    /// A half goes away from zero.
    #[must_use]
    pub fn round(&self, places: u16) -> Self {
        let round = |number: BigDecimal| {
            let scale = number.fractional_digit_count().min(places.into());
            number.with_scale_round(scale, RoundingMode::HalfUp)
        };
        self.map(round, |float| float)
    }

    fn map(&self, finite: impl Fn(BigDecimal) -> BigDecimal, special: impl Fn(f64) -> f64) -> Self {
        match self.digits() {
            Some(number) => Self::exact(finite(number)).unwrap_or(Self::Special(f64::NAN)),
            None => Self::Special(special(self.as_f64())),
        }
    }

    pub fn add(&self, other: &Self) -> Option<Self> {
        self.combine(other, |a, b| Some(a + b), |a, b| a + b)
    }

    pub fn subtract(&self, other: &Self) -> Option<Self> {
        self.add(&other.negated())
    }

    pub fn multiply(&self, other: &Self) -> Option<Self> {
        let product = |a: BigDecimal, b: BigDecimal| {
            let scale = a.fractional_digit_count() + b.fractional_digit_count();
            Some((a * b).with_scale_round(scale.min(MAX_SCALE), RoundingMode::HalfUp))
        };
        self.combine(other, product, |a, b| a * b)
    }

    pub fn divide(&self, other: &Self) -> Option<Self> {
        self.combine(other, quotient, |a, b| a / b)
    }

    pub fn remainder(&self, other: &Self) -> Option<Self> {
        if let (Some(_), Self::Special(float)) = (self.digits(), other)
            && float.is_infinite()
        {
            return Some(self.clone());
        }
        self.combine(other, |a, b| (!b.is_zero()).then(|| a % b), |_, _| f64::NAN)
    }

    /// `None` if the result is out of range, or does not exist.
    fn combine(
        &self,
        other: &Self,
        finite: impl Fn(BigDecimal, BigDecimal) -> Option<BigDecimal>,
        special: fn(f64, f64) -> f64,
    ) -> Option<Self> {
        // Beside an infinity, only a number's sign counts.
        let sign_or_special = |number: &Self| match number.digits() {
            Some(digits) => digits.signum().to_f64().unwrap_or(0.0),
            None => number.as_f64(),
        };
        if let (Some(a), Some(b)) = (self.digits(), other.digits()) {
            return Self::exact(finite(a, b)?);
        }
        let result = special(sign_or_special(self), sign_or_special(other));
        Some(if result == 0.0 {
            Self::Short(Decimal::ZERO)
        } else {
            Self::Special(result)
        })
    }
}

fn parse_digits(text: &str) -> Option<BigDecimal> {
    // Reading takes quadratic time.
    if text.len() as i64 > MAX_WHOLE_DIGITS + MAX_SCALE + 32 {
        return None;
    }
    // A few characters must not stand for a huge number. PostgreSQL writes a numeric's digits out.
    if let Some((_, exponent)) = text.split_once(['e', 'E'])
        && exponent.parse::<i16>().ok()?.unsigned_abs() > MAX_EXPONENT
    {
        return None;
    }
    text.parse().ok().filter(is_in_range).map(without_exponent)
}

fn is_in_range(number: &BigDecimal) -> bool {
    let scale = number.fractional_digit_count();
    scale <= MAX_SCALE && (number.digits() as i64).saturating_sub(scale) <= MAX_WHOLE_DIGITS
}

fn without_exponent(number: BigDecimal) -> BigDecimal {
    if number.fractional_digit_count() < 0 {
        number.with_scale(0)
    } else {
        number
    }
}

fn as_short(number: &BigDecimal) -> Option<Decimal> {
    let (mantissa, scale) = number.as_bigint_and_scale();
    Decimal::try_from_i128_with_scale(mantissa.to_i128()?, scale.try_into().ok()?).ok()
}

/// As PostgreSQL divides: to at least 16 significant digits, and to no fewer places than either operand has.
fn quotient(dividend: BigDecimal, divisor: BigDecimal) -> Option<BigDecimal> {
    const SIGNIFICANT_DIGITS: i64 = 16;
    const MAX_PLACES: i64 = 1000;
    if divisor.is_zero() {
        return None;
    }
    let (dividend_place, dividend_group) = leading_group(&dividend);
    let (divisor_place, divisor_group) = leading_group(&divisor);
    let place = dividend_place - divisor_place - i64::from(dividend_group <= divisor_group);
    let (dividend, dividend_scale) = dividend.into_bigint_and_scale();
    let (divisor, divisor_scale) = divisor.into_bigint_and_scale();
    let scale = (SIGNIFICANT_DIGITS - 4 * place)
        .max(dividend_scale)
        .max(divisor_scale)
        .clamp(0, MAX_PLACES);

    // One digit more than is kept decides the rounding.
    let shift = scale + 1 + divisor_scale - dividend_scale;
    let power = BigInt::from(10).pow(shift.unsigned_abs().try_into().ok()?);
    let digits = if shift >= 0 {
        dividend * power / divisor
    } else {
        dividend / (divisor * power)
    };
    Some(BigDecimal::new(digits, scale + 1).with_scale_round(scale, RoundingMode::HalfUp))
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

impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Short(number) => number.fmt(f),
            Self::Long(number) | Self::InJson(number) => number.write_plain_string(f),
            Self::Special(float) if float.is_nan() => f.write_str("NaN"),
            Self::Special(float) => f.write_str(if *float < 0.0 { "-Infinity" } else { "Infinity" }),
        }
    }
}
