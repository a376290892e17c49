//! PostgreSQL's SQL on the command line: cutting a script into statements, sending them, and showing the rows.

mod columns;
mod session;
mod statement;

pub use columns::Columns;
pub use session::{Session, run_script};
pub use statement::{Statement, is_whole, split};
