//! Functions that belong to no family.

use super::{Function, Purity};

pub const FUNCTIONS: &[Function] =
    &[Function { name: "not", arity: 1..=1, purity: Purity::Pure, body: |args, _| Ok((!args[0].is_truthy()).into()) }];
