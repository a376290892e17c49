//! Turns text into a value of a field's type.
//!
//! Some text has several meanings, such as `03/04/2024` or `1,234`. The first such cell asks for a look ahead: the rest
//! of the file is converted once only to gather evidence, and then the cell is tried again.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;

use super::date::{self, Readings, Written};
use super::evidence::{Evidence, agreed};
use super::number;
use super::options::{DateOrder, DecimalMark, FileOptions, ambiguous};
use crate::cli::limits::LIMITS;
use crate::error::{Error, Result, bail};
use crate::query::Kind;
use crate::value::Value;

/// What spreadsheets, R, pandas and databases write for no value. In a field that takes text, these are text.
const MISSING: [&str; 10] = ["", "n/a", "#n/a", "na", "<na>", "nan", "nat", "null", "none", r"\n"];
/// From here on, a spreadsheet shows a whole number with an exponent, and saves only the digits that it shows.
const FIRST_ROUNDED: u64 = 100_000_000_000;

pub struct Converter<'a> {
    options: &'a FileOptions,
    /// The mark that goes with the file's separator. It decides only where the other would be far-fetched.
    pub usual_mark: DecimalMark,
    is_pipe: bool,
    pub look_ahead: LookAhead,
    marks: Evidence<DecimalMark>,
    orders: Evidence<DateOrder>,
    /// The columns in which a number such as `1.234` was read as a fraction with no look ahead.
    assumed_point: BTreeSet<usize>,
    currencies: BTreeMap<usize, char>,
    /// Some key is no whole number. Then `1.0` is text too, such as a version.
    has_text_keys: bool,
    pub has_local_times: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LookAhead {
    NotNeeded,
    Needed,
    Running,
    Done,
}

pub fn is_numeric(kind: &Kind) -> bool {
    match kind.required() {
        Kind::Either(kinds) => kinds
            .iter()
            .all(|kind| is_numeric(kind) || matches!(kind, Kind::None | Kind::Null)),
        kind => matches!(kind, Kind::Int | Kind::Float | Kind::Decimal | Kind::Number),
    }
}

pub fn means_missing(text: &str) -> bool {
    MISSING.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// What a field gets for no value: NULL if its type takes only that, and otherwise NONE, which leaves it out.
pub fn missing(kind: &Kind) -> Value {
    if kind.holds(&Value::Null) && !kind.holds(&Value::None) {
        Value::Null
    } else {
        Value::None
    }
}

impl<'a> Converter<'a> {
    pub fn new(options: &'a FileOptions, is_pipe: bool) -> Self {
        Self {
            options,
            usual_mark: DecimalMark::Point,
            is_pipe,
            look_ahead: LookAhead::NotNeeded,
            marks: Evidence::new(),
            orders: Evidence::new(),
            assumed_point: BTreeSet::new(),
            currencies: BTreeMap::new(),
            has_text_keys: false,
            has_local_times: false,
        }
    }

    /// `column` is any number that tells this field from the others.
    pub fn value(&mut self, column: usize, text: &str, kind: &Kind) -> Result<Value> {
        if self.options.missing.iter().any(|word| word == text.trim()) {
            return Ok(missing(kind));
        }
        if kind.holds(&text.into()) {
            return Ok(text.into());
        }
        let text = text.trim();
        let converted = match kind.required() {
            Kind::Bool => boolean(text),
            Kind::Datetime => self.datetime(column, &number::narrow(text)),
            _ if is_numeric(kind) => self.number(column, &number::narrow(text), kind),
            _ => kind.cast(&text.into(), LIMITS),
        };
        match converted {
            Err(_) if means_missing(text) => Ok(missing(kind)),
            // The row's other cells may have evidence too.
            Err(_) if self.look_ahead == LookAhead::Running => Ok(Value::None),
            converted => converted,
        }
    }

    /// The key of an `id` that has no type: an integer if it is written as one prints, and otherwise text.
    pub fn key(&mut self, text: &str) -> Result<Value> {
        let integer = |text: &str| text.parse::<i64>().ok().filter(|number| number.to_string() == text);
        if let Some(number) = integer(text) {
            return Ok(number.into());
        }
        let without_zeros = [".0", ".00", ",0", ",00"].iter().find_map(|end| text.strip_suffix(end));
        match without_zeros.and_then(integer) {
            Some(number) if !self.has_text_keys => {
                self.need_look_ahead()?;
                Ok(number.into())
            }
            _ => {
                self.has_text_keys = true;
                Ok(text.into())
            }
        }
    }

    /// Fails if there has been no look ahead, so that there is one.
    fn need_look_ahead(&mut self) -> Result<()> {
        if matches!(self.look_ahead, LookAhead::NotNeeded | LookAhead::Needed) {
            self.look_ahead = LookAhead::Needed;
            bail!("the rest of the file has to tell what this means");
        }
        Ok(())
    }

    fn number(&mut self, column: usize, text: &str, kind: &Kind) -> Result<Value> {
        let mut readings = number::readings(text);
        if readings.is_empty() {
            // NaN and the infinities are floats.
            return kind
                .cast(&text.into(), LIMITS)
                .map_err(|_| unreadable(text, "a number"));
        }
        if let Some(stated) = self.options.decimal_mark {
            readings.retain(|(mark, _)| *mark == stated);
        }
        if readings.is_empty() {
            bail!("`{text}` does not fit --decimal-mark");
        }
        self.check_currency(column, text)?;
        self.marks.observe(column, &readings);
        if self.assumed_point.contains(&column) && !self.marks.possible(column).contains(&DecimalMark::Point) {
            return Err(ambiguous(format_args!(
                "`{text}` has a decimal comma, but a point above it was read as the decimal mark. Delete the rows that were written, and give --decimal-mark"
            )));
        }
        let is_int = *kind.required() == Kind::Int;
        let plain = match agreed(&readings) {
            Some(plain) => plain,
            None => self.choose_number(column, text, is_int, readings)?,
        };
        if is_int {
            whole_number(text, &plain)
        } else {
            kind.cast(&plain.as_str().into(), LIMITS)
        }
    }

    /// Picks between the two meanings of `1,234` or `1.234`.
    fn choose_number(
        &mut self,
        column: usize,
        text: &str,
        is_int: bool,
        mut readings: Vec<(DecimalMark, String)>,
    ) -> Result<String> {
        // This is how `export` and most programs write a fraction. A pipe of theirs is not held up to make sure.
        let is_plain = !is_int && self.usual_mark == DecimalMark::Point && text.parse::<f64>().is_ok();
        if !(is_plain && (self.is_pipe || self.marks.possible(column) == [DecimalMark::Point])) {
            self.need_look_ahead()?;
        }
        let both = format!("`{text}` may be {} or {}", readings[0].1, readings[1].1);
        self.marks.narrow(column, &mut readings);
        if let Some(plain) = agreed(&readings) {
            return Ok(plain);
        }
        match readings.into_iter().find(|(mark, _)| *mark == self.usual_mark) {
            Some((_, plain)) if is_plain => {
                if self.look_ahead == LookAhead::NotNeeded {
                    self.assumed_point.insert(column);
                }
                Ok(plain)
            }
            Some((_, plain)) if is_int && !plain.contains('.') => Ok(plain),
            _ => Err(ambiguous(format_args!(
                "{both}, and the other numbers do not settle it. Give --decimal-mark point or --decimal-mark comma"
            ))),
        }
    }

    /// A number keeps no currency, so a column must have only one.
    fn check_currency(&mut self, column: usize, text: &str) -> Result<()> {
        if let Some(currency) = number::currency(text) {
            let first = *self.currencies.entry(column).or_insert(currency);
            if first != currency {
                bail!("the column has amounts in {first} and in {currency}. Put the currency in a column of its own");
            }
        }
        Ok(())
    }

    fn datetime(&mut self, column: usize, text: &str) -> Result<Value> {
        if let Ok(value) = Kind::Datetime.cast(&text.into(), LIMITS) {
            return Ok(value);
        }
        let as_number = text.replace(',', ".");
        if as_number.parse::<f64>().is_ok_and(f64::is_finite) {
            return date::from_number(&as_number, self.options).map(Value::from);
        }
        let not_a_date = || unreadable(text, "a date, such as 2024-03-15 or 2024-03-15T09:30:00Z");
        let written = Written::split(text).ok_or_else(not_a_date)?;
        let day = match written.readings(self.options) {
            Readings::Certain(day) => day,
            Readings::ByOrder(readings) if readings.is_empty() => return Err(not_a_date()),
            Readings::ByOrder(readings) => self.choose_date(column, text, readings)?,
        };
        self.has_local_times |= written.is_local_time();
        written.on(day, self.options).map(Value::from)
    }

    fn choose_date(&mut self, column: usize, text: &str, mut readings: Vec<(DateOrder, Date)>) -> Result<Date> {
        if let Some(stated) = self.options.date_order {
            readings.retain(|(order, _)| *order == stated);
            return agreed(&readings).ok_or_else(|| Error::invalid(format_args!("`{text}` does not fit --date-order")));
        }
        self.orders.observe(column, &readings);
        if let Some(day) = agreed(&readings) {
            return Ok(day);
        }
        self.need_look_ahead()?;
        let days: Vec<String> = readings
            .iter()
            .map(|(_, day)| day.strftime("%-d %B %Y").to_string())
            .collect();
        self.orders.narrow(column, &mut readings);
        let others = if readings.is_empty() {
            "the column has dates in more than one order"
        } else {
            "the other dates do not settle it"
        };
        agreed(&readings).ok_or_else(|| {
            ambiguous(format_args!(
                "`{text}` may be {}, and {others}. Give --date-order dmy, mdy or ymd",
                days.join(" or ")
            ))
        })
    }
}

fn boolean(text: &str) -> Result<Value> {
    match text.to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" => Ok(true.into()),
        "false" | "f" | "no" | "n" | "0" => Ok(false.into()),
        _ => Err(unreadable(text, "true or false")),
    }
}

/// Goes by way of a decimal, since a float would round a long number.
fn whole_number(text: &str, plain: &str) -> Result<Value> {
    if let Ok(number) = plain.parse::<i64>() {
        return Ok(number.into());
    }
    match Value::parse_decimal(plain).and_then(|number| number.as_int()) {
        Some(number) if plain.contains(['e', 'E']) && number.unsigned_abs() >= FIRST_ROUNDED => {
            bail!("`{text}` may have lost digits in a spreadsheet. Save the column with all of its digits")
        }
        Some(number) => Ok(number.into()),
        None => bail!("`{text}` is not a whole number of 64 bits, which TYPE int needs"),
    }
}

fn unreadable(text: &str, expected: &str) -> Error {
    Error::invalid(format_args!(
        "`{text:.60}` is not {expected}. Correct it or, if it stands for no value, give --missing '{text:.60}'"
    ))
}
