//! One replication connection, from its slot to its failure.
//!
//! Edits wait for their commit in memory or, if they are many, in a staging table on disk. What the stream cannot
//! bring about, such as a changed mapping, marks the table as outdated, and it is copied as of a later position. Until
//! the stream gets there nothing is committed; then the copy and the other tables' edits go in as one commit.
//! So every commit is a state that PostgreSQL had, and a crash loses only work.
//!
//! `open` starts a session and `stream` reads its messages. `buffer` holds a transaction's changes until `commit`
//! applies them. `schema` follows changes to the catalog, and `gate` puts those of permissions in order with the
//! commits. `feedback` tells PostgreSQL how far we are.

mod buffer;
mod commit;
mod feedback;
mod gate;
mod open;
mod schema;
mod state;
mod stream;

pub use state::Session;
