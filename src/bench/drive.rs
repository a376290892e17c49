//! The measured part of a run: writers create rows, and listeners check each notification against the ledger.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ahash::AHashMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::sync::{Mutex, Notify, mpsc};
use tokio::task::JoinSet;

use super::ledger::{Ledger, MOST_UNDELIVERED};
use super::workload::{self, TEXT};
use super::{Connection, Load, Report};
use crate::error::{Error, Result, bail};
use crate::protocol::json::{Message, Notification, StatementResult};
use crate::protocol::{Action, RowOp, Status};
use crate::value::Text;

/// With no delivery for this long, what is undelivered counts as lost. A server that tests every
/// subscription may work through all of those writes before it delivers one.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(180);
/// How long to go on listening at the end, for notifications that should not come.
const LINGER: Duration = Duration::from_millis(100);

struct Shared {
    ledger: RefCell<Ledger>,
    delivered: Notify,
    /// At a fixed rate: when each write is due.
    schedule: Option<Mutex<mpsc::Receiver<Instant>>>,
}

/// A connection, with the number of each of its subscriptions.
pub type Listener = (Connection, AHashMap<Text, u32>);

pub async fn drive(load: &Load, listeners: Vec<Listener>, writers: Vec<Connection>) -> Result<Report> {
    let start = Instant::now();
    let ledger = Ledger::new(load, start)?;
    let schedule = load.rate.map(|rate| Mutex::new(schedule(start, ledger.end(), rate)));
    let shared = Rc::new(Shared {
        ledger: ledger.into(),
        delivered: Notify::new(),
        schedule,
    });
    let mut listening = JoinSet::new();
    let mut writing = JoinSet::new();
    for listener in listeners {
        listening.spawn_local(listen(listener, shared.clone()));
    }
    for writer in writers {
        writing.spawn_local(write(writer, shared.clone()));
    }
    let finished = async {
        while let Some(written) = writing.join_next().await {
            written.map_err(Error::invalid)??;
        }
        while shared.ledger.borrow().undelivered() > 0 && shared.next_delivery().await {}
        tokio::time::sleep(LINGER).await;
        shared.ledger.borrow().report()
    };
    tokio::select! {
        report = finished => report,
        Some(ended) = listening.join_next() => Err(ended.unwrap_or_else(Error::invalid)),
    }
}

impl Shared {
    async fn next_delivery(&self) -> bool {
        tokio::time::timeout(DELIVERY_TIMEOUT, self.delivered.notified())
            .await
            .is_ok()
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
    loop {
        // At a fixed rate, a write is timed from when it was due, however long it then has to wait.
        let scheduled = match &shared.schedule {
            Some(schedule) => match schedule.lock().await.recv().await {
                Some(due) => Some(due),
                None => return Ok(()),
            },
            None => None,
        };
        while shared.ledger.borrow().is_full() {
            if !shared.next_delivery().await {
                return Ok(());
            }
        }
        let due = scheduled.unwrap_or_else(Instant::now);
        if due >= shared.ledger.borrow().end() {
            return Ok(());
        }
        let (seq, target) = shared.ledger.borrow_mut().open(due);
        connection.send(workload::write(seq, target)).await?;
        let frame = connection.frame().await?;
        if !acknowledges(&frame, seq) {
            bail!("Write {seq} failed: {frame:.300}");
        }
        shared.ledger.borrow_mut().acknowledge(seq);
        shared.delivered.notify_waiters();
    }
}

/// Whether a frame is the reply to that write, and says that it succeeded.
fn acknowledges(frame: &str, seq: usize) -> bool {
    let Ok(reply) = serde_json::from_str::<Message<[StatementResult<IgnoredAny>; 1]>>(frame) else {
        return false;
    };
    reply.id == Some(seq) && reply.result.is_some_and(|[entry]| entry.status == Status::Ok)
}

/// The fields of a written row that are checked.
#[derive(Deserialize)]
struct Row<'a> {
    seq: usize,
    #[serde(borrow)]
    text: Cow<'a, str>,
}

pub fn parse<'a, Row: Deserialize<'a>>(frame: &'a str) -> Result<Notification<'a, Row>> {
    Notification::decode(frame).map_err(|error| {
        Error::invalid(format_args!(
            "A frame is not a notification of this run ({error}): {frame:.300}"
        ))
    })
}

/// Checks one notification, and records the rows that it delivers.
fn receive(frame: &str, numbers: &AHashMap<Text, u32>, shared: &Shared) -> Result<()> {
    let notification = parse(frame)?;
    let number = match (notification.action, notification.id.and_then(|id| numbers.get(id))) {
        (Action::Checkpoint, _) => return Ok(()),
        (Action::Create | Action::Rows, Some(number)) => *number,
        _ => bail!("A subscriber got a frame that is not for it: {frame:.300}"),
    };
    let record = |row: Option<Row>| {
        let Some(row) = row.filter(|row| row.text == TEXT) else {
            bail!("A notification does not hold the row that was written: {frame:.300}")
        };
        let mut ledger = shared.ledger.borrow_mut();
        let undelivered = ledger.undelivered();
        ledger.notify(row.seq, number)?;
        if ledger.undelivered() < undelivered {
            shared.delivered.notify_waiters();
        }
        Ok(())
    };
    if notification.action == Action::Create {
        return record(notification.result);
    }
    for change in notification.changes {
        match change.op {
            RowOp::Enter => record(change.result)?,
            // A new row has pushed an old one out of the window.
            RowOp::Leave => {}
            // The run only creates rows, so this is reported as a wrong notification.
            RowOp::Update | RowOp::Delete => record(None)?,
        }
    }
    Ok(())
}

/// Ends only with what went wrong.
async fn listen((mut connection, numbers): Listener, shared: Rc<Shared>) -> Error {
    loop {
        if let Err(error) = connection
            .frame()
            .await
            .and_then(|frame| receive(&frame, &numbers, &shared))
        {
            return error;
        }
    }
}
