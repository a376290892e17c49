//! The one connection over which a node writes to the log and reads it, and the only writer of its store.
//!
//! One group is in flight at a time. Its members are first checked against the store, exactly, so
//! PostgreSQL checks them only against what the node has not yet seen. A member whose answer was lost is
//! sent again just as it was, and PostgreSQL then gives the first answer.

use std::collections::VecDeque;
use std::time::Instant;

use ahash::AHashSet;
use tokio::sync::mpsc;
use tokio::time::{sleep, sleep_until};

use super::settings::{MAX_RETRY_PAUSE, MIN_RETRY_PAUSE};
use super::shared::Shared;
use super::submission::{Submission, unavailable, unknown};
use super::tail::{self, Position};
use super::{format, schema};
use crate::error::{Error, Result};
use crate::log::commit_log::conflict;
use crate::postgres::{Connection, Reader, array};
use crate::store::{Changes, FinishedTransaction, Versionstamp};

/// The answers must fit PostgreSQL's send buffer, so that it commits even if this node stops reading.
const MAX_MEMBERS: usize = 256;
/// A group ends with the member that takes it past this.
const GROUP_BYTES: usize = 4 << 20;
/// How often a member is sent again when PostgreSQL saw a conflict and the exact check sees none.
const MAX_REJECTIONS: usize = 4;
const LOCK_TIMEOUT: &str = "55P03";

const STATEMENTS: [(&str, &str); 3] = [
    (
        "commit",
        "SELECT answer.* FROM unnest($1::lq.txn[]) t, lq.commit(t) answer",
    ),
    // Apart from the commit: inside it, this would hold a lock of the whole server through the flush.
    ("announce", "SELECT pg_notify('lqrouter', max(vs)::text) FROM lq.log"),
    ("request_priority", "SELECT pg_notify('lqrouter', $1)"),
];

/// A node that stops between a statement and its Sync keeps the lock, and none of PostgreSQL's timeouts ends that.
const END_FROZEN_HOLDER: &str = "SELECT pid, pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND (classid, objid, objsubid) = ('lq.log'::regclass::oid, 0, 2)
      AND datname = current_database() AND wait_event_type = 'Client' AND xact_start < clock_timestamp() - interval '2s'";

pub struct Committer<'a> {
    shared: &'a Shared,
    queue: mpsc::Receiver<Submission>,
    /// Taken from the queue, and not yet sent or to be sent again.
    waiting: VecDeque<Submission>,
    /// Sent, and not yet answered.
    group: VecDeque<Submission>,
}

impl<'a> Committer<'a> {
    pub fn new(shared: &'a Shared, queue: mpsc::Receiver<Submission>) -> Self {
        Self {
            shared,
            queue,
            waiting: VecDeque::new(),
            group: VecDeque::new(),
        }
    }

    /// Ends only if the log no longer continues the store.
    pub async fn run(mut self) {
        let mut pause = MIN_RETRY_PAUSE;
        loop {
            let Err(error) = self.session().await;
            let is_lost = tail::is_lost(&error);
            let was_working = self.shared.progress.borrow().error.is_none();
            self.shared.report(error);
            if is_lost {
                return;
            }
            // The group goes again, ahead of those that wait.
            self.group.append(&mut self.waiting);
            std::mem::swap(&mut self.group, &mut self.waiting);
            pause = if was_working {
                MIN_RETRY_PAUSE
            } else {
                (pause * 2).min(MAX_RETRY_PAUSE)
            };
            sleep(pause).await;
        }
    }

    async fn session(&mut self) -> Result<std::convert::Infallible> {
        let Shared {
            settings,
            store,
            priorities,
            poll_now,
            progress,
            ..
        } = self.shared;
        store.health()?;
        let mut connection = schema::reconnect(&settings.target).await?;
        connection.read_timeout = settings.timeout;
        schema::version(&mut connection).await?;
        let txn_type = connection
            .json("LISTEN lqrouter; SELECT 'lq.txn'::regtype::oid")
            .await?;
        tail::prepare(&mut connection).await?;
        for (name, sql) in STATEMENTS {
            connection.prepare(name, sql).await?;
        }
        self.poll(&mut connection).await?;
        loop {
            let mut announced = 0;
            for payload in connection.notifications.drain(..) {
                match payload.parse() {
                    Ok(versionstamp) => announced = Versionstamp::max(announced, versionstamp),
                    Err(_) => priorities.handle_notification(&payload),
                }
            }
            if let Some(payload) = priorities.take_due() {
                connection.call(&[("request_priority", &[payload.as_bytes()])]).await?;
                finish_notifying(&mut connection).await?;
            }
            self.form_group();
            if !self.group.is_empty() {
                self.commit(&mut connection, txn_type).await?;
            } else if announced > store.tip().versionstamp() {
                self.poll(&mut connection).await?;
            } else if self.waiting.is_empty() {
                let due = progress.borrow().fresh_as_of + settings.poll();
                tokio::select! {
                    Some(submission) = self.queue.recv() => self.waiting.push_back(submission),
                    notified = connection.notified() => notified?,
                    () = priorities.until_due() => {}
                    () = poll_now.notified() => self.poll(&mut connection).await?,
                    () = sleep_until(due.into()) => self.poll(&mut connection).await?,
                }
            }
        }
    }

    async fn poll(&self, connection: &mut Connection) -> Result<()> {
        let fresh_as_of = tail::catch_up(connection, &self.shared.store).await?;
        self.shared.advance(fresh_as_of);
        Ok(())
    }

    /// Forms the next group, and answers those that conflict with what the store has.
    fn form_group(&mut self) {
        let Shared { store, metrics, .. } = self.shared;
        let tip = Position::of(store);
        let mut bytes = 0;
        let mut touched = AHashSet::new();
        let mut later = VecDeque::new();
        for _ in 0..MAX_MEMBERS {
            let Some(mut member) = self.waiting.pop_front().or_else(|| self.queue.try_recv().ok()) else {
                break;
            };
            if member.send_state.lock().in_doubt > 0 {
                metrics.resends.inc();
            } else {
                let FinishedTransaction { base, reads, .. } = &member.transaction;
                match store.conflicts(base.versionstamp(), reads) {
                    Ok(false) if member.rejections <= MAX_REJECTIONS => member.base = tip,
                    Ok(_) => {
                        member.answer(Err(conflict()));
                        continue;
                    }
                    Err(error) => {
                        member.answer(Err(error));
                        continue;
                    }
                }
                // It read what an earlier member writes, so PostgreSQL would only refuse it.
                if member.encoded.read_keys.iter().any(|key| touched.contains(key)) {
                    later.push_back(member);
                    continue;
                }
            }
            {
                let mut send_state = member.send_state.lock();
                if send_state.is_abandoned || member.reply.is_closed() {
                    continue;
                }
                send_state.in_doubt += 1;
            }
            touched.extend(member.encoded.touched.iter().cloned());
            bytes += member.encoded.size();
            self.group.push_back(member);
            if bytes >= GROUP_BYTES {
                break;
            }
        }
        later.append(&mut self.waiting);
        self.waiting = later;
    }

    /// Sends the group, and brings the store up to it. After an error, what is left of the group is in doubt.
    async fn commit(&mut self, connection: &mut Connection, txn_type: u32) -> Result<()> {
        let Shared {
            settings,
            store,
            metrics,
            ..
        } = self.shared;
        let started = Instant::now();
        let members = array(txn_type, self.group.iter().map(|member| member.encoded.on(member.base)));
        metrics.groups.inc();
        connection.read_timeout = settings.timeout_for(members.len());
        // A cancel would end the commit's wait for the standby, and every node would then have to wait instead.
        connection.cancels_when_dropped = false;
        connection.call(&[("commit", &[&members]), ("announce", &[])]).await?;
        drop(members);
        let answers = answers(connection).await;
        connection.cancels_when_dropped = answers.is_ok() || connection.sqlstate.is_some();
        let answers = match answers {
            Err(error) if connection.sqlstate.is_some() => return self.roll_back(connection, error).await,
            answers => answers?,
        };
        finish_notifying(connection).await?;
        connection.read_timeout = settings.timeout;
        if answers.len() != self.group.len() {
            return Err(format::damaged());
        }
        // A new commit has waited for the standby, and so confirms all before it. One that was found in the log has not.
        if self.group.iter().any(|member| member.send_state.lock().in_doubt > 1) {
            tail::confirm(connection, store.tip().versionstamp()).await?;
        }
        let mut is_current = true;
        for answer in answers {
            // Other nodes' commits may come before this one.
            if let Answer::Committed(at) = answer
                && at.versionstamp > store.tip().versionstamp() + 1
            {
                tail::apply(connection, store, at.versionstamp - 1).await?;
            }
            let Some(mut member) = self.group.pop_front() else {
                break;
            };
            let was_resent = member.send_state.lock().in_doubt > 1;
            is_current &= matches!(answer, Answer::Committed(_)) && !was_resent;
            match answer {
                Answer::Conflict => {
                    member.send_state.lock().in_doubt = 0;
                    member.rejections += 1;
                    self.waiting.push_back(member);
                }
                Answer::BaseIsGone => {
                    let why = "the log was trimmed or rewound meanwhile";
                    member.answer(Err(if was_resent { unknown(why) } else { unavailable(why) }));
                }
                Answer::Committed(Position { versionstamp, time }) => {
                    if versionstamp == store.tip().versionstamp() + 1 {
                        store.append(Changes {
                            time: Some(time),
                            ..std::mem::take(&mut member.transaction.changes)
                        })?;
                    } else if versionstamp > store.tip().versionstamp() {
                        return Err(format::damaged());
                    }
                    member.answer(Ok(versionstamp));
                }
            }
        }
        if !is_current {
            return self.poll(connection).await;
        }
        self.shared.advance(started);
        Ok(())
    }

    /// PostgreSQL refused the whole group. If it had only waited too long for the lock, the group goes again.
    async fn roll_back(&mut self, connection: &mut Connection, error: Error) -> Result<()> {
        let is_lock_timeout = connection.sqlstate.as_deref() == Some(LOCK_TIMEOUT);
        // A session that was ended may have committed first.
        connection.finish().await.map_err(|_| error.clone())?;
        while let Some(member) = self.group.pop_back() {
            member.send_state.lock().in_doubt -= 1;
            if is_lock_timeout || member.send_state.lock().in_doubt > 0 {
                self.waiting.push_front(member);
            } else {
                member.answer(Err(unavailable(&error)));
            }
        }
        if !is_lock_timeout {
            return Err(error);
        }
        finish_notifying(connection).await?;
        connection.read_timeout = self.shared.settings.timeout;
        if let Some(pid) = connection.query(END_FROZEN_HOLDER).await?.first() {
            tracing::warn!(pid, "ended a session that held the log's lock and had gone silent");
        }
        self.poll(connection).await
    }
}

/// What `lq.commit` says of one member.
#[derive(Clone, Copy)]
enum Answer {
    Committed(Position),
    Conflict,
    /// The log was trimmed past the member's base, or rewound.
    BaseIsGone,
}

/// One answer for each member. Rows come before the commit, so only their end makes them true.
async fn answers(connection: &mut Connection) -> Result<Vec<Answer>> {
    let mut answers = Vec::new();
    while let Some(row) = connection.row().await? {
        let mut row = Reader(&row);
        let versionstamp = row.integer()?;
        let time = row.integer()?;
        answers.push(match versionstamp {
            ..0 => Answer::BaseIsGone,
            0 => Answer::Conflict,
            _ => Answer::Committed(Position {
                versionstamp: versionstamp as Versionstamp,
                time,
            }),
        });
    }
    Ok(answers)
}

/// A notification may be refused, as when PostgreSQL's queue of them is full. The others poll anyway.
async fn finish_notifying(connection: &mut Connection) -> Result<()> {
    match connection.finish().await {
        Err(error) if connection.sqlstate.is_some() => connection.finish().await.map_err(|_| error),
        finished => finished,
    }
}
