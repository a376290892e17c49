//! SQL, with PostgreSQL as the referee.

mod app;
mod builtins;
mod changed_rights;
mod guards;
mod hidden_rows;
mod routines;
mod seeded;
mod surrealql;
mod viewer;
mod wire;
mod work;
