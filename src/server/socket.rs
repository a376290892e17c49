//! One WebSocket: a reader that hands requests to the pool, a writer that empties the outbox, and a
//! keeper of its timers. Each is a task, so that waking one does not poll the others.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Extension, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{SinkExt, StreamExt};
use hyper_util::rt::TokioIo;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message};

use super::head_timeout::HeadTimeout;
use super::listener::{Peer, Transport};
use super::outbox::{Closing, Outbox};
use super::rpc::{self, Answer, Client};
use super::wire::{self, Inbound};
use super::{Server, http};
use crate::error::Error;
use crate::protocol::Format;
use crate::router::{Outlet, Subscriber};

type Socket = WebSocketStream<Inbound>;

/// How many requests of one socket run at once. A large one counts once more for each `LARGE` bytes.
const IN_FLIGHT: u32 = 128;
const LARGE: usize = 256 << 10;
/// A longer request is decoded on the pool.
const SHORT: usize = 8 << 10;
/// How long the other side has to answer our close.
const LINGER: Duration = Duration::from_millis(500);
/// A drain gives each connection this much of its time, up to `drain_timeout`.
const DRAIN_SHARE: Duration = Duration::from_millis(2);

const RESTARTING: Closing = (1012, "The server is restarting");
const TOO_LARGE: Closing = (1009, "The message is past the limit set by `limits.message_size`");

pub async fn upgrade(
    State(server): State<Arc<Server>>,
    Extension(peer): Extension<Peer>,
    mut request: Request,
) -> Response {
    if let Some(refusal) = server.check_origin(request.headers()) {
        return refusal;
    }
    let mut response = match create_response_with_body(&request, Body::empty) {
        Ok(response) => response,
        Err(error) => {
            return (
                StatusCode::BAD_REQUEST,
                format!("/rpc takes a WebSocket or a POST: {error}\n"),
            )
                .into_response();
        }
    };
    let headers = request.headers();
    let offered: Vec<&str> = headers
        .get_all(header::SEC_WEBSOCKET_PROTOCOL)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(','))
        .map(str::trim)
        .collect();
    let format = match [("json", Format::Json), ("cbor", Format::Cbor)].into_iter().find(|(name, _)| offered.contains(name)) {
        Some((name, format)) => (format, response.headers_mut().insert(header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(name))).0,
        None if offered.is_empty() => Format::Json,
        None => return (StatusCode::BAD_REQUEST, "Unsupported subprotocol: offer `json` or `cbor`. `flatbuffers`, which the Rust SDK needs, is not supported\n").into_response(),
    };
    let outbox = Arc::new(Outbox::new(
        format,
        server.config.limits.outbox.0 as usize,
        server.outboxes.clone(),
    ));
    let subscriber = Subscriber::new(peer.address.to_string().into(), format, outbox.clone());
    let client = Arc::new(Client::new(
        server.clone(),
        &peer,
        http::text(headers, "origin"),
        Some(subscriber),
    ));
    if request
        .uri()
        .query()
        .unwrap_or_default()
        .split('&')
        .any(|option| option == "no-define")
    {
        client.define_nothing_on_use();
    }
    let (upgraded, draining) = (hyper::upgrade::on(&mut request), server.draining.subscribe());
    tokio::spawn(async move {
        // Taking the transport back out of hyper frees its buffers.
        let Ok(Ok(parts)) = upgraded
            .await
            .map(|upgraded| upgraded.downcast::<TokioIo<HeadTimeout>>())
        else {
            return;
        };
        let most = Some(server.config.limits.message_size.0 as usize);
        let config = WebSocketConfig::default()
            .read_buffer_size(2048)
            .max_message_size(most)
            .max_frame_size(most);
        let (transport, unread) = (parts.io.into_inner().transport, parts.read_buf.to_vec());
        drop(parts.read_buf);
        let (reader, writer) = tokio::io::split(transport);
        let socket = Socket::from_partially_read(
            Inbound {
                transport: reader,
                outbox: outbox.clone(),
            },
            unread,
            Role::Server,
            Some(config),
        )
        .await;
        let connection = Connection {
            server,
            client,
            outbox,
            format,
            requests: Semaphore::new(IN_FLIGHT as usize).into(),
            heard: true.into(),
            wrote: true.into(),
        };
        Arc::new(connection).serve(socket, writer, draining).await;
        drop(peer);
    });
    response
}

struct Connection {
    server: Arc<Server>,
    client: Arc<Client>,
    outbox: Arc<Outbox>,
    format: Format,
    requests: Arc<Semaphore>,
    /// Signs of life since the keeper last looked.
    heard: AtomicBool,
    wrote: AtomicBool,
}

impl Connection {
    async fn serve(
        self: Arc<Self>,
        mut socket: Socket,
        transport: tokio::io::WriteHalf<Box<dyn Transport>>,
        draining: watch::Receiver<bool>,
    ) {
        self.server.metrics.connections.inc();
        let _listed = self.server.roster.enter(&self.client);
        let (own, mut signal) = (self.clone(), draining.clone());
        let mut keeper = tokio::spawn(async move {
            tokio::select! {
                () = own.keep() => None,
                () = own.drain_turn(&mut signal) => Some(RESTARTING),
            }
        });
        let own = self.clone();
        let mut writer = JoinSet::new();
        writer.spawn(async move { wire::write(transport, &own.outbox, &own.wrote).await });
        let mut linger = LINGER;
        let closing = tokio::select! {
            biased;
            closing = self.read(&mut socket) => closing,
            closing = &mut keeper => closing.ok().flatten(),
            // It was shed, or has gone. A slow reader has much to read before it comes to the close frame.
            _ = writer.join_next() => {
                linger = self.server.config.server.stall_timeout;
                None
            }
        };
        keeper.abort();
        Box::pin(self.close(closing, linger, socket, writer)).await;
        self.server.metrics.connections.dec();
        let client = self.client.clone();
        self.server.pool.spawn(async move { client.close() }).detach();
    }

    async fn close(
        &self,
        closing: Option<Closing>,
        linger: Duration,
        mut socket: Socket,
        mut writer: JoinSet<std::io::Result<()>>,
    ) {
        if closing.is_some() {
            // Requests that have begun get their replies, and those writes their notifications.
            _ = timeout(LINGER, self.finish_requests()).await;
        }
        _ = socket.flush().await;
        self.outbox.close(closing);
        // Dropping a socket with input unread would reset it, and lose what was just written.
        _ = timeout(linger, tokio::io::copy(socket.get_mut(), &mut tokio::io::sink())).await;
        _ = timeout(LINGER, writer.join_next()).await;
        writer.shutdown().await;
        self.outbox.abandon();
    }

    async fn finish_requests(&self) {
        _ = self.requests.acquire_many(IN_FLIGHT).await;
        self.server
            .router
            .reached(self.server.executor.store.durable().versionstamp())
            .await;
    }

    /// Waits for a shutdown, and then for this connection's moment in it, so that clients come back spread out.
    async fn drain_turn(&self, draining: &mut watch::Receiver<bool>) {
        _ = draining.wait_for(|draining| *draining).await;
        let spread = (DRAIN_SHARE * self.server.metrics.connections.get() as u32)
            .min(self.server.config.server.drain_timeout.mul_f32(0.9));
        sleep(spread.mul_f32(rand::random())).await;
    }

    /// Ends with how to close, or with `None` if the other side has.
    async fn read(&self, stream: &mut Socket) -> Option<Closing> {
        loop {
            // A client that reads no replies is not read from either.
            if !self.outbox.has_room(0) && !self.outbox.drained().await {
                // It has been closed, and the writer has yet to say so.
                std::future::pending::<()>().await;
            }
            let message = stream.next().await?;
            self.heard.store(true, Ordering::Relaxed);
            match message {
                Ok(Message::Text(text)) => self.request(text.into()).await?,
                Ok(Message::Binary(bytes)) => self.request(bytes).await?,
                Ok(Message::Close(_))
                | Err(
                    tungstenite::Error::Io(_)
                    | tungstenite::Error::ConnectionClosed
                    | tungstenite::Error::AlreadyClosed,
                ) => return None,
                Ok(_) => {}
                Err(tungstenite::Error::Capacity(_)) => {
                    let error = Error::limit(
                        format_args!("The message is larger than {}", self.server.config.limits.message_size),
                        "limits.message_size",
                    );
                    self.outbox.reply(&rpc::refusal(None, &error, self.format));
                    return Some(TOO_LARGE);
                }
                Err(tungstenite::Error::Utf8(_)) => return Some((1007, "A text frame must be UTF-8")),
                Err(_) => return Some((1002, "This is not a valid WebSocket frame")),
            }
        }
    }

    async fn request(&self, bytes: Bytes) -> Option<()> {
        let (pool, format, limits) = (&self.server.pool, self.format, self.client.limits());
        let turn = self
            .requests
            .clone()
            .acquire_many_owned(IN_FLIGHT.min(1 + (bytes.len() / LARGE) as u32))
            .await
            .ok()?;
        let decoded = if bytes.len() <= SHORT {
            rpc::Request::decode(&bytes, format, limits)
        } else {
            pool.spawn(async move { rpc::Request::decode(&bytes, format, limits) })
                .await
        };
        let admitted = match decoded {
            Ok(request) => self.client.admit(request),
            Err((id, error)) => {
                self.outbox.reply(&rpc::refusal(id, &error, format));
                return Some(());
            }
        };
        let (client, outbox, server) = (self.client.clone(), self.outbox.clone(), self.server.clone());
        let (done, finished) = admitted.is_in_order().then(tokio::sync::oneshot::channel::<()>).unzip();
        let place = if admitted.is_arrival() {
            pool.place_in_crowd().await
        } else {
            None
        };
        let answered = pool.spawn(async move {
            drop(place);
            let reply = match client.answer(admitted, format).await {
                Answer::Now(reply) => reply,
                Answer::Early(reply) => return server.replies.hold(reply, outbox, turn),
            };
            if let Some(writer) = outbox.reply_quietly(&reply.frame) {
                server.pool.wake_soon(writer);
            }
            client.activate(reply.subscriptions);
            drop((turn, done));
        });
        // Detached, so that a socket that closes does not cancel a commit halfway.
        answered.detach();
        if let Some(finished) = finished {
            _ = finished.await;
        }
        Some(())
    }

    /// Sends heartbeats and ends sessions that expire. Returns if the other side has stalled or gone.
    async fn keep(&self) {
        let (heartbeat, stall) = (
            self.server.config.server.heartbeat,
            self.server.config.server.stall_timeout,
        );
        let (mut beat_at, mut alive_at, mut was_backed_up) = (Instant::now() + heartbeat, Instant::now(), false);
        loop {
            let wake_at = beat_at.min(Instant::now() + self.client.expire().unwrap_or(stall).min(stall / 4));
            _ = tokio::time::timeout_at(wake_at, self.client.deadlines_changed()).await;
            let (heard, wrote) = (
                self.heard.swap(false, Ordering::Relaxed),
                self.wrote.swap(false, Ordering::Relaxed),
            );
            // With frames backed up, progress is writing them. Without, it is an answer to a ping,
            // unless the reader is busy with a request and so could not hear one.
            let is_backed_up = self.outbox.queued() > 0;
            let is_busy = self.requests.available_permits() < IN_FLIGHT as usize;
            let is_alive = if was_backed_up {
                wrote
            } else {
                is_backed_up || heard || is_busy
            };
            if is_alive {
                alive_at = Instant::now();
            }
            was_backed_up = is_backed_up;
            if alive_at.elapsed() > if is_backed_up { stall } else { stall + heartbeat } {
                return tracing::debug!(
                    is_backed_up,
                    "closing a connection that made no progress within `server.stall_timeout`"
                );
            }
            if Instant::now() >= beat_at {
                beat_at = Instant::now() + heartbeat;
                self.outbox.ping();
                if self.outbox.has_room(0) {
                    self.client.heartbeat();
                }
            }
        }
    }
}
