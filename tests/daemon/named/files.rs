//! The folder: how files are saved, reloading, checking, types and indexes.

use std::fs;

use serde_json::{Value, json};

use super::{ADD, NOTES, greeted, opened, refusal, reload, start};
use crate::cli_support::run;
use crate::support::{Client, eventually};

#[tokio::test]
async fn files_load_the_same_however_they_were_saved() {
    const QUERY: &str = "SELECT n FROM note\nWHERE n < 3\nORDER BY n";
    let saved = [
        ("queries/bom.surql", format!("\u{feff}{QUERY}")),
        ("queries/crlf.surql", QUERY.replace('\n', "\r\n") + "\r\n"),
        ("queries/comments.surql", format!("-- Mine\n/* $a */ {QUERY}; -- $b")),
        ("queries/Upper.SURQL", QUERY.into()),
        ("queries/live.surql", format!("LIVE {QUERY}")),
        ("queries/sync.surql", format!("live {QUERY} sync;\n")),
        ("queries/..data/linked.surql", QUERY.into()),
        ("queries/.hidden.surql", "broken (".into()),
        ("queries/live.surql~", "broken (".into()),
        ("queries/#live.surql#", "broken (".into()),
        ("queries/README.md", "broken (".into()),
    ];
    let files: Vec<(&str, &str)> = saved.iter().map(|(name, text)| (*name, text.as_str())).collect();
    let daemon = start("", &files).await;
    std::os::unix::fs::symlink("..data/linked.surql", daemon.path("queries/linked.surql")).unwrap();
    std::os::unix::fs::symlink("nowhere", daemon.path("queries/.#lock.surql")).unwrap();
    let wide = format!("\u{feff}{QUERY}");
    let wide: Vec<u8> = wide.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(daemon.path("queries/wide.surql"), wide).unwrap();
    reload(&daemon, "reloaded the named queries").await;

    let mut ann = greeted(&daemon, "user:ann").await;
    for name in ["bom", "crlf", "comments", "Upper", "live", "sync", "linked", "wide"] {
        let reply = ann.must("named", json!([name])).await;
        assert_eq!(reply["rows"], json!([{ "n": 1 }, { "n": 2 }]), "{name}");
        ann.must("named", json!([name, [], { "live": true }])).await;
    }
}

#[tokio::test]
async fn a_reload_ends_only_what_has_changed_and_a_bad_file_changes_nothing() {
    let names = ["same", "changed", "removed"];
    let paths = names.map(|name| format!("queries/{name}.surql"));
    let daemon = start(
        "",
        &paths
            .each_ref()
            .map(|path| (path.as_str(), "SELECT n FROM note WHERE n = 1")),
    )
    .await;
    let mut ann = greeted(&daemon, "user:ann").await;
    let mut ids = Vec::new();
    for name in names {
        let id = ann.must("named", json!([name, {}, { "live": true }])).await["id"].take();
        opened(&mut ann, &id).await;
        ids.push(id);
    }

    fs::write(daemon.path(&paths[1]), "SELECT n FROM note WHERE n = 2").unwrap();
    fs::remove_file(daemon.path(&paths[2])).unwrap();
    for bad in ["SELECT FROM", "SELECT m FROM note"] {
        fs::write(daemon.path("queries/bad.surql"), bad).unwrap();
        reload(&daemon, "the named queries stay as they were").await;
        assert_eq!(ann.must("named", json!(["changed"])).await["rows"], json!([{ "n": 1 }]));
        assert!(ann.settle().await.is_empty());
    }
    assert!(daemon.log().contains("bad.surql: The table 'note' has no field `m`"));

    fs::remove_file(daemon.path("queries/bad.surql")).unwrap();
    reload(&daemon, "reloaded the named queries").await;
    let frames = ann.settle().await;
    let reason = |id: &Value| {
        frames
            .iter()
            .find(|frame| frame["id"] == *id)
            .map(|frame| frame["reason"].clone())
    };
    let reasons: Vec<_> = ids.iter().map(reason).collect();
    assert_eq!(reasons, [None, Some(json!("CHANGED")), Some(json!("REMOVED"))]);
    assert_eq!(ann.must("named", json!(["changed"])).await["rows"], json!([{ "n": 2 }]));
    assert!(
        refusal(&mut ann, "named", json!(["removed"]))
            .await
            .contains("does not exist")
    );
}

async fn indexes(root: &mut Client) -> Vec<String> {
    let info = root.run("INFO FOR TABLE note").await;
    info["indexes"].as_object().unwrap().keys().cloned().collect()
}

#[tokio::test]
async fn indexes_come_and_go_with_the_queries() {
    let daemon = start("", &[NOTES]).await;
    let mut root = daemon.root().await;
    // The rule picks the rows, and the query orders them.
    assert_eq!(indexes(&mut root).await, ["owner_n_named"]);

    let by_state = "SELECT * FROM note WHERE state = $state AND due < $now";
    fs::write(daemon.path(NOTES.0), by_state).unwrap();
    fs::write(daemon.path("queries/later.surql"), "SELECT * FROM later WHERE a = $a").unwrap();
    reload(&daemon, "reloaded the named queries").await;
    eventually("the index is replaced", async || {
        indexes(&mut root).await == ["state_due_named"]
    })
    .await;
    root.run("CREATE later SET a = 1").await;
    eventually("a new table gets its index", async || {
        root.run("INFO FOR TABLE later").await["indexes"]["a_named"].is_string()
    })
    .await;
    // Nobody chose it, so it refuses no value.
    root.run("CREATE later SET a = string::repeat('x', 100000) RETURN NONE")
        .await;
}

#[tokio::test]
async fn generate_writes_the_same_types_with_a_daemon_or_without() {
    let full = "SELECT *, owner.name AS by, count(SELECT id FROM note) AS all, n + 1 AS next FROM note
        WHERE state IN $states AND due > $after LIMIT $limit ?? $most";
    let files = [
        ADD,
        ("queries/it's \"all\".surql", full),
        ("queries/one.surql", "RETURN 1"),
    ];
    let mut daemon = start("", &files).await;
    let check = ["generate", "out/queries.ts", "--check"];
    run(&daemon, &check).await.failed(1, &["cannot be read"]);
    run(&daemon, &check[..2]).await.succeeded();
    let expected = r#"// Written by `lqrouter generate`. Do not edit.
import type { Datetime, RecordId } from "lqrouter";

export interface Queries {
  "add": {
    language: "surrealql";
    kind: "write";
    values: { "n": number; "owner": RecordId };
    row: { "n": number };
  };
  "it's \"all\"": {
    language: "surrealql";
    kind: "live";
    values: { "after": Date; "limit"?: unknown; "states": readonly ("open" | "closed")[] };
    row: { "id": RecordId; "due"?: undefined | Datetime; "n": number; "owner": RecordId; "state": "open" | "closed"; "by"?: string | undefined; "all": number; "next": unknown };
  };
  "one": {
    language: "surrealql";
    kind: "read";
    values: Record<string, never>;
    row: number;
  };
}
"#;
    assert_eq!(fs::read_to_string(daemon.path("out/queries.ts")).unwrap(), expected);

    daemon.kill();
    run(&daemon, &check).await.succeeded();
    assert!(
        run(&daemon, &["check"])
            .await
            .succeeded()
            .contains("Checked 3 query files")
    );
    fs::write(daemon.path("queries/one.surql"), "RETURN 'a'").unwrap();
    run(&daemon, &check).await.failed(1, &["is stale"]);
    fs::write(daemon.path("queries/one.surql"), "UPDATE note SET m = 1").unwrap();
    run(&daemon, &["check"]).await.failed(1, &["one.surql", "no field `m`"]);
    fs::write(daemon.path("queries/one.sql"), "SELECT 1").unwrap();
    run(&daemon, &["check"]).await.failed(1, &["are both the query 'one'"]);
}
