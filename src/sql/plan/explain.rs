//! Describes a plan for EXPLAIN. It names tables, columns and indexes, and never a value or a number of rows.

use super::block::Block;
use super::cover::Cover;
use super::expr::Expr;
use super::stage::{Stage, StageKind};
use super::step::{AggregateCall, AggregateKind, Limit, Permissions, Scan, Source, Step, Window};
use super::walk::{Part, Tree};
use crate::object;
use crate::sql::builtins::Comparison;
use crate::value::{Object, Text, Value};

impl Block {
    pub fn explain(&self) -> Object {
        let mut described = object! { "operator" => "Result", "input" => stage(&self.body.stage) };
        let mut questions = Vec::new();
        for question in &self.questions {
            add_subqueries(question, &mut questions);
        }
        if !questions.is_empty() {
            described.insert("asked_once", questions);
        }
        if self.questions.iter().any(Tree::reads_clock) {
            described.insert("clock", true);
        }
        described
    }
}

/// Adds the plan of each outermost subquery.
fn add_subqueries(tree: &impl Tree, found: &mut Vec<Value>) {
    tree.parts(&mut |part| match part {
        Part::Expr(expr) => add_subqueries(expr, found),
        Part::Steps(inner) => found.push(object! { "operator" => "Subquery", "steps" => steps(inner) }.into()),
        _ => {}
    });
}

fn with_subqueries<'a>(mut described: Object, exprs: impl IntoIterator<Item = &'a Expr>) -> Object {
    let mut found = Vec::new();
    exprs.into_iter().for_each(|expr| add_subqueries(expr, &mut found));
    if !found.is_empty() {
        described.insert("subqueries", found);
    }
    described
}

fn stage(stage: &Stage) -> Value {
    let mut described = match &stage.kind {
        StageKind::Unit => object! { "operator" => "Values" },
        StageKind::Table(table) => {
            let mut described = scan(&table.scan);
            described.insert("stops_at_limit", table.bound.is_some());
            followed_by(described, &table.steps)
        }
        StageKind::Join(_, join) => {
            let kind = if join.optional.is_some() { "left" } else { "inner" };
            let described = object! { "operator" => "Join", "kind" => kind, "scan" => scan(&join.scan) };
            followed_by(described, &[&join.prelude[..], &join.steps].concat())
        }
        StageKind::Map { steps, .. } => followed_by(object! { "operator" => "Apply" }, steps),
        StageKind::Union(branches) => {
            let inputs: Value = branches.iter().map(self::stage).collect();
            return object! { "operator" => "Union", "inputs" => inputs }.into();
        }
        StageKind::Aggregate(_, aggregate) => self::aggregate(aggregate.keys.len(), &aggregate.calls),
        StageKind::Limit(_, limit) => self::limit(limit),
        StageKind::Window(_, window) => self::window(window),
    };
    if let [input] = stage.inputs() {
        described.insert("input", self::stage(input));
    }
    described.into()
}

fn followed_by(mut described: Object, all: &[Step]) -> Object {
    let shown = steps(all);
    if !shown.is_empty() {
        described.insert("steps", shown);
    }
    described
}

fn steps(all: &[Step]) -> Vec<Value> {
    all.iter().filter_map(step).map(Value::from).collect()
}

/// `None` for one that only works out a value.
fn step(step: &Step) -> Option<Object> {
    let nested = |mut described: Object, input: &[Step]| {
        described.insert("steps", steps(input));
        described
    };
    Some(match step {
        Step::Scan(own) => scan(own),
        Step::Filter(condition) => with_subqueries(object! { "operator" => "Filter" }, [condition]),
        Step::Compute(_, value) | Step::Prepare(_, value) if value.has_subquery() => {
            with_subqueries(object! { "operator" => "Project" }, [value])
        }
        Step::Compute(..) | Step::Prepare(..) | Step::Barrier(_) | Step::Shared(..) => return None,
        Step::Rows(rows) => {
            let args = rows.calls.iter().flat_map(|(call, _)| &call.args);
            with_subqueries(object! { "operator" => "Function" }, args)
        }
        Step::Optional(inner, _) => nested(object! { "operator" => "Join", "kind" => "left" }, inner),
        Step::Union(branches) => {
            let inputs: Value = branches.iter().map(|branch| Value::from(steps(branch))).collect();
            object! { "operator" => "Union", "inputs" => inputs }
        }
        Step::Aggregate(own) => nested(aggregate(own.keys.len(), &own.calls), &own.input),
        Step::Limit(own) => nested(limit(own), &own.input),
        Step::Window(own) => nested(window(own), &own.input),
        Step::Recursive(recursive) => object! {
            "operator" => "Recursive",
            "base" => steps(&recursive.base),
            "steps" => steps(&recursive.next),
            "runs_again" => "the whole recursion, when a row that it has read changes",
        },
        Step::Lookup(lookup) => {
            let mut described = lookup.block.explain();
            described.insert("operator", if lookup.key.is_empty() { "Lookup" } else { "HashLookup" });
            described.insert("shared", true);
            described
        }
    })
}

fn aggregate(keys: usize, calls: &[AggregateCall]) -> Object {
    let name = |call: &AggregateCall| Value::from(call.builtin.signature.name.clone());
    let functions: Value = calls.iter().map(name).collect();
    let mut described = object! { "operator" => "Aggregate", "keys" => keys, "functions" => functions };
    if calls.iter().any(|call| call.kind == AggregateKind::Fold) {
        described.insert("runs_again", "over the rows of the group that changed, from memory");
    }
    described
}

fn limit(limit: &Limit) -> Object {
    object! { "operator" => "TopK", "keeps" => if limit.bound.is_some() { "the first rows" } else { "all rows" } }
}

fn window(window: &Window) -> Object {
    if window.is_first_only {
        return object! { "operator" => "DistinctOn" };
    }
    let extent = match window.partition[..] {
        [] => "over all rows, from memory",
        _ => "over the rows of the partition that changed, from memory",
    };
    object! { "operator" => "Window", "runs_again" => extent }
}

fn scan(scan: &Scan) -> Object {
    let fields = scan.columns.iter().filter(|own| own.source != Source::RowKey);
    let columns: Value = fields.map(|own| Value::from(own.name.clone())).collect();
    let permissions = match scan.permissions {
        Permissions::None => "none",
        Permissions::Policies(_) => "policies",
        Permissions::Rules => "rules",
    };
    let described = object! {
        "operator" => "Scan",
        "table" => scan.table.name().clone(),
        "columns" => columns,
        "permissions" => permissions,
        "index" => index_of(scan, &scan.cover).map_or(Value::Null, |(_, name)| name.into()),
    };
    with_subqueries(described, [&scan.condition])
}

/// The index that serves a cover best, with how many of its columns are used.
fn index_of(scan: &Scan, cover: &Cover) -> Option<(usize, Text)> {
    let parts = match cover {
        Cover::All(parts) => &parts[..],
        _ => std::slice::from_ref(cover),
    };
    let mut equal = Vec::new();
    let mut ranged = Vec::new();
    let mut best = None;
    for part in parts {
        let field = |place: &usize| scan.columns[*place].stored.as_ref().map(|stored| stored.field.clone());
        match if let Cover::Hint(hint) = part { hint } else { part } {
            Cover::Compare(place, Comparison::Equal, _) | Cover::In(place, _) | Cover::IsNull(place) => {
                equal.extend(field(place));
            }
            Cover::Compare(place, ..) => ranged.extend(field(place)),
            Cover::Key(_) => equal.push("id".into()),
            Cover::Any(branches) => {
                let of_rows = branches.iter().filter(|branch| !matches!(branch, Cover::Gate(_)));
                best = best.max(of_rows.map(|branch| index_of(scan, branch)).min().flatten());
            }
            _ => {}
        }
    }
    if equal.iter().any(|field| field == "id") {
        return Some((usize::MAX, "primary key".into()));
    }
    if ranged.iter().any(|field| field == "id") {
        best = best.max(Some((1, "primary key".into())));
    }
    for index in &scan.table.indexes {
        let fields: Vec<&Text> = index.paths.iter().map_while(|path| path.as_deref()?.first()).collect();
        let matched = fields.iter().take_while(|field| equal.contains(field)).count();
        let used = 2 * matched + usize::from(fields.get(matched).is_some_and(|field| ranged.contains(field)));
        if used > 0 {
            best = best.max(Some((used, index.definition.name.clone())));
        }
    }
    best
}
