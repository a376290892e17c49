//! Has PostgreSQL print the SQL that it keeps as trees: policies, views, generated columns and parts of functions.
//!
//! Printing takes a lock on each table that the SQL names, and uses the names of now, whatever the snapshot. So each
//! text is kept with a hash of what it depends on, and is printed again only when that has changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::catalog::postgres::{Oid, Schema};
use crate::error::{Error, Result, bail};
use crate::follow::pg_catalog::{self, LOCK_NOT_AVAILABLE};
use crate::follow::settings::Settings;
use crate::postgres::{Connection, Mode};
use crate::store::Store;

/// The metadata key of the texts that the last schema has.
const PRINTED: &str = "follow/printed";
const HASHES: &str = include_str!("printed.sql");

/// By the name of a catalog row, such as `policy 16402`.
type ByRow<T> = BTreeMap<String, T>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Printed {
    hash: i64,
    text: String,
}

/// Replaces the names of catalog rows with their SQL, as of the transaction that is open on `snapshot`. False if some
/// must be printed and cannot be, since a table is locked or they have changed again.
pub async fn fill_in(
    schema: &mut Schema,
    snapshot: &mut Connection,
    settings: &Settings,
    store: Option<&Store>,
) -> Result<bool> {
    let mut places = places(schema);
    let hashes: ByRow<i64> = snapshot.json(HASHES).await?;
    let stored = store.map(load).transpose()?.unwrap_or_default();
    let mut texts = ByRow::new();
    let mut missing = ByRow::new();
    for row in places.iter().map(|row| row.as_str()) {
        let hash = hashes.get(row).copied().unwrap_or_default();
        match stored.get(row) {
            Some(printed) if printed.hash == hash => _ = texts.insert(row.into(), printed.clone()),
            _ => _ = missing.insert(row.into(), hash),
        }
    }
    if !missing.is_empty() {
        let mut connection = pg_catalog::connect(settings, Mode::Queries).await?;
        let printed = print(&mut connection, &missing).await;
        connection.close().await;
        let Some(printed) = printed? else { return Ok(false) };
        texts.extend(printed);
    }
    if let Some(store) = store
        && texts != stored
    {
        store.set_metadata(PRINTED, Some(&serde_json::to_vec(&texts).map_err(Error::invalid)?))?;
    }
    for place in &mut places {
        **place = texts[place.as_str()].text.clone();
    }
    Ok(true)
}

pub fn forget(store: &Store) -> Result<()> {
    if store.metadata(PRINTED)?.is_some() {
        store.set_metadata(PRINTED, None)?;
    }
    Ok(())
}

fn load(store: &Store) -> Result<ByRow<Printed>> {
    let json = store.metadata(PRINTED)?.unwrap_or_default();
    Ok(serde_json::from_slice(&json).unwrap_or_default())
}

/// Where `schema.sql` has put the name of a catalog row.
fn places(schema: &mut Schema) -> Vec<&mut String> {
    let mut places = Vec::new();
    for relation in schema.relations.values_mut() {
        places.extend(relation.view.iter_mut().map(|view| &mut view.query));
        places.extend(relation.policies.iter_mut().map(|policy| &mut policy.condition));
        places.extend(
            relation
                .columns
                .iter_mut()
                .filter_map(|column| column.generated.as_mut()),
        );
    }
    for function in schema.functions.values_mut() {
        places.extend(&mut function.defaults);
        if function.is_body_printed {
            places.push(&mut function.body);
        }
    }
    places
}

/// `None` unless each row can be printed at once, and still has its hash afterwards.
async fn print(connection: &mut Connection, rows: &ByRow<i64>) -> Result<Option<ByRow<Printed>>> {
    let queries: Vec<String> = rows.keys().map(|row| query(row)).collect::<Result<_>>()?;
    // Far below `deadlock_timeout`, so that PostgreSQL never cancels a migration because of us.
    let sql = format!(
        "SET LOCAL lock_timeout = '20ms'; SELECT to_json(ARRAY[{}])",
        queries.join(", ")
    );
    let texts: Result<Vec<Option<String>>> = connection.json(&sql).await;
    if let Some(sqlstate) = &connection.sqlstate {
        if sqlstate == LOCK_NOT_AVAILABLE {
            return Ok(None);
        }
        connection.finish().await?;
    }
    // Printing fails if something is dropped meanwhile, and then this tells.
    let hashes: ByRow<i64> = connection.json(HASHES).await?;
    if rows.iter().any(|(row, hash)| hashes.get(row) != Some(hash)) {
        return Ok(None);
    }
    let printed =
        |((row, &hash), text): ((&String, &i64), Option<String>)| Some((row.clone(), Printed { hash, text: text? }));
    let printed: Option<ByRow<Printed>> = rows.iter().zip(texts?).map(printed).collect();
    Ok(printed.filter(|printed| printed.len() == rows.len()))
}

/// The connection's `search_path` has only `pg_catalog`, so every other name is printed with its schema.
fn query(row: &str) -> Result<String> {
    let (kind, oid) = row.split_once(' ').unwrap_or_default();
    let oid: Oid = oid.parse().map_err(Error::invalid)?;
    let source = match kind {
        "policy" => "pg_get_expr(polqual, polrelid) FROM pg_policy",
        "view" => "pg_get_viewdef(ev_class) FROM pg_rewrite",
        "generated" => "pg_get_expr(adbin, adrelid) FROM pg_attrdef",
        "defaults" => "pg_get_expr(proargdefaults, 0) FROM pg_proc",
        "body" => "pg_get_function_sqlbody(oid) FROM pg_proc",
        _ => bail!("PostgreSQL's catalog cannot be read: it has a {kind}"),
    };
    Ok(format!("(SELECT {source} WHERE oid = {oid})"))
}
