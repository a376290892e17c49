//! Starts a node: sees that its folder is this cluster's, and brings its store up to the log's end,
//! from a snapshot if the log does not continue it.

use std::sync::Arc;

use super::format;
use super::owner::check_owner;
use super::schema::{self, Cluster};
use super::settings::{MAX_RETRY_PAUSE, MIN_RETRY_PAUSE, Settings};
use super::tail::{self, Position};
use crate::error::{Cause, Result};
use crate::postgres::{Connection, Reader};
use crate::store::{FolderOwner, Key, Options, Store, Versionstamp, layout};

/// A metadata key that says that the store is whole. One that lacks it is new, or was stopped while it was filled.
pub const COMPLETE: &str = "replica";
const BATCH: usize = 1 << 20;

pub struct Joined {
    pub store: Arc<Store>,
    pub cluster: Cluster,
    /// The node had commits that the log has lost.
    pub was_rewound: bool,
}

pub async fn join(settings: &Settings, options: Options) -> Result<Joined> {
    // What a crash takes from the store, the log still has.
    let options = Options { sync: false, ..options };
    let mut pause = MIN_RETRY_PAUSE;
    let mut known = None;
    loop {
        match attempt(settings, &options).await {
            Err(error) if *error.cause() == Cause::Unavailable || tail::is_lost(&error) => {
                if known.as_ref() != Some(&error) {
                    tracing::warn!(%error, "cannot join the cluster yet, and will keep trying");
                }
                known = Some(error);
            }
            joined => return joined,
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(MAX_RETRY_PAUSE);
    }
}

async fn attempt(settings: &Settings, options: &Options) -> Result<Joined> {
    let path = &options.path;
    let owner = FolderOwner::of(&options.path)?;
    if owner == FolderOwner::SingleNode {
        check_owner(path, &owner, None)?;
    }
    let mut connection = schema::connect(&settings.target).await?;
    let version = schema::version(&mut connection).await?;
    let found = if version == 0 {
        None
    } else {
        Some(Cluster::read(&mut connection).await?.id)
    };
    check_owner(path, &owner, found.as_deref())?;
    if version < schema::VERSION {
        schema::bring_up_to_date(&mut connection).await?;
    }
    let cluster = Cluster::read(&mut connection).await?;
    if owner == FolderOwner::Nobody {
        FolderOwner::mark_as_cluster(path, &cluster.id)?;
    }
    tail::prepare(&mut connection).await?;

    let mut store = Store::open(options.clone())?;
    let continues = close_on_error(&store, continue_from(&mut connection, &store).await)?;
    let mut was_rewound = false;
    if !continues {
        if owner != FolderOwner::Nobody {
            let first: u64 = close_on_error(&store, connection.json("SELECT min(vs) FROM lq.log").await)?;
            was_rewound = store.metadata(COMPLETE)?.is_some() && first <= store.tip().versionstamp();
            tracing::warn!(
                versionstamp = store.tip().versionstamp(),
                "the log does not continue this node's data; rebuilding it"
            );
            store = store.erased()?;
        }
        let start = close_on_error(&store, fill(&mut connection, &store, options).await)?;
        store = store.starting_at(start.versionstamp, start.time)?;
        close_on_error(&store, replay(&mut connection, &store).await)?;
        tracing::info!(
            from = start.versionstamp,
            to = store.tip().versionstamp(),
            "joined from a snapshot"
        );
    }
    close_on_error(&store, store.set_epoch(cluster.epoch as u64))?;
    connection.close().await;
    Ok(Joined {
        store,
        cluster,
        was_rewound,
    })
}

/// A store's threads keep it open, and its folder locked, until it is closed.
fn close_on_error<T>(store: &Store, result: Result<T>) -> Result<T> {
    if result.is_err() {
        _ = store.close();
    }
    result
}

/// Brings the store up to the log's end. False if it is not whole, or the log does not continue it.
async fn continue_from(connection: &mut Connection, store: &Store) -> Result<bool> {
    if store.metadata(COMPLETE)?.is_none() {
        return Ok(false);
    }
    match tail::catch_up(connection, store).await {
        Err(error) if tail::is_lost(&error) => Ok(false),
        caught_up => caught_up.map(|_| true),
    }
}

/// Opens a snapshot, and fills the store with the state at the earliest commit that it would keep events
/// from: the records, with the later commits undone. Replaying those lets any cursor resume here at once.
async fn fill(connection: &mut Connection, store: &Store, options: &Options) -> Result<Position> {
    connection
        .query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        .await?;
    schema::version(connection).await?;
    let sql = format!(
        "SELECT json_build_array(vs, time, ARRAY(SELECT space FROM lq.retired WHERE retired.vs <= log.vs ORDER BY space))
        FROM lq.log WHERE vs = (
            SELECT coalesce(max(vs) FILTER (WHERE time < (SELECT lq.now()) - {} OR total < last - {}), min(vs))
            FROM lq.log, (SELECT total AS last FROM lq.log ORDER BY vs DESC LIMIT 1) head)",
        options.retention.as_nanos(),
        options.max_size.min(1 << 62)
    );
    let (versionstamp, time, retired): (u64, i64, Vec<u64>) = connection.json(&sql).await?;

    let mut batch = Vec::new();
    let mut bytes = 0;
    let mut put = |key: Key, value: Option<Vec<u8>>| {
        bytes += 64 + key.len() + value.as_ref().map_or(0, Vec::len);
        batch.push((key, value));
        if bytes < BATCH {
            return Ok(());
        }
        bytes = 0;
        store.fill(&std::mem::take(&mut batch))
    };
    start(connection, "SELECT key, doc FROM lq.record").await?;
    while let Some(row) = connection.row().await? {
        let mut row = Reader(&row);
        let (key, value) = format::record(row.bytes()?.unwrap_or_default(), row.bytes()?.unwrap_or_default())?;
        if retired.binary_search(&layout::space_of(&key).0).is_err() {
            put(key, Some(value))?;
        }
    }
    let later = format!("SELECT entry FROM lq.log WHERE vs > {versionstamp} ORDER BY vs DESC");
    start(connection, &later).await?;
    while let Some(row) = connection.row().await? {
        let (writes, _) = format::writes(Reader(&row).bytes()?.unwrap_or_default())?;
        for write in writes {
            put(write.key, write.before)?;
        }
    }
    store.fill(&batch)?;
    Ok(Position { versionstamp, time })
}

async fn start(connection: &mut Connection, sql: &str) -> Result<()> {
    connection.prepare("", sql).await?;
    connection.call(&[("", &[])]).await
}

/// Applies the commits in the snapshot, where no trimming reaches them, and then the later ones.
async fn replay(connection: &mut Connection, store: &Store) -> Result<()> {
    tail::apply(connection, store, i64::MAX as Versionstamp).await?;
    connection.query("COMMIT").await?;
    // The snapshot may hold commits that the standby lacks. A store that is whole holds none.
    tail::confirm(connection, 0).await?;
    store.set_metadata(COMPLETE, Some(&[]))?;
    tail::catch_up(connection, store).await.map(drop)
}
