//! `GET /live/NAME`: server-sent events.

use std::process::Command;
use std::time::Instant;

use regex::Regex;
use serde_json::{Value, json};

use super::{ADD, NOTES, start};
use crate::cli_support::Running;
use crate::support::{Daemon, PATIENCE, define_account, token, until_all_is_freed};

const FIRST_TWO: &str = "notes?values=%7B%22limit%22:2%7D";

struct Events {
    response: reqwest::Response,
    unread: String,
}

impl Events {
    async fn open(daemon: &Daemon, claims: Value, last_id: &str) -> Self {
        _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let request = client.get(format!("http://{}/live/{FIRST_TWO}", daemon.address));
        let request = request.bearer_auth(token(claims)).header("last-event-id", last_id);
        let response = request.header("origin", "https://app.example").send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        assert_eq!(response.headers()["access-control-allow-origin"], "*");
        Self {
            response,
            unread: String::new(),
        }
    }

    /// The next frame and its event's id, or `None` at the end.
    async fn next(&mut self) -> Option<(Value, String)> {
        while !self.unread.contains("\n\n") {
            let chunk = tokio::time::timeout(PATIENCE, self.response.chunk()).await;
            self.unread += std::str::from_utf8(&chunk.unwrap().unwrap()?).unwrap();
        }
        let event: String = self.unread.drain(..self.unread.find("\n\n")? + 2).collect();
        let field = |name| event.lines().find_map(|line| line.strip_prefix(name));
        let frame = serde_json::from_str(field("data: ").unwrap()).unwrap();
        Some((frame, field("id: ").unwrap_or_default().into()))
    }

    /// The records of the changes up to the next event that has an id, and that id.
    async fn until_checkpoint(&mut self) -> (Vec<Value>, String) {
        let mut records = Vec::new();
        loop {
            let (frame, id) = self.next().await.unwrap();
            let changes = frame["changes"].as_array().into_iter().flatten();
            records.extend(changes.map(|change| change["record"].clone()));
            if !id.is_empty() {
                assert_eq!(frame["action"], "CHECKPOINT");
                return (records, id);
            }
        }
    }

    async fn last_frame(mut self) -> Value {
        let started = Instant::now();
        let mut last = Value::Null;
        while let Some((frame, _)) = self.next().await {
            assert!(started.elapsed() < PATIENCE, "the stream does not end");
            last = frame;
        }
        last
    }
}

#[tokio::test]
async fn a_stream_resumes_and_ends_as_a_subscription_does() {
    let mut daemon = start("[server]\nheartbeat = '200ms'", &[NOTES, ADD]).await;
    let ann = json!({ "id": "user:ann" });
    let mut root = daemon.root().await;
    let mut events = Events::open(&daemon, ann.clone(), "").await;
    let (records, id) = events.until_checkpoint().await;
    assert_eq!(records, ["note:1", "note:2"]);
    // A heartbeat.
    assert!(events.until_checkpoint().await.0.is_empty());
    drop(events);
    until_all_is_freed(&daemon).await;

    root.run("DELETE note:1").await;
    let mut resumed = Events::open(&daemon, ann.clone(), &id).await;
    assert_eq!(resumed.until_checkpoint().await.0, ["note:1", "note:3"]);
    let mut afresh = Events::open(&daemon, ann, "nonsense").await;
    assert_eq!(afresh.until_checkpoint().await.0, ["note:2", "note:3"]);

    let bearer = format!("Bearer {}", token(json!({ "id": "user:bob" })));
    for (path, bearer, status) in [
        ("add", bearer.as_str(), 400),
        ("notes?values=%7B", &bearer, 400),
        ("other", &bearer, 404),
        ("notes", "Bearer wrong", 401),
    ] {
        let request = format!("GET /live/{path}");
        assert_eq!(
            daemon.http(&request, &[("authorization", bearer)], b"").await.0,
            status,
            "{path}"
        );
    }
    assert_eq!(daemon.http("GET /live/notes", &[], b"").await.0, 401);

    root.run(&format!("REMOVE ACCESS account ON DATABASE; {}", define_account()))
        .await;
    assert_eq!(resumed.last_frame().await["reason"], "REVOKED");
    let soon = jiff::Timestamp::now().as_second() + 4;
    let expiring = Events::open(&daemon, json!({ "id": "user:bob", "exp": soon }), "").await;
    assert_eq!(expiring.last_frame().await["reason"], "EXPIRED");

    let mut lasting = Events::open(&daemon, json!({ "id": "user:bob" }), "").await;
    lasting.until_checkpoint().await;
    drop(root);
    daemon.signal("TERM");
    assert_ne!(lasting.last_frame().await["action"], "KILLED");
    assert!(daemon.exited().await.success());
    assert!(!daemon.log().contains("did not close"));
}

#[tokio::test]
async fn the_manual_follows_a_query_with_curl_and_with_python() {
    let page = include_str!("../../../docs/named-queries.md");
    let block = |pattern: &str| Regex::new(pattern).unwrap().captures(page).unwrap()[1].to_owned();
    let query = block("(?s)```surql\n(-- queries/issues.surql.*?)```");
    let daemon = start("", &[("queries/issues.surql", query.as_str())]).await;
    let rows = "DEFINE TABLE item PERMISSIONS FULL; CREATE item SET title = 'Mend the roof', state = 'open'";
    daemon.root().await.run(rows).await;
    for (program, script) in [
        ("bash", format!("exec {}", block("(?s)```sh\n(curl.*?)```"))),
        ("python3", block("(?s)```python\n(.*?)```")),
    ] {
        let mut command = Command::new(program);
        command
            .args(["-c", &script.replace("127.0.0.1:8000", &daemon.address)])
            .env("TOKEN", token(json!({ "id": "user:ann" })))
            .env("no_proxy", "*");
        Running::start(&mut command)
            .until(|out, _| out.contains("Mend the roof"))
            .await;
    }
}
