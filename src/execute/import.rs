//! Values as a SurrealDB export writes them.

use super::Runner;
use crate::error::Result;
use crate::query::Scope;
use crate::query::syntax::{Expr, Part};
use crate::value::Value;

impl Runner<'_> {
    /// The rows of an INSERT, or a param's value. An export writes a table value as a bare name, which
    /// anywhere else is a field of the current row, and so would be lost.
    pub(super) fn eval_data(&self, data: &Expr, scope: &Scope) -> Result<Value> {
        if self.caller.importing && scope.row.is_none() {
            scope.eval(&with_tables(data))
        } else {
            scope.eval(data)
        }
    }
}

fn with_tables(data: &Expr) -> Expr {
    match data {
        Expr::Path(path) if let [Part::Field(name)] = &path[..] => Expr::Value(Value::Table(name.clone())),
        Expr::Array(items) => Expr::Array(items.iter().map(with_tables).collect()),
        Expr::Object(fields) => Expr::Object(
            fields
                .iter()
                .map(|(name, value)| (name.clone(), with_tables(value)))
                .collect(),
        ),
        Expr::Record(table, key) => Expr::Record(table.clone(), with_tables(key).into()),
        Expr::Range(ends) => Expr::Range((ends.0.as_ref().map(with_tables), ends.1.as_ref().map(with_tables)).into()),
        other => other.clone(),
    }
}
