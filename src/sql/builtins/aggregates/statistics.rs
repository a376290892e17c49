//! Sums, averages, variances and standard deviations.

use bigdecimal::Signed;

use super::{RunningSum, fold};
use crate::error::Result;
use crate::sql::builtins::registry::AggregateBody;
use crate::sql::builtins::{Call, Registry, arithmetic};
use crate::sql::scalar::numeric::{self, powers};
use crate::sql::scalar::{Datum, Type, float, integer};
use crate::value::postgres::Numeric;

#[derive(Clone, Copy, PartialEq)]
enum Spread {
    Variance,
    Deviation,
}

/// How many degrees of freedom a sample loses, and a whole population.
const SAMPLE: i64 = 1;
const POPULATION: i64 = 0;

pub fn register(registry: &mut Registry) {
    for (input, result) in [
        ("int2", "int8"),
        ("int4", "int8"),
        ("int8", "numeric"),
        ("numeric", "numeric"),
    ] {
        registry.aggregate(&format!("sum({input}) -> {result}"), |call, rows| {
            running_sum(call, rows)?.sum(call.result)
        });
        registry.aggregate(&format!("avg({input}) -> numeric"), |call, rows| {
            running_sum(call, rows)?.average()
        });
        register_spreads(registry, input, "numeric");
    }
    for input in ["float4", "float8"] {
        registry.aggregate(&format!("sum({input}) -> {input}"), |call, rows| {
            fold(call, rows, |sum, next| {
                arithmetic::add_floats(sum.float()?, next.float()?, call.result)
            })
        });
        registry.aggregate(&format!("avg({input}) -> float8"), |call, rows| {
            let (sum, _) = float_moments(call, rows)?;
            Ok((!rows.is_empty()).then(|| sum / rows.len() as f64).into())
        });
        register_spreads(registry, input, "float8");
    }
    registry.aggregate("sum(money) -> money", |call, rows| {
        fold(call, rows, |sum, next| {
            integer::fit(sum.int()?.checked_add(next.int()?), call.result)
        })
    });
}

fn register_spreads(registry: &mut Registry, input: &str, result: &str) {
    let spreads: [(&str, AggregateBody); 4] = [
        ("var_pop", |call, rows| spread(call, rows, Spread::Variance, POPULATION)),
        ("var_samp variance", |call, rows| {
            spread(call, rows, Spread::Variance, SAMPLE)
        }),
        ("stddev_pop", |call, rows| {
            spread(call, rows, Spread::Deviation, POPULATION)
        }),
        ("stddev_samp stddev", |call, rows| {
            spread(call, rows, Spread::Deviation, SAMPLE)
        }),
    ];
    for (names, body) in spreads {
        for name in names.split(' ') {
            registry.aggregate(&format!("{name}({input}) -> {result}"), body);
        }
    }
}

fn running_sum(call: &Call, rows: &[&[Datum]]) -> Result<RunningSum> {
    let mut sum = RunningSum::default();
    for row in rows {
        call.budget.step()?;
        sum.add(&row[0], 1)?;
    }
    Ok(sum)
}

/// The sum, and the sum of squared differences from the mean. It is Youngs and Cramer's method, which rounds as PostgreSQL does.
fn float_moments(call: &Call, rows: &[&[Datum]]) -> Result<(f64, f64)> {
    let mut sum = 0.0_f64;
    let mut squares = 0.0_f64;
    for (before, row) in rows.iter().enumerate() {
        call.budget.step()?;
        let value = row[0].float()?;
        let was_infinite = sum.is_infinite() || value.is_infinite();
        sum += value;
        if before == 0 {
            squares = if value.is_finite() { 0.0 } else { f64::NAN };
            continue;
        }
        let count = before as f64 + 1.0;
        let difference = value * count - sum;
        squares += difference * difference / (count * before as f64);
        if sum.is_infinite() || squares.is_infinite() {
            if !was_infinite {
                return Err(float::overflow());
            }
            squares = f64::NAN;
        }
    }
    Ok((sum, squares))
}

fn spread(call: &Call, rows: &[&[Datum]], spread: Spread, lost: i64) -> Result<Datum> {
    let count = rows.len() as i64;
    if count <= lost {
        return Ok(Datum::Null);
    }
    if *call.result == Type::Float8 {
        let variance = float_moments(call, rows)?.1 / (count - lost) as f64;
        return Ok(if spread == Spread::Variance {
            variance
        } else {
            variance.sqrt()
        }
        .into());
    }

    let mut squares = numeric::from_int(0);
    for row in rows {
        let value = match &row[0] {
            Datum::Numeric(Numeric::Special(_)) => return Ok(numeric::NAN.into()),
            Datum::Numeric(value) => value,
            whole => &numeric::from_int(whole.int()?),
        };
        call.budget.weigh(256 + value.weight())?;
        squares = numeric::add(&squares, &numeric::multiply(value, value)?)?;
    }
    let sum = running_sum(call, rows)?.total()?;
    let scaled_squares = numeric::multiply(&squares, &numeric::from_int(count))?;
    let dividend = numeric::subtract(&scaled_squares, &numeric::multiply(&sum, &sum)?)?;
    let Some(dividend) = dividend.digits().filter(Signed::is_positive) else {
        return Ok(numeric::from_int(0).into());
    };
    let divisor = (i128::from(count) * i128::from(count - lost)).into();
    let scale = numeric::quotient_scale(&dividend, &divisor);
    let mut result = numeric::quotient(&dividend, &divisor, scale);
    if spread == Spread::Deviation {
        result = powers::square_root(&result, scale);
    }
    Ok(numeric::from_decimal(result)?.into())
}
