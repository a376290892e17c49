//! Lets each user run only a few statements at once, and none while their replies are unread. So slow
//! queries cannot take all of the pool's threads, and pipelined ones cannot pile up results.

use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures_util::future::poll_immediate;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::router::Outlet;
use crate::server::unsent::Reservation;

/// Work that took less than this has built nothing large, so it may wait for the disk without a seat.
const QUICK: Duration = Duration::from_millis(2);

/// A record user has one of these for all connections; a guest or a system user has one for each.
pub struct Seats(Arc<Semaphore>);

impl Default for Seats {
    fn default() -> Self {
        static SEATS: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from).clamp(4, 32));
        Self(Semaphore::new(*SEATS).into())
    }
}

/// One request's claim on a seat, and on room for its reply.
pub struct Turn {
    seats: Arc<Seats>,
    outlet: Option<Arc<dyn Outlet>>,
    seat: Option<OwnedSemaphorePermit>,
    /// For its results, until they are encoded.
    pub results: Reservation,
}

impl Turn {
    pub fn new(seats: Arc<Seats>, outlet: Option<Arc<dyn Outlet>>, results: Reservation) -> Self {
        Self {
            seats,
            outlet,
            seat: None,
            results,
        }
    }

    /// Leaves its seat, and waits for room for results of this size.
    pub async fn wait_for_room(&mut self, bytes: usize) {
        self.seat = None;
        self.results.wait_for(bytes).await;
    }

    pub async fn take(&mut self) {
        while self.seat.is_none() {
            self.seat = self.seats.0.clone().acquire_owned().await.ok();
            if let Some(outlet) = self.outlet.as_ref().filter(|outlet| !outlet.has_room(0)) {
                // The user's other connections must not wait for this one's reader.
                self.seat = None;
                if !outlet.drained().await {
                    self.outlet = None;
                }
            }
        }
    }

    /// Runs `work` in the seat that was taken, and gives that up if `work` soon has to wait.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let (mut work, started) = (pin!(work), Instant::now());
        if let Some(done) = poll_immediate(&mut work).await {
            return done;
        }
        if started.elapsed() < QUICK {
            self.seat = None;
        }
        work.await
    }
}
