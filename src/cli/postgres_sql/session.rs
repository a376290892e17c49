//! Runs SQL statements for `lqrouter sql` and its shell, and prints what they give.

use std::collections::BTreeMap;

use super::{Columns, Statement, split};
use crate::cli::connection::Connection;
use crate::cli::failure::{Exit, Outcome};
use crate::cli::output;
use crate::cli::text::counted;
use crate::object;
use crate::protocol::Method;
use crate::value::Value;

/// Stops at the first failure. SQL writes nothing, so there is no need to say how far it came.
pub async fn run_script(connection: &mut Connection, script: &str, values: &[Option<&str>]) -> Outcome {
    for statement in split(script) {
        if statement.after("LIVE").is_some() {
            return Err(Exit::Failed.because(format_args!(
                "line {}: to follow a live query, use `lqrouter watch QUERY`",
                statement.line()
            )));
        }
        run_once(connection, &statement, values).await?;
    }
    Ok(())
}

async fn run_once(connection: &mut Connection, statement: &Statement<'_>, values: &[Option<&str>]) -> Outcome {
    let draws_table = output::is_terminal();
    let reply = statement
        .run(connection, values, object! { "arrays" => draws_table })
        .await?;
    if reply.field("rows").is_none() {
        // The plan of an EXPLAIN.
        return output::result(&reply);
    }
    let columns = Columns::of(&reply);
    let rows: Vec<&Value> = reply.field("rows").elements().iter().collect();
    if draws_table {
        let mut lines = columns.table(&rows, console::Term::stdout().size().1.into());
        lines.push(counted(rows.len(), "row"));
        output::write(&(lines.join("\n") + "\n"))
    } else {
        let rows: Vec<String> = rows.iter().map(|row| columns.json(row)).collect();
        output::write(&format!("[{}]\n", rows.join(",")))
    }
}

/// The shell's live queries on one connection.
#[derive(Default)]
pub struct Session {
    /// By subscription id.
    live: BTreeMap<String, Columns>,
}

impl Session {
    pub async fn run(&mut self, connection: &mut Connection, script: &str, values: &[Option<&str>]) -> Outcome {
        for statement in split(script) {
            if let Some(start) = statement.after("KILL") {
                self.kill(connection, start.trim()).await?;
            } else if statement.after("LIVE").is_some() {
                let reply = statement.run(connection, values, object! {}).await?;
                let id = reply.field("id").to_text();
                output::print(&id)?;
                self.live.insert(id, Columns::of(&reply));
            } else {
                run_once(connection, &statement, values).await?;
            }
        }
        Ok(())
    }

    pub fn columns(&self, id: &str) -> Option<&Columns> {
        self.live.get(id)
    }

    /// Notes that the daemon has ended a live query.
    pub fn forget(&mut self, id: &str) {
        self.live.remove(id);
    }

    /// Ends each live query whose id has this start. Their `KILLED` frames then say so.
    async fn kill(&self, connection: &mut Connection, start: &str) -> Outcome {
        let ids: Vec<&String> = self.live.keys().filter(|id| id.starts_with(start)).collect();
        if ids.is_empty() {
            return Err(
                Exit::Failed.because("There is no such live query. KILL takes the start of an id, or nothing for all")
            );
        }
        for id in ids {
            connection.call(Method::Kill, [id.as_str().into()]).await?;
        }
        Ok(())
    }
}
