//! Takes the commits of a hold as one, for a plain query or a feed that may read the held table.
//!
//! That table is known only before the hold and after it. So the rows between are judged as one commit's net changes.

use std::sync::Arc;

use crate::catalog::Space;
use crate::error::{Cause, Error, Result};
use crate::router::account::Charge;
use crate::router::query::Query;
use crate::router::services::Services;
use crate::router::slice::{Moment, NetChanges, Slice, next_number};
use crate::store::{AppliedCommit, Event, RowVersion, View};

pub struct Span {
    query: Arc<Query>,
    /// How far the commits have been read.
    read: View,
    events: Vec<Event>,
    weight: usize,
    /// For the events, which each subscription keeps for itself.
    charge: Charge,
}

impl Span {
    pub fn new(query: Arc<Query>, from: &Moment, charge: Charge) -> Self {
        Self {
            query,
            read: from.view.clone(),
            events: Vec::new(),
            weight: 0,
            charge,
        }
    }

    /// Reads some more commits. Gives the slice once they reach the end of the hold, which must be by `goal`.
    pub fn advance(&mut self, from: &Moment, goal: &Moment, services: &Services) -> Result<Option<Slice>> {
        for step in services.store.commits_after(&self.read, goal.versionstamp())? {
            for event in &step.commit.events {
                self.add(event, services)?;
            }
            let is_over = step.commit.changes_catalog() && !self.query.is_held(step.view.definitions());
            if is_over || step.view.versionstamp() == goal.versionstamp() {
                return Ok(Some(self.slice(from, &step)));
            }
            self.read = step.view;
        }
        Ok(None)
    }

    fn add(&mut self, event: &Event, services: &Services) -> Result<()> {
        let is_feed = self.query.table.is_empty();
        if !is_feed && event.space != Space::CATALOG && *event.id.table() != self.query.table {
            return Ok(());
        }
        if event.space != Space::CATALOG {
            self.weight += event
                .before
                .iter()
                .chain(&event.after)
                .map(|row| row.weight())
                .sum::<usize>();
        }
        if self.weight > services.settings.transaction_size {
            let message = "More than `limits.transaction_size` changed while a table that the query reads was copied";
            return Err(Error::new(Cause::Truncated, message));
        }
        self.charge.set(self.weight, &services.options)?;
        self.events.push(event.clone());
        Ok(())
    }

    fn slice(&self, from: &Moment, last: &AppliedCommit) -> Slice {
        let mut events = Vec::new();
        for change in NetChanges::of(self.events.iter()).all {
            let differs = match (&change.before, &change.after) {
                (None, None) => false,
                (Some(before), Some(after)) => change.space == Space::CATALOG || !before.is_identical(after),
                _ => true,
            };
            if differs {
                events.push(Event {
                    space: change.space,
                    id: change.id,
                    before: change.before,
                    after: change.after,
                    version: RowVersion::Only,
                });
            }
        }
        // A write to a DROP table leaves no net change, and is reported all the same.
        let dropped = self
            .events
            .iter()
            .filter(|event| matches!(event.version, RowVersion::Dropped));
        events.extend(dropped.cloned());
        Slice {
            number: next_number(),
            from: from.clone(),
            to: Moment {
                view: last.view.clone(),
                time: from.time,
            },
            steps: vec![last.with_events(events)],
        }
    }
}
