//! CREATE, INSERT, UPDATE, UPSERT and DELETE. Each comes down to [`Writer::write`], so every way to
//! write a row gives the same event.

use std::sync::Arc;

use super::fields::{SchemaEnforcer, restore_hidden};
use super::row_editor::{BlindWrites, RowEditor};
use super::select::only;
use super::write_filter::{FoundBy, TargetRow, WriteFilter};
use super::{Runner, index};
use crate::catalog::visibility::Visibility;
use crate::catalog::{Table, top_field};
use crate::error::{Cause, Error, Result, bail, unless_row_fails};
use crate::plan::access::ScanHints;
use crate::plan::order::Next;
use crate::plan::{Limit, Plan, Selection, Tables, id_ranges, targets};
use crate::query::projection::project;
use crate::query::syntax::{Action, Data, Expr, Output, Projection, Role, Rows, Select, Verb, Write};
use crate::query::{Kind, Scope, edit};
use crate::store::Transaction;
use crate::value::{Object, RecordId, Value, surrealdb_diff};

struct Writer<'a> {
    runner: &'a Runner<'a>,
    transaction: &'a Transaction,
    statement: &'a Write,
    scope: Scope<'a>,
    results: Vec<Value>,
    held: usize,
}

impl Runner<'_> {
    pub(super) fn run_write(&self, statement: &Write, outer: &Scope) -> Result<Value> {
        let transaction = self.transaction(outer)?;
        let targets = targets(&statement.targets, outer)?;
        let mut writer = Writer {
            runner: self,
            transaction,
            statement,
            scope: outer.inner(),
            results: Vec::new(),
            held: 0,
        };
        if statement.explain {
            let select = Select {
                indexes: statement.indexes.clone(),
                ..Select::default()
            };
            let plan = Plan::finding(select, &targets, |name| writer.selection(self.table(name)?))?;
            return self.explain(&plan, &writer.scope);
        }
        match &statement.verb {
            Verb::Insert { rows, .. } => writer.insert(
                targets.first().filter(|table| !table.is_nullish()),
                rows,
                &Scope {
                    parent: outer.row,
                    ..*outer
                },
            )?,
            _ => targets.iter().try_for_each(|target| writer.target(target))?,
        }
        if statement.only {
            only(writer.results)
        } else {
            Ok(writer.results.into())
        }
    }
}

impl Writer<'_> {
    fn target(&mut self, target: &Value) -> Result<()> {
        let (name, id) = match target {
            Value::Table(name) => (name, None),
            Value::Record(id, _) => (id.table(), Some(id)),
            Value::Object(row) if let Some(id) = row.id() => (id.table(), Some(id)),
            other => bail!("Cannot write to {}: expected a table or a record id", other.brief()),
        };
        if self.statement.verb != Verb::Create && target.holds_unknown() && matches!(target, Value::Record(..)) {
            return Ok(());
        }
        let id = id.map(RecordId::unmarked);
        let id = id.as_ref();
        let verb = &self.statement.verb;
        let table = if matches!(verb, Verb::Create | Verb::Upsert) {
            let Some(table) = self.table_to_add_to(name)? else {
                return Ok(());
            };
            table
        } else {
            self.runner.table(name)?
        };
        refuse_mirror(&table)?;
        let is_range = id.is_some_and(|id| matches!(id.key(), Value::Range(_)));
        match (verb, id) {
            (Verb::Create, _) if is_range => bail!("Cannot create a range of records: {target}"),
            (Verb::Create, _) => self.create(&table, id, None),
            (Verb::Upsert, Some(id)) if !is_range => match self.runner.stored(&table, id)? {
                Some(stored) => self.change_found(&table, stored, FoundBy::Id, &Value::None),
                None => self.create(&table, Some(id), None),
            },
            (Verb::Upsert, None) => {
                let matched = self.statement.filter.is_some() && self.change_matching(&table, None)?;
                if matched {
                    Ok(())
                } else {
                    self.create(&table, None, None)
                }
            }
            _ => self.change_matching(&table, id).map(drop),
        }
    }

    fn is_editor(&self) -> bool {
        self.runner
            .caller
            .identity
            .has_role(Role::Editor, &self.runner.caller.place)
    }

    /// To a caller who may not define it, a missing table is as closed as a new one would be.
    fn table_to_add_to(&self, name: &str) -> Result<Option<Arc<Table>>> {
        if self.is_editor() {
            self.runner.ensure_table(name, &self.scope).map(Some)
        } else {
            self.runner.find_table(name)
        }
    }

    /// A Viewer reads everything, but writes only what the rules allow.
    fn visibility<'t>(&self, table: &'t Table) -> Visibility<'t> {
        Visibility {
            filtered: !self.is_editor(),
            ..self.runner.visibility(table, &self.scope)
        }
    }

    /// What the statement does to a row that exists.
    fn action(&self) -> Action {
        if self.statement.verb == Verb::Delete {
            Action::Delete
        } else {
            Action::Update
        }
    }

    fn selection(&self, table: Arc<Table>) -> Result<Selection> {
        let rule = self.visibility(&table).fold_rule(self.action(), &self.scope)?;
        Selection::under(rule, table, self.statement.filter.as_ref(), &self.scope)
    }

    fn write_filter(&self, table: &Arc<Table>) -> Result<WriteFilter> {
        WriteFilter::new(self.runner, self.selection(table.clone())?, self.action(), &self.scope)
    }

    /// `ids` is one id or a range. Says whether any row matched.
    fn change_matching(&mut self, table: &Arc<Table>, ids: Option<&RecordId>) -> Result<bool> {
        let runner = self.runner;
        let write_filter = self.write_filter(table)?;
        let found = match ids.map(RecordId::key) {
            // A DELETE evaluates nothing on a hidden row, so nothing tells that it met one.
            Some(Value::Range(_)) if self.statement.verb != Verb::Delete => FoundBy::IdRange,
            Some(Value::Range(_)) | None => FoundBy::Table,
            Some(_) => FoundBy::Id,
        };
        let key_ranges = ids.map_or_else(
            || write_filter.selection.key_ranges(runner.visibility(table, &self.scope)),
            id_ranges,
        );
        let path = runner.access_path(
            table,
            &key_ranges,
            ScanHints {
                order: None,
                indexes: self.statement.indexes.as_deref(),
            },
            Limit::NONE,
        )?;
        let mut matched = false;
        runner.scan(&path, |stored, _| {
            if let Some(existing) = write_filter.admit(runner, stored, found, &self.scope)? {
                matched = true;
                self.change(table, existing, &Value::None)?;
            }
            Ok(Next::Row)
        })?;
        Ok(matched)
    }

    /// Changes a row that was found by its id or by a unique index, if the caller may.
    fn change_found(&mut self, table: &Arc<Table>, stored: Object, found: FoundBy, input: &Value) -> Result<()> {
        match self
            .write_filter(table)?
            .admit(self.runner, stored, found, &self.scope)?
        {
            Some(existing) => self.change(table, existing, input),
            None => Ok(()),
        }
    }

    /// `input` is the row that an INSERT would have made.
    fn change(&mut self, table: &Table, existing: TargetRow, input: &Value) -> Result<()> {
        let id = existing
            .stored
            .id()
            .cloned()
            .ok_or_else(|| Error::storage("A stored row has no id"))?;
        if self.statement.verb == Verb::Delete {
            return self.write(table, &id, Some(existing), None);
        }
        let vars = [("input", input)];
        let scope = self.scope.with(&vars[..usize::from(!input.is_none())]);
        let sees_part = existing.is_hidden || self.visibility(table).hides_fields();
        let mut row = RowEditor::new(
            table,
            existing.stored.clone().into(),
            sees_part.then(|| existing.visible.clone()),
        );
        row.apply(&self.statement.data, &scope.on(&existing.visible))?;
        let (row, blind_writes) = row.finish();
        let after = self.conform(table, &id, Some(&existing), row, blind_writes.as_ref())?;
        self.write(table, &id, Some(existing), Some(after))
    }

    /// Creates a row from `given` or, if there is none, from the statement's data.
    fn create(&mut self, table: &Arc<Table>, id: Option<&RecordId>, given: Option<Value>) -> Result<()> {
        let blank = Value::Object(id.map(|id| ("id".into(), id.clone().into())).into_iter().collect());
        let is_insert = given.is_some();
        let mut row = match given {
            Some(row) => row.unmarked(),
            None => {
                let mut row = RowEditor::new(table, blank, None);
                row.apply(&self.statement.data, &self.scope)?;
                row.finish().0
            }
        };
        // A row that is copied from another table keeps its key.
        if let (None, Value::Object(fields)) = (id, &mut row)
            && let Value::Record(other, None) = fields.field("id")
            && other.table() != table.name()
        {
            let key = other.key().clone();
            fields.insert("id", key);
        }
        let chosen = id
            .cloned()
            .map(Ok)
            .or_else(|| chosen_id(table, row.field("id")))
            .or_else(|| self.default_id(table, &row))
            .transpose()?;
        let mut found = chosen
            .as_ref()
            .map(|id| self.runner.stored(table, id))
            .transpose()?
            .flatten();
        let how_found = if found.is_some() { FoundBy::Id } else { FoundBy::Table };
        let (ignore, updates) = match &self.statement.verb {
            Verb::Insert { ignore, .. } => (*ignore, self.statement.data != Data::Empty),
            verb => (false, *verb == Verb::Upsert),
        };
        if let Value::Object(row) = &row
            && found.is_none()
            && (ignore || (updates && chosen.is_none()))
        {
            found = index::conflicting_row(self.transaction, table, &self.without_forbidden_fields(table, row)?)?;
        }
        match (found, chosen) {
            (Some(stored), _) if updates => {
                self.change_found(table, stored, how_found, if is_insert { &row } else { &Value::None })
            }
            (Some(_), _) if ignore => Ok(()),
            // Only a caller who could have created the row learns that its id is taken.
            _ if self.visibility(table).fold_rule(Action::Create, &self.scope)? == Expr::Value(false.into()) => Ok(()),
            (Some(_), Some(id))
                if !self.allows(
                    table,
                    Action::Create,
                    &self.conform(table, &id, None, row.clone(), None)?,
                )? =>
            {
                Ok(())
            }
            (Some(_), Some(id)) => Err(Error::new(
                Cause::AlreadyExists("Record", id.to_string()),
                format_args!("Database record `{id}` already exists"),
            )),
            // A generated key has 87 random bits of its own, so nothing is read to see that it is free.
            (_, id) => {
                let id = id.unwrap_or_else(|| RecordId::generate(table.name().clone()));
                let row = self.conform(table, &id, None, row, None)?;
                self.write(table, &id, None, Some(row))
            }
        }
    }

    /// Leaves out the hidden fields that the caller may not set, so that a unique index confirms no guess at them.
    fn without_forbidden_fields(&self, table: &Table, row: &Object) -> Result<Object> {
        match restore_hidden(self.visibility(table), row.clone().into(), &Value::None, 1, &self.scope)? {
            Value::Object(row) => Ok(row),
            _ => bail!("A row must be an object"),
        }
    }

    fn default_id(&self, table: &Table, row: &Value) -> Option<Result<RecordId>> {
        let field = table
            .fields
            .iter()
            .find(|field| field.path.len() == 1 && top_field(field) == "id")?;
        match &field.default {
            Some(default) => self
                .scope
                .called()
                .on(row)
                .eval(default)
                .map_or_else(|error| Some(Err(error)), |key| chosen_id(table, &key.unmarked())),
            None => {
                (field.kind == Some(Kind::Uuid)).then(|| Ok(RecordId::new(table.name().clone(), uuid::Uuid::now_v7())))
            }
        }
    }

    fn insert(&mut self, target: Option<&Value>, rows: &Rows, scope: &Scope) -> Result<()> {
        let rows = match rows {
            Rows::Objects(objects) => self.runner.eval_data(objects, scope)?,
            Rows::Values(columns, rows) => {
                let row = |values: &Vec<_>| {
                    columns
                        .iter()
                        .zip(values)
                        .try_fold(Object::default().into(), |row, (path, value)| {
                            edit::set(row, path, &scope.eval(value)?, scope)
                        })
                };
                rows.iter().map(row).collect::<Result<_>>()?
            }
        };
        for row in rows.elements() {
            let name = match (target, row) {
                (Some(Value::Table(name) | Value::String(name)), Value::Object(_)) => name,
                (None, Value::Object(row)) if let Some(id) = row.id() => id.table(),
                (Some(Value::Table(_) | Value::String(_)), _) => bail!("INSERT takes objects, not {}", row.brief()),
                _ => bail!("INSERT needs INTO and a table, or rows whose id is a record id"),
            };
            let Some(table) = self.table_to_add_to(name)? else {
                continue;
            };
            refuse_mirror(&table)?;
            self.scope.budget().weigh(1024)?;
            self.create(&table, None, Some(row.clone()))?;
        }
        Ok(())
    }

    /// Checks the caller's right to the new row, stores it and reports it. With no new row it deletes.
    fn write(
        &mut self,
        table: &Table,
        id: &RecordId,
        existing: Option<TargetRow>,
        after: Option<Object>,
    ) -> Result<()> {
        let action = if existing.is_some() {
            Action::Update
        } else {
            Action::Create
        };
        if let Some(after) = &after
            && !self.allows(table, action, after)?
        {
            return Ok(());
        }
        let is_hidden = existing.as_ref().is_some_and(|existing| existing.is_hidden);
        let (before, visible) = existing.map(|existing| (existing.stored, existing.visible)).unzip();
        // `1.0` over `1` is no change.
        if before.as_deref() != after.as_deref() {
            let stored = index::put_row(self.transaction, table, id, before, after.clone());
            stored.map_err(|error| if is_hidden { without_id(error, id) } else { error })?;
        }
        let whole_row = Output::Projected(Projection::default());
        match self
            .statement
            .output
            .as_ref()
            .unwrap_or(if after.is_none() { &Output::None } else { &whole_row })
        {
            Output::None => Ok(()),
            output => self.report(table, output, if is_hidden { None } else { visible }, after),
        }
    }

    fn allows(&self, table: &Table, action: Action, row: &Object) -> Result<bool> {
        self.passes(self.visibility(table), action, row)
    }

    fn passes(&self, visibility: Visibility, action: Action, row: &Object) -> Result<bool> {
        Ok(!visibility.filtered || visibility.allows(&visibility.fold_rule(action, &self.scope)?, row, &self.scope)?)
    }

    /// Fits a new row to the schema. `blind_writes` is given if the caller may not read all of the old one.
    fn conform(
        &self,
        table: &Table,
        id: &RecordId,
        existing: Option<&TargetRow>,
        row: Value,
        blind_writes: Option<&BlindWrites>,
    ) -> Result<Object> {
        let Value::Object(mut row) = row else {
            bail!("A row must be an object")
        };
        let is_hidden = existing.is_some_and(|existing| existing.is_hidden);
        let unnamed = |error| if is_hidden { without_id(error, id) } else { error };
        if chosen_id(table, row.field("id"))
            .transpose()?
            .is_some_and(|stated| stated != *id)
        {
            let stated = row.field("id").brief();
            return Err(unnamed(Error::invalid(format_args!(
                "Found {stated} for the `id` field, but the record is {id}"
            ))));
        }
        row.insert("id", id.clone());
        let before = Value::from(existing.map(|existing| existing.stored.clone()));
        if !self.is_editor() {
            refuse_regexes(table, &row, &before)?;
        }
        let data = &self.statement.data;
        let enforcer = SchemaEnforcer {
            visibility: self.visibility(table),
            id,
            before: &before,
            is_hidden,
            blind_writes,
            data,
            scope: &self.scope,
        };
        let row = if self.runner.caller.importing {
            edit::drop_none_fields(row.into())
        } else {
            enforcer.apply(row.into())?
        };
        self.scope.budget().limits.check(&row)?;
        match row {
            Value::Object(row) if row.id() == Some(id) => Ok(row),
            _ => Err(unnamed(Error::invalid(format_args!(
                "A field's definition cannot change the id of {id}"
            )))),
        }
    }

    fn may_select(&self, table: &Table, stored: &Object) -> Result<bool> {
        self.passes(
            self.runner.reading_visibility(table, &self.scope),
            Action::Select,
            stored,
        )
    }

    /// Adds to the result what the caller may see of this write.
    fn report(&mut self, table: &Table, output: &Output, before: Option<Value>, after: Option<Object>) -> Result<()> {
        let after = match after {
            Some(stored) if self.may_select(table, &stored)? => {
                match self
                    .runner
                    .reading_visibility(table, &self.scope)
                    .fields(&stored, &self.scope)
                {
                    Err(error) if self.visibility(table).filtered => {
                        return unless_row_fails::<()>(Err(error)).map(drop);
                    }
                    visible => visible?,
                }
            }
            None if before.is_some() => Value::None,
            _ => return Ok(()),
        };
        let before = before.unwrap_or_default();
        let result = match output {
            Output::None | Output::Null => Value::Null,
            Output::Before => before,
            Output::Projected(Projection::Diff) => surrealdb_diff(&before, &after),
            Output::Projected(projection) => project(
                projection,
                &self.scope.on(&after).with(&[("before", &before), ("after", &after)]),
            )?,
        };
        self.runner.hold(&mut self.held, result.weight())?;
        self.results.push(result);
        Ok(())
    }
}

/// The caller may have come to a hidden row without knowing its id.
fn without_id(error: Error, id: &RecordId) -> Error {
    // The id ends each such message. Looking for it elsewhere would tell whether the caller's own text held it.
    match error.message().strip_suffix(&id.to_string()) {
        Some(start) => Error::new(error.cause().clone(), format_args!("{start}a row that you may not see")),
        None => error,
    }
}

fn refuse_mirror(table: &Table) -> Result<()> {
    if table.mirror.is_some() {
        bail!(
            "Table '{}' is a read-only mirror of PostgreSQL: write there instead",
            table.name()
        );
    }
    Ok(())
}

/// Stored in `owner`, `/./` would equal every user's name in a rule.
fn refuse_regexes(table: &Table, row: &Object, before: &Value) -> Result<()> {
    for (name, _) in row
        .iter()
        .filter(|(name, value)| value.holds_regex() && value != before.field(name))
    {
        let mut kinds = table
            .fields
            .iter()
            .filter(|field| top_field(field) == name)
            .flat_map(|field| &field.kind);
        if !kinds.any(|kind| kind.to_string().contains("regex")) {
            bail!("A user can store a regular expression only in a field of TYPE regex, which `{name}` is not");
        }
    }
    Ok(())
}

/// The id that a row's `id` field asks for.
fn chosen_id(table: &Table, stated: &Value) -> Option<Result<RecordId>> {
    let key = match stated {
        Value::None => return None,
        Value::Record(id, _) if id.table() == table.name() => id.key().clone(),
        Value::Record(id, None) => {
            return Some(Err(Error::invalid(format_args!(
                "The id {id} is not of table '{}'",
                table.name()
            ))));
        }
        Value::Record(_, Some(text)) | Value::Datetime(_, Some(text)) => Value::String((**text).clone()),
        key => key.as_int().map_or_else(|| key.clone(), Value::Int),
    };
    Some(match key {
        Value::String(text) if text.is_empty() => Err(Error::invalid("An empty string cannot be a row's id")),
        Value::Range(_) => Err(Error::invalid("A range cannot be a row's id")),
        key => RecordId::checked(table.name().clone(), key),
    })
}
