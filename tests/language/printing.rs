//! Whatever parses prints as text that parses to the same tree. Definitions are stored as that text.

use std::cell::Cell;

use lqrouter::query::parse;
use lqrouter::query::syntax::{Expr, Statement};
use lqrouter::value::Limits;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};

use crate::evaluate::evaluate;
use crate::values::{assert_same, value};

/// Each rule is `name:` and its forms, the simplest first, parted by `¦` or a new line.
/// `§name` is a rule, and `«…»` is optional.
const GRAMMAR: &str = include_str!("grammar.txt");

/// Expands `form` as `choices` say. When they run out it takes the simplest forms, and so ends.
fn expand(mut form: &str, choices: &mut impl Iterator<Item = usize>, out: &mut String) {
    while let Some((before, rest)) = form.split_once(['§', '«']) {
        out.push_str(before);
        if form[before.len()..].starts_with('«') {
            let (optional, after) = rest.split_once('»').unwrap();
            if choices.next().unwrap_or(0) % 3 == 2 {
                expand(optional, choices, out);
            }
            form = after;
        } else {
            let name = rest.split(|c: char| !c.is_ascii_lowercase()).next().unwrap();
            let rule = GRAMMAR
                .split("\n\n")
                .find_map(|rule| rule.strip_prefix(name)?.strip_prefix(":\n"))
                .expect(name);
            let forms: Vec<_> = rule.lines().flat_map(|line| line.split(" ¦ ")).collect();
            expand(forms[choices.next().unwrap_or(0) % forms.len()].trim(), choices, out);
            form = &rest[name.len()..];
        }
    }
    out.push_str(form);
}

/// The tree, as text that tells `1` from `1f`, and how it prints.
fn read(text: &str) -> Result<(String, String), String> {
    match &parse(
        text,
        Limits {
            nesting: 300,
            ..Limits::default()
        },
    )
    .map_err(|error| error.to_string())?[..]
    {
        [Statement::Expr(expr)] => Ok((format!("{expr:?}"), expr.to_string())),
        [Statement::Live(live, None)] => Ok((format!("{live:?}"), live.to_string())),
        other => Err(format!("{other:?}")),
    }
}

fn check_round_trips(start: &str) {
    let (tried, parsed) = (Cell::new(0), Cell::new(0));
    let config = Config {
        cases: crate::seeded().cases * 8,
        max_shrink_iters: 20_000,
        ..crate::seeded()
    };
    let result = TestRunner::new(config).run(&vec(0..1000usize, 0..40), |choices| {
        let mut text = String::new();
        expand(start, &mut choices.into_iter(), &mut text);
        tried.set(tried.get() + 1);
        if let Ok((tree, printed)) = read(&text) {
            parsed.set(parsed.get() + 1);
            let again = read(&printed);
            prop_assert!(
                again.as_ref().is_ok_and(|again| again.0 == tree),
                "{text}\nprints as\n{printed}\n{again:?}"
            );
        }
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(
        parsed.get() * 2 > tried.get(),
        "only {parsed:?} of {tried:?} texts parsed"
    );
}

#[test]
fn expressions_round_trip() {
    check_round_trips("RETURN §expr");
}

#[test]
fn statements_round_trip() {
    check_round_trips("§statement");
}

#[test]
fn definitions_round_trip() {
    check_round_trips("DEFINE §definition");
}

#[test]
fn live_queries_round_trip() {
    check_round_trips("LIVE §live");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn values_round_trip(value in value()) {
        let text = Expr::Return(Expr::Value(value.clone()).into()).to_string();
        assert_same(&evaluate(&text).unwrap_or_else(|error| panic!("{error}")), &value);
    }
}
