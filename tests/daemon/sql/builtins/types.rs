//! Each type's text, order, casts and modifiers, and the subscripts of arrays.

use lqrouter::sql::builtins;
use lqrouter::sql::scalar::casts::{self, Context};
use lqrouter::sql::scalar::{Collation, Datum, Type};

use super::edge_values::{self, Sample, named, samples};
use super::referee::{self, Referee, budget, constant};

#[test]
fn text_is_read_and_printed_as_postgresql_does() {
    let mut referee = Referee::default();
    for data_type in edge_values::types() {
        let valid = samples(&data_type).into_iter().filter_map(|sample| sample.text);
        for text in valid.chain(edge_values::doubtful_texts(&data_type)) {
            let ours = data_type.parse(text, &budget());
            referee.expect_value(&data_type.name(), &constant(Some(text), &data_type), ours, &data_type);
        }
    }
    referee.judge(2);
}

#[test]
fn casts_give_postgresqls_answers() {
    let mut referee = Referee::default();
    let types = edge_values::types();
    for from in &types {
        let samples = samples(from);
        for to in types.iter().filter(|to| *to != from) {
            let Some(cast) = casts::find(from, to) else { continue };
            // Reading text has a test of its own.
            let count = if from.element().unwrap_or(from).is_string() && !to.is_string() {
                3
            } else {
                usize::MAX
            };
            for Sample { text, datum } in samples.iter().take(count) {
                let expression = format!("{}::{}", constant(*text, from), to.name());
                let ours = casts::convert(datum, from, to, &budget());
                assert!(cast.can_fail || ours.is_ok(), "{expression} is said not to fail");
                assert!(
                    !cast.is_relabel || ours.as_ref() == Ok(datum),
                    "{expression} is said to change nothing"
                );
                referee.expect_value(&format!("{from} to {to}"), &expression, ours, to);
            }
        }
    }
    referee.judge(1);
}

#[test]
fn modifiers_round_pad_and_cut_as_postgresqls_do() {
    let modifiers: [(&str, &[&[i32]]); 8] = [
        (
            "numeric",
            &[&[3], &[5, 2], &[2, 4], &[3, -2], &[65, 30], &[0], &[1, 2, 3]],
        ),
        ("varchar", &[&[1], &[3], &[0]]),
        ("bpchar", &[&[1], &[5]]),
        ("time", &[&[0], &[3]]),
        ("timetz", &[&[1]]),
        ("timestamp", &[&[0], &[3]]),
        ("timestamptz", &[&[2]]),
        ("text", &[&[1]]),
    ];
    let mut referee = Referee::default();
    for (name, lists) in modifiers {
        for (data_type, suffix) in [(named(name), ""), (named(name).array(), "[]")] {
            for written in lists {
                let list = format!("{written:?}").replace('[', "(").replace(']', ")");
                for Sample { text, datum } in samples(&data_type) {
                    let modifier = casts::modifier(&data_type, written);
                    let ours = modifier
                        .and_then(|modifier| casts::apply_modifier(&datum, &data_type, modifier, Context::Explicit));
                    let expression = format!("{}::{name}{list}{suffix}", constant(text, &data_type));
                    referee.expect_value(name, &expression, ours, &data_type);
                }
            }
        }
    }
    referee.judge(0);
}

#[test]
fn values_and_their_keys_sort_as_in_postgresql() {
    let mut referee = Referee::default();
    for data_type in edge_values::types()
        .iter()
        .filter(|data_type| data_type.is_comparable())
    {
        let mut samples = samples(data_type);
        samples.push(Sample::NULL);
        let rows = samples
            .iter()
            .enumerate()
            .map(|(at, sample)| format!("({at}, {})", constant(sample.text, data_type)));
        let rows = rows.collect::<Vec<_>>().join(", ");
        let has_choice = data_type.has_collation() && !data_type.name().starts_with("citext");
        for (name, collation) in referee::collations().into_iter().take(if has_choice { 3 } else { 1 }) {
            let collate = if has_choice {
                format!("COLLATE {name}")
            } else {
                String::new()
            };
            let ranks =
                format!("SELECT at, rank() OVER (ORDER BY value {collate}) FROM (VALUES {rows}) given (at, value)");
            let query = format!("SELECT string_agg(rank::text, ' ' ORDER BY at) FROM ({ranks}) ranked");
            let ours = samples
                .iter()
                .map(|sample| rank(data_type, &sample.datum, &samples, collation).to_string());
            referee.expect(&data_type.name(), query, Ok(ours.collect::<Vec<_>>().join(" ")));
        }
    }
    referee.judge(0);
}

/// One more than how many samples come before it. On the way, it checks that the keys agree.
fn rank(data_type: &Type, datum: &Datum, samples: &[Sample], collation: Collation) -> usize {
    let key = data_type.key(datum, collation).unwrap();
    assert!(key[0] != 0 && (key[0] == 0xff) == datum.is_null());
    let before = samples.iter().filter(|other| {
        let ordering = data_type.compare(&other.datum, datum, collation).unwrap();
        let other_key = data_type.key(&other.datum, collation).unwrap();
        assert_eq!(other_key.cmp(&key), ordering, "{:?} and {datum:?}", other.datum);
        assert_eq!(
            other_key.starts_with(&key),
            ordering.is_eq(),
            "{:?} and {datum:?}",
            other.datum
        );
        ordering.is_lt()
    });
    before.count() + 1
}

#[test]
fn arrays_are_subscripted_sliced_and_stacked_as_in_postgresql() {
    let mut referee = Referee::default();
    let data_type = Type::Int4.array();
    let samples = samples(&data_type);
    let written = |bound: Option<i64>| bound.map(|bound| bound.to_string()).unwrap_or_default();
    for Sample { text, datum } in &samples {
        let expression = constant(*text, &data_type);
        for indexes in [&[0][..], &[1], &[3], &[-1], &[1, 2], &[2, 1], &[2, 3], &[2, 1, 2]] {
            let brackets: String = indexes.iter().map(|index| format!("[{index}]")).collect();
            let ours = builtins::subscript(datum.array().unwrap(), indexes);
            referee.expect_value("subscript", &format!("({expression}){brackets}"), Ok(ours), &Type::Int4);
        }
        let slices = [
            (None, None),
            (Some(2), None),
            (None, Some(1)),
            (Some(0), Some(2)),
            (Some(3), Some(2)),
        ];
        for bounds in slices.chunks(1).chain(slices.windows(2)).chain(slices.windows(3)) {
            let brackets: String = bounds
                .iter()
                .map(|(from, to)| format!("[{}:{}]", written(*from), written(*to)))
                .collect();
            let ours = builtins::slice(datum.array().unwrap(), bounds);
            referee.expect_value("slice", &format!("({expression}){brackets}"), Ok(ours), &data_type);
        }
        for other in samples.iter().chain([&Sample::NULL]) {
            let ours = builtins::stack(&[datum.clone(), other.datum.clone()]);
            let stacked = format!("ARRAY[{expression}, {}]", constant(other.text, &data_type));
            referee.expect_value("stack", &stacked, ours, &data_type);
        }
    }
    referee.judge(0);
}
