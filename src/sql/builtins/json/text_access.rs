//! Taking `json` apart. Each part keeps its text, and an object its order and its repeated keys.

use std::borrow::Cow;

use super::{not_an_array, not_an_object, parse_index, position};
use crate::budget::Budget;
use crate::error::Result;
use crate::sql::builtins::{Call, Emit, Registry};
use crate::sql::scalar::json::{RawJson, Shape, write_string};
use crate::sql::scalar::{Datum, Type};

pub fn register(registry: &mut Registry) {
    for (arrow, suffix, result) in [(">", "", "json"), (">>", "_text", "text")] {
        registry.scalar(&format!("-{arrow}(json, text) -> {result}"), child);
        registry.scalar(&format!("-{arrow}(json, int4) -> {result}"), child);
        registry.scalar(&format!("#{arrow}(json, text[]) -> {result}"), |call, args| {
            at_path(call, &args[0], &args[1].array()?.elements)
        });
        registry.scalar(
            &format!("json_extract_path{suffix}(json, variadic text) -> {result}"),
            |call, args| at_path(call, &args[0], &args[1..]),
        );
        registry.rows(
            &format!("json_array_elements{suffix}(from_json json) -> table(value {result})"),
            |call, args, emit| {
                for element in elements(call, &args[0])? {
                    emit(&[as_type(element, call.result, call.budget)?])?;
                }
                Ok(())
            },
        );
    }
    registry.rows(
        "json_each(from_json json) -> table(key text, value json)",
        |call, args, emit| each(call, &args[0], &Type::Json, emit),
    );
    registry.rows(
        "json_each_text(from_json json) -> table(key text, value text)",
        |call, args, emit| each(call, &args[0], &Type::Text, emit),
    );
    registry.rows("json_object_keys(json) -> setof text", |call, args, emit| {
        members(call, &args[0])?
            .iter()
            .try_for_each(|(key, _)| emit(&[Datum::from(&**key)]))
    });
    registry.scalar("json_array_length(json) -> int4", |call, args| {
        Ok(elements(call, &args[0])?.len().into())
    });
    registry.total("json_typeof(json) -> text", |_, args| {
        Ok(type_name(raw(&args[0])?).into())
    });
    registry.scalar(
        "json_strip_nulls(target json, strip_in_arrays bool = false) -> json",
        |call, args| {
            let mut out = String::new();
            write_without_nulls(raw(&args[0])?, args[1].bool()?, &mut out, call.budget)?;
            Ok(out.into())
        },
    );
}

fn raw(document: &Datum) -> Result<RawJson<'_>> {
    document.text().map(RawJson::new)
}

fn as_type(json: RawJson, data_type: &Type, budget: &Budget) -> Result<Datum> {
    match data_type {
        Type::Text => json.to_text(budget),
        _ => Ok(json.as_str().into()),
    }
}

fn type_name(json: RawJson) -> &'static str {
    match json.as_str().bytes().next() {
        Some(b'{') => "object",
        Some(b'[') => "array",
        Some(b'"') => "string",
        Some(b't' | b'f') => "boolean",
        Some(b'n') => "null",
        _ => "number",
    }
}

fn child(call: &Call, args: &[Datum]) -> Result<Datum> {
    let child = match (raw(&args[0])?.shape(call.budget)?, &args[1]) {
        (Shape::Array(elements), Datum::Int(index)) => position(*index, elements.len()).map(|at| elements[at]),
        (Shape::Object(members), Datum::Text(key)) => {
            members.iter().rfind(|(own, _)| **own == **key).map(|member| member.1)
        }
        _ => None,
    };
    child.map_or(Ok(Datum::Null), |child| as_type(child, call.result, call.budget))
}

fn at_path(call: &Call, document: &Datum, path: &[Datum]) -> Result<Datum> {
    if path.iter().any(Datum::is_null) {
        return Ok(Datum::Null);
    }
    let reached = follow(raw(document)?, path, call.budget)?;
    reached.map_or(Ok(Datum::Null), |json| as_type(json, call.result, call.budget))
}

/// Of repeated keys, the last one counts under which the rest of the path is found.
fn follow<'a>(json: RawJson<'a>, path: &[Datum], budget: &Budget) -> Result<Option<RawJson<'a>>> {
    let shape = json.shape(budget)?;
    let [step, rest @ ..] = path else {
        return Ok(Some(json));
    };
    let step = step.text()?;
    match shape {
        Shape::Array(elements)
            if let Some(at) = parse_index(step).and_then(|index| position(index, elements.len())) =>
        {
            follow(elements[at], rest, budget)
        }
        Shape::Object(members) => {
            let matching = members.iter().rev().filter(|(key, _)| key == step);
            matching
                .filter_map(|(_, value)| follow(*value, rest, budget).transpose())
                .next()
                .transpose()
        }
        _ => Ok(None),
    }
}

fn elements<'a>(call: &Call, document: &'a Datum) -> Result<Vec<RawJson<'a>>> {
    match raw(document)?.shape(call.budget)? {
        Shape::Array(elements) => Ok(elements),
        _ => Err(not_an_array()),
    }
}

fn members<'a>(call: &Call, document: &'a Datum) -> Result<Vec<(Cow<'a, str>, RawJson<'a>)>> {
    match raw(document)?.shape(call.budget)? {
        Shape::Object(members) => Ok(members),
        _ => Err(not_an_object()),
    }
}

fn each(call: &Call, document: &Datum, value_type: &Type, emit: Emit) -> Result<()> {
    for (key, value) in members(call, document)? {
        emit(&[Datum::from(&*key), as_type(value, value_type, call.budget)?])?;
    }
    Ok(())
}

/// It also drops all space, and writes strings anew.
fn write_without_nulls(json: RawJson, in_arrays: bool, out: &mut String, budget: &Budget) -> Result<()> {
    match json.shape(budget)? {
        Shape::Scalar if json.as_str().starts_with('"') => write_string(json.to_text(budget)?.text()?, out),
        Shape::Scalar => out.push_str(json.as_str()),
        Shape::Array(mut elements) => {
            elements.retain(|element| !in_arrays || element.as_str() != "null");
            out.push('[');
            for (index, element) in elements.into_iter().enumerate() {
                out.push_str(if index > 0 { "," } else { "" });
                write_without_nulls(element, in_arrays, out, budget)?;
            }
            out.push(']');
        }
        Shape::Object(mut members) => {
            members.retain(|(_, value)| value.as_str() != "null");
            out.push('{');
            for (index, (key, value)) in members.into_iter().enumerate() {
                out.push_str(if index > 0 { "," } else { "" });
                write_string(&key, out);
                out.push(':');
                write_without_nulls(value, in_arrays, out, budget)?;
            }
            out.push('}');
        }
    }
    Ok(())
}
