//! Connects the evaluator to the store and the catalog, for one caller.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use jiff::Timestamp;

use super::{Caller, Settings, Trace, Watch};
use crate::catalog::permit::{OnError, Sight, allows_use};
use crate::catalog::{Address, Class, Entry, Place, Space, Table};
use crate::clock;
use crate::error::{Cause, Error, Result, bail};
use crate::query::syntax::{Action, Command, DefineFunction, Expr, Level, Role, Select};
use crate::query::{Budget, Columns, Cover, PROTECTED_PARAMS, Scope, Source};
use crate::store::{Draft, Rows, View};
use crate::value::{Object, RecordId, Value};

/// The most reads that one evaluation for a subscription may depend on.
const MOST_WATCHES: usize = 250_000;

/// What `time::now()` gives.
#[derive(Clone, Copy)]
pub enum Clock {
    Real,
    /// One instant, for everything that is evaluated.
    Fixed(Timestamp),
    /// One instant now, and another for the next change: it cannot be folded into a condition.
    PerChange(Timestamp),
}

pub type Tallies<'a> = &'a dyn Fn(&Watch) -> Option<usize>;

pub struct Runner<'a> {
    pub(super) rows: &'a dyn Rows,
    draft: Option<&'a Draft>,
    pub(super) caller: &'a Caller,
    pub(super) settings: &'a Settings,
    budget: &'a Budget,
    clock: Clock,
    on_error: OnError,
    /// Set while reads are being traced.
    trace: RefCell<Option<Trace>>,
    pub(super) tallies: Option<Tallies<'a>>,
    rules: RefCell<Vec<FoldedRule>>,
    met_write: Cell<bool>,
    rows_read: Cell<u64>,
}

/// A table's select rule, and the revision of the draft and the reads that it rests on.
struct FoldedRule {
    space: Space,
    revision: usize,
    rule: Arc<Expr>,
    reads: Trace,
}

impl Settings {
    /// The budget of one statement.
    pub fn budget(&self) -> Budget {
        Budget::new(self.limits, self.query_timeout, None).holding(self.most_memory())
    }

    /// What one statement may hold. Rows take several times the bytes that they are counted as.
    pub fn most_memory(&self) -> usize {
        self.transaction_size.saturating_add(self.limits.size).saturating_mul(4).min(self.memory).max(64 << 20)
    }
}

impl<'a> Runner<'a> {
    /// For a statement that is not expected to write.
    pub fn reading(rows: &'a dyn Rows, caller: &'a Caller, settings: &'a Settings, budget: &'a Budget) -> Self {
        Self {
            rows,
            draft: None,
            caller,
            settings,
            budget,
            clock: Clock::Real,
            on_error: OnError::Fail,
            trace: RefCell::default(),
            tallies: None,
            rules: RefCell::default(),
            met_write: Cell::new(false),
            rows_read: Cell::new(0),
        }
    }

    pub fn writing(draft: &'a Draft, caller: &'a Caller, settings: &'a Settings, budget: &'a Budget) -> Self {
        let mut runner = Self::reading(draft, caller, settings, budget);
        runner.draft = Some(draft);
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
        (runner.clock, runner.on_error) = (clock, OnError::Deny);
        runner
    }

    /// Takes counts from `tallies` where it has them, and does not count those rows again.
    #[must_use]
    pub fn with_tallies(mut self, tallies: Tallies<'a>) -> Self {
        self.tallies = Some(tallies);
        self
    }

    pub fn scope<'b>(&'b self, vars: &'b Object) -> Scope<'b> {
        Scope::new(self, vars)
    }

    /// Whether evaluation came to a write. With no draft, it stopped there.
    pub fn met_write(&self) -> bool {
        self.met_write.get()
    }

    /// Runs `work`, and gives what it read. Those reads are not added to a trace around it.
    pub fn traced<T>(&self, work: impl FnOnce() -> T) -> (T, Trace) {
        let outer = self.trace.replace(Some(Trace::default()));
        let result = work();
        (result, self.trace.replace(outer).unwrap_or_default())
    }

    pub(super) fn watch(&self, watch: impl FnOnce() -> (Watch, Option<usize>)) -> Result<()> {
        if let Some(trace) = &mut *self.trace.borrow_mut() {
            if trace.watches.len() >= MOST_WATCHES {
                return Err(Error::new(
                    Cause::Interrupted,
                    format_args!("One row of the result depends on more than {MOST_WATCHES} reads"),
                ));
            }
            trace.watches.push(watch());
        }
        Ok(())
    }

    pub(super) fn draft(&self, scope: &Scope) -> Result<&'a Draft> {
        if scope.in_rule {
            bail!("A permission rule cannot write");
        }
        self.met_write.set(true);
        self.draft.ok_or_else(|| Error::new(Cause::Interrupted, "A live query cannot write"))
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
        self.draft.map_or(0, Draft::revision)
    }

    pub(super) fn has_written(&self, key: &[u8]) -> bool {
        self.draft.is_some_and(|draft| draft.has_written(key))
    }

    pub(super) fn entry(&self, address: Address) -> Option<Entry> {
        let entry = self.rows.catalog().at(&address).cloned();
        self.draft.inspect(|draft| draft.depend_on(address));
        entry
    }

    /// A definition in the caller's database.
    fn defined(&self, class: Class, name: &str) -> Result<Option<Entry>> {
        self.caller.place.require(Level::Database)?;
        self.caller.identity.require_entry(&self.caller.place)?;
        Ok(self.entry(self.caller.place.address(class, name)))
    }

    pub fn find_table(&self, name: &str) -> Result<Option<Arc<Table>>> {
        Ok(self.defined(Class::Table, name)?.and_then(|entry| entry.as_table().cloned()))
    }

    pub fn table(&self, name: &str) -> Result<Arc<Table>> {
        self.find_table(name)?.ok_or_else(|| {
            let place = &self.caller.place;
            let around = [place.up_to(Level::Namespace).ok(), Some(place.clone())]
                .into_iter()
                .flatten()
                .filter_map(|place| place.own_address());
            let missing = around.into_iter().find(|address| self.rows.catalog().at(address).is_none());
            missing.unwrap_or_else(|| place.address(Class::Table, name)).not_found()
        })
    }

    pub fn sight<'t>(&self, table: &'t Table, scope: &Scope) -> Sight<'t> {
        Sight::new(table, &self.caller.identity, scope, self.on_error)
    }

    /// The table's folded select rule, worked out once for as long as nothing is written.
    pub(super) fn select_rule(&self, sight: Sight, scope: &Scope) -> Result<Arc<Expr>> {
        static ALWAYS: std::sync::LazyLock<Arc<Expr>> = std::sync::LazyLock::new(|| Expr::TRUE.into());
        if !sight.filtered {
            return Ok(ALWAYS.clone());
        }
        let (space, revision) = (sight.table.space, self.revision());
        let reuse = |folded: &FoldedRule| {
            self.trace.borrow_mut().iter_mut().for_each(|trace| trace.absorb(&folded.reads));
            folded.rule.clone()
        };
        if let Some(folded) =
            self.rules.borrow().iter().find(|folded| (folded.space, folded.revision) == (space, revision))
        {
            return Ok(reuse(folded));
        }
        let (rule, reads) = self.traced(|| sight.fold_rule(Action::Select, scope));
        let folded = FoldedRule { space, revision, rule: rule?.into(), reads };
        let (rule, mut rules) = (reuse(&folded), self.rules.borrow_mut());
        rules.retain(|folded| folded.revision == revision);
        rules.push(folded);
        Ok(rule)
    }

    /// A stored row, with no rule applied.
    pub fn stored(&self, table: &Table, id: &RecordId) -> Result<Option<Object>> {
        self.watch(|| {
            (Watch { space: table.space, cover: Cover::equals("id", id.clone().into()), counted: None }, None)
        })?;
        self.count_read()?;
        self.rows.row(table.space, id)
    }

    pub(super) fn count_read(&self) -> Result<()> {
        self.rows_read.set(self.rows_read.get() + 1);
        self.budget.weigh(1024)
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
        self.trace.borrow_mut().iter_mut().for_each(|trace| trace.clock = true);
        match self.clock {
            Clock::Real => clock::now(),
            Clock::Fixed(now) | Clock::PerChange(now) => now,
        }
    }

    fn is_clock_fixed(&self) -> bool {
        !matches!(self.clock, Clock::PerChange(_))
    }

    fn record(&self, id: &RecordId, scope: &Scope) -> Result<Value> {
        if id.key().holds_unknown() {
            return Ok(Value::None);
        }
        let Some(table) = self.find_table(id.table())? else { return Ok(Value::None) };
        let Some(stored) = self.stored(&table, id)? else { return Ok(Value::None) };
        let sight = self.sight(&table, scope);
        Ok(sight.see(&stored, &*self.select_rule(sight, scope)?, scope)?.unwrap_or_default())
    }

    fn param(&self, name: &str, scope: &Scope) -> Result<Option<Value>> {
        let Caller { identity, place, .. } = self.caller;
        if PROTECTED_PARAMS.contains(&name) {
            return Ok(identity.param(name, place));
        }
        match self.defined(Class::Param, name) {
            Ok(Some(Entry::Param(param))) if allows_use(&param.permission, identity, scope)? => {
                scope.sealed().eval(&param.value).map(Some)
            }
            Ok(Some(_)) => bail!("You don't have permission to view the ${name} parameter"),
            _ => Ok(None),
        }
    }

    fn columns(&self, table: &str) -> Option<Arc<dyn Columns>> {
        Some(self.find_table(table).ok()??)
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

    fn select(&self, select: &Select, scope: &Scope) -> Result<Value> {
        let result = self.timed(select.timeout.as_ref(), scope, || self.run_select(select, scope))?;
        Ok(if scope.looks_up_identity(select) { result.of_identity() } else { result })
    }

    fn count(&self, select: &Select, scope: &Scope) -> Result<Option<usize>> {
        if scope.selects_identity(select) { Ok(None) } else { self.count_rows(select, scope) }
    }

    fn command(&self, command: &Command, scope: &Scope) -> Result<Value> {
        match command {
            Command::Write(write) => self.timed(write.timeout.as_ref(), scope, || self.run_write(write, scope)),
            Command::Define(presence, definition) => self.define(*presence, definition, scope).map(|()| Value::None),
            Command::Remove { what, if_exists } => self.remove(what, *if_exists, scope).map(|()| Value::None),
            Command::Info(subject) => self.info(subject, scope),
        }
    }
}
