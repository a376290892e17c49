//! Hands a slice's frames to the connections. A connection gets all of its frames of the slice, or
//! none and is parked: so all its subscriptions always stand at the end of the same commit.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use ahash::AHashMap;

use super::engine::Engine;
use super::flow::Kind;
use super::flow::feed::commit_notice;
use super::frame::Notice;
use super::workers::{Job, Verdict};
use super::{Cursor, Moment, Router, Subscriber, Subscription};

#[derive(Default)]
struct Batch<'a> {
    notices: Vec<(Option<&'a Subscription>, &'a Notice)>,
    bytes: usize,
    has_rows: bool,
    must_park: bool,
    is_costly: bool,
}

/// A connection that did not get its frames.
pub struct Behind {
    pub subscriber: Arc<Subscriber>,
    pub is_costly: bool,
}

impl Router {
    /// Ends the members of the flows that cannot go on.
    pub(super) fn end_failed(&self, engine: &mut Engine, jobs: &[Job]) {
        for job in jobs {
            if let Some(Verdict::End(reason, message)) = &job.verdict {
                engine
                    .remove_flow(job.id)
                    .iter()
                    .flat_map(|flow| &flow.members)
                    .for_each(|member| _ = self.end(member, Some((*reason, message))));
            }
        }
    }

    /// `checkpoints` says whether the engine holds all the ready subscriptions of its connections.
    pub(super) fn deliver(&self, engine: &mut Engine, jobs: &[Job], checkpoints: bool) -> Vec<Behind> {
        let (mut batches, checkpoint) =
            (AHashMap::<u64, (&Arc<Subscriber>, Batch)>::with_capacity(jobs.len()), std::cell::OnceCell::new());
        for job in jobs {
            let Some(flow) = engine.flow(job.id).filter(|_| !job.notices.is_empty() || job.verdict.is_some()) else {
                continue;
            };
            for member in &flow.members {
                let subscriber = &member.subscriber;
                let (_, batch) = batches.entry(subscriber.id).or_insert_with(|| (subscriber, Batch::default()));
                match job.verdict {
                    Some(Verdict::Rejoin) => batch.must_park = true,
                    Some(Verdict::Costly) => (batch.must_park, batch.is_costly) = (true, true),
                    Some(Verdict::Starved) => {
                        batch.must_park = true;
                        batch.is_costly |= Arc::ptr_eq(&member.account, &flow.charge.account);
                    }
                    // A feed's whole commits before its end still count; half of a change to a result does not.
                    Some(Verdict::End(..)) if matches!(flow.kind, Kind::Sync(_)) => {}
                    _ => {
                        batch.has_rows |= matches!(flow.kind, Kind::Sync(_));
                        batch.bytes += job.notices.iter().map(|notice| notice.size(subscriber.format)).sum::<usize>();
                        batch.notices.extend(job.notices.iter().map(|notice| (Some(&**member), notice)));
                    }
                }
            }
        }
        let (mut behind, mut sent, mut checkpointed) = (Vec::new(), 0, Vec::new());
        let has_endings = jobs.iter().any(|job| matches!(job.verdict, Some(Verdict::End(..))));
        self.stats.flushes.inc_by(batches.len() as u64);
        for (subscriber, batch) in batches.into_values() {
            if batch.must_park || (batch.bytes > 0 && !subscriber.outlet.has_room(batch.bytes)) {
                behind.push(Behind { subscriber: subscriber.clone(), is_costly: batch.is_costly });
                continue;
            }
            sent += batch.notices.len() as u64;
            let wants_checkpoint = checkpoints && batch.has_rows;
            // A checkpoint speaks for every subscription that has not ended, so it waits for the endings.
            checkpointed.extend((wants_checkpoint && has_endings).then(|| subscriber.clone()));
            let checkpoint = (wants_checkpoint && !has_endings).then(|| {
                subscriber.checkpointed.store(engine.at.versionstamp(), Ordering::Relaxed);
                (None, checkpoint.get_or_init(|| self.checkpoint_notice(&engine.at)))
            });
            subscriber.send(batch.notices.into_iter().chain(checkpoint));
        }
        self.stats.notifications.inc_by(sent);
        if has_endings {
            self.end_failed(engine, jobs);
            checkpointed.iter().for_each(|subscriber| self.send_checkpoint(subscriber, engine, Vec::new(), false));
        }
        behind
    }

    fn checkpoint_notice(&self, at: &Moment) -> Notice {
        Notice::new(
            "CHECKPOINT",
            [
                ("versionstamp", at.versionstamp().into()),
                ("cursor", Cursor::at(at, &self.store).to_string().into()),
                ("stale", self.health.is_stale().into()),
            ],
        )
    }

    /// Sends `READY` for those of `arrivals` that need it, and then a checkpoint. `engine` holds all the
    /// connection's ready subscriptions. On a heartbeat, its commit feeds are told how far they are too.
    pub(super) fn send_checkpoint(
        &self,
        subscriber: &Subscriber,
        engine: &Engine,
        arrivals: Vec<Arc<Subscription>>,
        is_heartbeat: bool,
    ) {
        if !subscriber.is_greeted()
            || subscriber.checkpointed.fetch_max(engine.at.versionstamp(), Ordering::Relaxed) > engine.at.versionstamp()
        {
            return;
        }
        let feeds = if is_heartbeat { subscriber.all() } else { Vec::new() };
        let notice_for = |member: &Arc<Subscription>, is_arrival: bool| match &engine.flow_of(member)?.kind {
            Kind::Sync(_) if is_arrival => member.announce(),
            Kind::Feed(_) if !is_arrival => Some(commit_notice(self, &engine.at.view, Vec::new(), true)),
            _ => None,
        };
        let members = arrivals.iter().map(|member| (member, true)).chain(feeds.iter().map(|member| (member, false)));
        let notices: Vec<_> = members
            .filter_map(|(member, is_arrival)| Some((Some(&**member), notice_for(member, is_arrival)?)))
            .chain([(None, self.checkpoint_notice(&engine.at))])
            .collect();
        subscriber.send(notices.iter().map(|(member, notice)| (*member, notice)));
    }
}
