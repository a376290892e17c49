//! One user's connection, and their copy of their results.
//!
//! The driver shares its cores with the daemon. So a task only notes each frame and when it came, and the frames are
//! parsed once the measuring is over.

use std::collections::BTreeMap;

use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

use crate::app::{App, Language, Query, Screen};
use crate::rows::{Row, normalize};
use crate::support::replica::{Held, Replica};
use crate::support::signer::Signer;
use crate::support::{Daemon, JWT_KEY, PATIENCE};

/// Enough for a user who is sent every write for an hour.
const MAX_UNPARSED_FRAMES: usize = 1_000_000;
const FAR_EXPIRY: u64 = 4_102_444_800;

type Socket = WebSocketStream<TcpStream>;

struct Frame {
    text: String,
    arrived: Timestamp,
}

pub struct User {
    app: &'static App,
    language: Language,
    screen: Screen,
    requests: SplitSink<Socket, Message>,
    frames: mpsc::Receiver<Frame>,
    replica: Replica,
    /// The id of each query's subscription, by the query's name.
    subscriptions: BTreeMap<&'static str, String>,
    /// When the last frame with rows came.
    pub last_change: Timestamp,
    /// How many changes those frames have brought.
    pub changes: usize,
}

impl User {
    pub async fn connect(app: &'static App, language: Language, daemon: &Daemon, screen: &Screen) -> Self {
        let mut client = match language {
            Language::SurrealQl => daemon.user(&format!("{}:u'{}'", app.user_table, screen.user)).await,
            Language::Sql => {
                let claims = json!({ "aud": "app", "exp": FAR_EXPIRY, "role": "authenticated", "sub": screen.user });
                let token = Signer::Secret(JWT_KEY.into()).sign("HS256", "", &claims);
                let mut client = daemon.connect().await;
                client.must("authenticate", json!([token])).await;
                client
            }
        };
        client.hello().await;
        let (requests, incoming) = client.socket.split();
        let (sender, frames) = mpsc::channel(MAX_UNPARSED_FRAMES);
        tokio::spawn(note_frames(incoming, sender));
        Self {
            app,
            language,
            screen: screen.clone(),
            requests,
            frames,
            replica: Replica::default(),
            subscriptions: BTreeMap::new(),
            last_change: Timestamp::MIN,
            changes: 0,
        }
    }

    /// Returns when the user holds the first result of every query.
    pub async fn subscribe(&mut self) {
        for query in self.app.queries {
            let (id, held) = match self.language {
                Language::Sql => self.subscribe_in_sql(query).await,
                Language::SurrealQl => self.subscribe_in_surrealql(query).await,
            };
            self.replica.results.insert(id.clone(), held);
            self.subscriptions.insert(query.name, id);
        }
        while !self.replica.has_reached(0) {
            let (frame, arrived) = self.next_frame().await;
            self.apply(&frame["result"], arrived);
        }
    }

    async fn subscribe_in_sql(&mut self, query: &Query) -> (String, Held) {
        let values: &[i32] = if query.sql.contains("$1") {
            &[self.screen.open]
        } else {
            &[]
        };
        let params = json!([query.sql, values, { "live": true }]);
        let reply = self.call("sql", params, |_, _| {}).await;
        (
            reply["id"].as_str().unwrap().into(),
            Held::in_sql(query.sql, query.is_ordered),
        )
    }

    async fn subscribe_in_surrealql(&mut self, query: &Query) -> (String, Held) {
        let text = format!("LIVE SELECT {} SYNC", query.surql);
        let params = json!([text, { "open": self.screen.open }]);
        let entries = self.call("query", params, |_, _| {}).await;
        assert_eq!(entries[0]["status"], "OK", "{text}: {entries}");
        (entries[0]["result"].as_str().unwrap().into(), Held::new(query.surql))
    }

    /// Applies every frame up to PostgreSQL's present. After each checkpoint, `on_checkpoint` is told when it came.
    pub async fn catch_up(&mut self, on_checkpoint: impl FnMut(&Self, Timestamp)) {
        self.call("wait", json!([]), on_checkpoint).await;
    }

    /// A query's result as of the last checkpoint.
    pub fn rows(&self, query: &str) -> Vec<Row> {
        let held = &self.replica.results[&self.subscriptions[query]];
        held.rows.iter().map(|(_, row)| normalize(self.app, row)).collect()
    }

    /// Applies the notifications that come before the reply.
    async fn call(&mut self, method: &str, params: Value, mut on_checkpoint: impl FnMut(&Self, Timestamp)) -> Value {
        let request = json!({ "id": 1, "method": method, "params": params });
        self.requests
            .send(Message::text(request.to_string()))
            .await
            .expect("the socket is open");
        loop {
            let (mut frame, arrived) = self.next_frame().await;
            assert!(frame.get("error").is_none(), "{request}: {frame}");
            if frame.get("id").is_some() {
                return frame["result"].take();
            }
            self.apply(&frame["result"], arrived);
            if frame["result"]["action"] == "CHECKPOINT" {
                on_checkpoint(self, arrived);
            }
        }
    }

    async fn next_frame(&mut self) -> (Value, Timestamp) {
        let frame = tokio::time::timeout(PATIENCE, self.frames.recv())
            .await
            .expect("no frame came");
        let frame = frame.expect("the daemon closed a user's socket");
        (serde_json::from_str(&frame.text).unwrap(), frame.arrived)
    }

    fn apply(&mut self, notification: &Value, arrived: Timestamp) {
        if notification["action"] == "ROWS" {
            self.last_change = arrived;
            self.changes += notification["changes"].as_array().map_or(0, Vec::len);
        }
        if let Err(fault) = self.replica.take(notification) {
            panic!("user {}: {fault}", self.screen.user);
        }
    }
}

/// Runs until the socket closes or the user is dropped. Reading also answers the daemon's pings.
async fn note_frames(mut incoming: SplitStream<Socket>, frames: mpsc::Sender<Frame>) {
    while let Some(Ok(message)) = incoming.next().await {
        if let Message::Text(text) = message {
            let frame = Frame {
                text: text.as_str().into(),
                arrived: Timestamp::now(),
            };
            if frames.send(frame).await.is_err() {
                return;
            }
        }
    }
}
