//! What the parser says about bad text, and how it stands up to text that is very deep or very long.

use lqrouter::error::{Cause, Result};
use lqrouter::query::parse;
use lqrouter::query::syntax::Statement;
use lqrouter::value::{Limits, Value};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::evaluate::{evaluate, evaluate_within};

/// An unoptimised build needs more stack for 100 levels than a test's own thread has.
fn parse_deep(text: &str, limits: Limits) -> Result<Vec<Statement>> {
    let thread = std::thread::Builder::new().stack_size(8 << 20);
    std::thread::scope(|scope| {
        thread
            .spawn_scoped(scope, || parse(text, limits))
            .unwrap()
            .join()
            .unwrap()
    })
}

#[track_caller]
fn refusal(text: &str) -> String {
    let Err(error) = parse_deep(text, Limits::default()) else {
        panic!("{text:.200} should be refused")
    };
    assert_eq!(*error.cause(), Cause::Syntax);
    error.message().into()
}

#[test]
fn an_error_shows_its_line_and_column_with_a_caret() {
    let wanted = [
        "Parse error: line 2, column 21: Expected `FROM`, but found `FORM`",
        "  |",
        "2 | SELECT 'é' AS name  FORM item",
        "  |                     ^^^^",
    ];
    for newline in ["\n", "\r\n"] {
        assert_eq!(
            refusal(&format!("RETURN 1;{newline}SELECT 'é' AS name  FORM item{newline}")),
            wanted.join("\n")
        );
    }
}

#[test]
fn an_error_names_its_cause() {
    for (text, wanted) in [
        ("RETURN [1, 2", "column 13: Expected `,` or `]`, but the query ends"),
        ("RETURN 'open", "has no closing '"),
        ("RETURN 1 /* open", "comment is not closed"),
        ("RETURN 9223372036854775808", "too large"),
        ("RETURN d'2023-02-29'", "not a datetime"),
        ("SELEC * FROM item", "column 1: `SELEC` is not a statement"),
        (
            "RETURN string::lenn('a')",
            "column 8: There is no function string::lenn(). Did you mean string::len?",
        ),
        ("RETURN type::is::string(1)", "Did you mean type::is_string?"),
        ("RETURN geo::area(1)", "does not have geometry"),
        ("RETURN http::get(1)", "does not have HTTP requests"),
        ("CREATE |item:10|", "Unsupported feature: generated records"),
        ("SELECT ->likes:1 FROM item", "A step takes a table or a range of ids"),
        ("LIVE SELECT * FROM item LIMIT 1", "add SYNC"),
    ] {
        let message = refusal(text);
        assert!(message.contains(wanted), "{text}\n{message}");
    }
}

#[test]
fn an_error_in_a_long_line_is_short() {
    let padding = "1, ".repeat(10_000);
    let message = refusal(&format!("[{padding} ) {padding}]"));
    assert!(message.contains("column 30003") && message.len() < 500, "{message}");
}

/// What opens a level, and what closes it.
const LEVELS: &[(&str, &str)] = &[
    ("(", ")"),
    ("[", "]"),
    ("{ a: ", "}"),
    ("{", "}"),
    ("!", ""),
    ("- ", ""),
    ("<int>", ""),
    ("..=", ""),
    ("t:[", "]"),
    ("a[", "]"),
    ("a.{b:", "}"),
    ("not(", ")"),
    ("IF true {", "}"),
    ("RETURN ", ""),
    ("SELECT * FROM ", ""),
    ("INSERT (a[", "])"),
    ("DEFINE FIELD a ON t DEFAULT ", ""),
];

fn nest((open, close): (&str, &str), levels: usize) -> String {
    format!("RETURN {}1{}", open.repeat(levels), close.repeat(levels))
}

#[test]
fn deep_nesting_is_refused() {
    let others = [("a.{", "}"), ("", " + 1"), ("", " ?? 1"), ("", "[0]"), ("", ".len()")];
    for level in LEVELS.iter().chain(&others) {
        assert!(refusal(&nest(*level, 100_000)).contains("limits.nesting"), "{level:?}");
    }
    assert!(refusal(&format!("<{}", "array<".repeat(100_000))).contains("limits.nesting"));
}

#[test]
fn chains_within_brackets_add_up_to_a_depth() {
    assert!(refusal(&nest(("(", &format!("{})", " + 1".repeat(40))), 40)).contains("limits.nesting"));
    assert_eq!(evaluate(&nest(("", " + 1"), 90)).unwrap(), Value::Int(91));
}

/// Reading any of these levels twice would take 2^40 steps.
#[test]
fn nothing_is_read_twice_at_each_level() {
    for level in LEVELS {
        parse_deep(
            &nest(*level, 40),
            Limits {
                nesting: 200,
                ..Limits::default()
            },
        )
        .unwrap_or_else(|error| panic!("{level:?}: {error}"));
    }
    let copied = (
        "DEFINE TABLE t PERMISSIONS FOR select, create, update, delete WHERE (",
        ")",
    );
    assert!(refusal(&nest(copied, 40)).contains("inside a permission rule"));
}

#[test]
fn long_lists_are_not_deep() {
    for (text, wanted) in [
        (nest(("true AND ", ""), 100_000), 1),
        (nest(("false OR ", ""), 100_000), 1),
        (format!("[{}].len()", "$a, ".repeat(100_000)), 100_000),
        (format!("{} {{ 2 }}", "IF false { 1 } ELSE ".repeat(10_000)), 2),
    ] {
        assert_eq!(evaluate(&text).unwrap(), Value::Int(wanted));
    }
}

#[test]
fn regexes_count_by_their_compiled_size() {
    assert_eq!(evaluate(r"'tide_mark' = /^\w{3,32}$/").unwrap(), Value::Bool(true));
    let limits = Limits {
        size: 1 << 20,
        ..Limits::default()
    };
    for text in [
        r"/\w/; ".repeat(100),
        r"<array<regex>> array::repeat('\\w', 10000)".into(),
    ] {
        assert!(evaluate_within(&text, limits).is_err_and(|error| error.message().contains("limits.value_size")));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: crate::seeded().cases * 16, ..crate::seeded() })]

    #[test]
    fn any_text_parses_or_gets_a_placed_error(tokens in vec(select(TOKENS.split('¦').collect::<Vec<_>>()), 0..10)) {
        if let Err(error) = parse(&tokens.concat(), Limits::default()) {
            prop_assert!(error.message().starts_with("Parse error: line "), "{error}");
        }
    }
}

const TOKENS: &str = " ¦\n¦\r¦\t¦\0¦é¦µ¦😀¦\u{301}¦⟨¦⟩¦`¦'¦\"¦\\¦\\u¦(¦)¦[¦]¦{¦}¦<¦>¦.¦..¦:¦::¦,¦;¦-¦+¦*¦/¦$¦=¦!¦?¦0¦1¦e¦d¦r¦b¦s¦_¦dec\
    ¦t:¦SELECT ¦ FROM ¦IF ¦DEFINE USER a ON DB DURATION FOR TOKEN ¦INSERT ¦<array<int,";

#[test]
fn a_stored_function_opens_though_it_has_an_assignment_without_let() {
    let text = "DEFINE FUNCTION fn::f() { $a = 1; RETURN $a }";
    assert!(lqrouter::query::parse(text, Limits::default()).is_err());
    assert!(lqrouter::query::parse_definition(text).is_ok());
}
