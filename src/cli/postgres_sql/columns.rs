//! Shows a SQL result's rows, with the columns in the query's order.

use crate::cli::table::{self, Column};
use crate::cli::text::escape_controls;
use crate::value::{Value, json};

#[derive(Default)]
pub struct Columns {
    pub names: Vec<String>,
}

impl Columns {
    /// Of a reply or a `READY` frame.
    pub fn of(reply: &Value) -> Self {
        let columns = reply.field("columns").elements().iter();
        Self {
            names: columns.map(|column| column.field("name").to_text()).collect(),
        }
    }

    /// A row, which is an object, as JSON.
    pub fn json(&self, row: &Value) -> String {
        let field = |name: &String| {
            format!(
                "{}:{}",
                json::to_string(&name.as_str().into()),
                json::to_string(row.field(name))
            )
        };
        let fields: Vec<String> = self.names.iter().map(field).collect();
        escape_controls(&format!("{{{}}}", fields.join(",")))
    }

    /// A change of a `ROWS` frame, as a line of JSON.
    pub fn change_line(&self, change: &Value) -> String {
        let mut parts = Vec::new();
        for name in ["op", "record", "index", "reason"] {
            if !change.field(name).is_none() {
                parts.push(format!(
                    "\"{name}\":{}",
                    escape_controls(&json::to_string(change.field(name)))
                ));
            }
        }
        if !change.field("result").is_nullish() {
            parts.push(format!("\"result\":{}", self.json(change.field("result"))));
        }
        format!("{{{}}}\n", parts.join(","))
    }

    /// The header and a line for each row. The rows are lists, so that two columns may have one name.
    pub fn table(&self, rows: &[&Value], width: usize) -> Vec<String> {
        let column = |(at, name): (usize, &String)| {
            let values = rows.iter().map(|row| row.elements().get(at).unwrap_or(&Value::Null));
            Column {
                is_whole: values
                    .clone()
                    .any(|value| matches!(value, Value::Int(_) | Value::Numeric(_))),
                cells: [escape_controls(name)].into_iter().chain(values.map(cell)).collect(),
            }
        };
        let columns: Vec<Column> = self.names.iter().enumerate().map(column).collect();
        table::lay_out(&columns, width, rows.len())
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => "NULL".into(),
        Value::String(text) => escape_controls(text),
        _ => escape_controls(&json::to_string(value)),
    }
}
