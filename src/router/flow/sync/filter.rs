//! A result with no order and no groups. Each row is in it or not by itself, so nothing is kept.

use std::collections::BTreeSet;

use super::rows::Rows;
use super::side::Side;
use crate::error::Result;
use crate::execute::Next;
use crate::query::projection::render;
use crate::router::Router;
use crate::value::{Object, RecordId, Value};

/// A resume reads the commits that it missed only up to this many writes. Past that, reading the result
/// at both positions is likely to cost less.
const MOST_REPLAYED: u64 = 20_000;

fn result(side: &Side, id: &RecordId, stored: Option<&Object>) -> Result<Option<Value>> {
    side.judge(id, stored, |scope| render(side.select, scope))
}

pub fn send_difference(
    id: &RecordId,
    [before, after]: &[Option<Object>; 2],
    old: &Side,
    new: &Side,
    rows: &mut Rows,
) -> Result<()> {
    match (result(old, id, before.as_ref())?, result(new, id, after.as_ref())?) {
        (None, None) => Ok(()),
        (None, Some(result)) => rows.enter(id, result, 0),
        (Some(was), Some(result)) => rows.update(id, &was, result, 0, false),
        (Some(_), None) => rows.leave(id, after.is_none()),
    }
}

/// Streams the whole result or, given an earlier one, what differs from it.
pub fn send_all(new: &Side, old: Option<&Side>, rows: &mut Rows) -> Result<()> {
    if let Some(old) = old {
        let untracked = Side { tracker: None, ..*new };
        old.scan(&old.cover(), None, |id, before, _, _| {
            if old.judge(id, Some(before), |_| Ok(()))?.is_some() {
                let after = new.stored(id)?;
                if untracked.judge(id, after.as_ref(), |_| Ok(()))?.is_none() {
                    rows.leave(id, after.is_none())?;
                }
            }
            Ok(Next::Row)
        })?;
    }
    new.scan(&new.cover(), None, |id, after, _, _| {
        if let Some(is) = result(new, id, Some(after))? {
            match old.map(|old| result(old, id, old.stored(id)?.as_ref())).transpose()?.flatten() {
                Some(was) => rows.update(id, &was, is, 0, false)?,
                None => rows.enter(id, is, 0)?,
            }
        }
        Ok(Next::Row)
    })
}

/// For a query that reads only its own rows: compares just those that were written in between.
/// False, with nothing sent, if they are too many.
pub fn send_written(router: &Router, old: &Side, new: &Side, rows: &mut Rows) -> Result<bool> {
    let (mut at, until) = (old.view.clone(), new.view.versionstamp());
    // Through an index, the result is read at a cost that does not grow with the table.
    let most = if new.plan(&new.cover(), None).reads_all() { MOST_REPLAYED } else { MOST_REPLAYED / 40 };
    if until - at.versionstamp() > most || router.store.floor() > at.versionstamp() {
        return Ok(false);
    }
    let (mut written, mut writes) = (BTreeSet::new(), 0);
    while at.versionstamp() < until {
        for step in router.store.slice(&at, until)? {
            writes += step.commit.events.len() as u64;
            written.extend(
                step.commit
                    .events
                    .iter()
                    .filter(|event| event.space == new.selection.table.space)
                    .map(|event| event.id.clone()),
            );
            at = step.view;
        }
        if writes > most {
            return Ok(false);
        }
    }
    written
        .iter()
        .try_for_each(|id| send_difference(id, &[old.stored(id)?, new.stored(id)?], old, new, rows))
        .map(|()| true)
}
