//! `extract`, which gives a `numeric`, and `date_part`, which gives a float.

use bigdecimal::RoundingMode;

use crate::error::{Error, Result};
use crate::sql::builtins::{Call, Registry};
use crate::sql::error::{FEATURE_NOT_SUPPORTED, INVALID_PARAMETER_VALUE, error, unexpected_type, unsupported};
use crate::sql::scalar::temporal::calendar::{self, CivilDate, Clock, DAY, JULIAN_DAYS, SECOND, UNIX_DAYS};
use crate::sql::scalar::temporal::{Unit, date_to_timestamp};
use crate::sql::scalar::{Datum, Interval, TimeTz, Type, numeric};
use crate::value::Text;
use crate::value::postgres::Numeric;

/// The first version of PostgreSQL that gives an interval's weeks.
const INTERVAL_WEEKS: u32 = 180_000;

pub fn register(registry: &mut Registry) {
    for name in ["date", "time", "timetz", "timestamp", "timestamptz"] {
        registry.scalar(&format!("extract(text, {name}) -> numeric"), extract);
        registry.scalar(&format!("date_part(text, {name}) -> float8"), date_part);
    }
    registry
        .scalar("extract(text, interval) -> numeric", extract)
        .before_version(INTERVAL_WEEKS, |call, args| extract(call, without_weeks(args)?));
    registry
        .scalar("date_part(text, interval) -> float8", date_part)
        .before_version(INTERVAL_WEEKS, |call, args| date_part(call, without_weeks(args)?));
}

fn without_weeks(args: &[Datum]) -> Result<&[Datum]> {
    let name = args[0].text()?;
    match Field::named(name, &Type::Interval)? {
        Field::Unit(Unit::Week) => Err(wrong_unit(name, &Type::Interval)),
        _ => Ok(args),
    }
}

fn extract(call: &Call, args: &[Datum]) -> Result<Datum> {
    part(&args[0], &args[1], &call.types[1])?.to_numeric()
}

fn date_part(call: &Call, args: &[Datum]) -> Result<Datum> {
    let part = match args[1] {
        Datum::Date(days) => part(&args[0], &Datum::Timestamp(date_to_timestamp(days)?), &Type::Timestamp)?,
        _ => part(&args[0], &args[1], &call.types[1])?,
    };
    Ok(part.to_float().into())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Unit(Unit),
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    Julian,
    Epoch,
    Zone,
    ZoneHour,
    ZoneMinute,
}

impl Field {
    pub fn named(written: &str, data_type: &Type) -> Result<Self> {
        let name = Text::from(written).to_ascii_lowercase();
        Ok(match name.get(..10).unwrap_or(&name) {
            name if let Some(unit) = Unit::named(name) => Self::Unit(unit),
            "mm" => Self::Unit(Unit::Minute),
            "dow" => Self::DayOfWeek,
            "isodow" => Self::IsoDayOfWeek,
            "doy" => Self::DayOfYear,
            "isoyear" => Self::IsoYear,
            "j" | "jd" | "julian" => Self::Julian,
            "epoch" => Self::Epoch,
            "timezone" => Self::Zone,
            "timezone_h" => Self::ZoneHour,
            "timezone_m" => Self::ZoneMinute,
            _ => return Err(unknown_unit(written, data_type)),
        })
    }

    /// Whether it only grows as time goes on. Such a field of an infinity is infinite, and any other is NULL.
    fn is_monotonic(self, data_type: &Type) -> bool {
        match self {
            Self::Unit(Unit::Hour | Unit::Day) => *data_type == Type::Interval,
            Self::Unit(unit) => unit >= Unit::Year,
            _ => matches!(self, Self::IsoYear | Self::Julian | Self::Epoch),
        }
    }
}

pub fn unknown_unit(name: &str, data_type: &Type) -> Error {
    error(
        INVALID_PARAMETER_VALUE,
        format_args!("unit \"{name}\" not recognized for type {data_type}"),
    )
}

pub fn wrong_unit(name: &str, data_type: &Type) -> Error {
    error(
        FEATURE_NOT_SUPPORTED,
        format_args!("unit \"{name}\" not supported for type {data_type}"),
    )
}

/// A field's value. The float is not always the one nearest to the `numeric`, since PostgreSQL works each out by itself.
enum Part {
    Null,
    Infinite(f64),
    Whole(i64),
    Fraction { mantissa: i128, scale: i64, float: f64 },
    JulianDay { day: i64, time: i64 },
}

impl Part {
    fn seconds(micros: i128, float: f64) -> Self {
        Self::Fraction {
            mantissa: micros,
            scale: 6,
            float,
        }
    }

    fn to_numeric(&self) -> Result<Datum> {
        let number = match *self {
            Self::Null => return Ok(Datum::Null),
            Self::Infinite(infinity) => Numeric::Special(infinity),
            Self::Whole(number) => numeric::from_int(number),
            Self::Fraction { mantissa, scale, .. } => numeric::from_parts(mantissa, scale)?,
            Self::JulianDay { day, time } => {
                let fraction = numeric::divide(&numeric::from_int(time), &numeric::from_int(DAY))?;
                numeric::add(&numeric::from_int(day), &fraction)?
            }
        };
        Ok(number.into())
    }

    fn to_float(&self) -> Option<f64> {
        match *self {
            Self::Null => None,
            Self::Whole(number) => Some(number as f64),
            Self::Infinite(float) | Self::Fraction { float, .. } => Some(float),
            Self::JulianDay { day, time } => {
                Some(day as f64 + ((time / SECOND) as f64 + (time % SECOND) as f64 / 1e6) / 86_400.0)
            }
        }
    }
}

fn part(name: &Datum, value: &Datum, data_type: &Type) -> Result<Part> {
    let name = name.text()?;
    let field = Field::named(name, data_type)?;
    // An infinity has the same fields as any other value of its type.
    let (finite, sign) = match *value {
        Datum::Date(days) if calendar::is_infinite_date(days) => (&Datum::Date(0), days.signum().into()),
        Datum::Timestamp(micros) if calendar::is_infinite(micros) => (&Datum::Timestamp(0), micros.signum()),
        Datum::Interval(interval) if interval.is_infinite() => (&Interval::default().into(), interval.micros.signum()),
        _ => (value, 0),
    };
    let part = match *finite {
        Datum::Date(days) => of_date(field, days.into()),
        Datum::Time(micros) => of_time(field, micros),
        Datum::TimeTz(time) => of_time_tz(field, time),
        Datum::Timestamp(_) if *data_type == Type::TimestampTz && of_offset(field, 0).is_some() => of_offset(field, 0),
        Datum::Timestamp(_) if sign != 0 && of_offset(field, 0).is_some() => Some(Part::Null),
        Datum::Timestamp(micros) => of_timestamp(field, micros)?,
        Datum::Interval(interval) => of_interval(field, interval)?,
        _ => return Err(unexpected_type()),
    };
    match part {
        None => Err(wrong_unit(name, data_type)),
        Some(part) if sign == 0 => Ok(part),
        Some(_) if field.is_monotonic(data_type) => Ok(Part::Infinite(sign as f64 * f64::INFINITY)),
        Some(_) => Ok(Part::Null),
    }
}

fn of_date(field: Field, days: i64) -> Option<Part> {
    let date = CivilDate::from_days(days);
    // There is no year, century or millennium 0.
    let skipping_zero = |number: i64| if number > 0 { number } else { number - 1 };
    Some(Part::Whole(match field {
        Field::Unit(Unit::Day) => date.day,
        Field::Unit(Unit::Week) => date.iso_week().1,
        Field::Unit(Unit::Month) => date.month,
        Field::Unit(Unit::Quarter) => (date.month - 1) / 3 + 1,
        Field::Unit(Unit::Year) => skipping_zero(date.year),
        Field::Unit(Unit::Decade) => date.year.div_euclid(10),
        Field::Unit(Unit::Century) => skipping_zero((date.year + 99).div_euclid(100)),
        Field::Unit(Unit::Millennium) => skipping_zero((date.year + 999).div_euclid(1000)),
        Field::DayOfWeek => date.iso_weekday() % 7,
        Field::IsoDayOfWeek => date.iso_weekday(),
        Field::DayOfYear => date.day_of_year(),
        Field::IsoYear => skipping_zero(date.iso_week().0),
        Field::Julian => days + JULIAN_DAYS,
        Field::Epoch => (days + UNIX_DAYS) * (DAY / SECOND),
        _ => return None,
    }))
}

fn of_time(field: Field, micros: i64) -> Option<Part> {
    let clock = Clock::of(micros);
    let in_minute = clock.second * SECOND + clock.micros;
    Some(match field {
        Field::Unit(Unit::Microsecond) => Part::Whole(in_minute),
        Field::Unit(Unit::Millisecond) => Part::Fraction {
            mantissa: in_minute.into(),
            scale: 3,
            float: clock.second as f64 * 1000.0 + clock.micros as f64 / 1000.0,
        },
        Field::Unit(Unit::Second) => Part::seconds(in_minute.into(), clock.second as f64 + clock.micros as f64 / 1e6),
        Field::Unit(Unit::Minute) => Part::Whole(clock.minute),
        Field::Unit(Unit::Hour) => Part::Whole(clock.hour),
        Field::Epoch => Part::seconds(micros.into(), micros as f64 / 1e6),
        _ => return None,
    })
}

fn of_offset(field: Field, seconds_east: i64) -> Option<Part> {
    match field {
        Field::Zone => Some(Part::Whole(seconds_east)),
        Field::ZoneHour => Some(Part::Whole(seconds_east / 3600)),
        Field::ZoneMinute => Some(Part::Whole(seconds_east / 60 % 60)),
        _ => None,
    }
}

fn of_time_tz(field: Field, time: TimeTz) -> Option<Part> {
    let seconds_east = i64::from(time.seconds_east);
    if field == Field::Epoch {
        let micros = time.micros - seconds_east * SECOND;
        return Some(Part::seconds(
            micros.into(),
            time.micros as f64 / 1e6 - seconds_east as f64,
        ));
    }
    of_offset(field, seconds_east).or_else(|| of_time(field, time.micros))
}

fn of_timestamp(field: Field, micros: i64) -> Result<Option<Part>> {
    let days = micros.div_euclid(DAY);
    let time = micros.rem_euclid(DAY);
    Ok(match field {
        Field::Julian => Some(Part::JulianDay {
            day: days + JULIAN_DAYS,
            time,
        }),
        Field::Epoch => Some(match micros.checked_add(UNIX_DAYS * DAY) {
            Some(since_1970) => Part::seconds(since_1970.into(), since_1970 as f64 / 1e6),
            None => far_epoch(micros)?,
        }),
        _ => of_time(field, time).or_else(|| of_date(field, days)),
    })
}

/// In its last thirty years PostgreSQL divides, and so keeps only four of the six places.
fn far_epoch(micros: i64) -> Result<Part> {
    let since_1970 = i128::from(micros) + i128::from(UNIX_DAYS * DAY);
    let seconds = numeric::divide(&numeric::from_parts(since_1970, 0)?, &numeric::from_int(SECOND))?;
    let Numeric::Short(seconds) = numeric::round(&seconds, 6, RoundingMode::HalfUp)? else {
        return Err(unexpected_type());
    };
    Ok(Part::seconds(
        seconds.mantissa(),
        (micros as f64 + (UNIX_DAYS * DAY) as f64) / 1e6,
    ))
}

fn of_interval(field: Field, interval: Interval) -> Result<Option<Part>> {
    let years = i64::from(interval.months / 12);
    let months = i64::from(interval.months % 12);
    let days = i64::from(interval.days);
    Ok(Some(Part::Whole(match field {
        Field::Unit(Unit::Day) => days,
        Field::Unit(Unit::Week) => days / 7,
        Field::Unit(Unit::Month) => months,
        Field::Unit(Unit::Quarter) if interval.months < 0 => {
            return Err(unsupported(
                "The quarter of a negative interval, on which PostgreSQL's versions differ,",
            ));
        }
        Field::Unit(Unit::Quarter) => months / 3 + 1,
        Field::Unit(Unit::Year) => years,
        Field::Unit(Unit::Decade) => years / 10,
        Field::Unit(Unit::Century) => years / 100,
        Field::Unit(Unit::Millennium) => years / 1000,
        Field::Epoch => {
            // A year counts as 365.25 days here.
            let seconds = [years * 31_557_600, months * 30 * 86_400, days * 86_400];
            let micros = i128::from(seconds.iter().sum::<i64>()) * i128::from(SECOND) + i128::from(interval.micros);
            let float = seconds
                .iter()
                .fold(interval.micros as f64 / 1e6, |sum, more| sum + *more as f64);
            return Ok(Some(Part::seconds(micros, float)));
        }
        _ => return Ok(of_time(field, interval.micros)),
    })))
}
