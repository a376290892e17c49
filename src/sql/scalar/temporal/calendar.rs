//! The Gregorian calendar, in days and microseconds since 2000-01-01.

use super::out_of_range;
use crate::error::Result;

pub const SECOND: i64 = 1_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// The days from 1970-01-01 to 2000-01-01.
pub const UNIX_DAYS: i64 = 10_957;
/// The Julian day of 2000-01-01. Julian day 0 is PostgreSQL's first date.
pub const JULIAN_DAYS: i64 = 2_451_545;
/// The calendar repeats after 400 years, which have this many days.
pub const CYCLE_DAYS: i64 = 146_097;
/// 5874898-01-01
const END_OF_DATES: i64 = 2_145_031_949;
/// 294277-01-01
const END_OF_TIMESTAMPS: i64 = 106_751_983 * DAY;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = [
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];

/// A day by its fields. The year 0 is 1 BC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CivilDate {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl CivilDate {
    pub fn new(year: i64, month: i64, day: i64) -> Self {
        Self { year, month, day }
    }

    pub fn from_days(days: i64) -> Self {
        // Years are counted from March here, so that a leap day is the last of its year.
        let since_march = days - 60;
        let day_of_cycle = since_march.rem_euclid(CYCLE_DAYS);
        let year_of_cycle = (day_of_cycle - day_of_cycle / 1460 + day_of_cycle / 36_524 - day_of_cycle / 146_096) / 365;
        let day_of_year = day_of_cycle - (365 * year_of_cycle + year_of_cycle / 4 - year_of_cycle / 100);
        let months = (5 * day_of_year + 2) / 153;
        let month = (months + 2) % 12 + 1;
        Self {
            year: 2000 + 400 * since_march.div_euclid(CYCLE_DAYS) + year_of_cycle + i64::from(month <= 2),
            month,
            day: day_of_year - (153 * months + 2) / 5 + 1,
        }
    }

    pub fn to_days(self) -> i64 {
        let years = self.year - 2000 - i64::from(self.month <= 2);
        let leap_days = years.div_euclid(4) - years.div_euclid(100) + years.div_euclid(400);
        let day_of_year = (153 * ((self.month + 9) % 12) + 2) / 5 + self.day - 1;
        365 * years + leap_days + day_of_year + 60
    }

    pub fn days_in_month(self) -> i64 {
        let is_leap = self.year % 4 == 0 && (self.year % 100 != 0 || self.year % 400 == 0);
        match self.month {
            2 => 28 + i64::from(is_leap),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }

    pub fn is_valid(self) -> bool {
        (1..=12).contains(&self.month) && (1..=self.days_in_month()).contains(&self.day)
    }

    /// A day that the new month lacks becomes its last.
    #[must_use]
    pub fn plus_months(self, months: i64) -> Self {
        let total = self.year * 12 + self.month - 1 + months;
        let mut later = Self::new(total.div_euclid(12), total.rem_euclid(12) + 1, self.day);
        later.day = later.day.min(later.days_in_month());
        later
    }

    pub fn day_of_year(self) -> i64 {
        self.to_days() - Self::new(self.year, 1, 1).to_days() + 1
    }

    /// Monday is 1, and Sunday 7.
    pub fn iso_weekday(self) -> i64 {
        (self.to_days() + 5).rem_euclid(7) + 1
    }

    /// The ISO year and week. A week belongs to the year that its Thursday is in.
    pub fn iso_week(self) -> (i64, i64) {
        let thursday = Self::from_days(self.to_days() + 4 - self.iso_weekday());
        (thursday.year, (thursday.day_of_year() - 1) / 7 + 1)
    }
}

/// A time of day, or the time of an interval, by its fields. All have its sign.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub micros: i64,
}

impl Clock {
    pub fn of(micros: i64) -> Self {
        Self {
            hour: micros / HOUR,
            minute: micros % HOUR / MINUTE,
            second: micros % MINUTE / SECOND,
            micros: micros % SECOND,
        }
    }
}

/// A finite timestamp's date and time of day.
pub fn split(timestamp: i64) -> (CivilDate, i64) {
    (
        CivilDate::from_days(timestamp.div_euclid(DAY)),
        timestamp.rem_euclid(DAY),
    )
}

pub fn join(date: CivilDate, time: i64) -> Result<i64> {
    checked_timestamp(i128::from(date.to_days()) * i128::from(DAY) + i128::from(time))
}

pub fn checked_timestamp(micros: i128) -> Result<i64> {
    let range = i128::from(-JULIAN_DAYS * DAY)..i128::from(END_OF_TIMESTAMPS);
    if !range.contains(&micros) {
        return Err(out_of_range("timestamp"));
    }
    Ok(micros as i64)
}

pub fn checked_date(days: i64) -> Result<i32> {
    if !(-JULIAN_DAYS..END_OF_DATES).contains(&days) {
        return Err(out_of_range("date"));
    }
    Ok(days as i32)
}

pub fn is_infinite(timestamp: i64) -> bool {
    timestamp == i64::MIN || timestamp == i64::MAX
}

pub fn is_infinite_date(days: i32) -> bool {
    days == i32::MIN || days == i32::MAX
}
