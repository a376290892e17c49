//! Time zones: by name, by abbreviation, or as a POSIX offset.

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::calendar::{CYCLE_DAYS, DAY, SECOND, UNIX_DAYS, checked_timestamp, is_infinite};
use super::{abbreviations, out_of_range, tokens};
use crate::error::Result;
use crate::sql::error::{INVALID_PARAMETER_VALUE, fail, unsupported};

#[derive(Clone, Debug)]
pub enum Zone {
    /// Seconds east of UTC.
    Fixed(i32),
    Named(TimeZone),
    /// `MSK` is Moscow's time without its summer time.
    MoscowStandard(TimeZone),
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    /// As `AT TIME ZONE` reads it: an abbreviation goes before a zone of the same name.
    pub fn parse(text: &str) -> Result<Self> {
        let name = text.to_ascii_lowercase();
        if let Some(zone) = Self::abbreviated(&name) {
            return Ok(zone);
        }
        match Self::named(&name)? {
            Some(zone) => Ok(zone),
            None => fail!(INVALID_PARAMETER_VALUE, "time zone \"{text}\" not recognized"),
        }
    }

    /// As `make_timestamptz` reads it: a bare offset such as `+02` counts to the east.
    pub fn parse_with_iso_offset(text: &str) -> Result<Self> {
        let digits = text.strip_prefix(['+', '-']);
        match digits.map(|digits| tokens::offset(text.starts_with('-'), digits)) {
            Some(Ok(seconds)) => Ok(Self::Fixed(seconds)),
            None if !text.starts_with(|c: char| c.is_ascii_digit()) => Self::parse(text),
            _ => fail!(INVALID_PARAMETER_VALUE, "invalid numeric time zone: \"{text}\""),
        }
    }

    /// The name is in lower case.
    pub fn abbreviated(name: &str) -> Option<Self> {
        if name == "msk" {
            return TimeZone::get("Europe/Moscow").ok().map(Self::MoscowStandard);
        }
        if let Some(minutes) = abbreviations::fixed_offset(name) {
            return Some(Self::Fixed(minutes * 60));
        }
        TimeZone::get(abbreviations::zone_name(name)?).ok().map(Self::Named)
    }

    /// A name such as `europe/oslo`, or a POSIX offset such as `utc+3`, which counts to the west.
    pub(super) fn named(name: &str) -> Result<Option<Self>> {
        if let Ok(zone) = TimeZone::get(name)
            && !zone.is_unknown()
        {
            if zone.following(Timestamp::MIN).next().is_none() {
                return Ok(Some(Self::Fixed(zone.to_offset(Timestamp::UNIX_EPOCH).seconds())));
            }
            return Ok(Some(Self::Named(zone)));
        }
        if name == "localtime" || name.starts_with("posix") || name.starts_with("right/") || name.starts_with(':') {
            return Err(unsupported(format_args!("The time zone \"{name}\"")));
        }
        let offset = match name.strip_prefix('<') {
            Some(quoted) => quoted.split_once('>').map_or("", |(_, offset)| offset),
            None => name.trim_start_matches(|c: char| !c.is_ascii_digit() && !"+-,".contains(c)),
        };
        let digits = offset.strip_prefix(['+', '-']).unwrap_or(offset);
        let summer = digits.trim_start_matches(|c: char| c.is_ascii_digit() || c == ':');
        let Some(seconds) = posix_seconds(&digits[..digits.len() - summer.len()]) else {
            return Ok(None);
        };
        if !summer.is_empty() {
            return Err(unsupported(format_args!(
                "The POSIX time zone \"{name}\", which has a summer time,"
            )));
        }
        Ok(Some(Self::Fixed(if offset.starts_with('-') {
            seconds
        } else {
            -seconds
        })))
    }

    /// The time on the zone's clocks at an instant. It may be some hours outside the range of timestamps.
    pub fn to_local(&self, instant: i64) -> Result<i64> {
        if is_infinite(instant) {
            return Ok(instant);
        }
        let offset = i64::from(self.offset_at(nearby(instant.into()))) * SECOND;
        instant.checked_add(offset).ok_or_else(|| out_of_range("timestamp"))
    }

    /// The instant at which the zone's clocks show a time.
    pub fn to_instant(&self, local: i64) -> Result<i64> {
        if is_infinite(local) {
            return Ok(local);
        }
        checked_timestamp(i128::from(local) - i128::from(self.offset_for_local(local.into())) * i128::from(SECOND))
    }

    fn offset_at(&self, instant: Timestamp) -> i32 {
        match self {
            Self::Fixed(seconds) => *seconds,
            Self::MoscowStandard(zone) if zone.to_offset_info(instant).abbreviation() != "MSK" => 3 * 3600,
            Self::Named(zone) | Self::MoscowStandard(zone) => zone.to_offset(instant).seconds(),
        }
    }

    /// A time that the clocks skip has the offset from before the change, and one that they repeat has that from after it.
    pub(super) fn offset_for_local(&self, local: i128) -> i32 {
        let zone = match self {
            Self::Fixed(seconds) => return *seconds,
            Self::Named(zone) | Self::MoscowStandard(zone) => zone,
        };
        let civil = Offset::UTC.to_datetime(nearby(local));
        let (AmbiguousOffset::Unambiguous { offset }
        | AmbiguousOffset::Gap { before: offset, .. }
        | AmbiguousOffset::Fold { after: offset, .. }) = zone.to_ambiguous_timestamp(civil).offset();
        match self {
            Self::MoscowStandard(_) => self.offset_at(offset.to_timestamp(civil).unwrap_or_default()),
            _ => offset.seconds(),
        }
    }
}

/// `3`, `05:30` or `05:30:15`, of up to a week.
fn posix_seconds(text: &str) -> Option<i32> {
    let mut parts = text.split(':');
    let mut seconds = 0;
    for (size, most) in [(3600, 167), (60, 59), (1, 60)] {
        let count: i32 = parts.next().unwrap_or("0").parse().ok()?;
        if count > most {
            return None;
        }
        seconds += size * count;
    }
    parts.next().is_none().then_some(seconds)
}

/// An instant that jiff can hold, with the same rules. Those of the far future repeat with the calendar.
fn nearby(micros: i128) -> Timestamp {
    let cycle = i128::from(CYCLE_DAYS * DAY);
    let micros = if micros > 2 * cycle {
        cycle + micros % cycle
    } else {
        micros
    };
    let seconds = micros.div_euclid(SECOND.into()) as i64 + UNIX_DAYS * (DAY / SECOND);
    Timestamp::from_second(seconds).unwrap_or(Timestamp::MIN)
}
