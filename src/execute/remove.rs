//! REMOVE. Only definitions are written: their rows go when retention retires their spaces.

use std::sync::Arc;

use super::{Runner, cursors};
use crate::catalog::{Address, Class, Entry, Place, Space, Table};
use crate::error::{Cause, Error, Result, bail};
use crate::query::Scope;
use crate::query::syntax::{Level, PathText, Removal};
use crate::store::{KeyRange, Rows};

impl Runner<'_> {
    pub(super) fn remove(&self, what: &Removal, if_exists: bool, scope: &Scope) -> Result<()> {
        match self.remove_existing(what, scope) {
            Err(error) if if_exists && matches!(error.cause(), Cause::NotFound(..)) => Ok(()),
            removed => removed,
        }
    }

    fn remove_existing(&self, what: &Removal, scope: &Scope) -> Result<()> {
        let transaction = self.transaction(scope)?;
        if let Removal::Cursor(name) = what {
            return cursors::remove(transaction, self.caller, name);
        }
        let address = self.address_of(what, scope)?;
        let Address { class, name, .. } = &address;
        let entry = self.entry(address.clone()).ok_or_else(|| not_found(what, &address))?;
        if *class == Class::Analyzer {
            self.check_analyzer_unused(name, scope)?;
        }
        let remains = match (what, entry) {
            (Removal::Field(..) | Removal::Index(..) | Removal::Event(..), Entry::Table(table)) => {
                let holds_edges = table.holds_edges();
                let table = without(Arc::unwrap_or_clone(table), what)?;
                Some(Entry::Table(
                    self.with_internal_indexes(table, holds_edges, scope)?.into(),
                ))
            }
            _ => None,
        };
        let inside = match class {
            Class::Namespace => Some(Place::new(name, "")),
            Class::Database => Some(Place::new(&address.place.namespace, name)),
            _ => None,
        };
        if let Some(inside) = inside {
            // Read as a range, so that a definition made meanwhile is a conflict and not an orphan.
            drop(transaction.scan(&KeyRange::space(Space::CATALOG), false));
            for child in transaction.catalog().within(&inside) {
                transaction.put_entry(&child, None)?;
            }
        }
        self.put_definition(&address, remains.as_ref(), scope)
    }

    /// The entry that holds a definition, once the caller's right to change it has been checked.
    pub(super) fn address_of(&self, what: &Removal, scope: &Scope) -> Result<Address> {
        let (level, class, name) = match what {
            Removal::Namespace(name) => (Level::Root, Class::Namespace, name),
            Removal::Database(name) => (Level::Namespace, Class::Database, name),
            Removal::Table(name) | Removal::Field(_, name) | Removal::Index(_, name) | Removal::Event(_, name) => {
                (Level::Database, Class::Table, name)
            }
            Removal::Function(name) => (Level::Database, Class::Function, name),
            Removal::Analyzer(name) => (Level::Database, Class::Analyzer, name),
            Removal::Param(name) => (Level::Database, Class::Param, name),
            Removal::User(name, level) => (*level, Class::User, name),
            Removal::Access(name, level) => (*level, Class::Access, name),
            Removal::Cursor(name) => bail!("The cursor '{name}' is not a definition"),
        };
        self.address(level, class, name, scope)
    }
}

fn not_found(what: &Removal, address: &Address) -> Error {
    match what {
        Removal::Event(name, _) => Error::not_found("Event", name),
        _ => address.not_found(),
    }
}

fn without(mut table: Table, part: &Removal) -> Result<Table> {
    let parts =
        |table: &Table| table.fields.len() + table.all_indexes().count() + table.builds.len() + table.events.len();
    let before = parts(&table);
    let missing = match part {
        Removal::Field(path, _) => {
            table.fields.retain(|field| field.path != *path);
            Error::not_found("Field", &PathText(path).to_string())
        }
        Removal::Index(name, _) => {
            table.remove_index(name);
            Error::not_found("Index", name)
        }
        Removal::Event(name, _) => {
            table.events.retain(|event| event.name != *name);
            Error::not_found("Event", name)
        }
        _ => return Ok(table),
    };
    if parts(&table) == before {
        Err(missing)
    } else {
        table.analyzed()
    }
}
