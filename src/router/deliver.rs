//! Hands a slice's frames to the connections. A connection gets all of its frames of the slice, or
//! none and is parked: so all its subscriptions always stand at the end of the same commit.

use std::cell::LazyCell;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;

use ahash::AHashMap;

use super::account::SLICE_BUDGET;
use super::cursor::Cursor;
use super::graph::{Graph, Member, Outcome};
use super::pace::Verdict;
use super::prefetch::prefetch;
use super::prepared::Prepared;
use super::reason::Reason;
use super::services::Services;
use super::slice::{Moment, Slice};
use super::snapshot::Snapshot;
use super::subscriber::{Joiner, Start, Subscriber, Subscription};
use super::subscriptions::Subscriptions;
use super::watchers::{Job, Watchers, commit_notice};
use crate::protocol::{Action, Notice};

/// Sockets' writers are woken this many at a time. Woken one by one, the thread that runs them would sleep in between.
const WOKEN_TOGETHER: usize = 64;

/// One slice's frames, sorted by connection.
pub struct Delivery<'a> {
    slice: &'a Slice,
    batches: AHashMap<u64, Batch<'a>>,
    endings: Vec<(&'a Arc<Subscription>, Reason, &'a str)>,
}

struct Batch<'a> {
    subscriber: &'a Arc<Subscriber>,
    frames: Vec<(Option<&'a Subscription>, &'a Notice)>,
    bytes: usize,
    /// Some of the frames are a SYNC result's, so a checkpoint must follow them.
    has_rows: bool,
    must_park: bool,
    has_overrun: bool,
    dropped: Vec<Joiner>,
}

/// A connection that did not get its frames.
pub struct Behind {
    pub subscriber: Arc<Subscriber>,
    /// Its own queries ran out of time.
    pub has_overrun: bool,
    /// Its results that are no longer in the graph.
    pub dropped: Vec<Joiner>,
}

impl<'a> Delivery<'a> {
    pub fn new(slice: &'a Slice, capacity: usize) -> Self {
        Self {
            slice,
            batches: AHashMap::with_capacity(capacity),
            endings: Vec::new(),
        }
    }

    fn batch(&mut self, member: &'a Subscription) -> &mut Batch<'a> {
        self.batches.entry(member.subscriber.id).or_insert_with(|| Batch {
            subscriber: &member.subscriber,
            frames: Vec::new(),
            bytes: 0,
            has_rows: false,
            must_park: false,
            has_overrun: false,
            dropped: Vec::new(),
        })
    }

    fn add_frames(&mut self, member: &'a Subscription, frames: &'a [Notice], are_rows: bool) {
        if frames.is_empty() {
            return;
        }
        prefetch(&*member.subscriber.outlet);
        let batch = self.batch(member);
        batch.has_rows |= are_rows;
        for frame in frames {
            batch.bytes += frame.size(member.subscriber.format);
            batch.frames.push((Some(member), frame));
        }
    }

    fn add_verdict(&mut self, member: &'a Arc<Subscription>, verdict: &'a Verdict) {
        let has_overrun = match verdict {
            Verdict::End(reason, message) => return self.endings.push((member, *reason, message)),
            Verdict::Rejoin => false,
            Verdict::NeedsIdentity => {
                member.set_needs_identity();
                false
            }
            Verdict::Costly => true,
            // Only a user who has spent much of their own budget is to blame.
            Verdict::Starved => member.account.spend(self.slice.number, Default::default()) < SLICE_BUDGET / 2,
        };
        let batch = self.batch(member);
        batch.must_park = true;
        batch.has_overrun |= has_overrun;
    }

    pub fn add_watchers(&mut self, watchers: &'a Watchers, jobs: &'a [Job]) {
        for job in jobs
            .iter()
            .filter(|job| !job.frames.is_empty() || job.verdict.is_some())
        {
            let ids = std::iter::once(&job.id).chain(&job.alike);
            for member in ids
                .filter_map(|id| watchers.get(*id))
                .flat_map(|watcher| &watcher.members)
            {
                // What was reported before its end still counts.
                if matches!(job.verdict, None | Some(Verdict::End(..))) {
                    self.add_frames(member, &job.frames, false);
                }
                if let Some(verdict) = &job.verdict {
                    self.add_verdict(member, verdict);
                }
            }
        }
    }

    /// With no frames, there were too many to keep.
    fn add_rows(&mut self, members: impl Iterator<Item = &'a Member>, frames: Option<&'a [Notice]>) {
        for member in members.filter(|member| member.is_live) {
            match frames {
                Some(frames) => self.add_frames(&member.subscription, frames, true),
                None => self.batch(&member.subscription).must_park = true,
            }
        }
    }

    pub fn add_results(&mut self, graph: &'a Graph, outcomes: &'a [Outcome]) {
        for outcome in outcomes {
            match outcome {
                Outcome::Changed { node, frames } => self.add_rows(graph.members_of(*node), frames.as_deref()),
                Outcome::Moved { bindings, frames } => {
                    let members = bindings.iter().flat_map(|binding| graph.members_of_binding(*binding));
                    self.add_rows(members, frames.as_deref());
                }
                Outcome::Dropped { members, verdict, rows } => {
                    for member in members {
                        // One that is catching up finds out by itself that its node is gone.
                        if member.is_live || !matches!(verdict, Verdict::Rejoin) {
                            self.add_verdict(&member.subscription, verdict);
                        }
                        if member.is_live && !matches!(verdict, Verdict::End(..)) {
                            let at = self.slice.from.clone();
                            let held = Snapshot {
                                prepared: member.prepared.clone(),
                                at,
                                version: None,
                                rows: rows.clone(),
                            };
                            let joiner = Joiner::left_behind(member.subscription.clone(), Start::Holding(held));
                            self.batch(&member.subscription).dropped.push(joiner);
                        }
                    }
                }
                Outcome::TurnedCostly { .. } => {}
            }
        }
    }

    pub fn send(self, subscriptions: &Subscriptions, services: &Services) -> Vec<Behind> {
        let at = &self.slice.to;
        let cursor = LazyCell::new(|| Cursor::at(at, &services.store));
        let shared_checkpoint = LazyCell::new(|| checkpoint_notice(*cursor, services.health.is_stale()));
        let mut behind = Vec::new();
        let mut awaiting_checkpoint = Vec::new();
        let mut sent = 0;
        let mut writers = Vec::new();
        services.stats.flushes.inc_by(self.batches.len() as u64);
        for batch in self.batches.into_values() {
            let subscriber = batch.subscriber;
            if batch.must_park || !subscriber.outlet.has_room(batch.bytes) {
                behind.push(Behind {
                    subscriber: subscriber.clone(),
                    has_overrun: batch.has_overrun,
                    dropped: batch.dropped,
                });
                continue;
            }
            sent += batch.frames.len() as u64;
            let own_checkpoint;
            let mut closing = None;
            if batch.has_rows && self.endings.is_empty() {
                subscriber.checkpointed.store(at.versionstamp(), Ordering::Relaxed);
                let checkpoint = if subscriber.has_live_sql() {
                    own_checkpoint = checkpoint_notice(subscriber.marked(*cursor), services.health.is_stale());
                    &own_checkpoint
                } else {
                    &*shared_checkpoint
                };
                closing = Some((None, checkpoint));
            } else if batch.has_rows {
                // A checkpoint speaks for every subscription that has not ended, so it waits for the endings.
                awaiting_checkpoint.push(subscriber);
            }
            writers.extend(subscriber.queue(batch.frames.into_iter().chain(closing)));
            if writers.len() == WOKEN_TOGETHER {
                writers.drain(..).for_each(Waker::wake);
            }
        }
        writers.into_iter().for_each(Waker::wake);
        services.stats.notifications.inc_by(sent);
        for (member, reason, message) in self.endings {
            subscriptions.end(member, Some((reason, message)));
        }
        for subscriber in awaiting_checkpoint {
            Checkpoint::default().send(subscriber, at, services);
        }
        behind
    }
}

fn checkpoint_notice(cursor: Cursor, is_stale: bool) -> Notice {
    let fields = [
        ("versionstamp", cursor.versionstamp.into()),
        ("cursor", cursor.to_string().into()),
        ("stale", is_stale.into()),
    ];
    Notice::new(Action::Checkpoint, fields)
}

/// A checkpoint, and what goes just before it.
#[derive(Default)]
pub struct Checkpoint {
    /// SYNC results that have just been brought here, each with its query. They get `READY` if they need it.
    pub arrivals: Vec<(Arc<Subscription>, Arc<Prepared>)>,
    /// Commit feeds that stand here, and are told so because this is a heartbeat.
    pub idle_feeds: Vec<Arc<Subscription>>,
    /// The connection stands still here, however far the node is.
    pub is_stale: bool,
}

impl Checkpoint {
    /// All of the connection's ready subscriptions must stand at `at`.
    pub fn send(self, subscriber: &Subscriber, at: &Moment, services: &Services) {
        if !subscriber.is_greeted() {
            return;
        }
        let last = subscriber.checkpointed.fetch_max(at.versionstamp(), Ordering::Relaxed);
        if last > at.versionstamp() {
            return;
        }
        let mut notices = Vec::new();
        for (member, prepared) in &self.arrivals {
            notices.extend(member.announce(prepared).map(|ready| (Some(&**member), ready)));
        }
        for feed in &self.idle_feeds {
            notices.push((
                Some(&**feed),
                commit_notice(&services.store, &at.view, Vec::new(), true),
            ));
        }
        let cursor = subscriber.marked(Cursor::at(at, &services.store));
        let is_stale = self.is_stale || services.health.is_stale();
        notices.push((None, checkpoint_notice(cursor, is_stale)));
        subscriber.send(notices.iter().map(|(member, notice)| (*member, notice)));
    }
}
