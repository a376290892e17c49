//! Works out which of a query's columns are never NULL. Where it cannot tell, a column may be.

use super::plan::{AggregateCall, AggregateKind, Call, Column, Columns, Expr, Function, Source, Step, WindowFunction};
use super::scalar::Type;

/// These give a value whatever their arguments are.
const NEVER_NULL: &str =
    "concat json_build_array json_build_object jsonb_build_array jsonb_build_object num_nonnulls num_nulls";
/// These give a value if none of their arguments is NULL or a range.
const NULL_ONLY_FOR_NULL: &str = "+ - * / % ^ || ~ ~* !~ !~* ~~ ~~* !~~ !~~* @> <@ && ? abs age btrim cardinality ceil \
    char_length concat_ws date_trunc floor format initcap left length lower lpad ltrim md5 mod position power repeat replace \
    reverse right round rpad rtrim split_part starts_with strpos substr timezone to_json to_jsonb trunc upper";
/// These aggregates give a value for any row.
const COLLECTING: &str = "array_agg json_agg json_object_agg jsonb_agg jsonb_object_agg";
/// These give one if some row has one.
const COMBINING: &str = "avg bool_and bool_or every max min string_agg sum";

fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|own| own == name)
}

/// What holds for every row at some point of a plan.
#[derive(Clone, Default)]
pub struct Facts {
    pub not_null: Columns,
    /// These count rows. So they are far smaller than their type, `int8`, allows.
    pub counts: Columns,
}

impl Facts {
    #[must_use]
    pub fn after(mut self, steps: &[Step]) -> Self {
        for step in steps {
            self.take(step);
        }
        self
    }

    fn take(&mut self, step: &Step) {
        match step {
            Step::Scan(scan) => {
                // A field's PERMISSIONS make its column NULL for those who may not see it.
                let is_hidden =
                    |source: &Source| matches!(source, Source::Field(field, _) if scan.table.is_restricted(field));
                let columns = scan
                    .columns
                    .iter()
                    .filter(|own| own.is_not_null && !is_hidden(&own.source));
                self.not_null.extend(columns.map(|own| own.column));
                self.assume(&scan.condition);
            }
            Step::Filter(condition) => self.assume(condition),
            Step::Compute(column, expr) | Step::Prepare(column, expr) => {
                self.note(*column, self.is_not_null(expr), self.is_count(expr));
            }
            Step::Rows(rows) => {
                self.note(rows.ordinal, true, true);
                if let [(call, outputs)] = &rows.calls[..]
                    && builtin_name(call) == Some("generate_series")
                {
                    self.not_null.extend(outputs);
                }
            }
            Step::Optional(steps, _) => self.counts = self.clone().after(steps).counts,
            Step::Union(branches) => {
                let of_branches = branches.iter().map(|branch| self.clone().after(branch));
                let common = of_branches.reduce(|a, b| Self {
                    not_null: &a.not_null & &b.not_null,
                    counts: &a.counts & &b.counts,
                });
                *self = common.unwrap_or_default();
            }
            Step::Aggregate(aggregate) => {
                let input = self.clone().after(&aggregate.input);
                // Without keys, it gives a row also when it has none.
                let has_rows = !aggregate.keys.is_empty();
                if has_rows {
                    self.clone_from(&input);
                }
                for call in &aggregate.calls {
                    let is_count = call.kind == AggregateKind::Count;
                    self.note(call.output, is_count || (has_rows && input.has_value(call)), is_count);
                }
            }
            Step::Limit(limit) => *self = self.clone().after(&limit.input),
            Step::Window(window) => {
                *self = self.clone().after(&window.input);
                for call in &window.calls {
                    let is_count = match &call.function {
                        WindowFunction::RowNumber | WindowFunction::Rank | WindowFunction::DenseRank => true,
                        WindowFunction::Aggregate(aggregate) => aggregate.kind == AggregateKind::Count,
                        _ => false,
                    };
                    let is_share = matches!(call.function, WindowFunction::PercentRank | WindowFunction::CumeDist);
                    self.note(call.output, is_count || is_share, is_count);
                }
            }
            Step::Barrier(_) | Step::Recursive(_) | Step::Shared(..) | Step::Lookup(_) => {}
        }
    }

    fn note(&mut self, column: Column, is_not_null: bool, is_count: bool) {
        for (columns, holds) in [(&mut self.not_null, is_not_null), (&mut self.counts, is_count)] {
            if holds {
                columns.insert(column);
            } else {
                columns.remove(&column);
            }
        }
    }

    /// Only rows that pass the condition are left.
    fn assume(&mut self, condition: &Expr) {
        match condition {
            Expr::And(terms) => terms.iter().for_each(|term| self.assume(term)),
            Expr::Compare(compare) => {
                self.not_null.extend(compare.left.as_column());
                self.not_null.extend(compare.right.as_column());
            }
            Expr::Not(inner) if let Expr::IsNull(tested) = &**inner => self.not_null.extend(tested.as_column()),
            _ => {}
        }
    }

    /// Whether an aggregate has a value for a group that has some row.
    fn has_value(&self, call: &AggregateCall) -> bool {
        let name = &call.builtin.signature.name;
        let has_arguments = call.args.iter().all(|arg| self.not_null.contains(arg));
        call.filter.is_none() && (is_among(COLLECTING, name) || (has_arguments && is_among(COMBINING, name)))
    }

    fn is_not_null(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Constant(datum) => !datum.is_null(),
            Expr::Column(column) => self.not_null.contains(column),
            Expr::Clock | Expr::IsNull(_) => true,
            Expr::And(terms) | Expr::Or(terms) => terms.iter().all(|term| self.is_not_null(term)),
            Expr::Not(inner) => self.is_not_null(inner),
            Expr::Compare(compare) => self.is_not_null(&compare.left) && self.is_not_null(&compare.right),
            Expr::Case(branches, otherwise) => {
                branches.iter().all(|(_, result)| self.is_not_null(result)) && self.is_not_null(otherwise)
            }
            Expr::Coalesce(values) => values.iter().any(|value| self.is_not_null(value)),
            Expr::Call(call) => self.is_call_not_null(call),
            Expr::Subquery(subquery) => subquery.result.is_none_or(|result| {
                always_gives_a_row(&subquery.steps) && self.clone().after(&subquery.steps).not_null.contains(&result)
            }),
            Expr::In(_) | Expr::Quantified(_) => false,
        }
    }

    fn is_call_not_null(&self, call: &Call) -> bool {
        let has_arguments = call.args.iter().all(|arg| self.is_not_null(arg));
        let takes = |test: fn(&Type) -> bool| call.types.iter().any(test);
        match &call.function {
            Function::Array | Function::Record => true,
            Function::Greatest | Function::Least => call.args.iter().any(|arg| self.is_not_null(arg)),
            // JSON's null becomes NULL.
            Function::Cast { .. } => has_arguments && !takes(|own| *own == Type::Jsonb),
            Function::Modifier(..) => has_arguments,
            Function::Builtin(builtin) => {
                let name = &builtin.signature.name;
                // A range may have no bound for `lower` or `upper` to give.
                let takes_range = takes(|own| matches!(own, Type::Range(_) | Type::Multirange(_)));
                is_among(NEVER_NULL, name) || (has_arguments && !takes_range && is_among(NULL_ONLY_FOR_NULL, name))
            }
            _ => false,
        }
    }

    fn is_count(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Column(column) => self.counts.contains(column),
            Expr::Coalesce(values) if let [count, Expr::Constant(zero)] = &values[..] => {
                self.is_count(count) && *zero == 0_i64.into()
            }
            Expr::Subquery(subquery) if let Some(result) = subquery.result => {
                self.clone().after(&subquery.steps).counts.contains(&result)
            }
            _ => false,
        }
    }
}

fn builtin_name(call: &Call) -> Option<&str> {
    match &call.function {
        Function::Builtin(builtin) => Some(&builtin.signature.name),
        _ => None,
    }
}

fn always_gives_a_row(steps: &[Step]) -> bool {
    steps.iter().all(|step| match step {
        Step::Compute(..) | Step::Prepare(..) | Step::Barrier(_) | Step::Optional(..) => true,
        Step::Aggregate(aggregate) => aggregate.keys.is_empty(),
        _ => false,
    })
}
