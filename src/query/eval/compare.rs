//! Runs a comparison. If one side comes from a mirror, both are first brought to one type and one order.

use super::convert::{Side, first_item, first_typed, is_inexact};
use super::origin::Read;
use super::{Scope, operators};
use crate::error::Result;
use crate::query::syntax::{Expr, Operator, RowPaths};
use crate::value::{Object, Value};

/// Whether a comparison with this operand goes by order, and not by equality.
pub fn is_ordered(operator: Operator, operand: &Value) -> bool {
    operator.orders() || matches!(operand, Value::Range(_))
}

/// Whether it is ordered against an array, or a range of arrays.
pub fn orders_arrays(operator: Operator, operand: &Value) -> bool {
    match operand {
        Value::Array(_) => operator.orders(),
        Value::Range(range) => range.bounds().any(|bound| matches!(bound, Value::Array(_))),
        _ => false,
    }
}

/// What one side of a test of an array against a range of arrays sorts by.
fn key_for_range(operator: Operator, side: &Value) -> Value {
    use Operator::{AllIn, AnyIn, ContainsAll, ContainsAny, ContainsNone, NoneIn};
    match (operator, side) {
        // These test each row of the array.
        (AnyIn | AllIn | NoneIn | ContainsAny | ContainsAll | ContainsNone, Value::Array(rows)) => {
            rows.iter().map(Value::array_sort_key).collect()
        }
        _ => side.array_sort_key(),
    }
}

/// Whether the result could depend on where the values came from. It is false of most comparisons, and quick.
pub fn may_need_conversion(operator: Operator, left: &Value, right: &Value) -> bool {
    if !operator.compares() {
        return false;
    }
    if left.has_type() || right.has_type() {
        return true;
    }
    let (Some(left_item), Some(right_item)) = (first_item(left), first_item(right)) else {
        return false;
    };
    let is_ordered = is_ordered(operator, left) || is_ordered(operator, right);
    let is_unlike = |item: &Value| !item.is_nullish() && item.rank() != left_item.rank();
    match (left_item.plain(), right) {
        (Value::String(_), _) if is_ordered => true,
        (Value::Record(id, _), _) if is_ordered && id.key().elements().iter().any(|part| part.as_text().is_some()) => {
            true
        }
        (Value::Object(_), _) => {
            let is_special = |part: &Value| part.is_guessed() || part.origin().is_some();
            [left_item, right_item]
                .iter()
                .any(|item| item.any_part(&mut |part| is_special(part)))
        }
        _ if is_exact_against_inexact(left, right) || is_exact_against_inexact(right, left) => true,
        (_, Value::Array(items)) => items.iter().chain(left.elements()).any(is_unlike),
        _ => is_unlike(right_item),
    }
}

/// Whether one side has an exact number, and the other a float that stands for the digits that were written.
fn is_exact_against_inexact(exact: &Value, other: &Value) -> bool {
    exact
        .elements()
        .iter()
        .any(|item| matches!(item.plain(), Value::Numeric(_)))
        && other.any_part(&mut |part| matches!(part, Value::Float(float) if is_inexact(*float)))
}

/// The NONE or NULL that an order comparison or a range has for an operand.
fn missing_bound(operator: Operator, operand: &Value) -> Option<&Value> {
    match operand {
        Value::Range(range) if !operator.tests_equality() => range.bounds().find(|bound| bound.is_nullish()),
        _ => Some(operand).filter(|operand| operator.orders() && operand.is_nullish()),
    }
}

fn needs_marks(operator: Operator, left: &Value, right: &Value) -> bool {
    let may_give_null = |operand: &Value| match operand {
        _ if operator.tests_equality() || (operator.orders() && operand.is_mirrored_null()) => false,
        _ if orders_arrays(operator, operand) => true,
        _ => operand.is_nullish() || missing_bound(operator, operand).is_some(),
    };
    may_need_conversion(operator, left, right) || may_give_null(left) || may_give_null(right)
}

impl Scope<'_> {
    pub(super) fn compare(&self, operator: Operator, operands: &[Expr; 2], left: Read, right: Read) -> Result<Value> {
        let may_be_mirrored = self.source.has_mirrors() || left.value.has_type() || right.value.has_type();
        if !may_be_mirrored || !needs_marks(operator, &left.value, &right.value) {
            return operators::apply(operator, &left.value, &right.value, self.budget());
        }
        // A value with a type decides by itself.
        let is_decided = |own: &Value, other: &Value| own.as_typed().is_some() && !other.is_nullish();
        let (left, right) = if is_decided(&left.value, &right.value) || is_decided(&right.value, &left.value) {
            (left.value, right.value)
        } else {
            (self.marked(left), self.marked(right))
        };
        // As in SQL, a column is neither less nor greater than a param that is NULL.
        for (at, [own, other]) in [[&left, &right], [&right, &left]].into_iter().enumerate() {
            if let Some(null) = missing_bound(operator, other)
                && RowPaths::of(&operands[1 - at]).paths.is_empty()
                && (own.origin().is_some() || own.has_type() || self.column_of(&operands[at]).is_some())
            {
                return Ok(null.undetermined());
            }
        }
        let fitted = |expr: &Expr, value: Value| match expr {
            Expr::If(..) | Expr::Or(_) | Expr::Binary(Operator::IfFalsy | Operator::IfNullish, _)
                if operator.orders() =>
            {
                self.ordered_standing_in(expr, value)
            }
            _ => Ok(value),
        };
        let left = fitted(&operands[0], left)?;
        let right = fitted(&operands[1], right)?;
        let (left, right) = self.in_one_type(operator, operands.each_ref(), left, right)?;
        operators::apply(operator, &left, &right, self.budget())
    }

    pub(crate) fn in_one_type(
        &self,
        operator: Operator,
        operands: [&Expr; 2],
        left: Value,
        right: Value,
    ) -> Result<(Value, Value)> {
        let is_in_array_order = |own: &Value, other: &Value| own.is_column_array() && orders_arrays(operator, other);
        if !is_in_array_order(&left, &right) && !is_in_array_order(&right, &left) {
            return self.converted_pair(operator, operands, left, right);
        }
        if let (Value::Array(_), Value::Array(_)) = (&left, &right) {
            let (lefts, rights) = self.converted_pair(operator, operands, left.flattened(), right.flattened())?;
            return Ok((left.array_sort_key_with(&lefts), right.array_sort_key_with(&rights)));
        }
        let (left, right) = self.converted_pair(operator, operands, left, right)?;
        Ok((key_for_range(operator, &left), key_for_range(operator, &right)))
    }

    fn converted_pair(
        &self,
        operator: Operator,
        operands: [&Expr; 2],
        left: Value,
        right: Value,
    ) -> Result<(Value, Value)> {
        if (operator.orders() || operator.tests_equality())
            && let Some(pair) = self.part_by_part(operator, operands, &left, &right)?
        {
            return Ok(pair);
        }
        if !may_need_conversion(operator, &left, &right) {
            return Ok((left, right));
        }
        let of_left = Side {
            expr: operands[0],
            value: &left,
            operator,
        };
        let of_right = Side {
            expr: operands[1],
            value: &right,
            operator: operator.mirrored().unwrap_or(operator),
        };
        let (new_left, new_right) = self.converted(of_left, of_right)?;
        let (new_left, new_right) = with_collation(new_left, new_right);
        if !is_ordered(operator, &left) && !is_ordered(operator, &right) {
            return Ok((new_left, new_right));
        }
        let sides = [&left, &right, &new_left, &new_right];
        let example = sides
            .into_iter()
            .filter_map(first_item)
            .find(|item| item.has_own_order());
        match example {
            Some(example) => Ok((new_left.in_order_of(example)?, new_right.in_order_of(example)?)),
            None => Ok((new_left, new_right)),
        }
    }

    fn converted(&self, left: Side, right: Side) -> Result<(Value, Value)> {
        // A value that knows its type decides. Of two columns, one that holds text does, since anything can be text.
        let is_text = |side: Side| matches!(first_item(side.value).map(Value::plain), Some(Value::String(_)));
        let does_right_decide =
            !left.value.has_type() && (right.value.has_type() || (is_text(right) && !is_text(left)));
        if does_right_decide && let Some(converted) = self.like(right, left)? {
            return Ok((converted, right.value.clone()));
        }
        if let Some(converted) = self.like(left, right)? {
            return Ok((left.value.clone(), converted));
        }
        if !does_right_decide && let Some(converted) = self.like(right, left)? {
            return Ok((converted, right.value.clone()));
        }
        Ok((left.value.clone(), right.value.clone()))
    }

    /// In `[day, name] > ['2031-03-04', 'Ann']`, each place has a type of its own. So has each field of an object.
    fn part_by_part(
        &self,
        operator: Operator,
        operands: [&Expr; 2],
        left: &Value,
        right: &Value,
    ) -> Result<Option<(Value, Value)>> {
        match (left, right) {
            (Value::Array(lefts), Value::Array(rights)) => {
                let (mut lefts, mut rights) = (lefts.to_vec(), rights.to_vec());
                for (at, (left, right)) in lefts.iter_mut().zip(&mut rights).enumerate() {
                    let parts = operands.map(|operand| match operand {
                        Expr::Array(items) => items.get(at).unwrap_or(operand),
                        _ => operand,
                    });
                    (*left, *right) = self.in_one_type(operator, parts, left.clone(), right.clone())?;
                }
                Ok(Some((lefts.into(), rights.into())))
            }
            (Value::Object(lefts), Value::Object(rights)) if left.holds_origin() || right.holds_origin() => {
                let (mut lefts, mut rights) = (lefts.to_vec(), rights.to_vec());
                let unknown = Expr::TRUE;
                for ((_, left), (_, right)) in lefts.iter_mut().zip(&mut rights).filter(|(a, b)| a.0 == b.0) {
                    (*left, *right) = self.in_one_type(operator, [&unknown; 2], left.clone(), right.clone())?;
                }
                Ok(Some((Object::from(lefts).into(), Object::from(rights).into())))
            }
            _ => Ok(None),
        }
    }
}

/// If one side has been put in a collation, so is the other.
fn with_collation(left: Value, right: Value) -> (Value, Value) {
    match [&left, &right].map(|value| first_typed(value).and_then(Value::as_typed)) {
        [Some(typed), None] if typed.column_type.is_text() => {
            let right = typed.column_type.apply(&right);
            (left, right)
        }
        [None, Some(typed)] if typed.column_type.is_text() => (typed.column_type.apply(&left), right),
        _ => (left, right),
    }
}
