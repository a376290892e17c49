//! Finds the tables to follow when the config lists none.

use super::pg_catalog;
use super::settings::Settings;
use crate::error::Result;
use crate::postgres::{Connection, Mode, literal};

/// `pg_publication_tables` would wait for locks, and would list a partitioned table's partitions.
const TABLES: &str = "SELECT coalesce(json_agg(json_build_array(nspname, relname) ORDER BY nspname, relname), '[]')
    FROM pg_publication p, pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE c.oid >= 16384 AND relkind IN ('r', 'p') AND relpersistence = 'p' AND (
        EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = c.oid)
        OR NOT relispartition AND (
            puballtables OR EXISTS (SELECT FROM pg_publication_namespace WHERE pnpubid = p.oid AND pnnspid = n.oid)))
    AND pubname = ";

/// The schema and the name of each table that the publication has now.
pub async fn read(connection: &mut Connection, settings: &Settings) -> Result<Vec<(String, String)>> {
    connection
        .json(&format!("{TABLES}{}", literal(&settings.publication)))
        .await
}

/// The same, on a connection of its own.
pub async fn tables(settings: &Settings) -> Result<Vec<(String, String)>> {
    let mut connection = pg_catalog::connect(settings, Mode::Queries).await?;
    let tables = read(&mut connection, settings).await;
    connection.close().await;
    tables
}
