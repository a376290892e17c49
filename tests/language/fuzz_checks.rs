//! What must hold for any bytes at all: one check for each target in `fuzz/`.

use std::time::Duration;

use lqrouter::budget::Budget;
use lqrouter::follow::{Form, Lsn, Mapper, Scalar, pgoutput};
use lqrouter::query::syntax::{Expr, Statement};
use lqrouter::query::{guess_value, parse, parse_record_id};
use lqrouter::router::Cursor;
use lqrouter::value::{self, Limits, Value};

use crate::evaluate::evaluate_on;

/// Small, so that short inputs reach them.
const LIMITS: Limits = Limits {
    size: 256 << 10,
    nesting: 24,
};
/// For reading back what was printed, which may have more brackets.
const ROOMY: Limits = Limits {
    size: 64 << 20,
    nesting: 100,
};

fn printed(statement: &Statement) -> Option<(String, String)> {
    match statement {
        // On its own, a field is taken for a misspelt keyword.
        Statement::Expr(Expr::Path(path)) if path.len() == 1 => None,
        Statement::Expr(expr) => Some((expr.to_string(), format!("{expr:?}"))),
        Statement::Live(live, _) => Some((live.to_string(), format!("{live:?}"))),
        _ => None,
    }
}

/// An error has a place. What parses prints as text that gives the same tree, and evaluates within the limits.
pub fn query(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let statements = match parse(&text, LIMITS) {
        Ok(statements) => statements,
        Err(error) => return assert!(error.message().starts_with("Parse error: line "), "{error}"),
    };
    for (text, tree) in statements.iter().filter_map(printed) {
        let again = parse(&text, ROOMY).unwrap_or_else(|error| panic!("{text}\n{error}"));
        assert_eq!(
            again
                .iter()
                .filter_map(printed)
                .map(|(_, tree)| tree)
                .collect::<Vec<_>>(),
            [tree],
            "{text}"
        );
    }
    // A password hash is slow by design.
    if !text.contains("argon2") {
        let block = statements.into_iter().filter_map(|statement| match statement {
            Statement::Expr(expr) => Some(expr),
            _ => None,
        });
        let budget = Budget::new(LIMITS, Duration::from_millis(50), None);
        if let Ok(value) = evaluate_on(&Expr::Block(block.collect()), budget) {
            assert!(value.weight() <= 2 * LIMITS.size, "a value of {} bytes", value.weight());
            survives(&value);
        }
    }
}

/// A value can be sent, stored, filed under a key, and reached by a patch.
fn survives(value: &Value) {
    let (row, mut stored) = (lqrouter::object! { "v" => value.clone() }, Vec::new());
    value::cbor::store(&row, &mut stored);
    let loaded = value::cbor::load(&stored).unwrap();
    // NaN has many bit patterns, so the two are compared as text.
    assert_eq!(loaded.field("v").to_string(), value.to_string());
    assert_eq!(loaded.field("v"), value);
    value::json::read_plain(
        value::json::to_string(value).as_bytes(),
        Limits {
            size: usize::MAX,
            ..ROOMY
        },
    )
    .unwrap();
    if let [before, after, ..] = value.elements() {
        assert_eq!(before.cmp(after), after.cmp(before).reverse());
        _ = value::patch(before.clone(), after, LIMITS);
        let patched = value::patch(before.clone(), &value::diff(before, after), ROOMY).unwrap();
        assert_eq!(&patched, after);
    }
}

/// What is read is within the limits, and is written as JSON that reads the same.
pub fn json(bytes: &[u8]) {
    let Ok(plain) = value::json::read_plain(bytes, LIMITS) else {
        return;
    };
    LIMITS.check_depth(plain.depth()).unwrap();
    let written = value::json::to_string(&plain);
    let again = value::json::read_plain(written.as_bytes(), LIMITS).unwrap();
    assert_eq!(value::json::to_string(&again), written);
    if let Ok(guessed) = value::json::read(bytes, LIMITS, guess_value) {
        assert_eq!(guessed.as_text(), plain.as_text());
        survives(&guessed);
    }
}

pub fn cbor(bytes: &[u8]) {
    _ = value::cbor::load(bytes);
    if let Ok(value) = value::cbor::read(bytes, LIMITS, parse_record_id) {
        survives(&value);
    }
}

/// A cursor that is accepted prints as one that names the same position.
pub fn cursor(bytes: &[u8]) {
    match Cursor::parse(&String::from_utf8_lossy(bytes)) {
        Ok(cursor) => assert_eq!(Cursor::parse(&cursor.to_string()), Ok(cursor)),
        Err(error) => assert!(error.message().starts_with("TRUNCATED"), "{error}"),
    }
}

/// The first byte picks a column type. Its text is mapped, or is kept as it is and flagged.
pub fn postgres(bytes: &[u8]) {
    const OIDS: [u32; 11] = [16, 17, 20, 25, 114, 701, 1082, 1114, 1184, 1700, 2950];
    const TYPES: [&str; 11] = [
        "interval",
        "time",
        "timetz",
        "money 2",
        "inet",
        "char C",
        "citext icu:de",
        "range integer",
        "range number",
        "range date",
        "range timestamp",
    ];
    _ = pgoutput::decode(bytes);
    let Some((pick, rest)) = bytes.split_first() else {
        return;
    };
    let pick = usize::from(*pick) % (OIDS.len() + TYPES.len());
    let form = match OIDS.get(pick) {
        Some(oid) => Form {
            scalar: Scalar::of(*oid),
            column_type: None,
        },
        None => Form {
            column_type: Some(TYPES[pick - OIDS.len()].parse().unwrap()),
            ..Form::TEXT
        },
    };
    let text = String::from_utf8_lossy(rest);
    if let Ok(lsn) = text.parse::<Lsn>() {
        assert_eq!(lsn.to_string().parse(), Ok(lsn));
    }
    let mut mapper = Mapper::new(LIMITS);
    let value = mapper.scalar(&form, &text);
    if mapper.suspect {
        assert_eq!(value.as_text(), Some(&*text));
    } else {
        form.scalar.kind().coerce(value.clone()).unwrap();
    }
    survives(&value);
    survives(&mapper.array(&form, &text));
}
