//! A notification as lines for a person: the start of its subscription's id, what happened, and to what.

use crate::cli::output::harmless;
use crate::value::Value;

/// Empty for frames that only keep a program's place.
pub fn lines(frame: &Value) -> String {
    let id: String = frame.field("id").to_text().chars().take(8).collect();
    let line = |of: &Value, fields: &[&str]| {
        let parts = fields
            .iter()
            .map(|name| of.field(name))
            .filter(|part| !part.is_nullish())
            .map(Value::to_text);
        format!("[{id}] {}\n", harmless(&parts.collect::<Vec<_>>().join(" ")))
    };
    let each = |fields| {
        frame
            .field("changes")
            .elements()
            .iter()
            .map(|change| line(change, fields))
            .collect()
    };
    match frame.field("action").as_text() {
        Some("CHECKPOINT") => String::new(),
        Some("ROWS") => each(&["op", "record", "result"]),
        Some("COMMIT") => each(&["action", "record", "after"]),
        _ => line(frame, &["action", "record", "result", "table", "reason", "message"]),
    }
}
