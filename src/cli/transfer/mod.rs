//! `lqrouter import` and `export`: a table's rows as JSON, JSON Lines or CSV, streamed.

mod csv;
pub mod export;
mod formula;
pub mod import;
mod json;
mod pages;
mod separator;

use std::path::Path;

use clap::ValueEnum;

use super::connection::Connection;
use super::failure::{Exit, Outcome};
use crate::catalog::graph::ENDS;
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
    Csv,
    Tsv,
}

impl Format {
    fn of(file: &Path) -> Outcome<Self> {
        Self::from_str(&file.extension().unwrap_or_default().to_string_lossy(), true).map_err(|_| {
            Exit::Usage.because(format_args!(
                "The name {} does not tell its format. Give --format json, jsonl, csv or tsv",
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

/// A table's name, and the types of its fields by path.
struct Fields {
    table: Text,
    kinds: Vec<(Vec<Part>, Kind)>,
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
        let mut fields = Self {
            table: table.into(),
            kinds: Vec::new(),
        };
        let Value::Object(definitions) = info.field("fields") else {
            return Ok(fields);
        };
        for (_, text) in definitions.iter() {
            if let Definition::Field(field) = parse_definition(&text.to_text())? {
                fields.kinds.push((field.path, field.kind.unwrap_or(Kind::Any)));
            }
        }
        Ok(fields)
    }

    /// An edge's ends are records, also where no definition says so.
    fn add_ends(&mut self) {
        for end in ENDS {
            let path = vec![Part::Field(end.into())];
            self.kinds.retain(|(defined, _)| *defined != path);
            self.kinds.push((path, Kind::Record(Vec::new())));
        }
    }

    fn top_level(&self) -> impl Iterator<Item = (&Text, &Kind)> {
        self.kinds.iter().filter_map(|(path, kind)| {
            if let [Part::Field(name)] = &path[..] {
                Some((name, kind))
            } else {
                None
            }
        })
    }
}
