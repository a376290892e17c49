//! The text of dates, times and intervals.

use std::fmt::Write;

use super::calendar::{CivilDate, Clock, is_infinite, is_infinite_date, split};
use crate::error::Result;
use crate::sql::error::unexpected_type;
use crate::sql::scalar::{Datum, Interval, Type};

pub fn print(data_type: &Type, datum: &Datum) -> Result<String> {
    let mut out = String::with_capacity(32);
    match *datum {
        Datum::Date(days) if is_infinite_date(days) => write_infinity(days < 0, &mut out),
        Datum::Date(days) => {
            let date = CivilDate::from_days(days.into());
            write_date(date, &mut out);
            write_era(date, &mut out);
        }
        Datum::Time(micros) => write_time(micros, &mut out),
        Datum::TimeTz(time) => {
            write_time(time.micros, &mut out);
            write_offset(time.seconds_east, &mut out);
        }
        Datum::Timestamp(micros) => {
            let zone = if *data_type == Type::TimestampTz { "+00" } else { "" };
            write_timestamp(micros, ' ', zone, &mut out);
        }
        Datum::Interval(interval) => write_interval(interval, &mut out),
        _ => return Err(unexpected_type()),
    }
    Ok(out)
}

/// In JSON a timestamp has a `T`, and the minutes of its offset.
pub fn print_for_json(data_type: &Type, datum: &Datum) -> Result<String> {
    let Datum::Timestamp(micros) = *datum else {
        return print(data_type, datum);
    };
    let zone = if *data_type == Type::TimestampTz { "+00:00" } else { "" };
    let mut out = String::with_capacity(32);
    write_timestamp(micros, 'T', zone, &mut out);
    Ok(out)
}

fn write_infinity(is_negative: bool, out: &mut String) {
    out.push_str(if is_negative { "-infinity" } else { "infinity" });
}

fn write_timestamp(micros: i64, separator: char, zone: &str, out: &mut String) {
    if is_infinite(micros) {
        return write_infinity(micros < 0, out);
    }
    let (date, time) = split(micros);
    write_date(date, out);
    out.push(separator);
    write_time(time, out);
    out.push_str(zone);
    write_era(date, out);
}

fn write_date(date: CivilDate, out: &mut String) {
    let year = if date.year > 0 { date.year } else { 1 - date.year };
    _ = write!(out, "{year:04}-{:02}-{:02}", date.month, date.day);
}

fn write_era(date: CivilDate, out: &mut String) {
    if date.year <= 0 {
        out.push_str(" BC");
    }
}

/// Leaves out the sign.
fn write_time(micros: i64, out: &mut String) {
    let clock = Clock::of(micros);
    _ = write!(
        out,
        "{:02}:{:02}:{:02}",
        clock.hour.abs(),
        clock.minute.abs(),
        clock.second.abs()
    );
    if clock.micros != 0 {
        _ = write!(out, ".{:06}", clock.micros.abs());
        out.truncate(out.trim_end_matches('0').len());
    }
}

fn write_offset(seconds_east: i32, out: &mut String) {
    let sign = if seconds_east < 0 { '-' } else { '+' };
    let seconds = seconds_east.abs();
    _ = write!(out, "{sign}{:02}", seconds / 3600);
    if seconds % 3600 != 0 {
        _ = write!(out, ":{:02}", seconds / 60 % 60);
    }
    if seconds % 60 != 0 {
        _ = write!(out, ":{:02}", seconds % 60);
    }
}

fn write_interval(interval: Interval, out: &mut String) {
    if interval.is_infinite() {
        return write_infinity(interval.micros < 0, out);
    }
    // A positive field has a sign only after a negative one.
    let mut is_after_negative = false;
    for (count, unit) in [
        (interval.months / 12, "year"),
        (interval.months % 12, "mon"),
        (interval.days, "day"),
    ] {
        if count != 0 {
            let sign = if is_after_negative && count > 0 { "+" } else { "" };
            let plural = if count == 1 { "" } else { "s" };
            _ = write!(out, "{sign}{count} {unit}{plural} ");
            is_after_negative = count < 0;
        }
    }
    if interval.micros == 0 && !out.is_empty() {
        out.pop();
        return;
    }
    if interval.micros < 0 {
        out.push('-');
    } else if is_after_negative {
        out.push('+');
    }
    write_time(interval.micros, out);
}
