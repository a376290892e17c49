//! Lifts out of a plan what does not depend on its rows.

use super::Optimizer;
use crate::sql::plan::{Column, Columns, Expr, PartMut, SETTINGS, Step, Steps, Tree};

/// Expressions that have been lifted out, each with the column that now stands for it.
#[derive(Default)]
pub struct Hoisted(pub Vec<(Column, Expr)>);

impl Hoisted {
    pub fn take(&mut self, column: Column) -> Expr {
        let found = self.0.iter_mut().find(|(own, _)| *own == column);
        found.map_or(Expr::Column(column), |(_, expr)| expr.take())
    }
}

struct Hoister<'a, 'o> {
    optimizer: &'a mut Optimizer<'o>,
    /// It is told whether the expression stands in a result that is kept apart.
    can_hoist: &'a dyn Fn(&Expr, bool) -> bool,
    hoisted: Hoisted,
}

impl Optimizer<'_> {
    /// What follows from the parameters and the user's settings alone, such as `auth.uid()`.
    pub(super) fn hoist_constants(&mut self, steps: &mut Steps) -> Hoisted {
        let is_constant = |expr: &Expr, _| {
            !expr.has_subquery() && !expr.reads_clock() && expr.free().iter().all(|column| *column >= SETTINGS)
        };
        let mut hoisted = self.hoist(steps, &is_constant);
        for (_, constant) in &mut hoisted.0 {
            // It reads no row, so its errors quote only parameters, settings and constants, as PostgreSQL's would.
            constant.rewrite(&mut |expr| {
                if let Expr::Call(call) = expr {
                    call.hides_errors = false;
                }
                false
            });
        }
        hoisted
    }

    /// A block's questions: whatever reads none of its own columns.
    pub(super) fn hoist_questions(&mut self, steps: &mut Steps) -> Hoisted {
        let own: Columns = steps.defined();
        // A result that reads the clock follows it by itself. With the time as an argument, it would be another
        // result at each tick.
        let is_question =
            |expr: &Expr, is_in_shared: bool| expr.free().is_disjoint(&own) && !(is_in_shared && expr.reads_clock());
        self.hoist(steps, &is_question)
    }

    fn hoist(&mut self, steps: &mut Steps, can_hoist: &dyn Fn(&Expr, bool) -> bool) -> Hoisted {
        let mut hoister = Hoister {
            optimizer: self,
            can_hoist,
            hoisted: Hoisted::default(),
        };
        hoister.parts(&mut steps[..], false);
        hoister.hoisted
    }
}

impl Hoister<'_, '_> {
    fn parts(&mut self, tree: &mut (impl Tree + ?Sized), is_in_shared: bool) {
        tree.parts_mut(&mut |part| match part {
            PartMut::Expr(expr) => self.expr(expr, is_in_shared),
            PartMut::Steps(steps) => self.parts(&mut steps[..], is_in_shared),
            PartMut::Step(Step::Shared(steps, key, _)) => {
                self.parts(&mut steps[..], true);
                key.iter_mut().for_each(|(_, value)| self.expr(value, is_in_shared));
            }
            PartMut::Step(step) => self.parts(step, is_in_shared),
            PartMut::Read(_) | PartMut::Define(_) => {}
        });
    }

    fn expr(&mut self, expr: &mut Expr, is_in_shared: bool) {
        if matches!(expr, Expr::Constant(_)) {
            return;
        }
        if (self.can_hoist)(expr, is_in_shared) {
            *expr = Expr::Column(self.column_for(expr.take()));
            return;
        }
        // "Is an admin or is an auditor" is one question, so that those who are either get the same answer.
        match expr {
            Expr::And(terms) => self.join_neighbours(terms, Expr::all, is_in_shared),
            Expr::Or(terms) => self.join_neighbours(terms, Expr::any, is_in_shared),
            _ => {}
        }
        self.parts(expr, is_in_shared);
    }

    fn join_neighbours(&self, terms: &mut Vec<Expr>, join: fn(Vec<Expr>) -> Expr, is_in_shared: bool) {
        let mut joined = Vec::new();
        let mut run = Vec::new();
        for term in terms.drain(..) {
            if (self.can_hoist)(&term, is_in_shared) {
                run.push(term);
                continue;
            }
            if !run.is_empty() {
                joined.push(join(std::mem::take(&mut run)));
            }
            joined.push(term);
        }
        if !run.is_empty() {
            joined.push(join(run));
        }
        *terms = joined;
    }

    fn column_for(&mut self, expr: Expr) -> Column {
        if let Some((column, _)) = self.hoisted.0.iter().find(|(_, known)| known.is_same_as(&expr)) {
            return *column;
        }
        let column = self.optimizer.new_column();
        self.hoisted.0.push((column, expr));
        column
    }
}
