//! Every operator, function, aggregate and cast of SQL, called on edge values here and in a real PostgreSQL.
//!
//! These need no daemon. `TEST_CALLS` sets how many calls each function gets, and `TEST_SEED` picks them.

mod calls;
mod catalog;
mod dates_and_json;
mod edge_values;
mod generated;
mod limits;
mod referee;
mod types;
mod versions;
