//! `GET /live/NAME`: a named query as server-sent events. It is a connection with one subscription, and no requests.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Extension, Path, Query, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::event_outlet::{EventOutlet, since_of};
use super::origin;
use super::post::{open_session, refusal, refused_session};
use super::response::{failure, text};
use crate::error::{Cause, Error};
use crate::protocol::Format;
use crate::router::{Outlet, Subscriber};
use crate::server::outbox::Outbox;
use crate::server::peer::Peer;
use crate::server::rpc::{self, Client};
use crate::server::shared::Server;
use crate::sql::error::{INSUFFICIENT_PRIVILEGE, sqlstate};
use crate::value::Value;

/// Frees all that the stream holds when it is dropped, as hyper does once the client has gone.
struct Stream {
    server: Arc<Server>,
    client: Arc<Client>,
    outbox: Arc<Outbox>,
    /// Its receivers learn of the drop.
    is_open: watch::Sender<()>,
}

pub async fn serve(
    State(server): State<Arc<Server>>,
    Extension(peer): Extension<Peer>,
    Path(name): Path<String>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    if let Some(refusal) = origin::refusal(&headers, server.config.server.allowed_origins.as_deref()) {
        return refusal;
    }
    let stream = Stream::new(server.clone(), &peer, text(&headers, "origin"));
    let opened = server.pool.spawn(async move {
        let values = match values_in(&uri, &stream.client) {
            Ok(values) => values,
            Err(error) => return failure(StatusCode::BAD_REQUEST, error),
        };
        if let Err(error) = open_session(&stream.client, &headers).await {
            return refused_session(&headers, &error);
        }
        let since = text(&headers, "last-event-id").map_or(Value::None, since_of);
        match stream.client.subscribe_by_name(&name, values, since).await {
            Ok(()) => stream.into_response(),
            Err(error) => refused_query(&headers, error),
        }
    });
    // Signing in may write, and a client that hangs up must not cancel that.
    tokio::spawn(opened)
        .await
        .unwrap_or_else(|_| failure(StatusCode::INTERNAL_SERVER_ERROR, rpc::bug()))
}

fn values_in(uri: &Uri, client: &Client) -> Result<Value, Error> {
    let Ok(Query(pairs)) = Query::<Vec<(String, String)>>::try_from_uri(uri) else {
        return Err(Error::invalid("The URL's query is malformed"));
    };
    match pairs.iter().find(|(name, _)| name == "values") {
        Some((_, json)) => {
            let values = Format::Json.read(json.as_bytes(), client.limits());
            values.map_err(|error| error.context("`values` must be JSON"))
        }
        None => Ok(Value::None),
    }
}

fn refused_query(headers: &HeaderMap, error: Error) -> Response {
    match error.cause() {
        Cause::NotFound("Named query", _) => failure(StatusCode::NOT_FOUND, error),
        Cause::SessionExpired => refused_session(headers, &error),
        Cause::NotAllowed(..) if !headers.contains_key(header::AUTHORIZATION) => refused_session(headers, &error),
        _ if sqlstate(&error) == Some(INSUFFICIENT_PRIVILEGE) => failure(StatusCode::FORBIDDEN, error),
        _ => refusal(error),
    }
}

impl Stream {
    fn new(server: Arc<Server>, peer: &Peer, origin: Option<&str>) -> Self {
        let limit = server.config.limits.outbox.0 as usize;
        let outbox = Arc::new(Outbox::new(Format::Json, limit, server.outboxes.clone()));
        let outlet = Arc::new(EventOutlet::new(outbox.clone()));
        let subscriber = Subscriber::new(peer.address.to_string().into(), Format::Json, outlet);
        subscriber.greeted.store(true, Ordering::Relaxed);
        server.metrics.connections.inc();
        Self {
            client: Arc::new(Client::new(server.clone(), peer, origin, Some(subscriber))),
            server,
            outbox,
            is_open: watch::Sender::new(()),
        }
    }

    /// hyper asks for a chunk only when it has room, and the listener drops a response that is not read.
    fn into_response(self) -> Response {
        let timers = run_timers(self.server.clone(), self.client.clone(), self.outbox.clone());
        let mut is_open = self.is_open.subscribe();
        tokio::spawn(async move {
            tokio::select! {
                () = timers => {}
                _ = is_open.changed() => {}
            }
        });
        let next = async |stream: Self| {
            let chunk = stream.outbox.take().await?;
            stream.outbox.written(chunk.len());
            Some((Ok::<_, Infallible>(chunk), stream))
        };
        let headers = [
            ("content-type", "text/event-stream"),
            ("cache-control", "no-store"),
            // nginx would otherwise hold events back until its buffer is full.
            ("x-accel-buffering", "no"),
        ];
        (headers, Body::from_stream(futures_util::stream::unfold(self, next))).into_response()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.outbox.abandon();
        self.server.metrics.connections.dec();
        let client = self.client.clone();
        self.server.pool.spawn(async move { client.close() }).detach();
    }
}

/// Sends heartbeats, and ends the stream when its token expires or the daemon stops.
async fn run_timers(server: Arc<Server>, client: Arc<Client>, outbox: Arc<Outbox>) {
    let _listed = client.join_roster();
    let heartbeat = server.config.server.heartbeat;
    let mut draining = server.draining.subscribe();
    let beating = async {
        let mut beat_at = Instant::now() + heartbeat;
        loop {
            let next_expiry = client.expire().unwrap_or(Duration::MAX);
            tokio::select! {
                () = sleep(next_expiry.min(heartbeat)) => {}
                () = sleep_until(beat_at) => {
                    beat_at = Instant::now() + heartbeat;
                    if outbox.has_room(0) {
                        client.heartbeat();
                    }
                }
            }
        }
    };
    tokio::select! {
        () = beating => {}
        () = server.wait_for_drain(&mut draining) => outbox.close(None),
    }
}
