//! A notification as lines for a person: the start of its subscription's id, what happened, and to what.

use crate::cli::text::escape_controls;
use crate::protocol::{Action, Notification};
use crate::value::Value;

/// Empty for frames that only keep a program's place.
pub fn lines(notification: &Notification) -> String {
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
        Some(Action::Rows) => each(&["op", "record", "result"]),
        Some(Action::Commit) => each(&["action", "record", "after"]),
        _ => line(frame, &["action", "record", "result", "table", "reason", "message"]),
    }
}
