//! A database at one commit, as the statements that make it again.

use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::Arc;

use super::Caller;
use super::info::without_secrets;
use crate::catalog::graph::looks_like_edge;
use crate::catalog::{Class, Table};
use crate::error::{Cause, Error, Result};
use crate::query::syntax::{Definition, Role};
use crate::store::{KeyRange, Rows, View};
use crate::value::{Object, Value, cbor, key};

/// About how long the text of one INSERT is.
const PIECE: usize = 256 << 10;

pub struct Export {
    view: View,
    /// Until it has been handed out.
    definitions: Option<String>,
    /// The tables whose rows are still to come, each with the keys that are left of it.
    tables: VecDeque<(Arc<Table>, KeyRange)>,
}

impl Export {
    pub fn of(view: View, caller: &Caller) -> Result<Self> {
        let place = &caller.place;
        let catalog = view.definitions().clone();
        if catalog.database(place).is_none() {
            return Err(Error::not_found("Database", &place.database));
        }
        let mut classes = vec![Class::Param, Class::Function, Class::Analyzer, Class::Table];
        // Only an Owner may define these, or see a password's hash.
        if caller.identity.has_role(Role::Owner, place) {
            classes.extend([Class::User, Class::Access]);
        }
        if catalog.has_held_in(place) {
            return Err(Error::new(Cause::Unavailable, Error::held()));
        }
        let mut text = String::from("OPTION IMPORT;\n\n");
        for class in classes {
            let entries = catalog.entries(place, class).filter(|(_, entry)| entry.is_whole());
            for (definition, _) in entries.flat_map(|(_, entry)| entry.definitions()) {
                let definition = match definition {
                    Definition::Index(index) if index.is_internal() => continue,
                    Definition::Access(_) => without_secrets(definition),
                    _ => definition,
                };
                _ = writeln!(text, "{definition};");
            }
        }
        // A view's rows follow from those of its sources, unless those are dropped.
        let has_own_rows = |table: &&Arc<Table>| {
            table.definition.view.is_none()
                || catalog
                    .upstream(place, table)
                    .iter()
                    .any(|source| source.definition.drop)
        };
        let with_rows = catalog.tables(place).filter(has_own_rows);
        Ok(Self {
            tables: with_rows
                .map(|table| (table.clone(), KeyRange::space(table.space)))
                .collect(),
            definitions: Some(text),
            view,
        })
    }

    /// The next part of the text, or `None` at its end. It reads from the disk.
    pub fn piece(&mut self) -> Result<Option<String>> {
        if let Some(definitions) = self.definitions.take() {
            return Ok(Some(definitions));
        }
        while let Some((table, keys)) = self.tables.front_mut() {
            let mut rows = String::new();
            let mut edges = String::new();
            for entry in self.view.scan(&keys.clone(), false) {
                let (row_key, bytes) = entry?;
                let row = cbor::load(&bytes)?;
                let list = if is_edge(&self.view, table, &row)? {
                    &mut edges
                } else {
                    &mut rows
                };
                let separator = if list.is_empty() { "" } else { "," };
                _ = write!(list, "{separator}\n{:#}", Value::from(row));
                keys.start = key::after(&row_key);
                if rows.len() + edges.len() >= PIECE {
                    break;
                }
            }
            let mut text = String::new();
            for (verb, list) in [("INSERT", rows), ("INSERT RELATION", edges)] {
                if !list.is_empty() {
                    _ = write!(text, "\n{verb} [{list}\n] RETURN NONE;\n");
                }
            }
            if !text.is_empty() {
                return Ok(Some(text));
            }
            self.tables.pop_front();
        }
        Ok(None)
    }
}

fn is_edge(view: &View, table: &Table, row: &Object) -> Result<bool> {
    if !table.holds_edges() || !looks_like_edge(row) {
        return Ok(false);
    }
    match (table.plain_rows, row.id()) {
        (Some(marks), Some(id)) => Ok(view.row(marks, id)?.is_none()),
        _ => Ok(true),
    }
}
