//! A write's RETURN clause.

use super::writer::Writer;
use crate::catalog::Table;
use crate::error::{Result, unless_row_fails};
use crate::query::projection::project;
use crate::query::syntax::{Action, Output, Projection};
use crate::value::{Object, Value, surrealdb_diff};

impl Writer<'_> {
    /// Adds to the result what the caller may see of this write. `before` is the visible part of the old row.
    pub fn report(
        &mut self,
        table: &Table,
        output: &Output,
        before: Option<Value>,
        after: Option<Object>,
    ) -> Result<()> {
        let after = match after {
            Some(stored) => self.visible_part(table, &stored)?,
            None if before.is_some() => Some(Value::None),
            None => None,
        };
        let Some(after) = after else { return Ok(()) };
        let before = before.unwrap_or_default();
        let result = match output {
            Output::None | Output::Null => Value::Null,
            Output::Before => before,
            Output::Projected(Projection::Diff) => surrealdb_diff(&before, &after),
            Output::Projected(projection) => {
                let vars = [("before", &before), ("after", &after)];
                project(projection, &self.scope.on(&after).with(&vars))?
            }
        };
        self.runner.hold(&mut self.held, result.weight())?;
        self.results.push(result);
        Ok(())
    }

    /// `None` if the caller may not see the row.
    fn visible_part(&self, table: &Table, stored: &Object) -> Result<Option<Value>> {
        let visibility = self.runner.reading_visibility(table, &self.scope);
        if !self.passes(visibility, Action::Select, stored)? {
            return Ok(None);
        }
        let visible = visibility.fields(stored, &self.scope);
        if self.visibility(table).filtered {
            unless_row_fails(visible)
        } else {
            visible.map(Some)
        }
    }
}
