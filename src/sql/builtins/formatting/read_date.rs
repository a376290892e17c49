//! `to_date` and `to_timestamp`.

use super::date_pattern::{self, Field, Part, is_separator};
use super::pattern_text;
use crate::error::{Error, Result};
use crate::sql::builtins::Call;
use crate::sql::error::{DATETIME_FIELD_OVERFLOW, INVALID_DATETIME_FORMAT, error, fail, unsupported};
use crate::sql::scalar::temporal::calendar::{self, CivilDate, HOUR, MINUTE, MONTHS, SECOND, WEEKDAYS};
use crate::sql::scalar::{Datum, Type, temporal};

pub fn to_date(call: &Call, args: &[Datum]) -> Result<Datum> {
    let fields = read(call, args)?;
    let date = fields.date()?;
    // The time is not used, but must be valid.
    fields.time()?;
    calendar::checked_date(date.to_days()).map(Datum::Date)
}

pub fn to_timestamp(call: &Call, args: &[Datum]) -> Result<Datum> {
    let fields = read(call, args)?;
    let timestamp = Datum::Timestamp(calendar::join(fields.date()?, fields.time()?)?);
    temporal::apply_modifier(&timestamp, &Type::TimestampTz, fields.precision.unwrap_or(-1))
}

/// As in PostgreSQL, 0 also stands for a field that was not given.
#[derive(Default)]
struct Fields {
    year: i64,
    month: i64,
    day: i64,
    day_of_year: i64,
    is_bc: i64,
    hour: i64,
    is_pm: i64,
    has_12_hours: bool,
    minute: i64,
    second: i64,
    millis: i64,
    micros: i64,
    precision: Option<i32>,
    is_west: bool,
    zone_hours: i64,
    zone_minutes: i64,
}

struct Input<'a> {
    rest: &'a str,
    /// The field in hand, for errors.
    keyword: &'static str,
    /// Its number takes all the digits that there are, since nothing that follows needs some.
    is_open_ended: bool,
}

fn read(call: &Call, args: &[Datum]) -> Result<Fields> {
    let text = call.read(&args[0])?;
    let parts = date_pattern::parse(pattern_text(call, &args[1])?);
    let mut input = Input {
        rest: text,
        keyword: "",
        is_open_ended: false,
    };
    let mut fields = Fields::default();
    // How many more characters were skipped since the last field than the pattern had.
    let mut surplus = 0;
    for (index, part) in parts.iter().enumerate() {
        if input.rest.is_empty() {
            break;
        }
        if index == 0 || matches!(part, Part::Field(_)) {
            surplus += input.skip_spaces();
        }
        match part {
            Part::Separator(_) if input.rest.starts_with(is_separator) => input.skip_character(),
            Part::Separator(_) => surplus -= 1,
            Part::Literal(_) if surplus > 0 => surplus -= 1,
            Part::Literal(_) => input.skip_character(),
            Part::Field(field) => {
                input.keyword = field.keyword;
                input.is_open_ended = field.is_unpadded || field.ordinal.is_some() || !is_digits(parts.get(index + 1));
                // A separator may have taken the sign of an offset.
                let is_after_minus = surplus > 0 && text[..text.len() - input.rest.len()].ends_with('-');
                fields.read(*field, &mut input, is_after_minus)?;
                surplus = input.skip_spaces();
            }
        }
    }
    Ok(fields)
}

fn is_digits(part: Option<&Part>) -> bool {
    const WORDS: [&str; 17] = [
        "A.D.", "A.M.", "AD", "AM", "B.C.", "BC", "DAY", "DY", "FX", "MONTH", "MON", "OF", "P.M.", "PM", "RM", "TZH",
        "TZ",
    ];
    match part {
        Some(Part::Field(field)) => !WORDS.contains(&field.keyword),
        Some(Part::Literal(character)) => character.is_ascii_digit(),
        _ => false,
    }
}

impl Input<'_> {
    fn skip_character(&mut self) {
        let mut characters = self.rest.chars();
        characters.next();
        self.rest = characters.as_str();
    }

    fn skip_spaces(&mut self) -> i64 {
        let before = self.rest.len();
        self.rest = self.rest.trim_ascii_start();
        (before - self.rest.len()) as i64
    }

    fn invalid(&self) -> Error {
        error(
            INVALID_DATETIME_FORMAT,
            format_args!("invalid value \"{:.10}\" for \"{}\"", self.rest, self.keyword),
        )
    }

    /// Gives the number, and how many characters it had.
    fn number(&mut self, width: usize) -> Result<(i64, usize)> {
        self.skip_spaces();
        let unsigned = self.rest.strip_prefix(['+', '-']).unwrap_or(self.rest);
        let available = self.rest.len() - unsigned.trim_start_matches(|c: char| c.is_ascii_digit()).len();
        let length = if self.is_open_ended { available } else { width };
        if length > available || !self.rest[..length].ends_with(|c: char| c.is_ascii_digit()) {
            return Err(self.invalid());
        }
        let Ok(number) = self.rest[..length].parse::<i32>() else {
            fail!(
                DATETIME_FIELD_OVERFLOW,
                "value for \"{}\" in source string is out of range",
                self.keyword
            );
        };
        self.rest = &self.rest[length..];
        Ok((number.into(), length))
    }

    /// Gives the position of the name that is next.
    fn name<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) -> Result<i64> {
        for (index, name) in names.into_iter().enumerate() {
            if let Some((start, rest)) = self.rest.split_at_checked(name.len())
                && start.eq_ignore_ascii_case(name)
            {
                self.rest = rest;
                return Ok(index as i64);
            }
        }
        Err(self.invalid())
    }
}

impl Fields {
    fn read(&mut self, field: Field, input: &mut Input, is_after_minus: bool) -> Result<()> {
        let keyword = field.keyword;
        if field.is_translated {
            return Err(unsupported("The prefix TM in a pattern"));
        }
        self.has_12_hours |= matches!(keyword, "HH" | "HH12" | "AM" | "PM" | "A.M." | "P.M.");
        let mut ignored = 0;
        let (target, value) = match keyword {
            "YYYY" => (&mut self.year, input.number(4)?.0),
            "YYY" | "YY" | "Y" => match input.number(keyword.len())? {
                (year, ..4) => (&mut self.year, year_near_2020(year)),
                (year, _) => (&mut self.year, year),
            },
            "AD" | "BC" => (&mut self.is_bc, input.name(["AD", "BC"])?),
            "A.D." | "B.C." => (&mut self.is_bc, input.name(["A.D.", "B.C."])?),
            "Q" => (&mut ignored, input.number(1)?.0),
            "MM" => (&mut self.month, input.number(2)?.0),
            "MONTH" => (&mut self.month, input.name(MONTHS)? + 1),
            "MON" => (&mut self.month, input.name(MONTHS.map(|name| &name[..3]))? + 1),
            "DD" => (&mut self.day, input.number(2)?.0),
            "DDD" => (&mut self.day_of_year, input.number(3)?.0),
            "DAY" => (&mut ignored, input.name(WEEKDAYS)?),
            "DY" => (&mut ignored, input.name(WEEKDAYS.map(|name| &name[..3]))?),
            "HH" | "HH12" | "HH24" => (&mut self.hour, input.number(2)?.0),
            "AM" | "PM" => (&mut self.is_pm, input.name(["AM", "PM"])?),
            "A.M." | "P.M." => (&mut self.is_pm, input.name(["A.M.", "P.M."])?),
            "MI" => (&mut self.minute, input.number(2)?.0),
            "SS" => (&mut self.second, input.number(2)?.0),
            "MS" => (&mut self.millis, as_fraction(input.number(3)?, 3)),
            "US" => (&mut self.micros, as_fraction(input.number(6)?, 6)),
            _ if let Some(Ok(places)) = keyword.strip_prefix("FF").map(str::parse::<u8>) => {
                self.precision = Some(places.into());
                (&mut self.micros, as_fraction(input.number(places.into())?, 6))
            }
            "TZH" | "OF" => {
                let unsigned = input.rest.strip_prefix(['+', '-']);
                self.is_west = input.rest.starts_with('-') || unsigned.is_none() && is_after_minus;
                input.rest = unsigned.unwrap_or(input.rest);
                let hours = input.number(2)?.0;
                if keyword == "OF" && input.rest.starts_with(':') {
                    input.skip_character();
                    self.zone_minutes = input.number(2)?.0;
                }
                (&mut self.zone_hours, hours)
            }
            "TZM" => (&mut self.zone_minutes, input.number(2)?.0),
            _ => return Err(unsupported(format_args!("Reading a date by the pattern {keyword}"))),
        };
        if *target != 0 && *target != value {
            fail!(
                INVALID_DATETIME_FORMAT,
                "conflicting values for \"{keyword}\" field in formatting string"
            );
        }
        *target = value;
        if field.ordinal.is_some() && is_digits(Some(&Part::Field(field))) {
            input.skip_character();
            input.skip_character();
        }
        Ok(())
    }

    fn date(&self) -> Result<CivilDate> {
        let year = if self.is_bc == 1 { -self.year } else { self.year };
        let year = year + i64::from(year < 0);
        if self.day_of_year != 0 {
            let date = CivilDate::from_days(CivilDate::new(year, 1, self.day_of_year).to_days());
            if self.year == 0 || self.month != 0 || self.day != 0 {
                return Err(unsupported("The pattern DDD without a year, or with a month or a day,"));
            }
            return if date.year == year {
                Ok(date)
            } else {
                Err(field_overflow())
            };
        }
        let or_first = |field| if field == 0 { 1 } else { field };
        let date = CivilDate::new(year, or_first(self.month), or_first(self.day));
        // Without a year, a day past the end of its month runs on into the next.
        let is_plausible = self.year == 0 && (1..=12).contains(&date.month) && (1..=31).contains(&date.day);
        if date.is_valid() || is_plausible {
            Ok(date)
        } else {
            Err(field_overflow())
        }
    }

    /// Microseconds since midnight in UTC.
    fn time(&self) -> Result<i64> {
        let mut hour = self.hour;
        if self.has_12_hours {
            if !(1..=12).contains(&hour) {
                fail!(
                    INVALID_DATETIME_FORMAT,
                    "hour \"{hour}\" is invalid for the 12-hour clock"
                );
            }
            hour = hour % 12 + 12 * self.is_pm;
        }
        let micros = self.millis * 1000 + self.micros;
        let ends = [(hour, 24), (self.minute, 60), (self.second, 60), (micros, SECOND)];
        if ends.iter().any(|(field, end)| !(0..*end).contains(field)) {
            return Err(field_overflow());
        }
        if !(0..16).contains(&self.zone_hours) || !(0..60).contains(&self.zone_minutes) {
            fail!("22009", "time zone displacement out of range");
        }
        let offset = self.zone_hours * HOUR + self.zone_minutes * MINUTE;
        let local = hour * HOUR + self.minute * MINUTE + self.second * SECOND + micros;
        Ok(if self.is_west { local + offset } else { local - offset })
    }
}

fn field_overflow() -> Error {
    error(DATETIME_FIELD_OVERFLOW, "date/time field value out of range")
}

fn year_near_2020(year: i64) -> i64 {
    match year {
        ..70 | 100..520 => year + 2000,
        70..100 => year + 1900,
        _ => year + 1000,
    }
}

/// Digits after a point, so that `5` is 500 of three places.
fn as_fraction((number, length): (i64, usize), places: usize) -> i64 {
    number * 10_i64.pow(places.saturating_sub(length) as u32)
}
