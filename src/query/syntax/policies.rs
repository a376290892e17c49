//! The select rule of a mirror under PostgreSQL's permissions. No text parses to it.

use std::any::Any;
use std::fmt;

use super::Columns;
use crate::query::KeyRanges;

/// One user's policies and column grants on one mirror. Only a [`Source`](crate::query::Source) can test a row with them.
pub struct Policies {
    /// Equal for those that show the same of every row. Nothing else in them says who the user is.
    pub digest: u128,
    /// Covers the rows that pass.
    pub key_ranges: KeyRanges,
    /// The stored fields that they test.
    pub tested: Columns,
    /// The stored fields that the user's role may read.
    pub granted: Columns,
    /// Testing a row may read other rows, or the clock.
    pub reads_more: bool,
    /// Their plan, which is in SQL.
    pub plan: Box<dyn Any + Send + Sync>,
}

impl PartialEq for Policies {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

/// The keys that plans are shared under are made from this text.
impl fmt::Display for Policies {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "<policies {:x}>", self.digest)
    }
}

impl fmt::Debug for Policies {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
