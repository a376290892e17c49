//! `LIVE CHANGES`: the net changes of each commit, across tables.

use ahash::AHashMap;
use uuid::Uuid;

use super::plain::clock_at;
use super::{Interests, Out, Slice, Task, Work};
use crate::catalog::Space;
use crate::error::{Cause, Error, Result, bail, unless_row_fails};
use crate::execute::{Runner, Selection, cursors};
use crate::object;
use crate::query::Cover;
use crate::query::syntax::{Changes, Expr, Live, Role};
use crate::router::frame::Notice;
use crate::router::index::{Filing, Links};
use crate::router::query::sha256;
use crate::router::{Cursor, Moment, Router, commit_time};
use crate::store::{Event, Rows, View};
use crate::value::{Object, Text, Value, json};

/// A commit is sent in pieces of about this weight.
const PIECE: usize = 256 << 10;

pub struct Feed {
    tables: AHashMap<Space, Selection>,
    /// Tables whose rows the slice's first commit took away without an event each.
    reset: Vec<Text>,
    /// Which partition this is, and of how many.
    partition: Option<(u64, u64)>,
    consumer: Uuid,
    cursors: Space,
}

impl Feed {
    pub fn new(work: Work, changes: &Changes, consumer: Uuid, view: &View, interests: &mut Interests) -> Result<Self> {
        let (caller, runner) = (&work.query.caller, work.runner(view, clock_at(view)));
        if !caller.identity.has_role(Role::Viewer, &caller.place) {
            return Err(caller
                .identity
                .refusal("View", "Changes")
                .context("LIVE CHANGES is for system users; use LIVE SELECT … SYNC"));
        }
        let number = |expr: &Expr| {
            runner.scope(&work.query.vars).eval(expr).map(|value| value.as_int().and_then(|n| u64::try_from(n).ok()))
        };
        let partition = match &changes.partition {
            None => None,
            Some(partition) => match (number(&partition.index)?, number(&partition.count)?) {
                (Some(index), Some(count)) if index < count => Some((index, count)),
                _ => bail!("PARTITION i OF n takes whole numbers, with i from 0 to n - 1"),
            },
        };
        let mut feed = Self {
            tables: AHashMap::default(),
            reset: Vec::new(),
            partition,
            consumer,
            cursors: cursors::space(view, &caller.place)?,
        };
        feed.follow_catalog(work, view, interests).map(|()| feed)
    }

    pub fn selections(&self) -> impl Iterator<Item = &Selection> {
        self.tables.values()
    }

    /// Listens to the tables as they are defined in `view`.
    pub fn follow_catalog(&mut self, work: Work, view: &View, interests: &mut Interests) -> Result<()> {
        let Live::Changes(changes) = &*work.query.live else { return Ok(()) };
        let (place, runner) = (&work.query.caller.place, work.runner(view, clock_at(view)));
        if cursors::space(view, place)? != self.cursors {
            return Err(Error::not_found("Database", &place.database));
        }
        let scope = runner.scope(&work.query.vars);
        let (mut tables, mut main) = (AHashMap::default(), Vec::new());
        for table in view
            .definitions()
            .tables(place)
            .filter(|table| changes.tables.is_empty() || changes.tables.contains(table.name()))
        {
            let (folded, reads) =
                runner.traced(|| Selection::new(&runner, table.clone(), changes.filter.as_ref(), &scope));
            let mut selection = folded?;
            // What was folded is not watched here, so a condition that read other rows is left as it is.
            if !reads.is_empty() {
                selection.filter = changes.filter.clone().unwrap_or(Expr::TRUE);
            }
            let links = Links::All(Box::new(place.clone()));
            main.push(Filing { space: table.space, cover: selection.cover(&runner, &scope), links });
            tables.insert(table.space, selection);
        }
        main.extend(changes.cursor.iter().map(|name| Filing {
            space: self.cursors,
            cover: Cover::equals("id", cursors::id(name).into()),
            links: Links::None,
        }));
        interests.set_main(main);
        let old = std::mem::replace(&mut self.tables, tables);
        self.reset = old
            .into_iter()
            .filter(|(space, _)| !self.tables.contains_key(space))
            .map(|(_, selection)| selection.table.name().clone())
            .collect();
        self.reset.sort();
        Ok(())
    }

    pub fn run(&mut self, work: Work, slice: &Slice, tasks: &[Task], out: Out) -> Result<()> {
        for table in std::mem::take(&mut self.reset) {
            out(Notice::new("RESET", [("table", table.into()), ("versionstamp", slice.to.versionstamp().into())]))?;
        }
        for tasks in tasks.chunk_by(|a, b| a.commit == b.commit) {
            let ((before, after), commit) =
                (slice.around(tasks[0].commit), &slice.steps[tasks[0].commit as usize].commit);
            let runners = [work.runner(before, clock_at(after)), work.runner(after, clock_at(after))];
            let (mut piece, mut weight) = (Vec::new(), 0);
            for event in tasks.iter().map(|task| &commit.events[task.change as usize]) {
                if event.space == self.cursors {
                    self.check_consumer(work)?;
                }
                let Some(change) = self.change(work, event, &runners)? else { continue };
                if weight >= PIECE {
                    out(commit_notice(work.router, after, std::mem::take(&mut piece), false))?;
                    weight = 0;
                }
                weight += change.weight();
                piece.push(change);
            }
            if !piece.is_empty() {
                out(commit_notice(work.router, after, piece, true))?;
            }
        }
        Ok(())
    }

    /// A feed that is catching up passes its cursor's earlier consumers, so this asks about now.
    fn check_consumer(&self, work: Work) -> Result<()> {
        let Some(name) = work.query.cursor() else { return Ok(()) };
        match work.router.store.durable().row(self.cursors, &cursors::id(name))? {
            Some(row) if *row.field("consumer") == self.consumer.into() => Ok(()),
            Some(_) => Err(Error::new(Cause::Cancelled, format_args!("The cursor '{name}' has another consumer now"))),
            None => Err(Error::not_found("Cursor", name)),
        }
    }

    fn change(&self, work: Work, event: &Event, runners: &[Runner; 2]) -> Result<Option<Value>> {
        let (Some(selection), Some((before, after))) = (self.tables.get(&event.space), event.net_change()) else {
            return Ok(None);
        };
        let (mut passes, mut is_ours) = (false, false);
        for (image, runner) in [before, after].into_iter().zip(runners) {
            let Some(image) = image else { continue };
            let scope = runner.scope(&work.query.vars);
            passes = passes
                || selection.filter == Expr::TRUE
                || unless_row_fails(selection.admit(runner, image, &scope))?.flatten().is_some();
            is_ours = is_ours || self.holds(work, image, runner)?;
        }
        let names = |of: Option<&Object>, keep: &dyn Fn(&str, &Value) -> bool| {
            of.iter()
                .flat_map(|row| row.iter())
                .filter(|(name, value)| name != "id" && keep(name, value))
                .map(|(name, _)| Value::from(name.clone()))
                .collect::<Value>()
        };
        let action = match (before, after) {
            (None, _) => "CREATE",
            (_, None) => "DELETE",
            _ => "UPDATE",
        };
        Ok((passes && is_ours).then(|| {
            Value::from(object! {
                "action" => action,
                "record" => event.id.clone(),
                "before" => before.cloned(),
                "after" => after.cloned(),
                "set" => names(after, &|name, value| !before.and_then(|row| row.get(name)).is_some_and(|old| old.is_identical(value))),
                "removed" => names(before, &|name, _| after.and_then(|row| row.get(name)).is_none()),
            })
        }))
    }

    /// The partition of a row is the first 8 bytes of the SHA-256 of a JSON array, big-endian, modulo
    /// the count. The array holds its id, or else the fields that BY names.
    fn holds(&self, work: Work, image: &Object, runner: &Runner) -> Result<bool> {
        let (Some((index, count)), Live::Changes(Changes { partition: Some(partition), .. })) =
            (self.partition, &*work.query.live)
        else {
            return Ok(true);
        };
        let (row, scope) = (Value::from(image.clone()), runner.scope(&work.query.vars));
        let field = |path: &Vec<_>| unless_row_fails(scope.walk(&row, path)).map(Option::unwrap_or_default);
        let values = if partition.by.is_empty() {
            vec![image.field("id").clone()].into()
        } else {
            partition.by.iter().map(field).collect::<Result<Value>>()?
        };
        Ok(u64::from_be_bytes(sha256(json::to_string(&values).as_bytes())) % count == index)
    }
}

/// A piece of the commit that led to `view`. Only the last piece has a cursor.
pub fn commit_notice(router: &Router, view: &View, changes: Vec<Value>, is_last: bool) -> Notice {
    let (envelope, time) = (view.envelope(), commit_time(view));
    let sequence = match envelope.sequence {
        0 => Some(view.versionstamp()),
        sequence => envelope.from_source.then_some(sequence),
    };
    let cursor =
        is_last.then(|| ("cursor", Cursor::at(&Moment { view: view.clone(), time }, &router.store).to_string().into()));
    let fields = [
        ("versionstamp", view.versionstamp().into()),
        ("timestamp", time.into()),
        ("sequence", sequence.into()),
        ("suspect", envelope.suspect.into()),
        ("changes", changes.into()),
    ];
    Notice::new("COMMIT", fields.into_iter().chain(cursor))
}
