//! Threads that poll futures which are allowed to block: requests parse, evaluate and read RocksDB here,
//! and never on a tokio worker.
//!
//! A short task is cheaper than waking a thread for it, so a thread that is awake takes the queue in
//! turn. Another joins when the queue is long, or has stood still: slow tasks hold up nobody for long.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_task::{Runnable, Task};
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The stack of every thread that evaluates. It is address space, and takes memory only when used.
pub const STACK: usize = 64 << 20;

const MOST_THREADS: usize = 128;
/// How long a task waits before it is given a thread of its own.
const PATIENCE: Duration = Duration::from_millis(2);
/// How many waiting tasks each running thread is trusted with, while cores are free.
const BACKLOG: usize = 32;
/// How many places in the queue each core has for tasks that come in crowds.
const CROWD: usize = 8;

#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    work: Condvar,
    /// Wakes the watching thread.
    queued: Condvar,
    crowd: Arc<Semaphore>,
    cores: usize,
    runtime: tokio::runtime::Handle,
}

#[derive(Default)]
struct State {
    /// Bounded by the tasks in flight, which each connection bounds.
    queue: VecDeque<(Runnable, Instant)>,
    /// Threads that are running, or have been told to.
    awake: usize,
    threads: usize,
    watching: bool,
    stopped: bool,
}

impl Pool {
    /// Tasks can use the timers and sockets of the runtime that this is called in.
    pub fn start() -> std::io::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let shared = Arc::new(Shared {
            state: Mutex::default(),
            work: Condvar::new(),
            queued: Condvar::new(),
            crowd: Semaphore::new(CROWD * cores).into(),
            cores,
            runtime: tokio::runtime::Handle::current(),
        });
        let own = shared.clone();
        std::thread::Builder::new().name("pool-watch".into()).spawn(move || own.watch())?;
        Ok(Self(shared))
    }

    /// Dropping the task cancels it; `detach` lets it run on. A panic surfaces where it is awaited.
    pub fn spawn<T: Send + 'static>(&self, future: impl Future<Output = T> + Send + 'static) -> Task<T> {
        let shared = self.0.clone();
        let (runnable, task) =
            async_task::Builder::new().propagate_panic(true).spawn(|()| future, move |runnable| shared.push(runnable));
        runnable.schedule();
        task
    }

    /// Waits for a place in the queue for a task that may come with thousands like it, so that other tasks
    /// wait behind only a few of those. The task drops this as soon as it runs.
    pub async fn place_in_crowd(&self) -> Option<OwnedSemaphorePermit> {
        self.0.crowd.clone().acquire_owned().await.ok()
    }

    /// Lets the threads end once the queue is empty.
    pub fn stop(&self) {
        self.0.state.lock().stopped = true;
        self.0.work.notify_all();
        self.0.queued.notify_all();
    }
}

impl Shared {
    fn push(self: &Arc<Self>, runnable: Runnable) {
        let mut state = self.state.lock();
        state.queue.push_back((runnable, Instant::now()));
        if state.awake == 0 || (state.awake < self.cores && state.queue.len() > state.awake * BACKLOG) {
            self.wake(&mut state);
        }
        if !state.watching {
            state.watching = true;
            self.queued.notify_one();
        }
    }

    fn wake(self: &Arc<Self>, state: &mut State) {
        if self.work.notify_one() {
            state.awake += 1;
        } else if state.threads < MOST_THREADS {
            let own = self.clone();
            if std::thread::Builder::new().name("pool".into()).stack_size(STACK).spawn(move || own.serve()).is_ok() {
                (state.threads, state.awake) = (state.threads + 1, state.awake + 1);
            }
        }
    }

    fn serve(&self) {
        let _runtime = self.runtime.enter();
        let mut state = self.state.lock();
        loop {
            while let Some((runnable, _)) = state.queue.pop_front() {
                MutexGuard::unlocked(&mut state, || runnable.run());
            }
            state.awake = state.awake.saturating_sub(1);
            if state.stopped {
                state.threads -= 1;
                return;
            }
            self.work.wait(&mut state);
        }
    }

    fn watch(self: &Arc<Self>) {
        let mut state = self.state.lock();
        while !state.stopped {
            if !state.watching {
                self.queued.wait(&mut state);
            }
            self.queued.wait_for(&mut state, PATIENCE);
            state.watching = state.awake > 0;
            if state.queue.front().is_some_and(|(_, since)| since.elapsed() >= PATIENCE) {
                self.wake(&mut state);
            }
        }
    }
}
