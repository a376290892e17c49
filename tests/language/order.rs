//! Values have one total order, with which keys and hashes agree.

use std::hash::{BuildHasher, RandomState};

use lqrouter::value::{Value, key};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::evaluate::evaluate;
use crate::values::{number, value};

fn key_of(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    key::write(value, &mut bytes);
    bytes
}

/// Keys are in a total order, so agreeing with them on every pair also proves that values are.
fn assert_agree(values: &[Value]) {
    let hasher = RandomState::new();
    let keyed: Vec<_> = values.iter().map(|value| (value, key_of(value))).collect();
    for ((a, a_key), (b, b_key)) in keyed.iter().flat_map(|a| keyed.iter().map(move |b| (a, b))) {
        assert_eq!(a.cmp(b), a_key.cmp(b_key), "{a} against {b}");
        assert_eq!(
            a == b,
            b_key.starts_with(a_key),
            "the key of {a} as a prefix of that of {b}"
        );
        assert_eq!(
            a == b,
            hasher.hash_one(a) == hasher.hash_one(b),
            "the hashes of {a} and {b}"
        );
        assert!([&a_key[..], b_key].concat() < key::after(a_key));
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn keys_sort_as_values_do(values in vec(value(), 12)) {
        assert_agree(&values);
    }

    #[test]
    fn keys_sort_as_numbers_do(numbers in vec(number(), 24)) {
        assert_agree(&numbers);
    }
}

#[test]
fn a_number_is_the_same_in_every_kind() {
    for same in [
        "[1, 1.0, 1dec, 0.5dec * 2]",
        "[0, -0.0, -0dec]",
        "[0.1, 0.1dec]",
        "[t:[1], t:[1f], t:[1dec]]",
    ] {
        let values = evaluate(same).unwrap();
        assert!(
            values.elements().iter().all(|value| *value == values.elements()[0]),
            "{same}"
        );
        assert_agree(values.elements());
    }
}
