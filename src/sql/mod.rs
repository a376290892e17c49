//! PostgreSQL's SQL.

pub mod builtins;
pub mod error;
pub mod scalar;
