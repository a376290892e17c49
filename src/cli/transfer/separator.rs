//! Tells from its first records what separates the cells of a CSV file.

use csv::ReaderBuilder;

use crate::error::{Result, bail};

const SAMPLE: usize = 20;

pub fn reader(separator: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    builder
}

/// The value of `--separator`.
pub fn parse(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("give one character, such as ';', or tab"),
    }
}

/// The one that splits the header, and of those the one that splits every record alike, into the most cells.
pub fn guess(start: &[u8]) -> Result<u8> {
    let score = |separator: u8| {
        let records = reader(separator)
            .from_reader(start)
            .into_records()
            .map_while(Result::ok);
        let records = records.filter(|record| record.as_slice().contains(char::is_alphanumeric));
        let widths: Vec<usize> = records.take(SAMPLE).map(|record| record.len()).collect();
        match widths.first() {
            Some(header @ 2..) => (true, widths.iter().all(|width| width == header), *header),
            _ => (
                false,
                false,
                widths.iter().filter(|width| **width > 1).count().saturating_sub(1),
            ),
        }
    };
    let mut scores = [b'\t', b';', b','].map(|separator| (score(separator), separator));
    scores.sort_by_key(|(score, _)| *score);
    match scores {
        [_, (second, other), (best @ (true, ..), separator)] if second == best => {
            bail!(
                "its cells may be separated by {:?} or by {:?}. Say which with --separator",
                separator as char,
                other as char
            )
        }
        [.., ((false, _, 1..), separator)] => bail!(
            "the first line has one cell, but {:?} splits later ones. If a title stands above the header, delete it; if there is one column, name another --separator",
            separator as char
        ),
        [.., (_, separator)] => Ok(separator),
    }
}
