//! The RAISE statement.

use pg_query::NodeEnum;
use pg_query::protobuf::a_const::Val;

use super::Statement;
use super::tokens::Tokens;
use crate::error::Result;
use crate::sql::error::{self, unsupported};
use crate::sql::parse::parse_expression;
use crate::value::{Limits, Text};

const RAISE_EXCEPTION: &str = "P0001";

/// The conditions that functions raise by name, with their SQLSTATE.
const CONDITIONS: &[(&str, &str)] = &[
    ("raise_exception", RAISE_EXCEPTION),
    ("no_data_found", "P0002"),
    ("too_many_rows", "P0003"),
    ("check_violation", "23514"),
    ("invalid_authorization_specification", "28000"),
    ("division_by_zero", error::DIVISION_BY_ZERO),
    ("feature_not_supported", error::FEATURE_NOT_SUPPORTED),
    ("insufficient_privilege", error::INSUFFICIENT_PRIVILEGE),
    ("invalid_parameter_value", error::INVALID_PARAMETER_VALUE),
    ("null_value_not_allowed", error::NULL_VALUE_NOT_ALLOWED),
];

/// Text as a constant of SQL.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn text_of(constant: &str) -> Result<String> {
    match parse_expression(constant, Limits::default())?.node {
        Some(NodeEnum::AConst(ref constant)) if let Some(Val::Sval(text)) = &constant.val => Ok(text.sval.clone()),
        _ => Err(unsupported(format_args!(
            "RAISE with `{constant}` in place of a constant"
        ))),
    }
}

fn sqlstate_of(condition: &str) -> Result<Text> {
    match CONDITIONS.iter().find(|(name, _)| *name == condition) {
        Some((_, sqlstate)) => Ok((*sqlstate).into()),
        None if condition.len() == 5 => Ok(condition.into()),
        None => Err(unsupported(format_args!("Raising the condition {condition} by name"))),
    }
}

/// From after the word RAISE. `None` for a notice, which changes no result.
pub fn parse(tokens: &mut Tokens) -> Result<Option<Statement>> {
    if tokens.is_at(&["debug", "log", "info", "notice", "warning"]) {
        tokens.rest_of_statement()?;
        return Ok(None);
    }
    tokens.take("exception");
    let mut sqlstate = Text::from(RAISE_EXCEPTION);
    let mut message = Vec::new();
    if tokens.take("sqlstate") {
        sqlstate = text_of(tokens.advance())?.into();
    } else if tokens.ahead(0).ends_with(['\'', '$']) {
        message = formatted(tokens)?;
    } else if !tokens.is_at(&["using"]) {
        let condition = tokens.name();
        sqlstate = sqlstate_of(&condition)?;
        message.push(literal(&condition));
    }
    while tokens.take("using") || tokens.take(",") {
        let option = tokens.name();
        tokens.advance();
        let value = tokens.text_until(&[",", ";"])?;
        match option.as_str() {
            "errcode" => sqlstate = sqlstate_of(&text_of(&value)?)?,
            "message" => message = vec![value],
            _ => {}
        }
    }
    tokens.expect(";")?;
    if message.is_empty() {
        message.push(literal(&sqlstate));
    }
    Ok(Some(Statement::Raise { sqlstate, message }))
}

/// The parts of a format, with an argument in the place of each `%`.
fn formatted(tokens: &mut Tokens) -> Result<Vec<String>> {
    let format = text_of(tokens.advance())?;
    let mut parts = Vec::new();
    for (place, piece) in format.split("%%").enumerate() {
        if place > 0 {
            parts.push(literal("%"));
        }
        for (place, text) in piece.split('%').enumerate() {
            if place > 0 {
                tokens.expect(",")?;
                parts.push(tokens.text_until(&[",", ";", "using"])?);
            }
            parts.push(literal(text));
        }
    }
    Ok(parts)
}
