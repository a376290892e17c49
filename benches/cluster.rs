//! A cluster beside the local log and beside PostgreSQL alone: `cargo bench --bench cluster`.
//! `DURATION` is the seconds of each run (default 5), and `RUNS` how many a median is taken of (default 3).
//! The folders are in `TMPDIR`, which must be on a disk: in memory, a sync costs nothing.

#[allow(dead_code, unused_imports)]
#[path = "../tests/daemon/support/mod.rs"]
mod support;

use futures_util::future::join_all;
use lqrouter::bench::Report;
use support::postgres::{Cluster, Database, succeed};
use support::{Daemon, PASSWORD, setting};

const WRITERS: usize = 64;
const GROUP: usize = 32;
/// Writes a second while the delay is measured.
const RATE: usize = 200;

#[tokio::main]
async fn main() {
    let server = Cluster::start();
    let setup = server.database("");
    for setting in [
        "fsync = on",
        "shared_buffers = '128MB'",
        "autovacuum = on",
        "wal_level = replica",
    ] {
        setup.run(&format!("ALTER SYSTEM SET {setting}"));
    }
    server.must(&["restart"]);

    println!(
        "| Log | Commits/s, no subscriber | Commits/s, delivered | Delay p50 | Delay p99 |\n|---|---|---|---|---|"
    );
    measure("Local", &[Daemon::start().await]);
    let mut single = None;
    for count in 1..=3 {
        let database = server.database("").for_log();
        let config = format!("[cluster]\nurl = '{}'", database.url());
        let nodes = join_all((0..count).map(|_| Daemon::with_config(&config))).await;
        let rate = measure(&format!("Cluster of {count}"), &nodes);
        single = single.or(Some((rate, database)));
    }
    let (own, database) = single.unwrap();
    let bare = bare_loop(&database);
    println!(
        "\nA bare loop of lq.commit in groups of {GROUP}: {bare:.0} commits/s; one node has {:.2} of that",
        own / bare
    );
    database.run("CREATE TABLE plain (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), doc text)");
    for clients in [1, WRITERS] {
        let rate = pgbench(&database, "INSERT INTO plain (doc) VALUES (repeat('x', 100))", clients);
        println!("pgbench, single-row inserts, {clients} at a time: {rate:.0}/s");
    }
}

fn median(mut run: impl FnMut() -> f64) -> f64 {
    let mut values: Vec<f64> = (0..setting("RUNS", 3)).map(|_| run()).collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Prints a row, and gives its first figure. Writers and subscribers are spread over the nodes.
fn measure(name: &str, nodes: &[Daemon]) -> f64 {
    let drive = |load: &str| -> Report {
        let mut command = Daemon::command(&nodes[0].path(""));
        command.args(["bench", "--json", "--pass", PASSWORD, "--writers", &WRITERS.to_string()]);
        command
            .args(["--duration", &format!("{}s", setting("DURATION", 5))])
            .args(load.split(' '));
        command.args(
            nodes[1..]
                .iter()
                .map(|node| format!("--node=ws://{}/rpc", node.address)),
        );
        serde_json::from_str(&succeed(&mut command)).unwrap()
    };
    let alone = median(|| drive("--workload none").writes_per_second);
    let delivered = median(|| drive("--workload keyed").writes_per_second);
    let paced: Vec<Report> = (0..setting("RUNS", 3))
        .map(|_| drive(&format!("--workload keyed --rate {RATE}")))
        .collect();
    let delay = |of: fn(&Report) -> f64| {
        let mut each = paced.iter().map(of);
        median(|| each.next().unwrap())
    };
    let (p50, p99) = (delay(|report| report.delay_p50_ms), delay(|report| report.delay_p99_ms));
    println!("| {name} | {alone:.0} | {delivered:.0} | {p50:.2} ms | {p99:.2} ms |");
    alone
}

/// One connection commits what the node committed, under new keys. PostgreSQL makes the groups itself.
fn bare_loop(database: &Database) -> f64 {
    database.run(
        "CREATE TABLE sample AS SELECT touched[1] AS key, entry FROM lq.log WHERE cardinality(touched) = 1
         ORDER BY vs DESC OFFSET 10 LIMIT 1",
    );
    let script = format!(
        "SELECT 1 / (count(*) FILTER (WHERE answer.versionstamp > 0) = {GROUP})::int
        FROM (SELECT vs, time FROM lq.log ORDER BY vs DESC LIMIT 1) head, sample,
            (SELECT gen_random_uuid() AS id FROM generate_series(1, {GROUP})) member,
            LATERAL (SELECT ARRAY[substr(key, 1, 8) || uuid_send(id)] AS keys) new,
            lq.commit((head.vs, head.time, id, ARRAY[key], '{{}}', '{{1}}', keys, '{{}}',
                keys, ARRAY[substr(entry, 1, length(entry) / 2)], '{{}}', '{{}}', entry)::lq.txn) answer"
    );
    pgbench(database, &script, 1) * GROUP as f64
}

/// Runs of the script a second.
fn pgbench(database: &Database, script: &str, clients: usize) -> f64 {
    std::fs::write(database.cluster.folder.join("script"), script).unwrap();
    median(|| {
        let mut pgbench = database.cluster.command("pgbench");
        pgbench.env("PGOPTIONS", "-c jit=off -c plan_cache_mode=force_generic_plan");
        pgbench.args(["-n", "-M", "prepared", "-f", "script", "-c", &clients.to_string()]);
        let output = succeed(pgbench.args(["-T", &setting("DURATION", 5).to_string(), &database.name]));
        let rate = output
            .split_once("tps = ")
            .and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        rate.expect("pgbench finished no transaction: raise DURATION")
    })
}
