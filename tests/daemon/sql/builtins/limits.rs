//! A function that could make a huge value, or take very long, stops within its budget.

use std::time::Duration;

use lqrouter::budget::Budget;
use lqrouter::error::Cause;
use lqrouter::sql::builtins::{self, Body, Call};
use lqrouter::sql::scalar::Collation;
use lqrouter::value::Limits;

use super::edge_values::named;
use super::referee;

/// Why the call fails. Its result has the type of its first argument, or that does not matter.
fn cause(signature: &str, arguments: &[(&str, &str)], budget: &Budget) -> Cause {
    let builtin = builtins::all().find(|builtin| builtin.text.starts_with(signature));
    let Body::Scalar(body) = builtin.unwrap().body else {
        panic!("{signature} gives no single value");
    };
    let types: Vec<_> = arguments.iter().map(|(name, _)| named(name)).collect();
    let read = |(name, text): &(&str, &str)| named(name).parse(text, &referee::budget()).unwrap();
    let call = Call {
        types: &types,
        result: &types[0],
        collation: Collation::C,
        budget,
    };
    let result = body(&call, &arguments.iter().map(read).collect::<Vec<_>>());
    result.expect_err(signature).cause().clone()
}

#[test]
fn a_huge_result_is_refused() {
    let long = "a".repeat(40_000);
    let long = ("text", long.as_str());
    let many = ("int4", "2000000000");
    let calls: [(&str, &[_]); 8] = [
        ("repeat(", &[long, many]),
        ("lpad(text, int4)", &[long, many]),
        ("||(text, text)", &[long, long]),
        ("replace(text,", &[long, ("text", "a"), long]),
        ("format(text, variadic", &[("text", "%*s"), many, long]),
        ("string_to_array(text, text)", &[long, ("text", "a")]),
        ("array_fill(anyelement, int4[])", &[many, ("int4[]", "{10000,10000}")]),
        (
            "regexp_replace(string text, pattern text, replacement text)",
            &[long, ("text", "^"), long],
        ),
    ];
    for (signature, arguments) in calls {
        assert_eq!(
            cause(signature, arguments, &referee::budget()),
            Cause::Limit,
            "{signature}"
        );
    }
}

#[test]
fn a_very_long_search_times_out() {
    let text = "a".repeat(1_000_000);
    let like = format!("%{}b", "a".repeat(500_000));
    for (signature, pattern) in [("~~(text, text)", like.as_str()), ("~(text, text)", "a*(?=b)")] {
        let time = Duration::from_millis(100);
        let budget = Budget::new(Limits::default(), time, None);
        let arguments = [("text", text.as_str()), ("text", pattern)];
        assert_eq!(cause(signature, &arguments, &budget), Cause::TimedOut(time));
    }
}
