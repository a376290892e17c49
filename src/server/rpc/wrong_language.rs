//! Adds to a syntax error that the text is in the other language, and which method takes that.

use crate::config::{Config, Permissions};
use crate::error::{Cause, Error};
use crate::query::{parse, parse_as_sync};
use crate::sql::error::{SYNTAX_ERROR, sqlstate};
use crate::sql::parse::{has_syntax_of_its_own, parse_query, split_prefix};

const USE_SQL: &str =
    "Send it with the method `sql` (in the JavaScript client, as sql`…`; on the command line, with --language sql)";
const USE_QUERY: &str = "This looks like SurrealQL. Send it with the method `query` (in the JavaScript client, as a plain string; on the command line, with --language surrealql)";
/// Longer text is mostly data, and not worth parsing twice more.
const LONGEST: usize = 64 << 10;

/// For an error of the SurrealQL parser.
pub fn advise_sql(error: Error, text: &str, config: &Config) -> Error {
    if *error.cause() != Cause::Syntax || text.len() > LONGEST {
        return error;
    }
    let limits = config.value_limits();
    let Ok((_, sql)) = split_prefix(without_sync(text)) else {
        return error;
    };
    if parse_query(&sql, limits).is_err() {
        return error;
    }
    // The first line is "Parse error: line 1, column 2: why", and the others quote the text.
    let message = error.message();
    let (title, quoted) = message.split_at(message.find('\n').unwrap_or(message.len()));
    let place: String = title.split_inclusive(": ").take(2).collect();

    let follows = config.follow.url.is_some();
    let lacks_only_sync = parse_as_sync(text, limits).is_ok();
    let is_sql = if lacks_only_sync {
        config.follow.permissions == Permissions::Postgres || (follows && has_syntax_of_its_own(&sql))
    } else {
        has_syntax_of_its_own(&sql)
    };
    let title = match (is_sql, follows) {
        (true, true) => format!("{place}This looks like SQL, and `query` runs SurrealQL. {USE_SQL}"),
        (true, false) => format!(
            "{place}This looks like SQL, and `query` runs SurrealQL. The method `sql` runs SQL, on a server that follows PostgreSQL (`follow.url`)"
        ),
        (false, true) => format!("{title}. Is this SQL? {USE_SQL}"),
        (false, false) => return error,
    };
    let cause = if is_sql { Cause::LooksLikeSql } else { Cause::Syntax };
    Error::new(cause, title + quoted)
}

/// A client may have put SYNC after its user's text.
fn without_sync(text: &str) -> &str {
    match text.trim_end().rsplit_once(char::is_whitespace) {
        Some((rest, last)) if last.eq_ignore_ascii_case("sync") => rest,
        _ => text,
    }
}

/// For an error of a query that was sent as SQL.
pub fn advise_surrealql(error: Error, text: &str, config: &Config) -> Error {
    if sqlstate(&error) != Some(SYNTAX_ERROR) || text.len() > LONGEST {
        return error;
    }
    let limits = config.value_limits();
    let is_surrealql = parse_as_sync(text, limits).is_ok() || parse(text, limits).is_ok_and(|all| !all.is_empty());
    // The binder gives this code too, for text that is SQL. So does a script of several queries.
    let is_syntax = error.message().starts_with("syntax error") || error.message().starts_with("unterminated");
    if is_surrealql && is_syntax {
        Error::new(error.cause().clone(), format_args!("{error}. {USE_QUERY}"))
    } else {
        error
    }
}
