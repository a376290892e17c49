//! PostgreSQL's own answers, for many users and queries in one round trip.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use postgres_protocol::escape::escape_literal as literal;
use serde::Deserialize;
use serde_json::Value;

use crate::sql::viewer::{Answer, Refusal};
use crate::support::postgres::Database;

pub const FUNCTIONS: &str = "CREATE SCHEMA referee;
GRANT USAGE ON SCHEMA referee TO PUBLIC;
CREATE PROCEDURE referee.attempt(VARIADIC statements text[]) LANGUAGE plpgsql AS $$
DECLARE statement text;
BEGIN
    FOREACH statement IN ARRAY statements LOOP
        BEGIN EXECUTE statement; EXCEPTION WHEN integrity_constraint_violation THEN END;
    END LOOP;
END $$;
CREATE FUNCTION referee.answer(claims jsonb, query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE found_row record; found_rows jsonb[] := '{}';
BEGIN
    PERFORM set_config('role', claims ->> 'role', true),
        set_config('request.jwt.claims', claims::text, true),
        set_config('app.team', coalesce(claims ->> 'team', ''), true);
    FOR found_row IN EXECUTE query LOOP
        found_rows := array_append(found_rows, to_jsonb(found_row));
    END LOOP;
    RETURN jsonb_build_object('rows', found_rows);
EXCEPTION WHEN OTHERS THEN
    RETURN jsonb_build_object('code', SQLSTATE, 'message', SQLERRM);
END $$;
CREATE FUNCTION referee.is_small(claims jsonb, query text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE plan jsonb;
BEGIN
    PERFORM set_config('request.jwt.claims', claims::text, true),
        set_config('app.team', coalesce(claims ->> 'team', ''), true);
    EXECUTE 'EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) ' || query INTO plan;
    RETURN NOT jsonb_path_exists(plan, 'strict $.** ? (@.\"Actual Rows\" * @.\"Actual Loops\" > 5000)');
EXCEPTION
    WHEN query_canceled THEN RETURN false;
    WHEN OTHERS THEN RETURN true;
END $$";

/// A session in `psql`, which ends at the first error.
pub struct Referee {
    psql: Child,
    output: BufReader<ChildStdout>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Reply {
    Rows { rows: Vec<Value> },
    Refusal { code: String, message: String },
}

impl Referee {
    pub fn new(database: &Database) -> Self {
        let mut command = database.psql();
        let mut psql = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(psql.stdout.take().unwrap());
        let mut referee = Self { psql, output };
        referee.run("SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET jit = off; SET client_min_messages = error");
        referee
    }

    fn send(&mut self, sql: &str) {
        let input = self.psql.stdin.as_mut().unwrap();
        input.write_all(format!("{sql};\n").as_bytes()).unwrap();
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line
    }

    /// Returns once it has been committed.
    pub fn run(&mut self, sql: &str) {
        self.send(&format!("BEGIN; {sql}; COMMIT; SELECT 'done'"));
        assert_eq!(self.line(), "done\n", "PostgreSQL refused: {sql}");
    }

    /// Whether no step of a query makes more than a few thousand rows, even where no policy hides any.
    pub fn is_small(&mut self, claims: &Value, query: &str) -> bool {
        let (claims, query) = (literal(&claims.to_string()), literal(query));
        self.send(&format!(
            "SET statement_timeout = '5s'; SELECT referee.is_small({claims}, {query}); RESET statement_timeout"
        ));
        self.line() == "t\n"
    }

    /// Does not wait, so that PostgreSQL and the daemon work side by side. [`Self::answer`] then gives each
    /// query's answer for the first user, then for the second, and so on.
    pub fn ask(&mut self, users: &[&Value], queries: &[&str]) {
        let users = literal(&serde_json::to_string(users).unwrap());
        let queries = literal(&serde_json::to_string(queries).unwrap());
        self.send(&format!(
            "SELECT referee.answer(claims, query)
            FROM jsonb_array_elements({users}) WITH ORDINALITY users(claims, place),
                jsonb_array_elements_text({queries}) WITH ORDINALITY queries(query, place)
            ORDER BY users.place, queries.place"
        ));
    }

    pub fn answer(&mut self) -> Answer {
        match serde_json::from_str(&self.line()).unwrap() {
            Reply::Rows { rows } => Ok(rows),
            Reply::Refusal { code, message } => Err(Refusal { code, message }),
        }
    }
}

impl Drop for Referee {
    fn drop(&mut self) {
        _ = self.psql.kill();
        _ = self.psql.wait();
    }
}
