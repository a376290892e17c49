//! Rows that are equal to SQL, but perhaps not identical, as `1.5` and `1.50` are.

use super::machine::weight_of;
use crate::sql::plan::{Row, exact_bytes};

/// Each with how often it is there. There is seldom more than one.
#[derive(Clone, Default)]
pub struct Bag(Vec<(Row, i64)>);

impl Bag {
    /// With `times` below zero, it takes the row out. Gives how much heavier the bag has become.
    pub fn add(&mut self, row: Row, times: i64) -> isize {
        let weight = weight_of(&row) as isize;
        let Some(place) = self.0.iter().position(|(own, _)| *own == row) else {
            self.0.reserve_exact(1);
            self.0.push((row, times));
            // The first stands for all. It must be the same one in whatever order they came.
            self.0.sort_by_cached_key(|(row, _)| exact_bytes(row));
            return weight;
        };
        self.0[place].1 += times;
        if self.0[place].1 != 0 {
            return 0;
        }
        self.0.remove(place);
        -weight
    }

    pub fn first(&self) -> Option<&Row> {
        self.0.first().map(|(row, _)| row)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn all(&self) -> impl Iterator<Item = &Row> {
        let counted = self.0.iter();
        counted.flat_map(|(row, count)| std::iter::repeat_n(row, usize::try_from(*count).unwrap_or(0)))
    }
}
