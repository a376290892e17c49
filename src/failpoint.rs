//! Named places, each just before a risky step, where a test can have the process die.
//!
//! With `LQROUTER_FAILPOINT=sync:3`, it dies when it comes to the place `sync` for the third time.
//! With `flow.item:1`, each live query on the table `item` panics when it runs.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// The other threads run on for this long, so that whatever was released too early reaches its client.
const LAST_MOMENT: Duration = Duration::from_millis(50);

/// The place, and how many more times it is to be reached.
static ARMED: LazyLock<Option<(String, AtomicU64)>> = LazyLock::new(|| {
    let setting = std::env::var("LQROUTER_FAILPOINT").ok()?;
    let (place, times) = setting.split_once(':')?;
    Some((place.into(), AtomicU64::new(times.parse().ok()?)))
});

pub fn reach_for_table(table: &str) {
    let is_armed = ARMED
        .as_ref()
        .is_some_and(|(armed, _)| armed.strip_prefix("flow.") == Some(table));
    assert!(!is_armed, "a flow fails, as LQROUTER_FAILPOINT asks");
}

pub fn reach(place: &str) {
    if ARMED
        .as_ref()
        .is_some_and(|(armed, times)| armed == place && times.fetch_sub(1, Ordering::Relaxed) == 1)
    {
        eprintln!("dying at the fail point {place}, as LQROUTER_FAILPOINT asks");
        std::thread::sleep(LAST_MOMENT);
        _ = rlimit::Resource::CORE.set(0, 0);
        std::process::abort();
    }
}
