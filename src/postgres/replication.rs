//! The frames of a logical replication stream, and the confirmations that answer them.

use std::io;

use bytes::{BufMut, Bytes, BytesMut};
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
                    return Ok(Streamed::Keepalive {
                        position,
                        wants_reply: body.byte()? == 1,
                    });
                }
                (b'c' | b'C', _) => bail!("PostgreSQL ended the stream"),
                _ => {}
            }
        }
    }

    /// Tells PostgreSQL that we are alive and have `position`. It claims no flush, and a client that reports none
    /// is never counted as a synchronous standby, whatever `synchronous_standby_names` comes to say.
    pub async fn report(&mut self, position: Lsn, wants_reply: bool) -> Result<()> {
        self.send(|out| status(position, Lsn::default(), wants_reply, out))
            .await
    }

    /// Lets the slot forget everything up to `position`. Only a flush does that, so one is reported and taken
    /// back at once. If `synchronous_standby_names` matches us, it releases the commits up to there.
    pub async fn confirm(&mut self, position: Lsn) -> Result<()> {
        self.send(|out| {
            status(position, position, false, out)?;
            status(position, Lsn::default(), false, out)
        })
        .await
    }
}

/// Writes a standby status update.
fn status(position: Lsn, flushed: Lsn, wants_reply: bool, out: &mut BytesMut) -> io::Result<()> {
    const YEAR_2000: i64 = 946_684_800_000_000;
    let mut body = BytesMut::new();
    body.put_u8(b'r');
    body.put_u64(position.0); // written
    body.put_u64(flushed.0);
    body.put_u64(position.0); // applied
    body.put_i64(jiff::Timestamp::now().as_microsecond() - YEAR_2000);
    body.put_u8(wants_reply.into());
    frontend::CopyData::new(body)?.write(out);
    Ok(())
}
