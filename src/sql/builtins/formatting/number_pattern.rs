//! The parts of a pattern such as `FM9,990.00`, and what they say of the whole number.

use super::quoted;
use crate::error::Result;
use crate::sql::error::{SYNTAX_ERROR, fail, unsupported};

/// Each may be in lower case too.
const KEYWORDS: [&str; 20] = [
    "9", "0", ".", ",", "D", "G", "FM", "MI", "PL", "PR", "SG", "SP", "S", "TH", "L", "V", "B", "C", "RN", "EEEE",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Nine,
    Zero,
    Point,
    Comma,
    Minus,
    Plus,
    Sign,
    Currency,
    Ordinal { is_upper: bool },
    Literal(char),
}

/// Where the sign goes, if no part is there to print it.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Sign {
    /// A minus or a space before the first digit.
    #[default]
    Plain,
    /// `S` before the digits.
    Before,
    /// `S` after them.
    After,
    /// `PR`
    Brackets,
}

#[derive(Default)]
pub struct Pattern {
    pub parts: Vec<Part>,
    /// How many digits there are before the point, and after it.
    pub whole_digits: usize,
    pub places: usize,
    pub has_point: bool,
    /// Which digit is the first `0` before the point, counted from 0.
    pub first_zero: Option<usize>,
    /// How many digits there are up to the last `0`.
    pub digits_to_last_zero: usize,
    /// `FM`
    pub is_unpadded: bool,
    pub sign: Sign,
    /// `MI` or `SG`
    pub has_minus: bool,
    /// `PL` or `SG`
    pub has_plus: bool,
}

impl Pattern {
    pub fn parse(mut text: &str) -> Result<Self> {
        let mut pattern = Self::default();
        let mut digits_before_sign = None;
        while !text.is_empty() {
            let is_next =
                |keyword: &&&str| text.starts_with(**keyword) || text.starts_with(&keyword.to_ascii_lowercase());
            if let Some(keyword) = KEYWORDS.iter().find(is_next) {
                pattern.add(keyword, text.starts_with(keyword))?;
                if *keyword == "S" {
                    digits_before_sign = Some(pattern.whole_digits);
                }
                text = &text[keyword.len()..];
                continue;
            }
            let mut characters = text
                .strip_prefix('\\')
                .filter(|rest| rest.starts_with('"'))
                .unwrap_or(text)
                .chars();
            match characters.next() {
                Some('"') if text.starts_with('"') => {
                    pattern.parts.extend(quoted(&mut characters).chars().map(Part::Literal))
                }
                character => pattern.parts.extend(character.map(Part::Literal)),
            }
            text = characters.as_str();
        }
        if digits_before_sign == Some(pattern.whole_digits) {
            pattern.sign = Sign::After;
        }
        Ok(pattern)
    }

    fn add(&mut self, keyword: &str, is_upper: bool) -> Result<()> {
        let is_misplaced = match keyword {
            "9" | "0" => self.sign == Sign::Brackets,
            "." | "D" => self.has_point,
            "S" => self.sign != Sign::Plain || self.has_minus || self.has_plus,
            "PR" => self.has_anchored_sign() || self.has_minus || self.has_plus,
            "MI" | "PL" | "SG" => self.has_anchored_sign(),
            _ => false,
        };
        if is_misplaced {
            fail!(
                SYNTAX_ERROR,
                "cannot use \"{keyword}\" at this place in a number's pattern"
            );
        }
        self.has_minus |= matches!(keyword, "MI" | "SG");
        self.has_plus |= matches!(keyword, "PL" | "SG");
        match keyword {
            "9" => self.add_digit(Part::Nine),
            "0" => {
                if !self.has_point {
                    self.first_zero.get_or_insert(self.whole_digits);
                }
                self.add_digit(Part::Zero);
                self.digits_to_last_zero = self.whole_digits + self.places;
            }
            "." | "D" => {
                self.has_point = true;
                self.parts.push(Part::Point);
            }
            "," | "G" => self.parts.push(Part::Comma),
            "MI" => self.parts.push(Part::Minus),
            "PL" => self.parts.push(Part::Plus),
            "SG" => self.parts.push(Part::Sign),
            "L" => self.parts.push(Part::Currency),
            "TH" => self.parts.push(Part::Ordinal { is_upper }),
            "FM" => self.is_unpadded = true,
            "S" => self.sign = Sign::Before,
            "PR" => self.sign = Sign::Brackets,
            "B" | "C" | "SP" => {}
            _ => return Err(unsupported(format_args!("{keyword} in a number's pattern"))),
        }
        Ok(())
    }

    fn add_digit(&mut self, part: Part) {
        self.parts.push(part);
        if self.has_point {
            self.places += 1;
        } else {
            self.whole_digits += 1;
        }
    }

    pub fn has_anchored_sign(&self) -> bool {
        matches!(self.sign, Sign::Before | Sign::After)
    }
}
