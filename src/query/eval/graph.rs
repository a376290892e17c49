//! Steps in a path: which records they start from, and how their results are nested.

use super::Scope;
use crate::error::Result;
use crate::query::syntax::Part;
use crate::value::Value;

impl Scope<'_> {
    /// Follows a path that starts with a step.
    pub(super) fn walk_steps(&self, start: &Value, path: &[Part]) -> Result<Value> {
        // Steps in a row, with the filters between them, give one flat list.
        let in_a_row = path
            .iter()
            .take_while(|part| matches!(part, Part::Step(_) | Part::Where(_)));
        let (steps, rest) = path.split_at(in_a_row.count());
        let reached = match start {
            Value::Array(_) | Value::Set(_) => return self.walk_steps_from_each(start, path),
            Value::Record(id, _) => self.source.traverse(id, steps, self)?,
            Value::Object(row) if let Some(id) = row.id() => self.source.traverse(id, steps, self)?,
            Value::Object(_) => Vec::new().into(),
            _ => Value::None,
        };
        self.walk(&reached, rest)
    }

    /// As in SurrealDB, a last step gives one flat list, and a longer path one result for each record.
    fn walk_steps_from_each(&self, starts: &Value, path: &[Part]) -> Result<Value> {
        let results = self.map(&flattened(starts), |start| self.walk_steps(start, path))?;
        Ok(if path.len() == 1 {
            flattened(&results).into()
        } else {
            results
        })
    }
}

/// All that is not an array or a set, at any depth.
pub(super) fn flattened(value: &Value) -> Vec<Value> {
    match value {
        Value::Array(items) | Value::Set(items) => items.iter().flat_map(flattened).collect(),
        other => vec![other.clone()],
    }
}
