//! All that the driver knows about an app.

use serde::{Deserialize, Serialize};

use crate::rows::Row;

pub struct App {
    pub name: &'static str,
    /// SQL that makes the tables, their policies and their first rows. It runs after `auth.sql` and `random.sql`.
    pub schema: &'static str,
    pub tables: &'static [&'static str],
    /// The table whose ids the tokens name.
    pub user_table: &'static str,
    /// SurrealQL that gives the mirrors the same policies and indexes.
    pub rules: &'static str,
    /// A SELECT of one [`Screen`] for each user. A run takes as many as it needs from the start.
    pub screens: &'static str,
    /// What every screen shows.
    pub queries: &'static [Query],
    /// SQL that prepares one statement for each kind of write.
    pub writes: &'static str,
    /// The name of each such statement, and its share of the writes in percent.
    pub write_shares: &'static [(&'static str, usize)],
    pub timed_rows: TimedRows,
    /// SQL that makes the user `$1` join `$2`, or leave it if they have joined. It must change their screen.
    pub toggle_access: &'static str,
    /// Changes a row of PostgreSQL's where the app's queries in `zero` cannot give the same.
    pub as_zero_shows: fn(&mut Row),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    /// Under PostgreSQL's own policies, with nothing defined in lqrouter.
    Sql,
    /// Under the app's `rules`.
    SurrealQl,
}

/// A user, and what they have open, such as a channel.
#[derive(Clone, Deserialize, Serialize)]
pub struct Screen {
    /// A uuid.
    pub user: String,
    pub open: i32,
    /// Only Zero's tokens name it. The policies look it up.
    pub tenant: Option<i32>,
}

/// One result, asked for in both languages. What the user has open is `$open` in one and `$1` in the other.
pub struct Query {
    pub name: &'static str,
    /// What goes between `LIVE SELECT` and `SYNC`.
    pub surql: &'static str,
    pub sql: &'static str,
    pub is_ordered: bool,
}

/// The rows whose delay is measured. One has arrived when a result's row with its key shows its time, or a later one.
pub struct TimedRows {
    /// The name of the query whose result is watched.
    pub query: &'static str,
    /// A column of both that result and `written`.
    pub key: &'static str,
    /// Another such column: when the row was written.
    pub time: &'static str,
    /// A SELECT of the rows that the run's writes have added.
    pub written: &'static str,
}
