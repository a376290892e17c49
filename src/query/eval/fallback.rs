//! Text that stands in for a mirrored column takes its type: `level ?? 'low'` is the label, also where it gave the text.
//!
//! Text that does not fit can be shown, as in `until ?? 'never'`, and is an error once it is ordered.

use super::column_of::Column;
use super::{Scope, to_kind};
use crate::error::{Error, Result};
use crate::query::Kind;
use crate::query::syntax::{Expr, Operator};
use crate::value::Value;
use crate::value::postgres::{Collation, Type};

impl Scope<'_> {
    /// The result of `expr`, which is `missing ?? fallback`.
    pub(super) fn fallback(&self, expr: &Expr, missing: &Value, fallback: Value) -> Value {
        let marks = missing.marks();
        let column = match &marks.column {
            Some(name) => self.source.columns(&name.table).map(|table| Column {
                table,
                path: vec![name.column.clone()],
                is_own_value: true,
            }),
            None if is_text(&fallback) && self.source.has_mirrors() => self.column_of(expr),
            None => None,
        };
        // A number stays as it was written, also for money, with which it compares as it is.
        let column = column.filter(|column| column.is_own_value && !fallback.is_number());
        match column.map(|column| fitted(&column, &fallback)) {
            Some(Ok(converted)) => converted,
            _ if marks.is_computed => fallback.with_origin(marks.collation.or(Some(Collation::CODE_POINTS))),
            _ => self.standing_in(expr, fallback).derived_from([missing]),
        }
    }

    /// The value of `expr` in the type of the column that it stands in for, if it fits.
    pub(super) fn standing_in(&self, expr: &Expr, value: Value) -> Value {
        if !matches!(value, Value::String(_)) || matches!(expr, Expr::Path(_)) || !self.source.has_mirrors() {
            return value;
        }
        let Some(column) = self.column_of(expr) else {
            return value;
        };
        if column.is_own_value
            && !matches!(column.table.kind_at(&column.path), Some(Kind::Record(_)))
            && let Ok(converted) = fitted(&column, &value)
        {
            return converted;
        }
        value.with_origin(column.table.type_at(&column.path).and_then(Type::collation))
    }

    /// The same for a value that is about to be ordered among the column's own, and so has to fit.
    pub(super) fn ordered_standing_in(&self, expr: &Expr, value: Value) -> Result<Value> {
        let is_stored = matches!(expr, Expr::Path(_)) && self.row_source.is_none();
        let may_stand_in = match value.plain() {
            _ if is_stored => false,
            Value::String(_) => value.marks().collation.is_none(),
            Value::Duration(_) => true,
            plain => plain.is_number(),
        };
        if may_stand_in && let Some(column) = self.column_of(expr).filter(|column| column.is_own_value) {
            return fitted(&column, &value);
        }
        Ok(self.standing_in(expr, value))
    }
}

fn is_text(value: &Value) -> bool {
    matches!(value.plain(), Value::String(_))
}

/// A value as the column would hold it, with its mark.
fn fitted(column: &Column, value: &Value) -> Result<Value> {
    let Column { table, path, .. } = column;
    let kind = table.kind_at(path).map(|kind| match kind {
        Kind::Array(element, _) => element.required(),
        _ => kind,
    });
    let converted = match (kind, table.type_at(path)) {
        (_, Some(Type::Interval)) if matches!(value, Value::Duration(_)) => Type::Interval.convert(value),
        (_, Some(money @ Type::Money(_))) if value.is_number() => money.convert(value),
        _ if !is_text(value) => Some(value.clone()),
        (_, Some(column_type)) if !column_type.is_only_order() => column_type.convert(value),
        (Some(Kind::Record(_) | Kind::Float), _) => table.conform(path, Operator::Equal, value.plain()).ok().flatten(),
        (Some(kind @ (Kind::Int | Kind::Decimal | Kind::Bool | Kind::Datetime | Kind::Uuid)), _) => {
            to_kind(kind, value.plain()).ok()
        }
        _ => Some(value.clone()),
    };
    // The text of a float is read as an exact number.
    let converted = converted.and_then(|converted| match kind {
        Some(kind @ Kind::Float) if is_text(value) => kind.coerce(converted).ok(),
        _ => Some(converted),
    });
    match converted {
        Some(converted) if converted.is_nullish() => Ok(converted),
        Some(converted) => Ok(table.mark(&path[0], path.len() > 1, converted)),
        None => Err(Error::invalid(format_args!(
            "{} cannot stand in for the mirrored column `{name}`, since it is no value of that type. Give one that is, or make both text: <string> {name}",
            value.brief(),
            name = path.join(".")
        ))),
    }
}
