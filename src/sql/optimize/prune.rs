//! Drops the columns and the calls that nothing reads, and tells each blocking step which columns to carry.

use crate::sql::plan::{Column, Columns, Expr, PartMut, Step, Steps, Tree};

/// Until the joins are in order, a scan may yet be asked for any of its columns.
#[derive(Clone, Copy, PartialEq)]
pub enum ScanColumns {
    Keep,
    Drop,
}

pub fn steps(all: &mut Steps, needed: &Columns, scans: ScanColumns) {
    let mut needed = needed.clone();
    let mut kept = Vec::with_capacity(all.len());
    while let Some(mut step) = all.pop() {
        if let Step::Window(window) = &mut step {
            window.calls.retain(|call| needed.contains(&call.output));
            if window.calls.is_empty() && !window.is_first_only {
                all.append(&mut window.input);
                continue;
            }
        }
        if trim(&mut step, &needed, scans) {
            needed.extend(step.free());
            kept.push(step);
        }
    }
    kept.reverse();
    *all = kept;
}

fn subqueries(expr: &mut Expr, scans: ScanColumns) {
    expr.rewrite(&mut |inner| {
        let Expr::Subquery(subquery) = inner else { return false };
        steps(&mut subquery.steps, &subquery.result.into_iter().collect(), scans);
        true
    });
}

fn wanted_of(steps: &[Step], needed: &Columns) -> Vec<Column> {
    let outputs: Columns = steps.iter().flat_map(Step::outputs).collect();
    outputs.intersection(needed).copied().collect()
}

/// False if the step can go.
fn trim(step: &mut Step, needed: &Columns, scans: ScanColumns) -> bool {
    if matches!(step, Step::Compute(column, _) if !needed.contains(column)) {
        return false;
    }
    step.parts_mut(&mut |part| {
        if let PartMut::Expr(expr) = part {
            subqueries(expr, scans);
        }
    });
    match step {
        Step::Scan(scan) if scans == ScanColumns::Drop => {
            let tested: Columns = scan
                .hints
                .iter()
                .chain([&scan.condition])
                .flat_map(Tree::free)
                .collect();
            let is_read = |column: &Column| needed.contains(column) || tested.contains(column);
            scan.columns.retain(|own| is_read(&own.column));
        }
        Step::Optional(inner, nulls) => {
            *nulls = wanted_of(inner, needed);
            steps(inner, needed, scans);
            return !nulls.is_empty() || !inner.iter().all(Step::is_single) || inner.raises();
        }
        Step::Shared(inner, key, outputs) => {
            *outputs = wanted_of(inner, needed);
            let of_key = key.iter().map(|(own, _)| own.column);
            steps(inner, &of_key.chain(outputs.iter().copied()).collect(), scans);
        }
        Step::Union(branches) => branches.iter_mut().for_each(|branch| steps(branch, needed, scans)),
        Step::Recursive(recursive) => {
            let outputs = recursive.outputs.iter().map(|(column, _)| *column).collect();
            steps(&mut recursive.base, &outputs, scans);
            steps(&mut recursive.next, &outputs, scans);
        }
        Step::Aggregate(aggregate) => {
            aggregate.calls.retain(|call| needed.contains(&call.output));
            aggregate.carried.retain(|column| needed.contains(column));
        }
        Step::Limit(limit) => limit.carried = wanted_of(&limit.input, needed),
        Step::Window(window) => {
            window.carried.clear();
            let wanted = step.own_reads().union(needed).copied().collect();
            if let Step::Window(window) = step {
                window.carried = wanted_of(&window.input, &wanted);
            }
        }
        _ => {}
    }
    let read = step.own_reads();
    if let Some(input) = step.input_mut() {
        steps(input, &read, scans);
    }
    true
}
