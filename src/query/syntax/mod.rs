//! The syntax tree. Every node that is parsed prints as text that parses back to it.

mod alter;
mod analyzer;
mod assignment;
mod definition;
mod expr;
mod graph;
mod lambda;
mod operator;
mod policies;
mod print;
mod print_definition;
mod print_graph;
mod print_statement;
mod redact;
mod search;
mod statement;
mod summary;
mod template;
mod walk;

pub use alter::{Alter, Alteration};
pub use analyzer::*;
pub use definition::*;
pub use expr::*;
pub use graph::*;
pub use lambda::Lambda;
pub use operator::{Operator, Precedence};
pub use policies::Policies;
pub use print::PathText;
pub use redact::without_text;
pub use search::*;
pub use statement::*;
pub use summary::{Columns, FieldPath, RowPaths, Summary, SummaryCell};
pub use template::{Hole, Piece, Template};
pub use walk::{Nesting, visit_path};
