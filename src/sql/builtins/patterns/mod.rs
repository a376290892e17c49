//! Pattern matching: `LIKE`, and the operators and functions of regular expressions.

mod citext;
mod classes;
mod like;
mod matcher;
mod regex;
mod syntax;
mod tree;

use std::ops::Range;
use std::sync::Arc;

use self::regex::Regex;
use super::text::check_deterministic;
use super::{Call, Emit, Registry};
use crate::error::Result;
use crate::sql::error::{INVALID_PARAMETER_VALUE, fail};
use crate::sql::scalar::{Datum, Type};
use matcher::Captures;
use syntax::Options;

pub use classes::is_alphanumeric;

/// What the operators take.
const OPERANDS: [&str; 5] = [
    "text, text",
    "name, text",
    "bpchar, text",
    "citext, text",
    "citext, citext",
];

pub fn register(registry: &mut Registry) {
    like::register(registry);
    citext::register(registry);
    for operands in OPERANDS {
        registry.scalar(&format!("~({operands}) -> bool"), |call, args| {
            Ok(is_match(call, args, "")?.into())
        });
        registry.scalar(&format!("~*({operands}) -> bool"), |call, args| {
            Ok(is_match(call, args, "i")?.into())
        });
        registry.scalar(&format!("!~({operands}) -> bool"), |call, args| {
            Ok((!is_match(call, args, "")?).into())
        });
        registry.scalar(&format!("!~*({operands}) -> bool"), |call, args| {
            Ok((!is_match(call, args, "i")?).into())
        });
    }
    registry.scalar("substring(text, text) -> text", |call, args| {
        substring(call, &args[0], args[1].text()?)
    });
    registry.scalar("substring(text, text, text) -> text", |call, args| {
        substring(
            call,
            &args[0],
            &like::similar_to_regex(args[1].text()?, args[2].text()?)?,
        )
    });

    for name in ["text", "citext"] {
        for list in parameter_lists(name, &["flags text"]) {
            registry.scalar(&format!("regexp_match({list}) -> text[]"), first_match);
            registry.rows(&format!("regexp_matches({list}) -> setof text[]"), all_matches);
            registry.rows(&format!("regexp_split_to_table({list}) -> setof text"), split);
            registry.scalar(&format!("regexp_split_to_array({list}) -> text[]"), |call, args| {
                call.collect(args, split)
            });
        }
        for list in parameter_lists(name, &["replacement text", "flags text"]).skip(1) {
            registry.scalar(&format!("regexp_replace({list}) -> text"), replace_first_or_all);
        }
    }
    for list in parameter_lists("text", &["replacement text", "start int4", "N int4", "flags text"]).skip(2) {
        registry.scalar(&format!("regexp_replace({list}) -> text"), replace_nth);
    }
    for list in parameter_lists("text", &["flags text"]) {
        registry.scalar(&format!("regexp_like({list}) -> bool"), |call, args| {
            Ok(is_match(call, args, single_flags(args, 2)?)?.into())
        });
    }
    for list in parameter_lists("text", &["start int4", "flags text"]) {
        registry.scalar(&format!("regexp_count({list}) -> int4"), count);
    }
    for list in parameter_lists(
        "text",
        &["start int4", "N int4", "endoption int4", "flags text", "subexpr int4"],
    ) {
        registry.scalar(&format!("regexp_instr({list}) -> int4"), position);
    }
    for list in parameter_lists("text", &["start int4", "N int4", "flags text", "subexpr int4"]) {
        registry.scalar(&format!("regexp_substr({list}) -> text"), |call, args| {
            let text = args[0].text()?;
            Ok(nth_match(call, args, 4)?.map(|found| &text[found]).into())
        });
    }
}

/// A text and a pattern of this type, with none of the further parameters, then with one, and so on.
fn parameter_lists(name: &str, further: &[&str]) -> impl Iterator<Item = String> {
    let start = format!("string {name}, pattern {name}");
    (0..=further.len()).map(move |count| [&[start.as_str()], &further[..count]].concat().join(", "))
}

/// The flag `g` is the caller's to apply.
fn compile(call: &Call, pattern: &str, flags: &str) -> Result<Arc<Regex>> {
    let mut options = Options::default();
    options.case = call.collation.case;
    for flag in flags.chars() {
        if flag != 'g' && !options.set(flag)? {
            fail!(INVALID_PARAMETER_VALUE, "invalid regular expression option: \"{flag}\"");
        }
    }
    options.ignores_case |= call.types[0] == Type::Citext && !flags.contains('c');
    check_deterministic(call)?;
    Regex::cached(pattern, options, call.budget)
}

fn flags(args: &[Datum], at: usize) -> Result<&str> {
    args.get(at).map_or(Ok(""), Datum::text)
}

/// For a function that decides by itself how many matches it looks for.
fn single_flags(args: &[Datum], at: usize) -> Result<&str> {
    let flags = flags(args, at)?;
    if flags.contains('g') {
        fail!(
            INVALID_PARAMETER_VALUE,
            "this function does not support the \"global\" option"
        );
    }
    Ok(flags)
}

/// An integer argument, which is `least` if it is left out.
fn at_least(args: &[Datum], at: usize, name: &str, least: i64) -> Result<usize> {
    let number = args.get(at).map_or(Ok(least), Datum::int)?;
    if number < least {
        fail!(
            INVALID_PARAMETER_VALUE,
            "invalid value for parameter \"{name}\": {number}"
        );
    }
    Ok(number as usize)
}

/// The byte at which the argument `start` says to begin. It may be past the end.
fn start_offset(args: &[Datum], at: usize) -> Result<usize> {
    let text = args[0].text()?;
    let mut offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
    Ok(offsets.nth(at_least(args, at, "start", 1)? - 1).unwrap_or(usize::MAX))
}

pub fn is_match(call: &Call, args: &[Datum], flags: &str) -> Result<bool> {
    compile(call, args[1].text()?, flags)?.is_match(args[0].text()?, call.budget)
}

/// The groups, or the whole match if the pattern has none.
fn groups(captures: &Captures) -> &[Option<Range<usize>>] {
    if captures.len() > 1 { &captures[1..] } else { captures }
}

fn group_texts(call: &Call, text: &str, captures: &Captures) -> Result<Datum> {
    call.make_room(groups(captures).iter().flatten().map(Range::len).sum())?;
    let texts = groups(captures)
        .iter()
        .map(|group| group.clone().map(|group| &text[group]).into());
    Ok(Datum::list(texts.collect()))
}

fn substring(call: &Call, text: &Datum, pattern: &str) -> Result<Datum> {
    let text = text.text()?;
    let found = compile(call, pattern, "")?.find(text, 0, call.budget)?;
    Ok(found
        .and_then(|captures| groups(&captures)[0].clone())
        .map(|group| &text[group])
        .into())
}

fn first_match(call: &Call, args: &[Datum]) -> Result<Datum> {
    let text = args[0].text()?;
    match compile(call, args[1].text()?, single_flags(args, 2)?)?.find(text, 0, call.budget)? {
        Some(captures) => group_texts(call, text, &captures),
        None => Ok(Datum::Null),
    }
}

fn all_matches(call: &Call, args: &[Datum], emit: Emit) -> Result<()> {
    let text = args[0].text()?;
    let flags = flags(args, 2)?;
    let most = if flags.contains('g') { usize::MAX } else { 1 };
    let regex = compile(call, args[1].text()?, flags)?;
    for captures in regex.find_all(text, 0, call.budget).take(most) {
        emit(&[group_texts(call, text, &captures?)?])?;
    }
    Ok(())
}

fn split(call: &Call, args: &[Datum], emit: Emit) -> Result<()> {
    let regex = compile(call, args[1].text()?, single_flags(args, 2)?)?;
    split_at(call, args[0].text()?, &regex, emit)
}

fn split_at(call: &Call, text: &str, regex: &Regex, emit: Emit) -> Result<()> {
    let mut start = 0;
    for captures in regex.find_all(text, 0, call.budget) {
        let found = captures?[0].clone().unwrap_or_default();
        // An empty match does not split at the start, at the end, or just after another match.
        if found.start < text.len() && found.end > start {
            emit(&[text[start..found.start].into()])?;
            start = found.end;
        }
    }
    emit(&[text[start..].into()])
}

fn count(call: &Call, args: &[Datum]) -> Result<Datum> {
    let start = start_offset(args, 2)?;
    let regex = compile(call, args[1].text()?, single_flags(args, 3)?)?;
    let mut matches = regex.find_all(args[0].text()?, start, call.budget);
    Ok(Datum::Int(
        matches.try_fold(0, |count, found| found.map(|_| count + 1))?,
    ))
}

/// For the arguments `start` and `N` after the pattern, and `flags` and `subexpr` at `flags_at`.
fn nth_match(call: &Call, args: &[Datum], flags_at: usize) -> Result<Option<Range<usize>>> {
    let start = start_offset(args, 2)?;
    let skipped = at_least(args, 3, "n", 1)? - 1;
    let group = at_least(args, flags_at + 1, "subexpr", 0)?;
    let regex = compile(call, args[1].text()?, single_flags(args, flags_at)?)?;
    for (at, captures) in regex.find_all(args[0].text()?, start, call.budget).enumerate() {
        let captures = captures?;
        if at == skipped {
            let found = if group == 0 {
                captures.first()
            } else {
                groups(&captures).get(group - 1)
            };
            return Ok(found.cloned().flatten());
        }
    }
    Ok(None)
}

fn position(call: &Call, args: &[Datum]) -> Result<Datum> {
    let wants_end = match at_least(args, 4, "endoption", 0)? {
        option @ 2.. => fail!(
            INVALID_PARAMETER_VALUE,
            "invalid value for parameter \"endoption\": {option}"
        ),
        option => option == 1,
    };
    let Some(found) = nth_match(call, args, 5)? else {
        return Ok(Datum::Int(0));
    };
    let offset = if wants_end { found.end } else { found.start };
    Ok((args[0].text()?[..offset].chars().count() + 1).into())
}

fn replace_first_or_all(call: &Call, args: &[Datum]) -> Result<Datum> {
    let flags = flags(args, 3)?;
    let regex = compile(call, args[1].text()?, flags)?;
    replace(call, args, &regex, 0, usize::from(!flags.contains('g')))
}

fn replace_nth(call: &Call, args: &[Datum]) -> Result<Datum> {
    let start = start_offset(args, 3)?;
    let nth = if args.len() > 4 { at_least(args, 4, "n", 0)? } else { 1 };
    let regex = compile(call, args[1].text()?, flags(args, 5)?)?;
    replace(call, args, &regex, start, nth)
}

/// Puts the third argument in place of the `nth` match in the first, or of all if that is 0.
fn replace(call: &Call, args: &[Datum], regex: &Regex, start: usize, nth: usize) -> Result<Datum> {
    let text = args[0].text()?;
    let mut out = String::new();
    let mut copied = 0;
    let most = if nth == 0 { usize::MAX } else { nth };
    for (count, captures) in (1..).zip(regex.find_all(text, start, call.budget).take(most)) {
        let captures = captures?;
        if count >= nth {
            let found = captures[0].clone().unwrap_or_default();
            call.append(&mut out, &text[copied..found.start])?;
            expand(call, args[2].text()?, text, &captures, &mut out)?;
            copied = found.end;
        }
    }
    call.append(&mut out, &text[copied..])?;
    Ok(out.into())
}

/// Appends a replacement, in which `\1` stands for the first group and `\&` for the whole match.
fn expand(call: &Call, mut replacement: &str, text: &str, captures: &Captures, out: &mut String) -> Result<()> {
    let group = |number: u8| {
        captures
            .get(usize::from(number))
            .cloned()
            .flatten()
            .map_or("", |group| &text[group])
    };
    while let Some((plain, escaped)) = replacement.split_once('\\') {
        let (inserted, length) = match escaped.as_bytes() {
            [digit @ b'1'..=b'9', ..] => (group(digit - b'0'), 1),
            [b'&', ..] => (group(0), 1),
            [b'\\', ..] => ("\\", 1),
            _ => ("\\", 0),
        };
        call.append(out, plain)?;
        call.append(out, inserted)?;
        replacement = &escaped[length..];
    }
    call.append(out, replacement)
}
