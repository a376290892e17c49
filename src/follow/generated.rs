//! Works out the generated columns that the stream lacks: virtual ones, and stored ones that are not published.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::column::Column;
use super::field::{self, Field};
use super::mapping::TableMapping;
use super::types::Mapper;
use crate::budget::Budget;
use crate::catalog::postgres::{Oid, Schema};
use crate::error::{Error, Result};
use crate::sql;
use crate::value::{Limits, Object};

/// For one value. PostgreSQL has computed it within a write, so it takes far less.
const TIMEOUT: Duration = Duration::from_secs(30);

/// The columns whose expression has failed on a row, by table and number. No value would be right for that row, so
/// the table is copied again without the column. They are tried again after a restart.
pub type Failures = Arc<Mutex<Vec<(Oid, i16)>>>;

/// Computes the columns of one table.
pub struct Generator {
    table: Oid,
    columns: Vec<Compiled>,
    failures: Failures,
}

struct Compiled {
    column: Column,
    is_stored: bool,
    expression: sql::Generated,
}

impl Generator {
    /// Leaves in `mapping.computed` only those that compile, and tells the schema of each.
    pub fn compile(mapping: &mut TableMapping, schema: &mut Schema, failures: &Failures) -> Self {
        let table = mapping.oid;
        let mut columns = Vec::new();
        let mut problems = BTreeMap::new();
        for mut computed in std::mem::take(&mut mapping.computed) {
            let number = computed.column.number;
            let Some(relation) = schema.relations.get(&table) else {
                continue;
            };
            let Some(place) = relation.place_of(number) else {
                continue;
            };
            let compiled = if failures.lock().contains(&(table, number)) {
                // The error may quote a value of a row that the reader may not see.
                Err("its expression failed on a row, as the log says".to_owned())
            } else {
                sql::Generated::compile(schema, table, place).map_err(|error| error.to_string())
            };
            match compiled {
                Ok(expression) => {
                    columns.push(Compiled {
                        column: computed.column.clone(),
                        is_stored: computed.is_stored,
                        expression,
                    });
                    computed.expression = relation.columns[place].generated.clone();
                    mapping.computed.push(computed);
                }
                Err(problem) => _ = problems.insert(computed.column.name, problem),
            }
        }
        mapping.uncomputed.extend(problems);
        for column in schema
            .relations
            .get_mut(&table)
            .into_iter()
            .flat_map(|relation| &mut relation.columns)
        {
            if let Some(compiled) = columns.iter().find(|compiled| compiled.column.number == column.number) {
                column.field = Some(compiled.column.field.clone());
            }
            column.uncomputed = mapping.uncomputed.get(column.name.as_str()).cloned();
        }
        Self {
            table,
            columns,
            failures: failures.clone(),
        }
    }

    /// For a row from the stream, which takes the place of `old`.
    pub fn with_all(&self, row: Object, old: Option<&Object>, limits: Limits) -> Result<Object> {
        let Some(old) = old.filter(|_| !self.columns.is_empty()) else {
            return self.with(row, limits, |_| true);
        };
        // PostgreSQL keeps a stored value until one of its inputs is written. That shows once a function in
        // the expression has been replaced.
        let budget = Budget::new(limits, TIMEOUT, None);
        let stays =
            |compiled: &&Compiled| compiled.is_stored && compiled.expression.has_same_inputs(old, &row, &budget);
        let staying = Vec::from_iter(self.columns.iter().filter(stays).map(|compiled| &compiled.column.field));
        let kept = Vec::from_iter(field::all_of(old).filter(|field| staying.contains(&&field.name)));
        let is_wanted = |compiled: &Compiled| kept.iter().all(|field| field.name != compiled.column.field);
        let row = self.with(row, limits, is_wanted)?;
        Ok(field::object(field::all_of(&row).chain(kept)))
    }

    /// For a row from a copy, which reads the stored ones.
    pub fn with_virtual(&self, row: Object, limits: Limits) -> Result<Object> {
        self.with(row, limits, |compiled| !compiled.is_stored)
    }

    fn with(&self, row: Object, limits: Limits, is_wanted: impl Fn(&Compiled) -> bool) -> Result<Object> {
        let wanted = self.columns.iter().filter(|compiled| is_wanted(compiled));
        let fields: Vec<Field> = wanted
            .map(|compiled| self.compute(compiled, &row, limits))
            .collect::<Result<_>>()?;
        if fields.is_empty() {
            return Ok(row);
        }
        Ok(field::object(field::all_of(&row).chain(fields)))
    }

    fn compute(&self, compiled: &Compiled, row: &Object, limits: Limits) -> Result<Field> {
        let column = &compiled.column;
        match compiled.expression.text(row, &Budget::new(limits, TIMEOUT, None)) {
            Ok(text) => Ok(column.read(text.as_deref(), &mut Mapper::new(limits))),
            Err(error) => {
                self.failures.lock().push((self.table, column.number));
                // `/ready` shows the session's error to anyone, so the details go only to the log.
                tracing::error!(row = %row.field("id"), column = column.name, %error, "cannot compute a generated column");
                Err(Error::invalid(format_args!(
                    "The generated column '{}' cannot be computed for a row, so its table is copied again without it",
                    column.name
                )))
            }
        }
    }
}
