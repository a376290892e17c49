//! The built-in functions: their results, their manual, and the exact sum.

use std::collections::BTreeMap;

use lqrouter::query::functions::{self, Purity, Sum};
use lqrouter::value::{Limits, Value};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::evaluate::{check_cases, evaluate_within};
use crate::values::{assert_same, number};

#[test]
fn functions_give_these_results() {
    check_cases(include_str!("functions.txt"));
}

#[test]
fn the_manual_lists_every_function_with_its_arguments() {
    let manual = include_str!("../../docs/functions.md");
    let cells = manual
        .lines()
        .filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    let documented = cells
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .map(|signature| {
            let Some((name, params)) = signature.split_once('(') else {
                return (signature, None);
            };
            let params: Vec<_> = params.split([',', ')']).filter(|param| !param.is_empty()).collect();
            let least = params.iter().filter(|param| !param.ends_with(['?', '.'])).count();
            (
                name,
                Some(
                    least..=if signature.contains("...") {
                        usize::MAX
                    } else {
                        params.len()
                    },
                ),
            )
        });
    let built = functions::all().map(|function| (function.name, Some(function.arity.clone())));
    let built: BTreeMap<_, _> = built
        .chain(functions::constants().map(|(name, _)| (*name, None)))
        .collect();
    let documented: BTreeMap<_, _> = documented.collect();
    for name in built.keys().chain(documented.keys()) {
        assert_eq!(documented.get(name), built.get(name), "{name}");
    }
}

#[test]
fn no_function_panics_or_outgrows_the_limit() {
    const EDGES: &str = "NONE; 0; -1; 9223372036854775807; -9223372036854775808; NaN; -Infinity; 1e308; \
        79228162514264337593543950335dec; 0.0000000000000000000000000001dec; ''; 'é%'; []; [NaN, 1dec, -9223372036854775808]; \
        [79228162514264337593543950335dec, -79228162514264337593543950335dec]; time::minimum; time::maximum; 0s; \
        duration::max; (-1>..=9223372036854775807)";
    let edges: Vec<_> = EDGES.split("; ").collect();
    let limits = Limits {
        size: 4096,
        ..Limits::default()
    };
    for function in functions::all().filter(|function| function.purity != Purity::Slow) {
        for count in (0..=3).filter(|count| function.arity.contains(count)) {
            // Every pair, and one in seven of the triples.
            for case in (0..edges.len().pow(count as u32)).step_by(if count == 3 { 7 } else { 1 }) {
                let args: Vec<_> = (0..count as u32)
                    .map(|at| edges[case / edges.len().pow(at) % edges.len()])
                    .collect();
                let call = format!("{}({})", function.name, args.join(", "));
                let result = std::panic::catch_unwind(|| evaluate_within(&call, limits)).expect(&call);
                assert!(!result.is_ok_and(|value| value.weight() > limits.size), "{call}");
            }
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn removing_from_a_sum_undoes_adding(numbers in vec((number(), any::<bool>()), 0..12)) {
        let mut sum = Sum::from_iter(numbers.iter().map(|(number, _)| number));
        numbers.iter().filter(|(_, stays)| !stays).for_each(|(number, _)| sum.remove(number));
        let kept = numbers.iter().rev().filter(|(_, stays)| *stays).map(|(number, _)| number);
        prop_assert_eq!(sum, Sum::from_iter(kept));
    }

    /// The processor's own addition is exact and rounds once, so two floats have a known right answer.
    #[test]
    fn a_float_sum_is_rounded_once(a: f64, b: f64, near in -2.0..2.0f64, shift in 0..70i32) {
        for b in [b, a * near / 2f64.powi(shift)] {
            let sum = Sum::from_iter(&[a, f64::MAX, b, f64::MIN].map(Value::Float));
            assert_same(&sum.total().unwrap(), &(a + b + 0.0).into());
        }
    }
}
