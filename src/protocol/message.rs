//! What a client receives: a reply or a notification.

use super::error::RemoteError;
use super::{Action, Format};
use crate::error::Result;
use crate::value::{Limits, Value};

pub enum Message {
    Reply {
        /// The request's `id`. There is none if the request was refused unread, as one that is too large is.
        id: Option<Value>,
        result: Result<Value, RemoteError>,
    },
    Notification(Notification),
}

pub struct Notification {
    /// `None` for an action that this version does not know.
    pub action: Option<Action>,
    /// All of its fields, `action` included. Which there are depends on the action.
    pub body: Value,
}

impl Message {
    pub fn decode(bytes: &[u8], format: Format, limits: Limits) -> Result<Self> {
        format.read(bytes, limits).map(|message| Self::of(&message))
    }

    pub fn of(message: &Value) -> Self {
        let id = match message.field("id") {
            Value::None | Value::Null => None,
            id => Some(id.clone()),
        };
        let error = message.field("error");
        if !error.is_none() {
            let error = RemoteError::read(error, error.field("message"));
            return Self::Reply { id, result: Err(error) };
        }
        let body = message.field("result").clone();
        if id.is_some() {
            return Self::Reply { id, result: Ok(body) };
        }
        // A notification is written as a reply with no id.
        let action = body.field("action").as_text().and_then(|name| name.parse().ok());
        Self::Notification(Notification { action, body })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::{Cause, Error};
    use crate::protocol::{ErrorClass, Reply, StatementResult};

    #[test]
    fn an_error_keeps_its_class_in_a_reply_and_in_a_statement_result() {
        for (cause, class) in [
            (Cause::Unavailable, ErrorClass::Unavailable),
            (Cause::OutcomeUnknown, ErrorClass::OutcomeUnknown),
            (Cause::InvalidAuth, ErrorClass::Unauthenticated),
            (Cause::TokenExpired, ErrorClass::Unauthenticated),
            (Cause::SessionExpired, ErrorClass::Unauthenticated),
            (Cause::Conflict, ErrorClass::Other),
        ] {
            let error = Error::new(cause, "It failed");
            let bytes = Reply::refusal(None, error.clone()).encode(Format::Cbor);
            let Ok(Message::Reply { id: None, result }) = Message::decode(&bytes, Format::Cbor, Limits::default())
            else {
                panic!("a refusal is a reply with no id");
            };
            let of_statement = StatementResult::read(&StatementResult::failed(error).into());
            for read in [result.unwrap_err(), of_statement.unwrap_err()] {
                assert_eq!(read.class, class);
                assert_eq!(read.message, "It failed");
            }
        }
    }
}
