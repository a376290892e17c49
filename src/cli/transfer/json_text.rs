//! Cuts a file into the text of its rows: one array of objects, or objects one after another.
//!
//! Each row comes out as strict JSON. Comments and trailing commas become spaces, so that an error keeps its place,
//! and the `NaN` and `Infinity` that Python writes are wrapped as `export` wraps them.

use super::input::Input;
use super::{LARGEST_ROW, json};
use crate::error::{Error, Result, bail};
use crate::value::Value;

const FLOATS: [(&str, f64); 3] = [
    ("NaN", f64::NAN),
    ("-Infinity", f64::NEG_INFINITY),
    ("Infinity", f64::INFINITY),
];

pub struct Objects {
    input: Input,
    in_array: bool,
}

pub struct ObjectText {
    pub line: u64,
    /// How many characters of the line come before it.
    column: u64,
    pub text: String,
}

impl Objects {
    pub fn new(input: Input) -> Self {
        Self { input, in_array: false }
    }

    pub fn fork(&mut self) -> Result<Self> {
        Ok(Self {
            input: self.input.fork()?,
            in_array: self.in_array,
        })
    }

    pub fn read(&mut self) -> Result<Option<ObjectText>> {
        let found = self.find_object();
        let (line, column) = (self.input.line, self.input.column);
        if !found.map_err(|error| error.context(format_args!("line {line}, column {column}")))? {
            return Ok(None);
        }
        let bytes = self
            .object()
            .map_err(|error| error.context(format_args!("line {line}")))?;
        let Ok(text) = String::from_utf8(bytes) else {
            bail!("the row from line {line} is not UTF-8. Save the file as UTF-8")
        };
        let object = ObjectText { line, column, text };
        object.check()?;
        Ok(Some(object))
    }

    /// Goes on to the next `{`, and tells whether there is one.
    fn find_object(&mut self) -> Result<bool> {
        loop {
            self.input.skip_unwanted_lines()?;
            if self.input.peek()? == Some(b'{') {
                return Ok(true);
            }
            match (self.input.byte()?, self.in_array) {
                (None, false) => return Ok(false),
                (None, true) => bail!("the file ends before its closing `]`"),
                (Some(b' ' | b'\t' | b'\r' | b'\n' | b','), _) => {}
                (Some(b'['), false) | (Some(b']'), true) => self.in_array = !self.in_array,
                (Some(b'/'), _) if self.comment(&mut Vec::new())? => {}
                (Some(b'#'), _) => self.input.skip_line()?,
                // The fence around a block of code in Markdown, and the name of its language.
                (Some(b'`'), _) => {
                    while self.input.peek()?.is_some_and(|byte| byte.is_ascii_alphanumeric()) {
                        self.input.consume(1);
                    }
                }
                _ => bail!(
                    "a row must be a JSON object, in a file saved as UTF-8. If the line is no row, give --skip-lines {}",
                    self.input.line
                ),
            }
        }
    }

    /// Reads up to the matching `}`. What is malformed is left for the JSON parser to name.
    fn object(&mut self) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        let mut depth = 0_usize;
        let mut last_comma: Option<usize> = None;
        while let Some(byte) = self.input.byte()? {
            push(&mut text, byte)?;
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' => continue,
                b'/' if self.comment(&mut text)? => continue,
                b'"' if !self.string(&mut text)? => break,
                b'{' | b'[' => depth += 1,
                b'}' | b']' => {
                    if let Some(comma) = last_comma {
                        text[comma] = b' ';
                    }
                    depth -= 1;
                }
                b'N' | b'y' => wrap_float(&mut text),
                _ => {}
            }
            if depth == 0 {
                break;
            }
            last_comma = (byte == b',').then_some(text.len() - 1);
        }
        Ok(text)
    }

    /// Reads what follows an opening quote, and tells whether it is closed on its line.
    fn string(&mut self, text: &mut Vec<u8>) -> Result<bool> {
        let mut is_escaped = false;
        while let Some(byte) = self.input.byte()? {
            push(text, byte)?;
            match byte {
                b'\r' | b'\n' => break,
                b'"' if !is_escaped => return Ok(true),
                _ => is_escaped = byte == b'\\' && !is_escaped,
            }
        }
        Ok(false)
    }

    /// Tells whether the `/` that was just read starts a comment. If so, `text` gets blanks in place of both.
    fn comment(&mut self, text: &mut Vec<u8>) -> Result<bool> {
        let is_block = match self.input.peek()? {
            Some(b'*') => true,
            Some(b'/') => false,
            _ => return Ok(false),
        };
        self.input.consume(1);
        text.pop();
        text.extend(b"  ");
        let mut previous = 0;
        while let Some(byte) = self.input.byte()? {
            let is_line_end = b"\r\n".contains(&byte);
            push(text, if is_line_end { byte } else { b' ' })?;
            if (is_block && [previous, byte] == *b"*/") || (!is_block && is_line_end) {
                return Ok(true);
            }
            previous = byte;
        }
        if is_block {
            bail!("a comment is not closed");
        }
        Ok(true)
    }
}

impl ObjectText {
    /// The parser counts from the start of the row, so its position is moved to the file's.
    fn check(&self) -> Result<()> {
        let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(&self.text) else {
            return Ok(());
        };
        let lines_before = error.line().saturating_sub(1);
        let own_line = self.text.lines().nth(lines_before).unwrap_or_default();
        let characters = own_line
            .char_indices()
            .take_while(|(at, _)| *at < error.column())
            .count();
        let indent = if lines_before == 0 { self.column } else { 0 };
        let message = error.to_string();
        Err(Error::invalid(format_args!(
            "line {}, column {}: {}",
            self.line + lines_before as u64,
            indent + characters as u64,
            message.split(" at line ").next().unwrap_or_default()
        )))
    }
}

fn push(text: &mut Vec<u8>, byte: u8) -> Result<()> {
    if text.len() >= LARGEST_ROW {
        bail!("the row is larger than 64 MiB. Is a bracket not closed?");
    }
    text.push(byte);
    Ok(())
}

fn wrap_float(text: &mut Vec<u8>) {
    if let Some((name, number)) = FLOATS.iter().find(|(name, _)| text.ends_with(name.as_bytes())) {
        text.truncate(text.len() - name.len());
        text.extend(json::to_string(&Value::Float(*number)).as_bytes());
    }
}
