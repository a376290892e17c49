//! Turns the changes that the index found for a SYNC flow into what it must evaluate again.

use ahash::{AHashMap, AHashSet};

use super::{Touched, filing};
use crate::catalog::Space;
use crate::error::Result;
use crate::execute::{Clock, Watch};
use crate::query::Cover;
use crate::router::flow::interests::Reader;
use crate::router::flow::{Interests, MAIN, Slice, Task, Work};
use crate::value::{Object, RecordId};

/// What a slice means for one flow.
#[derive(Default)]
pub struct Heard {
    pub touched: Touched,
    pub refold: bool,
    /// Covers of the rows that link to a row that changed.
    pub linked: Vec<Cover>,
    /// Rows, and shown rows or groups, that read something that changed.
    pub rows: Vec<RecordId>,
    pub shown: Vec<RecordId>,
    /// The tallies that moved, as they were.
    pub old_counts: AHashMap<Watch, usize>,
}

impl Heard {
    pub fn gather(
        &mut self,
        work: Work,
        slice: &Slice,
        tasks: &[Task],
        space: Space,
        interests: &mut Interests,
    ) -> Result<()> {
        let (runner, mut fired) = (work.runner(&slice.to.view, Clock::Fixed(slice.to.time)), AHashSet::new());
        for task in tasks {
            let change = &slice.net[task.change as usize];
            if task.slot == MAIN {
                self.touched.extend(
                    (change.space == space).then(|| (change.id.clone(), [change.before.clone(), change.after.clone()])),
                );
                continue;
            }
            let Some(slot) = interests.slot(task.slot).filter(|slot| slot.watch.space == change.space) else {
                continue;
            };
            if let (Some(test), Some(count)) = (&slot.watch.counted, &mut slot.count) {
                let counts = |image: &Option<Object>| {
                    image.clone().map_or(Ok(false), |row| filing::counts(test, row, &runner.scope(&work.query.vars)))
                };
                let (was, is) = (counts(&change.before)?, counts(&change.after)?);
                if was == is {
                    continue;
                }
                self.old_counts.entry(slot.watch.clone()).or_insert(*count);
                *count = (*count + usize::from(is)).saturating_sub(usize::from(was));
            }
            let is_first = fired.insert(task.slot);
            for reader in &slot.readers {
                match reader {
                    Reader::Link(field) => self.linked.push(Cover::equals(field, change.id.clone().into())),
                    _ if is_first => self.hear(reader),
                    _ => work.budget.step()?,
                }
            }
        }
        if slice.to.time != slice.from.time {
            interests.clock_readers().for_each(|reader| self.hear(reader));
        }
        Ok(())
    }

    fn hear(&mut self, reader: &Reader) {
        match reader {
            Reader::Fold => self.refold = true,
            Reader::Row(id) => self.rows.push(id.clone()),
            Reader::Shown(id) => self.shown.push(id.clone()),
            Reader::Link(_) => {}
        }
    }
}
