//! Rows as a table that fits the terminal.

use std::collections::BTreeSet;

use console::{Alignment, measure_text_width, pad_str, style, truncate_str};

use super::text::escape_controls;
use crate::value::Value;

const GAP: &str = "  ";
const NARROWEST: usize = 6;
/// The column for rows that are not objects.
const VALUE: &str = "value";

pub struct Column {
    /// The header first.
    pub cells: Vec<String>,
    /// It is not narrowed to make room for others.
    pub is_whole: bool,
}

/// The header and a line for each row, or nothing if there are no rows.
pub fn lines(rows: &[&Value], width: usize) -> Vec<String> {
    if rows.is_empty() {
        return Vec::new();
    }
    let mut names = BTreeSet::new();
    for row in rows {
        match row {
            Value::Object(row) => names.extend(row.iter().map(|(name, _)| (name != "id", name.as_str()))),
            _ => _ = names.insert((true, VALUE)),
        }
    }
    // No more than could ever fit: rows of a schemaless table may each have fields of their own.
    let column = |(_, name): &(bool, &str)| {
        let cells = rows.iter().map(|row| cell(row, name));
        Column {
            cells: [escape_controls(name)].into_iter().chain(cells).collect(),
            is_whole: false,
        }
    };
    lay_out(
        &names.iter().take(width).map(column).collect::<Vec<_>>(),
        width,
        rows.len(),
    )
}

/// The header, and a line for each of `rows` rows.
pub fn lay_out(columns: &[Column], width: usize, rows: usize) -> Vec<String> {
    let widths = fit(columns, width);
    let line = |at: usize| {
        let cells = columns.iter().zip(&widths).map(|(column, width)| {
            let cell = &column.cells[at];
            if measure_text_width(cell) > *width {
                truncate_str(cell, *width, "…")
            } else {
                pad_str(cell, *width, Alignment::Left, None)
            }
        });
        let line = truncate_str(cells.collect::<Vec<_>>().join(GAP).trim_end(), width, "…").into_owned();
        if at == 0 { style(line).bold().to_string() } else { line }
    };
    (0..=rows).map(line).collect()
}

fn cell(row: &Value, name: &str) -> String {
    let value = if matches!(row, Value::Object(_)) || name != VALUE {
        row.field(name)
    } else {
        row
    };
    if value.is_none() {
        String::new()
    } else {
        escape_controls(&value.to_text())
    }
}

/// Narrows the widest columns until all fit in `room`, as far as they stay readable.
fn fit(columns: &[Column], room: usize) -> Vec<usize> {
    let widest = |column: &Column| {
        column
            .cells
            .iter()
            .map(|cell| measure_text_width(cell))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = columns.iter().map(widest).collect();
    let narrowed = |most: usize| {
        let each = columns.iter().zip(&widths);
        each.map(move |(column, width)| if column.is_whole { *width } else { most.min(*width) })
    };
    let total = |most: usize| narrowed(most).map(|width| width + GAP.len()).sum::<usize>();
    let most = (NARROWEST..=room)
        .rev()
        .find(|most| total(*most) <= room + GAP.len())
        .unwrap_or(NARROWEST);
    narrowed(most).collect()
}
