//! Adding to dates, times and timestamps, and the distances between them.

use super::{INFINITE_INTERVALS, TIMESTAMPS, intervals};
use crate::error::Result;
use crate::sql::builtins::{Call, Emit, Registry};
use crate::sql::error::{DATETIME_FIELD_OVERFLOW, INVALID_PARAMETER_VALUE, fail, unexpected_type, unsupported};
use crate::sql::scalar::temporal::calendar::{self, DAY, SECOND, checked_date, checked_timestamp};
use crate::sql::scalar::temporal::calendar::{is_infinite, is_infinite_date};
use crate::sql::scalar::temporal::{Zone, date_to_timestamp, out_of_range};
use crate::sql::scalar::{Datum, Interval, TimeTz};

/// The left side, the right side, and their sum.
const SUMS: [(&str, &str, &str); 8] = [
    ("date", "int4", "date"),
    ("date", "interval", "timestamp"),
    ("time", "interval", "time"),
    ("timetz", "interval", "timetz"),
    ("timestamp", "interval", "timestamp"),
    ("timestamptz", "interval", "timestamptz"),
    ("date", "time", "timestamp"),
    ("date", "timetz", "timestamptz"),
];

pub fn register(registry: &mut Registry) {
    for (left, right, sum) in SUMS {
        registry.scalar(&format!("+({left}, {right}) -> {sum}"), |_, args| {
            add(&args[0], &args[1])
        });
        registry.scalar(&format!("+({right}, {left}) -> {sum}"), |_, args| {
            add(&args[1], &args[0])
        });
        if matches!(right, "int4" | "interval") {
            registry.scalar(&format!("-({left}, {right}) -> {sum}"), subtract);
        }
    }
    registry.scalar("-(date, date) -> int4", days_between);
    registry.total("-(time, time) -> interval", |_, args| {
        Ok(Interval::checked(0, 0, args[0].time()? - args[1].time()?)?.into())
    });
    registry.total("isfinite(date) -> bool", |_, args| {
        Ok((!is_infinite_date(args[0].date()?)).into())
    });
    for name in TIMESTAMPS {
        let minus = registry.scalar(&format!("-({name}, {name}) -> interval"), |_, args| {
            between(args, difference)
        });
        minus.before_version(INFINITE_INTERVALS, |_, args| match between(args, difference)? {
            Datum::Interval(interval) if interval.is_infinite() => {
                fail!(DATETIME_FIELD_OVERFLOW, "cannot subtract infinite timestamps")
            }
            finite => Ok(finite),
        });
        let age_between = registry.scalar(&format!("age({name}, {name}) -> interval"), |_, args| {
            between(args, age)
        });
        age_between.before_version(INFINITE_INTERVALS, |_, args| {
            if is_infinite(args[0].timestamp()?) || is_infinite(args[1].timestamp()?) {
                return Err(unsupported("The age of an infinity, before PostgreSQL 17,"));
            }
            between(args, age)
        });
        // This needs the clock, so the binder makes a call with two arguments of it.
        registry.scalar(&format!("age({name}) -> interval"), |_, _| {
            Err(unsupported("age with one argument"))
        });
        registry.total(&format!("isfinite({name}) -> bool"), |_, args| {
            Ok((!is_infinite(args[0].timestamp()?)).into())
        });
        registry.rows(
            &format!("generate_series({name}, {name}, interval) -> setof {name}"),
            series,
        );
    }
    registry.rows(
        "generate_series(timestamptz, timestamptz, interval, text) -> setof timestamptz",
        series,
    );
    for zone in ["", ", text"] {
        registry.scalar(
            &format!("date_add(timestamptz, interval{zone}) -> timestamptz"),
            |_, args| {
                add_interval(args[0].timestamp()?, args[1].interval()?, &zone_or_utc(args.get(2))?)
                    .map(Datum::Timestamp)
            },
        );
        registry.scalar(
            &format!("date_subtract(timestamptz, interval{zone}) -> timestamptz"),
            |_, args| {
                let interval = args[1].interval()?.negated()?;
                add_interval(args[0].timestamp()?, interval, &zone_or_utc(args.get(2))?).map(Datum::Timestamp)
            },
        );
    }
}

/// The zone on whose calendar a function counts. There `MSK` stands for all of Moscow's times.
pub fn zone_or_utc(argument: Option<&Datum>) -> Result<Zone> {
    match argument {
        Some(name) => match Zone::parse(name.text()?)? {
            Zone::MoscowStandard(zone) => Ok(Zone::Named(zone)),
            zone => Ok(zone),
        },
        None => Ok(Zone::UTC),
    }
}

pub fn add(left: &Datum, right: &Datum) -> Result<Datum> {
    Ok(match (left, right) {
        (Datum::Date(days), Datum::Int(_)) if is_infinite_date(*days) => left.clone(),
        (Datum::Date(days), Datum::Int(more)) => Datum::Date(checked_date(i64::from(*days) + more)?),
        (Datum::Date(days), Datum::Interval(_)) => add(&Datum::Timestamp(date_to_timestamp(*days)?), right)?,
        (Datum::Date(days), Datum::Time(micros)) => at_time(*days, *micros)?,
        (Datum::Date(days), Datum::TimeTz(time)) => {
            at_time(*days, time.micros - i64::from(time.seconds_east) * SECOND)?
        }
        (Datum::Timestamp(micros), Datum::Interval(interval)) => {
            Datum::Timestamp(add_interval(*micros, *interval, &Zone::UTC)?)
        }
        (Datum::Time(micros), Datum::Interval(interval)) => Datum::Time(around_the_clock(*micros, *interval)?),
        (Datum::TimeTz(time), Datum::Interval(interval)) => Datum::TimeTz(TimeTz {
            micros: around_the_clock(time.micros, *interval)?,
            ..*time
        }),
        _ => return Err(unexpected_type()),
    })
}

fn subtract(_: &Call, args: &[Datum]) -> Result<Datum> {
    let negated = match args[1] {
        Datum::Int(days) => Datum::Int(-days),
        _ => args[1].interval()?.negated()?.into(),
    };
    add(&args[0], &negated)
}

fn at_time(days: i32, micros: i64) -> Result<Datum> {
    let midnight = date_to_timestamp(days)?;
    if is_infinite(midnight) {
        return Ok(Datum::Timestamp(midnight));
    }
    checked_timestamp(i128::from(midnight) + i128::from(micros)).map(Datum::Timestamp)
}

fn around_the_clock(time: i64, interval: Interval) -> Result<i64> {
    if interval.is_infinite() {
        fail!(DATETIME_FIELD_OVERFLOW, "cannot add infinite interval to time");
    }
    Ok(time.wrapping_add(interval.micros).rem_euclid(DAY))
}

/// Adds the months and then the days on the zone's calendar, and then the time.
fn add_interval(mut instant: i64, interval: Interval, zone: &Zone) -> Result<i64> {
    if interval.is_infinite() {
        if is_infinite(instant) && instant != interval.micros {
            return Err(out_of_range("timestamp"));
        }
        return Ok(if interval.micros < 0 { i64::MIN } else { i64::MAX });
    }
    if is_infinite(instant) {
        return Ok(instant);
    }
    if interval.months != 0 {
        let (date, time) = calendar::split(zone.to_local(instant)?);
        instant = zone.to_instant(calendar::join(date.plus_months(interval.months.into()), time)?)?;
    }
    if interval.days != 0 {
        let local = i128::from(zone.to_local(instant)?) + i128::from(interval.days) * i128::from(DAY);
        instant = zone.to_instant(checked_timestamp(local)?)?;
    }
    checked_timestamp(i128::from(instant) + i128::from(interval.micros))
}

fn days_between(_: &Call, args: &[Datum]) -> Result<Datum> {
    let (end, start) = (args[0].date()?, args[1].date()?);
    if is_infinite_date(end) || is_infinite_date(start) {
        fail!(DATETIME_FIELD_OVERFLOW, "cannot subtract infinite dates");
    }
    Ok(Datum::Int(i64::from(end) - i64::from(start)))
}

fn between(args: &[Datum], distance: fn(i64, i64) -> Result<Interval>) -> Result<Datum> {
    distance(args[0].timestamp()?, args[1].timestamp()?).map(Datum::from)
}

fn difference(end: i64, start: i64) -> Result<Interval> {
    if is_infinite(end) || is_infinite(start) {
        return if end == start {
            Err(out_of_range("interval"))
        } else {
            Ok(Interval::infinity(end < start))
        };
    }
    intervals::justify_hours(Interval::checked(0, 0, i128::from(end) - i128::from(start))?)
}

/// Subtracts field by field. A month that is borrowed has as many days as that of the earlier timestamp.
fn age(end: i64, start: i64) -> Result<Interval> {
    if is_infinite(end) || is_infinite(start) {
        return difference(end, start);
    }
    if end < start {
        return age(start, end)?.negated();
    }
    let (end_date, end_time) = calendar::split(end);
    let (start_date, start_time) = calendar::split(start);
    let mut months = (end_date.year - start_date.year) * 12 + end_date.month - start_date.month;
    let mut days = end_date.day - start_date.day;
    let mut micros = end_time - start_time;
    if micros < 0 {
        micros += DAY;
        days -= 1;
    }
    if days < 0 {
        days += start_date.days_in_month();
        months -= 1;
    }
    Interval::checked(months, days, micros)
}

fn series(_: &Call, args: &[Datum], emit: Emit) -> Result<()> {
    let mut current = args[0].timestamp()?;
    let last = args[1].timestamp()?;
    let step = args[2].interval()?;
    let zone = zone_or_utc(args.get(3))?;
    if step.length() == 0 || step.is_infinite() {
        fail!(INVALID_PARAMETER_VALUE, "step size cannot be zero or infinite");
    }
    let past_the_end = step.length().cmp(&0);
    while current.cmp(&last) != past_the_end {
        emit(&[Datum::Timestamp(current)])?;
        current = add_interval(current, step, &zone)?;
    }
    Ok(())
}
