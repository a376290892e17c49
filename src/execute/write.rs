//! CREATE, INSERT, UPDATE, UPSERT and DELETE. Each comes down to [`Writer::write`], so every way to
//! write a row gives the same event.

use std::sync::Arc;

use super::fields::{Fitting, restore_hidden};
use super::partial::Partial;
use super::plan::{Plan, Wishes};
use super::select::{id_cover, only, targets};
use super::{Next, Runner, Selection, index};
use crate::catalog::permit::{OnError, Sight};
use crate::catalog::{Table, top_field};
use crate::error::{Cause, Error, Result, bail, unless_row_fails};
use crate::query::projection::project;
use crate::query::syntax::{Action, Assign, Data, Expr, Output, Projection, Role, Rows, Verb, Write};
use crate::query::{Cover, Kind, Scope, edit};
use crate::store::Draft;
use crate::value::{Object, RecordId, Value, surrealdb_diff};

struct Writer<'a> {
    runner: &'a Runner<'a>,
    draft: &'a Draft,
    statement: &'a Write,
    scope: Scope<'a>,
    results: Vec<Value>,
    held: usize,
}

/// A stored row, and the part of it that the caller may see.
struct Existing {
    stored: Object,
    seen: Value,
}

impl Runner<'_> {
    pub(super) fn run_write(&self, statement: &Write, outer: &Scope) -> Result<Value> {
        let (draft, targets) = (self.draft(outer)?, targets(&statement.targets, outer)?);
        let mut writer = Writer { runner: self, draft, statement, scope: outer.inner(), results: Vec::new(), held: 0 };
        if statement.explain {
            return self.explain(
                &targets,
                |name| writer.selection(self.table(name)?),
                None,
                statement.indexes.as_deref(),
                &writer.scope,
            );
        }
        match &statement.verb {
            Verb::Insert { rows, .. } => writer.insert(
                targets.first().filter(|table| !table.is_nullish()),
                rows,
                &Scope { parent: outer.row, ..*outer },
            )?,
            _ => targets.iter().try_for_each(|target| writer.target(target))?,
        }
        if statement.only { only(writer.results) } else { Ok(writer.results.into()) }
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
        let verb = &self.statement.verb;
        let table = if matches!(verb, Verb::Create | Verb::Upsert) {
            let Some(table) = self.table_to_add_to(name)? else { return Ok(()) };
            table
        } else {
            self.runner.table(name)?
        };
        writable(&table)?;
        let is_range = id.is_some_and(|id| matches!(id.key(), Value::Range(_)));
        match (verb, id) {
            (Verb::Create, _) if is_range => bail!("Cannot create a range of records: {target}"),
            (Verb::Create, _) => self.create(&table, id, None),
            (Verb::Upsert, Some(id)) if !is_range => match self.runner.stored(&table, id)? {
                Some(stored) => self.change_found(&table, stored, &Value::None),
                None => self.create(&table, Some(id), None),
            },
            (Verb::Upsert, None) => {
                let matched = self.statement.filter.is_some() && self.change_matching(&table, None)?;
                if matched { Ok(()) } else { self.create(&table, None, None) }
            }
            _ => self.change_matching(&table, id.map(id_cover)).map(drop),
        }
    }

    fn is_editor(&self) -> bool {
        self.runner.caller.identity.has_role(Role::Editor, &self.runner.caller.place)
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
    fn sight<'t>(&self, table: &'t Table) -> Sight<'t> {
        Sight { filtered: !self.is_editor(), ..self.runner.sight(table, &self.scope) }
    }

    /// The rows that the caller may change. The rule comes first, so WHERE never runs on another's row.
    fn selection(&self, table: Arc<Table>) -> Result<Selection> {
        let action = if self.statement.verb == Verb::Delete { Action::Delete } else { Action::Update };
        let rule = self.sight(&table).fold_rule(action, &self.scope)?;
        Selection::under(rule.into(), table, self.statement.filter.as_ref(), &self.scope)
    }

    /// Says whether any row matched.
    fn change_matching(&mut self, table: &Arc<Table>, ids: Option<Cover>) -> Result<bool> {
        let (runner, selection, mut matched) = (self.runner, self.selection(table.clone())?, false);
        let cover = ids.unwrap_or_else(|| selection.cover(runner, &self.scope));
        let plan = Plan::new(table, &cover, Wishes { order: None, indexes: self.statement.indexes.as_deref() });
        runner.scan(&plan, |stored, _, _| {
            if let Some(seen) = selection.admit(runner, &stored, &self.scope)? {
                matched = true;
                self.change(table, Existing { stored, seen }, &Value::None)?;
            }
            Ok(Next::Row)
        })?;
        Ok(matched)
    }

    /// Changes a row that was found by its id or by a unique index, if the caller may.
    fn change_found(&mut self, table: &Arc<Table>, stored: Object, input: &Value) -> Result<()> {
        match self.selection(table.clone())?.admit(self.runner, &stored, &self.scope)? {
            Some(seen) => self.change(table, Existing { stored, seen }, input),
            None => Ok(()),
        }
    }

    /// `input` is the row that an INSERT would have made.
    fn change(&mut self, table: &Table, existing: Existing, input: &Value) -> Result<()> {
        let id = existing.stored.id().cloned().ok_or_else(|| Error::storage("A stored row has no id"))?;
        let vars = [("input", input)];
        let scope = self.scope.with(&vars[..usize::from(!input.is_none())]);
        let row = match self.statement.verb {
            Verb::Delete => None,
            _ => Some(self.edited(table, existing.stored.clone().into(), &scope.on(&existing.seen))?),
        };
        self.write(table, &id, Some(existing), row)
    }

    /// Creates a row from `given` or, if there is none, from the statement's data.
    fn create(&mut self, table: &Arc<Table>, id: Option<&RecordId>, given: Option<Value>) -> Result<()> {
        let blank = Value::Object(id.map(|id| ("id".into(), id.clone().into())).into_iter().collect());
        let is_insert = given.is_some();
        let mut row = given.map_or_else(|| self.edited(table, blank, &self.scope), Ok)?;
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
        let mut found = chosen.as_ref().map(|id| self.runner.stored(table, id)).transpose()?.flatten();
        let (ignore, updates) = match &self.statement.verb {
            Verb::Insert { ignore, .. } => (*ignore, self.statement.data != Data::Empty),
            verb => (false, *verb == Verb::Upsert),
        };
        if let Value::Object(row) = &row
            && found.is_none()
            && (ignore || (updates && chosen.is_none()))
        {
            found = index::clashing(self.draft, table, &self.without_closed(table, row)?)?;
        }
        match (found, chosen) {
            (Some(stored), _) if updates => {
                self.change_found(table, stored, if is_insert { &row } else { &Value::None })
            }
            (Some(_), _) if ignore => Ok(()),
            // Only a caller who could have created the row learns that its id is taken.
            _ if self.sight(table).fold_rule(Action::Create, &self.scope)? == Expr::Value(false.into()) => Ok(()),
            (Some(_), Some(id))
                if !self.allows(table, Action::Create, &self.fitted(table, &id, None, row.clone())?)? =>
            {
                Ok(())
            }
            (Some(_), Some(id)) => Err(Error::new(
                Cause::AlreadyExists("Record", id.to_string()),
                format_args!("Database record `{id}` already exists"),
            )),
            // A generated key has 87 random bits of its own, so nothing is read to see that it is free.
            (_, id) => {
                self.write(table, &id.unwrap_or_else(|| RecordId::generate(table.name().clone())), None, Some(row))
            }
        }
    }

    /// Leaves out the hidden fields that the caller may not set, so that a unique index confirms no guess at them.
    fn without_closed(&self, table: &Table, row: &Object) -> Result<Object> {
        match restore_hidden(self.sight(table), row.clone().into(), &Value::None, 1, &self.scope)? {
            Value::Object(row) => Ok(row),
            _ => bail!("A row must be an object"),
        }
    }

    fn default_id(&self, table: &Table, row: &Value) -> Option<Result<RecordId>> {
        let field = table.fields.iter().find(|field| field.path.len() == 1 && top_field(field) == "id")?;
        match &field.default {
            Some(default) => self
                .scope
                .sealed()
                .on(row)
                .eval(default)
                .map_or_else(|error| Some(Err(error)), |key| chosen_id(table, &key)),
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
                    columns.iter().zip(values).try_fold(Object::default().into(), |row, (path, value)| {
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
            let Some(table) = self.table_to_add_to(name)? else { continue };
            writable(&table)?;
            self.scope.budget().weigh(1024)?;
            self.create(&table, None, Some(row.clone()))?;
        }
        Ok(())
    }

    /// Applies SET, MERGE and the like. Their expressions see the scope's row, which has no hidden field.
    fn edited(&self, table: &Table, row: Value, scope: &Scope) -> Result<Value> {
        let object = |expr| match scope.eval(expr)? {
            value @ Value::Object(_) => Ok(value),
            other => {
                Err(Error::invalid(format_args!("CONTENT, MERGE and REPLACE take an object, not {}", other.brief())))
            }
        };
        let limits = scope.budget().limits;
        let seen = (self.sight(table).hides_fields() && !scope.row.is_none()).then(|| scope.row.clone());
        let mut row = Partial { table, stored: row, seen, limits };
        match &self.statement.data {
            Data::Empty => {}
            Data::Set(assignments) => assignments.iter().try_for_each(|(path, how, value)| {
                let value = scope.eval(value)?;
                row.change(path, *how != Assign::Set, |row| edit::assign(row, path, *how, &value, scope))
            })?,
            Data::Unset(paths) => {
                paths.iter().try_for_each(|path| row.change(path, false, |row| edit::remove(row, path, scope)))?
            }
            Data::Content(value) | Data::Replace(value) => return object(value),
            Data::Merge(value) => return Ok(edit::merge(row.stored, &object(value)?)),
            Data::Patch(operations) => {
                row.change(&[], true, |row| edit::patch(row, &scope.eval(operations)?, scope))?
            }
        }
        Ok(row.stored)
    }

    /// Fits the new row to the schema, checks the caller's right to it, stores it and reports it.
    fn write(&mut self, table: &Table, id: &RecordId, existing: Option<Existing>, row: Option<Value>) -> Result<()> {
        let (before, seen) = existing.map(|Existing { stored, seen }| (stored, seen)).unzip();
        let after = row.map(|row| self.fitted(table, id, before.as_ref(), row)).transpose()?;
        let action = if before.is_some() { Action::Update } else { Action::Create };
        if let Some(after) = &after
            && !self.allows(table, action, after)?
        {
            return Ok(());
        }
        let whole_row = Output::Projected(Projection::default());
        let output = self.statement.output.as_ref().unwrap_or(if after.is_none() { &Output::None } else { &whole_row });
        let shows_before = *output != Output::None && (after.is_none() || *output != whole_row);
        let seen = match &before {
            Some(stored) if shows_before && self.may_select(table, stored)? => seen,
            _ => None,
        };
        // `1.0` over `1` is no change.
        if before.as_deref() != after.as_deref() {
            index::put_row(self.draft, table, id, before, after.clone())?;
        }
        if *output == Output::None { Ok(()) } else { self.report(table, output, seen, after) }
    }

    fn allows(&self, table: &Table, action: Action, row: &Object) -> Result<bool> {
        self.passes(self.sight(table), action, row)
    }

    fn passes(&self, sight: Sight, action: Action, row: &Object) -> Result<bool> {
        Ok(!sight.filtered || sight.allows(&sight.fold_rule(action, &self.scope)?, row, &self.scope)?)
    }

    fn fitted(&self, table: &Table, id: &RecordId, before: Option<&Object>, row: Value) -> Result<Object> {
        let Value::Object(mut row) = row else { bail!("A row must be an object") };
        if chosen_id(table, row.field("id")).transpose()?.is_some_and(|stated| stated != *id) {
            bail!("Found {} for the `id` field, but the record is {id}", row.field("id").brief());
        }
        row.insert("id", id.clone());
        let (before, data) = (Value::from(before.cloned()), &self.statement.data);
        if !self.is_editor() {
            refuse_regexes(table, &row, &before)?;
        }
        let fitting = Fitting { sight: self.sight(table), id, before: &before, data, scope: &self.scope };
        let row = if self.runner.caller.importing {
            edit::drop_none_fields(row.into())
        } else {
            fitting.apply(row.into())?
        };
        self.scope.budget().limits.check(&row)?;
        match row {
            Value::Object(row) if row.id() == Some(id) => Ok(row),
            _ => bail!("A field's definition cannot change the id of {id}"),
        }
    }

    /// A select rule that fails hides the row, and does not fail the write.
    fn reading_sight<'t>(&self, table: &'t Table) -> Sight<'t> {
        Sight { on_error: OnError::Deny, ..self.runner.sight(table, &self.scope) }
    }

    fn may_select(&self, table: &Table, stored: &Object) -> Result<bool> {
        self.passes(self.reading_sight(table), Action::Select, stored)
    }

    /// Adds to the result what the caller may see of this write.
    fn report(&mut self, table: &Table, output: &Output, before: Option<Value>, after: Option<Object>) -> Result<()> {
        let after = match after {
            Some(stored) if self.may_select(table, &stored)? => {
                match self.reading_sight(table).fields(&stored, &self.scope) {
                    Err(error) if self.sight(table).filtered => return unless_row_fails::<()>(Err(error)).map(drop),
                    seen => seen?,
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
            Output::Projected(projection) => {
                project(projection, &self.scope.on(&after).with(&[("before", &before), ("after", &after)]))?
            }
        };
        self.runner.hold(&mut self.held, result.weight())?;
        self.results.push(result);
        Ok(())
    }
}

fn writable(table: &Table) -> Result<()> {
    if table.mirror.is_some() {
        bail!("Table '{}' is a read-only mirror of PostgreSQL: write there instead", table.name());
    }
    Ok(())
}

/// Stored in `owner`, `/./` would equal every user's name in a rule.
fn refuse_regexes(table: &Table, row: &Object, before: &Value) -> Result<()> {
    for (name, _) in row.iter().filter(|(name, value)| value.holds_regex() && value != before.field(name)) {
        let mut kinds = table.fields.iter().filter(|field| top_field(field) == name).flat_map(|field| &field.kind);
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
            return Some(Err(Error::invalid(format_args!("The id {id} is not of table '{}'", table.name()))));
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
