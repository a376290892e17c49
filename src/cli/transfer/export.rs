//! `lqrouter export`: writes a table as it was at one commit.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Arc;

use csv::{QuoteStyle, WriterBuilder};
use indicatif::ProgressBar;
use tokio::sync::oneshot;

use super::pages::Pages;
use super::{Format, csv::cell, json};
use crate::cli::connection::Connection;
use crate::cli::failure::{Exit, Outcome, interruptible};
use crate::cli::output::{self, unwritable};
use crate::cli::target::Target;
use crate::cli::text::{counted, escape_controls};
use crate::config::Config;
use crate::error::Error;
use crate::value::{Object, Text};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  lqrouter export issues issues.csv
  lqrouter export issues | gzip > issues.jsonl.gz")]
pub struct Arguments {
    table: String,
    /// It must not exist yet [default: standard output]
    file: Option<PathBuf>,
    /// [default: as the file's extension says, or else jsonl]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    target: Target,
}

/// The file, or standard output.
type Sink = Arc<File>;

struct Table {
    name: String,
    connection: Connection,
    progress: ProgressBar,
}

pub async fn run(arguments: Arguments, config: &Config) -> Outcome {
    let Arguments {
        table,
        file,
        format,
        target,
    } = arguments;
    let file = file.filter(|file| *file != *"-");
    let format = format.map_or_else(|| file.as_deref().map_or(Ok(Format::Jsonl), Format::of), Ok)?;
    let progress = if file.is_none() && output::is_terminal() {
        ProgressBar::hidden()
    } else {
        output::counter("rows")
    };
    let mut table = Table {
        name: table,
        connection: target.connect_to_existing(config).await?,
        progress,
    };
    let Some(file) = file else {
        let out = File::from(io::stdout().as_fd().try_clone_to_owned().map_err(unwritable)?);
        return table.write(format, out.into(), output::is_terminal()).await.map(drop);
    };
    if file.symlink_metadata().is_ok() {
        return Err(Exit::Failed.because(format_args!(
            "{} already exists. Delete it, or name another file",
            file.display()
        )));
    }
    // Half a file would pass for a whole one, so it gets its name last.
    let partial = file.with_added_extension(format!("{}.partial", std::process::id()));
    let uncreatable = |error| Error::invalid(format_args!("Cannot create {}: {error}", file.display()));
    let out = File::create_new(&partial).map_err(uncreatable)?;
    let written = interruptible(table.write(format, out.into(), false)).await;
    let named = written.and_then(|count| Ok(std::fs::rename(&partial, &file).map(|()| count).map_err(uncreatable)?));
    if named.is_err() {
        _ = std::fs::remove_file(&partial);
    }
    let count = named?;
    output::note(format_args!(
        "Exported {} to {}.",
        counted(count, "row"),
        file.display()
    ));
    Ok(())
}

impl Table {
    /// Gives the number of rows.
    async fn write(&mut self, format: Format, out: Sink, is_terminal: bool) -> Outcome<usize> {
        self.connection.hold_snapshot().await?;
        match format {
            Format::Json => self.write_json(out).await,
            Format::Jsonl => {
                self.write_rows(out, |row| Ok(format!("{}\n", json_text(row)).into()))
                    .await
            }
            Format::Csv => self.write_csv(out, b',', is_terminal).await,
            Format::Tsv => self.write_csv(out, b'\t', is_terminal).await,
        }
    }

    async fn write_json(&mut self, out: Sink) -> Outcome<usize> {
        let mut before = "[\n";
        let encode = |row: &Object| Ok(format!("{}{}", std::mem::replace(&mut before, ",\n"), json_text(row)).into());
        let count = self.write_rows(out.clone(), encode).await?;
        let end = if count > 0 { "\n]\n" } else { "[]\n" };
        self.send(&out, end.into()).await?;
        Ok(count)
    }

    /// Reads the table twice: the header needs every row's field names.
    async fn write_csv(&mut self, out: Sink, separator: u8, is_terminal: bool) -> Outcome<usize> {
        let names = self.field_names().await?;
        let record = |cells: Vec<String>| -> Outcome<Vec<u8>> {
            // Without quotes, a reader may take spaces around a cell for padding.
            let has_outer_spaces = cells.iter().any(|cell| cell.trim() != cell);
            let quoting = if has_outer_spaces {
                QuoteStyle::Always
            } else {
                QuoteStyle::Necessary
            };
            let mut writer = WriterBuilder::new()
                .delimiter(separator)
                .quote_style(quoting)
                .from_writer(Vec::new());
            let cells = cells
                .into_iter()
                .map(|cell| if is_terminal { escape_controls(&cell) } else { cell });
            writer.write_record(cells).map_err(Error::invalid)?;
            Ok(writer.into_inner().map_err(Error::invalid)?)
        };
        let columns = || std::iter::once("id").chain(names.iter().map(Text::as_str));
        self.send(&out, record(columns().map(|name| cell(&name.into())).collect())?)
            .await?;
        let encode = |row: &Object| match row.iter().find(|(name, _)| name != "id" && !names.contains(name)) {
            // The rows are the same, but a rule or a computed field may read the clock.
            Some((name, _)) => Err(Exit::Failed.because(format_args!(
                "A row gained the field `{name}` during the export. Run it again"
            ))),
            None => record(columns().map(|name| cell(row.field(name))).collect()),
        };
        self.write_rows(out, encode).await
    }

    /// All but `id`.
    async fn field_names(&mut self) -> Outcome<BTreeSet<Text>> {
        let mut names = BTreeSet::new();
        let mut pages = Pages::of(&self.name);
        while let Some(rows) = pages.next(&mut self.connection).await? {
            names.extend(rows.iter().flat_map(|row| row.iter()).map(|(name, _)| name.clone()));
            self.progress.inc(rows.len() as u64);
        }
        names.remove("id");
        Ok(names)
    }

    async fn write_rows(&mut self, out: Sink, mut encode: impl FnMut(&Object) -> Outcome<Vec<u8>>) -> Outcome<usize> {
        let name = self.name.clone();
        let mut pages = Pages::of(&name);
        let mut count = 0;
        while let Some(rows) = pages.next(&mut self.connection).await? {
            let mut bytes = Vec::new();
            for row in &rows {
                bytes.extend(encode(row)?);
            }
            self.send(&out, bytes).await?;
            count += rows.len();
            self.progress.set_position(count as u64);
        }
        Ok(count)
    }

    /// Writes on a thread, and answers pings meanwhile. Or a reader that pauses would cost us the snapshot.
    async fn send(&mut self, out: &Sink, bytes: Vec<u8>) -> Outcome {
        let out = out.clone();
        let (done, mut written) = oneshot::channel();
        std::thread::spawn(move || _ = done.send((&*out).write_all(&bytes)));
        loop {
            tokio::select! {
                biased;
                written = &mut written => return written.map_err(Error::invalid)?.map_err(unwritable),
                notification = self.connection.notification() => drop(notification?),
            }
        }
    }
}

fn json_text(row: &Object) -> String {
    escape_controls(&json::to_string(&row.clone().into()))
}
