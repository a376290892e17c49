//! Puts transactions in order. The executor and the router do not know which log they run on.

mod commit_log;
mod local;
mod locks;
pub mod postgres;

pub use commit_log::{Attempts, CommitLog, conflict};
pub use local::LocalLog;
pub use locks::{LockSet, TableLocks};
