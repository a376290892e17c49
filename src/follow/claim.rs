//! Makes our definitions agree with the config: which tables are mirrors, and whose permissions they have.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::context::Context;
use super::mirror;
use super::settings::{FollowedTable, Settings};
use crate::catalog::postgres::Schema;
use crate::catalog::{Class, Entry, Place, Table};
use crate::error::{Result, bail};
use crate::execute::{Executor, refuse_events_on_mirrors, views};
use crate::store::{KeyRange, Rows, Transaction};
use crate::value::{Object, Text};

/// Comes before the migrations, so that they are held to today's `follow.permissions`.
pub fn choose_permissions(transaction: &Transaction, place: &Place, settings: Option<&Settings>) -> Result<()> {
    let applies_permissions = settings.is_some_and(|settings| settings.applies_permissions);
    let catalog = transaction.catalog();
    let stored = catalog.schema(place);
    if stored.is_some_and(|schema| schema.applies_permissions) == applies_permissions {
        return Ok(());
    }
    // It has no roles until PostgreSQL's catalog has been read, and so lets nobody in.
    let mut schema = stored.map(|schema| Schema::clone(schema)).unwrap_or_default();
    schema.applies_permissions = applies_permissions;
    schema.roles.clear();
    save_schema(transaction, place, schema)
}

/// Makes the followed tables read-only, and empties those that are followed no more: nothing would
/// take a deleted row or a revoked right out of them.
pub fn claim(transaction: &Transaction, place: &Place, settings: Option<&Settings>, executor: &Executor) -> Result<()> {
    let followed = settings.map_or(&[][..], |settings| &settings.tables);
    let catalog = transaction.catalog();
    for address in catalog.within(&Place::ROOT) {
        let followed = if address.place == *place { followed } else { &[] };
        let is_followed = |name: &str| followed.iter().any(|followed| followed.local == name);
        match catalog.at(&address) {
            Some(Entry::Table(table)) if table.mirror.is_some() && !is_followed(&address.name) => {
                give_up(transaction, &address.place, table)?;
                views::follow(transaction, &address.place, &executor.settings, &[], None)?;
            }
            Some(Entry::Schema(_)) if followed.is_empty() => {
                transaction.lift_limit();
                transaction.put_entry(&address, None)?;
            }
            Some(Entry::Schema(schema)) => save_schema(transaction, place, with_mirrors_only(schema, is_followed))?,
            _ => {}
        }
    }
    for table in followed {
        claim_table(transaction, place, table)?;
    }
    refuse_events_on_mirrors(&transaction.catalog(), place)?;
    // Again, since a migration may have removed the database.
    choose_permissions(transaction, place, settings)?;
    if settings.is_some_and(|settings| settings.applies_permissions) {
        for table in followed {
            refuse_rules(&mirror::find(&catalog, place, &table.local))?;
        }
    }
    Ok(())
}

/// For a change of the followed tables while running. The caller brings the views and the schema up to date.
pub fn give_up_others(transaction: &Transaction, place: &Place, settings: &Settings) -> Result<()> {
    let followed: BTreeSet<&Text> = settings.tables.iter().map(|table| &table.local).collect();
    for table in transaction.catalog().tables(place) {
        if table.mirror.is_some() && !followed.contains(table.name()) {
            give_up(transaction, place, table)?;
        }
    }
    Ok(())
}

fn give_up(transaction: &Transaction, place: &Place, table: &Table) -> Result<()> {
    tracing::warn!(table = %table.name(), "no longer in `follow.tables` or the publication, so its mirrored rows are dropped");
    let mut table = mirror::emptied(table.clone());
    table.mirror = None;
    mirror::save(transaction, place, table)
}

/// Fails if what is defined here keeps this table from becoming a mirror. It changes nothing.
pub fn check(context: &Context, followed: &FollowedTable) -> Result<()> {
    let place = &context.place;
    let transaction = Transaction::new(context.store().tip(), usize::MAX);
    claim_table(&transaction, place, followed)?;
    let catalog = transaction.catalog();
    refuse_events_on_mirrors(&catalog, place)?;
    if context.settings.applies_permissions {
        refuse_rules(&mirror::find(&catalog, place, &followed.local))?;
    }
    Ok(())
}

pub fn claim_table(transaction: &Transaction, place: &Place, followed: &FollowedTable) -> Result<()> {
    let mut table = mirror::find(&transaction.catalog(), place, &followed.local);
    if table.mirror.is_some() {
        return Ok(());
    }
    if transaction.scan(&KeyRange::space(table.space), false).next().is_some() {
        bail!(
            "The table '{}' has rows of its own, which mirroring {followed} would replace. Delete them and any migration that writes them, or take it out of `follow.tables`",
            followed.local
        );
    }
    table.definition.refuse_as_mirror()?;
    // The database's CHANGEFEED leaves mirrors out.
    table.changes = None;
    table.mirror = Some(Object::default().into());
    mirror::save(transaction, place, table)
}

fn refuse_rules(table: &Table) -> Result<()> {
    if let Some(owner) = table.first_with_permissions() {
        bail!(
            "`follow.permissions` is \"postgres\", but a migration or a statement has given PERMISSIONS to {owner}. Add a migration that defines it again with OVERWRITE and without them"
        );
    }
    Ok(())
}

fn with_mirrors_only(schema: &Schema, is_followed: impl Fn(&str) -> bool) -> Schema {
    let mut schema = schema.clone();
    for relation in schema.relations.values_mut() {
        if relation.mirror.take_if(|mirror| !is_followed(&mirror.table)).is_some() {
            for column in &mut relation.columns {
                column.field = None;
            }
        }
    }
    schema
}

pub fn lineage(schema: &Schema) -> u64 {
    let rest = Schema {
        lineage: 0,
        ..schema.clone()
    };
    mirror::lineage(&rest.to_json()).cast_unsigned()
}

/// It comes last in its transaction, and does not count against `limits.transaction_size`.
pub fn save_schema(transaction: &Transaction, place: &Place, mut schema: Schema) -> Result<()> {
    schema.lineage = lineage(&schema);
    transaction.lift_limit();
    transaction.put_entry(
        &place.address(Class::Schema, ""),
        Some(&Entry::Schema(Arc::new(schema))),
    )
}
