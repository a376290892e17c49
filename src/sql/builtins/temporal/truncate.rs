//! `date_trunc` and `date_bin`.

use super::TIMESTAMPS;
use super::arithmetic::zone_or_utc;
use super::extract::{Field, unknown_unit, wrong_unit};
use crate::error::Result;
use crate::sql::builtins::{Call, Registry};
use crate::sql::error::{DATETIME_FIELD_OVERFLOW, FEATURE_NOT_SUPPORTED, fail};
use crate::sql::scalar::temporal::calendar::{self, CivilDate, HOUR, MINUTE, SECOND, checked_timestamp, is_infinite};
use crate::sql::scalar::temporal::{Unit, out_of_range};
use crate::sql::scalar::{Datum, Interval, Type};

pub fn register(registry: &mut Registry) {
    for name in TIMESTAMPS {
        registry.scalar(&format!("date_trunc(text, {name}) -> {name}"), truncate_timestamp);
        registry.scalar(&format!("date_bin(interval, {name}, {name}) -> {name}"), bin);
    }
    registry.scalar("date_trunc(text, timestamptz, text) -> timestamptz", truncate_timestamp);
    registry.scalar("date_trunc(text, interval) -> interval", truncate_interval);
}

fn unit_named(name: &str, data_type: &Type) -> Result<Unit> {
    match Field::named(name, data_type)? {
        Field::Unit(unit) if !name.eq_ignore_ascii_case("mm") => Ok(unit),
        Field::Zone | Field::ZoneHour | Field::ZoneMinute => Err(wrong_unit(name, data_type)),
        _ => Err(unknown_unit(name, data_type)),
    }
}

/// For a unit that is smaller than a day.
fn micros_in(unit: Unit) -> Option<i64> {
    match unit {
        Unit::Microsecond => Some(1),
        Unit::Millisecond => Some(1000),
        Unit::Second => Some(SECOND),
        Unit::Minute => Some(MINUTE),
        Unit::Hour => Some(HOUR),
        _ => None,
    }
}

fn truncate_timestamp(call: &Call, args: &[Datum]) -> Result<Datum> {
    let zone = zone_or_utc(args.get(2))?;
    let unit = unit_named(args[0].text()?, call.result)?;
    let instant = args[1].timestamp()?;
    if is_infinite(instant) {
        return Ok(args[1].clone());
    }
    let (date, time) = calendar::split(zone.to_local(instant)?);
    // Within a day, the result keeps the instant's own offset.
    if let Some(size) = micros_in(unit) {
        return checked_timestamp((instant - time % size).into()).map(Datum::Timestamp);
    }
    let new_year = |year| CivilDate::new(year, 1, 1);
    let start = match unit {
        Unit::Week => CivilDate::from_days(date.to_days() + 1 - date.iso_weekday()),
        Unit::Month => CivilDate::new(date.year, date.month, 1),
        Unit::Quarter => CivilDate::new(date.year, (date.month - 1) / 3 * 3 + 1, 1),
        Unit::Year => new_year(date.year),
        Unit::Decade => new_year(date.year - date.year.rem_euclid(10)),
        Unit::Century => new_year(date.year - (date.year - 1).rem_euclid(100)),
        Unit::Millennium => new_year(date.year - (date.year - 1).rem_euclid(1000)),
        _ => date,
    };
    zone.to_instant(calendar::join(start, 0)?).map(Datum::Timestamp)
}

fn truncate_interval(call: &Call, args: &[Datum]) -> Result<Datum> {
    let name = args[0].text()?;
    let interval = args[1].interval()?;
    let Interval { months, days, micros } = interval;
    let whole_months = |size: i32| Interval::checked(months / size * size, 0, 0);
    let truncated = match unit_named(name, call.result)? {
        Unit::Week => Err(wrong_unit(name, call.result)),
        _ if interval.is_infinite() => Ok(interval),
        unit if let Some(size) = micros_in(unit) => Interval::checked(months, days, micros / size * size),
        Unit::Month => whole_months(1),
        Unit::Quarter => whole_months(3),
        Unit::Year => whole_months(12),
        Unit::Decade => whole_months(120),
        Unit::Century => whole_months(1200),
        Unit::Millennium => whole_months(12_000),
        _ => Interval::checked(months, days, 0),
    };
    truncated.map(Datum::from)
}

fn bin(_: &Call, args: &[Datum]) -> Result<Datum> {
    let stride = args[0].interval()?;
    let instant = args[1].timestamp()?;
    let origin = args[2].timestamp()?;
    if is_infinite(instant) {
        return Ok(args[1].clone());
    }
    if is_infinite(origin) || stride.is_infinite() {
        fail!(
            DATETIME_FIELD_OVERFLOW,
            "timestamps cannot be binned with an infinite origin or stride"
        );
    }
    if stride.months != 0 {
        fail!(
            FEATURE_NOT_SUPPORTED,
            "timestamps cannot be binned into intervals containing months or years"
        );
    }
    let (Ok(stride), Some(distance)) = (i64::try_from(stride.length()), instant.checked_sub(origin)) else {
        return Err(out_of_range("interval"));
    };
    if stride <= 0 {
        fail!(DATETIME_FIELD_OVERFLOW, "stride must be greater than zero");
    }
    checked_timestamp(i128::from(instant) - i128::from(distance.rem_euclid(stride))).map(Datum::Timestamp)
}
