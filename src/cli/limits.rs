//! The limits on the values that the command line reads.

use crate::value::Limits;

/// The most that a daemon can be configured to allow. Holding clients to less is the daemon's job.
pub const LIMITS: Limits = Limits {
    size: usize::MAX,
    nesting: 510,
};
