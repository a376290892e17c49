//! Defines the mirrors as a first copy would, with no rows and no slot. That is enough to compile queries.

use crate::catalog::Place;
use crate::catalog::postgres::Schema;
use crate::error::{Error, Result};
use crate::execute::Executor;
use crate::follow::claim::save_schema;
use crate::follow::generated::Failures;
use crate::follow::mapping::TableMapping;
use crate::follow::pg_catalog::{self, PgCatalog};
use crate::follow::settings::Settings;
use crate::follow::{mirror, publication, survey};
use crate::postgres::{Connection, Mode};
use crate::store::{Rows, Transaction};

pub async fn define_empty_mirrors(mut settings: Settings, place: &Place, executor: &Executor) -> Result<()> {
    if settings.tables.is_empty() {
        settings.follow(&publication::tables(&settings).await?)?;
    }
    let mut connection = pg_catalog::connect(&settings, Mode::Queries).await?;
    let pg_catalog = PgCatalog::read(&mut connection, &settings).await?;
    let mut schema = current_schema(&mut connection, &settings).await?;
    connection.close().await;

    let mut mappings = TableMapping::all(&pg_catalog, &settings)?;
    survey::describe_mirrors(&mut schema, &mut mappings, &pg_catalog, &Failures::default());
    let define = |transaction: &Transaction| {
        for mapping in &mappings {
            let table = mirror::find(&transaction.catalog(), place, &mapping.table);
            mirror::save(transaction, place, mirror::declared(table, mapping, "")?)?;
        }
        save_schema(transaction, place, schema.clone())
    };
    executor.transact(define).await.map(drop)
}

pub(super) async fn current_schema(connection: &mut Connection, settings: &Settings) -> Result<Schema> {
    connection
        .query("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")
        .await?;
    let schema = survey::read_schema(connection, settings, None).await?;
    connection.query("COMMIT").await?;
    schema.ok_or_else(|| Error::invalid("A table that a policy or a view names is locked. Try again"))
}
