//! JSON, CBOR, and diff with patch, give back the value that went in.

use data_encoding::HEXLOWER;
use lqrouter::object;
use lqrouter::query::{guess_value, parse_record_id};
use lqrouter::value::{Limits, RecordId, Value, cbor, diff, json, patch};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::evaluate::evaluate;
use crate::values::{assert_same, object, plain, text, value};

fn from_wire(bytes: &[u8]) -> lqrouter::error::Result<Value> {
    cbor::read(bytes, Limits::default(), parse_record_id)
}

fn to_wire(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    cbor::write(value, &mut bytes);
    bytes
}

fn to_disk(value: Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    cbor::store(&object! { "v" => value }, &mut bytes);
    bytes
}

#[track_caller]
fn assert_patches(before: Value, after: &Value) {
    let operations = diff(&before, after);
    assert_same(&patch(before, &operations, Limits::default()).unwrap(), after);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn json_round_trips(value in plain()) {
        assert_same(&json::read_plain(json::to_string(&value).as_bytes(), Limits::default()).unwrap(), &value);
    }

    #[test]
    fn record_ids_are_guessed_back_from_json(table in text(), key in text(), number: i64) {
        for key in [key.into(), number.into(), Value::from(vec![number.into()])] {
            let id = RecordId::new(table.clone(), key).into();
            assert_same(&json::read(json::to_string(&id).as_bytes(), Limits::default(), guess_value).unwrap(), &id);
        }
    }

    #[test]
    fn a_plain_id_is_what_the_parser_reads(text in "(|[a1_é]{1,2}|NONE|r):(|[01_aefé:.`-]{1,4}|rand|1dec|922337203685477580[78])") {
        let parsed = parse_record_id(&text).filter(|id| id.to_string() == text);
        let is_plain = text.replacen(':', "", 1).bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        prop_assert_eq!(RecordId::from_plain_text(&text), parsed.filter(|_| is_plain));
    }

    #[test]
    fn a_guessed_value_keeps_its_text(parts in vec(text(), 1..3)) {
        let text = parts.join(":");
        let guessed = guess_value(&text);
        prop_assert_eq!(guessed.as_text(), Some(&*text));
    }

    #[test]
    fn stored_cbor_round_trips(value in value()) {
        assert_same(cbor::load(&to_disk(value.clone())).unwrap().field("v"), &value);
    }

    #[test]
    fn wire_cbor_round_trips(value in value().prop_filter("a regex is sent as text", |value| !format!("{value:?}").contains("Regex"))) {
        assert_same(&from_wire(&to_wire(&value)).unwrap(), &value);
    }

    #[test]
    fn cut_cbor_is_refused(value in value(), at: prop::sample::Index) {
        let bytes = to_wire(&value);
        prop_assert!(from_wire(&bytes[..at.index(bytes.len())]).is_err());
    }

    #[test]
    fn damaged_cbor_is_refused_or_is_a_value(value in value(), at: prop::sample::Index, byte: u8) {
        let mut bytes = to_wire(&value);
        *at.get_mut(&mut bytes) = byte;
        if let Ok(read) = from_wire(&bytes) {
            assert_same(&from_wire(&to_wire(&read)).unwrap(), &read);
        }
    }

    #[test]
    fn a_diff_patches_one_row_into_another(before in object(value()), after in object(value())) {
        assert_patches(before.into(), &after.into());
    }

    #[test]
    fn a_diff_patches_a_field(name in text(), before in value(), after in value()) {
        assert_patches(object! { name.clone() => before }.into(), &object! { name => after }.into());
    }

    #[test]
    fn a_diff_patches_edited_text(parts in vec((text(), 0..8u8), 0..60)) {
        let without = |dropped| {
            let kept = parts.iter().filter(|(_, side)| *side != dropped);
            Value::from(kept.map(|(part, _)| part.as_str()).collect::<String>())
        };
        assert_patches(without(0), &without(1));
    }
}

#[test]
fn a_diff_sees_a_number_change_its_kind() {
    for (before, after) in [("1", "1f"), ("[1]", "[1dec]"), ("t:[1]", "t:[1f]"), ("1..2", "1f..2")] {
        assert_patches(evaluate(before).unwrap(), &evaluate(after).unwrap());
    }
}

fn changed(text: &str, hunks: &str) -> Result<String, String> {
    let operations = vec![Value::from(
        object! { "op" => "change", "path" => "", "value" => hunks },
    )]
    .into();
    patch(text.into(), &operations, Limits::default())
        .map(|text| text.to_text())
        .map_err(|error| error.to_string())
}

#[test]
fn a_text_patch_follows_text_that_has_moved() {
    let hunks = "@@ -1,7 +1,7 @@\n at \n-six\n+ten\n ,\n@@ -12,5 +12,5 @@\n go \n-up\n+%C3%A9%25\n";
    for moved in ["", "😀", &"x".repeat(500)] {
        assert_eq!(
            changed(&format!("{moved}at six, we go up"), hunks),
            Ok(format!("{moved}at ten, we go é%"))
        );
    }
    assert_eq!(changed("ab ab ab", "@@ -5,2 +5 @@\n-ab\n+c\n").unwrap(), "ab c ab");
    assert_eq!(
        changed("ab", &format!("@@ -1 +{} @@\n-b\n+c\n", usize::MAX)).unwrap(),
        "ac"
    );
}

#[test]
fn a_text_patch_may_count_an_emoji_as_one_character_or_as_two() {
    let text = "😀😀😀😀ab ab ab ab";
    for (start, expected) in [
        (8, "😀😀😀😀ab c ab ab"),
        (12, "😀😀😀😀ab c ab ab"),
        (18, "😀😀😀😀ab ab ab c"),
    ] {
        assert_eq!(
            changed(text, &format!("@@ -{start},2 +{start} @@\n-ab\n+c\n")).unwrap(),
            expected
        );
    }
    let inserts = "@@ -0,0 +1,2 @@\n+%F0%9F%98%80\n@@ -4 +4 @@\n-a\n+c\n";
    assert_eq!(changed("_a_a", inserts).unwrap(), "😀_c_a");
    let many = format!("{}ab", "😀".repeat(600));
    assert_eq!(
        changed(&many, "@@ -1201,2 +1201 @@\n-ab\n+c\n").unwrap(),
        many.replace("ab", "c")
    );
}

#[test]
fn a_text_patch_whose_place_depends_on_how_emoji_count_is_refused() {
    for (text, hunks) in [
        ("😀😀😀ab ab ab", "@@ -7,2 +7 @@\n-ab\n+c\n"),
        ("😀aaaaaaaaaaaaaaaa", "@@ -4,8 +4,9 @@\n aaaa\n+b\n aaaa\n"),
        // The text has moved, and each way of counting finds another match.
        ("x😀😀😀😀ab  ab  ab", "@@ -9,2 +9 @@\n-ab\n+c\n"),
    ] {
        let error = changed(text, hunks).unwrap_err();
        assert!(error.contains("`replace`"), "{text}: {error}");
    }
}

#[test]
fn the_lengths_in_a_header_tell_how_a_text_patch_counts() {
    let text = "😀".repeat(8);
    let hunk = " %F0%9F%98%80\n+x\n %F0%9F%98%80\n";
    assert_eq!(
        changed(&text, &format!("@@ -5,2 +5,3 @@\n{hunk}")).unwrap(),
        "😀😀😀😀😀x😀😀😀"
    );
    assert_eq!(
        changed(&text, &format!("@@ -5,4 +5,5 @@\n{hunk}")).unwrap(),
        "😀😀😀x😀😀😀😀😀"
    );
}

#[test]
fn text_that_changes_after_an_emoji_is_sent_whole() {
    let operations = lqrouter::value::surrealdb_diff(&"😀 a".into(), &"😀 b".into());
    assert_eq!(operations.to_string(), "[{ op: 'replace', path: '', value: '😀 b' }]");
}

#[test]
fn a_bad_text_patch_names_its_fault() {
    let far = format!("{}hello", "x".repeat(501));
    for (text, hunks, fault) in [
        ("hello", "@@ -1,5 +1,5 @@\n h\n-a\n+u\n llo\n", "does not fit"),
        (&far, "@@ -1 +1 @@\n-h\n+j\n", "does not fit"),
        (
            &format!("a{far}"),
            "@@ -503 +503 @@\n-h\n+j\n@@ -1 +1 @@\n-a\n",
            "`@@ -1 +1 @@` does not fit",
        ),
        ("hello", "@@ -1 +1 @@\n-%f2\n", "not UTF-8"),
        ("hello", "@@ -1 +1 @@\néh\n", "must start with"),
        ("hello", "@@ -0,1 +0,1 @@\n-h\n", "not a header"),
        ("hello", "-h\n", "not a header"),
    ] {
        let error = changed(text, hunks).unwrap_err();
        assert!(error.contains(fault), "{error}");
    }
}

#[test]
fn the_stored_form_is_pinned() {
    for (value, hex) in [
        ("[NONE, NULL, true, -2, 'é']", "85c6f6f6f52162c3a9"),
        ("[1.5, 1.5dec]", "82fb3ff8000000000000ca63312e35"),
        (
            "[0s, 1s5ns, d'1969-12-31T23:59:59.5Z']",
            "83ce8100ce820105cc82201a1dcd6500",
        ),
        (
            "u'00000000-0000-0000-0000-000000000001'",
            "d8255000000000000000000000000000000001",
        ),
        ("[b'FF', type::table('t'), t:1, /a/]", "8441ffc76174c882617401d8236161"),
        ("[1>..=2, ..]", "82d83182d83301d83202d83182f6f6"),
    ] {
        assert_eq!(
            HEXLOWER.encode(&to_disk(evaluate(value).unwrap())),
            format!("a16176{hex}"),
            "{value}"
        );
    }
}

#[test]
fn the_form_of_keys_is_pinned() {
    for (value, hex) in [
        ("[NONE, NULL, false, true]", "5010182000200100"),
        ("[0, 1, -1, 1000000]", "502803280480010b0028027ffef4ff280480070b0000"),
        ("[1.5, -0.001dec, math::inf]", "5028048001100028028001f4ff280500"),
        ("['', 'é', b'6100FF']", "5030000030c3a9000060610001ff000000"),
        (
            "[1s5ns, d'1969-12-31T23:59:59.5Z']",
            "503800000000000000003b9aca05407fffffffffffe2329b0000",
        ),
        (
            "u'00000000-0000-0000-0000-000000000001'",
            "4800000000000000000000000000000001",
        ),
        (
            "[{ a: [] }, type::table('t'), t:1, /a/]",
            "5058016100005000006874000070740000280480010b007861000000",
        ),
        ("[1>..=2, ..]", "5080280480010b00012804800115000080000000"),
    ] {
        let mut key = Vec::new();
        lqrouter::value::key::write(&evaluate(value).unwrap(), &mut key);
        assert_eq!(HEXLOWER.encode(&key), hex, "{value}");
    }
}

#[test]
fn deep_input_is_refused() {
    let error = json::read_plain("[".repeat(100_000).as_bytes(), Limits::default()).unwrap_err();
    assert!(error.message().contains("limits.nesting"), "{error}");
    // An array, a map, a record id in a record id, and a range in a range.
    for level in [&b"\x81"[..], b"\xa1\x60", b"\xc8\x82\x60", b"\xd8\x31\x82\xd8\x32"] {
        let error = from_wire(&level.repeat(100_000)).unwrap_err();
        assert!(error.message().contains("limits.nesting"), "{error}");
    }
}
