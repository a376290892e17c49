//! A regular expression once it is parsed.

use regex_syntax::hir::{Class, ClassUnicode, Hir, Look, Repetition};

#[derive(Debug)]
pub enum Node {
    /// Any one of these characters.
    Class(ClassUnicode),
    Constraint(Constraint),
    Sequence(Vec<Node>),
    Alternatives(Vec<Node>),
    /// A group that captures, with its number.
    Capture(usize, Box<Node>),
    Repeat(Box<Node>, Quantifier),
}

/// It matches no characters, and only in some places.
#[derive(Debug)]
pub enum Constraint {
    TextStart,
    TextEnd,
    LineStart,
    LineEnd,
    WordStart,
    WordEnd,
    WordBoundary,
    NoWordBoundary,
    Around {
        inner: Box<Node>,
        is_behind: bool,
        is_negated: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Quantifier {
    pub min: u32,
    pub max: Option<u32>,
    /// `{3}` has none of its own.
    pub preference: Option<Preference>,
}

/// Which match is taken where several start at one place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Preference {
    Longest,
    Shortest,
}

impl Node {
    fn children(&self) -> &[Self] {
        match self {
            Self::Class(_) | Self::Constraint(_) => &[],
            Self::Sequence(nodes) | Self::Alternatives(nodes) => nodes,
            Self::Capture(_, inner) | Self::Repeat(inner, _) => std::slice::from_ref(inner),
        }
    }

    /// Whether it, or any part of it, passes the test.
    fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.children().iter().any(|child| child.any(test))
    }

    fn own_preference(&self) -> Option<Preference> {
        match self {
            Self::Alternatives(_) => Some(Preference::Longest),
            Self::Repeat(_, quantifier) => quantifier.preference,
            _ => None,
        }
    }

    /// That of the first part which has one.
    pub fn preference(&self) -> Option<Preference> {
        self.own_preference()
            .or_else(|| self.children().iter().find_map(Self::preference))
    }

    pub fn has_preference(&self, preference: Preference) -> bool {
        self.any(&|node| node.own_preference() == Some(preference))
    }

    pub fn has_captures(&self) -> bool {
        self.any(&|node| matches!(node, Self::Capture(..)))
    }

    /// Whether [`Self::to_library`] matches the same texts, and no more.
    pub fn is_known_to_library(&self) -> bool {
        !self.any(&|node| matches!(node, Self::Constraint(constraint) if constraint.to_library().is_none()))
    }

    /// For the `regex` crate. The constraints that it lacks are left out.
    pub fn to_library(&self) -> Hir {
        match self {
            Self::Class(class) => Hir::class(Class::Unicode(class.clone())),
            Self::Constraint(constraint) => constraint.to_library().map_or_else(Hir::empty, Hir::look),
            Self::Sequence(nodes) => Hir::concat(nodes.iter().map(Self::to_library).collect()),
            Self::Alternatives(nodes) => Hir::alternation(nodes.iter().map(Self::to_library).collect()),
            Self::Capture(_, inner) => inner.to_library(),
            Self::Repeat(inner, quantifier) => Hir::repetition(Repetition {
                min: quantifier.min,
                max: quantifier.max,
                greedy: quantifier.preference != Some(Preference::Shortest),
                // Without a group, the text of `(a+)?` would be `a+?`.
                sub: Hir::capture(regex_syntax::hir::Capture {
                    index: 1,
                    name: None,
                    sub: inner.to_library().into(),
                })
                .into(),
            }),
        }
    }

    /// At how many places one character of text may have to be tried.
    pub fn width(&self) -> usize {
        let inner = self.children().iter().map(Self::width).fold(1, usize::saturating_add);
        match self {
            Self::Repeat(_, Quantifier { min, max, .. }) => inner.saturating_mul(max.unwrap_or(*min).max(1) as usize),
            _ => inner,
        }
    }
}

impl Constraint {
    fn to_library(&self) -> Option<Look> {
        match self {
            Self::TextStart => Some(Look::Start),
            Self::TextEnd => Some(Look::End),
            Self::LineStart => Some(Look::StartLF),
            Self::LineEnd => Some(Look::EndLF),
            _ => None,
        }
    }
}
