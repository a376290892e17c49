//! A WebSocket to the daemon. It speaks CBOR, so that values keep their types.

use std::collections::VecDeque;
use std::fmt::Display;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::http::HeaderValue;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async_with_config};
use url::Url;

use super::LIMITS;
use super::failure::{Exit, Failure, Outcome};
use crate::error::Error;
use crate::object;
use crate::query::parse_record_id;
use crate::value::{Object, Value, cbor};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const LARGEST_REPLY: usize = 1 << 30;
const MOST_UNREAD: usize = 100_000;

pub struct Connection {
    socket: WebSocketStream<MaybeTlsStream<TcpStream>>,
    /// Notifications that came while a reply was awaited.
    unread: VecDeque<Value>,
    last_id: i64,
    /// What every request reads, once there is one.
    snapshot: Option<Value>,
    /// The time between the daemon's heartbeats, as its reply to `hello` gave it.
    pub heartbeat: Duration,
}

impl Connection {
    pub async fn open(url: &Url) -> Result<Self, Error> {
        // A mistyped name must not make a database.
        let mut url = url.clone();
        url.query_pairs_mut().append_key_only("no-define");
        let mut request = url.as_str().into_client_request().map_err(Error::invalid)?;
        request
            .headers_mut()
            .insert("sec-websocket-protocol", HeaderValue::from_static("cbor"));
        let config = WebSocketConfig::default()
            .max_frame_size(Some(LARGEST_REPLY))
            .max_message_size(Some(LARGEST_REPLY));
        let opened =
            tokio::time::timeout(CONNECT_TIMEOUT, connect_async_with_config(request, Some(config), true)).await;
        let (socket, _) = opened
            .map_err(|_| Error::invalid("timed out"))?
            .map_err(Error::invalid)?;
        Ok(Self {
            socket,
            unread: VecDeque::new(),
            last_id: 0,
            snapshot: None,
            heartbeat: Duration::ZERO,
        })
    }

    pub async fn call(&mut self, method: &str, params: impl IntoIterator<Item = Value>) -> Outcome<Value> {
        self.last_id += 1;
        let (id, mut request) = (Value::Int(self.last_id), Vec::new());
        let mut envelope = object! { "id" => id.clone(), "method" => method, "params" => Value::from_iter(params) };
        if let Some(snapshot) = &self.snapshot {
            envelope.insert("txn", snapshot.clone());
        }
        cbor::write_exact(&envelope.into(), &mut request);
        // If this fails, what the daemon sent before it closed says why.
        _ = self.socket.send(Message::binary(request)).await;
        loop {
            let frame = self.frame().await?;
            let (answers, error) = (frame.field("id"), frame.field("error"));
            // A request that is too large is refused unread, so with no id.
            if !error.is_none() && (*answers == id || answers.is_nullish()) {
                return Err(refusal(error, "message"));
            } else if *answers == id {
                return Ok(frame.field("result").clone());
            } else if self.unread.len() == MOST_UNREAD {
                return Err(lost("too many notifications came before the reply"));
            } else if answers.is_nullish() {
                self.unread.push_back(frame.field("result").clone());
            }
        }
    }

    /// Each statement's result.
    pub async fn query(&mut self, text: &str, variables: Object) -> Outcome<Vec<Outcome<Value>>> {
        let result = |entry: &Value| match entry.field("status").as_text() {
            Some("OK") => Ok(entry.field("result").clone()),
            _ => Err(refusal(entry, "result")),
        };
        Ok(self
            .call("query", [text.into(), variables.into()])
            .await?
            .elements()
            .iter()
            .map(result)
            .collect())
    }

    /// The result of one statement.
    pub async fn run(&mut self, text: &str, variables: Object) -> Outcome<Value> {
        self.query(text, variables).await?.pop().unwrap_or(Ok(Value::None))
    }

    /// From now on, every statement reads the database as it is at this moment.
    pub async fn hold_snapshot(&mut self) -> Outcome {
        self.snapshot = Some(self.call("snapshot", []).await?);
        Ok(())
    }

    /// Says that the selected namespace or database does not exist, if that is so.
    pub async fn missing_database(&mut self) -> Outcome<Option<String>> {
        Ok(self.call("use", []).await?.field("missing").as_text().map(String::from))
    }

    /// Allows SYNC and LIVE CHANGES, and keeps regular expressions from turning into text.
    pub async fn hello(&mut self) -> Outcome {
        let reply = self.call("hello", [Value::Int(1), "regex".into()]).await?;
        self.heartbeat = Duration::from_millis(reply.field("heartbeat_ms").as_int().unwrap_or_default().unsigned_abs());
        Ok(())
    }

    /// Safe to cancel. Pings are answered only while this or a reply is awaited.
    pub async fn notification(&mut self) -> Outcome<Value> {
        match self.unread.pop_front() {
            Some(notification) => Ok(notification),
            None => Ok(self.frame().await?.field("result").clone()),
        }
    }

    async fn frame(&mut self) -> Outcome<Value> {
        loop {
            match self.socket.next().await.transpose().map_err(lost)? {
                Some(Message::Binary(bytes)) => return Ok(cbor::read(&bytes, LIMITS, parse_record_id)?),
                Some(Message::Close(Some(close))) => return Err(lost(close.reason)),
                Some(Message::Close(None)) | None => return Err(lost("the daemon closed it")),
                Some(_) => {}
            }
        }
    }
}

pub fn lost(why: impl Display) -> Failure {
    Exit::Unreachable.because(format_args!("The connection was lost: {why}"))
}

fn refusal(error: &Value, message: &str) -> Failure {
    let details = error.field("details");
    let exit = match (
        details.field("kind").as_text(),
        details.field("details").field("kind").as_text(),
    ) {
        (Some("Unavailable"), _) => Exit::Unavailable,
        (Some("OutcomeUnknown"), _) => Exit::Unreachable,
        (Some("Auth"), Some("InvalidAuth" | "TokenExpired" | "SessionExpired")) => Exit::Refused,
        _ => Exit::Failed,
    };
    let message = error.field(message).to_text();
    let advice = if message.starts_with("Anonymous") {
        ". Give --user and --pass, or --token"
    } else {
        ""
    };
    exit.because(message + advice)
}
