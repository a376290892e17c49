//! What the server and its clients say to each other: requests, replies and notifications, in JSON or CBOR.

mod action;
pub mod envelope;
mod format;
mod frame;

pub use action::Action;
pub use envelope::{Request, refusal};
pub use format::Format;
pub use frame::{Frame, Notice};
