//! Dates over PostgreSQL's whole range, and its ways to write dates and times of day.

use std::fmt;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use crate::value::time::{DAY, DatetimeText, HOUR, MINUTE, SECOND};

const NANOS: i128 = SECOND as i128;
/// The calendar repeats after 400 years, which have this many seconds.
const CYCLE: i64 = 146_097 * 86_400;

/// An instant that a `Timestamp` cannot hold: from 9999-12-31 on, or an infinity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FarDate {
    seconds: i64,
    nanos: u32,
}

impl FarDate {
    /// It stands for `infinity`, and its negative for `-infinity`. It is 19 million years from 1970, and the most that a key holds.
    pub const INFINITY: i128 = (1 << 79) / NANOS * NANOS;

    pub fn from_nanos(nanos: i128) -> Option<Self> {
        (nanos.abs() <= Self::INFINITY).then(|| Self {
            seconds: nanos.div_euclid(NANOS) as i64,
            nanos: nanos.rem_euclid(NANOS) as u32,
        })
    }

    pub fn as_nanos(self) -> i128 {
        i128::from(self.seconds) * NANOS + i128::from(self.nanos)
    }

    pub fn is_infinite(self) -> bool {
        self.as_nanos().abs() == Self::INFINITY
    }

    /// An instant with the same month, day, weekday and time, and how many years later this one is.
    pub fn in_calendar(self) -> (Timestamp, i64) {
        let nearby = Timestamp::new(self.seconds.rem_euclid(CYCLE), self.nanos as i32).unwrap_or_default();
        (nearby, 400 * self.seconds.div_euclid(CYCLE))
    }
}

/// RFC 3339 in UTC. A year that has not four digits has a sign and at least six, as in ISO 8601.
impl fmt::Display for FarDate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_infinite() {
            return f.write_str(if self.seconds < 0 { "-infinity" } else { "infinity" });
        }
        let (nearby, years_later) = self.in_calendar();
        let year = i64::from(Offset::UTC.to_datetime(nearby).year()) + years_later;
        let after_year = &DatetimeText(nearby).to_string()[4..];
        match year {
            0..=9999 => write!(f, "{year:04}{after_year}"),
            _ => write!(f, "{year:+07}{after_year}"),
        }
    }
}

/// Reads a date, with or without a time and a zone, as nanoseconds since 1970. With no zone it is in UTC.
/// It takes `2031-03-04`, `2031-03-04 09:30:00.5+01`, `2031-03-04T09:30Z`, `0044-03-15 BC` and `infinity`.
pub fn parse_timestamp(text: &str) -> Option<i128> {
    let text = text.trim();
    if text.trim_start_matches(['+', '-']).eq_ignore_ascii_case("infinity") {
        return Some(if text.starts_with('-') {
            -FarDate::INFINITY
        } else {
            FarDate::INFINITY
        });
    }
    let without_era = text.strip_suffix(" BC");
    let text = without_era.unwrap_or(text);
    let (date, time) = text.split_once([' ', 'T']).unwrap_or((text, "00:00"));
    let (clock, zone) = parse_time(time)?;
    Some(midnight(date, without_era.is_some())? + clock - zone.unwrap_or(0))
}

fn midnight(date: &str, is_bc: bool) -> Option<i128> {
    let mut parts = date.rsplitn(3, '-');
    let day = parts.next()?.parse().ok()?;
    let month = parts.next()?.parse().ok()?;
    // With fewer digits, it could as well be the day.
    let year: i32 = parts.next().filter(|year| year.len() >= 4)?.parse().ok()?;
    let year = if is_bc { 1 - i64::from(year) } else { year.into() };
    let nearby = Date::new(2000 + year.rem_euclid(400) as i16, month, day).ok()?;
    let seconds = Offset::UTC.to_timestamp(nearby.into()).ok()?.as_second() + (year.div_euclid(400) - 5) * CYCLE;
    Some(i128::from(seconds) * NANOS)
}

/// Reads `09:30`, `09:30:00.5+01:00` and the like. Gives the nanoseconds since midnight, and the zone's east of UTC.
pub(super) fn parse_time(text: &str) -> Option<(i128, Option<i128>)> {
    let (clock, zone) = text.split_at(text.find(['+', '-', 'Z', 'z', 'U']).unwrap_or(text.len()));
    let zone = match zone {
        "" => None,
        "Z" | "z" | "UTC" => Some(0),
        _ => Some(parse_offset(zone)?),
    };
    let clock = parse_clock(clock.trim()).filter(|clock| *clock <= DAY as i128)?;
    Some((clock, zone))
}

/// `+01`, `-0530` or `+05:30`.
fn parse_offset(text: &str) -> Option<i128> {
    let digits = text.strip_prefix(['+', '-'])?;
    let offset = match digits.len() {
        _ if digits.contains(':') => parse_clock(digits)?,
        1 | 2 => i128::from(digits.parse::<u8>().ok()?) * HOUR as i128,
        _ => parse_clock(&format!("{}:{}", digits.get(..2)?, digits.get(2..)?))?,
    };
    (offset < 16 * HOUR as i128).then_some(if text.starts_with('-') { -offset } else { offset })
}

/// Reads hours, minutes and perhaps seconds as nanoseconds. The hours may be more than a day has.
pub(super) fn parse_clock(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut parts = whole.split(':');
    let hours: u32 = parts.next()?.parse().ok()?;
    let minutes: u8 = parts.next()?.parse().ok()?;
    let seconds: u8 = parts.next().map_or(Some(0), |seconds| seconds.parse().ok())?;
    if parts.next().is_some() || minutes > 59 || seconds > 60 {
        return None;
    }
    let mut nanos = 0;
    let mut unit = SECOND as u32;
    for digit in fraction.chars() {
        unit /= 10;
        nanos += digit.to_digit(10)? * unit;
    }
    let whole = u128::from(hours) * HOUR + u128::from(minutes) * MINUTE + u128::from(seconds) * SECOND;
    Some(whole as i128 + i128::from(nanos))
}
