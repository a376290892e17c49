//! Changes a value at the places that a path names.

use std::collections::BTreeSet;
use std::mem::take;

use super::{Scope, operators};
use crate::error::{Result, bail};
use crate::query::syntax::{Assign, Expr, Operator, Part};
use crate::value::{Object, Value};

/// What to do where a path leads through something that is missing.
#[derive(Clone, Copy, PartialEq)]
pub enum Missing {
    Create,
    Skip,
}

/// Given the value at one place (NONE if absent), gives the new one, or `None` to remove it.
pub type Change<'a> = &'a mut dyn FnMut(Value) -> Result<Option<Value>>;

/// Links are not followed: they are other rows.
pub fn at(value: Value, path: &[Part], missing: Missing, scope: &Scope, change: Change) -> Result<Value> {
    Ok(descend(value, path, missing, scope, change)?.unwrap_or_default())
}

fn descend(value: Value, path: &[Part], missing: Missing, scope: &Scope, change: Change) -> Result<Option<Value>> {
    scope.budget().step()?;
    let Some((part, rest)) = path.split_first() else {
        return change(value);
    };
    // A field's permissions must reach into a set as they do into an array.
    if let Value::Set(items) = value {
        let changed = at(items.into(), path, missing, scope, change)?;
        return Ok(Some(Value::set(changed.elements().iter().cloned())));
    }
    let index = match part {
        Part::Index(index) => scope.eval(index)?,
        _ => Value::None,
    };
    let name = match part {
        Part::Field(name) => Some(name.as_str()),
        _ => index.as_text(),
    };
    Ok(Some(match (value, name, part) {
        (Value::Object(object), Some(name), _) => field(object, name, rest, missing, scope, change)?.into(),
        (Value::Array(items), Some(_), _) => elements(items.into_vec(), |_, _| Ok(true), path, missing, scope, change)?,
        (Value::Array(items), _, Part::All | Part::Last | Part::Index(_) | Part::Where(_)) => {
            let last = items.len().wrapping_sub(1);
            let inner = scope.inner();
            let chosen = |at: usize, item: &Value| match part {
                Part::Last => Ok(at == last),
                Part::Index(_) => Ok(index == Value::from(at)),
                Part::Where(condition) => inner.on(item).test(condition),
                _ => Ok(true),
            };
            elements(items.into_vec(), chosen, rest, missing, scope, change)?
        }
        (Value::Object(object), _, Part::All) => {
            let names: Vec<_> = object.iter().map(|(name, _)| name.clone()).collect();
            names
                .iter()
                .try_fold(object, |object, name| field(object, name, rest, missing, scope, change))?
                .into()
        }
        (mut value, _, Part::Pick(picks)) => {
            for (_, pick) in picks {
                let Expr::Path(pick) = pick else {
                    bail!("Only fields can be picked here")
                };
                value = at(value, &[pick, rest].concat(), missing, scope, change)?;
            }
            value
        }
        (_, _, Part::Method(name, _)) => bail!("The result of .{name}() is not a place in the row"),
        (_, _, Part::Step(_) | Part::Recurse(_) | Part::Repeat) if missing == Missing::Create => {
            bail!("`{part}` is not a place in the row. Make the path the target of UPDATE")
        }
        (value, Some(name), _) if value.is_nullish() && missing == Missing::Create => {
            field(Object::default(), name, rest, missing, scope, change)?.into()
        }
        (other, ..) => other,
    }))
}

fn field(
    mut object: Object,
    name: &str,
    rest: &[Part],
    missing: Missing,
    scope: &Scope,
    change: Change,
) -> Result<Object> {
    let old = object.remove(name);
    let existed = old.is_some();
    let new = descend(old.unwrap_or_default(), rest, missing, scope, change)?;
    if let Some(new) = new.filter(|new| existed || !new.is_none() || (rest.is_empty() && missing == Missing::Create)) {
        object.insert(name, new);
    }
    scope.budget().limits.check_size(object.weight()).map(|()| object)
}

fn elements(
    mut items: Vec<Value>,
    chosen: impl Fn(usize, &Value) -> Result<bool>,
    path: &[Part],
    missing: Missing,
    scope: &Scope,
    change: Change,
) -> Result<Value> {
    let mut kept = Vec::with_capacity(items.len());
    let mut weight = 0;
    for (at, item) in items.iter_mut().enumerate() {
        let new = if chosen(at, item)? {
            descend(take(item), path, missing, scope, change)?
        } else {
            Some(take(item))
        };
        weight += new.as_ref().map_or(0, Value::weight);
        scope.budget().limits.check_size(weight)?;
        kept.extend(new);
    }
    Ok(kept.into())
}

pub fn set(value: Value, path: &[Part], new: &Value, scope: &Scope) -> Result<Value> {
    at(value, path, Missing::Create, scope, &mut |_| Ok(Some(new.clone())))
}

pub fn remove(value: Value, path: &[Part], scope: &Scope) -> Result<Value> {
    at(value, path, Missing::Skip, scope, &mut |_| Ok(None))
}

/// `=`, `+=`, `-=` and `+?=`.
pub fn assign(value: Value, path: &[Part], how: Assign, operand: &Value, scope: &Scope) -> Result<Value> {
    let apply = |operator, old: &Value, operand: &Value| {
        scope.budget().weigh(old.weight() + operand.weight())?;
        operators::apply(operator, old, operand, scope.budget())
    };
    if how == Assign::Set && operand.is_none() && matches!(path.last(), Some(Part::Index(_))) {
        return remove(value, path, scope);
    }
    let listed = || Value::from(operand.members().to_vec());
    at(value, path, Missing::Create, scope, &mut |old| {
        Ok(Some(match (how, &old) {
            (Assign::Set, _) => operand.clone(),
            (Assign::Add, Value::None)
                if operand.is_number() || matches!(operand, Value::Duration(_) | Value::Set(_)) =>
            {
                operand.clone()
            }
            (Assign::Add | Assign::Extend, Value::None) => listed(),
            (Assign::Subtract, Value::None) if operand.is_number() => operators::negate(operand)?,
            (Assign::Subtract, Value::None) => old,
            (Assign::Add, Value::Array(_) | Value::Set(_)) => apply(Operator::Add, &old, &listed())?,
            (Assign::Subtract, Value::Array(_) | Value::Set(_)) => apply(Operator::Subtract, &old, &listed())?,
            (Assign::Extend, Value::Array(items)) => {
                scope.budget().weigh(old.weight() + operand.weight())?;
                let mut seen = BTreeSet::new();
                items
                    .iter()
                    .chain(operand.elements())
                    .filter(|item| seen.insert(*item))
                    .cloned()
                    .collect()
            }
            (Assign::Add, _) => apply(Operator::Add, &old, operand)?,
            (Assign::Subtract, _) => apply(Operator::Subtract, &old, operand)?,
            (Assign::Extend, _) => bail!("`+?=` needs an array, not {}", old.brief()),
        }))
    })
}

/// `PATCH`, an operation at a time, so that each is paid for first.
pub fn patch(value: Value, operations: &Value, scope: &Scope) -> Result<Value> {
    let budget = scope.budget();
    let Value::Array(operations) = operations else {
        return crate::value::patch(value, operations, budget.limits);
    };
    operations.iter().try_fold(value, |value, operation| {
        budget.afford(crate::value::patch_cost(&value, operation))?;
        crate::value::patch(value, &vec![operation.clone()].into(), budget.limits)
    })
}

/// `MERGE`: objects are joined at every depth, and anything else is replaced.
pub fn merge(base: Value, overlay: &Value) -> Value {
    let (Value::Object(base), Value::Object(overlay)) = (base, overlay) else {
        return overlay.clone();
    };
    let merged: Vec<_> = overlay
        .iter()
        .map(|(name, value)| (name.clone(), merge(base.field(name).clone(), value)))
        .collect();
    base.into_vec().into_iter().chain(merged).collect::<Object>().into()
}

/// A field that is NONE is not stored.
pub fn drop_none_fields(value: Value) -> Value {
    fn has_any(value: &Value) -> bool {
        match value {
            Value::Object(object) => object.iter().any(|(_, value)| value.is_none() || has_any(value)),
            Value::Array(items) | Value::Set(items) => items.iter().any(has_any),
            _ => false,
        }
    }
    match value {
        _ if !has_any(&value) => value,
        Value::Object(object) => {
            let kept = object.into_vec().into_iter().filter(|(_, value)| !value.is_none());
            kept.map(|(name, value)| (name, drop_none_fields(value)))
                .collect::<Object>()
                .into()
        }
        Value::Array(items) => items.into_vec().into_iter().map(drop_none_fields).collect(),
        Value::Set(items) => Value::set(items.into_vec().into_iter().map(drop_none_fields)),
        other => other,
    }
}
