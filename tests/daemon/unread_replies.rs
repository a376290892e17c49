//! Replies that nobody reads count against `limits.outbox_total`, over WebSockets and over HTTP.

use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::support::{Daemon, PASSWORD, basic, eventually, until_metric};

const CONFIG: &str = "server.stall_timeout = '10m'\nlimits.outbox_total = '1MiB'";
/// More than the kernel's buffers take.
const REPLY: usize = 12_000_000;
const CLIENTS: usize = 6;

async fn until_total_is_used_up(daemon: &Daemon) {
    eventually("an unread reply counts", async || {
        daemon.metric("outbox_bytes").await > 2e6
    })
    .await;
}

/// Each query reads one row, which shows that it has run.
async fn until_all_have_run(daemon: &Daemon, rows_read_before: f64) {
    let all = rows_read_before + CLIENTS as f64;
    eventually("all have run", async || daemon.metric("rows_read_total").await >= all).await;
}

#[tokio::test]
async fn large_reads_wait_for_room_and_are_all_answered() {
    let daemon = Daemon::with_config(CONFIG).await;
    let mut root = daemon.root().await;
    root.run(&format!("CREATE t:1 SET size = {REPLY}")).await;
    let before = daemon.metric("rows_read_total").await;
    let mut clients = Vec::new();
    for _ in 0..CLIENTS {
        let mut client = daemon.root().await;
        client
            .send(json!({ "method": "query", "params": ["string::repeat('x', t:1.size)"] }))
            .await;
        clients.push(client);
    }
    until_all_have_run(&daemon, before).await;
    until_total_is_used_up(&daemon).await;
    assert_eq!(root.run("CREATE ONLY t:2 RETURN VALUE id").await, "t:2");
    let message = root.error("CREATE t:3 RETURN VALUE string::repeat('x', 100000)").await;
    assert!(
        message.contains("The statement ran") && message.contains("outbox_total"),
        "{message:.200}"
    );
    assert!(daemon.metric("outbox_bytes").await < 1.5 * REPLY as f64);

    let replies = futures_util::future::join_all(clients.iter_mut().map(|client| client.frame())).await;
    for reply in replies {
        assert_eq!(reply.unwrap()["result"][0]["result"].as_str().unwrap().len(), REPLY);
    }
    until_metric(&daemon, "outbox_bytes", 0.0).await;
}

#[tokio::test]
async fn replies_over_http_count_until_their_client_goes() {
    let query = "string::repeat('x', t:1.size)";
    let envelope = json!({ "method": "query", "params": [query] }).to_string();
    for (route, body) in [("/sql", query), ("/rpc", &envelope)] {
        let daemon = Daemon::with_config(CONFIG).await;
        daemon.root().await.run(&format!("CREATE t:1 SET size = {REPLY}")).await;
        let before = daemon.metric("rows_read_total").await;
        let request = format!(
            "POST {route} HTTP/1.1\r\nhost: h\r\nauthorization: {}\r\nsurreal-ns: app\r\nsurreal-db: app\r\n\
            content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            basic("root", PASSWORD),
            body.len()
        );
        let mut streams = Vec::new();
        for _ in 0..CLIENTS {
            let mut stream = TcpStream::connect(&daemon.address).await.unwrap();
            stream.write_all(request.as_bytes()).await.unwrap();
            streams.push(stream);
        }
        until_all_have_run(&daemon, before).await;
        let answered = streams.iter().map(|stream| Box::pin(stream.readable()));
        futures_util::future::select_all(answered).await.0.unwrap();
        let waiting = daemon.metric("outbox_bytes").await;
        assert!(
            REPLY as f64 <= waiting && waiting < 1.5 * REPLY as f64,
            "{route}: {waiting}"
        );
        assert_eq!(daemon.sql("RETURN 1").await.0, 200);
        drop(streams);
        until_metric(&daemon, "outbox_bytes", 0.0).await;
    }
}
