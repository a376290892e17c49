//! Mirrors tables of a PostgreSQL database, by logical replication. It knows nothing of subscribers.
//!
//! `pg_catalog` reads PostgreSQL's catalog. From that, `problems` says what is in the way, and `mapping` says how
//! columns become fields. A `survey` has those, and the schema that SQL reads. A `session` streams changes from a `slot`.
//! What the stream cannot bring, `copy` reads into a staging table (`stage`). `monitor` polls for what the stream never says.
//! `table_set` says which tables are followed, and `status` what each is doing.
//!
//! It runs on one thread of its own, which `follower` starts and which may block. A copy beside the stream has another
//! (`background`), and its table's changes wait in a `spool`.

mod backfill;
mod background;
mod blocker;
mod check;
mod claim;
mod column;
mod column_type;
mod context;
mod copy;
mod copy_writer;
mod failover;
mod field;
mod follower;
mod generated;
mod indexes;
mod keyless;
mod log_end;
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
mod spool;
mod stage;
mod status;
mod storage;
mod survey;
mod table_set;
mod table_sync;
mod types;

pub use check::{check, define_empty_mirrors, propose};
pub use claim::choose_permissions;
pub use context::Metrics;
pub use follower::Follower;
pub use settings::Settings;
pub use types::{Form, Mapper, Scalar};

pub use crate::postgres::{Lsn, pgoutput};
