//! Values as query text, which reads back as the same value.

use std::fmt::{self, Display, Formatter, Write};
use std::ops::Bound;

use super::postgres::Numeric;
use super::time::{DatetimeText, DurationText};
use super::{Range, RecordId, Value};

/// A table is its bare name, which would read back as a field. `{:#}` writes a cast instead.
impl Display for Value {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::None | Self::Missing { is_null: false, .. } => f.write_str("NONE"),
            Self::Null | Self::Missing { is_null: true, .. } => f.write_str("NULL"),
            Self::Bool(b) => write!(f, "{b}"),
            Self::Int(n) => write!(f, "{n}"),
            Self::Float(n) if n.is_nan() => f.write_str("NaN"),
            Self::Float(n) if n.is_infinite() => f.write_str(if *n < 0.0 { "-Infinity" } else { "Infinity" }),
            Self::Float(n) => write!(f, "{n}f"),
            Self::Real(n) => write!(f, "{n}f"),
            Self::Decimal(n) => write!(f, "{n}dec"),
            Self::Numeric(special @ Numeric::Special(_)) => special.fmt(f),
            Self::Numeric(n) => write!(f, "{n}dec"),
            Self::String(text) => Quoted(text).fmt(f),
            Self::Mirrored(mirrored) => mirrored.value.fmt(f),
            Self::Typed(typed) => Quoted(&typed.text).fmt(f),
            Self::FarDate(at) => write!(f, "d'{at}'"),
            Self::Duration(duration) => DurationText(*duration).fmt(f),
            Self::Datetime(at, _) => write!(f, "d'{}'", DatetimeText(*at)),
            Self::Uuid(uuid, _) => write!(f, "u'{uuid}'"),
            Self::Array(array) => enclose(f, "[", Joined(array.iter(), ", "), "]"),
            Self::Set(items) => write_set(f, items),
            Self::Closure(closure) => f.write_str(closure.code.text()),
            Self::Object(object) => write_object(f, object),
            Self::Bytes(bytes) => {
                f.write_str("b\"")?;
                bytes.iter().try_for_each(|byte| write!(f, "{byte:02X}"))?;
                f.write_char('"')
            }
            Self::Table(name) if f.alternate() => write!(f, "(<table> {})", Quoted(name)),
            Self::Table(name) => Name(name).fmt(f),
            Self::Record(id, _) => id.fmt(f),
            Self::Regex(regex) => regex.fmt(f),
            Self::Range(range) => write_range(f, range, |f, value| match value {
                Self::Range(_) | Self::Record(..) => enclose(f, "(", value, ")"),
                _ => value.fmt(f),
            }),
        }
    }
}

impl Value {
    /// What a cast to string gives: text, datetimes and uuids have no quotes.
    pub fn to_text(&self) -> String {
        match self.plain() {
            Self::String(text) | Self::Table(text) => text.to_string(),
            Self::Datetime(at, _) => DatetimeText(*at).to_string(),
            Self::FarDate(at) => at.to_string(),
            Self::Typed(typed) => typed.text.to_string(),
            Self::Uuid(uuid, _) => uuid.to_string(),
            other => other.to_string(),
        }
    }

    /// The value for an error message, cut short if it is long.
    pub fn brief(&self) -> String {
        if self.weight() > 4096 && !matches!(self, Self::Regex(_)) {
            return format!("a large {}", self.type_name());
        }
        let text = self.to_string();
        match text.char_indices().nth(120) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        }
    }
}

impl Display for RecordId {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if is_word(self.table()) {
            f.write_str(self.table())?
        } else {
            write_quoted(f, self.table(), '`')?
        }
        f.write_char(':')?;
        write_key(f, self.key())
    }
}

impl RecordId {
    /// Reads an id that prints as `text` and has no quotes or sign, as most do. Others need the parser.
    pub fn from_plain_text(text: &str) -> Option<Self> {
        let (table, rest) = text.split_at(text.bytes().position(|byte| !is_word_byte(byte))?);
        let key = rest
            .strip_prefix(':')
            .filter(|key| is_word(table) && key.bytes().all(is_word_byte))?;
        if key.bytes().any(|byte| byte.is_ascii_alphabetic()) {
            return Some(Self::new(table, key));
        }
        key.parse::<i64>()
            .ok()
            .filter(|_| key == "0" || !key.starts_with('0'))
            .map(|key| Self::new(table, key))
    }
}

/// Unlike `write!`, this passes `{:#}` on.
fn enclose(f: &mut Formatter, before: &str, inner: impl Display, after: &str) -> fmt::Result {
    f.write_str(before)?;
    inner.fmt(f)?;
    f.write_str(after)
}

fn write_set(f: &mut Formatter, items: &[Value]) -> fmt::Result {
    f.write_char('{')?;
    for (at, item) in items.iter().enumerate() {
        match item {
            // `{t:1, t:2}` would read back as an object.
            Value::Record(..) if at == 0 && f.alternate() => enclose(f, "(", item, ")")?,
            _ => enclose(f, if at == 0 { "" } else { ", " }, item, "")?,
        }
    }
    // With no comma it would read back as a block.
    f.write_str(if items.len() < 2 { ",}" } else { "}" })
}

fn write_key(f: &mut Formatter, key: &Value) -> fmt::Result {
    match key.plain() {
        Value::String(text)
            if text.bytes().all(is_word_byte) && text.bytes().any(|byte| byte.is_ascii_alphabetic()) =>
        {
            f.write_str(text)
        }
        Value::String(text) => write_quoted(f, text, '`'),
        Value::Typed(_) => write_key(f, &key.untyped()),
        Value::Range(range) => write_range(f, range, write_key),
        other => other.fmt(f),
    }
}

fn write_range(f: &mut Formatter, range: &Range, write: fn(&mut Formatter, &Value) -> fmt::Result) -> fmt::Result {
    write_bounds(f, range.start.as_ref(), range.end.as_ref(), write)
}

/// Writes `a..b`, `a>..=b` and the like.
pub fn write_bounds<T>(
    f: &mut Formatter,
    start: Bound<&T>,
    end: Bound<&T>,
    write: impl Fn(&mut Formatter, &T) -> fmt::Result,
) -> fmt::Result {
    if let Bound::Included(value) | Bound::Excluded(value) = start {
        write(f, value)?;
    }
    f.write_str(if matches!(start, Bound::Excluded(_)) {
        ">.."
    } else {
        ".."
    })?;
    match end {
        Bound::Included(value) => f.write_char('=').and_then(|()| write(f, value)),
        Bound::Excluded(value) => write(f, value),
        Bound::Unbounded => Ok(()),
    }
}

pub fn write_object(f: &mut Formatter, entries: &[(impl AsRef<str>, impl Display)]) -> fmt::Result {
    f.write_str("{ ")?;
    for (at, (name, value)) in entries.iter().enumerate() {
        f.write_str(if at == 0 { "" } else { ", " })?;
        if is_word(name.as_ref()) {
            f.write_str(name.as_ref())?
        } else {
            write_quoted(f, name.as_ref(), '"')?
        }
        enclose(f, ": ", value, "")?;
    }
    f.write_str(" }")
}

fn write_quoted(f: &mut Formatter, text: &str, quote: char) -> fmt::Result {
    f.write_char(quote)?;
    for c in text.chars() {
        match c {
            '\0' => f.write_str("\\0")?,
            '\n' => f.write_str("\\n")?,
            '\r' => f.write_str("\\r")?,
            '\t' => f.write_str("\\t")?,
            c if c == quote || c == '\\' => write!(f, "\\{c}")?,
            c => f.write_char(c)?,
        }
    }
    f.write_char(quote)
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.bytes().all(is_word_byte)
}

/// Words that start an expression or change a statement's meaning where a name could stand.
const RESERVED: &[&str] = &[
    "AFTER",
    "ALTER",
    "BEFORE",
    "BEGIN",
    "BREAK",
    "CANCEL",
    "COMMIT",
    "CONTINUE",
    "CREATE",
    "DEFINE",
    "DELETE",
    "DIFF",
    "EXPLAIN",
    "FALSE",
    "FOR",
    "IF",
    "INFINITY",
    "INFO",
    "INSERT",
    "KILL",
    "LET",
    "LIVE",
    "NAN",
    "NONE",
    "NULL",
    "ONLY",
    "OPTION",
    "OVERWRITE",
    "REBUILD",
    "RELATE",
    "REMOVE",
    "RETURN",
    "SELECT",
    "SHOW",
    "SLEEP",
    "TABLE",
    "THROW",
    "TRUE",
    "UPDATE",
    "UPSERT",
    "USE",
    "VALUE",
    "WHERE",
];

/// A table, field or other name, in backticks if it needs them.
pub struct Name<'a>(pub &'a str);

impl Display for Name<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if is_word(self.0) && !RESERVED.iter().any(|word| word.eq_ignore_ascii_case(self.0)) {
            f.write_str(self.0)
        } else {
            write_quoted(f, self.0, '`')
        }
    }
}

/// A string literal.
pub struct Quoted<'a>(pub &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write_quoted(f, self.0, if self.0.contains('\'') { '"' } else { '\'' })
    }
}

/// Items with a separator between them.
pub struct Joined<I>(pub I, pub &'static str);

impl<I: IntoIterator<Item: Display> + Clone> Display for Joined<I> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.0
            .clone()
            .into_iter()
            .enumerate()
            .try_for_each(|(at, item)| enclose(f, if at == 0 { "" } else { self.1 }, item, ""))
    }
}
