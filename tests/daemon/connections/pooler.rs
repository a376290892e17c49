//! Through a real PgBouncer, whose one backend the app gets after us.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use super::settings::set_odd_defaults;
use super::{check, node_config};
use crate::cli_support::{command, finish, folder};
use crate::support::postgres::{Database, SECRET, succeed};
use crate::support::{Daemon, eventually};

/// All that a session can keep.
const STATE: &str = "SELECT pg_backend_pid(), (SELECT string_agg(name || '=' || setting, E'\n') FROM pg_settings),
    (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_listening_channels())";

struct Pooler {
    child: Child,
    url: String,
}

impl Pooler {
    async fn start(database: &Database, mode: &str, backends: usize) -> Self {
        let Database { cluster, name } = database;
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let settings = format!(
            "[databases]\n{name} = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}
unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {port}.users\npool_mode = {mode}
default_pool_size = {backends}",
            cluster.port
        );
        fs::write(cluster.folder.join(format!("{port}.ini")), settings).unwrap();
        fs::write(
            cluster.folder.join(format!("{port}.users")),
            format!("\"{name}\" \"{SECRET}\"\n"),
        )
        .unwrap();
        // Debian keeps it off an ordinary user's PATH.
        let program = if Path::new("/usr/sbin/pgbouncer").exists() {
            "/usr/sbin/pgbouncer"
        } else {
            "pgbouncer"
        };
        let child = cluster
            .command(program)
            .arg(format!("{port}.ini"))
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let url = database
            .url()
            .replace(&format!(":{}/", cluster.port), &format!(":{port}/"));
        let pooler = Self { child, url };
        eventually("PgBouncer listens", async || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        })
        .await;
        pooler
    }

    fn as_app(&self, database: &Database) -> Command {
        let mut psql = database.cluster.command("psql");
        psql.args(["-XAtq", &self.url, "-c", STATE]);
        psql
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[tokio::test]
async fn commands_leave_nothing_on_a_pooled_connection() {
    let database = Database::new("CREATE TABLE t (id int PRIMARY KEY)").for_log();
    database.publish(&["t"]);
    for mode in ["transaction", "session"] {
        let pooler = Pooler::start(&database, mode, 1).await;
        let before = succeed(&mut pooler.as_app(&database));
        let unchanged = |after: &str| {
            let now = succeed(&mut pooler.as_app(&database));
            let changed: Vec<_> = now
                .lines()
                .filter(|line| !before.lines().any(|old| old == *line))
                .collect();
            assert!(changed.is_empty(), "{after} in {mode} mode left {changed:?}");
        };

        let (passed, text) = check(&node_config(&pooler.url)).await;
        unchanged("a node's check");
        assert_eq!(
            (passed, text.contains("transaction mode")),
            (mode == "session", mode != "session"),
            "{text}"
        );

        let follow = format!("[follow]\nurl = '{}'\ntables = ['t']", pooler.url);
        let ended = finish(
            &mut command(folder(&[("config.toml", &follow)]).path(), &["slot", "list"]),
            "",
        )
        .await;
        assert_eq!(ended.code, Some(0), "{ended:?}");
        unchanged("slot list");

        let (_, text) = check(&follow).await;
        assert!(
            text.contains("`max_slot_wal_keep_size`"),
            "it did not read the catalog: {text}"
        );
        unchanged("a sidecar's check");
    }
}

#[tokio::test]
async fn a_node_refuses_a_pooler_in_transaction_mode_before_it_sets_anything() {
    let database = Database::new("").for_log();
    let pooler = Pooler::start(&database, "transaction", 1).await;
    let before = succeed(&mut pooler.as_app(&database));
    let folder = folder(&[("config.toml", &node_config(&pooler.url))]);
    let ended = finish(&mut command(folder.path(), &["serve"]), "").await;
    assert!(ended.err.contains("a pooler in transaction mode"), "{ended:?}");
    assert_eq!(succeed(&mut pooler.as_app(&database)), before);
}

#[tokio::test]
async fn a_node_works_through_a_pooler_in_session_mode() {
    let database = Database::new("").for_log();
    set_odd_defaults(&database);
    let pooler = Pooler::start(&database, "session", 5).await;
    let node = Daemon::with_config(&(node_config(&pooler.url) + "timeout = '80s'")).await;
    assert_eq!(
        node.root().await.run("CREATE t:1; SELECT VALUE id FROM t").await,
        json!(["t:1"])
    );
}
