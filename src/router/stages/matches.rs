//! What each row of a scan has given, for one row of the stage's input.

use ahash::AHashMap;

use super::changes::Changes;
use super::pass::{FewRows, Pass, rows_of};
use crate::error::Result;
use crate::execute::sql::{Flow, OpenScan};
use crate::plan::order::Next;
use crate::router::dependencies::StagePart;
use crate::router::slice::NetChange;
use crate::sql::plan::{Row, Scan, Stage, Step};
use crate::value::{Object, RecordId};

/// About what an entry and its id take, besides its rows.
const ENTRY_WEIGHT: usize = 160;

/// A stage's scan, for one row of its input. The frame must have that row.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub stage: &'a Stage,
    pub scan: &'a Scan,
    /// They follow the scan.
    pub steps: &'a [Step],
    pub input: u32,
    /// How many copies of the input's row there are.
    pub times: i64,
}

#[derive(Clone, Default)]
pub struct Matches {
    /// A row that gave nothing and read nothing has no entry.
    by_id: AHashMap<RecordId, Match>,
    /// How many rows they have given in all.
    length: usize,
}

#[derive(Clone)]
struct Match {
    rows: FewRows,
    /// Its key, if the scan is read only up to a horizon.
    position: Box<[u8]>,
}

impl Site<'_> {
    /// Opens the scan after these steps, and listens for its rows.
    pub fn open(&self, prelude: &[Step], pass: &mut Pass) -> Result<OpenScan> {
        let (open, reads) = pass.traced(|machine, frame| {
            machine.run(prelude, frame, &mut |_| Ok(Flow::Next))?;
            machine.open(self.scan, frame)
        })?;
        pass.record(self.stage, self.input, StagePart::Whole, reads);
        let rows = (!open.ranges.is_nothing()).then(|| pass.machine.dependency(self.scan, &open));
        pass.record(self.stage, self.input, StagePart::Scan, rows.into_iter().collect());
        Ok(open)
    }

    pub fn close(&self, pass: &mut Pass) {
        pass.record(self.stage, self.input, StagePart::Whole, Vec::new());
        pass.record(self.stage, self.input, StagePart::Scan, Vec::new());
    }

    /// One of the scan's rows as it is now.
    pub fn stored(&self, id: &RecordId, change: Option<&NetChange>, pass: &Pass) -> Result<Option<Object>> {
        match change {
            Some(change) => Ok(change.after.clone()),
            None => pass.machine.runner.stored(&self.scan.table, id),
        }
    }
}

impl Matches {
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.by_id.values().flat_map(|found| &found.rows)
    }

    /// Each row's key.
    pub fn positions(&self) -> impl Iterator<Item = (&RecordId, &[u8])> {
        self.by_id.iter().map(|(id, found)| (id, &*found.position))
    }

    /// Evaluates a row that has no entry.
    pub fn add(
        &mut self,
        site: Site,
        open: &OpenScan,
        (stored, position): (&Object, &[u8]),
        pass: &mut Pass,
        changes: &mut Changes,
    ) -> Result<()> {
        let Some(id) = stored.id() else { return Ok(()) };
        let (rows, reads) = pass.traced(|machine, frame| match machine.admit(site.scan, open, stored, frame)? {
            true => rows_of(site.stage, site.steps, machine, frame),
            false => Ok(FewRows::new()),
        })?;
        if rows.is_empty() && reads.is_empty() {
            return Ok(());
        }
        pass.record(site.stage, site.input, StagePart::Row(id.clone()), reads);
        pass.keep(&rows);
        pass.weight += ENTRY_WEIGHT;
        changes.add_all(&rows, site.times);
        self.length += rows.len();
        let position = position.into();
        self.by_id.insert(id.clone(), Match { rows, position });
        Ok(())
    }

    pub fn add_all(&mut self, site: Site, open: &OpenScan, pass: &mut Pass, changes: &mut Changes) -> Result<()> {
        let machine = pass.machine;
        machine.read(site.scan, &open.ranges, |stored, _| {
            self.add(site, open, (&stored, &[]), pass, changes)?;
            Ok(Next::Row)
        })?;
        Ok(())
    }

    pub fn remove(&mut self, site: Site, id: &RecordId, pass: &mut Pass, changes: &mut Changes) {
        let Some(found) = self.by_id.remove(id) else { return };
        pass.record(site.stage, site.input, StagePart::Row(id.clone()), Vec::new());
        pass.release(&found.rows);
        pass.weight = pass.weight.saturating_sub(ENTRY_WEIGHT);
        changes.add_all(&found.rows, -site.times);
        self.length -= found.rows.len();
    }

    pub fn remove_all(&mut self, site: Site, pass: &mut Pass, changes: &mut Changes) {
        for id in self.by_id.keys().cloned().collect::<Vec<_>>() {
            self.remove(site, &id, pass, changes);
        }
    }
}
