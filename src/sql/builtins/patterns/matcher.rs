//! Where a match ends, and what its groups capture, by PostgreSQL's rules.
//!
//! Most libraries take the first alternative that fits, so `a|ab` finds `a` in `ab`. PostgreSQL takes the longest
//! match, or the shortest if the pattern's first quantifier is lazy. It then shares that text out among the pattern's
//! parts from left to right, each by its own preference. So this works with all the places where a part can end.

use std::collections::BTreeSet;
use std::ops::Range;

use super::classes;
use super::tree::{Constraint, Node, Preference, Quantifier};
use crate::budget::Budget;
use crate::catalog::postgres::LetterCase;
use crate::error::Result;

/// Byte offsets in the text, in order.
type Places = Vec<usize>;

/// The text that each group took. The first is the whole match.
pub type Captures = Vec<Option<Range<usize>>>;

#[derive(Clone, Copy)]
pub struct Matcher<'a> {
    pub text: &'a str,
    /// No match goes past this offset, though a constraint may look there.
    pub limit: usize,
    pub case: LetterCase,
    pub budget: &'a Budget,
}

impl Matcher<'_> {
    /// Where the match that starts at `start` ends, if there is one.
    pub fn end(self, node: &Node, start: usize) -> Result<Option<usize>> {
        let ends = self.ends(node, vec![start])?;
        Ok(preferred(ends, node.preference()).first().copied())
    }

    /// All the places where the node can end, if it starts at any of these.
    fn ends(self, node: &Node, mut starts: Places) -> Result<Places> {
        self.budget.weigh(256 + 16 * starts.len())?;
        match node {
            Node::Class(class) => starts.retain_mut(|at| {
                let next = self.text[*at..self.limit].chars().next();
                *at += next.map_or(0, char::len_utf8);
                next.is_some_and(|next| classes::contains(class, next))
            }),
            Node::Constraint(constraint) => {
                for at in std::mem::take(&mut starts) {
                    if self.holds(constraint, at)? {
                        starts.push(at);
                    }
                }
            }
            Node::Sequence(nodes) => return self.sequence_ends(nodes, starts),
            Node::Alternatives(branches) => {
                let mut ends = BTreeSet::new();
                for branch in branches {
                    ends.extend(self.ends(branch, starts.clone())?);
                }
                return Ok(ends.into_iter().collect());
            }
            Node::Capture(_, inner) => return self.ends(inner, starts),
            Node::Repeat(inner, quantifier) => return self.repeat_ends(inner, quantifier.min, quantifier.max, starts),
        }
        Ok(starts)
    }

    fn sequence_ends(self, nodes: &[Node], mut places: Places) -> Result<Places> {
        for node in nodes {
            if places.is_empty() {
                break;
            }
            places = self.ends(node, places)?;
        }
        Ok(places)
    }

    fn repeat_ends(self, inner: &Node, min: u32, max: Option<u32>, mut latest: Places) -> Result<Places> {
        for _ in 0..min {
            latest = self.ends(inner, latest)?;
        }
        let mut ends: BTreeSet<_> = latest.iter().copied().collect();
        for _ in min..max.unwrap_or(u32::MAX) {
            if latest.is_empty() {
                break;
            }
            latest = self.ends(inner, latest)?;
            latest.retain(|at| ends.insert(*at));
        }
        Ok(ends.into_iter().collect())
    }

    fn holds(self, constraint: &Constraint, at: usize) -> Result<bool> {
        let before = self.text[..at].chars().next_back();
        let after = self.text[at..].chars().next();
        let is_word = |c: Option<char>| c.is_some_and(|c| c == '_' || classes::is_alphanumeric(c, self.case));
        Ok(match constraint {
            Constraint::TextStart => before.is_none(),
            Constraint::TextEnd => after.is_none(),
            Constraint::LineStart => before.is_none_or(|c| c == '\n'),
            Constraint::LineEnd => after.is_none_or(|c| c == '\n'),
            Constraint::WordStart => !is_word(before) && is_word(after),
            Constraint::WordEnd => is_word(before) && !is_word(after),
            Constraint::WordBoundary => is_word(before) != is_word(after),
            Constraint::NoWordBoundary => is_word(before) == is_word(after),
            Constraint::Around {
                inner,
                is_behind,
                is_negated,
            } => {
                let is_found = if *is_behind {
                    let starts = (0..=at).filter(|start| self.text.is_char_boundary(*start));
                    self.up_to(at).ends(inner, starts.collect())?.contains(&at)
                } else {
                    !self.up_to(self.text.len()).ends(inner, vec![at])?.is_empty()
                };
                is_found != *is_negated
            }
        })
    }

    pub fn up_to(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Whether the limit is among these places.
    fn reaches_limit(self, places: Places) -> bool {
        places.last() == Some(&self.limit)
    }

    /// Notes what the groups take, for a node that is known to match from `start` to the limit.
    pub fn capture(self, node: &Node, start: usize, captures: &mut Captures) -> Result<()> {
        if !node.has_captures() {
            return Ok(());
        }
        match node {
            Node::Class(_) | Node::Constraint(_) => Ok(()),
            Node::Capture(number, inner) => {
                captures[*number] = Some(start..self.limit);
                self.capture(inner, start, captures)
            }
            Node::Alternatives(branches) => {
                for branch in branches {
                    if self.reaches_limit(self.ends(branch, vec![start])?) {
                        return self.capture(branch, start, captures);
                    }
                }
                Ok(())
            }
            Node::Sequence(nodes) => self.capture_sequence(nodes, start, captures),
            Node::Repeat(inner, quantifier) => match self.last_repetition(inner, *quantifier, start)? {
                Some(last) => self.capture(inner, last, captures),
                None => Ok(()),
            },
        }
    }

    fn capture_sequence(self, mut nodes: &[Node], mut start: usize, captures: &mut Captures) -> Result<()> {
        while nodes.iter().any(Node::has_captures) {
            let (part, rest) = nodes.split_at(plain_length(nodes).max(1));
            let preference = part.iter().find_map(Node::preference);
            let ends = preferred(self.sequence_ends(part, vec![start])?, preference);
            let Some(end) = self.first_that_leads_on(ends, |end| self.sequence_ends(rest, vec![end]))? else {
                break;
            };
            self.up_to(end).capture(&part[0], start, captures)?;
            (nodes, start) = (rest, end);
        }
        Ok(())
    }

    /// The first of these places from which the rest of the pattern reaches the limit.
    fn first_that_leads_on(self, places: Places, rest: impl Fn(usize) -> Result<Places>) -> Result<Option<usize>> {
        for place in places {
            if self.reaches_limit(rest(place)?) {
                return Ok(Some(place));
            }
        }
        Ok(None)
    }

    /// Where the last repetition starts, which is the only one that captures.
    fn last_repetition(self, inner: &Node, quantifier: Quantifier, mut start: usize) -> Result<Option<usize>> {
        let one_less = |max: Option<u32>| max.map(|max| max.saturating_sub(1));
        if quantifier.min > 0 {
            let ends = self.repeat_ends(inner, quantifier.min - 1, one_less(quantifier.max), vec![start])?;
            let ends = preferred(ends, quantifier.preference.or(inner.preference()));
            return self.first_that_leads_on(ends, |end| self.ends(inner, vec![end]));
        }
        if start == self.limit {
            let is_lazy = inner.preference() == Some(Preference::Shortest);
            return Ok((!is_lazy && self.reaches_limit(self.ends(inner, vec![start])?)).then_some(start));
        }
        // Each repetition in turn takes what it prefers, and at least one character.
        let mut left = quantifier.max;
        loop {
            left = one_less(left);
            let mut ends = preferred(self.ends(inner, vec![start])?, inner.preference());
            ends.retain(|end| *end > start);
            match self.first_that_leads_on(ends, |end| self.repeat_ends(inner, 0, left, vec![end]))? {
                Some(end) if end < self.limit => start = end,
                found => return Ok(found.map(|_| start)),
            }
        }
    }
}

/// With the most preferred one first.
fn preferred(mut places: Places, preference: Option<Preference>) -> Places {
    if preference != Some(Preference::Shortest) {
        places.reverse();
    }
    places
}

/// How many nodes at the start count as one part: they capture nothing, and do not mix greedy with lazy.
fn plain_length(nodes: &[Node]) -> usize {
    let mut is_greedy = false;
    let mut is_lazy = false;
    let plain = nodes.iter().take_while(|node| {
        is_greedy |= node.has_preference(Preference::Longest);
        is_lazy |= node.has_preference(Preference::Shortest);
        !(node.has_captures() || (is_greedy && is_lazy))
    });
    plain.count()
}
