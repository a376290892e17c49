//! The rows of a stage's input, each with what it has given.

use ahash::AHashMap;
use slab::Slab;

use super::pass::{Outdated, Pass};
use crate::sql::plan::Row;

/// Each row has a number that its reads are noted by.
#[derive(Clone, Default)]
pub struct Inputs<T> {
    pub entries: Slab<Entry<T>>,
    numbers: AHashMap<Row, u32>,
}

#[derive(Clone)]
pub struct Entry<T> {
    pub row: Row,
    pub times: i64,
    pub given: T,
}

impl<T: Default> Inputs<T> {
    pub fn find(&mut self, row: &Row) -> Option<(u32, &mut Entry<T>)> {
        let number = *self.numbers.get(row)?;
        Some((number, &mut self.entries[number as usize]))
    }

    pub fn insert(&mut self, row: &Row, times: i64, pass: &mut Pass) -> (u32, &mut Entry<T>) {
        pass.keep(std::slice::from_ref(row));
        let number = self.entries.insert(Entry {
            row: row.clone(),
            times,
            given: T::default(),
        });
        self.numbers.insert(row.clone(), number as u32);
        (number as u32, &mut self.entries[number])
    }

    pub fn remove(&mut self, number: u32, pass: &mut Pass) {
        let entry = self.entries.remove(number as usize);
        self.numbers.remove(&entry.row);
        pass.release(&[entry.row]);
    }

    /// The numbers of those that must be evaluated whole again.
    pub fn outdated(&self, outdated: &Outdated) -> Vec<u32> {
        if outdated.is_replanned {
            return self.entries.iter().map(|(number, _)| number as u32).collect();
        }
        let numbers = outdated.whole.iter().copied();
        numbers
            .filter(|number| self.entries.contains(*number as usize))
            .collect()
    }
}
