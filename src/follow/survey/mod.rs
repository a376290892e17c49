//! Reads all that we need of PostgreSQL's catalog, as of one snapshot.
//!
//! `schema` reads names, types, grants and functions, and `printed` adds the SQL of policies and views. That takes too
//! long to do often, so `digest` tells cheaply whether any of it has changed.

mod digest;
mod printed;
mod schema;

pub use digest::{Digest, DigestReader, Visible};
pub use printed::forget as forget_printed;

use super::context::Context;
use super::generated::{Failures, Generator};
use super::log_end::{self, LogEnd};
use super::mapping::TableMapping;
use super::pg_catalog::{self, PgCatalog};
use super::settings::Settings;
use super::table_set::TableSet;
use crate::catalog::postgres::{Mirror, Relation, Schema};
use crate::error::Result;
use crate::postgres::{Connection, Lsn, Mode, literal};
use crate::sql;
use crate::store::Store;

pub struct Survey {
    /// With the tables that are followed.
    pub settings: Settings,
    pub pg_catalog: PgCatalog,
    /// In the order of the settings.
    pub mappings: Vec<TableMapping>,
    /// The same as a probe has them, which compiles no generated column.
    pub probed: Vec<TableMapping>,
    pub generators: Vec<Generator>,
    /// It describes mirrors that have those mappings.
    pub schema: Schema,
    pub digest: Digest,
    /// Every commit that the snapshot saw is before this.
    pub position: Lsn,
}

impl Survey {
    /// As of now. `None` if a definition that has changed cannot be printed yet, since its table is locked.
    pub async fn take(context: &Context) -> Result<Option<Self>> {
        let mut connection = pg_catalog::connect(&context.settings, Mode::Queries).await?;
        let work = async {
            connection
                .query("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")
                .await?;
            // The first query takes the snapshot, and then runs.
            let own_end = log_end::unless_standby(&mut connection, log_end::INSERTED).await?;
            let mut survey = Self::in_snapshot(&mut connection, own_end.unwrap_or_default(), context).await?;
            connection.query("COMMIT").await?;
            if own_end.is_some() {
                connection.query(log_end::EXACT).await?;
            } else if let Some(survey) = &mut survey {
                // A standby shows a commit a moment before it says that it has replayed it.
                let mut log_end = LogEnd::default();
                survey.position = log_end.of_primary(&mut connection, &context.settings).await?;
                log_end.close().await;
            }
            Ok(survey)
        };
        let survey = work.await;
        connection.close().await;
        survey
    }

    /// As of the transaction that is open on the connection.
    pub async fn in_snapshot(connection: &mut Connection, position: Lsn, context: &Context) -> Result<Option<Self>> {
        let set = TableSet::read(connection, context).await?;
        let settings = &set.settings;
        let digest = Digest::read(connection, settings).await?;
        let pg_catalog = PgCatalog::read(connection, settings).await?;
        let probed = TableMapping::all(&pg_catalog, settings)?;
        let Some(mut schema) = read_schema(connection, settings, Some(context.store())).await? else {
            return Ok(None);
        };
        let mut mappings = probed.clone();
        let generators = describe_mirrors(&mut schema, &mut mappings, &pg_catalog, &context.failed_columns);
        add_indexes_for_policies(&mut schema);
        Ok(Some(Self {
            settings: set.settings,
            pg_catalog,
            mappings,
            probed,
            generators,
            schema,
            digest,
            position,
        }))
    }
}

/// As of the open transaction, and with no mirrors. `store` keeps what was printed for the next time.
pub async fn read_schema(
    connection: &mut Connection,
    settings: &Settings,
    store: Option<&Store>,
) -> Result<Option<Schema>> {
    let mut schema = schema::read(connection, settings).await?;
    let is_whole = printed::fill_in(&mut schema, connection, settings, store).await?;
    Ok(is_whole.then_some(schema))
}

/// Tells the schema which tables and columns are followed, and the mappings which generated columns can be computed.
pub fn describe_mirrors(
    schema: &mut Schema,
    mappings: &mut [TableMapping],
    pg_catalog: &PgCatalog,
    failures: &Failures,
) -> Vec<Generator> {
    for (mapping, table) in mappings.iter().zip(pg_catalog.tables.iter().flatten()) {
        if let Some(relation) = schema.relations.get_mut(&mapping.oid) {
            describe_mirror(relation, mapping, table.filter.is_some());
        }
    }
    let compile = |mapping: &mut TableMapping| Generator::compile(mapping, schema, failures);
    mappings.iter_mut().map(compile).collect()
}

fn add_indexes_for_policies(schema: &mut Schema) {
    if !schema.applies_permissions {
        return;
    }
    for (oid, place) in sql::policy_needs(schema).indexes {
        if let Some(relation) = schema.relations.get_mut(&oid)
            && let Some(column) = relation.columns.get(place)
        {
            relation.indexes.push(vec![column.number]);
        }
    }
}

fn describe_mirror(relation: &mut Relation, mapping: &TableMapping, is_filtered: bool) {
    for column in &mut relation.columns {
        if let Some(mapped) = mapping.columns.iter().find(|mapped| mapped.number == column.number) {
            column.field = Some(mapped.field.clone());
            column.missing = mapped.missing_text().flatten();
        }
    }
    let place = |at: &usize| relation.place_of(mapping.columns[*at].number);
    let key = mapping.key.iter().filter_map(place).collect();
    relation.mirror = Some(Mirror {
        table: mapping.table.clone(),
        key,
        is_filtered,
    });
}

/// Gives one of the queries here its `given`: the names of the followed tables, and whether permissions count.
fn with_given(query: &str, settings: &Settings) -> String {
    let names: Vec<String> = settings.tables.iter().map(|table| literal(&table.name)).collect();
    format!(
        "WITH RECURSIVE given (tables, has_permissions) AS NOT MATERIALIZED (SELECT ARRAY[{}]::name[], {}),\n{}{query}",
        names.join(", "),
        settings.applies_permissions,
        include_str!("scope.sql"),
    )
}
