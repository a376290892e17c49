//! The client's copy of a SYNC result.

use std::collections::BTreeMap;

use super::limits::LIMITS;
use crate::error::Result;
use crate::protocol::RowOp;
use crate::value::{Value, patch};

#[derive(Default)]
pub struct Mirror {
    rows: BTreeMap<Value, Value>,
    /// The records by place, if the query has ORDER BY.
    order: Vec<Value>,
}

impl Mirror {
    /// `change` is one of a `ROWS` frame's. With `is_diff`, an update holds a patch.
    pub fn apply(&mut self, change: &Value, is_diff: bool) -> Result<()> {
        let record = change.field("record");
        let result = change.field("result");
        let before = self.rows.remove(record);
        if before.is_some() {
            self.order.retain(|other| other != record);
        }
        let op = change.field("op").as_text().and_then(|name| name.parse().ok());
        let row = match op {
            Some(RowOp::Update) if is_diff => patch(before.unwrap_or_default(), result, LIMITS)?,
            Some(RowOp::Enter | RowOp::Update) => result.clone(),
            _ => return Ok(()),
        };
        self.rows.insert(record.clone(), row);
        if let Some(index) = change.field("index").as_int() {
            self.order.insert(self.order.len().min(index as usize), record.clone());
        }
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    pub fn first(&self, count: usize) -> Vec<&Value> {
        if self.order.is_empty() {
            return self.rows.values().take(count).collect();
        }
        self.order
            .iter()
            .filter_map(|record| self.rows.get(record))
            .take(count)
            .collect()
    }
}
