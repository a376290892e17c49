//! Conversions among the date and time types, and their precisions.

use super::calendar::{DAY, HOUR, MINUTE, UNIX_DAYS, checked_date, checked_timestamp, is_infinite};
use super::{Unit, out_of_range};
use crate::error::Result;
use crate::sql::error::{DATETIME_FIELD_OVERFLOW, INVALID_PARAMETER_VALUE, fail, unexpected_type};
use crate::sql::scalar::casts::{Cast, Context};
use crate::sql::scalar::{Datum, Interval, TimeTz, Type};
use crate::value::postgres::FarDate;

const MOST_PLACES: i32 = 6;
const NANOS_PER_DAY: i128 = DAY as i128 * 1000;

/// An interval's modifier has a bit for each of its fields in the upper half, and its precision in the lower.
const ALL_FIELDS: i32 = 0x7fff;
const ANY_PRECISION: i32 = 0xffff;
const FIELD_BITS: [(Unit, i32); 6] = [
    (Unit::Second, 1 << 12),
    (Unit::Minute, 1 << 11),
    (Unit::Hour, 1 << 10),
    (Unit::Day, 1 << 3),
    (Unit::Month, 1 << 1),
    (Unit::Year, 1 << 2),
];

pub fn find_cast(from: &Type, to: &Type) -> Option<Cast> {
    let context = match (from, to) {
        (Type::Date, Type::Timestamp | Type::TimestampTz)
        | (Type::Time, Type::Interval | Type::TimeTz)
        | (Type::Timestamp, Type::TimestampTz) => Context::Implicit,
        (Type::Timestamp | Type::TimestampTz, Type::Date | Type::Time)
        | (Type::TimestampTz, Type::Timestamp | Type::TimeTz)
        | (Type::Interval | Type::TimeTz, Type::Time) => Context::Assignment,
        _ => return None,
    };
    let is_timestamp = |data_type: &Type| matches!(data_type, Type::Timestamp | Type::TimestampTz);
    Some(Cast {
        context,
        is_relabel: is_timestamp(from) && is_timestamp(to),
        can_fail: matches!(from, Type::Date | Type::Interval),
    })
}

pub fn convert(datum: &Datum, _from: &Type, to: &Type) -> Result<Datum> {
    let in_utc = |micros| {
        Datum::TimeTz(TimeTz {
            micros,
            seconds_east: 0,
        })
    };
    Ok(match (datum, to) {
        (Datum::Null, _) | (Datum::Timestamp(_), Type::Timestamp | Type::TimestampTz) => datum.clone(),
        (Datum::Date(days), _) => Datum::Timestamp(date_to_timestamp(*days)?),
        (Datum::Time(micros), Type::TimeTz) => in_utc(*micros),
        (Datum::Time(micros), _) => Interval::checked(0, 0, *micros)?.into(),
        (Datum::TimeTz(time), _) => Datum::Time(time.micros),
        (Datum::Timestamp(i64::MIN), Type::Date) => Datum::Date(i32::MIN),
        (Datum::Timestamp(i64::MAX), Type::Date) => Datum::Date(i32::MAX),
        (Datum::Timestamp(micros), Type::Date) => Datum::Date(micros.div_euclid(DAY) as i32),
        (Datum::Timestamp(micros), _) if is_infinite(*micros) => Datum::Null,
        (Datum::Timestamp(micros), Type::Time) => Datum::Time(micros.rem_euclid(DAY)),
        (Datum::Timestamp(micros), _) => in_utc(micros.rem_euclid(DAY)),
        (Datum::Interval(interval), _) if interval.is_infinite() => {
            fail!(DATETIME_FIELD_OVERFLOW, "cannot convert infinite interval to time")
        }
        (Datum::Interval(interval), _) => Datum::Time(interval.micros.rem_euclid(DAY)),
        _ => return Err(unexpected_type()),
    })
}

pub fn date_to_timestamp(days: i32) -> Result<i64> {
    match days {
        i32::MIN => Ok(i64::MIN),
        i32::MAX => Ok(i64::MAX),
        _ => checked_timestamp(i128::from(days) * i128::from(DAY)).map_err(|_| out_of_range("date for timestamp")),
    }
}

/// A date or a timestamp from nanoseconds since 1970, rounded down. [`FarDate::INFINITY`] and its negative are the infinities.
pub fn from_unix_nanos(nanos: i128, data_type: &Type) -> Result<Datum> {
    let is_infinite = nanos.unsigned_abs() >= FarDate::INFINITY.unsigned_abs();
    let since_2000 = nanos.saturating_sub(i128::from(UNIX_DAYS) * NANOS_PER_DAY);
    Ok(match data_type {
        Type::Date if is_infinite => Datum::Date(if nanos < 0 { i32::MIN } else { i32::MAX }),
        Type::Date => Datum::Date(checked_date(since_2000.div_euclid(NANOS_PER_DAY) as i64)?),
        Type::Timestamp | Type::TimestampTz if is_infinite => {
            Datum::Timestamp(if nanos < 0 { i64::MIN } else { i64::MAX })
        }
        Type::Timestamp | Type::TimestampTz => Datum::Timestamp(checked_timestamp(since_2000.div_euclid(1000))?),
        _ => return Err(unexpected_type()),
    })
}

pub fn to_unix_nanos(datum: &Datum) -> Result<i128> {
    let since_2000 = match *datum {
        Datum::Date(i32::MIN) | Datum::Timestamp(i64::MIN) => return Ok(-FarDate::INFINITY),
        Datum::Date(i32::MAX) | Datum::Timestamp(i64::MAX) => return Ok(FarDate::INFINITY),
        Datum::Date(days) => i128::from(days) * NANOS_PER_DAY,
        Datum::Timestamp(micros) => i128::from(micros) * 1000,
        _ => return Err(unexpected_type()),
    };
    Ok(since_2000 + i128::from(UNIX_DAYS) * NANOS_PER_DAY)
}

/// The `atttypmod` for a precision. An interval has the bits of its fields before that.
pub fn modifier(data_type: &Type, written: &[i32]) -> Result<i32> {
    Ok(match (data_type, written) {
        (Type::Interval, [ALL_FIELDS]) => -1,
        (Type::Interval, [fields @ 1..=ALL_FIELDS]) => fields << 16 | ANY_PRECISION,
        (Type::Interval, [fields @ 1..=ALL_FIELDS, places @ (0..)]) => fields << 16 | MOST_PLACES.min(*places),
        (Type::Time | Type::TimeTz | Type::Timestamp | Type::TimestampTz, [places @ (0..)]) => MOST_PLACES.min(*places),
        _ => fail!(INVALID_PARAMETER_VALUE, "invalid type modifier for type {data_type}"),
    })
}

pub fn apply_modifier(datum: &Datum, _data_type: &Type, modifier: i32) -> Result<Datum> {
    Ok(match *datum {
        _ if modifier < 0 => datum.clone(),
        Datum::Time(micros) => Datum::Time(round(micros, modifier) as i64),
        Datum::TimeTz(time) => Datum::TimeTz(TimeTz {
            micros: round(time.micros, modifier) as i64,
            ..time
        }),
        Datum::Timestamp(micros) if !is_infinite(micros) => Datum::Timestamp(round(micros, modifier) as i64),
        Datum::Interval(interval) => cut_interval(interval, modifier)?.into(),
        _ => datum.clone(),
    })
}

/// The fields that an interval's modifier names, from the smallest up. Without a modifier it has all.
pub(super) fn interval_fields(modifier: i32) -> impl Iterator<Item = Unit> {
    let named = FIELD_BITS.into_iter().filter(move |(_, bit)| modifier >> 16 & bit != 0);
    named.map(|(unit, _)| unit)
}

/// Drops what is below the modifier's smallest field, and rounds the seconds.
pub(super) fn cut_interval(interval: Interval, modifier: i32) -> Result<Interval> {
    if modifier < 0 || interval.is_infinite() {
        return Ok(interval);
    }
    let Interval { months, days, micros } = interval;
    match interval_fields(modifier).next() {
        Some(Unit::Year) => Interval::checked(months / 12 * 12, 0, 0),
        Some(Unit::Month) => Interval::checked(months, 0, 0),
        Some(Unit::Day) => Interval::checked(months, days, 0),
        Some(Unit::Hour) => Interval::checked(months, days, micros / HOUR * HOUR),
        Some(Unit::Minute) => Interval::checked(months, days, micros / MINUTE * MINUTE),
        _ => Interval::checked(months, days, round(micros, modifier & ANY_PRECISION)),
    }
}

/// A half goes away from zero.
fn round(micros: i64, places: i32) -> i128 {
    let step = 10_i128.pow((MOST_PLACES - places.min(MOST_PLACES)).unsigned_abs());
    let micros = i128::from(micros);
    (micros + micros.signum() * (step / 2)) / step * step
}
