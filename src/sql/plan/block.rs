//! A block: a query or a subquery with a frame of its own, so that its result can be kept and shared.
//!
//! A block first answers its *questions*: all that its steps need and that does not depend on their rows,
//! such as a parameter, or whether this user may read channel 7. The [`Body`] is given only the answers.
//! So whoever gets the same answers can share its result, and nothing in it can ask who they are.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::expr::{Column, Expr, SortKey};
use super::stage::Stage;
use super::step::Steps;
use crate::sql::scalar::Datum;
use crate::value::digest::sha256;

/// The values of some columns.
pub type Row = Arc<[Datum]>;

#[derive(Debug)]
pub struct Block {
    /// The frame for its questions has this many columns. The arguments are the first.
    pub width: usize,
    pub questions: Vec<Expr>,
    pub body: Body,
    /// It is greater than that of any block that it reads.
    pub height: u8,
    pub digest: u128,
}

#[derive(Debug)]
pub struct Body {
    /// Its frame has this many columns. The answers are the first.
    pub width: usize,
    pub steps: Steps,
    pub outputs: Vec<Column>,
    /// Its rows are looked up by these.
    pub key: Vec<SortKey>,
    /// The same steps, as they are kept up to date.
    pub stage: Stage,
    pub digest: u128,
}

impl PartialEq for Block {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for Block {}

impl Hash for Block {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

/// Bytes that are the same exactly for identical values.
pub fn exact_bytes(value: &(impl Hash + ?Sized)) -> Vec<u8> {
    struct Collector(Vec<u8>);

    impl Hasher for Collector {
        fn write(&mut self, bytes: &[u8]) {
            self.0.extend_from_slice(bytes);
        }

        fn finish(&self) -> u64 {
            0
        }
    }

    let mut collector = Collector(Vec::with_capacity(128));
    value.hash(&mut collector);
    collector.0
}

/// A cryptographic hash, because users choose the parts, and a collision would show one user another's rows.
pub fn digest_of(value: &(impl Hash + ?Sized)) -> u128 {
    u128::from_be_bytes(sha256(&exact_bytes(value)))
}
