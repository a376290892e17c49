//! Dates, times and intervals, with the time zone UTC, `DateStyle` ISO and MDY, and `IntervalStyle` postgres.
//!
//! They are integers throughout, since PostgreSQL's years go far past those of a date library.

mod abbreviations;
pub mod calendar;
mod casts;
mod input;
mod interval;
mod interval_input;
mod output;
mod tokens;
mod unit;
mod zone;

pub use casts::{apply_modifier, convert, date_to_timestamp, find_cast, from_unix_nanos, modifier, to_unix_nanos};
pub use interval_input::parse_interval;
pub use output::{print, print_for_json};
pub use unit::Unit;
pub use zone::Zone;

use super::{Datum, Type};
use crate::error::{Error, Result};
use crate::sql::error::{DATETIME_FIELD_OVERFLOW, error, unexpected_type};

pub fn parse(data_type: &Type, text: &str) -> Result<Datum> {
    match data_type {
        Type::Interval => parse_interval(text, -1),
        _ => input::parse(data_type, text),
    }
}

/// A number that is ordered as the value is, among those of its type, and is the same exactly for equal ones.
pub fn sort_number(datum: &Datum) -> Result<i128> {
    Ok(match datum {
        Datum::Date(days) => (*days).into(),
        Datum::Time(micros) | Datum::Timestamp(micros) => (*micros).into(),
        Datum::TimeTz(time) => {
            // The same instant in two zones is not equal: the zone further west is greater.
            let in_utc = time.micros - i64::from(time.seconds_east) * calendar::SECOND;
            (i128::from(in_utc) << 32) - i128::from(time.seconds_east)
        }
        Datum::Interval(interval) => interval.length(),
        _ => return Err(unexpected_type()),
    })
}

pub fn out_of_range(what: &str) -> Error {
    error(DATETIME_FIELD_OVERFLOW, format_args!("{what} out of range"))
}
