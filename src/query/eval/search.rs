//! Runs the operators that search, and works out a row's score, highlights and distance.
//!
//! All of them go by the row as its reader sees it, so a hidden field matches nothing and shows nothing.

use std::sync::Arc;

use super::Scope;
use super::highlight::Highlights;
use crate::error::{Error, Result, bail};
use crate::query::analyzer::NANOS_PER_BYTE;
use crate::query::syntax::Operator;
use crate::query::syntax::{
    DefineAnalyzer, Expr, FullText, MatchMode, Matches, Metric, Nearest, NearestBy, Outcome, Part, Search, Terms,
};
use crate::query::{ColumnTypes, IndexedForSearch, functions, operators};
use crate::value::{Text, Value};

/// What BM25 needs to know of the rows that the reader may see.
#[derive(Debug)]
pub struct TextStatistics {
    pub rows: usize,
    /// How many terms they have in all.
    pub length: usize,
    /// For each term of the search, how many of the rows have it.
    pub rows_with_term: Vec<usize>,
}

/// The names of a path that an index for search can be on. `tags.*` is the same as `tags`.
pub fn searched_path(path: &[Part]) -> Option<Vec<Text>> {
    let without_stars: Vec<Part> = path.iter().filter(|part| **part != Part::All).cloned().collect();
    crate::query::syntax::field_names(&without_stars)
}

impl Search {
    /// The error for a nearest-neighbour operator that planning has not taken out of its condition.
    pub fn misplaced_nearest() -> Error {
        Error::invalid(
            "The nearest-neighbour operator can stand only once in the WHERE of a SELECT, and not under OR or NOT",
        )
    }
}

fn path_of(field: &Expr) -> Option<Vec<Text>> {
    match field {
        Expr::Path(path) => searched_path(path),
        _ => None,
    }
}

fn indexes_of(field: &Expr, table: Option<&dyn ColumnTypes>) -> IndexedForSearch {
    match (table, path_of(field)) {
        (Some(table), Some(path)) => table.indexed_for_search(&path),
        _ => IndexedForSearch::default(),
    }
}

fn full_text_index(field: &Expr, table: Option<&dyn ColumnTypes>) -> Result<(FullText, Arc<DefineAnalyzer>)> {
    match indexes_of(field, table).full_text {
        Some((index, Some(analyzer))) => Ok((index, analyzer)),
        Some((index, None)) => Err(Error::not_found("Analyzer", &index.analyzer)),
        None => bail!("`{field}` cannot be searched with @@, since it has no FULLTEXT index. Define one on its table"),
    }
}

impl Scope<'_> {
    pub(super) fn search(&self, search: &Search) -> Result<Value> {
        match search {
            Search::Matches(matches) => self.matches(matches).map(Value::from),
            Search::Nearest(_) => Err(Search::misplaced_nearest()),
            Search::Outcome(outcome) => match outcome.of.get().map(Arc::as_ref) {
                Some(Search::Matches(matches)) => self.text_outcome(outcome, matches),
                Some(Search::Nearest(nearest)) => self.distance(nearest),
                _ => Err(Error::invalid(outcome.why_unbound())),
            },
        }
    }

    fn table_of_row(&self) -> Option<Arc<dyn ColumnTypes>> {
        match self.row.field("id") {
            Value::Record(id, _) => self.source.columns(id.table()),
            _ => None,
        }
    }

    /// The search as an index can serve it. `text` is its right side, folded.
    pub(crate) fn folded_matches(&self, matches: &Matches, text: Expr, table: &dyn ColumnTypes) -> Result<Matches> {
        let (_, analyzer) = full_text_index(&matches.field, Some(table))?;
        let terms = match text.constant() {
            Some(text) => Some(self.terms_of(text, matches.mode, analyzer)?),
            None => None,
        };
        Ok(Matches {
            field: path_of(&matches.field).map_or_else(|| matches.field.clone(), |path| Expr::path(&path)),
            text,
            terms,
            ..*matches
        })
    }

    fn terms_of(&self, text: &Value, mode: MatchMode, analyzer: Arc<DefineAnalyzer>) -> Result<Arc<Terms>> {
        let terms = match text.as_text() {
            Some(term) if mode == MatchMode::Term => vec![term.into()],
            Some(text) => {
                self.budget().afford(text.len() * NANOS_PER_BYTE)?;
                analyzer.query_terms(text)?
            }
            None if text.is_nullish() => Vec::new(),
            None => bail!("@@ searches for a string, not for {}", text.brief()),
        };
        Ok(Terms { analyzer, terms }.into())
    }

    /// The value of the searched field, with the time to analyze it paid for.
    fn searched_value(&self, field: &Expr) -> Result<Value> {
        let value = self.eval(&Expr::path(&path_of(field).unwrap_or_default()))?;
        self.budget().afford(value.weight() * NANOS_PER_BYTE)?;
        Ok(value)
    }

    fn matches(&self, matches: &Matches) -> Result<bool> {
        let wanted = match &matches.terms {
            Some(terms) => terms.clone(),
            None => {
                let (_, analyzer) = full_text_index(&matches.field, self.table_of_row().as_deref())?;
                self.terms_of(&self.eval(&matches.text)?, matches.mode, analyzer)?
            }
        };
        let present = wanted.analyzer.distinct_terms(&self.searched_value(&matches.field)?)?;
        self.budget().weigh(wanted.terms.len() * Value::SLOT)?;
        Ok(match matches.mode {
            MatchMode::Any => wanted.terms.iter().any(|term| present.contains(term)),
            MatchMode::All | MatchMode::Term => !wanted.terms.is_empty() && wanted.are_all_in(&present),
        })
    }

    fn text_outcome(&self, outcome: &Outcome, matches: &Matches) -> Result<Value> {
        let args = outcome
            .args
            .iter()
            .map(|arg| self.eval(arg))
            .collect::<Result<Vec<_>>>()?;
        outcome.function.check_arity(args.len())?;
        let table = self.table_of_row();
        let (index, analyzer) = full_text_index(&matches.field, table.as_deref())?;
        let wanted = self.terms_of(&self.eval(&matches.text)?, matches.mode, analyzer)?;
        let value = self.searched_value(&matches.field)?;
        let highlights = |partial: Option<&Value>| {
            // An index without HIGHLIGHTS marks nothing.
            let terms = if index.highlights { &wanted.terms[..] } else { &[] };
            Highlights::find(&value, &wanted.analyzer, terms, partial.is_some_and(Value::is_truthy))
        };
        match (outcome.function.name, table, path_of(&matches.field)) {
            ("search::score", Some(table), Some(path)) => {
                let statistics = self.source.text_statistics(table.table_name(), &path, &wanted, self)?;
                Ok(bm25(&index, &wanted.terms, &wanted.analyzer.terms(&value)?, &statistics).into())
            }
            ("search::offsets", ..) => Ok(highlights(args.get(1))?.offsets()),
            _ => highlights(args.get(3))?.marked(&args[0].to_text(), &args[1].to_text(), self.budget().limits),
        }
    }

    /// NONE if the row has no vector of the same length.
    fn distance(&self, nearest: &Nearest) -> Result<Value> {
        let is_vector = |value: &Value| matches!(value, Value::Array(items) if items.iter().all(Value::is_number));
        let wanted = self.eval(&nearest.vector)?;
        if !is_vector(&wanted) {
            bail!(
                "The nearest-neighbour operator takes an array of numbers, not {}",
                wanted.brief()
            );
        }
        let length = wanted.elements().len();
        let metric = match &nearest.by {
            NearestBy::Metric(metric) => metric.clone(),
            NearestBy::Index(_) => match indexes_of(&nearest.field, self.table_of_row().as_deref()).hnsw {
                Some(index) if usize::from(index.dimension) == length => index.metric,
                Some(index) => bail!(
                    "The vector has {length} numbers, but its index has DIMENSION {}",
                    index.dimension
                ),
                None => bail!(
                    "`{}` has no HNSW index. Define one, or name a distance, as in <|10, COSINE|>",
                    nearest.field
                ),
            },
        };
        let own = self.eval(&nearest.field)?;
        if !is_vector(&own) || own.elements().len() != length {
            return Ok(Value::None);
        }
        let mut args = vec![own, wanted];
        let name = match metric {
            Metric::Chebyshev => "vector::distance::chebyshev",
            Metric::Euclidean => "vector::distance::euclidean",
            Metric::Hamming => "vector::distance::hamming",
            Metric::Manhattan => "vector::distance::manhattan",
            Metric::Minkowski(order) => {
                args.push(order);
                "vector::distance::minkowski"
            }
            Metric::Cosine => "vector::similarity::cosine",
            Metric::Jaccard => "vector::similarity::jaccard",
            Metric::Pearson => "vector::similarity::pearson",
        };
        let measure = functions::call(functions::find(name).expect("each metric has a function"), args, self)?;
        if name.starts_with("vector::similarity") {
            return operators::apply(Operator::Subtract, &Value::Float(1.0), &measure, self.budget());
        }
        Ok(measure)
    }
}

/// Okapi BM25 as SurrealDB has it: repeats of a term count by their logarithm, and a term that half of the rows have counts for nothing.
fn bm25(index: &FullText, wanted: &[Text], present: &[Text], statistics: &TextStatistics) -> f64 {
    let (k1, b) = (f64::from(index.k1), f64::from(index.b));
    let rows = statistics.rows as f64;
    let relative_length = present.len() as f64 / (statistics.length as f64 / rows);
    let mut repeats = ahash::AHashMap::<&Text, f64>::new();
    for term in present {
        *repeats.entry(term).or_default() += 1.0;
    }
    let mut score = 0.0;
    for (term, with_term) in wanted.iter().zip(&statistics.rows_with_term) {
        let Some(repeats) = repeats.get(term) else { continue };
        let with_term = *with_term as f64;
        let rarity = ((rows - with_term + 0.5) / (with_term + 0.5)).ln().max(0.0);
        let frequency = 1.0 + repeats.ln();
        score += rarity * (k1 + 1.0) * frequency / (frequency + k1 * (1.0 - b + b * relative_length));
    }
    (score as f32).into()
}
