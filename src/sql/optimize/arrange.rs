//! Puts a list of steps in order: next comes whichever source is likely to read the fewest rows, and each
//! condition follows as soon as it has its columns.

use super::known::Known;
use super::narrowing::{self, SEVERAL_LOOKUPS, Score};
use super::pipeline::Pipeline;
use super::{Optimizer, simplify};
use crate::error::Result;
use crate::sql::builtins::Comparison;
use crate::sql::plan::{Column, Columns, Comparator, Expr, Function, Limit, PartMut, SortKey, Step, Steps, Tree};
use crate::sql::scalar::Type;

/// What the steps around want of a list.
#[derive(Clone, Copy, Default)]
pub struct Goal<'a> {
    /// Rows that fail one of these will be dropped later.
    pub hints: &'a [Expr],
    /// Only the first rows by this column will be taken.
    pub order: Option<Column>,
    /// The list is run once for a block, and not for each of some rows.
    pub is_head: bool,
}

/// A list that is being put in order.
pub struct Arranging<'a> {
    pub pipeline: Pipeline,
    pub placed: Steps,
    pub known: &'a mut Known,
}

/// How to find rows by the value of an expression, when no index does.
pub struct HashKey {
    /// They work out those parts of the key that are no plain columns.
    pub computes: Steps,
    pub parts: Vec<(SortKey, Expr)>,
}

impl Arranging<'_> {
    pub fn push(&mut self, step: Step) {
        self.pipeline.provide(&step);
        self.placed.push(step);
    }

    fn has_source(&self) -> bool {
        self.placed
            .iter()
            .any(|step| !matches!(step, Step::Filter(_) | Step::Compute(..)))
    }

    fn best_source(&self, order: Option<Column>) -> Option<usize> {
        let order = order.filter(|_| self.placed.is_empty());
        let mut best: Option<(usize, Score)> = None;
        for (place, item) in self.pipeline.pending().filter(|(_, item)| item.is_source()) {
            if self.pipeline.prerequisites(place).is_none() {
                continue;
            }
            let score = match &item.step {
                Step::Scan(scan) if self.known_row(scan).is_some() => narrowing::KNOWN_ROW,
                step => narrowing::of_source(step, &self.pipeline, order),
            };
            if best.is_none_or(|(_, best)| score > best) {
                best = Some((place, score));
            }
        }
        best.map(|(place, _)| place)
    }

    /// Those with no subquery come first, since they cost less.
    fn ready_filter(&self) -> Option<usize> {
        let is_ready = |place: usize| {
            let is_filter = self.pipeline.item(place).is_some_and(|item| !item.is_hint);
            is_filter && self.pipeline.prerequisites(place).is_some()
        };
        let ready = self.pipeline.conditions().filter(|(place, _)| is_ready(*place));
        let is_costly = |condition: &Expr| condition.has_subquery() || condition.can_fail();
        ready
            .min_by_key(|(_, condition)| is_costly(condition))
            .map(|(place, _)| place)
    }

    /// Whether an expression can be worked out now, and differs from one run of the next step to another.
    pub fn is_varying(&self, expr: &Expr) -> bool {
        expr.free().is_disjoint(&self.pipeline.unplaced) && !self.known.is_constant(expr)
    }
}

impl Optimizer<'_> {
    /// `known` gains what holds for the rows that come out.
    pub(super) fn arrange(&mut self, steps: Steps, known: &mut Known, goal: Goal) -> Result<Steps> {
        let mut list = Arranging {
            pipeline: Pipeline::new(steps, goal.hints),
            placed: Vec::new(),
            known,
        };
        loop {
            self.budget.check()?;
            // A block starts with its source, which takes in the conditions that it can.
            let next = match list.has_source() {
                true => list.ready_filter().or_else(|| list.best_source(None)),
                false => list.best_source(goal.order).or_else(|| list.ready_filter()),
            };
            let Some(next) = next else { break };
            for place in list.pipeline.prerequisites(next).into_iter().flatten().chain([next]) {
                self.place(place, &mut list, goal)?;
                list.pipeline.put_down();
            }
        }
        let rest = list.pipeline.pending().filter(|(_, item)| !item.is_hint);
        for place in rest.map(|(place, _)| place).collect::<Vec<_>>() {
            self.place(place, &mut list, goal)?;
            list.pipeline.put_down();
        }
        Ok(list.placed)
    }

    fn place(&mut self, place: usize, list: &mut Arranging, goal: Goal) -> Result<()> {
        let Some(item) = list.pipeline.take(place) else {
            return Ok(());
        };
        let is_head = goal.is_head && list.placed.is_empty();
        let mut step = item.step;
        if let Step::Scan(scan) = step {
            return self.place_scan(*scan, list);
        }
        list.pipeline.move_guards_into(&mut step, place);
        self.arrange_exprs(&mut step, list.known)?;
        match &mut step {
            Step::Filter(condition) => *condition = simplify::condition(condition.take(), simplify::Order::Kept),
            Step::Optional(inner, _) => {
                *inner = self.arrange(std::mem::take(inner), &mut list.known.clone(), Goal::default())?;
            }
            _ => {}
        }
        match step {
            Step::Filter(condition) if condition == Expr::TRUE => {}
            Step::Union(_) => self.place_union(step, list, is_head)?,
            _ if step.is_blocking() => self.place_blocking(step, list, is_head)?,
            _ => list.push(step),
        }
        Ok(())
    }

    /// Arranges the subqueries in a step's own expressions.
    fn arrange_exprs(&mut self, tree: &mut impl Tree, known: &Known) -> Result<()> {
        let mut result = Ok(());
        tree.parts_mut(&mut |part| {
            if let (PartMut::Expr(expr), Ok(())) = (part, &result) {
                result = self.arrange_expr(expr, known);
            }
        });
        result
    }

    pub(super) fn arrange_expr(&mut self, expr: &mut Expr, known: &Known) -> Result<()> {
        if !matches!(expr, Expr::Subquery(_)) {
            return self.arrange_exprs(expr, known);
        }
        known.apply(expr);
        if let Expr::Subquery(subquery) = expr {
            subquery.steps = self.arrange(std::mem::take(&mut subquery.steps), &mut known.clone(), Goal::default())?;
        }
        *expr = simplify::outermost(expr.take());
        Ok(())
    }

    fn place_union(&mut self, mut step: Step, list: &mut Arranging, is_head: bool) -> Result<()> {
        let goal = Goal {
            hints: &narrowing::pushable(&step, &list.pipeline),
            order: None,
            is_head,
        };
        if let Step::Union(branches) = &mut step {
            for branch in branches {
                *branch = self.arrange(std::mem::take(branch), &mut list.known.clone(), goal)?;
            }
        }
        list.push(step);
        Ok(())
    }

    /// One that is not at the head of its block becomes a block itself, so that it is worked out once and kept.
    fn place_blocking(&mut self, mut step: Step, list: &mut Arranging, is_head: bool) -> Result<()> {
        let outputs = step.outputs();
        let mut hints = narrowing::pushable(&step, &list.pipeline);
        let mut key = None;
        if !is_head && list.known.is_constant(&step) {
            // A join's condition goes inside only if an index serves it there. Or else one result serves all rows.
            let mut of_all_rows = list.known.clone();
            of_all_rows.add_constants(outputs.clone());
            let constant: Vec<Expr> = hints
                .iter()
                .filter(|hint| of_all_rows.is_constant(*hint))
                .cloned()
                .collect();
            let narrowed = narrowing::of_nested(&step, &hints);
            if narrowed < SEVERAL_LOOKUPS || narrowed <= narrowing::of_nested(&step, &constant) {
                hints = constant;
                key = Some(self.hash_key(&outputs, list));
            }
        }
        let goal = Goal {
            hints: &hints,
            order: match &step {
                Step::Limit(limit) => limit.order.first().map(|key| key.column),
                _ => None,
            },
            is_head: true,
        };
        let mut inside = list.known.clone();
        if let Some(input) = step.input_mut() {
            *input = self.arrange(std::mem::take(input), &mut inside, goal)?;
        }
        match &mut step {
            Step::Recursive(recursive) => {
                for part in [&mut recursive.base, &mut recursive.next] {
                    *part = self.arrange(std::mem::take(part), &mut inside.clone(), Goal::default())?;
                }
            }
            // They pass rows on whole.
            Step::Limit(_) | Step::Window(_) if is_head => *list.known = inside,
            _ => {}
        }
        if let Step::Limit(limit) = &mut step
            && let Some(steps) = without_limit(limit)
        {
            steps.into_iter().for_each(|step| list.push(step));
        } else if is_head || !step.reads_rows() {
            list.push(step);
        } else {
            list.push(shared(step, key));
        }
        Ok(())
    }

    /// From the conditions that compare these columns with values of the rows before.
    pub(super) fn hash_key(&mut self, own: &Columns, list: &Arranging) -> HashKey {
        let mut key = HashKey {
            computes: Vec::new(),
            parts: Vec::new(),
        };
        for (_, item) in list.pipeline.pending() {
            let Some(condition @ Expr::Compare(compare)) = item.condition() else {
                continue;
            };
            if compare.comparison != Comparison::Equal
                || condition.has_subquery()
                || !list.pipeline.may_narrow(item, own)
            {
                continue;
            }
            for (near, _, far) in compare.both_ways() {
                let read = near.free();
                if read.is_empty() || !read.is_subset(own) || near.can_fail() || !list.is_varying(far) {
                    continue;
                }
                // The key is worked out for every row, so also for those that a view would leave out.
                if !near.is_leakproof() && (item.is_hint || !list.pipeline.is_safe(item)) {
                    continue;
                }
                let column = near.as_column().unwrap_or_else(|| self.new_column());
                if !near.is_trivial() {
                    key.computes.push(Step::Compute(column, near.clone()));
                }
                key.parts
                    .push((SortKey::ascending(column, compare.comparator.clone()), far.clone()));
            }
        }
        key
    }
}

pub fn shared(step: Step, key: Option<HashKey>) -> Step {
    match key {
        Some(key) => Step::Shared([vec![step], key.computes].concat(), key.parts, Vec::new()),
        None => Step::Shared(vec![step], Vec::new(), Vec::new()),
    }
}

/// The same rows, if the input has at most one. That is how query builders fetch a row's parent.
fn without_limit(limit: &mut Limit) -> Option<Steps> {
    let is_plain = |step: &Step| step.is_single() && !step.is_blocking();
    if limit.offset != Expr::NULL || !limit.input.iter().all(is_plain) {
        return None;
    }
    let mut steps = std::mem::take(&mut limit.input);
    if limit.count != Expr::Constant(1_i64.into()) {
        let to_zero = |comparison| {
            let zero = Expr::Constant(0_i64.into());
            Expr::compare(limit.count.clone(), comparison, zero, Comparator::of(Type::Int8))
        };
        let message = Expr::Constant("LIMIT must not be negative".into());
        let failure = Expr::call(Function::Raise("2201W".into()), vec![message], Type::Bool);
        let cases = vec![
            (to_zero(Comparison::Less), failure),
            (to_zero(Comparison::Equal), Expr::FALSE),
        ];
        steps.push(Step::Filter(Expr::Case(cases, Expr::TRUE.into())));
    }
    Some(steps)
}
