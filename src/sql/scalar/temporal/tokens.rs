//! Splits the text of a date, a time or an interval into its parts, and reads those that all of them have.

use super::calendar::{HOUR, MINUTE, SECOND};
use crate::error::Error;
use crate::sql::error::{DATETIME_FIELD_OVERFLOW, INVALID_DATETIME_FORMAT, error, unsupported};
use crate::sql::scalar::Type;

/// PostgreSQL has room for no more.
const MOST_TOKENS: usize = 25;
const MOST_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// `12` or `1.5`
    Number(&'a str),
    /// `09:30:00.5`
    Time(&'a str),
    /// `2024-01-31`, `1/2/2024` or `jan-8-1999`, but also `europe/oslo`.
    Date(&'a str),
    /// `+05:30` or `-1.5`
    Signed {
        is_negative: bool,
        digits: &'a str,
    },
    Word(&'a str),
    /// `-infinity` or `+infinity`
    Infinity {
        is_negative: bool,
    },
}

/// What is wrong with a text. The error is made where the whole text and its type are known.
#[derive(Debug)]
pub enum Problem {
    Syntax,
    FieldOverflow,
    OffsetOverflow,
    Unsupported,
    Other(Error),
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Problem {
    pub fn into_error(self, data_type: &Type, text: &str) -> Error {
        let (sqlstate, message) = match self {
            Self::Syntax => (
                INVALID_DATETIME_FORMAT,
                format!("invalid input syntax for type {data_type}"),
            ),
            Self::FieldOverflow if *data_type == Type::Interval => {
                ("22015", "interval field value out of range".into())
            }
            Self::FieldOverflow => (DATETIME_FIELD_OVERFLOW, "date/time field value out of range".into()),
            Self::OffsetOverflow => ("22009", "time zone displacement out of range".into()),
            Self::Unsupported => return unsupported(format_args!("Reading \"{text}\" as {data_type}")),
            Self::Other(error) => return error,
        };
        error(sqlstate, format_args!("{message}: \"{text}\""))
    }
}

/// The text is in lower case. A word that `is_keyword` ends before a digit, as the `t` in `2024-01-31t09:30` does.
pub fn split(text: &str, is_keyword: fn(&str) -> bool) -> Result<Vec<Token<'_>>, Problem> {
    let is_separator = |c: char| is_space(c) || c.is_ascii_punctuation() && !"+-.".contains(c);
    let mut tokens = Vec::new();
    let mut bytes = 0;
    let mut rest = text.trim_start_matches(is_separator);
    while let Some(first) = rest.chars().next() {
        let (token, after) = match first {
            '0'..='9' => starting_with_digit(rest),
            '.' => cut(rest, skip_digits(&rest[1..], ""), Token::Number),
            'a'..='z' => starting_with_letter(rest, is_keyword),
            '+' | '-' => starting_with_sign(first == '-', rest[1..].trim_start_matches(is_space))?,
            _ => return Err(Problem::Syntax),
        };
        tokens.push(token);
        bytes += rest.len() - after.len();
        if tokens.len() > MOST_TOKENS {
            return Err(Problem::Syntax);
        }
        if bytes > MOST_BYTES {
            return Err(Problem::Unsupported);
        }
        rest = after.trim_start_matches(is_separator);
    }
    Ok(tokens)
}

fn is_space(c: char) -> bool {
    c.is_ascii_whitespace() || c == '\x0b'
}

/// Makes a token of the text up to `after`, which is its end.
fn cut<'a>(text: &'a str, after: &'a str, token: impl Fn(&'a str) -> Token<'a>) -> (Token<'a>, &'a str) {
    (token(&text[..text.len() - after.len()]), after)
}

fn skip_digits<'a>(text: &'a str, others: &str) -> &'a str {
    text.trim_start_matches(|c: char| c.is_ascii_digit() || others.contains(c))
}

fn skip_alphanumerics<'a>(text: &'a str, others: &str) -> &'a str {
    text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || others.contains(c))
}

fn starting_with_digit(text: &str) -> (Token<'_>, &str) {
    let after = skip_digits(text, "");
    if after.starts_with(':') {
        return cut(text, skip_digits(after, ":."), Token::Time);
    }
    if !after.starts_with(['-', '/', '.']) {
        return cut(text, after, Token::Number);
    }
    let (separator, second) = after.split_at(1);
    if !second.starts_with(|c: char| c.is_ascii_digit()) {
        return cut(text, skip_alphanumerics(second, separator), Token::Date);
    }
    let after = skip_digits(second, "");
    if after.starts_with(separator) {
        cut(text, skip_digits(after, separator), Token::Date)
    } else if separator == "." {
        cut(text, after, Token::Number)
    } else {
        cut(text, after, Token::Date)
    }
}

fn starting_with_letter(text: &str, is_keyword: fn(&str) -> bool) -> (Token<'_>, &str) {
    let after = text.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    let word = &text[..text.len() - after.len()];
    let goes_on = match after.chars().next() {
        Some('-' | '/' | '.') => true,
        Some('+' | '0'..='9') => !is_keyword(word),
        _ => false,
    };
    if goes_on {
        cut(text, skip_alphanumerics(after, "+-/_.:"), Token::Date)
    } else {
        (Token::Word(word), after)
    }
}

fn starting_with_sign(is_negative: bool, text: &str) -> Result<(Token<'_>, &str), Problem> {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return Ok(cut(text, skip_digits(text, ":.-"), |digits| Token::Signed {
            is_negative,
            digits,
        }));
    }
    let after = text.strip_prefix("infinity").ok_or(Problem::Syntax)?;
    Ok((Token::Infinity { is_negative }, after))
}

/// The number that the text starts with, which is 0 if it has no digits, and the text after that.
pub fn leading_number(text: &str) -> Result<(i64, &str), Problem> {
    let after = skip_digits(text, "");
    match &text[..text.len() - after.len()] {
        "" => Ok((0, after)),
        digits => Ok((digits.parse().map_err(|_| Problem::FieldOverflow)?, after)),
    }
}

/// Reads `.25`, or nothing.
pub fn fraction(text: &str) -> Result<f64, Problem> {
    match text {
        "" | "." => Ok(0.0),
        _ if text.starts_with('.') => text.parse().map_err(|_| Problem::Syntax),
        _ => Err(Problem::Syntax),
    }
}

pub fn fraction_in_micros(text: &str) -> Result<i64, Problem> {
    Ok((fraction(text)? * SECOND as f64).round_ties_even() as i64)
}

/// Reads `09:30` or `09:30:15.5` as its hours, and the microseconds after them. Two numbers are minutes and
/// seconds if they have a fraction, or if the caller asks for that.
pub fn clock(text: &str, starts_with_minutes: bool) -> Result<(i64, i64), Problem> {
    let (first, rest) = leading_number(text)?;
    let (second, rest) = leading_number(rest.strip_prefix(':').ok_or(Problem::Syntax)?)?;
    let (hours, minutes, seconds, rest) = match rest.strip_prefix(':') {
        Some(rest) => {
            let (third, rest) = leading_number(rest)?;
            (first, second, third, rest)
        }
        None if rest.is_empty() && !starts_with_minutes => (first, second, 0, rest),
        None => (0, first, second, rest),
    };
    let micros = fraction_in_micros(rest)?;
    if minutes > 59 || seconds > 60 || hours > i64::MAX / HOUR {
        return Err(Problem::FieldOverflow);
    }
    Ok((hours, minutes * MINUTE + seconds * SECOND + micros))
}

/// Reads `5`, `0530` or `05:30:15` as seconds east of UTC.
pub fn offset(is_negative: bool, digits: &str) -> Result<i32, Problem> {
    let number = |text| leading_number(text).map_err(|_| Problem::OffsetOverflow);
    let (mut hours, mut rest) = number(digits)?;
    let mut minutes = 0;
    let mut seconds = 0;
    if let Some(after) = rest.strip_prefix(':') {
        (minutes, rest) = number(after)?;
        if let Some(after) = rest.strip_prefix(':') {
            (seconds, rest) = number(after)?;
        }
    } else if rest.is_empty() && digits.len() > 2 {
        minutes = hours % 100;
        hours /= 100;
    }
    if hours > 15 || minutes > 59 || seconds > 59 {
        return Err(Problem::OffsetOverflow);
    }
    if !rest.is_empty() {
        return Err(Problem::Syntax);
    }
    let seconds = (hours * 3600 + minutes * 60 + seconds) as i32;
    Ok(if is_negative { -seconds } else { seconds })
}
