//! Binds a subquery in an expression. IN, ANY and ALL become EXISTS, so that the optimizer has one form to join.

use pg_query::protobuf::{SubLink, SubLinkType};

use super::ast::{self, Qualified};
use super::binder::Binder;
use super::call::Called;
use super::operator::Operand;
use super::relation::Relation;
use super::scope::Scope;
use super::typed::Typed;
use crate::error::Result;
use crate::sql::error::{self, fail, unsupported};
use crate::sql::plan::{Aggregate, Expr, Step, Steps, Tree};
use crate::sql::scalar::Datum;

/// Whether these steps give a row.
pub fn exists(mut steps: Steps) -> Expr {
    let is_needless = |step: &mut Step| match step {
        Step::Limit(limit) => limit.offset == Expr::NULL && matches!(limit.count, Expr::Constant(Datum::Int(1..))),
        _ => false,
    };
    if let Some(Step::Limit(limit)) = steps.pop_if(is_needless) {
        steps.extend(limit.input);
    }
    Expr::exists(steps)
}

impl Binder<'_> {
    pub(super) fn subquery(&mut self, link: &SubLink, scope: &Scope) -> Result<Typed> {
        self.refuse_policy_recursion()?;
        let mut relation = self.query(ast::query(&link.subselect)?, scope)?;
        match link.sub_link_type() {
            SubLinkType::ExistsSublink => Ok(Typed::bool(exists(relation.steps))),
            SubLinkType::ExprSublink => self.only_value(relation),
            SubLinkType::ArraySublink => self.array_of_rows(relation),
            kind @ (SubLinkType::AnySublink | SubLinkType::AllSublink) => {
                let name = match &link.oper_name[..] {
                    [] => Qualified::plain("="),
                    name => Qualified::of(name)?,
                };
                let left = self.operand(ast::required(&link.testexpr)?, scope)?;
                self.materialize(&mut relation)?;
                let mut values: Vec<Typed> = relation.outputs.into_iter().map(|output| output.value).collect();
                let right = match &left {
                    Operand::Row(_) => Operand::Row(values),
                    Operand::Value(_) if values.len() == 1 => Operand::Value(values.remove(0)),
                    Operand::Value(_) => fail!(error::SYNTAX_ERROR, "subquery must return only one column"),
                };
                let test = self.test(name, left, right)?;
                Ok(Typed::bool(match kind {
                    SubLinkType::AnySublink => self.holds_for_any(relation.steps, test)?,
                    _ => self.holds_for_any(relation.steps, test.negated())?.negated(),
                }))
            }
            _ => Err(unsupported("This kind of subquery")),
        }
    }

    /// The one column of its one row, or NULL.
    pub(super) fn only_value(&mut self, mut relation: Relation) -> Result<Typed> {
        if relation.outputs.len() != 1 {
            fail!(error::SYNTAX_ERROR, "subquery must return only one column");
        }
        if relation.steps.iter().all(|step| matches!(step, Step::Barrier(_))) {
            return self.known(relation.outputs.remove(0).value);
        }
        let column = self.materialize(&mut relation)?[0];
        Ok(relation.outputs[0].value.with(Expr::scalar(relation.steps, column)))
    }

    fn array_of_rows(&mut self, mut relation: Relation) -> Result<Typed> {
        let [column] = self.materialize(&mut relation)?[..] else {
            fail!(error::SYNTAX_ERROR, "subquery must return only one column");
        };
        let value = relation.outputs.remove(0).value;
        let Called::Aggregate(aggregated) = self.resolve_builtin("array_agg", vec![value])? else {
            return Err(error::unexpected_type());
        };
        let (mut call, result) = self.plain_aggregate(&aggregated, false)?;
        call.args = vec![column];
        call.order = relation.total_order();
        let output = call.output;
        let aggregate = Aggregate {
            input: relation.steps,
            keys: Vec::new(),
            carried: Vec::new(),
            calls: vec![call],
        };
        let array = Expr::scalar(vec![Step::Aggregate(aggregate.into())], output);
        Ok(result.with(Expr::Coalesce(vec![array, Expr::Constant(Datum::list(Vec::new()))])))
    }

    /// True if the test holds for some row, or else NULL if it is NULL for some row, or else false.
    fn holds_for_any(&mut self, steps: Steps, test: Expr) -> Result<Expr> {
        self.grow(3 * (steps.size() + test.size()))?;
        let some_row = |condition: Expr| Expr::exists([&steps[..], &[Step::Filter(condition)]].concat());
        let is_unknown = match &test {
            // Apart, neither half depends on both rows.
            Expr::Compare(compare) => Expr::Or(vec![
                Expr::And(vec![compare.left.clone().null_test(), Expr::exists(steps.clone())]),
                some_row(compare.right.clone().null_test()),
            ]),
            _ => some_row(test.clone().null_test()),
        };
        let branches = vec![(some_row(test), Expr::TRUE), (is_unknown, Expr::NULL)];
        Ok(Expr::Case(branches, Expr::FALSE.into()))
    }
}
