//! `duration::` functions and constants.

use std::time::Duration;

use super::{Args, Function, pure};
use crate::error::Result;
use crate::value::Value;
use crate::value::time::{DAY, HOUR, MICROSECOND, MILLISECOND, MINUTE, SECOND, WEEK, YEAR, duration_from_nanos};

pub const CONSTANTS: &[(&str, Value)] = &[("duration::max", Value::Duration(Duration::MAX))];

pub const FUNCTIONS: &[Function] = &[
    pure("duration::years", 1..=1, |args| whole(args, YEAR)),
    pure("duration::weeks", 1..=1, |args| whole(args, WEEK)),
    pure("duration::days", 1..=1, |args| whole(args, DAY)),
    pure("duration::hours", 1..=1, |args| whole(args, HOUR)),
    pure("duration::mins", 1..=1, |args| whole(args, MINUTE)),
    pure("duration::secs", 1..=1, |args| whole(args, SECOND)),
    pure("duration::millis", 1..=1, |args| whole(args, MILLISECOND)),
    pure("duration::micros", 1..=1, |args| whole(args, MICROSECOND)),
    pure("duration::nanos", 1..=1, |args| whole(args, 1)),
    pure("duration::from_weeks", 1..=1, |args| from(args, WEEK)),
    pure("duration::from_days", 1..=1, |args| from(args, DAY)),
    pure("duration::from_hours", 1..=1, |args| from(args, HOUR)),
    pure("duration::from_mins", 1..=1, |args| from(args, MINUTE)),
    pure("duration::from_secs", 1..=1, |args| from(args, SECOND)),
    pure("duration::from_millis", 1..=1, |args| from(args, MILLISECOND)),
    pure("duration::from_micros", 1..=1, |args| from(args, MICROSECOND)),
    pure("duration::from_nanos", 1..=1, |args| from(args, 1)),
];

fn whole(args: &Args, unit: u128) -> Result<Value> {
    args.in_range(i64::try_from(args.duration(0)?.as_nanos() / unit).ok())
}

fn from(args: &Args, unit: u128) -> Result<Value> {
    args.in_range(duration_from_nanos(args.count(0, 0)? as u128 * unit))
}
