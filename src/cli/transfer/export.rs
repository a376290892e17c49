//! `lqrouter export`: reads a table in pages, by id.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Bound;
use std::path::PathBuf;

use indicatif::ProgressBar;

use super::{BATCH, Format, csv::cell, json};
use crate::cli::connection::Connection;
use crate::cli::failure::{Exit, Outcome, interruptible};
use crate::cli::output::{self, counted, harmless, unwritable};
use crate::cli::target::Target;
use crate::config::Config;
use crate::error::Error;
use crate::object;
use crate::value::text::Name;
use crate::value::{Object, Range, RecordId, Value};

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

struct Table {
    name: String,
    connection: Connection,
    progress: ProgressBar,
}

pub async fn run(arguments: Arguments, config: &Config) -> Outcome {
    let Arguments { table, file, format, target } = arguments;
    let file = file.filter(|file| *file != *"-");
    let format = format.map_or_else(|| file.as_deref().map_or(Ok(Format::Jsonl), Format::of), Ok)?;
    let progress =
        if file.is_none() && output::is_terminal() { ProgressBar::hidden() } else { output::counter("rows") };
    let mut table = Table { name: table, connection: target.connect_to_existing(config).await?, progress };
    let Some(file) = file else {
        return table.write(format, io::stdout().lock(), output::is_terminal()).await.map(drop);
    };
    if file.symlink_metadata().is_ok() {
        return Err(
            Exit::Failed.because(format_args!("{} already exists. Delete it, or name another file", file.display()))
        );
    }
    // Half a file would pass for a whole one, so it gets its name last.
    let partial = file.with_added_extension(format!("{}.partial", std::process::id()));
    let uncreatable = |error| Error::invalid(format_args!("Cannot create {}: {error}", file.display()));
    let out = File::create_new(&partial).map_err(uncreatable)?;
    let written = interruptible(table.write(format, out, false)).await;
    let named = written.and_then(|count| Ok(std::fs::rename(&partial, &file).map(|()| count).map_err(uncreatable)?));
    let count = named.inspect_err(|_| _ = std::fs::remove_file(&partial))?;
    output::note(format_args!("Exported {} to {}.", counted(count, "row"), file.display()));
    Ok(())
}

impl Table {
    async fn write(&mut self, format: Format, out: impl Write, is_terminal: bool) -> Outcome<usize> {
        let mut out = BufWriter::new(out);
        let count = if matches!(format, Format::Csv | Format::Tsv) {
            self.write_csv(&mut out, if format == Format::Csv { b',' } else { b'\t' }, is_terminal).await?
        } else {
            let [open, between, close] =
                if format == Format::Json { ["[\n", ",\n", "\n]\n"] } else { ["", "\n", "\n"] };
            let mut before = open;
            let count = self
                .each_row(|row| {
                    let line = harmless(&json::to_string(&row.clone().into()));
                    write!(out, "{}{line}", std::mem::replace(&mut before, between)).map_err(unwritable)
                })
                .await?;
            let end = if count > 0 {
                close
            } else if format == Format::Json {
                "[]\n"
            } else {
                ""
            };
            out.write_all(end.as_bytes()).map_err(unwritable).map(|()| count)?
        };
        out.flush().map_err(unwritable).map(|()| count)
    }

    /// Reads the table twice: the header needs every row's field names.
    async fn write_csv(&mut self, out: impl Write, separator: u8, is_terminal: bool) -> Outcome<usize> {
        let mut names = BTreeSet::from([(false, "id".into())]);
        self.each_row(|row| {
            names.extend(row.iter().map(|(name, _)| (name != "id", name.clone())));
            Ok(())
        })
        .await?;
        let mut out = csv::WriterBuilder::new().delimiter(separator).from_writer(out);
        let mut write = |cells: Vec<String>| {
            out.write_record(cells.into_iter().map(|cell| if is_terminal { harmless(&cell) } else { cell })).map_err(
                |error| match error.into_kind() {
                    csv::ErrorKind::Io(error) => unwritable(error),
                    other => Exit::Failed.because(format_args!("{other:?}")),
                },
            )
        };
        write(names.iter().map(|(_, name)| cell(&name.clone().into())).collect())?;
        let count = self
            .each_row(|row| match row.iter().find(|(name, _)| !names.contains(&(name != "id", name.clone()))) {
                Some((name, _)) => Err(Exit::Failed
                    .because(format_args!("A row gained the field `{name}` during the export. Run it again"))),
                None => write(names.iter().map(|(_, name)| cell(row.field(name))).collect()),
            })
            .await?;
        out.flush().map_err(unwritable).map(|()| count)
    }

    async fn each_row(&mut self, mut visit: impl FnMut(&Object) -> Outcome) -> Outcome<usize> {
        let (mut count, mut after) = (0, Value::None);
        loop {
            let from = if after.is_none() { Name(&self.name).to_string() } else { "$after".into() };
            let query = format!("SELECT * FROM {from} ORDER BY id LIMIT {BATCH}");
            let page = self.connection.run(&query, object! { "after" => after }).await?;
            let mut last = None;
            for row in page.elements() {
                let Value::Object(row) = row else { continue };
                visit(row)?;
                (count, last) = (count + 1, row.id());
            }
            self.progress.set_position(count as u64);
            let Some(last) = last else { return Ok(count) };
            let rest = Range { start: Bound::Excluded(last.key().clone()), end: Bound::Unbounded };
            after = RecordId::new(last.table().clone(), Value::Range(rest.into())).into();
        }
    }
}
