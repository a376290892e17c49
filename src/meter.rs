//! What the calling thread has used: heap memory, and time on a core. Budgets are measured with these.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

thread_local! {
    static HEAP: Cell<isize> = const { Cell::new(0) };
    /// A recent reading of this thread's CPU clock, and when it was taken.
    static MARK: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) };
}

/// An allocator that keeps each thread's balance, for [`HeapMark`].
pub struct Metered<A>(pub A);

#[inline(always)]
fn count(bytes: isize) {
    HEAP.set(HEAP.get().wrapping_add(bytes));
}

// SAFETY: each call is passed on as it is. The balance has no destructor, so using it never allocates.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Metered<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { self.0.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { self.0.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        unsafe { self.0.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        unsafe { self.0.dealloc(block, layout) }
    }
}

/// It must be read on the thread that made it.
#[derive(Clone, Copy)]
pub struct HeapMark(isize);

impl HeapMark {
    pub fn here() -> Self {
        Self(HEAP.get())
    }

    /// The bytes that this thread has allocated since, and not freed.
    pub fn growth(self) -> usize {
        HEAP.get().wrapping_sub(self.0).max(0) as usize
    }
}

/// Times work on one thread, and leaves out the time that the system gave to others.
#[derive(Clone, Copy)]
pub struct Stopwatch {
    started: Instant,
    cpu: Duration,
}

impl Stopwatch {
    /// Reading the CPU clock is a system call, so it is done at most once in this time.
    const GRAIN: Duration = Duration::from_millis(1);
    /// Time off the core still counts for one part in this many, since it may be spent waiting for the disk.
    const IDLE_SHARE: u32 = 8;

    pub fn start() -> Self {
        let started = Instant::now();
        let mark = MARK
            .get()
            .filter(|(at, _)| started - *at < Self::GRAIN)
            .unwrap_or_else(|| (started, cpu_time()));
        MARK.set(Some(mark));
        Self { started, cpu: mark.1 }
    }

    pub fn started(&self) -> Instant {
        self.started
    }

    pub fn elapsed(&self) -> Duration {
        match self.started.elapsed() {
            wall if wall < Self::GRAIN => wall,
            wall => cpu_time().saturating_sub(self.cpu).clamp(wall / Self::IDLE_SHARE, wall),
        }
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stopwatch_counts_work_in_full_and_waiting_in_part() {
        const SPAN: Duration = Duration::from_millis(40);
        let watch = Stopwatch::start();
        std::thread::sleep(SPAN);
        let (counted, wall) = (watch.elapsed(), watch.started().elapsed());
        assert!(counted >= SPAN / 8 && counted < wall / 2, "{counted:?} of {wall:?}");
        let (watch, cpu) = (Stopwatch::start(), cpu_time());
        while cpu_time() - cpu < SPAN {}
        assert!(watch.elapsed() >= SPAN);
    }
}
