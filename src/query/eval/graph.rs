//! Steps in a path: which records they start from, and how their results are nested.

use super::Scope;
use crate::error::Result;
use crate::query::syntax::Part;
use crate::value::Value;

impl Scope<'_> {
    /// Follows a path that starts with a step.
    pub(super) fn walk_steps(&self, start: &Value, path: &[Part]) -> Result<Value> {
        let (steps, rest) = path.split_at(taken_together(path));
        let reached = match start {
            Value::Array(_) | Value::Set(_) => return self.walk_steps_from_each(start, path),
            Value::Record(id, _) => self.source.traverse(id, steps, self)?,
            Value::Object(row) if let Some(id) = row.id() => self.source.traverse(id, steps, self)?,
            Value::Object(_) => Vec::new().into(),
            _ => Value::None,
        };
        let (Value::Array(records), Some(Part::Step(_))) = (&reached, rest.first()) else {
            return self.walk(&reached, rest);
        };
        let results = self.map(records, |record| self.walk(record, rest))?;
        Ok(results.elements().iter().flat_map(Value::elements).cloned().collect())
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

/// How many parts at the start of a path give one flat list: steps in a row, with the filters between them.
///
/// As in SurrealDB, a step after `[WHERE …]` starts anew from each record that has passed. So the list ends at that
/// filter if something later would tell the difference, as a `LIMIT` or `[0]` does.
fn taken_together(path: &[Part]) -> usize {
    let is_step_or_filter = |part: &&Part| matches!(part, Part::Step(_) | Part::Where(_));
    let in_a_row = path.iter().take_while(is_step_or_filter).count();
    let (steps, rest) = path.split_at(in_a_row);
    let is_step_after_filter = |pair: &[Part]| matches!(pair, [Part::Where(_), Part::Step(_)]);
    let Some(filter) = steps.windows(2).position(is_step_after_filter) else {
        return in_a_row;
    };
    let has_clauses = |part: &Part| matches!(part, Part::Step(step) if step.shapes_result());
    let rest_reads_each = matches!(rest.first(), None | Some(Part::Field(_) | Part::Pick(_) | Part::All));
    if rest_reads_each && !steps[filter..].iter().any(has_clauses) {
        in_a_row
    } else {
        filter + 1
    }
}

/// All that is not an array or a set, at any depth.
pub(super) fn flattened(value: &Value) -> Vec<Value> {
    match value {
        Value::Array(items) | Value::Set(items) => items.iter().flat_map(flattened).collect(),
        other => vec![other.clone()],
    }
}
