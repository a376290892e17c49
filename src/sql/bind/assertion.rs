//! A function or a view may protect its rows with a call that raises an error, and never read that call's result.
//! The optimizer drops what nothing reads, and moves what it may. So each such call is made a condition here.

use std::collections::BTreeMap;

use super::binder::Binder;
use super::relation::Relation;
use crate::error::Result;
use crate::sql::plan::{Aggregate, Column, Expr, Function, Part, PartMut, Step, Steps, Tree};
use crate::sql::scalar::Type;

/// True, unless one of these fails.
pub fn evaluated(values: Vec<Expr>) -> Expr {
    Expr::call(Function::Evaluated, values, Type::Bool)
}

/// Which calls may be there only to fail.
#[derive(Clone, Copy)]
pub enum Guards {
    Raising,
    /// PostgreSQL never puts a SECURITY DEFINER function in place, so it works out all of one. That may then count on
    /// `current_setting` to fail.
    RaisingOrRequiringSetting,
}

impl Guards {
    pub fn are_in(self, tree: &(impl Tree + ?Sized)) -> bool {
        match self {
            Self::Raising => tree.raises(),
            Self::RaisingOrRequiringSetting => tree.raises() || requires_setting(tree),
        }
    }
}

/// Whether it fails unless some setting has been made.
pub fn requires_setting(tree: &(impl Tree + ?Sized)) -> bool {
    tree.contains(|part| match part {
        Part::Expr(Expr::Call(call)) => {
            matches!(call.function, Function::Setting { .. }) && call.args.last() != Some(&Expr::TRUE)
        }
        _ => false,
    })
}

/// Makes every computed column that has a guard a condition of the steps after it.
pub fn keep_assertions(steps: &mut Steps, guards: Guards) {
    for mut step in std::mem::take(steps) {
        keep_assertions_within(&mut step, guards);
        let asserted = match &step {
            Step::Compute(column, value) if guards.are_in(value) => Some(*column),
            _ => None,
        };
        steps.push(step);
        steps.extend(asserted.into_iter().flat_map(assertion));
    }
}

fn keep_assertions_within(tree: &mut impl Tree, guards: Guards) {
    tree.parts_mut(&mut |part| match part {
        PartMut::Steps(steps) => keep_assertions(steps, guards),
        PartMut::Expr(expr) if guards.are_in(&*expr) => keep_assertions_within(expr, guards),
        _ => {}
    });
}

fn assertion(column: Column) -> [Step; 2] {
    [
        Step::Filter(evaluated(vec![Expr::Column(column)])),
        Step::BARRIER_FOR_ALL,
    ]
}

/// Whether they may raise later than in the conditions that they start with.
fn raises_on_rows(steps: &[Step]) -> bool {
    let is_condition = |step: &&Step| matches!(step, Step::Filter(_) | Step::Barrier(_));
    steps.iter().skip_while(is_condition).any(Tree::raises)
}

impl Binder<'_> {
    pub(super) fn guards(&self) -> Guards {
        if self.context.is_in_definer {
            Guards::RaisingOrRequiringSetting
        } else {
            Guards::Raising
        }
    }

    /// Has the chosen outputs worked out for every row, whether or not anything reads them.
    pub(super) fn assert_outputs(&mut self, rows: &mut Relation, is_chosen: impl Fn(&Expr) -> bool) -> Result<()> {
        let chosen: Vec<bool> = rows
            .outputs
            .iter()
            .map(|output| is_chosen(&output.value.expr))
            .collect();
        if !chosen.contains(&true) {
            return Ok(());
        }
        for (column, is_chosen) in self.materialize(rows)?.into_iter().zip(chosen) {
            if is_chosen {
                rows.steps.extend(assertion(column));
            }
        }
        Ok(())
    }

    /// The rows of a function, from those of its statements. It gives them only when it has ended, so a later RAISE
    /// withholds the earlier ones too.
    pub(super) fn all_or_nothing(&mut self, mut parts: Vec<Relation>, is_security_definer: bool) -> Result<Relation> {
        let mut trials = Vec::new();
        for (place, part) in parts.iter_mut().enumerate() {
            self.assert_outputs(part, |output| {
                output.raises() || (is_security_definer && requires_setting(output))
            })?;
            // The caller's own conditions could skip the row that raises, or tell by the error which rows there are.
            if is_security_definer && raises_on_rows(&part.steps) {
                trials.push(self.run_to_end(part.steps.clone()));
            } else if place > 0 && part.steps.raises() {
                trials.push(Expr::exists(self.with_new_columns(part.steps.clone())));
            }
        }
        let mut rows = match parts.len() {
            1 => parts.remove(0),
            _ => self.union_all(parts)?,
        };
        if !trials.is_empty() {
            let ends = evaluated(trials);
            self.grow(ends.size())?;
            rows.steps.splice(0..0, [Step::Filter(ends), Step::BARRIER_FOR_ALL]);
        }
        Ok(rows)
    }

    /// True once the steps have given all their rows.
    fn run_to_end(&mut self, steps: Steps) -> Expr {
        let one_group = Aggregate {
            input: self.with_new_columns(steps),
            keys: Vec::new(),
            carried: Vec::new(),
            calls: Vec::new(),
        };
        Expr::exists(vec![Step::Aggregate(one_group.into())])
    }

    /// For a copy, so that what the optimizer learns of the original's rows is not taken to hold for it.
    fn with_new_columns(&mut self, mut steps: Steps) -> Steps {
        let defined = steps.defined().into_iter();
        let new: BTreeMap<Column, Column> = defined.map(|column| (column, self.new_column())).collect();
        steps.rename(&mut |column| *new.get(&column).unwrap_or(&column));
        steps
    }
}
