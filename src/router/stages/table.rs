//! The first scan of a block, with the steps that run on each of its rows.

use ahash::AHashMap;

use super::changes::Changes;
use super::matches::{Matches, Site};
use super::pass::{Pass, Sink};
use crate::error::Result;
use crate::execute::sql::{Flow, Horizon, Machine, OpenScan};
use crate::plan::order::Next;
use crate::query::KeyRanges;
use crate::sql::error::unexpected_type;
use crate::sql::plan::{Bound, Stage, TableStage};
use crate::sql::scalar::Datum;
use crate::value::{Object, RecordId};

#[derive(Clone)]
pub struct TableState {
    /// `None` until it has been read.
    open: Option<OpenScan>,
    matches: Matches,
    /// Under a limit, how far it has been read. What a row beyond this does is of no account.
    horizon: Horizon,
    /// What the limit wants of it next.
    request: Option<Request>,
}

#[derive(Clone)]
pub enum Request {
    /// So many rows more.
    Widen(usize),
    /// None after the row with this key in the limit's order.
    Narrow(Vec<u8>),
}

/// A row before and after the slice.
struct Images {
    before: Option<Object>,
    after: Option<Object>,
}

impl Default for TableState {
    fn default() -> Self {
        Self {
            open: None,
            matches: Matches::default(),
            horizon: Horizon::Start,
            request: None,
        }
    }
}

impl TableState {
    pub fn has_more(&self) -> bool {
        self.horizon != Horizon::End
    }

    pub fn request(&mut self, request: Request) {
        self.request = Some(request);
    }

    pub fn ranges(&self) -> Option<&KeyRanges> {
        self.open.as_ref().map(|open| &open.ranges)
    }

    pub fn advance(&mut self, stage: &Stage, table: &TableStage, pass: &mut Pass, sink: Sink) -> Result<()> {
        let site = Site {
            stage,
            scan: &table.scan,
            steps: &table.steps,
            input: 0,
            times: 1,
        };
        let outdated = pass.take_outdated(stage);
        let is_reopened = self.open.is_none() || outdated.is_replanned || !outdated.whole.is_empty();
        let old_open = if is_reopened {
            self.open.replace(site.open(&[], pass)?)
        } else {
            None
        };
        let open = self.open.take().ok_or_else(unexpected_type)?;

        // The rows that may give something else, though they have not been written.
        let unwritten = match &old_open {
            _ if !is_reopened => KeyRanges::nothing(),
            None => open.ranges.clone(),
            Some(old) => {
                let either = KeyRanges::any([old.ranges.clone(), open.ranges.clone()]);
                if outdated.whole.is_empty() {
                    either.and(replanned_rows(table, pass)?)
                } else {
                    either
                }
            }
        };
        let mut touched = AHashMap::with_capacity(outdated.rows.len());
        for ((_, id), change) in outdated.rows {
            let after = site.stored(&id, change, pass)?;
            let before = change.map_or_else(|| after.clone(), |change| change.before.clone());
            touched.insert(id, Images { before, after });
        }

        let mut changes = Changes::default();
        match &table.bound {
            Some(bound) => {
                if is_reopened && has_rows(site, &unwritten, pass)? {
                    // The limit then asks for as many as it needs.
                    self.matches.remove_all(site, pass, &mut changes);
                    self.horizon = Horizon::Start;
                }
                self.update_within_horizon(site, &open, bound, touched, pass, &mut changes)?;
                self.serve_request(site, &open, bound, pass, &mut changes)?;
            }
            None if table.is_local => {
                let old = if is_reopened { old_open.as_ref() } else { Some(&open) };
                for_each_outdated(site, &unwritten, touched, pass, &mut |_, images, pass| {
                    pass_on(site, old, &open, images, pass, sink)
                })?;
            }
            None => for_each_outdated(site, &unwritten, touched, pass, &mut |id, images, pass| {
                self.matches.remove(site, id, pass, &mut changes);
                let after = images.after.as_ref();
                after.map_or(Ok(()), |stored| {
                    self.matches.add(site, &open, (stored, &[]), pass, &mut changes)
                })
            })?,
        }
        self.open = Some(open);
        pass.emit(stage, &changes, sink)
    }

    fn update_within_horizon(
        &mut self,
        site: Site,
        open: &OpenScan,
        bound: &Bound,
        touched: AHashMap<RecordId, Images>,
        pass: &mut Pass,
        changes: &mut Changes,
    ) -> Result<()> {
        for (id, images) in touched {
            self.matches.remove(site, &id, pass, changes);
            let Some(stored) = images.after else { continue };
            let (key, _) = pass.machine.bound_key(site.scan, bound, &stored, 0, &mut pass.frame)?;
            if self.horizon.includes(&key) {
                self.matches.add(site, open, (&stored, &key), pass, changes)?;
            }
        }
        Ok(())
    }

    fn serve_request(
        &mut self,
        site: Site,
        open: &OpenScan,
        bound: &Bound,
        pass: &mut Pass,
        changes: &mut Changes,
    ) -> Result<()> {
        match self.request.take() {
            None => {}
            Some(Request::Widen(count)) => {
                let scan = (site.scan, open, site.steps);
                let stretch = pass
                    .machine
                    .next_stretch(scan, bound, &self.horizon, count, &mut pass.frame)?;
                for (key, rows) in &stretch.rows {
                    for stored in rows {
                        self.matches.add(site, open, (stored, key), pass, changes)?;
                    }
                }
                self.horizon = stretch.horizon;
            }
            // That key starts with the key here of the row that it came from.
            Some(Request::Narrow(last)) => {
                let (within, beyond): (Vec<_>, Vec<_>) =
                    self.matches.positions().partition(|(_, key)| *key <= &last[..]);
                if let Some(horizon) = within.into_iter().map(|(_, key)| key).max() {
                    self.horizon = Horizon::Through(horizon.to_vec());
                    for id in beyond.into_iter().map(|(id, _)| id.clone()).collect::<Vec<_>>() {
                        self.matches.remove(site, &id, pass, changes);
                    }
                }
            }
        }
        Ok(())
    }
}

/// Covers the rows that the block's new answers may treat otherwise than its old ones.
fn replanned_rows(table: &TableStage, pass: &mut Pass) -> Result<KeyRanges> {
    let Some(replanned) = &mut pass.replanned else {
        return Ok(KeyRanges::nothing());
    };
    if table
        .changing_in_steps
        .iter()
        .any(|column| replanned.changed.contains(column))
    {
        return Ok(KeyRanges::everything());
    }
    table.scan.cover.difference(
        &table.scan,
        &replanned.changed,
        &mut |value| value.eval(&mut replanned.old_frame, pass.machine),
        &mut |value| value.eval(&mut pass.frame, pass.machine),
    )
}

fn has_rows(site: Site, ranges: &KeyRanges, pass: &Pass) -> Result<bool> {
    let stop_at_first = |stored: Object, _| {
        Ok(if ranges.may_pass(&stored) {
            Next::Stop
        } else {
            Next::Row
        })
    };
    Ok(pass.machine.read(site.scan, ranges, stop_at_first)? == Flow::Stop)
}

/// Calls `each` once with each row that was touched, or is inside `unwritten`.
fn for_each_outdated(
    site: Site,
    unwritten: &KeyRanges,
    touched: AHashMap<RecordId, Images>,
    pass: &mut Pass,
    each: &mut dyn FnMut(&RecordId, &Images, &mut Pass) -> Result<()>,
) -> Result<()> {
    let machine = pass.machine;
    let is_worth_sifting = unwritten.alternatives().len() == 1;
    machine.read(site.scan, unwritten, |stored, _| {
        let id = stored.id().filter(|id| !touched.contains_key(*id)).cloned();
        if let Some(id) = id.filter(|_| !is_worth_sifting || unwritten.may_pass(&stored)) {
            let written = pass.changes.and_then(|changes| changes.get(site.scan.table.space, &id));
            let before = written.map_or_else(|| Some(stored.clone()), |change| change.before.clone());
            let after = Some(stored);
            each(&id, &Images { before, after }, pass)?;
        }
        Ok(Next::Row)
    })?;
    touched.iter().try_for_each(|(id, images)| each(id, images, pass))
}

/// Where a row alone decides what it gives, what it gave before is worked out again, and nothing is kept.
fn pass_on(
    site: Site,
    old: Option<&OpenScan>,
    new: &OpenScan,
    images: &Images,
    pass: &mut Pass,
    sink: Sink,
) -> Result<()> {
    let mut give = |machine: &Machine, open: &OpenScan, stored: &Object, frame: &mut [Datum], times: i64| {
        if machine.admit(site.scan, open, stored, frame)? {
            machine.run(site.steps, frame, &mut |frame| sink(frame, times).map(|()| Flow::Next))?;
        }
        Ok(())
    };
    if let Some((old, before)) = old.zip(images.before.as_ref()) {
        let frame = pass
            .replanned
            .as_mut()
            .map_or(&mut pass.frame, |replanned| &mut replanned.old_frame);
        give(pass.machine, old, before, frame, -1)?;
    }
    images
        .after
        .as_ref()
        .map_or(Ok(()), |after| give(pass.machine, new, after, &mut pass.frame, 1))
}
