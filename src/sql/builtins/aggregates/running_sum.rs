//! An exact sum that rows can be taken out of again.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use bigdecimal::num_traits::Zero;

use crate::error::Result;
use crate::sql::error::unexpected_type;
use crate::sql::scalar::{Datum, Type, integer, numeric};
use crate::value::postgres::Numeric;

#[derive(Clone, Debug, Default)]
pub struct RunningSum {
    rows: i64,
    /// A sum has the greatest scale among its rows, so each scale is summed apart, and goes with its last row.
    parts: Vec<Part>,
    nans: i64,
    infinities: i64,
    negative_infinities: i64,
}

/// The total of its rows is `(short + long) / 10^scale`.
#[derive(Clone, Debug, Default)]
struct Part {
    scale: i64,
    rows: i64,
    short: i128,
    long: BigInt,
}

impl RunningSum {
    /// Floats are left out, since their sum depends on the order of the rows.
    pub fn serves(data_type: &Type) -> bool {
        data_type.is_integer() || *data_type == Type::Numeric
    }

    /// A negative `times` takes rows out. NULL is skipped.
    pub fn add(&mut self, datum: &Datum, times: i64) -> Result<()> {
        match datum {
            Datum::Null => return Ok(()),
            Datum::Int(number) => self.part(0, times).add_short((*number).into(), times),
            Datum::Numeric(Numeric::Short(number)) => {
                self.part(number.scale().into(), times)
                    .add_short(number.mantissa(), times);
            }
            Datum::Numeric(Numeric::Long(number) | Numeric::InJson(number)) => {
                let (mantissa, scale) = number.as_bigint_and_scale();
                self.part(scale, times).long += &*mantissa * times;
            }
            Datum::Numeric(Numeric::Special(float)) if float.is_nan() => self.nans += times,
            Datum::Numeric(Numeric::Special(float)) if *float > 0.0 => self.infinities += times,
            Datum::Numeric(Numeric::Special(_)) => self.negative_infinities += times,
            Datum::Failed(error) => return Err(error.clone()),
            _ => return Err(unexpected_type()),
        }
        self.rows += times;
        self.parts
            .retain(|part| part.rows != 0 || !(&part.long + part.short).is_zero());
        Ok(())
    }

    /// The one for this scale, with `rows` more counted in it.
    fn part(&mut self, scale: i64, rows: i64) -> &mut Part {
        let found = self.parts.iter().position(|part| part.scale == scale);
        let at = found.unwrap_or(self.parts.len());
        if found.is_none() {
            self.parts.reserve_exact(1);
            self.parts.push(Part {
                scale,
                ..Part::default()
            });
        }
        self.parts[at].rows += rows;
        &mut self.parts[at]
    }

    /// How many values it holds that are not NULL.
    pub fn count(&self) -> i64 {
        self.rows
    }

    /// `result` is `int8` or `numeric`. With no rows, it is NULL.
    pub fn sum(&self, result: &Type) -> Result<Datum> {
        match result {
            _ if self.rows == 0 => Ok(Datum::Null),
            Type::Numeric => Ok(self.total()?.into()),
            _ => integer::fit(self.total()?.as_int(), result),
        }
    }

    pub fn average(&self) -> Result<Datum> {
        if self.rows == 0 {
            return Ok(Datum::Null);
        }
        Ok(numeric::divide(&self.total()?, &numeric::from_int(self.rows))?.into())
    }

    pub(super) fn total(&self) -> Result<Numeric> {
        match (self.nans, self.infinities, self.negative_infinities) {
            (0, 0, 0) => {}
            (0, _, 0) => return Ok(Numeric::Special(f64::INFINITY)),
            (0, 0, _) => return Ok(Numeric::Special(f64::NEG_INFINITY)),
            _ => return Ok(numeric::NAN),
        }
        let mut total = numeric::from_int(0);
        for part in &self.parts {
            total = numeric::add(&total, &part.total()?)?;
        }
        Ok(total)
    }
}

impl Part {
    fn add_short(&mut self, mantissa: i128, times: i64) {
        let product = mantissa.checked_mul(times.into());
        match product.and_then(|product| product.checked_add(self.short)) {
            Some(sum) => self.short = sum,
            None => self.long += BigInt::from(mantissa) * times,
        }
    }

    fn total(&self) -> Result<Numeric> {
        if self.long.is_zero() {
            return numeric::from_parts(self.short, self.scale);
        }
        numeric::from_decimal(BigDecimal::new(&self.long + self.short, self.scale))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_that_leaves_takes_its_scale_and_its_infinity_along() {
        let mut sum = RunningSum::default();
        let steps = [
            ("1.5", 2, "3.0"),
            ("0.250", 1, "3.250"),
            ("Infinity", 1, "Infinity"),
            ("-Infinity", 1, "NaN"),
            ("Infinity", -1, "-Infinity"),
            ("-Infinity", -1, "3.250"),
            ("1e40", 1, "10000000000000000000000000000000000000003.250"),
            ("0.250", -1, "10000000000000000000000000000000000000003.0"),
            ("1e40", -1, "3.0"),
        ];
        for (number, times, expected) in steps {
            sum.add(&numeric::parse(number).unwrap().into(), times).unwrap();
            assert_eq!(sum.total().unwrap().to_string(), expected);
        }
        sum.add(&numeric::parse("1.5").unwrap().into(), -2).unwrap();
        assert_eq!(sum.sum(&Type::Numeric), Ok(Datum::Null));
    }
}
