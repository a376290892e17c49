//! The text of `jsonb`.

use std::fmt::{self, Write};

use super::Json;
use crate::budget::Budget;
use crate::error::Result;

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::Number(number) => write!(f, "{number}"),
            Self::String(text) => quote(text, f),
            Self::Array(elements) => {
                f.write_char('[')?;
                for (index, element) in elements.iter().enumerate() {
                    f.write_str(if index > 0 { ", " } else { "" })?;
                    element.fmt(f)?;
                }
                f.write_char(']')
            }
            Self::Object(members) => {
                f.write_char('{')?;
                for (index, (key, value)) in members.iter().enumerate() {
                    f.write_str(if index > 0 { ", " } else { "" })?;
                    quote(key, f)?;
                    f.write_str(": ")?;
                    value.fmt(f)?;
                }
                f.write_char('}')
            }
        }
    }
}

impl Json {
    /// What `jsonb_pretty` gives.
    pub fn pretty(&self, budget: &Budget) -> Result<String> {
        let mut out = String::new();
        self.write_pretty(0, &mut out, budget)?;
        Ok(out)
    }

    fn write_pretty(&self, level: usize, out: &mut String, budget: &Budget) -> Result<()> {
        budget.step()?;
        budget.limits.check_size(out.len())?;
        if self.is_scalar() {
            _ = write!(out, "{self}");
            return Ok(());
        }
        let is_array = matches!(self, Self::Array(_));
        out.push(if is_array { '[' } else { '{' });
        for (index, child) in self.children().enumerate() {
            out.push_str(if index > 0 { ",\n" } else { "\n" });
            out.push_str(&"    ".repeat(level + 1));
            if let Self::Object(members) = self {
                write_string(&members[index].0, out);
                out.push_str(": ");
            }
            child.write_pretty(level + 1, out, budget)?;
        }
        out.push('\n');
        out.push_str(&"    ".repeat(level));
        out.push(if is_array { ']' } else { '}' });
        Ok(())
    }
}

/// Appends the text as a JSON string.
pub fn write_string(text: &str, out: &mut String) {
    _ = quote(text, out);
}

pub(super) fn quote(mut text: &str, out: &mut impl Write) -> fmt::Result {
    out.write_char('"')?;
    while let Some(index) = text.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..b' ')) {
        out.write_str(&text[..index])?;
        match text.as_bytes()[index] {
            b'"' => out.write_str("\\\""),
            b'\\' => out.write_str("\\\\"),
            b'\x08' => out.write_str("\\b"),
            b'\x0c' => out.write_str("\\f"),
            b'\n' => out.write_str("\\n"),
            b'\r' => out.write_str("\\r"),
            b'\t' => out.write_str("\\t"),
            control => write!(out, "\\u{control:04x}"),
        }?;
        text = &text[index + 1..];
    }
    out.write_str(text)?;
    out.write_char('"')
}
