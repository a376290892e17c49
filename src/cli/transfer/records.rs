//! Splits CSV into records. The csv crate cannot: it does not tell which cells had quotes, and so which spaces are
//! padding, and it takes a quote after a space for text.

use super::LARGEST_ROW;
use super::input::Input;
use crate::error::{Result, bail};

pub struct Records {
    pub input: Input,
    pub separator: u8,
    /// The last record ended in CRLF or CR. A CRLF within a cell is then how this file ends its lines, and not data.
    ends_in_cr: bool,
}

#[derive(Clone)]
pub struct Record {
    pub line: u64,
    pub cells: Vec<Cell>,
    pub is_after_blank: bool,
}

#[derive(Clone)]
pub struct Cell {
    /// With the spaces around it, if it has no quotes.
    pub verbatim: String,
    is_quoted: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    /// There has been nothing but padding.
    Start,
    Bare,
    Open,
    Closed,
}

impl Cell {
    /// Without padding. Spaces within quotes are part of the text.
    pub fn text(&self) -> &str {
        if self.is_quoted {
            &self.verbatim
        } else {
            self.verbatim.trim_matches([' ', '\t'])
        }
    }
}

impl Record {
    /// The trimmed text of a column, which is empty if the record is too short.
    pub fn text(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |cell| cell.verbatim.trim())
    }

    /// The cells that are not blank, each with its column.
    pub fn filled(&self) -> impl Iterator<Item = (usize, &str)> {
        let texts = self.cells.iter().map(|cell| cell.verbatim.trim());
        texts.enumerate().filter(|(_, text)| !text.is_empty())
    }

    /// Whether it opens or closes a block of code in Markdown.
    pub fn is_fence(&self) -> bool {
        self.cells.len() == 1 && self.cells[0].verbatim.starts_with("```")
    }
}

impl Records {
    pub fn new(input: Input, separator: u8) -> Self {
        Self {
            input,
            separator,
            ends_in_cr: false,
        }
    }

    pub fn fork(&mut self) -> Result<Self> {
        Ok(Self::new(self.input.fork()?, self.separator))
    }

    /// The next that is not blank.
    pub fn read(&mut self) -> Result<Option<Record>> {
        let mut is_after_blank = false;
        loop {
            self.input.skip_unwanted_lines()?;
            if self.input.peek()?.is_none() {
                return Ok(None);
            }
            let line = self.input.line;
            let record = Record {
                line,
                cells: self.cells(line)?,
                is_after_blank,
            };
            if record.filled().next().is_some() {
                return Ok(Some(record));
            }
            is_after_blank = true;
        }
    }

    fn cells(&mut self, line: u64) -> Result<Vec<Cell>> {
        let mut cells = Vec::new();
        let mut room = LARGEST_ROW;
        loop {
            let cell = self.cell(line, room)?;
            room = room.saturating_sub(size_of::<Cell>() + cell.verbatim.len());
            cells.push(cell);
            match self.input.byte()? {
                Some(byte) if byte == self.separator => continue,
                Some(byte) => self.ends_in_cr = byte == b'\r',
                None => {}
            }
            break;
        }
        if self.ends_in_cr {
            if self.input.peek()? == Some(b'\n') {
                self.input.consume(1);
            }
            for cell in cells.iter_mut().filter(|cell| cell.is_quoted) {
                cell.verbatim = cell.verbatim.replace("\r\n", "\n");
            }
        }
        Ok(cells)
    }

    /// Reads up to the separator or the line's end, and leaves that unread.
    fn cell(&mut self, line: u64, room: usize) -> Result<Cell> {
        let opened = self.input.line;
        let mut text = Vec::new();
        let mut quoting = Quoting::Start;
        loop {
            if text.len() >= room {
                bail!("the row from line {line} is larger than 64 MiB. Is a quote not closed?");
            }
            let Some(byte) = self.input.peek()? else { break };
            if quoting != Quoting::Open && (byte == self.separator || byte == b'\r' || byte == b'\n') {
                break;
            }
            self.input.consume(1);
            match (quoting, byte) {
                (Quoting::Start, b'"') => {
                    text.clear();
                    quoting = Quoting::Open;
                }
                (Quoting::Start, b' ' | b'\t') => text.push(byte),
                (Quoting::Start | Quoting::Bare, _) => {
                    text.push(byte);
                    quoting = Quoting::Bare;
                }
                (Quoting::Open, b'"') if self.input.peek()? == Some(b'"') => {
                    self.input.consume(1);
                    text.push(byte);
                }
                (Quoting::Open, b'"') => quoting = Quoting::Closed,
                (Quoting::Open, _) => text.push(byte),
                (Quoting::Closed, b' ' | b'\t') => {}
                // To go on would let a stray quote swallow the rows up to the next one.
                (Quoting::Closed, _) => {
                    bail!(
                        "line {opened}: a quote is not closed at the end of its cell. Write a quote within a cell as two"
                    )
                }
            }
        }
        if quoting == Quoting::Open {
            bail!("line {opened}: a quote is not closed");
        }
        let Ok(verbatim) = String::from_utf8(text) else {
            bail!("line {line} is not UTF-8. Save the file as CSV in UTF-8")
        };
        Ok(Cell {
            verbatim,
            is_quoted: quoting == Quoting::Closed,
        })
    }
}
