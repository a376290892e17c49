//! Tells cheaply whether PostgreSQL's catalog has changed, and which transactions had ended when it was looked at.

use std::str::FromStr;

use super::with_given;
use crate::error::{Error, Result, bail};
use crate::follow::settings::Settings;
use crate::postgres::{Connection, Lsn};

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
    /// A standby's snapshot does not list those that are running. It sees each commit before this, and maybe more.
    replayed: Option<Lsn>,
}

impl Digest {
    pub async fn read(connection: &mut Connection, settings: &Settings) -> Result<Self> {
        DigestReader {
            statement: sql(settings),
            is_standby: false,
        }
        .read(connection)
        .await
    }
}

/// For a connection that reads the digest often.
pub struct DigestReader {
    statement: String,
    /// As of the last reading.
    is_standby: bool,
}

impl DigestReader {
    pub async fn prepare(connection: &mut Connection, settings: &Settings) -> Result<Self> {
        let statement = connection.prepare_if_own("digest", sql(settings)).await?;
        Ok(Self {
            statement,
            is_standby: false,
        })
    }

    pub async fn read(&mut self, connection: &mut Connection) -> Result<Digest> {
        let mut replayed = Lsn::default();
        if self.is_standby {
            replayed = connection
                .value("SELECT coalesce(pg_last_wal_replay_lsn(), '0/0')", 0)
                .await?
                .parse()?;
        }
        let [hash, snapshot, is_standby] = &connection.query(&self.statement).await?[..] else {
            bail!("PostgreSQL gave no digest of its catalog");
        };
        self.is_standby = is_standby == "t";
        Ok(Digest {
            hash: hash.parse().map_err(Error::invalid)?,
            visible: Visible {
                replayed: self.is_standby.then_some(replayed),
                ..snapshot.parse()?
            },
        })
    }
}

fn sql(settings: &Settings) -> String {
    with_given(include_str!("digest.sql"), settings)
}

impl Visible {
    /// `commit` is where the transaction's commit record starts.
    pub fn sees(&self, xid: u32, commit: Lsn) -> bool {
        match self.replayed {
            Some(replayed) => commit < replayed,
            None => self.has(xid),
        }
    }

    fn has(&self, xid: u32) -> bool {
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
            replayed: None,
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
