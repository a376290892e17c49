//! The line editor and its history. Reading a line and printing above it both block, so each has a thread.

use std::sync::LazyLock;

use regex::Regex;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Editor, ExternalPrinter};
use tokio::sync::mpsc;

use super::assistant::Assistant;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::output;

const HISTORY: &str = ".lqrouter_history";
const MOST_HISTORY: usize = 1000;

/// Input that may hold a secret. It errs towards forgetting.
static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)pass|pwd|secret|token|key|credential|crypto::|eyJ[\w-]+\.").expect("the pattern is valid")
});

pub struct Prompt {
    /// The prompt's text, and what helps with the input.
    asks: mpsc::Sender<(String, Assistant)>,
    /// One for each ask. It closes when the user leaves.
    pub inputs: mpsc::Receiver<Outcome<String>>,
    /// Lines to show above the prompt.
    pub notices: mpsc::Sender<String>,
}

impl Prompt {
    pub fn start() -> Outcome<Self> {
        let config = rustyline::Config::builder().completion_type(CompletionType::List);
        let mut editor =
            Editor::with_config(config.max_history_size(MOST_HISTORY).map_err(unusable)?.build()).map_err(unusable)?;
        let (asks, asked) = mpsc::channel(1);
        let (typed, inputs) = mpsc::channel(1);
        let (notices, mut noticed) = mpsc::channel(1);
        // There is none if the output is not a terminal, and then there is no prompt in it to keep clear of.
        let mut printer = editor.create_external_printer().ok();
        std::thread::spawn(move || {
            while let Some(text) = noticed.blocking_recv() {
                match &mut printer {
                    Some(printer) => _ = printer.print(text),
                    None => _ = output::write(&text),
                }
            }
        });
        std::thread::spawn(move || edit(editor, asked, typed));
        Ok(Self { asks, inputs, notices })
    }

    pub fn ask(&self, text: String, assistant: Assistant) {
        _ = self.asks.try_send((text, assistant));
    }
}

fn edit(
    mut editor: Editor<Assistant, FileHistory>,
    mut asked: mpsc::Receiver<(String, Assistant)>,
    typed: mpsc::Sender<Outcome<String>>,
) {
    // A shell with no home, or a read-only one, works without a history file.
    let history = std::env::home_dir().map(|home| home.join(HISTORY));
    if let Some(file) = &history {
        _ = editor.load_history(file);
    }
    while let Some((text, assistant)) = asked.blocking_recv() {
        editor.set_helper(Some(assistant));
        let input = loop {
            match editor.readline(&text) {
                Ok(input) if input.trim().is_empty() => {}
                Err(ReadlineError::Interrupted) => {}
                Err(ReadlineError::Eof) => return,
                input => break input.map_err(unusable),
            }
        };
        if let Ok(input) = &input
            && !SECRET.is_match(input)
        {
            _ = editor.add_history_entry(input.trim());
            if let Some(file) = &history {
                _ = editor.append_history(file);
            }
        }
        _ = typed.blocking_send(input);
    }
}

fn unusable(error: ReadlineError) -> Failure {
    Exit::Failed.because(format_args!("Cannot read from the terminal: {error}"))
}
