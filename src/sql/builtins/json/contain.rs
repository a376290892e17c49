//! Whether one `jsonb` contains another, or has a key.

use std::cmp::Ordering;

use crate::budget::Budget;
use crate::error::Result;
use crate::sql::builtins::{Call, Registry};
use crate::sql::scalar::{Datum, Json};

pub fn register(registry: &mut Registry) {
    registry.total("@>(jsonb, jsonb) -> bool", |call, args| {
        document_contains(call, &args[0], &args[1])
    });
    registry.total("<@(jsonb, jsonb) -> bool", |call, args| {
        document_contains(call, &args[1], &args[0])
    });
    registry.total("?(jsonb, text) -> bool", |call, args| {
        Ok((count_keys(call, &args[0], &args[1..])? > 0).into())
    });
    registry.total("?|(jsonb, text[]) -> bool", |call, args| {
        Ok((count_keys(call, &args[0], &args[1].array()?.elements)? > 0).into())
    });
    registry.total("?&(jsonb, text[]) -> bool", |call, args| {
        let keys = &args[1].array()?.elements;
        let wanted = keys.iter().filter(|key| !key.is_null()).count();
        Ok((count_keys(call, &args[0], keys)? == wanted).into())
    });
}

/// How many of the keys it has. Strings in an array count as keys, and so does a lone string.
fn count_keys(call: &Call, document: &Datum, keys: &[Datum]) -> Result<usize> {
    let mut count = 0;
    for key in keys.iter().filter_map(|key| key.text().ok()) {
        let is_key = |json: &Json| matches!(json, Json::String(text) if **text == *key);
        call.budget.step()?;
        count += usize::from(match document.jsonb()? {
            Json::Array(elements) => {
                call.budget.weigh(size_of_val(&**elements))?;
                elements.iter().any(is_key)
            }
            json => is_key(json) || json.get(key).is_some(),
        });
    }
    Ok(count)
}

fn document_contains(call: &Call, whole: &Datum, part: &Datum) -> Result<Datum> {
    let contains = match (whole.jsonb()?, part.jsonb()?) {
        // Only at the top level does an array contain a bare scalar.
        (Json::Array(elements), part) if part.is_scalar() => any_contains(elements, part, call.budget),
        (whole, part) => contains(whole, part, call.budget),
    };
    contains.map(Datum::Bool)
}

fn contains(whole: &Json, part: &Json, budget: &Budget) -> Result<bool> {
    budget.step()?;
    match (whole, part) {
        (Json::Object(_), Json::Object(wanted)) => {
            for (key, value) in wanted.iter() {
                match whole.get(key) {
                    Some(own) if contains(own, value, budget)? => {}
                    _ => return Ok(false),
                }
            }
            Ok(true)
        }
        (Json::Array(elements), Json::Array(wanted)) => {
            for element in wanted.iter() {
                if !any_contains(elements, element, budget)? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
        _ => Ok(whole.compare_scalars(part) == Some(Ordering::Equal)),
    }
}

fn any_contains(elements: &[Json], part: &Json, budget: &Budget) -> Result<bool> {
    for element in elements {
        if contains(element, part, budget)? {
            return Ok(true);
        }
    }
    Ok(false)
}
