//! One connection: its socket, its messages, and simple queries.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use postgres_protocol::message::frontend;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::timeout;

use super::target::SslMode;
use super::{Reader, Target, malformed, tls};
use crate::error::{Cause, Error, Result, bail};

/// Both the copy and the stream print values under these, so one parser reads both.
/// With `row_security` off, a policy that would hide rows from the copy is an error instead.
const SETTINGS: &str = "SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET IntervalStyle = 'iso_8601';
    SET bytea_output = 'hex'; SET extra_float_digits = 3; SET search_path = pg_catalog; SET row_security = off;
    SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; SET jit = off;
    SET synchronous_commit = local";
/// Long, because making a slot waits for every open write transaction.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);
/// PostgreSQL's own bound.
const LONGEST_MESSAGE: usize = 1 << 30;
const MOST_NOTIFICATIONS: usize = 256;
/// The classes of SQLSTATE that pass with time: connection, transaction state, rollback, resources,
/// object state, operator intervention and system error.
const PASSING: [&str; 7] = ["08", "25", "40", "53", "55", "57", "58"];

trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}

pub struct Connection {
    socket: Box<dyn Socket>,
    pub(super) input: BytesMut,
    /// How long a send may take, and how long the server may be silent.
    pub patience: Duration,
    /// The SQLSTATE, if the last message was an error.
    pub refusal: Option<String>,
    /// The payloads of the latest notifications.
    pub notifications: VecDeque<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Queries,
    Replication,
    /// Queries, with the session's settings left to the caller.
    Plain,
}

pub fn broken(error: io::Error) -> Error {
    away(format_args!("The connection to PostgreSQL failed: {error}"))
}

/// A failure that a later attempt may not meet.
fn away(message: impl std::fmt::Display) -> Error {
    Error::new(Cause::Unavailable, message)
}

impl Connection {
    pub async fn open(target: &Target, mode: Mode) -> Result<Self> {
        let opened = timeout(target.timeout, async {
            let (socket, end_point) = dial(target).await?;
            let mut connection = Self {
                socket,
                input: BytesMut::new(),
                patience: LONGEST_SILENCE,
                refusal: None,
                notifications: VecDeque::new(),
            };
            connection.sign_in(target, mode, end_point).await?;
            if mode != Mode::Plain {
                connection.query(SETTINGS).await?;
            }
            Ok(connection)
        });
        let opened = opened.await.unwrap_or_else(|_| Err(broken(io::ErrorKind::TimedOut.into())));
        opened.map_err(|error| error.context(format_args!("Cannot connect to {}:{}", target.host, target.port)))
    }

    pub(super) async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        let mut out = BytesMut::new();
        write(&mut out).map_err(broken)?;
        let sent = timeout(self.patience, async {
            self.socket.write_all(&out).await?;
            self.socket.flush().await
        });
        sent.await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())).map_err(broken)
    }

    /// The next message's tag and body. Nothing is lost if this is cancelled.
    pub(super) async fn receive(&mut self) -> Result<(u8, Bytes)> {
        self.refusal = None;
        loop {
            if let Some(&[tag, a, b, c, d]) = self.input.first_chunk() {
                let length = u32::from_be_bytes([a, b, c, d]) as usize;
                if !(4..=LONGEST_MESSAGE).contains(&length) {
                    return Err(malformed());
                }
                if self.input.len() > length {
                    self.input.advance(5);
                    let body = self.input.split_to(length - 4).freeze();
                    return self.note(tag, Reader(&body)).map(|()| (tag, body));
                }
            }
            self.input.reserve(64 << 10);
            match timeout(self.patience, self.socket.read_buf(&mut self.input)).await {
                Ok(Ok(0)) => return Err(away("PostgreSQL closed the connection")),
                Ok(read) => drop(read.map_err(broken)?),
                Err(_) => return Err(broken(io::ErrorKind::TimedOut.into())),
            }
        }
    }

    /// Takes in the two messages that can come at any time: an error and a notification.
    fn note(&mut self, tag: u8, mut body: Reader) -> Result<()> {
        if tag == b'E' {
            let (state, message) = refusal(body)?;
            let passes = PASSING.iter().any(|class| state.starts_with(class));
            self.refusal = Some(state);
            return Err(if passes { away(message) } else { Error::invalid(message) });
        }
        if tag == b'A' {
            let (_process, _channel, payload) = (body.number()?, body.name()?, body.name()?);
            if self.notifications.len() == MOST_NOTIFICATIONS {
                self.notifications.pop_front();
            }
            self.notifications.push_back(payload.into());
        }
        Ok(())
    }

    /// Sends a query, whose rows [`Self::row`] then gives. After an error the connection is of no more use.
    pub async fn start(&mut self, sql: &str) -> Result<()> {
        self.send(|out| frontend::query(sql, out)).await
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
                values.push(row.value()?.unwrap_or_default().to_owned());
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
        let sent = self.send(|out| {
            frontend::terminate(out);
            Ok(())
        });
        if sent.await.is_ok() {
            _ = timeout(Duration::from_secs(5), self.receive()).await;
        }
    }
}

/// Gives the socket and, with TLS, what binds a sign-in to it.
async fn dial(target: &Target) -> Result<(Box<dyn Socket>, Option<Vec<u8>>)> {
    if target.host.starts_with('/') {
        let socket = UnixStream::connect(format!("{}/.s.PGSQL.{}", target.host, target.port)).await;
        return Ok((Box::new(socket.map_err(away)?), None));
    }
    let mut socket = TcpStream::connect((target.host.as_str(), target.port)).await.map_err(away)?;
    socket.set_nodelay(true).map_err(broken)?;
    if target.ssl_mode == SslMode::Disable {
        return Ok((Box::new(socket), None));
    }
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    socket.write_all(&request).await.map_err(broken)?;
    match socket.read_u8().await.map_err(broken)? {
        b'S' => {}
        b'N' if target.ssl_mode == SslMode::Prefer => return Ok((Box::new(socket), None)),
        b'N' => bail!("The server has no TLS, which `sslmode` requires"),
        _ => return Err(malformed()),
    }
    let own = target.clone();
    let connector = tokio::task::spawn_blocking(move || tls::connector(&own)).await.map_err(Error::invalid)??;
    let socket =
        connector.connect(target.host.clone().try_into().map_err(Error::invalid)?, socket).await.map_err(|error| {
            Error::invalid(format_args!(
                "TLS failed: {error}. Check the host, and `sslrootcert` in `{}`",
                target.setting
            ))
        })?;
    let end_point = socket.get_ref().1.peer_certificates().and_then(<[_]>::first).map(|own| tls::end_point(own));
    Ok((Box::new(socket), end_point))
}

/// An error's SQLSTATE and message.
fn refusal(mut fields: Reader) -> Result<(String, String)> {
    let (mut state, mut message) = (String::new(), String::from("PostgreSQL says"));
    loop {
        match fields.byte()? {
            0 => return Ok((state, message)),
            b'C' => state = fields.name()?.into(),
            b'M' => message += &format!(": {}", fields.name()?),
            b'H' => message += &format!(" ({})", fields.name()?),
            _ => drop(fields.name()?),
        }
    }
}
