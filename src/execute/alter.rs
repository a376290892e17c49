//! ALTER and REBUILD. Each defines again what is there, so it passes the same checks as DEFINE.

use std::sync::Arc;

use super::Runner;
use crate::catalog::{Address, Entry, Index};
use crate::error::{Cause, Error, Result};
use crate::query::Scope;
use crate::query::syntax::{Alter, Definition, OnConflict, PathText, Removal};
use crate::value::Text;

impl Runner<'_> {
    pub(super) fn alter(&self, alter: &Alter, scope: &Scope) -> Result<()> {
        let address = self.address_of(&alter.what, scope)?;
        let Some(mut definition) = self.existing(&alter.what, &address, alter.if_exists)? else {
            return Ok(());
        };
        // The follower replaces the fields that have its comment, and their new rules would go with them.
        if let Definition::Field(field) = &mut definition {
            field.comment.take_if(|comment| comment == Index::AUTOMATIC);
        }
        for clause in &alter.clauses {
            clause.clone().apply(&mut definition);
        }
        match (definition, self.entry(address.clone())) {
            // Only its comment can differ, so its entries stay.
            (Definition::Index(altered), Some(Entry::Table(table))) => {
                let mut table = Arc::unwrap_or_clone(table);
                for index in table.indexes.iter_mut().chain(&mut table.counts) {
                    if index.definition.name == altered.name {
                        index.definition = altered.clone();
                    }
                }
                self.put_definition(&address, Some(&Entry::Table(table.into())), scope)
            }
            (definition, _) => self.define(OnConflict::Overwrite, &definition, scope),
        }
    }

    pub(super) fn rebuild(
        &self,
        index: &Text,
        table: &Text,
        if_exists: bool,
        concurrently: bool,
        scope: &Scope,
    ) -> Result<()> {
        let what = Removal::Index(index.clone(), table.clone());
        match self.existing(&what, &self.address_of(&what, scope)?, if_exists)? {
            Some(Definition::Index(mut index)) => {
                index.concurrently = concurrently;
                self.define_as_stated(OnConflict::Overwrite, &Definition::Index(index), scope)
            }
            _ => Ok(()),
        }
    }

    /// With `if_exists`, a missing definition is `None` and no error.
    fn existing(&self, what: &Removal, address: &Address, if_exists: bool) -> Result<Option<Definition>> {
        let found = self
            .entry(address.clone())
            .filter(Entry::is_whole)
            .ok_or_else(|| address.not_found());
        match found.and_then(|entry| part_of(&entry, what)) {
            Err(error) if if_exists && matches!(error.cause(), Cause::NotFound(..)) => Ok(None),
            found => found.map(Some),
        }
    }
}

fn part_of(entry: &Entry, what: &Removal) -> Result<Definition> {
    match (entry, what) {
        (Entry::Table(table), Removal::Field(path, _)) => {
            let field = table.fields.iter().find(|field| field.path == *path).cloned();
            let missing = || Error::not_found("Field", &PathText(path).to_string());
            field.map(Definition::Field).ok_or_else(missing)
        }
        (Entry::Table(table), Removal::Index(name, _)) => {
            let index = table.index(name).map(|index| index.definition.clone());
            index
                .map(Definition::Index)
                .ok_or_else(|| Error::not_found("Index", name))
        }
        (Entry::Table(table), Removal::Event(name, _)) => {
            let event = table.events.iter().find(|event| event.name == *name).cloned();
            event
                .map(Definition::Event)
                .ok_or_else(|| Error::not_found("Event", name))
        }
        _ => Ok(entry.definitions().swap_remove(0).0),
    }
}
