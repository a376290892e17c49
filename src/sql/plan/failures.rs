//! What may fail in a policy, a view or a function, and the rule that the binder and the optimizer keep for it.
//!
//! **Whether a query fails, and with what text, does not depend on a row or a value that PostgreSQL hides.**
//!
//! Whatever can fail is of one of three kinds:
//!
//! - A *guard* needs none of the rows that it stands among: `require_admin()`, `current_setting('app.team')::int`.
//!   It is worked out before any of them is read. So it fails for every guess at them, and no row gets past it.
//! - One that *depends on rows*, such as `unlocked(id)`, meets only the rows and values that its author lets it.
//!   It is given no value of the query's, and loses none of the conditions around it. A SECURITY DEFINER function
//!   that has one runs whole, as in PostgreSQL.
//! - The user's own stay behind a [barrier](Step::Barrier), so they meet only rows that the user may see.
//!
//! [`Failures`] is the one test that tells the first two apart.

use std::collections::BTreeMap;

use ahash::AHashSet;

use super::expr::{Call, Column, Expr, Function, SETTINGS};
use super::step::{Scan, Step};
use super::walk::{Columns, MAX_PLAN_SIZE, Part, Tree};
use crate::sql::scalar::Type;

/// A larger computed column is not put in the place of its name, and so counts as a part of the row.
const MAX_COPIED: usize = 256;

pub struct Failures {
    /// Each is inside those of its conditions that need no row either.
    pub guards: Vec<Expr>,
    /// Something can still fail once the guards have passed.
    pub depend_on_rows: bool,
}

/// True, unless one of these fails. As a condition, it comes before every source that follows it.
pub fn evaluated(values: Vec<Expr>) -> Expr {
    Expr::call(Function::Evaluated, values, Type::Bool)
}

impl Expr {
    /// The values, if it was made by [`evaluated`].
    pub fn as_evaluated(&self) -> Option<&[Self]> {
        match self {
            Self::Call(call) if call.function == Function::Evaluated => Some(&call.args),
            _ => None,
        }
    }
}

impl Failures {
    /// Of some steps, and of values that are worked out for each of their rows.
    pub fn of_steps(steps: &[Step], outputs: Vec<Expr>) -> Self {
        let outputs = evaluated(outputs);
        let mut search = Search::default();
        search.of_rows.extend(steps.defined());
        search.of_rows.extend(outputs.defined());
        note_reads(&outputs, &mut search.read);
        note_reads(steps, &mut search.read);
        let in_steps = search.steps(steps);
        let in_outputs = search.for_each_row(steps.iter().any(gives_rows), &outputs);
        search.finish(in_steps || in_outputs)
    }

    /// Of a table's policy, or of a part of it.
    pub fn of_policy(policy: &Expr, scan: &Scan) -> Self {
        let mut search = Search::default();
        search.of_rows.extend(scan.columns.iter().map(|own| own.column));
        search.of_rows.extend(policy.defined());
        note_reads(policy, &mut search.read);
        // A scan works these out by itself before it reads a row, as in `owner = auth.uid()`.
        for term in policy.conjuncts() {
            if let Expr::Compare(compare) = term {
                let values = [&compare.left, &compare.right].into_iter();
                let values: Vec<&Expr> = values.filter(|value| search.may_be_guard(value)).collect();
                search.seen.extend(values.into_iter().map(Expr::renumbered));
            }
        }
        let depend_on_rows = search.filter(policy);
        search.finish(depend_on_rows)
    }
}

/// What else decides whether a part is reached.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    #[default]
    Always,
    ByRows,
    /// A CASE that tests both, and so may be there to keep a bad setting from failing.
    ByRowsAndSettings,
}

/// Its methods that take a part of a plan say whether that has a failure which depends on rows.
#[derive(Default)]
struct Search {
    /// The columns that the rows fill.
    of_rows: Columns,
    /// The columns that something reads. Other computed ones are never worked out.
    read: Columns,
    /// The computed columns that need no row.
    values: BTreeMap<Column, Expr>,
    /// What must hold for the part at hand to be reached, as far as that needs no row.
    conditions: Vec<Expr>,
    reach: Reach,
    /// The computed columns that the settings have a part in.
    of_settings: Columns,
    guards: Vec<Expr>,
    seen: AHashSet<Expr>,
    size: usize,
}

impl Search {
    fn finish(self, depend_on_rows: bool) -> Failures {
        let guards = self.guards;
        Failures { guards, depend_on_rows }
    }

    fn needs_no_row(&self, expr: &Expr) -> bool {
        let is_known = |column: &Column| !self.of_rows.contains(column) || self.values.contains_key(column);
        expr.free().iter().all(is_known)
    }

    /// A guard that read the clock would have to be tested again at every tick.
    fn is_fixed(&self, expr: &Expr) -> bool {
        self.needs_no_row(expr) && !expr.reads_clock()
    }

    /// `CASE WHEN owner = 1 THEN deny() END` must not fail for all rows. A bad setting may, as it mostly does when
    /// PostgreSQL plans a query.
    fn may_be_guard(&self, expr: &Expr) -> bool {
        let is_of_settings = || {
            let value = self.with_values(expr);
            value.free() == Columns::from([SETTINGS]) && !value.raises() && !value.reads_rows()
        };
        match self.reach {
            _ if !self.is_fixed(expr) => false,
            Reach::Always => true,
            Reach::ByRows => is_of_settings(),
            Reach::ByRowsAndSettings => is_of_settings() && self.seen.contains(&self.with_values(expr).renumbered()),
        }
    }

    fn with_values(&self, expr: &Expr) -> Expr {
        let mut expr = expr.clone();
        let mut size = 0;
        expr.rewrite(&mut |part| {
            let Some(value) = part.as_column().and_then(|column| self.values.get(&column)) else {
                return false;
            };
            // Past this size, the binder refuses the query.
            if size <= MAX_PLAN_SIZE {
                size += value.size();
                *part = value.clone();
            }
            true
        });
        expr
    }

    fn add_guard(&mut self, expr: &Expr) {
        if self.size > MAX_PLAN_SIZE {
            return;
        }
        let mut guard = self.with_values(expr);
        if !self.conditions.is_empty() && !self.seen.contains(&guard.renumbered()) {
            let is_reached = Expr::all(self.conditions.clone());
            guard = Expr::Case(vec![(is_reached, guard)], Expr::NULL.into());
        }
        if self.seen.insert(guard.renumbered()) {
            self.size += guard.size();
            self.guards.push(guard);
        }
    }

    /// The conditions that `search` comes by end with it.
    fn aside(&mut self, search: impl FnOnce(&mut Self) -> bool) -> bool {
        let count = self.conditions.len();
        let reach = self.reach;
        let depends = search(self);
        self.conditions.truncate(count);
        self.reach = reach;
        depends
    }

    /// For a select list. With no steps that give rows, it is worked out once.
    fn for_each_row(&mut self, has_rows: bool, expr: &Expr) -> bool {
        self.aside(|search| {
            if has_rows {
                search.reach = search.reach.max(Reach::ByRows);
            }
            search.expr(expr)
        })
    }

    /// What follows is reached only if `holds` is true of this value.
    fn assume(&mut self, value: &Expr, fails_on_rows: bool, holds: fn(Expr) -> Expr) {
        if fails_on_rows || !self.is_fixed(value) {
            self.reach = self.reach.max(Reach::ByRows);
        } else {
            self.conditions.push(holds(self.with_values(value)));
        }
    }

    /// Notes the condition of a CASE or an IF.
    fn branch_on(&mut self, condition: &Expr, fails_on_rows: bool) {
        if fails_on_rows || !self.is_fixed(condition) {
            let reach = match self.reads_settings(condition) {
                true => Reach::ByRowsAndSettings,
                false => Reach::ByRows,
            };
            self.reach = self.reach.max(reach);
        }
    }

    fn reads_settings(&self, expr: &Expr) -> bool {
        let read = expr.free();
        read.contains(&SETTINGS) || !read.is_disjoint(&self.of_settings)
    }

    fn expr(&mut self, expr: &Expr) -> bool {
        if !expr.can_fail() {
            return false;
        }
        let may_be_guard = expr.as_evaluated().is_none() && self.may_be_guard(expr);
        if may_be_guard && !expr.reads_rows() {
            self.add_guard(expr);
            return false;
        }
        // A subquery is not run twice if its own guards are all that can fail.
        let depends = self.aside(|search| search.inside(expr));
        if may_be_guard && (depends || may_have_several_rows(expr)) {
            self.add_guard(expr);
            return false;
        }
        depends
    }

    fn inside(&mut self, expr: &Expr) -> bool {
        match expr {
            Expr::And(terms) => self.in_turn(terms, |term| term),
            Expr::Or(terms) => self.in_turn(terms, is_not_true),
            Expr::Coalesce(choices) => self.in_turn(choices, Expr::null_test),
            Expr::Case(branches, otherwise) => {
                let mut depends = false;
                for (when, then) in branches {
                    let in_when = self.expr(when);
                    if when.as_evaluated().is_some() {
                        return self.expr(then) || in_when || depends;
                    }
                    self.branch_on(when, in_when);
                    let in_then = self.aside(|search| {
                        search.assume(when, in_when, |when| when);
                        search.expr(then)
                    });
                    self.assume(when, in_when, is_not_true);
                    depends |= in_when || in_then;
                }
                self.expr(otherwise) || depends
            }
            Expr::Call(call) if call.function == Function::Caught => false,
            Expr::Call(call) => {
                let is_of_clock = expr.reads_clock() && self.needs_no_row(expr) && !expr.raises();
                self.parts(expr) || (is_private_failure(call) && !is_of_clock)
            }
            _ => self.parts(expr),
        }
    }

    /// Each is reached only if `goes_on` is true of those before it.
    fn in_turn(&mut self, terms: &[Expr], goes_on: fn(Expr) -> Expr) -> bool {
        let mut depends = false;
        for term in terms {
            let in_term = self.expr(term);
            self.assume(term, in_term, goes_on);
            depends |= in_term;
        }
        depends
    }

    fn parts(&mut self, tree: &impl Tree) -> bool {
        let mut depends = false;
        tree.parts(&mut |part| match part {
            Part::Expr(expr) => depends |= self.expr(expr),
            Part::Steps(steps) => depends |= self.aside(|search| search.steps(steps)),
            _ => {}
        });
        depends
    }

    /// The terms of a WHERE are tested in any order, so one that needs a row shields no other.
    fn filter(&mut self, condition: &Expr) -> bool {
        let mut depends = false;
        for term in condition.conjuncts() {
            if let Expr::And(_) = term {
                depends |= self.filter(term);
                continue;
            }
            let in_term = self.expr(term);
            if !in_term && term.as_evaluated().is_none() && self.is_fixed(term) {
                self.conditions.push(self.with_values(term));
            }
            depends |= in_term;
        }
        depends
    }

    fn steps(&mut self, steps: &[Step]) -> bool {
        let mut depends = false;
        let mut has_rows = false;
        for (place, step) in steps.iter().enumerate() {
            depends |= match step {
                // The select list of a PERFORM.
                Step::Filter(Expr::Not(values)) if values.as_evaluated().is_some() => {
                    self.for_each_row(has_rows, values)
                }
                Step::Filter(condition) => {
                    let in_condition = self.filter(condition);
                    let is_branch = steps.get(place + 1) == Some(&Step::BARRIER_FOR_ALL);
                    if is_branch && condition.as_evaluated().is_none() {
                        self.branch_on(condition, in_condition);
                    }
                    in_condition
                }
                Step::Compute(column, value) | Step::Prepare(column, value) => self.compute(*column, value, has_rows),
                _ => self.aside(|search| search.source(step)),
            };
            has_rows |= gives_rows(step);
        }
        depends
    }

    fn compute(&mut self, column: Column, value: &Expr, has_rows: bool) -> bool {
        self.values.remove(&column);
        if !self.read.contains(&column) {
            return false;
        }
        if self.reads_settings(value) {
            self.of_settings.insert(column);
        }
        let depends = self.for_each_row(has_rows, value);
        if !depends && value.size() <= MAX_COPIED && self.is_fixed(value) {
            let value = self.with_values(value);
            if value.size() <= MAX_COPIED {
                self.values.insert(column, value);
            }
        }
        depends
    }

    fn source(&mut self, step: &Step) -> bool {
        match step {
            Step::Scan(scan) => self.filter(&scan.condition),
            Step::Rows(rows) if rows.calls.iter().any(|(call, _)| is_private_failure(call)) => {
                let run = Expr::exists(vec![step.clone()]);
                let is_guard = self.may_be_guard(&run);
                if is_guard {
                    self.add_guard(&run);
                }
                self.parts(step) || !is_guard
            }
            _ => {
                let depends = self.parts(step);
                // They may have another value in each branch of a union, or none after a left join.
                for column in step.outputs() {
                    self.values.remove(&column);
                }
                depends
            }
        }
    }
}

fn is_not_true(value: Expr) -> Expr {
    value.truth_test().negated()
}

/// Whether it can fail, and is not the user's own.
fn is_private_failure(call: &Call) -> bool {
    call.hides_errors || matches!(call.function, Function::Raise(_) | Function::Setting { .. })
}

/// Whether the steps after it may be reached for some rows only.
fn gives_rows(step: &Step) -> bool {
    match step {
        Step::Filter(condition) => condition.as_evaluated().is_none(),
        Step::Compute(..) | Step::Prepare(..) | Step::Barrier(_) => false,
        _ => true,
    }
}

/// Whether it is a subquery for one value, which fails if it has a second row.
pub fn may_have_several_rows(expr: &Expr) -> bool {
    matches!(expr, Expr::Subquery(subquery) if subquery.result.is_some() && !subquery.steps.iter().all(Step::is_single))
}

/// Goes from the last part to the first, so that a computed column counts only if something after it reads it.
fn note_reads(tree: &(impl Tree + ?Sized), read: &mut Columns) {
    let mut parts = Vec::new();
    tree.parts(&mut |part| parts.push(part));
    for part in parts.into_iter().rev() {
        match part {
            Part::Read(column) => _ = read.insert(*column),
            Part::Expr(expr) => note_reads(expr, read),
            Part::Steps(steps) | Part::Step(Step::Optional(steps, _)) => note_reads(&steps[..], read),
            Part::Step(Step::Compute(column, _) | Step::Prepare(column, _)) if !read.contains(column) => {}
            Part::Step(step) => note_reads(step, read),
            Part::Define(_) => {}
        }
    }
}
