//! `string::distance::` and `string::similarity::` functions.

use fuzzy_matcher::FuzzyMatcher;
use fuzzy_matcher::skim::SkimMatcherV2;

use super::{Args, Function, ok, pure};
use crate::error::Result;
use crate::value::Value;

pub const FUNCTIONS: &[Function] = &[
    pure("string::distance::damerau_levenshtein", 2..=2, |args| {
        compare(args, strsim::damerau_levenshtein)
    }),
    pure("string::distance::hamming", 2..=2, |args| {
        ok(strsim::hamming(args.text(0)?, args.text(1)?).map_err(|_| args.wants(1, "as long as argument 1"))?)
    }),
    pure("string::distance::levenshtein", 2..=2, |args| {
        compare(args, strsim::levenshtein)
    }),
    pure("string::distance::normalized_damerau_levenshtein", 2..=2, |args| {
        compare(args, strsim::normalized_damerau_levenshtein)
    }),
    pure("string::distance::normalized_levenshtein", 2..=2, |args| {
        compare(args, strsim::normalized_levenshtein)
    }),
    pure("string::distance::osa", 2..=2, |args| {
        compare(args, strsim::osa_distance)
    }),
    pure("string::similarity::fuzzy", 2..=2, |args| compare(args, fuzzy)),
    pure("string::similarity::jaro", 2..=2, |args| compare(args, strsim::jaro)),
    pure("string::similarity::jaro_winkler", 2..=2, |args| {
        compare(args, strsim::jaro_winkler)
    }),
    pure("string::similarity::smithwaterman", 2..=2, |args| compare(args, fuzzy)),
    pure("string::similarity::sorensen_dice", 2..=2, |args| {
        ok(strsim::sorensen_dice(args.text(0)?, args.text(1)?))
    }),
];

/// These measures fill a table with a cell for each pair of characters, and cannot be interrupted.
/// The table counts as a value, which bounds both their memory and their time.
fn compare<T: Into<Value>>(args: &Args, measure: fn(&str, &str) -> T) -> Result<Value> {
    let a = args.text(0)?;
    let b = args.text(1)?;
    let cells = (a.chars().count() + 1).saturating_mul(b.chars().count() + 1);
    args.reserve(cells, size_of::<usize>())?;
    args.scope.budget().weigh(cells)?;
    ok(measure(a, b))
}

fn fuzzy(text: &str, pattern: &str) -> i64 {
    SkimMatcherV2::default()
        .ignore_case()
        .fuzzy_match(text, pattern)
        .unwrap_or(0)
}
