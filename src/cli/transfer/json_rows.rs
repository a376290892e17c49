//! Reads rows from JSON, and gives each value its field's type.

use std::collections::HashMap;

use serde_json::value::RawValue;

use super::convert::{Converter, missing};
use super::input::Input;
use super::json_text::{ObjectText, Objects};
use super::options::is_ambiguous;
use super::rows::Reader;
use super::{Fields, Row, json};
use crate::cli::limits::LIMITS;
use crate::error::{Result, bail};
use crate::query::Kind;
use crate::query::syntax::Part;
use crate::value::Value;

pub struct JsonReader<'a> {
    objects: Objects,
    fields: &'a Fields,
    /// Whether the file has all of its numbers in quotes, as one made from CSV does. Its first row tells.
    quotes_numbers: Option<bool>,
}

/// A row's text, and its value before any field's type is applied.
pub struct Parsed {
    source: ObjectText,
    value: Value,
}

/// One field's definition, on its way down a row.
struct Typing<'a, 'b> {
    column: usize,
    kind: &'a Kind,
    converter: &'a mut Converter<'b>,
}

impl<'a> JsonReader<'a> {
    pub fn new(input: Input, fields: &'a Fields) -> Self {
        Self {
            objects: Objects::new(input),
            fields,
            quotes_numbers: None,
        }
    }
}

impl Reader for JsonReader<'_> {
    type Raw = Parsed;

    fn read(&mut self) -> Result<Option<Parsed>> {
        let Some(source) = self.objects.read()? else {
            return Ok(None);
        };
        let value =
            json::from_str(&source.text).map_err(|error| error.context(format_args!("line {}", source.line)))?;
        if self.quotes_numbers.is_none() {
            self.quotes_numbers = Some(quotes_numbers(&value, self.fields));
        }
        Ok(Some(Parsed { source, value }))
    }

    fn convert(&self, Parsed { source, value }: &Parsed, converter: &mut Converter) -> Result<Row> {
        let line = source.line;
        let mut row = value.clone();
        for (column, (path, kind)) in self.fields.kinds.iter().enumerate() {
            let Some(Part::Field(name)) = path.first() else {
                continue;
            };
            // The type of `id` is that of its key.
            let is_whole_id = matches!(row.field("id"), Value::Record(id, _) if *id.table() == self.fields.table);
            if name == "id" && path.len() == 1 && is_whole_id {
                continue;
            }
            let raw = match kind.required() {
                Kind::Decimal => serde_json::from_str(&source.text).ok(),
                _ => None,
            };
            let mut typing = Typing {
                column,
                kind,
                converter,
            };
            row = typing
                .at(row, path, raw)
                .map_err(|error| error.context(format_args!("line {line} (`{name}`)")))?;
        }
        let Value::Object(mut fields) = row else {
            bail!("line {line}: a row must be a JSON object")
        };
        if self.quotes_numbers == Some(true)
            && let Value::String(text) = fields.field("id")
            && matches!(self.fields.named("id"), Some((_, Kind::Any)))
        {
            let key = converter.key(text)?;
            fields.insert("id", key);
        }
        Ok(Row { line, fields })
    }

    fn fork(&mut self) -> Result<Self> {
        Ok(Self {
            objects: self.objects.fork()?,
            fields: self.fields,
            quotes_numbers: self.quotes_numbers,
        })
    }
}

/// Whether the row has text for an int or a float, and no number. A decimal is in quotes in any file, for its digits.
fn quotes_numbers(row: &Value, fields: &Fields) -> bool {
    let Value::Object(row) = row else { return false };
    let has_quoted = fields.top_level().any(|(name, kind)| {
        matches!(kind.required(), Kind::Int | Kind::Float | Kind::Number) && row.field(name).as_text().is_some()
    });
    has_quoted && !row.iter().any(|(_, value)| value.is_number())
}

impl Typing<'_, '_> {
    /// Gives the value at `path` the field's type. `raw` is the text of `value`, if the field is a decimal.
    fn at(&mut self, value: Value, path: &[Part], raw: Option<&RawValue>) -> Result<Value> {
        match (path, value) {
            ([], value) => self.typed(value, raw),
            ([Part::Field(name), rest @ ..], Value::Object(mut fields)) => {
                let raws: Option<HashMap<String, &RawValue>> = raw.and_then(|raw| serde_json::from_str(raw.get()).ok());
                let raw = raws.and_then(|mut raws| raws.remove(name.as_str()));
                if let Some(inner) = fields.remove(name) {
                    let was_none = matches!(inner, Value::None);
                    let typed = self.at(inner, rest, raw)?;
                    if was_none || !matches!(typed, Value::None) {
                        fields.insert(name.clone(), typed);
                    }
                }
                Ok(fields.into())
            }
            ([Part::All, rest @ ..], Value::Array(items)) => {
                let raws: Vec<&RawValue> = raw
                    .and_then(|raw| serde_json::from_str(raw.get()).ok())
                    .unwrap_or_default();
                items
                    .iter()
                    .enumerate()
                    .map(|(at, item)| self.at(item.clone(), rest, raws.get(at).copied()))
                    .collect()
            }
            (_, value) => Ok(value),
        }
    }

    /// What fits no type is left for the daemon to refuse, since the field's VALUE clause may convert it.
    fn typed(&mut self, value: Value, raw: Option<&RawValue>) -> Result<Value> {
        // A float has lost digits, so a decimal is read again from its text.
        if let Some(raw) = raw
            && value.is_number()
            && let Ok(exact) = self.kind.cast(&raw.get().into(), LIMITS)
        {
            return Ok(exact);
        }
        if let Ok(typed) = self.kind.coerce(value.clone()) {
            return Ok(typed);
        }
        let is_optional = self.kind.holds(&Value::None) || self.kind.holds(&Value::Null);
        let text = match (&value, self.kind.required()) {
            (Value::Null, _) if is_optional => return Ok(missing(self.kind)),
            // pandas writes NaN for whatever is missing.
            (Value::Float(number), _) if number.is_nan() && is_optional => return Ok(missing(self.kind)),
            (Value::Int(number), Kind::Datetime | Kind::Bool) => number.to_string(),
            (Value::Float(number), Kind::Datetime) => number.to_string(),
            _ if let Some(text) = value.as_text() => text.to_owned(),
            _ => return Ok(value),
        };
        match self.converter.value(self.column, &text, self.kind) {
            Err(error) if !is_ambiguous(&error) => Ok(value),
            converted => converted,
        }
    }
}
