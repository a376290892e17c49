//! Reads JSON text. `serde_json` does not do here: `jsonb` keeps every digit of a number, `json` keeps the text of each
//! part and repeated keys, and the two allow different escapes.

use std::borrow::Cow;

use super::Json;
use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::sql::error::{INVALID_TEXT_REPRESENTATION, error, fail};
use crate::sql::scalar::{Datum, numeric};

const UNTRANSLATABLE_CHARACTER: &str = "22P05";

impl Json {
    pub fn parse(text: &str, budget: &Budget) -> Result<Self> {
        let mut reader = Reader::new(text, budget);
        let json = reader.value()?;
        reader.end()?;
        Ok(json)
    }
}

/// `json` takes any `\u` escape. One that text cannot hold is an error only once the document is taken apart.
pub(super) fn validate(text: &str, budget: &Budget) -> Result<()> {
    let mut reader = Reader::new(text, budget);
    reader.checks_escapes = false;
    reader.skip()?;
    reader.end()
}

/// The text of a valid `json` value, with no space around it.
#[derive(Clone, Copy)]
pub struct RawJson<'a>(&'a str);

/// The top level of a [`RawJson`].
pub enum Shape<'a> {
    Scalar,
    Array(Vec<RawJson<'a>>),
    Object(Vec<(Cow<'a, str>, RawJson<'a>)>),
}

impl<'a> RawJson<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text.trim_ascii())
    }

    pub fn as_str(self) -> &'a str {
        self.0
    }

    pub fn shape(self, budget: &Budget) -> Result<Shape<'a>> {
        budget.weigh(self.0.len())?;
        let mut reader = Reader::new(self.0, budget);
        Ok(match reader.peek() {
            Some(b'[') => Shape::Array(reader.list(b']', Reader::skip)?),
            Some(b'{') => Shape::Object(reader.list(b'}', |reader| Ok((reader.key()?, reader.skip()?)))?),
            _ => reader.skip().map(|_| Shape::Scalar)?,
        })
    }

    /// What `->>` gives: a string without its quotes and escapes, and NULL for JSON's null.
    pub fn to_text(self, budget: &Budget) -> Result<Datum> {
        Ok(match self.0 {
            "null" => Datum::Null,
            text if text.starts_with('"') => Datum::Text(Reader::new(text, budget).string()?.into()),
            text => text.into(),
        })
    }
}

struct Reader<'a, 'b> {
    text: &'a str,
    position: usize,
    depth: usize,
    checks_escapes: bool,
    budget: &'b Budget,
}

impl<'a, 'b> Reader<'a, 'b> {
    fn new(text: &'a str, budget: &'b Budget) -> Self {
        Self {
            text,
            position: 0,
            depth: 0,
            checks_escapes: true,
            budget,
        }
    }

    fn invalid(&self) -> Error {
        let message = format_args!("invalid input syntax for type json, at byte {}", self.position + 1);
        error(INVALID_TEXT_REPRESENTATION, message)
    }

    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.position).copied()
    }

    /// The next byte that is not space.
    fn peek(&mut self) -> Option<u8> {
        while self.accept(b" \t\n\r") {}
        self.byte()
    }

    fn accept(&mut self, choices: &[u8]) -> bool {
        let is_there = self.byte().is_some_and(|byte| choices.contains(&byte));
        self.position += usize::from(is_there);
        is_there
    }

    fn expect(&mut self, byte: u8) -> Result<()> {
        self.peek();
        if self.accept(&[byte]) {
            Ok(())
        } else {
            Err(self.invalid())
        }
    }

    fn end(&mut self) -> Result<()> {
        if self.peek().is_none() {
            Ok(())
        } else {
            Err(self.invalid())
        }
    }

    fn value(&mut self) -> Result<Json> {
        Ok(match self.peek() {
            Some(b'[') => Json::Array(self.list(b']', Self::value)?.into()),
            Some(b'{') => Json::object(self.list(b'}', |reader| Ok((reader.key()?.into(), reader.value()?)))?),
            Some(b'"') => Json::String(self.string()?.into()),
            Some(b'-' | b'0'..=b'9') => {
                let digits = self.number()?;
                Json::Number(match digits.parse::<i64>() {
                    Ok(integer) => numeric::from_int(integer),
                    Err(_) => {
                        // Reading takes quadratic time.
                        self.budget.afford(digits.len().saturating_pow(2) / 64)?;
                        numeric::parse(digits)?
                    }
                })
            }
            _ => self.word()?,
        })
    }

    /// Passes over a value, and gives its text.
    fn skip(&mut self) -> Result<RawJson<'a>> {
        let first = self.peek();
        let start = self.position;
        match first {
            Some(b'[') => _ = self.list(b']', |reader| reader.skip().map(drop))?,
            Some(b'{') => _ = self.list(b'}', |reader| reader.key().and_then(|_| reader.skip()).map(drop))?,
            Some(b'"') => _ = self.string()?,
            Some(b'-' | b'0'..=b'9') => _ = self.number()?,
            _ => _ = self.word()?,
        }
        Ok(RawJson(&self.text[start..self.position]))
    }

    /// Reads from an opening bracket to its closing one.
    fn list<T>(&mut self, closing: u8, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.position += 1;
        self.depth += 1;
        self.budget.limits.check_depth(self.depth)?;
        let mut items = Vec::new();
        while self.peek() != Some(closing) {
            if !items.is_empty() {
                self.expect(b',')?;
            }
            self.budget.step()?;
            items.push(item(self)?);
        }
        self.position += 1;
        self.depth -= 1;
        Ok(items)
    }

    fn key(&mut self) -> Result<Cow<'a, str>> {
        let key = self.string()?;
        self.expect(b':')?;
        Ok(key)
    }

    fn word(&mut self) -> Result<Json> {
        for (word, json) in [
            ("null", Json::Null),
            ("true", Json::Bool(true)),
            ("false", Json::Bool(false)),
        ] {
            if self.text[self.position..].starts_with(word) {
                self.position += word.len();
                return Ok(json);
            }
        }
        Err(self.invalid())
    }

    fn number(&mut self) -> Result<&'a str> {
        let start = self.position;
        self.accept(b"-");
        if !self.accept(b"0") {
            self.digits()?;
        }
        if self.accept(b".") {
            self.digits()?;
        }
        if self.accept(b"eE") {
            self.accept(b"+-");
            self.digits()?;
        }
        Ok(&self.text[start..self.position])
    }

    fn digits(&mut self) -> Result<()> {
        let count = self.text[self.position..]
            .bytes()
            .take_while(u8::is_ascii_digit)
            .count();
        self.position += count;
        if count > 0 { Ok(()) } else { Err(self.invalid()) }
    }

    fn string(&mut self) -> Result<Cow<'a, str>> {
        self.expect(b'"')?;
        let mut decoded = String::new();
        loop {
            let rest = &self.text[self.position..];
            let length = rest
                .bytes()
                .take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' '))
                .count();
            self.position += length;
            if self.accept(b"\"") {
                let plain = &rest[..length];
                return Ok(if decoded.is_empty() {
                    plain.into()
                } else {
                    (decoded + plain).into()
                });
            }
            if !self.accept(b"\\") {
                return Err(self.invalid());
            }
            decoded.push_str(&rest[..length]);
            decoded.push(self.escape()?);
        }
    }

    fn escape(&mut self) -> Result<char> {
        if self.accept(b"u") {
            return self.unicode_escape();
        }
        let character = match self.byte() {
            Some(byte @ (b'"' | b'\\' | b'/')) => byte.into(),
            Some(b'b') => '\x08',
            Some(b'f') => '\x0c',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            _ => return Err(self.invalid()),
        };
        self.position += 1;
        Ok(character)
    }

    fn unicode_escape(&mut self) -> Result<char> {
        let first = self.code_unit()?;
        if !self.checks_escapes {
            return Ok(char::REPLACEMENT_CHARACTER);
        }
        if first == 0 {
            fail!(
                UNTRANSLATABLE_CHARACTER,
                "unsupported Unicode escape sequence: \\u0000 cannot be converted to text"
            );
        }
        let is_pair = (0xd800..0xdc00).contains(&first) && self.accept(b"\\") && self.accept(b"u");
        let second = if is_pair { self.code_unit()? } else { 0 };
        let decoded = char::decode_utf16([first, second]).next().and_then(Result::ok);
        decoded.ok_or_else(|| self.invalid())
    }

    fn code_unit(&mut self) -> Result<u16> {
        let digits = self
            .text
            .get(self.position..self.position + 4)
            .filter(|digits| !digits.starts_with('+'));
        let unit = digits.and_then(|digits| u16::from_str_radix(digits, 16).ok());
        let unit = unit.ok_or_else(|| self.invalid())?;
        self.position += 4;
        Ok(unit)
    }
}
