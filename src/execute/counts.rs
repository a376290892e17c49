//! `COUNT` indexes: how many of a table's rows pass a condition.
//!
//! One counter would make all writers conflict, so it is kept in up to 256 parts. A key is the index's space and a
//! transaction's shard. Its value is two numbers: the rows that pass, and those on which the condition fails.

use super::{Runner, pure};
use crate::catalog::{Index, Space, Table};
use crate::error::{Error, Result, unless_row_fails};
use crate::object;
use crate::plan::access::{AccessPath, ScanHints};
use crate::plan::group::Grouping;
use crate::plan::order::Next;
use crate::plan::{Input, Output, Plan, Tables};
use crate::query::syntax::{DefineIndex, Expr};
use crate::query::{KeyRanges, Scope, fold};
use crate::store::{KeyRange, Rows, Transaction, layout};
use crate::value::{Object, Value};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Tally {
    passing: i64,
    /// While there are any, a query has to read the rows to give the right answer or error.
    failing: i64,
}

impl Tally {
    pub fn of(index: &Index, row: Option<&Object>) -> Result<Self> {
        let (Some(row), Some(condition)) = (row, &index.definition.count) else {
            return Ok(Self::default());
        };
        let passes = unless_row_fails(pure::eval(condition, &row.clone().into()))?;
        Ok(Self {
            passing: passes.as_ref().is_some_and(Value::is_truthy).into(),
            failing: passes.is_none().into(),
        })
    }

    pub fn plus(self, other: Self, times: i64) -> Self {
        Self {
            passing: self.passing + other.passing * times,
            failing: self.failing + other.failing * times,
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        match bytes.as_chunks() {
            ([passing, failing], []) => Ok(Self {
                passing: i64::from_be_bytes(*passing),
                failing: i64::from_be_bytes(*failing),
            }),
            _ => Err(Error::storage("A COUNT index is damaged. REBUILD it")),
        }
    }

    /// The sum of an index's parts.
    pub fn stored(rows: &dyn Rows, index: &Index) -> Result<Self> {
        let mut total = Self::default();
        for part in rows.scan(&KeyRange::space(index.space), false) {
            total = total.plus(Self::decode(&part?.1)?, 1);
        }
        Ok(total)
    }

    pub fn add_to(self, index: &Index, transaction: &Transaction) -> Result<()> {
        if self == Self::default() {
            return Ok(());
        }
        let key = layout::extended(layout::prefix(index.space), &Value::Int(transaction.shard.into()));
        let before = transaction.get(&key)?;
        let sum = before
            .as_deref()
            .map_or(Ok(Self::default()), Self::decode)?
            .plus(self, 1);
        let after = [sum.passing.to_be_bytes(), sum.failing.to_be_bytes()].concat();
        transaction.put(key, before, Some(after))
    }
}

pub fn update(transaction: &Transaction, table: &Table, before: Option<&Object>, after: Option<&Object>) -> Result<()> {
    let unfinished = table.unfinished_indexes().map(|(_, index)| index);
    let unfinished = unfinished.filter(|index| index.definition.count.is_some());
    for index in table.counts.iter().chain(unfinished) {
        let difference = Tally::of(index, after)?.plus(Tally::of(index, before)?, -1);
        difference.add_to(index, transaction)?;
    }
    Ok(())
}

impl Runner<'_> {
    pub(super) fn with_count(&self, mut table: Table, definition: DefineIndex, scope: &Scope) -> Result<Table> {
        let index = Index::new(definition, Space::generate());
        let mut tally = Tally::default();
        if table.mirror.is_none() {
            let all_rows = AccessPath::new(&table, &KeyRanges::everything(), ScanHints::default());
            self.scan(&all_rows, |row, _| {
                tally = tally.plus(Tally::of(&index, Some(&row))?, 1);
                Ok(Next::Row)
            })?;
        }
        tally.add_to(&index, self.transaction(scope)?)?;
        table.put_index(index);
        Ok(table)
    }

    /// The index that counts exactly the rows of a plan.
    fn count_index<'p>(&self, plan: &'p Plan, scope: &Scope) -> Result<Option<&'p Index>> {
        let [Input::Scan { selection, ids: None }] = &plan.inputs[..] else {
            return Ok(None);
        };
        let table = &*selection.table;
        // The follower keeps no counts, and a live query needs to know which rows it rests on.
        if table.counts.is_empty() || table.mirror.is_some() || self.is_tracing() {
            return Ok(None);
        }
        let visibility = self.visibility(table, scope);
        let sees_all_rows = *selection.rule.residual == Expr::TRUE && selection.rule.pins.is_empty();
        if !sees_all_rows || !plan.select.split.is_empty() || plan.select.indexes.is_some() {
            return Ok(None);
        }
        for index in &table.counts {
            let Some(condition) = &index.definition.count else {
                continue;
            };
            let is_as_stored =
                !table.reads_computed(condition) && (*condition == Expr::TRUE || !visibility.hides_fields());
            let folded = unless_row_fails(fold(condition, scope, table))?;
            // As text, since `1` equals `1.0` but divides otherwise.
            if is_as_stored && folded.is_some_and(|folded| folded.to_string() == selection.filter.to_string()) {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// How many rows a plan reads, if an index knows.
    pub(super) fn indexed_count(&self, plan: &Plan, scope: &Scope) -> Result<Option<usize>> {
        let Some(index) = self.count_index(plan, scope)? else {
            return Ok(None);
        };
        let total = Tally::stored(self.rows, index)?;
        Ok((total.failing == 0).then_some(total.passing as usize))
    }

    /// The results of `SELECT count() … GROUP ALL`, if an index knows.
    pub(super) fn indexed_total(&self, plan: &Plan, grouping: &Grouping, scope: &Scope) -> Result<Option<Vec<Value>>> {
        if !grouping.only_counts() || plan.limit.start > 0 || plan.limit.count == 0 {
            return Ok(None);
        }
        let Some(count) = self.indexed_count(plan, scope)? else {
            return Ok(None);
        };
        let (_, result) = grouping.result_from(&plan.select, &Vec::new().into(), vec![count.into()], scope)?;
        Ok(Some(vec![result]))
    }

    pub(super) fn explain_count(&self, plan: &Plan, scope: &Scope) -> Result<Option<Value>> {
        let counts = plan.output == Output::Count || plan.grouping.as_deref().is_some_and(Grouping::only_counts);
        if !counts {
            return Ok(None);
        }
        Ok(self.count_index(plan, scope)?.map(|index| {
            let DefineIndex { name, table, .. } = index.definition.clone();
            let detail = object! { "table" => table, "index" => name };
            object! { "operation" => "Iterate Index Count", "detail" => detail }.into()
        }))
    }
}
