//! A small PostgreSQL client: simple queries with text values, prepared statements with binary ones,
//! notifications, and logical replication.

mod connection;
mod lsn;
pub mod pgoutput;
mod prepared;
mod reader;
mod replication;
mod sign_in;
mod target;
mod tls;

pub use connection::{Connection, Mode};
pub use lsn::Lsn;
pub use postgres_protocol::escape::{escape_identifier as identifier, escape_literal as literal};
pub use prepared::{array, oid, put_bytes, put_field};
pub use reader::Reader;
use reader::malformed;
pub use replication::Streamed;
pub use target::Target;

/// What `lqrouter check` has to say of a database.
#[derive(Default)]
pub struct Findings {
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    /// The statements that are missing, for the database's owner to run.
    pub sql: Vec<String>,
}
