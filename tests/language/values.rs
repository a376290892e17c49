//! Random values, drawn so that edge cases and near neighbours are common.

use std::ops::Bound;
use std::time::Duration;

use jiff::Timestamp;
use lqrouter::value::{Object, Range, RecordId, Text, Value};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use rust_decimal::Decimal;
use uuid::Uuid;

pub fn text() -> impl Strategy<Value = Text> {
    const PIECES: &[&str] = &[
        "a", "b", "e", "u", "0", "1", "_", "-", " ", "/", "~", "~1", "%", ":", ".", "'", "\"", "`", "\\", "⟩", "\0",
        "\u{1}", "\n", "é", "😀", "select", "NONE", "true", "rand", "dec",
    ];
    vec(select(PIECES), 0..4).prop_map(|pieces| pieces.concat().into())
}

pub fn number() -> impl Strategy<Value = Value> {
    let edges = select(vec![0, 1, -1, 10, 100, 1 << 53, 10i64.pow(18), i64::MAX, i64::MIN]);
    let int = (edges, -2..3i64).prop_map(|(edge, step)| edge.saturating_add(step));
    let floats = [
        -0.0,
        0.1,
        5e-324,
        1e22,
        1e28,
        1e30,
        f64::MAX,
        f64::INFINITY,
        f64::NEG_INFINITY,
        f64::NAN,
    ];
    prop_oneof![
        int.clone().prop_map(Value::Int),
        int.clone().prop_map(|n| Value::Float(n as f64)),
        int.prop_map(|n| Value::Decimal(n.into())),
        (-20..20i64).prop_map(|tenths| Value::Float(tenths as f64 / 10.0)),
        (-20..20i64).prop_map(|tenths| Value::Decimal(Decimal::new(tenths, 1).normalize())),
        select(floats.to_vec()).prop_map(Value::Float),
        any::<i64>().prop_map(Value::Int),
        any::<f64>().prop_map(Value::Float),
        (any::<i128>(), 0..29u32)
            .prop_map(|(n, scale)| Decimal::from_i128_with_scale(n >> 32, scale).normalize().into()),
    ]
}

pub fn datetime() -> impl Strategy<Value = Value> {
    let nanos = prop_oneof![
        -2_000_000_000..2_000_000_000i128,
        Timestamp::MIN.as_nanosecond()..=Timestamp::MAX.as_nanosecond()
    ];
    (nanos, select(&[1, 1_000, 1_000_000, 1_000_000_000][..]))
        .prop_map(|(nanos, unit)| Timestamp::from_nanosecond(nanos / unit * unit).unwrap().into())
}

fn uuid() -> impl Strategy<Value = Value> {
    any::<u128>().prop_map(|bits| Uuid::from_u128(bits).into())
}

pub fn object(inner: impl Strategy<Value = Value>) -> impl Strategy<Value = Object> {
    vec((text(), inner), 0..4).prop_map(Object::from)
}

fn containers(inner: BoxedStrategy<Value>) -> impl Strategy<Value = Value> {
    prop_oneof![
        vec(inner.clone(), 0..4).prop_map(Value::from),
        object(inner).prop_map(Value::from)
    ]
}

fn range(inner: BoxedStrategy<Value>) -> impl Strategy<Value = Value> {
    let bound = prop_oneof![
        Just(Bound::Unbounded),
        inner.clone().prop_map(Bound::Included),
        inner.prop_map(Bound::Excluded)
    ];
    (bound.clone(), bound).prop_map(|(start, end)| Range { start, end }.into())
}

fn key(inner: BoxedStrategy<Value>) -> BoxedStrategy<Value> {
    prop_oneof![
        any::<i64>().prop_map(Value::Int),
        text().prop_map(Value::from),
        uuid(),
        containers(inner)
    ]
    .boxed()
}

/// What JSON has kinds for.
pub fn plain() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::Bool),
        any::<i64>().prop_map(Value::Int),
        any::<f64>()
            .prop_filter("finite", |n| n.is_finite())
            .prop_map(Value::Float),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 16, 4, containers)
}

pub fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        1 => select(vec![Value::None, Value::Null, true.into(), false.into()]),
        3 => number(),
        3 => text().prop_map(Value::from),
        1 => text().prop_map(Value::Table),
        1 => datetime(),
        1 => uuid(),
        1 => (any::<u64>(), 0..64u32, select(&[0, 1, 1_000, 999_999_999][..]))
            .prop_map(|(seconds, shift, nanos)| Duration::new(seconds >> shift, nanos).into()),
        1 => vec(select(&[0u8, 1, 255][..]), 0..4).prop_map(|bytes| Value::Bytes(bytes.into())),
        1 => select(&["", "a", "a/b", r"a\/b", r"\\/", r"\.$", "\n"][..]).prop_map(|text| Value::regex(text, Default::default()).unwrap()),
    ];
    leaf.prop_recursive(3, 16, 4, |inner| {
        let key = prop_oneof![3 => key(inner.clone()), 1 => range(key(inner.clone()))];
        prop_oneof![
            2 => containers(inner.clone()),
            1 => range(inner),
            1 => (text(), key).prop_map(|(table, key)| RecordId::new(table, key).into()),
        ]
    })
}

/// Equal, and of the same kinds throughout. It goes by the text, so that it does not rest on `is_identical`.
#[track_caller]
pub fn assert_same(found: &Value, wanted: &Value) {
    assert!(
        found == wanted && found.to_string() == wanted.to_string(),
        "{found} should be {wanted}"
    );
}
