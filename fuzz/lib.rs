//! The checks live among the tests, so that every test run compiles them and replays what they found.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/language/evaluate.rs"]
mod evaluate;
#[path = "../tests/language/fuzz_checks.rs"]
mod fuzz_checks;
#[path = "../tests/language/fuzz_sql.rs"]
mod fuzz_sql;

pub use fuzz_checks::*;
pub use fuzz_sql::sql;
