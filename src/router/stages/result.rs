//! All that a node keeps of a block: its stages, and its rows as a client or another block wants them.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::AHashSet;

use super::input::Input;
use super::pass::{Pass, Replanned};
use super::shown::Shown;
use super::state::State;
use crate::error::Result;
use crate::execute::sql::{KeyBytes, Machine, RowSet, extract, load};
use crate::query::KeyRanges;
use crate::router::bind::BoundBlock;
use crate::router::dependencies::{Dependencies, StageReader};
use crate::router::prefetch::prefetch;
use crate::router::result::{Emit, Row};
use crate::router::slice::{NetChange, NetChanges};
use crate::sql::eval::Environment;
use crate::sql::plan::{Column, SortKey};

#[derive(Clone)]
pub struct BlockResult {
    stages: State,
    output: Output,
    /// Of the stages.
    weight: usize,
}

#[derive(Clone)]
enum Output {
    Shown(Box<Shown>),
    Rows(Arc<RowSet>),
}

/// What has happened since a block was last brought up to date.
pub struct Difference<'a> {
    /// The block as it was bound then.
    pub old: &'a BoundBlock,
    pub changes: &'a NetChanges,
    /// Each with the change that has touched what it read, unless that was the result of a subquery or the clock.
    pub readers: Vec<(StageReader, Option<&'a NetChange>)>,
}

impl BlockResult {
    /// It has no rows until it has been advanced once.
    pub fn new(bound: &BoundBlock) -> Self {
        Self {
            stages: State::new(&bound.block.body.stage),
            output: match bound.shape {
                Some(_) => Output::Shown(Shown::new().into()),
                None => Output::Rows(Arc::default()),
            },
            weight: 0,
        }
    }

    /// A subscription's changes go to `emit`. A subquery gives the keys whose rows have changed.
    pub fn advance<'a>(
        &mut self,
        bound: &BoundBlock,
        difference: Option<Difference<'a>>,
        machine: &'a Machine<'a>,
        dependencies: &'a mut Dependencies,
        emit: Emit,
    ) -> Result<AHashSet<KeyBytes>> {
        let body = &bound.block.body;
        let mut pass = Pass {
            machine,
            frame: body.frame(&bound.answers),
            dependencies,
            changes: difference.as_ref().map(|difference| difference.changes),
            replanned: None,
            outdated: BTreeMap::new(),
            weight: self.weight,
        };
        if let Some(Difference { old, readers, .. }) = difference {
            readers
                .iter()
                .for_each(|(reader, change)| pass.outdate(reader, *change));
            if !Arc::ptr_eq(&old.answers, &bound.answers) {
                let places = (0..old.answers.len()).filter(|place| old.answers[*place] != bound.answers[*place]);
                let changed: Vec<Column> = places.map(|place| Column(place as u32)).collect();
                pass.replan(&body.stage, &changed);
                let old_frame = body.frame(&old.answers);
                pass.replanned = Some(Replanned { old_frame, changed });
            }
        }
        let mut input = Input {
            stage: &body.stage,
            state: &mut self.stages,
        };
        let changes = input.changes(&mut pass)?;
        self.weight = pass.weight;

        let mut keys = AHashSet::new();
        match (&mut self.output, &bound.shape) {
            (Output::Shown(shown), Some(shape)) => shown.apply(shape, &changes, machine.budget(), emit)?,
            (Output::Shown(_), None) => {}
            (Output::Rows(rows), _) => {
                for (row, times) in changes.all() {
                    let (key, row) = if body.key.is_empty() {
                        (KeyBytes::new(), row.clone())
                    } else {
                        load(&body.stage.outputs, row, &mut pass.frame);
                        (
                            SortKey::bytes(&body.key, &pass.frame)?.into(),
                            extract(&body.outputs, &pass.frame),
                        )
                    };
                    keys.insert(key.clone());
                    Arc::make_mut(rows).add(key, row, times);
                }
            }
        }
        Ok(keys)
    }

    pub fn prefetch(&self) {
        self.stages.chain().for_each(State::prefetch);
        match &self.output {
            Output::Shown(shown) => prefetch(&**shown),
            Output::Rows(rows) => prefetch(&**rows),
        }
    }

    /// A subscription's rows, in their order.
    pub fn rows(&self) -> Option<Vec<Row>> {
        match &self.output {
            Output::Shown(shown) => Some(shown.rows()),
            Output::Rows(_) => None,
        }
    }

    /// A subquery's.
    pub fn row_set(&self) -> Arc<RowSet> {
        match &self.output {
            Output::Shown(_) => Arc::default(),
            Output::Rows(rows) => rows.clone(),
        }
    }

    /// The rows that its first scan listens for.
    pub fn first_ranges(&self) -> Option<&KeyRanges> {
        self.stages.first_ranges()
    }

    pub fn weight(&self) -> usize {
        const STAGE_WEIGHT: usize = 256;
        let stages = self.stages.chain().count();
        let output = match &self.output {
            Output::Shown(shown) => shown.weight(),
            Output::Rows(rows) => rows.weight(),
        };
        stages * STAGE_WEIGHT + self.weight + output
    }
}
