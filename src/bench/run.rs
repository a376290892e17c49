//! One run: sets up a namespace of its own, subscribes, writes, waits for the stragglers and cleans up.
//! It all happens on one thread, to leave the others to the server.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ahash::AHashMap;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Mutex, Notify, mpsc};
use tokio::task::{JoinSet, LocalSet};

use super::connection::last_result;
use super::ledger::{Ledger, MOST_UNDELIVERED};
use super::workload::{self, TEXT, bystander, fill};
use super::{Connection, Load, Report, Target, Workload};
use crate::error::{Cause, Error, Result, bail};
use crate::value::{RecordId, Text};

/// With no delivery for this long, what is undelivered counts as lost. A server that tests every
/// subscription may work through all of those writes before it delivers one.
const PATIENCE: Duration = Duration::from_secs(180);
/// How long to go on listening at the end, for notifications that should not come.
const AFTERMATH: Duration = Duration::from_millis(100);
const OPENED_AT_ONCE: usize = 32;

struct Shared {
    ledger: RefCell<Ledger>,
    delivered: Notify,
    /// At a fixed rate: when each write is due.
    schedule: Option<Mutex<mpsc::Receiver<Instant>>>,
}

/// A connection, with the number of each of its subscriptions.
type Listener = (Connection, AHashMap<Text, u32>);

pub fn run(target: &Target, load: &Load) -> Result<Report> {
    _ = rlimit::increase_nofile_limit(u64::MAX);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Error::invalid)?;
    LocalSet::new().block_on(&runtime, async {
        let namespace = format!("bench_{}", RecordId::random_key());
        let (mut root, token) = Connection::root(target, &namespace).await?;
        let key = format!("{}{}", RecordId::random_key(), RecordId::random_key());
        let report = async {
            load.workload.define(&mut root, &key, load.subscriptions).await?;
            fill(&mut root, "item", load.rows, bystander).await?;
            let listeners = subscribe(target, load, &namespace, &token, &key).await?;
            let writers = stream::iter(0..load.writers)
                .map(|number| Connection::with_token(load.url(target, number), &token, &namespace))
                .buffered(OPENED_AT_ONCE);
            drive(load, listeners, writers.try_collect().await?).await
        };
        let report = tokio::select! {
            report = report => report,
            _ = tokio::signal::ctrl_c() => Err(Error::new(Cause::Interrupted, "Interrupted")),
        };
        // The first connection has not answered a ping for the whole run, and may be gone.
        let removed = async {
            let (mut root, _) = Connection::root(target, &namespace).await?;
            root.query(&format!("REMOVE NAMESPACE {namespace}"), json!({})).await
        };
        if let Err(error) = removed.await {
            eprintln!("lqrouter: could not remove the namespace {namespace}: {error}");
        }
        report
    })
}

async fn subscribe(
    target: &Target,
    load: &Load,
    namespace: &str,
    root_token: &str,
    key: &str,
) -> Result<Vec<Listener>> {
    let Load {
        workload,
        subscriptions,
        ..
    } = *load;
    let connections = match workload {
        Workload::None => 0,
        _ if workload.has_users() => subscriptions,
        _ => load.connections.min(subscriptions),
    };
    let retrying = Mutex::new(());
    let open = async |first: u32| {
        let token = if workload.has_users() {
            workload::user_token(namespace, key, first)
        } else {
            root_token.into()
        };
        let mut connection = Connection::with_token(load.url(target, first), &token, namespace).await?;
        let numbers: Vec<u32> = (first..subscriptions).step_by(connections as usize).collect();
        let mut unready = if workload == Workload::Window {
            connection.call("hello", json!([1])).await.map(|_| numbers.len())?
        } else {
            0
        };
        let queries: Vec<Value> = numbers.iter().map(|number| workload.subscription(*number)).collect();
        let mut count_ready = |frame: Value| unready -= usize::from(frame["action"] == "READY" && unready > 0);
        let mut replies = connection.call_each("query", &queries, &mut count_ready).await?;
        // SurrealDB's live queries on one table conflict with each other.
        for (reply, query) in replies.iter_mut().zip(queries.chunks(1)) {
            while reply[0]["result"]
                .as_str()
                .is_some_and(|message| message.contains("can be retried"))
            {
                let _alone = retrying.lock().await;
                *reply = connection.call_each("query", query, &mut count_ready).await?.remove(0);
            }
        }
        while unready > 0 {
            unready -= usize::from(parse(&connection.frame().await?)?.result.action == "READY");
        }
        let ids = replies
            .into_iter()
            .map(|reply| last_result(reply).map(|id| Text::from(id.as_str().unwrap_or_default())));
        Ok((
            connection,
            ids.zip(numbers)
                .map(|(id, number)| Ok((id?, number)))
                .collect::<Result<_>>()?,
        ))
    };
    stream::iter(0..connections)
        .map(open)
        .buffer_unordered(OPENED_AT_ONCE)
        .try_collect()
        .await
}

async fn drive(load: &Load, listeners: Vec<Listener>, writers: Vec<Connection>) -> Result<Report> {
    let start = Instant::now();
    let ledger = Ledger::new(load, start)?;
    let schedule = load.rate.map(|rate| Mutex::new(schedule(start, ledger.end(), rate)));
    let shared = Rc::new(Shared {
        ledger: ledger.into(),
        delivered: Notify::new(),
        schedule,
    });
    let (mut listening, mut writing) = (JoinSet::new(), JoinSet::new());
    listeners
        .into_iter()
        .for_each(|listener| drop(listening.spawn_local(listen(listener, shared.clone()))));
    writers
        .into_iter()
        .for_each(|writer| drop(writing.spawn_local(write(writer, shared.clone()))));
    let finished = async {
        while let Some(written) = writing.join_next().await {
            written.map_err(Error::invalid)??;
        }
        while shared.ledger.borrow().undelivered() > 0 && shared.next_delivery().await {}
        tokio::time::sleep(AFTERMATH).await;
        shared.ledger.borrow().report()
    };
    tokio::select! {
        report = finished => report,
        Some(ended) = listening.join_next() => Err(ended.unwrap_or_else(Error::invalid)),
    }
}

impl Shared {
    async fn next_delivery(&self) -> bool {
        tokio::time::timeout(PATIENCE, self.delivered.notified()).await.is_ok()
    }
}

/// Ticks from a thread of its own, since tokio's timers are only as fine as a millisecond.
fn schedule(start: Instant, end: Instant, rate: u32) -> mpsc::Receiver<Instant> {
    let (ticks, schedule) = mpsc::channel(MOST_UNDELIVERED);
    std::thread::spawn(move || {
        (0..)
            .map(|tick| start + Duration::from_secs(tick) / rate)
            .take_while(|due| *due < end)
            .try_for_each(|due| {
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                ticks.blocking_send(due)
            })
    });
    schedule
}

async fn write(mut connection: Connection, shared: Rc<Shared>) -> Result<()> {
    #[derive(Deserialize)]
    struct Reply<'a> {
        id: usize,
        #[serde(borrow)]
        result: [Entry<'a>; 1],
    }
    #[derive(Deserialize)]
    struct Entry<'a> {
        status: &'a str,
    }
    loop {
        let scheduled = match &shared.schedule {
            Some(schedule) => Some(schedule.lock().await.recv().await),
            None => None,
        };
        while shared.ledger.borrow().is_full() {
            if !shared.next_delivery().await {
                return Ok(());
            }
        }
        let due = scheduled.unwrap_or_else(|| Some(Instant::now()).filter(|now| *now < shared.ledger.borrow().end()));
        let Some(due) = due else { return Ok(()) };
        let (seq, target) = shared.ledger.borrow_mut().open(due);
        connection.send(workload::write(seq, target)).await?;
        let frame = connection.frame().await?;
        match serde_json::from_str(&frame) {
            Ok(Reply {
                id,
                result: [Entry { status: "OK" }],
            }) if id == seq => {
                shared.ledger.borrow_mut().acknowledge(seq);
                shared.delivered.notify_waiters();
            }
            _ => bail!("Write {seq} failed: {frame:.300}"),
        }
    }
}

#[derive(Deserialize)]
struct Frame<'a> {
    #[serde(borrow)]
    result: Notification<'a>,
}

#[derive(Deserialize)]
struct Notification<'a> {
    action: &'a str,
    id: Option<&'a str>,
    #[serde(borrow)]
    result: Option<Row<'a>>,
    #[serde(borrow, default)]
    changes: Vec<Change<'a>>,
}

#[derive(Deserialize)]
struct Change<'a> {
    op: &'a str,
    #[serde(borrow)]
    result: Option<Row<'a>>,
}

#[derive(Deserialize)]
struct Row<'a> {
    seq: usize,
    #[serde(borrow)]
    text: Cow<'a, str>,
}

fn parse(frame: &str) -> Result<Frame<'_>> {
    serde_json::from_str(frame).map_err(|error| {
        Error::invalid(format_args!(
            "A frame is not a notification of this run ({error}): {frame:.300}"
        ))
    })
}

/// Ends only with what went wrong.
async fn listen((mut connection, numbers): Listener, shared: Rc<Shared>) -> Error {
    let check = |frame: &str| {
        let Notification {
            action,
            id,
            result,
            changes,
        } = parse(frame)?.result;
        let number = match (action, id.and_then(|id| numbers.get(id))) {
            ("CHECKPOINT", _) => return Ok(()),
            ("CREATE" | "ROWS", Some(number)) => *number,
            _ => bail!("A subscriber got a frame that is not for it: {frame:.300}"),
        };
        let entered = changes
            .into_iter()
            .filter(|change| change.op != "leave")
            .map(|change| change.result.filter(|_| change.op == "enter"));
        for row in entered.chain((action == "CREATE").then_some(result)) {
            let Some(row) = row.filter(|row| row.text == TEXT) else {
                bail!("A notification does not hold the row that was written: {frame:.300}")
            };
            let mut ledger = shared.ledger.borrow_mut();
            let undelivered = ledger.undelivered();
            ledger.notify(row.seq, number)?;
            if ledger.undelivered() < undelivered {
                shared.delivered.notify_waiters();
            }
        }
        Ok(())
    };
    loop {
        if let Err(error) = connection.frame().await.and_then(|frame| check(&frame)) {
            return error;
        }
    }
}
