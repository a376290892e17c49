//! `to_char`, `to_date`, `to_timestamp` and `to_number`, with English names, a decimal point, and commas between groups.

mod date_pattern;
mod number_pattern;
mod read_date;
mod read_number;
mod write_date;
mod write_number;

use std::str::Chars;

use super::{Call, Registry};
use crate::error::Result;
use crate::sql::scalar::Datum;

pub fn register(registry: &mut Registry) {
    for name in ["timestamp", "timestamptz", "interval"] {
        registry.scalar(&format!("to_char({name}, text) -> text"), write_date::to_char);
    }
    for name in ["int4", "int8", "numeric", "float4", "float8"] {
        registry.scalar(&format!("to_char({name}, text) -> text"), write_number::to_char);
    }
    registry.scalar("to_date(text, text) -> date", read_date::to_date);
    registry.scalar("to_timestamp(text, text) -> timestamptz", read_date::to_timestamp);
    registry.scalar("to_number(text, text) -> numeric", read_number::to_number);
}

/// The text of a pattern, once the budget allows for its parts and for what they print.
fn pattern_text<'a>(call: &Call, argument: &'a Datum) -> Result<&'a str> {
    let text = argument.text()?;
    call.make_room(text.len() * 16)?;
    Ok(text)
}

/// Reads on to the end of a `"quoted"` part of a pattern, in which a backslash escapes any character.
fn quoted(characters: &mut Chars) -> String {
    let mut text = String::new();
    while let Some(character) = characters.next() {
        match character {
            '"' => break,
            '\\' => text.push(characters.next().unwrap_or('\\')),
            _ => text.push(character),
        }
    }
    text
}

/// `st`, `nd`, `rd` or `th`, for the digits of a number.
fn ordinal_suffix(digits: &str, is_upper: bool) -> &'static str {
    let (lower, upper) = match digits.as_bytes() {
        [.., b'1', _] => ("th", "TH"),
        [.., b'1'] => ("st", "ST"),
        [.., b'2'] => ("nd", "ND"),
        [.., b'3'] => ("rd", "RD"),
        _ => ("th", "TH"),
    };
    if is_upper { upper } else { lower }
}
