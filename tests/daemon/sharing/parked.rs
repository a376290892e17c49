//! A parked connection holds no thread.

use futures_util::{SinkExt, StreamExt, stream};
use serde_json::{Value, json};
use tokio::net::{TcpSocket, TcpStream};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

use super::work::CONFIG;
use crate::support::{Daemon, eventually, setting, token};

type Socket = WebSocketStream<TcpStream>;

async fn next_frame(socket: &mut Socket) -> Value {
    loop {
        if let Message::Text(text) = socket.next().await.unwrap().unwrap() {
            return serde_json::from_str(&text).unwrap();
        }
    }
}

/// A subscriber with the smallest receive buffer, so that little has to be written before it stalls.
async fn subscriber(daemon: &Daemon, user: u64) -> Socket {
    let tcp = TcpSocket::new_v4().unwrap();
    tcp.set_recv_buffer_size(1).unwrap();
    // The server's send buffer grows with the size of a segment.
    socket2::SockRef::from(&tcp).set_tcp_mss(536).unwrap();
    let stream = tcp.connect(daemon.address.parse().unwrap()).await.unwrap();
    let config = WebSocketConfig::default().read_buffer_size(1024);
    let url = format!("ws://{}/rpc", daemon.address);
    let (mut socket, _) = client_async_with_config(url, stream, Some(config)).await.unwrap();
    let token = token(json!({ "id": format!("user:{user}") }));
    for (method, param) in [
        ("authenticate", token.as_str()),
        ("query", "LIVE SELECT n, text FROM item"),
    ] {
        let request = json!({ "id": 1, "method": method, "params": [param] });
        socket.send(Message::text(request.to_string())).await.unwrap();
        let reply = next_frame(&mut socket).await;
        assert!(reply.get("error").is_none(), "{reply}");
    }
    socket
}

#[tokio::test]
async fn ten_thousand_parked_connections_take_no_more_threads_than_none() {
    const ROWS: usize = 6;
    let connections = setting("PARKED", 10_000);
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let daemon = Daemon::with_config(&format!("{CONFIG}limits.outbox = '1KiB'\nserver.heartbeat = '5m'")).await;
    let mut root = daemon.root().await;
    root.run("DEFINE TABLE item PERMISSIONS FULL").await;
    let threads = || daemon.threads("comm").count();
    let with_none = threads();

    let connecting = stream::iter(0..connections).map(|user| subscriber(&daemon, user));
    let mut sockets: Vec<_> = connecting.buffer_unordered(32).collect().await;
    for n in 0..ROWS {
        root.run(&format!(
            "CREATE item SET n = {n}, text = string::repeat('x', 16000) RETURN NONE"
        ))
        .await;
    }
    // The threads that ran the requests end when they have been idle for a while.
    eventually("all are parked, with no thread of their own", async || {
        threads() <= with_none && daemon.metric("parked_connections").await == connections as f64
    })
    .await;

    for n in 0..ROWS {
        assert_eq!(next_frame(&mut sockets[0]).await["result"]["result"]["n"], n);
    }
}
