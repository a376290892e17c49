//! Connects the evaluator to the store and the catalog, for one caller.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use jiff::Timestamp;

use super::events::Trigger;
use super::rules::{AnsweredRule, FoldedRule};
use super::search::KnownStatistics;
use super::sql::PolicyCache;
use super::{Caller, Dependency, Settings, Subqueries, Trace};
use crate::budget::{Budget, Work};
use crate::catalog::visibility::{OnError, allows_use};
use crate::catalog::{Address, Class, Entry, Place, Table};
use crate::clock;
use crate::error::{Cause, Error, Result, bail};
use crate::plan::Output;
use crate::query::syntax::{
    Columns, Command, DefineAnalyzer, DefineFunction, Expr, Level, Part, Policies, Role, Select, Terms,
};
use crate::query::{ColumnTypes, KeyRanges, PROTECTED_PARAMS, Scope, Search, Source, TextStatistics};
use crate::store::{Rows, Transaction, View};
use crate::value::postgres::Type;
use crate::value::{Object, RecordId, Text, Value};

/// The most reads that one evaluation for a subscription may depend on.
const MAX_DEPENDENCIES: usize = 250_000;

/// What `time::now()` gives.
#[derive(Clone, Copy)]
pub enum Clock {
    Real,
    /// One instant, for everything that is evaluated.
    Fixed(Timestamp),
    /// One instant now, and another for the next change: it cannot be folded into a condition.
    PerChange(Timestamp),
}

pub fn needs_identity() -> Error {
    Error::new(Cause::NeedsIdentity, "A shared result reads who is asking")
}

pub struct Runner<'a> {
    pub(super) rows: &'a dyn Rows,
    transaction: Option<&'a Transaction>,
    pub(super) caller: &'a Caller,
    pub(super) settings: &'a Settings,
    budget: &'a Budget,
    clock: Clock,
    pub(super) on_error: OnError,
    /// Set while reads are being traced.
    trace: RefCell<Option<Trace>>,
    subqueries: Option<&'a dyn Subqueries>,
    /// The id that the next subquery was kept under when the same evaluation last ran. The first subquery that is
    /// met takes it, and is spared the search.
    pub expected_subquery_id: Cell<Option<u64>>,
    search: RefCell<Option<Search>>,
    /// Set if the caller stands for all users who give these answers, so that nothing may ask who they are.
    pub(super) answers: Option<&'a [AnsweredRule]>,
    may_read_ahead: bool,
    pub(super) rules: RefCell<Vec<FoldedRule>>,
    pub(super) policies: PolicyCache,
    /// Set while it runs an event.
    pub(super) trigger: Option<Trigger<'a>>,
    /// Set while the definitions that are looked up are being noted.
    definitions_read: RefCell<Option<Vec<Address>>>,
    pub(super) known_statistics: RefCell<Vec<KnownStatistics>>,
    tried_to_write: Cell<bool>,
    /// How many rows its writes have saved, as far as the caller may know. `None` until it runs one.
    pub(super) written: Cell<Option<usize>>,
    has_read_clock: Cell<bool>,
    rows_read: Cell<u64>,
}

impl Settings {
    /// The budget of one statement.
    pub fn budget(&self) -> Budget {
        Budget::new(self.limits, self.query_timeout, None).holding(self.most_memory())
    }

    /// The same, for one whose memory counts against its caller's crowds.
    pub fn budget_of(&self, caller: &Caller) -> Budget {
        self.budget()
            .among(&self.crowds, caller.identity.actor.kind(), Work::New)
    }

    /// What one statement may hold. Rows take several times the bytes that they are counted as.
    pub fn most_memory(&self) -> usize {
        self.transaction_size
            .saturating_add(self.limits.size)
            .saturating_mul(4)
            .min(self.memory)
            .max(64 << 20)
    }
}

impl<'a> Runner<'a> {
    /// For a statement that is not expected to write.
    pub fn reading(rows: &'a dyn Rows, caller: &'a Caller, settings: &'a Settings, budget: &'a Budget) -> Self {
        Self {
            rows,
            transaction: None,
            caller,
            settings,
            budget,
            clock: Clock::Real,
            on_error: OnError::Fail,
            trace: RefCell::default(),
            subqueries: None,
            expected_subquery_id: Cell::new(None),
            search: RefCell::default(),
            answers: None,
            may_read_ahead: true,
            has_read_clock: Cell::new(false),
            rules: RefCell::default(),
            policies: PolicyCache::default(),
            trigger: None,
            definitions_read: RefCell::default(),
            known_statistics: RefCell::default(),
            tried_to_write: Cell::new(false),
            written: Cell::new(None),
            rows_read: Cell::new(0),
        }
    }

    pub fn writing(
        transaction: &'a Transaction,
        caller: &'a Caller,
        settings: &'a Settings,
        budget: &'a Budget,
    ) -> Self {
        let mut runner = Self::reading(transaction, caller, settings, budget);
        runner.transaction = Some(transaction);
        runner
    }

    /// For a subscription, under which a rule that fails hides its row.
    pub fn watching(
        view: &'a View,
        caller: &'a Caller,
        settings: &'a Settings,
        budget: &'a Budget,
        clock: Clock,
    ) -> Self {
        let mut runner = Self::reading(view, caller, settings, budget);
        runner.clock = clock;
        runner.on_error = OnError::Deny;
        runner
    }

    /// While it traces, it takes the results of subqueries from there.
    #[must_use]
    pub fn with_subqueries(mut self, subqueries: Option<&'a dyn Subqueries>) -> Self {
        self.subqueries = subqueries;
        self
    }

    /// For a result that users share. Whatever asks who the caller is fails with [`needs_identity`].
    #[must_use]
    pub fn without_identity(mut self, answers: &'a [AnsweredRule]) -> Self {
        self.answers = Some(answers);
        self
    }

    /// Folds conditions without reading other rows or the clock, so that those parts stay as they were written.
    #[must_use]
    pub fn without_reads(mut self) -> Self {
        self.may_read_ahead = false;
        self
    }

    pub fn place(&self) -> &Place {
        &self.caller.place
    }

    pub fn has_read_clock(&self) -> bool {
        self.has_read_clock.get()
    }

    pub fn scope<'b>(&'b self, vars: &'b Object) -> Scope<'b> {
        Scope::new(self, vars)
    }

    /// Whether evaluation came to a write. With no transaction, it stopped there.
    pub fn tried_to_write(&self) -> bool {
        self.tried_to_write.get()
    }

    /// Runs `work`, and gives what it read. Those reads are not added to a trace around it.
    pub fn traced<T>(&self, work: impl FnOnce() -> T) -> (T, Trace) {
        let outer = self.trace.replace(Some(Trace::default()));
        let result = work();
        (result, self.trace.replace(outer).unwrap_or_default())
    }

    /// Runs `work`, and gives the definitions that it looked up, whether they exist or not.
    pub(super) fn noting_definitions<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<Address>) {
        self.definitions_read.replace(Some(Vec::new()));
        let result = work();
        (result, self.definitions_read.take().unwrap_or_default())
    }

    pub(super) fn is_noting_definitions(&self) -> bool {
        self.definitions_read.borrow().is_some()
    }

    pub(super) fn is_tracing(&self) -> bool {
        self.trace.borrow().is_some()
    }

    pub(super) fn depend_on(&self, dependency: impl FnOnce() -> Dependency) -> Result<()> {
        let mut trace = self.trace.borrow_mut();
        let Some(trace) = &mut *trace else { return Ok(()) };
        if trace.len() >= MAX_DEPENDENCIES {
            let message = format_args!("One row of the result depends on more than {MAX_DEPENDENCIES} reads");
            return Err(Error::new(Cause::Interrupted, message));
        }
        trace.push(dependency());
        Ok(())
    }

    /// Adds reads that were made earlier, because their result is used again.
    pub(super) fn replay(&self, reads: &Trace) {
        if let Some(trace) = &mut *self.trace.borrow_mut() {
            trace.extend_from_slice(reads);
        }
    }

    pub(super) fn transaction(&self, scope: &Scope) -> Result<&'a Transaction> {
        if scope.in_rule {
            bail!("A permission rule cannot write");
        }
        self.tried_to_write.set(true);
        self.transaction
            .ok_or_else(|| Error::new(Cause::Interrupted, "A live query cannot write"))
    }

    /// The schema's expressions run for whoever meets them, so they get no more than the rights of their authors.
    pub(super) fn require_role(&self, least: Role, at: &Place, resource: &str, scope: &Scope) -> Result<()> {
        let Caller { identity, place, .. } = self.caller;
        identity.require_role(least, at, resource)?;
        if scope.in_schema && (least > Role::Editor || at != place) {
            let why = "A function, param or field has at most an Editor's rights in its database. Run this as a statement of its own";
            return Err(identity.refusal("Edit", resource).context(why));
        }
        Ok(())
    }

    pub(super) fn revision(&self) -> usize {
        self.transaction.map_or(0, Transaction::revision)
    }

    pub(super) fn has_written(&self, key: &[u8]) -> bool {
        self.transaction.is_some_and(|transaction| transaction.has_written(key))
    }

    pub(super) fn entry(&self, address: Address) -> Option<Entry> {
        let entry = self.rows.catalog().at(&address).cloned();
        if let Some(read) = &mut *self.definitions_read.borrow_mut()
            && !read.contains(&address)
        {
            read.push(address.clone());
        }
        self.transaction.inspect(|transaction| transaction.depend_on(address));
        entry
    }

    /// A definition in the caller's database.
    pub(super) fn defined(&self, class: Class, name: &str) -> Result<Option<Entry>> {
        self.caller.place.require(Level::Database)?;
        self.caller.identity.require_access(&self.caller.place)?;
        Ok(self.entry(self.caller.place.address(class, name)))
    }

    pub fn find_table(&self, name: &str) -> Result<Option<Arc<Table>>> {
        Ok(self
            .defined(Class::Table, name)?
            .filter(Entry::is_whole)
            .and_then(|entry| entry.as_table().cloned()))
    }

    pub fn table(&self, name: &str) -> Result<Arc<Table>> {
        self.find_table(name)?.ok_or_else(|| {
            let place = &self.caller.place;
            let around = [place.up_to(Level::Namespace).ok(), Some(place.clone())]
                .into_iter()
                .flatten()
                .filter_map(|place| place.own_address());
            let missing = around
                .into_iter()
                .find(|address| self.rows.catalog().at(address).is_none());
            missing.unwrap_or_else(|| place.address(Class::Table, name)).not_found()
        })
    }

    /// Comes before each read of a table's rows.
    pub(super) fn refuse_held(&self, table: &Table) -> Result<()> {
        let is_held = match &table.definition.view {
            Some(_) => self.rows.catalog().is_held(self.place(), table),
            None => table.mirror_types.is_held,
        };
        if is_held && !self.caller.reads_held {
            return Err(Error::held());
        }
        Ok(())
    }

    /// A stored row, with no rule applied.
    pub fn stored(&self, table: &Table, id: &RecordId) -> Result<Option<Object>> {
        self.stored_columns(table, id, Columns::default)
    }

    /// The same, for a reader who will use only some of its columns.
    pub(super) fn stored_columns(
        &self,
        table: &Table,
        id: &RecordId,
        columns: impl FnOnce() -> Columns,
    ) -> Result<Option<Object>> {
        self.refuse_held(table)?;
        let id = &table.stored_id(id);
        self.depend_on(|| Dependency::rows(table.space, KeyRanges::equals("id", id.clone().into()), columns()))?;
        self.count_read()?;
        self.rows.row(table.space, id)
    }

    pub(super) fn count_read(&self) -> Result<()> {
        self.rows_read.update(|rows| rows + 1);
        self.budget.read_row()
    }

    /// A subquery's result: from where it is kept, or else by running it.
    fn subquery(&self, select: &Arc<Select>, output: Output, scope: &Scope) -> Result<Value> {
        let search = self
            .search
            .borrow_mut()
            .take_if(|search| Arc::ptr_eq(&search.list, select));
        if let Some((id, result)) = self.kept_result(select, output, scope)? {
            self.depend_on(|| Dependency::Subquery {
                id,
                searched_for: search.map(|search| search.value),
            })?;
            return Ok(result);
        }
        self.timed(select.timeout.as_ref(), scope, || {
            self.run_select(select, output, scope)
        })
    }

    fn kept_result(&self, select: &Arc<Select>, output: Output, scope: &Scope) -> Result<Option<(u64, Value)>> {
        let Some(subqueries) = self.kept_subqueries() else {
            return Ok(None);
        };
        if let Some(id) = self.expected_subquery_id.take()
            && let Some(result) = subqueries.result_by_id(id, select, output)
        {
            return Ok(Some((id, result)));
        }
        subqueries.result(select, output, scope)
    }

    /// Where the results of subqueries are kept. Only a traced read may use them, since it learns of their changes.
    pub(super) fn kept_subqueries(&self) -> Option<&dyn Subqueries> {
        self.subqueries.filter(|_| self.is_tracing())
    }

    fn timed(&self, timeout: Option<&Expr>, scope: &Scope, work: impl FnOnce() -> Result<Value>) -> Result<Value> {
        match timeout.map(|timeout| scope.eval(timeout)).transpose()? {
            None => work(),
            Some(time) if time.is_none() => work(),
            Some(Value::Duration(time)) => self.budget.within(time, work),
            Some(other) => bail!("TIMEOUT takes a duration, not {}", other.brief()),
        }
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        if self.rows_read.get() > 0 {
            self.settings.rows_read.inc_by(self.rows_read.get());
        }
    }
}

impl Source for Runner<'_> {
    fn budget(&self) -> &Budget {
        self.budget
    }

    fn now(&self) -> Timestamp {
        self.has_read_clock.set(true);
        if let Some(trace) = &mut *self.trace.borrow_mut()
            && trace.last() != Some(&Dependency::Clock)
        {
            trace.push(Dependency::Clock);
        }
        match self.clock {
            Clock::Real => clock::now(),
            Clock::Fixed(now) | Clock::PerChange(now) => now,
        }
    }

    fn is_clock_fixed(&self) -> bool {
        self.may_read_ahead && !matches!(self.clock, Clock::PerChange(_))
    }

    fn may_read_ahead(&self) -> bool {
        self.may_read_ahead
    }

    fn record(&self, id: &RecordId, scope: &Scope) -> Result<Value> {
        self.follow_link(id, &Columns::All, scope)
    }

    fn part_of_record(&self, id: &RecordId, columns: &Columns, scope: &Scope) -> Result<Value> {
        self.follow_link(id, columns, scope)
    }

    fn traverse(&self, from: &RecordId, steps: &[Part], scope: &Scope) -> Result<Value> {
        self.take_steps(from, steps, scope)
    }

    fn is_edge(&self, id: &RecordId, scope: &Scope) -> Result<bool> {
        self.is_visible_edge(id, scope)
    }

    fn set_search(&self, search: Option<Search>) {
        self.search.replace(search);
    }

    fn param(&self, name: &str, scope: &Scope) -> Result<Option<Value>> {
        let Caller { identity, place, .. } = self.caller;
        if PROTECTED_PARAMS.contains(&name) {
            return if self.answers.is_some() {
                Err(needs_identity())
            } else {
                Ok(identity.param(name, place))
            };
        }
        match self.defined(Class::Param, name) {
            Ok(Some(Entry::Param(param))) if allows_use(&param.permission, identity, scope)? => {
                scope.sealed().eval(&param.value).map(Some)
            }
            Ok(Some(_)) => bail!("You don't have permission to view the ${name} parameter"),
            _ => Ok(None),
        }
    }

    fn columns(&self, table: &str) -> Option<Arc<dyn ColumnTypes>> {
        Some(self.rows.catalog().table(&self.caller.place, table)?.clone())
    }

    fn is_triggered(&self) -> bool {
        self.trigger.is_some()
    }

    fn analyzer(&self, name: &str) -> Result<Arc<DefineAnalyzer>> {
        self.find_analyzer(name)?
            .ok_or_else(|| Error::not_found("Analyzer", name))
    }

    fn text_statistics(
        &self,
        table: &Text,
        path: &[Text],
        terms: &Arc<Terms>,
        scope: &Scope,
    ) -> Result<Arc<TextStatistics>> {
        self.statistics(table, path, terms, scope)
    }

    fn has_mirrors(&self) -> bool {
        self.rows.catalog().may_have_mirrors()
    }

    fn mirrors(&self) -> Vec<Arc<dyn ColumnTypes>> {
        let catalog = self.rows.catalog();
        let mirrors = catalog
            .tables(&self.caller.place)
            .filter(|table| table.mirror.is_some());
        mirrors.map(|table| table.clone() as _).collect()
    }

    fn with_labels(&self, column_type: &Type) -> Type {
        if !column_type.has_labels() {
            return column_type.clone();
        }
        let catalog = self.rows.catalog();
        let mut known = catalog
            .tables(&self.caller.place)
            .flat_map(|table| table.mirror_types.columns.values().flatten());
        known.find(|known| *known == column_type).unwrap_or(column_type).clone()
    }

    fn function(&self, name: &str, scope: &Scope) -> Result<Arc<DefineFunction>> {
        match self.defined(Class::Function, name)? {
            Some(Entry::Function(function)) if allows_use(&function.permission, &self.caller.identity, scope)? => {
                Ok(function)
            }
            Some(_) => bail!("You don't have permission to run the fn::{name} function"),
            None => Err(Error::not_found("Function", &format!("fn::{name}"))),
        }
    }

    fn select(&self, select: &Arc<Select>, scope: &Scope) -> Result<Value> {
        let result = self.subquery(select, Output::Results, scope)?;
        Ok(if scope.looks_up_identity(select) {
            result.of_identity()
        } else {
            result
        })
    }

    fn count(&self, select: &Arc<Select>, scope: &Scope) -> Result<Option<Value>> {
        if !Output::can_count(select) || scope.selects_identity(select) {
            return Ok(None);
        }
        self.subquery(select, Output::Count, scope).map(Some)
    }

    fn command(&self, command: &Command, scope: &Scope) -> Result<Value> {
        // What a command may do depends on the caller's role.
        if self.answers.is_some() {
            return Err(needs_identity());
        }
        self.check_in_event(command)?;
        match command {
            Command::Write(write) => self.timed(write.timeout.as_ref(), scope, || self.run_write(write, scope)),
            Command::Define(on_conflict, definition) => self
                .define_as_stated(*on_conflict, definition, scope)
                .map(|()| Value::None),
            Command::Remove { what, if_exists } => self.remove(what, *if_exists, scope).map(|()| Value::None),
            Command::Alter(alter) => self.alter(alter, scope).map(|()| Value::None),
            Command::Rebuild {
                index,
                table,
                if_exists,
                concurrently,
            } => self
                .rebuild(index, table, *if_exists, *concurrently, scope)
                .map(|()| Value::None),
            Command::Info { subject, structure } => self.info(subject, *structure, scope),
            Command::Show(show) => self.show_changes(show, scope),
            Command::Template(template) => self.run_template(template, scope),
        }
    }

    fn passes_policies(&self, policies: &Policies, stored: &Object) -> Result<bool> {
        self.test_policies(policies, stored)
    }
}
