//! The files in `deploy`: their settings work, and the metrics that they name exist.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Sidecar, lqrouter};
use crate::support::Daemon;
use crate::support::postgres::{Cluster, Database, succeed};

fn path(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(file)
}

fn read(file: &str) -> String {
    fs::read_to_string(path(file)).unwrap()
}

/// The first group of each match.
fn found(pattern: &str, text: &str) -> BTreeSet<String> {
    regex::Regex::new(pattern)
        .unwrap()
        .captures_iter(text)
        .map(|groups| groups[1].into())
        .collect()
}

async fn scrape(daemon: &Daemon) -> String {
    String::from_utf8(daemon.http("GET /metrics", &[], b"").await.2).unwrap()
}

#[tokio::test]
async fn every_metric_that_is_named_exists_and_every_one_is_in_the_manual() {
    let database = Database::new("CREATE TABLE t (id int PRIMARY KEY)");
    let node = Daemon::with_config(&format!("cluster.url = '{}'", Database::new("").for_log().url())).await;
    let exposed = scrape(&Sidecar::of(&database, &["t"]).await.daemon).await + &scrape(&node).await;
    let series = found(r"(?m)^(lqrouter_\w+)", &exposed);
    let families = found(r"(?m)^# TYPE (\w+)", &exposed);
    let [alerts, manual] = ["deploy/prometheus/alerts.yml", "docs/operations.md"].map(read);
    for text in [&alerts, &read("deploy/grafana/dashboard.json")] {
        let named = found(r"\b(lqrouter_\w+)", text);
        assert!(named.len() > 10);
        assert_eq!(
            Vec::from_iter(named.difference(&series)),
            [""; 0],
            "there are no such metrics"
        );
    }
    let listed = found(r"(?m)^\| `(lqrouter_\w+?)(_total)?` \|", &manual);
    assert_eq!(
        Vec::from_iter(listed.symmetric_difference(&families)),
        [""; 0],
        "the manual and /metrics differ"
    );
    for reason in found(r#"reason=~"(.+?)""#, &alerts)
        .iter()
        .flat_map(|reasons| reasons.split('|'))
    {
        assert!(
            exposed.contains(&format!("reason=\"{reason}\"")),
            "no subscription ends with {reason}"
        );
    }
    assert_eq!(found(r"alert: (\w+)", &alerts), found(r"`(Lqrouter\w+)`", &manual));
}

#[tokio::test]
async fn the_compose_files_serve_a_user_their_rows_from_postgres() {
    let cluster = Cluster::start();
    fs::copy(path("deploy/compose/init.sql"), cluster.folder.join("init.sql")).unwrap();
    succeed(
        cluster
            .command("psql")
            .env("FOLLOW_PASSWORD", "p")
            .args(["-Xv", "ON_ERROR_STOP=1", "-f", "init.sql"]),
    );
    let config = read("deploy/compose/config.toml")
        .replace("0.0.0.0:8001", "127.0.0.1:0")
        .replace("\"migrations\"", &format!("{:?}", path("deploy/compose/migrations")));
    let config = format!(
        "{config}url = 'postgres://lqrouter:p@127.0.0.1:{}/postgres'",
        cluster.port
    );
    let (is_ready, findings) = lqrouter(&config, &["check"]);
    assert!(is_ready, "{findings}");
    let sidecar = Sidecar::start(&config).await;
    let mut user = sidecar.daemon.user("users:one").await;
    assert_eq!(
        user.run("SELECT VALUE body FROM notes").await,
        json!(["Hello from PostgreSQL"])
    );
}

#[test]
fn the_other_configs_are_valid() {
    let manifests = ["sidecar", "standalone"].map(|name| read(&format!("deploy/kubernetes/{name}.yaml")));
    let embedded = manifests
        .iter()
        .map(|manifest| found(r"config.toml: \|\n((?:    .*\n|\n)+)", manifest));
    for config in embedded
        .map(|mut found| found.pop_first().unwrap())
        .chain([read("deploy/systemd/config.toml")])
    {
        let folder = crate::cli_support::folder(&[("config.toml", &config)]);
        lqrouter::config::load(Some(&folder.path().join("config.toml")), []).unwrap();
    }
}
