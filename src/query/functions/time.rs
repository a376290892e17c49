//! `time::` functions and constants. Everything is in UTC.

use jiff::Timestamp;
use jiff::civil::{DateTime, DateTimeWith};
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::{Offset, TimeZone};
use ulid::Ulid;

use super::Purity::Clock;
use super::{Args, Function, impure, ok, pure};
use crate::error::Result;
use crate::value::Value;
use crate::value::time::{DatetimeText, MICROSECOND, MILLISECOND, SECOND};

pub const CONSTANTS: &[(&str, Value)] = &[
    ("time::epoch", Value::Datetime(Timestamp::UNIX_EPOCH, None)),
    ("time::maximum", Value::Datetime(Timestamp::MAX, None)),
    ("time::minimum", Value::Datetime(Timestamp::MIN, None)),
];

/// These may be written without their argument: see [`super::implied_argument`].
pub const PARTS: &[Function] = &[
    pure("time::year", 1..=1, |args| part(args, DateTime::year)),
    pure("time::month", 1..=1, |args| part(args, DateTime::month)),
    pure("time::day", 1..=1, |args| part(args, DateTime::day)),
    pure("time::hour", 1..=1, |args| part(args, DateTime::hour)),
    pure("time::minute", 1..=1, |args| part(args, DateTime::minute)),
    pure("time::second", 1..=1, |args| part(args, DateTime::second)),
    pure("time::wday", 1..=1, |args| {
        part(args, |time| time.weekday().to_monday_one_offset())
    }),
    pure("time::week", 1..=1, |args| {
        part(args, |time| time.iso_week_date().week())
    }),
    pure("time::yday", 1..=1, |args| part(args, DateTime::day_of_year)),
    pure("time::is_leap_year", 1..=1, |args| ok(civil(args)?.in_leap_year())),
    pure("time::unix", 1..=1, |args| since_epoch(args, SECOND)),
    pure("time::millis", 1..=1, |args| since_epoch(args, MILLISECOND)),
    pure("time::micros", 1..=1, |args| since_epoch(args, MICROSECOND)),
    pure("time::nano", 1..=1, |args| since_epoch(args, 1)),
];

pub const FUNCTIONS: &[Function] = &[
    impure(Clock, "time::now", 0..=0, |args| ok(args.scope.source.now())),
    pure("time::timezone", 0..=0, |_| ok("+00:00")),
    pure("time::ceil", 2..=2, |args| rounded(args, |step| step - 1)),
    pure("time::floor", 2..=2, |args| rounded(args, |_| 0)),
    pure("time::round", 2..=2, |args| rounded(args, |step| step / 2)),
    pure("time::format", 2..=2, format),
    pure("time::group", 2..=2, group),
    pure("time::max", 1..=1, |args| ok(datetimes(args)?.iter().max().cloned())),
    pure("time::min", 1..=1, |args| ok(datetimes(args)?.iter().min().cloned())),
    pure("time::from_unix", 1..=1, |args| from_epoch(args, SECOND)),
    pure("time::from_secs", 1..=1, |args| from_epoch(args, SECOND)),
    pure("time::from_millis", 1..=1, |args| from_epoch(args, MILLISECOND)),
    pure("time::from_micros", 1..=1, |args| from_epoch(args, MICROSECOND)),
    pure("time::from_nanos", 1..=1, |args| from_epoch(args, 1)),
    pure("time::from_ulid", 1..=1, |args| {
        let ulid = Ulid::from_string(args.text(0)?).map_err(|_| args.wants(0, "a ULID"))?;
        args.in_range(Timestamp::from_millisecond(ulid.timestamp_ms() as i64).ok())
    }),
    pure("time::from_uuid", 1..=1, |args| match &args[0] {
        Value::Uuid(uuid, _) if let Some((seconds, nanos)) = uuid.get_timestamp().map(|time| time.to_unix()) => {
            args.in_range(Timestamp::from_nanosecond(i128::from(seconds) * SECOND as i128 + i128::from(nanos)).ok())
        }
        _ => Err(args.wants(0, "a uuid that holds a time (version 1, 6 or 7)")),
    }),
    pure("time::set_year", 2..=2, |args| set(args, DateTimeWith::year)),
    pure("time::set_month", 2..=2, |args| set(args, DateTimeWith::month)),
    pure("time::set_day", 2..=2, |args| set(args, DateTimeWith::day)),
    pure("time::set_hour", 2..=2, |args| set(args, DateTimeWith::hour)),
    pure("time::set_minute", 2..=2, |args| set(args, DateTimeWith::minute)),
    pure("time::set_second", 2..=2, |args| set(args, DateTimeWith::second)),
    pure("time::set_nanosecond", 2..=2, |args| {
        set(args, DateTimeWith::subsec_nanosecond)
    }),
];

fn civil(args: &Args) -> Result<DateTime> {
    args.datetime(0).map(|time| Offset::UTC.to_datetime(time))
}

fn part<T: Into<i64>>(args: &Args, read: fn(DateTime) -> T) -> Result<Value> {
    ok(read(civil(args)?).into())
}

fn since_epoch(args: &Args, unit: u128) -> Result<Value> {
    args.in_range(i64::try_from(args.datetime(0)?.as_nanosecond().div_euclid(unit as i128)).ok())
}

fn from_epoch(args: &Args, unit: u128) -> Result<Value> {
    args.in_range(Timestamp::from_nanosecond(i128::from(args.int(0)?) * unit as i128).ok())
}

fn datetimes<'a>(args: &'a Args) -> Result<&'a [Value]> {
    args.array_of(0, "datetimes", |item| item.as_nanos().is_some())
}

/// Rounds down to a multiple of the duration, after adding `lead` of it.
fn rounded(args: &Args, lead: fn(i128) -> i128) -> Result<Value> {
    let nanos = args.datetime(0)?.as_nanosecond();
    let step = (args.duration(1)?.as_nanos() as i128).max(1);
    args.in_range(Timestamp::from_nanosecond((nanos + lead(step)).div_euclid(step) * step).ok())
}

fn group(args: &Args) -> Result<Value> {
    const UNITS: [&str; 6] = ["year", "month", "day", "hour", "minute", "second"];
    let time = civil(args)?;
    let unit = args.text(1)?;
    let kept = UNITS.iter().position(|known| *known == unit);
    let kept = kept.ok_or_else(|| args.wants(1, format_args!("one of {}", UNITS.join(", "))))?;
    let mut parts = [time.month(), time.day(), time.hour(), time.minute(), time.second()];
    parts[kept..].copy_from_slice(&[1, 1, 0, 0, 0][kept..]);
    let [month, day, hour, minute, second] = parts;
    let start = DateTime::new(time.year(), month, day, hour, minute, second, 0);
    args.in_range(start.and_then(|start| Offset::UTC.to_timestamp(start)).ok())
}

fn set<T: TryFrom<i64>>(args: &Args, set: fn(DateTimeWith, T) -> DateTimeWith) -> Result<Value> {
    let time = civil(args)?;
    let changed = T::try_from(args.int(1)?)
        .ok()
        .and_then(|part| set(time.with(), part).build().ok());
    let changed = changed.and_then(|time| Offset::UTC.to_timestamp(time).ok());
    ok(changed.ok_or_else(|| args.wants(1, "a value that gives a real date and time"))?)
}

fn format(args: &Args) -> Result<Value> {
    let time = args.datetime(0)?.to_zoned_datetime(TimeZone::UTC);
    let format = args.text(1)?;
    // A directive can ask for up to this much padding.
    args.reserve(format.matches('%').count(), 255)?;
    // SurrealDB's directives that jiff lacks, or reads in another way.
    let instant = DatetimeText(time.timestamp()).to_string().replace('Z', "+00:00");
    let respelt = |part: &str| {
        part.replace("%f", "%9f")
            .replace("%v", "%e-%b-%Y")
            .replace("%+", &instant)
    };
    let format = format.split("%%").map(respelt).collect::<Vec<_>>().join("%%");
    let text = BrokenDownTime::from(&time).to_string_with_config(&Config::new().custom(PosixCustom::new()), format);
    ok(text.map_err(|_| args.wants(1, "a valid format such as '%Y-%m-%d'"))?)
}
