//! Ends an HTTP connection whose client is slow to send a request's headers.
//!
//! hyper has one timeout for both the wait between two requests and the headers of the next. The first must
//! be long and the second short, so the second is kept here.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

use super::transport::Transport;

pub struct HeadTimeout {
    pub transport: Box<dyn Transport>,
    timeout: Duration,
    progress: Progress,
}

/// How the service tells the transport where a request begins and ends.
#[derive(Clone)]
pub struct Progress(Arc<Mutex<Phase>>);

enum Phase {
    /// The first request has not come yet, or part of a later one has.
    Head(Pin<Box<Sleep>>),
    Serving,
    /// The response is ready, and its writing has not begun. What is read now is the rest of the request's body.
    Answering,
    Idle,
}

impl Progress {
    pub fn head_arrived(&self) {
        *self.0.lock() = Phase::Serving;
    }

    pub fn response_ready(&self) {
        *self.0.lock() = Phase::Answering;
    }

    /// A client that is still being answered is not late with its next request.
    fn writing(&self) {
        let mut phase = self.0.lock();
        if !matches!(*phase, Phase::Serving) {
            *phase = Phase::Idle;
        }
    }
}

impl HeadTimeout {
    pub fn new(transport: Box<dyn Transport>, timeout: Duration) -> (Self, Progress) {
        let progress = Progress(Arc::new(Mutex::new(Phase::Head(Box::pin(sleep(timeout))))));
        (
            Self {
                transport,
                timeout,
                progress: progress.clone(),
            },
            progress,
        )
    }
}

impl AsyncRead for HeadTimeout {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.transport).poll_read(context, buffer);
        let mut phase = self.progress.0.lock();
        if matches!(*phase, Phase::Idle) && read.is_ready() {
            *phase = Phase::Head(Box::pin(sleep(self.timeout)));
        }
        if let Phase::Head(deadline) = &mut *phase
            && deadline.as_mut().poll(context).is_ready()
        {
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        read
    }
}

impl AsyncWrite for HeadTimeout {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.progress.writing();
        Pin::new(&mut self.transport).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.progress.writing();
        Pin::new(&mut self.transport).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.transport.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_shutdown(context)
    }
}
