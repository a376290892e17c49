//! Group commit: one sync makes everything appended so far durable, and moves the watermark to it.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::append::Fill;
use super::{State, Store, Versionstamp};
use crate::failpoint;

/// A sync costs far more than a commit. So under load it waits for a group as large as the last, up
/// to this many commits, and for no longer than `MAX_WAIT`. A lone writer never waits.
const FULL_GROUP: u64 = 16;
const MAX_WAIT: Duration = Duration::from_millis(1);
/// No writer waits for a followed commit, so a rush of those gathers for longer.
const RUSH: (u64, Duration) = (128, Duration::from_millis(4));
/// A tail that is within this many commits of the tip finds them all in a lean ring.
const CLOSE: u64 = 192;

impl State {
    pub(super) fn is_unsynced(&self, versionstamp: Versionstamp) -> bool {
        self.durable.versionstamp() < versionstamp && versionstamp <= self.tip.versionstamp()
    }

    pub(super) fn unsynced(&self) -> u64 {
        self.tip.versionstamp() - self.durable.versionstamp()
    }
}

impl Store {
    pub(super) fn keep_syncing(&self) {
        let mut last_group = 0;
        loop {
            let tip = {
                let mut state = self.state.lock();
                let is_short = |state: &mut State| state.unsynced() < state.wanted && !state.closed;
                self.appended.wait_while(&mut state, is_short);
                if state.unsynced() == 0 {
                    return;
                }
                let is_rush = last_group >= FULL_GROUP && state.tip.header().from_source;
                let (wanted, wait) = if is_rush {
                    RUSH
                } else {
                    (FULL_GROUP.min(last_group), MAX_WAIT)
                };
                state.wanted = wanted;
                self.appended.wait_while_for(&mut state, is_short, wait);
                (state.wanted, last_group) = (1, state.unsynced());
                state.tip.clone()
            };
            failpoint::reach("sync");
            let started = Instant::now();
            if let Err(error) = self.disk.db.flush_wal(self.options.sync) {
                self.fail(&error.into());
                return;
            }
            self.sync_seconds.observe(started.elapsed().as_secs_f64());
            let versionstamp = tip.versionstamp();
            failpoint::reach("publish");
            let previous = std::mem::replace(&mut self.state.lock().durable, tip);
            self.watermark
                .send_modify(|watermark| _ = watermark.as_mut().map(|watermark| *watermark = versionstamp));
            let released: Vec<_> = self
                .state
                .lock()
                .waiters
                .extract_if(.., |(at, _)| *at <= versionstamp)
                .collect();
            drop(released);
            // After the writers, whose next commits make the next group.
            self.listener.get().inspect(|listener| listener());
            if self.options.sync {
                self.watermark_file.record(versionstamp);
            }
            // Freeing old commits here spares the writer, which is what bounds a backlog's speed.
            let is_tail_close = self
                .tip()
                .versionstamp()
                .saturating_sub(self.retain_after.load(Ordering::Relaxed))
                <= CLOSE;
            // With no history kept, the ring is all that can clear a transaction of a conflict.
            let has_history = self.capturing.load(Ordering::Relaxed);
            let fill = if last_group >= FULL_GROUP / 2 && is_tail_close && has_history {
                Fill::Lean
            } else {
                Fill::WithRoom
            };
            let evicted = self.evict(&mut self.state.lock(), fill);
            drop((previous, evicted));
        }
    }
}
