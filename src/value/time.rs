//! Durations and datetimes as text.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

// Units, in nanoseconds.
pub const MICROSECOND: u128 = 1_000;
pub const MILLISECOND: u128 = 1_000 * MICROSECOND;
pub const SECOND: u128 = 1_000 * MILLISECOND;
pub const MINUTE: u128 = 60 * SECOND;
pub const HOUR: u128 = 60 * MINUTE;
pub const DAY: u128 = 24 * HOUR;
pub const WEEK: u128 = 7 * DAY;
pub const YEAR: u128 = 365 * DAY;

const UNITS: [(&str, u128); 9] = [
    ("y", YEAR),
    ("w", WEEK),
    ("d", DAY),
    ("h", HOUR),
    ("m", MINUTE),
    ("s", SECOND),
    ("ms", MILLISECOND),
    ("µs", MICROSECOND),
    ("ns", 1),
];

pub fn duration_from_nanos(nanos: u128) -> Option<Duration> {
    Some(Duration::new(
        (nanos / SECOND).try_into().ok()?,
        (nanos % SECOND) as u32,
    ))
}

/// Reads `1h30m`.
pub fn parse_duration(mut text: &str) -> Option<Duration> {
    let mut nanos = 0u128;
    loop {
        let (count, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        let (unit, rest) = rest.split_at(rest.find(|c: char| c.is_ascii_digit()).unwrap_or(rest.len()));
        let (_, size) = UNITS
            .iter()
            .find(|(name, _)| *name == if unit == "us" { "µs" } else { unit })?;
        nanos = nanos.checked_add(count.parse::<u128>().ok()?.checked_mul(*size)?)?;
        text = rest;
        if text.is_empty() {
            return duration_from_nanos(nanos);
        }
    }
}

pub struct DurationText(pub Duration);

impl fmt::Display for DurationText {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut nanos = self.0.as_nanos();
        if nanos == 0 {
            return f.write_str("0ns");
        }
        for (name, size) in UNITS {
            if nanos >= size {
                write!(f, "{}{name}", nanos / size)?;
                nanos %= size;
            }
        }
        Ok(())
    }
}

/// Reads an RFC 3339 instant, or a date alone as midnight in UTC.
pub fn parse_datetime(text: &str) -> Option<Timestamp> {
    if !text.contains(':') && text.matches('-').count() >= 2 {
        return format!("{text}T00:00:00Z").parse().ok();
    }
    text.parse().ok().filter(|_| !text.contains('['))
}

/// Reads only the full form: date, `T`, time with seconds, and `Z` or an offset with minutes.
pub fn parse_instant(text: &str) -> Option<Timestamp> {
    let bytes = text.as_bytes();
    let shaped = bytes.len() >= 20
        && [(4, b'-'), (7, b'-'), (10, b'T'), (13, b':'), (16, b':')]
            .iter()
            .all(|(at, byte)| bytes[*at] == *byte);
    (shaped && (text.ends_with('Z') || matches!(bytes[bytes.len() - 6..], [b'+' | b'-', _, _, b':', _, _])))
        .then(|| text.parse().ok())?
}

/// RFC 3339 in UTC, with 0, 3, 6 or 9 digits of fraction.
pub struct DatetimeText(pub Timestamp);

impl fmt::Display for DatetimeText {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let digits = match TimeZone::UTC.to_datetime(self.0).subsec_nanosecond() {
            0 => 0,
            nanos if nanos % 1_000_000 == 0 => 3,
            nanos if nanos % 1_000 == 0 => 6,
            _ => 9,
        };
        write!(f, "{:.digits$}", self.0)
    }
}
