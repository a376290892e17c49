//! Operators by precedence climbing, paths, calls and control flow.

use std::ops::Bound;

use super::Parser;
use super::literal::{range, set};
use super::select::fetching;
use crate::error::Result;
use crate::query::syntax::{Expr, Operator, Part, Path, Precedence};
use crate::query::{Kind, functions};
use crate::value::{Text, Value};

const UNSUPPORTED_OPERATORS: &[(&str, &str)] = &[
    ("~", "fuzzy matching (`~`)"),
    ("!~", "fuzzy matching (`!~`)"),
    ("OUTSIDE", "geometry"),
    ("INTERSECTS", "geometry"),
];

const CONSTANTS: [(&str, Value); 6] = [
    ("NONE", Value::None),
    ("NULL", Value::Null),
    ("true", Value::Bool(true)),
    ("false", Value::Bool(false)),
    ("NaN", Value::Float(f64::NAN)),
    ("Infinity", Value::Float(f64::INFINITY)),
];

impl Parser<'_> {
    pub fn expr(&mut self) -> Result<Expr> {
        self.tighter_than(Precedence::Statement)
    }

    pub fn tighter_than(&mut self, floor: Precedence) -> Result<Expr> {
        self.nested(|parser| {
            let mut left = parser.prefix()?;
            let mut last = None;
            loop {
                if parser.peek().starts_with([',', ')', ']', '}', ';']) || parser.rest().starts_with("/*") {
                    return Ok(left);
                }
                parser.refuse(UNSUPPORTED_OPERATORS)?;
                if floor < Precedence::Range && (parser.sees("..") || parser.sees(">..")) {
                    let start = if parser.eat(">") {
                        Bound::Excluded(left)
                    } else {
                        Bound::Included(left)
                    };
                    left = parser.deepen().and_then(|()| parser.range_from(start))?;
                } else if floor < Precedence::And && parser.eat_any(&["AND", "&&"]) {
                    left = Expr::And(parser.chain(left, &["AND", "&&"], Precedence::And)?);
                } else if floor < Precedence::Or && parser.eat_any(&["OR", "||"]) {
                    left = Expr::Or(parser.chain(left, &["OR", "||"], Precedence::Or)?);
                } else if parser.sees_search_operator() {
                    if floor >= Precedence::Relation {
                        return Ok(left);
                    }
                    left = parser.search_operator(left)?;
                } else if let Some(operator) = parser.operator(floor) {
                    if last.replace(operator.precedence()) == Some(operator.precedence()) && operator.compares() {
                        return parser.fail("Comparisons cannot be chained: join them with AND, or add brackets");
                    }
                    parser.deepen()?;
                    left = Expr::binary(left, operator, parser.tighter_than(operator.precedence())?);
                } else {
                    return Ok(left);
                }
            }
        })
    }

    fn operator(&mut self, floor: Precedence) -> Option<Operator> {
        let start = self.at;
        let operator = self
            .eat_one_of(Operator::SPELLINGS)
            .filter(|operator| operator.precedence() > floor);
        self.at = if operator.is_some() { self.at } else { start };
        operator
    }

    fn chain(&mut self, first: Expr, spellings: &[&str], own: Precedence) -> Result<Vec<Expr>> {
        self.deepen()?;
        let mut terms = vec![first, self.tighter_than(own)?];
        while self.eat_any(spellings) {
            terms.push(self.tighter_than(own)?);
        }
        Ok(terms)
    }

    fn range_from(&mut self, start: Bound<Expr>) -> Result<Expr> {
        self.expect("..")?;
        let end = if self.eat_here("=") {
            Bound::Included(self.tighter_than(Precedence::Range)?)
        } else if self
            .rest()
            .starts_with(|c: char| !c.is_whitespace() && !",)]};".contains(c))
        {
            Bound::Excluded(self.tighter_than(Precedence::Range)?)
        } else {
            Bound::Unbounded
        };
        Ok(range(start, end))
    }

    fn prefix(&mut self) -> Result<Expr> {
        let operand = |parser: &mut Self| parser.tighter_than(Precedence::Range).map(Box::new);
        let rest = self.peek();
        if rest.starts_with(['-', '<']) {
            self.refuse(UNSUPPORTED_OPERATORS)?;
            if self.sees_step() {
                return self.parts(Vec::new()).map(Expr::Path);
            }
        }
        match rest.as_bytes() {
            [b'-' | b'+', b'0'..=b'9', ..] => {}
            [b'.', b'.', ..] => return self.range_from(Bound::Unbounded),
            _ if self.eat_here("@") => return self.path_from_row(),
            _ if self.eat("-Infinity") => return Ok(Expr::Value(f64::NEG_INFINITY.into())),
            _ if self.eat_here("!") => return Ok(Expr::Not(operand(self)?)),
            _ if self.eat_here("-") => return Ok(Expr::Negate(operand(self)?)),
            _ if self.eat_here("+") => return Ok(*operand(self)?),
            _ if self.eat_here("<") => {
                let kind = self.kind()?;
                self.expect(">")?;
                return Ok(match (kind, self.tighter_than(Precedence::Power)?) {
                    // A table has no literal, so this is how one is printed.
                    (Kind::Table(names), Expr::Value(Value::String(name))) if names.is_empty() => {
                        Expr::Value(Value::Table(name))
                    }
                    cast => Expr::Cast(Box::new(cast)),
                });
            }
            _ => {}
        }
        let bracketed = rest.starts_with('(');
        let start = self.atom()?;
        if !bracketed && start.precedence() == Precedence::Statement {
            return Ok(start);
        }
        Ok(match (start, self.parts(Vec::new())?) {
            (start, parts) if parts.is_empty() => start,
            (Expr::Path(path), parts) if !bracketed => Expr::Path([path, parts].concat()),
            (start, parts) => Expr::Access(Box::new(start), parts),
        })
    }

    pub fn atom(&mut self) -> Result<Expr> {
        match self.peek().chars().next() {
            Some('\'') => Ok(Expr::Value(self.string()?.into())),
            Some('"') => {
                /// PostgreSQL's longest name.
                const MAX_NAME: usize = 63;
                let text = self.string()?;
                if text.len() <= MAX_NAME {
                    self.double_quoted.push(text.clone());
                }
                Ok(Expr::Value(text.into()))
            }
            Some('0'..='9' | '-' | '+') => self.number().map(Expr::Value),
            Some('/') => self.regex().map(Expr::Value),
            Some('$') => self.param_name().map(Expr::Param),
            Some('|') => self.closure(),
            _ if self.eat("[") => self.array(),
            _ if self.eat("{") => {
                if self.sees_object() {
                    self.object()
                } else {
                    self.block_or_set()
                }
            }
            _ if self.eat("(") => {
                let inner = self.expr()?;
                self.refuse(&[(",", "geometry (a point in round brackets)")])?;
                self.expect(")").map(|()| inner)
            }
            Some('a'..='z' | 'A'..='Z' | '_' | '`' | '⟨') => self.named(),
            _ => self.expected("an expression"),
        }
    }

    /// What starts with a word: a record id, a call, a keyword or a field.
    fn named(&mut self) -> Result<Expr> {
        if let Some(value) = self.prefixed_string()? {
            return Ok(Expr::Value(value));
        }
        let start = self.at;
        let word = self.word_here();
        if !self.rest()[word.len()..].starts_with(':') {
            if let Some(constant) = self.eat_one_of(&CONSTANTS) {
                return Ok(Expr::Value(constant));
            }
            if let Some(statement) = self
                .control()?
                .map_or_else(|| self.data_statement(), |control| Ok(Some(control)))?
            {
                return Ok(statement);
            }
        }
        let name = self.name()?;
        if self.rest().starts_with("::")
            || self.rest().starts_with('(')
            || (word.eq_ignore_ascii_case("not") && self.sees("("))
        {
            self.at = start;
            return self.call();
        }
        if self.eat_here(":") {
            self.record(name)
        } else {
            Ok(Expr::field(name))
        }
    }

    pub fn function_name(&mut self) -> Result<Text> {
        let mut name = Text::default();
        loop {
            let word = self.peek_word();
            if word.is_empty() {
                return self.expected("a function's name");
            }
            self.at += word.len();
            name.push_str(word);
            if !self.eat_here("::") {
                return Ok(name);
            }
            name.push_str("::");
        }
    }

    fn call(&mut self) -> Result<Expr> {
        let start = self.at;
        if self.eat("fn ::") {
            let name = self.function_name()?;
            self.expect("(")?;
            return Ok(Expr::Custom(name, self.list_until(")", Self::expr)?));
        }
        let name = self.function_name()?.to_lowercase();
        if let Some(constant) = functions::constant(&name) {
            return Ok(Expr::Value(constant));
        }
        let Some(function) = functions::find(&name) else {
            return self.fail_at(start, functions::why_unknown(&name));
        };
        self.expect("(")?;
        let mut args = self.list_until(")", Self::expr)?;
        if functions::is_outcome(function) {
            return self.outcome(function, args);
        }
        if args.is_empty() {
            args.extend(functions::implied_argument(function).map(|implied| Expr::Call(implied, Vec::new())));
        }
        Ok(Expr::Call(function, args))
    }

    /// A path from the row.
    pub fn path(&mut self) -> Result<Path> {
        let first = Part::Field(self.name()?);
        self.nested(|parser| parser.parts(vec![first]))
    }

    pub fn parts(&mut self, mut parts: Path) -> Result<Path> {
        loop {
            let may_be_closure = matches!(parts.last(), None | Some(Part::Index(_) | Part::Call(_)));
            let part = if may_be_closure && self.eat_here("(") {
                Part::Call(self.list_until(")", Self::expr)?)
            } else if self.eat("[") {
                match self.eat_one_of(&[("* ]", Part::All), ("$ ]", Part::Last)]) {
                    Some(part) => part,
                    None => {
                        let part = if self.eat_any(&["WHERE", "?"]) {
                            Part::Where(self.expr()?)
                        } else {
                            Part::Index(self.expr()?)
                        };
                        self.expect("]")?;
                        part
                    }
                }
            } else if !self.sees("..") && self.eat(".") {
                self.dotted()?
            } else if self.sees_step() {
                self.step()?
            } else {
                return self
                    .refuse(&[
                        ("…", "flattening with `…`: use .flatten()"),
                        ("...", "flattening with `...`: use .flatten()"),
                    ])
                    .map(|()| parts);
            };
            self.deepen()?;
            parts.push(part);
        }
    }

    fn dotted(&mut self) -> Result<Part> {
        if let Some(part) = self.eat_one_of(&[("*", Part::All), ("?", Part::Optional), ("@", Part::Repeat)]) {
            return Ok(part);
        }
        if self.eat("{") {
            if self.peek().starts_with(|c: char| c.is_ascii_digit() || c == '.') {
                return self.recursion();
            }
            return self.list_until("}", Self::pick).map(Part::Pick);
        }
        let name = self.name()?;
        Ok(if self.eat_here("(") {
            Part::Method(name, self.list_until(")", Self::expr)?)
        } else {
            Part::Field(name)
        })
    }

    fn pick(&mut self) -> Result<(Text, Expr)> {
        let name = self.name()?;
        let value = if self.eat(":") {
            self.expr()?
        } else {
            Expr::Path(self.nested(|parser| parser.parts(vec![Part::Field(name.clone())]))?)
        };
        Ok((name, value))
    }

    pub fn block(&mut self) -> Result<Expr> {
        self.expect("{")?;
        let start = self.at;
        match self.block_or_set()? {
            block @ Expr::Block(_) => Ok(block),
            _ => self.fail_at(
                start,
                "A block has `;` between its statements. To give a set, put it in braces of its own",
            ),
        }
    }

    /// After `{`. It is a set if a comma follows its first expression, or stands alone.
    fn block_or_set(&mut self) -> Result<Expr> {
        if self.eat(", }") {
            return Ok(set(Vec::new()));
        }
        let mut statements = Vec::new();
        loop {
            while self.eat(";") {}
            if self.eat("}") {
                return Ok(Expr::Block(statements));
            }
            let start = self.at;
            let statement = self.expr()?;
            if statements.is_empty() && self.eat(",") {
                let rest = self.list_until("}", Self::expr)?;
                return Ok(set([vec![statement], rest].concat()));
            }
            // The last statement gives the block its value.
            if !self.is_after_last_statement() {
                self.refuse_assignment(start, statement.idle_assignment())?;
            }
            statements.push(statement);
            if !self.sees(";") && !self.sees("}") {
                return self.expected("`;` or `}`");
            }
        }
    }

    fn control(&mut self) -> Result<Option<Expr>> {
        Ok(Some(if self.eat("IF") {
            self.conditional()?
        } else if self.eat("RETURN") {
            let value = self.expr()?;
            Expr::Return(Box::new(
                match self.clause("FETCH", |parser| parser.list(Self::expr))? {
                    Some(fetch) => fetching(value, fetch),
                    None => value,
                },
            ))
        } else if self.eat("THROW") {
            Expr::Throw(Box::new(self.expr()?))
        } else if self.eat("LET") {
            let name = self.param_name()?;
            let kind = self.clause(":", Self::kind)?;
            self.expect("=")?;
            Expr::Let(name, Box::new((kind, self.expr()?)))
        } else if self.sees("FOR $") && self.eat("FOR") {
            let name = self.param_name()?;
            self.expect("IN")?;
            let over = self.expr()?;
            let start = self.at;
            let body = self.block()?;
            self.refuse_assignment(start, body.idle_assignment())?;
            Expr::For(name, Box::new([over, body]))
        } else {
            return Ok(self.eat_one_of(&[("BREAK", Expr::Break), ("CONTINUE", Expr::Continue)]));
        }))
    }

    /// After `IF`, with braces or with `THEN … END`.
    fn conditional(&mut self) -> Result<Expr> {
        let mut branches = Vec::new();
        let mut worded = false;
        let body = |parser: &mut Self, worded: bool| {
            if worded {
                let body = parser.expr()?;
                parser.eat(";");
                Ok(body)
            } else {
                parser.block()
            }
        };
        loop {
            let condition = self.expr()?;
            worded |= self.eat("THEN");
            branches.push((condition, body(self, worded)?));
            if !self.eat("ELSE IF") {
                break;
            }
        }
        let otherwise = self.clause("ELSE", |parser| body(parser, worded))?;
        if worded {
            self.expect("END")?;
        }
        Ok(Expr::If(branches, otherwise.map(Box::new)))
    }
}
