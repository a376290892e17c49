//! A plan at one position: how it tests, renders and finds rows there.

use parking_lot::Mutex;

use crate::catalog::visibility::Visibility;
use crate::error::{Error, Result};
use crate::execute::{Runner, Trace};
use crate::plan::access::{AccessPath, ScanHints, SortColumn};
use crate::plan::links::most_linked_rows;
use crate::plan::order::{Found, Next};
use crate::plan::subquery_fields::SubqueryFields;
use crate::plan::{Plan, Selection, Tables};
use crate::query::projection::{project_by, render};
use crate::query::syntax::Expr;
use crate::query::{Inputs, KeyRanges, Scope, Source};
use crate::router::account::Charge;
use crate::router::dependencies::{Dependencies, Reader};
use crate::router::index::Resolver;
use crate::router::services::Options;
use crate::store::View;
use crate::value::{Object, RecordId, Value};

/// The results of a subscription are kept up to this weight. Past it, they are evaluated when they are needed.
const MAX_KEPT: usize = 12 << 20;
/// With more alternatives than this, testing a row against them costs more than it saves.
const MAX_SIFTED: usize = 8;

#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    pub runner: &'a Runner<'a>,
    pub plan: &'a Plan,
    pub selection: &'a Selection,
    pub subquery_fields: &'a SubqueryFields,
    pub scope: Scope<'a>,
    pub view: &'a View,
    /// Given for the position that a node will stand at.
    pub recorder: Option<Recorder<'a>>,
}

/// Notes what each evaluation reads, within the node's budget.
#[derive(Clone, Copy)]
pub struct Recorder<'a> {
    pub dependencies: &'a Mutex<Dependencies>,
    pub charge: &'a Charge,
    pub options: &'a Options,
    /// Its result is a value in another query, so all of it must be kept.
    pub is_subquery: bool,
}

/// A row's result before and after some of its fields were worked out again.
pub struct Refreshed {
    /// As the row spells it now.
    pub id: RecordId,
    pub old: Value,
    pub new: Value,
}

impl<'a> Evaluator<'a> {
    pub fn visibility(&self) -> Visibility<'a> {
        self.runner.visibility(&self.selection.table, &self.scope)
    }

    pub fn stored(&self, id: &RecordId) -> Result<Option<Object>> {
        self.runner.stored(&self.selection.table, id)
    }

    /// The same, but noting no reads.
    pub fn unrecorded(&self) -> Self {
        Self {
            recorder: None,
            ..*self
        }
    }

    /// If the row passes the rule and WHERE, what `then` makes of the scope on its visible part.
    pub fn matching<T>(
        &self,
        id: &RecordId,
        stored: Option<&Object>,
        then: impl FnOnce(&Scope) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(stored) = stored else {
            self.forget(Reader::Row(id.clone()));
            return Ok(None);
        };
        let (outcome, mut reads) = self.traced(|| self.evaluate(stored, then));
        let outcome = match outcome {
            // Whether a row that could never match is evaluated at all depends on the access path.
            // So it may not fail the query.
            Err(error) if !error.is_fatal() && !self.is_listened_for(stored)? => None,
            outcome => outcome?,
        };
        // Such a row stays out until the index reports it, whatever else it read.
        if outcome.is_none() && !reads.is_empty() && !self.is_listened_for(stored)? {
            reads.clear();
        }
        self.record(Reader::Row(id.clone()), reads)?;
        Ok(outcome)
    }

    /// Like [`Self::matching`], but any failure is the query's.
    pub fn evaluate<T>(&self, stored: &Object, then: impl FnOnce(&Scope) -> Result<T>) -> Result<Option<T>> {
        match self.selection.admit(self.runner, stored, &self.scope)? {
            Some(row) => then(&self.scope.on(&row)).map(Some),
            None => Ok(None),
        }
    }

    /// The result for the scope's row.
    pub fn render(&self, id: &RecordId, scope: &Scope) -> Result<Value> {
        let Some(recorder) = self.recorder.filter(|_| !self.subquery_fields.fields.is_empty()) else {
            return render(&self.plan.select, scope);
        };
        let input = self.subquery_fields.columns.pick(scope.row);
        recorder.dependencies.lock().set_field_input(id, Some(input));
        project_by(&self.plan.select.projection, scope, |place, field| {
            match self.subquery_fields.at(place) {
                Some(_) => self.subquery_field(id, place, &field.expr, scope),
                None => scope.eval(&field.expr),
            }
        })
    }

    fn subquery_field(&self, id: &RecordId, place: usize, expr: &Expr, scope: &Scope) -> Result<Value> {
        let (value, reads) = self.traced(|| scope.eval(expr));
        self.record(Reader::Field(id.clone(), place), reads)?;
        value
    }

    /// A row's result with the subquery fields at these places worked out again. `None` if the row has left.
    pub fn refresh_fields(
        &self,
        id: &RecordId,
        places: &[usize],
        old: impl FnOnce() -> Result<Value>,
    ) -> Result<Option<Refreshed>> {
        let Some(Recorder { dependencies, .. }) = self.recorder else {
            return Ok(None);
        };
        let input = dependencies.lock().field_input(id).cloned();
        let Some(input) = input else { return Ok(None) };
        let old = old()?;
        let Value::Object(mut new) = old.clone() else {
            return Ok(None);
        };
        let fields = self.plan.select.projection.fields();
        for field in places.iter().filter_map(|place| self.subquery_fields.at(*place)) {
            // With the same row, and nothing else read on the way, it comes to the same subquery as last time.
            let known = dependencies
                .lock()
                .only_subquery(&Reader::Field(id.clone(), field.place));
            self.runner
                .expected_subquery_id
                .set(known.filter(|_| field.meets_each_select_once));
            let value = self.subquery_field(id, field.place, &fields[field.place].expr, &self.scope.on(&input));
            self.runner.expected_subquery_id.set(None);
            new.insert(field.name.clone(), value?);
        }
        let new = new.into();
        self.scope.budget().limits.check(&new)?;
        let id = match input.field("id") {
            Value::Record(spelled, _) => spelled.clone(),
            _ => id.clone(),
        };
        Ok(Some(Refreshed { id, old, new }))
    }

    /// For a row that has left the result.
    pub fn forget_fields(&self, id: &RecordId) {
        let Some(recorder) = self.recorder.filter(|_| !self.subquery_fields.fields.is_empty()) else {
            return;
        };
        let mut dependencies = recorder.dependencies.lock();
        dependencies.set_field_input(id, None);
        for field in &self.subquery_fields.fields {
            dependencies.forget(Reader::Field(id.clone(), field.place));
        }
    }

    /// The result for a row that is known to be in the window.
    pub fn show(&self, id: &RecordId, stored: Option<&Object>) -> Result<Value> {
        let stored = match stored {
            Some(stored) => Some(stored.clone()),
            None => self.stored(id)?,
        };
        let stored =
            stored.ok_or_else(|| Error::invalid(format_args!("The window of this query lost track of {id}")))?;
        let (result, reads) = self.traced(|| {
            let row = self.selection.visible_part(self.runner, &stored, &self.scope)?;
            self.render(id, &self.scope.on(&row))
        });
        self.record(Reader::Shown(id.clone()), reads)?;
        result
    }

    pub fn traced<T>(&self, work: impl FnOnce() -> T) -> (T, Trace) {
        if self.recorder.is_some() {
            self.runner.traced(work)
        } else {
            (work(), Trace::new())
        }
    }

    pub fn record(&self, reader: Reader, reads: Trace) -> Result<()> {
        let Some(recorder) = self.recorder else { return Ok(()) };
        let may_grow = !reads.is_empty();
        recorder.dependencies.lock().record(reader, reads);
        if may_grow { self.check_weight(0) } else { Ok(()) }
    }

    pub fn forget(&self, reader: Reader) {
        if let Some(recorder) = self.recorder {
            recorder.dependencies.lock().forget(reader);
        }
    }

    /// Fails if the node, with a result of this weight, is past its budget.
    pub fn check_weight(&self, result: usize) -> Result<()> {
        let Some(Recorder {
            dependencies,
            charge,
            options,
            ..
        }) = self.recorder
        else {
            return Ok(());
        };
        charge.check(result + dependencies.lock().weight(), options)
    }

    /// Whether results of this weight should be kept. It fails if they must be, and do not fit.
    pub fn may_keep(&self, weight: usize) -> Result<bool> {
        match self.recorder {
            Some(Recorder { is_subquery: true, .. }) => {
                self.scope.budget().limits.check_size(weight / 4)?;
                self.check_weight(weight).map(|()| true)
            }
            Some(Recorder { charge, options, .. }) => Ok(weight <= MAX_KEPT && charge.has_spare_room(weight, options)),
            None => Ok(weight <= MAX_KEPT),
        }
    }

    pub fn has_room_for_dispensable(&self) -> bool {
        self.recorder
            .is_none_or(|recorder| recorder.charge.has_room_for_dispensable(recorder.options))
    }

    /// Whether the node's entries in the predicate index pass this row.
    fn is_listened_for(&self, row: &Object) -> Result<bool> {
        let Some(recorder) = self.recorder else {
            return Ok(false);
        };
        let resolver = Resolver::new(self.view);
        for entry in recorder.dependencies.lock().own_table() {
            if entry.admits(row, &resolver)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether what a row gives depends on nothing but that row.
    pub fn is_local(&self) -> bool {
        let functions = |name: &str| self.runner.function(name, &self.scope.for_rule()).ok();
        let mut inputs = Inputs::of(&self.selection.rule.residual, &functions);
        inputs.add(&self.selection.filter, &functions);
        self.plan
            .select
            .output_clauses()
            .for_each(|clause| inputs.add(clause, &functions));
        let visibility = self.visibility();
        let rule_computes = visibility.filtered && self.selection.table.rules_read_computed();
        let is_all_stored = visibility.shows_stored_columns(&self.selection.columns) && !rule_computes;
        let has_link_pin = self.selection.rule.pins.iter().any(|pin| pin.path.len() > 1);
        !inputs.records && !inputs.clock && self.plan.select.fetch.is_empty() && is_all_stored && !has_link_pin
    }

    /// Covers the rows of the result, for reading all of them.
    pub fn key_ranges(&self) -> Result<KeyRanges> {
        self.joined(&self.selection.key_ranges(self.visibility()))
    }

    /// With each test through a link made on the linked table, where that spares a scan.
    pub fn joined(&self, key_ranges: &KeyRanges) -> Result<KeyRanges> {
        self.runner
            .join_from_links(&self.selection.table, key_ranges, most_linked_rows(self.plan.limit))
    }

    pub fn access_path(&self, key_ranges: &KeyRanges, order: Option<&[SortColumn]>) -> AccessPath<'a> {
        AccessPath::new(&self.selection.table, key_ranges, ScanHints { order, indexes: None })
    }

    /// Finds the stored rows that may be inside `key_ranges`. Those that plainly are not are passed over.
    pub fn scan(
        &self,
        key_ranges: &KeyRanges,
        order: Option<&[SortColumn]>,
        each: impl FnMut(&RecordId, &Object, Found) -> Result<Next>,
    ) -> Result<()> {
        self.scan_until(key_ranges, order, |_, _| false, each)
    }

    /// The same, leaving each range at the first row that `is_past_end`.
    pub fn scan_until(
        &self,
        key_ranges: &KeyRanges,
        order: Option<&[SortColumn]>,
        is_past_end: impl Fn(&Object, Found) -> bool,
        mut each: impl FnMut(&RecordId, &Object, Found) -> Result<Next>,
    ) -> Result<()> {
        if key_ranges.is_nothing() {
            return Ok(());
        }
        let hints = ScanHints { order, indexes: None };
        let path = self.runner.narrowest_path(&self.selection.table, key_ranges, hints)?;
        let sifts = path.reads_all() || key_ranges.alternatives().len() <= MAX_SIFTED;
        self.runner.scan(&path, |stored, found| match stored.id() {
            _ if is_past_end(&stored, found) => Ok(Next::Range),
            Some(id) if !sifts || key_ranges.may_pass(&stored) => each(id, &stored, found),
            _ => Ok(Next::Row),
        })?;
        Ok(())
    }
}
