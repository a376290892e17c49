//! The two directions of a WebSocket's transport. tungstenite reads it, but writes only into the
//! outbox, so that one writer owns the socket and frames never interleave.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf, ReadHalf, WriteHalf};

use super::outbox::Outbox;
use super::transport::Transport;

pub struct Inbound {
    pub transport: ReadHalf<Box<dyn Transport>>,
    pub outbox: Arc<Outbox>,
}

impl AsyncRead for Inbound {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_read(context, buffer)
    }
}

/// Takes tungstenite's answers to pings and closes.
impl AsyncWrite for Inbound {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, frames: &[u8]) -> Poll<io::Result<usize>> {
        self.outbox.relay(frames);
        Poll::Ready(Ok(frames.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// Empties the outbox until it is closed. `progress` is set whenever the socket takes some bytes.
pub async fn write(
    mut transport: WriteHalf<Box<dyn Transport>>,
    outbox: &Outbox,
    progress: &AtomicBool,
) -> io::Result<()> {
    while let Some(chunk) = outbox.take().await {
        let mut rest = &chunk[..];
        while !rest.is_empty() {
            // `write_buf` would call writev, which costs more than send.
            let length = transport.write(rest).await?;
            if length == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            rest = &rest[length..];
            outbox.written(length);
            progress.store(true, Ordering::Relaxed);
        }
        transport.flush().await?;
    }
    transport.shutdown().await
}
