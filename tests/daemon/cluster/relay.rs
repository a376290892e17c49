//! Stands between one node and the test's PostgreSQL, and lets a commit go wrong on its way.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::support::PATIENCE;
use crate::support::postgres::Database;

/// In the Bind message of a group, and at the end of its Execute.
const COMMIT: &[u8] = b"\0commit\0";
const EXECUTE: &[u8] = b"E\0\0\0\x09\0\0\0\0\0";

#[derive(Clone, Copy, PartialEq)]
pub enum Mishap {
    /// It waits to be released before PostgreSQL sees it.
    Delay,
    /// PostgreSQL runs it, but its Sync waits to be released.
    Freeze,
    /// PostgreSQL commits it. The answer is dropped, and no connection gets through until the release.
    LoseAnswer,
    /// PostgreSQL gets it, and the connection is cut at once.
    Cut,
}

pub struct Relay {
    pub url: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    next: Mutex<Option<Mishap>>,
    /// The one that has struck, until it is released.
    present: watch::Sender<Option<Mishap>>,
}

impl Relay {
    pub async fn to(database: &Database) -> Self {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), database.cluster.port);
        let own = listener.local_addr().unwrap().port();
        let url = database.url().replace(&format!(":{port}/"), &format!(":{own}/"));
        let relay = Self {
            url,
            state: Arc::default(),
        };
        let state = relay.state.clone();
        tokio::spawn(async move {
            while let Ok((node, _)) = listener.accept().await {
                if *state.present.borrow() != Some(Mishap::LoseAnswer) {
                    tokio::spawn(carry(node, port, state.clone()));
                }
            }
        });
        relay
    }

    /// Has the next group meet with this.
    pub fn arm(&self, mishap: Mishap) {
        *self.state.next.lock().unwrap() = Some(mishap);
    }

    pub async fn struck(&self) {
        let mut present = self.state.present.subscribe();
        tokio::time::timeout(PATIENCE, present.wait_for(Option::is_some))
            .await
            .expect("no group came")
            .unwrap();
    }

    pub fn release(&self) {
        self.state.present.send_replace(None);
    }
}

async fn carry(mut node: TcpStream, port: u16, state: Arc<State>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    [&node, &server]
        .into_iter()
        .try_for_each(|socket| socket.set_nodelay(true))?;
    let (mut up, mut down) = (vec![0; 1 << 20], vec![0; 1 << 16]);
    let find = |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).position(|window| window == part);
    loop {
        let mut sent = tokio::select! {
            length = node.read(&mut up) => &up[..length?],
            length = server.read(&mut down) => match length? {
                0 => return Ok(()),
                length => {
                    node.write_all(&down[..length]).await?;
                    continue;
                }
            },
        };
        if sent.is_empty() {
            return Ok(());
        }
        if let Some(mishap) = find(sent, COMMIT).and_then(|_| state.next.lock().unwrap().take()) {
            let early = match mishap {
                Mishap::Delay => 0,
                Mishap::Freeze => find(sent, EXECUTE).unwrap() + EXECUTE.len(),
                Mishap::LoseAnswer | Mishap::Cut => sent.len(),
            };
            server.write_all(sent.split_off(..early).unwrap()).await?;
            if mishap == Mishap::Cut {
                return Ok(());
            }
            if mishap == Mishap::LoseAnswer {
                server.read_u8().await?;
                state.present.send_replace(Some(mishap));
                return Ok(());
            }
            state.present.send_replace(Some(mishap));
            _ = state.present.subscribe().wait_for(Option::is_none).await;
        }
        server.write_all(sent).await?;
    }
}
