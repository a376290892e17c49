//! Pushes frames through a list of steps.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use ahash::AHashMap;

use super::row_set::RowSet;
use crate::budget::Budget;
use crate::error::Result;
use crate::execute::{Dependency, Runner, Trace};
use crate::query::Source;
use crate::sql::builtins::Body as BuiltinBody;
use crate::sql::error::{self, fail, unexpected_type};
use crate::sql::eval::Environment;
use crate::sql::plan::{Block, Body, Column, Function, Lookup, Row, Rows, SortKey, Step, Subquery};
use crate::sql::scalar::{Datum, Type, temporal};
use crate::value::Value;

/// The results of subqueries that one run keeps for the rows that ask again.
const MAX_REMEMBERED: usize = 4096;
const WORTH_REMEMBERING: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Next,
    Stop,
}

/// Takes each frame that comes out of some steps.
pub type Each<'a> = &'a mut dyn FnMut(&mut [Datum]) -> Result<Flow>;

pub struct Machine<'a> {
    pub runner: &'a Runner<'a>,
    remembered: RefCell<Memory>,
    /// A cache of the last block that was looked up. Whoever runs the same steps again can take it and put it back,
    /// to spare the search. A stale one does no harm: no id is used twice, and an unknown one is searched for anew.
    pub last_kept: Cell<Option<KeptBlock>>,
}

/// A block with its arguments, and the id that a node keeps its rows under.
#[derive(Clone)]
pub struct KeptBlock {
    digest: u128,
    pub args: Row,
    pub id: u64,
}

/// By a block's digest and its arguments.
pub(super) type Memory = AHashMap<(u128, Row), Remembered>;

/// A block's rows, where no node keeps them, and what was read for them.
pub(super) struct Remembered {
    rows: Arc<RowSet>,
    reads: Trace,
}

/// The values of these columns.
pub fn extract(columns: &[Column], frame: &[Datum]) -> Row {
    columns.iter().map(|column| frame[column.0 as usize].clone()).collect()
}

/// Puts a row's values back into these columns.
pub fn load(columns: &[Column], row: &[Datum], frame: &mut [Datum]) {
    for (column, datum) in columns.iter().zip(row) {
        frame[column.0 as usize] = datum.clone();
    }
}

/// About how many bytes a row takes, with its place in a map.
pub fn weight_of(row: &[Datum]) -> usize {
    const ENTRY_WEIGHT: usize = 64;
    ENTRY_WEIGHT + row.iter().map(Datum::weight).sum::<usize>()
}

fn frame_with(first: &[Datum], width: usize) -> Vec<Datum> {
    let mut frame = Vec::with_capacity(width);
    frame.extend_from_slice(first);
    frame.resize(width, Datum::Null);
    frame
}

impl Body {
    pub fn frame(&self, answers: &[Datum]) -> Vec<Datum> {
        frame_with(answers, self.width)
    }
}

impl<'a> Machine<'a> {
    pub fn new(runner: &'a Runner<'a>) -> Self {
        Self::with_memory(runner, Memory::default())
    }

    /// Goes on with what an earlier machine of this runner has remembered.
    pub(super) fn with_memory(runner: &'a Runner<'a>, memory: Memory) -> Self {
        Self {
            runner,
            remembered: memory.into(),
            last_kept: Cell::default(),
        }
    }

    pub(super) fn into_memory(self) -> Memory {
        self.remembered.into_inner()
    }

    pub fn answers(&self, block: &Block, args: &[Datum]) -> Result<Row> {
        let mut frame = frame_with(args, block.width);
        let questions = block.questions.iter();
        questions
            .map(|question| question.eval_ahead(&mut frame, self))
            .collect()
    }

    /// Gives each row of a block, in no order.
    pub fn rows(&self, body: &Body, answers: &[Datum], each: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        self.run(&body.steps, &mut body.frame(answers), &mut |frame| {
            each(extract(&body.outputs, frame))?;
            Ok(Flow::Next)
        })?;
        Ok(())
    }

    pub fn run(&self, mut steps: &[Step], frame: &mut [Datum], each: Each) -> Result<Flow> {
        self.budget().step()?;
        while let Some((step, rest)) = steps.split_first() {
            match step {
                Step::Filter(condition) if !condition.test(frame, self)? => return Ok(Flow::Next),
                Step::Filter(_) | Step::Barrier(_) => {}
                Step::Compute(column, value) => frame[column.0 as usize] = value.eval(frame, self)?,
                Step::Prepare(column, value) => frame[column.0 as usize] = value.eval_ahead(frame, self)?,
                source => return self.source(source, frame, &mut |frame| self.run(rest, frame, each)),
            }
            steps = rest;
        }
        each(frame)
    }

    fn source(&self, step: &Step, frame: &mut [Datum], each: Each) -> Result<Flow> {
        match step {
            Step::Scan(scan) => self.scan(scan, frame, each),
            Step::Rows(rows) => self.functions(rows, frame, each),
            Step::Optional(steps, nulls) => {
                let mut has_matched = false;
                let flow = self.run(steps, frame, &mut |frame| {
                    has_matched = true;
                    each(frame)
                })?;
                if has_matched {
                    return Ok(flow);
                }
                nulls.iter().for_each(|column| frame[column.0 as usize] = Datum::Null);
                each(frame)
            }
            Step::Union(branches) => until_stop(branches, |branch| self.run(branch, frame, each)),
            Step::Aggregate(aggregate) => self.aggregate(aggregate, frame, each),
            Step::Limit(limit) => self.limit(limit, frame, each),
            Step::Window(window) => self.window(window, frame, each),
            Step::Recursive(recursive) => self.recursive(recursive, frame, each),
            Step::Lookup(lookup) => self.lookup(lookup, frame, each),
            Step::Filter(_) | Step::Compute(..) | Step::Prepare(..) | Step::Barrier(_) | Step::Shared(..) => {
                Err(unexpected_type())
            }
        }
    }

    fn functions(&self, rows: &Rows, frame: &mut [Datum], each: Each) -> Result<Flow> {
        let budget = self.budget();
        let mut results: Vec<Vec<Datum>> = Vec::new();
        let mut length = 0;
        for (call, outputs) in &rows.calls {
            let Function::Builtin(builtin) = call.function else {
                return Err(unexpected_type());
            };
            let BuiltinBody::Rows(body) = builtin.body else {
                return Err(unexpected_type());
            };
            let args = call.eval_args(frame, self)?;
            let mut values = Vec::new();
            if !(builtin.is_strict && args.iter().any(Datum::is_null)) {
                let made = body(&call.site(budget), &args, &mut |row| {
                    values.extend_from_slice(row);
                    budget.step()
                });
                made.map_err(|error| call.withhold(error))?;
            }
            length = length.max(values.len() / outputs.len());
            results.push(values);
        }
        until_stop(0..length, |place| {
            for ((_, outputs), values) in rows.calls.iter().zip(&results) {
                for (offset, column) in outputs.iter().enumerate() {
                    frame[column.0 as usize] = values.get(place * outputs.len() + offset).cloned().unwrap_or_default();
                }
            }
            frame[rows.ordinal.0 as usize] = Datum::Int(place as i64 + 1);
            each(frame)
        })
    }

    fn lookup(&self, lookup: &Lookup, frame: &mut [Datum], each: Each) -> Result<Flow> {
        let mut key = Some(Vec::new());
        for (own, value) in lookup.block.body.key.iter().zip(&lookup.key) {
            match (value.eval_ahead(frame, self)?, &mut key) {
                (Datum::Null, _) => return Ok(Flow::Next),
                // The join's own condition comes later, and fails there if it is reached.
                (Datum::Failed(_), _) | (_, None) => key = None,
                (datum, Some(key)) => own.write(&datum, key)?,
            }
        }
        let args = extract(&lookup.args, frame);
        let rows = self.block_rows(&lookup.block, args, key.as_deref())?;
        until_stop(rows.matching(key.as_deref()), |row| {
            load(&lookup.outputs, row, frame);
            each(frame)
        })
    }

    /// From the node that keeps them, or else by running the block.
    fn block_rows(&self, block: &Arc<Block>, args: Row, key: Option<&[u8]>) -> Result<Arc<RowSet>> {
        let runner = self.runner;
        if let Some((id, rows)) = self.kept_rows(block, &args)? {
            let searched_for = key.filter(|key| !key.is_empty()).map(|key| Value::Bytes(key.into()));
            runner.depend_on(|| Dependency::Subquery { id, searched_for })?;
            return Ok(rows);
        }
        let name = (block.digest, args);
        if let Some(known) = self.remembered.borrow().get(&name) {
            runner.replay(&known.reads);
            return Ok(known.rows.clone());
        }
        let run = || self.row_set(block, &name.1);
        let (rows, reads) = if runner.is_tracing() {
            runner.traced(run)
        } else {
            (run(), Trace::new())
        };
        runner.replay(&reads);
        let rows = Arc::new(rows?);
        let mut remembered = self.remembered.borrow_mut();
        if remembered.len() >= MAX_REMEMBERED {
            // The table of a hash join would be costly to read again. The budget bounds how many of those there are.
            remembered.retain(|_, known| known.rows.weight() > WORTH_REMEMBERING);
        }
        let known = Remembered {
            rows: rows.clone(),
            reads,
        };
        remembered.insert(name, known);
        Ok(rows)
    }

    fn kept_rows(&self, block: &Arc<Block>, args: &Row) -> Result<Option<(u64, Arc<RowSet>)>> {
        let Some(subqueries) = self.runner.kept_subqueries() else {
            return Ok(None);
        };
        let digest = block.digest;
        let last = self
            .last_kept
            .take()
            .filter(|last| last.digest == digest && last.args == *args);
        let found = match last.and_then(|last| Some((last.id, subqueries.rows_by_id(last.id)?))) {
            Some(found) => Some(found),
            None => subqueries.rows(block, args)?,
        };
        if let Some((id, _)) = found {
            let args = args.clone();
            self.last_kept.set(Some(KeptBlock { digest, args, id }));
        }
        Ok(found)
    }

    fn row_set(&self, block: &Block, args: &[Datum]) -> Result<RowSet> {
        let body = &block.body;
        let mut rows = RowSet::default();
        self.run(
            &body.steps,
            &mut body.frame(&self.answers(block, args)?),
            &mut |frame| {
                rows.add(
                    SortKey::bytes(&body.key, frame)?.into(),
                    extract(&body.outputs, frame),
                    1,
                );
                Ok(Flow::Next)
            },
        )?;
        Ok(rows)
    }
}

pub(super) fn until_stop<T>(
    items: impl IntoIterator<Item = T>,
    mut each: impl FnMut(T) -> Result<Flow>,
) -> Result<Flow> {
    for item in items {
        if each(item)? == Flow::Stop {
            return Ok(Flow::Stop);
        }
    }
    Ok(Flow::Next)
}

impl Environment for Machine<'_> {
    fn budget(&self) -> &Budget {
        self.runner.budget()
    }

    fn now(&self) -> Result<Datum> {
        let nanos = i128::from(self.runner.now().as_microsecond()) * 1000;
        temporal::from_unix_nanos(nanos, &Type::TimestampTz)
    }

    fn subquery(&self, subquery: &Subquery, frame: &mut [Datum]) -> Result<Datum> {
        let Some(column) = subquery.result else {
            let flow = self.run(&subquery.steps, frame, &mut |_| Ok(Flow::Stop))?;
            return Ok((flow == Flow::Stop).into());
        };
        let mut only = None;
        self.run(&subquery.steps, frame, &mut |frame| {
            if only.replace(frame[column.0 as usize].clone()).is_some() {
                fail!(
                    error::CARDINALITY_VIOLATION,
                    "more than one row returned by a subquery used as an expression"
                );
            }
            Ok(Flow::Next)
        })?;
        Ok(only.unwrap_or_default())
    }
}
