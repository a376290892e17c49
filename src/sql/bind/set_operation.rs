//! UNION, INTERSECT, EXCEPT and VALUES.

use pg_query::protobuf::{Node, SelectStmt, SetOperation};

use super::ast;
use super::binder::Binder;
use super::call::Called;
use super::relation::{Output, Relation, key_of_bytes, key_of_ordinal};
use super::scope::Scope;
use super::typed::Typed;
use crate::error::Result;
use crate::sql::error::{self, fail, unsupported};
use crate::sql::plan::{Column, Expr, Function, SortKey, Step};
use crate::sql::scalar::Type;

impl Binder<'_> {
    pub(super) fn set_operation(&mut self, select: &SelectStmt, outer: &Scope) -> Result<Relation> {
        let (Some(left), Some(right)) = (&select.larg, &select.rarg) else {
            return Err(unsupported("This set operation"));
        };
        let mut left = self.query(left, outer)?;
        let mut right = self.query(right, outer)?;
        self.keep_private_outputs(&mut left)?;
        self.keep_private_outputs(&mut right)?;
        match select.op() {
            SetOperation::SetopUnion => self.union(left, right, select.all),
            operation => self.intersect_or_except(left, right, operation, select.all),
        }
    }

    pub(super) fn union(&mut self, left: Relation, right: Relation, keeps_duplicates: bool) -> Result<Relation> {
        let mut union = self.union_all(vec![left, right])?;
        if !keeps_duplicates {
            let keys = self.keys_of(&union.outputs)?;
            union.aggregate(keys, Vec::new(), Vec::new());
        }
        Ok(union)
    }

    fn keys_of(&self, outputs: &[Output]) -> Result<Vec<SortKey>> {
        let key = |output: &Output| {
            let column = output.value.expr.as_column().ok_or_else(error::unexpected_type)?;
            Ok(SortKey::ascending(column, self.comparator(&output.value)?))
        };
        outputs.iter().map(key).collect()
    }

    /// The rows of each in turn, in new columns that have the first one's names. There must be one.
    pub(super) fn union_all(&mut self, mut branches: Vec<Relation>) -> Result<Relation> {
        let width = branches[0].outputs.len();
        if branches.iter().any(|branch| branch.outputs.len() != width) {
            fail!(
                error::SYNTAX_ERROR,
                "each query of a set operation must have the same number of columns"
            );
        }
        let mut outputs = Vec::new();
        for place in 0..width {
            let values = branches.iter_mut().map(|branch| branch.outputs[place].value.take());
            let (values, common) = self.unify(values.collect(), "UNION")?;
            let column = self.new_column();
            for (branch, value) in branches.iter_mut().zip(values) {
                branch.steps.push(Step::Compute(column, value.expr));
            }
            let name = branches[0].outputs[place].name.clone();
            let value = common.with(Expr::Column(column));
            outputs.push(Output { name, value });
        }

        let number = self.new_column();
        let position = self.new_column();
        let identity = self.new_column();
        let has_order = branches.iter().any(|branch| !branch.order.is_empty());
        for (place, branch) in branches.iter_mut().enumerate() {
            branch.steps.extend([
                Step::Compute(number, Expr::Constant((place as i64).into())),
                Step::Compute(position, Expr::key(&branch.order)),
                Step::Compute(identity, Expr::key(&branch.identity)),
            ]);
        }
        let order = [key_of_ordinal(number), key_of_bytes(position)];
        Ok(Relation {
            kept_outputs: Vec::new(),
            steps: vec![Step::Union(branches.into_iter().map(|branch| branch.steps).collect())],
            outputs,
            order: if has_order { order.into() } else { Vec::new() },
            identity: vec![key_of_ordinal(number), key_of_bytes(identity)],
            unique: None,
        })
    }

    /// Counts how often each side has each row.
    fn intersect_or_except(
        &mut self,
        mut left: Relation,
        mut right: Relation,
        operation: SetOperation,
        keeps_duplicates: bool,
    ) -> Result<Relation> {
        let mark = |expr| Output {
            name: "side".into(),
            value: Typed::bool(expr),
        };
        left.outputs.extend([mark(Expr::TRUE), mark(Expr::NULL)]);
        right.outputs.extend([mark(Expr::NULL), mark(Expr::TRUE)]);
        let mut both = self.union_all(vec![left, right])?;
        let marks = both.outputs.split_off(both.outputs.len() - 2);
        let mut calls = Vec::new();
        let mut counts = Vec::new();
        for Output { value, .. } in marks {
            let Called::Aggregate(count) = self.resolve_builtin("count", vec![value.clone()])? else {
                return Err(error::unexpected_type());
            };
            let (mut call, result) = self.plain_aggregate(&count, false)?;
            call.args.extend(value.expr.as_column());
            calls.push(call);
            counts.push(result);
        }
        let keys = self.keys_of(&both.outputs)?;
        both.aggregate(keys, Vec::new(), calls);

        let number = |number: i64| Typed::constant(number, Type::Int8);
        let in_right = counts.remove(1);
        let in_left = counts.remove(0);
        let copies = match (operation, keeps_duplicates) {
            (SetOperation::SetopIntersect, _) => self.apply(Function::Least, vec![in_left, in_right], Type::Int8)?,
            (_, true) => self.binary("-", in_left, in_right)?,
            (_, false) => {
                let once = self.apply(Function::Least, vec![in_left, number(1)], Type::Int8)?;
                self.binary("-", once, in_right)?
            }
        };
        if !keeps_duplicates {
            both.steps.push(Step::Filter(self.binary(">", copies, number(0))?.expr));
            return Ok(both);
        }
        let Called::Rows(call, columns, _) = self.resolve_builtin("generate_series", vec![number(1), copies])? else {
            return Err(error::unexpected_type());
        };
        let (copies, _) = self.rows_of(vec![(call, columns)]);
        both.pair_with(&copies);
        both.steps.extend(copies.steps);
        Ok(both)
    }

    pub(super) fn values(&mut self, lists: &[Node], outer: &Scope) -> Result<Relation> {
        let scope = outer.inner(&[], "VALUES");
        let mut columns: Vec<Vec<Typed>> = Vec::new();
        for list in lists {
            let row = self.row_fields(ast::list(list), &scope)?;
            if columns.is_empty() {
                columns.resize(row.len(), Vec::new());
            }
            if row.len() != columns.len() {
                fail!(error::SYNTAX_ERROR, "VALUES lists must all be the same length");
            }
            columns
                .iter_mut()
                .zip(row)
                .for_each(|(column, value)| column.push(value));
        }
        let mut rows = vec![Vec::new(); lists.len()];
        let mut derivations = Vec::new();
        for (place, column) in columns.into_iter().enumerate() {
            let (values, common) = self.unify(column, "VALUES")?;
            derivations.push(common.derivation);
            for (row, value) in rows.iter_mut().zip(values) {
                row.push((format!("column{}", place + 1).into(), value));
            }
        }
        let records: Vec<Typed> = rows.into_iter().map(|row| Typed::record("record", row)).collect();
        let record_type = records[0].data_type.clone();
        let records = self.array_of(records, &record_type)?;
        let mut relation = self.unnest_records(records)?;
        for (output, derivation) in relation.outputs.iter_mut().zip(derivations) {
            output.value.derivation = derivation;
        }
        Ok(relation)
    }

    /// Has the steps fill these columns with the relation's outputs.
    pub(super) fn fill(&mut self, relation: &mut Relation, columns: &[Column], types: &[Output]) -> Result<()> {
        for ((output, column), wanted) in relation.outputs.iter_mut().zip(columns).zip(types) {
            let value = self.implicitly(output.value.take(), &wanted.value.data_type)?;
            relation.steps.push(Step::Compute(*column, value.expr));
        }
        Ok(())
    }
}
