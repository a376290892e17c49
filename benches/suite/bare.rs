//! The bare server: the least that a durable live-query server must do, as a baseline for lqrouter.
//!
//! It parses the request, appends the row to a file with one fsync per group, replies, and sends a
//! notification that is encoded once, flushing each socket once per group. It has no language, store or
//! permissions: a subscription is to a room, or to everything. Its id is the room, or `ALL`, so that
//! every subscriber can be sent the same bytes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Write;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::stream::SplitSink;
use futures_util::{SinkExt, StreamExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Message, Utf8Bytes};

use crate::{Result, block_on};

pub const COMMAND: &str = "bare-server";
const ALL: &str = "*";

/// The load generator bounds what is in flight, so these channels need no bound of their own.
type Socket = mpsc::UnboundedSender<Utf8Bytes>;

type Sink = SplitSink<WebSocketStream<TcpStream>, Message>;

type Subscriptions = HashMap<String, Vec<Socket>, ahash::RandomState>;

struct Pending {
    id: u64,
    writer: Socket,
    row: String,
    room: String,
}

#[derive(Deserialize)]
struct Call<'a> {
    id: u64,
    method: &'a str,
    #[serde(borrow)]
    params: Vec<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Vars<'a> {
    r: Option<&'a str>,
    #[serde(borrow)]
    row: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Row {
    room: String,
}

pub fn serve(address: &str) -> Result<()> {
    let ((appends, appended), (synced, mut durable)) = (
        std::sync::mpsc::channel::<Pending>(),
        mpsc::unbounded_channel::<Vec<Pending>>(),
    );
    let mut log = std::fs::File::create("log")?;
    std::thread::spawn(move || {
        let mut last_group = 0;
        while let Ok(first) = appended.recv() {
            let mut group: Vec<Pending> = [first].into_iter().chain(appended.try_iter()).collect();
            // As lqrouter does, it waits briefly for a group as large as the last.
            let deadline = Instant::now() + Duration::from_millis(1);
            while group.len() < last_group.min(16) && Instant::now() < deadline {
                group.extend(appended.recv_timeout(deadline.saturating_duration_since(Instant::now())));
                group.extend(appended.try_iter());
            }
            last_group = group.len();
            let bytes: String = group.iter().map(|write| write.row.as_str()).collect();
            log.write_all(bytes.as_bytes())
                .and_then(|()| log.sync_data())
                .expect("the log can be written");
            _ = synced.send(group);
        }
    });
    let broadcaster = Builder::new_multi_thread().worker_threads(1).build()?;
    let subscriptions = Rc::new(RefCell::new(Subscriptions::default()));
    block_on(LocalSet::new().run_until(async {
        let listener = TcpListener::bind(address).await?;
        loop {
            tokio::select! {
                Some(group) = durable.recv() => group.iter().for_each(|write| announce(write, &subscriptions.borrow())),
                accepted = listener.accept() => {
                    spawn_local(converse(accepted?.0, subscriptions.clone(), appends.clone(), broadcaster.handle().clone()));
                }
            }
        }
    }))
}

fn announce(Pending { id, writer, row, room }: &Pending, subscriptions: &Subscriptions) {
    _ = writer.send(format!(r#"{{"id":{id},"result":[{{"result":[{row}],"status":"OK","time":"0ns"}}]}}"#).into());
    for (room, sockets) in [room.as_str(), ALL]
        .into_iter()
        .filter_map(|room| subscriptions.get_key_value(room))
    {
        let frame = Utf8Bytes::from(format!(
            r#"{{"result":{{"action":"CREATE","result":{row},"id":"{room}"}}}}"#
        ));
        sockets.iter().for_each(|socket| _ = socket.send(frame.clone()));
    }
}

async fn converse(
    stream: TcpStream,
    subscriptions: Rc<RefCell<Subscriptions>>,
    appends: std::sync::mpsc::Sender<Pending>,
    broadcaster: Handle,
) -> Result<()> {
    stream.set_nodelay(true)?;
    let agree = |_: &Request, mut response: Response| {
        response
            .headers_mut()
            .insert("sec-websocket-protocol", "json".try_into().expect("a valid header"));
        Ok(response)
    };
    let config = WebSocketConfig::default().read_buffer_size(2048);
    let (sink, mut stream) = tokio_tungstenite::accept_hdr_async_with_config(stream, agree, Some(config))
        .await?
        .split();
    let (mut socket, outbox) = mpsc::unbounded_channel();
    let mut sending = spawn_local(send(sink, outbox));
    while let Some(Message::Text(text)) = stream.next().await.transpose()? {
        let Call { id, method, params } = serde_json::from_str(&text)?;
        let vars = params
            .get(1)
            .filter(|_| method == "query")
            .map_or(Ok(Vars::default()), |vars| serde_json::from_str(vars.get()))?;
        if let Some(row) = vars.row {
            appends.send(Pending {
                id,
                writer: socket.clone(),
                room: serde_json::from_str::<Row>(row.get())?.room,
                row: row.get().into(),
            })?;
            continue;
        }
        let room = vars.r.unwrap_or(ALL);
        if method == "query" && params[0].get().starts_with("\"LIVE") {
            // On a thread of their own, a broadcast's sockets do not hold up the writers. Keyed ones gain nothing there.
            if room == ALL {
                let outbox;
                (socket, outbox) = mpsc::unbounded_channel();
                sending = broadcaster.spawn(send(sending.await??, outbox));
            }
            subscriptions
                .borrow_mut()
                .entry(room.into())
                .or_default()
                .push(socket.clone());
        }
        socket.send(format!(r#"{{"id":{id},"result":[{{"result":"{room}","status":"OK","time":"0ns"}}]}}"#).into())?;
    }
    Ok(())
}

/// Gives the sink back once the outbox has no sender.
async fn send(mut sink: Sink, mut outbox: mpsc::UnboundedReceiver<Utf8Bytes>) -> Result<Sink> {
    let mut frames = Vec::new();
    while outbox.recv_many(&mut frames, usize::MAX).await > 0 {
        for frame in frames.drain(..) {
            sink.feed(Message::Text(frame)).await?;
        }
        sink.flush().await?;
    }
    Ok(sink)
}
