//! `string::` functions that search, cut and build text.

use std::sync::LazyLock;

use super::{Args, Function, MANY, ok, pure};
use crate::error::Result;
use crate::value::{Regex, Value};

pub const FUNCTIONS: &[Function] = &[
    pure("string::capitalize", 1..=1, |args| {
        let words = args.text(0)?.split_inclusive(char::is_whitespace).flat_map(|word| {
            let mut letters = word.chars();
            letters.next().into_iter().flat_map(char::to_uppercase).chain(letters)
        });
        ok(words.collect::<String>())
    }),
    pure("string::concat", 0..=MANY, |args| args.join(args.values, "")),
    pure("string::contains", 2..=2, |args| {
        ok(args.text(0)?.contains(args.text(1)?))
    }),
    pure("string::ends_with", 2..=2, |args| {
        ok(args.text(0)?.ends_with(args.text(1)?))
    }),
    pure("string::html::encode", 1..=1, encode),
    pure("string::html::sanitize", 1..=1, sanitize),
    pure("string::join", 1..=MANY, |args| {
        args.join(&args.values[1..], &args[0].to_text())
    }),
    pure("string::len", 1..=1, |args| ok(args.text(0)?.chars().count())),
    pure("string::lowercase", 1..=1, |args| ok(args.text(0)?.to_lowercase())),
    pure("string::matches", 2..=2, |args| {
        let text = args.text(0)?;
        let budget = args.scope.budget();
        let compiled = |pattern: &str| {
            budget.afford(pattern.len() * Regex::COMPILE_NANOS_PER_BYTE)?;
            Value::regex(pattern, budget.limits).and_then(|regex| budget.check().map(|()| regex))
        };
        match args[1].as_text().map_or_else(|| Ok(args[1].clone()), compiled)? {
            Value::Regex(regex) => ok(regex.searcher(text.len(), |nanos| budget.afford(nanos))?.is_match(text)),
            _ => Err(args.wants(1, "a regex or a string")),
        }
    }),
    pure("string::repeat", 2..=2, |args| {
        let text = args.text(0)?;
        let count = args.count(1, 0)?;
        args.reserve(count, text.len()).map(|()| text.repeat(count).into())
    }),
    pure("string::replace", 3..=3, replace),
    pure("string::reverse", 1..=1, |args| {
        ok(args.text(0)?.chars().rev().collect::<String>())
    }),
    pure("string::slice", 1..=3, |args| {
        let text = args.text(0)?;
        let span = args.span(1, text.chars().count())?;
        ok(text.chars().skip(span.start).take(span.len()).collect::<String>())
    }),
    pure("string::slug", 1..=1, |args| {
        let plain = deunicode::deunicode(args.text(0)?).to_ascii_lowercase();
        let words = plain
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty());
        ok(words.collect::<Vec<_>>().join("-"))
    }),
    pure("string::split", 2..=2, |args| {
        pieces(args, args.text(0)?.split(args.text(1)?))
    }),
    pure("string::starts_with", 2..=2, |args| {
        ok(args.text(0)?.starts_with(args.text(1)?))
    }),
    pure("string::trim", 1..=1, |args| ok(args.text(0)?.trim())),
    pure("string::uppercase", 1..=1, |args| ok(args.text(0)?.to_uppercase())),
    pure("string::words", 1..=1, |args| {
        pieces(args, args.text(0)?.split_whitespace())
    }),
];

fn replace(args: &Args) -> Result<Value> {
    let text = args.text(0)?;
    let with = args.text(2)?;
    let Value::Regex(regex) = &args[1] else {
        let old = args.text(1).map_err(|_| args.wants(1, "a string or a regex"))?;
        let count = text.matches(old).count();
        args.reserve(
            1,
            (text.len() - count * old.len()).saturating_add(count.saturating_mul(with.len())),
        )?;
        return ok(text.replace(old, with));
    };
    let mut result = String::new();
    let mut done = 0;
    let references = with.matches('$').count();
    for groups in regex
        .searcher(text.len(), |nanos| args.scope.budget().afford(nanos))?
        .captures_iter(text)
    {
        let found = groups.get_match();
        // One search can read all the rest of the text, and each `$1` can repeat all of the match.
        args.scope.budget().weigh(text.len() + with.len())?;
        args.reserve(references, found.len())
            .and(args.reserve(1, result.len()))?;
        result.push_str(&text[done..found.start()]);
        groups.expand(with, &mut result);
        done = found.end();
    }
    ok(result + &text[done..])
}

fn pieces<'a>(args: &Args, pieces: impl Iterator<Item = &'a str> + Clone) -> Result<Value> {
    let mut weight = 0;
    for piece in pieces.clone() {
        weight += Value::SLOT + piece.len();
        args.reserve(1, weight)?;
    }
    args.collect(pieces.map(Value::from))
}

fn encode(args: &Args) -> Result<Value> {
    // How much longer each ASCII character gets. No other is escaped.
    static GROWTH: LazyLock<Vec<usize>> = LazyLock::new(|| {
        ('\0'..='\x7f')
            .map(|c| ammonia::clean_text(&c.to_string()).len() - 1)
            .collect()
    });
    let text = args.text(0)?;
    let growth: usize = text.bytes().filter_map(|byte| GROWTH.get(usize::from(byte))).sum();
    args.reserve(1, text.len() + growth)?;
    ok(ammonia::clean_text(text))
}

fn sanitize(args: &Args) -> Result<Value> {
    // Parsing HTML cannot be interrupted, and badly nested tags take time and memory by their square.
    let html = args.text(0)?;
    let tags = html.matches('<').count();
    args.reserve(tags, html.len())?;
    let clean = ammonia::clean(html);
    args.scope.budget().check().and(ok(clean))
}
