//! Following PostgreSQL, each figure beside its baseline: `cargo bench --bench follow`.
//! `ROWS` scales the work; the default is 1,000,000.

#[allow(dead_code, unused_imports)]
#[path = "../tests/daemon/support/mod.rs"]
mod support;

use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::json;
use support::postgres::{Cluster, Database, succeed};
use support::{Client, Daemon, setting};

const PROJECTS: usize = 10_000;

#[tokio::main]
async fn main() {
    let rows = setting("ROWS", 1_000_000) as usize;
    let table = |name| {
        format!("CREATE TABLE {name} (id int8 PRIMARY KEY, project int, title text, done bool, at timestamptz);")
    };
    let database = Cluster::start().database(&format!(
        "{} {} INSERT INTO issues SELECT n, n % {PROJECTS}, md5(n::text), false, now() FROM generate_series(1, {rows}) n",
        table("issues"),
        table("baseline")
    ));
    database.publish(&["issues"]);
    for setting in ["fsync = on", "shared_buffers = '128MB'"] {
        database.run(&format!("ALTER SYSTEM SET {setting}"));
    }
    database.cluster.must(&["restart"]);
    let mut daemon = copy(&database, rows).await;
    delay(&database, &daemon, (rows / 100).clamp(2, PROJECTS)).await;
    // Last, so that it does not share the cores with the compaction of the copy.
    for round in 0..3 {
        backlog(&database, &mut daemon, rows / 10, round).await;
    }
}

fn timed(work: impl FnOnce() -> String) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

async fn caught_up(daemon: &Daemon) -> Client {
    let mut root = daemon.root().await;
    root.hello().await;
    root.must("wait", json!([])).await;
    root
}

/// Our time includes the daemon's start.
async fn copy(database: &Database, rows: usize) -> Daemon {
    let file = database.cluster.folder.join("rows");
    database.run(&format!("COPY issues TO '{}'", file.display()));
    let baseline = timed(|| database.run(&format!("COPY baseline FROM '{}'", file.display())));
    let started = Instant::now();
    let daemon = Daemon::with_config(&(database.section(&["issues"]) + "[limits]\nquery_timeout = '80s'")).await;
    let mut root = caught_up(&daemon).await;
    let own = started.elapsed().as_secs_f64();
    let peak = daemon.peak_memory();
    assert_eq!(
        root.run("SELECT count() FROM issues GROUP ALL").await,
        json!([{ "count": rows }])
    );
    println!(
        "copy of {rows} rows: {own:.2} s, peak {peak} MiB; COPY {baseline:.2} s; ratio {:.2}",
        own / baseline
    );
    daemon
}

/// Our time runs from when the daemon listens, which is when it starts to connect to PostgreSQL.
async fn backlog(database: &Database, daemon: &mut Daemon, count: usize, round: usize) {
    daemon.signal("TERM");
    daemon.exited().await;
    database.run("SELECT pg_create_logical_replication_slot('baseline', 'pgoutput')");
    database.run(&format!(
        "DO $$ BEGIN FOR n IN 1..{count} LOOP
            SET LOCAL synchronous_commit = off; UPDATE issues SET title = 'round {round}' WHERE id = n; COMMIT;
        END LOOP; END $$"
    ));
    database.run("CHECKPOINT");
    let end = database.run("SELECT pg_current_wal_lsn()");
    let options = "-S baseline --start --no-loop -o proto_version=1 -o publication_names=lqrouter -f received -d";
    let mut reader = database.cluster.command("pg_recvlogical");
    let baseline = timed(|| succeed(reader.args(options.split(' ')).args([&database.name, "-E", &end])));
    daemon.restart().await;
    let started = Instant::now();
    let mut root = caught_up(daemon).await;
    let own = started.elapsed().as_secs_f64();
    assert_eq!(
        root.run(&format!(
            "SELECT count() FROM issues WHERE title = 'round {round}' GROUP ALL"
        ))
        .await,
        json!([{ "count": count }])
    );
    database.run("SELECT pg_drop_replication_slot('baseline')");
    println!(
        "backlog of {count} transactions: {own:.2} s; pg_recvlogical {baseline:.2} s; ratio {:.2}",
        own / baseline
    );
}

/// From sending an UPDATE to its notification, so PostgreSQL's own commit is included.
async fn delay(database: &Database, daemon: &Daemon, subscriptions: usize) {
    let mut root = daemon.root().await;
    for project in 0..subscriptions {
        root.run(&format!("LIVE SELECT * FROM issues WHERE project = {project}"))
            .await;
    }
    let mut psql = database.psql().stdin(Stdio::piped()).spawn().unwrap();
    let mut delays: Vec<Duration> = Vec::new();
    for round in 0..1000 {
        let (id, started) = (1 + round % (subscriptions - 1), Instant::now());
        let sql = format!("UPDATE issues SET title = '{round}' WHERE id = {id};\n");
        psql.stdin.as_ref().unwrap().write_all(sql.as_bytes()).unwrap();
        assert_eq!(root.notification().await["result"]["title"], round.to_string());
        delays.push(started.elapsed());
    }
    psql.wait().unwrap();
    delays.sort();
    println!(
        "delay with {subscriptions} subscriptions: p50 {:.2?}, p99 {:.2?}",
        delays[499], delays[989]
    );
}
