//! Reads dates, times and timestamps. Each token fills in some fields, and no field may be given twice.

use super::Zone;
use super::calendar::{CivilDate, DAY, HOUR, MINUTE, MONTHS, SECOND, UNIX_DAYS, WEEKDAYS};
use super::calendar::{checked_date, checked_timestamp};
use super::tokens::{self, Problem, Token};
use crate::error::Result;
use crate::sql::error::{INVALID_PARAMETER_VALUE, error, unexpected_type};
use crate::sql::scalar::{Datum, TimeTz, Type};

type Outcome<T = ()> = Result<T, Problem>;

pub fn parse(data_type: &Type, text: &str) -> Result<Datum> {
    read(data_type, &text.to_ascii_lowercase()).map_err(|problem| problem.into_error(data_type, text))
}

fn read(data_type: &Type, text: &str) -> Outcome<Datum> {
    let tokens = tokens::split(text, is_keyword)?;
    let is_time = matches!(data_type, Type::Time | Type::TimeTz);
    let special = match tokens[..] {
        [Token::Infinity { is_negative: true }] => Some((i32::MIN, i64::MIN)),
        [Token::Infinity { .. } | Token::Word("infinity")] => Some((i32::MAX, i64::MAX)),
        [Token::Word("epoch")] => Some((-UNIX_DAYS as i32, -UNIX_DAYS * DAY)),
        _ => None,
    };
    match special {
        Some(_) if is_time => return Err(Problem::Syntax),
        Some((days, _)) if *data_type == Type::Date => return Ok(Datum::Date(days)),
        Some((_, micros)) => return Ok(Datum::Timestamp(micros)),
        None => {}
    }

    // A time may have a date before it, which decides the offset of a named zone.
    let has_date = matches!(
        tokens[..],
        [Token::Date(_), Token::Time(_), ..] | [Token::Date(_), .., Token::Date(_)]
    );
    let mut fields = Fields::default();
    for (index, token) in tokens.into_iter().enumerate() {
        fields.is_time_only = is_time && !(has_date && index == 0);
        fields.add(token)?;
    }
    if fields.is_after_t {
        return Err(Problem::Syntax);
    }
    if is_time {
        fields.to_time(data_type)
    } else {
        fields.to_date_or_timestamp(data_type)
    }
}

#[derive(Default)]
struct Fields {
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    /// The hours, and the microseconds after them.
    time: Option<(i64, i64)>,
    zone: Option<Zone>,
    is_bc: Option<bool>,
    is_pm: Option<bool>,
    /// It is not checked against the date.
    weekday: Option<()>,
    has_short_year: bool,
    has_month_name: bool,
    is_after_t: bool,
    /// The token in hand cannot be part of a date.
    is_time_only: bool,
}

fn set<T>(field: &mut Option<T>, value: T) -> Outcome {
    match field.replace(value) {
        Some(_) => Err(Problem::Syntax),
        None => Ok(()),
    }
}

impl Fields {
    fn add(&mut self, token: Token) -> Outcome {
        let is_after_t = std::mem::take(&mut self.is_after_t);
        match token {
            Token::Time(text) => self.add_time(text),
            Token::Number(text) if is_after_t || self.is_time_only => self.add_packed_time(text),
            Token::Date(text) if is_after_t || self.is_time_only || self.month.and(self.day).is_some() => {
                self.add_zone_or_packed_time(text)
            }
            _ if is_after_t => Err(Problem::Syntax),
            Token::Date(text) => self.add_date(text),
            Token::Number(text) => self.add_number(text),
            Token::Signed { is_negative, digits } => {
                set(&mut self.zone, Zone::Fixed(tokens::offset(is_negative, digits)?))
            }
            Token::Word(word) => self.add_word(word),
            Token::Infinity { .. } => Err(Problem::Unsupported),
        }
    }

    fn has_whole_date(&self) -> bool {
        self.year.is_some() && self.month.is_some() && self.day.is_some()
    }

    fn add_time(&mut self, text: &str) -> Outcome {
        let (hours, micros) = tokens::clock(text, false)?;
        if hours > 24 || hours * HOUR + micros > DAY {
            return Err(Problem::FieldOverflow);
        }
        set(&mut self.time, (hours, micros))
    }

    /// `0930`, `093015` or `093015.5`.
    fn add_packed_time(&mut self, text: &str) -> Outcome {
        let (number, fraction) = tokens::leading_number(text)?;
        let number = match text.len() - fraction.len() {
            4 => number * 100,
            6 => number,
            _ => return Err(Problem::Syntax),
        };
        let (hours, minutes, seconds) = (number / 10_000, number / 100 % 100, number % 100);
        if hours > 23 || minutes > 59 || seconds > 59 {
            return Err(Problem::Unsupported);
        }
        let micros = minutes * MINUTE + seconds * SECOND + tokens::fraction_in_micros(fraction)?;
        set(&mut self.time, (hours, micros))
    }

    /// `europe/oslo`, or `093015-08`.
    fn add_zone_or_packed_time(&mut self, text: &str) -> Outcome {
        if text.starts_with(|c: char| c.is_ascii_digit()) {
            let (time, offset) = text
                .split_once('-')
                .filter(|_| self.time.is_none())
                .ok_or(Problem::Syntax)?;
            set(&mut self.zone, Zone::Fixed(tokens::offset(true, offset)?))?;
            return self.add_packed_time(time);
        }
        let unknown = || {
            error(
                INVALID_PARAMETER_VALUE,
                format_args!("time zone \"{text}\" not recognized"),
            )
        };
        set(&mut self.zone, Zone::named(text)?.ok_or_else(unknown)?)
    }

    /// A whole date with separators, which must come before all else but a zone.
    fn add_date(&mut self, text: &str) -> Outcome {
        let parts = text
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|part| !part.is_empty());
        let (numbers, words): (Vec<_>, Vec<_>) = parts.partition(|part| part.bytes().all(|byte| byte.is_ascii_digit()));
        if text.ends_with("--") || words.iter().any(|word| word.contains(|c: char| c.is_ascii_digit())) {
            return Err(Problem::Unsupported);
        }
        for word in &words {
            set(&mut self.month, month_named(word).ok_or(Problem::Syntax)?)?;
        }
        for number in numbers {
            if self.has_whole_date() {
                return Err(Problem::Syntax);
            }
            self.add_date_field(number, !words.is_empty())?;
        }
        let has_more = self.time.is_some() || self.weekday.is_some() || self.is_bc.or(self.is_pm).is_some();
        if has_more || !self.has_whole_date() {
            return Err(Problem::Syntax);
        }
        Ok(())
    }

    fn add_number(&mut self, text: &str) -> Outcome {
        let has_no_date = self.year.or(self.month).or(self.day).is_none();
        match text.len() {
            _ if self.has_whole_date() => self.add_packed_time(text),
            _ if text.contains('.') && has_no_date => self.add_date(text),
            _ if text.contains('.') => Err(Problem::Unsupported),
            6.. if has_no_date || self.time.is_none() => {
                let (number, _) = tokens::leading_number(text)?;
                self.has_short_year = text.len() == 6;
                set(&mut self.year, number / 10_000)?;
                set(&mut self.month, number / 100 % 100)?;
                set(&mut self.day, number % 100)
            }
            _ => self.add_date_field(text, self.has_month_name),
        }
    }

    /// The order is month, day, year, unless a number of three digits or more comes first.
    fn add_date_field(&mut self, digits: &str, has_month_name: bool) -> Outcome {
        let (number, _) = tokens::leading_number(digits)?;
        if number > i32::MAX.into() {
            return Err(Problem::FieldOverflow);
        }
        let is_long = digits.len() >= 3;
        let is_year = match (self.year, self.month, self.day) {
            // This is a day of the year, as in `2024-045`.
            (Some(_), None, None) if digits.len() == 3 && (1..=366).contains(&number) => {
                return Err(Problem::Unsupported);
            }
            (None, None, None) => is_long,
            (None, Some(_), None) => is_long && has_month_name,
            (None, Some(_), Some(_)) => true,
            _ => false,
        };
        if is_year {
            self.has_short_year = !is_long;
            set(&mut self.year, number)
        } else if self.month.is_none() {
            set(&mut self.month, number)
        } else {
            set(&mut self.day, number)
        }
    }

    fn add_word(&mut self, word: &str) -> Outcome {
        if let Some(zone) = Zone::abbreviated(word) {
            return set(&mut self.zone, zone);
        }
        match word {
            "at" | "on" => Ok(()),
            "am" | "pm" => set(&mut self.is_pm, word == "pm"),
            "ad" | "bc" => set(&mut self.is_bc, word == "bc"),
            "t" if self.is_time_only || self.has_whole_date() => {
                self.is_after_t = true;
                Ok(())
            }
            "t" => Err(Problem::Syntax),
            "allballs" if self.is_time_only => {
                set(&mut self.time, (0, 0))?;
                set(&mut self.zone, Zone::UTC)
            }
            _ if self.is_time_only && (is_weekday(word) || month_named(word).is_some()) => Err(Problem::Syntax),
            _ if is_weekday(word) => set(&mut self.weekday, ()),
            _ if let Some(month) = month_named(word) => {
                // In `8 January`, the number was first taken for the month.
                if !self.has_month_name && self.day.is_none() && matches!(self.month, Some(1..=31)) {
                    self.day = self.month.take();
                }
                self.has_month_name = true;
                set(&mut self.month, month)
            }
            _ if is_keyword(word) => Err(Problem::Unsupported),
            _ => set(&mut self.zone, Zone::named(word)?.ok_or(Problem::Syntax)?),
        }
    }

    /// `None` if a field is missing. Those that are there must be in range even so.
    fn date(&self) -> Outcome<Option<CivilDate>> {
        let year = match self.year {
            Some(0) if self.is_bc == Some(true) || !self.has_short_year => return Err(Problem::FieldOverflow),
            Some(year) if year > i32::MAX.into() => return Err(Problem::FieldOverflow),
            Some(year) if self.is_bc == Some(true) => 1 - year,
            Some(year @ ..70) if self.has_short_year => year + 2000,
            Some(year) if self.has_short_year => year + 1900,
            year => year.unwrap_or(2000),
        };
        let date = CivilDate::new(year, self.month.unwrap_or(1), self.day.unwrap_or(1));
        if !date.is_valid() {
            return Err(Problem::FieldOverflow);
        }
        Ok(self.has_whole_date().then_some(date))
    }

    fn time_of_day(&self) -> Outcome<i64> {
        let (hours, micros) = self.time.unwrap_or_default();
        let hours = match self.is_pm {
            Some(_) if hours > 12 => return Err(Problem::FieldOverflow),
            Some(is_pm) => hours % 12 + if is_pm { 12 } else { 0 },
            None => hours,
        };
        Ok(hours * HOUR + micros)
    }

    fn to_date_or_timestamp(&self, data_type: &Type) -> Outcome<Datum> {
        let date = self.date()?;
        let time = self.time_of_day()?;
        let days = date.ok_or(Problem::Syntax)?.to_days();
        let local = i128::from(days) * i128::from(DAY) + i128::from(time);
        let offset = match (data_type, &self.zone) {
            (Type::Date, _) => return Ok(Datum::Date(checked_date(days)?)),
            (Type::TimestampTz, Some(zone)) => zone.offset_for_local(local),
            (Type::Timestamp | Type::TimestampTz, _) => 0,
            _ => return Err(unexpected_type().into()),
        };
        Ok(Datum::Timestamp(checked_timestamp(
            local - i128::from(offset) * i128::from(SECOND),
        )?))
    }

    fn to_time(&self, data_type: &Type) -> Outcome<Datum> {
        let date = self.date()?;
        let micros = self.time_of_day()?;
        if micros > DAY {
            return Err(Problem::FieldOverflow);
        }
        let seconds_east = match (&self.zone, date) {
            _ if self.time.is_none() => return Err(Problem::Syntax),
            (None, _) => 0,
            (Some(Zone::Fixed(seconds)), _) => *seconds,
            (Some(zone), Some(date)) => {
                zone.offset_for_local(i128::from(date.to_days()) * i128::from(DAY) + i128::from(micros))
            }
            (Some(_), None) => return Err(Problem::Unsupported),
        };
        Ok(match data_type {
            Type::Time => Datum::Time(micros),
            _ => Datum::TimeTz(TimeTz { micros, seconds_east }),
        })
    }
}

fn is_name(word: &str, name: &str) -> bool {
    word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(&name[..3])
}

fn month_named(word: &str) -> Option<i64> {
    let word = if word == "sept" { "sep" } else { word };
    let index = MONTHS.iter().position(|name| is_name(word, name))?;
    Some(index as i64 + 1)
}

fn is_weekday(word: &str) -> bool {
    matches!(word, "tues" | "weds" | "thur" | "thurs") || WEEKDAYS.iter().any(|name| is_name(word, name))
}

/// Whether the word has a meaning in a date, other than as a zone.
pub(super) fn is_keyword(word: &str) -> bool {
    const OTHERS: [&str; 28] = [
        "t",
        "at",
        "on",
        "am",
        "pm",
        "ad",
        "bc",
        "allballs",
        "epoch",
        "infinity",
        "now",
        "today",
        "tomorrow",
        "yesterday",
        "dst",
        "j",
        "jd",
        "julian",
        "y",
        "m",
        "d",
        "h",
        "mm",
        "s",
        "dow",
        "doy",
        "isodow",
        "isoyear",
    ];
    OTHERS.contains(&word) || is_weekday(word) || month_named(word).is_some()
}
