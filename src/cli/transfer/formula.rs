//! Keeps a spreadsheet from running text as a formula, by writing a `'` before it. Reading takes that off again.
//!
//! A spreadsheet may split the file at another separator than ours, and then pays no heed to our quotes. So a cell
//! can begin after any usual separator or line break within the text: `a;=1` is written `a;'=1`.

const SEPARATORS: [char; 5] = [',', ';', '\t', '\r', '\n'];
const FORMULA_STARTS: [char; 4] = ['=', '+', '-', '@'];
/// A spreadsheet may drop spaces and double quotes. Text that has a `'` of its own gets another, to read back the same.
const SKIPPED: [char; 3] = ['\'', ' ', '"'];

/// `part` runs from the text's start, or from a separator, up to and including the next separator.
fn needs_guard(part: &str, is_first: bool) -> bool {
    let rest = part.trim_start_matches(SKIPPED);
    rest.starts_with(FORMULA_STARTS) || (is_first && rest.starts_with(['\t', '\r', '\n']))
}

pub fn guarded(text: &str) -> String {
    let mut cell = String::with_capacity(text.len());
    for (at, part) in text.split_inclusive(SEPARATORS).enumerate() {
        if needs_guard(part, at == 0) {
            cell.push('\'');
        }
        cell.push_str(part);
    }
    cell
}

pub fn unguarded(cell: &str) -> String {
    let mut text = String::with_capacity(cell.len());
    for (at, part) in cell.split_inclusive(SEPARATORS).enumerate() {
        match part.strip_prefix('\'') {
            Some(rest) if needs_guard(rest, at == 0) => text.push_str(rest),
            _ => text.push_str(part),
        }
    }
    text
}
