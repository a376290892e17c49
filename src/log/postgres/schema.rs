//! Connects to the log's database, and brings the schema `lq` there up to this release.

use serde::Deserialize;

use super::tail::Position;
use crate::error::{Cause, Error, Result, bail};
use crate::postgres::{Connection, Mode, Target, literal};

/// The version of the schema is how many of these have been applied.
const MIGRATIONS: [&str; 1] = [include_str!("../../../migrations/postgres/0001_log.sql")];
pub const VERSION: usize = MIGRATIONS.len();

/// On top of those that every connection pins.
const SETTINGS: [&str; 10] = [
    // A commit must be on disk, and on the synchronous standby if there is one, before others see it.
    "SELECT set_config('synchronous_commit', CASE WHEN level IN ('off', 'local') THEN 'on' ELSE level END, false)
        FROM current_setting('synchronous_commit') level",
    "SET default_transaction_read_only = off",
    // The log starts with one row, so the planner would take it for a small table.
    "SET enable_seqscan = off",
    "SET enable_bitmapscan = off",
    "SET enable_indexscan = on",
    "SET plan_cache_mode = force_generic_plan",
    // The timeouts free what a vanished node held.
    "SET lock_timeout = '1s'",
    "SET idle_in_transaction_session_timeout = '60s'",
    "SET tcp_keepalives_idle = 30",
    "SET tcp_user_timeout = '60s'",
];
/// The key is "lqrouter" in ASCII.
const LOCK: &str = "SELECT pg_advisory_xact_lock(x'6c71726f75746572'::bigint)";

/// What is the same on every node, outside every commit.
#[derive(Deserialize)]
pub struct Cluster {
    pub id: String,
    pub epoch: i64,
    pub root_password: String,
}

impl Cluster {
    pub fn generate() -> Self {
        Self {
            id: uuid::Uuid::new_v4().to_string(),
            epoch: rand::random(),
            root_password: crate::password::generate(),
        }
    }

    pub async fn read(connection: &mut Connection) -> Result<Self> {
        connection.json("SELECT to_json(cluster) FROM lq.cluster").await
    }
}

/// The first connection of a node or a command, which also sees that the URL gives it a session of its own.
pub async fn connect(target: &Target) -> Result<Connection> {
    let mut connection = Connection::open(target, Mode::Durable).await?;
    connection.refuse_shared_session(target).await?;
    set_up(connection, target).await
}

/// A further connection, after [`connect`] has succeeded.
pub async fn reconnect(target: &Target) -> Result<Connection> {
    set_up(Connection::open(target, Mode::Durable).await?, target).await
}

async fn set_up(mut connection: Connection, target: &Target) -> Result<Connection> {
    let usual = std::mem::replace(&mut connection.read_timeout, target.timeout);
    refuse_read_only(&mut connection).await?;
    connection.own_session().await?;
    connection.query(&SETTINGS.join("; ")).await?;
    connection.read_timeout = usual;
    Ok(connection)
}

/// A standby that lags would pass for a rewound log. A server that was made read-only as a whole, as before a
/// switchover, is left so. The mere default of a role or a database is overridden.
pub async fn refuse_read_only(connection: &mut Connection) -> Result<()> {
    let sql = "SELECT to_json(pg_is_in_recovery() OR setting::bool AND source NOT IN ('user', 'database', 'database user', 'global'))
        FROM pg_settings WHERE name = 'default_transaction_read_only'";
    if connection.json(sql).await? {
        return Err(Error::new(
            Cause::Unavailable,
            "This PostgreSQL is a standby, or read-only. `cluster.url` must lead to the primary",
        ));
    }
    Ok(())
}

/// 0 if there is no cluster here. One that is newer than this release is an error.
pub async fn version(connection: &mut Connection) -> Result<usize> {
    // A dump adds the keys last, after all rows. A node that joined before that would take part of the data for all.
    let sql = "SELECT json_build_array(count(*), count(*) FILTER (WHERE oid IN (SELECT indrelid FROM pg_index WHERE indisprimary)))
        FROM pg_class WHERE relnamespace = to_regnamespace('lq') AND relname = ANY ('{migration, cluster, log, record, retired}')";
    match connection.json(sql).await? {
        (0, _) => return Ok(0),
        (5, 5) => {}
        _ => {
            return Err(Error::new(
                Cause::Unavailable,
                "The schema lq lacks a table or a key, as while it is being restored",
            ));
        }
    }
    match connection.json("SELECT max(version) FROM lq.migration").await? {
        version @ ..=VERSION => Ok(version),
        version => bail!(
            "The cluster's schema has version {version}, and this lqrouter knows up to {VERSION}. Run the newer release that the other nodes run"
        ),
    }
}

/// Opens a transaction in which nobody else changes the schema, and gives its version.
pub async fn lock(connection: &mut Connection) -> Result<usize> {
    connection.query(&format!("BEGIN; {LOCK}")).await?;
    version(connection).await
}

/// Under [`lock`]: makes a cluster whose log starts after `start`.
pub async fn create_cluster(connection: &mut Connection, cluster: &Cluster, start: Position) -> Result<()> {
    // IF NOT EXISTS would need the right to create one even where there is one.
    if connection
        .query("SELECT 1 FROM pg_namespace WHERE nspname = 'lq'")
        .await?
        .is_empty()
    {
        let advice = "Cannot create the schema lq (`lqrouter check` prints the SQL that is missing)";
        connection
            .query("CREATE SCHEMA lq")
            .await
            .map_err(|error| error.context(advice))?;
    }
    migrate(connection, 0).await?;
    let id = literal(&cluster.id);
    let password = literal(&cluster.root_password);
    let sql = format!(
        "INSERT INTO lq.cluster (id, epoch, root_password) VALUES ({id}, {}, {password});
        INSERT INTO lq.log (vs, time, total, id, touched, swept, entry) VALUES ({}, {}, 0, {id}, '{{}}', '{{}}', '')",
        cluster.epoch, start.versionstamp, start.time
    );
    connection.query(&sql).await.map(drop)
}

async fn migrate(connection: &mut Connection, from: usize) -> Result<()> {
    for (version, sql) in (1..).zip(MIGRATIONS).skip(from) {
        connection
            .query(&format!("{sql}\nINSERT INTO lq.migration (version) VALUES ({version})"))
            .await?;
    }
    Ok(())
}

/// Founds the cluster or applies what it lacks, unless another node does so first.
pub async fn bring_up_to_date(connection: &mut Connection) -> Result<()> {
    let version = lock(connection).await?;
    match version {
        0 => create_cluster(connection, &Cluster::generate(), Position::default()).await?,
        _ => migrate(connection, version).await?,
    }
    connection.query("COMMIT").await?;
    if version < VERSION {
        tracing::info!(from = version, to = VERSION, "migrated the cluster's schema");
    }
    Ok(())
}
