//! Asks PostgreSQL for a query's rows, as a user of the daemon, in a transaction that cannot write.

use super::answer::{Answer, DENIED, Reference, Refusal};
use super::ties;
use crate::cli::exact_json;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::postgres_sql::Columns;
use crate::error::{Cause, Error, Result};
use crate::postgres::{Connection, Mode, Reader, Target, identifier, literal};
use crate::value::{Value, json};

/// Undoes what our connections pin for following, so that the query runs as an application's would.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL row_security = on; SET LOCAL search_path TO DEFAULT; SET LOCAL IntervalStyle = postgres";

pub struct Referee<'a> {
    pub database: Target,
    /// `$session.postgres`. A system user has none, and is then the login of the URL.
    pub user: Value,
    pub query: &'a str,
    pub values: &'a [Option<&'a str>],
}

impl Referee<'_> {
    pub async fn ask(&self, columns: &Columns) -> Outcome<Reference> {
        let mut connection = Connection::open(&self.database, Mode::Queries).await.map_err(failure)?;
        let reference = self.ask_on(&mut connection, columns).await;
        connection.close().await;
        reference.map_err(failure)
    }

    async fn ask_on(&self, connection: &mut Connection, columns: &Columns) -> Result<Reference> {
        connection.query(BEGIN).await?;
        self.become_user(connection).await?;
        let query = format!(
            "SELECT pg_catalog.to_jsonb(lqrouter_row.*), false FROM ({}\n) lqrouter_row",
            self.query
        );
        let untied = match self.runs(connection, &query).await {
            Ok(untied) => untied,
            Err(error) if *error.cause() == Cause::Unavailable || connection.sqlstate.is_none() => return Err(error),
            Err(error) => {
                let refusal = Refusal {
                    message: error.to_string(),
                    is_denial: connection.sqlstate.as_deref() == Some(DENIED),
                };
                return Ok(Reference {
                    answer: Answer::Refusal(refusal),
                    ties: None,
                    may_cut_ties: false,
                });
            }
        };
        let select = ties::top_level(self.query).unwrap_or_default();
        let is_ordered = !select.sort_clause.is_empty();
        let has_limit = select.limit_count.is_some();
        let has_offset = select.limit_offset.is_some();
        let mut tied = None;
        if is_ordered && let Some(query) = ties::with_ties(select, &columns.names) {
            // It can fail where the query does not, as with `LIMIT NULL`. The order must then be PostgreSQL's exactly.
            tied = self.runs(connection, &query).await.ok();
        }
        Ok(Reference {
            answer: Answer::Rows(untied.concat()),
            may_cut_ties: has_offset || (has_limit && tied.is_none()),
            ties: is_ordered.then(|| tied.unwrap_or(untied)),
        })
    }

    async fn become_user(&self, connection: &mut Connection) -> Result<()> {
        let Some(role) = self.user.field("role").as_text() else {
            return Ok(());
        };
        let mut sql = format!("SET LOCAL ROLE {}", identifier(role));
        if let Value::Object(settings) = self.user.field("settings") {
            for (name, value) in settings.iter() {
                let value = literal(&value.to_text());
                sql += &format!("; SELECT pg_catalog.set_config({}, {value}, true)", literal(name));
            }
        }
        match connection.query(&sql).await {
            Err(error) if connection.sqlstate.as_deref() == Some(DENIED) => Err(Error::invalid(format_args!(
                "{error}. Give --postgres URL with a login that is a member of that role, such as your application's"
            ))),
            done => done.map(drop),
        }
    }

    /// The rows in runs. `query` gives each row as JSON, and whether it belongs to the run before it.
    async fn runs(&self, connection: &mut Connection, query: &str) -> Result<Vec<Vec<String>>> {
        connection.start_with(query, self.values).await?;
        let mut runs: Vec<Vec<String>> = Vec::new();
        while let Some(fields) = connection.row().await? {
            let mut fields = Reader(&fields);
            let row = json::to_string(&exact_json::read(&fields.value()?.unwrap_or_default())?);
            let is_tied = fields.value()?.as_deref() == Some("t");
            match runs.last_mut() {
                Some(run) if is_tied => run.push(row),
                _ => runs.push(vec![row]),
            }
        }
        Ok(runs)
    }
}

fn failure(error: Error) -> Failure {
    let exit = match error.cause() {
        Cause::Unavailable => Exit::Unreachable,
        _ => Exit::Failed,
    };
    exit.because(format_args!("Cannot ask PostgreSQL: {error}"))
}
