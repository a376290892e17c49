//! A compiled regular expression that knows about how much memory it takes.

use std::fmt;
use std::ops::Deref;

use crate::error::{Result, bail};

#[derive(Debug)]
pub struct Regex {
    compiled: regex::Regex,
    weight: usize,
}

impl Regex {
    /// The library does not say how large the result is, so this finds the smallest limit that it fits:
    /// `\w{200}` is seven characters, and ten megabytes.
    pub fn new(pattern: &str) -> Result<Self> {
        // `//` would be a comment.
        let pattern = unescape_slashes(if pattern.is_empty() { "(?:)" } else { pattern });
        for weight in [4 << 10, 128 << 10, 2 << 20, 10 << 20] {
            match regex::RegexBuilder::new(&pattern).size_limit(weight).dfa_size_limit(1 << 20).build() {
                Ok(compiled) => return Ok(Self { compiled, weight: weight + pattern.len() }),
                Err(regex::Error::CompiledTooBig(_)) => {}
                Err(error) => bail!("Invalid regular expression: {:.400}", error.to_string()),
            }
        }
        bail!("This regular expression is too large: use smaller counts, or [a-z] in place of \\w")
    }

    pub fn weight(&self) -> usize {
        self.weight
    }
}

/// `\/` and `/` mean the same; keeping only one of them lets a pattern print and read back unchanged.
fn unescape_slashes(pattern: &str) -> String {
    let parts: Vec<_> = pattern.split("\\\\").map(|part| part.replace("\\/", "/")).collect();
    parts.join("\\\\")
}

impl Deref for Regex {
    type Target = regex::Regex;

    fn deref(&self) -> &regex::Regex {
        &self.compiled
    }
}

impl fmt::Display for Regex {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "/{}/", self.as_str().replace('/', "\\/"))
    }
}
