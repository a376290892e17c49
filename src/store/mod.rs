//! RocksDB: records, indexes, the event keyspace, reads as of a commit, and retention.
//!
//! [`Store::append`] writes a commit's rows, events and history in one batch, without waiting for the
//! disk. One thread then syncs whatever has been appended and moves the *watermark* to it. Writers
//! build on the [`Store::tip`]; everybody else reads the [`Store::durable`] view.
//!
//! The files, from the bottom up. None uses one that is further down this list.
//!
//! | Files | Job |
//! |---|---|
//! | `layout`, `delta`, `commit`, `folder` | The stored format |
//! | `gaps`, `row_cache` | What spares a read: where keys have been deleted, and rows that are decoded |
//! | `reclaim`, `disk`, `scan`, `large_rows`, `view` | RocksDB, and reading it as of a commit |
//! | `read_set`, `transaction` | A transaction while it runs |
//! | `ring`, `head`, `conflict` | The latest commits, and checking a transaction against them |
//! | `sync`, `retention`, `clock_file` | The background threads |
//! | `handle`, `append`, `tail`, `open`, `replica` | [`Store`] and its methods |

mod append;
pub mod backup;
mod catalogs;
mod clock_file;
mod commit;
mod conflict;
mod delta;
mod disk;
mod folder;
mod gaps;
mod handle;
mod head;
mod large_rows;
pub mod layout;
mod merge;
mod open;
mod options;
mod read_set;
mod reclaim;
mod replica;
mod retention;
mod ring;
mod row_cache;
mod scan;
mod sync;
mod tail;
mod transaction;
mod view;
mod watermark_file;

pub use commit::{Changes, Commit, CommitHeader, Event, RowVersion, SourceCommit, Write};
pub use handle::Store;
pub use layout::{Key, KeyRange, Versionstamp};
pub use merge::Entries;
pub use options::Options;
pub use read_set::ReadSet;
pub use replica::FolderOwner;
pub use ring::AppliedCommit;
pub use transaction::{FinishedTransaction, Transaction};
pub use view::{Rows, View};
