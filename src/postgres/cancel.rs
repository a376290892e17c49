//! Cancels the query of a connection that is given up. A backend that waits for a lock does not notice
//! that its client has gone, and would keep its place in the lock's queue, its snapshot and its slots.

use std::thread::JoinHandle;
use std::time::Duration;

use bytes::BytesMut;
use parking_lot::Mutex;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::socket::{Route, Stream};

const TIMEOUT: Duration = Duration::from_secs(2);

/// Each request has a thread, because a connection is also dropped when its runtime shuts down.
static REQUESTS: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());

/// What the server gave at sign-in to name the session by.
#[derive(Clone, Copy)]
pub struct BackendKey {
    pub process: u32,
    pub secret: u32,
}

/// `abandoned` stays open meanwhile: a pooler passes a request on only for a client that it still has.
pub fn request(route: Route, key: BackendKey, abandoned: Box<dyn Stream>) {
    let thread = std::thread::Builder::new().name("cancel".into()).spawn(move || {
        if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() {
            runtime.block_on(async { _ = tokio::time::timeout(TIMEOUT, send(&route, key)).await });
        }
        drop(abandoned);
    });
    let mut requests = REQUESTS.lock();
    requests.retain(|request| !request.is_finished());
    requests.extend(thread);
}

/// Waits for the requests that are on their way. To be called before the process exits.
pub fn finish_cancelling() {
    let requests = std::mem::take(&mut *REQUESTS.lock());
    for request in requests {
        _ = request.join();
    }
}

/// The server gives no answer, and closes the connection once it has acted.
async fn send(route: &Route, key: BackendKey) -> Option<()> {
    let mut stream = route.dial().await.ok()?.stream;
    let mut message = BytesMut::new();
    frontend::cancel_request(key.process as i32, key.secret as i32, &mut message);
    stream.write_all(&message).await.ok()?;
    stream.flush().await.ok()?;
    stream.read_u8().await.ok().map(drop)
}
