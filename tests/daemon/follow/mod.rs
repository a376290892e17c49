//! Following a real PostgreSQL.

mod builds;
mod changes;
mod check;
mod deploy;
mod exact;
mod failover;
mod gate;
mod generated;
mod grants;
mod harm;
mod held;
mod history;
mod indexes;
mod keyless;
mod mapping;
mod meaning;
mod operation;
mod origins;
mod outside_rows;
mod random_schema;
mod random_values;
mod schema;
mod table_set;
mod unseen;
mod users;
mod values;
mod views;

use serde_json::{Value, json};

use crate::support::postgres::Database;
use crate::support::{Client, Daemon, eventually};

/// A daemon that has caught up with its database, and a root client of it.
struct Sidecar {
    root: Client,
    daemon: Daemon,
}

impl Sidecar {
    /// Publishes the tables, and follows them.
    async fn of(database: &Database, tables: &[&str]) -> Self {
        database.publish(tables);
        Self::start(&database.section(tables)).await
    }

    async fn start(config: &str) -> Self {
        let daemon = Daemon::with_config(&format!(
            "{config}\n{}",
            if config.contains("[limits]") { "" } else { PATIENT }
        ))
        .await;
        Self {
            root: caught_up(&daemon).await,
            daemon,
        }
    }

    async fn restart(&mut self) {
        self.daemon.restart().await;
        self.root = caught_up(&self.daemon).await;
    }

    /// A restart that fails at once if it crashes PostgreSQL, which must have a cluster of its own.
    async fn restart_harmlessly(&mut self, database: &Database) {
        self.daemon.restart().await;
        eventually("it is ready", async || {
            assert_no_crash(database);
            self.daemon.http("GET /ready", &[], b"").await.0 == 200
        })
        .await;
        self.root = caught_up(&self.daemon).await;
    }

    /// Kills it, and waits until PostgreSQL has noticed.
    async fn stop(&mut self, database: &Database) {
        self.daemon.signal("KILL");
        eventually("the slot is let go", async || !database.slots("active").contains('t')).await;
    }

    /// The result once all that PostgreSQL has committed is here.
    async fn read(&mut self, query: &str) -> Value {
        self.root.must("wait", json!([])).await;
        self.root.run(query).await
    }

    async fn copies(&self) -> f64 {
        self.daemon.metric("follow_copies_total").await
    }
}

const PATIENT: &str = "[limits]\nquery_timeout = '80s'";

async fn caught_up(daemon: &Daemon) -> Client {
    let mut root = daemon.root().await;
    root.settle().await;
    root
}

/// Opens a SYNC subscription and waits for its `READY`, before which no checkpoint speaks for it.
async fn subscribe(client: &mut Client, query: &str, since: Value) -> Value {
    let id = client
        .run_with(&format!("LIVE {query} SYNC SINCE $since"), json!({ "since": since }))
        .await;
    while !client
        .inbox
        .iter()
        .any(|frame| frame["id"] == id && frame["action"] == "READY")
    {
        let frame = client.frame().await.unwrap()["result"].take();
        client.inbox.push_back(frame);
    }
    id
}

/// Waits until `/ready` fails for this reason.
async fn unready(daemon: &Daemon, reason: &str) {
    eventually(reason, async || {
        let (status, _, body) = daemon.http("GET /ready", &[], b"").await;
        status == 503 && String::from_utf8(body).unwrap().contains(reason)
    })
    .await;
}

/// Waits until `/ready` has this text, whatever its status.
async fn ready_says(daemon: &Daemon, text: &str) {
    eventually(text, async || {
        String::from_utf8(daemon.http("GET /ready", &[], b"").await.2)
            .unwrap()
            .contains(text)
    })
    .await;
}

/// Whether a command succeeds under this config, and all that it prints.
fn lqrouter(config: &str, arguments: &[&str]) -> (bool, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("config.toml"), config).unwrap();
    let output = Daemon::command(folder.path()).args(arguments).output().unwrap();
    (
        output.status.success(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

/// Runs the SQL that `check` prints, as the owner would, and gives all that it printed.
fn obey_check(database: &Database, config: &str) -> String {
    let (_, text) = lqrouter(config, &["check"]);
    for sql in text
        .lines()
        .filter(|line| line.ends_with(';') && !line.starts_with("--"))
    {
        database.run(sql);
    }
    text
}

/// Requires a mirror to have the rows of its table, with every column that the role may read.
async fn assert_mirrored(database: &Database, sidecar: &mut Sidecar, table: &str, context: &str) {
    let columns = database.run(&format!(
        "SELECT string_agg(format(CASE WHEN atttypid IN ('int'::regtype, 'int[]'::regtype) THEN '%I' ELSE '%1$I::text AS %1$I' END, attname), ', ')
        FROM pg_attribute WHERE attrelid = '{table}'::regclass AND attnum > 0 AND NOT attisdropped
            AND has_column_privilege('{}', attrelid, attnum, 'SELECT')",
        database.name
    ));
    let found = sidecar.read(&format!("SELECT *, id.id() AS id FROM {table}")).await;
    assert_eq!(
        found,
        database.rows(&format!("SELECT {columns} FROM {table} ORDER BY id")),
        "{table} after {context}"
    );
}

fn assert_no_crash(database: &Database) {
    let log = database.cluster.log();
    assert!(
        !log.contains("terminated by signal") && !log.contains("PANIC"),
        "PostgreSQL crashed:\n{log}"
    );
}
