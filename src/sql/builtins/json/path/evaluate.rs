//! Evaluates the expressions and predicates of a `jsonpath`. An expression gives a sequence of items, one at a time.

use super::{NUMBER_NOT_FOUND, SINGLETON_REQUIRED};
use crate::error::{Error, Result};
use crate::sql::builtins::{Call, Comparison, patterns};
use crate::sql::error::{UNDEFINED_OBJECT, error, unexpected_type, unsupported};
use crate::sql::scalar::json::path::{Expr, Operator};
use crate::sql::scalar::{Datum, Json, Type, numeric};
use crate::value::postgres::Numeric;

/// Why a sequence ends early.
pub enum Stop {
    /// One item was all that was wanted.
    Found,
    /// The path does not fit the document. That makes a predicate unknown, and a silent call hides it.
    Mismatch(Error),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub fn mismatch<T>(sqlstate: &str, message: &str) -> Result<T, Stop> {
    Err(Stop::Mismatch(error(sqlstate, message)))
}

pub type Sink<'a> = &'a mut dyn FnMut(&Json) -> Result<(), Stop>;

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub call: &'a Call<'a>,
    pub root: &'a Json,
    pub variables: Option<&'a Json>,
    pub is_strict: bool,
    /// A step that finds nothing is an error. That holds in strict mode, except after `.**`.
    pub needs_structure: bool,
    /// `@`
    pub current: &'a Json,
    /// `last`
    pub last_index: i64,
}

impl<'a> Scope<'a> {
    pub fn new(call: &'a Call, root: &'a Json, variables: Option<&'a Json>, is_strict: bool) -> Self {
        Self {
            call,
            root,
            variables,
            is_strict,
            needs_structure: is_strict,
            current: root,
            last_index: 0,
        }
    }

    fn evaluate(self, expr: &Expr, sink: Sink) -> Result<(), Stop> {
        self.call.budget.descend(|| match expr {
            Expr::Root => sink(self.root),
            Expr::Current => sink(self.current),
            Expr::Last => sink(&Json::Number(numeric::from_int(self.last_index))),
            Expr::Literal(json) => sink(json),
            Expr::Variable(name) => sink(self.variable(name)?),
            Expr::Access(start, steps) => self.evaluate(start, &mut |item| self.follow(item, steps, sink)),
            Expr::Signed { is_negative, operand } => self.operands(operand)?.iter().try_for_each(|item| match item {
                Json::Number(number) if *is_negative => sink(&Json::Number(numeric::negate(number))),
                Json::Number(_) => sink(item),
                _ => mismatch(
                    NUMBER_NOT_FOUND,
                    "operand of unary jsonpath operator is not a numeric value",
                ),
            }),
            Expr::Binary(operator, left, right) if !expr.is_predicate() => {
                sink(&Json::Number(self.calculate(*operator, left, right)?))
            }
            _ => sink(&self.test(expr)?.map_or(Json::Null, Json::Bool)),
        })
    }

    fn variable(self, name: &str) -> Result<&'a Json> {
        let variables = self
            .variables
            .ok_or_else(|| unsupported("A jsonpath variable under @? or @@"))?;
        let missing = || {
            error(
                UNDEFINED_OBJECT,
                format_args!("could not find jsonpath variable \"{name}\""),
            )
        };
        variables.get(name).ok_or_else(missing)
    }

    pub fn collect_into(self, expr: &Expr, items: &mut Vec<Json>) -> Result<(), Stop> {
        self.evaluate(expr, &mut |item| {
            self.call.budget.limits.check_size(size_of_val(&items[..]))?;
            items.push(item.clone());
            Ok(())
        })
    }

    pub fn collect(self, expr: &Expr) -> Result<Vec<Json>, Stop> {
        let mut items = Vec::new();
        self.collect_into(expr, &mut items)?;
        Ok(items)
    }

    /// In lax mode, an array among them stands for its elements.
    fn operands(self, expr: &Expr) -> Result<Vec<Json>, Stop> {
        let mut operands = Vec::new();
        for item in self.collect(expr)? {
            match item {
                Json::Array(elements) if !self.is_strict => {
                    self.call.budget.limits.check_size(size_of_val(&operands[..]))?;
                    self.call.budget.weigh(size_of_val(&*elements))?;
                    operands.extend_from_slice(&elements);
                }
                _ => operands.push(item),
            }
        }
        Ok(operands)
    }

    /// Strict mode goes on past the first item, since a later one may be an error.
    pub fn exists(self, expr: &Expr) -> Result<bool, Stop> {
        if self.is_strict {
            return Ok(!self.collect(expr)?.is_empty());
        }
        if let Expr::Signed { operand, .. } = expr {
            return Ok(self
                .operands(operand)?
                .iter()
                .any(|item| matches!(item, Json::Number(_))));
        }
        match self.evaluate(expr, &mut |_| Err(Stop::Found)) {
            Err(Stop::Found) => Ok(true),
            outcome => outcome.map(|()| false),
        }
    }

    fn calculate(self, operator: Operator, left: &Expr, right: &Expr) -> Result<Numeric, Stop> {
        let (left, right) = (self.operands(left)?, self.operands(right)?);
        let ([Json::Number(a)], [Json::Number(b)]) = (&left[..], &right[..]) else {
            return mismatch(
                SINGLETON_REQUIRED,
                "operand of jsonpath operator is not a single numeric value",
            );
        };
        self.call.budget.afford(a.weight().saturating_mul(b.weight()) / 64)?;
        let result = match operator {
            Operator::Add => numeric::add(a, b),
            Operator::Subtract => numeric::subtract(a, b),
            Operator::Multiply => numeric::multiply(a, b),
            Operator::Divide => numeric::divide(a, b),
            _ => numeric::remainder(a, b),
        };
        result.map_err(Stop::Mismatch)
    }

    /// `None` is unknown.
    pub fn test(self, predicate: &Expr) -> Result<Option<bool>> {
        match self.call.budget.descend(|| self.try_test(predicate)) {
            Ok(truth) => Ok(truth),
            Err(Stop::Failed(error)) => Err(error),
            Err(Stop::Mismatch(_) | Stop::Found) => Ok(None),
        }
    }

    fn try_test(self, predicate: &Expr) -> Result<Option<bool>, Stop> {
        Ok(match predicate {
            Expr::Not(operand) => self.test(operand)?.map(|truth| !truth),
            Expr::IsUnknown(operand) => Some(self.test(operand)?.is_none()),
            Expr::Exists(operand) => Some(self.exists(operand)?),
            Expr::Binary(operator @ (Operator::And | Operator::Or), left, right) => {
                let decisive = Some(*operator == Operator::Or);
                let left = self.test(left)?;
                if left == decisive {
                    return Ok(left);
                }
                let right = self.test(right)?;
                if right == decisive { right } else { left.and(right) }
            }
            Expr::Binary(operator, left, right) => {
                let left = self.operands(left)?;
                let right = if *operator == Operator::StartsWith {
                    self.collect(right)?
                } else {
                    self.operands(right)?
                };
                let pairs = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
                self.any(pairs.map(|(a, b)| Ok(compare(*operator, a, b))))?
            }
            Expr::LikeRegex {
                operand,
                pattern,
                flags,
            } => {
                let pattern = Datum::Text(pattern.clone());
                self.any(
                    self.operands(operand)?
                        .iter()
                        .map(|item| self.is_like(item, &pattern, flags)),
                )?
            }
            _ => return Err(unexpected_type().into()),
        })
    }

    /// In lax mode one that is true decides, and in strict mode one that is unknown.
    fn any(self, truths: impl Iterator<Item = Result<Option<bool>>>) -> Result<Option<bool>> {
        let decisive = if self.is_strict { None } else { Some(true) };
        let mut result = Some(false);
        for truth in truths {
            self.call.budget.step()?;
            match truth? {
                truth if truth == decisive => return Ok(truth),
                Some(false) => {}
                truth => result = truth,
            }
        }
        Ok(result)
    }

    fn is_like(self, item: &Json, pattern: &Datum, flags: &str) -> Result<Option<bool>> {
        let Json::String(text) = item else {
            return Ok(None);
        };
        // The same options, in the letters that `regexp_like` has for them.
        let mode = match (flags.contains('s'), flags.contains('m')) {
            _ if flags.contains('q') => "q",
            (true, true) => "w",
            (true, false) => "s",
            (false, true) => "n",
            (false, false) => "p",
        };
        let flags = format!("{mode}{}", if flags.contains('i') { "i" } else { "" });
        let call = Call {
            types: &[Type::Text, Type::Text],
            ..*self.call
        };
        patterns::is_match(&call, &[Datum::Text(text.clone()), pattern.clone()], &flags).map(Some)
    }
}

fn compare(operator: Operator, a: &Json, b: &Json) -> Option<bool> {
    let comparison = match (operator, a, b) {
        (Operator::StartsWith, Json::String(text), Json::String(prefix)) => return Some(text.starts_with(&**prefix)),
        (Operator::Equal, ..) => Comparison::Equal,
        (Operator::NotEqual, ..) => Comparison::NotEqual,
        (Operator::Less, ..) => Comparison::Less,
        (Operator::LessOrEqual, ..) => Comparison::LessOrEqual,
        (Operator::Greater, ..) => Comparison::Greater,
        (Operator::GreaterOrEqual, ..) => Comparison::GreaterOrEqual,
        _ => return None,
    };
    match a.compare_scalars(b) {
        Some(ordering) => Some(comparison.holds(ordering)),
        None if *a == Json::Null || *b == Json::Null => Some(comparison == Comparison::NotEqual),
        None => None,
    }
}
