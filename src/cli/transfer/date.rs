//! Dates and times as people and spreadsheets write them: `15.03.2024 09:30`, `March 15, 2024` or `45366`.

use std::sync::LazyLock;

use jiff::civil::{Date, DateTime, Time, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use regex::Regex;

use super::number::is_digits;
use super::options::{DateNumbers, DateOrder, FileOptions, ambiguous};
use crate::error::{Error, Result, bail};

/// A time of day at the end of the text, and perhaps its offset.
static TIME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix) (?: T | ,?\s+ (?:at\s+)? )
        (?<clock> [0-9]{1,2} : [0-9]{2} (?: : [0-9]{2} (?: [.,][0-9]+ )? )? (?: \s*[ap]m )? )
        \s* (?<utc> Z | UTC | GMT )? \s* (?<offset> [+-][0-9]{2} (?: :?[0-9]{2} )? )? $";
    Regex::new(pattern).expect("the pattern is valid")
});

const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

/// Text, split into its date and its time.
pub struct Written<'a> {
    date: &'a str,
    time: Option<Time>,
    offset: Option<&'a str>,
}

/// The dates that text can mean.
pub enum Readings {
    /// The year comes first with four digits, or the month has its name.
    Certain(Date),
    /// One for each order in which it is a date. None if it is no date.
    ByOrder(Vec<(DateOrder, Date)>),
}

impl<'a> Written<'a> {
    pub fn split(text: &'a str) -> Option<Self> {
        let Some(found) = TIME.captures(text) else {
            return Some(Self {
                date: text,
                time: None,
                offset: None,
            });
        };
        let clock: String = found["clock"].split_whitespace().collect();
        let clock = clock.to_uppercase().replace(',', ".");
        let formats = ["%H:%M", "%H:%M:%S%.f", "%I:%M%p", "%I:%M:%S%.f%p"];
        let time = formats.iter().find_map(|format| Time::strptime(format, &clock).ok())?;
        let offset = found.name("offset").map(|offset| offset.as_str());
        Some(Self {
            date: &text[..found.get(0)?.start()],
            time: Some(time),
            offset: offset.or(found.name("utc").map(|_| "Z")),
        })
    }

    pub fn is_local_time(&self) -> bool {
        self.time.is_some() && self.offset.is_none()
    }

    pub fn readings(&self, options: &FileOptions) -> Readings {
        let words = words(self.date);
        let [a, b, c] = &words[..] else {
            return Readings::ByOrder(Vec::new());
        };
        let in_order = |order| match order {
            DateOrder::Dmy => calendar_date(c, b, a, options),
            DateOrder::Mdy => calendar_date(c, a, b, options),
            DateOrder::Ymd => calendar_date(a, b, c, options),
        };
        let evident = if !is_digits(a) {
            Some(DateOrder::Mdy)
        } else if a.len() == 4 {
            Some(DateOrder::Ymd)
        } else if !is_digits(b) && (c.len() == 4 || options.date_order != Some(DateOrder::Ymd)) {
            Some(DateOrder::Dmy)
        } else {
            None
        };
        if let Some(order) = evident {
            return in_order(order).map_or(Readings::ByOrder(Vec::new()), Readings::Certain);
        }
        let orders = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd].into_iter();
        Readings::ByOrder(orders.filter_map(|order| Some((order, in_order(order)?))).collect())
    }

    /// The instant on that date. A date with no time is midnight in UTC, as it is in a query.
    pub fn on(&self, date: Date, options: &FileOptions) -> Result<Timestamp> {
        // Spreadsheets put these years in the 1900s, and POSIX in the 2000s.
        let has_short_year = words(self.date).iter().all(|word| word.len() < 4 || !is_digits(word));
        if has_short_year && options.first_year.is_none() && (2030..=2068).contains(&date.year()) {
            return Err(ambiguous(format_args!(
                "`{}` may be in {} or in {}. Give the earliest year that two digits stand for, as in --first-year 1930",
                self.date,
                date.year() - 100,
                date.year()
            )));
        }
        match (self.time, self.offset) {
            (None, _) => in_zone(date.into(), None),
            (Some(time), None) => in_zone(date.to_datetime(time), options.time_zone.as_ref()),
            (Some(time), Some(offset)) => format!("{date}T{time}{offset}").parse().map_err(Error::invalid),
        }
    }
}

/// The numbers and the month's name, in lower case: `Friday, March 15th, 2024` gives `march`, `15` and `2024`.
fn words(date: &str) -> Vec<String> {
    let date = date.to_lowercase();
    let is_weekday = |word: &str| word.len() >= 3 && WEEKDAYS.iter().any(|day| day.starts_with(word));
    let without_ordinal = |word: &str| {
        let number = ["st", "nd", "rd", "th"].iter().find_map(|end| word.strip_suffix(end));
        number.filter(|number| is_digits(number)).unwrap_or(word).to_owned()
    };
    date.split(|c: char| c.is_whitespace() || "/.,-年月日".contains(c))
        .filter(|word| !word.is_empty() && !is_weekday(word) && *word != "of")
        .map(without_ordinal)
        .collect()
}

fn calendar_date(year: &str, month: &str, day: &str, options: &FileOptions) -> Option<Date> {
    if !is_digits(year) || !is_digits(day) || day.len() > 2 {
        return None;
    }
    let first_year = options.first_year.unwrap_or(1969);
    let year = match (year.len(), year.parse::<i16>().ok()?) {
        (4, year) => year,
        (2, year) => first_year + (year - first_year).rem_euclid(100),
        _ => return None,
    };
    let month = if month == "sept" { "sep" } else { month };
    let text = format!("{day} {month} {year:04}");
    let formats = ["%d %m %Y", "%d %b %Y", "%d %B %Y"];
    formats.iter().find_map(|format| Date::strptime(format, &text).ok())
}

fn in_zone(time: DateTime, zone: Option<&TimeZone>) -> Result<Timestamp> {
    let instant = zone.cloned().unwrap_or(TimeZone::UTC).to_ambiguous_timestamp(time);
    if instant.is_ambiguous() {
        bail!("the clocks change at {time} in that time zone. Write the time with its offset");
    }
    instant.unambiguous().map_err(Error::invalid)
}

/// The instant that a number stands for. `text` has a point, if it has a fraction.
pub fn from_number(text: &str, options: &FileOptions) -> Result<Timestamp> {
    let out_of_range = || Error::invalid(format_args!("`{text}` is out of range for a datetime"));
    let number: f64 = text.parse().map_err(Error::invalid)?;
    let seconds = |seconds: f64| SignedDuration::try_from_secs_f64(seconds).map_err(|_| out_of_range());
    let since_1970 = |micros: f64| Timestamp::from_microsecond(micros.round() as i64).map_err(|_| out_of_range());
    let days_since = |start: Date| {
        // A fraction of a day is printed with too few digits to tell parts of a second.
        let time = DateTime::from(start).checked_add(seconds((number * 86_400.0).round())?);
        let zone = options.time_zone.as_ref().filter(|_| number.fract() != 0.0);
        in_zone(time.map_err(|_| out_of_range())?, zone)
    };
    match options.date_numbers {
        Some(DateNumbers::Spreadsheet) => days_since(date(1899, 12, 30)),
        Some(DateNumbers::Spreadsheet1904) => days_since(date(1904, 1, 1)),
        Some(DateNumbers::Unix) => since_1970(number * 1e6),
        Some(DateNumbers::UnixMs) => since_1970(number * 1e3),
        None => match text.parse::<Date>() {
            Ok(date) if text.len() == "20240315".len() && (1900..2100).contains(&date.year()) => {
                in_zone(date.into(), None)
            }
            _ => Err(ambiguous(format_args!(
                "`{text}` may count days or seconds, and from several dates. Give --date-numbers spreadsheet, spreadsheet-1904, unix or unix-ms"
            ))),
        },
    }
}
