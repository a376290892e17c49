//! Runs the steps of a SQL plan on a view of the store.
//!
//! A query that is run once needs nothing else. A live one is kept by `router::stages`, which runs the same steps
//! on the rows that have changed, and keeps the same [`Groups`] and [`Partition`]s from one change to the next.

mod aggregate;
mod bag;
mod grants;
mod limit;
mod machine;
mod once;
mod policies;
mod recursive;
mod row_set;
mod scan;
mod window;

pub use aggregate::Groups;
pub use limit::{GROWTH, Horizon};
pub use machine::{Flow, KeptBlock, Machine, extract, load, weight_of};
pub use once::query;
pub use policies::PolicyCache;
pub use row_set::{KeyBytes, RowSet};
pub use scan::OpenScan;
pub use window::Partition;
