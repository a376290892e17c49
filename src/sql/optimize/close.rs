//! Makes a [`Block`] of a list of steps, and of each result within it that is kept apart.

use std::sync::Arc;

use super::Optimizer;
use super::finish::renumber;
use crate::error::{Error, Result};
use crate::sql::plan::{
    Block, Body, Column, Columns, Expr, Lookup, Part, PartMut, Scan, SortKey, Stage, Step, Steps, Tree, digest_of,
};

/// The router has this many depths for the results that a query reads.
const MAX_HEIGHT: u8 = 200;

impl Optimizer<'_> {
    /// Gives the block, and the columns that are its arguments.
    pub(super) fn close(
        &mut self,
        mut steps: Steps,
        mut outputs: Vec<Column>,
        mut key: Vec<SortKey>,
    ) -> Result<(Arc<Block>, Vec<Column>)> {
        self.budget.check()?;
        let (answers, mut questions): (Vec<Column>, Vec<Expr>) = self.hoist_questions(&mut steps).0.into_iter().unzip();
        self.close_within_steps(&mut steps)?;
        let mut args: Vec<Column> = Vec::new();
        let mut height = height_of(&steps[..]);
        for question in &mut questions {
            self.close_within(question)?;
            let unseen: Vec<Column> = question
                .free()
                .into_iter()
                .filter(|column| !args.contains(column))
                .collect();
            args.extend(unseen);
            height = height.max(height_of(question));
        }
        if height > MAX_HEIGHT {
            return Err(Error::limit(
                "The query's subqueries are nested too deeply",
                "limits.nesting",
            ));
        }

        let width = renumber(&args, |new| {
            questions.iter_mut().for_each(|question| question.rename(new))
        });
        let body_width = renumber(&answers, |new| {
            steps.rename(new);
            let of_key = key.iter_mut().map(|part| &mut part.column);
            outputs
                .iter_mut()
                .chain(of_key)
                .for_each(|column| *column = new(*column));
        });
        self.finish(&mut steps[..])?;
        questions.iter_mut().try_for_each(|question| self.finish(question))?;

        let can_change = |place: &usize| questions[*place].has_subquery() || questions[*place].reads_clock();
        let changing: Columns = (0..questions.len())
            .filter(can_change)
            .map(|place| Column(place as u32))
            .collect();
        let of_key = key.iter().map(|part| part.column);
        let kept: Vec<Column> = outputs.iter().copied().chain(of_key).collect();
        let body = Body {
            width: body_width,
            stage: Stage::of(&steps, &kept, answers.len(), &changing),
            digest: digest_of(&(&steps, &outputs, &key, answers.len(), &changing, height)),
            steps,
            outputs,
            key,
        };
        let block = Block {
            width,
            digest: digest_of(&(&questions, body.digest)),
            questions,
            body,
            height,
        };
        Ok((block.into(), args))
    }

    fn close_within(&mut self, tree: &mut impl Tree) -> Result<()> {
        let mut result = Ok(());
        tree.parts_mut(&mut |part| match part {
            _ if result.is_err() => {}
            PartMut::Expr(expr) => result = self.close_within(expr),
            PartMut::Steps(steps) => result = self.close_within_steps(steps),
            _ => {}
        });
        result
    }

    fn close_within_steps(&mut self, steps: &mut Steps) -> Result<()> {
        for mut step in std::mem::take(steps) {
            if let Step::Shared(inner, key, outputs) = step {
                let (own, values) = key.into_iter().unzip();
                let (block, args) = self.close(inner, outputs.clone(), own)?;
                steps.push(Step::Lookup(Box::new(Lookup {
                    block,
                    args,
                    key: values,
                    outputs,
                })));
                continue;
            }
            self.close_within(&mut step)?;
            if let Step::Scan(scan) = &mut step {
                self.prepare_values(scan, steps);
            }
            steps.push(step);
        }
        Ok(())
    }

    /// Has the subqueries in a scan's condition that do not read its row worked out once, before it.
    fn prepare_values(&mut self, scan: &mut Scan, before: &mut Steps) {
        let own: Columns = scan.columns.iter().map(|own| own.column).collect();
        let is_one_row = scan.is_unique;
        scan.condition.rewrite(&mut |expr| {
            if !expr.has_subquery() {
                return true;
            }
            if expr.free().is_disjoint(&own) {
                let column = self.new_column();
                before.push(Step::Prepare(column, std::mem::replace(expr, Expr::Column(column))));
                return true;
            }
            // For one row, an earlier branch of an OR may spare the subquery.
            matches!(expr, Expr::Subquery(_) | Expr::Quantified(_)) || (is_one_row && matches!(expr, Expr::Or(_)))
        });
    }
}

fn height_of(tree: &(impl Tree + ?Sized)) -> u8 {
    let mut height = 0;
    tree.walk(&mut |part| {
        if let Part::Step(Step::Lookup(lookup)) = part {
            height = height.max(lookup.block.height + 1);
        }
    });
    height
}
