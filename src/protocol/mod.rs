//! What the server and its clients say to each other: requests, replies and notifications, in JSON or CBOR.
//!
//! The shapes are SurrealDB's, so that its SDKs work, and its quirks are kept here.
//!
//! | Message | Written with | Read with |
//! |---|---|---|
//! | `{id, method, params}` | [`Request::encode`] | [`Request::decode`] |
//! | `{id, result}` or `{id, error}` | [`Reply::encode`] | [`Message::decode`] |
//! | `{result: {action, id, …}}` | [`Notice`] and [`Frame`] | [`Message::decode`] |
//!
//! [`json`] has the client's side again as serde types, for the load generator.

mod action;
mod error;
mod format;
mod frame;
pub mod json;
mod message;
mod method;
mod reply;
mod request;
mod statement;

pub use action::{Action, RowOp};
pub use error::{ErrorClass, RemoteError};
pub use format::Format;
pub use frame::{Frame, Notice};
pub use message::{Message, Notification};
pub use method::Method;
pub use reply::Reply;
pub use request::Request;
pub use statement::{StatementKind, StatementResult, Status};

/// What `version` says. The official SDKs accept only this prefix and range.
pub const SERVER_VERSION: &str = concat!("surrealdb-3.2.3+lqrouter.", env!("CARGO_PKG_VERSION"));
/// The version of the SYNC and CHANGES frames, which `hello` agrees on.
pub const FRAMES_VERSION: i64 = 1;
