//! Migrations run once, in order, and wholly or not at all.

use std::fs;

use serde_json::json;

use crate::cli_support::{command, finish, folder};
use crate::support::Daemon;

const CONFIG: (&str, &str) = ("config.toml", "[schema]\nmigrations = 'm'");

#[tokio::test]
async fn each_runs_once_in_the_order_of_its_number() {
    let files = [
        CONFIG,
        (
            "m/10_later.SURQL",
            "\u{feff}-- Saved on Windows\r\nUPDATE log:1 SET ran += 9 + string::len('\r\n');\r\n",
        ),
        ("m/9_first.surql", "UPSERT log:1 SET ran = array::append(ran ?? [], 9)"),
        ("m/notes.txt", "not a migration"),
    ];
    let mut daemon = Daemon::in_folder(folder(&files)).await;
    fs::write(daemon.path("m/11_new.surql"), "UPDATE log:1 SET ran += 11").unwrap();
    fs::write(daemon.path("m/9_first.surql"), "DELETE log").unwrap();
    daemon.restart().await;
    assert_eq!(daemon.root().await.run("log:1.ran").await, json!([9, 10, 11]));
    assert_eq!(daemon.log().matches("was edited").count(), 1);
}

#[tokio::test]
async fn one_that_fails_leaves_nothing_and_can_be_corrected() {
    let folder = folder(&[
        CONFIG,
        ("m/1.surql", "CREATE t:1"),
        ("m/2.surql", "DEFINE TABLE u; CREATE t:2; CREATE t:1"),
    ]);
    finish(&mut command(folder.path(), &["serve"]), "")
        .await
        .failed(1, &["2.surql", "none of it was applied", "statement 3"]);
    fs::write(folder.path().join("m/2.surql"), "DEFINE TABLE u; CREATE t:3").unwrap();
    let daemon = Daemon::in_folder(folder).await;
    assert_eq!(
        daemon.root().await.run("SELECT VALUE id FROM t").await,
        json!(["t:1", "t:3"])
    );
}

#[tokio::test]
async fn a_bad_file_is_found_before_anything_is_written() {
    let cases = [
        (
            ("m/2.surql", "CREATE t;\nSELEC * FROM t"),
            "2.surql: Parse error: line 2",
        ),
        (
            ("m/2.surql", "DEFINE USER u ON ROOT PASSWORD 'hunter2' ROLS OWNER"),
            "2.surql: Parse error: line 1",
        ),
        (("m/schema.surql", ""), "starts with its number"),
        (("m/01_again.surql", ""), "same number"),
    ];
    for (file, phrase) in cases {
        let folder = folder(&[CONFIG, ("m/1.surql", "CREATE t:1"), file]);
        for name in ["check", "serve"] {
            let ended = finish(&mut command(folder.path(), &[name]), "").await;
            ended.failed(1, &[phrase]);
            assert!(!ended.err.contains("hunter2"));
        }
        assert!(!folder.path().join("data").exists());
    }
}
