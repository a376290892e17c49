//! A query as the log may show it.

use std::fmt::Display;

const MOST_SHOWN: usize = 300;

/// Prints the start of a syntax tree, with `?` for quoted text, numbers and record keys: each may be a password or a hidden value.
/// It takes the tree, since an apostrophe in a comment would turn the quotes inside out.
pub fn without_text(tree: &impl Display) -> String {
    let printed = tree.to_string();
    let mut shown = String::new();
    let mut chars = printed.chars();
    while let Some(c) = chars.next() {
        // After a slash a quote may be part of a regular expression, so nothing further can be told apart.
        if shown.len() >= MOST_SHOWN || (c == '/' && chars.as_str().contains('/')) {
            return shown + "…";
        }
        if matches!(c, '\'' | '"' | '`') {
            while chars
                .next()
                .is_some_and(|inner| inner != c && (inner != '\\' || chars.next().is_some()))
            {}
            shown.push('?');
        } else if is_word(c) && shown.ends_with(':') && !shown.ends_with("::") {
            chars = chars.as_str().trim_start_matches(is_word).chars();
            shown.push('?');
        } else if c.is_ascii_digit() && !shown.ends_with(is_word) {
            chars = chars.as_str().trim_start_matches(|c: char| c.is_alphanumeric()).chars();
            shown.push('?');
        } else {
            shown.push(c);
        }
    }
    shown
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}
