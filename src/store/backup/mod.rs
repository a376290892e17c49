//! Backups: the `default` column family as of one commit, with no events or history.
//!
//! A backup is a folder with two files, and this is a stored format. `entries` has each key and then its
//! value, both led by a big-endian length of 4 bytes. The first is the floor record that names the commit; the
//! others follow in order. `backup.json` is the [`Manifest`]. It is written last, so without it a backup is unfinished.

mod dump;
mod files;
mod manifest;
mod restore;

pub use dump::Dump;
pub use files::{Writer, verify};
pub use manifest::Manifest;
pub use restore::restore;
