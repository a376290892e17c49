//! Plain live queries and commit feeds. They report commits one by one, and keep no result.
//!
//! A *watcher* is one such query, evaluated once for all the subscriptions that share it. [`Watchers`]
//! is a set of them at one position, with the indexes that find those that a change concerns. The tail
//! steps the main set. A connection that is behind replays commits on a set of its own.

mod dispatch;
mod feed;
mod plain;
mod run;
mod set;
mod watcher;
mod work;

pub use dispatch::Job;
pub use feed::commit_notice;
pub use plain::check_filter;
pub use set::Watchers;
pub use watcher::Watcher;
pub use work::{Backpressure, Work};
