//! `lqrouter import` and `export`: a table's rows as JSON, JSON Lines or CSV, streamed.
//!
//! On the way in, `input` gives bytes, `csv` or `json_rows` makes rows of them, and `convert` gives each cell its
//! field's type. What a file leaves open is settled by its other cells, or else by one of the `options`.

mod convert;
mod csv;
mod date;
mod evidence;
pub mod export;
mod formula;
pub mod import;
mod input;
mod json;
mod json_rows;
mod json_text;
mod layout;
mod number;
mod options;
mod pages;
mod records;
mod rows;
mod summary;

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
const LARGEST_ROW: usize = 64 << 20;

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

    /// The field that a column of this name fills, in any letter case, and its type.
    fn named(&self, name: &str) -> Option<(Text, Kind)> {
        let lower_case = name.to_lowercase();
        let alike = self.top_level().filter(|(other, _)| other.to_lowercase() == lower_case);
        match alike.max_by_key(|(other, _)| *other == name) {
            Some((name, kind)) => Some((name.clone(), kind.clone())),
            None if lower_case == "id" => Some(("id".into(), Kind::Any)),
            None => None,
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
