//! The operators and functions of dates, times and intervals. In UTC, those of `timestamptz` are those of `timestamp`.

mod arithmetic;
mod extract;
mod intervals;
mod make;
mod overlaps;
mod truncate;
mod zones;

pub use intervals::interpolate_intervals;

use super::Registry;

const TIMESTAMPS: [&str; 2] = ["timestamp", "timestamptz"];
/// The first version of PostgreSQL in which an interval can be infinite.
const INFINITE_INTERVALS: u32 = 170_000;

pub fn register(registry: &mut Registry) {
    let dates = ["date", "timestamp", "timestamptz"];
    for left in dates {
        for right in dates {
            registry.comparisons(left, right);
        }
    }
    for name in ["time", "timetz", "interval"] {
        registry.comparisons(name, name);
    }
    arithmetic::register(registry);
    extract::register(registry);
    intervals::register(registry);
    make::register(registry);
    overlaps::register(registry);
    truncate::register(registry);
    zones::register(registry);
}
