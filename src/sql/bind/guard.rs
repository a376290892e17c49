//! A function or a view may guard its rows with a call that raises an error, and never read that call's result.
//! The optimizer drops what nothing reads, and moves what it may. So each such call is made a condition here.

use super::routine::evaluated;
use crate::sql::plan::{Expr, PartMut, Step, Steps, Tree};

/// Makes every computed column that raises a condition of the steps after it.
pub fn keep_guards(steps: &mut Steps) {
    for mut step in std::mem::take(steps) {
        keep_guards_within(&mut step);
        let guard = match &step {
            Step::Compute(column, value) if value.raises() => Some(*column),
            _ => None,
        };
        steps.push(step);
        if let Some(column) = guard {
            steps.extend([Step::Filter(evaluated(vec![Expr::Column(column)])), Step::Barrier]);
        }
    }
}

fn keep_guards_within(tree: &mut impl Tree) {
    tree.parts_mut(&mut |part| match part {
        PartMut::Steps(steps) => keep_guards(steps),
        PartMut::Expr(expr) if expr.raises() => keep_guards_within(expr),
        _ => {}
    });
}
