//! The one traversal of a plan, and what every pass asks of it.

use std::collections::BTreeSet;

use super::expr::{Column, Expr, Function};
use super::step::{Edge, Step, Steps, WindowFunction};

/// Policies, views and functions are put in place wherever they are used, so a short query can have a large plan.
pub const MAX_PLAN_SIZE: usize = 400_000;

pub type Columns = BTreeSet<Column>;

/// What an expression or a step is directly made of.
pub enum Part<'a> {
    Expr(&'a Expr),
    Steps(&'a Steps),
    Step(&'a Step),
    Read(&'a Column),
    Define(&'a Column),
}

pub enum PartMut<'a> {
    Expr(&'a mut Expr),
    Steps(&'a mut Steps),
    Step(&'a mut Step),
    Read(&'a mut Column),
    Define(&'a mut Column),
}

/// Writes the traversals once, for shared and for mutable references.
macro_rules! traversals {
    ($module:ident, $part:ident, $($reference:tt)+) => {
        mod $module {
            use super::super::step::AggregateCall;
            use super::*;

            pub fn of_expr<'a>(expr: $($reference)+ Expr, visit: &mut dyn FnMut($part<'a>)) {
                match expr {
                    Expr::Constant(_) | Expr::Clock => {}
                    Expr::Column(column) => visit($part::Read(column)),
                    Expr::And(terms) | Expr::Or(terms) | Expr::Coalesce(terms) => {
                        for term in terms {
                            visit($part::Expr(term));
                        }
                    }
                    Expr::Not(inner) | Expr::IsNull(inner) => visit($part::Expr(inner)),
                    Expr::Compare(compare) => {
                        visit($part::Expr(borrow!(compare.left)));
                        visit($part::Expr(borrow!(compare.right)));
                    }
                    Expr::In(test) => {
                        visit($part::Expr(borrow!(test.value)));
                        visit($part::Expr(borrow!(test.set)));
                    }
                    Expr::Case(branches, otherwise) => {
                        for (condition, result) in branches {
                            visit($part::Expr(condition));
                            visit($part::Expr(result));
                        }
                        visit($part::Expr(otherwise));
                    }
                    Expr::Call(call) => {
                        for arg in borrow!(call.args) {
                            visit($part::Expr(arg));
                        }
                    }
                    Expr::Quantified(quantified) => {
                        visit($part::Expr(borrow!(quantified.array)));
                        visit($part::Define(borrow!(quantified.element)));
                        visit($part::Expr(borrow!(quantified.test)));
                    }
                    Expr::Subquery(subquery) => {
                        visit($part::Steps(borrow!(subquery.steps)));
                        if let Some(result) = borrow!(subquery.result) {
                            visit($part::Read(result));
                        }
                    }
                }
            }

            pub fn of_step<'a>(step: $($reference)+ Step, visit: &mut dyn FnMut($part<'a>)) {
                match step {
                    Step::Barrier(_) => {}
                    Step::Filter(condition) => visit($part::Expr(condition)),
                    Step::Compute(column, expr) | Step::Prepare(column, expr) => {
                        visit($part::Expr(expr));
                        visit($part::Define(column));
                    }
                    Step::Scan(scan) => {
                        for own in borrow!(scan.columns) {
                            visit($part::Define(borrow!(own.column)));
                        }
                        visit($part::Expr(borrow!(scan.condition)));
                        for hint in borrow!(scan.hints) {
                            visit($part::Expr(hint));
                        }
                    }
                    Step::Rows(rows) => {
                        for (call, outputs) in borrow!(rows.calls) {
                            for arg in borrow!(call.args) {
                                visit($part::Expr(arg));
                            }
                            for output in outputs {
                                visit($part::Define(output));
                            }
                        }
                        visit($part::Define(borrow!(rows.ordinal)));
                    }
                    Step::Optional(steps, outputs) => {
                        visit($part::Steps(steps));
                        for output in outputs {
                            visit($part::Read(output));
                        }
                    }
                    Step::Union(branches) => {
                        for branch in branches {
                            visit($part::Steps(branch));
                        }
                    }
                    Step::Aggregate(aggregate) => {
                        visit($part::Steps(borrow!(aggregate.input)));
                        for key in borrow!(aggregate.keys) {
                            visit($part::Read(borrow!(key.column)));
                        }
                        for column in borrow!(aggregate.carried) {
                            visit($part::Read(column));
                        }
                        for call in borrow!(aggregate.calls) {
                            of_aggregate(call, visit);
                        }
                    }
                    Step::Limit(limit) => {
                        visit($part::Steps(borrow!(limit.input)));
                        visit($part::Expr(borrow!(limit.offset)));
                        visit($part::Expr(borrow!(limit.count)));
                        for key in borrow!(limit.order) {
                            visit($part::Read(borrow!(key.column)));
                        }
                        for column in borrow!(limit.carried) {
                            visit($part::Read(column));
                        }
                    }
                    Step::Window(window) => {
                        visit($part::Steps(borrow!(window.input)));
                        let keys = [borrow!(window.partition), borrow!(window.order), borrow!(window.ties)];
                        for key in keys.into_iter().flatten() {
                            visit($part::Read(borrow!(key.column)));
                        }
                        for column in borrow!(window.carried) {
                            visit($part::Read(column));
                        }
                        for call in borrow!(window.calls) {
                            for arg in borrow!(call.args) {
                                visit($part::Read(arg));
                            }
                            of_edge(borrow!(call.frame.start), visit);
                            of_edge(borrow!(call.frame.end), visit);
                            if let WindowFunction::Aggregate(aggregate) = borrow!(call.function) {
                                of_aggregate(aggregate, visit);
                            }
                            visit($part::Define(borrow!(call.output)));
                        }
                    }
                    Step::Recursive(recursive) => {
                        visit($part::Steps(borrow!(recursive.base)));
                        visit($part::Define(borrow!(recursive.working)));
                        visit($part::Steps(borrow!(recursive.next)));
                        for (output, _) in borrow!(recursive.outputs) {
                            visit($part::Read(output));
                        }
                        visit($part::Define(borrow!(recursive.position)));
                    }
                    Step::Shared(steps, key, outputs) => {
                        visit($part::Steps(steps));
                        for (own, value) in key {
                            visit($part::Read(borrow!(own.column)));
                            visit($part::Expr(value));
                        }
                        for output in outputs {
                            visit($part::Read(output));
                        }
                    }
                    Step::Lookup(lookup) => {
                        for arg in borrow!(lookup.args) {
                            visit($part::Read(arg));
                        }
                        for value in borrow!(lookup.key) {
                            visit($part::Expr(value));
                        }
                        for output in borrow!(lookup.outputs) {
                            visit($part::Define(output));
                        }
                    }
                }
            }

            fn of_aggregate<'a>(call: $($reference)+ AggregateCall, visit: &mut dyn FnMut($part<'a>)) {
                for column in borrow!(call.args).into_iter().chain(borrow!(call.filter)) {
                    visit($part::Read(column));
                }
                for key in borrow!(call.order) {
                    visit($part::Read(borrow!(key.column)));
                }
                visit($part::Define(borrow!(call.output)));
            }

            fn of_edge<'a>(edge: $($reference)+ Edge, visit: &mut dyn FnMut($part<'a>)) {
                match edge {
                    Edge::Unbounded | Edge::CurrentRow | Edge::Peers => {}
                    Edge::Rows { offset, .. } | Edge::Groups { offset, .. } => visit($part::Read(offset)),
                    Edge::Value { key, limit } => {
                        visit($part::Read(borrow!(key.column)));
                        visit($part::Read(limit));
                    }
                }
            }
        }
    };
}

macro_rules! borrow {
    ($place:expr) => {
        &$place
    };
}
traversals!(shared, Part, &'a);

macro_rules! borrow {
    ($place:expr) => {
        &mut $place
    };
}
traversals!(mutable, PartMut, &'a mut);

/// An expression, a step or a list of steps.
pub trait Tree {
    fn parts<'a>(&'a self, visit: &mut dyn FnMut(Part<'a>));
    fn parts_mut<'a>(&'a mut self, visit: &mut dyn FnMut(PartMut<'a>));
    /// Visits itself and all parts at any depth. It does not enter the block of a lookup.
    fn walk<'a>(&'a self, visit: &mut dyn FnMut(&Part<'a>));

    fn contains(&self, test: impl Fn(&Part) -> bool) -> bool {
        let mut is_found = false;
        self.walk(&mut |part| is_found = is_found || test(part));
        is_found
    }

    fn size(&self) -> usize {
        let mut size = 0;
        self.walk(&mut |_| size += 1);
        size
    }

    fn defined(&self) -> Columns {
        let mut defined = Columns::new();
        self.walk(&mut |part| {
            if let Part::Define(column) = part {
                defined.insert(**column);
            }
        });
        defined
    }

    /// The columns that it reads, and that something outside it must have filled.
    fn free(&self) -> Columns {
        let mut read = Columns::new();
        let mut defined = Vec::new();
        self.walk(&mut |part| match part {
            Part::Read(column) => _ = read.insert(**column),
            Part::Define(column) => defined.push(**column),
            _ => {}
        });
        for column in defined {
            read.remove(&column);
        }
        read
    }

    fn has_subquery(&self) -> bool {
        self.contains(|part| matches!(part, Part::Expr(Expr::Subquery(_))))
    }

    /// Whether it reads a table, or the rows of a block.
    fn reads_rows(&self) -> bool {
        self.contains(|part| matches!(part, Part::Step(Step::Scan(_) | Step::Lookup(_))))
    }

    fn reads_clock(&self) -> bool {
        self.contains(|part| matches!(part, Part::Expr(Expr::Clock)))
    }

    fn can_fail(&self) -> bool {
        self.contains(|part| match part {
            Part::Expr(Expr::Call(call)) => call.function.can_fail(),
            // It may have two rows.
            Part::Expr(Expr::Subquery(subquery)) => subquery.result.is_some(),
            Part::Step(step) => step.is_blocking() || matches!(step, Step::Rows(_)),
            _ => false,
        })
    }

    /// Whether it has a RAISE, or the check of a domain. Such a failure is surely meant, so it is never dropped.
    fn raises(&self) -> bool {
        self.contains(
            |part| matches!(part, Part::Expr(Expr::Call(call)) if matches!(call.function, Function::Raise(_))),
        )
    }

    /// Whether a user can learn nothing from its being evaluated on a row. Any function might tell of the row by
    /// running into a limit or not, so it has little more than comparisons.
    fn is_leakproof(&self) -> bool {
        !self.contains(|part| match part {
            Part::Expr(Expr::Call(call)) => !call.is_leakproof(),
            Part::Expr(Expr::Subquery(_) | Expr::Quantified(_)) => true,
            Part::Step(step) => step.is_blocking() || matches!(step, Step::Rows(_)),
            _ => false,
        })
    }

    /// Gives every column that it reads or defines another number.
    fn rename(&mut self, new: &mut dyn FnMut(Column) -> Column) {
        self.parts_mut(&mut |part| match part {
            PartMut::Read(column) | PartMut::Define(column) => *column = new(*column),
            PartMut::Expr(expr) => expr.rename(new),
            PartMut::Steps(steps) => steps.rename(new),
            PartMut::Step(step) => step.rename(new),
        });
    }

    /// Offers each expression to `replace`, outermost first. It does not enter one that `replace` says it has dealt with.
    fn rewrite(&mut self, replace: &mut dyn FnMut(&mut Expr) -> bool) {
        self.rewrite_parts(replace);
    }

    fn rewrite_parts(&mut self, replace: &mut dyn FnMut(&mut Expr) -> bool) {
        self.parts_mut(&mut |part| match part {
            PartMut::Expr(expr) => expr.rewrite(replace),
            PartMut::Steps(steps) => steps.rewrite(replace),
            PartMut::Step(step) => step.rewrite(replace),
            PartMut::Read(_) | PartMut::Define(_) => {}
        });
    }

    /// Puts expressions in the place of columns.
    fn substitute<'v>(&mut self, value_of: &dyn Fn(Column) -> Option<&'v Expr>) {
        self.rewrite(&mut |expr| {
            let Some(column) = expr.as_column() else { return false };
            if let Some(value) = value_of(column) {
                *expr = value.clone();
            }
            true
        });
    }
}

fn descend<'a>(part: Part<'a>, visit: &mut dyn FnMut(&Part<'a>)) {
    match part {
        Part::Expr(expr) => expr.walk(visit),
        Part::Steps(steps) => steps.walk(visit),
        Part::Step(step) => step.walk(visit),
        Part::Read(_) | Part::Define(_) => visit(&part),
    }
}

impl Tree for Expr {
    fn parts<'a>(&'a self, visit: &mut dyn FnMut(Part<'a>)) {
        shared::of_expr(self, visit);
    }

    fn parts_mut<'a>(&'a mut self, visit: &mut dyn FnMut(PartMut<'a>)) {
        mutable::of_expr(self, visit);
    }

    fn walk<'a>(&'a self, visit: &mut dyn FnMut(&Part<'a>)) {
        visit(&Part::Expr(self));
        self.parts(&mut |part| descend(part, visit));
    }

    fn rewrite(&mut self, replace: &mut dyn FnMut(&mut Expr) -> bool) {
        if !replace(self) {
            self.rewrite_parts(replace);
        }
    }
}

impl Tree for Step {
    fn parts<'a>(&'a self, visit: &mut dyn FnMut(Part<'a>)) {
        shared::of_step(self, visit);
    }

    fn parts_mut<'a>(&'a mut self, visit: &mut dyn FnMut(PartMut<'a>)) {
        mutable::of_step(self, visit);
    }

    fn walk<'a>(&'a self, visit: &mut dyn FnMut(&Part<'a>)) {
        visit(&Part::Step(self));
        self.parts(&mut |part| descend(part, visit));
    }
}

impl Tree for [Step] {
    fn parts<'a>(&'a self, visit: &mut dyn FnMut(Part<'a>)) {
        self.iter().for_each(|step| visit(Part::Step(step)));
    }

    fn parts_mut<'a>(&'a mut self, visit: &mut dyn FnMut(PartMut<'a>)) {
        self.iter_mut().for_each(|step| visit(PartMut::Step(step)));
    }

    fn walk<'a>(&'a self, visit: &mut dyn FnMut(&Part<'a>)) {
        self.iter().for_each(|step| step.walk(visit));
    }
}

impl Expr {
    /// Whether two are the same, but for the numbers of the columns that their subqueries define.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let is_alike = std::mem::discriminant(self) == std::mem::discriminant(other) && !self.is_trivial();
        self == other || (is_alike && self.size() == other.size() && self.renumbered() == other.renumbered())
    }

    pub(super) fn renumbered(&self) -> Self {
        /// No column of a plan has so high a number.
        const FIRST: u32 = 3 << 30;
        let defined = self.defined();
        let mut seen = Vec::new();
        let mut copy = self.clone();
        copy.rename(&mut |column| {
            if !defined.contains(&column) {
                return column;
            }
            let place = seen.iter().position(|known| *known == column).unwrap_or_else(|| {
                seen.push(column);
                seen.len() - 1
            });
            Column(FIRST + place as u32)
        });
        widen_barriers(&mut copy);
        copy
    }
}

fn widen_barriers(tree: &mut (impl Tree + ?Sized)) {
    tree.parts_mut(&mut |part| match part {
        PartMut::Step(step @ Step::Barrier(_)) => *step = Step::BARRIER_FOR_ALL,
        PartMut::Step(step) => widen_barriers(step),
        PartMut::Steps(steps) => widen_barriers(&mut steps[..]),
        PartMut::Expr(expr) => widen_barriers(expr),
        PartMut::Read(_) | PartMut::Define(_) => {}
    });
}

impl Step {
    /// The columns that it fills for the steps after it.
    pub fn outputs(&self) -> Columns {
        let of_all = |steps: &Steps| steps.iter().flat_map(Self::outputs).collect::<Columns>();
        match self {
            Self::Filter(_) | Self::Barrier(_) => Columns::new(),
            Self::Compute(column, _) | Self::Prepare(column, _) => [*column].into(),
            Self::Scan(scan) => scan.columns.iter().map(|own| own.column).collect(),
            Self::Rows(rows) => {
                let of_calls = rows.calls.iter().flat_map(|(_, outputs)| outputs);
                of_calls.copied().chain([rows.ordinal]).collect()
            }
            Self::Optional(steps, _) | Self::Shared(steps, ..) => of_all(steps),
            Self::Union(branches) => branches.iter().flat_map(of_all).collect(),
            Self::Aggregate(aggregate) => {
                let keys = aggregate.keys.iter().map(|key| key.column);
                let calls = aggregate.calls.iter().map(|call| call.output);
                keys.chain(calls).chain(aggregate.carried.iter().copied()).collect()
            }
            Self::Limit(limit) => of_all(&limit.input),
            Self::Window(window) => {
                let calls = window.calls.iter().map(|call| call.output);
                of_all(&window.input).into_iter().chain(calls).collect()
            }
            Self::Recursive(recursive) => {
                let outputs = recursive.outputs.iter().map(|(column, _)| *column);
                outputs.chain([recursive.position]).collect()
            }
            Self::Lookup(lookup) => lookup.outputs.iter().copied().collect(),
        }
    }

    /// The columns that it reads by their number alone: of its input, or of the steps before it.
    pub fn own_reads(&self) -> Columns {
        let mut read = Columns::new();
        self.parts(&mut |part| {
            if let Part::Read(column) = part {
                read.insert(*column);
            }
        });
        read
    }
}
