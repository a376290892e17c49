//! The orders of text that `COLLATE`, `NUMERIC` and the `array::sort_` functions ask for.

use super::{Function, pure};
use crate::query::syntax::Expr;
use crate::value::Value;

/// It has no place in a family, so no query can name it.
pub(super) static SORT_KEY: Function = pure("order::key", 3..=3, |args| {
    Ok(sort_key(&args[0], args[1].is_truthy(), args[2].is_truthy()))
});

/// An expression that gives the [`sort_key`] of another.
pub fn call_of_sort_key(of: Expr, lexical: bool, natural: bool) -> Expr {
    Expr::Call(
        &SORT_KEY,
        vec![of, Expr::Value(lexical.into()), Expr::Value(natural.into())],
    )
}

/// What text sorts by without regard to case and accents (`lexical`), and with digits as numbers (`natural`).
/// Any other value sorts by itself.
pub(super) fn sort_key(value: &Value, lexical: bool, natural: bool) -> Value {
    let Value::String(text) = value.plain() else {
        return value.clone();
    };
    let folded = if lexical { folded(text) } else { text.to_string() };
    if natural { digits_by_length(&folded) } else { folded }.into()
}

/// In lower-case ASCII, with all that is no letter or digit sorting before those.
fn folded(text: &str) -> String {
    let mut key = String::new();
    for letter in deunicode::deunicode(text).chars() {
        if !letter.is_ascii_alphanumeric() {
            key.push('\0');
        }
        key.push(letter.to_ascii_lowercase());
    }
    key
}

/// Puts its length before each run of digits, so that shorter numbers sort first.
fn digits_by_length(text: &str) -> String {
    let mut key = Vec::new();
    for run in text
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
    {
        if run[0].is_ascii_digit() {
            let length = run.len().to_string();
            key.extend(format!("{}{length}", length.len()).bytes());
        }
        key.extend(run);
    }
    String::from_utf8_lossy(&key).into_owned()
}
