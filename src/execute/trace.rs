//! What an evaluation read, so that whoever keeps its result knows which changes can alter it.

use std::sync::Arc;

use super::sql::RowSet;
use crate::catalog::Space;
use crate::error::Result;
use crate::plan::Output;
use crate::plan::links::Links;
use crate::query::syntax::{Columns, Select};
use crate::query::{KeyRanges, Scope};
use crate::sql::plan::{Block, Row};
use crate::value::Value;

pub type Trace = Vec<Dependency>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Dependency {
    /// Rows that were read, or looked for. A change matters only if the row is inside `key_ranges` before or
    /// after it, and one of `columns` differs.
    Rows {
        space: Space,
        key_ranges: KeyRanges,
        columns: Columns,
        /// Those that the paths of `key_ranges` go through.
        links: Links,
    },
    /// The result of a subquery that is kept elsewhere, under this id.
    Subquery {
        id: u64,
        /// Set if all that was asked is whether the result has this element.
        searched_for: Option<Value>,
    },
    Clock,
}

impl Dependency {
    pub fn rows(space: Space, key_ranges: KeyRanges, columns: Columns) -> Self {
        Self::Rows {
            space,
            key_ranges,
            columns,
            links: Links::None,
        }
    }
}

/// Keeps the results of subqueries, so that they need not be run each time that they are met.
pub trait Subqueries {
    /// The id and the result of a subquery in this scope, or `None` if it has to be run.
    fn result(&self, select: &Arc<Select>, output: Output, scope: &Scope) -> Result<Option<(u64, Value)>>;
    /// The present result for an id that `result` has given, if it is still kept, and is of this subquery. The caller
    /// knows that the row and the variables are the same as then.
    fn result_by_id(&self, id: u64, select: &Select, output: Output) -> Option<Value>;
    /// The id and the rows of a block of SQL, likewise.
    fn rows(&self, block: &Arc<Block>, args: &Row) -> Result<Option<(u64, Arc<RowSet>)>>;
    /// The present rows for an id that `rows` has given, if they are still kept.
    fn rows_by_id(&self, id: u64) -> Option<Arc<RowSet>>;
}
