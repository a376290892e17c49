//! `lqrouter import` and `export`: a table's rows as JSON, JSON Lines or CSV, streamed.

mod csv;
pub mod export;
pub mod import;
mod json;

use std::collections::BTreeMap;
use std::path::Path;

use clap::ValueEnum;

use super::connection::Connection;
use super::failure::{Exit, Outcome};
use crate::query::syntax::{Definition, Part};
use crate::query::{Kind, parse_definition};
use crate::value::text::Name;
use crate::value::{Object, Text, Value};

/// Rows to a request.
const BATCH: usize = 1000;
const LARGEST_ROW: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Json,
    #[value(alias = "ndjson")]
    Jsonl,
    #[value(alias = "tsv")]
    Csv,
}

impl Format {
    fn of(file: &Path) -> Outcome<Self> {
        Self::from_str(&file.extension().unwrap_or_default().to_string_lossy(), true).map_err(|_| {
            Exit::Usage.because(format_args!(
                "The name {} does not tell its format. Give --format json, jsonl or csv",
                file.display()
            ))
        })
    }
}

/// A row of a file, and the line that it starts on.
struct Row {
    line: u64,
    fields: Object,
}

/// A table's own top-level fields.
#[derive(Default)]
struct Fields {
    kinds: BTreeMap<Text, Kind>,
}

impl Fields {
    /// Empty for a table that is not defined, or whose definition the user may not see.
    async fn of(table: &str, connection: &mut Connection) -> Outcome<Self> {
        let info = connection
            .query(&format!("INFO FOR TABLE {}", Name(table)), Object::default())
            .await?
            .pop()
            .and_then(Result::ok)
            .unwrap_or_default();
        let mut fields = Self::default();
        let Value::Object(definitions) = info.field("fields") else { return Ok(fields) };
        for (_, text) in definitions.iter() {
            if let Definition::Field(field) = parse_definition(&text.to_text())?
                && let [Part::Field(name)] = &field.path[..]
            {
                fields.kinds.insert(name.clone(), field.kind.clone().unwrap_or(Kind::Any));
            }
        }
        Ok(fields)
    }
}
