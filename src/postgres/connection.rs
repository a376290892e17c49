//! One connection: its socket, its messages, and simple queries.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use postgres_protocol::message::frontend;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::cancel::{self, BackendKey};
use super::errors::{connection_failed, unavailable};
use super::socket::{Route, Stream};
use super::{Reader, malformed};
use crate::error::{Error, Result};

/// Long, because making a slot waits for every open write transaction.
const MAX_SILENCE: Duration = Duration::from_secs(600);
/// PostgreSQL's own bound.
const MAX_MESSAGE: usize = 1 << 30;
const MAX_NOTIFICATIONS: usize = 256;
/// The classes of SQLSTATE that pass with time: connection, transaction state, rollback, resources,
/// object state, operator intervention and system error.
const TRANSIENT: [&str; 7] = ["08", "25", "40", "53", "55", "57", "58"];

pub struct Connection {
    socket: Box<dyn Stream>,
    route: Route,
    pub(super) key: Option<BackendKey>,
    /// The server's major version.
    pub version: u32,
    /// Asked only where the URL gives a choice of servers.
    pub(super) is_standby: bool,
    /// Those that each transaction must set for itself. Empty once the session has them.
    pub(super) settings: Vec<&'static str>,
    pub(super) is_in_transaction: bool,
    /// How many of the queries that were sent have not ended yet.
    pub(super) in_flight: usize,
    pub(super) input: BytesMut,
    /// How long a send may take, and how long the server may be silent.
    pub read_timeout: Duration,
    /// Whether a query that is still running is then cancelled.
    pub cancels_when_dropped: bool,
    /// The SQLSTATE, if the last message was an error.
    pub sqlstate: Option<String>,
    /// The payloads of the latest notifications.
    pub notifications: VecDeque<String>,
}

impl Connection {
    pub(super) fn new(socket: Box<dyn Stream>, route: Route) -> Self {
        Self {
            socket,
            route,
            key: None,
            version: 0,
            is_standby: false,
            settings: Vec::new(),
            is_in_transaction: false,
            in_flight: 0,
            input: BytesMut::new(),
            read_timeout: MAX_SILENCE,
            cancels_when_dropped: true,
            sqlstate: None,
            notifications: VecDeque::new(),
        }
    }

    /// The id of the server's process for this connection.
    pub fn process(&self) -> Option<u32> {
        self.key.map(|key| key.process)
    }

    pub(super) async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        let mut out = BytesMut::new();
        write(&mut out).map_err(connection_failed)?;
        let sent = timeout(self.read_timeout, async {
            self.socket.write_all(&out).await?;
            self.socket.flush().await
        });
        sent.await
            .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
            .map_err(connection_failed)
    }

    /// The next message's tag and body. Nothing is lost if this is cancelled.
    pub(super) async fn receive(&mut self) -> Result<(u8, Bytes)> {
        self.sqlstate = None;
        loop {
            if let Some(&[tag, a, b, c, d]) = self.input.first_chunk() {
                let length = u32::from_be_bytes([a, b, c, d]) as usize;
                if !(4..=MAX_MESSAGE).contains(&length) {
                    return Err(malformed());
                }
                if self.input.len() > length {
                    self.input.advance(5);
                    let body = self.input.split_to(length - 4).freeze();
                    return self.note(tag, Reader(&body)).map(|()| (tag, body));
                }
            }
            self.input.reserve(64 << 10);
            match timeout(self.read_timeout, self.socket.read_buf(&mut self.input)).await {
                Ok(Ok(0)) => return Err(unavailable("PostgreSQL closed the connection")),
                Ok(read) => drop(read.map_err(connection_failed)?),
                Err(_) => return Err(connection_failed(io::ErrorKind::TimedOut.into())),
            }
        }
    }

    /// Takes in the messages that change the connection's state, or can come at any time.
    fn note(&mut self, tag: u8, mut body: Reader) -> Result<()> {
        match tag {
            b'E' => {
                let Report { state, message, .. } = Report::read(body)?;
                let is_transient = TRANSIENT.iter().any(|class| state.starts_with(class));
                self.sqlstate = Some(state);
                return Err(if is_transient {
                    unavailable(message)
                } else {
                    Error::invalid(message)
                });
            }
            // A commit whose wait for the standby is cancelled succeeds, with only a warning.
            b'N' => {
                let Report { routine, message, .. } = Report::read(body)?;
                if routine == "SyncRepWaitForLSN" {
                    return Err(unavailable(message));
                }
            }
            b'A' => {
                let _process = body.number()?;
                let _channel = body.name()?;
                let payload = body.name()?;
                if self.notifications.len() == MAX_NOTIFICATIONS {
                    self.notifications.pop_front();
                }
                self.notifications.push_back(payload.into());
            }
            b'Z' => {
                self.in_flight = self.in_flight.saturating_sub(1);
                self.is_in_transaction = body.byte()? != b'I';
            }
            // A replication stream has begun. Its sender does notice a closed socket.
            b'W' => self.in_flight = 0,
            _ => {}
        }
        Ok(())
    }

    /// Sends a query, whose rows [`Self::row`] then gives. After an error the connection is of no more use.
    pub async fn start(&mut self, sql: &str) -> Result<()> {
        let sql = self.local_settings() + sql;
        self.in_flight += 1;
        self.send(|out| frontend::query(&sql, out)).await
    }

    /// The next row's values, for a [`Reader`].
    pub async fn row(&mut self) -> Result<Option<Bytes>> {
        loop {
            match self.receive().await? {
                (b'D', body) if body.len() >= 2 => return Ok(Some(body.slice(2..))),
                (b'Z' | b'W', _) => return Ok(None),
                _ => {}
            }
        }
    }

    /// The last row, with NULL as empty text.
    pub async fn query(&mut self, sql: &str) -> Result<Vec<String>> {
        self.start(sql).await?;
        let mut values = Vec::new();
        while let Some(row) = self.row().await? {
            let mut row = Reader(&row);
            values.clear();
            while !row.0.is_empty() {
                values.push(row.value()?.unwrap_or_default().into_owned());
            }
        }
        Ok(values)
    }

    /// One value of the last row.
    pub async fn value(&mut self, sql: &str, column: usize) -> Result<String> {
        self.query(sql).await?.into_iter().nth(column).ok_or_else(malformed)
    }

    /// The result of a query that gives one JSON value.
    pub async fn json<T: DeserializeOwned>(&mut self, sql: &str) -> Result<T> {
        serde_json::from_str(&self.value(sql, 0).await?)
            .map_err(|error| Error::invalid(format_args!("PostgreSQL's catalog cannot be read: {error}")))
    }

    /// Says goodbye, so that the server logs no complaint, and waits until its temporary slots are gone.
    pub async fn close(mut self) {
        if self.is_busy() {
            return;
        }
        let sent = self.send(|out| {
            frontend::terminate(out);
            Ok(())
        });
        if sent.await.is_ok() {
            _ = timeout(Duration::from_secs(5), self.receive()).await;
        }
    }

    /// A query that was refused has ended, though its last message may be unread.
    fn is_busy(&self) -> bool {
        self.in_flight > usize::from(self.sqlstate.is_some())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(key) = self.key
            && self.cancels_when_dropped
            && self.is_busy()
        {
            let socket = std::mem::replace(&mut self.socket, Box::new(tokio::io::empty()));
            cancel::request(self.route.clone(), key, socket);
        }
    }
}

/// An error or a notice.
#[derive(Default)]
struct Report {
    /// The SQLSTATE.
    state: String,
    message: String,
    /// The function in PostgreSQL that sent it. Unlike the message, it is never translated.
    routine: String,
}

impl Report {
    fn read(mut fields: Reader) -> Result<Self> {
        let mut report = Self {
            message: "PostgreSQL says".into(),
            ..Self::default()
        };
        loop {
            match fields.byte()? {
                0 => return Ok(report),
                b'C' => report.state = fields.name()?.into(),
                b'R' => report.routine = fields.name()?.into(),
                b'M' => report.message += &format!(": {}", fields.name()?),
                b'H' => report.message += &format!(" ({})", fields.name()?),
                _ => drop(fields.name()?),
            }
        }
    }
}
