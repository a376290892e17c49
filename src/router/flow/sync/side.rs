//! A SYNC query at one position: how it judges, renders and finds rows there.

use super::tracker::Tracking;
use crate::error::{Error, Result};
use crate::execute::plan::{Plan, Sorted, Wanted, Wishes};
use crate::execute::{Next, Runner, Selection, Trace};
use crate::query::projection::render;
use crate::query::syntax::Select;
use crate::query::{Cover, Scope, Term};
use crate::router::flow::interests::Reader;
use crate::router::query::Query;
use crate::store::View;
use crate::value::{Object, RecordId, Value};

#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub runner: &'a Runner<'a>,
    pub selection: &'a Selection,
    pub query: &'a Query,
    pub select: &'a Select,
    pub view: &'a View,
    /// Given for the position that the flow will stand at.
    pub tracker: Option<&'a dyn Tracking>,
}

impl Side<'_> {
    pub fn scope(&self) -> Scope<'_> {
        self.runner.scope(&self.query.vars)
    }

    pub fn stored(&self, id: &RecordId) -> Result<Option<Object>> {
        self.runner.stored(&self.selection.table, id)
    }

    /// If the row passes the rule and WHERE, what `then` makes of the scope on its visible part.
    pub fn judge<T>(
        &self,
        id: &RecordId,
        stored: Option<&Object>,
        then: impl FnOnce(&Scope) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(stored) = stored else { return self.forget(Reader::Row(id.clone())).map(|()| None) };
        let scope = self.scope();
        let (verdict, mut reads) = self
            .runner
            .traced(|| self.selection.admit(self.runner, stored, &scope)?.map(|row| then(&scope.on(&row))).transpose());
        let is_outside =
            || self.tracker.map_or(Ok(true), |tracker| tracker.admits(stored, self.view).map(|admits| !admits));
        let verdict = match verdict {
            // Whether a row that could never match is evaluated at all depends on the plan, so it may not fail the flow.
            Err(error) if !error.is_fatal() && is_outside()? => None,
            verdict => verdict?,
        };
        if verdict.is_none() && !reads.is_empty() && is_outside()? {
            reads = Trace::default();
        }
        self.record(Reader::Row(id.clone()), reads).map(|()| verdict)
    }

    /// The result for a row that is known to be in the window.
    pub fn show(&self, id: &RecordId, stored: Option<&Object>) -> Result<Value> {
        let lost = || Error::invalid(format_args!("The window of this query lost track of {id}"));
        let stored = stored.cloned().map_or_else(|| self.stored(id)?.ok_or_else(lost), Ok)?;
        let scope = self.scope();
        let (result, reads) = self.runner.traced(|| {
            render(self.select, &scope.on(&self.runner.sight(&self.selection.table, &scope).fields(&stored, &scope)?))
        });
        self.record(Reader::Shown(id.clone()), reads).and(result)
    }

    pub fn record(&self, reader: Reader, reads: Trace) -> Result<()> {
        self.tracker.map_or(Ok(()), |tracker| tracker.record(reader, reads))
    }

    pub fn forget(&self, reader: Reader) -> Result<()> {
        self.record(reader, Trace::default())
    }

    pub fn weigh(&self, shape: usize) -> Result<()> {
        self.tracker.map_or(Ok(()), |tracker| tracker.weigh(shape))
    }

    pub fn cover(&self) -> Cover {
        self.selection.cover(self.runner, &self.scope())
    }

    pub fn plan(&self, cover: &Cover, order: Option<&Wanted>) -> Plan<'_> {
        Plan::new(&self.selection.table, cover, Wishes { order, indexes: None })
    }

    /// Finds the stored rows that may be inside `cover`. Those that plainly are not are passed over.
    pub fn scan(
        &self,
        cover: &Cover,
        order: Option<&Wanted>,
        mut each: impl FnMut(&RecordId, &Object, Sorted, usize) -> Result<Next>,
    ) -> Result<()> {
        if cover.alternatives().is_empty() {
            return Ok(());
        }
        let plan = self.plan(cover, order);
        let passes = |row: &Object, terms: &Vec<Term>| {
            terms.iter().all(|term| term.path.len() > 1 || term.test.passes(row.field(&term.path[0])))
        };
        let sifts = plan.reads_all() || cover.alternatives().len() <= 8;
        let scanned = self.runner.scan(&plan, |stored, sorted, leg| match stored.id() {
            Some(id) if !sifts || cover.alternatives().iter().any(|terms| passes(&stored, terms)) => {
                each(id, &stored, sorted, leg)
            }
            _ => Ok(Next::Row),
        });
        scanned.map(drop)
    }

    pub fn explain(&self, order: Option<&Wanted>) -> Value {
        self.plan(&self.cover(), order).explain().into_iter().map(Value::from).collect()
    }
}
