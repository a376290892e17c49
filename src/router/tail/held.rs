//! Subscriptions that wait for a table's copy. The tail keeps what their clients have, and lets them try again after
//! each change of definitions. Their connections go on meanwhile.

use std::sync::Arc;

use ahash::AHashMap;
use uuid::Uuid;

use crate::router::catch_up::{Backlog, BehindResult, NextStep};
use crate::router::slice::Moment;
use crate::router::subscriber::{Joiner, Start, Subscription};

#[derive(Default)]
pub struct Held(AHashMap<Uuid, Joiner>);

impl Held {
    /// Takes those of a backlog that are held at the tail's position, as far as their client allows.
    pub fn take_from(&mut self, backlog: &mut Backlog, at: &Moment) {
        let is_held = |result: &mut BehindResult| {
            matches!(result.next, NextStep::Held(_)) && result.member.subscription.can_be_held_alone()
        };
        for result in backlog.results.extract_if(.., is_held) {
            self.insert(result.into_joiner());
        }
        let catalog = at.view.definitions();
        let watchers = backlog
            .before_holds
            .extract_if(.., |(member, _)| member.query().is_held(catalog));
        for (member, view) in watchers {
            self.insert(Joiner::left_behind(member, Start::Held(view)));
        }
    }

    fn insert(&mut self, joiner: Joiner) {
        if !joiner.subscription.has_ended() {
            joiner.subscription.hold();
            self.0.insert(joiner.subscription.id, joiner);
        }
    }

    pub fn remove(&mut self, subscription: &Subscription) {
        self.0.remove(&subscription.id);
    }

    pub fn contains(&self, subscription: &Subscription) -> bool {
        self.0.contains_key(&subscription.id)
    }

    pub fn members(&self) -> impl Iterator<Item = &Arc<Subscription>> {
        self.0.values().map(|joiner| &joiner.subscription)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Joiner> + use<> {
        std::mem::take(&mut self.0).into_values()
    }
}
