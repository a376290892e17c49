//! The aggregates that are called with `WITHIN GROUP (ORDER BY value)`.
//!
//! Their rows come in that order. Each ends with its value, and a percentile's starts with the fraction.

use crate::error::Result;
use crate::sql::builtins::temporal::interpolate_intervals;
use crate::sql::builtins::{Call, Registry};
use crate::sql::error::{NUMERIC_VALUE_OUT_OF_RANGE, fail};
use crate::sql::scalar::Datum;

/// Finds the value at a fraction of the way through some values, of which there is at least one.
type Percentile = fn(&[&Datum], f64) -> Result<Datum>;

pub fn register(registry: &mut Registry) {
    for name in ["float8", "interval"] {
        registry.ordered_set(&format!("percentile_cont(float8, {name}) -> {name}"), |_, rows| {
            one_percentile(rows, continuous)
        });
        registry.ordered_set(
            &format!("percentile_cont(float8[], {name}) -> {name}[]"),
            |call, rows| many_percentiles(call, rows, continuous),
        );
    }
    registry.ordered_set("percentile_disc(float8, anyelement) -> anyelement", |_, rows| {
        one_percentile(rows, discrete)
    });
    registry.ordered_set("percentile_disc(float8[], anyelement) -> anyarray", |call, rows| {
        many_percentiles(call, rows, discrete)
    });
    registry.ordered_set("mode(anyelement) -> anyelement", mode);
}

/// Those that are not NULL.
fn values<'a>(rows: &[&'a [Datum]]) -> Vec<&'a Datum> {
    let all = rows.iter().filter_map(|row| row.last());
    all.filter(|value| !value.is_null()).collect()
}

fn one_percentile(rows: &[&[Datum]], percentile: Percentile) -> Result<Datum> {
    match rows.first() {
        Some(row) => at_fraction(&values(rows), &row[0], percentile),
        None => Ok(Datum::Null),
    }
}

fn many_percentiles(call: &Call, rows: &[&[Datum]], percentile: Percentile) -> Result<Datum> {
    let values = values(rows);
    if values.is_empty() || rows[0][0].is_null() {
        return Ok(Datum::Null);
    }
    let mut size = 0;
    let results = rows[0][0].array()?.map(|fraction| {
        let result = at_fraction(&values, fraction, percentile)?;
        size += result.weight();
        call.budget.limits.check_size(size)?;
        call.budget.step()?;
        Ok(result)
    })?;
    Ok(results.into())
}

fn at_fraction(values: &[&Datum], fraction: &Datum, percentile: Percentile) -> Result<Datum> {
    if fraction.is_null() {
        return Ok(Datum::Null);
    }
    let fraction = fraction.float()?;
    if !(0.0..=1.0).contains(&fraction) {
        fail!(
            NUMERIC_VALUE_OUT_OF_RANGE,
            "percentile value {fraction} is not between 0 and 1"
        );
    }
    if values.is_empty() {
        return Ok(Datum::Null);
    }
    percentile(values, fraction)
}

fn discrete(values: &[&Datum], fraction: f64) -> Result<Datum> {
    let count = (fraction * values.len() as f64).ceil() as usize;
    Ok(values[count.saturating_sub(1)].clone())
}

/// Between two values, it lies on the line from one to the other.
fn continuous(values: &[&Datum], fraction: f64) -> Result<Datum> {
    let place = fraction * (values.len() - 1) as f64;
    let first = values[place.floor() as usize];
    let second = values[place.ceil() as usize];
    let share = place.fract();
    if share == 0.0 {
        return Ok(first.clone());
    }
    if let Datum::Interval(_) = first {
        return Ok(interpolate_intervals(first.interval()?, second.interval()?, share)?.into());
    }
    let first = first.float()?;
    Ok((first + share * (second.float()? - first)).into())
}

/// The most frequent value, or the first of several such.
fn mode(call: &Call, rows: &[&[Datum]]) -> Result<Datum> {
    let values = values(rows);
    let mut longest: &[&Datum] = &[];
    let mut start = 0;
    for (place, value) in values.iter().enumerate() {
        call.budget.step()?;
        if call.types[0].compare(value, values[start], call.collation)?.is_ne() {
            start = place;
        }
        let run = &values[start..=place];
        if run.len() > longest.len() {
            longest = run;
        }
    }
    Ok(longest.first().map(|value| Datum::clone(value)).into())
}
