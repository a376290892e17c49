//! `RELATE` and `INSERT RELATION`, and what keeps an edge's ends as they are.

use std::sync::Arc;

use super::statement::refuse_mirror;
use super::writer::Writer;
use crate::catalog::Table;
use crate::catalog::graph::ENDS;
use crate::error::{Error, Result, bail};
use crate::execute::write_filter::{FoundBy, TargetRow};
use crate::plan::access::{AccessPath, ScanHints};
use crate::plan::order::Next;
use crate::plan::targets;
use crate::query::syntax::{Expr, TableType, Verb};
use crate::query::{KeyRanges, Scope};
use crate::value::{Object, RecordId, Value};

/// The records that an edge's `in` and `out` link to.
#[derive(Clone)]
pub struct Ends([RecordId; 2]);

impl Ends {
    /// Those of an edge, or of a row that is to become one.
    pub fn of(row: &Object) -> Result<Self> {
        let [from, to] = ENDS.map(|name| end(name, row.field(name)));
        Ok(Self([from?, to?]))
    }

    fn named(&self) -> impl Iterator<Item = (&'static str, &RecordId)> {
        ENDS.into_iter().zip(&self.0)
    }

    pub fn put_into(&self, row: &mut Object) {
        for (name, id) in self.named() {
            row.insert(name, id.clone());
        }
    }

    /// Puts them back after the fields' own clauses have run. An end that is gone was refused by its field's rule.
    /// So was a new edge's that `VALUE` has replaced, since the field's checks did not see what was asked for.
    pub fn restore(&self, row: &mut Object, is_new: bool) -> Result<()> {
        let is_refused = |(name, id): &(&str, &RecordId)| match row.field(name) {
            Value::Record(kept, _) if kept == *id => false,
            other => is_new || other.is_none(),
        };
        if let Some((name, _)) = self.named().find(is_refused) {
            bail!("The definition of the field `{name}` does not allow this edge");
        }
        self.put_into(row);
        Ok(())
    }
}

fn end(name: &str, value: &Value) -> Result<RecordId> {
    match value {
        Value::Record(id, _) if !matches!(id.key(), Value::Range(_)) && !value.holds_unknown() => Ok(id.unmarked()),
        other => bail!("An edge's `{name}` must be a record id, not {}", other.brief()),
    }
}

/// One side of `RELATE`, where a row stands for its id.
fn side(name: &str, expr: &Expr, outer: &Scope) -> Result<Vec<RecordId>> {
    let record = |value: &Value| match value {
        Value::Object(row) if row.id().is_some() => end(name, row.field("id")),
        other => end(name, other),
    };
    targets(std::slice::from_ref(expr), outer)?.iter().map(record).collect()
}

impl Writer<'_> {
    /// Makes an edge from each record of `from` to each of `to`. `edge` is its table or its id.
    pub fn relate(&mut self, from: &Expr, edge: &[Value], to: &Expr, outer: &Scope) -> Result<()> {
        let sources = side("in", from, outer)?;
        let targets = side("out", to, outer)?;
        let (name, id) = match edge {
            [Value::Table(name)] => (name, None),
            [Value::Record(id, _)] if !matches!(id.key(), Value::Range(_)) => (id.table(), Some(id.unmarked())),
            _ => bail!("RELATE takes one table or record id between its arrows. For a name, use type::table($name)"),
        };
        for source in &sources {
            for target in &targets {
                self.scope.budget().weigh(1024)?;
                // The first edge changes the table's indexes, so it is looked up each time.
                let Some(table) = self.table_to_add_to(name)? else {
                    return Ok(());
                };
                self.ends = Some(Ends([source.clone(), target.clone()]));
                self.relate_one(&table, id.as_ref())?;
            }
        }
        Ok(())
    }

    fn relate_one(&mut self, table: &Arc<Table>, id: Option<&RecordId>) -> Result<()> {
        refuse_mirror(table)?;
        self.check_table_type(table)?;
        let existing = match id {
            Some(id) => self.runner.stored(table, id)?,
            None => None,
        };
        match existing {
            Some(stored) => self.change_found(table, stored, FoundBy::Id, &Value::None),
            None => self.create(table, id, None),
        }
    }

    /// Refuses a statement that adds rows of another kind than the table takes.
    pub fn check_table_type(&self, table: &Table) -> Result<()> {
        let name = table.name();
        let adds_rows = !matches!(self.statement.verb, Verb::Update | Verb::Delete);
        match (&table.definition.table_type, &self.ends) {
            (TableType::Normal, Some(_)) => {
                bail!("Table '{name}' is of TYPE NORMAL, so it takes no edges. Define it with TYPE RELATION")
            }
            (TableType::Relation(_), None) if adds_rows => {
                bail!("Table '{name}' is a relation, so it takes only edges. Use RELATE or INSERT RELATION")
            }
            _ => Ok(()),
        }
    }

    /// The ends that a row must have once it is written, if it is an edge.
    pub fn ends_of(&self, table: &Table, existing: Option<&TargetRow>) -> Result<Option<Ends>> {
        let Some(existing) = existing else {
            return Ok(self.ends.clone());
        };
        let is_edge = self.runner.is_edge_row(table, &existing.stored)?;
        // Only what the caller can see is compared, so that no guess at the rest is confirmed.
        if let Some(asked) = self.ends.as_ref().filter(|_| !existing.is_hidden) {
            let id = existing.stored.field("id");
            if !is_edge {
                bail!("The record {id} exists, and is not an edge");
            }
            for (name, end) in asked.named() {
                if matches!(existing.visible.field(name), Value::Record(seen, _) if seen != end) {
                    bail!("The edge {id} has another `{name}`, and its ends cannot change. Delete it first");
                }
            }
        }
        is_edge.then(|| Ends::of(&existing.stored)).transpose()
    }

    /// Does what a write that is allowed needs besides its row, and gives the table to write that to.
    pub fn prepare_graph(
        &self,
        table: &Table,
        id: &RecordId,
        before: Option<&Object>,
        after: Option<&Object>,
    ) -> Result<Arc<Table>> {
        // The statement's own expressions may have made the table's first edge, and with it two indexes.
        let current = self.runner.table(table.name())?;
        if current.space != table.space {
            bail!("Table '{}' was removed while this statement wrote to it", table.name());
        }
        match (before, &self.ends) {
            (None, Some(ends)) => {
                self.require_ends(&current, ends)?;
                self.check_first_edge(&current)?;
                // A row of a `DROP` table may have left its mark on this id.
                self.runner.mark_plain_row(&current, id, None, &self.scope)?;
                return self.runner.holding_edges(current, &self.scope);
            }
            _ if !current.holds_edges() => {}
            (Some(before), _) if self.runner.is_edge_row(&current, before)? => {}
            _ => self.runner.mark_plain_row(&current, id, after, &self.scope)?,
        }
        Ok(current)
    }

    /// A table's first edge has all its rows indexed, and edges follow other rules than those rows. A right to add
    /// rows does not reach so far.
    fn check_first_edge(&self, table: &Arc<Table>) -> Result<()> {
        if table.holds_edges() || self.is_editor() {
            return Ok(());
        }
        let all_rows = AccessPath::new(table, &KeyRanges::everything(), ScanHints::default());
        if self.runner.scan(&all_rows, |_, _| Ok(Next::Stop))? {
            bail!(
                "Table '{}' is used for plain rows, so only a system user can add its first edge. Keep edges in a table of TYPE RELATION",
                table.name()
            );
        }
        Ok(())
    }

    /// `ENFORCED`
    fn require_ends(&self, table: &Table, ends: &Ends) -> Result<()> {
        if !matches!(&table.definition.table_type, TableType::Relation(relation) if relation.enforced) {
            return Ok(());
        }
        // An export lists its tables by name, so an edge may come before its ends.
        if self.runner.caller.importing {
            return Ok(());
        }
        for (_, id) in ends.named() {
            let stored = match self.runner.find_table(id.table())? {
                Some(table) => self.runner.stored(&table, id)?,
                None => None,
            };
            if stored.is_none() {
                return Err(Error::not_found("Record", &id.to_string()));
            }
        }
        Ok(())
    }
}
