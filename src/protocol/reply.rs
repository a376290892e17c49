//! The reply to a request: `{id, result}` or `{id, error}`.

use uuid::Uuid;

use super::Format;
use super::error::describe;
use crate::error::{Error, Result};
use crate::value::{Text, Value};

pub struct Reply {
    /// The request's `id`.
    pub id: Option<Value>,
    /// The request's `session`.
    pub session: Option<Uuid>,
    pub result: Result<Value>,
}

impl Reply {
    /// The reply to a request that could not be read.
    pub fn refusal(id: Option<Value>, error: Error) -> Self {
        Self {
            id,
            session: None,
            result: Err(error),
        }
    }

    pub fn encode(self, format: Format) -> Vec<u8> {
        let reply = self.into_value();
        let mut bytes = Vec::with_capacity(reply.weight());
        format.write(&reply, &mut bytes);
        bytes
    }

    /// For a client that said in `hello` that it reads CBOR's tag for a regular expression.
    pub fn encode_exact(self, format: Format) -> Vec<u8> {
        let reply = self.into_value();
        let mut bytes = Vec::with_capacity(reply.weight());
        format.write_exact(&reply, &mut bytes);
        bytes
    }

    fn into_value(self) -> Value {
        let mut fields = Vec::with_capacity(3);
        if let Some(id) = self.id {
            fields.push((Text::const_new("id"), id));
        }
        match self.result {
            Ok(result) => fields.push((Text::const_new("result"), result)),
            Err(error) => {
                let (code, mut described) = describe(&error);
                described.insert("code", code);
                described.insert("message", error.message());
                described.insert("cause", Value::Null);
                fields.push((Text::const_new("error"), described.into()));
            }
        }
        if let Some(session) = self.session {
            fields.push((Text::const_new("session"), session.into()));
        }
        Value::Object(fields.into())
    }
}
