//! Follows the accessors, filters and methods of a `jsonpath`.

use bigdecimal::RoundingMode;

use super::evaluate::{Scope, Sink, Stop, mismatch};
use super::{ARRAY_NOT_FOUND, INVALID_SUBSCRIPT, MEMBER_NOT_FOUND, NON_NUMERIC_ITEM, OBJECT_NOT_FOUND};
use crate::error::Result;
use crate::sql::scalar::json::path::{Expr, LAST_LEVEL, Method, Step};
use crate::sql::scalar::{Json, Type, float, numeric};
use crate::value::postgres::Numeric;

impl Scope<'_> {
    pub fn follow(self, item: &Json, steps: &[Step], sink: Sink) -> Result<(), Stop> {
        let [step, rest @ ..] = steps else {
            return sink(item);
        };
        let scope = Self {
            needs_structure: self.needs_structure && !matches!(step, Step::Descendants(..)),
            ..self
        };
        let next: Sink = &mut |item| self.call.budget.descend(|| scope.follow(item, rest, sink));
        let takes_arrays = matches!(
            step,
            Step::AnyElement | Step::Elements(_) | Step::Descendants(..) | Step::Method(Method::Type | Method::Size)
        );
        match item {
            // In lax mode, a step that has no use for an array is taken from each element.
            Json::Array(elements) if !self.is_strict && !takes_arrays => {
                elements.iter().try_for_each(|element| self.take(element, step, next))
            }
            _ => self.take(item, step, next),
        }
    }

    fn take(self, item: &Json, step: &Step, next: Sink) -> Result<(), Stop> {
        self.call.budget.step()?;
        // In lax mode, any other value counts as an array of one.
        let elements = match item {
            Json::Array(elements) => Some(&elements[..]),
            _ if self.is_strict => None,
            _ => Some(std::slice::from_ref(item)),
        };
        match (step, elements) {
            (Step::Key(key), _) => match item.get(key) {
                Some(value) => next(value),
                None => self.missing(
                    MEMBER_NOT_FOUND,
                    "the JSON value is not an object with the jsonpath's key",
                ),
            },
            (Step::AnyKey, _) if matches!(item, Json::Object(_)) => item.children().try_for_each(next),
            (Step::AnyKey, _) => self.missing(
                OBJECT_NOT_FOUND,
                "jsonpath wildcard member accessor can only be applied to an object",
            ),
            (Step::AnyElement, Some(elements)) => elements.iter().try_for_each(next),
            (Step::Elements(ranges), Some(elements)) => self.subscripts(elements, ranges, next),
            (Step::Method(Method::Size), Some(elements)) => {
                next(&Json::Number(numeric::from_int(elements.len() as i64)))
            }
            (Step::AnyElement | Step::Elements(_) | Step::Method(Method::Size), None) => self.missing(
                ARRAY_NOT_FOUND,
                "jsonpath array accessor or .size() can only be applied to an array",
            ),
            (Step::Descendants(first, last), _) => self.descendants(item, 0, *first, *last, next),
            (Step::Filter(predicate), _) => {
                let mut scope: Scope = self;
                scope.current = item;
                if scope.test(predicate)? == Some(true) {
                    next(item)
                } else {
                    Ok(())
                }
            }
            (Step::Method(Method::Type), _) => next(&Json::String(item.type_name().into())),
            (Step::Method(method), _) => match numeric_method(*method, item) {
                Some(number) => next(&Json::Number(number)),
                None => mismatch(
                    NON_NUMERIC_ITEM,
                    &format!("jsonpath item method .{method}() can only be applied to a number"),
                ),
            },
        }
    }

    fn missing(self, sqlstate: &str, message: &str) -> Result<(), Stop> {
        if self.needs_structure {
            mismatch(sqlstate, message)
        } else {
            Ok(())
        }
    }

    fn subscripts(mut self, elements: &[Json], ranges: &[(Expr, Option<Expr>)], next: Sink) -> Result<(), Stop> {
        self.last_index = elements.len() as i64 - 1;
        for (first, last) in ranges {
            let first = self.index(first)?;
            let last = last.as_ref().map_or(Ok(first), |last| self.index(last))?;
            if first < 0 || first > last || last > self.last_index {
                self.missing(INVALID_SUBSCRIPT, "jsonpath array subscript is out of bounds")?;
            }
            for index in first.max(0)..=last.min(self.last_index) {
                next(&elements[index as usize])?;
            }
        }
        Ok(())
    }

    fn index(self, expr: &Expr) -> Result<i64, Stop> {
        if let [Json::Number(number)] = &self.collect(expr)?[..]
            && let Some(index) = numeric::round(number, 0, RoundingMode::Down)?.as_int()
            && i32::try_from(index).is_ok()
        {
            return Ok(index);
        }
        mismatch(
            INVALID_SUBSCRIPT,
            "jsonpath array subscript is not a single number in the range of integers",
        )
    }

    fn descendants(self, item: &Json, level: u32, first: u32, last: u32, next: Sink) -> Result<(), Stop> {
        // `.**{last}` gives the leaves.
        let is_wanted_leaf = first == LAST_LEVEL && last == LAST_LEVEL && level > 0 && item.is_scalar();
        if level >= first || is_wanted_leaf {
            next(item)?;
        }
        if level < last {
            for child in item.children() {
                self.call
                    .budget
                    .descend(|| self.descendants(child, level + 1, first, last, next))?;
            }
        }
        Ok(())
    }
}

fn numeric_method(method: Method, item: &Json) -> Option<Numeric> {
    let finite_float = |text: &str| float::parse(text, &Type::Float8).ok().filter(|float| float.is_finite());
    match (method, item) {
        (Method::Abs, Json::Number(number)) => Some(numeric::abs(number)),
        (Method::Floor, Json::Number(number)) => numeric::round(number, 0, RoundingMode::Floor).ok(),
        (Method::Ceiling, Json::Number(number)) => numeric::round(number, 0, RoundingMode::Ceiling).ok(),
        (Method::Double, Json::Number(number)) => finite_float(&number.to_string()).map(|_| number.clone()),
        (Method::Double, Json::String(text)) => finite_float(text).map(numeric::from_float),
        _ => None,
    }
}
