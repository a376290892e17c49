//! Works out a generated column that PostgreSQL does not stream.

use std::time::Duration;

use super::bind::{Binder, Reader};
use super::error::unsupported;
use super::eval::Plain;
use super::plan::{Expr, ScanColumn, Tree};
use super::scalar::{Datum, Type};
use super::survey::stand_in;
use crate::budget::Budget;
use crate::catalog::postgres::{Oid, Schema};
use crate::error::Result;
use crate::value::{Limits, Object, Text};

const TIME_TO_COMPILE: Duration = Duration::from_secs(10);

pub struct Generated {
    /// Those of the row that it reads.
    columns: Vec<ScanColumn>,
    expr: Expr,
    data_type: Type,
    width: usize,
}

impl Generated {
    /// `column` is a place among the relation's. The columns that it reads must be followed.
    pub fn compile(schema: &Schema, relation: Oid, column: usize) -> Result<Self> {
        let budget = Budget::new(Limits::default(), TIME_TO_COMPILE, None);
        let mirrors = |name: &Text| stand_in(schema, name);
        let mut binder = Binder::new(schema, &mirrors, Reader::System, Text::default(), &budget);
        let (scan, expr, data_type) = binder.generated(relation, column)?;
        let read = expr.free();
        if expr.has_subquery() || expr.reads_clock() || read.iter().any(|column| scan.column(*column).is_none()) {
            return Err(unsupported("A generated column that reads more than its row"));
        }
        let mut columns = scan.columns;
        columns.retain(|own| read.contains(&own.column));
        Ok(Self {
            columns,
            expr,
            data_type,
            width: binder.width as usize,
        })
    }

    pub fn has_same_inputs(&self, old: &Object, new: &Object, budget: &Budget) -> bool {
        let input = |own: &ScanColumn, row: &Object| own.read(row, row, budget).ok();
        let is_same = |own: &ScanColumn| input(own, old).is_some_and(|old| Some(old) == input(own, new));
        self.columns.iter().all(is_same)
    }

    /// PostgreSQL's text for its value in a mirrored row, or `None` for NULL.
    pub fn text(&self, row: &Object, budget: &Budget) -> Result<Option<String>> {
        let mut frame = vec![Datum::Null; self.width];
        for own in &self.columns {
            frame[own.column.0 as usize] = own.read(row, row, budget)?;
        }
        match self.expr.eval(&mut frame, &Plain(budget))? {
            Datum::Null => Ok(None),
            datum => self.data_type.print(&datum).map(Some),
        }
    }
}
