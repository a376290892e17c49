//! Which tables are *held*: left behind at an earlier commit, while the follower copies a mirror afresh.
//!
//! The mark is part of the mirror's definition. So it comes with the first commit that the mirror lacks, goes with the
//! one that swaps the copy in, and is known as of any commit. Whatever would read a held table has to wait.

use super::{Actor, Catalog, Identity, Place, Table};

impl Catalog {
    pub fn has_held(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn has_held_in(&self, place: &Place) -> bool {
        self.held.iter().any(|address| address.place == *place)
    }

    /// A named view is held with its sources. One that follows links or has subqueries may read any table.
    pub fn is_held(&self, place: &Place, table: &Table) -> bool {
        if table.definition.view.is_none() || !self.has_held_in(place) {
            return table.mirror_types.is_held;
        }
        let reads_others = |source: &Table| {
            let mut views = self.views(place).iter();
            views.any(|listed| listed.view == *source.name() && listed.reads_others)
        };
        let mut upstream = self.upstream(place, table).into_iter();
        upstream.any(|source| source.mirror_types.is_held || reads_others(source))
    }

    pub fn is_held_by_name(&self, place: &Place, name: &str) -> bool {
        self.has_held() && self.table(place, name).is_some_and(|table| self.is_held(place, table))
    }

    /// Whether the session ends with its user's row, and we cannot tell if that is still there.
    pub fn is_user_held(&self, identity: &Identity) -> bool {
        match &identity.actor {
            Actor::Record { place, id } => identity.row_stamp.is_some() && self.is_held_by_name(place, id.table()),
            _ => false,
        }
    }
}
