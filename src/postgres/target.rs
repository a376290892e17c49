//! Where and how to connect.

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use openssl::ssl::SslVersion;
use socket2::TcpKeepalive;

#[derive(Clone)]
pub struct Target {
    /// The config key that holds the URL.
    pub(super) setting: &'static str,
    pub(super) hosts: Vec<Host>,
    pub(super) server_kind: ServerKind,
    pub(super) user: String,
    pub(super) password: String,
    pub(super) database: String,
    pub(super) options: String,
    /// For each address.
    pub timeout: Duration,
    pub(super) keepalive: Option<TcpKeepalive>,
    pub(super) tcp_user_timeout: Option<Duration>,
    pub(super) tls: Tls,
    pub(super) channel_binding: Binding,
    /// The ways of signing in that the server may ask for.
    pub(super) methods: Vec<&'static str>,
}

#[derive(Clone)]
pub struct Host {
    /// A name, an address, or the folder of a Unix socket.
    pub name: String,
    /// Given in place of looking the name up.
    pub address: Option<IpAddr>,
    pub port: u16,
}

/// `target_session_attrs`
#[derive(Clone, Copy, PartialEq)]
pub enum ServerKind {
    Any,
    Primary,
    Standby,
    ReadWrite,
    ReadOnly,
}

#[derive(Clone)]
pub struct Tls {
    pub mode: SslMode,
    pub roots: Roots,
    pub revocation_file: Option<String>,
    pub revocation_folder: Option<String>,
    pub identity: Option<Identity>,
    pub sends_name: bool,
    /// The handshake starts at once, with no request for it in PostgreSQL's protocol.
    pub is_direct: bool,
    pub min_version: SslVersion,
    pub max_version: Option<SslVersion>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// The authorities that the server's certificate must come from.
#[derive(Clone, PartialEq)]
pub enum Roots {
    Unchecked,
    System,
    File(String),
}

/// The files of a client certificate.
#[derive(Clone)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
    pub key_password: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Binding {
    Disable,
    Prefer,
    Require,
}

impl Host {
    pub fn is_folder(&self) -> bool {
        self.address.is_none() && self.name.starts_with('/')
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.port)
    }
}
