//! A data folder that is in use, of a newer format or damaged is refused, and left as it is.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Damage, contents, copy_of, cut_in_half, flip_a_bit, remove};
use crate::cli_support::{command, finish, run};
use crate::support::Daemon;

/// A dead daemon. Its rows `t:0` to `t:99` are in table files, and the next 20 only in the log.
async fn crashed() -> Daemon {
    let mut daemon = Daemon::start().await;
    let fill = "FOR $n IN 0..100 { CREATE type::record('t', $n) SET pad = rand::string(1000) }";
    daemon.root().await.run(fill).await;
    daemon.restart().await;
    daemon
        .root()
        .await
        .run(&(100..120).map(|n| format!("CREATE t:{n};")).collect::<String>())
        .await;
    // By the end of one more commit, the last of those is on record.
    daemon.root().await.run("CREATE other").await;
    daemon.kill();
    remove(&daemon.path("data/url"));
    daemon
}

/// The files of the data folder that have `part` in their names.
fn files(folder: &Path, part: &str) -> Vec<PathBuf> {
    let names = contents(&folder.join("data"))
        .into_keys()
        .filter(|name| name.to_string_lossy().contains(part));
    let files: Vec<_> = names.map(|name| folder.join("data").join(name)).collect();
    assert!(!files.is_empty(), "no {part}");
    files
}

#[tokio::test]
async fn a_second_daemon_is_refused_and_the_first_carries_on() {
    let daemon = Daemon::start().await;
    daemon.root().await.run("CREATE t:1").await;
    // The first writes its WATERMARK file after it replies, which would look like the second's doing.
    daemon.freeze().await;
    let before = contents(&daemon.path("data"));
    run(&daemon, &["serve"])
        .await
        .failed(1, &["Another lqrouter is using the data folder"]);
    assert!(contents(&daemon.path("data")) == before, "the folder was changed");
    daemon.signal("CONT");
    assert_eq!(
        daemon.root().await.run("CREATE t:2; SELECT VALUE id FROM t").await,
        json!(["t:1", "t:2"])
    );
}

#[tokio::test]
async fn each_kind_of_damage_is_refused_and_changes_nothing() {
    let damages: &[Damage] = &[
        (
            "FORMAT",
            |file| fs::write(file, "lqrouter 3\n").unwrap(),
            "has format 3, and this lqrouter reads up to 2",
        ),
        (
            "FORMAT",
            |file| fs::write(file, b"\xff").unwrap(),
            "is damaged: its FORMAT file names no format",
        ),
        ("FORMAT", remove, "is damaged: its FORMAT file is missing"),
        ("db/", remove, "is damaged"),
        ("CURRENT", remove, "is damaged"),
        ("CURRENT", flip_a_bit, "is damaged"),
        ("MANIFEST", remove, "is damaged"),
        ("MANIFEST", flip_a_bit, "is damaged"),
        ("MANIFEST", cut_in_half, "is damaged"),
        (".sst", remove, "is damaged"),
        (".sst", cut_in_half, "is damaged"),
        (".log", remove, "cannot be read"),
        (".log", cut_in_half, "cannot be read"),
        (".log", flip_a_bit, "cannot be read"),
    ];
    let original = crashed().await;
    for (part, damage, why) in damages {
        let folder = copy_of(&original.path(""));
        files(folder.path(), part).iter().for_each(|file| damage(file));
        let before = contents(folder.path());
        finish(&mut command(folder.path(), &["serve"]), "")
            .await
            .failed(1, &[why]);
        assert!(contents(folder.path()) == before, "{part}: the folder was changed");
    }
}

#[tokio::test]
async fn a_torn_end_is_no_damage_and_lost_commits_can_be_given_up() {
    let (mut daemon, count) = (crashed().await, "count(SELECT id FROM t)");
    let [log] = &files(&daemon.path(""), ".log")[..] else {
        panic!("not one log")
    };
    let shortened = copy_of(&daemon.path(""));
    // What a power cut can leave of a write that was never synced.
    super::edit(log, |bytes| bytes.extend(b"\x01\x02\x03\x04\x05\x00\x01 torn"));
    daemon.restart().await;
    assert_eq!(daemon.root().await.run(count).await, 120);

    cut_in_half(&files(shortened.path(), ".log")[0]);
    finish(&mut command(shortened.path(), &["serve"]), "")
        .await
        .failed(1, &["delete its WATERMARK file"]);
    remove(&shortened.path().join("data/WATERMARK"));
    let kept = Daemon::in_folder(shortened).await.root().await.run(count).await;
    assert!((101..120).contains(&kept.as_u64().unwrap()), "{kept}");
}

/// A start does not read every block, so this is found by whoever does.
#[tokio::test]
async fn a_damaged_block_is_an_error_and_never_a_wrong_row() {
    let mut daemon = crashed().await;
    for file in files(&daemon.path(""), ".sst") {
        let bytes = fs::read(&file).unwrap();
        if bytes.windows(7).any(|name| name == b"default") {
            flip_a_bit(&file);
        }
    }
    daemon.restart().await;
    let message = daemon.root().await.error("SELECT * FROM t").await;
    assert!(message.contains("checksum mismatch"), "{message}");
    run(&daemon, &["backup", "copy"])
        .await
        .failed(1, &["checksum mismatch", "No backup was made"]);
    assert!(contents(&daemon.path("copy")).is_empty());
}
