//! Reads the rows of a scan, and lets only those out that pass its condition.

use std::sync::{Arc, LazyLock};

use super::machine::{Each, Flow, Machine};
use crate::error::Result;
use crate::execute::Dependency;
use crate::plan::access::ScanHints;
use crate::plan::order::{Found, Next};
use crate::plan::{Selection, Tables};
use crate::query::KeyRanges;
use crate::sql::eval::Environment;
use crate::sql::plan::{Permissions, Scan};
use crate::sql::scalar::Datum;
use crate::value::{Object, Value};

/// With more alternatives than this, testing a row against them costs more than it saves.
const MAX_SIFTED: usize = 8;

static NO_VARIABLES: LazyLock<Object> = LazyLock::new(Object::default);

/// A scan with the values of one frame put in.
#[derive(Clone)]
pub struct OpenScan {
    pub ranges: KeyRanges,
    /// The table's `PERMISSIONS`, if those apply.
    rules: Option<Arc<Selection>>,
}

impl Machine<'_> {
    pub fn open(&self, scan: &Scan, frame: &mut [Datum]) -> Result<OpenScan> {
        self.runner.refuse_held(&scan.table)?;
        let ranges = scan.cover.ranges(scan, &mut |value| value.eval(frame, self))?;
        if scan.permissions != Permissions::Rules {
            return Ok(OpenScan { ranges, rules: None });
        }
        let scope = self.runner.scope(&NO_VARIABLES);
        let rules = Selection::new(self.runner, scan.table.table.clone(), None, scan.fields.clone(), &scope)?;
        Ok(OpenScan {
            ranges: ranges.and(rules.key_ranges(self.runner.visibility(&scan.table, &scope))),
            rules: Some(rules.into()),
        })
    }

    /// The changes that can alter which rows it gives.
    pub fn dependency(&self, scan: &Scan, open: &OpenScan) -> Dependency {
        let columns = match &open.rules {
            Some(rules) => rules.stored_columns(self.runner.visibility(&scan.table, &self.runner.scope(&NO_VARIABLES))),
            None => scan.fields.clone(),
        };
        Dependency::rows(scan.table.space, open.ranges.clone(), columns)
    }

    /// Finds the stored rows that may be inside these ranges.
    pub fn read(
        &self,
        scan: &Scan,
        ranges: &KeyRanges,
        each: impl FnMut(Object, Found) -> Result<Next>,
    ) -> Result<Flow> {
        if ranges.is_nothing() {
            return Ok(Flow::Next);
        }
        let path = self.runner.narrowest_path(&scan.table, ranges, ScanHints::default())?;
        Ok(if self.runner.scan(&path, each)? {
            Flow::Stop
        } else {
            Flow::Next
        })
    }

    /// Fills the frame with a stored row, and says whether that passes.
    pub fn admit(&self, scan: &Scan, open: &OpenScan, stored: &Object, frame: &mut [Datum]) -> Result<bool> {
        // Only the ranges test the hints, and a row must pass or fail them the same however it was found.
        let sifts = !scan.hints.is_empty() || open.ranges.alternatives().len() <= MAX_SIFTED;
        if sifts && !open.ranges.may_pass(stored) {
            return Ok(false);
        }
        match &open.rules {
            None => self.fill(scan, stored, stored, frame)?,
            Some(rules) => match rules.see(self.runner, stored, &self.runner.scope(&NO_VARIABLES))? {
                Some(Value::Object(visible)) => self.fill(scan, stored, &visible, frame)?,
                _ => return Ok(false),
            },
        }
        scan.condition.test(frame, self)
    }

    pub(super) fn fill(&self, scan: &Scan, stored: &Object, visible: &Object, frame: &mut [Datum]) -> Result<()> {
        for own in &scan.columns {
            frame[own.column.0 as usize] = own.read(stored, visible, self.budget())?;
        }
        Ok(())
    }

    /// Opens a scan, and notes that whatever is being worked out depends on its rows.
    pub(super) fn open_traced(&self, scan: &Scan, frame: &mut [Datum]) -> Result<OpenScan> {
        let open = self.open(scan, frame)?;
        if !open.ranges.is_nothing() {
            self.runner.depend_on(|| self.dependency(scan, &open))?;
        }
        Ok(open)
    }

    pub(super) fn scan(&self, scan: &Scan, frame: &mut [Datum], each: Each) -> Result<Flow> {
        let open = self.open_traced(scan, frame)?;
        self.read(scan, &open.ranges, |stored, _| {
            let stops = self.admit(scan, &open, &stored, frame)? && each(frame)? == Flow::Stop;
            Ok(if stops { Next::Stop } else { Next::Row })
        })
    }
}
