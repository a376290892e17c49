//! Applies JSON Patch, with SurrealDB's `change` operation for text.

use super::{Limits, Text, Value, text_patch};
use crate::error::{Error, Result, bail};

pub fn patch(mut value: Value, operations: &Value, limits: Limits) -> Result<Value> {
    let Value::Array(operations) = operations else {
        bail!("A patch is an array of operations, not {}", operations.brief());
    };
    for operation in operations.iter() {
        value = apply(value, operation, limits)
            .map_err(|error| error.context(format_args!("The patch operation {} failed", operation.brief())))?;
        limits.check(&value)?;
    }
    Ok(value)
}

/// The work of one operation, in bytes gone through: it may go through all of the value.
pub fn patch_cost(value: &Value, operation: &Value) -> usize {
    let weight = value.weight();
    weight
        + operation
            .field("value")
            .as_text()
            .map_or(0, |hunks| text_patch::cost(weight, hunks))
}

/// The names along an operation's `path`.
pub fn patch_target(operation: &Value) -> Vec<Text> {
    steps(operation.field("path").as_text().unwrap_or_default())
        .into_iter()
        .map(Text::from)
        .collect()
}

fn steps(pointer: &str) -> Vec<String> {
    if matches!(pointer, "" | "/") {
        return Vec::new();
    }
    let names = pointer.strip_prefix('/').unwrap_or(pointer).split('/');
    names.map(|name| name.replace("~1", "/").replace("~0", "~")).collect()
}

fn apply(value: Value, operation: &Value, limits: Limits) -> Result<Value> {
    let pointer = |key: &str| -> Result<Vec<String>> {
        let Some(text) = operation.field(key).as_text() else {
            bail!("it needs `{key}`, as text")
        };
        let steps = steps(text);
        limits.check_depth(steps.len()).map(|()| steps)
    };
    let operand = || match operation {
        Value::Object(fields) => fields
            .get("value")
            .cloned()
            .ok_or_else(|| Error::invalid("it needs `value`")),
        _ => bail!("it is not an object"),
    };
    let path = pointer("path")?;
    match operation.field("op").as_text().unwrap_or_default() {
        // As in SurrealDB, adding at a field that holds an array adds to that array.
        "add"
            if let Some((name, parent)) = path.split_last()
                && let Value::Array(items) = find(&value, parent).field(name) =>
        {
            let added = operand()?;
            limits.check_size(items.weight() + added.weight())?;
            let longer = [&items[..], added.elements()].concat();
            edit(value, &path, Edit::Replace(longer.into()))
        }
        "add" => edit(value, &path, Edit::Add(operand()?)),
        "replace" => edit(value, &path, Edit::Replace(operand()?)),
        "remove" => edit(value, &path, Edit::Remove),
        "test" if find(&value, &path).equals(&operand()?) => Ok(value),
        "test" => bail!("the value there is different"),
        "copy" => {
            let found = find(&value, &pointer("from")?).clone();
            edit(value, &path, Edit::Add(found))
        }
        "move" => {
            let from = pointer("from")?;
            let found = find(&value, &from).clone();
            edit(edit(value, &from, Edit::Remove)?, &path, Edit::Add(found))
        }
        "change" => {
            let operand = operand()?;
            let (Some(text), Some(hunks)) = (find(&value, &path).as_text(), operand.as_text()) else {
                bail!("both `value` and the value there must be text");
            };
            let changed = text_patch::apply(text, hunks)?;
            edit(value, &path, Edit::Replace(changed.into()))
        }
        _ => bail!("`op` must be add, remove, replace, change, copy, move or test"),
    }
}

fn find<'a>(value: &'a Value, path: &[String]) -> &'a Value {
    path.iter().fold(value, |value, step| match value {
        Value::Array(array) => step
            .parse()
            .ok()
            .and_then(|at: usize| array.get(at))
            .unwrap_or(&Value::None),
        other => other.field(step),
    })
}

enum Edit {
    Add(Value),
    Replace(Value),
    Remove,
}

fn edit(value: Value, path: &[String], change: Edit) -> Result<Value> {
    let Some((step, rest)) = path.split_first() else {
        return Ok(match change {
            Edit::Add(new) | Edit::Replace(new) => new,
            Edit::Remove => Value::None,
        });
    };
    match (value, change) {
        (Value::Array(array), change) => {
            let mut items = array.into_vec();
            let at = if step == "-" {
                Some(items.len())
            } else {
                step.parse().ok()
            };
            match (at, change) {
                (Some(at), Edit::Add(new)) if rest.is_empty() && at <= items.len() => items.insert(at, new),
                (Some(at), Edit::Remove) if rest.is_empty() && at < items.len() => drop(items.remove(at)),
                (Some(at), change) if at < items.len() => {
                    items[at] = edit(std::mem::take(&mut items[at]), rest, change)?
                }
                (_, Edit::Remove) => {}
                _ => bail!("`{step}` is not a place in an array of {}", items.len()),
            }
            Ok(items.into())
        }
        (Value::Object(mut object), change) => {
            match (object.remove(step), change) {
                (old, Edit::Remove) if rest.is_empty() || old.is_none() => {}
                (old, change) => object.insert(step.as_str(), edit(old.unwrap_or_default(), rest, change)?),
            }
            Ok(object.into())
        }
        (other, Edit::Remove) => Ok(other),
        (Value::None | Value::Null, change) => edit(Value::Object(Default::default()), path, change),
        (other, _) => bail!("a {} has no `{step}`", other.type_name()),
    }
}
