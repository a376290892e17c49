//! Gathers a result's changes into `ROWS` frames of bounded size.

use crate::error::Result;
use crate::object;
use crate::query::syntax::{Projection, Select};
use crate::router::flow::Out;
use crate::router::frame::Notice;
use crate::value::{Object, RecordId, Value, diff};

/// A frame ends with the row that takes it past this weight.
const FRAME: usize = 128 << 10;

pub struct Rows<'a> {
    out: Out<'a>,
    as_patches: bool,
    with_index: bool,
    changes: Vec<Value>,
    weight: usize,
}

impl<'a> Rows<'a> {
    pub fn new(select: &Select, out: Out<'a>) -> Self {
        Self {
            out,
            as_patches: select.projection == Projection::Diff,
            with_index: !select.order.is_empty(),
            changes: Vec::new(),
            weight: 0,
        }
    }

    pub fn enter(&mut self, id: &RecordId, result: Value, index: usize) -> Result<()> {
        self.placed(object! { "op" => "enter", "record" => record(id), "result" => result }, index)
    }

    /// Sends nothing if the client could not tell the difference.
    pub fn update(&mut self, id: &RecordId, old: &Value, new: Value, index: usize, has_moved: bool) -> Result<()> {
        if old.is_identical(&new) && !(has_moved && self.with_index) {
            return Ok(());
        }
        let result = if self.as_patches { diff(old, &new) } else { new };
        self.placed(object! { "op" => "update", "record" => record(id), "result" => result }, index)
    }

    pub fn leave(&mut self, id: &RecordId, is_deleted: bool) -> Result<()> {
        self.push(object! { "op" => if is_deleted { "delete" } else { "leave" }, "record" => record(id) })
    }

    fn placed(&mut self, mut change: Object, index: usize) -> Result<()> {
        if self.with_index {
            change.insert("index", index);
        }
        self.push(change)
    }

    fn push(&mut self, change: Object) -> Result<()> {
        self.weight += change.weight();
        self.changes.push(change.into());
        if self.weight < FRAME { Ok(()) } else { self.finish() }
    }

    pub fn finish(&mut self) -> Result<()> {
        self.weight = 0;
        if self.changes.is_empty() {
            Ok(())
        } else {
            (self.out)(Notice::new("ROWS", [("changes", std::mem::take(&mut self.changes).into())]))
        }
    }
}

fn record(id: &RecordId) -> Value {
    spelled(&id.clone().into())
}

/// Equal numbers in one spelling. `t:[2]` and `t:[2f]` are one row or group, but a client tells rows apart by their text.
fn spelled(value: &Value) -> Value {
    match value {
        Value::Float(_) | Value::Decimal(_) if let Some(whole) = value.as_int() => whole.into(),
        Value::Decimal(number) => {
            let float = number.to_string().parse().map(Value::Float);
            float.ok().filter(|float| float == value).unwrap_or(Value::Decimal(number.normalize()))
        }
        Value::Record(id, _) if matches!(id.key(), Value::Array(_) | Value::Object(_)) => {
            RecordId::new(id.table().clone(), spelled(id.key())).into()
        }
        Value::Array(items) => items.iter().map(spelled).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| (name.clone(), spelled(value))).collect::<Object>().into()
        }
        _ => value.clone(),
    }
}
