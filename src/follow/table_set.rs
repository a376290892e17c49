//! Which tables are followed now: those of `follow.tables` as it was last read, or else those of the publication.
//!
//! A table that is a mirror already must be kept true, so whatever is wrong with it stops the stream. One that is only
//! being added is left out until it can be followed, and the others go on.

use std::collections::BTreeMap;

use super::context::Context;
use super::mapping::TableMapping;
use super::pg_catalog::PgCatalog;
use super::settings::{FollowedTable, Settings};
use super::{claim, publication};
use crate::catalog::{Catalog, Footprint, Place};
use crate::error::{Result, bail};
use crate::postgres::Connection;
use crate::query::Inputs;
use crate::value::Text;

pub struct TableSet {
    /// With the tables to follow.
    pub settings: Settings,
    /// Those that are left out, each with the reason.
    pub refused: BTreeMap<String, String>,
}

impl TableSet {
    pub async fn read(connection: &mut Connection, context: &Context) -> Result<Self> {
        let mut set = Self {
            settings: context.settings.clone(),
            refused: BTreeMap::new(),
        };
        if let Some(reloaded) = &*context.shared.reloaded.lock() {
            set.settings.take_tables_of(reloaded);
        }
        let catalog = context.store().tip().definitions().clone();
        if set.settings.tables.is_empty() {
            let published = publication::read(connection, &set.settings).await?;
            set.add_published(&published, &catalog, &context.place)?;
        }
        // At the first start nothing is served yet, and rules may count on every table.
        if catalog.tables(&context.place).any(|table| table.mirror.is_some()) {
            set.check_new_tables(connection, context, &catalog).await?;
        }
        if set.settings.tables.is_empty() {
            bail!("{}", Vec::from_iter(set.refused.into_values()).join(" "));
        }
        Ok(set)
    }

    fn add_published(&mut self, published: &[(String, String)], catalog: &Catalog, place: &Place) -> Result<()> {
        self.settings.require_some(published)?;
        let mirrored = |local: &str| {
            let (_, relation) = catalog.schema(place)?.mirrored_as(local)?;
            self.settings.table(&relation.namespace, &relation.name).ok()
        };
        let mut tables: BTreeMap<Text, FollowedTable> = BTreeMap::new();
        for (schema, name) in published {
            let table = self.settings.table(schema, name)?;
            let Some(other) = tables.get_mut(&table.local) else {
                tables.insert(table.local.clone(), table);
                continue;
            };
            let reason = format!(
                "{other} and {table} would both be the table '{}'. List one in `follow.tables`",
                table.local
            );
            let is_mirrored = mirrored(&table.local).as_ref() == Some(&table);
            let left_out = if is_mirrored {
                std::mem::replace(other, table)
            } else {
                table
            };
            self.refused.insert(left_out.to_string(), reason);
        }
        // A rule that reads an emptied table may let more through, so the publication alone cannot take that one away.
        for mirror in catalog.tables(place).filter(|table| table.mirror.is_some()) {
            let local = mirror.name();
            if !tables.contains_key(local)
                && is_read_by_a_rule(local, catalog, place)
                && let Some(table) = mirrored(local)
            {
                tables.insert(local.clone(), table);
            }
        }
        self.settings.tables = tables.into_values().collect();
        for table in self.settings.named_only_in_columns() {
            let reason = "`follow.columns` names it, and the publication does not have it";
            self.refused.entry(table.to_string()).or_insert(reason.into());
        }
        Ok(())
    }

    async fn check_new_tables(
        &mut self,
        connection: &mut Connection,
        context: &Context,
        catalog: &Catalog,
    ) -> Result<()> {
        let is_mirror = |followed: &FollowedTable| {
            let table = catalog.table(&context.place, &followed.local);
            table.is_some_and(|table| table.mirror.is_some())
        };
        if self.settings.tables.iter().all(is_mirror) {
            return Ok(());
        }
        let mut settings = self.settings.clone();
        settings.tables.retain(|table| !is_mirror(table));
        let mut pg_catalog = PgCatalog::read(connection, &settings).await?;
        let new_tables = std::mem::take(&mut settings.tables);
        for (table, found) in new_tables.into_iter().zip(std::mem::take(&mut pg_catalog.tables)) {
            settings.tables = vec![table.clone()];
            pg_catalog.tables = vec![found];
            let checked = TableMapping::all(&pg_catalog, &settings).and_then(|_| claim::check(context, &table));
            if let Err(error) = checked {
                self.refused.insert(table.to_string(), error.to_string());
                self.settings.tables.retain(|other| *other != table);
            }
        }
        Ok(())
    }
}

/// Whether another table's rule or computed field may read it. A link or a subquery may lead to any table or view.
fn is_read_by_a_rule(name: &Text, catalog: &Catalog, place: &Place) -> bool {
    let mut others = catalog.tables(place).filter(|table| table.name() != name);
    others.any(|table| {
        Footprint::of(catalog, place, table.name(), Inputs::default(), true)
            .inputs
            .records
    })
}
