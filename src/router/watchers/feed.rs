//! `LIVE CHANGES`: the net changes of each commit, across tables.

use ahash::AHashMap;
use uuid::Uuid;

use super::work::{Backpressure, Candidate, Out, Work};
use crate::catalog::Space;
use crate::error::{Cause, Error, Result, bail, unless_row_fails};
use crate::execute::{Runner, cursors};
use crate::object;
use crate::plan::links::Links;
use crate::plan::{Selection, Tables};
use crate::protocol::{Action, Notice};
use crate::query::KeyRanges;
use crate::query::syntax::{Changes, Columns, Expr, Live, Path, Role};
use crate::router::cursor::Cursor;
use crate::router::dependencies::Dependencies;
use crate::router::index::IndexEntry;
use crate::router::slice::{Moment, Slice, commit_time};
use crate::store::{Event, Rows, Store, View};
use crate::value::digest::sha256;
use crate::value::{Object, Text, Value, json};

/// A commit is sent in pieces of about this weight.
const PIECE: usize = 256 << 10;

pub struct Feed {
    tables: AHashMap<Space, Selection>,
    /// Tables whose rows the slice's first commit took away or brought without an event each.
    reset: Vec<Text>,
    /// Views that are being built. Their first rows are not reported.
    unfinished: Vec<Text>,
    partition: Option<Partition>,
    consumer: Uuid,
    /// Where the database's named cursors are kept.
    cursors: Space,
}

#[derive(Clone, Copy)]
struct Partition {
    index: u64,
    count: u64,
}

impl Feed {
    pub fn new(
        work: Work,
        changes: &Changes,
        consumer: Uuid,
        view: &View,
        dependencies: &mut Dependencies,
    ) -> Result<Self> {
        let caller = &work.query.caller;
        if !caller.identity.has_role(Role::Viewer, &caller.place) {
            let refusal = caller.identity.refusal("View", "Changes");
            return Err(refusal.context("LIVE CHANGES is for system users; use LIVE SELECT … SYNC"));
        }
        let runner = work.runner(view, view);
        let number = |expr: &Expr| -> Result<Option<u64>> {
            let value = runner.scope(&work.query.vars).eval(expr)?;
            Ok(value.as_int().and_then(|number| u64::try_from(number).ok()))
        };
        let partition = match &changes.partition {
            None => None,
            Some(partition) => match (number(&partition.index)?, number(&partition.count)?) {
                (Some(index), Some(count)) if index < count => Some(Partition { index, count }),
                _ => bail!("PARTITION i OF n takes whole numbers, with i from 0 to n - 1"),
            },
        };
        let cursors = cursors::space(view, &caller.place)?;
        let mut feed = Self {
            tables: AHashMap::new(),
            reset: Vec::new(),
            unfinished: Vec::new(),
            partition,
            consumer,
            cursors,
        };
        feed.follow_catalog(work, view, dependencies)?;
        Ok(feed)
    }

    pub fn selections(&self) -> impl Iterator<Item = &Selection> {
        self.tables.values()
    }

    /// Listens to the tables as they are defined in `view`.
    pub fn follow_catalog(&mut self, work: Work, view: &View, dependencies: &mut Dependencies) -> Result<()> {
        let Live::Changes(changes) = &*work.query.live else {
            return Ok(());
        };
        let place = &work.query.caller.place;
        if cursors::space(view, place)? != self.cursors {
            return Err(Error::not_found("Database", &place.database));
        }
        let runner = work.runner(view, view);
        let scope = runner.scope(&work.query.vars);
        let mut tables = AHashMap::new();
        let mut entries = Vec::new();
        for table in view.definitions().tables(place) {
            if !changes.tables.is_empty() && !changes.tables.contains(table.name()) {
                continue;
            }
            let filter = changes.filter.as_ref();
            let (selection, reads) =
                runner.traced(|| Selection::new(&runner, table.clone(), filter, Columns::All, &scope));
            let mut selection = selection?;
            // What was folded is not watched here, so a condition that read other rows is left as it is.
            if !reads.is_empty() {
                selection.filter = filter.cloned().unwrap_or(Expr::TRUE);
            }
            let key_ranges = selection.key_ranges(runner.visibility(table, &scope));
            entries.push(IndexEntry {
                space: table.space,
                key_ranges,
                links: Links::All(place.clone().into()),
            });
            tables.insert(table.space, selection);
        }
        if let Some(name) = &changes.cursor {
            let key_ranges = KeyRanges::equals("id", cursors::id(name).into());
            entries.push(IndexEntry {
                space: self.cursors,
                key_ranges,
                links: Links::None,
            });
        }
        dependencies.set_own_table(entries);
        let old = std::mem::replace(&mut self.tables, tables);
        let gone = old.into_iter().filter(|(space, _)| !self.tables.contains_key(space));
        self.reset = gone.map(|(_, selection)| selection.table.name().clone()).collect();
        let now_followed = self.tables.values().map(|selection| selection.table.name());
        self.reset
            .extend(now_followed.filter(|name| self.unfinished.contains(name)).cloned());
        let unfinished = view.definitions().all_tables(place).filter(|table| !table.is_whole());
        self.unfinished = unfinished.map(|table| table.name().clone()).collect();
        self.reset.sort();
        Ok(())
    }

    /// Gives how many of the candidates it has dealt with.
    pub fn run(&mut self, work: Work, slice: &Slice, candidates: &[Candidate], out: Out) -> Result<usize> {
        for table in std::mem::take(&mut self.reset) {
            out(Notice::new(
                Action::Reset,
                [
                    ("table", table.into()),
                    ("versionstamp", slice.to.versionstamp().into()),
                ],
            ))?;
        }
        let store = &work.services.store;
        let mut done = 0;
        for of_commit in candidates.chunk_by(|a, b| a.commit == b.commit) {
            let at = of_commit[0].commit as usize;
            let (before, after) = slice.around(at);
            let old = work.runner(before, after);
            let new = work.runner(after, after);
            let mut piece = Vec::new();
            let mut weight = 0;
            for candidate in of_commit {
                let event = &slice.steps[at].commit.events[candidate.event as usize];
                if event.space == self.cursors {
                    self.check_consumer(work)?;
                }
                if let Some(change) = self.change(work, event, &old, &new)? {
                    // Only now is it known that the full piece is not the last. After a pause, this change comes again.
                    if weight >= PIECE {
                        weight = 0;
                        if out(commit_notice(store, after, std::mem::take(&mut piece), false))? == Backpressure::Pause {
                            return Ok(done);
                        }
                    }
                    weight += change.weight();
                    piece.push(change);
                }
                done += 1;
            }
            if !piece.is_empty() && out(commit_notice(store, after, piece, true))? == Backpressure::Pause {
                break;
            }
        }
        Ok(done)
    }

    /// A feed that is catching up passes its cursor's earlier consumers, so this asks about now.
    fn check_consumer(&self, work: Work) -> Result<()> {
        let Some(name) = work.query.cursor() else { return Ok(()) };
        match work.services.store.durable().row(self.cursors, &cursors::id(name))? {
            Some(row) if *row.field("consumer") == self.consumer.into() => Ok(()),
            Some(_) => Err(Error::new(
                Cause::Cancelled,
                format_args!("The cursor '{name}' has another consumer now"),
            )),
            None => Err(Error::not_found("Cursor", name)),
        }
    }

    /// A write as the feed reports it, if the row passes WHERE and is in this partition, before or after it.
    fn change(&self, work: Work, event: &Event, old: &Runner, new: &Runner) -> Result<Option<Value>> {
        let Some(selection) = self.tables.get(&event.space) else {
            return Ok(None);
        };
        let Some((before, after)) = event.net_change() else {
            return Ok(None);
        };
        let mut passes = selection.filter == Expr::TRUE;
        let mut is_ours = false;
        for (image, runner) in [(before, old), (after, new)] {
            let Some(image) = image else { continue };
            let scope = runner.scope(&work.query.vars);
            passes = passes
                || unless_row_fails(selection.admit(runner, image, &scope))?
                    .flatten()
                    .is_some();
            is_ours = is_ours || self.is_in_partition(work, image, runner)?;
        }
        if !passes || !is_ours {
            return Ok(None);
        }
        let action = match (before, after) {
            (None, _) => "CREATE",
            (_, None) => "DELETE",
            _ => "UPDATE",
        };
        let is_set = |name: &str, value: &Value| {
            !before
                .and_then(|row| row.get(name))
                .is_some_and(|old| old.is_identical(value))
        };
        let is_removed = |name: &str, _: &Value| after.and_then(|row| row.get(name)).is_none();
        Ok(Some(Value::from(object! {
            "action" => action,
            "record" => event.id.clone(),
            "before" => before.cloned(),
            "after" => after.cloned(),
            "set" => field_names(after, is_set),
            "removed" => field_names(before, is_removed),
        })))
    }

    /// The partition of a row is the first 8 bytes of the SHA-256 of a JSON array, big-endian, modulo
    /// the count. The array holds its id, or else the fields that BY names.
    fn is_in_partition(&self, work: Work, image: &Object, runner: &Runner) -> Result<bool> {
        let Some(Partition { index, count }) = self.partition else {
            return Ok(true);
        };
        let Live::Changes(Changes {
            partition: Some(clause),
            ..
        }) = &*work.query.live
        else {
            return Ok(true);
        };
        let row = Value::from(image.clone());
        let scope = runner.scope(&work.query.vars);
        let field = |path: &Path| unless_row_fails(scope.walk(&row, path)).map(Option::unwrap_or_default);
        let values = if clause.by.is_empty() {
            vec![image.field("id").clone()].into()
        } else {
            clause.by.iter().map(field).collect::<Result<Value>>()?
        };
        Ok(u64::from_be_bytes(sha256(json::to_string(&values).as_bytes())) % count == index)
    }
}

fn field_names(row: Option<&Object>, keep: impl Fn(&str, &Value) -> bool) -> Value {
    let fields = row.into_iter().flat_map(|row| row.iter());
    fields
        .filter(|(name, value)| name != "id" && keep(name, value))
        .map(|(name, _)| Value::from(name.clone()))
        .collect()
}

/// A piece of the commit that led to `view`. Only the last piece has a cursor.
pub fn commit_notice(store: &Store, view: &View, changes: Vec<Value>, is_last: bool) -> Notice {
    let header = view.header();
    let time = commit_time(view);
    let sequence = match header.sequence {
        0 => Some(view.versionstamp()),
        sequence => header.from_source.then_some(sequence),
    };
    let mut fields = vec![
        ("versionstamp", view.versionstamp().into()),
        ("timestamp", time.into()),
        ("sequence", sequence.into()),
        ("suspect", header.suspect.into()),
        ("changes", changes.into()),
    ];
    if is_last {
        let cursor = Cursor::at(
            &Moment {
                view: view.clone(),
                time,
            },
            store,
        );
        fields.push(("cursor", cursor.to_string().into()));
    }
    Notice::new(Action::Commit, fields)
}
