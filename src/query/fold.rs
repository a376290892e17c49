//! Evaluates, once, the parts of a condition that do not depend on the row.
//!
//! What is left compares fields with constants, which is what indexes can serve. A part that fails
//! is left as it was, so that it fails for just the rows that reach it.

use std::cell::Cell;

use super::columns::{ColumnTypes, check_paths, follow_links};
use super::correlate::{Argument, correlated};
use super::eval::{first_typed, is_ordered, may_need_conversion, orders_arrays};
use super::syntax::{DefineFunction, Expr, Operator, Part, RowPaths, Rule, Search, field_names};
use super::{Inputs, Kind, PROTECTED_PARAMS, Scope, Vars, is_change_param, operators};
use crate::error::{Result, unless_row_fails};
use crate::value::{Object, Text, Value};

/// The result is true for the same rows as `condition`, with its comparisons made in the columns' types.
pub fn fold(condition: &Expr, scope: &Scope, columns: &dyn ColumnTypes) -> Result<Expr> {
    if columns.is_mirror() {
        check_paths(scope.source, columns, &RowPaths::of(condition))?;
    }
    Folder {
        scope,
        columns,
        arguments: None,
        constants: &Cell::new(0),
    }
    .fold(condition)
}

struct Folder<'a> {
    scope: &'a Scope<'a>,
    columns: &'a dyn ColumnTypes,
    /// While a function is inlined: its arguments that depend on the row.
    arguments: Option<&'a [(Text, Expr)]>,
    /// The weight of the constants so far. Each is kept, and may become as many entries in an index.
    constants: &'a Cell<usize>,
}

impl Folder<'_> {
    fn inputs(&self, expr: &Expr) -> Inputs {
        Inputs::of(expr, &|name| self.scope.source.function(name, self.scope).ok())
    }

    fn varies(&self, param: &str) -> bool {
        self.argument(param).is_some() || (is_change_param(param) && self.scope.vars.get(param).is_none())
    }

    fn argument(&self, param: &str) -> Option<&Expr> {
        self.arguments?
            .iter()
            .find(|(name, _)| name == param)
            .map(|(_, argument)| argument)
    }

    /// A variable of the function that is being inlined.
    fn variable(&self, name: &str) -> Option<Argument<'_>> {
        match self.argument(name) {
            Some(field) => Some(Argument::Field(field)),
            None => self.scope.vars.get(name).map(Argument::Constant),
        }
    }

    fn is_constant(&self, expr: &Expr) -> bool {
        let inputs = self.inputs(expr);
        !inputs.row
            && !inputs.is_opaque
            && inputs.is_steady(self.scope.source)
            && !inputs.params.iter().any(|(name, _)| self.varies(name))
            && !inputs
                .params
                .iter()
                .any(|(name, _)| self.scope.vars.holds_closure(name))
    }

    fn fold(&self, expr: &Expr) -> Result<Expr> {
        self.scope.budget().descend(|| self.fold_here(expr))
    }

    fn fold_here(&self, expr: &Expr) -> Result<Expr> {
        let each = |exprs: &[Expr]| exprs.iter().map(|expr| self.fold(expr)).collect::<Result<Vec<_>>>();
        let folded = match expr {
            Expr::Value(_) => return Ok(expr.clone()),
            Expr::Param(name) if let Some(argument) = self.argument(name) => return Ok(argument.clone()),
            Expr::Access(start, rest) if let Some(path) = self.row_path(start, rest) => return Ok(path),
            Expr::And(terms) => return self.chain(terms, false).map(|terms| collapse(terms, Expr::And)),
            Expr::Or(terms) => return self.chain(terms, true).map(|terms| collapse(terms, Expr::Or)),
            Expr::If(branches, otherwise) => return self.branches(branches, otherwise.as_deref()),
            Expr::Block(statements) if matches!(statements[..], [ref only] if !matches!(only, Expr::Let(..))) => {
                return self.fold(&statements[0]);
            }
            Expr::Return(_) | Expr::Throw(_) => return Ok(expr.clone()),
            Expr::Binary(operator, pair) if !matches!(operator, Operator::IfNullish | Operator::IfFalsy) => self
                .comparison(
                    *operator,
                    self.operand(*operator, &pair[0])?,
                    self.operand(*operator, &pair[1])?,
                )?,
            Expr::Search(search) if let Search::Nearest(_) = &**search => return Err(Search::misplaced_nearest()),
            Expr::Search(search) if let Search::Matches(matches) = &**search => {
                let text = self.fold(&matches.text)?;
                Search::Matches(self.scope.folded_matches(matches, text, self.columns)?).into()
            }
            _ if self.is_constant(expr) => return self.evaluated(expr.clone()),
            Expr::Binary(operator, pair) => Expr::binary(self.fold(&pair[0])?, *operator, self.fold(&pair[1])?),
            Expr::Not(operand) => Expr::Not(Box::new(self.fold(operand)?)),
            Expr::Array(items) => Expr::Array(each(items)?),
            Expr::Call(function, args) => Expr::Call(function, each(args)?),
            Expr::Custom(name, args) => self.inline(name, each(args)?)?,
            Expr::Select(select) if self.arguments.is_some() => correlated(select, &|name| self.variable(name)),
            _ => expr.clone(),
        };
        match &folded {
            Expr::Binary(operator, pair) if let [Some(left), Some(right)] = pair.each_ref().map(Expr::constant) => {
                // As it was written, it still says which column `$auth.level` is.
                let needs_columns = may_need_conversion(*operator, left, right) && self.is_constant(expr);
                self.evaluated(if needs_columns { expr.clone() } else { folded })
            }
            _ => Ok(folded),
        }
    }

    /// A NONE that was worked out is put in braces, so that it does not pass for the keyword.
    fn operand(&self, operator: Operator, operand: &Expr) -> Result<Expr> {
        let folded = self.fold(operand)?;
        if operator.tests_equality() && folded.is_none_or_null() && !operand.is_none_or_null() {
            return Ok(Expr::Block(vec![folded]));
        }
        Ok(folded)
    }

    fn evaluated(&self, expr: Expr) -> Result<Expr> {
        // A RETURN ends the block around it, which a constant would not.
        let (result, budget) = (unless_row_fails(self.scope.eval_statement(&expr))?, self.scope.budget());
        self.constants
            .update(|weight| weight + result.as_ref().map_or(0, |(value, _)| value.weight()));
        budget
            .limits
            .check_size(self.constants.get() / 2)
            .map_err(|error| error.context("The condition's constants"))?;
        budget.admit(self.constants.get())?;
        Ok(match result {
            // As a constant, a closure would hide what it reads.
            Some((value, _)) if value.holds_closure() => expr,
            Some((value, false)) => Expr::Value(value),
            Some((value, true)) => Expr::Return(Box::new(Expr::Value(value))),
            None => expr,
        })
    }

    /// `$this.a`, or `$argument.a` where the argument is a field, as a path from the row.
    fn row_path(&self, start: &Expr, rest: &[Part]) -> Option<Expr> {
        let Expr::Param(name) = start else { return None };
        let names = field_names(rest)?;
        let prefix = match self.argument(name) {
            Some(argument) => argument.field_names()?,
            None if name == "this" && self.arguments.is_none() => Vec::new(),
            None => return None,
        };
        // The argument's type check is kept; `body` puts it first.
        Some(Expr::Path(prefix.into_iter().chain(names).map(Part::Field).collect()))
    }

    /// Folds terms up to the first constant that decides the chain, and drops those that decide nothing.
    fn chain(&self, terms: &[Expr], deciding: bool) -> Result<Vec<Expr>> {
        let mut kept = Vec::new();
        for (at, term) in terms.iter().enumerate() {
            match self.fold(term)? {
                // Under a `!`, it is not the same as false.
                Expr::Value(value) if value.is_undetermined() => kept.push(Expr::Value(value)),
                Expr::Value(value) if value.is_truthy() == deciding => {
                    kept.push(Expr::Value(value));
                    break;
                }
                Expr::Value(_) if at + 1 < terms.len() => {}
                folded => kept.push(folded),
            }
        }
        Ok(kept)
    }

    fn branches(&self, branches: &[(Expr, Expr)], otherwise: Option<&Expr>) -> Result<Expr> {
        let (mut kept, mut otherwise) = (Vec::new(), otherwise);
        for (condition, body) in branches {
            match self.fold(condition)? {
                Expr::Value(value) if value.is_truthy() => {
                    otherwise = Some(body);
                    break;
                }
                Expr::Value(_) => {}
                condition => kept.push((condition, self.fold(body)?)),
            }
        }
        let otherwise = otherwise.map_or(Ok(Expr::Value(Value::None)), |body| self.fold(body))?;
        Ok(if kept.is_empty() {
            otherwise
        } else {
            Expr::If(kept, Some(Box::new(otherwise)))
        })
    }

    /// Puts the field on the left, and converts the constant to its type.
    fn comparison(&self, operator: Operator, mut left: Expr, mut right: Expr) -> Result<Expr> {
        if let Expr::Value(left) = &mut left {
            operators::open_sets(operator, left, &mut Value::None);
        }
        if let Expr::Value(right) = &mut right {
            operators::open_sets(operator, &mut Value::None, right);
        }
        let Some(mirrored) = operator.mirrored() else {
            return Ok(Expr::binary(left, operator, right));
        };
        let (field, operator, other) = match (left.field_names(), right.field_names()) {
            (None, Some(_)) if left.constant().is_some() => (right, mirrored, left),
            _ => (left, operator, right),
        };
        let (Some(path), Expr::Value(constant)) = (field.field_names(), &other) else {
            return Ok(Expr::binary(field, operator, other));
        };
        let (linked, column) = follow_links(self.scope.source, self.columns, &path, |_, _| {});
        let columns = linked.as_deref().unwrap_or(self.columns);

        // A constant in this wrapping is no key range. Each row's value is compared with it in the mirror's way.
        let for_each_row = |constant: Value| Expr::Coerce((Kind::Any, Expr::Value(constant)).into());
        if !columns.is_mirror() && self.may_convert_beyond(column, operator, constant) {
            return Ok(Expr::binary(field, operator, for_each_row(constant.clone())));
        }
        // No row need be read, and no index asked, for a comparison that a missing constant decides.
        if matches!(field, Expr::Path(_)) {
            if operator.orders() && (constant.is_mirrored_null() || (constant.is_nullish() && columns.is_mirror())) {
                return Ok(Expr::Value(constant.undetermined()));
            }
            if operators::is_decided_by_unknown(operator, constant) {
                return Ok(Expr::Value(operator.is_negation().into()));
            }
        }
        // `min_level <= $auth.level` goes by the enum's order, which no index of a local table has.
        if !columns.is_mirror() && is_compared_by_type(operator, constant, columns.kind_at(column)) {
            return Ok(Expr::binary(field, operator, for_each_row(constant.clone())));
        }
        let plain = constant.without_origin();
        let conformed = columns.conform(column, operator, &plain)?.unwrap_or(plain);
        if holds_own_order(&conformed) || (columns.is_mirror() && orders_arrays(operator, &conformed)) {
            return Ok(Expr::binary(field, operator, for_each_row(conformed)));
        }
        Ok(Expr::binary(field, operator, Expr::Value(conformed)))
    }

    /// Whether a path may go through an undeclared link to a mirror, whose column would convert the constant.
    fn may_convert_beyond(&self, path: &[Text], operator: Operator, constant: &Value) -> bool {
        if path.len() < 2 || !self.scope.source.has_mirrors() {
            return false;
        }
        let plain = constant.without_origin();
        let converts = |mirror: &dyn ColumnTypes, rest: &[Text]| match mirror.conform(rest, operator, &plain) {
            _ if plain.is_nullish() => operator.orders(),
            Ok(Some(_)) if orders_arrays(operator, &plain) => true,
            Ok(Some(converted)) => !converted.is_identical(&plain) || holds_own_order(&converted),
            Ok(None) => false,
            Err(_) => true,
        };
        self.scope.source.mirrors().iter().any(|mirror| {
            let mut rests = (1..path.len()).map(|at| &path[at..]);
            rests.any(|rest| mirror.kind_at(&rest[..1]).is_some() && converts(&**mirror, rest))
        })
    }

    /// Replaces a call by the function's folded body, where that is exact.
    fn inline(&self, name: &Text, args: Vec<Expr>) -> Result<Expr> {
        let function = unless_row_fails(self.scope.source.function(name, self.scope))?;
        let inlined = match function {
            Some(function) if function.permission == Rule::Full && args.len() == function.params.len() => {
                self.body(&function, &args)?
            }
            _ => None,
        };
        Ok(inlined.unwrap_or_else(|| Expr::Custom(name.clone(), args)))
    }

    /// Whether a function that this one calls may read its arguments or variables, which inlining takes away.
    fn lends_variables(&self, function: &DefineFunction, lets: &[Expr], inputs: &Inputs) -> bool {
        let mut own: Vec<&Text> = function.params.iter().map(|(name, _)| name).collect();
        for statement in lets {
            if let Expr::Let(name, _) = statement {
                own.push(name);
            }
        }
        let mut callees = inputs
            .functions
            .iter()
            .filter_map(|name| self.scope.source.function(name, self.scope).ok());
        callees.any(|callee| {
            let read = Inputs::of(&callee.body, &|_| None);
            let is_argument = |name: &Text| callee.params.iter().any(|(param, _)| param == name);
            own.iter().any(|name| read.uses(name) && !is_argument(name))
        })
    }

    fn body(&self, function: &DefineFunction, args: &[Expr]) -> Result<Option<Expr>> {
        let Expr::Block(statements) = &function.body else {
            return Ok(None);
        };
        let Some((last, lets)) = statements.split_last() else {
            return Ok(None);
        };
        let inputs = self.inputs(&function.body);
        if inputs.row
            || inputs.is_opaque
            || inputs.functions.contains(&function.name)
            || self.lends_variables(function, lets, &inputs)
        {
            return Ok(None);
        }
        let (mut constants, mut varying) = (Object::default(), Vec::new());
        for ((param, kind), arg) in function.params.iter().zip(args) {
            match arg {
                Expr::Value(value) if let Ok(value) = kind.coerce(value.clone()) => {
                    constants.insert(param.clone(), value)
                }
                _ if arg.field_names().is_some() => {
                    varying.push((param.clone(), Expr::Coerce(Box::new((kind.clone(), arg.clone())))))
                }
                _ => return Ok(None),
            }
        }
        let called = self.scope.for_function();
        for statement in lets {
            let scope = Scope {
                vars: Vars::Map(&constants, &called.vars),
                ..called
            };
            let folder = Folder {
                scope: &scope,
                arguments: Some(&varying),
                ..*self
            };
            let Expr::Let(name, binding) = statement else {
                return Ok(None);
            };
            let constant = folder.argument(name).is_none() && folder.is_constant(&binding.1);
            let Some(value) = constant
                .then(|| unless_row_fails(scope.binding(name, binding)))
                .transpose()?
                .flatten()
            else {
                return Ok(None);
            };
            constants.insert(name.clone(), value);
        }
        let scope = Scope {
            vars: Vars::Map(&constants, &called.vars),
            ..called
        };
        let last = if let Expr::Return(value) = last { value } else { last };
        let body = Folder {
            scope: &scope,
            arguments: Some(&varying),
            ..*self
        }
        .fold(last)?;
        // Whatever is left runs in the caller's scope, so it may name nothing of the function's.
        let left = Inputs::of(&body, &|_| None);
        let is_callers = |name: &str| PROTECTED_PARAMS.contains(&name) || (name == "parent" && !inputs.uses("parent"));
        if has_return(&body) || !left.params.iter().all(|(name, _)| is_callers(name)) {
            return Ok(None);
        }
        let body = match &function.returns {
            Some(Kind::Bool) if is_boolean(&body) => body,
            Some(kind) => Expr::Coerce(Box::new((kind.clone(), body))),
            None => body,
        };
        // A call fails on an argument of the wrong type even where the body would not look at it.
        let checks = Expr::Array(varying.into_iter().map(|(_, check)| check).collect());
        Ok(Some(if checks == Expr::Array(Vec::new()) {
            body
        } else {
            Expr::And(vec![checks, body])
        }))
    }
}

fn collapse(mut terms: Vec<Expr>, chain: fn(Vec<Expr>) -> Expr) -> Expr {
    if terms.len() == 1 {
        terms.remove(0)
    } else {
        chain(terms)
    }
}

fn is_boolean(expr: &Expr) -> bool {
    match expr {
        Expr::Value(Value::Bool(_)) | Expr::Not(_) => true,
        Expr::Binary(operator, _) => operator.mirrored().is_some(),
        // The checks of an inlined call's arguments are an array that is never empty, so never the result.
        Expr::And(terms) if let [Expr::Array(checks), body] = &terms[..] => !checks.is_empty() && is_boolean(body),
        Expr::And(terms) | Expr::Or(terms) => terms.iter().all(is_boolean),
        _ => false,
    }
}

/// Whether a RETURN could leave this expression. Errs towards yes.
fn has_return(expr: &Expr) -> bool {
    expr.contains(|part| matches!(part, Expr::Return(_)))
}

fn holds_own_order(value: &Value) -> bool {
    value.any_part(&mut Value::has_own_order)
}

/// Whether a constant from a mirror gives another result on a local field of this kind than its plain value would.
fn is_compared_by_type(operator: Operator, constant: &Value, kind: Option<&Kind>) -> bool {
    let is_ordered = is_ordered(operator, constant);
    let is_label = first_typed(constant)
        .and_then(Value::as_typed)
        .is_some_and(|typed| typed.column_type.is_equal_as_text());
    let reads_text = |part: &Value| matches!(part, Value::Mirrored(_)) && part.as_text().is_none();
    (constant.has_type() && (is_ordered || !is_label))
        || (is_ordered && (holds_own_order(constant) || constant.any_part(&mut Value::is_column_array)))
        || (kind == Some(&Kind::String) && constant.any_part(&mut |part| reads_text(part)))
}
