//! Reads PostgreSQL's "advanced" regular expressions.

use regex_syntax::hir::ClassUnicode;

use super::classes;
use super::tree::{Constraint, Node, Preference, Quantifier};
use crate::budget::Budget;
use crate::catalog::postgres::LetterCase;
use crate::error::{Error, Result};
use crate::sql::error::{INVALID_REGULAR_EXPRESSION, error, unsupported};
use crate::sql::scalar::letters;
use crate::sql::scalar::text::is_space;

const MAX_COUNT: u32 = 255;
/// Groups are read, and matched, by recursion.
const MAX_DEPTH: usize = 40;
/// A class such as `\w` is about 800 ranges of characters. This bounds a tree's memory.
const MAX_RANGES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    pub case: LetterCase,
    pub ignores_case: bool,
    /// The whole pattern is plain text.
    is_literal: bool,
    /// Spaces and `#` comments in the pattern are skipped.
    is_expanded: bool,
    /// `.` and `[^a]` do not match a newline.
    stops_at_newline: bool,
    /// `^` and `$` match at each line.
    anchors_at_newline: bool,
}

impl Options {
    /// Applies a flag, and says whether it is one.
    pub fn set(&mut self, flag: char) -> Result<bool> {
        match flag {
            'b' | 'e' => return Err(unsupported("A regular expression in the basic or the extended syntax")),
            'c' | 'i' => self.ignores_case = flag == 'i',
            't' | 'x' => self.is_expanded = flag == 'x',
            'q' => self.is_literal = true,
            'm' | 'n' | 'p' | 's' | 'w' => {
                self.stops_at_newline = matches!(flag, 'm' | 'n' | 'p');
                self.anchors_at_newline = matches!(flag, 'm' | 'n' | 'w');
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn invalid(reason: &str) -> Error {
    error(
        INVALID_REGULAR_EXPRESSION,
        format_args!("invalid regular expression: {reason}"),
    )
}

/// Gives the tree, and how many groups capture.
pub fn parse(pattern: &str, options: Options, budget: &Budget) -> Result<(Node, usize)> {
    if options.is_literal && (options.is_expanded || options.stops_at_newline || options.anchors_at_newline) {
        return Err(invalid("the flag q allows no flag for spaces or newlines"));
    }
    let mut parser = Parser {
        rest: pattern,
        options,
        budget,
        captures: 0,
        depth: 0,
        ranges: 0,
        is_in_constraint: false,
    };
    parser.embedded_options()?;
    if parser.options.ignores_case {
        letters::check(options.case)?;
    }
    if parser.options.is_literal {
        let characters = parser.rest.chars().map(|c| Node::Class(parser.characters(c, c)));
        return Ok((Node::Sequence(characters.collect()), 0));
    }
    let node = parser.alternatives()?;
    if !parser.rest.is_empty() {
        return Err(invalid("parentheses () not balanced"));
    }
    Ok((node, parser.captures))
}

struct Parser<'a> {
    rest: &'a str,
    options: Options,
    budget: &'a Budget,
    captures: usize,
    depth: usize,
    ranges: usize,
    /// No group captures inside a lookahead or a lookbehind.
    is_in_constraint: bool,
}

/// What an escape, or a member of a bracket, stands for.
enum Item {
    Character(char),
    Class(ClassUnicode),
    Constraint(Constraint),
}

impl Parser<'_> {
    fn take(&mut self, wanted: &str) -> bool {
        let after = self.rest.strip_prefix(wanted);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    /// Reads up to `most` digits. `None` if there are fewer than `least`.
    fn number(&mut self, radix: u32, least: usize, most: usize) -> Option<u32> {
        let count = self.rest.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        let (digits, rest) = self.rest.split_at(count);
        self.rest = rest;
        (count >= least).then(|| u32::from_str_radix(digits, radix).unwrap_or(u32::MAX))
    }

    /// Reads a start such as `***=` or `(?i)`.
    fn embedded_options(&mut self) -> Result<()> {
        if self.options.is_literal || self.take("***=") {
            self.options.is_literal = true;
            return Ok(());
        }
        self.take("***:");
        let Some(flags) = self
            .rest
            .strip_prefix("(?")
            .filter(|flags| flags.starts_with(char::is_alphabetic))
        else {
            return Ok(());
        };
        let (flags, rest) = flags
            .split_once(')')
            .ok_or_else(|| invalid("invalid embedded option"))?;
        self.rest = rest;
        for flag in flags.chars() {
            if !self.options.set(flag)? {
                return Err(invalid("invalid embedded option"));
            }
        }
        Ok(())
    }

    fn skip_comments(&mut self) {
        loop {
            if self.options.is_expanded {
                self.rest = self.rest.trim_start_matches(is_space);
            }
            let end = if self.take("(?#") {
                ')'
            } else if self.options.is_expanded && self.take("#") {
                '\n'
            } else {
                return;
            };
            self.rest = self.rest.split_once(end).map_or("", |(_, rest)| rest);
        }
    }

    fn alternatives(&mut self) -> Result<Node> {
        let mut branches = vec![self.sequence()?];
        while self.take("|") {
            branches.push(self.sequence()?);
        }
        Ok(if branches.len() == 1 {
            branches.remove(0)
        } else {
            Node::Alternatives(branches)
        })
    }

    fn sequence(&mut self) -> Result<Node> {
        let mut nodes = Vec::new();
        loop {
            self.budget.step()?;
            self.skip_comments();
            if self.rest.is_empty() || self.rest.starts_with(['|', ')']) {
                return Ok(Node::Sequence(nodes));
            }
            if self.quantifier()?.is_some() {
                return Err(invalid("quantifier operand invalid"));
            }
            let atom = self.atom()?;
            if let Node::Class(class) = &atom {
                self.ranges += class.ranges().len();
            }
            if self.ranges > MAX_RANGES {
                return Err(unsupported(
                    "A regular expression with so many large classes of characters",
                ));
            }
            self.skip_comments();
            let quantifier = if matches!(atom, Node::Constraint(_)) {
                None
            } else {
                self.quantifier()?
            };
            match quantifier {
                Some(Quantifier { max: Some(0), .. }) => {}
                Some(quantifier) => nodes.push(Node::Repeat(atom.into(), quantifier)),
                None => nodes.push(atom),
            }
        }
    }

    fn quantifier(&mut self) -> Result<Option<Quantifier>> {
        let mut has_preference = true;
        let (min, max) = match self.rest.as_bytes() {
            [b'*', ..] => (0, None),
            [b'+', ..] => (1, None),
            [b'?', ..] => (0, Some(1)),
            [b'{', b'0'..=b'9', ..] => {
                self.next();
                let min = self.number(10, 1, usize::MAX).unwrap_or(0);
                has_preference = self.take(",");
                let max = if has_preference {
                    self.number(10, 1, usize::MAX)
                } else {
                    Some(min)
                };
                if !self.rest.starts_with('}') || !(min..=MAX_COUNT).contains(&max.unwrap_or(min)) {
                    return Err(invalid("invalid repetition count(s)"));
                }
                (min, max)
            }
            [b'{', next, ..] if self.options.is_expanded && is_space(char::from(*next)) => {
                return Err(unsupported("A space after { in an expanded regular expression"));
            }
            _ => return Ok(None),
        };
        self.next();
        let preference = if self.take("?") {
            Preference::Shortest
        } else {
            Preference::Longest
        };
        let preference = has_preference.then_some(preference);
        Ok(Some(Quantifier { min, max, preference }))
    }

    fn atom(&mut self) -> Result<Node> {
        let by_line = self.options.anchors_at_newline;
        let item = match self.next().unwrap_or_default() {
            '(' => return self.group(),
            '^' => Item::Constraint(if by_line {
                Constraint::LineStart
            } else {
                Constraint::TextStart
            }),
            '$' => Item::Constraint(if by_line {
                Constraint::LineEnd
            } else {
                Constraint::TextEnd
            }),
            '[' if self.take("[:<:]]") => Item::Constraint(Constraint::WordStart),
            '[' if self.take("[:>:]]") => Item::Constraint(Constraint::WordEnd),
            '[' => Item::Class(self.bracket()?),
            '.' => Item::Class(self.all_but(ClassUnicode::empty())),
            '\\' => self.escape()?,
            c => Item::Character(c),
        };
        Ok(match item {
            Item::Character(c) => Node::Class(self.characters(c, c)),
            Item::Class(class) => Node::Class(class),
            Item::Constraint(constraint) => Node::Constraint(constraint),
        })
    }

    fn group(&mut self) -> Result<Node> {
        if let Some(kind) = ["?=", "?!", "?<=", "?<!"].into_iter().find(|kind| self.take(kind)) {
            let was_in_constraint = std::mem::replace(&mut self.is_in_constraint, true);
            let inner = self.group_body()?.into();
            self.is_in_constraint = was_in_constraint;
            return Ok(Node::Constraint(Constraint::Around {
                inner,
                is_behind: kind.contains('<'),
                is_negated: kind.contains('!'),
            }));
        }
        if self.take("?:") || self.is_in_constraint {
            return self.group_body();
        }
        self.captures += 1;
        Ok(Node::Capture(self.captures, self.group_body()?.into()))
    }

    fn group_body(&mut self) -> Result<Node> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(unsupported(format_args!(
                "A regular expression with groups over {MAX_DEPTH} deep"
            )));
        }
        let inner = self.alternatives()?;
        self.depth -= 1;
        if !self.take(")") {
            return Err(invalid("parentheses () not balanced"));
        }
        Ok(inner)
    }

    fn characters(&self, first: char, last: char) -> ClassUnicode {
        if self.options.ignores_case {
            return classes::in_any_case(first, last, self.options.case);
        }
        classes::between(first, last)
    }

    fn all_but(&self, mut class: ClassUnicode) -> ClassUnicode {
        if self.options.stops_at_newline {
            class.union(&classes::between('\n', '\n'));
        }
        class.negate();
        class
    }

    fn named_class(&self, name: &str) -> Result<ClassUnicode> {
        self.budget.afford(100_000)?;
        let is_any_letter = self.options.ignores_case && matches!(name, "upper" | "lower");
        let name = if is_any_letter { "alpha" } else { name };
        classes::named(name, self.options.case).ok_or_else(|| invalid("invalid character class"))
    }

    /// Reads what follows a `[`.
    fn bracket(&mut self) -> Result<ClassUnicode> {
        let is_negated = self.take("^");
        let mut class = ClassUnicode::empty();
        let mut is_first = true;
        while is_first || !self.take("]") {
            if !is_first && self.is_at_range() {
                return Err(invalid("invalid character range"));
            }
            is_first = false;
            class.union(&match self.member()? {
                Item::Character(first) if self.is_at_range() => {
                    self.next();
                    let last = match self.member()? {
                        Item::Character(last) if first <= last => last,
                        _ => return Err(invalid("invalid character range")),
                    };
                    self.budget.weigh(16 * (last as usize - first as usize).min(1 << 16))?;
                    self.characters(first, last)
                }
                Item::Character(c) => self.characters(c, c),
                Item::Class(members) => members,
                Item::Constraint(_) => return Err(invalid("invalid escape \\ sequence")),
            });
            self.budget.weigh(256 + class.ranges().len() * 8)?;
        }
        Ok(if is_negated { self.all_but(class) } else { class })
    }

    fn is_at_range(&self) -> bool {
        self.rest.starts_with('-') && !self.rest.starts_with("-]")
    }

    fn member(&mut self) -> Result<Item> {
        let unbalanced = || invalid("brackets [] not balanced");
        match self.next().ok_or_else(unbalanced)? {
            '[' if self.take(":") => {
                let (name, rest) = self.rest.split_once(":]").ok_or_else(unbalanced)?;
                self.rest = rest;
                self.named_class(name).map(Item::Class)
            }
            '[' if self.rest.starts_with(['.', '=']) => Err(unsupported("A collating element in a regular expression")),
            '\\' => self.escape(),
            c => Ok(Item::Character(c)),
        }
    }

    /// Reads what follows a backslash.
    fn escape(&mut self) -> Result<Item> {
        let invalid = || invalid("invalid escape \\ sequence");
        let letter = self.next().ok_or_else(invalid)?;
        let code = match letter {
            'd' | 's' | 'w' | 'D' | 'S' | 'W' => return self.class_escape(letter),
            'A' => return Ok(Item::Constraint(Constraint::TextStart)),
            'Z' => return Ok(Item::Constraint(Constraint::TextEnd)),
            'm' => return Ok(Item::Constraint(Constraint::WordStart)),
            'M' => return Ok(Item::Constraint(Constraint::WordEnd)),
            'y' => return Ok(Item::Constraint(Constraint::WordBoundary)),
            'Y' => return Ok(Item::Constraint(Constraint::NoWordBoundary)),
            '1'..='9' => return Err(unsupported("A back reference in a regular expression")),
            'a' => Some(0x07),
            'b' => Some(0x08),
            't' => Some(0x09),
            'n' => Some(0x0a),
            'v' => Some(0x0b),
            'f' => Some(0x0c),
            'r' => Some(0x0d),
            'e' => Some(0x1b),
            'B' => Some('\\'.into()),
            'c' => self.next().map(|c| u32::from(c) & 0x1f),
            'u' => self.number(16, 4, 4),
            'U' => self.number(16, 8, 8),
            'x' => self.number(16, 1, 255),
            '0' => self.number(8, 1, 2).or(Some(0)),
            _ if letter.is_ascii_alphanumeric() => None,
            _ => Some(letter.into()),
        };
        match char::from_u32(code.ok_or_else(invalid)?) {
            Some(c) => Ok(Item::Character(c)),
            None => Err(unsupported("A character outside Unicode in a regular expression")),
        }
    }

    fn class_escape(&self, letter: char) -> Result<Item> {
        let mut class = self.named_class(match letter {
            'd' | 'D' => "digit",
            's' | 'S' => "space",
            _ => "word",
        })?;
        if letter.is_ascii_uppercase() {
            class.negate();
        }
        Ok(Item::Class(class))
    }
}
