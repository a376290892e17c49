//! Writes a copy's rows to the store on a thread of its own, while the follower's thread reads the next ones.

use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use crate::error::{Error, Result};
use crate::store::{Key, Store};

pub type Batch = Vec<(Key, Option<Vec<u8>>)>;

pub struct CopyWriter {
    /// Both are `None` once it has finished.
    batches: Option<SyncSender<Batch>>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl CopyWriter {
    pub fn start(store: Arc<Store>) -> Result<Self> {
        // No batch waits between the two threads, so a copy holds two at most.
        let (batches, received) = sync_channel::<Batch>(0);
        let thread = std::thread::Builder::new()
            .name("copy".into())
            .spawn(move || received.iter().try_for_each(|batch| store.load(batch)))
            .map_err(Error::storage)?;
        Ok(Self {
            batches: Some(batches),
            thread: Some(thread),
        })
    }

    /// Blocks until the batch before it has been written.
    pub fn load(&mut self, batch: Batch) -> Result<()> {
        match self.batches.as_ref().map(|batches| batches.send(batch)) {
            Some(Ok(())) => Ok(()),
            // The thread ends early only with an error.
            _ => self.finish().and(Err(stopped())),
        }
    }

    /// Blocks until every batch has been written.
    pub fn finish(&mut self) -> Result<()> {
        self.batches = None;
        let thread = self.thread.take().ok_or_else(stopped)?;
        thread.join().map_err(|_| stopped())?
    }
}

/// A copy that is given up is deleted, and nothing of it may be written after that.
impl Drop for CopyWriter {
    fn drop(&mut self) {
        _ = self.finish();
    }
}

fn stopped() -> Error {
    Error::storage("The thread that writes a copy has stopped")
}
