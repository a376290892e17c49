//! Brings subscriptions from where their client is to where the tail stands.
//!
//! `progress` decides what a connection does next, and `task` does it. A connection that waits, for its
//! client to read or for another to finish a load, is only a suspended task: it holds no thread.

mod backlog;
mod earlier;
mod replay;
mod result;
mod shared_load;
mod span;
mod stage;
mod transfer;

pub use backlog::{Backlog, end_failed};
pub use earlier::EarlierResults;
pub use replay::Replay;
pub use result::{BehindResult, NextStep};
pub use shared_load::{SharedLoad, SharedLoads};
pub use transfer::Transfer;
