//! Accepts connections, up to the limit, and serves HTTP on each until it closes or becomes a WebSocket.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::RwLock;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;

use super::head_timeout::HeadTimeout;
use super::peer::Peer;
use super::transport::Transport;
use super::{proxies, tls};
use crate::config::{Config, Network};
use crate::error::{Error, Result};
use crate::metrics::Counter;

/// How long a client may take over the TLS handshake, and over a request's headers.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a connection may wait for its next request. A load balancer keeps one for 60 s, and answers 502 if
/// we close it just as it is used again.
const KEEP_ALIVE: Duration = Duration::from_secs(120);
/// File descriptors kept back from connections, for RocksDB, refusals and the rest.
const RESERVED_FILES: u64 = 640;
/// How many connections a listener tells at once that it is full. More are closed without a word.
const MOST_REFUSALS: usize = 32;

pub struct Listeners {
    tls: Arc<RwLock<Option<TlsAcceptor>>>,
}

impl Listeners {
    /// `routes` is told whether its listener serves administrators. `refused` counts the connections past the limit.
    pub async fn open(
        config: &Config,
        routes: impl Fn(bool) -> axum::Router,
        draining: &watch::Sender<bool>,
        refused: &Counter,
    ) -> Result<Self> {
        let tls = Arc::new(RwLock::new(tls::acceptor(config)?));
        let mut listeners = vec![(
            bind("server.listen", &config.server.listen).await?,
            config.server.admin_listen.is_none(),
        )];
        if let Some(address) = &config.server.admin_listen {
            listeners.push((bind("server.admin_listen", address).await?, true));
        }
        let addresses = listeners
            .iter()
            .map(|(listener, _)| listener.local_addr())
            .collect::<Result<Vec<_>, _>>()
            .map_err(Error::invalid)?;
        let scheme = if config.server.tls_cert.is_some() { "wss" } else { "ws" };
        let urls: Vec<String> = addresses
            .iter()
            .map(|address| format!("{scheme}://{address}/rpc"))
            .collect();
        let file = config.storage.url_file();
        std::fs::write(&file, format!("{}\n", urls[urls.len() - 1])).map_err(|error| {
            Error::storage(format_args!(
                "Cannot write {}: {error}. It must be writable, with space free",
                file.display()
            ))
        })?;
        for ((socket, is_admin), most) in listeners.into_iter().zip(most_connections(config)) {
            let listener = Listener {
                is_admin,
                routes: routes(is_admin),
                connections: Semaphore::new(most).into(),
                tls: tls.clone(),
                stall_timeout: config.server.stall_timeout,
                trusted_proxies: config.server.trusted_proxies.clone().into(),
                refused: refused.clone(),
            };
            tokio::spawn(listener.accept(socket, draining.subscribe()));
        }
        tracing::info!(url = urls[0], admin_url = urls.get(1), "listening");
        Ok(Self { tls })
    }

    pub fn renew(&self, tls: Option<TlsAcceptor>) {
        // Whether there is TLS at all is settled at the start.
        if let Some(old) = &mut *self.tls.write()
            && let Some(new) = tls
        {
            *old = new;
        }
    }
}

/// How many connections the public listener may have, and the admin one. That has places of its own, so that an
/// operator gets in when users fill theirs.
fn most_connections(config: &Config) -> [usize; 2] {
    let wanted = config.limits.connections;
    let admin = if config.server.admin_listen.is_some() {
        wanted.min(1024)
    } else {
        0
    };
    let files = rlimit::increase_nofile_limit((wanted + admin) as u64 + RESERVED_FILES).unwrap_or(1024);
    let possible = files.saturating_sub(RESERVED_FILES).max(64) as usize;
    if possible >= wanted + admin {
        return [wanted, admin];
    }
    let admin = admin.min(possible / 8);
    tracing::info!(
        connections = possible - admin,
        "the limit on open files allows fewer connections than `limits.connections`; raise it with ulimit -n"
    );
    [wanted.min(possible - admin), admin]
}

async fn bind(key: &str, address: &str) -> Result<TcpListener> {
    let bound = async {
        let address = tokio::net::lookup_host(address)
            .await?
            .next()
            .ok_or(std::io::ErrorKind::AddrNotAvailable)?;
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        // Many clients come back at once after a restart.
        socket.listen(16_384)
    };
    bound.await.map_err(|error| {
        Error::invalid(format_args!(
            "Cannot listen on {address}: {error}. Set `{key}` to a free host:port, such as \"127.0.0.1:8000\""
        ))
    })
}

struct Listener {
    is_admin: bool,
    routes: axum::Router,
    /// A permit for each connection that it may have open.
    connections: Arc<Semaphore>,
    tls: Arc<RwLock<Option<TlsAcceptor>>>,
    stall_timeout: Duration,
    trusted_proxies: Arc<[Network]>,
    refused: Counter,
}

impl Listener {
    /// Runs until the daemon begins to shut down.
    async fn accept(self, socket: TcpListener, mut draining: watch::Receiver<bool>) {
        let refusals = Arc::new(Semaphore::new(MOST_REFUSALS));
        loop {
            let accepted = tokio::select! {
                accepted = socket.accept() => accepted,
                _ = draining.changed() => return,
            };
            let (stream, address) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!(%error, "could not accept a connection");
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    continue;
                }
            };
            let tls = self.tls.read().clone();
            let Ok(permit) = self.connections.clone().try_acquire_owned() else {
                self.refused.inc();
                if let Ok(permit) = refusals.clone().try_acquire_owned() {
                    tokio::spawn(refuse(stream, tls, permit));
                }
                continue;
            };
            let peer = Peer {
                address,
                is_admin: self.is_admin,
                _permit: permit.into(),
            };
            tokio::spawn(serve(
                stream,
                peer,
                self.routes.clone(),
                tls,
                self.stall_timeout,
                self.trusted_proxies.clone(),
                draining.clone(),
            ));
        }
    }
}

async fn refuse(stream: TcpStream, tls: Option<TlsAcceptor>, _permit: OwnedSemaphorePermit) {
    const BODY: &str = "Too many connections: this is past the limit set by `limits.connections`. Try again later.\n";
    let response = format!(
        "HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{BODY}",
        BODY.len()
    );
    // Closing with the request unread would reset the connection, and lose the response.
    let answer = async {
        let mut transport = secured(stream, tls).await?;
        transport.write_all(response.as_bytes()).await?;
        transport.shutdown().await?;
        tokio::io::copy(&mut transport, &mut tokio::io::sink()).await
    };
    _ = tokio::time::timeout(Duration::from_secs(1), answer).await;
}

async fn secured(stream: impl Transport + 'static, tls: Option<TlsAcceptor>) -> std::io::Result<Box<dyn Transport>> {
    Ok(match tls {
        None => Box::new(stream),
        Some(tls) => Box::new(Box::pin(tls.accept(stream)).await?),
    })
}

async fn serve(
    stream: TcpStream,
    peer: Peer,
    routes: axum::Router,
    tls: Option<TlsAcceptor>,
    stall_timeout: Duration,
    trusted_proxies: Arc<[Network]>,
    mut draining: watch::Receiver<bool>,
) {
    _ = stream.set_nodelay(true);
    // Without this, a response that nobody reads would be held for ever.
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(stall_timeout));
    let Ok(Ok(transport)) = tokio::time::timeout(HEAD_TIMEOUT, secured(Box::pin(stream), tls)).await else {
        return;
    };
    let (transport, progress) = HeadTimeout::new(transport, HEAD_TIMEOUT);
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        let address = proxies::client_address(peer.address, request.headers(), &trusted_proxies);
        request.extensions_mut().insert(Peer {
            address,
            ..peer.clone()
        });
        progress.head_arrived();
        let progress = progress.clone();
        routes.call(request).inspect(move |_| progress.response_ready())
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(KEEP_ALIVE);
    // A reply counts against `limits.outbox_total` until it is dropped, so hyper must not keep a copy in its place.
    builder.writev(true);
    let mut connection = std::pin::pin!(
        builder
            .serve_connection(TokioIo::new(transport), service)
            .with_upgrades()
    );
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = draining.wait_for(|draining| *draining) => connection.as_mut().graceful_shutdown(),
    }
    _ = connection.await;
}
