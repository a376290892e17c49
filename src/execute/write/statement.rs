//! Runs a write statement: finds the table of each target or inserted row, and creates or changes rows there.

use super::relate::Ends;
use super::writer::Writer;
use crate::catalog::Table;
use crate::error::{Result, bail};
use crate::execute::Runner;
use crate::execute::select::only;
use crate::execute::write_filter::FoundBy;
use crate::plan::{Plan, targets};
use crate::query::syntax::{Rows, Select, Verb, Write};
use crate::query::{Scope, edit};
use crate::value::{Object, RecordId, Value};

impl Runner<'_> {
    pub(in crate::execute) fn run_write(&self, statement: &Write, outer: &Scope) -> Result<Value> {
        let transaction = self.transaction(outer)?;
        let targets = targets(&statement.targets, outer)?;
        let mut writer = Writer {
            runner: self,
            transaction,
            statement,
            scope: outer.inner(),
            input: Value::None,
            results: Vec::new(),
            held: 0,
            written: 0,
            ends: None,
            has_read_tables: false.into(),
        };
        if statement.explain {
            let select = Select {
                indexes: statement.indexes.clone(),
                ..Select::default()
            };
            let plan = Plan::finding(select, &targets, |name| writer.selection(self.table(name)?))?;
            return self.explain(&plan, &writer.scope);
        }
        if let Verb::Insert { rows, .. } = &statement.verb {
            let table = targets.first().filter(|table| !table.is_nullish());
            let scope = Scope {
                parent: outer.row,
                ..*outer
            };
            writer.insert(table, rows, &scope)?;
        } else if let Verb::Relate { from, to } = &statement.verb {
            writer.relate(from, &targets, to, outer)?;
        } else {
            for target in targets.iter() {
                writer.target(target)?;
            }
        }
        self.written.set(Some(self.written.get().unwrap_or(0) + writer.written));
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
        self.check_table_type(&table)?;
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

    fn insert(&mut self, target: Option<&Value>, rows: &Rows, scope: &Scope) -> Result<()> {
        let rows = match rows {
            Rows::Objects(objects) => self.runner.eval_data(objects, scope)?,
            Rows::Values(columns, rows) => {
                let mut objects = Vec::new();
                for values in rows {
                    let mut row = Value::from(Object::default());
                    for (path, value) in columns.iter().zip(values) {
                        row = edit::set(row, path, &scope.eval(value)?, scope)?;
                    }
                    objects.push(row);
                }
                objects.into()
            }
        };
        for row in rows.elements() {
            let name = match (target.map(Value::plain), row) {
                (Some(Value::Table(name) | Value::String(name)), Value::Object(_)) => name,
                (None, Value::Object(row)) if let Some(id) = row.id() => id.table(),
                (Some(Value::Table(_) | Value::String(_)), _) => bail!("INSERT takes objects, not {}", row.brief()),
                _ => bail!("INSERT needs INTO and a table, or rows whose id is a record id"),
            };
            let Some(table) = self.table_to_add_to(name)? else {
                continue;
            };
            refuse_mirror(&table)?;
            if self.runner.skips_imported_row(&table)? {
                continue;
            }
            if let (Verb::Insert { relation: true, .. }, Value::Object(edge)) = (&self.statement.verb, row) {
                self.ends = Some(Ends::of(edge)?);
            }
            self.check_table_type(&table)?;
            self.scope.budget().weigh(1024)?;
            self.create(&table, None, Some(row.clone()))?;
        }
        Ok(())
    }
}

pub fn refuse_mirror(table: &Table) -> Result<()> {
    if table.mirror.is_some() {
        bail!(
            "Table '{}' is a read-only mirror of PostgreSQL: write there instead",
            table.name()
        );
    }
    Ok(())
}
