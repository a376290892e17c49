//! Query text to syntax tree, by recursive descent straight over the characters: record ids,
//! durations and regular expressions depend on context, so there is no separate list of tokens.

mod access;
mod alter;
mod closure;
mod definition;
mod event;
mod expr;
mod graph;
mod kind;
mod literal;
mod live;
mod scanner;
mod search;
mod select;
mod statement;
mod template;
mod view;
mod write;

use std::sync::Arc;

pub use literal::{parse_any_datetime, parse_decimal};
use scanner::Parser;
use uuid::Uuid;

use super::Kind;
use super::syntax::{Command, Definition, Expr, Live, Path, Statement};
use crate::error::{Result, bail};
use crate::value::text::is_word_byte;
use crate::value::time::parse_instant;
use crate::value::{Limits, RecordId, Value};

pub fn parse(text: &str, limits: Limits) -> Result<Vec<Statement>> {
    parse_weighed(text, limits).map(|(statements, _)| statements)
}

/// Also gives the weight of its regular expressions, which is far more than their text.
pub fn parse_weighed(text: &str, limits: Limits) -> Result<(Vec<Statement>, usize)> {
    // Editors on Windows start a file with a byte order mark.
    Parser::whole(text.trim_start_matches('\u{feff}'), limits, |parser| {
        Ok((parser.statements()?, parser.compiled))
    })
}

/// Reads one SELECT as if it stood between LIVE and SYNC, which it may. `LIVE CHANGES` is read as it is.
/// Also gives the operand of `SINCE`.
pub fn parse_as_sync(text: &str, limits: Limits) -> Result<(Live, Option<Expr>)> {
    Parser::whole(text.trim_start_matches('\u{feff}'), limits, |parser| {
        parser.implied_live(Parser::implied_sync)
    })
}

/// The same, with only LIVE implied.
pub fn parse_as_plain(text: &str, limits: Limits) -> Result<(Live, Option<Expr>)> {
    Parser::whole(text.trim_start_matches('\u{feff}'), limits, |parser| {
        parser.implied_live(Parser::live_select)
    })
}

/// Reads a stored definition. Today's limits do not apply: they may have been higher then.
pub fn parse_definition(text: &str) -> Result<Definition> {
    let stored = |parser: &mut Parser| {
        parser.is_stored = true;
        parser.expr()
    };
    if let Expr::Command(command) = Parser::whole(
        text,
        Limits {
            size: usize::MAX,
            nesting: 4096,
        },
        stored,
    )? && let Command::Define(_, definition) = *command
    {
        return Ok(definition);
    }
    bail!("Not a definition")
}

pub fn parse_path(text: &str, limits: Limits) -> Result<Path> {
    Parser::whole(text, limits, Parser::path)
}

pub fn parse_kind(text: &str) -> Result<Kind> {
    Parser::whole(text, Limits::default(), Parser::kind)
}

pub fn parse_record_id(text: &str) -> Option<RecordId> {
    match Parser::quietly(text, Parser::record_literal)? {
        Expr::Value(Value::Record(id, _)) => Some(id),
        _ => None,
    }
}

/// The value that a JSON string stands for: a full RFC 3339 instant, a hyphenated uuid, a record id
/// that prints back unchanged, or else text.
pub fn guess_value(text: &str) -> Value {
    let spelling = || Some(Arc::new(text.into()));
    if let Some(at) = parse_instant(text) {
        return Value::Datetime(at, spelling());
    }
    if text.len() == 36
        && let Ok(uuid) = Uuid::try_parse(text)
    {
        return Value::Uuid(uuid, spelling());
    }
    if let Some(id) = RecordId::from_plain_text(text) {
        return Value::Record(id, spelling());
    }
    let after_table = text.bytes().find(|byte| !is_word_byte(*byte));
    if matches!(after_table, Some(b':' | b'`'))
        && let Some(id) =
            parse_record_id(text).filter(|id| !matches!(id.key(), Value::Range(_)) && id.to_string() == text)
    {
        return Value::Record(id, spelling());
    }
    text.into()
}
