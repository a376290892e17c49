//! The log of a cluster. PostgreSQL orders, checks and keeps the commits, and every node applies all of
//! them to its own store. There is no leader.
//!
//! A `node` starts by `join`. Each transaction is `encoded` and queued for the `committer`, which runs on a thread
//! of its own, sends transactions in groups, and applies the `tail` of the log. The SQL is in `migrations/postgres`,
//! which `schema` applies, and the bytes that it holds are in `format`.

mod check;
mod committer;
mod encoded;
mod format;
mod import;
mod join;
mod node;
mod owner;
mod priority;
mod schema;
mod settings;
mod shared;
mod submission;
mod tail;
mod trim;

pub use check::check;
pub use import::import;
pub use node::PostgresLog;
pub use owner::refuse_cluster_folder;
pub use settings::Settings;
pub use shared::Metrics;
