//! Splits a `jsonpath` into tokens.

use std::sync::Arc;

use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::sql::error::{SYNTAX_ERROR, error, unsupported};
use crate::sql::scalar::Json;

/// Those of two characters come first.
const SYMBOLS: [&str; 27] = [
    "||", "&&", "==", "!=", "<>", "<=", ">=", "**", "<", ">", "+", "-", "*", "/", "%", "!", "?", "@", "$", ".", ",",
    "(", ")", "[", "]", "{", "}",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Symbol(&'static str),
    Word(&'a str),
    Number(&'a str),
    String(Arc<str>),
    Variable(Arc<str>),
    End,
}

pub fn syntax_error() -> Error {
    error(SYNTAX_ERROR, "syntax error in jsonpath input")
}

pub fn split<'a>(text: &'a str, budget: &Budget) -> Result<Vec<Token<'a>>> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_ascii_start();
    while !rest.is_empty() {
        budget.step()?;
        let (token, length) = first_token(rest, budget)?;
        tokens.push(token);
        rest = rest[length..].trim_ascii_start();
    }
    Ok(tokens)
}

fn first_token<'a>(text: &'a str, budget: &Budget) -> Result<(Token<'a>, usize)> {
    if text.starts_with("/*") || text.starts_with('\\') {
        return Err(unsupported("A comment, or an escape outside quotes, in a jsonpath"));
    }
    if text.starts_with('"') {
        let (string, length) = quoted(text, budget)?;
        return Ok((Token::String(string), length));
    }
    if let Some(name) = text.strip_prefix('$') {
        if name.starts_with('"') {
            let (name, length) = quoted(name, budget)?;
            return Ok((Token::Variable(name), length + 1));
        }
        if let length @ 1.. = word_length(name) {
            return Ok((Token::Variable(name[..length].into()), length + 1));
        }
    }
    if text
        .strip_prefix('.')
        .unwrap_or(text)
        .starts_with(|c: char| c.is_ascii_digit())
    {
        let length = number_length(text)?;
        return Ok((Token::Number(&text[..length]), length));
    }
    if let Some(symbol) = SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) {
        return Ok((Token::Symbol(symbol), symbol.len()));
    }
    match word_length(text) {
        0 => Err(syntax_error()),
        length => Ok((Token::Word(&text[..length]), length)),
    }
}

fn word_length(text: &str) -> usize {
    let ends_word = |c: char| c.is_ascii_whitespace() || "?%$.[]{}()|&!=<>@#,*:-+/\\\"".contains(c);
    text.find(ends_word).unwrap_or(text.len())
}

fn number_length(text: &str) -> Result<usize> {
    let is_digit = |c: char| c.is_ascii_digit();
    let mut rest = text.trim_start_matches(is_digit);
    let has_leading_zero = text.starts_with('0') && text.len() - rest.len() > 1;
    if let Some(fraction) = rest.strip_prefix('.') {
        rest = fraction.trim_start_matches(is_digit);
    }
    if let Some(exponent) = rest.strip_prefix(['e', 'E']) {
        let digits = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        if digits.starts_with(is_digit) {
            rest = digits.trim_start_matches(is_digit);
        }
    }
    if has_leading_zero || word_length(rest) > 0 {
        return Err(unsupported("A number in a jsonpath that is not plain decimal"));
    }
    Ok(text.len() - rest.len())
}

fn quoted(text: &str, budget: &Budget) -> Result<(Arc<str>, usize)> {
    // It is rewritten as a JSON string, which has fewer escapes.
    let mut json = String::from('"');
    let mut characters = text[1..].chars();
    loop {
        match characters.next().ok_or_else(syntax_error)? {
            '"' => break,
            '\\' => match characters.next().ok_or_else(syntax_error)? {
                escape @ ('"' | '\\' | 'b' | 'f' | 'n' | 'r' | 't' | 'u') => json.extend(['\\', escape]),
                'v' => json.push_str("\\u000b"),
                'x' => json.push_str("\\u00"),
                other => json.push(other),
            },
            control @ ..' ' => json.push_str(&format!("\\u{:04x}", u32::from(control))),
            other => json.push(other),
        }
    }
    json.push('"');
    match Json::parse(&json, budget) {
        Ok(Json::String(string)) => Ok((string, text.len() - characters.as_str().len())),
        _ => budget
            .check()
            .and(Err(unsupported("This escape in a jsonpath's string"))),
    }
}
