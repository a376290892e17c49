//! Keeps what may fail in a policy, a view or a function from being dropped or bypassed. [`Failures`] has the rule.
//!
//! The optimizer drops what nothing reads, and moves what it may. So each such failure is made a condition here:
//! ahead of the rows if it is a guard, and else for each row.

use std::collections::BTreeMap;

use super::binder::Binder;
use super::relation::Relation;
use crate::error::Result;
use crate::sql::plan::{Column, Expr, Failures, PartMut, Scan, Step, Steps, Tree, evaluated};

/// Makes every computed column that has a RAISE a condition of the steps after it.
pub fn keep_raising_columns(steps: &mut Steps) {
    for mut step in std::mem::take(steps) {
        keep_raising_columns_within(&mut step);
        let raising = match &step {
            Step::Compute(column, value) if value.raises() => Some(*column),
            _ => None,
        };
        steps.push(step);
        steps.extend(raising.into_iter().flat_map(for_each_row));
    }
}

fn keep_raising_columns_within(tree: &mut impl Tree) {
    tree.parts_mut(&mut |part| match part {
        PartMut::Steps(steps) => keep_raising_columns(steps),
        PartMut::Expr(expr) if expr.raises() => keep_raising_columns_within(expr),
        _ => {}
    });
}

fn for_each_row(column: Column) -> [Step; 2] {
    [
        Step::Filter(evaluated(vec![Expr::Column(column)])),
        Step::BARRIER_FOR_ALL,
    ]
}

impl Binder<'_> {
    /// Has the guards among these steps worked out before them.
    pub(super) fn lead_with_guards(&mut self, steps: &mut Steps) -> Result<()> {
        let guards = Failures::of_steps(steps, Vec::new()).guards;
        self.lead_with(guards, steps)
    }

    /// `guards` must have all of the steps' own.
    fn lead_with(&mut self, guards: Vec<Expr>, steps: &mut Steps) -> Result<()> {
        let Some(test) = self.test_of(guards.clone())? else {
            return Ok(());
        };
        let is_among_guards = |value: &Expr| guards.iter().any(|guard| guard.is_same_as(value));
        let is_replaced = match steps.first() {
            Some(Step::Filter(first)) if let Some(values) = first.as_evaluated() => values.iter().all(is_among_guards),
            _ => false,
        };
        steps.splice(0..usize::from(is_replaced), [Step::Filter(test)]);
        Ok(())
    }

    /// A policy that starts with its guards.
    pub(super) fn with_guards(&mut self, policy: Expr, scan: &Scan) -> Result<Expr> {
        Ok(match self.test_of(Failures::of_policy(&policy, scan).guards)? {
            Some(test) => Expr::all([vec![test], policy.into_conjuncts()].concat()),
            None => policy,
        })
    }

    /// It has new columns, so that what the optimizer learns of the originals' rows is not taken to hold for it.
    pub(super) fn test_of(&mut self, guards: Vec<Expr>) -> Result<Option<Expr>> {
        if guards.is_empty() {
            return Ok(None);
        }
        let mut test = evaluated(guards);
        self.grow(test.size())?;
        let defined = test.defined().into_iter();
        let new: BTreeMap<Column, Column> = defined.map(|column| (column, self.new_column())).collect();
        test.rename(&mut |column| *new.get(&column).unwrap_or(&column));
        Ok(Some(test))
    }

    /// For a subquery of a policy, a view or a function. The user's own protect nothing.
    pub(super) fn keep_private_outputs(&mut self, rows: &mut Relation) -> Result<()> {
        if self.context.is_private {
            self.keep_outputs(rows)?;
        }
        Ok(())
    }

    /// Lets the outputs that PostgreSQL works out anyway fail, whether or not anything reads them. So may one
    /// that has a RAISE.
    fn keep_outputs(&mut self, rows: &mut Relation) -> Result<()> {
        let kept = std::mem::take(&mut rows.kept_outputs);
        let is_of_table = |expr: &Expr| {
            let mut steps = rows.steps.iter();
            steps.any(|step| matches!(step, Step::Scan(scan) if scan.column_in(expr).is_some()))
        };
        let mut places = Vec::new();
        let mut values = Vec::new();
        for (place, output) in rows.outputs.iter().enumerate() {
            let value = &output.value.expr;
            let is_plain = matches!(value, Expr::Constant(_)) || is_of_table(value);
            if !is_plain && (kept.contains(&place) || value.raises()) {
                places.push(place);
                values.push(value.clone());
            }
        }
        if places.is_empty() {
            return Ok(());
        }
        let failures = Failures::of_steps(&rows.steps, values);
        if failures.depend_on_rows {
            for place in places {
                let value = &mut rows.outputs[place].value.expr;
                let column = self.compute(&mut rows.steps, value.take());
                *value = Expr::Column(column);
                rows.steps.extend(for_each_row(column));
            }
        }
        self.lead_with(failures.guards, &mut rows.steps)
    }

    /// The rows of a function, from those of its statements. It gives them only when it has ended, so a later
    /// failure withholds the earlier ones too.
    pub(super) fn all_or_nothing(&mut self, mut parts: Vec<Relation>, is_security_definer: bool) -> Result<Relation> {
        for part in &mut parts {
            // PostgreSQL never puts such a function in place, so it works out all of one.
            if is_security_definer {
                part.keep_all_outputs();
            }
            self.keep_outputs(part)?;
        }
        let raises_later = parts.iter().skip(1).any(|part| part.steps.raises());
        let mut rows = match parts.len() {
            1 => parts.remove(0),
            _ => self.union_all(parts)?,
        };
        let failures = Failures::of_steps(&rows.steps, Vec::new());
        self.lead_with(failures.guards, &mut rows.steps)?;
        // The caller's conditions could skip the row that fails, or lead to one that the function never reaches.
        // None of them gets inside a limit, which reads all of its input first.
        if failures.depend_on_rows && (is_security_definer || raises_later) {
            rows.limit(Expr::NULL, Expr::NULL);
        }
        Ok(rows)
    }
}
