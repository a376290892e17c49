//! One form for the rows of lqrouter and of PostgreSQL, whose JSON spells the same values differently.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use crate::app::App;

/// Each column as text, without those that are null.
pub type Row = BTreeMap<String, String>;

/// The fields of a nested object become columns of the row, as they are after a join.
pub fn normalize(app: &App, object: &Value) -> Row {
    let mut row = Row::new();
    for (name, value) in object.as_object().expect("a row is an object") {
        let text = match value {
            Value::Null => continue,
            Value::Object(_) => {
                row.extend(normalize(app, value));
                continue;
            }
            Value::String(text) => normalize_text(app, text),
            other => other.to_string(),
        };
        row.insert(name.clone(), text);
    }
    row
}

/// A record id such as `channels:7` or `users:u'…'` becomes its key, and a time is put in UTC.
fn normalize_text(app: &App, text: &str) -> String {
    let Some((table, key)) = text.split_once(':') else {
        return text.into();
    };
    if app.tables.contains(&table) {
        return key.trim_start_matches("u'").trim_end_matches('\'').into();
    }
    match text.parse::<Timestamp>() {
        Ok(time) => time.to_string(),
        Err(_) => text.into(),
    }
}
