//! Dates and JSON: every unit, zone, pattern and path on every value, and what the binder calls directly.

use lqrouter::sql::builtins::{self, Body, Call, Pattern, Returns};
use lqrouter::sql::scalar::{Collation, Datum, Field, Json, RecordType, Type, casts, temporal};
use lqrouter::value::{self, Limits};

use super::edge_values::{self, named, samples};
use super::referee::{Referee, budget, constant};
use crate::support::postgres::version;

/// Calls a function on every pair of edge values. Any more parameters have their defaults.
fn call_on_all(referee: &mut Referee, name: &str, type_names: [&str; 2]) {
    let mut types = type_names.map(named).to_vec();
    let takes_them = |builtin: &&builtins::Builtin| {
        let required = builtin
            .signature
            .parameters
            .iter()
            .filter(|parameter| parameter.default.is_none());
        required
            .map(|parameter| parameter.pattern.clone())
            .eq(types.iter().cloned().map(Pattern::Exact))
    };
    let builtin = builtins::named(name).iter().find(takes_them).unwrap();
    let builtin = builtin.for_version(version() as u32 * 10_000);
    let (Body::Scalar(body), Returns::Value(Pattern::Exact(result))) = (builtin.body, &builtin.signature.returns)
    else {
        panic!("{} gives no single value", builtin.text);
    };
    let budget = budget();
    let mut args = vec![Datum::Null; 2];
    for parameter in &builtin.signature.parameters {
        if let (Pattern::Exact(data_type), Some(default)) = (&parameter.pattern, &parameter.default) {
            args.push(data_type.parse(default, &budget).unwrap());
            types.push(data_type.clone());
        }
    }
    let call = Call {
        types: &types,
        result,
        collation: Collation::C,
        budget: &budget,
    };
    let [lefts, rights] = [0, 1].map(|at| edge_values::for_argument(&builtin.signature, at, &types[at]));
    for left in &lefts {
        for right in &rights {
            args[0] = left.datum.clone();
            args[1] = right.datum.clone();
            let (left, right) = (constant(left.text, &types[0]), constant(right.text, &types[1]));
            let expression = if name.starts_with(char::is_alphabetic) {
                format!("\"{name}\"({left}, {right})")
            } else {
                format!("{left} {name} {right}")
            };
            referee.expect_value(&builtin.text, &expression, body(&call, &args), result);
        }
    }
}

#[test]
fn units_and_zones_apply_as_in_postgresql() {
    let mut referee = Referee::default();
    for name in ["date", "timetz", "timestamptz", "interval"] {
        call_on_all(&mut referee, "extract", ["text", name]);
        call_on_all(&mut referee, "date_part", ["text", name]);
    }
    for name in ["timestamp", "timestamptz"] {
        call_on_all(&mut referee, "timezone", ["text", name]);
    }
    for name in ["timestamp", "interval"] {
        call_on_all(&mut referee, "date_trunc", ["text", name]);
    }
    call_on_all(&mut referee, "age", ["timestamp", "timestamp"]);
    call_on_all(&mut referee, "*", ["interval", "float8"]);
    call_on_all(&mut referee, "/", ["interval", "float8"]);
    referee.judge(2);
}

#[test]
fn patterns_format_and_read_as_in_postgresql() {
    let mut referee = Referee::default();
    for name in ["timestamptz", "interval", "int4", "numeric", "float4", "float8"] {
        call_on_all(&mut referee, "to_char", [name, "text"]);
    }
    for name in ["to_date", "to_timestamp", "to_number"] {
        call_on_all(&mut referee, name, ["text", "text"]);
    }
    referee.judge(15);
}

#[test]
fn paths_find_what_postgresqls_do() {
    let mut referee = Referee::default();
    for name in ["jsonb_path_query_array", "@?", "@@"] {
        call_on_all(&mut referee, name, ["jsonb", "jsonpath"]);
    }
    for (name, document) in [("#>", "json"), ("#>>", "jsonb"), ("#-", "jsonb")] {
        call_on_all(&mut referee, name, [document, "text[]"]);
    }
    call_on_all(&mut referee, "@>", ["jsonb", "jsonb"]);
    referee.judge(0);
}

#[test]
fn an_intervals_fields_decide_how_it_is_read_and_cut() {
    let qualifiers: [(&str, &[i32]); 8] = [
        ("year", &[4]),
        ("year to month", &[6]),
        ("day", &[8]),
        ("day to hour", &[1032]),
        ("hour to minute", &[3072]),
        ("minute to second", &[6144]),
        ("second(1)", &[4096, 1]),
        ("day to second(0)", &[7176, 0]),
    ];
    let mut referee = Referee::default();
    for (qualifier, written) in qualifiers {
        let modifier = casts::modifier(&Type::Interval, written).unwrap();
        for text in [
            "2",
            "-1.55",
            "1 2",
            "1-2",
            "1:02",
            "1 2:03:04.55",
            "14 mons 3 days -04:05:06.5",
        ] {
            let ours = temporal::parse_interval(text, modifier);
            referee.expect_value(
                qualifier,
                &format!("interval '{text}' {qualifier}"),
                ours,
                &Type::Interval,
            );
        }
    }
    referee.judge(0);
}

#[test]
fn objects_become_records_as_in_postgresql() {
    let mut referee = Referee::default();
    let more = [
        r#"{"a": [[1, 2], [3, null]]}"#,
        r#"{"a": [[1], [2, 3]]}"#,
        r#"{"a": []}"#,
        r#"{"a": "{1}"}"#,
        r#"{"a": {"id": 1}}"#,
    ];
    for document_type in [Type::Json, Type::Jsonb] {
        for text in samples(&document_type)
            .iter()
            .filter_map(|sample| sample.text)
            .chain(more)
        {
            let document = document_type.parse(text, &budget()).unwrap();
            for data_type in ["int4", "text", "json", "jsonb", "int4[]", "text[]", "pair"].map(named) {
                let fields = vec![Field {
                    name: "a".into(),
                    data_type: data_type.clone(),
                }];
                let record = RecordType {
                    name: "record".into(),
                    fields,
                };
                let ours = builtins::json_to_record(&document, &record, &budget()).map(|row| row[0].clone());
                let call = format!("{document_type}_to_record({})", constant(Some(text), &document_type));
                let expression = format!("(SELECT a FROM {call} AS found (a {}))", data_type.name());
                referee.expect_value(&data_type.name(), &expression, ours, &data_type);
            }
        }
    }
    referee.judge(0);
}

#[test]
fn a_document_keeps_its_digits_on_the_way_to_a_client() {
    let text = "[1,-1.5,1.0,1.10,0.00000001,100000000000000000000,0.1000000000000000000000000000000010]";
    let json = Json::parse(text, &budget()).unwrap();
    assert_eq!(value::json::to_string(&json.to_value()), text);
    assert_eq!(Json::from_value(&json.to_value()).unwrap(), json);
}

#[test]
fn a_mirrors_dates_convert_both_ways() {
    for data_type in [Type::Date, Type::TimestampTz] {
        for sample in samples(&data_type) {
            let nanos = value::postgres::parse_timestamp(sample.text.unwrap()).unwrap();
            assert_eq!(temporal::from_unix_nanos(nanos, &data_type).unwrap(), sample.datum);
            assert_eq!(temporal::to_unix_nanos(&sample.datum).unwrap(), nanos);
        }
    }
}

#[test]
fn deep_documents_and_paths_are_refused() {
    let depth = Limits::default().nesting + 1;
    let nested = |opening: &str, closing: &str| format!("{}1{}", opening.repeat(depth), closing.repeat(depth));
    let texts = [
        (Type::Json, nested("[", "]")),
        (Type::Jsonb, nested("{\"a\":", "}")),
        (Type::JsonPath, nested("(", ")")),
        (Type::JsonPath, nested("", "+1")),
    ];
    for (data_type, text) in texts {
        let error = data_type.parse(&text, &budget()).unwrap_err();
        assert!(error.message().contains("limits.nesting"), "{error}");
    }
}
