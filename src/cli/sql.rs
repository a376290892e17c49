//! `lqrouter sql`: runs a query or a script, stops at the first failure, and says how far it came.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, IsTerminal, Read, stdin};
use std::os::fd::AsFd;

use indicatif::ProgressBar;
use tokio::sync::{mpsc, oneshot};

use super::connection::Connection;
use super::failure::{Exit, Failure, Outcome, interruptible};
use super::language::Language;
use super::language_options::LanguageOptions;
use super::limits::LIMITS;
use super::script::{Script, Step, refuse_live};
use super::statements::LARGEST;
use super::target::{Target, no_such_database};
use super::text::counted;
use super::{output, postgres_sql};
use crate::config::Config;
use crate::error::{Error, Result, bail};
use crate::query::parse;

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  lqrouter sql
  lqrouter sql "CREATE issues SET title = 'Try lqrouter'"
  lqrouter sql 'SELECT * FROM issues' | jq '.[].title'
  lqrouter sql --ns shop --db shop < export.surql
  lqrouter sql --language sql 'SELECT * FROM issues WHERE id = $1' -p 7"#)]
pub struct Arguments {
    /// One or more statements [default: standard input, which on a terminal is a shell]
    query: Option<String>,
    #[command(flatten)]
    options: LanguageOptions,
    #[command(flatten)]
    target: Target,
}

pub async fn run(arguments: Arguments, config: &Config) -> Outcome {
    let Arguments { query, options, target } = arguments;
    match &query {
        Some(file) if (file.ends_with(".surql") || file.ends_with(".sql")) && !file.contains(char::is_whitespace) => {
            return Err(Exit::Usage.because(format_args!("To run a file, give it as input: lqrouter sql < {file}")));
        }
        None if stdin().is_terminal() => return super::shell::run(&target, &options, config).await,
        _ => {}
    }
    let mut connection = options.connect(&target, config).await?;
    if connection.language == Language::SurrealQl {
        return run_surrealql(connection, query).await;
    }
    let script = match query {
        Some(query) => query,
        None => read_whole_input(&mut connection).await?,
    };
    interruptible(postgres_sql::run_script(
        &mut connection,
        &script,
        &options.params.values(),
    ))
    .await
}

/// Reads on a thread, so that pings are answered while the input pauses.
async fn read_whole_input(connection: &mut Connection) -> Outcome<String> {
    let read = || {
        let text = std::io::read_to_string(stdin().take(LARGEST as u64 + 1)).map_err(|error| {
            Error::invalid(format_args!(
                "Cannot read the input: {error}. A script must be text, saved as UTF-8"
            ))
        })?;
        if text.len() > LARGEST {
            bail!("The script is longer than 256 MiB. Split it");
        }
        Ok(text.trim_start_matches('\u{feff}').to_owned())
    };
    let (sender, mut text) = oneshot::channel::<Result<String>>();
    std::thread::spawn(move || _ = sender.send(read()));
    loop {
        tokio::select! {
            text = &mut text => return Ok(text.map_err(Error::invalid)??),
            notification = connection.notification() => {
                notification?;
            }
        }
    }
}

async fn run_surrealql(connection: Connection, query: Option<String>) -> Outcome {
    let (input, progress): (Box<dyn BufRead + Send>, _) = match query {
        Some(query) => {
            // All of it is at hand, so a slip in a later statement need not leave the earlier ones applied.
            parse(&query, LIMITS)?;
            (Box::new(Cursor::new(query)), ProgressBar::hidden())
        }
        None => {
            let progress = output::progress(
                stdin()
                    .as_fd()
                    .try_clone_to_owned()
                    .and_then(|input| File::from(input).metadata()),
            );
            (Box::new(BufReader::new(progress.wrap_read(stdin()))), progress)
        }
    };
    let mut script = Script::new(connection);
    let was_missing = script.connection.missing_database().await?.is_some();
    let mut running = None;
    let done = interruptible(run_steps(&mut script, read_ahead(input), &progress, &mut running)).await;
    progress.finish_and_clear();
    if done.is_ok() && script.is_importing {
        output::note(format_args!("Applied {}.", counted(script.applied, "statement")));
    }
    done.map_err(|failure| with_extent(failure, script.applied, running))?;
    // Nothing has written to it, so its name may be mistyped, and what was printed may mislead.
    if was_missing && let Some(missing) = script.connection.missing_database().await? {
        if script.needs_database {
            return Err(no_such_database(&missing));
        }
        output::note(format_args!("{missing}."));
    }
    Ok(())
}

/// Reads on a thread, so that pings are answered while the input pauses.
fn read_ahead(input: impl BufRead + Send + 'static) -> mpsc::Receiver<Result<Step>> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || _ = Step::all(input).try_for_each(|step| sender.blocking_send(step)));
    receiver
}

/// The step that has been sent: its line, and how many statements were applied before it.
#[derive(Clone, Copy)]
struct Running {
    line: usize,
    after: usize,
}

async fn run_steps(
    script: &mut Script,
    mut steps: mpsc::Receiver<Result<Step>>,
    progress: &ProgressBar,
    running: &mut Option<Running>,
) -> Outcome {
    loop {
        let step = tokio::select! {
            biased;
            step = steps.recv() => step,
            notification = script.connection.notification() => {
                notification?;
                continue;
            }
        };
        let Some(step) = step.transpose()? else { return Ok(()) };
        progress.set_message(format!("(line {})", step.line()));
        *running = Some(Running {
            line: step.line(),
            after: script.applied,
        });
        refuse_live(&step)?;
        for result in script.run(&step).await? {
            match progress.suspend(|| output::result(&result)) {
                // The script goes on: `| head` must not decide how much of it is applied.
                Err(failure) if failure.exit == Exit::ClosedPipe => {}
                printed => printed?,
            }
        }
        *running = None;
    }
}

/// Adds what was and was not applied.
fn with_extent(failure: Failure, applied: usize, running: Option<Running>) -> Failure {
    let is_unsure = matches!(failure.exit, Exit::Unreachable | Exit::Interrupted);
    let count = counted(applied, "statement");
    let extent = match running {
        Some(Running { line, after }) if after < applied => {
            format!(
                "Applied: {count}, up to and including the statement or transaction at line {line}. Not applied: everything after it."
            )
        }
        Some(Running { line, .. }) if is_unsure => format!(
            "Applied: {count}, before line {line}. Unknown: the statement or transaction at line {line}. Not applied: everything after it."
        ),
        _ if applied == 0 => "Nothing was applied.".into(),
        Some(Running { line, .. }) => {
            format!(
                "Applied: the first {count}. Not applied: the statement or transaction at line {line}, and everything after it."
            )
        }
        None => format!("Applied: the first {count}. Not applied: everything after that."),
    };
    failure.exit.because(format_args!("{}\n{extent}", failure.message))
}
