//! `lqrouter backup` and `lqrouter restore`.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};

use super::{Damage, contents, copy_of, cut_in_half, edit, flip_a_bit, remove};
use crate::cli_support::{Ended, command, finish, folder, run};
use crate::storage::{cursor, is_truncated};
use crate::support::Daemon;
use crate::support::replica::{Held, Replica};

/// More than one piece.
const FILL: &str = "FOR $n IN 0..30 { CREATE bulk SET pad = string::repeat('x', 100000) }";

pub async fn restore(backup: &Path, into: &Path) -> Ended {
    finish(&mut command(into, &["restore", backup.to_str().unwrap()]), "").await
}

fn manifest(backup: &Path) -> Value {
    serde_json::from_slice(&fs::read(backup.join("backup.json")).unwrap()).unwrap()
}

#[tokio::test]
async fn a_backup_during_writes_restores_the_state_of_one_commit() {
    let daemon = Daemon::start().await;
    let (mut root, is_done) = (daemon.root().await, Cell::new(false));
    root.run(FILL).await;
    root.run("CREATE gone SET text = 'was removed'; REMOVE TABLE gone")
        .await;
    let schema = "DEFINE TABLE t PERMISSIONS FOR select WHERE n = 1; DEFINE INDEX by_n ON t FIELDS n UNIQUE";
    let start = root
        .entry(&format!("{schema}; CREATE total:1 SET n = 0"), json!({}))
        .await["versionstamp"]
        .take();
    let write = "BEGIN; UPDATE total:1 SET n += 1; CREATE t SET n = total:1.n; COMMIT";
    let before = root.entry(write, json!({})).await["versionstamp"].as_u64().unwrap();
    let writing = async {
        while !is_done.get() {
            root.run(write).await;
        }
    };
    let backing_up = async {
        let ended = run(&daemon, &["backup", "copy"]).await;
        is_done.set(true);
        ended
    };
    let (ended, ()) = tokio::join!(backing_up, writing);
    assert!(ended.err.contains("Wrote and verified copy") && ended.succeeded().is_empty());
    let (backup, target) = (daemon.path("copy"), folder(&[]));
    let at = manifest(&backup)["versionstamp"].as_u64().unwrap();
    assert!(at >= before, "it has all that was acknowledged before it began");
    assert_eq!(
        backup.join("entries").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert!(!String::from_utf8_lossy(&contents(&backup)[Path::new("entries")]).contains("was removed"));

    restore(&backup, target.path()).await.succeeded();
    let restored = Daemon::in_folder(target).await;
    let (mut copy, total) = (restored.root().await, at - start.as_u64().unwrap());
    let all = json!((1..=total).collect::<Vec<_>>());
    let read = "[total:1.n, array::sort(SELECT VALUE n FROM t), (SELECT VALUE n FROM t WHERE n > 0 ORDER BY n)]";
    assert_eq!(copy.run(read).await, json!([total, all, all]));
    for same in ["INFO FOR DB", "INFO FOR TABLE t", "SELECT * FROM bulk"] {
        assert!(copy.run(same).await == root.run(same).await, "{same}");
    }
    assert_eq!(
        restored.user("user:1").await.run("SELECT VALUE n FROM t").await,
        json!([1])
    );
    assert!(copy.error("CREATE t SET n = 1").await.contains("by_n"));
    assert_eq!(copy.entry(write, json!({})).await["versionstamp"], at + 1);
}

#[tokio::test]
async fn a_restore_opens_a_new_epoch() {
    let mut daemon = Daemon::start().await;
    let (mut root, mut replica) = (daemon.root().await, Replica::default());
    // Both stand at the backup's very commit, so that only the epoch tells them from the restored one's own.
    let cursor = cursor(&mut daemon.root().await).await;
    root.hello().await;
    replica.subscribe(&mut root, Held::new("* FROM t")).await;
    replica.verify(&mut root).await;
    run(&daemon, &["backup", "copy"]).await.succeeded();
    root.run("CREATE t:lost").await;
    daemon.kill();
    fs::rename(daemon.path("data"), daemon.path("old")).unwrap();
    run(&daemon, &["restore", "copy"]).await.succeeded();
    daemon.restart().await;

    assert!(is_truncated(&daemon, &cursor).await);
    let (mut root, mut held) = (daemon.root().await, replica.disconnect().remove(0));
    root.hello().await;
    held.may_reset = Some("TRUNCATED");
    replica.subscribe(&mut root, held).await;
    assert_eq!(replica.verify(&mut root).await[0]["action"], "RESET");
    root.run("CREATE t:new").await;
    daemon.restart().await;
    let (mut root, held) = (daemon.root().await, replica.disconnect().remove(0));
    root.hello().await;
    replica.subscribe(&mut root, held).await;
    replica.verify(&mut root).await;
    assert_eq!(root.run("SELECT VALUE id FROM t").await, json!(["t:first", "t:new"]));
}

#[tokio::test]
async fn only_an_owner_of_the_root_gets_a_backup() {
    let daemon = Daemon::with_config("auth.guests = true").await;
    let mut root = daemon.root().await;
    root.run(
        "DEFINE USER editor ON ROOT PASSWORD 'p' ROLES EDITOR; DEFINE USER local ON NAMESPACE PASSWORD 'p' ROLES OWNER",
    )
    .await;
    for user in ["editor", "local"] {
        run(&daemon, &["backup", "copy", "--user", user, "--pass", "p"])
            .await
            .failed(1, &["Not enough permissions"]);
    }
    for mut client in [daemon.connect().await, daemon.user("user:1").await] {
        assert_eq!(client.call("backup", json!([0])).await["error"]["kind"], "NotAllowed");
    }
    for params in [json!([]), json!([7]), json!([-1]), json!(["0"])] {
        assert!(
            root.call("backup", params).await["error"]["message"]
                .as_str()
                .unwrap()
                .contains("[0] to begin")
        );
    }
    run(&daemon, &["backup", "copy"]).await.succeeded();
}

#[tokio::test]
async fn neither_command_overwrites_and_a_damaged_backup_is_refused() {
    let mut daemon = Daemon::start().await;
    run(&daemon, &["backup", "copy"]).await.succeeded();
    let backup = contents(&daemon.path("copy"));
    run(&daemon, &["backup", "copy"]).await.failed(1, &["is not empty"]);
    assert!(contents(&daemon.path("copy")) == backup);
    run(&daemon, &["restore", "copy"])
        .await
        .failed(1, &["Another lqrouter is using"]);
    assert!(
        run(&daemon, &["restore", "--check", "copy"])
            .await
            .err
            .contains("copy is whole")
    );
    daemon.kill();
    let data = contents(&daemon.path("data"));
    run(&daemon, &["restore", "copy"]).await.failed(1, &["is not empty"]);
    assert!(contents(&daemon.path("data")) == data);

    let newer = |file: &Path| fs::write(file, r#"{"format": 3}"#).unwrap();
    let damages: &[Damage] = &[
        ("entries", flip_a_bit, "does not match its SHA-256"),
        ("entries", cut_in_half, "bytes, not"),
        ("entries", |file| edit(file, |bytes| bytes.push(0)), "bytes, not"),
        ("entries", remove, "entries is missing"),
        ("backup.json", cut_in_half, "is damaged: backup.json"),
        ("backup.json", remove, "is not a backup"),
        ("backup.json", newer, "has format 3"),
    ];
    for (name, damage, why) in damages {
        let (damaged, target) = (copy_of(&daemon.path("copy")), folder(&[]));
        damage(&damaged.path().join(name));
        restore(damaged.path(), target.path()).await.failed(1, &[why]);
        assert!(!target.path().join("data").exists());
        run(&daemon, &["restore", "--check", damaged.path().to_str().unwrap()])
            .await
            .failed(1, &[why]);
    }
    let mut wrong = manifest(&daemon.path("copy"));
    wrong["versionstamp"] = 99.into();
    fs::write(daemon.path("copy/backup.json"), wrong.to_string()).unwrap();
    restore(&daemon.path("copy"), folder(&[]).path())
        .await
        .failed(1, &["names another commit"]);
}

#[tokio::test]
async fn what_a_crash_leaves_of_a_backup_or_a_restore_is_never_taken_for_a_whole_one() {
    let mut daemon = Daemon::start().await;
    daemon.root().await.run(FILL).await;
    let (home, target) = (daemon.path(""), folder(&[]));
    let die_at = async |failpoint: &str, folder: &Path, arguments: &[&str]| {
        let ended = finish(command(folder, arguments).env("LQROUTER_FAILPOINT", failpoint), "").await;
        assert!(ended.err.contains("dying at the fail point"), "{ended:?}");
    };
    die_at("backup-manifest:1", &home, &["backup", "unfinished"]).await;
    restore(&daemon.path("unfinished"), target.path())
        .await
        .failed(1, &["an unfinished one"]);
    assert!(daemon.restart_to_die_at("backup:2").await);
    run(&daemon, &["backup", "copy"])
        .await
        .failed(3, &["No backup was made"]);
    daemon.died_at_failpoint().await;
    daemon.restart().await;
    run(&daemon, &["backup", "copy"]).await.succeeded();

    for failpoint in ["restore:2", "format:1"] {
        die_at(
            failpoint,
            target.path(),
            &["restore", daemon.path("copy").to_str().unwrap()],
        )
        .await;
        finish(&mut command(target.path(), &["serve"]), "")
            .await
            .failed(1, &["Run `lqrouter restore` again"]);
    }
    restore(&daemon.path("copy"), target.path()).await.succeeded();
    assert_eq!(
        Daemon::in_folder(target)
            .await
            .root()
            .await
            .run("count(SELECT id FROM bulk)")
            .await,
        30
    );
}
