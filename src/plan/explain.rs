//! Describes a plan. It names tables, fields and indexes, never a constant: those may come from hidden rows.

use std::cell::Cell;

use super::access::{AccessPath, ScanHints, needs_full_scan};
use super::applies::{Apply, ApplyKind};
use super::links::is_served;
use super::lower::{Limit, Output, Plan};
use super::selection::Tables;
use super::selection::{RowRule, Selection};
use crate::catalog::visibility::Visibility;
use crate::object;
use crate::query::syntax::{Columns, Expr, Operator};
use crate::query::{Inputs, KeyRanges, KnownFields, Pin};
use crate::value::{Object, Text, Value};

/// The operators of a plan that reads one table, from the top down. Each has the next as its `input`.
/// `read` is how the scan finds its rows.
pub fn operators(plan: &Plan, selection: &Selection, visibility: Visibility, read: Value, applies: &[Apply]) -> Object {
    let mut top = object! {
        "operator" => "Scan",
        "table" => selection.table.name().clone(),
        "columns" => column_names(&selection.stored_columns(visibility)),
        "read" => read,
        "rule" => rule_kind(&selection.rule, visibility),
    };
    let mut stack = |name: &str, mut operator: Object| {
        operator.insert("operator", name);
        operator.insert("input", std::mem::take(&mut top));
        top = operator;
    };
    if selection.filter != Expr::TRUE {
        stack("Filter", Object::default());
    }
    if plan.grouping.is_some() || plan.output == Output::Count {
        stack("Aggregate", Object::default());
    }
    if plan.limit != Limit::NONE {
        stack("TopK", Object::default());
    } else if !plan.select.order.is_empty() {
        stack("Sort", Object::default());
    }
    if !applies.is_empty() {
        stack(
            "Apply",
            object! { "plans" => applies.iter().map(describe_apply).collect::<Value>() },
        );
    }
    stack("Project", Object::default());
    top
}

/// How much of the rule is left for each row.
fn rule_kind(rule: &RowRule, visibility: Visibility) -> &'static str {
    match &*rule.residual {
        _ if !visibility.filtered => "none",
        Expr::Value(_) => "once",
        _ => "each row",
    }
}

fn column_names(columns: &Columns) -> Value {
    match columns {
        Columns::All => "*".into(),
        Columns::Only(names) => names.iter().cloned().map(Value::from).collect(),
    }
}

fn describe_apply(apply: &Apply) -> Value {
    let mut described = object! { "table" => apply.table.name().clone(), "columns" => column_names(&apply.columns) };
    match &apply.kind {
        ApplyKind::Link(field) => {
            described.insert("operator", "Link");
            described.insert("field", field.clone());
        }
        ApplyKind::Subquery(select) => {
            let filter = select.filter.as_ref().map_or(Expr::TRUE, with_placeholders);
            let path = AccessPath::new(&apply.table, &KeyRanges::of(&filter, &|_| true), ScanHints::default());
            described.insert("operator", "Subquery");
            described.insert("read", path.explain().into_iter().map(Value::from).collect::<Value>());
        }
    }
    if !apply.children.is_empty() {
        described.insert("plans", apply.children.iter().map(describe_apply).collect::<Value>());
    }
    described.into()
}

/// A subquery's WHERE, with a made-up constant for all that each call will fill in.
fn with_placeholders(condition: &Expr) -> Expr {
    let is_filled_in = |expr: &Expr| !Inputs::of(expr, &|_| None).row;
    replace_operands(condition, &|operand, operator| {
        is_filled_in(operand).then(|| made_up(operator, false))
    })
}

/// What a change of a value that a condition was folded from makes the plan read.
pub enum Reread {
    /// The whole table, unless each step of this path gets an index.
    NeedsIndex(Vec<Text>),
    /// The whole table, whatever the indexes.
    Everything,
}

/// Finds out whether a change of the clock, of a subquery or of a linked record makes the plan read its
/// whole table. In `symbolic`, those parts have been left unevaluated, and `can_change` knows them.
///
/// Each in turn is given two made-up values, and the rows between the two plans are planned as the
/// router would plan them. So `due < time::now()` becomes `due < a` and `due < b`, and the question is
/// whether an index finds the rows from `a` to `b`.
pub fn full_reread(
    tables: &dyn Tables,
    symbolic: &Selection,
    pins: &[Pin],
    visibility: Visibility,
    can_change: &dyn Fn(&Expr) -> bool,
) -> Option<Reread> {
    // The parts that can change are numbered as they are met, through the rule and then the filter.
    let instance = |changed: Option<usize>| {
        let seen = Cell::new(0);
        let fill = |operand: &Expr, operator: Option<Operator>| {
            if !can_change(operand) {
                return None;
            }
            seen.set(seen.get() + 1);
            Some(made_up(operator, changed == Some(seen.get() - 1)))
        };
        let rule = replace_operands(&gated(&symbolic.rule.residual, pins, &fill), &fill);
        let selection = Selection {
            table: symbolic.table.clone(),
            rule: RowRule::for_all_rows(rule),
            filter: replace_operands(&symbolic.filter, &fill),
            columns: Columns::All,
        };
        (selection, seen.get())
    };
    let (old, changeable_parts) = instance(None);
    (0..changeable_parts).find_map(|part| {
        let (new, _) = instance(Some(part));
        let between = rows_between(&old, &new, visibility);
        if !needs_full_scan(&symbolic.table, &between) {
            return None;
        }
        let mut alternatives = between.alternatives().iter();
        let unserved = alternatives.find(|terms| !is_served(tables, &symbolic.table, terms))?;
        let shortest = unserved.iter().min_by_key(|term| term.path.len());
        Some(shortest.map_or(Reread::Everything, |term| Reread::NeedsIndex(term.path.to_vec())))
    })
}

/// What is read when one plan takes the place of the other. A made-up value may be one that WHERE rules
/// out, as in `room IN [room:1, room:2]`, where a real one would not be.
fn rows_between(old: &Selection, new: &Selection, visibility: Visibility) -> KeyRanges {
    let between = Selection::difference(old, new, visibility);
    let of_rule = KeyRanges::of_difference(&old.rule.residual, &new.rule.residual, &|term| {
        visibility.serves_rule(term)
    });
    if between.is_nothing() && needs_full_scan(&old.table, &of_rule) {
        return visibility.key_ranges(&Expr::TRUE, &old.filter);
    }
    between
}

type Fill<'a> = &'a dyn Fn(&Expr, Option<Operator>) -> Option<Expr>;

/// Replaces the terms of a rule that the pins decide. Each is one yes or no, whatever it compares.
fn gated(rule: &Expr, pins: &[Pin], fill: Fill) -> Expr {
    let each = |terms: &[Expr]| terms.iter().map(|term| gated(term, pins, fill)).collect();
    match rule {
        Expr::And(terms) => Expr::And(each(terms)),
        Expr::Or(terms) => Expr::Or(each(terms)),
        _ if KnownFields::new(pins.to_vec()).decides(rule) => {
            // It can change as a subquery can, so an empty one stands for it.
            fill(&Expr::Select(Default::default()), None).unwrap_or(Expr::TRUE)
        }
        _ => rule.clone(),
    }
}

/// Replaces each term, or side of a comparison, for which `fill` has a constant.
fn replace_operands(condition: &Expr, fill: Fill) -> Expr {
    let each = |terms: &[Expr]| terms.iter().map(|term| replace_operands(term, fill)).collect();
    match condition {
        Expr::And(terms) => Expr::And(each(terms)),
        Expr::Or(terms) => Expr::Or(each(terms)),
        _ if let Some(constant) = fill(condition, None) => constant,
        Expr::Binary(operator, pair) => {
            let [left, right] = &**pair;
            if let Some(constant) = fill(right, Some(*operator)) {
                return Expr::binary(left.clone(), *operator, constant);
            }
            match operator
                .mirrored()
                .and_then(|mirrored| Some((mirrored, fill(left, Some(mirrored))?)))
            {
                Some((mirrored, constant)) => Expr::binary(right.clone(), mirrored, constant),
                None => condition.clone(),
            }
        }
        _ => condition.clone(),
    }
}

/// One of two constants that fit on the right of `operator` or, with none, that are a whole term.
fn made_up(operator: Option<Operator>, is_second: bool) -> Expr {
    let number = Value::Int(is_second.into());
    Expr::Value(match operator {
        None => is_second.into(),
        Some(Operator::In | Operator::NotIn | Operator::ContainsAny | Operator::AnyIn) => {
            vec![Value::Int(0), number].into()
        }
        Some(_) => number,
    })
}
