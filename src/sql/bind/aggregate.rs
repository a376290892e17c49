//! Binds the call of an aggregate. The query's grouping then makes a step of all that it has collected.

use std::cell::RefCell;

use pg_query::protobuf::FuncCall;

use super::ast;
use super::binder::Binder;
use super::call::Aggregated;
use super::scope::{Allowed, Collected, Scope};
use super::typed::{Derivation, Typed};
use crate::error::Result;
use crate::sql::builtins::RunningSum;
use crate::sql::error::{self, fail, unsupported};
use crate::sql::plan::{AggregateCall, AggregateKind, Column, Columns, Expr, SortKey, Tree};

/// The list that a call's values go into: those to be worked out before grouping, or before windows.
pub type Inputs = fn(&mut Collected) -> &mut Vec<(Column, Expr)>;

fn kind_of(aggregated: &Aggregated, is_distinct: bool) -> AggregateKind {
    let can_run = !is_distinct
        && aggregated
            .args
            .first()
            .is_some_and(|arg| RunningSum::serves(&arg.data_type));
    match aggregated.builtin.signature.name.as_str() {
        "count" => AggregateKind::Count,
        "sum" if can_run => AggregateKind::Sum,
        "avg" if can_run => AggregateKind::Average,
        "min" | "bool_and" | "every" => AggregateKind::Least,
        "max" | "bool_or" => AggregateKind::Greatest,
        _ => AggregateKind::Fold,
    }
}

impl Binder<'_> {
    /// The column that has this value when the call is made.
    pub(super) fn input(&mut self, expr: Expr, collected: &RefCell<Collected>, inputs: Inputs) -> Column {
        let mut collected = collected.borrow_mut();
        let own = expr.as_column().filter(|column| collected.is_own(*column));
        let inputs = inputs(&mut collected);
        if let Some((column, _)) = inputs.iter().find(|(_, known)| known.is_same_as(&expr)) {
            return *column;
        }
        let column = own.unwrap_or_else(|| self.new_column());
        inputs.push((column, expr));
        column
    }

    pub(super) fn aggregate_call(&mut self, call: &FuncCall, aggregated: Aggregated, scope: &Scope) -> Result<Typed> {
        let Some(collected) = scope.collected.filter(|_| scope.allowed >= Allowed::Aggregates) else {
            fail!(
                error::GROUPING_ERROR,
                "aggregate functions are not allowed in {}",
                scope.clause
            );
        };
        check_arguments(&aggregated.args, &collected.borrow())?;
        let inner = scope.allowing(Allowed::None, "the arguments of an aggregate");
        let inputs: Inputs = |collected| &mut collected.aggregate_inputs;
        let (mut bound, result) = self.aggregate(call, aggregated, &inner, collected, inputs)?;
        let mut collected = collected.borrow_mut();
        let same = collected.aggregates.iter().find(|other| {
            let output = std::mem::replace(&mut bound.output, other.output);
            let is_same = bound == **other;
            bound.output = output;
            is_same
        });
        let output = same.map_or(bound.output, |same| same.output);
        if output == bound.output {
            collected.aggregates.push(bound);
        }
        Ok(result.with(Expr::Column(output)))
    }

    /// Gives the call, and a value of its result's type.
    pub(super) fn aggregate(
        &mut self,
        call: &FuncCall,
        aggregated: Aggregated,
        scope: &Scope,
        collected: &RefCell<Collected>,
        inputs: Inputs,
    ) -> Result<(AggregateCall, Typed)> {
        if aggregated.builtin.is_ordered_set && !call.agg_within_group {
            let name = &aggregated.builtin.signature.name;
            fail!(
                error::WRONG_OBJECT_TYPE,
                "WITHIN GROUP is required for ordered-set aggregate {name}"
            );
        }
        let (mut bound, result) = self.plain_aggregate(&aggregated, call.agg_distinct)?;
        let filter = call
            .agg_filter
            .as_deref()
            .map(|filter| self.condition(filter, scope, "FILTER"));
        let filter = filter.transpose()?;
        // A row that FILTER leaves out must not make an argument fail.
        let column_of = |binder: &mut Self, value: Expr| match &filter {
            Some(filter) if value.can_fail() => {
                let guarded = Expr::Case(vec![(filter.clone(), value)], Expr::NULL.into());
                binder.input(guarded, collected, inputs)
            }
            _ => binder.input(value, collected, inputs),
        };
        for arg in &aggregated.args {
            bound.args.push(column_of(self, arg.expr.clone()));
        }
        for item in &call.agg_order {
            let (node, direction) = ast::sort_item(item)?;
            let value = self.expr(node, scope)?;
            let value = self.known(value)?;
            let comparator = self.comparator(&value)?;
            let column = column_of(self, value.expr);
            if call.agg_distinct && !bound.args.contains(&column) {
                fail!(
                    error::INVALID_COLUMN_REFERENCE,
                    "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list"
                );
            }
            bound.order.push(direction.key(column, comparator));
        }
        let is_extreme = matches!(bound.kind, AggregateKind::Least | AggregateKind::Greatest);
        if bound.kind != AggregateKind::Fold {
            bound.order.clear();
        }
        if call.agg_distinct || is_extreme {
            for (arg, column) in aggregated.args.iter().zip(&bound.args) {
                let comparator = match bound.kind {
                    AggregateKind::Count => self.comparator(arg)?.for_equality(),
                    _ => self.comparator(arg)?,
                };
                bound.order.push(SortKey::ascending(*column, comparator));
            }
        }
        bound.filter = filter.map(|filter| self.input(filter, collected, inputs));
        Ok((bound, result))
    }

    /// The call with no columns yet, and its result.
    pub(super) fn plain_aggregate(
        &mut self,
        aggregated: &Aggregated,
        is_distinct: bool,
    ) -> Result<(AggregateCall, Typed)> {
        let derivation = Derivation::of_all(&aggregated.args)?;
        let call = AggregateCall {
            output: self.new_column(),
            kind: kind_of(aggregated, is_distinct),
            builtin: aggregated.builtin,
            args: Vec::new(),
            types: aggregated.args.iter().map(|arg| arg.data_type.clone()).collect(),
            result: aggregated.result.clone(),
            collation: derivation
                .collation(self.default_collation)
                .unwrap_or(self.default_collation),
            filter: None,
            is_distinct,
            order: Vec::new(),
            hides_errors: self.context.is_private,
        };
        let result = Typed::column(call.output, call.result.clone()).collated(derivation);
        Ok((call, result))
    }
}

fn check_arguments(args: &[Typed], collected: &Collected) -> Result<()> {
    let read: Columns = args.iter().flat_map(|arg| arg.expr.free()).collect();
    let of_aggregates = collected.aggregates.iter().map(|call| call.output);
    let of_groupings = collected.grouping_calls.iter().map(|(output, _)| *output);
    let of_windows = collected
        .windows
        .iter()
        .flat_map(|window| &window.calls)
        .map(|call| call.output);
    let of_sets = collected.set_calls.iter().flat_map(|(_, outputs)| outputs.clone());
    let of_relations = collected
        .set_relations
        .iter()
        .flat_map(|relation| relation.steps.defined());
    let mut later = of_aggregates
        .chain(of_groupings)
        .chain(of_windows)
        .chain(of_sets)
        .chain(of_relations);
    if later.any(|output| read.contains(&output)) {
        fail!(
            error::GROUPING_ERROR,
            "aggregate function calls cannot contain aggregate, window or set-returning function calls"
        );
    }
    // PostgreSQL would make it an aggregate of the outer query.
    let is_outer = |column: &Column| (collected.first_outer_column..collected.first_column).contains(&column.0);
    if read.iter().any(is_outer) && !read.iter().any(|column| collected.is_own(*column)) {
        return Err(unsupported("An aggregate of only an outer query's columns"));
    }
    Ok(())
}
