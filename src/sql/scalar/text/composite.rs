//! The text of records, `(1,"a b",)`, of ranges, `[1,5)`, and of multiranges, `{[1,2),[4,)}`.

use super::{is_space, trim_spaces};
use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::sql::error::{INVALID_TEXT_REPRESENTATION, error, unsupported};
use crate::sql::scalar::{Bound, Datum, Range, RangeType, RecordType, Type};
use crate::value::Limits;

fn malformed(kind: &str, text: &str) -> Error {
    error(
        INVALID_TEXT_REPRESENTATION,
        format_args!("malformed {kind} literal: \"{text}\""),
    )
}

/// A field of a record, or a bound of a range.
struct Part<'a> {
    /// `None` if nothing is written, which stands for NULL or for no bound.
    text: Option<String>,
    /// From the character that ended it.
    rest: &'a str,
}

impl<'a> Part<'a> {
    fn read(text: &'a str, ends: &str) -> Option<Self> {
        let mut unquoted = String::new();
        let mut is_quoted = false;
        let mut characters = text.char_indices().peekable();
        loop {
            match characters.next()? {
                (at, c) if !is_quoted && ends.contains(c) => {
                    return Some(Self {
                        text: (at > 0).then_some(unquoted),
                        rest: &text[at..],
                    });
                }
                (_, '\\') => unquoted.push(characters.next()?.1),
                (_, '"') if is_quoted && characters.next_if(|(_, next)| *next == '"').is_some() => unquoted.push('"'),
                (_, '"') => is_quoted = !is_quoted,
                (_, c) => unquoted.push(c),
            }
        }
    }

    fn parse(&self, data_type: &Type, budget: &Budget) -> Result<Datum> {
        match &self.text {
            Some(text) => data_type.parse(text, budget),
            None => Ok(Datum::Null),
        }
    }
}

pub fn parse_record(text: &str, record: &RecordType, budget: &Budget) -> Result<Datum> {
    if record.name == "record" {
        return Err(unsupported("Reading text as a record that has no named type"));
    }
    let malformed = || malformed("record", text);
    let mut rest = trim_spaces(text).strip_prefix('(').ok_or_else(malformed)?;
    let mut fields = Vec::new();
    for field in &record.fields {
        if !fields.is_empty() {
            rest = rest.strip_prefix(',').ok_or_else(malformed)?;
        }
        let part = Part::read(rest, ",)").ok_or_else(malformed)?;
        fields.push(part.parse(&field.data_type, budget)?);
        rest = part.rest;
    }
    if rest != ")" {
        return Err(malformed());
    }
    Ok(Datum::Record(fields.into()))
}

pub fn parse_range(text: &str, of: &RangeType, budget: &Budget) -> Result<Range> {
    match split_range(trim_spaces(text)) {
        Some((range, "")) => range.parse(of, budget),
        _ => Err(malformed("range", text)),
    }
}

pub fn parse_multirange(text: &str, of: &RangeType, budget: &Budget) -> Result<Vec<Range>> {
    let malformed = || malformed("multirange", text);
    let inside = trim_spaces(text).strip_prefix('{').ok_or_else(malformed)?;
    let mut rest = trim_spaces(inside);
    let mut ranges = Vec::new();
    while rest != "}" {
        if !ranges.is_empty() {
            rest = rest.strip_prefix(',').ok_or_else(malformed)?;
        }
        let (range, after) = split_range(trim_spaces(rest)).ok_or_else(malformed)?;
        ranges.push(range.parse(of, budget)?);
        budget.step()?;
        rest = trim_spaces(after);
    }
    of.merge(ranges)
}

/// A range whose bounds are still text. Each comes with whether it is included.
enum WrittenRange<'a> {
    Empty,
    Between((Part<'a>, bool), (Part<'a>, bool)),
}

/// The range at the start of the text, and what follows it.
fn split_range(text: &str) -> Option<(WrittenRange<'_>, &str)> {
    if text.get(..5).is_some_and(|word| word.eq_ignore_ascii_case("empty")) {
        return Some((WrittenRange::Empty, &text[5..]));
    }
    let lower = Part::read(text.strip_prefix(['[', '('])?, ",)]")?;
    let upper = Part::read(lower.rest.strip_prefix(',')?, ",)]")?;
    let rest = upper.rest.strip_prefix([']', ')'])?;
    let includes_upper = upper.rest.starts_with(']');
    let range = WrittenRange::Between((lower, text.starts_with('[')), (upper, includes_upper));
    Some((range, rest))
}

impl WrittenRange<'_> {
    fn parse(&self, of: &RangeType, budget: &Budget) -> Result<Range> {
        let Self::Between((lower, includes_lower), (upper, includes_upper)) = self else {
            return Ok(Range::Empty);
        };
        let lower = Range::bound(lower.parse(&of.element, budget)?, *includes_lower);
        let upper = Range::bound(upper.parse(&of.element, budget)?, *includes_upper);
        of.range(lower, upper)
    }
}

/// In double quotes, with `quote` for each of its own.
pub(super) fn quoted(text: &str, quote: &str) -> Result<String> {
    // Each level of nesting doubles the quotes, so a small value could have a huge text.
    Limits::default().check_size(text.len())?;
    Ok(format!("\"{}\"", text.replace('\\', "\\\\").replace('"', quote)))
}

fn print_part(datum: &Datum, data_type: &Type, special: &str) -> Result<String> {
    if datum.is_null() {
        return Ok(String::new());
    }
    let text = data_type.print(datum)?;
    if text.is_empty() || text.contains(|c| is_space(c) || special.contains(c)) {
        return quoted(&text, "\"\"");
    }
    Ok(text)
}

pub fn print_record(fields: &[Datum], record: &RecordType) -> Result<String> {
    let mut parts = Vec::new();
    for (datum, field) in fields.iter().zip(&record.fields) {
        parts.push(print_part(datum, &field.data_type, "\"\\(),")?);
    }
    Ok(format!("({})", parts.join(",")))
}

pub fn print_range(range: &Range, of: &RangeType) -> Result<String> {
    let Range::Between(lower, upper) = range else {
        return Ok("empty".into());
    };
    let print = |bound: &Bound| match bound {
        Bound::Included(datum) | Bound::Excluded(datum) => print_part(datum, &of.element, "\"\\()[],"),
        Bound::Unbounded => Ok(String::new()),
    };
    let open = if matches!(lower, Bound::Included(_)) { '[' } else { '(' };
    let close = if matches!(upper, Bound::Included(_)) { ']' } else { ')' };
    Ok(format!("{open}{},{}{close}", print(lower)?, print(upper)?))
}

pub fn print_multirange(ranges: &[Range], of: &RangeType) -> Result<String> {
    let parts = ranges.iter().map(|range| print_range(range, of));
    Ok(format!("{{{}}}", parts.collect::<Result<Vec<_>>>()?.join(",")))
}
