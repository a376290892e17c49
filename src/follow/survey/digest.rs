//! Tells cheaply whether PostgreSQL's catalog has changed, and which transactions had ended when it was looked at.

use std::str::FromStr;

use super::with_given;
use crate::error::{Error, Result, bail};
use crate::follow::settings::Settings;
use crate::postgres::Connection;

#[derive(Clone)]
pub struct Digest {
    pub hash: i64,
    pub visible: Visible,
}

/// The transactions that a snapshot sees. Their ids wrap around, so it is of no use two billion transactions later.
#[derive(Clone)]
pub struct Visible {
    /// None from this one on had ended.
    next: u32,
    running: Vec<u32>,
}

impl Digest {
    pub async fn read(connection: &mut Connection, settings: &Settings) -> Result<Self> {
        DigestReader {
            statement: sql(settings),
        }
        .read(connection)
        .await
    }
}

/// For a connection that reads the digest often.
pub struct DigestReader {
    statement: String,
}

impl DigestReader {
    pub async fn prepare(connection: &mut Connection, settings: &Settings) -> Result<Self> {
        let statement = connection.prepare_if_own("digest", sql(settings)).await?;
        Ok(Self { statement })
    }

    pub async fn read(&self, connection: &mut Connection) -> Result<Digest> {
        let [hash, snapshot] = &connection.query(&self.statement).await?[..] else {
            bail!("PostgreSQL gave no digest of its catalog");
        };
        Ok(Digest {
            hash: hash.parse().map_err(Error::invalid)?,
            visible: snapshot.parse()?,
        })
    }
}

fn sql(settings: &Settings) -> String {
    with_given(include_str!("digest.sql"), settings)
}

impl Visible {
    pub fn has(&self, xid: u32) -> bool {
        xid.wrapping_sub(self.next).cast_signed() < 0 && !self.running.contains(&xid)
    }
}

/// Reads a `pg_snapshot`, such as `10:20:10,14`. Its ids have 64 bits, and the stream has only their lower half.
impl FromStr for Visible {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let [_oldest, next, running] = text.split(':').collect::<Vec<_>>()[..] else {
            bail!("'{text:.40}' is not a snapshot");
        };
        let xid = |text: &str| text.parse::<u64>().map(|xid| xid as u32).map_err(Error::invalid);
        Ok(Self {
            next: xid(next)?,
            running: running.split_terminator(',').map(xid).collect::<Result<_>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Visible;

    #[test]
    fn a_snapshot_sees_the_transactions_that_had_ended_also_where_ids_wrap_around() {
        let visible: Visible = "4294967290:4294967301:4294967290,4294967299".parse().unwrap();
        let seen = [4_294_967_289, 4_294_967_290, 4_294_967_295, 3, 4, 5, 6].map(|xid| visible.has(xid));
        assert_eq!(seen, [true, false, true, false, true, false, false]);
        assert!("7:7:".parse::<Visible>().unwrap().has(6));
    }
}
