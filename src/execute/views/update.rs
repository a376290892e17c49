//! Takes one view through some changes. Its rows are written at the end, so a group that many of them touch is written once.

use std::borrow::Cow;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::groups::{Group, Step};
use super::reads::Reader;
use super::state::{Part, State, damaged, encoded};
use super::{Maintenance, ROW_WEIGHT, RowChange};
use crate::catalog::{Space, Table};
use crate::error::{Cause, Error, Result, bail};
use crate::execute::builds::writes::{self, Writer};
use crate::execute::index::EntryChange;
use crate::execute::{Dependency, Trace, counts, index};
use crate::object;
use crate::plan::Selection;
use crate::plan::access::{AccessPath, ScanHints};
use crate::plan::group::{Grouping, marked_as_mirrored};
use crate::plan::order::Next;
use crate::query::KeyRanges;
use crate::query::projection::render;
use crate::query::syntax::{Expr, Select};
use crate::store::{KeyRange, Rows};
use crate::value::{Object, RecordId, Text, Value, cbor};

pub struct Update<'a> {
    work: &'a Maintenance<'a>,
    view: Arc<Table>,
    select: Arc<Select>,
    grouping: Option<Grouping>,
    state: State<'a>,
    /// The groups that have been touched, by their keys.
    groups: BTreeMap<Value, Group>,
    /// Without groups: by record key, what each source that has changed now gives.
    results: BTreeMap<Value, BTreeMap<Text, Option<Value>>>,
    /// The rows to write, by their record keys. `None` deletes.
    rows: BTreeMap<Value, Option<Value>>,
    /// About how much memory the work since the last write takes.
    weight: usize,
    /// If `view` is a staged twin of the view: where the view itself has its rows.
    twin_of: Option<Space>,
}

impl<'a> Update<'a> {
    pub fn new(work: &'a Maintenance<'a>, view: Arc<Table>) -> Result<Self> {
        let select = view.definition.view.clone().ok_or_else(damaged)?;
        Ok(Self {
            work,
            grouping: Grouping::of_view(&select)?,
            select,
            state: State {
                transaction: work.transaction,
                space: view.view_state.ok_or_else(damaged)?,
            },
            view,
            groups: BTreeMap::new(),
            results: BTreeMap::new(),
            rows: BTreeMap::new(),
            weight: 0,
            twin_of: None,
        })
    }

    /// For a twin of a view in staged spaces. Nobody reads it, so it is written a batch at a time.
    pub fn of_twin(work: &'a Maintenance<'a>, twin: Arc<Table>, view: &Table) -> Result<Self> {
        let mut update = Self::new(work, twin)?;
        update.twin_of = Some(view.space);
        Ok(update)
    }

    pub fn source_changed(&mut self, change: &RowChange) -> Result<()> {
        let source = self.work.runner.table(&change.table)?;
        match &change.after {
            Some(row) if change.is_dropped => match self.contribution(&source, row)?.0 {
                Some(contribution) => self.apply(&source, &change.id, &contribution, Step::AddForGood),
                None => Ok(()),
            },
            _ => self.refresh_stored(&source, &change.id),
        }
    }

    /// Evaluates again whatever has read these rows through a link or a subquery, once however many it has read.
    pub fn rows_changed(&mut self, changes: &[RowChange]) -> Result<()> {
        let readers: BTreeSet<Reader> = self.state.readers_of(changes)?.collect::<Result<_>>()?;
        for reader in readers {
            match reader {
                Reader::Member(source, Value::Record(id, _)) => {
                    self.refresh_stored(&*self.work.runner.table(&source)?, &id)?;
                }
                Reader::Group(key) => _ = self.group(&key)?,
                Reader::Member(..) => return Err(damaged()),
            }
        }
        Ok(())
    }

    /// For a view with a new query: its result takes the place of whatever rows the table has.
    pub fn fill(&mut self) -> Result<()> {
        let view = self.view.clone();
        self.each_row(&view, |update, id, _| {
            update.rows.insert(id.key().clone(), None);
            Ok(())
        })?;
        self.refresh_all()
    }

    /// Evaluates every member and group again. Only those that come out differently are written.
    pub fn refresh_all(&mut self) -> Result<()> {
        let state = self.state;
        for name in self.select.clone().tables() {
            let source = self.work.runner.table(name)?;
            // A table that gets a new space loses rows with no change for each.
            let members = KeyRange::prefixed(state.key(Part::Members, &[&name.clone().into()]));
            for member in state.scan(&members) {
                let id = member?.id().cloned().ok_or_else(damaged)?;
                if state.transaction.row(source.space, &id)?.is_none() {
                    self.refresh(&source, &id, None)?;
                }
            }
            self.each_row(&source, |update, id, row| update.refresh(&source, id, Some(row)))?;
        }
        for group in state.scan(&KeyRange::prefixed(state.key(Part::Groups, &[]))) {
            self.group(group?.field("key"))?;
            self.write_if_full()?;
        }
        Ok(())
    }

    fn write_if_full(&mut self) -> Result<()> {
        if self.twin_of.is_some() && self.weight >= self.work.batch() {
            self.finish()?;
            self.work.load_if_full()?;
        }
        Ok(())
    }

    fn each_row(
        &mut self,
        table: &Table,
        mut each: impl FnMut(&mut Self, &RecordId, &Object) -> Result<()>,
    ) -> Result<()> {
        let all_rows = AccessPath::new(table, &KeyRanges::everything(), ScanHints::default());
        let runner = self.work.runner;
        let scanned = runner.scan(&all_rows, |row, _| {
            each(self, row.id().ok_or_else(damaged)?, &row)?;
            Ok(Next::Row)
        });
        scanned.map(drop)
    }

    fn refresh_stored(&mut self, source: &Table, id: &RecordId) -> Result<()> {
        self.work.runner.count_read()?;
        let row = self.work.transaction.row(source.space, id)?;
        self.refresh(source, id, row.as_ref())
    }

    /// Replaces what a source row has contributed with what it contributes now.
    pub fn refresh(&mut self, source: &Table, id: &RecordId, row: Option<&Object>) -> Result<()> {
        let key = self
            .state
            .key(Part::Members, &[&source.name().clone().into(), id.key()]);
        let old = self.state.get(&key)?.unwrap_or_default();
        let (new, trace) = match row {
            Some(row) => self.contribution(source, row)?,
            None => (None, Trace::new()),
        };
        let reader = Reader::Member(source.name().clone(), id.clone().into());
        let reads = self.state.file_reads(&reader, old.field("reads"), &trace)?;

        self.weight += ROW_WEIGHT + old.weight() + reads.weight() + new.as_ref().map_or(0, Value::weight);

        let before = old.get("contribution");
        // Without groups, the view's row is the contribution, so the member only notes that there is one.
        let after = new
            .clone()
            .map(|new| if self.grouping.is_some() { new } else { true.into() });
        let is_same = matches!((before, &after), (Some(before), Some(after)) if before.is_identical(after));
        if !is_same || self.grouping.is_none() {
            if let Some(before) = before {
                self.apply(source, id, before, Step::Remove)?;
            }
            if let Some(new) = &new {
                self.apply(source, id, new, Step::Add)?;
            }
        }

        let mut member = object! { "id" => id.clone() };
        if let Some(after) = after {
            member.insert("contribution", after);
        }
        if !reads.elements().is_empty() {
            member.insert("reads", reads);
        }
        // A row that neither contributes nor reads needs no member.
        self.state.set(key, (member.len() > 1).then_some(&member))?;
        self.write_if_full()
    }

    /// A row's group key and its inputs to the aggregates or, with no groups, its result. `None` if it is not in the view.
    fn contribution(&self, source: &Table, stored: &Object) -> Result<(Option<Value>, Trace)> {
        let Maintenance { runner, scope, .. } = self.work;
        let (contribution, trace) = self.evaluate(|| {
            let source = runner.table(source.name())?;
            let selection = Selection::under(*runner, Expr::TRUE, source, self.select.filter.as_ref(), scope)?;
            let Some(row) = selection.admit(*runner, stored, scope)? else {
                return Ok(None);
            };
            let scope = scope.on(&row);
            let Some(grouping) = &self.grouping else {
                return as_row(render(&self.select, &scope)?).map(Some);
            };
            let contribution = grouping.contribution(&scope)?;
            // What is added must be exactly what will be read back to be taken out.
            let parts = object! { "key" => contribution.key, "inputs" => contribution.inputs };
            Ok(Some(cbor::load(&encoded(&parts))?.into()))
        })?;
        Ok((contribution.flatten(), trace))
    }

    /// Runs a part of the query, and gives what it read. The result is `None` if it failed and is left out.
    fn evaluate<T>(&self, work: impl Fn() -> Result<T>) -> Result<(Option<T>, Trace)> {
        let runner = self.work.runner;
        let timed = || {
            if self.work.is_following() {
                // The time limit is then for each row, since the follower cannot split its commit.
                self.work.scope.budget().within(runner.settings.query_timeout, &work)
            } else {
                work()
            }
        };
        let (result, trace) = loop {
            let ((result, trace), definitions) = runner.noting_definitions(|| runner.traced(timed));
            for address in &definitions {
                self.state.note_definition(address)?;
            }
            if !self.work.catch_up_with(&trace)? {
                break (result, trace);
            }
        };
        let own_space = self.twin_of.unwrap_or(self.view.space);
        let is_own = |read: &Dependency| matches!(read, Dependency::Rows { space, .. } if *space == own_space);
        if trace.iter().any(is_own) || self.work.is_circling(&trace) {
            let cycle = Err(Error::invalid("It reads its own rows: views cannot form a cycle"));
            return Ok((self.unless_left_out(cycle)?, Trace::new()));
        }
        Ok((self.unless_left_out(result)?, trace))
    }

    fn unless_left_out<T>(&self, result: Result<T>) -> Result<Option<T>> {
        // A row that passes a limit would pass it again each time that the follower tried.
        let is_of_row = |error: &Error| {
            !error.is_fatal()
                || matches!(
                    error.cause(),
                    Cause::TimedOut(_) | Cause::Exhausted | Cause::Interrupted
                )
        };
        match result {
            Err(error) if self.work.is_following() && is_of_row(&error) => {
                // The message may quote the row, which the log must not hold.
                tracing::warn!(view = %self.view.name(), "left a row out of a view, since its query fails on it");
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    fn apply(&mut self, source: &Table, id: &RecordId, contribution: &Value, step: Step) -> Result<()> {
        if self.grouping.is_none() {
            let row = (step != Step::Remove).then(|| contribution.clone());
            let by_source = self.results.entry(id.key().clone()).or_default();
            by_source.insert(source.name().clone(), row);
            return Ok(());
        }
        let state = self.state;
        let key = contribution.field("key");
        self.group(key)?
            .apply(state, key, contribution.field("inputs").elements(), step)
    }

    /// Without groups, a row keeps its key, so two sources cannot both have it once all changes are in.
    fn only_result(&self, key: &Value, mut changed: BTreeMap<Text, Option<Value>>) -> Result<Option<Value>> {
        let mut found: Option<(&Text, Value)> = None;
        for source in self.select.tables() {
            let result = match changed.remove(source) {
                Some(result) => result,
                None => self.unchanged_result(source, key)?,
            };
            let Some(result) = result else { continue };
            if let Some((other, _)) = found {
                let id = RecordId::new(source.clone(), key.clone());
                return self.unless_left_out(Err(Error::invalid(format_args!(
                    "{id} has the same key as a row of '{other}', so the two would be one row of the view"
                ))));
            }
            found = Some((source, result));
        }
        Ok(found.map(|(_, result)| result))
    }

    /// What a source that has not changed gives for this key.
    fn unchanged_result(&self, source: &Text, key: &Value) -> Result<Option<Value>> {
        let member = self.state.key(Part::Members, &[&source.clone().into(), key]);
        let member = self.state.get(&member)?.unwrap_or_default();
        let (Some(id), Some(_)) = (member.id(), member.get("contribution")) else {
            return Ok(None);
        };
        let source = self.work.runner.table(source)?;
        match self.work.transaction.row(source.space, id)? {
            Some(row) => Ok(self.contribution(&source, &row)?.0),
            None => Ok(None),
        }
    }

    fn group(&mut self, key: &Value) -> Result<&mut Group> {
        let grouping = self.grouping.as_ref().ok_or_else(damaged)?;
        Ok(match self.groups.entry(key.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                self.weight += ROW_WEIGHT + key.weight();
                entry.insert(Group::load(self.state, grouping, key)?)
            }
        })
    }

    /// Writes the groups and rows, and gives the changes to the latter.
    pub fn finish(&mut self) -> Result<Vec<RowChange>> {
        self.weight = 0;
        for mut group in std::mem::take(&mut self.groups).into_values() {
            let (row, trace) = match &self.grouping {
                Some(grouping) if group.rows > 0 => self.evaluate(|| self.group_row(grouping, &group))?,
                _ => (None, Trace::new()),
            };
            let reader = Reader::Group(group.key.clone());
            group.reads = self.state.file_reads(&reader, &group.reads, &trace)?;
            // An equal key may be there in another form, which `insert` would keep.
            self.rows.remove(&group.key);
            self.rows.insert(group.key.clone(), row);
            group.save(self.state)?;
        }
        for (key, by_source) in std::mem::take(&mut self.results) {
            let row = self.only_result(&key, by_source)?;
            self.rows.insert(key, row);
        }
        let mut changes = Vec::new();
        for (key, row) in std::mem::take(&mut self.rows) {
            changes.push(self.row_change(key, row)?);
        }
        changes.retain(RowChange::differs);
        self.work.write_rows(&self.view, &changes)?;
        Ok(changes)
    }

    fn group_row(&self, grouping: &Grouping, group: &Group) -> Result<Value> {
        let scope = &self.work.scope;
        let is_of_mirror = grouping.is_of_mirror(scope);
        // Storing the key took the marks off a mirror's values.
        let marked = |part: &Value| {
            if is_of_mirror {
                marked_as_mirrored(part.clone())
            } else {
                part.clone()
            }
        };
        let key = group.key.elements().iter().map(marked).collect();
        let (_, result) = grouping.result_from(&self.select, &key, group.values(is_of_mirror)?, scope)?;
        as_row(result)
    }

    fn row_change(&self, key: Value, result: Option<Value>) -> Result<RowChange> {
        let Value::Record(id, _) = Value::from(RecordId::new(self.view.name().clone(), key.to_local())).to_local()
        else {
            return Err(damaged());
        };
        let before = self.work.transaction.row(self.view.space, &id)?;
        let after = match result {
            Some(Value::Object(mut row)) => {
                row.insert("id", id.clone());
                self.unless_left_out(self.fit(&id, row))?
            }
            _ => None,
        };
        Ok(RowChange {
            table: self.view.name().clone(),
            space: self.view.space,
            id,
            before,
            after,
            is_dropped: false,
        })
    }

    /// The row as it is stored. Fails if it is too large, or if an index cannot hold it.
    fn fit(&self, id: &RecordId, row: Object) -> Result<Object> {
        let row = Value::from(row.to_local());
        self.work.scope.budget().limits.check(&row)?;
        row.check_storable()?;
        let Value::Object(row) = row else { return Err(damaged()) };
        for index in &self.view.indexes {
            index::entries(index, id, &row)?;
        }
        Ok(row)
    }
}

impl Maintenance<'_> {
    /// Writes rows of a view, with their index entries. Each must differ from what it was.
    pub(super) fn write_rows(&self, view: &Table, changes: &[RowChange]) -> Result<()> {
        let transaction = self.transaction;
        for index in &view.indexes {
            let mut index = Cow::Borrowed(index);
            if self.is_following() && index.definition.unique {
                // As on a mirror, UNIQUE cannot refuse what PostgreSQL has accepted.
                index.to_mut().definition.unique = false;
            }
            // All are removed first, since one row may take the unique value that another gives up.
            let mut entry_changes = Vec::new();
            for RowChange { id, before, after, .. } in changes {
                let entry_change = EntryChange::new(&index, id, before.as_ref(), after.as_ref())?;
                entry_change.remove_old(transaction)?;
                entry_changes.push(entry_change);
            }
            for entry_change in entry_changes {
                entry_change.add_new(transaction)?;
            }
        }
        let writer = if self.is_following() {
            Writer::Follower
        } else {
            Writer::Statement
        };
        writes::update(transaction, view, changes.iter().map(RowChange::images), writer)?;
        for RowChange { id, before, after, .. } in changes {
            counts::update(transaction, view, before.as_ref(), after.as_ref())?;
            transaction.put_row(view.space, id.clone(), before.clone(), after.clone())?;
        }
        Ok(())
    }
}

fn as_row(result: Value) -> Result<Value> {
    if !matches!(result, Value::Object(_)) {
        bail!(
            "Its rows must be objects, not {}. Select fields, without VALUE",
            result.brief()
        );
    }
    Ok(result)
}
