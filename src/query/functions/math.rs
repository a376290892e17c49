//! `math::` functions and constants.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::f64::consts;

use rust_decimal::{Decimal, MathematicalOps, RoundingStrategy};

use super::{Args, Function, Sum, ok, pure};
use crate::error::Result;
use crate::query::operators;
use crate::query::syntax::Operator::{self, Add, Divide, Multiply, Power, Subtract};
use crate::value::Value::{self, Float};
use crate::value::postgres::{Numeric, nearest_real};

pub const CONSTANTS: &[(&str, Value)] = &[
    ("math::e", Float(consts::E)),
    ("math::frac_1_pi", Float(consts::FRAC_1_PI)),
    ("math::frac_1_sqrt_2", Float(consts::FRAC_1_SQRT_2)),
    ("math::frac_2_pi", Float(consts::FRAC_2_PI)),
    ("math::frac_2_sqrt_pi", Float(consts::FRAC_2_SQRT_PI)),
    ("math::frac_pi_2", Float(consts::FRAC_PI_2)),
    ("math::frac_pi_3", Float(consts::FRAC_PI_3)),
    ("math::frac_pi_4", Float(consts::FRAC_PI_4)),
    ("math::frac_pi_6", Float(consts::FRAC_PI_6)),
    ("math::frac_pi_8", Float(consts::FRAC_PI_8)),
    ("math::inf", Float(f64::INFINITY)),
    ("math::infinity", Float(f64::INFINITY)),
    ("math::ln_10", Float(consts::LN_10)),
    ("math::ln_2", Float(consts::LN_2)),
    ("math::log10_2", Float(consts::LOG10_2)),
    ("math::log10_e", Float(consts::LOG10_E)),
    ("math::log2_10", Float(consts::LOG2_10)),
    ("math::log2_e", Float(consts::LOG2_E)),
    ("math::neg_inf", Float(f64::NEG_INFINITY)),
    ("math::neg_infinity", Float(f64::NEG_INFINITY)),
    ("math::pi", Float(consts::PI)),
    ("math::sqrt_2", Float(consts::SQRT_2)),
    ("math::tau", Float(consts::TAU)),
];

pub const FUNCTIONS: &[Function] = &[
    pure("math::abs", 1..=1, |args| {
        same_kind(args, i64::checked_abs, f64::abs, Decimal::abs, Numeric::abs)
    }),
    pure("math::acos", 1..=1, |args| ok(args.float(0)?.acos())),
    pure(
        "math::acot",
        1..=1,
        |args| ok(consts::FRAC_PI_2 - args.float(0)?.atan()),
    ),
    pure("math::asin", 1..=1, |args| ok(args.float(0)?.asin())),
    pure("math::atan", 1..=1, |args| ok(args.float(0)?.atan())),
    pure("math::ceil", 1..=1, |args| {
        same_kind(args, Some, f64::ceil, Decimal::ceil, Numeric::ceil)
    }),
    pure("math::clamp", 3..=3, clamp),
    pure("math::cos", 1..=1, |args| ok(args.float(0)?.cos())),
    pure("math::cot", 1..=1, |args| ok(args.float(0)?.tan().recip())),
    pure("math::deg2rad", 1..=1, |args| ok(args.float(0)?.to_radians())),
    pure("math::fixed", 2..=2, fixed),
    pure("math::floor", 1..=1, |args| {
        same_kind(args, Some, f64::floor, Decimal::floor, Numeric::floor)
    }),
    pure("math::lerp", 3..=3, |args| {
        let from = args.float(0)?;
        let to = args.float(1)?;
        ok(from + (to - from) * args.float(2)?)
    }),
    pure("math::lerpangle", 3..=3, |args| {
        let from = args.float(0)?;
        let turn = (args.float(1)? - from).rem_euclid(360.0);
        ok(from + (if turn > 180.0 { turn - 360.0 } else { turn }) * args.float(2)?)
    }),
    pure("math::ln", 1..=1, |args| ok(args.float(0)?.ln())),
    pure("math::log", 2..=2, |args| ok(args.float(0)?.log(args.float(1)?))),
    pure("math::log10", 1..=1, |args| ok(args.float(0)?.log10())),
    pure("math::log2", 1..=1, |args| ok(args.float(0)?.log2())),
    pure("math::pow", 2..=2, |args| {
        compute(args, args.number(0)?, Power, args.number(1)?)
    }),
    pure("math::rad2deg", 1..=1, |args| ok(args.float(0)?.to_degrees())),
    pure("math::round", 1..=1, |args| {
        same_kind(args, Some, f64::round, Decimal::round, |n| n.round(0))
    }),
    pure("math::sign", 1..=1, |args| {
        same_kind(
            args,
            |n| Some(n.signum()),
            f64::signum,
            |n| (n.cmp(&Decimal::ZERO) as i8).into(),
            Numeric::sign,
        )
    }),
    pure("math::sin", 1..=1, |args| ok(args.float(0)?.sin())),
    pure("math::sqrt", 1..=1, |args| match args.number(0)? {
        Value::Decimal(n) | Value::Numeric(Numeric::Short(n)) if let Some(root) = n.sqrt() => ok(root),
        _ => ok(args.float(0)?.sqrt()),
    }),
    pure("math::tan", 1..=1, |args| ok(args.float(0)?.tan())),
    // Of an array of numbers.
    pure("math::bottom", 2..=2, |args| {
        Ok(least(numbers(args)?.iter(), args.count(1, 1)?).cloned().collect())
    }),
    pure("math::interquartile", 1..=1, |args| {
        quartiles(args).map(|[low, _, high]| (high - low).into())
    }),
    pure("math::max", 1..=1, |args| {
        ok(ordered(args)?.iter().max().cloned().unwrap_or(Float(f64::NEG_INFINITY)))
    }),
    pure("math::mean", 1..=1, |args| Sum::from_iter(summable(args)?).mean()),
    pure("math::median", 1..=1, |args| {
        let sorted = sorted(args)?;
        ok((!sorted.is_empty()).then(|| percentile(&sorted, 50.0)))
    }),
    pure("math::midhinge", 1..=1, |args| {
        quartiles(args).map(|[low, _, high]| ((low + high) / 2.0).into())
    }),
    pure("math::min", 1..=1, |args| {
        ok(ordered(args)?.iter().min().cloned().unwrap_or(Float(f64::INFINITY)))
    }),
    pure("math::mode", 1..=1, |args| {
        let sorted = sorted(args)?;
        ok(sorted
            .chunk_by(Value::eq)
            .max_by_key(|run| run.len())
            .map_or(Float(f64::NAN), |run| run[0].clone()))
    }),
    pure("math::nearestrank", 2..=2, |args| {
        let sorted = sorted(args)?;
        let percent = args.float(1)?;
        if !(0.0..=100.0).contains(&percent) {
            return ok(Float(f64::NAN));
        }
        let rank = (percent / 100.0 * sorted.len() as f64) as usize;
        let nearest = sorted.get(rank).or(sorted.last());
        ok(nearest.cloned().unwrap_or(Float(f64::NAN)))
    }),
    pure("math::percentile", 2..=2, |args| {
        ok(percentile(&sorted(args)?, args.float(1)?))
    }),
    pure("math::product", 1..=1, |args| {
        numbers(args)?
            .iter()
            .try_fold(Value::Int(1), |product, n| compute(args, &product, Multiply, n))
    }),
    pure("math::spread", 1..=1, |args| {
        match numbers(args)?.iter().max().zip(numbers(args)?.iter().min()) {
            Some((most, least)) => compute(args, most, Subtract, least),
            None => ok(f64::NAN),
        }
    }),
    pure("math::stddev", 1..=1, |args| {
        ok(variance(args)?.as_f64().map(f64::sqrt))
    }),
    pure("math::sum", 1..=1, |args| Sum::from_iter(summable(args)?).total()),
    pure("math::top", 2..=2, |args| {
        Ok(least(numbers(args)?.iter().map(Reverse), args.count(1, 1)?)
            .map(|n| n.0.clone())
            .collect())
    }),
    pure("math::trimean", 1..=1, |args| {
        quartiles(args).map(|[low, middle, high]| ((low + 2.0 * middle + high) / 4.0).into())
    }),
    pure("math::variance", 1..=1, variance),
];

fn compute(args: &Args, left: &Value, operator: Operator, right: &Value) -> Result<Value> {
    operators::apply(operator, left, right, args.scope.budget())
}

fn same_kind(
    args: &Args,
    int: fn(i64) -> Option<i64>,
    float: fn(f64) -> f64,
    decimal: fn(&Decimal) -> Decimal,
    numeric: fn(&Numeric) -> Numeric,
) -> Result<Value> {
    match &args[0] {
        Value::Int(n) => args.in_range(int(*n)),
        Value::Real(n) => ok(nearest_real(float((*n).into()))),
        Value::Decimal(n) => ok(decimal(n)),
        Value::Numeric(n) => ok(numeric(n)),
        _ => ok(float(args.float(0)?)),
    }
}

fn clamp(args: &Args) -> Result<Value> {
    let number = args.number(0)?;
    let least = args.number(1)?;
    let most = args.number(2)?;
    if least > most {
        return Err(args.wants(2, "no less than the lower bound"));
    }
    let clamped = number.clamp(least, most);
    match args.values {
        [Value::Int(_), Value::Int(_), Value::Int(_)] | [Value::Decimal(_), Value::Decimal(_), Value::Decimal(_)] => {
            ok(clamped.clone())
        }
        [Value::Numeric(_), ..] => ok(clamped.as_numeric()),
        _ => ok(clamped.as_f64()),
    }
}

fn fixed(args: &Args) -> Result<Value> {
    // No float has a digit past this place.
    let number = args.number(0)?;
    let places = args.count(1, 1)?.min(1100);
    match number {
        Value::Real(n) => ok(format!("{n:.places$}").parse().unwrap_or(f64::from(*n))),
        Float(n) => ok(format!("{n:.places$}").parse().unwrap_or(*n)),
        Value::Decimal(n) => ok(n.round_dp_with_strategy(places as u32, RoundingStrategy::MidpointNearestEven)),
        Value::Numeric(n) => ok(n.round(places as u16)),
        _ => ok(number.clone()),
    }
}

fn numbers<'a>(args: &'a Args) -> Result<&'a [Value]> {
    args.array_of(0, "numbers", Value::is_number)
}

/// Numbers, or a mirror's labels, intervals and the like.
fn ordered<'a>(args: &'a Args) -> Result<&'a [Value]> {
    args.array_of(0, "numbers", |item| item.is_number() || item.as_typed().is_some())
}

fn summable<'a>(args: &'a Args) -> Result<&'a [Value]> {
    args.array_of(0, "numbers", Sum::takes)
}

/// The `count` least items, in a heap's order, which is the one that SurrealDB gives.
fn least<T: Ord>(items: impl Iterator<Item = T>, count: usize) -> impl Iterator<Item = T> {
    let mut heap = BinaryHeap::new();
    for item in items {
        heap.push(item);
        if heap.len() > count {
            heap.pop();
        }
    }
    heap.into_iter()
}

fn sorted(args: &Args) -> Result<Vec<Value>> {
    let mut numbers = numbers(args)?.to_vec();
    numbers.sort();
    Ok(numbers)
}

/// Interpolates between the two nearest numbers. NaN if there are none, or the percentage is not one.
fn percentile(sorted: &[Value], percent: f64) -> f64 {
    if sorted.is_empty() || !(0.0..=100.0).contains(&percent) {
        return f64::NAN;
    }
    let rank = percent / 100.0 * (sorted.len() - 1) as f64;
    let [below, above] = [rank.floor(), rank.ceil()].map(|at| sorted[at as usize].as_f64().unwrap_or(f64::NAN));
    if below == above {
        below
    } else {
        below + (above - below) * rank.fract()
    }
}

fn quartiles(args: &Args) -> Result<[f64; 3]> {
    sorted(args).map(|sorted| [25.0, 50.0, 75.0].map(|percent| percentile(&sorted, percent)))
}

/// The variance of a sample.
fn variance(args: &Args) -> Result<Value> {
    let numbers = numbers(args)?;
    if numbers.len() < 2 {
        return ok(if numbers.is_empty() { f64::NAN } else { 0.0 });
    }
    let mean = Sum::from_iter(numbers).mean()?;
    let mut squares = Value::Int(0);
    for number in numbers {
        let distance = compute(args, number, Subtract, &mean)?;
        squares = compute(args, &squares, Add, &compute(args, &distance, Multiply, &distance)?)?;
    }
    compute(args, &squares, Divide, &(numbers.len() - 1).into())
}
