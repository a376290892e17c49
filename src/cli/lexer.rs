//! Finds the `;` that end statements.
//!
//! It knows only what can hide a `;`: quotes, comments, brackets and regular expressions. So it gets past a
//! statement that the parser refuses.

/// After one of these words, `/` opens a regular expression; after any other it divides.
const BEFORE_OPERAND: &str = "ALLINSIDE ALWAYS AND ANYINSIDE ASSERT COMPUTED CONTAINS CONTAINSALL CONTAINSANY CONTAINSNONE \
    CONTAINSNOT DEFAULT ELSE FROM IF IN INSIDE IS NONEINSIDE NOT NOTINSIDE OR RETURN SELECT THEN THROW VALUE WHERE";

#[derive(PartialEq)]
pub enum Token {
    Blank,
    Code,
    End,
}

/// Where the reading of one statement stands.
#[derive(Default)]
pub struct Lexer {
    /// What closes the quote or comment that is open.
    until: Option<&'static str>,
    depth: usize,
    /// What came last: a value, or a word that an operand may follow but that may also name a field.
    after_value: bool,
    after_keyword: bool,
}

impl Lexer {
    /// Whether it is inside quotes or a comment.
    pub fn is_open(&self) -> bool {
        self.until.is_some()
    }

    /// The token that `rest` of a line starts with, and its length.
    pub fn next(&mut self, rest: &str) -> (Token, usize) {
        if let Some(close) = self.until {
            let end = if close == "*/" {
                rest.find(close)
            } else {
                unescaped(rest, close)
            };
            if end.is_some() {
                self.until = None;
            }
            let token = if close == "*/" { Token::Blank } else { Token::Code };
            return (token, end.map_or(rest.len(), |end| end + close.len()));
        }
        let first = rest.chars().next().unwrap_or(' ');
        let mut length = first.len_utf8();
        match rest.as_bytes() {
            [b'-', b'-', ..] | [b'/', b'/', ..] | [b'#', ..] => {
                return (Token::Blank, rest.find(['\n', '\r']).unwrap_or(rest.len()));
            }
            [b'/', b'*', ..] => {
                self.until = Some("*/");
                return (Token::Blank, 2);
            }
            [b';', ..] if self.depth == 0 => return (Token::End, 1),
            _ if first.is_whitespace() => return (Token::Blank, length),
            _ => {}
        }
        let opens_regex = first == '/' && !self.after_value && !(self.after_keyword && rest.starts_with("/ "));
        self.after_value = true;
        self.after_keyword = false;
        match first {
            '\'' => self.until = Some("'"),
            '"' => self.until = Some("\""),
            '`' => self.until = Some("`"),
            '⟨' => self.until = Some("⟩"),
            '/' if opens_regex => length += unescaped(&rest[1..], "/").map_or(0, |end| end + 1),
            '(' | '[' | '{' => {
                self.depth += 1;
                self.after_value = false;
            }
            ')' | ']' | '}' => self.depth = self.depth.saturating_sub(1),
            _ if is_word(first) || matches!(first, '$' | '.') => {
                length += rest[1..].find(|c| !is_word(c)).unwrap_or(rest.len() - 1);
                self.after_keyword = rest[length..].trim_start().starts_with('/')
                    && BEFORE_OPERAND
                        .split(' ')
                        .any(|word| word.eq_ignore_ascii_case(&rest[..length]));
                self.after_value = !self.after_keyword;
            }
            _ => self.after_value = false,
        }
        (Token::Code, length)
    }
}

pub fn is_word(c: char) -> bool {
    u8::try_from(c).is_ok_and(crate::value::text::is_word_byte)
}

/// Where the first `close` stands that no backslash escapes.
fn unescaped(text: &str, close: &str) -> Option<usize> {
    text.match_indices(close)
        .map(|(at, _)| at)
        .find(|at| (at - text[..*at].trim_end_matches('\\').len()).is_multiple_of(2))
}
