//! `to_char` for numbers.

use bigdecimal::RoundingMode;

use super::number_pattern::{Part, Pattern, Sign};
use super::{ordinal_suffix, pattern_text};
use crate::error::Result;
use crate::sql::builtins::Call;
use crate::sql::error::unsupported;
use crate::sql::scalar::{Datum, Type, numeric};

/// A `numeric` is rounded to no more.
const MOST_PLACES: usize = 2000;

pub fn to_char(call: &Call, args: &[Datum]) -> Result<Datum> {
    let mut pattern = Pattern::parse(pattern_text(call, &args[1])?)?;
    if pattern.places > MOST_PLACES {
        return Err(unsupported(format_args!(
            "A pattern with more than {MOST_PLACES} places"
        )));
    }
    let rounded = |number| numeric::round(number, pattern.places as i64, RoundingMode::HalfUp);
    let text = match &args[0] {
        Datum::Int(number) => rounded(&numeric::from_int(*number))?.to_string(),
        Datum::Float(number) if !number.is_finite() => numeric::from_float(*number).to_string(),
        Datum::Float(number) => {
            // A float has no more places than it has significant digits left for.
            let significant: usize = if call.types[0] == Type::Float4 { 6 } else { 15 };
            let whole_digits = format!("{:.0}", number.abs()).len();
            pattern.places = pattern.places.min(significant.saturating_sub(whole_digits));
            format!("{number:.0$}", pattern.places)
        }
        number => rounded(number.numeric()?)?.to_string(),
    };
    if text.ends_with(char::is_alphabetic) {
        return Err(unsupported("to_char of NaN or an infinity"));
    }
    Writer::new(&pattern, &text).write().map(Datum::from)
}

struct Writer<'a> {
    pattern: &'a Pattern,
    is_negative: bool,
    /// The digits and the point, or `#` for each digit if the pattern has too few.
    digits: Vec<u8>,
    /// How many of the pattern's digits come before the number's first.
    padding: usize,
    /// With `FM`, the last of `digits` that is printed for a `9`.
    last_shown: Option<usize>,
    /// After how many digits and points a closing sign goes.
    end: usize,
    /// How many digits and points of the pattern are done, and how many of `digits`.
    position: usize,
    next: usize,
    needs_sign: bool,
    is_after_digit: bool,
    out: String,
}

impl<'a> Writer<'a> {
    fn new(pattern: &'a Pattern, text: &str) -> Self {
        let is_negative = text.starts_with('-');
        let mut digits = text.trim_start_matches('-').to_owned();
        let whole_digits = digits.find('.').unwrap_or(digits.len());
        if whole_digits > pattern.whole_digits {
            digits = format!("{}.{}", "#".repeat(pattern.whole_digits), "#".repeat(pattern.places));
        }
        let padding = pattern.whole_digits.saturating_sub(whole_digits);
        let mut last_shown = None;
        if pattern.is_unpadded && pattern.has_point && digits.contains('.') {
            let last_zero = pattern
                .digits_to_last_zero
                .saturating_sub(padding)
                .min(digits.len() - 1);
            last_shown = Some(last_zero.max(digits.trim_end_matches('0').len() - 1));
        }
        let is_sign_left_out = pattern.is_unpadded && !is_negative && !pattern.has_anchored_sign() && !pattern.has_plus;
        let needs_sign = !pattern.has_minus && !is_sign_left_out;
        Self {
            pattern,
            is_negative,
            digits: digits.into(),
            padding,
            last_shown,
            end: pattern.whole_digits + pattern.places + usize::from(pattern.has_point),
            position: 0,
            next: 0,
            needs_sign,
            is_after_digit: false,
            out: String::new(),
        }
    }

    fn write(mut self) -> Result<String> {
        let pattern = self.pattern;
        if pattern.sign == Sign::Brackets && (pattern.has_minus || pattern.has_plus) {
            return Err(unsupported("PR with another sign in a pattern"));
        }
        for part in &pattern.parts {
            match *part {
                Part::Nine | Part::Zero | Part::Point => {
                    self.write_opening_sign();
                    // PostgreSQL's text ends where the digits run out, as a float's may.
                    if !self.write_digit(*part) {
                        break;
                    }
                    self.position += 1;
                    self.write_closing_sign();
                }
                Part::Comma if self.is_after_digit => self.out.push(','),
                Part::Minus if self.is_negative => self.out.push('-'),
                Part::Plus if !self.is_negative => self.out.push('+'),
                Part::Comma | Part::Minus | Part::Plus => self.pad(),
                Part::Sign => self.write_sign(),
                Part::Currency => return Err(unsupported("L in a number's pattern, which depends on the locale,")),
                Part::Ordinal { .. } if pattern.whole_digits == 0 => {
                    return Err(unsupported("TH in a pattern without digits"));
                }
                Part::Ordinal { .. } if self.is_negative || pattern.has_point || self.digits.contains(&b'.') => {}
                Part::Ordinal { is_upper } => self
                    .out
                    .push_str(ordinal_suffix(&String::from_utf8_lossy(&self.digits), is_upper)),
                Part::Literal(character) => self.out.push(character),
            }
        }
        Ok(self.out)
    }

    fn pad(&mut self) {
        if !self.pattern.is_unpadded {
            self.out.push(' ');
        }
    }

    fn write_sign(&mut self) {
        self.out.push(if self.is_negative { '-' } else { '+' });
    }

    /// The 0 of `0.5` is left out, unless the pattern asks for zeros.
    fn is_at_lone_zero(&self) -> bool {
        self.pattern.first_zero.is_none() && self.next == 0 && self.digits[0] == b'0' && self.pattern.places > 0
    }

    fn ends_at_point(&self) -> bool {
        self.last_shown.is_some_and(|last| self.digits[last] == b'.')
    }

    fn write_opening_sign(&mut self) {
        let has_begun = self.position >= self.padding || self.pattern.first_zero == Some(self.position);
        if !self.needs_sign || !has_begun || (self.is_at_lone_zero() && !self.ends_at_point()) {
            return;
        }
        self.needs_sign = false;
        match self.pattern.sign {
            Sign::After => {}
            Sign::Before => self.write_sign(),
            Sign::Brackets if self.is_negative => self.out.push('<'),
            Sign::Plain if self.is_negative => self.out.push('-'),
            Sign::Brackets | Sign::Plain => self.pad(),
        }
    }

    fn write_closing_sign(&mut self) {
        match self.pattern.sign {
            _ if self.position != self.end => {}
            Sign::After => self.write_sign(),
            Sign::Brackets if self.is_negative => self.out.push('>'),
            Sign::Brackets => self.pad(),
            Sign::Before | Sign::Plain => {}
        }
    }

    /// Says whether there was one left.
    fn write_digit(&mut self, part: Part) -> bool {
        self.is_after_digit = false;
        if self.position < self.padding {
            self.is_after_digit = self.pattern.first_zero.is_some_and(|first| first <= self.position);
            if self.is_after_digit {
                self.out.push('0')
            } else {
                self.pad()
            }
            return true;
        }
        match self.digits.get(self.next) {
            Some(b'.') => self.out.push('.'),
            _ if part != Part::Zero && self.last_shown.is_some_and(|last| self.next > last) => {}
            _ if self.is_at_lone_zero() && self.ends_at_point() => self.out.push('0'),
            _ if self.is_at_lone_zero() => self.pad(),
            Some(digit) => {
                self.out.push(char::from(*digit));
                self.is_after_digit = true;
            }
            None => return false,
        }
        self.next += 1;
        true
    }
}
