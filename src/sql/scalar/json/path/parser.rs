//! Parses a `jsonpath`.

use super::lexer::{self, Token, syntax_error};
use super::{Expr, LAST_LEVEL, Operator, Path, Precedence, Step};
use crate::budget::Budget;
use crate::error::Result;
use crate::sql::error::{INVALID_TEXT_REPRESENTATION, SYNTAX_ERROR, fail, unsupported};
use crate::sql::scalar::{Json, numeric};

/// PostgreSQL has these too.
const OTHER_METHODS: [&str; 13] = [
    "keyvalue",
    "datetime",
    "bigint",
    "boolean",
    "date",
    "decimal",
    "integer",
    "number",
    "string",
    "time",
    "time_tz",
    "timestamp",
    "timestamp_tz",
];

impl Path {
    pub fn parse(text: &str, budget: &Budget) -> Result<Self> {
        let mut tokens = lexer::split(text, budget)?;
        if tokens.is_empty() {
            fail!(
                INVALID_TEXT_REPRESENTATION,
                "invalid input syntax for type jsonpath: \"{text}\""
            );
        }
        tokens.reverse();
        let mut parser = Parser {
            tokens,
            depth: 0,
            filters: 0,
            subscripts: 0,
            budget,
        };
        let is_strict = !parser.accept("lax") && parser.accept("strict");
        let root = parser.expression(None)?;
        if parser.next() != Token::End {
            return Err(syntax_error());
        }
        Ok(Self { is_strict, root })
    }
}

struct Parser<'a> {
    /// The next one is last.
    tokens: Vec<Token<'a>>,
    depth: usize,
    /// How many filters and subscripts the next token is in.
    filters: usize,
    subscripts: usize,
    budget: &'a Budget,
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Token<'a> {
        self.tokens.pop().unwrap_or(Token::End)
    }

    /// Whether this symbol or keyword is next.
    fn sees(&self, expected: &str) -> bool {
        match self.tokens.last() {
            Some(Token::Symbol(symbol)) => *symbol == expected,
            Some(Token::Word(word)) => word.eq_ignore_ascii_case(expected),
            _ => false,
        }
    }

    fn accept(&mut self, expected: &str) -> bool {
        self.sees(expected) && self.tokens.pop().is_some()
    }

    fn expect(&mut self, expected: &str) -> Result<()> {
        if self.accept(expected) {
            Ok(())
        } else {
            Err(syntax_error())
        }
    }

    fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        self.budget.limits.check_depth(self.depth)
    }

    /// Reads on while the operators bind more tightly than `outer`.
    fn expression(&mut self, outer: Option<Precedence>) -> Result<Expr> {
        let depth = self.depth;
        self.descend()?;
        let mut left = self.prefixed()?;
        while let Some(operator) = self.operator().filter(|operator| Some(operator.precedence()) > outer) {
            self.descend()?;
            let joins_predicates = operator.precedence() <= Precedence::And;
            let operand = checked(left, joins_predicates)?.into();
            left = if self.accept("like_regex") {
                self.like_regex(operand)?
            } else if self.accept("starts") {
                self.expect("with")?;
                let prefix = match self.next() {
                    Token::String(text) => Expr::Literal(Json::String(text)),
                    Token::Variable(name) => Expr::Variable(name),
                    _ => return Err(syntax_error()),
                };
                Expr::Binary(operator, operand, prefix.into())
            } else {
                self.next();
                let right = self.expression(Some(operator.precedence()))?;
                Expr::Binary(operator, operand, checked(right, joins_predicates)?.into())
            };
        }
        self.depth = depth;
        Ok(left)
    }

    /// The operator that is next. `like_regex` binds as `starts with` does.
    fn operator(&self) -> Option<Operator> {
        match self.tokens.last()? {
            Token::Symbol(symbol) => symbol.parse().ok(),
            _ if self.sees("starts") || self.sees("like_regex") => Some(Operator::StartsWith),
            _ => None,
        }
    }

    fn like_regex(&mut self, operand: Box<Expr>) -> Result<Expr> {
        let Token::String(pattern) = self.next() else {
            return Err(syntax_error());
        };
        let mut flags = String::new();
        if self.accept("flag") {
            let Token::String(written) = self.next() else {
                return Err(syntax_error());
            };
            if written.contains(|flag| !"ismxq".contains(flag)) {
                fail!(SYNTAX_ERROR, "unrecognized flag character in LIKE_REGEX predicate");
            }
            flags.extend("ismxq".chars().filter(|flag| written.contains(*flag)));
        }
        if flags.contains('x') && !flags.contains('q') {
            return Err(unsupported("The flag \"x\" of like_regex"));
        }
        Ok(Expr::LikeRegex {
            operand,
            pattern,
            flags,
        })
    }

    fn prefixed(&mut self) -> Result<Expr> {
        if self.accept("!") {
            let operand = if self.sees("exists") {
                self.prefixed()?
            } else {
                self.parenthesized()?
            };
            return Ok(Expr::Not(checked(operand, true)?.into()));
        }
        if self.accept("exists") {
            return Ok(Expr::Exists(checked(self.parenthesized()?, false)?.into()));
        }
        let is_negative = self.accept("-");
        if is_negative || self.accept("+") {
            return Ok(match checked(self.expression(Some(Precedence::Sign))?, false)? {
                Expr::Literal(Json::Number(number)) if is_negative => {
                    Expr::Literal(Json::Number(numeric::negate(&number)))
                }
                number @ Expr::Literal(Json::Number(_)) => number,
                operand => Expr::Signed {
                    is_negative,
                    operand: operand.into(),
                },
            });
        }
        let is_parenthesized = self.sees("(");
        let start = if is_parenthesized {
            self.parenthesized()?
        } else {
            self.primary()?
        };
        if is_parenthesized && self.accept("is") {
            self.expect("unknown")?;
            return Ok(Expr::IsUnknown(checked(start, true)?.into()));
        }
        let (start, mut steps) = match start {
            Expr::Access(start, steps) => (*start, steps),
            _ => (start, Vec::new()),
        };
        while let Some(step) = self.step()? {
            steps.push(step);
        }
        Ok(if steps.is_empty() {
            start
        } else {
            Expr::Access(start.into(), steps)
        })
    }

    fn parenthesized(&mut self) -> Result<Expr> {
        self.expect("(")?;
        let inner = self.expression(None)?;
        self.expect(")")?;
        Ok(inner)
    }

    fn primary(&mut self) -> Result<Expr> {
        Ok(match self.next() {
            Token::Symbol("$") => Expr::Root,
            Token::Symbol("@") if self.filters > 0 => Expr::Current,
            Token::Symbol("@") => fail!(SYNTAX_ERROR, "@ is not allowed in root expressions"),
            Token::Word(word) if word.eq_ignore_ascii_case("last") && self.subscripts > 0 => Expr::Last,
            Token::Word("null") => Expr::Literal(Json::Null),
            Token::Word(word @ ("true" | "false")) => Expr::Literal(Json::Bool(word == "true")),
            Token::Number(digits) => Expr::Literal(Json::Number(numeric::parse(digits)?)),
            Token::String(text) => Expr::Literal(Json::String(text)),
            Token::Variable(name) => Expr::Variable(name),
            _ => return Err(syntax_error()),
        })
    }

    fn step(&mut self) -> Result<Option<Step>> {
        if self.accept("?") {
            self.filters += 1;
            let predicate = checked(self.parenthesized()?, true)?;
            self.filters -= 1;
            return Ok(Some(Step::Filter(predicate)));
        }
        if self.accept("[") {
            let step = if self.accept("*") {
                Step::AnyElement
            } else {
                self.subscripts()?
            };
            self.expect("]")?;
            return Ok(Some(step));
        }
        if !self.accept(".") {
            return Ok(None);
        }
        Ok(Some(match self.next() {
            Token::Symbol("*") => Step::AnyKey,
            Token::Symbol("**") if self.accept("{") => {
                let first = self.level()?;
                let last = if self.accept("to") { self.level()? } else { first };
                self.expect("}")?;
                Step::Descendants(first, last)
            }
            Token::Symbol("**") => Step::Descendants(0, LAST_LEVEL),
            Token::Word(name) if self.accept("(") => {
                if OTHER_METHODS.iter().any(|other| name.eq_ignore_ascii_case(other)) {
                    return Err(unsupported(format_args!("The jsonpath method .{name}()")));
                }
                self.expect(")")?;
                Step::Method(name.parse().map_err(|_| syntax_error())?)
            }
            Token::Word(key) => Step::Key(key.into()),
            Token::String(key) => Step::Key(key),
            _ => return Err(syntax_error()),
        }))
    }

    fn subscripts(&mut self) -> Result<Step> {
        self.subscripts += 1;
        let mut ranges = Vec::new();
        while ranges.is_empty() || self.accept(",") {
            let first = checked(self.expression(None)?, false)?;
            let last = if self.accept("to") {
                Some(checked(self.expression(None)?, false)?)
            } else {
                None
            };
            ranges.push((first, last));
        }
        self.subscripts -= 1;
        Ok(Step::Elements(ranges))
    }

    fn level(&mut self) -> Result<u32> {
        if self.accept("last") {
            return Ok(LAST_LEVEL);
        }
        match self.next() {
            Token::Number(digits) => digits.parse().map_err(|_| syntax_error()),
            _ => Err(syntax_error()),
        }
    }
}

/// A predicate cannot stand where a value does, nor a value where a predicate does.
fn checked(expr: Expr, wants_predicate: bool) -> Result<Expr> {
    if expr.is_predicate() == wants_predicate {
        Ok(expr)
    } else {
        Err(syntax_error())
    }
}
