//! PostgreSQL's built-in operators, functions and aggregates, each under its own signature.
//!
//! An operator is a function that is named by its symbol. The binder picks among those of one name as
//! PostgreSQL does, so a name has all of PostgreSQL's signatures for the types that we know.

mod aggregates;
mod arithmetic;
mod arrays;
mod call;
mod comparisons;
mod formatting;
mod json;
mod mathematics;
mod network;
mod patterns;
mod ranges;
mod registry;
mod signature;
mod temporal;
mod text;

use std::sync::LazyLock;

pub use aggregates::RunningSum;
pub use arrays::{slice, stack, subscript};
use call::bytes_of;
pub use json::{json_to_record, json_to_records};
pub use registry::{Body, Builtin, Call, Comparison, Emit, Registry};
pub use signature::{Parameter, Pattern, Returns, Signature};

static ALL: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry::default();
    aggregates::register(&mut registry);
    arithmetic::register(&mut registry);
    arrays::register(&mut registry);
    comparisons::register(&mut registry);
    formatting::register(&mut registry);
    json::register(&mut registry);
    mathematics::register(&mut registry);
    network::register(&mut registry);
    patterns::register(&mut registry);
    ranges::register(&mut registry);
    temporal::register(&mut registry);
    text::register(&mut registry);
    registry
});

/// All that have this name.
pub fn named(name: &str) -> &'static [Builtin] {
    ALL.named(name)
}

pub fn all() -> impl Iterator<Item = &'static Builtin> {
    ALL.all()
}
