//! `lqrouter watch`: follows a SYNC result or the commit feed, across lost connections.

use std::time::Duration;

use console::{Term, style, truncate_str};
use tokio::signal::unix::{SignalKind, signal};

use super::connection::{Connection, lost};
use super::failure::{Exit, Outcome};
use super::language::Language;
use super::language_options::LanguageOptions;
use super::limits::LIMITS;
use super::mirror::Mirror;
use super::output::{self, json_line};
use super::postgres_sql::{self, Columns};
use super::statements::{Piece, Statements};
use super::table;
use super::target::{Target, require_database};
use super::text::{counted, escape_controls};
use crate::config::Config;
use crate::error::{Error, Result};
use crate::object;
use crate::protocol::{Action, Method, Notification};
use crate::query::parse;
use crate::query::syntax::{Changes, Live, Projection, Statement};
use crate::value::{Object, Value};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A daemon is taken for gone after two heartbeats and this long with no frame.
const GRACE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  lqrouter watch 'SELECT * FROM issues WHERE done = false ORDER BY priority DESC LIMIT 10'
  lqrouter watch 'SELECT done, count() FROM issues GROUP BY done'
  lqrouter watch 'LIVE CHANGES FOR TABLE issues' | jq '.changes[]'
  lqrouter watch --language sql 'SELECT * FROM issues WHERE owner = $1' -p ann")]
pub struct Arguments {
    /// A query, with or without LIVE. In SurrealQL: a SELECT, with or without SYNC, or LIVE CHANGES
    query: String,
    #[command(flatten)]
    options: LanguageOptions,
    #[command(flatten)]
    target: Target,
}

enum Query<'a> {
    /// With the operand of its own SINCE.
    SurrealQl(Live, Option<String>),
    /// With the values of its parameters.
    Sql(&'a str, Vec<Option<&'a str>>),
}

struct Watch<'a> {
    query: Query<'a>,
    /// Those of a SQL result.
    columns: Option<Columns>,
    /// What leads on from what has been shown.
    since: Option<Value>,
    /// Kept only for the table on a terminal.
    mirror: Option<Mirror>,
    status: &'static str,
}

/// What has come on one connection since its last checkpoint or whole commit. It is void if that connection is lost.
#[derive(Default)]
struct Unconfirmed {
    lines: Vec<Value>,
    /// Set while the subscription is ready.
    handle: Option<Value>,
}

pub async fn run(arguments: Arguments, config: &Config) -> Outcome {
    let Arguments { query, options, target } = &arguments;
    let connection = options.connect(target, config).await?;
    let language = connection.language;
    let query = match language {
        Language::Sql => Query::Sql(query, options.params.values()),
        Language::SurrealQl => subscription(query)?,
    };
    let draws_table = output::is_terminal() && !matches!(query, Query::SurrealQl(Live::Changes(_), _));
    let mut watch = Watch {
        query,
        columns: None,
        since: None,
        mirror: draws_table.then(Mirror::default),
        status: "",
    };
    let mut first = Some(connection);
    let mut pause = FIRST_PAUSE;
    loop {
        let Err(failure) = async {
            let mut connection = match first.take() {
                Some(connection) => connection,
                None => target.connect_for(language, config).await?,
            };
            require_database(&mut connection).await?;
            pause = FIRST_PAUSE;
            watch.follow(connection).await
        }
        .await;
        if !matches!(failure.exit, Exit::Unreachable | Exit::Unavailable) {
            return Err(failure);
        }
        if pause == FIRST_PAUSE && watch.mirror.is_none() {
            output::note(format_args!("{}. Reconnecting.", failure.message));
        }
        watch.status = "the connection was lost; reconnecting";
        watch.draw()?;
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Adds the LIVE and the SYNC that were left out.
fn subscription(query: &str) -> Outcome<Query<'static>> {
    let wrong =
        || Exit::Usage.because("`watch` takes one SELECT or LIVE CHANGES statement, such as 'SELECT * FROM issues'");
    let pieces: Vec<Piece> = Statements::new(query.as_bytes()).collect::<Result<_>>()?;
    let text = match &pieces[..] {
        [piece] if piece.is(&["LIVE"]) => piece.text.clone(),
        [piece] if piece.is(&["SELECT", "CHANGES"]) => format!("LIVE {}", piece.text),
        _ => return Err(wrong()),
    };
    let attempts = [parse(&text, LIMITS), parse(&format!("{text}\nSYNC"), LIMITS)];
    for attempt in attempts.iter().flatten() {
        if let [Statement::Live(live, since)] = &attempt[..]
            && !matches!(**live, Live::Plain(_))
        {
            return Ok(Query::SurrealQl(
                (**live).clone(),
                since.as_ref().map(ToString::to_string),
            ));
        }
    }
    // Adding SYNC is not the user's job here; as a plain SELECT, the text shows what is really wrong.
    let attempts = attempts.into_iter().chain([parse(&text["LIVE".len()..], LIMITS)]);
    let error = attempts
        .filter_map(Result::err)
        .find(|error| !error.message().contains("add SYNC"));
    Err(error.map_or_else(wrong, Into::into))
}

impl Watch<'_> {
    /// Gives the subscription's id.
    async fn subscribe(&mut self, connection: &mut Connection) -> Outcome<Value> {
        let (live, own_since) = match &self.query {
            Query::SurrealQl(live, own_since) => (live, own_since),
            Query::Sql(text, values) => {
                let options =
                    object! { "live" => true, "since" => self.since.clone(), "arrays" => self.mirror.is_some() };
                let reply = postgres_sql::Statement::whole(text)
                    .run(connection, values, options)
                    .await?;
                self.columns = Some(Columns::of(&reply));
                return Ok(reply.field("id").clone());
            }
        };
        if self.since.is_none() && own_since.is_none() && matches!(live, Live::Changes(Changes { cursor: None, .. })) {
            // A feed's own first cursor comes with its first commit, and the connection may be lost before that.
            connection.call(Method::Wait, []).await?;
            let checkpoint = connection.notification().await?;
            self.since = Some(checkpoint.body.field("cursor").clone());
        }
        let text = match self.since.as_ref().map(Value::to_string).or(own_since.clone()) {
            Some(since) => format!("{live} SINCE {since}"),
            None => live.to_string(),
        };
        let id = connection.run(&text, Object::default()).await?;
        if matches!(live, Live::Changes(_)) {
            output::note("Following commits.");
        }
        Ok(id)
    }

    async fn follow(&mut self, mut connection: Connection) -> Outcome<std::convert::Infallible> {
        let patience = connection.heartbeat * 2 + GRACE;
        let id = self.subscribe(&mut connection).await?;
        let mut unconfirmed = Unconfirmed::default();
        let mut resized = signal(SignalKind::window_change()).map_err(Error::invalid)?;
        loop {
            tokio::select! {
                notification = tokio::time::timeout(patience, connection.notification()) => {
                    let notification = notification.map_err(|_| lost("the daemon has gone silent"))??;
                    if let Some(cursor) = self.receive(notification, &mut unconfirmed)? {
                        connection.call(Method::Ack, [id.clone(), cursor]).await?;
                    }
                }
                _ = resized.recv() => self.draw()?,
            }
        }
    }

    /// Gives the cursor to acknowledge, if a named one has moved.
    fn receive(&mut self, notification: Notification, unconfirmed: &mut Unconfirmed) -> Outcome<Option<Value>> {
        let Unconfirmed { lines, handle } = unconfirmed;
        let Some(action) = notification.action else {
            return Ok(None);
        };
        let frame = notification.body;
        let cursor = frame.field("cursor").clone();
        match (action, &self.query) {
            (Action::Killed, _) => {
                let [reason, message] = ["reason", "message"].map(|name| frame.field(name).to_text());
                let exit = if matches!(&*reason, "EXPIRED" | "REVOKED") {
                    Exit::Refused
                } else {
                    Exit::Failed
                };
                return Err(exit.because(format_args!("The daemon ended the query ({reason}): {message}")));
            }
            (Action::Commit | Action::Reset, Query::SurrealQl(Live::Changes(changes), _)) => {
                let is_named = changes.cursor.is_some();
                if frame.field("changes").is_truthy() || frame.field("table").is_truthy() {
                    lines.push(frame);
                }
                if !cursor.is_nullish() {
                    self.show(std::mem::take(lines))?;
                    if is_named {
                        return Ok(Some(cursor));
                    }
                    self.since = Some(cursor);
                }
            }
            (Action::Rows, _) => lines.extend_from_slice(frame.field("changes").elements()),
            (Action::Reset, _) => {
                *lines = vec![object! { "op" => "reset", "reason" => frame.field("reason").clone() }.into()];
                *handle = None;
            }
            (Action::Ready, _) => {
                // A change of the schema can change what `*` stands for.
                if !frame.field("columns").is_none() {
                    self.columns = Some(Columns::of(&frame));
                }
                let was_ready = handle.replace(frame.field("handle").clone()).is_some();
                if !was_ready {
                    lines.push(object! { "op" => "ready" }.into());
                }
            }
            (Action::Checkpoint, _) if let Some(handle) = handle => {
                self.since = Some(object! { "handle" => handle.clone(), "cursor" => cursor }.into());
                let status = if frame.field("stale").is_truthy() {
                    "stale: the daemon is behind its source"
                } else {
                    "live"
                };
                if std::mem::replace(&mut self.status, status) != status || !lines.is_empty() {
                    self.show(std::mem::take(lines))?;
                }
            }
            _ => {}
        }
        Ok(None)
    }

    fn show(&mut self, lines: Vec<Value>) -> Outcome {
        let Some(mirror) = &mut self.mirror else {
            let text = |line| match &self.columns {
                Some(columns) => columns.change_line(line),
                None => json_line(line),
            };
            return output::write(&lines.iter().map(text).collect::<String>());
        };
        let is_diff =
            matches!(&self.query, Query::SurrealQl(Live::Sync(select), _) if select.projection == Projection::Diff);
        for line in &lines {
            match line.field("op").as_text() {
                Some("reset") => *mirror = Mirror::default(),
                Some("ready") => {}
                _ => mirror.apply(line, is_diff)?,
            }
        }
        self.draw()
    }

    /// Writes over the last screen in one go, so that it does not flicker.
    fn draw(&self) -> Outcome {
        const HOME: &str = "\x1b[H";
        const CLEAR_LINE: &str = "\x1b[K";
        const CLEAR_BELOW: &str = "\x1b[J";
        let Some(mirror) = &self.mirror else { return Ok(()) };
        let (height, width) = Term::stdout().size();
        // The query, the header, the status and the cursor take a line each.
        let rows = mirror.first(usize::from(height).saturating_sub(4));
        let hidden = if rows.len() < mirror.count() {
            format!(" ({} shown)", rows.len())
        } else {
            String::new()
        };
        let status = format!(
            "{}{hidden}, {}. Ctrl-C ends.",
            counted(mirror.count(), "row"),
            self.status
        );
        let aside = |text: &str| {
            style(truncate_str(&escape_controls(text), width.into(), "…"))
                .dim()
                .to_string()
        };
        let title = match &self.query {
            Query::SurrealQl(live, _) => live.to_string(),
            Query::Sql(text, _) => text.split_whitespace().collect::<Vec<_>>().join(" "),
        };
        let table = match &self.columns {
            Some(columns) => columns.table(&rows, width.into()),
            None => table::lines(&rows, width.into()),
        };
        let lines = [aside(&title)].into_iter().chain(table).chain([aside(&status)]);
        let screen: String = lines.map(|line| format!("{CLEAR_LINE}{line}\n")).collect();
        output::write(&format!("{HOME}{screen}{CLEAR_BELOW}"))
    }
}
