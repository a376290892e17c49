//! The language and its values, with no store behind them.

mod codecs;
mod evaluate;
mod functions;
mod fuzz_checks;
mod fuzz_findings;
mod fuzz_sql;
mod order;
mod parser;
mod printing;
mod sizes;
mod values;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run. `PROPTEST_CASES` asks for more.
fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
