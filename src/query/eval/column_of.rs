//! Finds the mirrored column that a value was read from.
//!
//! A uuid or a string does not say that it is a mirror's, or by which collation it sorts. The expression
//! that gave it does: `owner.name` starts at a row, whose id names its table.

use std::sync::Arc;

use super::Scope;
use crate::error::Result;
use crate::query::columns::{ColumnTypes, follow_links};
use crate::query::syntax::{Expr, Nesting, Operator, Part, Projection};
use crate::value::postgres::{Collation, Type};
use crate::value::{Text, Value};

/// What the params of a group's result stand for.
pub trait GroupSlots {
    /// The table whose rows were grouped.
    fn table(&self) -> Option<&Text>;
    /// The expression on those rows that a param has the value of.
    fn expr_of(&self, name: &str) -> Option<&Expr>;
}

pub struct Origin {
    pub table: Arc<dyn ColumnTypes>,
    pub path: Vec<Text>,
    /// The value is the column's own, or stands in for it. Otherwise it was worked out from it, and has only its collation.
    pub is_column: bool,
}

impl Origin {
    /// The type by which the value is compared, unless that is its plain one.
    pub fn column_type(&self) -> Option<Type> {
        let column_type = self.table.type_at(&self.path)?;
        if self.is_column {
            return Some(column_type.clone());
        }
        column_type.collation().map(Type::Text)
    }
}

/// The table of a link, or of a row.
pub fn table_of(value: &Value) -> Option<&Text> {
    match value {
        Value::Record(id, _) => Some(id.table()),
        Value::Object(row) => row.id().map(|id| id.table()),
        _ => None,
    }
}

impl Scope<'_> {
    /// A NONE or NULL that was read from a row of this table.
    pub fn missing_in(&self, table: Option<&Text>, value: Value) -> Value {
        let columns = table.and_then(|table| self.source.columns(table));
        if columns.is_some_and(|columns| columns.is_mirror()) {
            value.of_mirror()
        } else {
            value
        }
    }

    /// What a subquery gave, or a part of that. If it found no row of a mirror, that is SQL's NULL.
    pub(super) fn of_subquery(&self, source: &Expr, value: Value) -> Value {
        match source {
            Expr::Select(select) if value.is_nullish() => self.missing_in(select.table(), value),
            _ => value,
        }
    }

    /// Fails if the table is a mirror without this column. Otherwise `!banned` would be true of every row once the
    /// column is renamed or revoked.
    pub(super) fn check_column(&self, table: Option<&Text>, name: &str) -> Result<()> {
        let columns = table.and_then(|table| self.source.columns(table));
        columns.map_or(Ok(()), |columns| columns.check_column(name))
    }

    /// The first mirrored column that an expression reads.
    pub(super) fn origin(&self, expr: &Expr) -> Option<Origin> {
        self.origin_on(table_of(self.row), expr)
    }

    fn origin_on(&self, table: Option<&Text>, expr: &Expr) -> Option<Origin> {
        match expr {
            Expr::Value(_) => None,
            Expr::Path(path) => self.origin_at(table?, path),
            Expr::Param(name) => {
                let slots = self.group_slots?;
                self.origin_on(slots.table(), slots.expr_of(name)?)
            }
            Expr::Access(start, path) if let Expr::Param(name) = &**start => self.origin_in_param(name, path),
            Expr::Access(start, path) if let Expr::Value(value) = &**start => self.origin_at(table_of(value)?, path),
            Expr::Select(select) => match &select.projection {
                Projection::Value(field) => self.origin_on(select.table(), &field.expr),
                _ => None,
            },
            Expr::If(branches, otherwise) => {
                let mut bodies = branches.iter().map(|(_, body)| body).chain(otherwise.as_deref());
                bodies.find_map(|body| self.origin_on(table, body))
            }
            _ => {
                let mut first = None;
                expr.for_each_child(&mut |child, nesting| {
                    if first.is_none() && (nesting == Nesting::Same || matches!(child, Expr::Select(_))) {
                        first = self.origin_on(table, child);
                    }
                });
                first.map(|origin| Origin {
                    is_column: origin.is_column && passes_value_on(expr),
                    ..origin
                })
            }
        }
    }

    fn origin_in_param(&self, name: &str, path: &[Part]) -> Option<Origin> {
        if let Some(slots) = self.group_slots
            && let Some(Expr::Path(key)) = slots.expr_of(name)
        {
            return self.origin_at(slots.table()?, &[key, path].concat());
        }
        self.origin_at(table_of(&self.param(name).ok()?)?, path)
    }

    fn origin_at(&self, table: &str, path: &[Part]) -> Option<Origin> {
        let mut names = Vec::new();
        for part in path {
            match part {
                Part::Field(name) => names.push(name.clone()),
                Part::Method(..) | Part::Pick(_) => break,
                _ => {}
            }
        }
        let start = self.source.columns(table).filter(|_| !names.is_empty())?;
        let (linked, column) = follow_links(self.source, &*start, &names, |_, _| {});
        let table = linked.unwrap_or(start);
        let is_column = !path.iter().any(|part| matches!(part, Part::Method(..) | Part::Pick(_)));
        if let Some(expr) = table.computed_as(&column[0]) {
            // A computed field may read itself in another row, so the depth is bounded.
            let origin = self
                .budget()
                .descend(|| Result::<_>::Ok(self.origin_on(Some(table.table_name()), expr)))
                .ok()??;
            return Some(Origin {
                is_column: is_column && origin.is_column && column.len() == 1,
                ..origin
            });
        }
        table.is_mirror().then(|| Origin {
            table,
            path: column.to_vec(),
            is_column,
        })
    }

    /// The value of `expr` as rows are grouped by it: `level ?? 'low'` is the label, also where it gave the text.
    pub fn for_grouping(&self, expr: &Expr, value: Value) -> Value {
        // A NULL link gives NONE, and a NULL beyond it NULL. They are one group.
        if value.is_mirrored_null() {
            return Value::Null.of_mirror();
        }
        if !matches!(value, Value::String(_)) || matches!(expr, Expr::Path(_)) {
            return value;
        }
        match self.origin(expr).and_then(|origin| origin.column_type()) {
            Some(column_type) if !column_type.is_only_order() => column_type.apply(&value),
            _ => value,
        }
    }

    /// The value of `expr` as its least and greatest are found. Only a mirror's text has those.
    pub fn for_extremes(&self, expr: &Expr, value: Value) -> Result<Value> {
        if !matches!(value, Value::String(_)) || self.origin(expr).is_none() {
            return Ok(value);
        }
        Ok(Type::Text(Collation::CODE_POINTS).apply(&self.for_ordering(expr, value)?))
    }

    /// The value of `expr` as rows are ordered by it: text is in its column's collation.
    pub fn for_ordering(&self, expr: &Expr, value: Value) -> Result<Value> {
        let column_type = match &value {
            Value::Typed(typed) => Some(typed.column_type.clone()),
            Value::String(_) | Value::Array(_) => self.origin(expr).and_then(|origin| origin.column_type()),
            _ => None,
        };
        let Some(column_type) = column_type else {
            return Ok(value);
        };
        column_type.check_order()?;
        Ok(column_type.apply(&value))
    }
}

/// Whether an expression gives one of its operands as it is, as `a ?? b` does.
fn passes_value_on(expr: &Expr) -> bool {
    match expr {
        Expr::Binary(operator, _) => matches!(operator, Operator::IfNullish | Operator::IfFalsy),
        Expr::Access(_, path) => path
            .iter()
            .all(|part| matches!(part, Part::Index(_) | Part::Last | Part::Where(_))),
        Expr::Or(_) | Expr::Block(_) | Expr::Coerce(_) | Expr::Array(_) => true,
        _ => false,
    }
}
