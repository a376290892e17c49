//! Opens and closes a store. Before it is opened, its folder is checked for damage, which changes nothing.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::clock_file::ClockFile;
use super::disk::{Access, Disk};
use super::folder::{self, Creation};
use super::handle::Store;
use super::head::Head;
use super::layout::{self, Versionstamp};
use super::options::Options;
use super::retention;
use super::sync::Syncer;
use super::view::View;
use super::watermark_file::WatermarkFile;
use crate::error::{Error, Result};

impl Store {
    pub fn open(options: Options) -> Result<Arc<Self>> {
        let (lock, disk) = open_disk(&options.path, options.memory)?;
        let disk = Arc::new(disk);
        let epoch = disk.begin_run(options.sync)?;
        let view = View::of_head(&disk)?;
        let clock_file = ClockFile::open(&options.path, view.header().timestamp())?;
        if !options.on_demand || disk.metadata(layout::CAPTURING)?.is_some() {
            disk.start_capturing();
        }
        let store = Arc::new(Self {
            head: Head::new(view, options.memory),
            epoch: epoch.into(),
            writing: Mutex::new(()),
            loaded: Mutex::default(),
            large_commits: Mutex::default(),
            threads: Mutex::default(),
            sync_seconds: crate::metrics::seconds(),
            watermark_file: WatermarkFile::open(&options.path)?,
            clock_file,
            _lock: lock,
            disk,
            options,
        });
        store.spawn("sync", |store| {
            let syncer = Syncer {
                disk: &store.disk,
                head: &store.head,
                fsync: store.options.sync,
                watermark_file: &store.watermark_file,
                seconds: &store.sync_seconds,
            };
            syncer.run();
        })?;
        store.spawn("trim", |store| retention::run(&store.disk, &store.head, &store.options))?;
        store.spawn("clock", |store| store.clock_file.keep_recording(&store.head))?;
        Ok(store)
    }

    fn spawn(self: &Arc<Self>, name: &str, job: fn(&Self)) -> Result<()> {
        let store = self.clone();
        let thread = std::thread::Builder::new()
            .name(name.into())
            .stack_size(crate::pool::STACK)
            .spawn(move || job(&store))
            .map_err(Error::storage)?;
        self.threads.lock().push(thread);
        Ok(())
    }

    /// Syncs what has been appended, refuses more, and stops the store's threads.
    pub fn close(&self) -> Result<()> {
        let writing = self.writing.lock();
        self.head.close();
        drop(writing);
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
}

/// Gives the folder's lock too.
fn open_disk(path: &Path, memory: usize) -> Result<(File, Disk)> {
    let (lock, is_new) = folder::claim(path)?;
    let open = |access| Disk::open(path, memory, access).map_err(|error| folder::unusable(path, error));
    if is_new {
        let disk = folder::make(path, Creation::Empty, || open(Access::Create))?;
        return Ok((lock, disk));
    }
    // A folder that belongs to another user is not a damaged one.
    if let Err(error) = path.join(folder::DATABASE).read_dir()
        && error.kind() == ErrorKind::PermissionDenied
    {
        return Err(folder::unusable(path, error));
    }
    let last = last_readable_commit(path, memory).map_err(|error| folder::damaged(path, error))?;
    let durable = WatermarkFile::read(path);
    if last < durable {
        let why = format_args!(
            "it had commits up to {durable}, and those after {last} cannot be read (to start without them, delete its {} file)",
            folder::WATERMARK_FILE
        );
        return Err(folder::damaged(path, why));
    }
    Ok((lock, open(Access::Write)?))
}

/// It is an error if a file is missing, or the definitions cannot be read.
fn last_readable_commit(path: &Path, memory: usize) -> Result<Versionstamp> {
    let disk = Arc::new(Disk::open(path, memory, Access::Read)?);
    for file in disk.db.live_files()? {
        let name = file.name.trim_start_matches('/');
        let found = path.join(folder::DATABASE).join(name).metadata();
        if !found.is_ok_and(|found| found.len() == file.size as u64) {
            return Err(Error::storage(format_args!("{name} is missing, or not of its size")));
        }
    }
    Ok(View::of_head(&disk)?.versionstamp())
}
