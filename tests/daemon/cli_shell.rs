//! `sql` as a shell, on a terminal.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::cli_support::{Running, on_terminal};
use crate::support::Daemon;

/// The editor turns on bracketed paste each time that it starts to read.
const READING: &str = "\x1b[?2004h";

struct Shell(Running);

impl Shell {
    async fn start(daemon: &Daemon) -> Self {
        let mut running = Running::start(on_terminal(&daemon.path(""), "sql").env("HOME", daemon.path("")));
        running.until(|out, _| out.contains("app/app> ")).await;
        Self(running)
    }

    /// Types `keys`, and gives what is shown up to the next prompt.
    async fn enter(&mut self, keys: &str) -> String {
        let start = self.0.until(|_, _| true).await.len();
        self.0.send(keys);
        let is_back = |out: &str, _: &str| {
            out[start..]
                .split_once(READING)
                .is_some_and(|(_, rest)| rest.contains("> "))
        };
        console::strip_ansi_codes(&self.0.until(is_back).await[start..]).replace('\r', "")
    }

    async fn answers(&mut self, keys: &str, expected: &str) {
        let shown = self.enter(keys).await;
        assert!(shown.contains(expected), "no {expected:?} in {shown:?}");
    }
}

#[tokio::test]
async fn input_spans_lines_completes_and_survives_errors() {
    let daemon = Daemon::start().await;
    let mut shell = Shell::start(&daemon).await;
    shell
        .answers(
            "CREATE ticket:1, ticket:2 SET n = 5;\r",
            "id        n\nticket:1  5\nticket:2  5\n2 rows",
        )
        .await;
    shell.answers("DELETE ticket\rWHERE id = ticket:1;\r", "0 rows").await;
    shell.answers("sel\t id fro\t ti\t;\r", "id\nticket:2\n1 row").await;
    shell.answers("CREATE ticket:3; SELECT * FORM t;\r", "^").await;
    shell.0.send("LET $keep = /^a/;\r'abc' = $keep;\r");
    shell
        .0
        .until(|out, _| {
            out.split_once("true")
                .is_some_and(|(_, rest)| rest.contains("app/app> "))
        })
        .await;
    shell.answers("THROW 'no';\r", "no").await;
    shell.enter("DELETE ticket\x03").await;
    shell.answers("LET $n = 7; USE DB other;\r", "app/other> ").await;
    shell.answers("$n * 6;\r", "42").await;
    shell.0.send("\x04");
    shell.0.ended().await.succeeded();
    assert_eq!(
        daemon.root().await.run("SELECT VALUE id FROM ticket").await,
        json!(["ticket:2"])
    );
}

#[tokio::test]
async fn notifications_show_above_the_prompt_and_a_lost_daemon_is_found_again() {
    let mut daemon = Daemon::start().await;
    daemon.root().await.run("USE DB other; DEFINE TABLE t").await;
    let mut shell = Shell::start(&daemon).await;
    shell
        .enter("USE DB other; LIVE SELECT VALUE text FROM t; LIVE SELECT text FROM t SYNC;\r")
        .await;
    shell.0.send("SELECT VALUE");
    shell.0.until(|out, _| out.contains("READY")).await;
    daemon
        .root()
        .await
        .run(r"USE DB other; CREATE t:1 SET text = 'a\u001b[2Jb'")
        .await;
    shell
        .0
        .until(|out, _| out.contains(r"] CREATE t:1 a\u001b[2Jb") && out.contains("] enter t:1 { text: "))
        .await;
    daemon.restart().await;
    shell
        .0
        .until(|out, _| out.contains("The next statement connects again"))
        .await;
    shell.answers(" id FROM t;\r", "[t:1]").await;
}

#[tokio::test]
async fn history_lasts_and_holds_no_secret() {
    let daemon = Daemon::start().await;
    let mut shell = Shell::start(&daemon).await;
    shell.enter("6 * 7;\r").await;
    shell
        .answers("define user ann on root password 'hunter2';\r", "OK")
        .await;
    let file = daemon.path(".lqrouter_history");
    assert!(!std::fs::read_to_string(&file).unwrap().contains("hunter2"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    Shell::start(&daemon).await.answers("\x1b[A\r", "42").await;
}
