//! PostgreSQL's ranges and multiranges, as text: `empty`, `[1,5)`, `("2031-03-04 09:00:00",)`, `{[1,2),[4,6)}`.

use std::ops::Bound;

use crate::value::{Range, Value, key};

/// How the ends of one type of range are read.
pub struct Ends<'a> {
    pub read: &'a dyn Fn(&str) -> Option<Value>,
    /// The value after this one, in a type that has one. `[1,3]` is then `[1,4)`.
    pub next: &'a dyn Fn(&Value) -> Option<Value>,
}

/// Reads a range as none or one, and a multirange as any number.
pub fn parse(text: &str, ends: &Ends) -> Option<Vec<Range>> {
    let text = text.trim();
    if text.eq_ignore_ascii_case("empty") {
        return Some(Vec::new());
    }
    let mut rest = text
        .strip_prefix('{')
        .and_then(|inner| inner.strip_suffix('}'))
        .unwrap_or(text);
    let mut ranges = Vec::new();
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix("empty") {
            rest = after.trim_start_matches([',', ' ']);
            continue;
        }
        let is_start_included = rest.starts_with('[');
        let (start, after_start) = bound_text(rest.strip_prefix(['[', '('])?)?;
        let (end, after_end) = bound_text(after_start.strip_prefix(',')?)?;
        let is_end_included = after_end.starts_with(']');
        rest = after_end.strip_prefix([']', ')'])?.trim_start_matches([',', ' ']);

        let bound = |text: &str, is_included: bool| match text.trim() {
            "" => Some(Bound::Unbounded),
            text if is_included => (ends.read)(text).map(Bound::Included),
            text => (ends.read)(text).map(Bound::Excluded),
        };
        let range = canonical(bound(&start, is_start_included)?, bound(&end, is_end_included)?, ends);
        if !is_empty(&range) {
            ranges.push(range);
        }
    }
    Some(merged(ranges))
}

/// In order, with those that overlap or touch made one, as PostgreSQL stores a multirange.
fn merged(mut ranges: Vec<Range>) -> Vec<Range> {
    ranges.sort_by_cached_key(start_key);
    let mut merged: Vec<Range> = Vec::new();
    for range in ranges {
        match merged.last_mut() {
            Some(last) if start_key(&range) <= end_key(last) => {
                if end_key(&range) > end_key(last) {
                    last.end = range.end;
                }
            }
            _ => merged.push(range),
        }
    }
    merged
}

/// Whether each of the parts lies within one of the ranges: PostgreSQL's `@>`.
pub fn covers(ranges: &[Range], parts: &[Range]) -> bool {
    parts.iter().all(|part| {
        let is_around = |range: &Range| start_key(range) <= start_key(part) && end_key(part) <= end_key(range);
        ranges.iter().any(is_around)
    })
}

/// A bound with its quotes taken off, and what follows it.
fn bound_text(text: &str) -> Option<(String, &str)> {
    let mut bound = String::new();
    let mut is_quoted = false;
    let mut characters = text.char_indices().peekable();
    loop {
        match characters.next()? {
            (at, ',' | ')' | ']') if !is_quoted => return Some((bound, &text[at..])),
            (_, '"') if is_quoted && characters.next_if(|(_, next)| *next == '"').is_some() => bound.push('"'),
            (_, '"') => is_quoted = !is_quoted,
            (_, '\\') => bound.push(characters.next()?.1),
            (_, character) => bound.push(character),
        }
    }
}

fn canonical(start: Bound<Value>, end: Bound<Value>, ends: &Ends) -> Range {
    let start = match &start {
        Bound::Excluded(value) if let Some(next) = (ends.next)(value) => Bound::Included(next),
        _ => start,
    };
    let end = match &end {
        Bound::Included(value) if let Some(next) = (ends.next)(value) => Bound::Excluded(next),
        _ => end,
    };
    Range { start, end }
}

fn is_empty(range: &Range) -> bool {
    match (&range.start, &range.end) {
        (Bound::Included(start), Bound::Included(end)) => start > end,
        (Bound::Included(start) | Bound::Excluded(start), Bound::Included(end) | Bound::Excluded(end)) => start >= end,
        _ => false,
    }
}

/// Bytes that sort as PostgreSQL does: an empty range first, then by where each starts, then by where it ends.
pub fn write_key(ranges: &[Range], out: &mut Vec<u8>) {
    for range in ranges {
        out.extend(start_key(range));
        out.extend(end_key(range));
    }
}

fn start_key(range: &Range) -> Vec<u8> {
    const BELOW_ALL: u8 = 1;
    match &range.start {
        Bound::Unbounded => vec![BELOW_ALL],
        Bound::Included(value) => bound_key(value, false),
        Bound::Excluded(value) => bound_key(value, true),
    }
}

fn end_key(range: &Range) -> Vec<u8> {
    const ABOVE_ALL: u8 = 0xff;
    match &range.end {
        Bound::Excluded(value) => bound_key(value, false),
        Bound::Included(value) => bound_key(value, true),
        Bound::Unbounded => vec![ABOVE_ALL],
    }
}

fn bound_key(value: &Value, is_after_value: bool) -> Vec<u8> {
    let mut out = Vec::new();
    key::write(value, &mut out);
    out.push(is_after_value.into());
    out
}
