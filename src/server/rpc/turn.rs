//! Lets each user run only a few statements at once, and none while their replies are unread. So slow
//! queries cannot take all of the pool's threads, and pipelined ones cannot pile up results. A statement also needs
//! one of the threads that all users share.

use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures_util::future::poll_immediate;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::budget::{Crowds, Places, UserKind, Work};
use crate::error::Result;
use crate::router::Outlet;
use crate::server::unsent::Reservation;

/// Work that took less than this has built nothing large, so it may wait for the disk without a slot.
const QUICK: Duration = Duration::from_millis(2);

/// A semaphore with a permit for each statement that may run at once.
///
/// A record user has one of these for all connections; a guest or a system user has one for each.
pub struct Slots(Arc<Semaphore>);

impl Default for Slots {
    fn default() -> Self {
        static SLOTS: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from).clamp(4, 32));
        Self(Semaphore::new(*SLOTS).into())
    }
}

/// One request's claim on a slot, and on room for its reply.
pub struct Turn {
    slots: Arc<Slots>,
    crowds: Arc<Crowds>,
    kind: UserKind,
    outlet: Option<Arc<dyn Outlet>>,
    slot: Option<(OwnedSemaphorePermit, Places)>,
    /// For its results, until they are encoded.
    pub results: Reservation,
}

impl Turn {
    pub fn new(
        slots: Arc<Slots>,
        crowds: Arc<Crowds>,
        kind: UserKind,
        outlet: Option<Arc<dyn Outlet>>,
        results: Reservation,
    ) -> Self {
        Self {
            slots,
            crowds,
            kind,
            outlet,
            slot: None,
            results,
        }
    }

    pub fn leave(&mut self) {
        self.slot = None;
    }

    /// Leaves its slot, and waits for room for results of this size.
    pub async fn wait_for_room(&mut self, bytes: usize) {
        self.slot = None;
        self.results.wait_for(bytes).await;
    }

    /// For work that is small whoever asks, and that a system user may ask for before signing in.
    pub fn skip_crowds(&mut self) {
        self.kind = UserKind::System;
    }

    /// The first [`Self::take`] of a request. It is refused if other users' slow statements have every thread.
    pub async fn begin(&mut self) -> Result<()> {
        self.take_for(Work::New).await
    }

    /// Waits for a slot, unless it has one, and until the connection's outbox has room.
    pub async fn take(&mut self) {
        // Ongoing work is never refused.
        _ = self.take_for(Work::Ongoing).await;
    }

    async fn take_for(&mut self, work: Work) -> Result<()> {
        while self.slot.is_none() {
            let own = self.slots.0.clone().acquire_owned().await.ok();
            let places = self.crowds.thread_for_statement(self.kind, work).await?;
            self.slot = own.map(|own| (own, places));
            if let Some(outlet) = self.outlet.as_ref().filter(|outlet| !outlet.has_room(0)) {
                // The user's other connections must not wait for this one's reader.
                self.slot = None;
                if !outlet.drained().await {
                    self.outlet = None;
                }
            }
        }
        Ok(())
    }

    /// Runs `work` in the slot that was taken, and gives that up if `work` soon has to wait.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let started = Instant::now();
        if let Some(done) = poll_immediate(&mut work).await {
            return done;
        }
        if started.elapsed() < QUICK {
            self.slot = None;
        }
        work.await
    }
}
