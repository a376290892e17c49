//! RocksDB: records, indexes, the event keyspace, reads as of a commit, and retention.
//!
//! [`Store::append`] writes a commit's rows, events and history in one batch, without waiting for the
//! disk. One thread then syncs whatever has been appended and moves the *watermark* to it. Writers
//! build on the [`Store::tip`]; everybody else reads the [`Store::durable`] view. `layout` has the keys.

mod append;
pub mod backup;
mod catalogs;
mod clock_file;
mod commit;
mod conflict;
mod disk;
mod folder;
pub mod layout;
mod merge;
mod open;
mod replica;
mod retention;
mod sync;
mod tail;
mod transaction;
mod view;
mod watermark_file;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

pub use commit::{Changes, Commit, CommitHeader, Event, RowVersion, Write};
pub use conflict::Reads;
use disk::Disk;
pub use layout::{Key, KeyRange};
pub use merge::Entries;
use parking_lot::{Condvar, Mutex};
pub use replica::FolderOwner;
pub use tail::AppliedCommit;
use tokio::sync::{oneshot, watch};
pub use transaction::{FinishedTransaction, Transaction};
pub use view::{Rows, View};

use crate::error::{Cause, Error, Result};

/// A commit's place in the order. They count up from 1 with no gaps.
pub type Versionstamp = u64;

#[derive(Clone, Debug)]
pub struct Options {
    pub path: PathBuf,
    pub sync: bool,
    pub retention: Duration,
    pub max_size: u64,
    /// Keep no events until [`Store::capture`] is first called.
    pub on_demand: bool,
    /// For RocksDB's cache and write buffers together.
    pub memory: usize,
}

pub struct Store {
    disk: Arc<Disk>,
    options: Options,
    epoch: AtomicU64,
    capturing: AtomicBool,
    /// Held across each write, so that commits reach RocksDB in order.
    writing: Mutex<()>,
    state: Mutex<State>,
    /// Wakes the syncing thread.
    appended: Condvar,
    /// Wakes the trimming thread and the clock's.
    closing: Condvar,
    /// The watermark, or why it will never move again.
    watermark: watch::Sender<Result<Versionstamp>>,
    listener: OnceLock<Box<dyn Fn() + Send + Sync>>,
    /// Nothing after this is trimmed: the tail has yet to read it.
    retain_after: AtomicU64,
    /// The bytes loaded into each space since the last followed commit.
    loaded: Mutex<ahash::AHashMap<crate::catalog::Space, u64>>,
    large: tail::LargeCommits,
    threads: Mutex<Vec<JoinHandle<()>>>,
    pub sync_seconds: crate::metrics::Histogram,
    watermark_file: watermark_file::WatermarkFile,
    clock_file: clock_file::ClockFile,
    _lock: std::fs::File,
}

struct State {
    tip: View,
    durable: View,
    /// The latest commits, up to the tip.
    ring: VecDeque<AppliedCommit>,
    ring_weight: usize,
    closed: bool,
    /// The syncing thread is not woken for fewer unsynced commits than this.
    wanted: u64,
    /// Those who wait for an appended commit. Each is woken once, when its sender is dropped.
    waiters: Vec<(Versionstamp, oneshot::Sender<()>)>,
}

impl Store {
    pub fn open(options: Options) -> Result<Arc<Self>> {
        let (lock, disk) = open::checked(&options)?;
        let epoch = disk.begin_run(options.sync)?;
        let head = View::of_head(&disk)?;
        let clock_file = clock_file::ClockFile::open(&options.path, head.header().timestamp())?;
        let store = Arc::new(Self {
            epoch: epoch.into(),
            capturing: (!options.on_demand || disk.metadata(layout::CAPTURING)?.is_some()).into(),
            writing: Mutex::new(()),
            watermark: watch::Sender::new(Ok(head.versionstamp())),
            state: Mutex::new(State {
                tip: head.clone(),
                durable: head,
                ring: VecDeque::new(),
                ring_weight: 0,
                closed: false,
                wanted: 1,
                waiters: Vec::new(),
            }),
            appended: Condvar::new(),
            closing: Condvar::new(),
            listener: OnceLock::new(),
            retain_after: u64::MAX.into(),
            loaded: Mutex::default(),
            large: tail::LargeCommits::default(),
            threads: Mutex::default(),
            sync_seconds: crate::metrics::seconds(),
            watermark_file: watermark_file::WatermarkFile::open(&options.path)?,
            clock_file,
            _lock: lock,
            disk,
            options,
        });
        let jobs = [
            ("sync", Self::keep_syncing as fn(&Self)),
            ("trim", Self::keep_trimming),
            ("clock", Self::keep_recording_time),
        ];
        for (name, job) in jobs {
            let own = store.clone();
            let thread = std::thread::Builder::new()
                .name(name.into())
                .stack_size(crate::pool::STACK)
                .spawn(move || job(&own));
            store.threads.lock().push(thread.map_err(Error::storage)?);
        }
        Ok(store)
    }

    /// Syncs what has been appended, refuses more, and stops the store's threads.
    pub fn close(&self) -> Result<()> {
        {
            let _writing = self.writing.lock();
            self.state.lock().closed = true;
        }
        self.appended.notify_all();
        self.closing.notify_all();
        for thread in self.threads.lock().drain(..) {
            _ = thread.join();
        }
        self.health()?;
        self.disk.end_run()?;
        self.watermark_file.record(self.durable().versionstamp());
        Ok(())
    }

    /// Closes it for a process that is about to end. RocksDB is left open and at rest: a thread that still holds
    /// the store would otherwise close it while the exit destroys RocksDB's globals, and abort.
    pub fn close_for_exit(self: Arc<Self>) -> Result<()> {
        let closed = self.close();
        self.disk.db.cancel_all_background_work(true);
        std::mem::forget(self);
        closed
    }

    /// The state after the last appended commit, which a crash may yet take back.
    pub fn tip(&self) -> View {
        self.state.lock().tip.clone()
    }

    /// The state at the watermark.
    pub fn durable(&self) -> View {
        self.state.lock().durable.clone()
    }

    /// Waits until the watermark is at or past `versionstamp`. If the disk fails first, some of what
    /// was appended may have reached it all the same.
    pub async fn wait_durable(&self, versionstamp: Versionstamp) -> Result<()> {
        if self
            .watermark
            .borrow()
            .as_ref()
            .is_ok_and(|watermark| *watermark >= versionstamp)
        {
            return Ok(());
        }
        if let Some(synced) = self.add_waiter(versionstamp) {
            _ = synced.await;
        }
        let mut watermark = self.watermark.subscribe();
        let settled = watermark
            .wait_for(|watermark| !matches!(watermark, Ok(at) if *at < versionstamp))
            .await
            .map(|settled| settled.clone());
        match settled {
            Ok(Err(error)) if self.durable().versionstamp() < versionstamp => Err(Error::new(
                Cause::OutcomeUnknown,
                format_args!("This did not become durable, and may or may not be there after a restart. {error}"),
            )),
            _ => Ok(()),
        }
    }

    /// Whether that commit has been appended, and so will be durable with one of the next two syncs, but is not yet.
    pub fn is_unsynced(&self, versionstamp: Versionstamp) -> bool {
        self.state.lock().is_unsynced(versionstamp)
    }

    /// The watermark would wake a writer for every sync, also for the one before its own.
    fn add_waiter(&self, versionstamp: Versionstamp) -> Option<oneshot::Receiver<()>> {
        let mut state = self.state.lock();
        let (sender, synced) = (state.is_unsynced(versionstamp) && self.health().is_ok()).then(oneshot::channel)?;
        state.waiters.push((versionstamp, sender));
        Some(synced)
    }

    /// An error once the disk has failed. Reads go on, at the last watermark.
    pub fn health(&self) -> Result<()> {
        self.watermark.borrow().clone().map(drop)
    }

    fn fail(&self, error: &Error) -> Error {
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

    /// Calls `listener` whenever the watermark moves. There is one listener.
    pub fn on_advance(&self, listener: impl Fn() + Send + Sync + 'static) {
        _ = self.listener.set(Box::new(listener));
    }

    /// Names this history. A restore, or a crash with `sync = false`, starts another.
    pub fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Relaxed)
    }

    /// Keeps events from now on. Gives the versionstamp after which they are complete, which may not be durable yet.
    pub fn capture(&self) -> Result<Versionstamp> {
        if !self.capturing.load(Ordering::Acquire) {
            let _writing = self.writing.lock();
            self.disk.set_metadata(layout::CAPTURING, Some(&[]))?;
            self.capturing.store(true, Ordering::Release);
        }
        Ok(self.floor())
    }

    /// A small value that belongs to this folder alone, outside every commit.
    pub fn metadata(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.disk.metadata(name)
    }

    pub fn set_metadata(&self, name: &str, value: Option<&[u8]>) -> Result<()> {
        self.health()?;
        self.disk.set_metadata(name, value).map_err(|error| self.fail(&error))
    }
}
