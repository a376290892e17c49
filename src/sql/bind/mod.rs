//! Resolves a query's names and types as PostgreSQL does, and lowers it to a plan.
//!
//! Grants are checked here, and policies become part of each scan. Views and the database's functions are
//! put in place, each under the rights that PostgreSQL would run it with. So a plan is for one role, and
//! depends on the user only through their settings.

mod aggregate;
mod ast;
mod binder;
mod call;
mod coerce;
mod common_table;
mod domain;
mod expr;
mod extension;
mod from;
mod group;
mod grouping_sets;
mod guards;
mod join;
mod names;
mod operator;
mod overload;
mod privileges;
mod procedure;
mod relation;
mod routine;
mod scope;
mod select;
mod set_operation;
mod special;
mod subquery;
mod table;
mod typed;
mod types;
mod window;

pub use binder::{Binder, Reader, parameter_column};
pub use table::unfollowed_column;
