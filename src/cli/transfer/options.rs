//! The options of `import` that settle what a file leaves open.

use std::fmt::Display;
use std::ops::RangeInclusive;

use clap::ValueEnum;
use jiff::tz::TimeZone;

use crate::error::{Cause, Error};

#[derive(clap::Args)]
#[command(next_help_heading = "If the file leaves it open")]
pub struct FileOptions {
    /// What separates CSV's cells, such as ';' or tab [default: as the first lines show]
    #[arg(long, value_parser = parse_separator)]
    pub separator: Option<u8>,
    /// Whether 1,234 is a thousand and more (point), or one and a fraction (comma)
    #[arg(long, value_name = "MARK")]
    pub decimal_mark: Option<DecimalMark>,
    /// The order of day, month and year in a date such as 03/04/2024
    #[arg(long, value_name = "ORDER")]
    pub date_order: Option<DateOrder>,
    /// The earliest year that two digits can stand for, such as 1930
    #[arg(long, value_name = "YEAR", value_parser = clap::value_parser!(i16).range(1000..=9900))]
    pub first_year: Option<i16>,
    /// What a number counts in a field of TYPE datetime
    #[arg(long, value_name = "UNIT")]
    pub date_numbers: Option<DateNumbers>,
    /// The zone of times that have no offset, such as Europe/Oslo [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = TimeZone::get)]
    pub time_zone: Option<TimeZone>,
    /// Text that stands for no value, such as '#DIV/0!'. Can be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub missing: Vec<String>,
    /// Lines to leave out, such as 1-3,250
    #[arg(long, value_name = "LINES", value_delimiter = ',', value_parser = parse_lines)]
    pub skip_lines: Vec<RangeInclusive<u64>>,
    /// Take CSV's first line as the header and all others as rows: look for no title, units or totals
    #[arg(long)]
    pub all_rows: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DecimalMark {
    Point,
    Comma,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum DateNumbers {
    /// Days, as Excel, LibreOffice and Google Sheets count them
    Spreadsheet,
    /// Days since 1904, as old workbooks from a Mac count them
    #[value(name = "spreadsheet-1904")]
    Spreadsheet1904,
    /// Seconds since 1970
    Unix,
    /// Milliseconds since 1970
    UnixMs,
}

/// An error for a file that can be read in several ways. The message names the option that picks one.
pub fn ambiguous(message: impl Display) -> Error {
    Error::new(Cause::InvalidParams, message)
}

pub fn is_ambiguous(error: &Error) -> bool {
    *error.cause() == Cause::InvalidParams
}

fn parse_separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("give one character, such as ';', or tab"),
    }
}

fn parse_lines(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if 0 < first && first <= last => Ok(first..=last),
        _ => Err("give a line's number, or a range such as 1-3"),
    }
}
