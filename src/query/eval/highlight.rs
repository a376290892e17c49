//! Where a search's terms stand in a value's texts.

use std::ops::Range;

use ahash::AHashSet;

use crate::error::Result;
use crate::object;
use crate::query::analyzer::texts;
use crate::query::syntax::DefineAnalyzer;
use crate::value::{Limits, Object, Text, Value};

/// Each text, with the characters to mark in it. Those are in order, and do not overlap.
pub struct Highlights(Vec<(Text, Vec<Range<usize>>)>);

impl Highlights {
    /// With `is_partial`, only the part of a word that an n-gram stands for is marked.
    pub fn find(value: &Value, analyzer: &DefineAnalyzer, terms: &[Text], is_partial: bool) -> Result<Self> {
        let terms = AHashSet::from_iter(terms);
        let mut found = Vec::new();
        for text in texts(value) {
            let mut spans: Vec<Range<usize>> = Vec::new();
            for token in analyzer
                .tokens(&text)?
                .into_iter()
                .filter(|token| terms.contains(&token.term))
            {
                let span = if is_partial { token.part } else { token.word };
                match spans.last_mut() {
                    Some(last) if span.start < last.end => last.end = last.end.max(span.end),
                    _ if span.is_empty() => {}
                    _ => spans.push(span),
                }
            }
            found.push((text, spans));
        }
        Ok(Self(found))
    }

    /// The text with its marks or, if there are several, an array of them.
    pub fn marked(&self, before: &str, after: &str, limits: Limits) -> Result<Value> {
        let marks: usize = self.0.iter().map(|(_, spans)| spans.len()).sum();
        limits.check_size(marks.saturating_mul(before.len() + after.len()))?;
        let mut marked: Vec<Value> = Vec::new();
        for (text, spans) in &self.0 {
            let mut letters = text.chars();
            let mut result = String::new();
            let mut at = 0;
            for span in spans {
                result.extend(letters.by_ref().take(span.start - at));
                result.push_str(before);
                result.extend(letters.by_ref().take(span.len()));
                result.push_str(after);
                at = span.end;
            }
            result.extend(letters);
            marked.push(result.into());
        }
        Ok(if marked.len() > 1 {
            marked.into()
        } else {
            marked.pop().into()
        })
    }

    /// The start and the end of each mark, by the number of its text. NONE if there is no mark.
    pub fn offsets(&self) -> Value {
        let ends = |span: &Range<usize>| Value::from(object! { "s" => span.start, "e" => span.end });
        let mut offsets = Object::default();
        for (at, (_, spans)) in self.0.iter().enumerate().filter(|(_, (_, spans))| !spans.is_empty()) {
            offsets.insert(at.to_string(), spans.iter().map(ends).collect::<Value>());
        }
        if offsets.is_empty() {
            Value::None
        } else {
            offsets.into()
        }
    }
}
