//! `lqrouter sql` on a terminal: runs what is typed, and shows notifications as they come.

mod assistant;
mod notice;
mod prompt;

use assistant::Assistant;
use prompt::Prompt;

use super::failure::{Exit, Outcome, interruptible};
use super::language::Language;
use super::language_options::LanguageOptions;
use super::limits::LIMITS;
use super::output;
use super::postgres_sql;
use super::script::{Script, Step};
use super::target::Target;
use super::text::escape_controls;
use crate::config::Config;
use crate::protocol::{Action, Method, Notification};
use crate::query::parse;
use crate::value::text::Name;
use crate::value::{Object, Value};

const HELP: &str =
    "End a statement with ; to run it. Tab completes, Ctrl-C clears the input, and Ctrl-D or `exit` leaves.";
const SURREALQL_HELP: &str = "  INFO FOR DB;                      lists the tables
  SELECT * FROM issues LIMIT 10;    reads one
  LIVE SELECT * FROM issues;        shows its changes above the prompt, until KILL";
const SQL_HELP: &str = "  SELECT * FROM issues LIMIT 10;        reads a mirrored table
  LIVE SELECT * FROM issues;            shows its rows and their changes above the prompt
  KILL;                                 ends all live queries, or those whose id starts with what follows
  EXPLAIN LIVE SELECT * FROM issues;    shows the plan
For SurrealQL, start with --language surrealql.";

struct Shell<'a> {
    target: &'a Target,
    config: &'a Config,
    language: Language,
    /// The values of SQL's parameters.
    values: Vec<Option<&'a str>>,
    sql: postgres_sql::Session,
    /// `None` once the connection is lost.
    script: Option<Script>,
    /// The namespace and the database, which outlast a connection.
    place: Vec<Value>,
    tables: Vec<String>,
}

pub async fn run(target: &Target, options: &LanguageOptions, config: &Config) -> Outcome {
    let connection = options.connect(target, config).await?;
    let language = connection.language;
    let mut shell = Shell {
        target,
        config,
        language,
        values: options.params.values(),
        sql: postgres_sql::Session::default(),
        script: Some(Script::new(connection)),
        place: Vec::new(),
        tables: Vec::new(),
    };
    shell.refresh().await?;
    output::note("End a statement with ; to run it. `help` says more.");
    let mut prompt = Prompt::start()?;
    loop {
        let place: Vec<_> = shell.place.iter().filter_map(Value::as_text).collect();
        let (text, examples) = match language {
            Language::Sql => ("sql".into(), SQL_HELP),
            Language::SurrealQl => (escape_controls(&place.join("/")), SURREALQL_HELP),
        };
        let tables = shell.tables.clone();
        prompt.ask(format!("{text}> "), Assistant { language, tables });
        let Some(input) = shell.await_input(&mut prompt).await? else {
            return Ok(());
        };
        match assistant::command(&input) {
            Some("help") => output::print(format_args!("{HELP}\n{examples}"))?,
            Some(_) => return Ok(()),
            None => shell.run_input(&input).await?,
        }
    }
}

impl Shell<'_> {
    async fn connected(&mut self) -> Outcome<&mut Script> {
        match &mut self.script {
            Some(script) => Ok(script),
            lost => {
                let mut connection = self.target.connect_for(self.language, self.config).await?;
                if !self.place.is_empty() {
                    connection.call(Method::Use, self.place.clone()).await?;
                }
                Ok(lost.insert(Script::new(connection)))
            }
        }
    }

    /// Learns what the prompt shows and what Tab completes.
    async fn refresh(&mut self) -> Outcome {
        let connection = &mut self.connected().await?.connection;
        let selected = connection.call(Method::Use, []).await;
        // Only system users may list the tables. If the connection has just gone, the prompt says so.
        let tables = connection
            .run("object::keys((INFO FOR DB).tables)", Object::default())
            .await
            .unwrap_or_default();
        if let Ok(selected) = selected {
            if let Some(missing) = selected.field("missing").as_text() {
                output::note(format_args!(
                    "{missing}. A first write makes it, and USE selects another."
                ));
            }
            self.place = ["namespace", "database"]
                .map(|level| selected.field(level).clone())
                .into();
        }
        self.tables = tables
            .elements()
            .iter()
            .filter_map(Value::as_text)
            .map(|name| match self.language {
                Language::Sql => name.into(),
                Language::SurrealQl => Name(name).to_string(),
            })
            .collect();
        Ok(())
    }

    /// `None` when the user leaves.
    async fn await_input(&mut self, prompt: &mut Prompt) -> Outcome<Option<String>> {
        while let Some(script) = &mut self.script {
            let (room, frame) = tokio::select! {
                biased;
                input = prompt.inputs.recv() => return input.transpose(),
                // A frame is read only when it can be shown, so a slow terminal is a slow reader to the daemon.
                next = async { (prompt.notices.reserve().await, script.connection.notification().await) } => next,
            };
            let text = match frame {
                Ok(frame) => self.notice(&frame),
                Err(failure) => self.lose(&failure.message),
            };
            if let Ok(room) = room
                && !text.is_empty()
            {
                room.send(text);
            }
        }
        prompt.inputs.recv().await.transpose()
    }

    fn notice(&mut self, frame: &Notification) -> String {
        let id = frame.body.field("id").to_text();
        if frame.action == Some(Action::Killed) {
            self.sql.forget(&id);
        }
        notice::lines(frame, self.sql.columns(&id))
    }

    fn lose(&mut self, why: &str) -> String {
        self.sql = postgres_sql::Session::default();
        self.script = None;
        format!(
            "{}. The next statement connects again, without variables or live queries.\n",
            escape_controls(why)
        )
    }

    /// Only a closed output ends the shell.
    async fn run_input(&mut self, input: &str) -> Outcome {
        match interruptible(self.run_all(input)).await {
            Ok(()) => {}
            Err(failure) if failure.exit == Exit::ClosedPipe => return Err(failure),
            Err(failure) if matches!(failure.exit, Exit::Unreachable | Exit::Interrupted) && self.script.is_some() => {
                output::note(self.lose(&format!("{}. The statement may have been applied", failure.message)))
            }
            Err(failure) => output::note(failure.message),
        }
        if self.script.is_some() {
            self.refresh().await
        } else {
            Ok(())
        }
    }

    async fn run_all(&mut self, input: &str) -> Outcome {
        if self.language == Language::Sql {
            self.connected().await?;
            let Some(script) = &mut self.script else { return Ok(()) };
            return self.sql.run(&mut script.connection, input, &self.values).await;
        }
        // A slip in a later statement must not leave the earlier ones applied.
        parse(input, LIMITS)?;
        let script = self.connected().await?;
        let mut steps = Step::all(input.as_bytes()).peekable();
        while let Some(step) = steps.next().transpose()? {
            let rest = if steps.peek().is_some() {
                "\nThe statements after it were not run."
            } else {
                ""
            };
            let results = script
                .run(&step)
                .await
                .map_err(|failure| failure.exit.because(failure.message + rest))?;
            if results.is_empty() {
                output::note(if step.0.iter().any(|piece| piece.is(&["CANCEL"])) {
                    "Cancelled"
                } else {
                    "OK"
                });
            }
            results.iter().try_for_each(output::result)?;
        }
        Ok(())
    }
}
