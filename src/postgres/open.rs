//! Opens a connection: tries each host and address in turn, with and without TLS as `sslmode` allows.

use std::io;

use tokio::time::timeout;

use super::errors::{connection_failed, unavailable};
use super::socket::{self, Address, Failure, Route};
use super::target::{Host, ServerKind, SslMode};
use super::{Connection, Mode, Target, tls};
use crate::error::{Cause, Error, Result};

/// The SQLSTATEs with which `pg_hba.conf` and a pooler refuse a connection for having TLS, or for lacking it.
/// A wrong password has another, and is not sent again in the clear.
const REFUSED_BY_RULE: [&str; 2] = ["28000", "08P01"];

/// Why an attempt gave no connection.
struct ConnectError {
    error: Error,
    /// It may go better if TLS is turned on, or off.
    depends_on_tls: bool,
    /// The server refused our credentials. As in libpq, they are then offered to no further host.
    is_final: bool,
}

impl From<Error> for ConnectError {
    fn from(error: Error) -> Self {
        Self {
            error,
            depends_on_tls: false,
            is_final: false,
        }
    }
}

impl Connection {
    /// Where any kind of server will do, a primary is still preferred.
    pub async fn open(target: &Target, mode: Mode) -> Result<Self> {
        let mut errors = Vec::new();
        let mut standby = None;
        for host in &target.hosts {
            match open_host(target, host, mode).await {
                Ok(connection) if connection.is_standby && target.server_kind == ServerKind::Any => {
                    standby.get_or_insert(connection);
                }
                Ok(connection) => return Ok(connection),
                Err(failure) => {
                    errors.push(failure.error.context(format_args!("Cannot connect to {host}")));
                    if failure.is_final {
                        return Err(combine(errors));
                    }
                }
            }
        }
        standby.ok_or_else(|| combine(errors))
    }
}

/// A later attempt is worth making if any of them is transient.
fn combine(errors: Vec<Error>) -> Error {
    let is_transient = errors.iter().any(|error| *error.cause() == Cause::Unavailable);
    let mut messages: Vec<_> = errors.iter().map(Error::message).collect();
    messages.dedup();
    Error::new(
        if is_transient {
            Cause::Unavailable
        } else {
            Cause::Invalid
        },
        messages.join(". "),
    )
}

async fn open_host(target: &Target, host: &Host, mode: Mode) -> Result<Connection, ConnectError> {
    let timed_out = |_| connection_failed(io::ErrorKind::TimedOut.into());
    let mut errors = Vec::new();
    for address in timeout(target.timeout, socket::addresses(host))
        .await
        .map_err(timed_out)??
    {
        match timeout(target.timeout, open_address(target, host, address, mode)).await {
            Ok(Ok(connection)) => return Ok(connection),
            Ok(Err(failure)) if failure.is_final => return Err(failure),
            Ok(Err(failure)) => errors.push(failure.error),
            Err(elapsed) => errors.push(timed_out(elapsed)),
        }
    }
    // `localhost` often has an address on which nothing listens. What the other one answered is the real cause.
    match errors.iter().find(|error| *error.cause() != Cause::Unavailable) {
        Some(error) => Err(error.clone().into()),
        None => Err(combine(errors).into()),
    }
}

async fn open_address(target: &Target, host: &Host, address: Address, mode: Mode) -> Result<Connection, ConnectError> {
    let plain = Route {
        target: target.clone(),
        host_name: host.name.clone(),
        address,
        tls: None,
    };
    if host.is_folder() || target.tls.mode == SslMode::Disable {
        return attempt(plain, mode).await;
    }
    let settings = target.tls.clone();
    let context = tokio::task::spawn_blocking(move || tls::context(&settings))
        .await
        .map_err(Error::invalid)??;
    let encrypted = Route {
        tls: Some(context),
        ..plain.clone()
    };
    let (first, second) = match target.tls.mode {
        SslMode::Allow => (plain, encrypted),
        SslMode::Prefer => (encrypted, plain),
        _ => return attempt(encrypted, mode).await,
    };
    match attempt(first, mode).await {
        Err(earlier) if earlier.depends_on_tls => {
            let later = attempt(second, mode).await;
            later.map_err(|failure| ConnectError {
                error: combine(vec![earlier.error, failure.error]),
                ..failure
            })
        }
        outcome => outcome,
    }
}

async fn attempt(route: Route, mode: Mode) -> Result<Connection, ConnectError> {
    let socket = match route.dial().await {
        Ok(socket) => socket,
        Err(Failure::Reaching(error)) => return Err(error.into()),
        Err(Failure::Handshake(error)) => {
            return Err(ConnectError {
                error,
                depends_on_tls: true,
                is_final: false,
            });
        }
    };
    let went_as_asked = socket.is_encrypted == route.tls.is_some();
    let target = route.target.clone();
    let mut connection = Connection::new(socket.stream, route);
    if let Err(error) = connection.sign_in(&target, mode, socket.end_point).await {
        let is_by_rule = connection
            .sqlstate
            .as_deref()
            .is_some_and(|state| REFUSED_BY_RULE.contains(&state));
        let is_final = *error.cause() != Cause::Unavailable;
        return Err(ConnectError {
            error,
            depends_on_tls: is_by_rule && went_as_asked,
            is_final,
        });
    }
    connection.pin_settings(mode).await?;
    check_kind(&mut connection, &target).await?;
    Ok(connection)
}

/// A failover may change the answer, so a mismatch is a transient error.
async fn check_kind(connection: &mut Connection, target: &Target) -> Result<()> {
    if target.server_kind == ServerKind::Any && target.hosts.len() == 1 {
        return Ok(());
    }
    connection.is_standby = connection.value("SHOW in_hot_standby", 0).await? == "on";
    let is_read_only = connection.value("SHOW transaction_read_only", 0).await? == "on";
    let mismatch = match target.server_kind {
        ServerKind::Primary if connection.is_standby => "a standby",
        ServerKind::Standby if !connection.is_standby => "a primary",
        ServerKind::ReadWrite if is_read_only => "read-only",
        ServerKind::ReadOnly if !is_read_only => "not read-only",
        _ => return Ok(()),
    };
    Err(unavailable(format_args!(
        "The server is {mismatch}, which `target_session_attrs` rules out"
    )))
}
