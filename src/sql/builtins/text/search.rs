//! Finding, replacing and splitting at a plain text.

use ahash::AHashMap;

use crate::error::Result;
use crate::sql::builtins::registry::ScalarBody;
use crate::sql::builtins::{Call, Emit, Registry};
use crate::sql::error::{INVALID_PARAMETER_VALUE, fail, unsupported};
use crate::sql::scalar::{Collation, Datum};

/// These order text by its bytes, whatever its collation.
const BYTEWISE: [(&str, ScalarBody); 4] = [
    ("~<~", |call, args| Ok(compare_bytes(call, args)?.is_lt().into())),
    ("~<=~", |call, args| Ok(compare_bytes(call, args)?.is_le().into())),
    ("~>~", |call, args| Ok(compare_bytes(call, args)?.is_gt().into())),
    ("~>=~", |call, args| Ok(compare_bytes(call, args)?.is_ge().into())),
];

pub fn register(registry: &mut Registry) {
    for name in ["position", "strpos"] {
        registry.total(&format!("{name}(text, text) -> int4"), |call, args| {
            position_of(call, call.read(&args[0])?, args[1].text()?)
        });
    }
    for name in ["^@", "starts_with"] {
        registry.total(&format!("{name}(text, text) -> bool"), |call, args| {
            check_deterministic(call)?;
            Ok(args[0].text()?.starts_with(args[1].text()?).into())
        });
    }
    registry.total("replace(text, text, text) -> text", |call, args| {
        super::join(call, split(call, args)?.map(Ok), args[2].text()?)
    });
    registry.total("translate(text, text, text) -> text", |call, args| {
        Ok(translate(call, args[0].text()?, args[1].text()?, args[2].text()?)?.into())
    });
    registry.scalar("split_part(text, text, int4) -> text", split_part);
    for parameters in ["text, text", "text, text, text"] {
        registry
            .total(&format!("string_to_array({parameters}) -> text[]"), to_array)
            .takes_nulls();
        registry
            .rows(&format!("string_to_table({parameters}) -> setof text"), to_table)
            .takes_nulls()
            .cannot_fail();
    }
    for (symbol, body) in BYTEWISE {
        for name in ["text", "bpchar", "citext"] {
            registry.total(&format!("{symbol}({name}, {name}) -> bool"), body);
        }
    }
}

fn compare_bytes(call: &Call, args: &[Datum]) -> Result<std::cmp::Ordering> {
    let collation = Collation {
        order: Collation::C.order,
        ..call.collation
    };
    call.types[0].compare(&args[0], &args[1], collation)
}

pub fn check_deterministic(call: &Call) -> Result<()> {
    if !call.collation.order.is_deterministic() {
        return Err(unsupported("Searching in text under a nondeterministic collation"));
    }
    Ok(())
}

/// Counted in characters from 1, or 0 if it is not there.
pub fn position_of(call: &Call, text: &str, wanted: &str) -> Result<Datum> {
    check_deterministic(call)?;
    Ok(text.find(wanted).map_or(0, |at| text[..at].chars().count() + 1).into())
}

/// The first argument's parts between the second. An empty delimiter is found nowhere.
fn split<'a>(call: &Call, args: &'a [Datum]) -> Result<impl Iterator<Item = &'a str> + use<'a>> {
    check_deterministic(call)?;
    let delimiter = args[1].text()?;
    let most_parts = if delimiter.is_empty() { 1 } else { usize::MAX };
    Ok(call.read(&args[0])?.splitn(most_parts, delimiter))
}

pub fn translate(call: &Call, text: &str, from: &str, to: &str) -> Result<String> {
    call.budget.weigh(text.len() + from.len())?;
    let mut replacements = AHashMap::new();
    let mut to = to.chars();
    for c in from.chars() {
        replacements.entry(c).or_insert(to.next());
    }
    let replace = |c| replacements.get(&c).copied().unwrap_or(Some(c));
    let result: String = text.chars().filter_map(replace).collect();
    call.budget.limits.check_size(result.len())?;
    Ok(result)
}

fn split_part(call: &Call, args: &[Datum]) -> Result<Datum> {
    let index = match args[2].int()? {
        0 => fail!(INVALID_PARAMETER_VALUE, "field position must not be zero"),
        from_start @ 1.. => from_start - 1,
        from_end => split(call, args)?.count() as i64 + from_end,
    };
    let index = usize::try_from(index).unwrap_or(usize::MAX);
    Ok(split(call, args)?.nth(index).unwrap_or_default().into())
}

fn to_table(call: &Call, args: &[Datum], emit: Emit) -> Result<()> {
    if args[0].is_null() || args[0].text()?.is_empty() {
        return Ok(());
    }
    let null_text = args.get(2).and_then(|text| text.text().ok());
    let emit_part = |part: &str| emit(&[Some(part).filter(|_| Some(part) != null_text).into()]);
    if args[1].is_null() {
        check_deterministic(call)?;
        return args[0].text()?.split_inclusive(|_| true).try_for_each(emit_part);
    }
    split(call, args)?.try_for_each(emit_part)
}

fn to_array(call: &Call, args: &[Datum]) -> Result<Datum> {
    if args[0].is_null() {
        return Ok(Datum::Null);
    }
    call.collect(args, to_table)
}
