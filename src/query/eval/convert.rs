//! Converts what a mirror's value is compared with to its type.
//!
//! In `owner = '3f2a…'` the text becomes a link, and in `level >= 'medium'` a label. Folding has done
//! this once for the comparisons of WHERE that an index can serve. This is for all the others.
//!
//! There are three ways to know the type, and all must give the same answer:
//!
//! | The mirror's side is | Its type comes from |
//! |---|---|
//! | A value that carries its type, such as a label | The value (`like_typed`) |
//! | Text, a datetime, a uuid or a link | Its mark (`like_marked`) |
//! | A number, a bool or a whole document | The column that its expression reads (`like_column`), or else its mark |

use super::column_of::Column;
use super::{Scope, is_ordered};
use crate::error::{Error, Result, bail};
use crate::query::Kind;
use crate::query::syntax::{Expr, Operator, RowPaths};
use crate::value::postgres::{Numeric, Type, parse_real, parse_timestamp};
use crate::value::{Limits, Range, RecordId, Value};

/// One side of a comparison.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub expr: &'a Expr,
    pub value: &'a Value,
    /// As it reads with this side on the left.
    pub operator: Operator,
}

/// Whether `x operator other`, where `x` is no list, looks for a part of a text or an element of a range.
/// `other` is then no value of the type of `x`.
pub fn searches_within(operator: Operator, other: &Value) -> bool {
    operator.searches_left() || (operator.mirrored().is_some_and(Operator::searches_left) && !is_list(other))
}

fn is_number_or_bool(value: &Value) -> bool {
    value.is_number() || matches!(value.plain(), Value::Bool(_))
}

fn is_list(value: &Value) -> bool {
    matches!(value, Value::Array(_) | Value::Range(_))
}

/// Fails if a mirror's text is ordered against a number or a bool, as PostgreSQL does. As text, 10 is less than 5.
pub fn check_text_bound(bound: &Value) -> Result<()> {
    if first_item(bound).is_some_and(is_number_or_bool) {
        bail!(
            "Text is neither less nor greater than a number or a bool. Write both as text, or cast the text: <number> name"
        );
    }
    Ok(())
}

/// Whether a float is so large that its digits may not be those that were written.
pub(super) fn is_inexact(float: f64) -> bool {
    float.abs() >= 2f64.powi(53)
}

/// A number as it was written, to be compared with exact ones: `5.97e24` is not the float nearest to that.
fn as_written(value: &Value) -> Value {
    match value {
        Value::Float(float) if is_inexact(*float) => {
            Numeric::parse(&float.to_string()).map_or_else(|| value.clone(), Value::from)
        }
        _ => value.clone(),
    }
}

/// The first value within an array or a range that is not missing, or else the value itself.
pub(super) fn first_item(value: &Value) -> Option<&Value> {
    match value {
        Value::Array(items) => items.iter().find_map(first_item),
        Value::Range(range) => range.bounds().find_map(first_item),
        _ if value.is_nullish() => None,
        _ => Some(value),
    }
}

impl Scope<'_> {
    /// The value of `other` in the type of `own`, if that is a mirror's.
    pub(super) fn like(&self, own: Side, other: Side) -> Result<Option<Value>> {
        let Some(item) = first_item(own.value) else {
            return Ok(None);
        };
        if let (Value::Record(own, _), Some(Value::Record(other, None))) = (item, first_item(other.value))
            && own.table() != other.table()
        {
            return Ok(None);
        }
        let converted = if let Some(example) = first_typed(own.value) {
            self.like_typed(example, own, other.value).map(Some)
        } else if item.origin().is_some() && !is_number_or_bool(item) {
            self.like_marked(item, own, other.value)
        } else if let Some(column) = self.column_of(own.expr) {
            like_column(&column, item, own, other.value)
        } else if item.origin().is_some() {
            with_text_parsed(item, other.value).map(Some)
        } else if matches!(item, Value::Numeric(Numeric::InJson(_))) {
            // Only a mirror's documents have these, so they need no mark.
            as_in_document(other.value).map(Some)
        } else {
            Ok(None)
        };
        match converted {
            // A constant that does not fit is a mistake in the query. One row's value that does not is just unequal.
            Err(_) if !own.operator.orders() && !RowPaths::of(other.expr).paths.is_empty() => Ok(None),
            converted => converted,
        }
    }

    fn like_marked(&self, example: &Value, own: Side, other: &Value) -> Result<Option<Value>> {
        let kind = match example.plain() {
            Value::Record(id, _) => {
                let Some(target) = self.source.columns(id.table()) else {
                    return Ok(None);
                };
                return target.conform(&["id".into()], Operator::Equal, &other.without_origin());
            }
            Value::String(_) if !is_list(own.value) && searches_within(own.operator, other) => {
                return Ok(Some(other.unguessed()));
            }
            Value::String(_) if example.marks().collation.is_none() => return as_in_document(other).map(Some),
            Value::String(_) if is_ordered(own.operator, other) => check_text_bound(other).map(|()| Kind::String)?,
            Value::String(_) => Kind::String,
            Value::Uuid(..) => Kind::Uuid,
            _ => Kind::Datetime,
        };
        let convert = |item: &Value| to_kind(&kind, item).map_err(|_| unfit(item, &format!("a {kind}")));
        map_items(other, &convert).map(Some)
    }

    fn like_typed(&self, example: &Value, own: Side, other: &Value) -> Result<Value> {
        if !is_list(own.value) && searches_within(own.operator, other) {
            return match example.as_typed() {
                Some(typed) if typed.column_type.is_span() => like_span(&typed.column_type, own.operator, other),
                _ => Ok(other.clone()),
            };
        }
        if let Some(typed) = example.as_typed() {
            if own.operator.orders() {
                typed.column_type.check_order()?;
            }
            if typed.column_type.is_text() && is_ordered(own.operator, other) {
                check_text_bound(other)?;
            }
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

/// What a range or a network is searched for, or is looked for in.
fn like_span(span: &Type, operator: Operator, other: &Value) -> Result<Value> {
    let as_span = |item: &Value| span.convert(item).ok_or_else(|| unfit(item, &span.describe()));
    match (span, other) {
        (_, Value::Range(_)) => Err(unfit(other, &span.describe())),
        (Type::Range(element), _) if element.has_labels() => {
            bail!("Looking for a label in a range of an enum is not supported. Mirror its ends as columns")
        }
        (Type::Range(element), _) if operator.searches_left() => map_items(other, &|item| {
            let is_range = item.as_typed().is_some_and(|typed| typed.column_type == *span);
            if is_range || item.as_text().is_none() || element.convert(item).is_some() {
                return Ok(item.clone());
            }
            let wanted = || format!("an element of its range: {}", element.describe());
            span.convert(item).ok_or_else(|| unfit(item, &wanted()))
        }),
        _ => map_items(other, &as_span),
    }
}

fn like_column(column: &Column, item: &Value, own: Side, other: &Value) -> Result<Option<Value>> {
    // A subquery's row may have a field that only has a column's name.
    let is_of_kind = match column.table.kind_at(&column.path) {
        Some(kind) => kind.holds(item) || matches!(kind, Kind::Array(..)),
        // A path into a document has no kind of its own. Nor has a name that only a subquery's row has.
        None => column.table.kind_at(&column.path[..1]).is_some() || !is_number_or_bool(item),
    };
    if column.is_own_value && is_of_kind {
        return column.table.conform(&column.path, own.operator, other);
    }
    with_text_parsed(item, other).map(Some)
}

/// `other` with its text read as values of the kind of `item`.
fn with_text_parsed(item: &Value, other: &Value) -> Result<Value> {
    let item = item.plain();
    let wanted = if item.is_number() { "number" } else { item.type_name() };
    let convert = |part: &Value| match part.as_text() {
        Some(text) => parse_like(item, text).ok_or_else(|| unfit(part, &format!("a {wanted}"))),
        None if let (true, Value::Record(id, _)) = (item.is_number(), part) => with_text_parsed(item, id.key()),
        None if matches!(item, Value::Numeric(_)) => Ok(as_written(part)),
        None => Ok(part.clone()),
    };
    map_items(other, &convert)
}

/// A document has only text, numbers and the like. Nothing in it is a link or a date.
pub fn as_in_document(value: &Value) -> Result<Value> {
    let as_json = |item: &Value| match item.plain() {
        Value::Uuid(..) => Ok(item.to_text().into()),
        _ => Ok(as_written(item)),
    };
    map_items(&value.unguessed().untyped(), &as_json)
}

/// A value as a mirrored column of this kind would hold it.
pub fn to_kind(kind: &Kind, value: &Value) -> Result<Value> {
    let parsed = |example: Value| parse_like(&example, value.as_text()?);
    let converted = match (kind, value) {
        (Kind::Int | Kind::Float | Kind::Decimal, Value::Typed(typed)) => typed.as_amount(),
        (_, Value::Typed(_)) => return to_kind(kind, &value.untyped()),
        (Kind::Decimal, Value::Float(_)) => Some(as_written(value)),
        _ if kind.holds(value) => Some(value.clone()),
        (Kind::Int | Kind::Float | Kind::Decimal, _) if value.is_number() => Some(value.clone()),
        (Kind::String, _) if let Some(text) = value.as_text() => Some(text.into()),
        // A column with no foreign key may still hold the key of `$auth`.
        (_, Value::Record(id, _)) => return to_kind(kind, id.key()),
        (Kind::Float | Kind::Decimal, _) => parsed(0.0.into()),
        (Kind::Datetime, _) => parsed(jiff::Timestamp::UNIX_EPOCH.into()),
        _ => None,
    };
    converted.map_or_else(|| kind.cast(&value.unguessed().untyped(), Limits::default()), Ok)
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
fn parse_like(example: &Value, text: &str) -> Option<Value> {
    match example {
        Value::Datetime(..) | Value::FarDate(_) => Value::from_nanos(parse_timestamp(text)?),
        Value::Uuid(..) => text.trim().parse::<uuid::Uuid>().ok().map(Value::from),
        Value::Bool(_) => text.parse::<bool>().ok().map(Value::from),
        Value::Real(_) => parse_real(text),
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
