//! `AT TIME ZONE` and `AT LOCAL`, which the parser writes as calls of `timezone`.

use crate::error::Result;
use crate::sql::builtins::{Call, Registry};
use crate::sql::error::{INVALID_PARAMETER_VALUE, fail, unsupported};
use crate::sql::scalar::temporal::Zone;
use crate::sql::scalar::temporal::calendar::{DAY, SECOND, checked_timestamp, is_infinite};
use crate::sql::scalar::{Datum, TimeTz, Type};

pub fn register(registry: &mut Registry) {
    for zone in ["", "text, ", "interval, "] {
        registry.scalar(&format!("timezone({zone}timestamptz) -> timestamp"), at_time_zone);
        registry.scalar(&format!("timezone({zone}timestamp) -> timestamptz"), at_time_zone);
        registry.scalar(&format!("timezone({zone}timetz) -> timetz"), at_time_zone);
    }
}

fn at_time_zone(call: &Call, args: &[Datum]) -> Result<Datum> {
    let value = &args[args.len() - 1];
    if value.timestamp().is_ok_and(is_infinite) {
        return Ok(value.clone());
    }
    let zone = match args {
        [Datum::Interval(offset), _] if offset.months != 0 || offset.days != 0 => {
            fail!(
                INVALID_PARAMETER_VALUE,
                "interval time zone must be finite, and must not include months or days"
            )
        }
        [Datum::Interval(offset), _] => match i32::try_from(offset.micros / SECOND) {
            Ok(seconds) if seconds > i32::MIN => Zone::Fixed(seconds),
            _ => return Err(unsupported("A time zone that is decades from UTC")),
        },
        [name, _] => Zone::parse(name.text()?)?,
        _ => Zone::UTC,
    };
    match (call.result, &zone) {
        (Type::Timestamp, _) => checked_timestamp(zone.to_local(value.timestamp()?)?.into()).map(Datum::Timestamp),
        (Type::TimestampTz, _) => zone.to_instant(value.timestamp()?).map(Datum::Timestamp),
        (_, &Zone::Fixed(seconds_east)) => {
            let time = value.time_tz()?;
            let shift = (i64::from(seconds_east) - i64::from(time.seconds_east)) * SECOND;
            let micros = (time.micros + shift).rem_euclid(DAY);
            Ok(Datum::TimeTz(TimeTz { micros, seconds_east }))
        }
        _ => Err(unsupported("A time of day in a zone whose offset depends on the date")),
    }
}
