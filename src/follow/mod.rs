//! Mirrors tables of a PostgreSQL database, by logical replication. It knows nothing of subscribers.
//!
//! `pg_catalog` reads PostgreSQL's catalog. From that, `problems` says what is in the way, and `mapping` says how
//! columns become fields. A `survey` has those, and the schema that SQL reads. A `session` streams changes from a `slot`.
//! What the stream cannot bring, `copy` reads into a staging table (`stage`). `monitor` polls for what the stream never says.
//!
//! All of it runs on one thread of its own, which `follower` starts and which may block.

mod backfill;
mod check;
mod claim;
mod column;
mod column_type;
mod context;
mod copy;
mod copy_writer;
mod field;
mod follower;
mod generated;
mod indexes;
mod mapping;
mod mirror;
mod monitor;
mod pg_catalog;
mod problems;
mod publication;
mod purge;
mod session;
mod settings;
pub mod slot;
mod stage;
mod survey;
mod table_sync;
mod types;

pub use check::{check, define_empty_mirrors, propose};
pub use claim::choose_permissions;
pub use context::Metrics;
pub use follower::Follower;
pub use settings::Settings;
pub use types::{Form, Mapper, Scalar};

pub use crate::postgres::{Lsn, pgoutput};
