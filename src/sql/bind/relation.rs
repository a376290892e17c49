//! A query or an item of FROM, once it is bound.

use super::binder::Binder;
use super::typed::Typed;
use crate::error::Result;
use crate::sql::plan::{
    Aggregate, AggregateCall, Column, Columns, Comparator, Expr, Limit, SortKey, Step, Steps, Window, WindowCall,
};
use crate::sql::scalar::Type;
use crate::value::Text;

#[derive(Clone, Default)]
pub struct Relation {
    pub steps: Steps,
    /// They are expressions over the steps' columns, so that they are worked out last, and only if they are needed.
    pub outputs: Vec<Output>,
    /// What ORDER BY has asked for, here or in a subquery that it reads.
    pub order: Vec<SortKey>,
    /// No two rows are equal in these, and a row keeps them for as long as it is the same row.
    pub identity: Vec<SortKey>,
    /// Other columns in which no two rows are equal. If the list is empty, there is at most one row.
    pub unique: Option<Vec<Column>>,
    /// The places of the outputs that PostgreSQL works out even if nothing reads them.
    pub kept_outputs: Vec<usize>,
}

#[derive(Clone)]
pub struct Output {
    pub name: Text,
    pub value: Typed,
}

impl Relation {
    /// One row, with no columns yet.
    pub fn unit() -> Self {
        Self {
            unique: Some(Vec::new()),
            ..Self::default()
        }
    }

    pub fn is_single(&self) -> bool {
        self.unique.as_ref().is_some_and(Vec::is_empty)
    }

    /// An order in which no two rows are equal.
    pub fn total_order(&self) -> Vec<SortKey> {
        self.order.iter().chain(&self.identity).cloned().collect()
    }

    /// Keeps `count` rows after the first `offset`. NULL is no limit.
    pub fn limit(&mut self, offset: Expr, count: Expr) {
        let limit = Step::Limit(Box::new(Limit {
            order: self.total_order(),
            input: std::mem::take(&mut self.steps),
            offset,
            count,
            carried: Vec::new(),
            bound: None,
        }));
        if limit.is_single() {
            self.unique = Some(Vec::new());
        }
        self.steps.push(limit);
    }

    pub fn compute_inputs(&mut self, inputs: Vec<(Column, Expr)>) {
        let needed = inputs
            .into_iter()
            .filter(|(column, expr)| expr.as_column() != Some(*column));
        self.steps
            .extend(needed.map(|(column, expr)| Step::Compute(column, expr)));
    }

    pub fn window(&mut self, partition: Vec<SortKey>, order: Vec<SortKey>, calls: Vec<WindowCall>) {
        let window = Window {
            ties: self.total_order(),
            input: std::mem::take(&mut self.steps),
            partition: partition.into_iter().map(SortKey::for_equality).collect(),
            order,
            calls,
            is_first_only: false,
            carried: Vec::new(),
        };
        // PostgreSQL sorts the rows for a window, and they stay so.
        if !window.order.is_empty() {
            self.order = [&window.partition[..], &window.order].concat();
        }
        self.steps.push(Step::Window(window.into()));
    }

    /// One row for each value of the keys.
    pub fn aggregate(&mut self, keys: Vec<SortKey>, carried: Vec<Column>, calls: Vec<AggregateCall>) {
        let keys: Vec<SortKey> = keys.into_iter().map(SortKey::for_equality).collect();
        self.order.clear();
        self.identity.clone_from(&keys);
        self.unique = Some(keys.iter().map(|key| key.column).collect());
        let aggregate = Aggregate {
            input: std::mem::take(&mut self.steps),
            keys,
            carried,
            calls,
        };
        self.steps.push(Step::Aggregate(aggregate.into()));
    }

    /// Notes that each of its rows is now paired with any number of the other's.
    pub fn pair_with(&mut self, other: &Self) {
        if !other.order.is_empty() {
            self.order = [&self.total_order()[..], &other.order].concat();
        }
        self.identity.extend_from_slice(&other.identity);
        self.unique = other.unique.clone().filter(|_| self.is_single());
    }

    pub fn keep_all_outputs(&mut self) {
        self.kept_outputs = (0..self.outputs.len()).collect();
    }

    pub fn keep_first_row(&mut self) {
        if !self.is_single() {
            self.limit(Expr::NULL, Expr::Constant(1_i64.into()));
        }
    }
}

pub fn key_of_bytes(column: Column) -> SortKey {
    SortKey::ascending(column, Comparator::of(Type::Bytea))
}

pub fn key_of_ordinal(column: Column) -> SortKey {
    SortKey::ascending(column, Comparator::of(Type::Int8))
}

impl Binder<'_> {
    /// A column that the steps fill with this value.
    pub fn compute(&mut self, steps: &mut Steps, expr: Expr) -> Column {
        if let Some(column) = expr.as_column()
            && steps.iter().any(|step| step.outputs().contains(&column))
        {
            return column;
        }
        self.add_column(steps, expr)
    }

    fn add_column(&mut self, steps: &mut Steps, expr: Expr) -> Column {
        let column = self.new_column();
        if self.may_fail(&expr) {
            self.fallible.insert(column);
        }
        steps.push(Step::Compute(column, expr));
        column
    }

    /// Makes each output a column of a known type, and gives those. No two share one, since ROLLUP tells them apart.
    pub fn materialize(&mut self, relation: &mut Relation) -> Result<Vec<Column>> {
        let mut unused: Columns = relation.steps.iter().flat_map(Step::outputs).collect();
        let mut columns = Vec::new();
        for output in &mut relation.outputs {
            let value = self.known(output.value.take())?;
            let column = match value.expr.as_column() {
                Some(column) if unused.remove(&column) => column,
                _ => self.add_column(&mut relation.steps, value.expr),
            };
            output.value = Typed::column(column, value.data_type).collated(value.derivation.of_column());
            columns.push(column);
        }
        Ok(columns)
    }
}
