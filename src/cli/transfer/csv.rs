//! Rows as CSV. A cell takes its type from the table's field, and is text if there is none.

use super::convert::{Converter, missing};
use super::formula::{guarded, unguarded};
use super::input::Input;
use super::layout::{self, has_figures, is_declaration, known_names};
use super::options::{DecimalMark, FileOptions, ambiguous};
use super::records::{Record, Records};
use super::rows::Reader;
use super::summary::{Summary, Verdict};
use super::{Fields, Row, json};
use crate::error::{Result, bail};
use crate::query::{Kind, parse_record_id};
use crate::value::{Object, Text, Value};

const TITLE_ADVICE: &str = "If a title stands above the header, leave it out with --skip-lines; if a cell holds the separator, put it in quotes";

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

pub struct CsvReader {
    records: Records,
    /// The record after the one that was given last. It helps to tell units and totals from data.
    next: Result<Option<Record>>,
    header: Header,
    /// None with `--all-rows`.
    summary: Option<Summary>,
}

#[derive(Clone, Default)]
struct Header {
    table: Text,
    /// As the file spells them.
    names: Vec<String>,
    columns: Vec<(Text, Kind)>,
    /// It starts with `id` and has no padding, as `export` writes it.
    is_as_exported: bool,
    /// The table is in a block of Markdown, which a line of backticks ends.
    is_fenced: bool,
}

impl CsvReader {
    pub fn new(input: Input, fields: &Fields, options: &FileOptions) -> Result<Self> {
        let layout = layout::detect(&input, fields, options)?;
        let mut records = Records::new(input, layout.separator);
        let mut header = Header::default();
        while let Some(record) = records.read()? {
            if is_declaration(&record) {
                header.is_fenced |= record.is_fence();
            } else if record.line < layout.header_line {
                let line = record.line;
                records
                    .input
                    .note(format_args!("Left out line {line}, which is above the header."));
            } else {
                if !options.all_rows {
                    refuse_data(&record, fields)?;
                }
                header.read(&record, fields)?;
                break;
            }
        }
        let mut reader = Self {
            records,
            next: Ok(None),
            summary: (!options.all_rows).then(|| Summary::new(&header.columns)),
            header,
        };
        reader.next = reader.record();
        Ok(reader)
    }

    /// Where a spreadsheet separates cells by semicolons, it does so because the comma is taken.
    pub fn usual_mark(&self) -> DecimalMark {
        match self.records.separator {
            b';' => DecimalMark::Comma,
            _ => DecimalMark::Point,
        }
    }

    fn record(&mut self) -> Result<Option<Record>> {
        match self.records.read()? {
            Some(record) if self.header.is_fenced && record.is_fence() => self.records.read(),
            record => Ok(record),
        }
    }

    fn judge(&mut self, record: &Record) -> Verdict {
        let Some(summary) = &mut self.summary else {
            return Verdict::Data;
        };
        if self.header.is_exported(record) {
            return Verdict::Data;
        }
        if self.header.is_repeated_by(record) {
            return Verdict::NotData("the header again");
        }
        if is_rule(record) {
            return Verdict::NotData("a ruled line");
        }
        match &self.next {
            Ok(next) => summary.judge(record, next.as_ref()),
            Err(_) => Verdict::Data,
        }
    }

    /// A whole id of this table, or else a key.
    fn id(&self, column: usize, text: &str, kind: &Kind, converter: &mut Converter) -> Result<Value> {
        match (parse_record_id(text), kind) {
            (Some(id), _) if *id.table() == self.header.table => Ok(id.into()),
            (Some(id), Kind::Any) => bail!(
                "{id} is an id of the table {}. Write the key alone or, if all of it is the key, define `id` as TYPE string",
                id.table()
            ),
            (None, Kind::Any) => converter.key(text),
            _ => typed(column, text, kind, converter),
        }
    }
}

impl Reader for CsvReader {
    type Raw = Record;

    fn read(&mut self) -> Result<Option<Record>> {
        while let Some(record) = std::mem::replace(&mut self.next, Ok(None))? {
            self.next = self.record();
            let line = record.line;
            match self.judge(&record) {
                Verdict::Data => return Ok(Some(record)),
                Verdict::NotData(what) => self.records.input.note(format_args!(
                    "Left out line {line}, which is {what}. If it is data, give --all-rows."
                )),
                Verdict::Unsure(what) => {
                    return Err(ambiguous(format_args!(
                        "line {line} may be {what}. Leave it out with --skip-lines {line}, or import it with --all-rows"
                    )));
                }
            }
        }
        Ok(None)
    }

    fn convert(&self, record: &Record, converter: &mut Converter) -> Result<Row> {
        let line = record.line;
        let columns = &self.header.columns;
        if record.cells.len() < columns.len() {
            bail!(
                "line {line} has {} of the header's {} cells. Is the file cut short? If the line is no row, give --skip-lines {line}",
                record.cells.len(),
                columns.len()
            );
        }
        let is_exported = self.header.is_exported(record);
        let mut fields = Object::default();
        for (at, cell) in record.cells.iter().enumerate() {
            let text = unguarded(if is_exported { &cell.verbatim } else { cell.text() });
            let place = || format!("line {line}, column {}", at + 1);
            let Some((name, kind)) = columns.get(at).filter(|(name, _)| !name.is_empty()) else {
                if text.is_empty() {
                    continue;
                }
                bail!("{}: the header has no name for this column. {TITLE_ADVICE}", place());
            };
            let value = if text.is_empty() && (*kind != Kind::String || name == "id") {
                Ok(missing(kind))
            } else if name == "id" {
                self.id(at, text.trim(), kind, converter)
            } else {
                typed(at, &text, kind, converter)
            };
            let value = value.map_err(|error| error.context(format_args!("{} (`{name}`)", place())))?;
            if !matches!(value, Value::None) {
                fields.insert(name.clone(), value);
            }
        }
        Ok(Row { line, fields })
    }

    fn fork(&mut self) -> Result<Self> {
        Ok(Self {
            records: self.records.fork()?,
            next: self.next.clone(),
            header: self.header.clone(),
            summary: self.summary.clone(),
        })
    }
}

impl Header {
    fn read(&mut self, record: &Record, fields: &Fields) -> Result<()> {
        self.table = fields.table.clone();
        self.names = record.cells.iter().map(|cell| cell.verbatim.trim().into()).collect();
        self.is_as_exported = record.text(0) == "id" && record.cells.iter().all(|cell| cell.text() == cell.verbatim);
        for name in &self.names {
            let name = unguarded(name);
            let name = name.trim();
            let column = fields.named(name).unwrap_or_else(|| (name.into(), Kind::Any));
            if !name.is_empty() && self.columns.iter().any(|(other, _)| *other == column.0) {
                bail!("line {}: two columns are named `{}`", record.line, column.0);
            }
            self.columns.push(column);
        }
        Ok(())
    }

    /// A row with a whole record id is as `export` writes it. Nothing in it is padding, and it is never a total.
    fn is_exported(&self, record: &Record) -> bool {
        self.is_as_exported && record.text(0).contains(':') && parse_record_id(record.text(0)).is_some()
    }

    /// As where several files were joined into one.
    fn is_repeated_by(&self, record: &Record) -> bool {
        let mut names = self.names.iter().enumerate();
        record.filled().count() > 1 && names.all(|(at, name)| record.text(at) == name)
    }
}

/// Without a header, the first row would be lost and give its values as the names of fields.
fn refuse_data(header: &Record, fields: &Fields) -> Result<()> {
    if fields.top_level().next().is_some() && known_names(header, fields) == 0 && has_figures(header) {
        return Err(ambiguous(format_args!(
            "line {} names none of the table's fields, and looks like data. Add a header, leave a title out with --skip-lines or, if this is the header, give --all-rows",
            header.line
        )));
    }
    Ok(())
}

/// The dashes under the header of a table in Markdown, or of a database's shell.
fn is_rule(record: &Record) -> bool {
    let is_dashes = |text: &str| text.contains("--") && text.chars().all(|c| "-:+".contains(c));
    record.filled().count() > 1 && record.filled().all(|(_, text)| is_dashes(text))
}

fn typed(column: usize, text: &str, kind: &Kind, converter: &mut Converter) -> Result<Value> {
    if text.trim_start().starts_with(['[', '{']) && !kind.holds(&text.into()) {
        return kind.coerce(json::from_str(text)?);
    }
    converter.value(column, text, kind)
}
