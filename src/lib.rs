//! lqrouter is a daemon, not a library. This target exists for its own tests and benchmarks, and
//! promises nothing. `docs/architecture.md` is the map.
#![doc(hidden)]

// RocksDB's lz4 and pg_query each bundle xxHash, and the linker refuses to take both. A crate that is named
// earlier is linked later, so with this line it finds pg_query's first, which has all that the two need.
extern crate rocksdb as _;

pub mod bench;
pub mod budget;
pub mod catalog;
pub mod cli;
mod clock;
pub mod config;
pub mod error;
pub mod execute;
mod failpoint;
mod few;
pub mod follow;
pub mod health;
pub mod log;
pub mod meter;
mod metrics;
pub mod named;
mod password;
mod password_schemes;
pub mod plan;
pub mod pool;
mod postgres;
pub mod protocol;
pub mod query;
pub mod router;
pub mod server;
pub mod sql;
pub mod store;
pub mod value;
