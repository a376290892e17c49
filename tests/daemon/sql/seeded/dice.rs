//! Random choices that a seed fixes.

use std::cell::RefCell;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

/// It rolls through a shared reference, so that one `format!` can roll several times.
pub struct Dice(RefCell<StdRng>);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(StdRng::seed_from_u64(seed).into())
    }

    pub fn below(&self, end: usize) -> usize {
        self.0.borrow_mut().random_range(0..end)
    }

    /// Both ends can come up.
    pub fn between(&self, first: usize, last: usize) -> usize {
        first + self.below(last + 1 - first)
    }

    /// True so many times in a hundred.
    pub fn chance(&self, percent: usize) -> bool {
        self.below(100) < percent
    }

    pub fn pick<'a, T>(&self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }

    pub fn word<'a>(&self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }

    /// The text so many times in a hundred, and otherwise nothing.
    pub fn maybe(&self, percent: usize, text: impl Into<String>) -> String {
        if self.chance(percent) {
            text.into()
        } else {
            String::new()
        }
    }

    pub fn shuffled<T>(&self, mut items: Vec<T>) -> Vec<T> {
        items.shuffle(&mut *self.0.borrow_mut());
        items
    }
}
