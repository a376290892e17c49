//! PostgreSQL's SQL, from text to a plan. It does no I/O and reads no clock.
//!
//! | Module | Its job |
//! |---|---|
//! | `scalar`, `builtins` | Types and values, and the operators and functions on them |
//! | `plan`, `eval` | The relational steps, and the value of an expression |
//! | `parse`, `plpgsql` | Text to syntax |
//! | `bind` | Syntax to a plan, with PostgreSQL's types, grants and policies |
//! | `optimize` | The order of joins, and the results that are kept and shared |
//! | `statement` | All of that for one query, and its values on the wire |
//! | `description`, `nullability` | The types of a query's parameters and columns, and which can be NULL |
//! | `survey`, `generated` | What the follower asks of policies and of generated columns |
//!
//! `execute::sql` runs a plan once, and `router::stages` keeps its result.

mod bind;
pub mod builtins;
mod description;
pub mod error;
pub mod eval;
mod generated;
mod nullability;
mod optimize;
pub mod parse;
pub mod plan;
mod plpgsql;
pub mod scalar;
mod statement;
mod survey;
mod wire;

pub use bind::Reader;
pub use description::Description;
pub use generated::Generated;
pub use statement::{Request, Statement, Viewpoint};
pub use survey::{PolicyNeeds, PolicyProblem, policy_needs, policy_problems};
pub use wire::Shape;
