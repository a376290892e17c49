//! `ON DELETE`: what happens to the rows that refer to a deleted record.

use super::writer::Writer;
use crate::catalog::{Table, top_field};
use crate::error::{Result, bail};
use crate::plan::access::{AccessPath, ScanHints};
use crate::plan::order::Next;
use crate::plan::steps::links_to;
use crate::query::syntax::{Assign, Command, Data, DefineField, Expr, OnDelete, Output, Verb, Write};
use crate::query::{KeyRanges, Kind, Scope};
use crate::value::{RecordId, Text, Value};

impl Writer<'_> {
    /// The record is gone already, so a circle of references ends where it began.
    pub fn apply_on_delete(&self, record: &RecordId) -> Result<()> {
        let acts = |table: &Table| table.references().any(|(_, action)| *action != OnDelete::Ignore);
        for table in self.tables_where(acts) {
            for (field, action) in table.references() {
                let may_refer = field.kind.as_ref().is_some_and(|kind| may_link(kind, record.table()));
                if *action == OnDelete::Ignore || !may_refer {
                    continue;
                }
                for referrer in self.referrers(&table, field, record)? {
                    self.act_on(&table, field, action, &referrer, record)?;
                }
            }
        }
        Ok(())
    }

    fn referrers(&self, table: &Table, field: &DefineField, record: &RecordId) -> Result<Vec<RecordId>> {
        let condition = links_to(table, &top_field(field).into(), Expr::Value(record.clone().into()));
        let path = AccessPath::new(table, &KeyRanges::of(&condition, &|_| true), ScanHints::default());
        let mut ids = Vec::new();
        self.runner.scan(&path, |row, _| {
            ids.extend(row.id().cloned());
            Ok(Next::Row)
        })?;
        Ok(ids)
    }

    fn act_on(
        &self,
        table: &Table,
        field: &DefineField,
        action: &OnDelete,
        referrer: &RecordId,
        record: &RecordId,
    ) -> Result<()> {
        // An earlier action may have changed or deleted the row.
        let Some(row) = self.runner.stored(table, referrer)? else {
            return Ok(());
        };
        let links = row.field(top_field(field));
        let deleted = Value::from(record.clone());
        if !links.members().contains(&deleted) {
            return Ok(());
        }
        let statement = match action {
            OnDelete::Ignore => return Ok(()),
            OnDelete::Reject if self.runner.caller.identity.is_system() => {
                bail!("{referrer} has ON DELETE REJECT, and still refers to {record}")
            }
            OnDelete::Reject => bail!("A row with ON DELETE REJECT still refers to {record}"),
            OnDelete::Cascade => &on_this(Verb::Delete, Data::Empty),
            OnDelete::Unset if *links == deleted => &on_this(Verb::Update, Data::Unset(vec![field.path.clone()])),
            OnDelete::Unset => {
                let without_it = (
                    field.path.clone(),
                    Assign::Subtract,
                    Expr::Value(vec![deleted.clone()].into()),
                );
                &on_this(Verb::Update, Data::Set(vec![without_it]))
            }
            OnDelete::Then(statement) => statement,
        };
        let this = Value::from(referrer.clone());
        let vars = [("reference", &deleted)];
        let run = |scope: &Scope| scope.called().with(&vars).on(&this).eval(statement).map(drop);
        let done = self
            .runner
            .without_rules(self.runner.current_trigger(), &self.scope, run);
        done.map_err(|error| {
            let clause = format_args!("ON DELETE of `{}` in table '{}'", top_field(field), table.name());
            self.runner.failure_of(clause, error)
        })
    }
}

/// A write to `$this`.
fn on_this(verb: Verb, data: Data) -> Expr {
    let write = Write {
        output: Some(Output::None),
        ..Write::new(verb, vec![Expr::Param("this".into())], data)
    };
    Expr::Command(Command::Write(write).into())
}

fn may_link(kind: &Kind, table: &Text) -> bool {
    match kind {
        Kind::Record(tables) => tables.is_empty() || tables.contains(table),
        Kind::Array(element, _) | Kind::Set(element, _) => may_link(element, table),
        Kind::Either(kinds) => kinds.iter().any(|kind| may_link(kind, table)),
        _ => false,
    }
}
