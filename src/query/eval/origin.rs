//! Gives a value the mark of the mirrored column that it is read from. `value/origin.rs` says what the marks are.

use super::Scope;
use crate::error::Result;
use crate::query::is_change_param;
use crate::query::syntax::{Expr, Part};
use crate::value::postgres::{Collation, Type};
use crate::value::{Object, RecordId, Text, Value};

/// A value that has been read, but not yet marked. Most comparisons never need the mark.
pub(super) struct Read<'p> {
    pub value: Value,
    pub field: Option<RowField<'p>>,
}

/// A field of a table's row.
pub(super) struct RowField<'p> {
    pub table: Text,
    pub name: &'p Text,
    /// The path went on into an object there.
    pub is_entered: bool,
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
    pub(super) fn marked(&self, Read { value, field }: Read) -> Value {
        let takes_mark = !matches!(value, Value::Object(_) | Value::Typed(_));
        match field {
            Some(field) if takes_mark && let Some(columns) = self.source.columns(&field.table) => {
                columns.mark(field.name, field.is_entered, value)
            }
            _ => value,
        }
    }

    /// A mirror's row with each field marked, for when they are about to be parted from its id.
    pub fn marked_row(&self, row: Value) -> Value {
        let columns = table_of(&row).and_then(|table| self.source.columns(table));
        match (&row, columns) {
            (Value::Object(fields), Some(columns)) if columns.is_mirror() => {
                let marked = |(name, value): &(Text, Value)| (name.clone(), columns.mark(name, false, value.clone()));
                let marked = Value::from(fields.iter().map(marked).collect::<Object>());
                if row.is_of_identity() {
                    marked.of_identity()
                } else {
                    marked
                }
            }
            _ => row,
        }
    }

    /// The key of a link. That of a mirror's row is compared and ordered as its columns are.
    pub(crate) fn key_of(&self, id: &RecordId) -> Value {
        let Some(table) = self.source.columns(id.table()).filter(|table| table.is_mirror()) else {
            return id.key().clone();
        };
        let stored = table.stored_id(id);
        match id.origin() {
            Some(origin) => {
                let key = stored.key().in_key_columns(origin.key_order.as_ref());
                key.with_origin(Some(Collation::CODE_POINTS))
            }
            None => stored.key().in_key_columns(table.key_order(&["id".into()])),
        }
    }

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

    /// The same for a whole row of a mirror that a variable or a subquery holds, with any fields that were added to it.
    pub fn check_field(&self, row: &Value, name: &str) -> Result<()> {
        if let Value::Object(fields) = row
            && fields.get(name).is_none()
            && let Some(columns) = table_of(row).and_then(|table| self.source.columns(table))
            && columns.is_whole_row(fields)
        {
            return columns.check_column(name);
        }
        Ok(())
    }

    /// Checks the first name in `$post.stock` or `$posts[0].stock`. `rows` is the value of `start`.
    pub(super) fn check_access(&self, start: &Expr, rows: &Value, path: &[Part]) -> Result<()> {
        // These stand for the rows of several tables in turn, and a name need not be in all.
        if let Expr::Param(name) = start
            && (is_change_param(name) || matches!(name.as_str(), "this" | "self" | "parent"))
        {
            return Ok(());
        }
        let picks_rows = |part: &&Part| matches!(part, Part::Index(_) | Part::Last | Part::Where(_) | Part::All);
        let is_list = matches!(rows, Value::Array(_) | Value::Set(_));
        match (path.iter().find(|part| !is_list || !picks_rows(part)), rows.members()) {
            (Some(Part::Field(name)), [row, ..]) => self.check_field(row, name),
            _ => Ok(()),
        }
    }

    /// An id that a query has made, with its key in the type of the mirror's: `type::record('post', '1')` is `post:1`.
    pub(crate) fn with_mirrors_key(&self, value: Value) -> Value {
        if let Value::Record(id, _) = &value
            && !value.is_of_identity()
            && id.origin().is_none()
            && let Some(table) = self.source.columns(id.table()).filter(|table| table.is_mirror())
        {
            return table.matching_id(id).into();
        }
        value
    }

    /// The value of `expr` as rows are grouped by it.
    pub fn for_grouping(&self, expr: &Expr) -> Result<Value> {
        let value = self.eval(expr)?;
        // A NULL link gives NONE, and a NULL beyond it NULL. They are one group.
        if (value.is_mirrored_null() && value.is_none()) || value.is_undetermined() {
            return Ok(Value::Null.of_mirror());
        }
        Ok(self.standing_in(expr, value))
    }

    /// The value of `expr` as its least and greatest are found. Only a mirror's text has those.
    pub fn for_extremes(&self, expr: &Expr) -> Result<Value> {
        let mut value = self.eval(expr)?;
        if self.source.has_mirrors() {
            value = self.ordered_standing_in(expr, value)?;
        }
        if value.origin().is_none() || value.as_text().is_none() {
            return Ok(value);
        }
        Ok(Type::Text(Collation::CODE_POINTS).apply(&value.in_order()?))
    }

    /// The value of `expr` as rows are ordered by it.
    pub fn for_ordering(&self, expr: &Expr) -> Result<Value> {
        let value = self.eval(expr)?;
        if self.source.has_mirrors() {
            self.ordered_standing_in(expr, value)?.in_order()
        } else {
            Ok(value)
        }
    }
}
