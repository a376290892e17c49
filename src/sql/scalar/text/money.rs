//! The text of `money`, as it is under the locales `C` and `en_US`.

use super::{invalid_text, is_space};
use crate::error::Result;
use crate::sql::error::{NUMERIC_VALUE_OUT_OF_RANGE, fail};
use crate::sql::scalar::Type;

/// Gives cents.
pub fn parse(written: &str) -> Result<i64> {
    let text = skip_symbol(written);
    let mut is_negative = text.starts_with(['-', '(']);
    let text = skip_symbol(text.strip_prefix(['-', '(', '+']).unwrap_or(text));
    let (whole, text) = split_digits(text);
    let (fraction, text) = split_digits(text.strip_prefix('.').unwrap_or(text));
    if !text.chars().all(|c| is_space(c) || "-+$)".contains(c)) {
        return Err(invalid_text(&Type::Money, written));
    }
    is_negative |= text.contains('-');

    // The third digit of the fraction decides the rounding.
    let mills = format!("{whole}{fraction:0<3.3}").parse::<i128>().ok();
    let cents = mills.map(|mills| mills.saturating_add(5) / 10);
    match cents.and_then(|cents| i64::try_from(if is_negative { -cents } else { cents }).ok()) {
        Some(cents) => Ok(cents),
        None => fail!(
            NUMERIC_VALUE_OUT_OF_RANGE,
            "value \"{written}\" is out of range for type money"
        ),
    }
}

fn skip_symbol(text: &str) -> &str {
    let text = text.trim_start_matches(is_space);
    text.strip_prefix('$').unwrap_or(text).trim_start_matches(is_space)
}

/// The digits at the start, without commas, and what follows them.
fn split_digits(text: &str) -> (String, &str) {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    (text[..text.len() - rest.len()].replace(',', ""), rest)
}

pub fn print(cents: i64) -> String {
    let mut whole = (cents.unsigned_abs() / 100).to_string();
    for at in (1..whole.len()).rev().skip(2).step_by(3) {
        whole.insert(at, ',');
    }
    let sign = if cents < 0 { "-" } else { "" };
    format!("{sign}${whole}.{:02}", cents.unsigned_abs() % 100)
}
