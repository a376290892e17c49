//! `LIKE` and `ILIKE`, and the rewriting of patterns for `ESCAPE` and `SIMILAR TO`.

use crate::error::{Error, Result};
use crate::sql::builtins::text::check_deterministic;
use crate::sql::builtins::{Call, Registry, bytes_of};
use crate::sql::error::{error, fail};
use crate::sql::scalar::{Datum, Type, letters};

const INVALID_ESCAPE_SEQUENCE: &str = "22025";
const INVALID_USE_OF_ESCAPE_CHARACTER: &str = "2200C";

pub fn register(registry: &mut Registry) {
    for operands in super::OPERANDS.iter().chain(&["bytea, bytea"]) {
        registry.scalar(&format!("~~({operands}) -> bool"), |call, args| {
            Ok(like(call, args)?.into())
        });
        registry.scalar(&format!("!~~({operands}) -> bool"), |call, args| {
            Ok((!like(call, args)?).into())
        });
    }
    for operands in super::OPERANDS {
        registry.scalar(&format!("~~*({operands}) -> bool"), |call, args| {
            Ok(ilike(call, args)?.into())
        });
        registry.scalar(&format!("!~~*({operands}) -> bool"), |call, args| {
            Ok((!ilike(call, args)?).into())
        });
    }
    registry.scalar("like_escape(text, text) -> text", |call, args| {
        let escape = only(args[1].text()?.chars())?;
        Ok(with_backslashes(call.read(&args[0])?.chars(), escape, '\\')
            .into_iter()
            .collect::<String>()
            .into())
    });
    registry.scalar("like_escape(bytea, bytea) -> bytea", |_, args| {
        let escape = only(args[1].bytes()?.iter().copied())?;
        Ok(with_backslashes(args[0].bytes()?.iter().copied(), escape, b'\\').into())
    });
    registry.scalar("similar_to_escape(text) -> text", |call, args| {
        Ok(similar_to_regex(call.read(&args[0])?, "\\")?.into())
    });
    registry.scalar("similar_to_escape(text, text) -> text", |call, args| {
        Ok(similar_to_regex(call.read(&args[0])?, args[1].text()?)?.into())
    });
}

fn like(call: &Call, args: &[Datum]) -> Result<bool> {
    if call.types[0] == Type::Citext {
        return ilike(call, args);
    }
    matches(call, bytes_of(&args[0])?, bytes_of(&args[1])?)
}

fn ilike(call: &Call, args: &[Datum]) -> Result<bool> {
    let text = letters::lower(args[0].text()?, call.collation.case)?;
    let pattern = letters::lower(args[1].text()?, call.collation.case)?;
    matches(call, text.as_bytes(), pattern.as_bytes())
}

fn dangling_escape() -> Error {
    error(
        INVALID_ESCAPE_SEQUENCE,
        "LIKE pattern must not end with escape character",
    )
}

fn matches<'a>(call: &Call, mut text: &'a [u8], mut pattern: &[u8]) -> Result<bool> {
    let is_text = call.types[0] != Type::Bytea;
    if is_text {
        check_deterministic(call)?;
    }
    call.budget.weigh(text.len() + pattern.len())?;
    let skip_character = |text: &'a [u8]| {
        let continuing = text[1..].iter().take_while(|byte| is_text && *byte & 0xc0 == 0x80);
        &text[1 + continuing.count()..]
    };
    // The text and the pattern just after the latest `%`. No earlier one ever needs to take more.
    let mut retry: Option<(&[u8], &[u8])> = None;
    while let Some(&next) = text.first() {
        match pattern {
            [b'%'] => return Ok(true),
            [b'%', rest @ ..] => {
                pattern = rest;
                retry = Some((text, pattern));
            }
            [b'_', rest @ ..] => (text, pattern) = (skip_character(text), rest),
            [b'\\'] => return Err(dangling_escape()),
            [b'\\', literal, rest @ ..] if *literal == next => (text, pattern) = (&text[1..], rest),
            [literal, rest @ ..] if *literal == next && next != b'\\' => (text, pattern) = (&text[1..], rest),
            _ => {
                let Some((retry_text, retry_pattern)) = retry else {
                    return Ok(false);
                };
                let wasted = retry_text.len() - text.len();
                if wasted > 0 {
                    call.budget.weigh(256 + wasted)?;
                }
                (text, pattern) = (skip_character(retry_text), retry_pattern);
                retry = Some((text, pattern));
            }
        }
    }
    Ok(pattern.iter().all(|byte| *byte == b'%'))
}

/// The escape character, if there is one.
fn only<T>(mut characters: impl Iterator<Item = T>) -> Result<Option<T>> {
    let first = characters.next();
    if characters.next().is_some() {
        fail!(
            INVALID_ESCAPE_SEQUENCE,
            "invalid escape string: it must be empty or one character"
        );
    }
    Ok(first)
}

/// Rewrites a pattern so that its escape character is the backslash.
fn with_backslashes<T: Copy + PartialEq>(pattern: impl Iterator<Item = T>, escape: Option<T>, backslash: T) -> Vec<T> {
    let mut rewritten = Vec::new();
    let mut is_escaped = false;
    for c in pattern {
        let is_escape = !is_escaped && Some(c) == escape;
        if is_escape || (c == backslash && !is_escaped) {
            rewritten.push(backslash);
        }
        if !is_escape {
            rewritten.push(c);
        }
        is_escaped = is_escape;
    }
    rewritten
}

/// Two escaped double quotes mark the part that `substring` gives, which becomes the only group that captures.
pub fn similar_to_regex(pattern: &str, escape: &str) -> Result<String> {
    let escape = only(escape.chars())?;
    let mut regex = String::from("^(?:");
    let mut markers = ["){1,1}?(", "){1,1}(?:"].into_iter();
    let mut bracket_depth = 0;
    // Where the open bracket's members start. A `]` there is one of them.
    let mut members_start = 0;
    let mut characters = pattern.chars().peekable();
    while let Some(c) = characters.next() {
        match c {
            _ if Some(c) == escape => match characters.next() {
                Some('"') if bracket_depth == 0 => match markers.next() {
                    Some(marker) => regex += marker,
                    None => fail!(
                        INVALID_USE_OF_ESCAPE_CHARACTER,
                        "SQL regular expression may not contain more than two escape-double-quote separators"
                    ),
                },
                Some(escaped) => regex.extend(['\\', escaped]),
                None => {}
            },
            '\\' => regex += "\\\\",
            '[' => {
                regex.push(c);
                if bracket_depth == 0 {
                    regex.extend(characters.next_if(|next| *next == '^' && escape != Some('^')));
                    members_start = regex.len();
                }
                bracket_depth += 1;
            }
            _ if bracket_depth > 0 => {
                if c == ']' && regex.len() > members_start {
                    bracket_depth -= 1;
                }
                regex.push(c);
            }
            '%' => regex += ".*",
            '_' => regex.push('.'),
            '(' => regex += "(?:",
            '.' | '^' | '$' => regex.extend(['\\', c]),
            _ => regex.push(c),
        }
    }
    Ok(regex + ")$")
}
