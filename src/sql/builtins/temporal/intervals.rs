//! Arithmetic among intervals.

use super::INFINITE_INTERVALS;
use crate::error::Result;
use crate::sql::builtins::{Call, Registry};
use crate::sql::scalar::temporal::calendar::DAY;
use crate::sql::scalar::temporal::out_of_range;
use crate::sql::scalar::{Datum, Interval, numeric};
use crate::value::postgres::scale_interval;

const MICROS_PER_DAY: i128 = DAY as i128;

pub fn register(registry: &mut Registry) {
    registry.scalar("-(interval) -> interval", |_, args| {
        Ok(args[0].interval()?.negated()?.into())
    });
    registry.scalar("+(interval, interval) -> interval", |_, args| {
        Ok(add(args[0].interval()?, args[1].interval()?, 1)?.into())
    });
    registry.scalar("-(interval, interval) -> interval", |_, args| {
        Ok(add(args[0].interval()?, args[1].interval()?, -1)?.into())
    });
    for operands in ["interval, float8", "float8, interval"] {
        let times = registry.scalar(&format!("*({operands}) -> interval"), |_, args| {
            Ok(product(args)?.into())
        });
        times.before_version(INFINITE_INTERVALS, |_, args| match product(args)? {
            interval if interval.is_infinite() => Err(out_of_range("interval")),
            interval => Ok(interval.into()),
        });
    }
    registry.scalar("/(interval, float8) -> interval", |_, args| {
        Ok(divide(args[0].interval()?, args[1].float()?)?.into())
    });
    registry.scalar("justify_hours(interval) -> interval", |_, args| {
        if_finite(&args[0], justify_hours)
    });
    registry.scalar("justify_days(interval) -> interval", |_, args| {
        if_finite(&args[0], justify_days)
    });
    registry.scalar("justify_interval(interval) -> interval", |_, args| {
        if_finite(&args[0], justify)
    });
    registry.total("isfinite(interval) -> bool", |_, args| {
        Ok((!args[0].interval()?.is_infinite()).into())
    });
    registry.aggregate("sum(interval) -> interval", sum);
    registry.aggregate("avg(interval) -> interval", |call, rows| match sum(call, rows)? {
        Datum::Interval(total) => Ok(divide(total, rows.len() as f64)?.into()),
        null => Ok(null),
    });
}

fn sum(call: &Call, rows: &[&[Datum]]) -> Result<Datum> {
    let mut total = None;
    for row in rows {
        call.budget.step()?;
        total = Some(add(total.unwrap_or_default(), row[0].interval()?, 1)?);
    }
    Ok(total.into())
}

/// The sign is 1 to add, and -1 to subtract.
fn add(left: Interval, right: Interval, sign: i128) -> Result<Interval> {
    if right.is_infinite() {
        let infinity = Interval::infinity(right.length() * sign < 0);
        if left.is_infinite() && left != infinity {
            return Err(out_of_range("interval"));
        }
        return Ok(infinity);
    }
    if left.is_infinite() {
        return Ok(left);
    }
    let (months, days, micros) = left.fields();
    let (more_months, more_days, more_micros) = right.fields();
    Interval::checked(
        months + sign * more_months,
        days + sign * more_days,
        micros + sign * more_micros,
    )
}

fn product(args: &[Datum]) -> Result<Interval> {
    let (interval, factor) = match args[0] {
        Datum::Float(factor) => (args[1].interval()?, factor),
        _ => (args[0].interval()?, args[1].float()?),
    };
    if interval.is_infinite() || factor.is_infinite() {
        return infinity_of_sign(interval.length().signum() as f64 * factor);
    }
    scale(interval, |field| field * factor)
}

/// The interval that lies this share of the way from the first to the second.
pub fn interpolate_intervals(first: Interval, second: Interval, share: f64) -> Result<Interval> {
    let difference = add(second, first, -1)?;
    add(product(&[difference.into(), share.into()])?, first, 1)
}

fn divide(interval: Interval, divisor: f64) -> Result<Interval> {
    if divisor == 0.0 {
        return Err(numeric::division_by_zero());
    }
    if interval.is_infinite() {
        return infinity_of_sign(interval.length().signum() as f64 / divisor);
    }
    scale(interval, |field| field / divisor)
}

fn infinity_of_sign(sign: f64) -> Result<Interval> {
    if sign == 0.0 || sign.is_nan() {
        return Err(out_of_range("interval"));
    }
    Ok(Interval::infinity(sign < 0.0))
}

fn scale(interval: Interval, scaled: impl Fn(f64) -> f64) -> Result<Interval> {
    let fields = [interval.months.into(), interval.days.into(), interval.micros as f64];
    let [months, days, micros] = scale_interval(fields, scaled).ok_or_else(|| out_of_range("interval"))?;
    Interval::checked(months as i64, days as i64, micros)
}

fn if_finite(argument: &Datum, change: fn(Interval) -> Result<Interval>) -> Result<Datum> {
    let interval = argument.interval()?;
    Ok(if interval.is_infinite() {
        interval
    } else {
        change(interval)?
    }
    .into())
}

pub fn justify_hours(interval: Interval) -> Result<Interval> {
    let (months, days, micros) = interval.fields();
    let total = days * MICROS_PER_DAY + micros;
    Interval::checked(months, total / MICROS_PER_DAY, total % MICROS_PER_DAY)
}

fn justify_days(interval: Interval) -> Result<Interval> {
    let (months, days, micros) = interval.fields();
    let total = months * 30 + days;
    Interval::checked(total / 30, total % 30, micros)
}

fn justify(interval: Interval) -> Result<Interval> {
    let days = interval.length() / MICROS_PER_DAY;
    Interval::checked(days / 30, days % 30, interval.length() % MICROS_PER_DAY)
}
