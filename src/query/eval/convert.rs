//! Brings the two sides of a comparison to one type, if one of them comes from a mirror.
//!
//! In `owner = '3f2a…'` the text becomes a link, and in `level >= 'medium'` a label. Folding has done
//! this once for the comparisons of WHERE that an index can serve. This is for all the others.
//!
//! There are three ways to know the type, and all must give the same answer:
//!
//! | The mirror's side is | Its type comes from |
//! |---|---|
//! | A value that carries its type, such as a label | The value (`like_typed`) |
//! | A column, or what stands in for one | The catalog (`ColumnTypes::conform`), as in folding |
//! | Worked out from a column | The kind of its value, and the column's collation (`like_origin`) |

use super::Scope;
use super::origin::Origin;
use crate::error::{Error, Result, bail};
use crate::query::Kind;
use crate::query::syntax::{Expr, Operator, RowPaths};
use crate::value::postgres::{Numeric, Type, parse_timestamp};
use crate::value::{Range, RecordId, Value};

/// One side of a comparison.
#[derive(Clone, Copy)]
struct Side<'a> {
    expr: &'a Expr,
    value: &'a Value,
    /// As it reads with this side on the left.
    operator: Operator,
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
    let is_ordered = operator.orders() || matches!(left, Value::Range(_)) || matches!(right, Value::Range(_));
    let is_unlike = |item: &Value| !item.is_nullish() && item.rank() != left_item.rank();
    match (left_item, right) {
        (Value::String(_), _) if is_ordered => true,
        (Value::Object(_), _) => {
            right_item.any_part(&mut Value::is_guessed) || left_item.any_part(&mut Value::is_guessed)
        }
        (Value::Numeric(_), Value::Float(float)) | (Value::Float(float), Value::Numeric(_)) => is_inexact(*float),
        (_, Value::Array(items)) => items.iter().any(is_unlike),
        _ => is_unlike(right_item),
    }
}

/// Whether a float is so large that its digits may not be those that were written.
fn is_inexact(float: f64) -> bool {
    float.abs() >= 2f64.powi(53)
}

/// A number as it was written, to be compared with exact ones: `5.97e24` is not the float nearest to that.
pub fn as_written(value: &Value) -> Value {
    match value {
        Value::Float(float) if is_inexact(*float) => {
            Numeric::parse(&float.to_string()).map_or_else(|| value.clone(), Value::from)
        }
        _ => value.clone(),
    }
}

/// The first value within an array or a range that is not missing, or else the value itself.
fn first_item(value: &Value) -> Option<&Value> {
    match value {
        Value::Array(items) => items.iter().find_map(first_item),
        Value::Range(range) => range.bounds().find_map(first_item),
        _ if value.is_nullish() => None,
        _ => Some(value),
    }
}

impl Scope<'_> {
    pub(super) fn in_one_type(
        &self,
        operator: Operator,
        operands: &[Expr; 2],
        left: Value,
        right: Value,
    ) -> Result<(Value, Value)> {
        let of_left = Side {
            expr: &operands[0],
            value: &left,
            operator,
        };
        let of_right = Side {
            expr: &operands[1],
            value: &right,
            operator: operator.mirrored().unwrap_or(operator),
        };
        // A value that knows its type decides. Of two columns, one that holds text does, since anything can be text.
        let is_text = |value: &Value| matches!(first_item(value), Some(Value::String(_)));
        let does_right_decide = !left.has_type() && (right.has_type() || (is_text(&right) && !is_text(&left)));
        if does_right_decide && let Some(left) = self.like(of_right, of_left)? {
            return Ok(with_collation(left, right));
        }
        if let Some(right) = self.like(of_left, of_right)? {
            return Ok(with_collation(left, right));
        }
        if !does_right_decide && let Some(left) = self.like(of_right, of_left)? {
            return Ok(with_collation(left, right));
        }
        Ok((left, right))
    }

    /// The value of `other` in the type of `own`, if that is a mirror's.
    fn like(&self, own: Side, other: Side) -> Result<Option<Value>> {
        let converted = match first_typed(own.value) {
            Some(example) => self.like_typed(example, own, other.value).map(Some),
            None => match self.origin(own.expr) {
                Some(origin) => self.like_origin(&origin, own, other.value),
                None => Ok(self.like_variable(own, other)),
            },
        };
        match converted {
            // A constant that does not fit is a mistake in the query. One row's value that does not is just unequal.
            Err(_) if !own.operator.orders() && !RowPaths::of(other.expr).paths.is_empty() => Ok(None),
            converted => converted,
        }
    }

    /// A variable does not say where its datetime or uuid came from. Beside mirrors, it is taken for one of theirs.
    fn like_variable(&self, own: Side, other: Side) -> Option<Value> {
        let (Expr::Param(_), Expr::Value(Value::String(text))) = (own.expr, other.expr) else {
            return None;
        };
        let is_typed = matches!(
            own.value,
            Value::Datetime(_, None) | Value::FarDate(_) | Value::Uuid(_, None)
        );
        if is_typed && self.source.has_mirrors() {
            parse_like(own.value, text)
        } else {
            None
        }
    }

    /// The arguments of a function, with what it looks for in an array converted as for `CONTAINS`.
    pub(super) fn searched_in_one_type(&self, function: &str, args: &[Expr], values: Vec<Value>) -> Result<Vec<Value>> {
        let searches = matches!(
            function,
            "array::includes" | "array::any" | "array::all" | "array::find" | "array::find_index" | "array::index_of"
        );
        match (args.as_array(), &values[..]) {
            (Some(operands), [array, wanted]) if searches && may_need_conversion(Operator::Contains, array, wanted) => {
                let (array, wanted) = self.in_one_type(Operator::Contains, operands, array.clone(), wanted.clone())?;
                Ok(vec![array, wanted])
            }
            _ => Ok(values),
        }
    }

    fn like_origin(&self, origin: &Origin, own: Side, other: &Value) -> Result<Option<Value>> {
        let Some(item) = first_item(own.value) else {
            return Ok(None);
        };
        // A subquery's row may have a field that only has a column's name.
        let is_of_kind = origin
            .table
            .kind_at(&origin.path)
            .is_none_or(|kind| kind.holds(item) || matches!(kind, Kind::Array(..)));
        if origin.is_column && is_of_kind {
            return origin.table.conform(&origin.path, own.operator, other);
        }
        let collation = origin
            .table
            .type_at(&origin.path)
            .and_then(Type::collation)
            .map(Type::Text);
        let is_ordered = own.operator.orders() || matches!(other, Value::Range(_));
        let convert = |part: &Value| match (item, part.as_text()) {
            (_, None) => Ok(part.clone()),
            (Value::String(_), Some(text)) => match &collation {
                Some(collation) if is_ordered => collation.check_order().map(|()| collation.apply(&text.into())),
                _ => Ok(text.into()),
            },
            (_, Some(text)) => parse_like(item, text).ok_or_else(|| unfit(part, &format!("a {}", item.type_name()))),
        };
        map_items(other, &convert).map(Some)
    }

    fn like_typed(&self, example: &Value, own: Side, other: &Value) -> Result<Value> {
        let is_list = |value: &Value| matches!(value, Value::Array(_) | Value::Range(_));
        let searches_right = own.operator.mirrored().is_some_and(Operator::searches_left);
        if !is_list(own.value) && (own.operator.searches_left() || (searches_right && !is_list(other))) {
            if let Some(Type::Range(element)) = example.as_typed().map(|typed| &typed.column_type) {
                if element.has_labels() {
                    bail!("Looking for a label in a range of an enum is not supported. Mirror its ends as columns");
                }
                if other.as_text().is_some() && element.convert(other).is_none() {
                    return Err(unfit(
                        other,
                        &format!("an element of its range: {}", element.describe()),
                    ));
                }
            }
            // A part of a text, or an element of a range.
            return Ok(other.clone());
        }
        if own.operator.orders()
            && let Some(typed) = example.as_typed()
        {
            typed.column_type.check_order()?;
        }
        if is_like(other, example) {
            return Ok(other.clone());
        }
        map_items(other, &|item| self.convert_like(example, item))
    }

    /// `example` is typed, or is a link with a typed key.
    pub(crate) fn convert_like(&self, example: &Value, value: &Value) -> Result<Value> {
        match (example, value) {
            (Value::Typed(typed), _) => {
                let column_type = self.source.with_labels(&typed.column_type);
                column_type
                    .convert(value)
                    .ok_or_else(|| unfit(value, &column_type.describe()))
            }
            (Value::Record(example, _), Value::Record(id, _)) if id.table() != example.table() => Ok(value.clone()),
            (Value::Record(example, _), _) => {
                let key = if let Value::Record(id, _) = value {
                    id.key()
                } else {
                    value
                };
                Ok(RecordId::new(example.table().clone(), self.convert_like(example.key(), key)?).into())
            }
            (Value::Array(examples), Value::Array(parts)) if examples.len() == parts.len() => examples
                .iter()
                .zip(parts.iter())
                .map(|(example, part)| self.convert_like(example, part))
                .collect(),
            _ => Ok(value.clone()),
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

/// The first value within an array or a range that has a type.
pub fn first_typed(value: &Value) -> Option<&Value> {
    match value {
        _ if !value.has_type() => None,
        Value::Array(items) => items.iter().find_map(first_typed),
        Value::Range(range) => range.bounds().find_map(first_typed),
        _ => Some(value),
    }
}

fn is_like(value: &Value, example: &Value) -> bool {
    match (value, example) {
        (Value::Array(items), _) => items.iter().all(|item| is_like(item, example)),
        (Value::Range(range), _) => range.bounds().all(|bound| is_like(bound, example)),
        (Value::Typed(typed), Value::Typed(example)) => typed.column_type == example.column_type,
        (Value::Record(..), Value::Record(..)) => value.has_type(),
        _ => value.is_nullish(),
    }
}

/// Converts a value, or each one within an array or a range. Those that are missing stay, and so does a pattern.
pub fn map_items(value: &Value, convert: &dyn Fn(&Value) -> Result<Value>) -> Result<Value> {
    match value {
        Value::Array(items) => items.iter().map(|item| map_items(item, convert)).collect(),
        Value::Range(range) => Ok(Range::try_map(range, |bound| map_items(bound, convert))?.into()),
        Value::Regex(_) => Ok(value.clone()),
        _ if value.is_nullish() => Ok(value.clone()),
        _ => convert(value),
    }
}

/// Reads text as a value of the example's kind, as PostgreSQL would. For any other kind it stays text.
pub fn parse_like(example: &Value, text: &str) -> Option<Value> {
    match example {
        Value::Datetime(..) | Value::FarDate(_) => Value::from_nanos(parse_timestamp(text)?),
        Value::Uuid(..) => text.trim().parse::<uuid::Uuid>().ok().map(Value::from),
        Value::Bool(_) => text.parse::<bool>().ok().map(Value::from),
        _ if example.is_number() => Type::Number.native(text),
        _ => Some(text.into()),
    }
}

fn unfit(value: &Value, wanted: &str) -> Error {
    Error::invalid(format_args!(
        "Cannot compare a mirrored column with {}: it takes {wanted}",
        value.brief()
    ))
}
