//! Threads that poll futures which are allowed to block: requests parse, evaluate and read RocksDB here,
//! and never on a tokio worker.
//!
//! A short task is cheaper than waking a thread for it, so a thread that is awake takes the queue in
//! turn. Another joins when the queue is long, or has stood still: slow tasks hold up nobody for long.
//!
//! One sync resumes a group of tasks, each with only its reply left to write. They go first, and their
//! sockets are woken together: a socket's thread that is woken for each one takes the core from the rest.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use async_task::{Runnable, Task};
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The stack of every thread that evaluates. It is address space, and takes memory only when used.
pub const STACK: usize = 64 << 20;

const MOST_THREADS: usize = 128;
/// The rest are kept for system users, sign-ins and metrics.
pub const MOST_FOR_USERS: usize = 96;
/// How long a task waits before it is given a thread of its own.
const LONGEST_WAIT: Duration = Duration::from_millis(2);
/// A thread that has had nothing to do for this long ends.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);
/// How many waiting tasks each running thread is trusted with, while cores are free.
const BACKLOG: usize = 32;
/// How many places in the queue each core has for tasks that come in bursts.
const BURST: usize = 8;
/// How many wakers are held back at most.
const MOST_HELD: usize = 32;

#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    /// Wakes the watching thread.
    queued: Condvar,
    /// See [`Pool::burst_permit`].
    burst: Arc<Semaphore>,
    cores: usize,
    runtime: tokio::runtime::Handle,
}

#[derive(Default)]
struct State {
    queue: Queue<Runnable>,
    /// See [`Pool::wake_soon`].
    held: Vec<Waker>,
    /// Threads that are running, or have been told to.
    awake: usize,
    threads: usize,
    /// The last to fall asleep is woken first, since its memory is warm.
    asleep: Vec<Arc<Condvar>>,
    watching: bool,
    stopped: bool,
}

impl State {
    /// Wakes a thread, and says whether there was one asleep.
    fn wake_sleeper(&mut self) -> bool {
        let Some(sleeper) = self.asleep.pop() else { return false };
        let is_woken = sleeper.notify_one();
        if is_woken {
            self.awake += 1;
        }
        is_woken
    }
}

/// Bounded by the tasks in flight, which each connection bounds.
///
/// It is not a channel, because choosing the next task and starting a thread both need the age of the task in front.
struct Queue<T> {
    /// Tasks that have not run yet.
    fresh: Fifo<T>,
    /// Tasks that waited for something, such as a sync, and can now go on.
    resumed: Fifo<T>,
}

/// Tasks with the times at which they were queued.
type Fifo<T> = VecDeque<(T, Instant)>;

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self {
            fresh: VecDeque::new(),
            resumed: VecDeque::new(),
        }
    }
}

impl<T> Queue<T> {
    fn len(&self) -> usize {
        self.fresh.len() + self.resumed.len()
    }

    fn oldest(&self) -> Option<Instant> {
        self.fresh
            .front()
            .into_iter()
            .chain(self.resumed.front())
            .map(|(_, since)| *since)
            .min()
    }

    /// A resumed task overtakes only those that came within `LONGEST_WAIT` before it, so none starves.
    fn is_resumed_next(&self) -> bool {
        let Some((_, resumed)) = self.resumed.front() else {
            return false;
        };
        self.fresh
            .front()
            .is_none_or(|(_, fresh)| *resumed < *fresh + LONGEST_WAIT)
    }

    fn pop(&mut self) -> Option<T> {
        let next = if self.is_resumed_next() {
            &mut self.resumed
        } else {
            &mut self.fresh
        };
        next.pop_front().map(|(task, _)| task)
    }
}

impl Pool {
    /// Tasks can use the timers and sockets of the runtime that this is called in.
    pub fn start() -> std::io::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let shared = Arc::new(Shared {
            state: Mutex::default(),
            queued: Condvar::new(),
            burst: Semaphore::new(BURST * cores).into(),
            cores,
            runtime: tokio::runtime::Handle::current(),
        });
        let own = shared.clone();
        std::thread::Builder::new()
            .name("pool-watch".into())
            .spawn(move || own.watch())?;
        Ok(Self(shared))
    }

    /// Dropping the task cancels it; `detach` lets it run on. A panic surfaces where it is awaited.
    pub fn spawn<T: Send + 'static>(&self, future: impl Future<Output = T> + Send + 'static) -> Task<T> {
        let shared = self.0.clone();
        let resume = move |runnable| shared.push(runnable, |queue| &mut queue.resumed);
        let (runnable, task) = async_task::Builder::new()
            .propagate_panic(true)
            .spawn(|()| future, resume);
        self.0.push(runnable, |queue| &mut queue.fresh);
        task
    }

    /// For a task of this pool: wakes `waker` once the tasks that were resumed with it have run, or after `LONGEST_WAIT`.
    pub fn wake_soon(&self, waker: Waker) {
        self.0.state.lock().held.push(waker);
    }

    /// Waits for a place in the queue for a task that may come with thousands like it, so that other tasks
    /// wait behind only a few of those. The task drops this as soon as it runs.
    pub async fn burst_permit(&self) -> Option<OwnedSemaphorePermit> {
        self.0.burst.clone().acquire_owned().await.ok()
    }

    /// Lets the threads end once the queue is empty.
    pub fn stop(&self) {
        let mut state = self.0.state.lock();
        state.stopped = true;
        while state.wake_sleeper() {}
        self.0.queued.notify_all();
    }
}

impl Shared {
    fn push(self: &Arc<Self>, runnable: Runnable, fifo: fn(&mut Queue<Runnable>) -> &mut Fifo<Runnable>) {
        let mut state = self.state.lock();
        fifo(&mut state.queue).push_back((runnable, Instant::now()));
        if state.awake == 0 || (state.awake < self.cores && state.queue.len() > state.awake * BACKLOG) {
            self.wake(&mut state);
        }
        if !state.watching {
            state.watching = true;
            self.queued.notify_one();
        }
    }

    /// Puts one more thread to work: a sleeping one, or else a new one.
    fn wake(self: &Arc<Self>, state: &mut State) {
        if !state.wake_sleeper() && state.threads < MOST_THREADS {
            let own = self.clone();
            let builder = std::thread::Builder::new().name("pool".into()).stack_size(STACK);
            if builder.spawn(move || own.serve()).is_ok() {
                state.threads += 1;
                state.awake += 1;
            }
        }
    }

    fn wake_held(&self, state: &mut MutexGuard<State>) {
        let held = std::mem::take(&mut state.held);
        match held.len() {
            0 => {}
            1 => MutexGuard::unlocked(state, || held.into_iter().for_each(Waker::wake)),
            // From inside the runtime, waking many tasks wakes one thread.
            _ => MutexGuard::unlocked(state, || {
                self.runtime.spawn(async { held.into_iter().for_each(Waker::wake) });
            }),
        }
    }

    /// The loop of each thread that runs tasks.
    fn serve(&self) {
        let _runtime = self.runtime.enter();
        let mut state = self.state.lock();
        let wakeup = Arc::new(Condvar::new());
        loop {
            while let Some(runnable) = state.queue.pop() {
                MutexGuard::unlocked(&mut state, || runnable.run());
                if !state.queue.is_resumed_next() || state.held.len() >= MOST_HELD {
                    self.wake_held(&mut state);
                }
            }
            state.awake = state.awake.saturating_sub(1);
            if state.stopped {
                state.threads -= 1;
                return;
            }
            state.asleep.push(wakeup.clone());
            if wakeup.wait_for(&mut state, LONGEST_SLEEP).timed_out() {
                state.asleep.retain(|sleeper| !Arc::ptr_eq(sleeper, &wakeup));
                state.threads -= 1;
                return;
            }
        }
    }

    /// The loop of the thread that adds another when a task has waited for `LONGEST_WAIT`.
    fn watch(self: &Arc<Self>) {
        let mut state = self.state.lock();
        while !state.stopped {
            if !state.watching {
                self.queued.wait(&mut state);
            }
            self.queued.wait_for(&mut state, LONGEST_WAIT);
            state.watching = state.awake > 0;
            if state
                .queue
                .oldest()
                .is_some_and(|since| since.elapsed() >= LONGEST_WAIT)
            {
                self.wake(&mut state);
            }
            self.wake_held(&mut state);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::task::Wake;

    use super::*;

    #[test]
    fn a_resumed_task_overtakes_only_recent_ones() {
        let start = Instant::now();
        let mut queue = Queue::default();
        queue
            .fresh
            .extend([("old", start), ("recent", start + LONGEST_WAIT * 2)]);
        queue.resumed.extend([
            ("resumed", start + LONGEST_WAIT * 2),
            ("late", start + LONGEST_WAIT * 4),
        ]);
        assert_eq!(queue.oldest(), Some(start));
        assert_eq!(
            Vec::from_iter(std::iter::from_fn(|| queue.pop())),
            ["old", "resumed", "recent", "late"]
        );
    }

    struct Signal(mpsc::Sender<()>);

    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
        }
    }

    #[tokio::test]
    async fn a_task_that_ends_wakes_without_the_watcher() {
        let pool = Pool::start().unwrap();
        let (signal, signals) = mpsc::channel();
        // The watcher ends, and each task gets a thread for as long as it needs one.
        pool.stop();
        for _ in 0..3 {
            let own = pool.clone();
            let waker = Arc::new(Signal(signal.clone()));
            pool.spawn(async move { own.wake_soon(waker.into()) }).await;
            signals.recv_timeout(Duration::from_secs(30)).unwrap();
        }
    }

    #[tokio::test]
    async fn a_task_that_blocks_holds_back_no_waker() {
        let pool = Pool::start().unwrap();
        for count in [1, 3, MOST_HELD + 1] {
            let own = pool.clone();
            let woken = pool.spawn(async move {
                let (signal, signals) = mpsc::channel();
                (0..count).for_each(|_| own.wake_soon(Arc::new(Signal(signal.clone())).into()));
                (0..count)
                    .map_while(|_| signals.recv_timeout(Duration::from_secs(30)).ok())
                    .count()
            });
            assert_eq!(woken.await, count);
        }
        pool.stop();
    }
}
