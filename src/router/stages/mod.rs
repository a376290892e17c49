//! What a node keeps of a SQL block, and how a change moves that.
//!
//! The block's plan is cut into [`Stage`]s, and each has a state here. A stage is told which of its reads are
//! outdated. It asks its input for the rows that have come and gone, and passes on those of its own.
//!
//! | Stage | Keeps | A change costs |
//! |---|---|---|
//! | Table | Nothing, if a row alone decides what it gives. Or else what each row gave | That row |
//! | Join | Its input's rows, and what each pair gave | That pair, or one lookup for a new row of the input |
//! | Map | Its input's rows and what each gave, unless the row alone decides | That row |
//! | Aggregate | Each group's running values | That row, or the group's rows for `json_agg` and its like |
//! | Limit | The first rows and a few in reserve, if it can stop its table early. Or else all | The rows that are shown |
//! | Window | All rows, by partition | The partition's rows |

mod blocking;
mod changes;
mod entries;
mod input;
mod join;
mod map;
mod matches;
mod pass;
mod result;
mod shown;
mod state;
mod table;

pub use result::{BlockResult, Difference};
pub use shown::Shown;
