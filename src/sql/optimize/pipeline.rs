//! The steps of one list that are yet to be put in order, and which of them may come next.
//!
//! Three rules of order keep [an error from telling of a hidden row](crate::sql::plan::Failures):
//!
//! 1. Whatever gives rows or values from a table waits for the guards that stand before it.
//! 2. What is not leakproof waits for all that stands before the last barrier.
//! 3. A view is *open* from when one of its sources is placed until all of it is. Its rows may then be hidden ones,
//!    so nothing else comes meanwhile, unless it is a leakproof condition or computed column.

use std::collections::BTreeMap;
use std::ops::Range;

use super::known::Known;
use crate::sql::builtins::Comparison;
use crate::sql::plan::{Column, Columns, Compare, Expr, SETTINGS, Step, Steps, Tree};

/// A computed column is put in the place of its name in conditions, if it is no larger than this.
pub const MAX_COPIED: usize = 64;
/// Equalities are followed from column to column for at most this many new conditions.
const MAX_DERIVED: usize = 64;

pub struct Pipeline {
    /// `None` once it has been placed.
    items: Vec<Option<Item>>,
    /// The columns of those that have not.
    pub unplaced: Columns,
    /// The columns of all.
    own: Columns,
    views: Vec<View>,
    /// The item that has been taken, and whose columns are yet to be provided. It does not count as placed.
    in_hand: Option<usize>,
}

/// The items of a view or a function, from its first source to its barrier.
struct View {
    places: Range<usize>,
    sources: Vec<usize>,
    /// The columns that it reads of the items before it.
    arguments: Columns,
}

pub struct Item {
    pub step: Step,
    place: usize,
    /// It is a condition that something else will test. It is never placed, and only narrows scans.
    pub is_hint: bool,
    pub needs: Columns,
    pub is_leakproof: bool,
    /// It is a condition that is there to fail, or that of an IF around the steps after it.
    is_guard: bool,
    /// Unless it is leakproof, all items before this place must come first, apart from computed columns.
    barrier_at: usize,
}

impl Item {
    pub fn condition(&self) -> Option<&Expr> {
        match &self.step {
            Step::Filter(condition) => Some(condition),
            _ => None,
        }
    }

    pub fn is_source(&self) -> bool {
        !matches!(self.step, Step::Filter(_) | Step::Compute(..))
    }
}

impl Pipeline {
    pub fn new(steps: Steps, hints: &[Expr]) -> Self {
        let mut pipeline = Self {
            items: Vec::new(),
            unplaced: Columns::new(),
            own: Columns::new(),
            views: Vec::new(),
            in_hand: None,
        };
        let mut computed: BTreeMap<Column, Expr> = BTreeMap::new();
        let mut barrier_at = 0;
        // Where the steps of the last IF start.
        let mut branch_at = 0;
        let mut steps = with_inner_joins(steps).into_iter().peekable();
        while let Some(step) = steps.next() {
            pipeline.unplaced.extend(step.outputs());
            match step {
                Step::Barrier(first) => {
                    barrier_at = pipeline.items.len();
                    pipeline.end_view(first);
                }
                Step::Filter(mut condition) => {
                    condition.substitute(&|column| computed.get(&column));
                    let is_branch = steps.peek() == Some(&Step::BARRIER_FOR_ALL) && condition.as_evaluated().is_none();
                    for term in condition.into_conjuncts() {
                        let is_evaluated = term.as_evaluated().is_some();
                        // It meets no row, so the views before it need not come first.
                        let is_free = is_evaluated && is_constant(&term);
                        let barrier_at = if is_free { branch_at } else { barrier_at };
                        pipeline.add(Step::Filter(term), false, barrier_at).is_guard = is_evaluated || is_branch;
                    }
                    if is_branch {
                        branch_at = pipeline.items.len();
                    }
                }
                Step::Compute(column, ref value) if !value.has_subquery() => {
                    let mut value = value.clone();
                    value.substitute(&|column| computed.get(&column));
                    if value.size() <= MAX_COPIED {
                        computed.insert(column, value);
                    }
                    pipeline.add(step, false, barrier_at);
                }
                _ => _ = pipeline.add(step, false, barrier_at),
            }
        }
        for hint in hints {
            let mut hint = hint.clone();
            hint.substitute(&|column| computed.get(&column));
            pipeline.add(Step::Filter(hint), true, 0);
        }
        pipeline.own = pipeline.unplaced.clone();
        pipeline.follow_equalities();
        pipeline
    }

    fn add(&mut self, step: Step, is_hint: bool, barrier_at: usize) -> &mut Item {
        let item = Item {
            place: self.items.len(),
            needs: step.free(),
            // A scan's policy reads only its own row, so it may come before a view as well as after it.
            is_leakproof: matches!(step, Step::Scan(_)) || is_leakproof_given_constants(&step),
            is_guard: false,
            step,
            is_hint,
            barrier_at,
        };
        self.items.push_mut(None).insert(item)
    }

    /// Notes that the last items are a view's, from the first source that gives one of its columns.
    fn end_view(&mut self, first_column: Column) {
        // A computed column may have a hidden value from a subquery.
        let is_source = |item: &Item| item.is_source() || item.step.reads_rows();
        let is_own_source = |item: &Item| item.step.outputs().last() >= Some(&first_column) && is_source(item);
        let sources: Vec<usize> = (self.pending().filter(|(_, item)| is_own_source(item)))
            .map(|(place, _)| place)
            .collect();
        let Some(&start) = sources.first() else { return };
        let items = || self.items[start..].iter().flatten();
        let outputs: Columns = items().flat_map(|item| item.step.outputs()).collect();
        let needs = items().flat_map(|item| &item.needs);
        self.views.push(View {
            places: start..self.items.len(),
            sources,
            arguments: needs.filter(|column| !outputs.contains(column)).copied().collect(),
        });
    }

    /// From `a.x = b.x` and `a.x = $1`, it follows that `b.x = $1`.
    fn follow_equalities(&mut self) {
        for _ in 0..MAX_DERIVED {
            let equalities: Vec<_> = self
                .conditions()
                .filter_map(|(_, condition)| exact_equality(condition))
                .collect();
            let ways: Vec<(&Expr, &Expr, _)> = (equalities.iter())
                .flat_map(|compare| {
                    compare
                        .both_ways()
                        .map(|(near, _, far)| (near, far, &compare.comparator))
                })
                .collect();
            let is_own = |expr: &Expr| expr.as_column().is_some_and(|column| self.unplaced.contains(&column));
            let is_outer = |expr: &Expr| !expr.has_subquery() && expr.free().is_disjoint(&self.unplaced);
            let has_value = |column: &Expr| ways.iter().any(|(near, far, _)| *near == column && is_outer(far));
            let mut links = ways
                .iter()
                .filter(|(near, far, _)| is_own(near) && is_own(far) && !has_value(near));
            let derived = links.find_map(|(near, far, comparator)| {
                let (_, value, _) = ways
                    .iter()
                    .find(|(column, value, _)| column == far && is_outer(value))?;
                Some(Expr::compare(
                    (*near).clone(),
                    Comparison::Equal,
                    (*value).clone(),
                    (*comparator).clone(),
                ))
            });
            match derived {
                Some(hint) => _ = self.add(Step::Filter(hint), true, 0),
                None => return,
            }
        }
    }

    pub fn pending(&self) -> impl Iterator<Item = (usize, &Item)> {
        let items = self.items.iter().enumerate();
        items.filter_map(|(place, item)| Some((place, item.as_ref()?)))
    }

    /// Filters and hints.
    pub fn conditions(&self) -> impl Iterator<Item = (usize, &Expr)> {
        self.pending()
            .filter_map(|(place, item)| Some((place, item.condition()?)))
    }

    pub fn item(&self, place: usize) -> Option<&Item> {
        self.items[place].as_ref()
    }

    pub fn take(&mut self, place: usize) -> Option<Item> {
        let item = self.items[place].take()?;
        if !matches!(item.step, Step::Filter(_)) {
            self.in_hand = Some(place);
        }
        Some(item)
    }

    /// Notes that all that came of the item in hand has been placed.
    pub fn put_down(&mut self) {
        self.in_hand = None;
    }

    /// Whether it reads what another of the steps gives.
    pub fn is_lateral(&self, step: &Step) -> bool {
        !step.free().is_disjoint(&self.own)
    }

    /// Notes that a step has been placed.
    pub fn provide(&mut self, step: &Step) {
        let outputs = step.outputs();
        for column in &outputs {
            self.unplaced.remove(column);
        }
        if !outputs.is_empty() {
            self.put_down();
        }
    }

    /// Gives a condition another form that holds for the same rows.
    pub fn replace(&mut self, place: usize, condition: Expr) {
        if let Some(item) = &mut self.items[place] {
            item.needs = condition.free();
            item.is_leakproof = is_leakproof_given_constants(&condition);
            item.step = Step::Filter(condition);
        }
    }

    /// Puts the values of pinned columns into the conditions, and drops those that then say nothing.
    pub fn apply(&mut self, known: &Known) {
        let conditions: Vec<(usize, Expr)> = self.conditions().map(|(place, own)| (place, own.clone())).collect();
        for (place, mut condition) in conditions {
            known.apply(&mut condition);
            let is_of_known_key = exact_equality(&condition)
                .is_some_and(|compare| compare.left == compare.right && known.is_key(&compare.left));
            self.replace(place, if is_of_known_key { Expr::TRUE } else { condition });
        }
    }

    /// Whether it can be evaluated now without meeting a row that a view has yet to leave out.
    pub fn is_safe(&self, item: &Item) -> bool {
        item.is_leakproof || (self.has_only_computes_before(item.barrier_at) && !self.would_interrupt_view(item))
    }

    /// The item would then be reached only if there are certain rows, which that view may yet leave out.
    fn would_interrupt_view(&self, item: &Item) -> bool {
        self.open_views().any(|view| !view.places.contains(&item.place))
    }

    fn open_views(&self) -> impl Iterator<Item = &View> {
        let is_placed = move |place: usize| self.items[place].is_none() && self.in_hand != Some(place);
        let is_compute = move |place: usize| {
            self.item(place)
                .is_some_and(|item| matches!(item.step, Step::Compute(..)))
        };
        self.views.iter().filter(move |view| {
            let is_begun = view.sources.iter().any(|place| is_placed(*place));
            is_begun && !view.places.clone().all(|place| is_placed(place) || is_compute(place))
        })
    }

    /// Whether all that is left before this place is computed columns, which leave no row out.
    fn has_only_computes_before(&self, place: usize) -> bool {
        let mut ahead = self.items[..place].iter().flatten();
        ahead.all(|item| matches!(item.step, Step::Compute(..)))
    }

    /// Whether a condition's values can be worked out now, to find the rows that have these columns.
    ///
    /// If such a value fails, it narrows nothing, and the error is left to the condition itself. Only a limit on
    /// time or memory still ends the query, which is why the value must not come from a row that may be hidden.
    pub fn may_narrow(&self, item: &Item, columns: &Columns) -> bool {
        let is_of_other_rows = |column: &Column| *column < SETTINGS && !columns.contains(column);
        // A hint comes from outside, so it stands behind every barrier.
        let is_past_own_barrier = !item.is_hint && self.is_past(item.barrier_at);
        item.is_leakproof
            || !item.needs.iter().any(is_of_other_rows)
            || is_past_own_barrier
            || self.open_views().next().is_none()
    }

    /// Whether all that can leave a row out before this place has been placed.
    fn is_past(&self, barrier: usize) -> bool {
        self.in_hand.is_none_or(|place| place >= barrier) && self.has_only_computes_before(barrier)
    }

    fn guards_before(&self, place: usize) -> impl Iterator<Item = &Item> {
        self.items[..place].iter().flatten().filter(|item| item.is_guard)
    }

    /// Whether a source can test a guard by itself, before it reads a row. It then stays at the head of its block.
    fn can_take_in(&self, source: &Step, guard: &Item) -> bool {
        let has_room = match source {
            Step::Scan(_) => true,
            // Only one that leaves no row out can go inside, since a count of no rows is still a row.
            _ if matches!(source, Step::Union(_)) || source.input().is_some() => {
                guard.condition().and_then(Expr::as_evaluated).is_some()
            }
            _ => false,
        };
        has_room && is_constant(&guard.step) && self.is_safe(guard)
    }

    /// Puts the guards before a source, other than a scan, ahead of its own steps.
    pub fn move_guards_into(&mut self, source: &mut Step, place: usize) {
        let movable = self
            .guards_before(place)
            .filter(|guard| self.can_take_in(source, guard));
        let places: Vec<usize> = movable.map(|guard| guard.place).collect();
        let guards: Steps = places
            .into_iter()
            .filter_map(|place| Some(self.take(place)?.step))
            .collect();
        let inputs = match source {
            Step::Union(branches) => branches.iter_mut().collect(),
            _ => Vec::from_iter(source.input_mut()),
        };
        for input in inputs {
            input.splice(0..0, guards.iter().cloned());
        }
    }

    /// For a guess at which source will come first.
    pub fn skip_ready_guards(&mut self) {
        for place in 0..self.items.len() {
            if self.item(place).is_some_and(|item| item.is_guard) && self.prerequisites(place).is_some() {
                self.take(place);
            }
        }
    }

    /// The computed columns that an item needs first, in their order. `None` if it cannot come next.
    pub fn prerequisites(&self, place: usize) -> Option<Vec<usize>> {
        let item = self.item(place).filter(|item| self.is_safe(item))?;
        let mut missing: Columns = item.needs.intersection(&self.unplaced).copied().collect();
        if item.is_source() {
            let waits = self
                .guards_before(place)
                .any(|guard| !self.can_take_in(&item.step, guard));
            // A table's policy may fail, so not even a plain scan may interrupt a view.
            if waits || self.would_interrupt_view(item) {
                return None;
            }
            for view in self.views.iter().filter(|view| view.places.contains(&place)) {
                missing.extend(view.arguments.intersection(&self.unplaced));
            }
        }
        let mut computes = Vec::new();
        for earlier in (0..place).rev() {
            if missing.is_empty() {
                break;
            }
            if let Some(other) = self.item(earlier)
                && let Step::Compute(column, _) = other.step
                && self.is_safe(other)
                && !(other.step.reads_rows() && self.guards_before(earlier).next().is_some())
                && missing.remove(&column)
            {
                missing.extend(other.needs.intersection(&self.unplaced));
                computes.insert(0, earlier);
            }
        }
        missing.is_empty().then_some(computes)
    }
}

pub fn exact_equality(condition: &Expr) -> Option<&Compare> {
    match condition {
        Expr::Compare(compare) if compare.comparison == Comparison::Equal && compare.comparator.is_exact() => {
            Some(compare)
        }
        _ => None,
    }
}

/// A left join is an inner one if a later condition is never true of its NULLs.
fn with_inner_joins(mut steps: Steps) -> Steps {
    let mut never_null = Columns::new();
    let mut reversed = Vec::with_capacity(steps.len());
    while let Some(step) = steps.pop() {
        if let Step::Filter(condition) = &step {
            never_null.extend(condition.conjuncts().iter().flat_map(tested_columns));
        }
        match step {
            Step::Optional(inner, nulls) if nulls.iter().any(|column| never_null.contains(column)) => {
                steps.extend(inner)
            }
            other => reversed.push(other),
        }
    }
    reversed.reverse();
    reversed
}

fn tested_columns(condition: &Expr) -> Vec<Column> {
    let tested: Vec<&Expr> = match condition {
        Expr::Compare(compare) => vec![&compare.left, &compare.right],
        Expr::In(test) => vec![&test.value],
        Expr::Not(inner) if let Expr::IsNull(value) = &**inner => vec![value],
        _ => vec![condition],
    };
    tested.into_iter().filter_map(Expr::as_column).collect()
}

/// Whether it reads no column but the parameters and the settings.
pub fn is_constant(tree: &impl Tree) -> bool {
    tree.free().iter().all(|column| *column >= SETTINGS)
}

/// What follows from parameters and settings alone is worked out before any row is read.
pub fn is_leakproof_given_constants(tree: &(impl Tree + Clone)) -> bool {
    if tree.is_leakproof() {
        return true;
    }
    let mut of_rows = tree.clone();
    of_rows.rewrite(&mut |expr| {
        let is_harmless = !expr.has_subquery() && is_constant(expr) && !expr.can_fail();
        if is_harmless {
            *expr = Expr::NULL;
        }
        is_harmless
    });
    of_rows.is_leakproof()
}
