//! Any SQL value as JSON: `to_jsonb` and `to_json`.

use std::fmt::Write;
use std::sync::Arc;

use super::{Json, write_string};
use crate::budget::Budget;
use crate::error::Result;
use crate::sql::error::unexpected_type;
use crate::sql::scalar::{Array, Datum, Dimension, RecordType, Type, numeric, temporal};
use crate::value::postgres::Numeric;

impl Json {
    /// What `to_jsonb` gives, and JSON's null for NULL.
    pub fn of(datum: &Datum, data_type: &Type, budget: &Budget) -> Result<Self> {
        Ok(match (datum, data_type) {
            (Datum::Null, _) => Self::Null,
            (Datum::Bool(flag), _) => Self::Bool(*flag),
            (Datum::Jsonb(json), _) => json.clone(),
            (Datum::Text(text), Type::Json) => Self::parse(text, budget)?,
            (Datum::Text(text), _) => Self::String(text.clone()),
            (Datum::Int(number), _) if data_type.is_integer() => Self::Number(numeric::from_int(*number)),
            (Datum::Float(number), _) if number.is_finite() => Self::Number(numeric::parse(&data_type.print(datum)?)?),
            (Datum::Numeric(number), _) if !matches!(number, Numeric::Special(_)) => Self::Number(number.clone()),
            (Datum::Array(array), Type::Array(element)) => {
                Self::of_elements(&array.elements, &array.dimensions, element, budget)?
            }
            (Datum::Record(values), Type::Record(record)) => {
                budget.step()?;
                let mut members = Vec::with_capacity(values.len());
                for (field, value) in record.fields.iter().zip(values.iter()) {
                    members.push((
                        Arc::from(field.name.as_str()),
                        Self::of(value, &field.data_type, budget)?,
                    ));
                }
                Self::object(members)
            }
            _ => Self::String(string_for(datum, data_type)?.into()),
        })
    }

    fn of_elements(elements: &[Datum], dimensions: &[Dimension], element: &Type, budget: &Budget) -> Result<Self> {
        budget.weigh(size_of_val(elements))?;
        let parts: Result<_> = match dimensions {
            [] | [_] => elements.iter().map(|datum| Self::of(datum, element, budget)).collect(),
            [_, inner @ ..] => rows(elements, inner)
                .map(|row| Self::of_elements(row, inner, element, budget))
                .collect(),
        };
        parts.map(Self::Array)
    }
}

/// Splits an array along its first dimension, given the others.
fn rows<'a>(elements: &'a [Datum], inner: &[Dimension]) -> impl Iterator<Item = &'a [Datum]> + use<'a> {
    let length: usize = inner.iter().map(|dimension| dimension.length).product();
    elements.chunks(length.max(1))
}

/// For a value that JSON has no type for.
fn string_for(datum: &Datum, data_type: &Type) -> Result<String> {
    match datum {
        Datum::Timestamp(_) => temporal::print_for_json(data_type, datum),
        Datum::Failed(error) => Err(error.clone()),
        _ => data_type.print(datum),
    }
}

/// Appends what `to_json` gives, and `null` for NULL.
pub fn write_datum(datum: &Datum, data_type: &Type, out: &mut String, budget: &Budget) -> Result<()> {
    let start = out.len();
    match (datum, data_type) {
        (Datum::Null, _) => out.push_str("null"),
        (Datum::Bool(flag), _) => out.push_str(if *flag { "true" } else { "false" }),
        (Datum::Jsonb(json), _) => _ = write!(out, "{json}"),
        (Datum::Text(text), Type::Json) => out.push_str(text),
        (Datum::Text(text), _) => write_string(text, out),
        (Datum::Int(number), _) if data_type.is_integer() => _ = write!(out, "{number}"),
        (Datum::Float(number), _) if number.is_finite() => out.push_str(&data_type.print(datum)?),
        (Datum::Numeric(number), _) if !matches!(number, Numeric::Special(_)) => _ = write!(out, "{number}"),
        (Datum::Array(array), Type::Array(element)) => write_array(array, element, ",", out, budget)?,
        (Datum::Record(values), Type::Record(record)) => write_record(values, record, ",", out, budget)?,
        _ => write_string(&string_for(datum, data_type)?, out),
    }
    budget.limits.check_size(out.len())?;
    budget.weigh(out.len() - start)
}

/// The separator is for the first dimension.
pub fn write_array(array: &Array, element: &Type, separator: &str, out: &mut String, budget: &Budget) -> Result<()> {
    write_elements(&array.elements, &array.dimensions, element, separator, out, budget)
}

fn write_elements(
    elements: &[Datum],
    dimensions: &[Dimension],
    element: &Type,
    separator: &str,
    out: &mut String,
    budget: &Budget,
) -> Result<()> {
    let inner = dimensions.get(1..).unwrap_or_default();
    out.push('[');
    for (index, row) in rows(elements, inner).enumerate() {
        if index > 0 {
            out.push_str(separator);
        }
        if inner.is_empty() {
            write_datum(&row[0], element, out, budget)?;
        } else {
            write_elements(row, inner, element, ",", out, budget)?;
        }
    }
    out.push(']');
    Ok(())
}

pub fn write_record(
    values: &[Datum],
    record: &RecordType,
    separator: &str,
    out: &mut String,
    budget: &Budget,
) -> Result<()> {
    if values.len() != record.fields.len() {
        return Err(unexpected_type());
    }
    out.push('{');
    for (index, (field, value)) in record.fields.iter().zip(values).enumerate() {
        if index > 0 {
            out.push_str(separator);
        }
        write_string(&field.name, out);
        out.push(':');
        write_datum(value, &field.data_type, out, budget)?;
    }
    out.push('}');
    Ok(())
}
