//! Analyzers, the clauses of indexes for search, and the operators and calls that search.

use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use super::Parser;
use crate::error::Result;
use crate::query::analyzer::LANGUAGES;
use crate::query::functions::Function;
use crate::query::syntax::{
    DefineAnalyzer, Definition, Expr, Filter, FullText, Hnsw, MatchMode, Matches, Metric, Nearest, NearestBy, Nesting,
    Outcome, Precedence, Search, SearchIndex, Tokenizer,
};
use crate::value::Value;

/// Each such call is analyzed with the operator that it names, so many calls would multiply a large operand.
const MAX_OUTCOMES: usize = 64;

impl Parser<'_> {
    pub fn analyzer(&mut self) -> Result<Definition> {
        let mut analyzer = DefineAnalyzer {
            name: self.defined_name()?,
            ..Default::default()
        };
        loop {
            self.refuse(&[("FUNCTION", "an analyzer's FUNCTION: index a field whose VALUE calls it")])?;
            if self.eat("TOKENIZERS") {
                analyzer.tokenizers = self.list(Self::tokenizer)?;
            } else if self.eat("FILTERS") {
                analyzer.filters = self.list(Self::filter)?;
            } else if !self.comment(&mut analyzer.comment)? {
                return Ok(Definition::Analyzer(analyzer));
            }
        }
    }

    fn tokenizer(&mut self) -> Result<Tokenizer> {
        self.eat_one_of(&Tokenizer::NAMES)
            .map_or_else(|| self.expected("blank, camel, class or punct"), Ok)
    }

    fn filter(&mut self) -> Result<Filter> {
        self.refuse(&[("MAPPER", "files (the mapper filter)")])?;
        let simple = [
            ("ASCII", Filter::Ascii),
            ("LOWERCASE", Filter::Lowercase),
            ("UPPERCASE", Filter::Uppercase),
        ];
        if let Some(filter) = self.eat_one_of(&simple) {
            return Ok(filter);
        }
        let filter = if self.eat("NGRAM (") {
            let (least, most) = self.two_lengths()?;
            Filter::Ngram(least, most)
        } else if self.eat("EDGENGRAM (") {
            let (least, most) = self.two_lengths()?;
            Filter::EdgeNgram(least, most)
        } else if self.eat("SNOWBALL (") {
            match LANGUAGES.iter().find(|(names, _)| self.eat_any(names)) {
                Some((names, _)) => Filter::Snowball(names[0]),
                None => return self.expected("a language, such as english"),
            }
        } else {
            return self.expected("ascii, lowercase, uppercase, ngram(), edgengram() or snowball()");
        };
        self.expect(")").map(|()| filter)
    }

    fn two_lengths(&mut self) -> Result<(u16, u16)> {
        let least = self.whole_number()?;
        self.expect(",")?;
        Ok((least, self.whole_number()?))
    }

    fn whole_number<T: FromStr>(&mut self) -> Result<T> {
        let word = self.peek_word();
        let number = word
            .parse()
            .or_else(|_| self.expected("a whole number that is in range"))?;
        self.at += word.len();
        Ok(number)
    }

    fn plain_number(&mut self) -> Result<Value> {
        if !self.peek().starts_with(|c: char| c.is_ascii_digit()) {
            return self.expected("a number");
        }
        match self.number()? {
            number if number.as_f64().is_some_and(|float| (float as f32).is_finite()) => Ok(number),
            _ => self.fail("This is not a number, or it is too large"),
        }
    }

    fn float(&mut self) -> Result<f64> {
        Ok(self.plain_number()?.as_f64().unwrap_or_default())
    }

    /// `FULLTEXT …` or `HNSW …`, if one is next.
    pub fn search_index(&mut self) -> Result<Option<SearchIndex>> {
        if self.eat("FULLTEXT") {
            return Ok(Some(SearchIndex::FullText(self.full_text()?)));
        }
        Ok(self.clause("HNSW", Self::hnsw)?.map(SearchIndex::Hnsw))
    }

    fn full_text(&mut self) -> Result<FullText> {
        let mut index = FullText {
            analyzer: "like".into(),
            k1: 1.2,
            b: 0.75,
            highlights: false,
        };
        loop {
            if self.eat("ANALYZER") {
                index.analyzer = self.name()?;
            } else if self.eat("BM25 (") {
                index.k1 = self.float()? as f32;
                self.expect(",")?;
                index.b = self.float()? as f32;
                self.expect(")")?;
            } else if self.eat("HIGHLIGHTS") {
                index.highlights = true;
            } else if !self.eat("BM25") {
                return Ok(index);
            }
        }
    }

    fn hnsw(&mut self) -> Result<Hnsw> {
        const TYPES: [&str; 8] = ["F64", "F32", "F16", "I64", "I32", "I16", "I8", "U8"];
        const FLAGS: [&str; 3] = ["EXTEND_CANDIDATES", "KEEP_PRUNED_CONNECTIONS", "HASHED_VECTOR"];
        self.expect("DIMENSION")?;
        let dimension = self.whole_number()?;
        let mut metric = Metric::Euclidean;
        let mut element = "F32";
        let mut efc = 150u16;
        let mut m = 12u8;
        let mut m0 = None;
        let mut lm = None;
        let mut flags = Vec::new();
        loop {
            if self.eat_any(&["DIST", "DISTANCE"]) {
                metric = self.metric()?;
            } else if self.eat("TYPE") {
                let named = TYPES.into_iter().find(|name| self.eat(name));
                element = named.map_or_else(|| self.expected("a vector's type, such as F32"), Ok)?;
            } else if self.eat("EFC") {
                efc = self.whole_number()?;
            } else if self.eat("M") {
                m = self.whole_number()?;
            } else if self.eat("M0") {
                m0 = Some(self.whole_number()?);
            } else if self.eat("LM") {
                lm = Some(self.float()?);
            } else if let Some(flag) = FLAGS.into_iter().find(|flag| self.eat(flag)) {
                flags.push(flag);
            } else {
                break;
            }
        }
        let m0 = m0.unwrap_or(2 * u16::from(m));
        let lm = lm.unwrap_or(1.0 / f64::from(m.max(2)).ln());
        let mut tuning = format!("TYPE {element} EFC {efc} M {m} M0 {m0} LM {lm}f");
        for flag in FLAGS.iter().filter(|flag| flags.contains(flag)) {
            tuning.extend([" ", flag]);
        }
        Ok(Hnsw {
            dimension,
            metric,
            tuning,
        })
    }

    fn metric(&mut self) -> Result<Metric> {
        if self.eat("MINKOWSKI") {
            return self.plain_number().map(Metric::Minkowski);
        }
        self.eat_one_of(&Metric::SIMPLE)
            .map_or_else(|| self.expected("a distance, such as EUCLIDEAN or COSINE"), Ok)
    }

    pub fn sees_search_operator(&mut self) -> bool {
        self.sees("@") || self.sees("<|")
    }

    /// The operator that follows `field`, with its right side.
    pub fn search_operator(&mut self, field: Expr) -> Result<Expr> {
        self.deepen()?;
        let search = if self.eat("@") {
            let (reference, mode) = self.match_options()?;
            Search::Matches(Matches {
                field,
                text: self.search_operand()?,
                reference,
                mode,
                terms: None,
            })
        } else {
            let (count, by) = self.nearest_options()?;
            let vector = self.search_operand()?;
            Search::Nearest(Nearest {
                field,
                vector,
                count,
                by,
            })
        };
        let mut has_outcome = false;
        search.for_each_child(&mut |operand| has_outcome |= operand.contains(is_outcome));
        if has_outcome {
            return self.fail("A search cannot take a score or a distance of a search. Put that in a variable first");
        }
        Ok(search.into())
    }

    fn search_operand(&mut self) -> Result<Expr> {
        self.tighter_than(Precedence::Relation)
    }

    /// After the first `@` of `@1,OR@`.
    fn match_options(&mut self) -> Result<(u8, MatchMode)> {
        let mut reference = 0;
        if self.peek().starts_with(|c: char| c.is_ascii_digit()) {
            reference = self.whole_number()?;
            self.eat(",");
        }
        let mode = self.eat_one_of(&[("AND", MatchMode::All), ("OR", MatchMode::Any)]);
        self.expect("@")?;
        Ok((reference, mode.unwrap_or(MatchMode::All)))
    }

    fn nearest_options(&mut self) -> Result<(u32, NearestBy)> {
        self.expect("<|")?;
        let count = self.whole_number()?;
        if !self.eat(",") {
            return self.expected("a distance or an effort, as in <|10, COSINE|> or <|10, 40|>");
        }
        let by = if self.peek().starts_with(|c: char| c.is_ascii_digit()) {
            NearestBy::Index(self.whole_number()?)
        } else {
            NearestBy::Metric(self.metric()?)
        };
        self.expect("|>").map(|()| (count, by))
    }

    /// A call that asks about an operator of its SELECT, which [`Self::bind_outcomes`] will find.
    pub fn outcome(&mut self, function: &'static Function, args: Vec<Expr>) -> Result<Expr> {
        if self.outcomes.len() >= MAX_OUTCOMES {
            return self.fail(format_args!(
                "A query can ask for at most {MAX_OUTCOMES} scores, highlights and distances"
            ));
        }
        let of = OnceLock::new();
        let outcome = Arc::new(Search::Outcome(Outcome { function, args, of }));
        self.outcomes.push(outcome.clone());
        Ok(Expr::Search(outcome))
    }

    /// Ties each call from the `first` on to the operator in `filter` that it names.
    pub fn bind_outcomes(&mut self, first: usize, filter: Option<&Expr>) -> Result<()> {
        if self.outcomes.len() == first {
            return Ok(());
        }
        let mut operators = Vec::new();
        if let Some(filter) = filter {
            find_operators(filter, &mut operators);
        }
        for search in self.outcomes.split_off(first) {
            let Search::Outcome(outcome) = &*search else { continue };
            let Some(operator) = named_operator(outcome, &operators) else {
                return self.fail(outcome.why_unbound());
            };
            _ = outcome.of.set(operator.clone());
        }
        Ok(())
    }
}

fn is_outcome(expr: &Expr) -> bool {
    matches!(expr, Expr::Search(search) if matches!(**search, Search::Outcome(_)))
}

/// Those on the condition's own row, and not in its subqueries.
fn find_operators<'a>(condition: &'a Expr, found: &mut Vec<&'a Arc<Search>>) {
    match condition {
        Expr::Search(search) if !is_outcome(condition) => found.push(search),
        _ => condition.for_each_child(&mut |child, nesting| {
            if nesting == Nesting::Same {
                find_operators(child, found);
            }
        }),
    }
}

/// If there is only one `@@`, any number names it.
fn named_operator<'a>(outcome: &Outcome, operators: &[&'a Arc<Search>]) -> Option<&'a Arc<Search>> {
    let operators = operators.iter().copied();
    if outcome.is_distance() {
        return operators
            .into_iter()
            .find(|operator| matches!(***operator, Search::Nearest(_)));
    }
    let candidates: Vec<_> = operators
        .filter(|operator| matches!(***operator, Search::Matches(_)))
        .collect();
    if let [only] = candidates[..] {
        return Some(only);
    }
    let place = if outcome.function.name == "search::highlight" {
        2
    } else {
        0
    };
    let number = outcome.args.get(place)?.constant()?.as_int()?;
    let has_number = |operator: &Search| matches!(operator, Search::Matches(own) if i64::from(own.reference) == number);
    candidates.into_iter().rfind(|operator| has_number(operator))
}
