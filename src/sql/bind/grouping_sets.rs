//! ROLLUP, CUBE and GROUPING SETS. The rows are grouped once for each set of keys, and the results are united.

use std::collections::{BTreeMap, BTreeSet};

use pg_query::NodeEnum;
use pg_query::protobuf::{CoercionForm, GroupingFunc, GroupingSetKind, Node};

use super::binder::Binder;
use super::relation::{Output, Relation};
use super::scope::{Allowed, Scope};
use super::typed::Typed;
use crate::budget::Budget;
use crate::error::Result;
use crate::sql::error::{self, fail, unsupported};
use crate::sql::plan::{AggregateCall, Column, Expr, SortKey, Step, Tree};
use crate::sql::scalar::Type;
use crate::value::Text;

/// PostgreSQL's own bounds.
const MAX_SETS: usize = 4096;
const MAX_GROUPING_ARGUMENTS: usize = 31;

/// The keys that one grouping has, by their places among all of the query's keys.
pub type KeySet = BTreeSet<usize>;

/// Binds one expression of GROUP BY, and gives its place among the keys.
type PlaceOf<'a> = &'a mut dyn FnMut(&Node) -> Result<usize>;

/// What all of a query's groupings work out.
pub struct Groupings {
    pub keys: Vec<SortKey>,
    pub sets: Vec<KeySet>,
    /// Columns that follow from the keys that all sets have.
    pub carried: Vec<Column>,
    pub calls: Vec<AggregateCall>,
    /// The column of each `GROUPING(…)`, and the places of its arguments among the keys.
    pub masks: Vec<(Column, Vec<usize>)>,
}

/// The sets that these items of GROUP BY stand for. `a, ROLLUP (b, c)` is `(a, b, c)`, `(a, b)` and `(a)`.
pub fn expand(items: &[Node], place_of: PlaceOf, budget: &Budget) -> Result<Vec<KeySet>> {
    let mut sets = vec![KeySet::new()];
    for item in items {
        sets = combine(&sets, &expand_item(item, place_of, budget)?, budget)?;
    }
    Ok(sets)
}

fn expand_item(item: &Node, place_of: PlaceOf, budget: &Budget) -> Result<Vec<KeySet>> {
    let written = match &item.node {
        Some(NodeEnum::GroupingSet(written)) => written,
        // `(a, b)` is two keys, and `ROW(a, b)` is one.
        Some(NodeEnum::RowExpr(row)) if row.row_format() == CoercionForm::CoerceImplicitCast => {
            return expand(&row.args, place_of, budget);
        }
        _ => return Ok(vec![[place_of(item)?].into()]),
    };
    let mut parts = Vec::new();
    for part in &written.content {
        parts.extend(expand_item(part, place_of, budget)?);
        check_count(parts.len())?;
    }
    let mut sets = vec![KeySet::new()];
    match written.kind() {
        GroupingSetKind::GroupingSetSets => sets = parts,
        GroupingSetKind::GroupingSetRollup => {
            for part in parts {
                let longer = combine(&sets[..1], &[part], budget)?;
                sets.splice(0..0, longer);
            }
        }
        GroupingSetKind::GroupingSetCube => {
            for part in parts {
                sets = combine(&sets, &[part, KeySet::new()], budget)?;
            }
        }
        _ => {}
    }
    Ok(sets)
}

/// Each of the first together with each of the second.
fn combine(first: &[KeySet], second: &[KeySet], budget: &Budget) -> Result<Vec<KeySet>> {
    check_count(first.len() * second.len())?;
    let count_keys = |sets: &[KeySet]| sets.iter().map(KeySet::len).sum::<usize>();
    budget.weigh((count_keys(first) * second.len() + count_keys(second) * first.len()) * size_of::<usize>())?;
    let pairs = first.iter().flat_map(|one| second.iter().map(move |other| one | other));
    Ok(pairs.collect())
}

fn check_count(sets: usize) -> Result<()> {
    if sets > MAX_SETS {
        fail!(
            error::PROGRAM_LIMIT_EXCEEDED,
            "too many grouping sets present (maximum {MAX_SETS})"
        );
    }
    Ok(())
}

/// The value of `GROUPING(…)`: a bit for each argument, which is set if the grouping lacks that key.
pub fn mask(arguments: &[usize], set: &KeySet) -> Expr {
    let bits = arguments.iter().map(|place| i64::from(!set.contains(place)));
    Expr::Constant(bits.fold(0, |mask, bit| mask * 2 + bit).into())
}

/// A key is NULL in the groupings that lack it, so it must be told from every other use of the same value.
pub fn check_key(key: &Expr, column: Column) -> Result<()> {
    if key.is_trivial() && key.as_column() != Some(column) {
        return Err(unsupported(
            "A constant, a parameter or an outer query's column in ROLLUP, CUBE or GROUPING SETS",
        ));
    }
    Ok(())
}

impl Binder<'_> {
    /// `GROUPING(a, b)`
    pub(super) fn grouping_call(&mut self, call: &GroupingFunc, scope: &Scope) -> Result<Typed> {
        let Some(collected) = scope.collected.filter(|_| scope.allowed >= Allowed::Aggregates) else {
            fail!(
                error::GROUPING_ERROR,
                "grouping operations are not allowed in {}",
                scope.clause
            );
        };
        if call.args.len() > MAX_GROUPING_ARGUMENTS {
            fail!(
                error::PROGRAM_LIMIT_EXCEEDED,
                "GROUPING may have {MAX_GROUPING_ARGUMENTS} arguments"
            );
        }
        let args = self.exprs(&call.args, &scope.allowing(Allowed::None, "GROUPING"))?;
        let args: Vec<Expr> = args.into_iter().map(|arg| arg.expr).collect();
        let calls = &mut collected.borrow_mut().grouping_calls;
        if let Some((column, _)) = calls.iter().find(|(_, other)| *other == args) {
            return Ok(Typed::column(*column, Type::Int4));
        }
        let column = self.new_column();
        calls.push((column, args));
        Ok(Typed::column(column, Type::Int4))
    }

    /// The groups of all sets, in the columns that a single grouping would have.
    pub(super) fn unite_groupings(&mut self, rows: &Relation, groupings: &Groupings) -> Result<Relation> {
        let mut branches = Vec::new();
        let mut columns = Vec::new();
        for set in &groupings.sets {
            let values = groupings.values_in(set);
            columns = values.iter().map(|(column, _)| *column).collect();
            branches.push(self.one_grouping(rows, groupings, set, values)?);
        }
        let mut united = self.union_all(branches)?;
        for (column, output) in columns.into_iter().zip(std::mem::take(&mut united.outputs)) {
            united.steps.push(Step::Compute(column, output.value.expr));
        }
        Ok(united)
    }

    /// It works on a copy of the rows that has new columns, which leaves the old ones for the union to fill.
    fn one_grouping(
        &mut self,
        rows: &Relation,
        groupings: &Groupings,
        set: &KeySet,
        values: Vec<(Column, Expr)>,
    ) -> Result<Relation> {
        let mut branch = rows.clone();
        let keys = set.iter().map(|place| groupings.keys[*place].clone()).collect();
        branch.aggregate(keys, groupings.carried.clone(), groupings.calls.clone());
        self.grow(branch.steps.size() + values.len())?;

        let defined = branch.steps.defined().into_iter();
        let renamed: BTreeMap<Column, Column> = defined.map(|column| (column, self.new_column())).collect();
        let mut rename = |column: Column| renamed.get(&column).copied().unwrap_or(column);
        branch.steps.rename(&mut rename);
        for key in &mut branch.identity {
            key.column = rename(key.column);
        }
        for (_, mut value) in values {
            value.rename(&mut rename);
            // The union only passes values on, so any one type will do for all of them.
            branch.outputs.push(Output {
                name: Text::default(),
                value: Typed::bool(value),
            });
        }
        Ok(branch)
    }
}

impl Groupings {
    /// Each column that later steps may read, and what it is in the grouping by this set.
    fn values_in(&self, set: &KeySet) -> Vec<(Column, Expr)> {
        let mut values = Vec::new();
        for (place, key) in self.keys.iter().enumerate() {
            let value = match set.contains(&place) {
                true => Expr::Column(key.column),
                false => Expr::NULL,
            };
            values.push((key.column, value));
        }
        let unchanged = self.calls.iter().map(|call| &call.output).chain(&self.carried);
        values.extend(unchanged.map(|column| (*column, Expr::Column(*column))));
        values.extend(
            self.masks
                .iter()
                .map(|(column, arguments)| (*column, mask(arguments, set))),
        );
        values
    }
}
