//! Finds a client's own address behind the proxies that `server.trusted_proxies` names.

use std::net::{IpAddr, SocketAddr};

use hyper::HeaderMap;

use crate::config::Network;

/// Each proxy appends the address that it was reached from to `X-Forwarded-For`. So the list is read from its end, and
/// only for as long as trusted proxies wrote it: the rest is whatever the client chose to send.
pub fn client_address(peer: SocketAddr, headers: &HeaderMap, trusted: &[Network]) -> SocketAddr {
    let is_trusted = |address: IpAddr| trusted.iter().any(|network| network.contains(address));
    let lines = headers.get_all("x-forwarded-for").iter().rev();
    let mut hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
    let mut client = peer;
    while is_trusted(client.ip())
        && let Some(hop) = hops.next().and_then(parse_hop)
    {
        client = hop;
    }
    client
}

/// Some proxies add the port.
fn parse_hop(hop: &[u8]) -> Option<SocketAddr> {
    let text = std::str::from_utf8(hop).ok()?.trim();
    match text.parse::<IpAddr>() {
        Ok(address) => Some(SocketAddr::new(address, 0)),
        Err(_) => text.parse().ok(),
    }
}
