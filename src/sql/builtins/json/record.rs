//! Rows from JSON objects, for `json_to_record`, `json_populate_record` and their like.

use std::borrow::Cow;

use super::{not_an_array, not_an_object};
use crate::budget::Budget;
use crate::error::Result;
use crate::sql::error::{INVALID_TEXT_REPRESENTATION, fail};
use crate::sql::scalar::json::{RawJson, Shape};
use crate::sql::scalar::{Array, Datum, Dimension, RecordType, Type};

/// The fields of one row, from a `json` or `jsonb` object. One that the object lacks is NULL.
pub fn json_to_record(document: &Datum, record: &RecordType, budget: &Budget) -> Result<Vec<Datum>> {
    fields(RawJson::new(&text_of(document)?), record, budget)
}

/// The same for each object of an array.
pub fn json_to_records(document: &Datum, record: &RecordType, budget: &Budget) -> Result<Vec<Vec<Datum>>> {
    match RawJson::new(&text_of(document)?).shape(budget)? {
        Shape::Array(objects) => objects
            .into_iter()
            .map(|object| fields(object, record, budget))
            .collect(),
        _ => Err(not_an_array()),
    }
}

fn text_of(document: &Datum) -> Result<Cow<'_, str>> {
    match document {
        Datum::Jsonb(json) => Ok(json.to_string().into()),
        _ => document.text().map(Cow::from),
    }
}

fn fields(object: RawJson, record: &RecordType, budget: &Budget) -> Result<Vec<Datum>> {
    let Shape::Object(members) = object.shape(budget)? else {
        return Err(not_an_object());
    };
    let values = record.fields.iter().map(|field| {
        budget.weigh(size_of_val(&members[..]))?;
        match members.iter().rfind(|(key, _)| *key == field.name.as_str()) {
            Some((_, json)) => value(*json, &field.data_type, budget),
            None => Ok(Datum::Null),
        }
    });
    values.collect()
}

fn value(json: RawJson, data_type: &Type, budget: &Budget) -> Result<Datum> {
    let is_string = json.as_str().starts_with('"');
    match data_type {
        _ if json.as_str() == "null" => Ok(Datum::Null),
        Type::Json | Type::Jsonb => data_type.parse(json.as_str(), budget),
        Type::Record(record) if !is_string => Ok(Datum::Record(fields(json, record, budget)?.into())),
        Type::Array(element) if !is_string => array(json, element, budget),
        _ => data_type.parse(json.to_text(budget)?.text()?, budget),
    }
}

/// It has as many dimensions as its first element is nested in arrays.
fn array(json: RawJson, element: &Type, budget: &Budget) -> Result<Datum> {
    let mut dimensions = Vec::new();
    let mut level = vec![json];
    while dimensions.is_empty() || level.first().is_some_and(|first| first.as_str().starts_with('[')) {
        let mut inner = Vec::new();
        let mut length = None;
        for json in level {
            match json.shape(budget)? {
                Shape::Array(elements) if *length.get_or_insert(elements.len()) == elements.len() => {
                    inner.extend(elements)
                }
                _ => fail!(
                    INVALID_TEXT_REPRESENTATION,
                    "expected a JSON array, with sub-arrays of matching dimensions"
                ),
            }
        }
        dimensions.push(Dimension {
            lower: 1,
            length: length.unwrap_or(0),
        });
        level = inner;
    }
    let elements = level.into_iter().map(|json| value(json, element, budget));
    Ok(Array::new(dimensions, elements.collect::<Result<_>>()?)?.into())
}
