//! Gathers a result's changes into `ROWS` frames of bounded size.

use super::bind::Call;
use super::result::RowChange;
use crate::object;
use crate::protocol::{Action, Notice, RowOp};
use crate::query::syntax::Projection;
use crate::value::postgres::Numeric;
use crate::value::{Object, RecordId, Text, Value, diff};

/// A frame ends with the row that takes it past this weight.
const FRAME: usize = 128 << 10;

pub struct RowFrames {
    as_patches: bool,
    is_ordered: bool,
    changes: Vec<Value>,
    weight: usize,
}

impl RowFrames {
    pub fn new(call: &Call) -> Self {
        let select = call.select().map(|call| &call.select);
        Self {
            as_patches: select.is_some_and(|select| select.projection == Projection::Diff),
            is_ordered: call.is_ordered(),
            changes: Vec::new(),
            weight: 0,
        }
    }

    /// Gives a frame, if this change fills one.
    pub fn push(&mut self, change: RowChange) -> Option<Notice> {
        let (op, id, placed) = match change {
            RowChange::Update {
                id, old_id, new, index, ..
            } if !old_id.is_identical(id) && !record(old_id).is_identical(&record(id)) => {
                self.changes
                    .push(object! { "op" => <&str>::from(RowOp::Leave), "record" => record(old_id) }.into());
                (RowOp::Enter, id, Some((new, index)))
            }
            RowChange::Enter { id, result, index } => (RowOp::Enter, id, Some((result, index))),
            RowChange::Update {
                id, old, new, index, ..
            } if self.as_patches => (RowOp::Update, id, Some((diff(old, &new), index))),
            RowChange::Update { id, new, index, .. } => (RowOp::Update, id, Some((new, index))),
            RowChange::Leave { id, is_deleted: true } => (RowOp::Delete, id, None),
            RowChange::Leave { id, is_deleted: false } => (RowOp::Leave, id, None),
        };
        // In the order of their names, so that the object need not sort them.
        let mut fields: Vec<(Text, Value)> = Vec::with_capacity(4);
        if let Some((_, index)) = placed.as_ref().filter(|_| self.is_ordered) {
            fields.push(("index".into(), (*index).into()));
        }
        fields.push(("op".into(), <&str>::from(op).into()));
        fields.push(("record".into(), record(id)));
        fields.extend(placed.map(|(result, _)| ("result".into(), result)));
        let change = Object::from(fields);
        self.weight += change.weight();
        self.changes.push(change.into());
        if self.weight < FRAME { None } else { self.finish() }
    }

    /// The frame with whatever is left.
    pub fn finish(&mut self) -> Option<Notice> {
        if self.changes.is_empty() {
            return None;
        }
        self.weight = 0;
        Some(Notice::new(
            Action::Rows,
            [("changes", std::mem::take(&mut self.changes).into())],
        ))
    }
}

fn record(id: &RecordId) -> Value {
    if id.is_opaque() {
        id.key().clone()
    } else {
        spelled(&id.clone().into())
    }
}

/// Equal numbers in one spelling. `t:[2]` and `t:[2f]` are one row or group, but a client tells rows apart by their text.
fn spelled(value: &Value) -> Value {
    match value.plain() {
        Value::Float(_) | Value::Real(_) | Value::Decimal(_) if let Some(whole) = value.as_int() => whole.into(),
        Value::Numeric(Numeric::Short(number)) => spelled(&Value::Decimal(*number)),
        Value::Decimal(number) => {
            let float = number.to_string().parse().map(Value::Float);
            float
                .ok()
                .filter(|float| float == value)
                .unwrap_or(Value::Decimal(number.normalize()))
        }
        Value::Record(id, _) if matches!(id.key(), Value::Array(_) | Value::Object(_)) => {
            RecordId::new(id.table().clone(), spelled(id.key())).into()
        }
        Value::Array(items) => items.iter().map(spelled).collect(),
        Value::Set(items) => Value::set(items.iter().map(spelled)),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| (name.clone(), spelled(value)))
            .collect::<Object>()
            .into(),
        _ => value.clone(),
    }
}
