//! The daemon's clock never goes back. `clock_offset.c` steps the system's clock, as the daemon sees it.

use std::fs;
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::postgres::succeed;
use crate::support::{Client, Daemon, column, eventually, token};

/// Sets the system's clock to so many seconds from the true time.
fn set_system_clock(daemon: &Daemon, offset: i64) {
    fs::write(daemon.path("offset.new"), format!("{offset:+}\n")).unwrap();
    fs::rename(daemon.path("offset.new"), daemon.path("offset")).unwrap();
}

async fn restart_with_offset(daemon: &mut Daemon) {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/daemon/clock_offset.c");
    let library = daemon.path("clock_offset.so");
    if !library.exists() {
        succeed(
            Command::new("cc")
                .args(["-shared", "-fPIC", source, "-o"])
                .arg(&library),
        );
    }
    let mut command = Daemon::command(&daemon.path(""));
    command.env("LD_PRELOAD", library);
    daemon.respawn(command);
    assert!(daemon.listens().await, "the daemon exited");
}

async fn now(client: &mut Client) -> Timestamp {
    client.run("time::now()").await.as_str().unwrap().parse().unwrap()
}

/// The frames up to the first checkpoint after `READY`.
async fn subscribe(client: &mut Client, since: &Value) -> Vec<Value> {
    client.hello().await;
    let query = "LIVE SELECT id FROM offer WHERE until > time::now() SYNC SINCE $since";
    client.run_with(query, json!({ "since": since })).await;
    let mut frames = Vec::new();
    while !frames.iter().any(|frame: &Value| frame["action"] == "READY") {
        frames.push(client.notification().await);
        frames.retain(|frame| frame["action"] != "CHECKPOINT");
    }
    frames.push(client.notification().await);
    frames
}

#[tokio::test]
async fn what_has_expired_stays_so_and_cursors_hold_when_the_system_clock_steps_back() {
    let mut daemon = Daemon::start().await;
    set_system_clock(&daemon, 0);
    restart_with_offset(&mut daemon).await;
    let mut root = daemon.root().await;
    root.run("CREATE offer:old SET until = time::now() + 30m").await;
    let expired = token(json!({ "id": "user:1", "exp": Timestamp::now().as_second() + 1800 }));

    // An hour passes, in which nothing is written.
    set_system_clock(&daemon, 3600);
    let mut root = daemon.root().await;
    let mut latest = now(&mut root).await;
    assert!(
        latest > Timestamp::now() + SignedDuration::from_mins(59),
        "the clock was not stepped"
    );
    let frames = subscribe(&mut root, &Value::Null).await;
    let since = json!({ "handle": frames[0]["handle"], "cursor": frames[1]["cursor"] });

    set_system_clock(&daemon, 0);
    for stop in [None, Some("TERM"), Some("KILL")] {
        if let Some(signal) = stop {
            daemon.signal(signal);
            daemon.exited().await;
            restart_with_offset(&mut daemon).await;
        }
        let mut root = daemon.root().await;
        assert!(now(&mut root).await > latest, "{stop:?}");
        assert_eq!(
            root.run("SELECT * FROM offer WHERE until > time::now()").await,
            json!([]),
            "{stop:?}"
        );
        assert_eq!(
            column(&subscribe(&mut root, &since).await, "action"),
            json!(["READY", "CHECKPOINT"]),
            "{stop:?}"
        );
        let refusal = daemon.connect().await.call("authenticate", json!([expired])).await;
        assert_eq!(refusal["error"]["message"], "The token has expired", "{stop:?}");
        latest = now(&mut root).await;
    }

    let mut root = daemon.root().await;
    root.hello().await;
    root.run("LIVE CHANGES FOR TABLE offer; CREATE offer:new SET until = time::now() + 100ms")
        .await;
    assert!(
        root.settle().await[0]["timestamp"]
            .as_str()
            .unwrap()
            .parse::<Timestamp>()
            .unwrap()
            > latest
    );
    eventually("time goes on", async || {
        root.run("offer:new.until < time::now()").await == true
    })
    .await;
}
