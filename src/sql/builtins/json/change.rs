//! Changed copies of a `jsonb`. They share whatever is not changed.

use super::{flat_list, parse_index, position};
use crate::error::Result;
use crate::sql::builtins::{Call, Registry};
use crate::sql::error::{INVALID_PARAMETER_VALUE, INVALID_TEXT_REPRESENTATION, NULL_VALUE_NOT_ALLOWED, fail};
use crate::sql::scalar::{Datum, Json};

pub fn register(registry: &mut Registry) {
    registry.total("||(jsonb, jsonb) -> jsonb", concatenate);
    registry.scalar("-(jsonb, text) -> jsonb", |call, args| {
        without_keys(call, &args[0], &args[1..])
    });
    registry.scalar("-(jsonb, text[]) -> jsonb", |call, args| {
        without_keys(call, &args[0], flat_list(&args[1])?)
    });
    registry.scalar("-(jsonb, int4) -> jsonb", without_element);
    registry.scalar("#-(jsonb, text[]) -> jsonb", |call, args| {
        change(call, args, Change::Delete)
    });
    let target = "jsonb_in jsonb, path text[], replacement jsonb";
    registry.scalar(
        &format!("jsonb_set({target}, create_if_missing bool = true) -> jsonb"),
        |call, args| set(call, args, args[2].jsonb()?),
    );
    let options = "create_if_missing bool = true, null_value_treatment text = use_json_null";
    registry
        .scalar(&format!("jsonb_set_lax({target}, {options}) -> jsonb"), set_lax)
        .takes_nulls();
    registry.scalar(
        &format!("jsonb_insert({target}, insert_after bool = false) -> jsonb"),
        |call, args| {
            change(
                call,
                args,
                Change::Insert {
                    value: args[2].jsonb()?,
                    is_after: args[3].bool()?,
                },
            )
        },
    );
    registry.total(
        "jsonb_strip_nulls(target jsonb, strip_in_arrays bool = false) -> jsonb",
        |call, args| {
            call.budget.weigh(args[0].weight())?;
            Ok(without_nulls(args[0].jsonb()?, args[1].bool()?).into())
        },
    );
}

fn concatenate(call: &Call, args: &[Datum]) -> Result<Datum> {
    fn as_elements(json: &Json) -> &[Json] {
        match json {
            Json::Array(elements) => elements,
            _ => std::slice::from_ref(json),
        }
    }
    let joined = match (args[0].jsonb()?, args[1].jsonb()?) {
        (Json::Object(left), Json::Object(right)) => Json::object([&left[..], &right[..]].concat()),
        (left, right) => Json::Array([as_elements(left), as_elements(right)].concat().into()),
    };
    Ok(joined.within_limits(call.budget)?.into())
}

fn without_keys(call: &Call, document: &Datum, keys: &[Datum]) -> Result<Datum> {
    let json = document.jsonb()?;
    call.budget
        .afford(json.children().count().saturating_mul(keys.len() * 8))?;
    let is_listed = |text: &str| keys.iter().any(|key| matches!(key, Datum::Text(key) if **key == *text));
    let is_kept = |element: &&Json| !matches!(element, Json::String(text) if is_listed(text));
    Ok(Datum::Jsonb(match json {
        Json::Object(members) => Json::Object(members.iter().filter(|(key, _)| !is_listed(key)).cloned().collect()),
        Json::Array(elements) => Json::Array(elements.iter().filter(is_kept).cloned().collect()),
        _ => fail!(INVALID_PARAMETER_VALUE, "cannot delete from scalar"),
    }))
}

fn without_element(call: &Call, args: &[Datum]) -> Result<Datum> {
    let Json::Array(elements) = args[0].jsonb()? else {
        fail!(
            INVALID_PARAMETER_VALUE,
            "cannot delete from a scalar or an object using an integer index"
        );
    };
    call.budget.weigh(size_of_val(&**elements))?;
    let mut elements = elements.to_vec();
    if let Some(at) = position(args[1].int()?, elements.len()) {
        elements.remove(at);
    }
    Ok(Json::Array(elements.into()).into())
}

fn without_nulls(json: &Json, in_arrays: bool) -> Json {
    match json {
        Json::Array(elements) => {
            let kept = elements.iter().filter(|element| !in_arrays || **element != Json::Null);
            Json::Array(kept.map(|element| without_nulls(element, in_arrays)).collect())
        }
        Json::Object(members) => {
            let kept = members.iter().filter(|(_, value)| *value != Json::Null);
            Json::Object(
                kept.map(|(key, value)| (key.clone(), without_nulls(value, in_arrays)))
                    .collect(),
            )
        }
        _ => json.clone(),
    }
}

/// What is done at the end of a path.
#[derive(Clone, Copy)]
enum Change<'a> {
    Delete,
    Set { value: &'a Json, creates: bool },
    Insert { value: &'a Json, is_after: bool },
}

impl<'a> Change<'a> {
    /// What is added if the last step finds nothing.
    fn created(self) -> Option<&'a Json> {
        match self {
            Self::Set { value, creates: true } | Self::Insert { value, .. } => Some(value),
            _ => None,
        }
    }
}

fn set(call: &Call, args: &[Datum], value: &Json) -> Result<Datum> {
    change(
        call,
        args,
        Change::Set {
            value,
            creates: args[3].bool()?,
        },
    )
}

fn set_lax(call: &Call, args: &[Datum]) -> Result<Datum> {
    if args[0].is_null() || args[1].is_null() || args[3].is_null() {
        return Ok(Datum::Null);
    }
    match (&args[2], args[4].text().ok()) {
        (Datum::Jsonb(value), Some(_)) => set(call, args, value),
        (_, Some("use_json_null")) => set(call, args, &Json::Null),
        (_, Some("delete_key")) => change(call, args, Change::Delete),
        (_, Some("return_target")) => Ok(args[0].clone()),
        (_, Some("raise_exception")) => fail!(NULL_VALUE_NOT_ALLOWED, "JSON value must not be null"),
        _ => fail!(
            INVALID_PARAMETER_VALUE,
            "null_value_treatment must be \"delete_key\", \"return_target\", \"use_json_null\", or \"raise_exception\""
        ),
    }
}

/// The arguments start with the document and the path.
fn change(call: &Call, args: &[Datum], change: Change) -> Result<Datum> {
    let path = flat_list(&args[1])?;
    let json = args[0].jsonb()?;
    if json.is_scalar() {
        fail!(INVALID_PARAMETER_VALUE, "cannot set or delete a path in a scalar");
    }
    if json.children().next().is_none() && change.created().is_none() {
        return Ok(args[0].clone());
    }
    Ok(changed(json, path, change)?.within_limits(call.budget)?.into())
}

fn changed(json: &Json, path: &[Datum], change: Change) -> Result<Json> {
    let (step, rest) = match path {
        [] => return Ok(json.clone()),
        [Datum::Text(step), rest @ ..] => (step, rest),
        _ => fail!(NULL_VALUE_NOT_ALLOWED, "path element is null"),
    };
    let created = change.created().filter(|_| rest.is_empty()).cloned();
    match json {
        Json::Object(members) => {
            let mut members = members.to_vec();
            match (members.iter().position(|(key, _)| key == step), change) {
                (None, _) => members.extend(created.map(|value| (step.clone(), value))),
                (Some(at), _) if !rest.is_empty() => members[at].1 = changed(&members[at].1, rest, change)?,
                (Some(at), Change::Delete) => _ = members.remove(at),
                (Some(at), Change::Set { value, .. }) => members[at].1 = value.clone(),
                (Some(_), Change::Insert { .. }) => fail!(INVALID_PARAMETER_VALUE, "cannot replace existing key"),
            }
            Ok(Json::object(members))
        }
        Json::Array(elements) => {
            let Some(index) = parse_index(step) else {
                fail!(
                    INVALID_TEXT_REPRESENTATION,
                    "path element is not an integer: \"{step}\""
                );
            };
            let mut elements = elements.to_vec();
            match (position(index, elements.len()), change) {
                (None, _) if index < 0 => _ = elements.splice(..0, created),
                (None, _) => elements.extend(created),
                (Some(at), _) if !rest.is_empty() => elements[at] = changed(&elements[at], rest, change)?,
                (Some(at), Change::Delete) => _ = elements.remove(at),
                (Some(at), Change::Set { value, .. }) => elements[at] = value.clone(),
                (Some(at), Change::Insert { value, is_after }) => {
                    elements.insert(at + usize::from(is_after), value.clone())
                }
            }
            Ok(Json::Array(elements.into()))
        }
        _ => Ok(json.clone()),
    }
}
