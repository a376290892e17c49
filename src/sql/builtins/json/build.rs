//! Making JSON from SQL's values. Each function of `json` has a spacing of its own, which shows once it is cast to text.

use std::sync::Arc;

use crate::error::Result;
use crate::sql::builtins::{Call, Registry};
use crate::sql::error::{ARRAY_SUBSCRIPT_ERROR, INVALID_PARAMETER_VALUE, NULL_VALUE_NOT_ALLOWED, fail};
use crate::sql::scalar::json::{write_array, write_datum, write_record, write_string};
use crate::sql::scalar::{Datum, Json, Type, temporal};

/// A value, with its type.
type Typed<'a> = (&'a Datum, &'a Type);

pub fn register(registry: &mut Registry) {
    for name in ["json", "jsonb"] {
        registry.scalar(&format!("to_{name}(anyelement) -> {name}"), to_json);
        for arguments in ["", "variadic any"] {
            registry
                .scalar(&format!("{name}_build_array({arguments}) -> {name}"), build_array)
                .takes_nulls();
            registry
                .scalar(&format!("{name}_build_object({arguments}) -> {name}"), build_object)
                .takes_nulls();
        }
        registry.scalar(&format!("{name}_object(text[]) -> {name}"), object_of_pairs);
        registry.scalar(&format!("{name}_object(text[], text[]) -> {name}"), object_of_lists);
        registry
            .aggregate(&format!("{name}_agg(anyelement) -> {name}"), aggregate_array)
            .takes_nulls();
        registry
            .aggregate(&format!("{name}_object_agg(any, any) -> {name}"), aggregate_object)
            .takes_nulls();
    }
    for pretty in ["", ", bool"] {
        registry.scalar(&format!("array_to_json(anyarray{pretty}) -> json"), to_json);
        registry.scalar(&format!("row_to_json(record{pretty}) -> json"), to_json);
    }
}

fn to_json(call: &Call, args: &[Datum]) -> Result<Datum> {
    let data_type = &call.types[0];
    if *call.result == Type::Jsonb {
        return Ok(Json::of(&args[0], data_type, call.budget)?
            .within_limits(call.budget)?
            .into());
    }
    let separator = if args.get(1).is_some_and(Datum::is_true) {
        ",\n "
    } else {
        ","
    };
    let mut out = String::new();
    match (&args[0], data_type) {
        (Datum::Array(array), Type::Array(element)) => write_array(array, element, separator, &mut out, call.budget)?,
        (Datum::Record(values), Type::Record(record)) => {
            write_record(values, record, separator, &mut out, call.budget)?
        }
        (value, _) => write_datum(value, data_type, &mut out, call.budget)?,
    }
    Ok(out.into())
}

fn build_array(call: &Call, args: &[Datum]) -> Result<Datum> {
    array(call, args.iter().zip(call.types), ", ")
}

fn aggregate_array(call: &Call, rows: &[&[Datum]]) -> Result<Datum> {
    if rows.is_empty() {
        return Ok(Datum::Null);
    }
    array(call, rows.iter().map(|row| (&row[0], &call.types[0])), ", \n ")
}

/// In `json`, the `wide_separator` goes before an SQL array or a row.
fn array<'a>(call: &Call, elements: impl Iterator<Item = Typed<'a>>, wide_separator: &str) -> Result<Datum> {
    if *call.result == Type::Jsonb {
        let elements = elements.map(|(value, data_type)| Json::of(value, data_type, call.budget));
        return Ok(Json::Array(elements.collect::<Result<_>>()?)
            .within_limits(call.budget)?
            .into());
    }
    let mut out = String::from('[');
    for (index, (value, data_type)) in elements.enumerate() {
        match value {
            _ if index == 0 => {}
            Datum::Array(_) | Datum::Record(_) => out.push_str(wide_separator),
            _ => out.push_str(", "),
        }
        write_datum(value, data_type, &mut out, call.budget)?;
    }
    out.push(']');
    Ok(out.into())
}

fn build_object(call: &Call, args: &[Datum]) -> Result<Datum> {
    if args.len() % 2 == 1 {
        fail!(
            INVALID_PARAMETER_VALUE,
            "argument list must have even number of elements"
        );
    }
    let pairs = args.chunks_exact(2).zip(call.types.chunks_exact(2));
    object(
        call,
        pairs.map(|(pair, types)| ((&pair[0], &types[0]), (&pair[1], &types[1]))),
        "",
    )
}

fn aggregate_object(call: &Call, rows: &[&[Datum]]) -> Result<Datum> {
    if rows.is_empty() {
        return Ok(Datum::Null);
    }
    object(
        call,
        rows.iter()
            .map(|row| ((&row[0], &call.types[0]), (&row[1], &call.types[1]))),
        " ",
    )
}

fn object_of_pairs(call: &Call, args: &[Datum]) -> Result<Datum> {
    let array = args[0].array()?;
    match array.dimensions[..] {
        [] => {}
        [only] if only.length % 2 == 0 => {}
        [_, columns] if columns.length == 2 => {}
        _ => fail!(
            ARRAY_SUBSCRIPT_ERROR,
            "array must have an even number of elements, or two columns"
        ),
    }
    object_of_texts(call, array.elements.chunks_exact(2).map(|pair| (&pair[0], &pair[1])))
}

fn object_of_lists(call: &Call, args: &[Datum]) -> Result<Datum> {
    let (keys, values) = (args[0].array()?, args[1].array()?);
    if keys.dimensions.len() > 1 || values.dimensions.len() > 1 || keys.elements.len() != values.elements.len() {
        fail!(ARRAY_SUBSCRIPT_ERROR, "mismatched array dimensions");
    }
    object_of_texts(call, keys.elements.iter().zip(&values.elements))
}

fn object_of_texts<'a>(call: &Call, pairs: impl Iterator<Item = (&'a Datum, &'a Datum)> + Clone) -> Result<Datum> {
    if pairs.clone().any(|(key, _)| key.is_null()) {
        fail!(NULL_VALUE_NOT_ALLOWED, "null value not allowed for object key");
    }
    object(
        call,
        pairs.map(|(key, value)| ((key, &Type::Text), (value, &Type::Text))),
        "",
    )
}

/// In `json`, the `margin` goes inside each brace.
fn object<'a>(call: &Call, members: impl Iterator<Item = (Typed<'a>, Typed<'a>)>, margin: &str) -> Result<Datum> {
    if *call.result == Type::Jsonb {
        let members = members
            .map(|(key, (value, data_type))| Ok((key_text(call, key)?, Json::of(value, data_type, call.budget)?)));
        return Ok(Json::object(members.collect::<Result<_>>()?)
            .within_limits(call.budget)?
            .into());
    }
    let mut out = String::from('{');
    out.push_str(margin);
    for (index, (key, (value, data_type))) in members.enumerate() {
        if index > 0 {
            out.push_str(", ");
        }
        write_string(&key_text(call, key)?, &mut out);
        out.push_str(" : ");
        write_datum(value, data_type, &mut out, call.budget)?;
    }
    out.push_str(margin);
    out.push('}');
    Ok(out.into())
}

fn key_text(call: &Call, (key, data_type): Typed) -> Result<Arc<str>> {
    Ok(match (key, data_type) {
        (Datum::Null, _) if *call.result == Type::Json => {
            fail!(NULL_VALUE_NOT_ALLOWED, "null value not allowed for object key")
        }
        (Datum::Null, _) => fail!(INVALID_PARAMETER_VALUE, "key must not be null"),
        (_, Type::Array(_) | Type::Record(_) | Type::Json | Type::Jsonb) => {
            fail!(
                INVALID_PARAMETER_VALUE,
                "key value must be scalar, not array, composite, or json"
            )
        }
        (Datum::Text(text), _) => text.clone(),
        (Datum::Bool(flag), _) => flag.to_string().into(),
        (Datum::Timestamp(_), _) => temporal::print_for_json(data_type, key)?.into(),
        _ => data_type.print(key)?.into(),
    })
}
