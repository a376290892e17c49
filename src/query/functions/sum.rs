//! An exact sum, from which numbers can be taken out again. It is rounded once, when it is read, so
//! the result depends only on which numbers are in it, not on their order or on what has left.

use std::collections::BTreeMap;

use bigdecimal::BigDecimal;
use num_bigint::{BigInt, Sign};
use rust_decimal::Decimal;

use crate::error::{Error, Result};
use crate::value::Value;
use crate::value::postgres::{Interval, Numeric, Type, nearest_real};

/// Every finite float is a whole multiple of 2 to the minus this.
const FLOAT_SCALE: u64 = 1074;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sum {
    count: i64,
    ints: i128,
    /// How many floats there are, and the sum of the finite ones in units of the smallest float.
    floats: (i64, BigInt),
    /// How many of the floats are a mirror's `float4`, whose sum is one too.
    reals: i64,
    nans: i64,
    /// How many are positive, and how many negative.
    infinities: [i64; 2],
    /// By scale: how many decimals there are, and the sum of their mantissas.
    decimals: BTreeMap<u32, (i64, BigInt)>,
    /// How many of the numbers are a mirror's numerics, whose sum has all its digits.
    numerics: i64,
    /// How many are a mirror's intervals, and their sum.
    intervals: Option<Box<(i64, Interval)>>,
}

impl Sum {
    /// Whether a value is a number, an amount of money or an interval.
    pub fn takes(value: &Value) -> bool {
        value.is_number()
            || value
                .as_typed()
                .is_some_and(|typed| matches!(typed.column_type, Type::Money(_) | Type::Interval))
    }

    /// Any other value is left out: the caller decides whether that is an error.
    pub fn add(&mut self, value: &Value) {
        self.change(value, 1);
    }

    /// Undoes `add` of the same value.
    pub fn remove(&mut self, value: &Value) {
        self.change(value, -1);
    }

    fn change(&mut self, value: &Value, times: i64) {
        match *value.plain() {
            Value::Real(n) => {
                self.reals += times;
                return self.change(&f64::from(n).into(), times);
            }
            Value::Int(n) => self.ints += i128::from(n) * i128::from(times),
            Value::Float(n) => {
                self.floats.0 += times;
                match n {
                    _ if n.is_nan() => self.nans += times,
                    _ if n.is_infinite() => self.infinities[usize::from(n < 0.0)] += times,
                    _ => self.floats.1 += in_smallest_units(n * times as f64),
                }
            }
            Value::Decimal(n) => self.change_decimals(n.mantissa().into(), n.scale(), times),
            Value::Numeric(ref n) => {
                self.numerics += times;
                let Some((mantissa, scale)) = n.digits().map(BigDecimal::into_bigint_and_scale) else {
                    return self.change(&n.as_f64().into(), times);
                };
                self.change_decimals(mantissa, scale as u32, times);
            }
            Value::Typed(ref typed) if let Some(amount) = typed.as_amount() => return self.change(&amount, times),
            Value::Typed(ref typed) if let Some(interval) = typed.as_interval() => {
                let (count, total) = self.intervals.take().map(|intervals| *intervals).unwrap_or_default();
                if count + times > 0 {
                    self.intervals = Some(Box::new((count + times, total.plus(interval, times))));
                }
                return;
            }
            _ => return,
        }
        self.count += times;
    }

    fn change_decimals(&mut self, mantissa: BigInt, scale: u32, times: i64) {
        let (count, mantissas) = self.decimals.entry(scale).or_default();
        *mantissas += mantissa * times;
        *count += times;
        if *count == 0 {
            self.decimals.remove(&scale);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0 && self.intervals.is_none()
    }

    /// As in PostgreSQL, a sum that no integer holds is a numeric.
    pub fn total_of_mirror(&self) -> Result<Value> {
        self.total().or_else(|_| self.numeric_total().map(Value::from))
    }

    /// A decimal if any number is one, else a float if any is one, else an integer.
    pub fn total(&self) -> Result<Value> {
        if let Some((_, total)) = self.intervals.as_deref() {
            return total
                .in_range()
                .map(Value::from)
                .ok_or_else(|| out_of_range("an interval"));
        }
        if self.numerics > 0 {
            return self.numeric_total().map(Value::from);
        }
        match (self.decimals.is_empty(), self.floats.0) {
            (false, _) => self.decimal_total().map(Value::from),
            (true, 0) => i64::try_from(self.ints)
                .map(Value::from)
                .map_err(|_| out_of_range("an integer")),
            (true, _) if self.reals == self.count => Ok(nearest_real(self.float_total())),
            (true, _) => Ok(self.float_total().into()),
        }
    }

    /// A decimal if any number is one, else a float: NaN if there are none.
    pub fn mean(&self) -> Result<Value> {
        if let Some((count, total)) = self.intervals.as_deref() {
            return Ok(total.divided(*count as f64).into());
        }
        if self.numerics > 0 {
            return Ok(self.numeric_total()?.divide(&Numeric::Short(self.count.into())).into());
        }
        if self.decimals.is_empty() {
            return Ok((self.float_total() / self.count as f64).into());
        }
        self.decimal_total()?
            .checked_div(self.count.into())
            .map(Value::from)
            .ok_or_else(|| out_of_range("a decimal"))
    }

    fn float_total(&self) -> f64 {
        match (self.nans, self.infinities) {
            (0, [0, 0]) if self.floats.0 == 0 => self.ints as f64,
            (0, [0, 0]) => nearest_float(&(&self.floats.1 + (BigInt::from(self.ints) << FLOAT_SCALE))),
            (0, [_, 0]) => f64::INFINITY,
            (0, [0, _]) => f64::NEG_INFINITY,
            _ => f64::NAN,
        }
    }

    fn numeric_total(&self) -> Result<Numeric> {
        if self.nans > 0 || self.infinities != [0, 0] {
            return Ok(Numeric::Special(self.float_total()));
        }
        let (exact, scale) = self.exact_part();
        let total = Numeric::exact(BigDecimal::new(exact, scale.into()));
        let floats = Value::from(nearest_float(&self.floats.1)).as_numeric();
        total
            .zip(floats)
            .and_then(|(total, floats)| total.add(&floats))
            .ok_or_else(|| out_of_range("a numeric"))
    }

    /// The sum of the integers and the decimals, and its scale.
    fn exact_part(&self) -> (BigInt, u32) {
        let finest = self.decimals.keys().next_back().copied().unwrap_or(0);
        let unit = |scale: u32| BigInt::from(10).pow(finest - scale);
        let parts = self
            .decimals
            .iter()
            .map(|(scale, (_, mantissas))| mantissas * unit(*scale));
        (parts.sum::<BigInt>() + self.ints * unit(0), finest)
    }

    fn decimal_total(&self) -> Result<Decimal> {
        let (exact, finest) = self.exact_part();
        // Reading the digits rounds away those that a decimal has no room for.
        let digits = format!("{:0>1$}", exact.magnitude(), finest as usize + 1);
        let (whole, fraction) = digits.split_at(digits.len() - finest as usize);
        let sign = if exact.sign() == Sign::Minus { "-" } else { "" };
        let total = format!("{sign}{whole}.{fraction}").parse::<Decimal>().ok();
        let floats = Decimal::try_from(nearest_float(&self.floats.1)).ok();
        let finite = self.nans == 0 && self.infinities == [0, 0];
        let total = if self.floats.0 == 0 {
            total
        } else {
            total.zip(floats).and_then(|(a, b)| a.checked_add(b))
        };
        match total {
            Some(total) if finite => Ok(total),
            _ => Err(out_of_range("a decimal")),
        }
    }
}

/// The form in which a view stores it.
impl Sum {
    pub fn to_stored(&self) -> Value {
        let big = |number: &BigInt| Value::Bytes(number.to_signed_bytes_le().into());
        let decimals = self.decimals.iter().map(|(scale, (count, mantissas))| {
            Value::from(vec![i64::from(*scale).into(), (*count).into(), big(mantissas)])
        });
        let (interval_count, intervals) = self.intervals.as_deref().copied().unwrap_or_default();
        let counts = [
            self.count,
            self.floats.0,
            self.reals,
            self.nans,
            self.infinities[0],
            self.infinities[1],
            self.numerics,
            interval_count,
        ];
        Value::from(vec![
            counts.into_iter().map(Value::from).collect(),
            big(&self.ints.into()),
            big(&self.floats.1),
            decimals.collect(),
            intervals.parts().into_iter().map(|part| big(&part.into())).collect(),
        ])
    }

    pub fn from_stored(stored: &Value) -> Option<Self> {
        let big = |value: &Value| match value {
            Value::Bytes(bytes) => Some(BigInt::from_signed_bytes_le(bytes)),
            _ => None,
        };
        let wide = |value: &Value| i128::try_from(big(value)?).ok();
        let decimal = |entry: &Value| match entry.elements() {
            [scale, count, mantissas] => {
                Some((u32::try_from(scale.as_int()?).ok()?, (count.as_int()?, big(mantissas)?)))
            }
            _ => None,
        };
        let [counts, ints, floats, decimals, intervals] = stored.elements() else {
            return None;
        };
        let counts: Vec<i64> = counts.elements().iter().map(Value::as_int).collect::<Option<_>>()?;
        let [
            count,
            float_count,
            reals,
            nans,
            positive,
            negative,
            numerics,
            interval_count,
        ] = counts[..]
        else {
            return None;
        };
        let parts: Vec<i128> = intervals.elements().iter().map(wide).collect::<Option<_>>()?;
        let intervals = Interval::from_parts(parts.try_into().ok()?);
        Some(Self {
            count,
            ints: wide(ints)?,
            floats: (float_count, big(floats)?),
            reals,
            nans,
            infinities: [positive, negative],
            decimals: decimals.elements().iter().map(decimal).collect::<Option<_>>()?,
            numerics,
            intervals: (interval_count > 0).then(|| Box::new((interval_count, intervals))),
        })
    }
}

impl<'a> FromIterator<&'a Value> for Sum {
    fn from_iter<I: IntoIterator<Item = &'a Value>>(values: I) -> Self {
        let mut sum = Self::default();
        for value in values {
            sum.add(value);
        }
        sum
    }
}

fn out_of_range(kind: &str) -> Error {
    Error::invalid(format_args!(
        "The sum is out of range for {kind}: cast the numbers to <float>"
    ))
}

fn in_smallest_units(finite: f64) -> BigInt {
    let exponent = finite.abs().to_bits() >> 52;
    let fraction = (finite.to_bits() & ((1 << 52) - 1)) as i64;
    let mantissa = if exponent == 0 { fraction } else { fraction | 1 << 52 };
    BigInt::from(if finite < 0.0 { -mantissa } else { mantissa }) << exponent.saturating_sub(1)
}

fn nearest_float(units: &BigInt) -> f64 {
    let dropped = units.bits().saturating_sub(64);
    let leading = (units.magnitude() >> dropped).iter_u64_digits().next().unwrap_or(0);
    // The lowest bit stands for all that was dropped, so that what is just past a tie rounds up.
    let inexact = units.trailing_zeros().is_some_and(|zeros| zeros < dropped);
    // In two steps, because the whole power of two may not be a float itself.
    let exponent = dropped as i32 - FLOAT_SCALE as i32;
    let size = (leading | u64::from(inexact)) as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2);
    if units.sign() == Sign::Minus { -size } else { size }
}
