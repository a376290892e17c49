//! The statements of a SQL script, as PostgreSQL's scanner sees them, and where in the script an error is.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use pg_query::protobuf::{ScanToken, Token};

use crate::cli::connection::Connection;
use crate::cli::failure::{Failure, Outcome};
use crate::protocol::{Method, RemoteError};
use crate::value::{Object, Value};

/// How many characters are shown on each side of an error.
const CONTEXT: usize = 60;

pub struct Statement<'a> {
    script: &'a str,
    /// Where it starts in the script, in bytes.
    start: usize,
    pub text: &'a str,
    /// The highest `$n` in it.
    params: usize,
}

/// Each statement, without its `;` and the comments around it.
///
/// `pg_query::split_with_scanner` would silently drop one that has no keyword or leaves a bracket open.
pub fn split(script: &str) -> Vec<Statement<'_>> {
    let Some(tokens) = tokens(script) else {
        // The daemon says what is wrong with it, and where.
        return vec![Statement::whole(script)];
    };
    let statement = |tokens: &[ScanToken]| {
        let start = tokens.first()?.start as usize;
        let text = script.get(start..tokens.last()?.end as usize)?;
        Some(Statement {
            script,
            start,
            text,
            params: highest_param(script, tokens),
        })
    };
    tokens.split(is_semicolon).filter_map(statement).collect()
}

/// Whether the last statement has its `;`.
pub fn is_whole(script: &str) -> bool {
    match pg_query::scan_tokens(script) {
        Ok(tokens) => tokens.iter().rfind(|token| !is_comment(token)).is_none_or(is_semicolon),
        // More input can close a quote or a comment, but cannot mend anything else.
        Err(error) => !error.to_string().contains("unterminated"),
    }
}

fn tokens(script: &str) -> Option<Vec<ScanToken>> {
    let mut tokens = pg_query::scan_tokens(script).ok()?;
    tokens.retain(|token| !is_comment(token));
    Some(tokens)
}

fn is_comment(token: &ScanToken) -> bool {
    matches!(token.token(), Token::SqlComment | Token::CComment)
}

fn is_semicolon(token: &ScanToken) -> bool {
    token.token() == Token::Ascii59
}

fn highest_param(script: &str, tokens: &[ScanToken]) -> usize {
    let params = tokens.iter().filter(|token| token.token() == Token::Param);
    let number = |token: &ScanToken| script.get(token.start as usize + 1..token.end as usize)?.parse().ok();
    params.filter_map(number).max().unwrap_or(0)
}

impl<'a> Statement<'a> {
    /// The text as it is, with all the values that it is given.
    pub fn whole(text: &'a str) -> Self {
        Self {
            script: text,
            start: 0,
            text,
            params: usize::MAX,
        }
    }

    /// What follows its first word, if that is `keyword`.
    pub fn after(&self, keyword: &str) -> Option<&'a str> {
        let rest = self.text.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
        let word = &self.text[..self.text.len() - rest.len()];
        word.eq_ignore_ascii_case(keyword).then_some(rest)
    }

    pub fn line(&self) -> usize {
        1 + self.script[..self.start].matches('\n').count()
    }

    /// The statements of a script share their values, and each takes as many as it has parameters.
    pub fn own_values<'v>(&self, values: &'v [Option<&'v str>]) -> &'v [Option<&'v str>] {
        &values[..self.params.min(values.len())]
    }

    pub async fn run(&self, connection: &mut Connection, values: &[Option<&str>], options: Object) -> Outcome<Value> {
        let reply = self.send(connection, values, options).await?;
        reply.map_err(|error| self.locate(error))
    }

    /// The inner error is the daemon's refusal.
    pub async fn send(
        &self,
        connection: &mut Connection,
        values: &[Option<&str>],
        options: Object,
    ) -> Outcome<Result<Value, RemoteError>> {
        let values = self.own_values(values).iter();
        let values: Value = values.map(|value| value.map_or(Value::Null, Value::from)).collect();
        connection
            .request(Method::Sql, [self.text.into(), values, options.into()])
            .await
    }

    /// Adds the SQLSTATE, and the line of the script with a mark under the error's position.
    pub fn locate(&self, mut error: RemoteError) -> Failure {
        let Some(sqlstate) = &error.sqlstate else {
            return error.into();
        };
        error.message = format!("{} (SQLSTATE {sqlstate})", error.message);
        if let Some(position) = error.position {
            // An error at the end of the input is one past the last character.
            let found = self.text.char_indices().nth(position.saturating_sub(1));
            let at = found.map_or(self.text.len(), |(at, _)| at);
            error.message = marked(self.script, self.start + at, &error.message);
        } else if self.line() > 1 {
            error.message = format!("line {}: {}", self.line(), error.message);
        }
        error.into()
    }
}

fn marked(script: &str, at: usize, message: &str) -> String {
    let (before, after) = script.split_at(at);
    let line = 1 + before.matches('\n').count();
    let left = before.rsplit('\n').next().unwrap_or(before);
    let column = 1 + left.chars().count();
    let left: String = left.chars().skip(column.saturating_sub(CONTEXT + 1)).collect();
    let right: String = after.lines().next().unwrap_or_default().chars().take(CONTEXT).collect();
    let word = right
        .find(|c: char| !c.is_alphanumeric() && c != '_')
        .unwrap_or(right.len());
    let mark = AnnotationKind::Primary.span(left.len()..left.len() + word);
    let snippet = Snippet::source(left + &right).line_start(line).annotation(mark);
    let title = Level::ERROR
        .no_name()
        .primary_title(format!("line {line}, column {column}: {message}"));
    Renderer::plain().render(&[title.element(snippet)])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::ErrorClass;

    #[test]
    fn only_a_bare_semicolon_ends_a_statement() {
        let statements = [
            r#"SELECT 'a\', E'b\';', $x$ ; $x$ AS "c;""#,
            "SELECT j #> '{é}' /* ; /* ; */ ; */ -- ;\n, $2",
            "SELCT (1",
            r#"SELECT 1 AS U&"d\0061t""#,
            "SELECT 'a'\n'b'",
            "SELECT U&'d'",
        ];
        let script = format!("-- first;\n;{}; -- last", statements.join("; "));
        let found = split(&script);
        assert_eq!(found.iter().map(|found| found.text).collect::<Vec<_>>(), statements);
        assert_eq!([found[0].params, found[1].params], [0, 2]);
        assert!(is_whole(&script) && is_whole("SELECT 1x;"));
        for open in ["SELECT 1", "SELECT ';", "SELECT $$;", "SELECT 1; /* ;", "SELECT 1 -- ;"] {
            assert!(!is_whole(open), "{open}");
        }
    }

    #[test]
    fn an_error_is_marked_in_the_script() {
        let error = RemoteError {
            class: ErrorClass::Other,
            message: "no such column".into(),
            sqlstate: Some("42703".into()),
            position: Some(13),
        };
        let message = split("SELECT 1;\n  SELECT 'é', nme FROM t")[1].locate(error).message;
        let lines: Vec<&str> = message.lines().collect();
        assert_eq!(lines[0], "line 2, column 15: no such column (SQLSTATE 42703)");
        assert_eq!(lines[2..], ["2 |   SELECT 'é', nme FROM t", "  |               ^^^"]);
    }
}
