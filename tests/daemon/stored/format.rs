//! Pins the stored format. What is in `tests/stored` was written by the first release of its format and
//! is never written again: a change that fails here needs a new format number, and a way from the old one.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lqrouter::catalog::Space;
use lqrouter::object;
use lqrouter::store::{Draft, Options, Store};
use lqrouter::value::RecordId;
use serde_json::{Value, json};

use super::backup::restore;
use super::copy_of;
use crate::cli_support::run;
use crate::support::{Daemon, column};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/format-1").join(name)
}

fn open(path: &Path) -> Arc<Store> {
    let retention = Duration::from_hours(1_000_000);
    let options =
        Options { path: path.into(), sync: true, retention, max_size: u64::MAX, on_demand: false, memory: 8 << 20 };
    Store::open(options).unwrap()
}

/// What `migrations`, `first.surql` and `second.surql` made.
async fn assert_has_everything(daemon: &Daemon) {
    let mut root = daemon.root().await;
    let typed = "[NULL, true, -1, 1.5f, 1.50dec, 'é', <bytes>'ab', d'2026-01-05T09:30:00.123456789Z', 1h2ns,
        u'018f3c2e-7b1a-7c00-8000-0123456789ab', note:1, 1..=2, { a: [NONE] }]";
    let keyed = "[keyed:-7, keyed:text, keyed:u'018f3c2e-7b1a-7c00-8000-0123456789ab', keyed:[1, 'a'], keyed:{ a: 1 }]";
    for (query, expected) in [
        ("SELECT VALUE [id, n, twice] FROM note", json!([["note:1", 11, 22], ["note:2", 2, 4], ["note:4", 4, 8]])),
        ("SELECT VALUE id FROM note WHERE title = 'two'", json!(["note:2"])),
        ("SELECT VALUE id FROM note WHERE owner = user:ada AND n > 4", json!(["note:1"])),
        ("SELECT VALUE id FROM note WHERE tags CONTAINS 'a'", json!(["note:1"])),
        (&format!("count(SELECT id FROM {keyed})"), json!(5)),
        (&format!("<string> typed:1.values = <string> {typed}"), json!(true)),
        ("fn::double($least)", json!(4)),
        ("object::keys((INFO FOR DB).tables)", json!(["applied", "keyed", "note", "typed", "user"])),
    ] {
        assert_eq!(root.run(query).await, expected, "{query}");
    }
    assert!(root.error("CREATE note:5 SET n = 5, title = 'one'").await.contains("by_title"));
    assert!(root.error("CREATE note:5 SET n = 0").await.contains("$value > 0"));
    let seen = daemon.user("user:ada").await.run("array::sort(SELECT VALUE [id, secret] FROM note)").await;
    assert_eq!(seen, json!([["note:1", null], ["note:4", null]]));
    run(daemon, &["sql", "--user", "reader", "--pass", "reader-password", "note:2.n"]).await.succeeded();
    assert!(!daemon.log().contains("migration"), "the migration is known, and counts as unchanged");
}

#[tokio::test]
async fn a_folder_of_format_1_opens_with_its_rows_definitions_events_and_cursors() {
    let mut daemon = Daemon::in_folder(copy_of(&fixture(""))).await;
    assert_has_everything(&daemon).await;
    let since: Value = serde_json::from_slice(&std::fs::read(fixture("since.json")).unwrap()).unwrap();
    let mut root = daemon.root().await;
    root.hello().await;
    root.run_with("LIVE SELECT n FROM note SYNC SINCE $since", json!({ "since": since })).await;
    let mut missed = Vec::new();
    while let frame = root.notification().await
        && frame["action"] != "READY"
    {
        missed.extend(frame["changes"].as_array().into_iter().flatten().map(|change| change["op"].to_string()));
    }
    missed.sort();
    assert_eq!(missed, [r#""delete""#, r#""enter""#, r#""update""#], "Resumable");
    root.run("LIVE CHANGES FOR TABLE note CURSOR indexer").await;
    let commits = root.settle().await;
    let changes = commits[0]["changes"].as_array().unwrap();
    assert_eq!(column(changes, "action"), json!(["UPDATE", "DELETE"]));
    assert_eq!(json!([changes[0]["before"]["n"], changes[0]["after"]["n"]]), json!([1, 11]));

    root.run("CREATE note:6 SET n = 6, title = 'six'").await;
    daemon.restart().await;
    assert_eq!(daemon.root().await.run("count(SELECT id FROM note)").await, 4);
}

#[tokio::test]
async fn a_backup_of_format_1_restores() {
    let target = copy_of(&fixture(""));
    std::fs::remove_dir_all(target.path().join("data")).unwrap();
    restore(&fixture("backup"), target.path()).await.succeeded();
    assert_has_everything(&Daemon::in_folder(target).await).await;
}

#[test]
fn those_who_resume_from_before_a_restart_share_one_parsed_catalog() {
    let folder = copy_of(&fixture("data"));
    let store = open(folder.path());
    // Commit 3 is the first after the migration, and none from 18 on defines anything.
    let [early, again, late, later] = [3, 3, 18, 19].map(|at| store.view_at(at).unwrap().definitions().clone());
    assert!(Arc::ptr_eq(&early, &again) && Arc::ptr_eq(&late, &later) && !Arc::ptr_eq(&early, &late));
    store.close().unwrap();
}

#[test]
fn the_bytes_of_rows_events_and_history_are_pinned() {
    let folder = tempfile::TempDir::new().unwrap();
    let (store, id) = (open(folder.path()), RecordId::new("t", "a"));
    let row = |n: i64| Some(object! { "id" => id.clone(), "n" => n });
    // A followed commit that creates the row, and a local one that writes it twice.
    for (time, source, images) in
        [(0x11, Some((0x77, true)), vec![None, row(1)]), (0x22, None, vec![row(1), row(2), row(3)])]
    {
        let draft = Draft::new(store.tip(), usize::MAX);
        for [before, after] in images.array_windows() {
            draft.put_row(Space(0x100), id.clone(), before.clone(), after.clone()).unwrap();
        }
        let mut changes = draft.finish().changes;
        (changes.time, changes.source) = (Some(time), source);
        store.append(changes).unwrap();
    }
    store.close().unwrap();

    let families = ["default", "events", "history"];
    let db =
        rocksdb::DB::open_cf_for_read_only(&Default::default(), folder.path().join("db"), families, false).unwrap();
    let mut stored = String::new();
    for family in families {
        for (key, value) in db.iterator_cf(db.cf_handle(family).unwrap(), rocksdb::IteratorMode::Start).flatten() {
            let hex = |bytes| data_encoding::HEXLOWER.encode(bytes);
            let value = if key.ends_with(b"epoch") { format!("{} random bytes", value.len()) } else { hex(&value) };
            stored += &format!("{family} {} = {value}\n", hex(&key));
        }
    }
    let pinned = std::fs::read_to_string(fixture("bytes.txt")).unwrap();
    let bare = |text: &str| {
        text.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).collect::<String>()
    };
    assert!(bare(&stored) == bare(&pinned), "now stored:\n{stored}");
}
