//! A JSON client of the daemon.

use std::collections::VecDeque;
use std::net::Ipv4Addr;

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::{TcpSocket, TcpStream};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

use super::PATIENCE;

/// Reads its socket only while something is awaited on it.
pub struct Client {
    pub socket: WebSocketStream<TcpStream>,
    /// Notifications that came while a reply was awaited, each as the `result` of its frame.
    pub inbox: VecDeque<Value>,
    last_id: u64,
}

impl Client {
    pub async fn connect(address: &str) -> Self {
        Self::try_connect(address).await.expect("the daemon takes a WebSocket")
    }

    /// `None` if the daemon is gone.
    pub async fn try_connect(address: &str) -> Option<Self> {
        Self::over(TcpStream::connect(address).await.ok()?, address).await
    }

    /// Connects from another of the loopback addresses, as a client on another machine would.
    pub async fn connect_from(source: Ipv4Addr, address: &str) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((source, 0).into()).unwrap();
        let stream = socket.connect(address.parse().unwrap()).await.unwrap();
        Self::over(stream, address).await.expect("the daemon takes a WebSocket")
    }

    async fn over(stream: TcpStream, address: &str) -> Option<Self> {
        stream.set_nodelay(true).ok()?;
        let config = WebSocketConfig::default()
            .read_buffer_size(4096)
            .max_frame_size(None)
            .max_message_size(None);
        let (socket, _) = client_async_with_config(format!("ws://{address}/rpc"), stream, Some(config))
            .await
            .ok()?;
        Some(Self {
            socket,
            inbox: VecDeque::new(),
            last_id: 0,
        })
    }

    /// Signs in with this call, selects `app`/`app` and says `hello`. `None` if the daemon is gone.
    pub async fn try_greeted(address: &str, signing_in: (&str, Value)) -> Option<Self> {
        let mut client = Self::try_connect(address).await?;
        for (method, params) in [signing_in, ("use", json!(["app", "app"])), ("hello", json!([1]))] {
            let reply = client
                .try_request(json!({ "method": method, "params": params }))
                .await?;
            assert!(reply.get("error").is_none(), "{method}: {reply}");
        }
        Some(client)
    }

    /// The next frame, or the code that the socket closed with (1006 for none).
    pub async fn frame(&mut self) -> Result<Value, u16> {
        let next = async {
            loop {
                match self.socket.next().await {
                    Some(Ok(Message::Text(text))) => return Ok(serde_json::from_str(&text).unwrap()),
                    Some(Ok(Message::Close(Some(close)))) => return Err(close.code.into()),
                    Some(Ok(_)) => {}
                    Some(Err(_)) | None => return Err(1006),
                }
            }
        };
        tokio::time::timeout(PATIENCE, next).await.expect("no frame came")
    }

    /// Sends a request with a fresh id, which it gives, and does not wait.
    pub async fn send(&mut self, request: Value) -> u64 {
        self.try_send(request).await.expect("the socket closed")
    }

    async fn try_send(&mut self, mut request: Value) -> Option<u64> {
        self.last_id += 1;
        request["id"] = self.last_id.into();
        self.socket.send(Message::text(request.to_string())).await.ok()?;
        Some(self.last_id)
    }

    /// The whole reply to a whole request.
    pub async fn request(&mut self, request: Value) -> Value {
        self.try_request(request).await.expect("the socket closed")
    }

    /// `None` if the socket closes first.
    pub async fn try_request(&mut self, request: Value) -> Option<Value> {
        let id = self.try_send(request).await?;
        loop {
            let mut frame = self.frame().await.ok()?;
            if frame["id"] == id {
                return Some(frame);
            }
            assert!(frame.get("id").is_none(), "a reply that nobody awaits: {frame}");
            self.inbox.push_back(frame["result"].take());
        }
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Value {
        self.request(json!({ "method": method, "params": params })).await
    }

    /// The result of a call that must succeed.
    pub async fn must(&mut self, method: &str, params: Value) -> Value {
        let mut reply = self.call(method, params.clone()).await;
        assert!(reply.get("error").is_none(), "{method} {params:.300}: {reply}");
        reply["result"].take()
    }

    /// The last entry of a query whose statements must all succeed.
    pub async fn entry(&mut self, query: &str, vars: Value) -> Value {
        let Value::Array(mut entries) = self.must("query", json!([query, vars])).await else {
            panic!("not a list")
        };
        assert!(
            entries.iter().all(|entry| entry["status"] == "OK"),
            "{query:.300}: {entries:?}"
        );
        entries.pop().unwrap()
    }

    pub async fn run_with(&mut self, query: &str, vars: Value) -> Value {
        self.entry(query, vars).await["result"].take()
    }

    /// The last statement's result.
    pub async fn run(&mut self, query: &str) -> Value {
        self.run_with(query, json!({})).await
    }

    /// The message of a query's refusal, or of its first statement that fails.
    pub async fn error(&mut self, query: &str) -> String {
        let reply = self.call("query", json!([query])).await;
        let failed = reply["result"]
            .as_array()
            .and_then(|entries| entries.iter().find(|entry| entry["status"] == "ERR"));
        failed
            .map_or(&reply["error"]["message"], |entry| &entry["result"])
            .as_str()
            .unwrap_or_else(|| panic!("{query:.300} did not fail: {reply}"))
            .into()
    }

    pub async fn notification(&mut self) -> Value {
        match self.inbox.pop_front() {
            Some(notification) => notification,
            None => self.frame().await.expect("the socket closed")["result"].take(),
        }
    }

    pub async fn hello(&mut self) {
        self.must("hello", json!([1])).await;
    }

    /// Every notification of what has been committed so far, without checkpoints. So an empty list shows
    /// that there is none. It calls `hello`.
    pub async fn settle(&mut self) -> Vec<Value> {
        self.hello().await;
        self.must("wait", json!([])).await;
        self.inbox
            .drain(..)
            .filter(|notification| notification["action"] != "CHECKPOINT")
            .collect()
    }
}
