//! The ways to reach one server: a Unix socket, TCP, or TLS over TCP.

use std::net::SocketAddr;

use bytes::BytesMut;
use openssl::ssl::SslContext;
use postgres_protocol::message::frontend;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream, lookup_host};

use super::errors::{connection_failed, unavailable};
use super::target::{Host, SslMode};
use super::{Target, certificate, malformed, tls};
use crate::error::{Error, Result, bail};

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub struct Socket {
    pub stream: Box<dyn Stream>,
    /// With TLS, what binds a sign-in to it.
    pub end_point: Option<Vec<u8>>,
    pub is_encrypted: bool,
}

#[derive(Clone)]
pub enum Address {
    Unix(String),
    Tcp(SocketAddr),
}

/// All that it takes to reach the same server in the same way again.
#[derive(Clone)]
pub struct Route {
    pub target: Target,
    pub host_name: String,
    pub address: Address,
    /// With none, TLS is not asked for.
    pub tls: Option<SslContext>,
}

pub async fn addresses(host: &Host) -> Result<Vec<Address>> {
    if host.is_folder() {
        return Ok(vec![Address::Unix(format!("{}/.s.PGSQL.{}", host.name, host.port))]);
    }
    if let Some(address) = host.address {
        return Ok(vec![Address::Tcp((address, host.port).into())]);
    }
    let found = lookup_host((host.name.as_str(), host.port))
        .await
        .map_err(unavailable)?;
    Ok(found.map(Address::Tcp).collect())
}

/// Where a connection failed.
pub enum Failure {
    /// Before the server had agreed to TLS.
    Reaching(Error),
    Handshake(Error),
}

impl Route {
    pub async fn dial(&self) -> Result<Socket, Failure> {
        let address = match &self.address {
            Address::Tcp(address) => *address,
            Address::Unix(path) => {
                let stream = UnixStream::connect(path)
                    .await
                    .map_err(|error| Failure::Reaching(unavailable(error)))?;
                return Ok(Socket::plain(stream));
            }
        };
        let mut stream = self.connect(address).await.map_err(Failure::Reaching)?;
        let Some(context) = &self.tls else {
            return Ok(Socket::plain(stream));
        };
        if !self.agrees_to_tls(&mut stream).await.map_err(Failure::Reaching)? {
            return Ok(Socket::plain(stream));
        }
        let stream = tls::handshake(context, &self.target.tls, &self.host_name, stream).await;
        let stream = stream.map_err(Failure::Handshake)?;
        let end_point = stream
            .ssl()
            .peer_certificate()
            .and_then(|own| certificate::end_point(&own));
        Ok(Socket {
            stream: Box::new(stream),
            end_point,
            is_encrypted: true,
        })
    }

    async fn connect(&self, address: SocketAddr) -> Result<TcpStream> {
        let stream = TcpStream::connect(address).await.map_err(unavailable)?;
        stream.set_nodelay(true).map_err(connection_failed)?;
        if let Some(keepalive) = &self.target.keepalive {
            SockRef::from(&stream)
                .set_tcp_keepalive(keepalive)
                .map_err(connection_failed)?;
        }
        #[cfg(target_os = "linux")]
        if let Some(timeout) = self.target.tcp_user_timeout {
            SockRef::from(&stream)
                .set_tcp_user_timeout(Some(timeout))
                .map_err(connection_failed)?;
        }
        Ok(stream)
    }

    /// It reads a single byte, so nothing that was sent in the clear can pass for encrypted.
    async fn agrees_to_tls(&self, stream: &mut TcpStream) -> Result<bool> {
        if self.target.tls.is_direct {
            return Ok(true);
        }
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        stream.write_all(&request).await.map_err(connection_failed)?;
        match stream.read_u8().await.map_err(connection_failed)? {
            b'S' => Ok(true),
            b'N' if self.target.tls.mode < SslMode::Require => Ok(false),
            b'N' => bail!("The server has no TLS, which `{}` requires", self.target.setting),
            b'E' => Err(unavailable("The server cannot take a connection now")),
            _ => Err(malformed()),
        }
    }
}

impl Socket {
    fn plain(stream: impl Stream + 'static) -> Self {
        Self {
            stream: Box::new(stream),
            end_point: None,
            is_encrypted: false,
        }
    }
}
