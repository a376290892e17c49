//! The arithmetic operators of integers, floats, `numeric` and `money`, and the bit operators of integers.

use super::registry::ScalarBody;
use super::{Call, Registry};
use crate::error::Result;
use crate::sql::scalar::numeric::{self, division_by_zero};
use crate::sql::scalar::{Datum, Type, float, integer};
use crate::value::postgres::Numeric;

/// From the narrowest to the widest.
const INTEGERS: [&str; 3] = ["int2", "int4", "int8"];
const FLOATS: [&str; 2] = ["float4", "float8"];

pub fn register(registry: &mut Registry) {
    register_integers(registry);
    register_floats(registry);
    register_numeric(registry);
    register_money(registry);
    for name in INTEGERS.iter().chain(&FLOATS).chain(&["numeric"]) {
        registry.total(&format!("+({name}) -> {name}"), |_, args| Ok(args[0].clone()));
        let can_overflow = INTEGERS.contains(name);
        registry.scalar(&format!("-({name}) -> {name}"), negate).can_fail = can_overflow;
        registry.scalar(&format!("@({name}) -> {name}"), abs).can_fail = can_overflow;
        registry.scalar(&format!("abs({name}) -> {name}"), abs).can_fail = can_overflow;
    }
}

/// Adds an operator for each pair of these types. Its result has the wider one.
fn register_pairs(registry: &mut Registry, symbol: &str, types: &[&str], body: ScalarBody) {
    for (left_rank, left) in types.iter().enumerate() {
        for (right_rank, right) in types.iter().enumerate() {
            let result = types[left_rank.max(right_rank)];
            registry.scalar(&format!("{symbol}({left}, {right}) -> {result}"), body);
        }
    }
}

fn negate(call: &Call, args: &[Datum]) -> Result<Datum> {
    match &args[0] {
        Datum::Float(number) => Ok((-number).into()),
        Datum::Numeric(number) => Ok(numeric::negate(number).into()),
        whole => integer::fit(whole.int()?.checked_neg(), call.result),
    }
}

fn abs(call: &Call, args: &[Datum]) -> Result<Datum> {
    match &args[0] {
        Datum::Float(number) => Ok(number.abs().into()),
        Datum::Numeric(number) => Ok(numeric::abs(number).into()),
        whole => integer::fit(whole.int()?.checked_abs(), call.result),
    }
}

fn register_integers(registry: &mut Registry) {
    register_pairs(registry, "+", &INTEGERS, add_integers);
    register_pairs(registry, "-", &INTEGERS, subtract_integers);
    register_pairs(registry, "*", &INTEGERS, multiply_integers);
    register_pairs(registry, "/", &INTEGERS, divide_integers);
    for name in INTEGERS {
        let pair = format!("({name}, {name}) -> {name}");
        registry.scalar(&format!("%{pair}"), integer_remainder);
        registry.scalar(&format!("mod{pair}"), integer_remainder);
        registry.total(&format!("&{pair}"), |_, args| {
            Ok((args[0].int()? & args[1].int()?).into())
        });
        registry.total(&format!("|{pair}"), |_, args| {
            Ok((args[0].int()? | args[1].int()?).into())
        });
        registry.total(&format!("#{pair}"), |_, args| {
            Ok((args[0].int()? ^ args[1].int()?).into())
        });
        registry.total(&format!("~({name}) -> {name}"), |_, args| Ok((!args[0].int()?).into()));
        registry.total(&format!("<<({name}, int4) -> {name}"), |call, args| {
            Ok(integer::wrap(args[0].int()? << shift(call, args)?, call.result).into())
        });
        registry.total(&format!(">>({name}, int4) -> {name}"), |call, args| {
            Ok((args[0].int()? >> shift(call, args)?).into())
        });
    }
}

/// The processor takes only the lowest bits of the count, and shifts an `int2` as an `int4`.
fn shift(call: &Call, args: &[Datum]) -> Result<i64> {
    Ok(args[1].int()? & if *call.result == Type::Int8 { 63 } else { 31 })
}

fn add_integers(call: &Call, args: &[Datum]) -> Result<Datum> {
    integer::fit(args[0].int()?.checked_add(args[1].int()?), call.result)
}

fn subtract_integers(call: &Call, args: &[Datum]) -> Result<Datum> {
    integer::fit(args[0].int()?.checked_sub(args[1].int()?), call.result)
}

fn multiply_integers(call: &Call, args: &[Datum]) -> Result<Datum> {
    integer::fit(args[0].int()?.checked_mul(args[1].int()?), call.result)
}

fn divide_integers(call: &Call, args: &[Datum]) -> Result<Datum> {
    match args[1].int()? {
        0 => Err(division_by_zero()),
        divisor => integer::fit(args[0].int()?.checked_div(divisor), call.result),
    }
}

fn integer_remainder(_: &Call, args: &[Datum]) -> Result<Datum> {
    match args[1].int()? {
        0 => Err(division_by_zero()),
        divisor => Ok(args[0].int()?.wrapping_rem(divisor).into()),
    }
}

fn register_floats(registry: &mut Registry) {
    register_pairs(registry, "+", &FLOATS, |call, args| {
        add_floats(args[0].float()?, args[1].float()?, call.result)
    });
    register_pairs(registry, "-", &FLOATS, |call, args| {
        add_floats(args[0].float()?, -args[1].float()?, call.result)
    });
    register_pairs(registry, "*", &FLOATS, |call, args| {
        Ok(multiply_floats(args[0].float()?, args[1].float()?, call.result)?.into())
    });
    register_pairs(registry, "/", &FLOATS, |call, args| {
        Ok(divide_floats(args[0].float()?, args[1].float()?, call.result)?.into())
    });
}

pub fn add_floats(a: f64, b: f64, result: &Type) -> Result<Datum> {
    Ok(float::fit(a + b, result, a.is_infinite() || b.is_infinite(), true)?.into())
}

pub fn multiply_floats(a: f64, b: f64, result: &Type) -> Result<f64> {
    float::fit(a * b, result, a.is_infinite() || b.is_infinite(), a == 0.0 || b == 0.0)
}

pub fn divide_floats(a: f64, b: f64, result: &Type) -> Result<f64> {
    if b == 0.0 && !a.is_nan() {
        return Err(division_by_zero());
    }
    float::fit(a / b, result, a.is_infinite(), a == 0.0 || b.is_infinite())
}

fn register_numeric(registry: &mut Registry) {
    let pair = "(numeric, numeric) -> numeric";
    registry.scalar(&format!("+{pair}"), |call, args| on_numerics(call, args, numeric::add));
    registry.scalar(&format!("-{pair}"), |call, args| {
        on_numerics(call, args, numeric::subtract)
    });
    registry.scalar(&format!("*{pair}"), |call, args| {
        on_numerics(call, args, numeric::multiply)
    });
    registry.scalar(&format!("/{pair}"), |call, args| {
        on_numerics(call, args, numeric::divide)
    });
    registry.scalar(&format!("%{pair}"), |call, args| {
        on_numerics(call, args, numeric::remainder)
    });
    registry.scalar(&format!("mod{pair}"), |call, args| {
        on_numerics(call, args, numeric::remainder)
    });
    registry.scalar(&format!("div{pair}"), |call, args| {
        on_numerics(call, args, numeric::divide_whole)
    });
}

fn on_numerics(call: &Call, args: &[Datum], operation: fn(&Numeric, &Numeric) -> Result<Numeric>) -> Result<Datum> {
    let a = args[0].numeric()?;
    let b = args[1].numeric()?;
    afford_digits(call, a.weight() + b.weight())?;
    Ok(operation(a, b)?.into())
}

/// Work on long numbers takes up to quadratic time.
pub fn afford_digits(call: &Call, weight: usize) -> Result<()> {
    if weight == 0 {
        return Ok(());
    }
    call.budget.afford(weight * 16 + weight * weight / 2048)
}

fn register_money(registry: &mut Registry) {
    registry.scalar("+(money, money) -> money", add_integers);
    registry.scalar("-(money, money) -> money", subtract_integers);
    registry.scalar("/(money, money) -> float8", |call, args| {
        Ok(divide_floats(args[0].int()? as f64, args[1].int()? as f64, call.result)?.into())
    });
    for name in INTEGERS {
        registry.scalar(&format!("*(money, {name}) -> money"), multiply_integers);
        registry.scalar(&format!("*({name}, money) -> money"), multiply_integers);
        registry.scalar(&format!("/(money, {name}) -> money"), divide_integers);
    }
    for name in FLOATS {
        registry.scalar(&format!("*(money, {name}) -> money"), |_, args| {
            cents(multiply_floats(args[0].int()? as f64, args[1].float()?, &Type::Float8)?)
        });
        registry.scalar(&format!("*({name}, money) -> money"), |_, args| {
            cents(multiply_floats(args[1].int()? as f64, args[0].float()?, &Type::Float8)?)
        });
        registry.scalar(&format!("/(money, {name}) -> money"), |_, args| {
            cents(divide_floats(args[0].int()? as f64, args[1].float()?, &Type::Float8)?)
        });
    }
}

fn cents(amount: f64) -> Result<Datum> {
    integer::fit(float::to_int(amount), &Type::Money)
}
