//! One replication connection, from its slot to its failure.
//!
//! Edits wait for their commit in memory or, if they are many, in a staging table on disk. What the stream cannot
//! bring about, such as a changed mapping, marks the table as outdated. The next commit holds it, so that nobody reads
//! it, and the others go on while it is copied. A later commit swaps the copy in and ends the hold.
//! So what can be read of any commit is a state that PostgreSQL had, and a crash loses only work.
//!
//! `open` starts a session and `stream` reads its messages. `buffer` holds a transaction's changes until `commit`
//! applies them. `schema` follows changes to the catalog, and `gate` puts those of permissions in order with the
//! commits. `copies` runs the copies beside the stream. `feedback` tells PostgreSQL how far we are.

mod buffer;
mod commit;
mod copies;
mod feedback;
mod gate;
mod open;
mod schema;
mod state;
mod stream;

pub use state::Session;
