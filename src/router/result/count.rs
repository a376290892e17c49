//! `count(SELECT …)`: a number, moved by one for each row that comes or goes.

use super::change::{AffectedRows, Transition};
use super::evaluator::Evaluator;
use crate::error::Result;
use crate::plan::order::Next;
use crate::value::{Object, RecordId};

#[derive(Clone)]
pub struct Count(pub usize);

fn counts(evaluator: &Evaluator, id: &RecordId, stored: Option<&Object>) -> Result<usize> {
    Ok(evaluator.matching(id, stored, |_| Ok(()))?.map_or(0, |()| 1))
}

impl Count {
    pub fn load(evaluator: &Evaluator) -> Result<Self> {
        let mut count = 0;
        evaluator.scan(&evaluator.key_ranges()?, None, |id, stored, _| {
            count += counts(evaluator, id, Some(stored))?;
            Ok(Next::Row)
        })?;
        Ok(Self(count))
    }

    pub fn advance(&mut self, step: &Transition, affected: &AffectedRows) -> Result<()> {
        for (id, images) in &affected.rows {
            self.0 += counts(step.new, id, images.after.as_ref())?;
            self.0 = self.0.saturating_sub(counts(step.old, id, images.before.as_ref())?);
        }
        Ok(())
    }
}
