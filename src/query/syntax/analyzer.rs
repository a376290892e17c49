//! `DEFINE ANALYZER`, and the indexes that serve a search.

use std::fmt::{Display, Formatter, Result};

use super::print::spelling;
use super::print_statement::flag;
use crate::value::text::{Joined, Name};
use crate::value::{Text, Value};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DefineAnalyzer {
    pub name: Text,
    pub tokenizers: Vec<Tokenizer>,
    pub filters: Vec<Filter>,
    pub comment: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tokenizer {
    Blank,
    Camel,
    Class,
    Punct,
}

impl Tokenizer {
    pub const NAMES: [(&str, Self); 4] = [
        ("BLANK", Self::Blank),
        ("CAMEL", Self::Camel),
        ("CLASS", Self::Class),
        ("PUNCT", Self::Punct),
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Filter {
    Ascii,
    Lowercase,
    Uppercase,
    /// With the least and the greatest length.
    Ngram(u16, u16),
    EdgeNgram(u16, u16),
    /// With the language's name.
    Snowball(&'static str),
}

/// What an index is for, if not for comparisons.
#[derive(Clone, Debug, PartialEq)]
pub enum SearchIndex {
    FullText(FullText),
    Hnsw(Hnsw),
}

#[derive(Clone, Debug, PartialEq)]
pub struct FullText {
    pub analyzer: Text,
    /// BM25's two parameters.
    pub k1: f32,
    pub b: f32,
    pub highlights: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hnsw {
    pub dimension: u16,
    pub metric: Metric,
    /// The other clauses, as text. They tune a graph, which an exact search does not have.
    pub tuning: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Metric {
    Chebyshev,
    Cosine,
    Euclidean,
    Hamming,
    Jaccard,
    Manhattan,
    /// With its order.
    Minkowski(Value),
    Pearson,
}

impl Metric {
    pub const SIMPLE: [(&str, Self); 7] = [
        ("CHEBYSHEV", Self::Chebyshev),
        ("COSINE", Self::Cosine),
        ("EUCLIDEAN", Self::Euclidean),
        ("HAMMING", Self::Hamming),
        ("JACCARD", Self::Jaccard),
        ("MANHATTAN", Self::Manhattan),
        ("PEARSON", Self::Pearson),
    ];
}

impl DefineAnalyzer {
    /// What stands between its name and its comment.
    pub(super) fn write_clauses(&self, f: &mut Formatter) -> Result {
        if !self.tokenizers.is_empty() {
            write!(f, " TOKENIZERS {}", Joined(&self.tokenizers, ","))?;
        }
        if !self.filters.is_empty() {
            write!(f, " FILTERS {}", Joined(&self.filters, ", "))?;
        }
        Ok(())
    }
}

impl Display for Tokenizer {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(spelling(&Self::NAMES, self))
    }
}

impl Display for Filter {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Ascii => f.write_str("ASCII"),
            Self::Lowercase => f.write_str("LOWERCASE"),
            Self::Uppercase => f.write_str("UPPERCASE"),
            Self::Ngram(least, most) => write!(f, "NGRAM({least},{most})"),
            Self::EdgeNgram(least, most) => write!(f, "EDGENGRAM({least},{most})"),
            Self::Snowball(language) => write!(f, "SNOWBALL({language})"),
        }
    }
}

impl Display for SearchIndex {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::FullText(text) => {
                write!(
                    f,
                    "FULLTEXT ANALYZER {} BM25({},{})",
                    Name(&text.analyzer),
                    text.k1,
                    text.b
                )?;
                flag(f, "HIGHLIGHTS", text.highlights)
            }
            Self::Hnsw(hnsw) => write!(
                f,
                "HNSW DIMENSION {} DIST {} {}",
                hnsw.dimension, hnsw.metric, hnsw.tuning
            ),
        }
    }
}

impl Display for Metric {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Minkowski(order) => write!(f, "MINKOWSKI {order}"),
            _ => f.write_str(spelling(&Self::SIMPLE, self)),
        }
    }
}
