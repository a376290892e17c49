//! Death at each fail point, a disk that is full or fails, and the order of syncs and replies.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::process::Command;

use regex::Regex;
use serde_json::{Value, json};

use crate::cli_support::{Running, command, finish, folder};
use crate::storage::{cursor, is_truncated};
use crate::support::replica::Verdict;
use crate::support::{Client, Daemon, PASSWORD, basic, column};

const IDS: &str = "SELECT VALUE id FROM t";

#[tokio::test]
async fn a_commit_is_untold_before_its_sync_and_before_the_watermark_moves() {
    for (failpoint, kept) in [("sync:1", json!(["t:1"])), ("publish:1", json!(["t:1", "t:2"]))] {
        let mut daemon = Daemon::start().await;
        daemon
            .root()
            .await
            .run("DEFINE INDEX by_n ON t FIELDS n; CREATE t:1 SET n = 1")
            .await;
        assert!(daemon.restart_to_die_at(failpoint).await);
        let (mut writer, mut subscriber, mut reader) = (daemon.root().await, daemon.root().await, daemon.root().await);
        subscriber.run("LIVE SELECT * FROM t").await;
        writer
            .send(json!({ "method": "query", "params": ["CREATE t:2 SET n = 2"] }))
            .await;
        while let Some(reply) = reader.try_request(json!({ "method": "query", "params": [IDS] })).await {
            assert_eq!(
                reply["result"][0]["result"],
                json!(["t:1"]),
                "Durable: read before {failpoint}"
            );
        }
        assert_eq!(
            (writer.frame().await, subscriber.frame().await),
            (Err(1006), Err(1006)),
            "Durable: {failpoint}"
        );
        daemon.died_at_failpoint().await;
        daemon.restart().await;
        let both = daemon
            .root()
            .await
            .run(&format!("[({IDS}), ({IDS} WHERE n > 0)]"))
            .await;
        assert_eq!(both, json!([kept, kept]), "{failpoint}");
    }
}

#[tokio::test]
async fn a_crash_while_trimming_leaves_a_cursor_whole_or_refused() {
    for (failpoint, is_trimmed) in [("trim:1", false), ("trim-files:1", true), ("retire:1", true)] {
        let mut daemon = Daemon::start().await;
        let mut root = daemon.root().await;
        let cursor = cursor(&mut root).await;
        root.run("CREATE t:second; CREATE gone:1; REMOVE TABLE gone; CREATE gone:2")
            .await;
        fs::write(daemon.path("config.toml"), "events.retention = '1ms'").unwrap();
        daemon.restart_to_die_at(failpoint).await;
        daemon.died_at_failpoint().await;
        fs::write(daemon.path("config.toml"), "").unwrap();
        daemon.restart().await;
        let mut root = daemon.root().await;
        assert_eq!(
            root.run("SELECT VALUE id FROM t, gone").await,
            json!(["t:first", "t:second", "gone:2"])
        );
        assert_eq!(is_truncated(&daemon, &cursor).await, is_trimmed, "{failpoint}");
        if !is_trimmed {
            root.hello().await;
            root.run_with("LIVE CHANGES FOR TABLE t SINCE $cursor", json!({ "cursor": cursor }))
                .await;
            assert_eq!(root.settle().await[0]["changes"][0]["record"], "t:second", "Resumable");
        }
    }
}

#[tokio::test]
async fn a_first_start_that_dies_leaves_each_migration_whole_or_undone() {
    let migration =
        |number| format!("DEFINE TABLE t{number}; UPSERT log:1 SET ran = array::append(ran ?? [], {number})");
    let files = [
        ("config.toml", "schema.migrations = 'm'"),
        ("m/1.surql", &migration(1)),
        ("m/2.surql", &migration(2)),
    ];
    let folder = folder(&files);
    // The first commit defines the root user, and the next two are the migrations.
    for failpoint in ["format:1", "sync:1", "migrate:1", "migrate:2", "sync:1", "publish:1"] {
        let ended = finish(
            command(folder.path(), &["serve"]).env("LQROUTER_FAILPOINT", failpoint),
            "",
        )
        .await;
        assert!(
            ended.code.is_none() && ended.err.contains("dying at the fail point"),
            "{failpoint}: {ended:?}"
        );
    }
    assert_eq!(
        Daemon::in_folder(folder).await.root().await.run("log:1.ran").await,
        json!([1, 2])
    );
}

/// Starts it again under `strace`, which writes to the file `trace`.
async fn restart_traced(daemon: &mut Daemon, options: &[&str]) {
    let (inner, mut strace) = (Daemon::command(&daemon.path("")), Command::new("strace"));
    // With -D the daemon itself is the child.
    strace
        .args(["-D", "-f", "-qq", "-y", "-s", "100000", "-o", "trace"])
        .args(options)
        .arg(inner.get_program());
    strace
        .current_dir(daemon.path(""))
        .envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    daemon.respawn(strace);
    assert!(daemon.listens().await, "strace could not run the daemon");
}

/// Checks that no mark is written to a socket before a sync of RocksDB's log has ended that began after the
/// mark was written to that log. Gives the number of marks written to sockets.
fn check_trace(trace: &str) -> Verdict<usize> {
    let pattern = Regex::new(r"mark-\d+-").unwrap();
    let marks = |call| pattern.find_iter(call).map(|mark| mark.as_str());
    let (mut logged, mut durable, mut told) = (HashSet::new(), HashSet::new(), 0);
    // By thread: its call, and what had been logged when that began.
    let mut running = HashMap::new();
    for (thread, line) in trace.lines().filter_map(|line| line.split_once(' ')) {
        let line = line.trim();
        if !line.starts_with("<...") {
            running.insert(thread, (line, logged.clone()));
        }
        for mark in marks(line).filter(|_| line.contains("<socket:")) {
            told += 1;
            if !durable.contains(mark) {
                return Err(format!("Durable: {mark} was sent before it was synced"));
            }
        }
        if !line.ends_with("<unfinished ...>")
            && let Some((call, before)) = running.remove(thread).filter(|(call, _)| call.contains(".log>"))
        {
            logged.extend(marks(call));
            if call.starts_with("fdatasync(") && line.contains("= 0") {
                durable.extend(before);
            }
        }
    }
    Ok(told)
}

/// A killed process proves nothing here, since the kernel still has what it wrote.
#[tokio::test]
async fn the_sync_comes_before_every_reply_notification_and_read() {
    const WRITES: usize = 30;
    for syncs in [true, false] {
        let mut daemon = Daemon::with_config(&format!("storage.sync = {syncs}")).await;
        // Slow syncs leave time for anything that does not wait for them.
        let options = [
            "-e",
            "trace=write,writev,sendto,sendmsg,fdatasync",
            "-e",
            "inject=fdatasync:delay_enter=20000",
        ];
        restart_traced(&mut daemon, &options).await;
        let (mut writer, mut subscriber, mut reader) = (daemon.root().await, daemon.root().await, daemon.root().await);
        subscriber.hello().await;
        subscriber
            .run("DEFINE TABLE t; LIVE SELECT * FROM t; LIVE CHANGES FOR TABLE t; LIVE SELECT * FROM t SYNC")
            .await;
        for number in 0..WRITES {
            writer
                .send(json!({ "method": "create", "params": ["t", { "text": format!("mark-{number}-") }] }))
                .await;
            reader.run("SELECT * FROM t").await;
        }
        for _ in 0..WRITES {
            writer.frame().await.unwrap();
        }
        subscriber.settle().await;
        daemon.signal("TERM");
        daemon.exited().await;
        let verdict = check_trace(&fs::read_to_string(daemon.path("trace")).unwrap());
        if syncs {
            assert!(
                verdict.unwrap() >= 4 * WRITES,
                "the trace has every reply and notification"
            );
        } else {
            assert!(verdict.is_err(), "the check notices when there is no sync");
        }
    }
}

/// Writes until the disk fails, and checks how the daemon then behaves. Gives what was acknowledged.
async fn write_until_refused(daemon: &Daemon, why: &str) -> Vec<Value> {
    let (mut writer, mut subscriber) = (daemon.root().await, daemon.root().await);
    subscriber
        .run("DEFINE INDEX by_n ON t FIELDS n; LIVE SELECT VALUE id FROM t")
        .await;
    let mut acknowledged = Vec::new();
    let entries = loop {
        let n = acknowledged.len();
        assert!(n < 2000, "the disk never failed");
        let write = format!("BEGIN; CREATE t:{n} SET n = {n}, pad = rand::string(20000) RETURN NONE; COMMIT");
        let Value::Array(entries) = writer.must("query", json!([write])).await else {
            panic!("not a list")
        };
        if entries[2]["status"] != "OK" {
            break entries;
        }
        acknowledged.push(json!(format!("t:{n}")));
    };
    let is_clear = |message: &str| {
        ["the disk failed", why, "restart"]
            .iter()
            .all(|words| message.contains(words))
    };
    assert!(
        entries[1]["status"] == "ERR" && is_clear(entries[2]["result"].as_str().unwrap()),
        "{entries:?}"
    );
    if entries[2]["result"].as_str().unwrap().contains("may or may not") {
        assert_eq!(
            column(&entries[1..], "details"),
            json!([{ "kind": "OutcomeUnknown" }, { "kind": "OutcomeUnknown" }])
        );
    }
    let refusal = writer.error("CREATE t:later").await;
    assert!(
        refusal.starts_with("Writes are refused") && is_clear(&refusal),
        "{refusal}"
    );
    let (status, _, body) = daemon.http("GET /ready", &[], b"").await;
    assert!(status == 503 && is_clear(&String::from_utf8_lossy(&body)));
    assert_eq!(
        daemon.root().await.run(IDS).await,
        json!(acknowledged),
        "Durable: reads go on, at the last sync"
    );
    assert_eq!(
        column(&subscriber.settle().await, "result"),
        json!(acknowledged),
        "Durable"
    );
    acknowledged
}

/// The write that failed may be there too, but then whole.
async fn assert_recovered(root: &mut Client, acknowledged: &[Value]) {
    let Value::Array(kept) = root.run(IDS).await else {
        panic!("not a list")
    };
    assert!(
        !acknowledged.is_empty() && kept.starts_with(acknowledged) && kept.len() <= acknowledged.len() + 1,
        "Durable"
    );
    assert_eq!(root.run(&format!("{IDS} WHERE n >= 0")).await, json!(kept));
    root.run("CREATE t:later").await;
}

#[tokio::test]
async fn one_failed_sync_ends_all_writing_though_the_next_would_succeed() {
    let mut daemon = Daemon::start().await;
    // Calls are counted by thread, and only the one that syncs commits comes this far.
    restart_traced(
        &mut daemon,
        &["-e", "trace=fdatasync", "-e", "inject=fdatasync:error=EIO:when=50"],
    )
    .await;
    let acknowledged = write_until_refused(&daemon, "Input/output error").await;
    daemon.restart().await;
    assert_recovered(&mut daemon.root().await, &acknowledged).await;
}

#[tokio::test]
async fn a_reply_that_is_encoded_before_its_sync_is_withdrawn_if_that_fails() {
    let query = json!({ "id": 1, "method": "query", "params": ["CREATE t"] });
    let create = json!({ "method": "create", "params": ["t"] });
    let headers = [
        ("content-type", "application/json"),
        ("authorization", &basic("root", PASSWORD)),
        ("surreal-ns", "app"),
        ("surreal-db", "app"),
    ];
    for (request, is_http) in [(&query, false), (&create, false), (&query, true)] {
        let mut daemon = Daemon::start().await;
        // The delay keeps the commit unsynced until its statement has ended.
        let fault = "inject=fdatasync:error=EIO:delay_enter=300ms:when=20";
        restart_traced(&mut daemon, &["-e", "trace=fdatasync", "-e", fault]).await;
        let (mut writer, mut acknowledged) = (daemon.root().await, 0);
        let failure = loop {
            assert!(acknowledged < 20, "the failed sync was acknowledged");
            let reply = if is_http {
                let (_, _, body) = daemon.http("POST /rpc", &headers, request.to_string().as_bytes()).await;
                serde_json::from_slice(&body).unwrap()
            } else {
                writer.request(request.clone()).await
            };
            let failure = if request == &query {
                &reply["result"][0]
            } else {
                &reply["error"]
            };
            if !failure["details"].is_null() {
                break failure.clone();
            }
            acknowledged += 1;
        };
        assert_eq!(failure["details"]["kind"], "OutcomeUnknown", "{failure}");
        assert_eq!(
            writer.run(&format!("count(({IDS}))")).await,
            json!(acknowledged),
            "Durable"
        );
    }
}

#[tokio::test]
async fn a_full_disk_refuses_writes_and_loses_nothing() {
    let folder = folder(&[("config.toml", "storage.cache = '8MiB'"), ("disk/empty", "")]);
    // A small file system that only this process has mounted. Others reach it through /proc.
    let mount = "mount -t tmpfs -o size=16m lqrouter disk && mkdir disk/data && echo mounted && exec cat";
    let mut holder = Running::start(
        Command::new("unshare")
            .args(["-Urm", "sh", "-c", mount])
            .current_dir(&folder),
    );
    holder.until(|out, _| out.contains("mounted")).await;
    let disk = format!("/proc/{}/cwd/disk", holder.child.id());
    std::os::unix::fs::symlink(format!("{disk}/data"), folder.path().join("data")).unwrap();
    fs::write(format!("{disk}/filler"), vec![1; 11 << 20]).unwrap();

    let mut daemon = Daemon::in_folder(folder).await;
    let acknowledged = write_until_refused(&daemon, "No space left").await;
    daemon.kill();
    assert!(fs::write(format!("{disk}/more"), vec![1; 16 << 20]).is_err());
    finish(&mut command(&daemon.path(""), &["serve"]), "")
        .await
        .failed(1, &["No space left", "with space free"]);
    ["filler", "more"]
        .iter()
        .for_each(|name| fs::remove_file(format!("{disk}/{name}")).unwrap());
    daemon.restart().await;
    assert_recovered(&mut daemon.root().await, &acknowledged).await;
}
