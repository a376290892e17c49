//! Tells from its first lines what separates the cells of a CSV file, and which line is the header.

use super::Fields;
use super::input::Input;
use super::options::{FileOptions, ambiguous};
use super::records::{Record, Records};
use crate::error::Result;

/// How many records are looked at.
const SAMPLE: usize = 50;

pub struct Layout {
    pub separator: u8,
    pub header_line: u64,
}

/// The first records, as one separator splits them.
struct Candidate {
    separator: u8,
    has_title: bool,
    /// From the header on.
    records: Vec<Record>,
}

/// Greater is more likely. Earlier fields count for more.
#[derive(Default, PartialEq, PartialOrd, Eq, Ord)]
struct Score {
    splits_header: bool,
    known_names: usize,
    splits_all_alike: bool,
    skips_nothing: bool,
    width: usize,
}

pub fn detect(input: &Input, fields: &Fields, options: &FileOptions) -> Result<Layout> {
    let split = |separator| Candidate::new(input, separator, fields, options);
    if let Some(separator) = options.separator.or_else(|| declared_separator(input)) {
        return Ok(split(separator).layout());
    }
    let mut candidates = [b'\t', b';', b','].map(split);
    candidates.sort_by_key(|candidate| candidate.score(fields));
    let [_, second, best] = &candidates;
    let score = best.score(fields);
    // Bars are rare, so they lose a tie.
    let by_bars = split(b'|');
    if by_bars.score(fields) > score {
        return Ok(by_bars.layout());
    }
    if score.splits_header {
        if score == second.score(fields) {
            return Err(ambiguous(format_args!(
                "its cells may be separated by {:?} or by {:?}. Say which with --separator",
                best.separator as char, second.separator as char
            )));
        }
        return Ok(best.layout());
    }
    let is_one_known_column = best
        .records
        .first()
        .is_some_and(|header| known_names(header, fields) > 0);
    match candidates.iter().find(|candidate| candidate.splits_rows()) {
        Some(other) if !is_one_known_column => Err(ambiguous(format_args!(
            "the first line has one cell, but {:?} splits later ones. If a title stands above the header, leave it out with --skip-lines; if there is one column, name another --separator",
            other.separator as char
        ))),
        _ => Ok(best.layout()),
    }
}

/// Whether the line only says what follows: Excel's `sep=;`, or the start of a block of code.
pub fn is_declaration(record: &Record) -> bool {
    let first = record.text(0).to_lowercase();
    let is_sep = first.starts_with("sep=") && first.len() <= "sep=;".len() && record.filled().count() == 1;
    is_sep || record.is_fence()
}

fn declared_separator(input: &Input) -> Option<u8> {
    let mut sample = input.sample();
    let start = sample.bytes().ok()?;
    match start
        .strip_prefix(b"\"")
        .unwrap_or(start)
        .split_at_checked("sep=".len())?
    {
        (key, [separator, b'\r' | b'\n' | b'"', ..])
            if key.eq_ignore_ascii_case(b"sep=") && !b"\"\r\n".contains(separator) =>
        {
            Some(*separator)
        }
        _ => None,
    }
}

impl Candidate {
    fn new(input: &Input, separator: u8, fields: &Fields, options: &FileOptions) -> Self {
        let mut reader = Records::new(input.sample(), separator);
        // An error ends the sample. It is reported when the rows are read, if this is the separator.
        let mut records: Vec<Record> = std::iter::from_fn(|| reader.read().ok()?)
            .filter(|record| !record.is_fence())
            .skip_while(is_declaration)
            .take(SAMPLE)
            .collect();
        let header = if options.all_rows {
            0
        } else {
            header_by_names(&records, fields)
                .or_else(|| header_by_shape(&records))
                .unwrap_or(0)
        };
        records.drain(..header);
        Self {
            separator,
            has_title: header > 0,
            records,
        }
    }

    fn layout(&self) -> Layout {
        Layout {
            separator: self.separator,
            header_line: self.records.first().map_or(1, |header| header.line),
        }
    }

    fn score(&self, fields: &Fields) -> Score {
        match &self.records[..] {
            [header, rows @ ..] if header.cells.len() > 1 => Score {
                splits_header: true,
                known_names: known_names(header, fields),
                splits_all_alike: rows.iter().all(|row| row.cells.len() == header.cells.len()),
                skips_nothing: !self.has_title,
                width: header.cells.len(),
            },
            _ => Score::default(),
        }
    }

    fn splits_rows(&self) -> bool {
        self.records.iter().filter(|record| record.cells.len() > 1).count() > 1
    }
}

/// How many cells are `id`, or the name of one of the table's fields.
pub fn known_names(record: &Record, fields: &Fields) -> usize {
    record.filled().filter(|(_, name)| fields.named(name).is_some()).count()
}

/// Whether a cell is a number, a date or the like, and so hardly a column's name.
pub fn has_figures(record: &Record) -> bool {
    let is_figure = |text: &str| text.contains(|c: char| c.is_ascii_digit()) && !text.contains(char::is_alphabetic);
    record.filled().any(|(_, text)| is_figure(text))
}

fn is_comment(record: &Record) -> bool {
    record.text(0).starts_with('#')
}

/// The first record that names the most fields, unless one above it could be the header as well.
fn header_by_names(records: &[Record], fields: &Fields) -> Option<usize> {
    let most = records.iter().map(|record| known_names(record, fields)).max()?;
    let at = records.iter().position(|record| known_names(record, fields) == most)?;
    let width = records[at].filled().count();
    let is_preamble = |above: &Record| {
        let is_narrower = above.filled().count() < width;
        let names_nothing = known_names(above, fields) == 0;
        // One name alone can be chance, as in the row `id,7` of a table of settings.
        match most {
            1 => is_comment(above) || (is_narrower && !has_figures(&records[at])),
            _ => is_comment(above) || is_narrower || names_nothing,
        }
    };
    (most > 0 && records[..at].iter().all(is_preamble)).then_some(at)
}

/// For a table with no fields to go by: a row of words as wide as those below it, under much narrower lines.
fn header_by_shape(records: &[Record]) -> Option<usize> {
    (1..records.len()).find(|at| {
        let (above, header, below) = (&records[..*at], &records[*at], &records[at + 1..]);
        let width = header.filled().count();
        let is_narrow = |record: &Record| record.filled().count() * 2 <= width;
        let is_preamble = |record: &Record| {
            let is_short = record.cells.len() < header.cells.len();
            is_narrow(record) || (is_short && (is_comment(record) || header.is_after_blank))
        };
        let fits_rows = below.first().is_some_and(|row| row.cells.len() >= width);
        // Without one of these signs, it may be a single column whose text has commas.
        let is_set_apart = header.is_after_blank
            || above.iter().all(is_comment)
            || below.iter().any(has_figures)
            || (width > 2 && above[0].cells.len() == header.cells.len());
        width > 1 && !has_figures(header) && above.iter().all(is_preamble) && fits_rows && is_set_apart
    })
}
