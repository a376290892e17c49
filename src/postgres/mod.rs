//! A small PostgreSQL client: simple queries with text values, prepared statements with binary ones,
//! notifications, and logical replication.
//!
//! `url` and `parameters` read a URL as libpq does. `open` tries its hosts: it dials a `socket`, with `tls`,
//! does the `sign_in` and pins the `settings`. A `connection` that is dropped during a query will `cancel` it.

mod cancel;
mod certificate;
mod connection;
mod errors;
mod lsn;
mod open;
mod parameters;
pub mod pgoutput;
mod prepared;
mod reader;
mod replication;
mod settings;
mod sign_in;
mod socket;
mod target;
mod tls;
mod url;

pub use cancel::finish_cancelling;
pub use connection::Connection;
pub use lsn::Lsn;
pub use postgres_protocol::escape::{escape_identifier as identifier, escape_literal as literal};
pub use prepared::{array, oid, put_bytes, put_field};
pub use reader::Reader;
use reader::malformed;
pub use replication::Streamed;
pub use settings::Mode;
pub use target::Target;

/// What `lqrouter check` has to say of a database.
#[derive(Default)]
pub struct Findings {
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// The statements that are missing, for the database's owner to run.
    pub sql: Vec<String>,
}
