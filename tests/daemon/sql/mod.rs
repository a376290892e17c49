//! SQL, with PostgreSQL as the referee.

pub mod app;
mod builtins;
mod changed_rights;
mod clauses;
mod guards;
mod guesses;
mod hidden_rows;
mod listed;
mod routines;
mod seeded;
mod surrealql;
mod viewer;
mod wire;
mod work;
