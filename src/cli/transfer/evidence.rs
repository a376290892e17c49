//! Which conventions a file can be written in, going by its cells. `28.11.2023` shows that `03.04.2024` is in April.

use std::collections::BTreeMap;

/// For each column, the conventions `C` under which every cell so far makes sense.
pub struct Evidence<C> {
    possible: BTreeMap<usize, Vec<C>>,
}

impl<C: Copy + PartialEq> Evidence<C> {
    pub fn new() -> Self {
        Self {
            possible: BTreeMap::new(),
        }
    }

    /// `readings` has what a cell means under each convention that fits it.
    pub fn observe<V>(&mut self, column: usize, readings: &[(C, V)]) {
        let fitting = || readings.iter().map(|(convention, _)| *convention);
        let possible = self.possible.entry(column).or_insert_with(|| fitting().collect());
        possible.retain(|convention| fitting().any(|other| other == *convention));
    }

    pub fn possible(&self, column: usize) -> &[C] {
        self.possible.get(&column).map_or(&[], Vec::as_slice)
    }

    /// Drops the readings that the column rules out. If several are left, the other columns have a say.
    pub fn narrow<V>(&self, column: usize, readings: &mut Vec<(C, V)>) {
        readings.retain(|(convention, _)| self.possible(column).contains(convention));
        let fits_file = |(convention, _): &(C, V)| self.possible.values().all(|column| column.contains(convention));
        if readings.iter().any(fits_file) {
            readings.retain(fits_file);
        }
    }
}

/// The value, if there are readings and they all give it.
pub fn agreed<C, V: PartialEq + Clone>(readings: &[(C, V)]) -> Option<V> {
    let (_, first) = readings.first()?;
    readings.iter().all(|(_, value)| value == first).then(|| first.clone())
}
