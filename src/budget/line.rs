//! A fair queue for a fixed number of places, which turns work away only when it has all but stopped.
//!
//! Thousands of quick requests make a long line that moves fast, and all of them are served. A few slow ones make a
//! line that stands still, and those behind them are better off being told so.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

#[derive(Debug)]
pub struct Line {
    places: Arc<Semaphore>,
    size: usize,
    /// How many have got a place after waiting for it.
    served: AtomicUsize,
}

impl Line {
    pub fn new(size: usize) -> Self {
        Self {
            places: Semaphore::new(size).into(),
            size,
            served: AtomicUsize::new(0),
        }
    }

    /// Waits for a place. `None` once `patience` has passed with fewer served than there are places.
    pub async fn enter(&self, patience: Duration) -> Option<OwnedSemaphorePermit> {
        if let Ok(place) = self.places.clone().try_acquire_owned() {
            return Some(place);
        }
        let mut waiting = pin!(self.places.clone().acquire_owned());
        loop {
            let served_before = self.served.load(Ordering::Relaxed);
            if let Ok(place) = tokio::time::timeout(patience, &mut waiting).await {
                self.served.fetch_add(1, Ordering::Relaxed);
                return place.ok();
            }
            if self.served.load(Ordering::Relaxed) - served_before < self.size {
                return None;
            }
        }
    }
}
