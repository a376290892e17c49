//! Makes a new cluster from a data folder, in one transaction of PostgreSQL's.

use super::schema::{self, Cluster};
use super::settings::Settings;
use super::tail::Position;
use super::{format, join};
use crate::catalog::Place;
use crate::error::{Result, bail};
use crate::postgres::{Connection, array, oid};
use crate::store::{FolderOwner, KeyRange, Options, Rows, Store, Versionstamp};

const BATCH: usize = 4 << 20;

/// Gives the number of keys, and the versionstamp that the cluster starts at. The folder becomes a node's.
/// `root_password` is the one that was generated for it, if any. It blocks.
pub async fn import(
    settings: &Settings,
    options: Options,
    root_password: Option<String>,
) -> Result<(usize, Versionstamp)> {
    if FolderOwner::of(&options.path)? == FolderOwner::Nobody {
        bail!(
            "The data folder {} holds no data. Set `storage.path` to the one to move",
            options.path.display()
        );
    }
    let store = Store::open(options)?;
    let copied = copy(settings, &store, root_password).await;
    let closed = store.close();
    let copied = copied?;
    closed?;
    Ok(copied)
}

async fn copy(settings: &Settings, store: &Store, root_password: Option<String>) -> Result<(usize, Versionstamp)> {
    let view = store.tip();
    let start = Position::of(store);
    let catalog = view.definitions();
    if start.versionstamp == 0 {
        bail!("The data folder holds no commit. Set `storage.path` to the one to move");
    }
    let is_mirror = |address: &_| {
        catalog
            .at(address)
            .and_then(|entry| entry.as_table()?.mirror.as_ref())
            .is_some()
    };
    if let Some(address) = catalog.within(&Place::ROOT).into_iter().find(is_mirror) {
        bail!(
            "The table '{}' mirrors PostgreSQL, which a cluster cannot do. Start the node once without `[follow]`, which drops the mirrored rows",
            address.name
        );
    }
    let mut connection = schema::connect(&settings.target).await?;
    if schema::lock(&mut connection).await? > 0 {
        bail!(
            "There is already a cluster at `cluster.url`. Use another database or, if nothing in that cluster is needed, stop its nodes and run: DROP SCHEMA lq CASCADE"
        );
    }
    // The epoch stays, and with it the cursors that clients hold.
    let mut cluster = Cluster {
        epoch: store.epoch() as i64,
        ..Cluster::generate()
    };
    cluster.root_password = root_password.unwrap_or(cluster.root_password);
    schema::create_cluster(&mut connection, &cluster, start).await?;
    connection
        .prepare(
            "insert",
            "INSERT INTO lq.record SELECT unnest($1::bytea[]), unnest($2::bytea[])",
        )
        .await?;
    let mut batch = Vec::new();
    let mut bytes = 0;
    let mut count = 0;
    for entry in view
        .spaces()
        .into_iter()
        .flat_map(|space| view.scan(&KeyRange::space(space), false))
    {
        let (key, value) = entry?;
        bytes += 64 + key.len() + value.len();
        count += 1;
        batch.push((format::record_key(&key), format::doc(&key, &value)));
        if bytes >= BATCH {
            insert(&mut connection, std::mem::take(&mut batch)).await?;
            bytes = 0;
        }
    }
    insert(&mut connection, batch).await?;
    // First, so that no cluster exists whose folder could still be written to alone. If the commit fails, this is run again.
    store.set_metadata(join::COMPLETE, Some(&[]))?;
    store.mark_as_cluster(&cluster.id)?;
    connection.query("COMMIT").await?;
    connection.close().await;
    Ok((count, start.versionstamp))
}

async fn insert(connection: &mut Connection, records: Vec<(Vec<u8>, Vec<u8>)>) -> Result<()> {
    let (keys, docs): (Vec<_>, Vec<_>) = records.into_iter().unzip();
    connection
        .call(&[("insert", &[&array(oid::BYTEA, keys), &array(oid::BYTEA, docs)])])
        .await?;
    connection.finish().await
}
