//! A notification as lines for a person: the start of its subscription's id, what happened, and to what.

use crate::cli::postgres_sql::Columns;
use crate::cli::text::escape_controls;
use crate::protocol::{Action, Notification};
use crate::value::Value;

/// Empty for frames that only keep a program's place. `columns` are those of a SQL subscription.
pub fn lines(notification: &Notification, columns: Option<&Columns>) -> String {
    let frame = &notification.body;
    let id: String = frame.field("id").to_text().chars().take(8).collect();
    let line = |of: &Value, fields: &[&str]| {
        let parts = fields
            .iter()
            .map(|name| of.field(name))
            .filter(|part| !part.is_nullish())
            .map(Value::to_text);
        format!("[{id}] {}\n", escape_controls(&parts.collect::<Vec<_>>().join(" ")))
    };
    let each = |fields| {
        frame
            .field("changes")
            .elements()
            .iter()
            .map(|change| line(change, fields))
            .collect()
    };
    match notification.action {
        Some(Action::Checkpoint) => String::new(),
        Some(Action::Rows) if let Some(columns) = columns => {
            let changes = frame.field("changes").elements().iter();
            changes.map(|change| sql_change(&id, change, columns)).collect()
        }
        Some(Action::Rows) => each(&["op", "record", "result"]),
        Some(Action::Commit) => each(&["action", "record", "after"]),
        _ => line(frame, &["action", "record", "result", "table", "reason", "message"]),
    }
}

fn sql_change(id: &str, change: &Value, columns: &Columns) -> String {
    let [op, record] = ["op", "record"].map(|name| escape_controls(&change.field(name).to_text()));
    match change.field("result") {
        Value::None | Value::Null => format!("[{id}] {op} {record}\n"),
        row => format!("[{id}] {op} {record} {}\n", columns.json(row)),
    }
}
