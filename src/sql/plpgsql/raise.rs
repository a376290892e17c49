//! The RAISE statement, and the conditions that a handler catches.

use pg_query::NodeEnum;
use pg_query::protobuf::a_const::Val;

use super::tokens::Tokens;
use super::{CAUGHT_ERROR, Statement};
use crate::error::Result;
use crate::sql::error::{self, unsupported};
use crate::sql::parse::parse_expression;
use crate::value::{Limits, Text};

const RAISE_EXCEPTION: &str = "P0001";

/// The conditions that functions raise or catch by name, with their SQLSTATE.
const CONDITIONS: &[(&str, &str)] = &[
    ("raise_exception", RAISE_EXCEPTION),
    ("no_data_found", "P0002"),
    ("too_many_rows", "P0003"),
    ("not_null_violation", error::NOT_NULL_VIOLATION),
    ("foreign_key_violation", "23503"),
    ("unique_violation", "23505"),
    ("cardinality_violation", error::CARDINALITY_VIOLATION),
    ("data_exception", error::DATA_EXCEPTION),
    ("datetime_field_overflow", error::DATETIME_FIELD_OVERFLOW),
    ("invalid_datetime_format", error::INVALID_DATETIME_FORMAT),
    ("invalid_text_representation", error::INVALID_TEXT_REPRESENTATION),
    ("numeric_value_out_of_range", error::NUMERIC_VALUE_OUT_OF_RANGE),
    ("string_data_right_truncation", error::STRING_DATA_RIGHT_TRUNCATION),
    ("undefined_column", error::UNDEFINED_COLUMN),
    ("undefined_function", error::UNDEFINED_FUNCTION),
    ("undefined_object", error::UNDEFINED_OBJECT),
    ("undefined_table", error::UNDEFINED_TABLE),
    ("check_violation", error::CHECK_VIOLATION),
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
        None => Err(unsupported(format_args!("The condition {condition}, by its name,"))),
    }
}

/// How the SQLSTATEs start that one condition of a handler catches.
pub fn caught_prefix(tokens: &mut Tokens) -> Result<Text> {
    let sqlstate = match tokens.name().as_str() {
        "others" => Text::default(),
        "sqlstate" => text_of(tokens.advance())?.into(),
        condition => sqlstate_of(condition)?,
    };
    // One that ends in three zeros stands for its whole class.
    Ok(sqlstate.strip_suffix("000").unwrap_or(&sqlstate).into())
}

/// From after the word RAISE. `None` for a notice, which changes no result.
pub fn parse(tokens: &mut Tokens) -> Result<Option<Statement>> {
    if tokens.is_at(&["debug", "log", "info", "notice", "warning"]) {
        tokens.rest_of_statement()?;
        return Ok(None);
    }
    if tokens.take(";") {
        return Ok(Some(Statement::Query {
            text: format!("SELECT \"{CAUGHT_ERROR}\""),
            into: Vec::new(),
            is_strict: false,
        }));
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
