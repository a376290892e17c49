//! The newest end of the store: the tip, the watermark, the ring of commits that leads up to them, and the
//! threads and writers that wait for one of them to move. It does no I/O.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::{oneshot, watch};

use super::layout::Versionstamp;
use super::ring::{AppliedCommit, Ring, RingSize};
use super::view::View;
use crate::error::{Cause, Error, Result};

pub struct Head {
    state: Mutex<State>,
    /// Wakes the syncing thread.
    appended: Condvar,
    /// Wakes the threads that sleep between their rounds.
    closing: Condvar,
    /// The watermark, or why it will never move again.
    watermark: watch::Sender<Result<Versionstamp>>,
    listener: OnceLock<Box<dyn Fn() + Send + Sync>>,
    /// The router has yet to read the commits after this one, so they are not trimmed.
    retain_after: AtomicU64,
}

struct State {
    tip: View,
    durable: View,
    ring: Ring,
    is_closed: bool,
    /// The syncing thread is not woken for fewer unsynced commits than this.
    min_group: u64,
    /// The writers that wait for their commit to be durable. Each is woken once, when its sender is dropped.
    waiters: Vec<(Versionstamp, oneshot::Sender<()>)>,
}

/// The commits that one sync makes durable.
pub struct Group {
    /// The state after the last of them.
    pub last: View,
    pub size: u64,
}

impl State {
    fn is_unsynced(&self, versionstamp: Versionstamp) -> bool {
        self.durable.versionstamp() < versionstamp && versionstamp <= self.tip.versionstamp()
    }

    fn unsynced(&self) -> u64 {
        self.tip.versionstamp() - self.durable.versionstamp()
    }

    fn is_group_short(&mut self) -> bool {
        self.unsynced() < self.min_group && !self.is_closed
    }
}

impl Head {
    pub fn new(view: View, memory: usize) -> Self {
        Self {
            watermark: watch::Sender::new(Ok(view.versionstamp())),
            state: Mutex::new(State {
                ring: Ring::new(view.versionstamp(), memory),
                tip: view.clone(),
                durable: view,
                is_closed: false,
                min_group: 1,
                waiters: Vec::new(),
            }),
            appended: Condvar::new(),
            closing: Condvar::new(),
            listener: OnceLock::new(),
            retain_after: u64::MAX.into(),
        }
    }

    pub fn tip(&self) -> View {
        self.state.lock().tip.clone()
    }

    /// The tip, for a writer to build the next commit on. It is an error if no more may be written.
    pub fn tip_for_append(&self) -> Result<View> {
        self.health()?;
        let state = self.state.lock();
        if state.is_closed {
            let message = "The server is shutting down. Nothing was written: try again";
            return Err(Error::new(Cause::Unavailable, message));
        }
        Ok(state.tip.clone())
    }

    pub fn durable(&self) -> View {
        self.state.lock().durable.clone()
    }

    /// The guard locks the whole head, so drop it before the next call.
    pub fn ring(&self) -> MappedMutexGuard<'_, Ring> {
        MutexGuard::map(self.state.lock(), |state| &mut state.ring)
    }

    /// Makes this commit the tip. Gives back what falls out of the ring, to be freed outside the locks.
    pub fn push(&self, applied: AppliedCommit) -> Vec<AppliedCommit> {
        let mut state = self.state.lock();
        state.tip = applied.view.clone();
        state.ring.push(applied);
        if state.unsynced() >= state.min_group {
            self.appended.notify_one();
        }
        state.ring.shrink(RingSize::Full)
    }

    /// Blocks until a commit is unsynced, and gives the tip. `None` once the store is closed and all is synced.
    pub fn wait_for_commit(&self) -> Option<View> {
        let mut state = self.state.lock();
        self.appended.wait_while(&mut state, State::is_group_short);
        if state.unsynced() == 0 {
            return None;
        }
        Some(state.tip.clone())
    }

    /// Blocks until `size` commits are unsynced, or for `max_wait`. The group is all that is unsynced by then.
    pub fn wait_for_group(&self, size: u64, max_wait: Duration) -> Group {
        let mut state = self.state.lock();
        state.min_group = size;
        self.appended
            .wait_while_for(&mut state, State::is_group_short, max_wait);
        state.min_group = 1;
        Group {
            last: state.tip.clone(),
            size: state.unsynced(),
        }
    }

    /// Moves the watermark to `synced`, and wakes those who waited for that. Gives back the view that it replaces.
    pub fn advance_watermark(&self, synced: View) -> View {
        let versionstamp = synced.versionstamp();
        let previous = std::mem::replace(&mut self.state.lock().durable, synced);
        self.watermark.send_modify(|watermark| {
            if let Ok(watermark) = watermark {
                *watermark = versionstamp;
            }
        });

        let mut state = self.state.lock();
        let released: Vec<_> = state.waiters.extract_if(.., |(at, _)| *at <= versionstamp).collect();
        drop(state);
        drop(released);

        // After the writers, whose next commits make the next group.
        if let Some(listener) = self.listener.get() {
            listener();
        }
        previous
    }

    pub async fn wait_durable(&self, versionstamp: Versionstamp) -> Result<()> {
        let is_durable = matches!(*self.watermark.borrow(), Ok(watermark) if watermark >= versionstamp);
        if is_durable {
            return Ok(());
        }
        if let Some(synced) = self.add_waiter(versionstamp) {
            _ = synced.await;
        }
        let mut watermark = self.watermark.subscribe();
        _ = watermark
            .wait_for(|watermark| !matches!(watermark, Ok(at) if *at < versionstamp))
            .await;
        match self.health() {
            Err(error) if self.durable().versionstamp() < versionstamp => Err(Error::new(
                Cause::OutcomeUnknown,
                format_args!("This did not become durable, and may or may not be there after a restart. {error}"),
            )),
            _ => Ok(()),
        }
    }

    /// Watching the watermark would wake a writer for every sync, also for the one before its own.
    fn add_waiter(&self, versionstamp: Versionstamp) -> Option<oneshot::Receiver<()>> {
        let mut state = self.state.lock();
        if !state.is_unsynced(versionstamp) || self.health().is_err() {
            return None;
        }
        let (sender, synced) = oneshot::channel();
        state.waiters.push((versionstamp, sender));
        Some(synced)
    }

    pub fn is_unsynced(&self, versionstamp: Versionstamp) -> bool {
        self.state.lock().is_unsynced(versionstamp)
    }

    pub fn health(&self) -> Result<()> {
        self.watermark.borrow().clone().map(drop)
    }

    /// Stops the watermark for good, because the disk has failed. Gives the error that every writer gets from now on.
    pub fn fail(&self, error: impl Into<Error>) -> Error {
        let error = error.into();
        tracing::error!(%error, "the disk failed: writes are refused until a restart");
        let error = Error::new(
            Cause::Storage,
            format_args!(
                "Writes are refused because the disk failed ({error}). Free space or repair it, then restart lqrouter"
            ),
        );
        self.watermark.send_modify(|watermark| *watermark = Err(error.clone()));
        self.state.lock().waiters.clear();
        error
    }

    pub fn set_listener(&self, listener: Box<dyn Fn() + Send + Sync>) {
        _ = self.listener.set(listener);
    }

    pub fn retain_after(&self, versionstamp: Versionstamp) {
        self.retain_after.store(versionstamp, Ordering::Relaxed);
    }

    pub fn retained_after(&self) -> Versionstamp {
        self.retain_after.load(Ordering::Relaxed)
    }

    /// Refuses further commits, and wakes the background threads so that they end.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.appended.notify_all();
        self.closing.notify_all();
    }

    /// Blocks until the store is closed, or for `timeout`. Says whether it is closed.
    pub fn wait_for_close(&self, timeout: Duration) -> bool {
        let mut state = self.state.lock();
        self.closing
            .wait_while_for(&mut state, |state| !state.is_closed, timeout);
        state.is_closed
    }
}
