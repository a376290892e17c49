//! Strings, numbers, durations, regular expressions, arrays, objects and record ids.

use std::ops::Bound;

use uuid::Uuid;

use super::Parser;
use crate::error::Result;
use crate::query::syntax::Expr;
use crate::query::{Kind, functions};
use crate::value::postgres::parse_timestamp;
use crate::value::time::{parse_datetime, parse_duration};
use crate::value::{Object, Range, RecordId, Regex, Text, Value};

/// Reads a decimal, and drops its trailing zeros.
pub fn parse_decimal(text: &str) -> Option<Value> {
    match Value::parse_decimal(text)? {
        Value::Decimal(number) => Some(number.normalize().into()),
        long => Some(long),
    }
}

/// Reads a datetime, also one of those that only PostgreSQL has: from 9999-12-31 on, or infinite.
pub fn parse_any_datetime(text: &str) -> Option<Value> {
    let far = || Value::from_nanos(parse_timestamp(text)?).filter(|at| matches!(at, Value::FarDate(_)));
    parse_datetime(text).map(Value::from).or_else(far)
}

impl Parser<'_> {
    pub fn string(&mut self) -> Result<Text> {
        match self.eat_one_of(&[("'", '\''), ("\"", '"')]) {
            Some(quote) => self.quoted(quote),
            None => self.expected("a string"),
        }
    }

    /// The text up to `close`; the opening mark has been taken.
    pub fn quoted(&mut self, close: char) -> Result<Text> {
        let start = self.at;
        let mut text = Text::default();
        loop {
            let Some(end) = self.rest().find([close, '\\']) else {
                return self.fail_at(start, format_args!("This text has no closing {close}"));
            };
            text.push_str(&self.rest()[..end]);
            self.at += end;
            if !self.eat_here("\\") {
                self.at += close.len_utf8();
                return Ok(text);
            }
            text.push(self.escape()?);
        }
    }

    fn escape(&mut self) -> Result<char> {
        let start = self.at;
        let letter = self.rest().chars().next();
        self.at += letter.map_or(0, char::len_utf8);
        let escaped = match letter {
            Some('n') => Some('\n'),
            Some('r') => Some('\r'),
            Some('t') => Some('\t'),
            Some('b') => Some('\x08'),
            Some('f') => Some('\x0c'),
            Some('0') => Some('\0'),
            Some('u') => self.code_point(),
            other => other.filter(|c| "\\'\"`/⟩".contains(*c)),
        };
        escaped.map_or_else(|| self.fail_at(start, "Invalid escape. Write \\\\ for a backslash"), Ok)
    }

    /// `{1F600}`, `00e9`, or a UTF-16 pair.
    fn code_point(&mut self) -> Option<char> {
        if self.eat_here("{") {
            let code = self.hex(self.word_here().len())?;
            let character = char::from_u32(code)?;
            return if self.eat_here("}") { Some(character) } else { None };
        }
        let first = self.hex(4)?;
        char::from_u32(first).or_else(|| {
            if !self.eat_here("\\u") {
                return None;
            }
            let second = self.hex(4)?;
            char::decode_utf16([first as u16, second as u16]).next()?.ok()
        })
    }

    fn hex(&mut self, digits: usize) -> Option<u32> {
        let code = u32::from_str_radix(self.word_here().get(..digits)?, 16).ok()?;
        self.at += digits;
        Some(code)
    }

    /// `d'…'` and the like, if one stands here.
    pub fn prefixed_string(&mut self) -> Result<Option<Value>> {
        let [prefix @ (b's' | b'd' | b'u' | b'r' | b'b' | b'f'), b'\'' | b'"', ..] = *self.rest().as_bytes() else {
            return Ok(None);
        };
        if prefix == b'f' {
            return self.unsupported("files");
        }
        let start = self.at;
        self.at += 1;
        let text = self.string()?;
        let pair =
            |pair: &[u8]| u8::from_str_radix(std::str::from_utf8(pair).ok().filter(|pair| pair.len() == 2)?, 16).ok();
        let (value, wanted) = match prefix {
            b'd' => (parse_any_datetime(&text), "a datetime, such as d'2024-02-29T12:30:00Z'"),
            b'u' => (Uuid::try_parse(&text).ok().map(Value::from), "a uuid"),
            b'r' => (
                self.nested(|parser| Ok(parser.within(&text, Parser::record_literal)))?
                    .and_then(constant),
                "a record id",
            ),
            b'b' => (
                text.as_bytes()
                    .chunks(2)
                    .map(pair)
                    .collect::<Option<_>>()
                    .map(Value::Bytes),
                "bytes, as pairs of hex digits",
            ),
            _ => (Some(text.into()), ""),
        };
        value.map_or_else(
            || self.fail_at(start, format_args!("This is not {wanted}")),
            |value| Ok(Some(value)),
        )
    }

    /// A number or a duration, with its sign.
    pub fn number(&mut self) -> Result<Value> {
        let start = self.at;
        let rest = self.rest();
        let digits = |from: usize| {
            from + rest[from..]
                .bytes()
                .take_while(|byte| byte.is_ascii_digit() || *byte == b'_')
                .count()
        };
        let digit_at = |at: usize| rest.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
        let whole = digits(usize::from(rest.starts_with(['-', '+'])));
        let mut end = if rest[whole..].starts_with('.') && digit_at(whole + 1) {
            digits(whole + 1)
        } else {
            whole
        };
        if rest[end..].starts_with(['e', 'E']) {
            let exponent = end + 1 + usize::from(rest[end + 1..].starts_with(['-', '+']));
            end = if digit_at(exponent) { digits(exponent) } else { end };
        }
        let suffix = rest[end..]
            .split(|c: char| !c.is_ascii_alphanumeric() && c != 'µ')
            .next()
            .unwrap_or_default();
        let number = rest[..end].replace('_', "");
        let value = match suffix {
            "" if end == whole => number.parse().ok().map(Value::Int),
            "" | "f" => number.parse().ok().map(Value::Float),
            "dec" => parse_decimal(&number),
            _ => parse_duration(&(number + suffix)).map(Value::from),
        };
        self.at += end + suffix.len();
        match value {
            Some(value) => Ok(value),
            None if suffix.is_empty() => {
                self.fail_at(start, "This is too large for an integer. Add dec to make it a decimal")
            }
            None => self.fail_at(start, "This is not a number or a duration, or it is too large"),
        }
    }

    pub fn regex(&mut self) -> Result<Value> {
        let start = self.at;
        let rest = &self.rest()[1..];
        let mut escaped = false;
        let is_close = |c: char| {
            let closes = c == '/' && !escaped;
            escaped = c == '\\' && !escaped;
            closes
        };
        let Some(end) = rest.find(is_close) else {
            return self.fail("This regular expression or comment is not closed");
        };
        self.at += end + 2;
        // The text is counted first, so that what has no room is not compiled.
        let least = end * Regex::WEIGHT_PER_BYTE;
        self.count_compiled(least)?;
        let regex = Value::regex(&rest[..end], self.limits).or_else(|error| self.fail_at(start, error))?;
        self.count_compiled(regex.weight().saturating_sub(least))
            .map(|()| regex)
    }

    /// After `[`.
    pub fn array(&mut self) -> Result<Expr> {
        let items = self.list_until("]", Self::expr)?;
        Ok(if items.iter().all(is_literal) {
            Expr::Value(items.into_iter().filter_map(constant).collect())
        } else {
            Expr::Array(items)
        })
    }

    /// After `{`: whether an object follows, rather than a block.
    pub fn sees_object(&mut self) -> bool {
        self.sees("}") || self.looking(|parser| parser.object_key().is_ok() && !parser.sees("::") && parser.sees(":"))
    }

    /// After `{`.
    pub fn object(&mut self) -> Result<Expr> {
        self.entries(Self::expr).map(object)
    }

    pub fn entries<T>(&mut self, value: fn(&mut Self) -> Result<T>) -> Result<Vec<(Text, T)>> {
        self.list_until("}", |parser| {
            let name = parser.object_key()?;
            parser.expect(":")?;
            Ok((name, value(parser)?))
        })
    }

    fn object_key(&mut self) -> Result<Text> {
        if self.peek().starts_with(['\'', '"']) {
            return self.string();
        }
        let word = self.word_here();
        self.at += word.len();
        if word.is_empty() { self.name() } else { Ok(word.into()) }
    }

    pub fn record_literal(&mut self) -> Result<Expr> {
        let table = self.name()?;
        self.expect(":")?;
        self.record(table)
    }

    /// After `table:`.
    pub fn record(&mut self, table: Text) -> Result<Expr> {
        let start = if self.rest().starts_with("..") {
            None
        } else {
            Some(self.record_key()?)
        };
        let excluded = self.eat_here(">..");
        let key = match start {
            Some(key) if !excluded && !self.eat_here("..") => key,
            start => {
                self.at += if start.is_none() { "..".len() } else { 0 };
                let end = if self.eat_here("=") {
                    Bound::Included(self.record_key()?)
                } else if !self.word_here().is_empty()
                    || (self.rest().starts_with(['-', '[', '{', '`', '⟨']) && !self.sees_step())
                {
                    Bound::Excluded(self.record_key()?)
                } else {
                    Bound::Unbounded
                };
                range(
                    start.map_or(
                        Bound::Unbounded,
                        if excluded { Bound::Excluded } else { Bound::Included },
                    ),
                    end,
                )
            }
        };
        Ok(match key {
            Expr::Value(key) => Expr::Value(RecordId::checked(table, key).or_else(|error| self.fail(error))?.into()),
            key => Expr::Record(table, Box::new(key)),
        })
    }

    fn record_key(&mut self) -> Result<Expr> {
        if self.eat("[") {
            return self.array();
        }
        if self.eat("{") {
            return self.object();
        }
        if let Some(key) = self
            .quoted_name()?
            .map(Value::from)
            .map_or_else(|| self.prefixed_string(), |name| Ok(Some(name)))?
        {
            return Ok(Expr::Value(key));
        }
        let sign = if self.eat_here("-") { "-" } else { "" };
        let word = self.word_here();
        if word.is_empty() || (!sign.is_empty() && !word.bytes().all(|byte| byte.is_ascii_digit())) {
            return self.expected("a record's key: an integer, a word, text in backticks, u'…', an array or an object");
        }
        self.at += word.len();
        let generator = [("rand", "rand::id"), ("ulid", "rand::ulid"), ("uuid", "rand::uuid")]
            .into_iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(word));
        if let Some((_, name)) = generator
            && let Some(function) = functions::find(name)
            && self.eat_here("()")
        {
            return Ok(Expr::Call(function, Vec::new()));
        }
        let key = format!("{sign}{word}");
        Ok(Expr::Value(key.parse().map_or(key.into(), Value::Int)))
    }
}

pub fn object(entries: Vec<(Text, Expr)>) -> Expr {
    if !entries.iter().all(|(_, value)| is_literal(value)) {
        return Expr::Object(entries);
    }
    Expr::Value(
        entries
            .into_iter()
            .filter_map(|(name, value)| Some((name, constant(value)?)))
            .collect::<Object>()
            .into(),
    )
}

pub fn set(items: Vec<Expr>) -> Expr {
    if items.iter().all(is_literal) {
        return Expr::Value(Value::set(items.into_iter().filter_map(constant)));
    }
    Expr::Cast(Box::new((Kind::Set(Kind::Any.into(), None), Expr::Array(items))))
}

pub fn range(start: Bound<Expr>, end: Bound<Expr>) -> Expr {
    let literal = |bound: &Bound<Expr>| match bound {
        Bound::Included(Expr::Value(value)) => Some(Bound::Included(value.clone())),
        Bound::Excluded(Expr::Value(value)) => Some(Bound::Excluded(value.clone())),
        Bound::Unbounded => Some(Bound::Unbounded),
        _ => None,
    };
    match (literal(&start), literal(&end)) {
        (Some(start), Some(end)) => Expr::Value(Range { start, end }.into()),
        _ => Expr::Range(Box::new((start, end))),
    }
}

fn is_literal(expr: &Expr) -> bool {
    matches!(expr, Expr::Value(_))
}

fn constant(expr: Expr) -> Option<Value> {
    match expr {
        Expr::Value(value) => Some(value),
        _ => None,
    }
}
