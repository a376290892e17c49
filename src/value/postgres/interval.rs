//! PostgreSQL's `interval`: months, days and a time, which are kept apart because their lengths vary.

use std::fmt;
use std::time::Duration;

use jiff::Span;
use jiff::tz::Offset;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;

use super::datetime::{FarDate, parse_clock};

const SECOND: i128 = 1_000_000;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
const DAY: i128 = 24 * HOUR;
/// When intervals are compared, a month counts as this many days.
const MONTH: i128 = 30;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interval {
    months: i128,
    days: i128,
    micros: i128,
    /// 1 for `infinity`, and -1 for `-infinity`.
    infinities: i128,
}

#[derive(Clone, Copy)]
enum Unit {
    Months(i128),
    Days(i128),
    Micros(i128),
}

impl Interval {
    /// Reads `P1Y2M3DT4H`, `1 year 2 mons 04:05:06`, `90 minutes ago` or `1h30m`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        match text.as_str() {
            "" => None,
            "infinity" | "+infinity" => Some(Self {
                infinities: 1,
                ..Self::default()
            }),
            "-infinity" => Some(Self {
                infinities: -1,
                ..Self::default()
            }),
            _ if let Some(fields) = text.strip_prefix('p') => Self::parse_iso(fields),
            _ if let Some(forwards) = text.strip_suffix(" ago") => Self::parse_words(forwards).map(Self::negated),
            _ => Self::parse_words(&text),
        }
    }

    fn parse_iso(fields: &str) -> Option<Self> {
        let (date, time) = fields.split_once('t').unwrap_or((fields, ""));
        // Before the T, an M is months.
        Self::parse_words(&format!("{} {time}", date.replace('m', "mon")))
    }

    fn parse_words(text: &str) -> Option<Self> {
        let mut total = Self::default();
        let mut rest = text.trim();
        while !rest.is_empty() {
            let (number, after) = rest.split_at(
                rest.find(|c: char| !c.is_ascii_digit() && !"+-.:".contains(c))
                    .unwrap_or(rest.len()),
            );
            rest = after.trim_start();
            if number.contains(':') {
                let micros = parse_clock(number.trim_start_matches(['+', '-']))? / 1000;
                total.micros += if number.starts_with('-') { -micros } else { micros };
                continue;
            }
            let (unit, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len()));
            total.add_units(Decimal::from_str_exact(number).ok()?, unit_named(unit)?)?;
            rest = after.trim_start_matches([' ', ',']);
        }
        Some(total)
    }

    /// A fraction of a month spills into days, and one of a day into the time.
    fn add_units(&mut self, count: Decimal, unit: Unit) -> Option<()> {
        let (Unit::Months(size) | Unit::Days(size) | Unit::Micros(size)) = unit;
        let count = count.checked_mul(size.into())?;
        match unit {
            Unit::Months(1) => {
                self.months += i128::from(count.trunc().to_i32()?);
                self.add_units(count.fract(), Unit::Days(MONTH))?;
            }
            Unit::Months(_) => self.months += i128::from(count.round().to_i32()?),
            Unit::Days(_) => {
                self.days += i128::from(count.trunc().to_i32()?);
                self.add_units(count.fract(), Unit::Micros(DAY))?;
            }
            Unit::Micros(_) => self.micros += i128::from(count.round().to_i64()?),
        }
        Some(())
    }

    /// What intervals are ordered by: microseconds, with 30 days to a month and 24 hours to a day.
    pub fn length(self) -> i128 {
        match self.infinities.signum() {
            0 => (self.months * MONTH + self.days) * DAY + self.micros,
            sign => sign * i128::MAX,
        }
    }

    #[must_use]
    pub fn negated(self) -> Self {
        Self::default().plus(self, -1)
    }

    pub fn parts(self) -> [i128; 4] {
        [self.months, self.days, self.micros, self.infinities]
    }

    pub fn from_parts([months, days, micros, infinities]: [i128; 4]) -> Self {
        Self {
            months,
            days,
            micros,
            infinities,
        }
    }

    /// This one, and so many times the other.
    #[must_use]
    pub fn plus(self, other: Self, times: i64) -> Self {
        let add = |own: i128, other: i128| own.saturating_add(other.saturating_mul(times.into()));
        Self {
            months: add(self.months, other.months),
            days: add(self.days, other.days),
            micros: add(self.micros, other.micros),
            infinities: add(self.infinities, other.infinities),
        }
    }

    /// `None` if PostgreSQL could not hold it either.
    pub fn in_range(self) -> Option<Self> {
        let fits = i32::try_from(self.months).is_ok()
            && i32::try_from(self.days).is_ok()
            && i64::try_from(self.micros).is_ok();
        fits.then_some(self)
    }

    /// `None` if the result is out of range, or does not exist.
    pub fn divided(self, divisor: f64) -> Option<Self> {
        if divisor == 0.0 {
            return None;
        }
        self.scaled(|field| field / divisor)
    }

    pub fn multiplied(self, factor: f64) -> Option<Self> {
        self.scaled(|field| field * factor)
    }

    fn scaled(self, scaled: impl Fn(f64) -> f64) -> Option<Self> {
        if self.infinities != 0 {
            let sign = scaled(self.infinities as f64);
            return (sign != 0.0 && !sign.is_nan()).then(|| Self {
                infinities: sign.signum() as i128,
                ..Self::default()
            });
        }
        let fields = [self.months, self.days, self.micros];
        let [months, days, micros] = scale_interval(fields.map(|field| field as f64), scaled)?;
        Self {
            months,
            days,
            micros,
            infinities: 0,
        }
        .in_range()
    }

    /// Adds it to an instant, in nanoseconds since 1970, by the calendar in UTC.
    pub fn after(self, instant: i128) -> Option<i128> {
        let start = FarDate::from_nanos(instant)?;
        if start.is_infinite() {
            return Some(instant);
        }
        if self.infinities != 0 {
            return Some(self.infinities.signum() * FarDate::INFINITY);
        }
        let (nearby, _) = start.in_calendar();
        let months = Span::new().try_months(i64::try_from(self.months).ok()?).ok()?;
        let later = Offset::UTC
            .to_timestamp(Offset::UTC.to_datetime(nearby).checked_add(months).ok()?)
            .ok()?;
        let by_months = later.as_nanosecond() - nearby.as_nanosecond();
        Some(instant + by_months + (self.days * DAY + self.micros) * 1000)
    }
}

/// Multiplies or divides an interval's months, days and microseconds. Fractions of a month spill into days, and
/// those of a day into the time. The floats round as PostgreSQL's do. `None` if the months or days are out of range.
pub fn scale_interval(fields: [f64; 3], scaled: impl Fn(f64) -> f64) -> Option<[i128; 3]> {
    const SECONDS_PER_DAY: f64 = 86_400.0;
    let to_six_places = |number: f64| (number * 1e6).round_ties_even() / 1e6;
    let [months, days, micros] = fields.map(scaled);
    let fits = |field: f64| (f64::from(i32::MIN)..-f64::from(i32::MIN)).contains(&field);
    if !fits(months) || !fits(days) {
        return None;
    }
    let spilled_days = to_six_places(months.fract() * MONTH as f64);
    let spilled_seconds = to_six_places((days.fract() + spilled_days - spilled_days.trunc()) * SECONDS_PER_DAY);
    let whole_days = days.trunc() + spilled_days.trunc() + (spilled_seconds / SECONDS_PER_DAY).trunc();
    let micros = micros + spilled_seconds % SECONDS_PER_DAY * SECOND as f64;
    Some([months as i128, whole_days as i128, micros.round_ties_even() as i128])
}

impl From<Duration> for Interval {
    fn from(duration: Duration) -> Self {
        let micros = duration.as_micros() as i128;
        Self {
            days: micros / DAY,
            micros: micros % DAY,
            ..Self::default()
        }
    }
}

fn unit_named(name: &str) -> Option<Unit> {
    let singular = name.strip_suffix('s').filter(|stem| stem.len() > 1).unwrap_or(name);
    Some(match singular {
        "y" | "yr" | "year" => Unit::Months(12),
        "mon" | "month" => Unit::Months(1),
        "w" | "week" => Unit::Days(7),
        "d" | "day" => Unit::Days(1),
        "h" | "hr" | "hour" => Unit::Micros(HOUR),
        "m" | "min" | "minute" => Unit::Micros(MINUTE),
        "" | "s" | "sec" | "second" => Unit::Micros(SECOND),
        "ms" | "msec" | "millisecond" => Unit::Micros(1000),
        "us" | "usec" | "microsecond" => Unit::Micros(1),
        _ => return None,
    })
}

/// ISO 8601, as PostgreSQL writes it.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.infinities != 0 {
            return f.write_str(if self.infinities < 0 { "-infinity" } else { "infinity" });
        }
        if *self == Self::default() {
            return f.write_str("PT0S");
        }
        let field = |f: &mut fmt::Formatter, count: i128, unit: char| {
            if count == 0 { Ok(()) } else { write!(f, "{count}{unit}") }
        };
        f.write_str("P")?;
        field(f, self.months / 12, 'Y')?;
        field(f, self.months % 12, 'M')?;
        field(f, self.days, 'D')?;
        if self.micros != 0 {
            f.write_str("T")?;
        }
        field(f, self.micros / HOUR, 'H')?;
        field(f, self.micros % HOUR / MINUTE, 'M')?;
        match self.micros % MINUTE {
            0 => Ok(()),
            micros => write!(f, "{}S", Decimal::new(micros as i64, 6).normalize()),
        }
    }
}
