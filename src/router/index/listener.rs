//! What the index gives back for a match.

/// A live query, and which of its dependencies this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Listener {
    pub owner: u64,
    pub slot: u32,
}

impl Listener {
    pub(super) const FIRST: Self = Self { owner: 0, slot: 0 };
    pub(super) const LAST: Self = Self {
        owner: u64::MAX,
        slot: u32::MAX,
    };
}
