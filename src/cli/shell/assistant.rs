//! What the line editor knows of the language: when input is whole, and how a word can go on.

use std::borrow::Cow;

use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::{Hint, Hinter};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};

use crate::cli::language::Language;
use crate::cli::postgres_sql;
use crate::cli::script::Step;
use crate::query::functions;

const KEYWORDS: &str = "ACCESS AFTER ALGORITHM ALL ALWAYS AND AS ASC ASSERT AUTHENTICATE BEFORE BEGIN BREAK BY CANCEL \
    CHANGES COMMENT COMMIT COMPUTED CONTAINS CONTENT CONTINUE CREATE CURSOR DATABASE DEFAULT DEFINE DELETE DESC DIFF \
    DURATION ELSE EXISTS EXPLAIN FETCH FIELD FIELDS FLEXIBLE FOR FROM FULL FUNCTION GROUP IF IGNORE IN INDEX INFO \
    INSERT INTO KILL LET LIMIT LIVE MERGE NAMESPACE NONE NOT NULL OMIT ON ONLY OR ORDER OVERWRITE PARAM PARTITION \
    PASSWORD PATCH PERMISSIONS READONLY RECORD REMOVE REPLACE RETURN ROLES ROOT SCHEMAFULL SCHEMALESS SELECT SET \
    SIGNIN SIGNUP SINCE START SYNC TABLE THROW TYPE UNIQUE UNSET UPDATE UPSERT USE USER VALUE VALUES WHERE WITH";

const SQL_KEYWORDS: &str = "ALL AND ANY ARRAY AS ASC BETWEEN BY CASE CAST COALESCE COLLATE CROSS DESC DISTINCT ELSE END \
    EXCEPT EXISTS EXPLAIN FALSE FETCH FILTER FIRST FROM FULL GROUP HAVING ILIKE IN INNER INTERSECT INTERVAL IS JOIN KILL \
    LAST LATERAL LEFT LIKE LIMIT LIVE NOT NULL NULLS OFFSET ON OR ORDER OVER PARTITION RECURSIVE RIGHT SELECT THEN TRUE \
    UNION USING VALUES WHEN WHERE WINDOW WITH";

pub struct Assistant {
    pub language: Language,
    pub tables: Vec<String>,
}

impl Assistant {
    fn is_whole(&self, input: &str) -> bool {
        match self.language {
            Language::Sql => postgres_sql::is_whole(input),
            Language::SurrealQl => is_whole(input),
        }
    }
}

/// A word to the shell itself.
pub fn command(input: &str) -> Option<&'static str> {
    ["help", "exit", "quit"]
        .into_iter()
        .find(|word| input.trim().trim_end_matches(';').eq_ignore_ascii_case(word))
}

/// Whether every statement has its `;`, and every BEGIN its end. A statement that merely parses may yet get a WHERE.
fn is_whole(input: &str) -> bool {
    Step::all(input.as_bytes()).all(|step| step.is_ok_and(|Step(pieces)| pieces.iter().all(|piece| piece.is_closed)))
}

impl Validator for Assistant {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let is_done = command(context.input()).is_some() || self.is_whole(context.input());
        Ok(if is_done {
            ValidationResult::Valid(None)
        } else {
            ValidationResult::Incomplete
        })
    }
}

impl Completer for Assistant {
    type Candidate = String;

    fn complete(&self, input: &str, end: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        let start = input[..end]
            .trim_end_matches(|c: char| c.is_alphanumeric() || "_:`".contains(c))
            .len();
        let typed = &input[start..end];
        // Keywords follow the case that they were begun in.
        let is_lower = typed.starts_with(char::is_lowercase);
        let is_sql = self.language == Language::Sql;
        let keywords = if is_sql { SQL_KEYWORDS } else { KEYWORDS };
        let keywords = keywords
            .split(' ')
            .map(|word| if is_lower { word.to_lowercase() } else { word.into() });
        let mut words = self.tables.clone();
        let before = input[..start]
            .split_whitespace()
            .next_back()
            .unwrap_or_default()
            .to_uppercase();
        if !["FROM", "JOIN", "INTO", "CREATE", "UPDATE", "UPSERT"].contains(&before.as_str())
            || !words.iter().any(|table| table.starts_with(typed))
        {
            words.extend(keywords);
            if !is_sql {
                words.extend(functions::all().map(|function| function.name.into()));
            }
        }
        words.retain(|word| word.starts_with(typed));
        Ok((start, words))
    }
}

/// Shown on an empty further line. Unlike a `String`, the right arrow does not type it in.
pub struct Reminder;

impl Hint for Reminder {
    fn display(&self) -> &str {
        "go on, or end with ;"
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for Assistant {
    type Hint = Reminder;

    fn hint(&self, input: &str, at: usize, _: &Context) -> Option<Reminder> {
        let is_on_new_line = at == input.len() && input.ends_with('\n');
        if is_on_new_line && !self.is_whole(input) {
            Some(Reminder)
        } else {
            None
        }
    }
}

impl Highlighter for Assistant {
    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        console::style(hint).dim().to_string().into()
    }
}

impl Helper for Assistant {}

#[cfg(test)]
mod tests {
    use super::is_whole;

    #[test]
    fn input_is_whole_at_a_bare_semicolon_outside_a_transaction() {
        for whole in ["", "-- a note", "DELETE t;", "a; b; -- c", "BEGIN; a; COMMIT;"] {
            assert!(is_whole(whole), "{whole}");
        }
        for open in [
            "DELETE t",
            "a; b",
            "RETURN 'a;",
            "IF a { b;",
            "a -- ;",
            "BEGIN; a;",
            "a; /* ;",
        ] {
            assert!(!is_whole(open), "{open}");
        }
    }
}
