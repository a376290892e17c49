//! The operators that search, `@@` and `<|k, …|>`, and the calls that ask how a row fared in one.

use std::fmt::{Display, Formatter, Result};
use std::sync::{Arc, OnceLock};

use super::print::{Operand, list};
use super::{DefineAnalyzer, Expr, Metric, Precedence, Select};
use crate::query::functions::Function;
use crate::value::Text;

#[derive(Debug, PartialEq)]
pub enum Search {
    Matches(Matches),
    Nearest(Nearest),
    Outcome(Outcome),
}

/// `field @1@ text`
#[derive(Clone, Debug, PartialEq)]
pub struct Matches {
    pub field: Expr,
    pub text: Expr,
    /// The number by which `search::score` names it.
    pub reference: u8,
    pub mode: MatchMode,
    /// The terms of `text`, once folding has worked them out.
    pub terms: Option<Arc<Terms>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MatchMode {
    All,
    Any,
    /// The text is one term, which has been analyzed already. No query can ask for this.
    Term,
}

/// What a text is searched for.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Terms {
    pub analyzer: Arc<DefineAnalyzer>,
    pub terms: Vec<Text>,
}

/// `field <|count, metric|> vector`
#[derive(Clone, Debug, PartialEq)]
pub struct Nearest {
    pub field: Expr,
    pub vector: Expr,
    pub count: u32,
    pub by: NearestBy,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NearestBy {
    Metric(Metric),
    /// The metric of the field's HNSW index. The number is the effort, which an exact search does not need.
    Index(u32),
}

/// A call such as `search::score(1)`.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub function: &'static Function,
    pub args: Vec<Expr>,
    /// The operator that it asks about. The parser sets it on coming to the WHERE, which may stand after the call.
    pub of: OnceLock<Arc<Search>>,
}

impl Outcome {
    pub fn is_distance(&self) -> bool {
        self.function.name == "vector::distance::knn"
    }

    pub fn why_unbound(&self) -> String {
        let wanted = if self.is_distance() {
            "a nearest-neighbour operator, such as <|10, COSINE|>,"
        } else {
            "a search with its number, such as @1@ for 1,"
        };
        format!("{}() needs {wanted} in the WHERE of its SELECT", self.function.name)
    }
}

impl Search {
    pub fn for_each_child<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        match self {
            Self::Matches(Matches {
                field, text: operand, ..
            })
            | Self::Nearest(Nearest {
                field, vector: operand, ..
            }) => {
                visit(field);
                visit(operand);
            }
            Self::Outcome(outcome) => {
                outcome.args.iter().for_each(&mut *visit);
                if let Some(operator) = outcome.of.get() {
                    operator.for_each_child(visit);
                }
            }
        }
    }

    pub fn precedence(&self) -> Precedence {
        match self {
            Self::Outcome(_) => Precedence::Atom,
            _ => Precedence::Relation,
        }
    }
}

impl From<Search> for Expr {
    fn from(search: Search) -> Self {
        Self::Search(search.into())
    }
}

impl Expr {
    pub fn as_nearest(&self) -> Option<&Nearest> {
        match self {
            Self::Search(search) if let Search::Nearest(nearest) = &**search => Some(nearest),
            _ => None,
        }
    }
}

impl Select {
    /// The nearest-neighbour operator, if WHERE has one. It orders the rows and limits them.
    pub fn nearest(&self) -> Option<&Nearest> {
        fn find(condition: &Expr) -> Option<&Nearest> {
            match condition {
                Expr::And(terms) => terms.iter().find_map(find),
                _ => condition.as_nearest(),
            }
        }
        find(self.filter.as_ref()?)
    }
}

impl Display for Search {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let operand = |expr| Operand(expr, Precedence::Prefix);
        match self {
            Self::Matches(matches) => {
                let options = match (matches.reference, matches.mode) {
                    (0, MatchMode::All) => String::new(),
                    (reference, MatchMode::All) => reference.to_string(),
                    (reference, MatchMode::Any) => format!("{reference},OR"),
                    (_, MatchMode::Term) => "TERM".into(),
                };
                write!(f, "{} @{options}@ {}", operand(&matches.field), operand(&matches.text))
            }
            Self::Nearest(nearest) => {
                let by: &dyn Display = match &nearest.by {
                    NearestBy::Metric(metric) => metric,
                    NearestBy::Index(effort) => effort,
                };
                let (field, vector) = (operand(&nearest.field), operand(&nearest.vector));
                write!(f, "{field} <|{},{by}|> {vector}", nearest.count)
            }
            Self::Outcome(outcome) => write!(f, "{}({})", outcome.function.name, list(&outcome.args)),
        }
    }
}
