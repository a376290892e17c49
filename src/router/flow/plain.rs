//! Plain live queries: one notification for each write that matches, judged as of its commit.

use std::sync::Arc;

use super::interests::Reader;
use super::{Interests, Out, Slice, Task, Work};
use crate::catalog::{Reach, Space};
use crate::error::{Result, unless_row_fails};
use crate::execute::{Clock, Runner, Selection};
use crate::query::projection::render;
use crate::query::syntax::{Projection, Select};
use crate::query::{Inputs, Scope, is_change_param};
use crate::router::commit_time;
use crate::router::frame::Notice;
use crate::router::index::{Filing, Links};
use crate::store::{Event, Net, View};
use crate::value::{Object, Value, surrealdb_diff};

pub struct Plain {
    /// As it was at the start of the slice.
    selection: Arc<Selection>,
    /// Later ones, each from the commit of the slice that changed what it was folded from.
    refolded: Vec<(u32, Arc<Selection>)>,
    reads_before: bool,
}

/// For a plain query, `time::now()` is the time of the commit.
pub fn clock_at(view: &View) -> Clock {
    Clock::PerChange(commit_time(view))
}

impl Plain {
    pub fn new(work: Work, view: &View, reach: &Reach, interests: &mut Interests) -> Result<Self> {
        let is_diff = work.query.select().is_some_and(|select| select.projection == Projection::Diff);
        Ok(Self {
            selection: fold(work, view, interests)?,
            refolded: Vec::new(),
            reads_before: is_diff || reach.inputs.uses("before"),
        })
    }

    /// A WHERE that names no field and fails would fail for every row, so it is refused.
    pub fn check(work: Work, view: &View) -> Result<()> {
        let Some(filter) = work.query.filter() else { return Ok(()) };
        let inputs = Inputs::of(filter, &|name| view.definitions().function(&work.query.caller.place, name));
        if !inputs.row && !inputs.params.iter().any(|(name, _)| is_change_param(name)) {
            work.runner(view, Clock::Real).scope(&work.query.vars).eval(filter)?;
        }
        Ok(())
    }

    pub fn space(&self) -> Space {
        self.selection.table.space
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    pub fn refold(&mut self, work: Work, commit: u32, view: &View, interests: &mut Interests) -> Result<()> {
        self.refolded.push((commit, fold(work, view, interests)?));
        Ok(())
    }

    /// The selection in force after `commits` commits of the slice.
    fn after(&self, commits: u32) -> &Selection {
        self.refolded
            .iter()
            .rev()
            .find(|(commit, _)| *commit < commits)
            .map_or(&self.selection, |(_, selection)| selection)
    }

    pub fn run(&mut self, work: Work, slice: &Slice, tasks: &[Task], out: Out) -> Result<()> {
        let Some(select) = work.query.select() else { return Ok(()) };
        for tasks in tasks.chunk_by(|a, b| a.commit == b.commit) {
            let at = tasks[0].commit;
            let ((before, after), commit) = (slice.around(at), &slice.steps[at as usize].commit);
            let (old, new) = (work.runner(before, clock_at(after)), work.runner(after, clock_at(after)));
            let sides = [
                Side { runner: &old, selection: self.after(at), vars: &work.query.vars },
                Side { runner: &new, selection: self.after(at + 1), vars: &work.query.vars },
            ];
            for event in tasks
                .iter()
                .map(|task| &commit.events[task.change as usize])
                .filter(|event| event.space == self.space())
            {
                if let Some((action, result)) = unless_row_fails(self.notification(select, event, &sides))?.flatten() {
                    out(Notice::new(
                        action,
                        [
                            ("record", event.id.clone().into()),
                            ("result", result),
                            ("versionstamp", commit.versionstamp.into()),
                        ],
                    ))?;
                }
            }
        }
        if let Some((_, latest)) = std::mem::take(&mut self.refolded).pop() {
            self.selection = latest;
        }
        Ok(())
    }

    fn notification(
        &self,
        select: &Select,
        event: &Event,
        [old, new]: &[Side; 2],
    ) -> Result<Option<(&'static str, Value)>> {
        // An earlier image is judged by the state before the commit, unless this commit wrote it too.
        let earlier = || -> Result<Option<(&Side, Value)>> {
            let Some(stored) = &event.before else { return Ok(None) };
            for side in [old].into_iter().chain(matches!(event.net, Net::Last(_)).then_some(new)) {
                if let Some(row) = side.see(stored)? {
                    return Ok(Some((side, row)));
                }
            }
            Ok(None)
        };
        let (action, side, row, earlier) = match (&event.before, &event.after) {
            (before, Some(stored)) => {
                let Some(row) = new.see(stored)? else { return Ok(None) };
                let earlier = if self.reads_before { unless_row_fails(earlier())?.flatten() } else { None };
                (if before.is_some() { "UPDATE" } else { "CREATE" }, new, row, earlier)
            }
            (_, None) => {
                let Some((side, row)) = earlier()? else { return Ok(None) };
                ("DELETE", side, row.clone(), Some((side, row)))
            }
        };
        let (event_name, none) = (Value::from(action), Value::None);
        let (before, after) =
            (earlier.as_ref().map_or(&none, |(_, row)| row), if event.after.is_some() { &row } else { &none });
        let vars = [("event", &event_name), ("before", before), ("after", after), ("value", &row)];
        let scope = side.scope();
        let scope = scope.with(&vars);
        if !scope.on(&row).test(&side.selection.filter)? {
            return Ok(None);
        }
        let result = match &select.projection {
            // A row that was hidden is sent whole: a patch would tell what it held.
            Projection::Diff => surrealdb_diff(before, after),
            _ => render(select, &scope.on(&row))?,
        };
        Ok(Some((action, result)))
    }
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

fn fold(work: Work, view: &View, interests: &mut Interests) -> Result<Arc<Selection>> {
    let (query, runner) = (work.query, work.runner(view, clock_at(view)));
    let scope = runner.scope(&query.vars);
    let table = runner.table(&query.table)?;
    let (selection, reads) = runner.traced(|| Selection::new(&runner, table, query.filter(), &scope));
    let selection = selection?;
    let cover = selection.cover(&runner, &scope);
    let is_nested = cover.alternatives().iter().flatten().any(|term| term.path.len() > 1);
    let links = if is_nested { Links::All(Box::new(query.caller.place.clone())) } else { Links::None };
    interests.set_main(vec![Filing { space: selection.table.space, cover, links }]);
    interests.record(Reader::Fold, reads);
    Ok(selection.into())
}
