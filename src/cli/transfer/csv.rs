//! Rows as CSV. A cell takes its type from the table's field, and is text if there is none.

use std::io::{self, BufRead, Cursor, Read};

use csv::StringRecord;

use super::formula::{guarded, unguarded};
use super::{Fields, LARGEST_ROW, Row, json, separator};
use crate::cli::limits::LIMITS;
use crate::error::{Error, Result, bail};
use crate::query::{Kind, parse_record_id};
use crate::value::{Object, Text, Value};

const TITLE_ADVICE: &str =
    "If a title stands above the header, delete it; if a cell holds the separator, put it in quotes";

pub fn cell(value: &Value) -> String {
    let text = match value {
        Value::None | Value::Null => return String::new(),
        Value::Int(number) => return number.to_string(),
        Value::Float(number) if number.is_finite() => return format!("{number:?}"),
        Value::Decimal(number) => return number.to_string(),
        Value::Numeric(number) => return number.to_string(),
        Value::Array(_) | Value::Object(_) | Value::Bytes(_) => json::to_string(value),
        _ => value.to_text(),
    };
    guarded(&text)
}

pub struct Reader<R> {
    records: csv::Reader<Lines<R>>,
    columns: Vec<(Text, Kind)>,
    table: Text,
}

/// The input with every record ended by LF, whether it had CRLF or, at the end, nothing.
struct Lines<R> {
    input: R,
    line: Cursor<Vec<u8>>,
    number: u64,
    separator: u8,
    quoting: Quoting,
    /// The last record ended in LF alone. A CRLF within a cell is then data, and not how this file ends its lines.
    keeps_crlf: bool,
    is_at_end: bool,
}

#[derive(Clone, Copy)]
enum Quoting {
    CellStart,
    Bare,
    /// Each with the line of the opening quote.
    Open(u64),
    Closed(u64),
}

impl<R> Lines<R> {
    /// The csv crate takes text after a closing quote, so a stray quote would swallow the rows up to the next one.
    fn check_quotes(&mut self, line: &[u8]) -> io::Result<()> {
        for byte in line {
            self.quoting = match (self.quoting, *byte) {
                (Quoting::Open(opened), b'"') => Quoting::Closed(opened),
                (Quoting::Open(opened), _) | (Quoting::Closed(opened), b'"') => Quoting::Open(opened),
                (_, byte) if byte == self.separator || b"\r\n".contains(&byte) => Quoting::CellStart,
                (Quoting::CellStart, b'"') => Quoting::Open(self.number),
                (closed @ Quoting::Closed(_), b' ') => closed,
                (Quoting::Closed(opened), _) => {
                    return Err(io::Error::other(format!(
                        "line {opened}: a quote is not closed at the end of its cell. Write a quote within a cell as two"
                    )));
                }
                _ => Quoting::Bare,
            };
        }
        Ok(())
    }
}

impl<R: BufRead> Read for Lines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.fill_buf()?.is_empty() {
            let mut line = Vec::new();
            match (&mut self.input).take(LARGEST_ROW).read_until(b'\n', &mut line)? as u64 {
                0 => {
                    self.is_at_end = true;
                    return Ok(0);
                }
                LARGEST_ROW => return Err(io::Error::other("a line is longer than 64 MiB")),
                _ => self.number += 1,
            }
            line.pop_if(|byte| *byte == b'\n');
            let had_cr = line.pop_if(|byte| *byte == b'\r').is_some();
            line.push(b'\n');
            self.check_quotes(&line)?;
            if !matches!(self.quoting, Quoting::Open(_)) {
                self.keeps_crlf = !had_cr;
            } else if had_cr && self.keeps_crlf {
                line.insert(line.len() - 1, b'\r');
            }
            self.line = Cursor::new(line);
        }
        self.line.read(buffer)
    }
}

fn is_blank(record: &StringRecord) -> bool {
    record.iter().all(|cell| cell.trim().is_empty())
}

impl<R: BufRead> Reader<R> {
    pub fn new(mut input: R, fields: &Fields, separator: Option<u8>) -> Result<Self> {
        let start = input.fill_buf().map_err(Error::invalid)?;
        let separator = separator.map_or_else(|| separator::guess(start), Ok)?;
        let lines = Lines {
            input,
            line: Cursor::default(),
            number: 0,
            separator,
            quoting: Quoting::CellStart,
            keeps_crlf: false,
            is_at_end: false,
        };
        let records = separator::reader(separator).from_reader(lines);
        let mut reader = Self {
            records,
            columns: Vec::new(),
            table: fields.table.clone(),
        };
        let Some((line, header)) = reader.record()? else {
            return Ok(reader);
        };
        for name in header.iter().map(unguarded) {
            let name = name.trim();
            let alike = fields
                .top_level()
                .filter(|(other, _)| other.to_lowercase() == name.to_lowercase());
            let column = match alike.max_by_key(|(other, _)| *other == name) {
                Some((name, kind)) => (name.clone(), kind.clone()),
                None => (
                    if name.eq_ignore_ascii_case("id") { "id" } else { name }.into(),
                    Kind::Any,
                ),
            };
            if !name.is_empty() && reader.columns.iter().any(|(other, _)| *other == column.0) {
                bail!("line {line}: two columns are named `{}`", column.0);
            }
            reader.columns.push(column);
        }
        Ok(reader)
    }

    /// The next that is not blank, and its line.
    fn record(&mut self) -> Result<Option<(u64, StringRecord)>> {
        let mut record = StringRecord::new();
        loop {
            let read = self.records.read_record(&mut record);
            // Every record ends in one LF. The position at its start would be that of blank lines before it.
            let line = self
                .records
                .position()
                .line()
                .saturating_sub(1 + record.as_slice().matches('\n').count() as u64);
            match read {
                Err(error) if error.is_io_error() => bail!("{error}"),
                Err(_) => bail!("line {line} is not UTF-8. Save the file as CSV in UTF-8"),
                Ok(false) => return Ok(None),
                Ok(true) if self.records.get_ref().is_at_end => bail!("line {}: a quote is not closed", line + 1),
                Ok(true) if is_blank(&record) => {}
                Ok(true) => return Ok(Some((line, record))),
            }
        }
    }

    pub fn row(&mut self) -> Result<Option<Row>> {
        let Some((line, record)) = self.record()? else {
            return Ok(None);
        };
        if record.len() < self.columns.len() {
            bail!(
                "line {line} has {} of the header's {} cells. Is the file cut short?",
                record.len(),
                self.columns.len()
            );
        }
        let mut fields = Object::default();
        for (at, cell) in record.iter().map(unguarded).enumerate() {
            let cell = cell.as_str();
            let place = || format!("line {line}, column {}", at + 1);
            match self.columns.get(at).filter(|(name, _)| !name.is_empty()) {
                // The field's type takes NULL, but no missing value.
                Some((name, kind)) if cell.is_empty() && kind.holds(&Value::Null) && !kind.holds(&Value::None) => {
                    fields.insert(name.clone(), Value::Null)
                }
                column if cell.is_empty() && !matches!(column, Some((name, Kind::String)) if name != "id") => {}
                None => bail!("{}: the header has no name for this column. {TITLE_ADVICE}", place()),
                Some((name, kind)) => {
                    let value = if name == "id" {
                        self.id(cell.trim(), kind)
                    } else {
                        typed(cell, kind)
                    };
                    fields.insert(
                        name.clone(),
                        value.map_err(|error| error.context(format_args!("{} (`{name}`)", place())))?,
                    )
                }
            }
        }
        Ok(Some(Row { line, fields }))
    }

    /// A whole id of this table, or else a key.
    fn id(&self, cell: &str, kind: &Kind) -> Result<Value> {
        match (parse_record_id(cell), cell.parse::<i64>(), kind) {
            (Some(id), ..) if *id.table() == self.table => Ok(id.into()),
            (Some(id), _, Kind::Any) => bail!(
                "{id} is an id of the table {}. Write the key alone or, if all of it is the key, define `id` as TYPE string",
                id.table()
            ),
            (_, Ok(number), Kind::Any) if number.to_string() == cell => Ok(number.into()),
            _ => typed(cell, kind),
        }
    }
}

fn typed(cell: &str, kind: &Kind) -> Result<Value> {
    match kind.required() {
        kind if kind.holds(&cell.into()) => Ok(cell.into()),
        Kind::Bool => kind.cast(&cell.trim().to_lowercase().into(), LIMITS),
        _ if cell.trim_start().starts_with(['[', '{']) => kind.coerce(json::from_str(cell)?),
        required => kind.cast(&cell.trim().into(), LIMITS).map_err(|error| match required {
            Kind::Datetime => Error::invalid(format_args!("{error}. Write it as 2024-03-15 or 2024-03-15T09:30:00Z")),
            Kind::Int => Error::invalid(format_args!("{error}. Write it with digits only, as 1200")),
            Kind::Float | Kind::Decimal | Kind::Number => Error::invalid(format_args!(
                "{error}. Write it with a point and no grouping, as 1200.5"
            )),
            _ => error,
        }),
    }
}
