//! Some of the columns of a mirror's row, as a SELECT or `.{…}` gives them.
//!
//! Reading a field that such an object lacks is an error. As NONE, it would make `!$row.banned` true in silence.

use super::Scope;
use super::origin::table_of;
use crate::error::{Result, bail};
use crate::value::{Object, Text, Value};

/// A field whose name differs by more letters than this is unlikely to have been meant.
const MAX_TYPOS: usize = 2;

impl Scope<'_> {
    /// Marks `part` if the row that it was made from is a mirror's.
    pub(super) fn part_of_row(&self, row: &Value, part: Value) -> Value {
        let is_of_mirror = match row {
            _ if !self.source.has_mirrors() => false,
            Value::Object(fields) if fields.is_partial_row() => true,
            _ => {
                let columns = table_of(row).and_then(|table| self.source.columns(table));
                columns.is_some_and(|columns| columns.is_mirror())
            }
        };
        if is_of_mirror { part.into_partial_row() } else { part }
    }

    /// The same for `SELECT * OMIT …`. Only its id can tell that a field is hidden, and not misspelt.
    pub(super) fn rest_of_row(&self, row: &Value, rest: Value) -> Value {
        let columns = table_of(row).and_then(|table| self.source.columns(table));
        if table_of(&rest).is_none() && columns.is_some_and(|columns| !columns.restricted_fields().is_empty()) {
            return rest;
        }
        self.part_of_row(row, rest)
    }

    pub(super) fn check_partial_row(&self, row: &Object, name: &Text) -> Result<()> {
        if !row.is_partial_row() || row.get(name).is_some() {
            return Ok(());
        }
        let columns = row.id().and_then(|id| self.source.columns(id.table()));
        if let Some(columns) = &columns
            && columns.restricted_fields().contains(&name.as_str())
        {
            return Ok(());
        }
        let wanted: String = name.chars().take(64).flat_map(char::to_lowercase).collect();
        let distance =
            |field: &Text| strsim::levenshtein(&wanted, &field.chars().take(64).collect::<String>().to_lowercase());
        let nearest = row.iter().map(|(field, _)| (distance(field), field)).min();
        if let Some((_, nearest)) = nearest.filter(|(distance, _)| *distance <= MAX_TYPOS) {
            bail!(
                "This row of a mirror has no field `{name}`. Did you mean `{nearest}`? If not, add `{name}` to the fields that are selected"
            );
        }
        if let Some(columns) = columns {
            columns.check_column(name)?;
        }
        bail!("This row of a mirror has no field `{name}`. Add it to the fields that are selected")
    }
}
