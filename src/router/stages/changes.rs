//! Rows with how many copies of each have come or gone.

use ahash::AHashMap;
use smallvec::SmallVec;

use crate::sql::plan::Row;

/// Most passes change a row or two. Comparing a row with so few costs less than hashing it.
const FEW: usize = 4;

#[derive(Default)]
pub struct Changes {
    first: SmallVec<[(Row, i64); FEW]>,
    rest: Option<AHashMap<Row, i64>>,
}

impl Changes {
    pub fn add(&mut self, row: Row, times: i64) {
        if let Some((_, own)) = self.first.iter_mut().find(|(known, _)| *known == row) {
            *own += times;
        } else if self.first.len() < FEW {
            self.first.push((row, times));
        } else {
            *self.rest.get_or_insert_default().entry(row).or_default() += times;
        }
    }

    pub fn add_all<'r>(&mut self, rows: impl IntoIterator<Item = &'r Row>, times: i64) {
        rows.into_iter().for_each(|row| self.add(row.clone(), times));
    }

    fn iter(&self) -> impl Iterator<Item = (&Row, i64)> {
        let first = self.first.iter().map(|(row, times)| (row, *times));
        let rest = self.rest.iter().flatten().map(|(row, times)| (row, *times));
        first.chain(rest)
    }

    pub fn gone(&self) -> impl Iterator<Item = (&Row, i64)> {
        self.iter().filter(|(_, times)| *times < 0)
    }

    pub fn come(&self) -> impl Iterator<Item = (&Row, i64)> {
        self.iter().filter(|(_, times)| *times > 0)
    }

    /// Those that have gone are first, so that a row that takes another's place finds it free.
    pub fn all(&self) -> impl Iterator<Item = (&Row, i64)> {
        self.gone().chain(self.come())
    }
}
