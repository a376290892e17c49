//! The aggregates, each as a function of all of a group's rows.

mod ordered_set;
mod running_sum;
mod statistics;

use std::cmp::Ordering;

use super::{Call, Registry, arrays};
use crate::error::Result;
use crate::sql::error::{ARRAY_SUBSCRIPT_ERROR, NULL_VALUE_NOT_ALLOWED, fail};
use crate::sql::scalar::{Datum, Type};

pub use running_sum::RunningSum;

/// The types that have `min` and `max`.
const ORDERED: &str = "int2 int4 int8 oid numeric float4 float8 money text bpchar citext bytea inet \
    date time timetz timestamp timestamptz interval anyenum anyarray record";

pub fn register(registry: &mut Registry) {
    ordered_set::register(registry);
    statistics::register(registry);
    for signature in ["count() -> int8", "count(any) -> int8"] {
        registry
            .aggregate(signature, |_, rows| Ok(rows.len().into()))
            .cannot_fail();
    }
    for name in ORDERED.split_whitespace() {
        registry.aggregate(&format!("min({name}) -> {name}"), min).cannot_fail();
        registry.aggregate(&format!("max({name}) -> {name}"), max).cannot_fail();
    }
    registry.aggregate("bool_and(bool) -> bool", min).cannot_fail();
    registry.aggregate("every(bool) -> bool", min).cannot_fail();
    registry.aggregate("bool_or(bool) -> bool", max).cannot_fail();
    for name in ["int2", "int4", "int8"] {
        registry.aggregate(&format!("bit_and({name}) -> {name}"), |call, rows| {
            fold(call, rows, |a, b| Ok((a.int()? & b.int()?).into()))
        });
        registry.aggregate(&format!("bit_or({name}) -> {name}"), |call, rows| {
            fold(call, rows, |a, b| Ok((a.int()? | b.int()?).into()))
        });
        registry.aggregate(&format!("bit_xor({name}) -> {name}"), |call, rows| {
            fold(call, rows, |a, b| Ok((a.int()? ^ b.int()?).into()))
        });
    }
    registry
        .aggregate("any_value(anyelement) -> anyelement", any_value)
        .cannot_fail();
    registry
        .aggregate("string_agg(value text, delimiter text) -> text", string_agg)
        .cannot_fail();
    registry
        .aggregate("string_agg(value bytea, delimiter bytea) -> bytea", string_agg)
        .cannot_fail();
    registry
        .aggregate("array_agg(anynonarray) -> anyarray", array_of_values)
        .takes_nulls()
        .cannot_fail();
    registry
        .aggregate("array_agg(anyarray) -> anyarray", array_of_arrays)
        .takes_nulls();
}

/// Starts with the first row's value, and combines each further one with it. With no rows, it is NULL.
pub(super) fn fold(call: &Call, rows: &[&[Datum]], combine: impl Fn(Datum, &Datum) -> Result<Datum>) -> Result<Datum> {
    let Some((first, rest)) = rows.split_first() else {
        return Ok(Datum::Null);
    };
    rest.iter().try_fold(first[0].clone(), |so_far, row| {
        call.budget.step()?;
        combine(so_far, &row[0])
    })
}

fn min(call: &Call, rows: &[&[Datum]]) -> Result<Datum> {
    extreme(call, rows, Ordering::Less)
}

fn max(call: &Call, rows: &[&[Datum]]) -> Result<Datum> {
    extreme(call, rows, Ordering::Greater)
}

/// Among equal values, it gives the first.
fn extreme(call: &Call, rows: &[&[Datum]], wanted: Ordering) -> Result<Datum> {
    fold(call, rows, |best, next| {
        let is_better = call.types[0].compare(next, &best, call.collation)? == wanted;
        Ok(if is_better { next.clone() } else { best })
    })
}

fn any_value(_: &Call, rows: &[&[Datum]]) -> Result<Datum> {
    Ok(rows.first().map(|row| row[0].clone()).into())
}

fn string_agg(call: &Call, rows: &[&[Datum]]) -> Result<Datum> {
    if rows.is_empty() {
        return Ok(Datum::Null);
    }
    let mut joined = Vec::new();
    // Each row's delimiter goes before its value, and the first row's is left out.
    for part in rows.iter().flat_map(|row| [&row[1], &row[0]]).skip(1) {
        if !part.is_null() {
            call.budget.step()?;
            joined.extend(super::bytes_of(part)?);
            call.budget.limits.check_size(joined.len())?;
        }
    }
    Ok(match call.result {
        Type::Bytea => joined.into(),
        _ => String::from_utf8_lossy(&joined).as_ref().into(),
    })
}

fn values(call: &Call, rows: &[&[Datum]]) -> Result<Vec<Datum>> {
    call.make_room(rows.iter().map(|row| row[0].weight()).sum())?;
    Ok(rows.iter().map(|row| row[0].clone()).collect())
}

fn array_of_values(call: &Call, rows: &[&[Datum]]) -> Result<Datum> {
    if rows.is_empty() {
        return Ok(Datum::Null);
    }
    Ok(Datum::list(values(call, rows)?))
}

fn array_of_arrays(call: &Call, rows: &[&[Datum]]) -> Result<Datum> {
    if rows.is_empty() {
        return Ok(Datum::Null);
    }
    for row in rows {
        if row[0].is_null() {
            fail!(NULL_VALUE_NOT_ALLOWED, "cannot accumulate null arrays");
        }
        let dimensions = &row[0].array()?.dimensions;
        if dimensions.is_empty() {
            fail!(ARRAY_SUBSCRIPT_ERROR, "cannot accumulate empty arrays");
        }
        if *dimensions != rows[0][0].array()?.dimensions {
            fail!(
                ARRAY_SUBSCRIPT_ERROR,
                "cannot accumulate arrays of different dimensionality"
            );
        }
    }
    arrays::stack(&values(call, rows)?)
}
