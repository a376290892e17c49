//! PostgreSQL's built-in operators, functions and aggregates, each under its own signature.
//!
//! An operator is a function that is named by its symbol. The binder picks among those of one name as
//! PostgreSQL does, so a name has all of PostgreSQL's signatures for the types that we know.

mod registry;
mod signature;

use std::sync::LazyLock;

pub use registry::{Body, Builtin, Call, Comparison, Emit, Registry};
pub use signature::{Parameter, Pattern, Returns, Signature};

static ALL: LazyLock<Registry> = LazyLock::new(|| {
    let registry = Registry::default();
    registry
});

/// All that have this name.
pub fn named(name: &str) -> &'static [Builtin] {
    ALL.named(name)
}

pub fn all() -> impl Iterator<Item = &'static Builtin> {
    ALL.all()
}
