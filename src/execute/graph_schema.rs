//! What follows from defining a relation or a reference: the fields `in` and `out`, and the internal indexes.

use std::sync::Arc;

use super::Runner;
use crate::catalog::graph::{ENDS, looks_like_edge};
use crate::catalog::{Class, Entry, Space, Table, top_field};
use crate::error::{Result, bail};
use crate::object;
use crate::plan::access::{AccessPath, ScanHints};
use crate::plan::order::Next;
use crate::query::syntax::{DefineField, Definition, Part, PathText, TableType};
use crate::query::{KeyRanges, Kind, Scope};
use crate::store::{Rows, Transaction};
use crate::value::{Object, RecordId};

impl Runner<'_> {
    /// Completes an entry that `definition` has made or changed.
    pub(super) fn with_graph_parts(&self, entry: Entry, definition: &Definition, scope: &Scope) -> Result<Entry> {
        let Entry::Table(table) = entry else { return Ok(entry) };
        let mut table = Arc::unwrap_or_clone(table);
        match definition {
            Definition::Table(_) => define_ends(&mut table),
            Definition::Field(field) => {
                check_reference(field, &table)?;
                take_end_type(&mut table, field)?;
            }
            Definition::Index(index) if index.is_internal() || is_internal_name(&index.name) => {
                bail!("This name or comment is kept for the indexes of edges and references. Choose another")
            }
            _ => {}
        }
        let holds_edges = (table.holds_edges() || table.is_relation()) && table.definition.view.is_none();
        Ok(Entry::Table(
            self.with_internal_indexes(table, holds_edges, scope)?.into(),
        ))
    }

    /// Builds the internal indexes that a table lacks, and drops those that it no longer needs.
    pub(super) fn with_internal_indexes(&self, mut table: Table, holds_edges: bool, scope: &Scope) -> Result<Table> {
        if holds_edges && !table.holds_edges() {
            check_can_hold_edges(&table)?;
            self.mark_old_rows(&mut table, scope)?;
        }
        let needed = table.internal_indexes(holds_edges);
        table
            .indexes
            .retain(|index| !index.definition.is_internal() || needed.contains(&index.definition));
        for definition in needed {
            if !table.indexes.iter().any(|index| index.definition == definition) {
                table = self.with_built_index(table, definition, scope)?;
            }
        }
        table.analyzed()
    }

    /// The rows from before a table's first edge are no edges, whatever their fields.
    fn mark_old_rows(&self, table: &mut Table, scope: &Scope) -> Result<()> {
        let transaction = self.transaction(scope)?;
        let mut plain_rows = None;
        let all_rows = AccessPath::new(table, &KeyRanges::everything(), ScanHints::default());
        self.scan(&all_rows, |row, _| {
            if let Some(id) = row.id().filter(|_| looks_like_edge(&row)) {
                mark(transaction, *plain_rows.get_or_insert_with(Space::generate), id, true)?;
            }
            Ok(Next::Row)
        })?;
        table.plain_rows = plain_rows;
        Ok(())
    }

    /// The table as it must be to take an edge. Whoever may write the edge may make it so.
    pub(super) fn holding_edges(&self, table: Arc<Table>, scope: &Scope) -> Result<Arc<Table>> {
        if table.holds_edges() {
            return Ok(table);
        }
        let table = self.with_internal_indexes(Arc::unwrap_or_clone(table), true, scope)?;
        self.put_table(table, scope)
    }

    /// Keeps the marks of a table that holds edges in step with a write to a row that is no edge.
    pub(super) fn mark_plain_row(
        &self,
        table: &Table,
        id: &RecordId,
        after: Option<&Object>,
        scope: &Scope,
    ) -> Result<()> {
        let needs_mark = after.is_some_and(looks_like_edge);
        let space = match table.plain_rows {
            Some(space) => space,
            None if needs_mark => {
                let space = Space::generate();
                let mut mixed = table.clone();
                mixed.plain_rows = Some(space);
                self.put_table(mixed, scope)?;
                space
            }
            None => return Ok(()),
        };
        mark(self.transaction(scope)?, space, id, needs_mark)
    }

    fn put_table(&self, table: Table, scope: &Scope) -> Result<Arc<Table>> {
        let table = Arc::new(table);
        let address = self.caller.place.address(Class::Table, table.name());
        self.put_definition(&address, Some(&Entry::Table(table.clone())), scope)?;
        Ok(table)
    }
}

fn mark(transaction: &Transaction, space: Space, id: &RecordId, is_marked: bool) -> Result<()> {
    let before = transaction.row(space, id)?;
    if before.is_some() == is_marked {
        return Ok(());
    }
    let after = is_marked.then(|| object! { "id" => id.clone() });
    transaction.put_row(space, id.clone(), before, after)
}

fn is_internal_name(name: &str) -> bool {
    matches!(name, "->" | "<-") || name.starts_with("<~")
}

fn check_can_hold_edges(table: &Table) -> Result<()> {
    let name = table.name();
    if table.mirror.is_some() {
        bail!("The mirror '{name}' cannot hold edges. Follow its links, or relate its rows in a local table");
    }
    if let Some(end) = ENDS.iter().find(|end| table.is_computed(end)) {
        bail!("Table '{name}' cannot hold edges, since its field `{end}` is COMPUTED");
    }
    Ok(())
}

/// `TYPE RELATION IN a OUT b` defines `in` as `record<a>` and `out` as `record<b>`.
fn define_ends(table: &mut Table) {
    let TableType::Relation(relation) = &table.definition.table_type else {
        return;
    };
    for (end, tables) in ENDS.into_iter().zip([&relation.from, &relation.to]) {
        let path = vec![Part::Field(end.into())];
        let kind = Some(Kind::Record(tables.clone()));
        // A field that is there keeps its rules, or redefining the table would lift them.
        match table.fields.iter_mut().find(|field| field.path == path) {
            Some(field) => field.kind = kind,
            None => table.fields.push(DefineField {
                kind,
                ..DefineField::new(path, table.definition.name.clone())
            }),
        }
    }
}

/// The other way round: the type of `in` or `out` becomes a part of the relation's.
fn take_end_type(table: &mut Table, field: &DefineField) -> Result<()> {
    let TableType::Relation(relation) = &mut table.definition.table_type else {
        return Ok(());
    };
    let tables = match &field.path[..] {
        [Part::Field(name)] if name == "in" => &mut relation.from,
        [Part::Field(name)] if name == "out" => &mut relation.to,
        _ => return Ok(()),
    };
    match &field.kind {
        Some(Kind::Record(names)) => tables.clone_from(names),
        Some(other) => bail!(
            "The field `{}` of a relation is a record, not {other}",
            top_field(field)
        ),
        None => {}
    }
    Ok(())
}

fn check_reference(field: &DefineField, table: &Table) -> Result<()> {
    if field.reference.is_none() {
        return Ok(());
    }
    let kind = field.kind.as_ref().unwrap_or(&Kind::Any);
    if field.path.len() > 1 {
        bail!(
            "REFERENCE takes a field at the top of the row, not `{}`",
            PathText(&field.path)
        );
    }
    if field.computed.is_some() {
        bail!("A COMPUTED field takes no REFERENCE");
    }
    if !holds_only_records(kind, true) {
        bail!("REFERENCE needs a TYPE of records, such as record<t> or array<record<t>>, not {kind}");
    }
    if table.mirror.is_some() || table.definition.view.is_some() {
        bail!(
            "The field of a mirror or a view takes no REFERENCE. Use a subquery to find the rows that link to a record"
        );
    }
    Ok(())
}

fn holds_only_records(kind: &Kind, may_be_list: bool) -> bool {
    match kind {
        Kind::Record(_) => true,
        Kind::Array(element, _) | Kind::Set(element, _) => may_be_list && holds_only_records(element, false),
        Kind::Either(kinds) => kinds
            .iter()
            .all(|kind| *kind == Kind::None || holds_only_records(kind, may_be_list)),
        _ => false,
    }
}
