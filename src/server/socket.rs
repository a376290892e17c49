//! One WebSocket: a reader that hands requests to the pool, a writer that empties the outbox, and its
//! timers. Each is a task, so that waking one does not poll the others.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};

use tokio::sync::{Semaphore, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_tungstenite::WebSocketStream;

use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{self, Message};

use super::outbox::{Closing, Outbox};
use super::peer::Peer;
use super::rpc::{Answer, Client};
use super::shared::Server;
use super::transport::Transport;
use super::wire::{self, Inbound};

use crate::error::Error;
use crate::protocol::{Format, Reply, Request};
use crate::router::{Outlet, Subscriber};

type Socket = WebSocketStream<Inbound>;

/// How many requests of one socket run at once. A large one counts once more for each `LARGE` bytes.
const IN_FLIGHT: u32 = 128;
const LARGE: usize = 256 << 10;
/// A longer request is decoded on the pool.
const SHORT: usize = 8 << 10;
/// How long the other side has to answer our close.
const LINGER: Duration = Duration::from_millis(500);

const RESTARTING: Closing = (1012, "The server is restarting");
const TOO_LARGE: Closing = (1009, "The message is past the limit set by `limits.message_size`");

pub struct Connection {
    server: Arc<Server>,
    pub client: Arc<Client>,
    outbox: Arc<Outbox>,
    format: Format,
    /// A permit for each request that may be in flight.
    requests: Arc<Semaphore>,
    /// Signs of life since the timers last looked.
    received: AtomicBool,
    wrote: AtomicBool,
}

impl Connection {
    pub fn new(server: Arc<Server>, peer: &Peer, origin: Option<&str>, format: Format) -> Arc<Self> {
        let outbox = Arc::new(Outbox::new(
            format,
            server.config.limits.outbox.0 as usize,
            server.outboxes.clone(),
        ));
        let subscriber = Subscriber::new(peer.address.to_string().into(), format, outbox.clone());
        let client = Arc::new(Client::new(server.clone(), peer, origin, Some(subscriber)));
        Arc::new(Self {
            server,
            client,
            outbox,
            format,
            requests: Semaphore::new(IN_FLIGHT as usize).into(),
            received: true.into(),
            wrote: true.into(),
        })
    }

    /// Runs until the socket has closed. `unread` is what came after the handshake's request, and was read with it.
    pub async fn serve(
        self: Arc<Self>,
        transport: Box<dyn Transport>,
        unread: Vec<u8>,
        draining: watch::Receiver<bool>,
    ) {
        let most = Some(self.server.config.limits.message_size.0 as usize);
        let config = WebSocketConfig::default()
            .read_buffer_size(2048)
            .max_message_size(most)
            .max_frame_size(most);
        let (read_half, write_half) = tokio::io::split(transport);
        let inbound = Inbound {
            transport: read_half,
            outbox: self.outbox.clone(),
        };
        let mut socket = Socket::from_partially_read(inbound, unread, Role::Server, Some(config)).await;

        self.server.metrics.connections.inc();
        let _listed = self.client.join_roster();
        let own = self.clone();
        let mut signal = draining.clone();
        let mut timers = tokio::spawn(async move {
            tokio::select! {
                () = own.run_timers() => None,
                () = own.server.wait_for_drain(&mut signal) => Some(RESTARTING),
            }
        });
        let own = self.clone();
        let mut writer = JoinSet::new();
        writer.spawn(async move { wire::write(write_half, &own.outbox, &own.wrote).await });
        let mut linger = LINGER;
        let closing = tokio::select! {
            biased;
            closing = self.read(&mut socket) => closing,
            closing = &mut timers => closing.ok().flatten(),
            // It was shed, or has gone. A slow reader has much to read before it comes to the close frame.
            _ = writer.join_next() => {
                linger = self.server.config.server.stall_timeout;
                None
            }
        };
        timers.abort();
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

    /// Ends with how to close, or with `None` if the other side has.
    async fn read(&self, stream: &mut Socket) -> Option<Closing> {
        loop {
            // A client that reads no replies is not read from either.
            if !self.outbox.has_room(0) && !self.outbox.drained().await {
                // It has been closed, and the writer has yet to say so.
                std::future::pending::<()>().await;
            }
            let message = stream.next().await?;
            self.received.store(true, Ordering::Relaxed);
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
                    self.outbox.reply(&Reply::refusal(None, error).encode(self.format));
                    return Some(TOO_LARGE);
                }
                Err(tungstenite::Error::Utf8(_)) => return Some((1007, "A text frame must be UTF-8")),
                Err(_) => return Some((1002, "This is not a valid WebSocket frame")),
            }
        }
    }

    /// Starts a request. It waits for the reply only if later requests depend on this one.
    async fn request(&self, bytes: Bytes) -> Option<()> {
        let pool = &self.server.pool;
        let format = self.format;
        let limits = self.client.limits();
        let weight = IN_FLIGHT.min(1 + (bytes.len() / LARGE) as u32);
        let permit = self.requests.clone().acquire_many_owned(weight).await.ok()?;
        let decoded = if bytes.len() <= SHORT {
            Request::decode(&bytes, format, limits)
        } else {
            pool.spawn(async move { Request::decode(&bytes, format, limits) }).await
        };
        let admitted = match decoded {
            Ok(request) => self.client.admit(request),
            Err((id, error)) => {
                self.outbox.reply(&Reply::refusal(id, error).encode(format));
                return Some(());
            }
        };
        let client = self.client.clone();
        let outbox = self.outbox.clone();
        let server = self.server.clone();
        let (done, finished) = if admitted.is_in_order() {
            let (done, finished) = oneshot::channel::<()>();
            (Some(done), Some(finished))
        } else {
            (None, None)
        };
        let burst_permit = if admitted.is_reconnecting() {
            pool.burst_permit().await
        } else {
            None
        };
        let answered = pool.spawn(async move {
            drop(burst_permit);
            let reply = match client.answer(admitted, format).await {
                Answer::Now(reply) => reply,
                Answer::Early(reply) => return server.replies.hold(reply, outbox, permit),
            };
            if let Some(writer) = outbox.reply_quietly(&reply.frame) {
                server.pool.wake_soon(writer);
            }
            client.activate(reply.subscriptions);
            drop(permit);
            drop(done);
        });
        // Detached, so that a socket that closes does not cancel a commit halfway.
        answered.detach();
        if let Some(finished) = finished {
            _ = finished.await;
        }
        Some(())
    }

    /// Sends heartbeats and ends sessions that expire. Returns if the other side has stalled or gone.
    async fn run_timers(&self) {
        let heartbeat = self.server.config.server.heartbeat;
        let stall = self.server.config.server.stall_timeout;
        let mut beat_at = Instant::now() + heartbeat;
        let mut alive_at = Instant::now();
        let mut was_backed_up = false;
        loop {
            let next_expiry = self.client.expire().unwrap_or(stall);
            let wake_at = beat_at.min(Instant::now() + next_expiry.min(stall / 4));
            _ = tokio::time::timeout_at(wake_at, self.client.deadlines_changed()).await;
            let received = self.received.swap(false, Ordering::Relaxed);
            let wrote = self.wrote.swap(false, Ordering::Relaxed);
            // With frames backed up, progress is writing them. Without, it is an answer to a ping,
            // unless the reader is busy with a request and so could not hear one.
            let is_backed_up = self.outbox.queued() > 0;
            let is_busy = self.requests.available_permits() < IN_FLIGHT as usize;
            let is_alive = if was_backed_up {
                wrote
            } else {
                is_backed_up || received || is_busy
            };
            if is_alive {
                alive_at = Instant::now();
            }
            was_backed_up = is_backed_up;
            let allowed = if is_backed_up { stall } else { stall + heartbeat };
            if alive_at.elapsed() > allowed {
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
