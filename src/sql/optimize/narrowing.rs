//! Guesses how few rows a step will read, from the shape of its conditions and from the indexes.

use super::pipeline::{Pipeline, is_leakproof_given_constants};
use crate::sql::builtins::Comparison;
use crate::sql::plan::{
    Column, Columns, Comparator, Expr, Failures, Part, Scan, ScanColumn, SortKey, Source, Step, Steps, Tree,
};

/// The higher, the fewer rows.
pub type Score = u32;

/// A row that has been read already.
pub const KNOWN_ROW: Score = 120;
/// An index has the rows that are wanted together, and in the order of a LIMIT.
const ORDERED_LOOKUP: Score = 110;
pub const ONE_ROW: Score = 100;
const FEW_ROWS: Score = 80;
/// One more for each further column of the index.
pub const LOOKUP: Score = 60;
pub const SEVERAL_LOOKUPS: Score = 55;
pub const LOOKUPS_FROM_SUBQUERY: Score = 50;
/// Only the first rows in the order of a LIMIT have to be kept.
const ORDERED: Score = 49;
const LATERAL: Score = 45;
pub const RANGE: Score = 30;
const FILTERED: Score = 10;
const WHOLE_TABLE: Score = 1;
const LEFT_JOIN: Score = 0;

/// Says whether an expression can be worked out before the scan.
pub type IsValue<'a> = &'a dyn Fn(&Expr) -> bool;

/// An EXISTS that only asks whether a column of the scan is among some values.
pub struct Membership {
    pub column: Column,
    /// They give one row for each value, and do not depend on the scan.
    pub steps: Steps,
    pub value: Expr,
    pub comparator: Comparator,
}

/// The column of the scan to which a condition gives one value, and that value.
pub fn equality<'s, 'e>(scan: &'s Scan, condition: &'e Expr, is_value: IsValue) -> Option<(&'s ScanColumn, &'e Expr)> {
    let Expr::Compare(compare) = condition else { return None };
    compare.both_ways().into_iter().find_map(|(near, comparison, far)| {
        let own = scan.column_in(near)?;
        let serves = comparison == Comparison::Equal && own.serves_equality(&compare.comparator) && is_value(far);
        serves.then_some((own, far))
    })
}

pub fn is_unique(scan: &Scan, conditions: &[&Expr], is_value: IsValue) -> bool {
    let pinned = conditions
        .iter()
        .filter_map(|condition| equality(scan, condition, is_value));
    let places: Vec<usize> = pinned.filter_map(|(own, _)| own.key_place).collect();
    scan.table.key_length > 0 && (0..scan.table.key_length).all(|place| places.contains(&place))
}

fn field_of(own: &ScanColumn) -> Option<&str> {
    match &own.stored {
        _ if own.source == Source::RowKey => Some("id"),
        stored => stored.as_ref().map(|stored| stored.field.as_str()),
    }
}

/// The fields of each index, and of the table itself.
fn index_fields(scan: &Scan) -> Vec<Vec<&str>> {
    let fields = scan.table.indexes.iter().map(|index| {
        let names = index.paths.iter().map_while(|path| path.as_deref()?.first());
        names.map(|name| name.as_str()).collect()
    });
    fields.chain([vec!["id"]]).collect()
}

/// `order` is the column that a LIMIT takes the first rows by.
pub fn of_scan(scan: &Scan, conditions: &[&Expr], is_value: IsValue, order: Option<Column>) -> Score {
    let mut equal = Vec::new();
    let mut listed = Vec::new();
    let mut ranged = Vec::new();
    let mut best = WHOLE_TABLE;
    for condition in conditions {
        if let Some((own, _)) = equality(scan, condition, is_value) {
            equal.extend(field_of(own));
        }
        match condition {
            Expr::In(test) if is_value(&test.set) => {
                let own = scan
                    .column_in(&test.value)
                    .filter(|own| own.serves_equality(&test.comparator));
                listed.extend(own.and_then(field_of));
            }
            Expr::Compare(compare) if compare.comparison != Comparison::NotEqual => {
                let ways = compare.both_ways().into_iter().filter(|(_, _, far)| is_value(far));
                ranged.extend(ways.filter_map(|(near, ..)| field_of(scan.column_in(near)?)));
            }
            Expr::Or(branches) => {
                // A branch that does not depend on the row is taken to be false, as "is an admin" mostly is.
                let of_rows = branches.iter().filter(|branch| !is_value(branch));
                let scores = of_rows.map(|branch| of_scan(scan, &Vec::from_iter(branch.conjuncts()), is_value, None));
                best = best.max(scores.min().unwrap_or(WHOLE_TABLE).min(SEVERAL_LOOKUPS));
            }
            _ if let Some(found) = narrow_membership(scan, condition, is_value, LOOKUPS_FROM_SUBQUERY) => {
                let field = scan.column(found.column).and_then(field_of);
                if index_fields(scan).iter().any(|fields| fields.first().copied() == field) {
                    best = best.max(LOOKUPS_FROM_SUBQUERY);
                }
            }
            _ => {}
        }
    }
    if is_unique(scan, conditions, is_value) {
        return ONE_ROW;
    }
    let ordered = order.and_then(|column| scan.column(column));
    for fields in index_fields(scan) {
        let matched = fields.iter().take_while(|field| equal.contains(field)).count();
        let next = fields.get(matched).unwrap_or(&"id");
        best = best.max(match matched {
            1.. if ordered.and_then(field_of) == Some(next) => ORDERED_LOOKUP,
            1.. => LOOKUP + matched as Score,
            0 if listed.contains(next) => SEVERAL_LOOKUPS,
            0 if ranged.contains(next) => RANGE,
            0 if !(equal.is_empty() && listed.is_empty() && ranged.is_empty()) => FILTERED,
            0 => WHOLE_TABLE,
        });
    }
    if ordered.is_some() { best.max(ORDERED) } else { best }
}

/// If the condition is `EXISTS (SELECT … WHERE theirs = ours AND …)`, and that subquery scores `least` or more.
/// "My channels" is then better read once, as a list, than asked about for each row.
pub fn narrow_membership(scan: &Scan, condition: &Expr, is_value: IsValue, least: Score) -> Option<Membership> {
    let Expr::Subquery(subquery) = condition else {
        return None;
    };
    if subquery.result.is_some() {
        return None;
    }
    let own: Columns = scan.columns.iter().map(|own| own.column).collect();
    let is_inner = |expr: &Expr| expr.free().is_disjoint(&own);
    let mut found = None;
    let mut steps = Vec::new();
    let mut is_lifted_over_barrier = false;
    for step in &subquery.steps {
        // Without the term that is lifted out, this step would meet rows that a view or a function hides.
        if is_lifted_over_barrier && !matches!(step, Step::Scan(_)) && !is_leakproof_given_constants(step) {
            return None;
        }
        is_lifted_over_barrier |= found.is_some() && matches!(step, Step::Barrier(_));
        let Step::Filter(filter) = step else {
            steps.push(step.clone());
            continue;
        };
        for term in filter.conjuncts() {
            match (equality(scan, term, &is_inner), term) {
                (Some((own, value)), Expr::Compare(compare)) if found.is_none() => {
                    found = Some((own.column, value.clone(), compare.comparator.clone()));
                }
                _ => steps.push(Step::Filter(term.clone())),
            }
        }
    }
    let (column, value, comparator) = found?;
    let rest = Expr::exists([&steps[..], &[Step::Filter(value.clone())]].concat());
    // The list is made of all rows, also those that the term kept a policy or a function from meeting.
    let fails_on_rows = || Failures::of_steps(&steps, vec![value.clone()]).depend_on_rows;
    (is_value(&rest) && of_steps(&steps, &[]) >= least && !fails_on_rows()).then_some(Membership {
        column,
        steps,
        value,
        comparator,
    })
}

/// That of the best step to start with.
fn of_steps(steps: &[Step], hints: &[Expr]) -> Score {
    let mut pipeline = Pipeline::new(steps.to_vec(), hints);
    pipeline.skip_ready_guards();
    let first = |place: usize| pipeline.prerequisites(place).is_some();
    let sources = pipeline
        .pending()
        .filter(|(place, item)| item.is_source() && first(*place));
    let scores = sources.map(|(_, item)| of_source(&item.step, &pipeline, None));
    scores.max().unwrap_or(WHOLE_TABLE)
}

/// The conditions around a step that may be tested on its input as well.
pub fn pushable(step: &Step, pipeline: &Pipeline) -> Vec<Expr> {
    let whole_groups = |keys: &[SortKey]| -> Columns {
        let exact = keys.iter().filter(|key| key.comparator.is_exact());
        exact.map(|key| key.column).collect()
    };
    let columns = match step {
        Step::Aggregate(aggregate) => whole_groups(&aggregate.keys),
        Step::Window(window) => whole_groups(&window.partition),
        Step::Union(_) => step.outputs(),
        _ => return Vec::new(),
    };
    let can_push = |condition: &&Expr| {
        let read = condition.free();
        let mut missing = read.intersection(&pipeline.unplaced);
        !read.is_disjoint(&columns) && missing.all(|column| columns.contains(column)) && !condition.has_subquery()
    };
    let items = pipeline
        .pending()
        .filter(|(_, item)| pipeline.may_narrow(item, &columns));
    let conditions = items.filter_map(|(_, item)| item.condition());
    conditions.filter(can_push).cloned().collect()
}

/// For a step that has steps inside, given these hints.
pub fn of_nested(step: &Step, hints: &[Expr]) -> Score {
    match step {
        Step::Union(branches) => branches
            .iter()
            .map(|branch| of_steps(branch, hints))
            .min()
            .unwrap_or(WHOLE_TABLE),
        _ => step.input().map_or(WHOLE_TABLE, |input| of_steps(input, hints)),
    }
}

pub fn of_source(step: &Step, pipeline: &Pipeline, order: Option<Column>) -> Score {
    match step {
        Step::Scan(scan) => {
            let around = pipeline.conditions().map(|(_, condition)| condition);
            let conditions: Vec<&Expr> = around.chain(scan.condition.conjuncts()).collect();
            of_scan(
                scan,
                &conditions,
                &|expr| expr.free().is_disjoint(&pipeline.unplaced),
                order,
            )
        }
        Step::Optional(..) => LEFT_JOIN,
        _ if pipeline.is_lateral(step) => LATERAL,
        Step::Rows(_) | Step::Limit(_) | Step::Recursive(_) => FEW_ROWS,
        _ if step.is_single() => FEW_ROWS,
        _ => of_nested(step, &pushable(step, pipeline)),
    }
}

/// The columns that the scans of these steps look their rows up by, each with its scan.
pub fn lookup_columns(steps: &[Step]) -> Vec<(&Scan, &ScanColumn)> {
    fn add<'s>(scan: &'s Scan, condition: &Expr, found: &mut Vec<(&'s Scan, &'s ScanColumn)>) {
        let is_value = |expr: &Expr| expr.free().iter().all(|column| scan.column(*column).is_none());
        let tested = match condition {
            Expr::And(terms) | Expr::Or(terms) => return terms.iter().for_each(|term| add(scan, term, found)),
            Expr::In(test) if !test.set.free().is_empty() || test.set.has_subquery() => vec![&test.value],
            // A constant, as in `state = 'open'`, is the same for all users, and seldom narrows much.
            Expr::Compare(compare) if compare.comparison == Comparison::Equal => {
                let ways = compare.both_ways().into_iter();
                let looked_up = ways.filter(|(_, _, far)| is_value(far) && !matches!(far, Expr::Constant(_)));
                looked_up.map(|(near, ..)| near).collect()
            }
            _ => Vec::new(),
        };
        found.extend(
            tested
                .into_iter()
                .filter_map(|expr| Some((scan, scan.column_in(expr)?))),
        );
    }

    let mut found = Vec::new();
    steps.walk(&mut |part| match part {
        Part::Step(Step::Scan(scan)) if !scan.is_unique => {
            for condition in scan.hints.iter().chain([&scan.condition]) {
                add(scan, condition, &mut found);
            }
        }
        Part::Step(Step::Shared(inner, key, _)) if let [Step::Scan(scan), ..] = &inner[..] => {
            found.extend(
                key.iter()
                    .filter_map(|(own, _)| Some((&**scan, scan.column(own.column)?))),
            );
        }
        _ => {}
    });
    found
}
