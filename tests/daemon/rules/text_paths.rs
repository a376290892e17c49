//! A path that is given as text can read anything, so nothing that it reads is shared or dropped.

use serde_json::json;

use super::notified;
use crate::support::Daemon;

const CREATE: &str = "CREATE t:1 SET notes = [{ by: user:ann }, { by: user:bob }]";

#[tokio::test]
async fn users_do_not_share_a_result_that_reads_the_identity_out_of_sight() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    let vars = json!({ "path": "notes[WHERE by = $auth].by" });
    for (schema, query) in [
        ("", "VALUE type::field('notes[WHERE by = $auth].by') FROM t"),
        ("", "VALUE type::fields([$path]) FROM t"),
        ("", "VALUE (SELECT VALUE type::field($path) FROM $parent) FROM t"),
        ("", "* OMIT 'notes[WHERE by != $auth]' FROM t"),
        (
            "DEFINE FIELD own ON t COMPUTED type::field('notes[WHERE by = $auth]')",
            "own FROM t",
        ),
    ] {
        for mode in ["", "SYNC"] {
            root.run(&format!(
                "REMOVE TABLE IF EXISTS t; DEFINE TABLE t PERMISSIONS FULL; {schema}"
            ))
            .await;
            let mut users = Vec::new();
            for (own, other) in [("user:ann", "user:bob"), ("user:bob", "user:ann")] {
                let mut user = daemon.user(own).await;
                user.hello().await;
                user.run_with(&format!("LIVE SELECT {query} {mode}"), vars.clone())
                    .await;
                // `wait` does not speak for a result until it is ready.
                while mode == "SYNC" && user.notification().await["action"] != "READY" {}
                users.push((user, own, other));
            }
            root.run(CREATE).await;
            for (mut user, own, other) in users {
                let frames = json!(user.settle().await).to_string();
                assert!(
                    frames.contains(own) && !frames.contains(other),
                    "{query} {mode}: {frames}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_rule_that_reads_the_identity_in_text_is_judged_for_each_user() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE t PERMISSIONS FOR select WHERE type::field('notes[WHERE by = $auth]')")
        .await;
    let mut ann = daemon.user("user:ann").await;
    let mut eve = daemon.user("user:eve").await;
    ann.run("LIVE SELECT VALUE id FROM t").await;
    eve.run("LIVE SELECT VALUE id FROM t").await;
    root.run(CREATE).await;
    assert_eq!(notified(&mut ann).await, json!(["t:1"]));
    assert_eq!(notified(&mut eve).await, json!([]));
}

#[tokio::test]
async fn a_param_that_only_the_text_names_is_kept() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE t").await;
    for at in [0, 1] {
        root.run_with("LIVE SELECT VALUE type::field('list[$at]') FROM t", json!({ "at": at }))
            .await;
    }
    root.run("CREATE t:1 SET list = [10, 11]").await;
    let mut results = notified(&mut root).await;
    results.as_array_mut().unwrap().sort_by_key(|result| result.as_i64());
    assert_eq!(results, json!([10, 11]));
}
