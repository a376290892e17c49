//! The mathematical functions of integers and `numeric`.

mod floats;
mod trigonometry;

use std::cmp::Ordering;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode};

use super::arithmetic::afford_digits;
use super::{Call, Emit, Registry};
use crate::error::Result;
use crate::sql::error::{INVALID_PARAMETER_VALUE, NUMERIC_VALUE_OUT_OF_RANGE, fail};
use crate::sql::scalar::numeric;
use crate::sql::scalar::numeric::powers::{self, WholePowerScale};
use crate::sql::scalar::{Datum, Type, integer};
use crate::value::postgres::Numeric;

const INVALID_ARGUMENT_FOR_WIDTH_BUCKET: &str = "2201G";
/// The factorial of any more has too many digits for a `numeric`.
const MAX_FACTORIAL: i64 = 32_177;

pub fn register(registry: &mut Registry) {
    floats::register(registry);
    trigonometry::register(registry);
    register_rounding(registry);
    register_powers(registry);
    for name in ["int4", "int8"] {
        registry.scalar(&format!("gcd({name}, {name}) -> {name}"), |call, args| {
            let divisor = integer_gcd(args[0].int()?, args[1].int()?);
            integer::fit(divisor.try_into().ok(), call.result)
        });
        registry.scalar(&format!("lcm({name}, {name}) -> {name}"), |call, args| {
            let product = i128::from(args[0].int()?) * i128::from(args[1].int()?);
            let divisor = integer_gcd(args[0].int()?, args[1].int()?).max(1);
            integer::fit((product.abs() / i128::from(divisor)).try_into().ok(), call.result)
        });
    }
    registry.scalar("gcd(numeric, numeric) -> numeric", |call, args| {
        Ok(gcd(call, args)?.into())
    });
    registry.scalar("lcm(numeric, numeric) -> numeric", lcm);
    registry.scalar("factorial(int8) -> numeric", factorial);
    registry.scalar("width_bucket(numeric, numeric, numeric, int4) -> int4", width_bucket);
    for (name, body) in [
        ("int4", integer_series as super::registry::RowsBody),
        ("int8", integer_series),
        ("numeric", numeric_series),
    ] {
        registry.rows(&format!("generate_series({name}, {name}) -> setof {name}"), body);
        registry.rows(
            &format!("generate_series({name}, {name}, {name}) -> setof {name}"),
            body,
        );
    }
}

fn register_rounding(registry: &mut Registry) {
    for parameters in ["numeric", "numeric, int4"] {
        registry.scalar(&format!("round({parameters}) -> numeric"), |call, args| {
            round(call, args, RoundingMode::HalfUp)
        });
        registry.total(&format!("trunc({parameters}) -> numeric"), |call, args| {
            round(call, args, RoundingMode::Down)
        });
    }
    for name in ["ceil", "ceiling"] {
        registry.scalar(&format!("{name}(numeric) -> numeric"), |call, args| {
            round(call, args, RoundingMode::Ceiling)
        });
    }
    registry.scalar("floor(numeric) -> numeric", |call, args| {
        round(call, args, RoundingMode::Floor)
    });
    registry.total("sign(numeric) -> numeric", |_, args| match args[0].numeric()? {
        number if numeric::is_nan(number) => Ok(args[0].clone()),
        number => Ok(numeric::from_int(numeric::sign(number) as i64).into()),
    });
    registry.total("scale(numeric) -> int4", |_, args| {
        Ok(numeric::scale(args[0].numeric()?).into())
    });
    registry.total("min_scale(numeric) -> int4", |call, args| {
        Ok(numeric::scale(&numeric::trim(operand(call, &args[0])?)?).into())
    });
    registry.total("trim_scale(numeric) -> numeric", |call, args| {
        Ok(numeric::trim(operand(call, &args[0])?)?.into())
    });
}

fn register_powers(registry: &mut Registry) {
    registry.scalar("sqrt(numeric) -> numeric", |call, args| {
        Ok(powers::sqrt(operand(call, &args[0])?)?.into())
    });
    registry.scalar("exp(numeric) -> numeric", |call, args| {
        Ok(powers::exp(operand(call, &args[0])?, call.budget)?.into())
    });
    registry.scalar("ln(numeric) -> numeric", |call, args| {
        Ok(powers::ln(operand(call, &args[0])?, call.budget)?.into())
    });
    for name in ["log", "log10"] {
        registry.scalar(&format!("{name}(numeric) -> numeric"), |call, args| {
            Ok(powers::log(&numeric::from_int(10), operand(call, &args[0])?, call.budget)?.into())
        });
    }
    registry.scalar("log(numeric, numeric) -> numeric", |call, args| {
        Ok(powers::log(operand(call, &args[0])?, operand(call, &args[1])?, call.budget)?.into())
    });
    for name in ["^", "pow", "power"] {
        registry
            .scalar(&format!("{name}(numeric, numeric) -> numeric"), |call, args| {
                power(call, args, WholePowerScale::BySize)
            })
            .before_version(160_000, |call, args| power(call, args, WholePowerScale::Fixed));
    }
}

fn power(call: &Call, args: &[Datum], rule: WholePowerScale) -> Result<Datum> {
    Ok(powers::power(operand(call, &args[0])?, operand(call, &args[1])?, rule, call.budget)?.into())
}

/// A `numeric` argument, once the budget allows for work on its digits.
fn operand<'a>(call: &Call, argument: &'a Datum) -> Result<&'a Numeric> {
    let number = argument.numeric()?;
    afford_digits(call, number.weight())?;
    Ok(number)
}

fn round(call: &Call, args: &[Datum], mode: RoundingMode) -> Result<Datum> {
    let places = args.get(1).map_or(Ok(0), Datum::int)?;
    afford_digits(call, places.unsigned_abs().min(1 << 17) as usize)?;
    Ok(numeric::round(operand(call, &args[0])?, places, mode)?.into())
}

fn integer_gcd(a: i64, b: i64) -> u64 {
    let mut pair = (a.unsigned_abs(), b.unsigned_abs());
    while pair.1 != 0 {
        pair = (pair.1, pair.0 % pair.1);
    }
    pair.0
}

fn gcd(call: &Call, args: &[Datum]) -> Result<Numeric> {
    let mut pair = (numeric::abs(args[0].numeric()?), numeric::abs(args[1].numeric()?));
    let Some((a_scale, b_scale)) = numeric::scale(&pair.0).zip(numeric::scale(&pair.1)) else {
        return Ok(numeric::NAN);
    };
    while !pair.1.is_zero() {
        afford_digits(call, 16 + pair.0.weight())?;
        let remainder = numeric::remainder(&pair.0, &pair.1)?;
        pair = (pair.1, remainder);
    }
    numeric::round(&pair.0, a_scale.max(b_scale), RoundingMode::Down)
}

fn lcm(call: &Call, args: &[Datum]) -> Result<Datum> {
    let divisor = gcd(call, args)?;
    let Some(scale) = numeric::scale(&divisor).filter(|_| !divisor.is_zero()) else {
        return Ok(divisor.into());
    };
    let factor = numeric::divide_whole(args[0].numeric()?, &divisor)?;
    let multiple = numeric::abs(&numeric::multiply(&factor, args[1].numeric()?)?);
    Ok(numeric::round(&multiple, scale, RoundingMode::Down)?.into())
}

fn factorial(call: &Call, args: &[Datum]) -> Result<Datum> {
    let count = args[0].int()?;
    if count < 0 {
        fail!(
            NUMERIC_VALUE_OUT_OF_RANGE,
            "factorial of a negative number is undefined"
        );
    }
    if count > MAX_FACTORIAL {
        return Err(numeric::overflow());
    }
    let mut product = BigInt::from(1);
    for factor in 2..=count {
        call.budget.weigh(factor as usize)?;
        product *= factor;
    }
    Ok(numeric::from_decimal(BigDecimal::from(product))?.into())
}

/// Fails unless there are buckets, between finite bounds that differ.
fn check_buckets(count: i64, has_nan: bool, are_finite: bool, bounds: Ordering) -> Result<()> {
    let fault = if count <= 0 {
        "count must be greater than zero"
    } else if has_nan {
        "operand, lower bound, and upper bound cannot be NaN"
    } else if !are_finite {
        "lower and upper bounds must be finite"
    } else if bounds.is_eq() {
        "lower bound cannot equal upper bound"
    } else {
        return Ok(());
    };
    fail!(INVALID_ARGUMENT_FOR_WIDTH_BUCKET, "{fault}")
}

fn width_bucket(call: &Call, args: &[Datum]) -> Result<Datum> {
    let value = operand(call, &args[0])?;
    let start = operand(call, &args[1])?;
    let end = operand(call, &args[2])?;
    let count = args[3].int()?;
    let direction = numeric::compare(start, end);
    let has_nan = [value, start, end].into_iter().any(numeric::is_nan);
    let are_finite = numeric::scale(start).and(numeric::scale(end)).is_some();
    check_buckets(count, has_nan, are_finite, direction)?;
    if numeric::compare(value, start) == direction {
        return Ok(Datum::Int(0));
    }
    if numeric::compare(value, end) != direction {
        return integer::fit(Some(count + 1), &Type::Int4);
    }
    let scaled = numeric::multiply(&numeric::subtract(value, start)?, &numeric::from_int(count))?;
    let before = numeric::divide_whole(&scaled, &numeric::subtract(end, start)?)?;
    Ok(before.as_int().map(|before| before + 1).into())
}

/// Gives how a value compares with the series' end once it is past it.
fn direction(step: Ordering) -> Result<Ordering> {
    if step.is_eq() {
        fail!(INVALID_PARAMETER_VALUE, "step size cannot equal zero");
    }
    Ok(step)
}

fn integer_series(_: &Call, args: &[Datum], emit: Emit) -> Result<()> {
    let step = args.get(2).map_or(Ok(1), Datum::int)?;
    let past = direction(step.cmp(&0))?;
    let end = args[1].int()?;
    std::iter::successors(Some(args[0].int()?), |value| value.checked_add(step))
        .take_while(|value| value.cmp(&end) != past)
        .try_for_each(|value| emit(&[value.into()]))
}

fn numeric_series(call: &Call, args: &[Datum], emit: Emit) -> Result<()> {
    if args
        .iter()
        .any(|argument| matches!(argument, Datum::Numeric(Numeric::Special(_))))
    {
        fail!(
            INVALID_PARAMETER_VALUE,
            "the start, stop and step of a series cannot be NaN or infinite"
        );
    }
    let one = numeric::from_int(1);
    let step = args.get(2).map_or(Ok(&one), Datum::numeric)?;
    let past = direction(numeric::sign(step))?;
    let mut value = args[0].numeric()?.clone();
    while numeric::compare(&value, args[1].numeric()?) != past {
        afford_digits(call, value.weight())?;
        emit(&[value.clone().into()])?;
        value = numeric::add(&value, step)?;
    }
    Ok(())
}
