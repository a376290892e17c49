//! Standard output and standard error. No text from the daemon or from a file can drive the terminal.

use std::fmt::Display;
use std::fs::Metadata;
use std::io::{self, ErrorKind, IsTerminal, Write, stderr, stdout};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::failure::{Exit, Failure, Outcome};
use super::table;
use super::text::{counted, escape_controls};
use crate::value::{Object, Value, json};

pub fn is_terminal() -> bool {
    stdout().is_terminal()
}

/// Writes `text` as it is.
pub fn write(text: &str) -> Outcome {
    let mut out = stdout().lock();
    out.write_all(text.as_bytes())
        .and_then(|()| out.flush())
        .map_err(unwritable)
}

pub fn unwritable(error: io::Error) -> Failure {
    match error.kind() {
        ErrorKind::BrokenPipe => Exit::ClosedPipe.because(error),
        _ => Exit::Failed.because(format_args!("Cannot write the output: {error}")),
    }
}

/// For reading an input. Bars show only if standard error is a terminal, and go when they are dropped.
pub fn progress(input: io::Result<Metadata>) -> ProgressBar {
    match input.ok().filter(Metadata::is_file) {
        Some(file) => bar(Some(file.len()), "{wide_bar} {bytes}/{total_bytes}, {eta} left {msg}"),
        None => bar(None, "{bytes} {msg}"),
    }
}

pub fn counter(noun: &'static str) -> ProgressBar {
    bar(None, "{human_pos} {msg}").with_message(noun)
}

fn bar(length: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::with_draw_target(length, ProgressDrawTarget::stderr()).with_style(style)
}

pub fn print(text: impl Display) -> Outcome {
    write(&escaped_lines(&text.to_string()))
}

/// Says something on standard error.
pub fn note(text: impl Display) {
    _ = stderr().write_all(escaped_lines(&text.to_string()).as_bytes());
}

pub fn json_line(value: &Value) -> String {
    escape_controls(&json::to_string(&with_named_floats(value))) + "\n"
}

/// JSON has no NaN and no infinity, and null would pass for a missing value. So these are printed as text.
fn with_named_floats(value: &Value) -> Value {
    match value.plain() {
        Value::Float(number) if number.is_nan() => "NaN".into(),
        Value::Float(f64::INFINITY) => "Infinity".into(),
        Value::Float(f64::NEG_INFINITY) => "-Infinity".into(),
        Value::Array(items) | Value::Set(items) => items.iter().map(with_named_floats).collect(),
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(name, value)| (name.clone(), with_named_floats(value)));
            fields.collect::<Object>().into()
        }
        _ => value.clone(),
    }
}

/// A statement's result: for a person on a terminal, and one line of JSON otherwise.
pub fn result(value: &Value) -> Outcome {
    if !is_terminal() {
        return write(&json_line(value));
    }
    match value {
        Value::Array(rows) if rows.iter().all(|row| matches!(row, Value::Object(_))) => {
            let lines = table::lines(
                &rows.iter().collect::<Vec<_>>(),
                console::Term::stdout().size().1.into(),
            );
            write(
                &lines
                    .into_iter()
                    .chain([counted(rows.len(), "row")])
                    .map(|line| line + "\n")
                    .collect::<String>(),
            )
        }
        Value::Object(_) => print(format_args!(
            "{:#}",
            serde_json::json!(json::Json(&with_named_floats(value)))
        )),
        _ => print(value),
    }
}

fn escaped_lines(text: &str) -> String {
    text.lines().map(|line| escape_controls(line) + "\n").collect()
}
