//! `/key/table` and `/key/table/id`. Each request is one statement, and is answered as `/sql` answers.

use axum::http::{Method, StatusCode};
use axum::response::Response;
use percent_encoding::percent_decode_str;

use super::post::{Call, entries, reply_format};
use super::response::failure;
use crate::error::{Result, bail};
use crate::query::parse;
use crate::query::syntax::{Expr, Statement};
use crate::value::{Limits, Object, RecordId, Value, json};

const DEFAULT_LIMIT: i64 = 100;

pub async fn call(call: Call) -> Response {
    let format = match reply_format(&call.headers) {
        Ok(format) => format,
        Err(refusal) => return *refusal,
    };
    match statement(&call) {
        Ok((text, vars)) => entries(call.client.sql(&text, vars, format).await, format),
        Err(error) => failure(StatusCode::BAD_REQUEST, error),
    }
}

/// All that the client gave goes into variables, and none of it into the text.
fn statement(call: &Call) -> Result<(String, Object)> {
    let limits = call.client.limits();
    let mut segments = call
        .path
        .split('/')
        .skip(2)
        .map(|segment| percent_decode_str(segment).decode_utf8_lossy());
    let table = segments.next().unwrap_or_default();
    let key = segments.next();
    let mut vars = call.url_variables();
    let what = match &key {
        Some(key) => RecordId::checked(&*table, record_key(key, limits))?.into(),
        None => Value::Table((&*table).into()),
    };
    vars.insert("what", what);
    if call.method == Method::GET || call.method == Method::HEAD {
        return Ok((select(call, &mut vars)?, vars));
    }
    if call.method == Method::DELETE {
        return Ok(("DELETE $what RETURN BEFORE".into(), vars));
    }
    match json_or_constant(&call.body, limits) {
        Ok(data @ Value::Object(_)) => vars.insert("data", data),
        Ok(other) => bail!("The body must be an object, not {}", other.brief()),
        Err(error) => return Err(error.context("The body must be an object, in JSON or as a SurrealQL constant")),
    }
    let text = match (call.method.as_str(), key) {
        ("POST", _) => "CREATE $what CONTENT $data",
        ("PUT", None) => "UPDATE $what CONTENT $data",
        ("PUT", Some(_)) => "UPSERT $what CONTENT $data",
        (_, None) => "UPDATE $what MERGE $data",
        (_, Some(_)) => "UPSERT $what MERGE $data",
    };
    Ok((text.into(), vars))
}

fn select(call: &Call, vars: &mut Object) -> Result<String> {
    for (name, default) in [("limit", DEFAULT_LIMIT), ("start", 0)] {
        match vars.field(name).as_text().map_or(Ok(default), str::parse) {
            Ok(number) => vars.insert(name, number),
            Err(_) => bail!("`{name}` must be a whole number"),
        }
    }
    let named = call.query.iter().filter(|(name, _)| name == "fields");
    let fields: Value = named.map(|(_, field)| field.as_str().into()).collect();
    let projection = if fields.is_truthy() {
        "type::fields($fields)"
    } else {
        "*"
    };
    vars.insert("fields", fields);
    Ok(format!("SELECT {projection} FROM $what LIMIT $limit START $start"))
}

/// `7` is an integer and `[1, 2]` an array. What spells no such key is text.
fn record_key(text: &str, limits: Limits) -> Value {
    match json_or_constant(text.as_bytes(), limits) {
        Ok(key @ (Value::Int(_) | Value::String(_) | Value::Uuid(..) | Value::Array(_) | Value::Object(_))) => key,
        _ => text.into(),
    }
}

/// JSON comes first, because not all of it is SurrealQL: an integer may be larger, for one.
fn json_or_constant(bytes: &[u8], limits: Limits) -> Result<Value> {
    json::read_plain(bytes, limits).or_else(|error| {
        let text = std::str::from_utf8(bytes).ok();
        text.and_then(|text| constant(text, limits)).ok_or(error)
    })
}

fn constant(text: &str, limits: Limits) -> Option<Value> {
    // A comment or a `;` at its end would be dropped in silence, but for the bracket.
    match &parse(&format!("({text})"), limits).ok()?[..] {
        [Statement::Expr(Expr::Value(value))] => Some(value.clone()),
        _ => None,
    }
}
