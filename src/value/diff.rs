//! The difference between two values as JSON Patch, with SurrealDB's `change` operation for text.

use diff_match_patch_rs::{Compat, DiffMatchPatch, PatchInput};

use super::Value;
use crate::object;

/// Longer text is replaced whole: a text diff takes quadratic time at worst.
const LONGEST_DIFFED_TEXT: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Exact,
    SurrealDb,
}

/// What SurrealDB sends, which does not always apply as it stands: names are not escaped, an array's
/// removed places are listed upwards, and `1` to `1.0` is no change.
pub fn surrealdb_diff(before: &Value, after: &Value) -> Value {
    let mut operations = Vec::new();
    collect(before, after, "", Dialect::SurrealDb, &mut operations);
    operations.into()
}

/// A patch that turns `before` into exactly `after`.
pub fn diff(before: &Value, after: &Value) -> Value {
    let mut operations = Vec::new();
    // The path `/` is read as the whole value, so it cannot name a field whose name is empty.
    let unnamed = [before, after].map(|value| {
        if let Value::Object(object) = value {
            object.get("")
        } else {
            None
        }
    });
    match unnamed {
        [None, None] => collect(before, after, "", Dialect::Exact, &mut operations),
        _ if before.is_identical(after) => {}
        _ => operations.push(object! { "op" => "replace", "path" => "", "value" => after.clone() }.into()),
    }
    operations.into()
}

fn collect(before: &Value, after: &Value, path: &str, dialect: Dialect, out: &mut Vec<Value>) {
    let exact = dialect == Dialect::Exact;
    if before.is_identical(after) || (!exact && before == after) {
        return;
    }
    let child = |name: &str| {
        if exact {
            format!("{path}/{}", name.replace('~', "~0").replace('/', "~1"))
        } else {
            format!("{path}/{name}")
        }
    };
    let remove = |path: String| Value::from(object! { "op" => "remove", "path" => path });
    let set =
        |op: &str, path: &str, value: Value| Value::from(object! { "op" => op, "path" => path, "value" => value });
    match (before.plain(), after.plain()) {
        (Value::Object(before), Value::Object(after)) => {
            out.extend(
                before
                    .iter()
                    .filter(|(name, _)| after.get(name).is_none())
                    .map(|(name, _)| remove(child(name))),
            );
            for (name, value) in after.iter() {
                match before.get(name) {
                    Some(old) => collect(old, value, &child(name), dialect, out),
                    None => out.push(set("add", &child(name), value.clone())),
                }
            }
        }
        (Value::Array(before), Value::Array(after)) => {
            for (at, value) in after.iter().enumerate() {
                match before.get(at) {
                    Some(old) => collect(old, value, &format!("{path}/{at}"), dialect, out),
                    None => out.push(set("add", &format!("{path}/{at}"), value.clone())),
                }
            }
            // From the end, so that each index still holds when its turn comes.
            let mut gone = Vec::from_iter(after.len()..before.len());
            if exact {
                gone.reverse();
            }
            out.extend(gone.into_iter().map(|at| remove(format!("{path}/{at}"))));
        }
        (Value::String(old), Value::String(new)) => out.push(match text_patch(old, new, exact) {
            Some(patch) => set("change", path, patch.into()),
            None => set("replace", path, after.clone()),
        }),
        _ => out.push(set("replace", path, after.clone())),
    }
}

fn text_patch(before: &str, after: &str, exact: bool) -> Option<String> {
    if before.len() > LONGEST_DIFFED_TEXT || after.len() > LONGEST_DIFFED_TEXT {
        return None;
    }
    // Patches count characters here and UTF-16 units in JavaScript; the two agree up to U+FFFF. An emoji
    // after the last change moves no hunk, though it makes a header's length wrong for JavaScript.
    let same_end = before
        .chars()
        .rev()
        .zip(after.chars().rev())
        .take_while(|(a, b)| a == b)
        .count();
    let harmless = if exact { 0 } else { same_end };
    let counts_alike = |text: &str| text.chars().rev().skip(harmless).all(|c| c.len_utf16() == 1);
    if !counts_alike(before) || !counts_alike(after) {
        return None;
    }
    let mut differ = DiffMatchPatch::new();
    differ.set_timeout(Some(10));
    let patches = differ
        .patch_make(PatchInput::<Compat>::new_text_text(before, after))
        .ok()?;
    Some(
        differ
            .patch_to_text(&patches)
            .split_inclusive('\n')
            .map(with_lengths)
            .collect(),
    )
}

/// SurrealDB writes a length of 1 in a header such as `@@ -1,1 +1,5 @@`, where the library leaves it out.
fn with_lengths(line: &str) -> String {
    let Some(spans) = line.strip_prefix("@@ ").and_then(|rest| rest.strip_suffix(" @@\n")) else {
        return line.into();
    };
    let spans = spans.split(' ').map(|span| {
        if span.contains(',') {
            span.into()
        } else {
            format!("{span},1")
        }
    });
    format!("@@ {} @@\n", spans.collect::<Vec<_>>().join(" "))
}
