//! Asks PostgreSQL many queries at once, and compares its answers with ours.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use lqrouter::budget::Budget;
use lqrouter::catalog::postgres::LetterCase;
use lqrouter::error::Result;
use lqrouter::sql::error::{FEATURE_NOT_SUPPORTED, sqlstate};
use lqrouter::sql::scalar::{Collation, Datum, Type};
use lqrouter::value::{Limits, postgres};

use super::versions;
use crate::support::postgres::{Database, succeed};

const SCHEMA: &str = "
    CREATE EXTENSION citext;
    CREATE COLLATION english (provider = libc, locale = 'en_US.UTF-8');
    CREATE TYPE mood AS ENUM ('sad', 'ok', 'Very happy');
    CREATE TYPE pair AS (id int4, label text);
    CREATE FUNCTION answer(query text) RETURNS text LANGUAGE plpgsql AS $$
    DECLARE found text;
    BEGIN
        EXECUTE query INTO found;
        RETURN coalesce(found, '');
    EXCEPTION WHEN OTHERS THEN
        RETURN 'error ' || SQLSTATE;
    END $$";
const SETTINGS: &str = "SET timezone = UTC; SET datestyle = 'ISO, MDY'; SET bytea_output = hex; SET jit = off;
    SET client_min_messages = error";

pub fn database() -> Database {
    Database::new(SCHEMA)
}

/// Each with its name in PostgreSQL. The first is the database's own.
pub fn collations() -> [(&'static str, Collation); 3] {
    let named = |name, case| Collation {
        order: postgres::Collation::named(name),
        case,
    };
    [
        ("\"C\"", Collation::C),
        ("english", named("libc:en_US.UTF-8", LetterCase::Simple)),
        ("\"und-x-icu\"", named("icu:und", LetterCase::Full)),
    ]
}

/// Its values are small, so that PostgreSQL is never asked for a huge one.
pub fn budget() -> Budget {
    let limits = Limits {
        size: 64 << 10,
        ..Limits::default()
    };
    Budget::new(limits, Duration::from_secs(600), None)
}

pub fn quoted(text: &str) -> String {
    let prefix = if text.contains('\\') { "E" } else { "" };
    format!("{prefix}'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

pub fn constant(text: Option<&str>, data_type: &Type) -> String {
    format!("{}::{}", text.map_or("NULL".into(), quoted), data_type.name())
}

/// As `format('%L', value)` shows it.
pub fn shown(datum: &Datum, data_type: &Type) -> Result<String> {
    if datum.is_null() {
        return Ok("NULL".into());
    }
    Ok(quoted(&data_type.print(datum)?))
}

/// The one text that each query gives, or its SQLSTATE.
pub fn ask<'a>(queries: impl Iterator<Item = &'a str>) -> Vec<String> {
    let queries = serde_json::to_string(&queries.collect::<Vec<_>>()).unwrap();
    let mut script = tempfile::NamedTempFile::new().unwrap();
    let select = "SELECT coalesce(json_agg(answer(query)), '[]') FROM json_array_elements_text";
    write!(script, "{SETTINGS}; {select}($all${queries}$all$) query").unwrap();
    let output = succeed(database().psql().stdin(script.reopen().unwrap()));
    serde_json::from_str(&output).unwrap()
}

struct Case {
    /// What is tested, such as a function's signature.
    subject: String,
    query: String,
    ours: String,
}

#[derive(Default)]
pub struct Referee {
    cases: Vec<Case>,
}

impl Referee {
    /// Notes our answer to a query that gives one text. One that passed a limit of ours is left out.
    pub fn expect(&mut self, subject: &str, query: String, ours: Result<String>) {
        let ours = match ours.as_ref().map_err(sqlstate) {
            Ok(text) => text.clone(),
            Err(Some(state)) => format!("error {state}"),
            Err(None) => return,
        };
        let subject = subject.into();
        self.cases.push(Case { subject, query, ours });
    }

    /// The same for an expression.
    pub fn expect_value(&mut self, subject: &str, expression: &str, ours: Result<Datum>, data_type: &Type) {
        let ours = ours.and_then(|datum| shown(&datum, data_type));
        self.expect(subject, format!("SELECT format('%L', {expression})"), ours);
    }

    /// Fails on any difference, or if we refuse more than so many in a hundred of what PostgreSQL answers.
    pub fn judge(self, most_refused_percent: usize) {
        let answers = ask(self.cases.iter().map(|case| case.query.as_str()));
        assert_eq!(answers.len(), self.cases.len());
        let mut differences = BTreeMap::<_, Vec<_>>::new();
        let mut refusals = BTreeMap::<_, usize>::new();
        for (Case { subject, query, ours }, theirs) in self.cases.iter().zip(&answers) {
            if ours == theirs || versions::excuses(query, theirs) {
                continue;
            }
            if *ours != format!("error {FEATURE_NOT_SUPPORTED}") {
                let difference = format!("  {query}\n    ours: {ours:.200}\n  theirs: {theirs:.200}");
                differences.entry(subject).or_default().push(difference);
            } else if !theirs.starts_with("error ") {
                *refusals.entry(subject).or_default() += 1;
            }
        }
        for (subject, found) in &differences {
            println!(
                "{subject} differs {} times:\n{}",
                found.len(),
                found[..found.len().min(3)].join("\n")
            );
        }
        let refused: usize = refusals.values().sum();
        println!("{} cases, of which {refused} are refused: {refusals:?}", answers.len());
        assert!(differences.is_empty(), "{} subjects differ", differences.len());
        assert!(refused * 100 <= answers.len() * most_refused_percent);
    }
}
