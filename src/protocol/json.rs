//! A JSON client's side of the protocol, as serde types.
//!
//! The load generator shares its cores with the server, so it cannot afford to build a `Value` for each message.
//! These types borrow from the message's text, and skip the fields that their reader does not ask for.

use serde::{Deserialize, Serialize};

use super::{Action, Method, RowOp, Status};

/// `params` must serialize as a list.
pub fn request(id: usize, method: &Method, params: impl Serialize) -> String {
    #[derive(Serialize)]
    struct Request<'a, P> {
        id: usize,
        method: std::fmt::Arguments<'a>,
        params: P,
    }
    serde_json::to_string(&Request {
        id,
        method: format_args!("{method}"),
        params,
    })
    .expect("the params are valid JSON")
}

/// A reply or, if it has no id and no error, a notification.
#[derive(Deserialize)]
pub struct Message<T> {
    pub id: Option<usize>,
    pub result: Option<T>,
    pub error: Option<RemoteError>,
}

#[derive(Deserialize)]
pub struct RemoteError {
    pub message: String,
}

/// One entry of the result of `query`. If the statement failed, `result` is the error's message.
#[derive(Deserialize)]
pub struct StatementResult<T> {
    pub status: Status,
    pub result: T,
}

#[derive(Deserialize)]
pub struct Notification<'a, Row> {
    pub action: Action,
    /// The subscription's id. A checkpoint is for the whole connection, and has none.
    pub id: Option<&'a str>,
    /// The row of a `CREATE`, an `UPDATE` or a `DELETE`.
    pub result: Option<Row>,
    /// The changes of a `ROWS`.
    #[serde(default = "Vec::new")]
    pub changes: Vec<RowChange<Row>>,
    /// With `READY`: names the result, to resume it.
    pub handle: Option<&'a str>,
    /// With `CHECKPOINT`: the position to resume from.
    pub cursor: Option<&'a str>,
}

#[derive(Deserialize)]
pub struct RowChange<Row> {
    pub op: RowOp,
    pub result: Option<Row>,
}

impl<'a, Row: Deserialize<'a>> Notification<'a, Row> {
    /// Fails if the message is not a notification.
    pub fn decode(message: &'a str) -> serde_json::Result<Self> {
        let message: Message<Self> = serde_json::from_str(message)?;
        message.result.ok_or_else(|| serde::de::Error::missing_field("result"))
    }
}
