//! A query as a plan: which rows to read, under which rule, and what to make of them.
//!
//! A SELECT is *lowered* to a plan for one caller at one position, with its params, its table's rule and
//! all else that does not depend on the row worked out. One plan has three uses: `execute` runs it
//! once, `router` keeps its result, and [`explain`] describes it.
//!
//! A [`Plan`] has these operators, which always stand in this order:
//!
//! ```text
//! Project      fields and FETCH; each link and subquery in them is an Apply
//!  TopK, Sort  ORDER BY, with or without START and LIMIT
//!   Aggregate  GROUP
//!    (SPLIT)   only in a SELECT that runs once
//!     Filter   WHERE, on what the rule lets through
//!      Scan    a table, behind its rule
//! ```

pub mod access;
pub mod applies;
pub mod explain;
pub mod grants;
pub mod group;
pub mod links;
mod lower;
pub mod names;
mod nearest;
pub mod order;
mod selection;
pub mod semi_join;
pub mod steps;
pub mod subquery_fields;

pub use lower::{Input, Limit, Output, Plan, id_ranges, targets};
pub use selection::{RowRule, Selection, Tables, known_from_row};
