//! A WebSocket to the daemon, in the format that suits its language.

use std::collections::VecDeque;
use std::fmt::Display;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message as SocketMessage;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::http::HeaderValue;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async_with_config};
use url::Url;
use uuid::Uuid;

use super::exact_json;
use super::failure::{Exit, Failure, Outcome};
use super::language::Language;
use super::limits::LIMITS;
use crate::error::Error;
use crate::protocol::{FRAMES_VERSION, Format, Message, Method, Notification, RemoteError, Request, StatementResult};
use crate::value::{Object, Value};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const LARGEST_REPLY: usize = 1 << 30;
const MOST_UNREAD: usize = 100_000;

pub struct Connection {
    socket: WebSocketStream<MaybeTlsStream<TcpStream>>,
    /// Notifications that came while a reply was awaited.
    unread: VecDeque<Notification>,
    last_id: i64,
    /// What every request reads, once there is one.
    snapshot: Option<Uuid>,
    /// The time between the daemon's heartbeats, as its reply to `hello` gave it.
    pub heartbeat: Duration,
    /// The language that it was opened for.
    pub language: Language,
    /// The daemon's default, as its reply to `hello` gave it.
    pub offered: Language,
}

impl Connection {
    pub async fn open(url: &Url, language: Language) -> Result<Self, Error> {
        // A mistyped name must not make a database.
        let mut url = url.clone();
        url.query_pairs_mut().append_key_only("no-define");
        let mut request = url.as_str().into_client_request().map_err(Error::invalid)?;
        request.headers_mut().insert(
            "sec-websocket-protocol",
            HeaderValue::from_static(language.format().subprotocol()),
        );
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
            language,
            offered: Language::SurrealQl,
        })
    }

    pub async fn call(&mut self, method: Method, params: impl IntoIterator<Item = Value>) -> Outcome<Value> {
        Ok(self.request(method, params).await??)
    }

    /// The inner error is the daemon's refusal, and the outer one the connection's failure.
    pub async fn request(
        &mut self,
        method: Method,
        params: impl IntoIterator<Item = Value>,
    ) -> Outcome<Result<Value, RemoteError>> {
        self.last_id += 1;
        let own_id = Value::Int(self.last_id);
        let request = Request {
            id: Some(own_id.clone()),
            method,
            params: params.into_iter().collect(),
            session: None,
            transaction: self.snapshot,
        };
        // If this fails, what the daemon sent before it closed says why.
        _ = self
            .socket
            .send(SocketMessage::binary(request.encode(self.language.format())))
            .await;
        loop {
            match self.receive().await? {
                // The reply to a call that was cancelled.
                Message::Reply { id: Some(id), .. } if id != own_id => {}
                Message::Reply { result, .. } => return Ok(result),
                Message::Notification(_) if self.unread.len() == MOST_UNREAD => {
                    return Err(lost("too many notifications came before the reply"));
                }
                Message::Notification(notification) => self.unread.push_back(notification),
            }
        }
    }

    /// Each statement's result.
    pub async fn query(&mut self, text: &str, variables: Object) -> Outcome<Vec<Outcome<Value>>> {
        let entries = self.call(Method::Query, [text.into(), variables.into()]).await?;
        let result = |entry| StatementResult::read(entry).map_err(Failure::from);
        Ok(entries.elements().iter().map(result).collect())
    }

    /// The result of one statement.
    pub async fn run(&mut self, text: &str, variables: Object) -> Outcome<Value> {
        self.query(text, variables).await?.pop().unwrap_or(Ok(Value::None))
    }

    /// From now on, every statement reads the database as it is at this moment.
    pub async fn hold_snapshot(&mut self) -> Outcome {
        let Some(id) = self.call(Method::Snapshot, []).await?.as_uuid() else {
            return Err(Exit::Failed.because("The daemon gave no id for the snapshot"));
        };
        self.snapshot = Some(id);
        Ok(())
    }

    /// Says that the selected namespace or database does not exist, if that is so.
    pub async fn missing_database(&mut self) -> Outcome<Option<String>> {
        Ok(self
            .call(Method::Use, [])
            .await?
            .field("missing")
            .as_text()
            .map(String::from))
    }

    /// Allows SYNC and LIVE CHANGES, and keeps regular expressions from turning into text.
    pub async fn hello(&mut self) -> Outcome {
        let reply = self
            .call(Method::Hello, [Value::Int(FRAMES_VERSION), "regex".into()])
            .await?;
        self.heartbeat = Duration::from_millis(reply.field("heartbeat_ms").as_int().unwrap_or_default().unsigned_abs());
        if reply.field("language").as_text() == Some("sql") {
            self.offered = Language::Sql;
        }
        Ok(())
    }

    /// The notifications up to a checkpoint that has all that is committed now.
    pub async fn wait(&mut self) -> Outcome<VecDeque<Notification>> {
        self.call(Method::Wait, []).await?;
        Ok(std::mem::take(&mut self.unread))
    }

    /// Safe to cancel. Pings are answered only while this or a reply is awaited.
    pub async fn notification(&mut self) -> Outcome<Notification> {
        if let Some(notification) = self.unread.pop_front() {
            return Ok(notification);
        }
        loop {
            if let Message::Notification(notification) = self.receive().await? {
                return Ok(notification);
            }
        }
    }

    async fn receive(&mut self) -> Outcome<Message> {
        loop {
            match self.socket.next().await.transpose().map_err(lost)? {
                Some(SocketMessage::Binary(bytes)) => return Ok(Message::decode(&bytes, Format::Cbor, LIMITS)?),
                Some(SocketMessage::Text(text)) => return Ok(Message::of(&exact_json::read(&text)?)),
                Some(SocketMessage::Close(Some(close))) => return Err(lost(close.reason)),
                Some(SocketMessage::Close(None)) | None => return Err(lost("the daemon closed it")),
                Some(_) => {}
            }
        }
    }
}

pub fn lost(why: impl Display) -> Failure {
    Exit::Unreachable.because(format_args!("The connection was lost: {why}"))
}
