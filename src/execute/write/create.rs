//! Creates a row or, for UPSERT and `ON DUPLICATE KEY UPDATE`, changes the one that is in its way.

use std::sync::Arc;

use super::conform::stated_id;
use super::writer::Writer;
use crate::catalog::{Table, top_field};
use crate::error::{Cause, Error, Result, bail};
use crate::execute::fields::restore_hidden;
use crate::execute::index;
use crate::execute::row_editor::RowEditor;
use crate::execute::views::refuse_view;
use crate::execute::write_filter::FoundBy;
use crate::query::Kind;
use crate::query::syntax::{Action, Data, Expr, Verb};
use crate::value::{Object, RecordId, Value};

impl Writer<'_> {
    /// Creates a row from `given`, which an INSERT has, or else from the statement's data.
    pub fn create(&mut self, table: &Arc<Table>, id: Option<&RecordId>, given: Option<Value>) -> Result<()> {
        refuse_view(table)?;
        self.input = Value::None;
        let is_insert = given.is_some();
        let mut row = match given {
            Some(row) => row.to_local(),
            None => self.row_from_data(table, id)?,
        };
        let id = match id {
            Some(id) => Some(id.clone()),
            None => self.choose_id(table, &mut row)?,
        };
        let (ignores, updates) = match &self.statement.verb {
            Verb::Insert { ignore, .. } => (*ignore, self.statement.data != Data::Empty),
            verb => (false, *verb == Verb::Upsert),
        };

        // The row that is in the way: the one with this id, or else one with the same unique values.
        let mut conflicting = None;
        let mut found_by = FoundBy::Id;
        if let Some(id) = &id {
            conflicting = self.runner.stored(table, id)?;
        }
        if let Value::Object(row) = &row
            && conflicting.is_none()
            && (ignores || (updates && id.is_none()))
        {
            let row = self.without_forbidden_fields(table, row)?;
            conflicting = index::conflicting_row(self.transaction, table, &row)?;
            found_by = FoundBy::Table;
        }
        let is_taken = match conflicting {
            Some(stored) if updates => {
                let input = if is_insert { &row } else { &Value::None };
                return self.change_found(table, stored, found_by, input);
            }
            Some(_) if ignores => return Ok(()),
            Some(_) => true,
            None => false,
        };

        let rule = self.visibility(table).fold_rule(Action::Create, &self.scope)?;
        if rule == Expr::Value(false.into()) {
            return Ok(());
        }
        // A generated key has 87 random bits of its own, so nothing is read to see that it is free.
        let id = id.unwrap_or_else(|| RecordId::generate(table.name().clone()));
        let row = self.conform(table, &id, None, row, None)?;
        if !is_taken {
            return self.write(table, &id, None, Some(row));
        }
        // Only a caller who could have created the row learns that its id is taken.
        if !self.allows(table, Action::Create, &row)? {
            return Ok(());
        }
        Err(Error::new(
            Cause::AlreadyExists("Record", id.to_string()),
            format_args!("Database record `{id}` already exists"),
        ))
    }

    fn row_from_data(&mut self, table: &Table, id: Option<&RecordId>) -> Result<Value> {
        let mut blank = Object::default();
        if let Some(id) = id {
            blank.insert("id", id.clone());
        }
        let mut editor = RowEditor::new(table, blank.into(), None);
        editor.apply(&self.statement.data, &self.scope)?;
        self.input = editor.take_input();
        let (row, _) = editor.finish();
        Ok(row)
    }

    /// The id that the row's `id` field, or else that field's definition, asks for.
    fn choose_id(&self, table: &Table, row: &mut Value) -> Result<Option<RecordId>> {
        // A row that is copied from another table keeps its key.
        if let Value::Object(fields) = row
            && let Value::Record(other, None) = fields.field("id")
            && other.table() != table.name()
        {
            let key = other.key().clone();
            fields.insert("id", key);
        }
        if let Some(id) = stated_id(table, row.field("id"))? {
            return Ok(Some(id));
        }
        let mut fields = table.fields.iter();
        let Some(field) = fields.find(|field| field.path.len() == 1 && top_field(field) == "id") else {
            return Ok(None);
        };
        if let Some(default) = &field.default {
            let key = self.scope.called().on(row).eval(default)?;
            stated_id(table, &key.to_local())
        } else if field.kind == Some(Kind::Uuid) {
            Ok(Some(RecordId::new(table.name().clone(), uuid::Uuid::now_v7())))
        } else {
            Ok(None)
        }
    }

    /// Leaves out the hidden fields that the caller may not set, so that a unique index confirms no guess at them.
    fn without_forbidden_fields(&self, table: &Table, row: &Object) -> Result<Object> {
        match restore_hidden(self.visibility(table), row.clone().into(), &Value::None, 1, &self.scope)? {
            Value::Object(row) => Ok(row),
            _ => bail!("A row must be an object"),
        }
    }
}
