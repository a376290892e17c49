//! The result of `query` is a list with an entry for each statement: `{status, result, time, type}`.

use std::time::Duration;

use serde::Deserialize;
use strum::IntoStaticStr;

use super::error::{RemoteError, describe};
use crate::error::{Error, Result};
use crate::value::{Text, Value};

pub struct StatementResult {
    pub result: Result<Value>,
    pub time: Duration,
    /// The statement's place in the order of commits, if it wrote or subscribed.
    pub versionstamp: Option<u64>,
    /// How many rows it saved, if it came to a write.
    pub written: Option<usize>,
    pub kind: Option<StatementKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Status {
    Ok,
    Err,
}

/// The `type` field, which marks the statements that start or end a subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum StatementKind {
    Live,
    Kill,
}

impl Status {
    fn name(self) -> &'static str {
        self.into()
    }
}

impl StatementResult {
    /// For a statement that failed outside the executor, and so has no time.
    pub fn failed(error: Error) -> Self {
        Self {
            result: Err(error),
            time: Duration::ZERO,
            versionstamp: None,
            written: None,
            kind: None,
        }
    }

    /// The result or the error in an entry that a client has received.
    pub fn read(entry: &Value) -> Result<Value, RemoteError> {
        if entry.field("status").as_text() == Some(Status::Ok.name()) {
            Ok(entry.field("result").clone())
        } else {
            Err(RemoteError::read(entry, entry.field("result")))
        }
    }
}

impl From<StatementResult> for Value {
    fn from(statement: StatementResult) -> Self {
        let time = compact_str::format_compact!("{:?}", statement.time);
        match statement.result {
            Ok(result) => {
                let kind = statement.kind.map(<&str>::from);
                let mut entry = Vec::with_capacity(6);
                entry.push((Text::const_new("result"), result));
                entry.push((Text::const_new("status"), Status::Ok.name().into()));
                entry.push((Text::const_new("time"), time.into()));
                entry.push((Text::const_new("type"), kind.into()));
                if let Some(versionstamp) = statement.versionstamp {
                    entry.push((Text::const_new("versionstamp"), versionstamp.into()));
                }
                if let Some(written) = statement.written {
                    entry.push((Text::const_new("written"), written.into()));
                }
                Value::Object(entry.into())
            }
            // Unlike a reply's error, this has no code, and its message stands in `result`.
            Err(error) => {
                let (_, mut entry) = describe(&error);
                entry.insert("result", error.message());
                entry.insert("status", Status::Err.name());
                entry.insert("time", time);
                entry.insert("type", Value::None);
                entry.into()
            }
        }
    }
}
