//! The frames of a logical replication stream, and the confirmations that answer them.

use bytes::Bytes;
use postgres_protocol::message::frontend;

use super::{Connection, Lsn, Reader, malformed};
use crate::error::{Result, bail};

pub enum Streamed {
    /// A `pgoutput` message.
    Data(Bytes),
    /// Every commit up to `position` has been sent.
    Keepalive { position: Lsn, wants_reply: bool },
}

impl Connection {
    /// Whether a whole message of the stream has been read from the socket already.
    pub fn has_streamed(&self) -> bool {
        matches!(self.input.first_chunk(), Some(&[b'd', a, b, c, d]) if self.input.len() > u32::from_be_bytes([a, b, c, d]) as usize)
    }

    /// After `START_REPLICATION`. Nothing is lost if this is cancelled.
    pub async fn streamed(&mut self) -> Result<Streamed> {
        loop {
            match self.receive().await? {
                (b'd', body) if body.len() > 25 && body[0] == b'w' => return Ok(Streamed::Data(body.slice(25..))),
                (b'd', body) => {
                    let mut body = Reader(&body);
                    let (b'k', position, _time) = (body.byte()?, body.lsn()?, body.take::<8>()?) else {
                        return Err(malformed());
                    };
                    return Ok(Streamed::Keepalive { position, wants_reply: body.byte()? == 1 });
                }
                (b'c' | b'C', _) => bail!("PostgreSQL ended the stream"),
                _ => {}
            }
        }
    }

    /// Lets PostgreSQL forget everything up to `position`.
    pub async fn confirm(&mut self, position: Lsn, wants_reply: bool) -> Result<()> {
        const YEAR_2000: i64 = 946_684_800_000_000;
        let (position, time) =
            (position.0.to_be_bytes(), (jiff::Timestamp::now().as_microsecond() - YEAR_2000).to_be_bytes());
        let status = [b"r", [position, position, position, time].as_flattened(), &[wants_reply.into()]].concat();
        self.send(|out| frontend::CopyData::new(&status[..]).map(|data| data.write(out))).await
    }
}
