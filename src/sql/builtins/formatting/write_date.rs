//! `to_char` for timestamps and intervals.

use std::fmt::Write;

use super::date_pattern::{self, Case, Field, Part};
use super::{ordinal_suffix, pattern_text};
use crate::error::Result;
use crate::sql::builtins::Call;
use crate::sql::error::{INVALID_DATETIME_FORMAT, fail, unsupported};
use crate::sql::scalar::temporal::calendar::{self, CivilDate, Clock, JULIAN_DAYS, MONTHS, WEEKDAYS};
use crate::sql::scalar::{Datum, Type};

const ROMAN_MONTHS: [&str; 12] = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"];

/// An interval's years, months and days stand in for a date.
struct Moment<'a> {
    date: CivilDate,
    clock: Clock,
    data_type: &'a Type,
}

/// A field's value, with the width that it is padded to.
enum Printed {
    Number(i64, usize),
    Word(&'static str, usize),
    Year(i64),
}

pub fn to_char(call: &Call, args: &[Datum]) -> Result<Datum> {
    let pattern = pattern_text(call, &args[1])?;
    let (date, time) = match args[0] {
        _ if pattern.is_empty() => return Ok(Datum::Null),
        Datum::Timestamp(micros) if !calendar::is_infinite(micros) => calendar::split(micros),
        Datum::Interval(interval) if !interval.is_infinite() => {
            let months = i64::from(interval.months);
            (
                CivilDate::new(months / 12, months % 12, interval.days.into()),
                interval.micros,
            )
        }
        _ => return Ok(Datum::Null),
    };
    let moment = Moment {
        date,
        clock: Clock::of(time),
        data_type: &call.types[0],
    };
    let mut out = String::new();
    for part in date_pattern::parse(pattern) {
        match part {
            Part::Separator(character) | Part::Literal(character) => out.push(character),
            Part::Field(field) => moment.write(field, &mut out)?,
        }
    }
    Ok(out.into())
}

impl Moment<'_> {
    fn write(&self, field: Field, out: &mut String) -> Result<()> {
        let printed = match self.time_field(field) {
            Some(printed) => printed,
            None if *self.data_type == Type::Interval => self.interval_field(field.keyword)?,
            None => self.date_field(field),
        };
        // A fraction keeps its leading zeros.
        let is_fraction = matches!(field.keyword, "MS" | "US") || field.keyword.starts_with("FF");
        let padded = |width| if field.is_unpadded && !is_fraction { 0 } else { width };
        let start = out.len();
        match printed {
            Printed::Word(..) if field.is_translated => return Err(unsupported("The prefix TM in a pattern")),
            Printed::Word(word, width) => {
                _ = write!(out, "{word:0$}", padded(width));
                match field.case {
                    Case::Upper => out[start..].make_ascii_uppercase(),
                    Case::Lower => out[start..].make_ascii_lowercase(),
                    Case::Capitalized => {}
                }
                return Ok(());
            }
            Printed::Number(number, width) => {
                let has_room_for_sign = number < 0 && !is_fraction && field.keyword != "DD";
                _ = write!(out, "{number:00$}", padded(width + usize::from(has_room_for_sign)));
            }
            Printed::Year(year) => _ = write!(out, "{},{:03}", year / 1000, year % 1000),
        }
        if let Some(case) = field.ordinal {
            out.push_str(ordinal_suffix(&out[start..], case == Case::Upper));
        }
        Ok(())
    }

    fn time_field(&self, field: Field) -> Option<Printed> {
        let Clock {
            hour,
            minute,
            second,
            micros,
        } = self.clock;
        let is_pm = hour % 24 >= 12;
        Some(match field.keyword {
            "HH24" => Printed::Number(hour, 2),
            "HH" | "HH12" if hour % 12 == 0 => Printed::Number(12, 2 + usize::from(hour < 0)),
            "HH" | "HH12" => Printed::Number(hour % 12, 2),
            "MI" => Printed::Number(minute, 2),
            "SS" => Printed::Number(second, 2),
            "SSSS" | "SSSSS" => Printed::Number(hour * 3600 + minute * 60 + second, 0),
            "FF1" => Printed::Number(micros / 100_000, 1),
            "FF2" => Printed::Number(micros / 10_000, 2),
            "FF3" | "MS" => Printed::Number(micros / 1000, 3),
            "FF4" => Printed::Number(micros / 100, 4),
            "FF5" => Printed::Number(micros / 10, 5),
            "FF6" | "US" => Printed::Number(micros, 6),
            "AM" | "PM" => Printed::Word(if is_pm { "PM" } else { "AM" }, 0),
            "A.M." | "P.M." => Printed::Word(if is_pm { "P.M." } else { "A.M." }, 0),
            "MM" => Printed::Number(self.date.month, 2),
            "DD" => Printed::Number(self.date.day, 2),
            "FX" => Printed::Word("", 0),
            _ => return None,
        })
    }

    fn interval_field(&self, keyword: &str) -> Result<Printed> {
        let year = self.date.year;
        Ok(match keyword {
            "YYYY" => Printed::Number(year, 4),
            "YYY" | "YY" | "Y" if year >= 0 => last_digits(year, keyword.len()),
            "TZ" | "TZH" | "TZM" | "OF" | "AD" | "BC" | "A.D." | "B.C." | "MONTH" | "MON" | "DAY" | "DY" | "D"
            | "ID" => {
                fail!(
                    INVALID_DATETIME_FORMAT,
                    "invalid format specification for an interval value"
                )
            }
            _ => return Err(unsupported(format_args!("The pattern {keyword} for this interval"))),
        })
    }

    fn date_field(&self, field: Field) -> Printed {
        let date = self.date;
        let in_era = |year: i64| if year > 0 { year } else { 1 - year };
        let month = date.month as usize - 1;
        let weekday = date.iso_weekday() % 7;
        match field.keyword {
            "YYYY" => Printed::Number(in_era(date.year), 4),
            "YYY" | "YY" | "Y" => last_digits(in_era(date.year), field.keyword.len()),
            "Y,YYY" => Printed::Year(in_era(date.year)),
            "IYYY" => Printed::Number(in_era(date.iso_week().0), 4),
            "IYY" | "IY" | "I" => last_digits(in_era(date.iso_week().0), field.keyword.len()),
            "CC" if date.year > 0 => Printed::Number((date.year - 1) / 100 + 1, 2),
            "CC" => Printed::Number(date.year / 100 - 1, 2),
            "AD" | "BC" => Printed::Word(if date.year > 0 { "AD" } else { "BC" }, 0),
            "A.D." | "B.C." => Printed::Word(if date.year > 0 { "A.D." } else { "B.C." }, 0),
            "Q" => Printed::Number((date.month - 1) / 3 + 1, 0),
            "MONTH" => Printed::Word(MONTHS[month], 9),
            "MON" => Printed::Word(&MONTHS[month][..3], 0),
            "RM" => Printed::Word(ROMAN_MONTHS[month], 4),
            "WW" => Printed::Number((date.day_of_year() - 1) / 7 + 1, 2),
            "IW" => Printed::Number(date.iso_week().1, 2),
            "W" => Printed::Number((date.day - 1) / 7 + 1, 0),
            "DAY" => Printed::Word(WEEKDAYS[weekday as usize], 9),
            "DY" => Printed::Word(&WEEKDAYS[weekday as usize][..3], 0),
            "D" => Printed::Number(weekday + 1, 0),
            "ID" => Printed::Number(date.iso_weekday(), 0),
            "DDD" => Printed::Number(date.day_of_year(), 3),
            "IDDD" => Printed::Number((date.iso_week().1 - 1) * 7 + date.iso_weekday(), 3),
            "J" => Printed::Number(date.to_days() + JULIAN_DAYS, 0),
            "OF" if field.is_unpadded => Printed::Word("+0", 0),
            "OF" | "TZH" => Printed::Word("+00", 0),
            "TZM" => Printed::Word("00", 0),
            "TZ" if *self.data_type == Type::TimestampTz => Printed::Word("UTC", 0),
            _ => Printed::Word("", 0),
        }
    }
}

fn last_digits(year: i64, count: usize) -> Printed {
    Printed::Number(year % 10_i64.pow(count as u32), count)
}
