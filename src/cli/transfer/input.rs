//! The bytes of a file or a pipe, with the line that they are on, and a way to look ahead.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use indicatif::ProgressBar;

use crate::cli::output;
use crate::error::{Error, Result};

const BUFFER: usize = 64 << 10;
/// A sample is complete with this many lines, so that a slow pipe is not waited for.
const SAMPLE_LINES: usize = 100;

#[derive(Clone)]
pub struct Input {
    source: Source,
    buffer: Vec<u8>,
    consumed: usize,
    /// The line of the next byte.
    pub line: u64,
    /// How many characters of that line are behind us.
    pub column: u64,
    is_after_cr: bool,
    skipped_lines: Vec<RangeInclusive<u64>>,
    /// A copy that looks ahead has none, and shows nothing.
    progress: Option<ProgressBar>,
}

#[derive(Clone)]
enum Source {
    File {
        file: Arc<File>,
        offset: u64,
    },
    Pipe(Arc<File>),
    /// There is only what the buffer holds.
    Drained,
}

impl Input {
    pub fn new(mut file: File, skipped_lines: &[RangeInclusive<u64>], progress: ProgressBar) -> io::Result<Self> {
        let source = if file.metadata()?.is_file() {
            Source::File {
                offset: file.stream_position()?,
                file: file.into(),
            }
        } else {
            Source::Pipe(file.into())
        };
        let mut input = Self {
            source,
            buffer: Vec::new(),
            consumed: 0,
            line: 1,
            column: 0,
            is_after_cr: false,
            skipped_lines: skipped_lines.to_vec(),
            progress: Some(progress),
        };
        let lines = |bytes: &[u8]| bytes.split(|byte| *byte == b'\n').count();
        while input.buffer.len() < BUFFER && lines(&input.buffer) < SAMPLE_LINES && input.read_more()? > 0 {}
        if input.buffer.starts_with("\u{feff}".as_bytes()) {
            input.consumed = '\u{feff}'.len_utf8();
        }
        Ok(input)
    }

    pub fn is_pipe(&self) -> bool {
        matches!(self.source, Source::Pipe(_))
    }

    /// A copy that ends after the first lines.
    pub fn sample(&self) -> Self {
        let mut sample = Self {
            source: Source::Drained,
            progress: None,
            ..self.clone()
        };
        // Half a line would look like a row with too few cells.
        if !matches!(self.source, Source::Drained)
            && let Some(end) = sample.buffer.iter().rposition(|byte| b"\r\n".contains(byte))
        {
            sample.buffer.truncate(end + 1);
        }
        sample
    }

    /// A copy that can read to the end while this one stays. What is left of a pipe goes to a temporary file first.
    pub fn fork(&mut self) -> Result<Self> {
        if let Source::Pipe(pipe) = &self.source {
            let file = spool(pipe).map_err(|error| {
                Error::invalid(format_args!(
                    "cannot keep the input in a temporary file, to look ahead: {error}. Import from a file, or set TMPDIR"
                ))
            })?;
            self.source = Source::File {
                file: file.into(),
                offset: 0,
            };
        }
        Ok(Self {
            progress: None,
            ..self.clone()
        })
    }

    /// The next bytes, which are none only at the end.
    pub fn bytes(&mut self) -> Result<&[u8]> {
        if self.consumed == self.buffer.len() {
            self.buffer.clear();
            self.consumed = 0;
            self.read_more().map_err(Error::invalid)?;
        }
        Ok(&self.buffer[self.consumed..])
    }

    pub fn consume(&mut self, length: usize) {
        for byte in &self.buffer[self.consumed..][..length] {
            match byte {
                b'\n' if self.is_after_cr => {}
                b'\r' | b'\n' => {
                    self.line += 1;
                    self.column = 0;
                }
                // These continue a character.
                0x80..0xc0 => {}
                _ => self.column += 1,
            }
            self.is_after_cr = *byte == b'\r';
        }
        self.consumed += length;
    }

    pub fn peek(&mut self) -> Result<Option<u8>> {
        Ok(self.bytes()?.first().copied())
    }

    pub fn byte(&mut self) -> Result<Option<u8>> {
        let byte = self.peek()?;
        if byte.is_some() {
            self.consume(1);
        }
        Ok(byte)
    }

    pub fn skip_line(&mut self) -> Result<()> {
        let line = self.line;
        while self.line == line && self.byte()?.is_some() {}
        Ok(())
    }

    /// Passes over the lines that `--skip-lines` names, if one starts here.
    pub fn skip_unwanted_lines(&mut self) -> Result<()> {
        while self.skipped_lines.iter().any(|lines| lines.contains(&self.line)) && self.peek()?.is_some() {
            self.skip_line()?;
        }
        Ok(())
    }

    /// Tells the user of something that is left out.
    pub fn note(&self, text: impl Display) {
        if let Some(progress) = &self.progress {
            progress.suspend(|| output::note(text));
        }
    }

    fn read_more(&mut self) -> io::Result<usize> {
        let mut bytes = vec![0; BUFFER];
        let length = match &mut self.source {
            Source::File { file, offset } => {
                let length = file.read_at(&mut bytes, *offset)?;
                *offset += length as u64;
                length
            }
            Source::Pipe(pipe) => (&**pipe).read(&mut bytes)?,
            Source::Drained => 0,
        };
        self.buffer.extend(&bytes[..length]);
        if let Some(progress) = &self.progress {
            progress.inc(length as u64);
        }
        // On a terminal, another read would wait for a second Ctrl-D.
        if length == 0 {
            self.source = Source::Drained;
        }
        Ok(length)
    }
}

fn spool(mut pipe: &File) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut pipe, &mut file)?;
    Ok(file)
}
