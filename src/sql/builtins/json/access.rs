//! Taking `jsonb` apart.

use super::{not_an_array, not_an_object, parse_index, position};
use crate::error::Result;
use crate::sql::builtins::{Call, Emit, Registry};
use crate::sql::scalar::json::Member;
use crate::sql::scalar::{Datum, Json, Type};

pub fn register(registry: &mut Registry) {
    for (arrow, suffix, result) in [(">", "", "jsonb"), (">>", "_text", "text")] {
        registry.total(&format!("-{arrow}(jsonb, text) -> {result}"), child);
        registry.total(&format!("-{arrow}(jsonb, int4) -> {result}"), child);
        registry.total(&format!("#{arrow}(jsonb, text[]) -> {result}"), |call, args| {
            at_path(call, &args[0], &args[1].array()?.elements)
        });
        registry.total(
            &format!("jsonb_extract_path{suffix}(jsonb, variadic text) -> {result}"),
            |call, args| at_path(call, &args[0], &args[1..]),
        );
        registry.rows(
            &format!("jsonb_array_elements{suffix}(from_json jsonb) -> table(value {result})"),
            |call, args, emit| {
                elements(&args[0])?
                    .iter()
                    .try_for_each(|element| emit(&[as_type(element, call.result)]))
            },
        );
    }
    registry.rows(
        "jsonb_each(from_json jsonb) -> table(key text, value jsonb)",
        |_, args, emit| each(&args[0], &Type::Jsonb, emit),
    );
    registry.rows(
        "jsonb_each_text(from_json jsonb) -> table(key text, value text)",
        |_, args, emit| each(&args[0], &Type::Text, emit),
    );
    registry.rows("jsonb_object_keys(jsonb) -> setof text", |_, args, emit| {
        members(&args[0])?
            .iter()
            .try_for_each(|(key, _)| emit(&[Datum::Text(key.clone())]))
    });
    registry.scalar("jsonb_array_length(jsonb) -> int4", |_, args| {
        Ok(elements(&args[0])?.len().into())
    });
    registry.total("jsonb_typeof(jsonb) -> text", |_, args| {
        Ok(args[0].jsonb()?.type_name().into())
    });
    registry.total("jsonb_pretty(jsonb) -> text", |call, args| {
        Ok(args[0].jsonb()?.pretty(call.budget)?.into())
    });
}

fn as_type(json: &Json, data_type: &Type) -> Datum {
    match data_type {
        Type::Text => json.to_text(),
        _ => json.clone().into(),
    }
}

fn found(call: &Call, json: Option<&Json>) -> Result<Datum> {
    let datum = json.map_or(Datum::Null, |json| as_type(json, call.result));
    call.budget.weigh(datum.text().map_or(0, str::len))?;
    Ok(datum)
}

fn child(call: &Call, args: &[Datum]) -> Result<Datum> {
    let child = match (args[0].jsonb()?, &args[1]) {
        (Json::Array(elements), Datum::Int(index)) => position(*index, elements.len()).map(|at| &elements[at]),
        // PostgreSQL stores a lone scalar as an array of one.
        (json, Datum::Int(0 | -1)) if json.is_scalar() => Some(json),
        (json, Datum::Text(key)) => json.get(key),
        _ => None,
    };
    found(call, child)
}

fn at_path(call: &Call, document: &Datum, path: &[Datum]) -> Result<Datum> {
    let reached = path.iter().try_fold(document.jsonb()?, |json, step| {
        let step = step.text().ok()?;
        match json {
            Json::Array(elements) => Some(&elements[position(parse_index(step)?, elements.len())?]),
            _ => json.get(step),
        }
    });
    found(call, reached)
}

fn elements(document: &Datum) -> Result<&[Json]> {
    match document.jsonb()? {
        Json::Array(elements) => Ok(elements),
        _ => Err(not_an_array()),
    }
}

fn members(document: &Datum) -> Result<&[Member]> {
    match document.jsonb()? {
        Json::Object(members) => Ok(members),
        _ => Err(not_an_object()),
    }
}

fn each(document: &Datum, value_type: &Type, emit: Emit) -> Result<()> {
    for (key, value) in members(document)? {
        emit(&[Datum::Text(key.clone()), as_type(value, value_type)])?;
    }
    Ok(())
}
