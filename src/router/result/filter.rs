//! A result with no order and no groups. Each row is in it or not by itself, so nothing has to be kept.

use std::sync::Arc;

use super::change::{AffectedRows, Emit, Images, RowChange, Transition};
use super::evaluator::Evaluator;
use super::kept::KeptResults;
use super::ranking::{Entry, Row};
use crate::error::Result;
use crate::plan::order::Next;
use crate::value::{Object, RecordId, Value};

/// The time limit is on work that yields nothing, so it starts again after each so many results.
const RESULTS_PER_RENEWAL: usize = 256;

#[derive(Clone)]
pub struct Filter {
    kept: KeptResults,
}

fn result(evaluator: &Evaluator, id: &RecordId, stored: Option<&Object>) -> Result<Option<Value>> {
    let result = evaluator.matching(id, stored, |scope| evaluator.render(id, scope))?;
    if result.is_none() {
        evaluator.forget_fields(id);
    }
    Ok(result)
}

/// What a client must do that holds `old` for a row whose result is now `new`.
pub fn compare_row<'a>(
    id: &'a RecordId,
    images: &'a Images,
    old: Option<&'a Value>,
    new: Option<Value>,
) -> Option<RowChange<'a>> {
    let old_id = images.id_before(id);
    let id = images.id_after(id);
    match (old, new) {
        (None, None) => None,
        (None, Some(result)) => Some(RowChange::Enter { id, result, index: 0 }),
        (Some(old), Some(new)) if old.is_identical(&new) && old_id.is_identical(id) => None,
        (Some(old), Some(new)) => Some(RowChange::Update {
            id,
            old_id,
            old,
            new,
            index: 0,
        }),
        (Some(_), None) => Some(RowChange::Leave {
            id: old_id,
            is_deleted: images.after.is_none(),
        }),
    }
}

impl Filter {
    pub fn load(evaluator: &Evaluator) -> Result<Self> {
        let mut kept = KeptResults::new();
        let mut results = 0usize;
        let mut has_reads_to_note = None;
        evaluator.scan(&evaluator.key_ranges()?, None, |id, stored, _| {
            if let Some(result) = result(evaluator, id, Some(stored))? {
                kept.insert(id, &result, evaluator)?;
                results += 1;
                if results.is_multiple_of(RESULTS_PER_RENEWAL) {
                    evaluator.scope.budget().extend();
                }
            }
            if kept.all().is_some() {
                return Ok(Next::Row);
            }
            // With no results to keep, reading on is only of use for what each row depends on.
            let goes_on =
                has_reads_to_note.get_or_insert_with(|| evaluator.recorder.is_some() && !evaluator.is_local());
            Ok(if *goes_on { Next::Row } else { Next::Stop })
        })?;
        Ok(Self { kept })
    }

    pub fn advance(&mut self, step: &Transition, affected: &AffectedRows, emit: Emit) -> Result<()> {
        for (id, images) in &affected.rows {
            let old = match self.kept.all() {
                Some(kept) => kept.get(id).cloned(),
                None => result(step.old, id, images.before.as_ref())?,
            };
            let new = result(step.new, id, images.after.as_ref())?;
            if new.is_none() || !images.id_before(id).is_identical(images.id_after(id)) {
                self.kept.remove(id);
            }
            if let Some(new) = &new {
                self.kept.insert(images.id_after(id), new, step.new)?;
            }
            if let Some(change) = compare_row(id, images, old.as_ref(), new) {
                emit(change)?;
            }
        }
        self.kept.refresh_fields(step, affected, |_| 0, emit)
    }

    /// By id.
    pub fn rows(&self) -> Option<Vec<Row>> {
        let no_key: Arc<[u8]> = Arc::default();
        let row = |(id, result): (&RecordId, &Value)| Row {
            entry: Entry {
                key: no_key.clone(),
                id: id.clone(),
            },
            result: Some(result.clone()),
        };
        Some(self.kept.all()?.iter().map(row).collect())
    }

    pub fn is_unkept(&self) -> bool {
        self.kept.all().is_none()
    }

    pub fn weight(&self) -> usize {
        self.kept.weight()
    }
}
