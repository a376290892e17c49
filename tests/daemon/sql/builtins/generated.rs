//! Random patterns and numbers, for the functions whose faults a short list of values would miss.

use lqrouter::sql::builtins::{self, Body, Call, Pattern, Returns};
use lqrouter::sql::scalar::{Collation, Type};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::referee::{Referee, budget, constant};
use crate::support::postgres::version;
use crate::support::setting;

/// Calls the function with this name whose parameters all have the given type.
fn call(referee: &mut Referee, name: &str, data_type: &Type, texts: &[&str]) {
    let takes_them = |builtin: &&builtins::Builtin| {
        let patterns = builtin
            .signature
            .parameters
            .iter()
            .map(|parameter| parameter.pattern.clone());
        patterns.eq(vec![Pattern::Exact(data_type.clone()); texts.len()])
    };
    let builtin = builtins::named(name).iter().find(takes_them).unwrap();
    let builtin = builtin.for_version(version() as u32 * 10_000);
    let (Body::Scalar(body), Returns::Value(Pattern::Exact(result))) = (builtin.body, &builtin.signature.returns)
    else {
        panic!("{} gives no single value", builtin.text);
    };
    let call = Call {
        types: &vec![data_type.clone(); texts.len()],
        result,
        collation: Collation::C,
        budget: &budget(),
    };
    let args: Vec<_> = texts
        .iter()
        .map(|text| data_type.parse(text, call.budget).unwrap())
        .collect();
    let constants: Vec<_> = texts.iter().map(|text| constant(Some(text), data_type)).collect();
    let expression = if name.starts_with(char::is_alphabetic) {
        format!("{name}({})", constants.join(", "))
    } else {
        constants.join(&format!(" {name} "))
    };
    referee.expect_value(&builtin.text, &expression, body(&call, &args), result);
}

fn run(rounds: u64, round: fn(&mut StdRng, &mut Referee)) {
    let mut random = StdRng::seed_from_u64(setting("TEST_SEED", 0));
    let mut referee = Referee::default();
    for _ in 0..rounds * setting("TEST_CALLS", 120) {
        round(&mut random, &mut referee);
    }
    referee.judge(0);
}

fn word(random: &mut StdRng, parts: &[&str], longest: usize) -> String {
    let length = random.random_range(0..=longest);
    (0..length).map(|_| *parts.choose(random).unwrap()).collect()
}

fn regex(random: &mut StdRng, depth: u32) -> String {
    let mut pattern = String::new();
    for _ in 0..random.random_range(1..4) {
        match random.random_range(0..if depth == 0 { 7 } else { 11 }) {
            0 => {
                pattern += ["|", "|", "^", "$", "\\y", "(?=a)", "(?<!b)"].choose(random).unwrap();
                continue;
            }
            1..7 => pattern += ["a", "b", "a", "b", ".", "[ab]", " "].choose(random).unwrap(),
            7 => pattern += &format!("(?:{})", regex(random, depth - 1)),
            _ => pattern += &format!("({})", regex(random, depth - 1)),
        }
        let quantifiers = [
            "", "", "", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{0,2}", "{1,2}?",
        ];
        pattern += quantifiers.choose(random).unwrap();
    }
    pattern
}

#[test]
fn random_patterns_match_and_capture_as_in_postgresql() {
    run(5, |random, referee| {
        let pattern = regex(random, 2);
        let like = word(random, &["a", "b", "%", "%", "_", "é", "\\%"], 5);
        for _ in 0..3 {
            let text = word(random, &["a", "a", "a", "b", "b", " ", "é"], 7);
            call(referee, "regexp_match", &Type::Text, &[&text, &pattern]);
            call(referee, "regexp_replace", &Type::Text, &[&text, &pattern, "<\\&>", "g"]);
            call(referee, "~", &Type::Text, &[&text, &pattern]);
            call(referee, "~~", &Type::Text, &[&text, &like]);
        }
    });
}

fn number(random: &mut StdRng, longest: usize) -> String {
    let digits = ["0", "0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "9"];
    let sign = if random.random_ratio(1, 5) { "-" } else { "" };
    format!(
        "{sign}0{}.{}",
        word(random, &digits, longest),
        word(random, &digits, longest)
    )
}

#[test]
fn random_numbers_have_postgresqls_digits_and_scales() {
    run(2, |random, referee| {
        let longest = *[1, 3, 6, 20].choose(random).unwrap();
        let a = number(random, longest);
        let b = number(random, longest);
        let small = number(random, 2);
        for name in ["+", "*", "/", "%", "log"] {
            call(referee, name, &Type::Numeric, &[&a, &b]);
        }
        call(referee, "power", &Type::Numeric, &[&a, &small]);
        call(referee, "exp", &Type::Numeric, &[&small]);
        for name in ["sqrt", "ln", "log"] {
            call(referee, name, &Type::Numeric, &[&a]);
        }
        call(referee, "/", &Type::Float8, &[&a, &b]);
        call(referee, "*", &Type::Float4, &[&a, &small]);
    });
}
