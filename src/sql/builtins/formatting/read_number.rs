//! `to_number`. Each part of the pattern takes about one character, whether or not that is what it stands for.

use super::number_pattern::{Part, Pattern, Sign};
use super::pattern_text;
use crate::error::Result;
use crate::sql::builtins::Call;
use crate::sql::error::unsupported;
use crate::sql::scalar::{Datum, numeric};

pub fn to_number(call: &Call, args: &[Datum]) -> Result<Datum> {
    let text = pattern_text(call, &args[1])?;
    if text.is_empty() {
        return Ok(Datum::Null);
    }
    let pattern = Pattern::parse(text)?;
    let mut reader = Reader {
        pattern: &pattern,
        rest: call.read(&args[0])?,
        sign: None,
        digits: String::new(),
        places: None,
    };
    for part in &pattern.parts {
        reader.read(*part)?;
    }
    let number = numeric::parse(&format!("{}{}", reader.sign.unwrap_or(' '), reader.digits))?;
    let places = reader.places.unwrap_or(0);
    Ok(numeric::fit(&number, (pattern.whole_digits + places) as i64, places as i64)?.into())
}

struct Reader<'a> {
    pattern: &'a Pattern,
    rest: &'a str,
    sign: Option<char>,
    digits: String,
    /// How many digits came after the point, once there has been one.
    places: Option<usize>,
}

impl Reader<'_> {
    fn accept(&mut self, is_wanted: impl Fn(char) -> bool) -> Option<char> {
        let character = self.rest.chars().next().filter(|character| is_wanted(*character))?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn accept_sign(&mut self, signs: &str) -> bool {
        let sign = self.accept(|character| signs.contains(character));
        self.sign = sign.map(|sign| if sign == '+' { '+' } else { '-' }).or(self.sign);
        sign.is_some()
    }

    fn read(&mut self, part: Part) -> Result<()> {
        match part {
            Part::Nine | Part::Zero | Part::Point => return self.read_digit(part),
            Part::Comma if self.pattern.is_unpadded => {}
            Part::Comma => _ = self.accept(|character| character == ','),
            Part::Minus if self.accept_sign("-") => {}
            Part::Plus if self.accept_sign("+") => {}
            Part::Sign if self.accept_sign("+-") => {}
            Part::Minus | Part::Plus | Part::Sign | Part::Currency => {
                self.accept(|character| !"0123456789.,+-".contains(character));
            }
            Part::Ordinal { .. } => return Err(unsupported("TH in the pattern of to_number")),
            Part::Literal(_) => _ = self.accept(|_| true),
        }
        Ok(())
    }

    fn read_digit(&mut self, part: Part) -> Result<()> {
        let pattern = self.pattern;
        let has_digits = |digits: &str| !matches!(digits, "" | ".");
        self.accept(|character| character == ' ');
        if self.sign.is_none() && part != Part::Point && !has_digits(&self.digits) {
            self.accept_sign(if pattern.sign == Sign::Brackets { "+-<" } else { "+-" });
        }
        let is_read = match self.accept(|_| true) {
            Some('0'..='9') if self.places == Some(pattern.places) => false,
            Some(digit @ '0'..='9') => {
                self.digits.push(digit);
                self.places = self.places.map(|places| places + 1);
                true
            }
            Some('.') if pattern.has_point && self.places.is_none() => {
                self.digits.push('.');
                self.places = Some(0);
                true
            }
            Some(sign @ ('+' | '-')) if (pattern.has_minus || pattern.has_plus) && has_digits(&self.digits) => {
                self.sign.get_or_insert(sign);
                false
            }
            // PostgreSQL would pass over a part of it.
            Some(other) if !other.is_ascii() => {
                return Err(unsupported("to_number of a text with such characters among its digits"));
            }
            _ => false,
        };
        if is_read && self.sign.is_none() && pattern.has_anchored_sign() && has_digits(&self.digits) {
            self.accept_sign("+-");
        }
        Ok(())
    }
}
