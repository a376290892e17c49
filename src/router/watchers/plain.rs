//! Plain live queries: one notification for each write that matches, judged as of its commit.

use std::sync::Arc;

use super::work::{Backpressure, Candidate, Out, Work};
use crate::catalog::{Footprint, IdentityParts, Space, Table};
use crate::error::{Result, unless_row_fails};
use crate::execute::{Clock, Runner};
use crate::plan::grants::check_grants;
use crate::plan::links::Links;
use crate::plan::{Selection, Tables};
use crate::protocol::{Action, Notice};
use crate::query::projection::render;
use crate::query::syntax::{Columns, Projection, Select};
use crate::query::{Inputs, Scope, Source, is_change_param};
use crate::router::bind::{Viewer, add_selection, answers};
use crate::router::dependencies::{Dependencies, Reader};
use crate::router::index::IndexEntry;
use crate::router::query::Query;
use crate::router::slice::Slice;
use crate::store::{Event, RowVersion, View};
use crate::value::digest::Digest;
use crate::value::{Object, Value, surrealdb_diff};

pub struct Plain {
    /// As it was at the start of the slice.
    selection: Arc<Selection>,
    /// Later ones, each with the commit of the slice that changed what it was planned from.
    replanned: Vec<(u32, Arc<Selection>)>,
    /// For the latest selection.
    shared: Option<Box<SharedPlan>>,
    reads_before: bool,
}

/// Says which other users' queries give the same notifications, because their rules came to the same.
pub struct SharedPlan {
    pub key: u128,
    pub anyone: Viewer,
}

/// A WHERE that names no field and fails would fail for every row, so it is refused.
pub fn check_filter(work: Work, view: &View) -> Result<()> {
    let Some(filter) = work.query.filter() else {
        return Ok(());
    };
    let inputs = Inputs::of(filter, &|name| {
        view.definitions().function(&work.query.caller.place, name)
    });
    if !inputs.row && !inputs.params.iter().any(|(name, _)| is_change_param(name)) {
        let runner = Runner::watching(
            view,
            &work.query.caller,
            &work.services.settings,
            work.budget,
            Clock::Real,
        );
        runner.scope(&work.query.vars).eval(filter)?;
    }
    Ok(())
}

impl Plain {
    pub fn new(work: Work, view: &View, footprint: &Footprint, dependencies: &mut Dependencies) -> Result<Self> {
        let is_diff = work
            .query
            .select()
            .is_some_and(|select| select.projection == Projection::Diff);
        let (selection, shared) = plan(work, view, dependencies)?;
        Ok(Self {
            selection,
            shared,
            replanned: Vec::new(),
            reads_before: is_diff || footprint.inputs.uses("before"),
        })
    }

    pub fn space(&self) -> Space {
        self.selection.table.space
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// `view` is the state after that commit of the slice.
    pub fn replan(&mut self, work: Work, commit: u32, view: &View, dependencies: &mut Dependencies) -> Result<()> {
        let (selection, shared) = plan(work, view, dependencies)?;
        self.replanned.push((commit, selection));
        self.shared = shared;
        Ok(())
    }

    /// `None` if it is this user's alone, or if it changes within the slice at hand.
    pub fn shared_plan(&self) -> Option<&SharedPlan> {
        self.shared.as_deref().filter(|_| self.replanned.is_empty())
    }

    /// For when all candidates of a slice have been dealt with.
    pub fn finish_slice(&mut self) {
        if let Some((_, latest)) = std::mem::take(&mut self.replanned).pop() {
            self.selection = latest;
        }
    }

    /// The selection in force after so many commits of the slice.
    fn selection_after(&self, commits: u32) -> &Selection {
        let latest = self.replanned.iter().rev().find(|(commit, _)| *commit < commits);
        latest.map_or(&self.selection, |(_, selection)| selection)
    }

    /// Gives how many of the candidates it has dealt with.
    pub fn run(&self, work: Work, slice: &Slice, candidates: &[Candidate], out: Out) -> Result<usize> {
        let Some(select) = work.query.select() else {
            return Ok(candidates.len());
        };
        let mut done = 0;
        for of_commit in candidates.chunk_by(|a, b| a.commit == b.commit) {
            let at = of_commit[0].commit;
            let commit = &slice.steps[at as usize].commit;
            let (before, after) = slice.around(at as usize);
            let vars = &work.query.vars;
            let old = Side {
                runner: &work.runner(before, after),
                selection: self.selection_after(at),
                vars,
            };
            let new = Side {
                runner: &work.runner(after, after),
                selection: self.selection_after(at + 1),
                vars,
            };
            for candidate in of_commit {
                done += 1;
                let event = &commit.events[candidate.event as usize];
                if event.space != self.space() {
                    continue;
                }
                let Some((action, result)) = unless_row_fails(self.notification(select, event, &old, &new))?.flatten()
                else {
                    continue;
                };
                let fields = [
                    ("record", event.id.clone().into()),
                    ("result", result),
                    ("versionstamp", commit.versionstamp.into()),
                ];
                if out(Notice::new(action, fields))? == Backpressure::Pause && done < candidates.len() {
                    return Ok(done);
                }
            }
        }
        Ok(done)
    }

    /// The action and the result to report for a write, if any.
    fn notification(&self, select: &Select, event: &Event, old: &Side, new: &Side) -> Result<Option<(Action, Value)>> {
        let mut before = Value::None;
        let mut after = Value::None;
        let (action, side) = if let Some(stored) = &event.after {
            let Some(row) = new.see(stored)? else { return Ok(None) };
            after = row;
            if self.reads_before
                && let Some((_, row)) = unless_row_fails(earlier_image(event, old, new))?.flatten()
            {
                before = row;
            }
            (
                if event.before.is_some() {
                    Action::Update
                } else {
                    Action::Create
                },
                new,
            )
        } else {
            let Some((side, row)) = earlier_image(event, old, new)? else {
                return Ok(None);
            };
            before = row;
            (Action::Delete, side)
        };
        let row = if event.after.is_some() { &after } else { &before };
        let event_name = Value::from(action);
        let vars = [
            ("event", &event_name),
            ("before", &before),
            ("after", &after),
            ("value", row),
        ];
        let scope = side.scope();
        let scope = scope.with(&vars);
        if !scope.on(row).test(&side.selection.filter)? {
            return Ok(None);
        }
        let result = match &select.projection {
            // A row that was hidden is sent whole: a patch would tell what it held.
            Projection::Diff => surrealdb_diff(&before, &after),
            _ => render(select, &scope.on(row))?,
        };
        Ok(Some((action, result)))
    }
}

/// The row before a write, as the subscriber may see it. It is judged by the state before the commit
/// or, if this commit wrote that image too, by the state after.
fn earlier_image<'s, 'a>(event: &Event, old: &'s Side<'a>, new: &'s Side<'a>) -> Result<Option<(&'s Side<'a>, Value)>> {
    let Some(stored) = &event.before else { return Ok(None) };
    if let Some(row) = old.see(stored)? {
        return Ok(Some((old, row)));
    }
    if !matches!(event.version, RowVersion::Last(_)) {
        return Ok(None);
    }
    Ok(new.see(stored)?.map(|row| (new, row)))
}

/// The state on one side of a commit.
struct Side<'a> {
    runner: &'a Runner<'a>,
    selection: &'a Selection,
    vars: &'a Object,
}

impl Side<'_> {
    fn scope(&self) -> Scope<'_> {
        self.runner.scope(self.vars)
    }

    fn see(&self, stored: &Object) -> Result<Option<Value>> {
        self.selection.see(self.runner, stored, &self.scope())
    }
}

/// Plans the query as of `view`, and notes what it then listens for.
fn plan(work: Work, view: &View, dependencies: &mut Dependencies) -> Result<(Arc<Selection>, Option<Box<SharedPlan>>)> {
    let query = work.query;
    let runner = work.runner(view, view);
    let scope = runner.scope(&query.vars);
    let table = runner.table(&query.table)?;
    check_plain_grants(query, &table, &runner, &scope)?;
    // `$after` and `$before` are whole rows.
    let (selection, mut reads) = runner.traced(|| Selection::new(&runner, table, query.filter(), Columns::All, &scope));
    let selection = selection?;
    let key_ranges = selection.key_ranges(runner.visibility(&selection.table, &scope));
    let links = if key_ranges.has_nested_path() {
        Links::All(query.caller.place.clone().into())
    } else {
        Links::None
    };
    dependencies.set_own_table(vec![IndexEntry {
        space: selection.table.space,
        key_ranges,
        links,
    }]);
    // A rule that asked nothing of other rows is one user's, as `owner = $auth` is, or everyone's already.
    let mut shared = None;
    if !reads.is_empty() {
        let (plan, more_reads) = runner.traced(|| shared_plan(query, &selection, &runner, &scope));
        shared = plan?;
        if shared.is_some() {
            reads.extend(more_reads);
        }
    }
    dependencies.record(Reader::Plan, reads);
    Ok((selection.into(), shared))
}

/// A plain query can also name its row's columns through `$before`, `$after` and `$value`.
fn check_plain_grants(query: &Query, table: &Table, runner: &Runner, scope: &Scope) -> Result<()> {
    let Some(select) = query.select().filter(|_| runner.applies_grants(scope)) else {
        return Ok(());
    };
    check_grants(runner, select, table, scope)?;
    let mut inputs = Inputs::default();
    inputs.add_clauses(select, &|name| runner.function(name, scope).ok());
    for (name, field) in inputs.params {
        if matches!(name.as_str(), "before" | "after" | "value") {
            let columns = field.map_or(Columns::All, |field| Columns::named([field]));
            runner.check_grant(table, &columns, scope)?;
        }
    }
    Ok(())
}

fn shared_plan(
    query: &Query,
    selection: &Selection,
    runner: &Runner,
    scope: &Scope,
) -> Result<Option<Box<SharedPlan>>> {
    let Some(select) = query.select() else { return Ok(None) };
    let Some(answers) = answers(select, selection, runner, scope)? else {
        return Ok(None);
    };
    let anyone = Viewer::anyone_like(&query.caller, answers);
    let mut key = Digest::default();
    key.number(query.key(&IdentityParts::default()));
    key.number(anyone.key);
    add_selection(&mut key, selection);
    Ok(Some(Box::new(SharedPlan {
        key: key.finish(),
        anyone,
    })))
}
