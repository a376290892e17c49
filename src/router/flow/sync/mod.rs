//! SYNC: keeps a query's result exact on the client.
//!
//! A flow moves from one position to the next in one step, however many commits lie between. The index
//! and the flow's own record of its reads say which rows *may* have changed; each of those is evaluated
//! at both positions, and the difference is sent. So the server needs no copy of the rows: a filter
//! keeps nothing, a window keeps ids and sort keys, and groups keep their aggregates.

mod filing;
mod filter;
mod groups;
mod heard;
mod ranking;
mod rows;
mod side;
mod tracker;
mod window;

use std::collections::BTreeMap;
use std::sync::Arc;

use groups::Groups;
use heard::Heard;
use rows::Rows;
use side::Side;
use tracker::Tracker;
use window::Window;

use super::{Interests, Out, Slice, Task, Work};
use crate::catalog::{Reach, Space};
use crate::error::{Result, bail};
use crate::execute::group::Grouping;
use crate::execute::{Clock, Next, Selection, Watch, window_bounds};
use crate::query::syntax::Select;
use crate::query::{Cover, Inputs};
use crate::router::Moment;
use crate::router::account::Charge;
use crate::router::query::Query;
use crate::value::{Object, RecordId};

pub struct Kept {
    selection: Arc<Selection>,
    shape: Shape,
    /// Reads nothing but each row itself, so it keeps no state and needs no loading.
    is_local: bool,
    pub handle: u128,
}

enum Shape {
    Filter,
    Window(Window),
    Groups(Groups),
}

/// Rows to evaluate again, each with its stored images at the two positions.
type Touched = BTreeMap<RecordId, [Option<Object>; 2]>;

/// What a client holds: the result of a query at a position.
#[derive(Clone)]
pub struct Held {
    pub query: Arc<Query>,
    pub at: Moment,
}

impl Kept {
    pub fn new(work: Work, select: &Select, moment: &Moment, reach: &Reach, interests: &mut Interests) -> Result<Self> {
        let (query, catalog) = (work.query, moment.view.definitions());
        if let Some(function) = reach.inputs.random {
            bail!(
                "SYNC cannot keep a result that calls {function}(), in the query or in a rule or computed field that it uses: it would differ each time. Store the value, or pass it as a param"
            );
        }
        let functions = |name: &str| catalog.function(&query.caller.place, name);
        if select
            .limit
            .iter()
            .chain(&select.start)
            .map(|bound| Inputs::of(bound, &functions))
            .any(|inputs| inputs.records || inputs.clock)
        {
            bail!("Under SYNC, LIMIT and START must be constants or params");
        }
        let bounds = window_bounds(select, &work.runner(&moment.view, Clock::Fixed(moment.time)).scope(&query.vars))?;
        let selection = filing::fold(work, moment, interests)?;
        let shape = match Grouping::of(select)? {
            Some(grouping) => Shape::Groups(Groups::new(grouping, bounds)?),
            None if select.order.is_empty() && bounds == (0, usize::MAX) => Shape::Filter,
            None => Shape::Window(Window::new(select, bounds, &selection.table, &functions)),
        };
        Ok(Self {
            selection,
            shape,
            is_local: !reach.inputs.records && !reach.inputs.clock,
            handle: query.handle(catalog, reach),
        })
    }

    pub fn space(&self) -> Space {
        self.selection.table.space
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + match &self.shape {
                Shape::Filter => 0,
                Shape::Window(window) => window.weight(),
                Shape::Groups(groups) => groups.weight(),
            }
    }

    /// For `EXPLAIN LIVE`: its shape, and how it reads its rows.
    pub fn describe(&self, work: Work, moment: &Moment) -> Option<Object> {
        let runner = work.runner(&moment.view, Clock::Fixed(moment.time));
        let side = Side {
            runner: &runner,
            selection: &self.selection,
            query: work.query,
            select: work.query.select()?,
            view: &moment.view,
            tracker: None,
        };
        Some(match &self.shape {
            Shape::Filter => crate::object! { "shape" => "filter", "read" => side.explain(None) },
            Shape::Groups(_) => crate::object! { "shape" => "groups", "read" => side.explain(None) },
            Shape::Window(window) => window.describe(&side),
        })
    }

    /// Reads the result at `at`, and sends what a client lacks that holds `held`, or nothing.
    pub fn load(
        &mut self,
        work: Work,
        at: &Moment,
        held: Option<&Held>,
        interests: &mut Interests,
        charge: &mut Charge,
        out: Out,
    ) -> Result<()> {
        let Some(select) = work.query.select() else { return Ok(()) };
        let tracker = Tracker::new(interests, charge, work.router);
        let counts = |watch: &Watch| tracker.count(watch);
        let runner = work.runner(&at.view, Clock::Fixed(at.time)).with_tallies(&counts);
        let (selection, mut rows) = (self.selection.clone(), Rows::new(select, out));
        let new = Side {
            runner: &runner,
            selection: &selection,
            query: work.query,
            select,
            view: &at.view,
            tracker: Some(&tracker),
        };
        match &mut self.shape {
            Shape::Filter => {}
            Shape::Window(window) => window.load(&new)?,
            Shape::Groups(groups) => groups.load(&new)?,
        }
        let Some(held) = held else {
            match &mut self.shape {
                Shape::Filter => filter::send_all(&new, None, &mut rows)?,
                Shape::Window(window) => window.send_since(None, &new, &mut rows)?,
                Shape::Groups(groups) => groups.send_since(None, &mut rows)?,
            }
            return rows.finish();
        };
        let old_work = Work { query: &held.query, ..work };
        let reach = held.query.reach(held.at.view.definitions());
        let mut old_kept = Self::new(old_work, select, &held.at, &reach, &mut Interests::default())?;
        let is_same_query = old_kept.handle == self.handle && old_kept.space() == self.space();
        let is_unchanged = |space| held.at.versionstamp() == at.versionstamp() || !held.at.view.is_outdated(space);
        let is_same = is_same_query && self.is_local && is_unchanged(self.space());
        let old_runner = old_work.runner(&held.at.view, Clock::Fixed(held.at.time));
        let old = Side {
            runner: &old_runner,
            selection: &old_kept.selection,
            query: &held.query,
            select,
            view: &held.at.view,
            tracker: None,
        };
        match (&mut self.shape, &mut old_kept.shape) {
            _ if is_same => {}
            (Shape::Window(window), Shape::Window(was)) => {
                was.load(&old).and_then(|()| window.send_since(Some((was, &old)), &new, &mut rows))?
            }
            (Shape::Groups(groups), Shape::Groups(was)) => {
                was.load(&old).and_then(|()| groups.send_since(Some(was), &mut rows))?
            }
            _ if is_same_query && self.is_local && filter::send_written(work.router, &old, &new, &mut rows)? => {}
            _ => filter::send_all(&new, Some(&old), &mut rows)?,
        }
        rows.finish()
    }

    pub fn advance(
        &mut self,
        work: Work,
        slice: &Slice,
        tasks: &[Task],
        interests: &mut Interests,
        charge: &mut Charge,
        out: Out,
    ) -> Result<()> {
        let Some(select) = work.query.select() else { return Ok(()) };
        let mut heard = Heard::default();
        heard.gather(work, slice, tasks, self.space(), interests)?;
        let (old_selection, mut touched) = (self.selection.clone(), std::mem::take(&mut heard.touched));
        if heard.refold {
            work.router.stats.refolds.inc();
            self.selection = filing::fold(work, slice.to, interests)?;
        }
        let tracker = Tracker::new(interests, charge, work.router);
        let (counts, old_counts) = (
            |watch: &Watch| tracker.count(watch),
            |watch: &Watch| heard.old_counts.get(watch).copied().or_else(|| tracker.count_unless_new(watch)),
        );
        let old_runner = work.runner(&slice.from.view, Clock::Fixed(slice.from.time)).with_tallies(&old_counts);
        let new_runner = work.runner(&slice.to.view, Clock::Fixed(slice.to.time)).with_tallies(&counts);
        let old = Side {
            runner: &old_runner,
            selection: &old_selection,
            query: work.query,
            select,
            view: &slice.from.view,
            tracker: None,
        };
        let new = Side {
            runner: &new_runner,
            selection: &self.selection,
            view: &slice.to.view,
            tracker: Some(&tracker),
            ..old
        };

        let refolded = filing::difference(&old, &new);
        let reloads = refolded != Cover::nothing()
            && matches!(&self.shape, Shape::Window(window) if window.should_reload(&new, &refolded));
        let is_outdated = slice.written.contains(&self.space());
        let earlier =
            |id: &RecordId, stored: Option<&Object>| if is_outdated { old.stored(id) } else { Ok(stored.cloned()) };
        let found = Cover::any(heard.linked.iter().cloned().chain((!reloads).then_some(refolded)));
        new.scan(&found, None, |id, stored, _, _| {
            if !touched.contains_key(id) {
                touched.insert(id.clone(), [earlier(id, Some(stored))?, Some(stored.clone())]);
            }
            Ok(Next::Row)
        })?;
        let shown_rows = if matches!(self.shape, Shape::Groups(_)) { &[] } else { &heard.shown[..] };
        for id in heard.rows.iter().chain(shown_rows) {
            if !touched.contains_key(id) {
                let stored = new.stored(id)?;
                touched.insert(id.clone(), [earlier(id, stored.as_ref())?, stored]);
            }
        }

        let mut rows = Rows::new(select, out);
        match &mut self.shape {
            Shape::Filter => touched
                .iter()
                .try_for_each(|(id, images)| filter::send_difference(id, images, &old, &new, &mut rows))?,
            Shape::Window(window) => window.advance(&touched, reloads, &old, &new, &mut rows)?,
            Shape::Groups(groups) => groups.advance(&touched, &heard.shown, &old, &new, &mut rows)?,
        }
        rows.finish()
    }
}
