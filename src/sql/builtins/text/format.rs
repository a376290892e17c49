//! `format`, and the quoting of names and constants for SQL.

use crate::error::Result;
use crate::sql::builtins::{Call, Registry};
use crate::sql::error::{INVALID_PARAMETER_VALUE, NULL_VALUE_NOT_ALLOWED, NUMERIC_VALUE_OUT_OF_RANGE, error, fail};
use crate::sql::scalar::{Datum, Type, casts, integer};

pub fn register(registry: &mut Registry) {
    registry.scalar("format(text) -> text", format).takes_nulls();
    registry
        .scalar("format(text, variadic any) -> text", format)
        .takes_nulls();
    registry.total("quote_ident(text) -> text", |call, args| {
        Ok(quote_name(call.read(&args[0])?).into())
    });
    for name in ["text", "anyelement"] {
        registry.total(&format!("quote_literal({name}) -> text"), quote_value);
        registry
            .total(&format!("quote_nullable({name}) -> text"), quote_value)
            .takes_nulls();
    }
}

fn quote_name(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'));
    if is_plain && !is_reserved(name) {
        return name.into();
    }
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Whether it is a key word that cannot be a name in every place.
fn is_reserved(word: &str) -> bool {
    use pg_query::protobuf::KeywordKind::{NoKeyword, UnreservedKeyword};
    let tokens = pg_query::scan(word).map(|scanned| scanned.tokens).unwrap_or_default();
    tokens
        .iter()
        .any(|token| !matches!(token.keyword_kind(), NoKeyword | UnreservedKeyword))
}

fn quote_constant(text: &str) -> String {
    let prefix = if text.contains('\\') { "E" } else { "" };
    format!("{prefix}'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

fn quote_value(call: &Call, args: &[Datum]) -> Result<Datum> {
    if args[0].is_null() {
        return Ok("NULL".into());
    }
    let quoted = quote_constant(casts::to_text(&args[0], &call.types[0])?.text()?);
    call.make_room(quoted.len())?;
    Ok(quoted.into())
}

fn format(call: &Call, args: &[Datum]) -> Result<Datum> {
    if args[0].is_null() {
        return Ok(Datum::Null);
    }
    let mut formatter = Formatter {
        call,
        args,
        rest: args[0].text()?,
        next_argument: 1,
    };
    let mut out = String::new();
    while let Some((plain, rest)) = formatter.rest.split_once('%') {
        call.append(&mut out, plain)?;
        formatter.rest = rest;
        call.append(&mut out, &formatter.specifier()?)?;
    }
    call.append(&mut out, formatter.rest)?;
    Ok(out.into())
}

struct Formatter<'a> {
    call: &'a Call<'a>,
    args: &'a [Datum],
    rest: &'a str,
    next_argument: usize,
}

impl Formatter<'_> {
    /// Reads `[position$][-][width]type` after a `%`, and gives its text.
    fn specifier(&mut self) -> Result<String> {
        if self.take('%') {
            return Ok("%".into());
        }
        let position = self.position()?;
        let mut is_left_aligned = false;
        while self.take('-') {
            is_left_aligned = true;
        }
        let width = if self.take('*') {
            let position = self.position()?;
            self.width_argument(position)?
        } else {
            self.number()?.unwrap_or(0)
        };
        let Some(kind) = ['s', 'I', 'L'].into_iter().find(|kind| self.take(*kind)) else {
            fail!(
                INVALID_PARAMETER_VALUE,
                "unrecognized format() type specifier: use %s, %I or %L, and %% for a single %"
            );
        };
        let text = match (kind, self.argument(position)?) {
            ('I', None) => fail!(
                NULL_VALUE_NOT_ALLOWED,
                "null values cannot be formatted as an SQL identifier"
            ),
            ('I', Some(text)) => quote_name(&text),
            ('L', None) => "NULL".into(),
            ('L', Some(text)) => quote_constant(&text),
            (_, text) => text.unwrap_or_default(),
        };

        let size = integer::fit(Some(width.abs()), &Type::Int4)?.int()? as usize;
        self.call.make_room(size)?;
        let padding = " ".repeat(size.saturating_sub(text.chars().count()));
        Ok(if is_left_aligned || width < 0 {
            text + &padding
        } else {
            padding + &text
        })
    }

    fn take(&mut self, wanted: char) -> bool {
        let after = self.rest.strip_prefix(wanted);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn number(&mut self) -> Result<Option<i64>> {
        let rest = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let digits = &self.rest[..self.rest.len() - rest.len()];
        self.rest = rest;
        if digits.is_empty() {
            return Ok(None);
        }
        let number = digits
            .parse::<i32>()
            .map_err(|_| error(NUMERIC_VALUE_OUT_OF_RANGE, "number is out of range"))?;
        Ok(Some(number.into()))
    }

    /// Reads `2$`, if it is there.
    fn position(&mut self) -> Result<Option<usize>> {
        let start = self.rest;
        match self.number()? {
            Some(0) if self.take('$') => fail!(
                INVALID_PARAMETER_VALUE,
                "format specifies argument 0, but arguments are numbered from 1"
            ),
            Some(position) if self.take('$') => Ok(Some(position as usize)),
            _ => {
                self.rest = start;
                Ok(None)
            }
        }
    }

    /// The text of the one at this position, or else of the next one. `None` for NULL.
    fn argument(&mut self, position: Option<usize>) -> Result<Option<String>> {
        let at = position.unwrap_or(self.next_argument);
        self.next_argument = at + 1;
        match self.args.get(at) {
            None => fail!(INVALID_PARAMETER_VALUE, "too few arguments for format()"),
            Some(Datum::Null) => Ok(None),
            Some(argument) => self.call.types[at].print(argument).map(Some),
        }
    }

    fn width_argument(&mut self, position: Option<usize>) -> Result<i64> {
        match self.argument(position)? {
            Some(text) => integer::parse(&text, &Type::Int4)?.int(),
            None => Ok(0),
        }
    }
}
