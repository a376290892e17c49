//! `lqrouter import`: inserts a file's rows in order, and stops at the first that is refused.

use std::fs::File;
use std::path::PathBuf;

use super::convert::Converter;
use super::csv::CsvReader;
use super::input::Input;
use super::json_rows::JsonReader;
use super::options::{FileOptions, is_ambiguous};
use super::{BATCH, Fields, Format, Row, rows};
use crate::cli::connection::Connection;
use crate::cli::failure::{Exit, Outcome, interruptible};
use crate::cli::output;
use crate::cli::target::Target;
use crate::cli::text::counted;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::object;
use crate::query::parse_definition;
use crate::query::syntax::{Definition, TableType};
use crate::value::Value;
use crate::value::text::Name;

/// A request is sent once its rows weigh this much, well below the default `limits.message_size`.
const BATCH_WEIGHT: usize = 1 << 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  lqrouter import issues issues.csv
  lqrouter import orders orders.csv --date-order dmy --decimal-mark comma
  zcat rows.jsonl.gz | lqrouter import issues - --format jsonl")]
pub struct Arguments {
    table: String,
    /// - for standard input
    file: PathBuf,
    /// [default: as the file's extension says]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Make each row an edge from its `in` to its `out` [default: if the table is of TYPE RELATION]
    #[arg(long)]
    relation: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    options: FileOptions,
}

struct Import {
    connection: Connection,
    statement: String,
    written: usize,
    /// The first and last line of the rows that have been sent and not answered.
    sent: Option<(u64, u64)>,
}

pub async fn run(arguments: Arguments, config: &Config) -> Outcome {
    let Arguments {
        table,
        file,
        format,
        relation,
        target,
        mut options,
    } = arguments;
    let file = if file == *"-" { "/dev/stdin".into() } else { file };
    let format = format.map_or_else(|| Format::of(&file), Ok)?;
    if format == Format::Tsv {
        options.separator.get_or_insert(b'\t');
    }
    let name = file.display();
    let unreadable = |error| Error::invalid(format_args!("Cannot read {name}: {error}"));
    let input = File::open(&file).map_err(unreadable)?;
    let progress = output::progress(input.metadata());
    let input = Input::new(input, &options.skip_lines, progress.clone()).map_err(unreadable)?;
    let mut converter = Converter::new(&options, input.is_pipe());
    let mut connection = target.connect(config).await?;
    let mut fields = Fields::of(&table, &mut connection).await?;
    let mut verb = "INSERT";
    if relation || is_relation(&table, &mut connection).await? {
        fields.add_ends();
        verb = "INSERT RELATION";
    }
    let statement = format!("{verb} INTO {} $rows RETURN VALUE true", Name(&table));
    let mut import = Import {
        connection,
        statement,
        written: 0,
        sent: None,
    };
    let done = interruptible(async {
        if matches!(format, Format::Csv | Format::Tsv) {
            let mut reader = CsvReader::new(input, &fields, &options)?;
            converter.usual_mark = reader.usual_mark();
            import.all(|| rows::next(&mut reader, &mut converter)).await
        } else {
            let mut reader = JsonReader::new(input, &fields);
            import.all(|| rows::next(&mut reader, &mut converter)).await
        }
    })
    .await;
    progress.finish_and_clear();
    if converter.has_local_times && options.time_zone.is_none() && import.written > 0 {
        output::note("Times with no offset were read as UTC. For another zone, give --time-zone.");
    }
    let count = counted(import.written, "row");
    let unknown = import
        .sent
        .map(|(first, last)| format!(" Unknown: the rows from line {first} to line {last}."))
        .unwrap_or_default();
    let extent = match (import.written, import.sent) {
        (0, None) => "Nothing was written.".into(),
        _ => format!("Written: the first {count}.{unknown} Not written: the rest."),
    };
    done.map(|()| output::note(format_args!("Imported {count} into {table}.")))
        .map_err(|failure| {
            failure
                .exit
                .because(format_args!("{name}: {}\n{extent}", failure.message))
        })
}

/// False also for a table that is not defined, or whose definition the user may not see.
async fn is_relation(table: &str, connection: &mut Connection) -> Outcome<bool> {
    let variables = object! { "table" => table };
    let mut results = connection.query("(INFO FOR DB).tables[$table]", variables).await?;
    let text = results.pop().and_then(Result::ok).unwrap_or_default();
    Ok(match text.as_text().map(parse_definition).transpose()? {
        Some(Definition::Table(table)) => matches!(table.table_type, TableType::Relation(_)),
        _ => false,
    })
}

impl Import {
    async fn all(&mut self, mut next: impl FnMut() -> Result<Option<Row>>) -> Outcome {
        let mut rows = Vec::new();
        let mut weight = 0;
        loop {
            match next() {
                Ok(Some(row)) => {
                    weight += row.fields.weight();
                    rows.push(row);
                }
                // The command will be run again with an option, which is easiest if nothing has been written.
                Err(error) if is_ambiguous(&error) => return Err(error.into()),
                end => return self.insert(&rows).await.and(end.map(drop).map_err(Into::into)),
            }
            if rows.len() == BATCH || weight >= BATCH_WEIGHT {
                self.insert(&rows).await?;
                rows = Vec::new();
                weight = 0;
            }
        }
    }

    /// An INSERT writes all of its rows or none, so a refused one is halved until the row at fault is found.
    async fn insert(&mut self, rows: &[Row]) -> Outcome {
        let mut parts = vec![rows];
        while let Some(rows @ [first, ..]) = parts.pop() {
            let lines = Some((first.line, rows[rows.len() - 1].line));
            self.sent = lines;
            let variables =
                object! { "rows" => rows.iter().map(|row| Value::from(row.fields.clone())).collect::<Value>() };
            let result = self.connection.run(&self.statement, variables).await;
            let may_be_written = result.as_ref().is_err_and(|failure| failure.exit == Exit::Unreachable);
            if !may_be_written {
                self.sent = None;
            }
            match result {
                Ok(written) if written.elements().len() == rows.len() => self.written += rows.len(),
                Ok(_) => {
                    self.sent = lines;
                    return Err(Exit::Failed
                        .because("the table's permissions dropped or hid some rows. Import as a system user"));
                }
                Err(failure) if failure.exit == Exit::Failed && rows.len() > 1 => {
                    let (front, back) = rows.split_at(rows.len() / 2);
                    parts.extend([back, front]);
                }
                Err(failure) => {
                    return Err(failure
                        .exit
                        .because(format_args!("line {}: {}", first.line, failure.message)));
                }
            }
        }
        Ok(())
    }
}
