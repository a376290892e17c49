//! The `[cluster]` section, and the timings that follow from it.

use std::time::Duration;

use crate::postgres::Target;

/// Between attempts to reach PostgreSQL. The pause doubles from the one up to the other.
pub const MIN_RETRY_PAUSE: Duration = Duration::from_millis(50);
pub const MAX_RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Settings {
    pub target: Target,
    pub max_lag: Duration,
    pub timeout: Duration,
    pub retention: Duration,
    pub max_size: u64,
}

impl Settings {
    /// Between two looks at the log, in case a writer died before it could say that it had written.
    pub(super) fn poll(&self) -> Duration {
        (self.max_lag / 4).min(self.timeout / 2).min(Duration::from_secs(1))
    }

    /// How long PostgreSQL may take over this many bytes: a second more for each MiB.
    pub(super) fn timeout_for(&self, bytes: usize) -> Duration {
        self.timeout + Duration::from_secs(bytes as u64 >> 20)
    }
}
