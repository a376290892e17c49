//! `watch`, in a pipe and on a terminal.

use serde_json::{Value, json};

use crate::cli_support::{Running, command, on_terminal, run};
use crate::support::Daemon;

fn watch(daemon: &Daemon, query: &str) -> Running {
    Running::start(&mut command(&daemon.path(""), &["watch", query]))
}

fn brief(lines: &[Value]) -> Vec<String> {
    lines
        .iter()
        .map(|line| ["op", "record"].map(|name| line[name].as_str().unwrap_or("")).join(" "))
        .collect()
}

#[tokio::test]
async fn a_result_and_a_feed_resume_after_a_crash_with_no_gap_or_repeat() {
    let mut daemon = Daemon::start().await;
    daemon.root().await.run("CREATE t:1, t:2 SET open = true").await;
    let mut rows = watch(&daemon, "select * from t where open; -- a comment");
    let mut feed = watch(&daemon, "LIVE CHANGES FOR TABLE t");
    assert_eq!(brief(&rows.lines(3).await), ["enter t:1", "enter t:2", "ready "]);
    feed.until(|_, messages| messages.contains("Following")).await;
    [&rows, &feed].iter().for_each(|watch| watch.signal("STOP"));
    daemon.restart().await;
    run(&daemon, &["sql", "UPDATE t:1 SET open = false"]).await.succeeded();
    [&rows, &feed].iter().for_each(|watch| watch.signal("CONT"));
    rows.lines(5).await;
    run(&daemon, &["sql", "DELETE t:2"]).await.succeeded();
    assert_eq!(brief(&rows.lines(6).await[3..]), ["leave t:1", "ready ", "delete t:2"]);
    let actions: Value = feed
        .lines(2)
        .await
        .iter()
        .map(|commit| commit["changes"][0]["action"].clone())
        .collect();
    assert_eq!(actions, json!(["UPDATE", "DELETE"]));
    daemon.root().await.run("REMOVE TABLE t").await;
    rows.ended().await.failed(1, &["REMOVED"]);
}

#[tokio::test]
async fn a_named_cursor_moves_as_commits_are_printed() {
    let daemon = Daemon::start().await;
    let (query, mut root) = ("LIVE CHANGES FOR DATABASE CURSOR mine", daemon.root().await);
    let mut first = watch(&daemon, query);
    first.until(|_, messages| messages.contains("Following")).await;
    root.run("CREATE t:1; CREATE t:2").await;
    first.lines(2).await;
    drop(first);
    root.run("CREATE t:3").await;
    // Whether t:2 was acknowledged in time is open.
    let printed = watch(&daemon, query).until(|out, _| out.contains("t:3")).await;
    assert!(!printed.contains("t:1"), "{printed}");
}

#[tokio::test]
async fn a_terminal_shows_a_table_that_follows_the_result() {
    let daemon = Daemon::start().await;
    let mut root = daemon.root().await;
    root.run("CREATE t:a SET n = 1; CREATE t:b SET n = 2").await;
    let mut terminal = on_terminal(
        &daemon.path(""),
        "watch 'LIVE SELECT * FROM t ORDER BY n DESC LIMIT 2 SYNC'",
    );
    let mut watch = Running::start(terminal.env("NO_COLOR", "1"));
    let mut shows = async |table: &str| {
        let screen = |out: &str| {
            out.rsplit("\x1b[H")
                .next()
                .unwrap()
                .replace("\x1b[K", "")
                .replace('\r', "")
        };
        watch.until(|out, _| screen(out).contains(table)).await;
    };
    shows("id   n\nt:b  2\nt:a  1\n2 rows, live").await;
    root.run("UPDATE t:a SET n = 5; CREATE t:c SET n = 3").await;
    shows("id   n\nt:a  5\nt:c  3\n2 rows, live").await;
    root.run("DELETE t:a, t:c").await;
    shows("id   n\nt:b  2\n1 row, live").await;
}

#[tokio::test]
async fn what_cannot_be_watched_is_refused() {
    let daemon = Daemon::start().await;
    run(&daemon, &["watch", "DELETE t"]).await.failed(2, &["one SELECT"]);
    run(&daemon, &["watch", "SELECT * FROM t; DELETE t"])
        .await
        .failed(2, &["one SELECT"]);
    run(&daemon, &["watch", "SELECT * FROM t WHERE"])
        .await
        .failed(1, &["the query ends"]);
    run(&daemon, &["watch", "SELECT * FROM t LIMIT 1 junk"])
        .await
        .failed(1, &["Parse error"]);
}
