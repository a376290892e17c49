//! Dates, times and intervals from numbers.

use crate::error::Result;
use crate::sql::builtins::{Call, Registry};
use crate::sql::error::{DATETIME_FIELD_OVERFLOW, fail};
use crate::sql::scalar::temporal::calendar::{self, CivilDate, DAY, HOUR, MINUTE, SECOND, UNIX_DAYS};
use crate::sql::scalar::temporal::{Zone, out_of_range};
use crate::sql::scalar::{Datum, Interval, float};

pub fn register(registry: &mut Registry) {
    registry.scalar("make_date(year int4, month int4, day int4) -> date", |_, args| {
        calendar::checked_date(date(args)?.to_days()).map(Datum::Date)
    });
    registry.scalar("make_time(hour int4, min int4, sec float8) -> time", |_, args| {
        time(args).map(Datum::Time)
    });
    let fields = "year int4, month int4, mday int4, hour int4, min int4, sec float8";
    registry.scalar(&format!("make_timestamp({fields}) -> timestamp"), timestamp);
    registry.scalar(&format!("make_timestamptz({fields}) -> timestamptz"), timestamp);
    registry.scalar(
        &format!("make_timestamptz({fields}, timezone text) -> timestamptz"),
        timestamp,
    );
    let counts = "years int4 = 0, months int4 = 0, weeks int4 = 0, days int4 = 0, hours int4 = 0, mins int4 = 0";
    registry.scalar(
        &format!("make_interval({counts}, secs float8 = 0) -> interval"),
        interval,
    );
    registry.scalar("to_timestamp(float8) -> timestamptz", from_epoch);
}

/// A negative year is BC.
fn date(args: &[Datum]) -> Result<CivilDate> {
    let (year, month, day) = (args[0].int()?, args[1].int()?, args[2].int()?);
    let date = CivilDate::new(year + i64::from(year < 0), month, day);
    if year == 0 || !date.is_valid() {
        fail!(
            DATETIME_FIELD_OVERFLOW,
            "date field value out of range: {year}-{month:02}-{day:02}"
        );
    }
    Ok(date)
}

fn time(args: &[Datum]) -> Result<i64> {
    let (hour, minute, second) = (args[0].int()?, args[1].int()?, args[2].float()?);
    let micros = (second * SECOND as f64).round_ties_even();
    if (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..=MINUTE as f64).contains(&micros) {
        let time = hour * HOUR + minute * MINUTE + micros as i64;
        if time <= DAY {
            return Ok(time);
        }
    }
    fail!(
        DATETIME_FIELD_OVERFLOW,
        "time field value out of range: {hour}:{minute:02}:{second:02}"
    )
}

fn timestamp(_: &Call, args: &[Datum]) -> Result<Datum> {
    let local = calendar::join(date(args)?, time(&args[3..])?)?;
    let zone = match args.get(6) {
        Some(zone) => Zone::parse_with_iso_offset(zone.text()?)?,
        None => Zone::UTC,
    };
    zone.to_instant(local).map(Datum::Timestamp)
}

fn interval(_: &Call, args: &[Datum]) -> Result<Datum> {
    let seconds = args[6].float()?;
    let months_of_years = args[0].int()? * 12;
    let days_of_weeks = args[2].int()? * 7;
    if !seconds.is_finite()
        || i32::try_from(months_of_years)
            .and(i32::try_from(days_of_weeks))
            .is_err()
    {
        return Err(out_of_range("interval"));
    }
    let micros = (seconds * SECOND as f64).round_ties_even();
    if micros.is_infinite() {
        return Err(float::overflow());
    }
    let micros = i64::try_from(micros as i128).map_err(|_| out_of_range("interval"))?;
    let time = i128::from(args[4].int()? * HOUR + args[5].int()? * MINUTE) + i128::from(micros);
    Ok(Interval::checked(months_of_years + args[1].int()?, days_of_weeks + args[3].int()?, time)?.into())
}

fn from_epoch(_: &Call, args: &[Datum]) -> Result<Datum> {
    let seconds = args[0].float()?;
    if seconds.is_nan() {
        fail!(DATETIME_FIELD_OVERFLOW, "timestamp cannot be NaN");
    }
    if seconds.is_infinite() {
        return Ok(Datum::Timestamp(if seconds < 0.0 { i64::MIN } else { i64::MAX }));
    }
    let micros = (seconds - (UNIX_DAYS * DAY / SECOND) as f64) * SECOND as f64;
    calendar::checked_timestamp(micros.round_ties_even() as i128).map(Datum::Timestamp)
}
