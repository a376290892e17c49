//! Operators, and the constructs that stand for them: IN, ANY, BETWEEN, NULLIF and comparisons of rows.

use pg_query::NodeEnum;
use pg_query::protobuf::{AExpr, AExprKind, Node};

use super::ast::{self, Qualified};
use super::binder::Binder;
use super::coerce::common_type;
use super::overload::{self, Argument, Match, Mismatch};
use super::scope::Scope;
use super::typed::{Derivation, Typed};
use crate::error::Result;
use crate::sql::builtins::{self, Body, Builtin, Comparison, Pattern, Returns};
use crate::sql::error::{self, fail, unsupported};
use crate::sql::plan::{Expr, Function, Quantified};
use crate::sql::scalar::Type;

/// One side of an operator. A row is compared field by field, so its fields keep their own types until then.
#[derive(Clone)]
pub enum Operand {
    Value(Typed),
    Row(Vec<Typed>),
}

/// An operator, with the types that it takes and gives in one use.
struct Resolved {
    builtin: &'static Builtin,
    types: Vec<Type>,
    result: Type,
}

fn takes_citext(builtin: &Builtin) -> bool {
    let mut parameters = builtin.signature.parameters.iter();
    parameters.any(|parameter| parameter.pattern == Pattern::Exact(Type::Citext))
}

/// The type in which to compare values of two types that PostgreSQL has a comparison for.
fn compared_as(left: &Type, right: &Type) -> Result<Type> {
    match common_type([left, right].into_iter()) {
        _ if left.is_string() && left != right => Ok(Type::Text),
        Some(common) => Ok(common),
        None => fail!(error::DATATYPE_MISMATCH, "cannot compare {left} with {right}"),
    }
}

/// The type that an argument is converted to.
pub fn argument_type(found: &Match, argument: usize, actual: &Type) -> Result<Type> {
    match (found.bindings.resolve(found.pattern(argument)), found.pattern(argument)) {
        (Some(resolved), _) => Ok(resolved),
        (None, _) if *actual != Type::Unknown => Ok(actual.clone()),
        (None, Pattern::Any) => Ok(Type::Text),
        (None, _) => fail!(
            error::DATATYPE_MISMATCH,
            "could not determine polymorphic type because input has type unknown. Add a cast"
        ),
    }
}

pub fn result_type(found: &Match, pattern: &Pattern) -> Result<Type> {
    let name = &found.signature.name;
    let resolved = found.bindings.resolve(pattern);
    resolved.ok_or_else(|| unsupported(format_args!("This call of {name}, whose result has no known type,")))
}

impl Binder<'_> {
    pub(super) fn builtins_named(&self, name: Qualified) -> Result<Vec<&'static Builtin>> {
        let all = builtins::named(name.name);
        let sees_citext = all.iter().any(takes_citext) && self.sees_citext(name)?;
        let is_seen = |builtin: &&Builtin| {
            if takes_citext(builtin) {
                sees_citext
            } else {
                name.may_be_built_in()
            }
        };
        Ok(all.iter().filter(is_seen).collect())
    }

    fn resolve_operator(&self, name: Qualified, types: &[&Type]) -> Result<Resolved> {
        let candidates = self.builtins_named(name)?;
        let signatures: Vec<_> = candidates.iter().map(|builtin| &builtin.signature).collect();
        let args: Vec<_> = types
            .iter()
            .map(|data_type| Argument { name: None, data_type })
            .collect();
        let written = match types {
            [left, right] => format!("{left} {} {right}", name.name),
            _ => format!("{} {}", name.name, types[0]),
        };
        let found = match overload::resolve(&signatures, &args, true) {
            Ok(found) => found,
            Err(Mismatch::Several) => fail!(
                error::AMBIGUOUS_FUNCTION,
                "operator is not unique: {written}. Add a cast"
            ),
            Err(Mismatch::None) if types.iter().any(|own| matches!(own, Type::Other(_))) => {
                return Err(unsupported(format_args!("The operator {written}")));
            }
            Err(Mismatch::None) => fail!(
                error::UNDEFINED_FUNCTION,
                "operator does not exist, or is not supported by lqrouter: {written}. You might need to add a cast"
            ),
        };
        let Returns::Value(result) = &found.signature.returns else {
            return Err(unsupported(format_args!("The operator {written}")));
        };
        let types = (0..types.len()).map(|at| argument_type(&found, at, types[at]));
        Ok(Resolved {
            builtin: candidates[found.place].for_version(self.schema.version),
            types: types.collect::<Result<_>>()?,
            result: result_type(&found, result)?,
        })
    }

    fn operate(&mut self, name: Qualified, operands: Vec<Typed>) -> Result<Typed> {
        let types: Vec<&Type> = operands.iter().map(|operand| &operand.data_type).collect();
        let resolved = self.resolve_operator(name, &types)?;
        let mut args = Vec::new();
        for (operand, wanted) in operands.into_iter().zip(&resolved.types) {
            args.push(self.implicitly(operand, wanted)?);
        }
        let Body::Compare(comparison) = resolved.builtin.body else {
            return self.apply(Function::Builtin(resolved.builtin), args, resolved.result);
        };
        let common = compared_as(&resolved.types[0], &resolved.types[1])?;
        let derivation = Derivation::of_all(&args)?;
        let right = self.implicitly(args.remove(1), &common)?;
        let left = self.implicitly(args.remove(0), &common)?.collated(derivation);
        let mut comparator = self.comparator(&left)?;
        if matches!(comparison, Comparison::Equal | Comparison::NotEqual) {
            comparator = comparator.for_equality();
        }
        Ok(Typed::bool(Expr::compare(
            left.expr, comparison, right.expr, comparator,
        )))
    }

    pub(super) fn binary(&mut self, symbol: &str, left: Typed, right: Typed) -> Result<Typed> {
        self.operate(Qualified::plain(symbol), vec![left, right])
    }

    pub(super) fn operand(&mut self, node: &Node, scope: &Scope) -> Result<Operand> {
        match &node.node {
            Some(NodeEnum::RowExpr(row)) => Ok(Operand::Row(self.row_fields(&row.args, scope)?)),
            _ => Ok(Operand::Value(self.expr(node, scope)?)),
        }
    }

    fn copy_operand(&mut self, operand: &Operand) -> Result<Operand> {
        Ok(match operand {
            Operand::Value(value) => Operand::Value(self.copy(value)?),
            Operand::Row(fields) => Operand::Row(fields.iter().map(|field| self.copy(field)).collect::<Result<_>>()?),
        })
    }

    fn one_value(&mut self, operand: Operand) -> Result<Typed> {
        match operand {
            Operand::Value(value) => Ok(value),
            Operand::Row(fields) => self.anonymous_record(fields),
        }
    }

    /// `left name right`, as a condition.
    pub(super) fn test(&mut self, name: Qualified, left: Operand, right: Operand) -> Result<Expr> {
        let result = self.between_operands(name, left, right)?;
        self.require(result, &Type::Bool, name.name)
    }

    fn between_operands(&mut self, name: Qualified, left: Operand, right: Operand) -> Result<Typed> {
        match (left, right) {
            (Operand::Row(left), Operand::Row(right)) => self.compare_rows(name, left, right).map(Typed::bool),
            (left, right) => {
                let operands = vec![self.one_value(left)?, self.one_value(right)?];
                self.operate(name, operands)
            }
        }
    }

    fn compare_rows(&mut self, name: Qualified, left: Vec<Typed>, right: Vec<Typed>) -> Result<Expr> {
        if left.len() != right.len() || left.is_empty() {
            fail!(error::SYNTAX_ERROR, "unequal number of entries in row expressions");
        }
        let mut pairs: Vec<_> = left.into_iter().zip(right).collect();
        let mut compare = |symbol: &str, (left, right): &(Typed, Typed)| {
            let operands = vec![self.copy(left)?, self.copy(right)?];
            Ok(self.operate(Qualified { name: symbol, ..name }, operands)?.expr)
        };
        match name.name {
            "=" => Ok(Expr::all(
                pairs.iter().map(|pair| compare("=", pair)).collect::<Result<_>>()?,
            )),
            "<>" => Ok(Expr::any(
                pairs.iter().map(|pair| compare("<>", pair)).collect::<Result<_>>()?,
            )),
            "<" | "<=" | ">" | ">=" => {
                // The first field that differs decides.
                let last = pairs.remove(pairs.len() - 1);
                let mut result = compare(name.name, &last)?;
                for pair in pairs.iter().rev() {
                    let if_equal = Expr::And(vec![compare("=", pair)?, result]);
                    result = Expr::Or(vec![compare(&name.name[..1], pair)?, if_equal]);
                }
                Ok(result)
            }
            other => Err(unsupported(format_args!("The operator {other} between rows"))),
        }
    }

    pub(super) fn operation(&mut self, operation: &AExpr, scope: &Scope) -> Result<Typed> {
        let name = Qualified::of(&operation.name)?;
        let right = ast::required(&operation.rexpr)?;
        let Some(left) = &operation.lexpr else {
            let operand = self.expr(right, scope)?;
            return self.operate(name, vec![operand]);
        };
        let left = self.operand(left, scope)?;
        let condition = match operation.kind() {
            AExprKind::AexprOpAny | AExprKind::AexprOpAll => {
                let left = self.one_value(left)?;
                let array = self.expr(right, scope)?;
                self.against_array(name, left, array, operation.kind() == AExprKind::AexprOpAll)?
            }
            AExprKind::AexprDistinct | AExprKind::AexprNotDistinct => {
                let right = self.operand(right, scope)?;
                let are_same = self.are_not_distinct(left, right)?;
                match operation.kind() {
                    AExprKind::AexprDistinct => are_same.negated(),
                    _ => are_same,
                }
            }
            AExprKind::AexprNullif => {
                let left = self.one_value(left)?;
                let right = self.expr(right, scope)?;
                return self.null_if(left, right);
            }
            AExprKind::AexprIn => self.in_list(name, left, ast::list(right), scope)?,
            AExprKind::AexprBetween => self.between(&left, right, false, scope)?,
            AExprKind::AexprNotBetween => self.between(&left, right, false, scope)?.negated(),
            AExprKind::AexprBetweenSym => self.between(&left, right, true, scope)?,
            AExprKind::AexprNotBetweenSym => self.between(&left, right, true, scope)?.negated(),
            _ => {
                let right = self.operand(right, scope)?;
                return self.between_operands(name, left, right);
            }
        };
        Ok(Typed::bool(condition))
    }

    fn between(&mut self, value: &Operand, ends: &Node, is_symmetric: bool, scope: &Scope) -> Result<Expr> {
        let [low, high] = ast::list(ends) else {
            return Err(unsupported("This BETWEEN"));
        };
        let low = self.operand(low, scope)?;
        let high = self.operand(high, scope)?;
        let mut compare = |symbol: &str, end: &Operand| {
            let value = self.copy_operand(value)?;
            let end = self.copy_operand(end)?;
            self.test(Qualified::plain(symbol), value, end)
        };
        let mut ways = vec![Expr::And(vec![compare(">=", &low)?, compare("<=", &high)?])];
        if is_symmetric {
            ways.push(Expr::And(vec![compare(">=", &high)?, compare("<=", &low)?]));
        }
        Ok(Expr::any(ways))
    }

    fn are_not_distinct(&mut self, left: Operand, right: Operand) -> Result<Expr> {
        let pairs: Vec<(Typed, Typed)> = match (left, right) {
            (Operand::Row(left), Operand::Row(right)) if left.len() == right.len() => {
                left.into_iter().zip(right).collect()
            }
            (left, right) => vec![(self.one_value(left)?, self.one_value(right)?)],
        };
        let mut terms = Vec::new();
        for (left, right) in pairs {
            let both_null = Expr::And(vec![
                self.copy(&left)?.expr.null_test(),
                self.copy(&right)?.expr.null_test(),
            ]);
            if left.expr == Expr::NULL || right.expr == Expr::NULL {
                terms.push(both_null);
                continue;
            }
            let equal = self.binary("=", left, right)?.expr;
            terms.push(Expr::Or(vec![equal.truth_test(), both_null]));
        }
        Ok(Expr::all(terms))
    }

    fn null_if(&mut self, left: Typed, right: Typed) -> Result<Typed> {
        let resolved = self.resolve_operator(Qualified::plain("="), &[&left.data_type, &right.data_type])?;
        let left = self.implicitly(left, &resolved.types[0])?;
        let compared = self.copy(&left)?;
        let are_equal = self.binary("=", compared, right)?.expr;
        let result = Expr::Case(vec![(are_equal, Expr::NULL)], left.expr.into());
        Ok(Typed { expr: result, ..left })
    }

    /// `name` is `=` for IN, and `<>` for NOT IN.
    fn in_list(&mut self, name: Qualified, left: Operand, items: &[Node], scope: &Scope) -> Result<Expr> {
        let is_all = name.name == "<>";
        let items: Vec<Operand> = items
            .iter()
            .map(|item| self.operand(item, scope))
            .collect::<Result<_>>()?;
        let as_value = |operand: &Operand| match operand {
            Operand::Value(value) => Some(value.clone()),
            Operand::Row(_) => None,
        };
        let values: Option<Vec<Typed>> = [&left].into_iter().chain(&items).map(as_value).collect();
        if let Some(mut values) = values.filter(|values| values.len() > 2)
            && let Some(common) = common_type(values.iter().map(|value| &value.data_type))
            && !matches!(common, Type::Array(_) | Type::Record(_))
        {
            let left = values.remove(0);
            let elements = values.into_iter().map(|value| self.implicitly(value, &common));
            let elements = elements.collect::<Result<_>>()?;
            let array = self.array_of(elements, &common)?;
            return self.against_array(name, left, array, is_all);
        }
        let mut tests = Vec::new();
        for item in items {
            let left = self.copy_operand(&left)?;
            tests.push(self.test(name, left, item)?);
        }
        Ok(if is_all { Expr::all(tests) } else { Expr::any(tests) })
    }

    /// `left name ANY (array)`, or ALL.
    fn against_array(&mut self, name: Qualified, left: Typed, array: Typed, is_all: bool) -> Result<Expr> {
        let element_type = match &array.data_type {
            Type::Array(element) => element,
            Type::Unknown => &Type::Unknown,
            _ => fail!(
                error::WRONG_OBJECT_TYPE,
                "op ANY/ALL (array) requires array on right side"
            ),
        };
        let resolved = self.resolve_operator(name, &[&left.data_type, element_type])?;
        let left = self.implicitly(left, &resolved.types[0])?;
        let array = self.implicitly(array, &resolved.types[1].array())?;
        let is_membership = match resolved.builtin.body {
            Body::Compare(Comparison::Equal) => !is_all,
            Body::Compare(Comparison::NotEqual) => is_all,
            _ => false,
        };
        if is_membership {
            let common = compared_as(&resolved.types[0], &resolved.types[1])?;
            let derivation = left.derivation.merged(array.derivation)?;
            let left = self.implicitly(left, &common)?.collated(derivation);
            let array = self.implicitly(array, &common.array())?;
            let comparator = self.comparator(&left)?.for_equality();
            let is_in = Expr::is_in(left.expr, array.expr, comparator);
            return Ok(if is_all { is_in.negated() } else { is_in });
        }
        let element = self.new_column();
        let right = Typed::column(element, resolved.types[1].clone()).collated(array.derivation);
        Ok(Expr::Quantified(Box::new(Quantified {
            is_all,
            array: array.expr,
            element,
            test: self.test(name, Operand::Value(left), Operand::Value(right))?,
        })))
    }
}
