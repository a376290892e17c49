//! SQL, with PostgreSQL as the referee.

mod builtins;
mod surrealql;
