//! Prepared statements with binary values, and notifications.

use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;

use super::Connection;
use crate::error::Result;

/// The OIDs of built-in types.
pub mod oid {
    pub const BYTEA: u32 = 17;
    pub const INT8: u32 = 20;
    pub const BYTEA_ARRAY: u32 = 1001;
    pub const INT8_ARRAY: u32 = 1016;
    pub const UUID: u32 = 2950;
}

impl Connection {
    pub async fn prepare(&mut self, name: &str, sql: &str) -> Result<()> {
        self.in_flight += 1;
        self.send(|out| frontend::parse(name, sql, [], out).map(|()| frontend::sync(out)))
            .await?;
        self.finish().await
    }

    /// Gives the statement that runs a query on this connection, for one that runs often and takes long to plan.
    /// Behind a pooler it is not prepared, since the app would be left with it.
    pub async fn prepare_if_own(&mut self, name: &str, sql: String) -> Result<String> {
        if !self.has_own_session() {
            return Ok(sql);
        }
        self.query(&format!("PREPARE {name} AS {sql}")).await?;
        Ok(format!("EXECUTE {name}"))
    }

    /// Sends prepared statements with their parameters, each as a transaction of its own unless one is
    /// open. [`Self::row`] then gives the rows of each in turn.
    pub async fn call(&mut self, calls: &[(&str, &[&[u8]])]) -> Result<()> {
        self.in_flight += calls.len();
        self.send(|out| {
            calls.iter().try_for_each(|(name, parameters)| {
                let write = |bytes: &&[u8], out: &mut bytes::BytesMut| {
                    out.extend_from_slice(bytes);
                    Ok(IsNull::No)
                };
                frontend::bind("", name, [1], *parameters, write, [1], out)
                    .map_err(|_| std::io::Error::other("a parameter is too large"))?;
                frontend::execute("", 0, out).map(|()| frontend::sync(out))
            })
        })
        .await
    }

    /// Sends one statement with parameters as text. [`Self::row`] then gives its rows as text.
    pub async fn start_with(&mut self, sql: &str, parameters: &[Option<&str>]) -> Result<()> {
        self.in_flight += 1;
        let write = |text: &Option<&str>, out: &mut bytes::BytesMut| {
            out.extend_from_slice(text.unwrap_or_default().as_bytes());
            Ok(if text.is_some() { IsNull::No } else { IsNull::Yes })
        };
        self.send(|out| {
            frontend::parse("", sql, [], out)?;
            frontend::bind("", "", [0], parameters, write, [0], out)
                .map_err(|_| std::io::Error::other("a parameter is too large"))?;
            frontend::execute("", 0, out).map(|()| frontend::sync(out))
        })
        .await
    }

    /// Reads to the end of a statement's answer. After the server refused one, success here proves that
    /// it was rolled back, and makes the connection usable again.
    pub async fn finish(&mut self) -> Result<()> {
        while self.row().await?.is_some() {}
        Ok(())
    }

    /// While no statement runs: waits until [`Self::notifications`] has one. Nothing is lost if this is cancelled.
    pub async fn notified(&mut self) -> Result<()> {
        while self.notifications.is_empty() {
            self.receive().await?;
        }
        Ok(())
    }
}

/// Writes what [`super::Reader::bytes`] reads.
pub fn put_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    out.extend(bytes.map_or(u32::MAX, |bytes| bytes.len() as u32).to_be_bytes());
    out.extend_from_slice(bytes.unwrap_or_default());
}

/// An array of one dimension, of elements that have the type `oid`.
pub fn array(oid: u32, elements: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut out = [1, 0, oid, 0, 1].map(u32::to_be_bytes).concat();
    let count = elements
        .into_iter()
        .map(|element| put_bytes(&mut out, Some(element.as_ref())))
        .count() as u32;
    out[12..16].copy_from_slice(&count.to_be_bytes());
    out
}

/// One field of a composite value, which is its number of fields and then each of them.
pub fn put_field(out: &mut Vec<u8>, oid: u32, value: &[u8]) {
    out.extend(oid.to_be_bytes());
    put_bytes(out, Some(value));
}
