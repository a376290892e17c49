//! Values between a client and a query: parameters in, and rows out.

use std::fmt::Write;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;

use super::error::{self, fail, unsupported};
use super::scalar::{Datum, Field, Json, Type};
use crate::budget::Budget;
use crate::error::Result;
use crate::object;
use crate::value::digest::sha256;
use crate::value::{Object, RecordId, Text, Value};

/// The places in a statement's row.
const SORT_KEY: usize = 0;
const IDENTITY: usize = 1;
const FIRST_OUTPUT: usize = 2;

/// How a result's rows are shown to a client.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub columns: Arc<[Field]>,
    /// Each row is a list, and not an object.
    pub as_arrays: bool,
    pub is_ordered: bool,
    /// Keeps a client from working out a row's key from a guess at its identity, also through another query.
    pub salt: u128,
}

impl Shape {
    /// For rows that are objects.
    pub fn check_names(columns: &[Field]) -> Result<()> {
        let mut names: Vec<&Text> = columns.iter().map(|column| &column.name).collect();
        names.sort();
        match names.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => fail!(
                error::DUPLICATE_COLUMN,
                "The result has two columns named \"{}\". Give one an alias, or ask for rows as arrays",
                pair[0]
            ),
            None => Ok(()),
        }
    }

    pub fn describe(&self) -> Value {
        let described = |column: &Field| object! { "name" => column.name.clone(), "type" => column.data_type.name() };
        self.columns
            .iter()
            .map(|column| Value::from(described(column)))
            .collect()
    }

    /// The bytes that one of a statement's rows sorts by.
    pub fn position(row: &[Datum]) -> Result<Arc<[u8]>> {
        Ok([row[SORT_KEY].bytes()?, row[IDENTITY].bytes()?].concat().into())
    }

    /// What tells one of a statement's rows from the others.
    pub fn identity(row: &[Datum]) -> &Datum {
        &row[IDENTITY]
    }

    /// A row's `record`. It is a hash, since what tells rows apart may be a column that the user cannot read.
    pub fn key(&self, row: &[Datum]) -> Result<RecordId> {
        let hash: [u8; 15] = sha256(&[&self.salt.to_be_bytes()[..], row[IDENTITY].bytes()?].concat());
        Ok(RecordId::opaque(BASE64.encode(hash)))
    }

    pub fn value(&self, row: &[Datum], budget: &Budget) -> Result<Value> {
        let mut values = Vec::with_capacity(self.columns.len());
        for (column, datum) in self.columns.iter().zip(&row[FIRST_OUTPUT..]) {
            values.push(Json::of(datum, &column.data_type, budget)?.to_value());
        }
        let value: Value = if self.as_arrays {
            values.into()
        } else {
            let names = self.columns.iter().map(|column| column.name.clone());
            names.zip(values).collect::<Object>().into()
        };
        budget.limits.check(&value)?;
        Ok(value)
    }
}

/// A value is read as its text would be. A list or an object is an array or a document.
pub fn parameter(value: &Value, data_type: &Type, budget: &Budget) -> Result<Datum> {
    if value.is_nullish() {
        return Ok(Datum::Null);
    }
    if let Type::Other(name) = data_type {
        return Err(unsupported(format_args!("A parameter of the type {name}")));
    }
    let mut text = String::new();
    write_text(&value.unguessed(), data_type, &mut text)?;
    data_type.parse(&text, budget)
}

fn write_text(value: &Value, data_type: &Type, out: &mut String) -> Result<()> {
    match (value, data_type) {
        (Value::Array(items), Type::Array(element)) => {
            out.push('{');
            for (place, item) in items.iter().enumerate() {
                if place > 0 {
                    out.push(',');
                }
                write_element(item, data_type, element, out)?;
            }
            out.push('}');
        }
        (Value::Array(_) | Value::Object(_), _) => _ = write!(out, "{}", Json::from_value(value)?),
        (Value::Bytes(bytes), _) => _ = write!(out, "\\x{}", data_encoding::HEXLOWER.encode(bytes)),
        (Value::Duration(duration), _) => _ = write!(out, "{} microseconds", duration.as_micros()),
        _ if let Some(number) = value.as_numeric() => _ = write!(out, "{number}"),
        _ => out.push_str(&value.to_text()),
    }
    Ok(())
}

fn write_element(item: &Value, array_type: &Type, element_type: &Type, out: &mut String) -> Result<()> {
    if item.is_nullish() {
        out.push_str("NULL");
        return Ok(());
    }
    if matches!(item, Value::Array(_)) && !matches!(element_type, Type::Json | Type::Jsonb) {
        return write_text(item, array_type, out);
    }
    let mut text = String::new();
    write_text(item, element_type, &mut text)?;
    _ = write!(out, "\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    Ok(())
}
