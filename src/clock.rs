//! The daemon's clock, which never goes back.
//!
//! It is the system's clock until that is set back. It then runs on from where it was, a little slowly, until the
//! system's clock has caught up. `store::clock_file` carries it over a restart.

use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;

/// How fast it runs while it is ahead. If it stood still, no token and no row would expire meanwhile.
const SPEED_WHILE_AHEAD: f64 = 0.9;

struct Reading {
    time: Timestamp,
    taken: Instant,
}

static LAST: Mutex<Option<Reading>> = Mutex::new(None);

pub fn now() -> Timestamp {
    advance_to(Timestamp::MIN)
}

/// Moves the clock to `least` if it is earlier than that, and reads it.
pub fn advance_to(least: Timestamp) -> Timestamp {
    let mut last = LAST.lock();
    let mut time = Timestamp::now().max(least);
    let taken = Instant::now();
    if let Some(last) = &*last {
        let passed = taken.duration_since(last.taken).mul_f64(SPEED_WHILE_AHEAD);
        time = time.max(last.time.checked_add(passed).unwrap_or(Timestamp::MAX));
    }
    *last = Some(Reading { time, taken });
    time
}
