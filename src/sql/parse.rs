//! Text to a syntax tree, by PostgreSQL's own parser.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::LazyLock;

use pg_query::NodeEnum;
use pg_query::protobuf::{Node, SelectStmt, Token};
use regex::Regex;

use super::error::{self, fail, unsupported};
use crate::error::{Cause, Error, Result};
use crate::value::Limits;

/// One level of a subquery is about so many of the tree.
const LEVELS_PER_NESTING: usize = 6;
/// A tree takes a few hundred times the bytes of its text.
const MAX_LENGTH: usize = 1 << 20;
const EXPLAIN_OPTIONS: &str =
    "ANALYZE ANALYSE BUFFERS COSTS FORMAT GENERIC_PLAN MEMORY SERIALIZE SETTINGS SUMMARY TIMING VERBOSE WAL";

/// What stands before a query.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prefix {
    None,
    Live,
    Explain,
}

/// Finds `LIVE`, `EXPLAIN` or `EXPLAIN LIVE`. It gives the text with spaces in their place, so that positions hold.
pub fn split_prefix(text: &str) -> Result<(Prefix, String)> {
    let mut prefix = Prefix::None;
    let mut rest = text;
    if let Some(after) = after_word(rest, "explain") {
        refuse_explain_options(after)?;
        prefix = Prefix::Explain;
        rest = after;
    }
    if let Some(after) = after_word(rest, "live") {
        if prefix == Prefix::None {
            prefix = Prefix::Live;
        }
        rest = after;
    }
    let taken = &text[..text.len() - rest.len()];
    let blank = taken
        .chars()
        .map(|character| if character == '\n' { '\n' } else { ' ' });
    Ok((prefix, blank.chain(rest.chars()).collect()))
}

pub fn starts_with_live(text: &str) -> bool {
    after_word(text, "live").is_some()
}

/// What follows the first word, if it is this one.
fn after_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let (first, rest) = after_comments(text).split_at_checked(word.len())?;
    let is_whole = !rest.starts_with(|next: char| next.is_alphanumeric() || next == '_');
    (is_whole && first.eq_ignore_ascii_case(word)).then_some(rest)
}

/// Such as `ANALYZE`, or `(FORMAT JSON)`.
fn refuse_explain_options(after_explain: &str) -> Result<()> {
    let text = after_comments(after_explain);
    let text = text.strip_prefix('(').unwrap_or(text);
    let mut options = EXPLAIN_OPTIONS.split_whitespace();
    if let Some(option) = options.find(|option| after_word(text, option).is_some()) {
        fail!(
            error::FEATURE_NOT_SUPPORTED,
            "EXPLAIN {option} is not supported by lqrouter. Use EXPLAIN LIVE, which takes no options"
        );
    }
    Ok(())
}

/// The start of a query for a log, with `?` for each constant and without comments: those may hold secrets.
pub fn without_constants(text: &str) -> String {
    const MOST_TOKENS: usize = 64;
    let tokens = pg_query::scan(text).map(|scanned| scanned.tokens).unwrap_or_default();
    let shown = tokens.iter().take(MOST_TOKENS).filter_map(|token| match token.token() {
        Token::SqlComment | Token::CComment => None,
        Token::Iconst | Token::Fconst | Token::Sconst | Token::Usconst | Token::Bconst | Token::Xconst => Some("?"),
        _ => text.get(token.start as usize..token.end as usize),
    });
    let more = (tokens.len() > MOST_TOKENS).then_some("…");
    shown.chain(more).collect::<Vec<_>>().join(" ")
}

/// A query's text without the number of its last LIMIT, and without space at either end.
pub fn without_limit(text: &str) -> Cow<'_, str> {
    static LIMIT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\b(limit\s+)\d+((?:\s+offset\s+\$?\d+)?\s*;?)$").expect("the pattern is valid")
    });
    LIMIT.replace(text.trim(), "$1$2")
}

/// Whether a query has words or signs that SurrealQL lacks.
pub fn has_syntax_of_its_own(text: &str) -> bool {
    let scanned = pg_query::scan(text).map(|scanned| scanned.tokens).unwrap_or_default();
    let words: Vec<String> = scanned
        .iter()
        .filter_map(|token| text.get(token.start as usize..token.end as usize))
        .map(str::to_lowercase)
        .collect();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let is_parameter = |word: &str| {
        word.strip_prefix('$')
            .is_some_and(|number| number.parse::<u16>().is_ok())
    };
    (0..words.len()).any(|at| match words[at..] {
        [
            "join" | "having" | "union" | "intersect" | "except" | "offset" | "like" | "ilike" | "between",
            ..,
        ] => true,
        ["select", "distinct", ..] | ["case", "when", ..] | ["count", "(", "*", ..] | ["exists" | "over", "(", ..] => {
            true
        }
        ["in", "(", _, ",", ..] | [")", "<" | ">" | "<=" | ">=", "(", _, ",", ..] | ["with", _, "as", ..] => true,
        [word, ..] => is_parameter(word),
        [] => false,
    })
}

fn after_comments(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        let end = match text.get(..2) {
            Some("--") => "\n",
            Some("/*") => "*/",
            _ => return text,
        };
        match text.split_once(end) {
            Some((_, rest)) => text = rest,
            None => return text,
        }
    }
}

/// One SELECT. The position of an error counts characters.
pub fn parse_query(text: &str, limits: Limits) -> Result<SelectStmt> {
    check_tree(text, limits)?;
    let parsed = pg_query::parse(text, 0).map_err(|failure| error::error(error::SYNTAX_ERROR, failure))?;
    let mut statements = parsed.protobuf.stmts;
    if statements.len() > 1 {
        fail!(
            error::SYNTAX_ERROR,
            "The text has several statements. Send one query at a time"
        );
    }
    match statements.pop().and_then(|statement| statement.stmt?.node) {
        Some(NodeEnum::SelectStmt(select)) => Ok(*select),
        _ => Err(not_a_query()),
    }
}

/// Expressions with commas between them.
pub fn parse_expressions(text: &str, limits: Limits) -> Result<Vec<Node>> {
    let targets = parse_query(&format!("SELECT {text}"), limits)?.target_list;
    let value = |target: Node| match target.node {
        Some(NodeEnum::ResTarget(target)) => target.val.map(|value| *value),
        _ => None,
    };
    Ok(targets.into_iter().filter_map(value).collect())
}

pub fn parse_expression(text: &str, limits: Limits) -> Result<Node> {
    let mut expressions = parse_expressions(text, limits)?;
    expressions.pop().ok_or_else(|| unsupported("An empty expression"))
}

pub fn not_a_query() -> Error {
    let message = "lqrouter's SQL only reads, with SELECT, VALUES, TABLE or WITH. Send this statement to PostgreSQL";
    error::error(error::READ_ONLY_SQL_TRANSACTION, message)
}

#[repr(C)]
struct PgQueryError {
    message: *const c_char,
    function: *const c_char,
    file: *const c_char,
    line: c_int,
    position: c_int,
    context: *const c_char,
}

#[repr(C)]
struct PgQueryParseResult {
    tree: *const c_char,
    stderr: *const c_char,
    error: *const PgQueryError,
}

unsafe extern "C" {
    fn pg_query_parse(text: *const c_char) -> PgQueryParseResult;
    fn pg_query_free_parse_result(result: PgQueryParseResult);
}

/// Asks the C library for the tree as JSON. The crate around it drops an error's position, and would
/// decode a tree of any depth by recursion.
fn check_tree(text: &str, limits: Limits) -> Result<()> {
    if text.len() > MAX_LENGTH {
        fail!(
            error::PROGRAM_LIMIT_EXCEEDED,
            "A query may have {MAX_LENGTH} bytes. Pass long lists and texts as parameters"
        );
    }
    let Ok(text) = CString::new(text) else {
        fail!(error::SYNTAX_ERROR, "A query cannot have a zero byte");
    };
    // SAFETY: the library gives either an error or a tree, as C strings that live until the result is freed.
    unsafe {
        let parsed = pg_query_parse(text.as_ptr());
        let checked = match parsed.error.as_ref() {
            Some(failure) => Err(syntax_error(CStr::from_ptr(failure.message), failure.position)),
            None => check_json(CStr::from_ptr(parsed.tree).to_bytes(), limits),
        };
        pg_query_free_parse_result(parsed);
        checked
    }
}

fn too_deep() -> Error {
    Error::limit("The query is nested too deeply", "limits.nesting")
}

fn syntax_error(message: &CStr, position: c_int) -> Error {
    if message == c"stack depth limit exceeded" {
        return too_deep();
    }
    let cause = Cause::Sql {
        sqlstate: error::SYNTAX_ERROR.into(),
        position: u32::try_from(position).ok().filter(|position| *position > 0),
    };
    Error::new(cause, message.to_string_lossy())
}

fn check_json(tree: &[u8], limits: Limits) -> Result<()> {
    let tree = String::from_utf8_lossy(tree);
    let mut statements = tree.split("{\"stmt\":{\"").skip(1).peekable();
    if statements.peek().is_none() {
        fail!(error::SYNTAX_ERROR, "The query is empty");
    }
    if !statements.all(|statement| statement.starts_with("SelectStmt")) {
        return Err(not_a_query());
    }
    let mut depth = 0;
    let mut is_in_string = false;
    let mut bytes = tree.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_string = !is_in_string,
            b'{' if !is_in_string => depth += 1,
            b'}' if !is_in_string => depth -= 1,
            _ => {}
        }
        if depth > limits.nesting * LEVELS_PER_NESTING {
            return Err(too_deep());
        }
    }
    Ok(())
}
