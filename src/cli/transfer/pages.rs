//! Reads a table in pages, by id.

use std::ops::Bound;

use super::BATCH;
use crate::cli::connection::Connection;
use crate::cli::failure::{Exit, Outcome};
use crate::object;
use crate::value::text::Name;
use crate::value::{Object, Range, RecordId, Value};

pub struct Pages<'a> {
    table: &'a str,
    /// The id of the last row that was read.
    last: Option<RecordId>,
    rows_per_page: usize,
}

impl<'a> Pages<'a> {
    pub fn of(table: &'a str) -> Self {
        Self {
            table,
            last: None,
            rows_per_page: BATCH,
        }
    }

    /// `None` after the last row.
    pub async fn next(&mut self, connection: &mut Connection) -> Outcome<Option<Vec<Object>>> {
        let page = loop {
            match self.select(connection).await {
                // So many rows may be more than one reply can hold.
                Err(failure) if failure.exit == Exit::Failed && self.rows_per_page > 1 => self.rows_per_page /= 2,
                page => break page?,
            }
        };
        let as_row = |row: &Value| {
            if let Value::Object(row) = row {
                Some(row.clone())
            } else {
                None
            }
        };
        let rows: Vec<Object> = page.elements().iter().filter_map(as_row).collect();
        let Some(last) = rows.last().and_then(Object::id) else {
            return Ok(None);
        };
        self.last = Some(last.clone());
        Ok(Some(rows))
    }

    async fn select(&self, connection: &mut Connection) -> Outcome<Value> {
        let (from, variables) = match &self.last {
            None => (Name(self.table).to_string(), Object::default()),
            Some(last) => {
                let keys = Range {
                    start: Bound::Excluded(last.key().clone()),
                    end: Bound::Unbounded,
                };
                let rest = RecordId::new(last.table().clone(), Value::Range(keys.into()));
                ("$rest".into(), object! { "rest" => rest })
            }
        };
        connection
            .run(
                &format!("SELECT * FROM {from} ORDER BY id LIMIT {}", self.rows_per_page),
                variables,
            )
            .await
    }
}
