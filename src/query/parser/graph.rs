//! `RELATE`, steps along edges and references, recursive paths, and the clauses that define edges and references.

use super::Parser;
use crate::error::Result;
use crate::query::syntax::{
    Algorithm, Command, Data, Direction, Expr, Field, OnDelete, Part, Projection, Recursion, Relation, Select, Step,
    TableType, Verb, Write,
};
use crate::value::{Text, Value};

impl Parser<'_> {
    /// After `RELATE`.
    pub fn relate(&mut self) -> Result<Expr> {
        let only = self.eat("ONLY");
        // An edge that is named by its id is updated with or without these words.
        self.eat("OR UPDATE");
        let first = self.relate_operand()?;
        let Some(arrow) = self.eat_one_of(&[("->", "->"), ("<-", "<-")]) else {
            return self.expected("`->` or `<-`. Put a path or a call in brackets");
        };
        let edge = if self.peek().starts_with(['$', '(', '[']) {
            self.relate_operand()?
        } else {
            self.table_or_record()?
        };
        self.expect(arrow)?;
        let second = self.relate_operand()?;
        let (from, to) = if arrow == "->" {
            (first, second)
        } else {
            (second, first)
        };
        let mut write = Write::new(Verb::Relate { from, to }, vec![edge], Data::Empty);
        write.only = only;
        if self.peek().starts_with(['.', '[']) {
            return self.ids_of_edges(write);
        }
        self.eat("UNIQUE");
        write.data = self.data()?;
        let write = self.finish_write(write)?;
        Ok(Expr::Command(Command::Write(write).into()))
    }

    /// SurrealDB reads `RELATE a->likes->$post.id` as `(RELATE a->likes->$post).id`, which makes the edge that was meant.
    /// With any other path it would make an edge to the wrong record.
    fn ids_of_edges(&mut self, write: Write) -> Result<Expr> {
        let start = self.at;
        let path = self.parts(Vec::new())?;
        if path != [Part::Field("id".into())] {
            return self.fail_at(
                start,
                "Put a path in brackets here, as in RELATE a->likes->($post.author)",
            );
        }
        let statement = Expr::Command(Command::Write(write).into());
        Ok(Expr::Access(statement.into(), path))
    }

    /// It takes no path, whose steps would swallow the arrows.
    fn relate_operand(&mut self) -> Result<Expr> {
        let is_quoted_id = self.sees("r '") || self.sees("r \"");
        if self.peek().starts_with(['$', '(', '[']) || is_quoted_id || self.sees("SELECT") {
            return self.nested(Self::atom);
        }
        self.nested(Self::record_literal)
    }

    fn table_or_record(&mut self) -> Result<Expr> {
        let name = self.name()?;
        if self.eat_here(":") {
            self.nested(|parser| parser.record(name))
        } else {
            Ok(Expr::Value(Value::Table(name)))
        }
    }

    /// Whether a step starts here. `a<-1` is a comparison, and `a<-b` a step.
    pub fn sees_step(&mut self) -> bool {
        let rest = self.peek();
        if ["->", "<->", "<~"].iter().any(|arrow| rest.starts_with(arrow)) {
            return true;
        }
        let starts_target = |c: char| c.is_alphabetic() || "(?`⟨_".contains(c);
        rest.strip_prefix("<-")
            .is_some_and(|rest| rest.trim_start().starts_with(starts_target))
    }

    pub fn step(&mut self) -> Result<Part> {
        let Some(direction) = self.eat_one_of(&Direction::SPELLINGS) else {
            return self.expected("an arrow");
        };
        let step = if self.eat("(") {
            self.nested(|parser| parser.bracketed_step(direction))?
        } else if self.eat("?") {
            Step::new(direction, selecting_ids(Vec::new()), Vec::new())
        } else {
            Step::new(direction, selecting_ids(vec![self.step_target()?]), vec![None])
        };
        Ok(Part::Step(step.into()))
    }

    /// After the opening bracket.
    fn bracketed_step(&mut self, direction: Direction) -> Result<Step> {
        let start = self.at;
        let mut select = selecting_ids(Vec::new());
        let has_projection = self.eat("SELECT");
        if has_projection {
            select.projection = self.projection()?;
            self.expect("FROM")?;
            select.only = self.eat("ONLY");
        }
        let listed = self.at - start;
        let mut fields = Vec::new();
        if !self.eat("?") {
            let targets = self.list(|parser| Ok((parser.step_target()?, parser.referring_field(direction)?)))?;
            (select.from, fields) = targets.into_iter().unzip();
        }
        self.row_clauses(&mut select, listed)?;
        if !has_projection && (select.group.is_some() || !select.split.is_empty() || !select.order.is_empty()) {
            return self.fail("A step with SPLIT, GROUP or ORDER needs a SELECT: write ->(SELECT … FROM …)");
        }
        self.check_selected(&select)?;
        let mut step = Step::new(direction, select, fields);
        step.has_projection = has_projection;
        step.alias = self.clause("AS", Self::path)?;
        self.expect(")")?;
        Ok(step)
    }

    fn step_target(&mut self) -> Result<Expr> {
        self.peek();
        let start = self.at;
        let target = self.table_or_record()?;
        match &target {
            Expr::Value(Value::Table(_)) => Ok(target),
            Expr::Value(Value::Record(ids, _)) if matches!(ids.key(), Value::Range(_)) => Ok(target),
            Expr::Record(_, key) if matches!(**key, Expr::Range(_)) => Ok(target),
            _ => self.fail_at(
                start,
                "A step takes a table or a range of ids. For one record, write ->(table WHERE id = …)",
            ),
        }
    }

    fn referring_field(&mut self, direction: Direction) -> Result<Option<Text>> {
        if direction == Direction::Referrers {
            self.clause("FIELD", Self::name)
        } else {
            Ok(None)
        }
    }

    /// After `@`, which stands for the row at the start of a path.
    pub fn path_from_row(&mut self) -> Result<Expr> {
        let mut parts = Vec::new();
        if self.eat_here("{") {
            parts.push(self.recursion()?);
        }
        let path = self.parts(parts)?;
        match path.first() {
            Some(Part::Field(_) | Part::Step(_) | Part::Recurse(_)) => Ok(Expr::Path(path)),
            Some(_) => Ok(Expr::Access(Expr::Param("this".into()).into(), path)),
            None => self.expected("a path after `@`"),
        }
    }

    /// After `.{`. Without brackets, all the rest of the path is what is repeated.
    pub fn recursion(&mut self) -> Result<Part> {
        let min = self.depth()?;
        let max = if self.eat("..") { self.depth()? } else { min };
        let algorithm = self.clause("+", Self::recursion_algorithm)?;
        let inclusive = algorithm.is_some() && self.eat("+ inclusive");
        self.expect("}")?;
        let is_bracketed = self.eat_here("(");
        let path = self.nested(|parser| parser.parts(Vec::new()))?;
        if is_bracketed {
            self.expect(")")?;
        }
        let recursion = Recursion {
            min,
            max,
            algorithm,
            inclusive,
            path,
        };
        Ok(Part::Recurse(recursion.into()))
    }

    fn depth(&mut self) -> Result<Option<u32>> {
        let word = self.peek_word();
        if word.is_empty() {
            return Ok(None);
        }
        let Ok(depth) = word.parse() else {
            return self.expected("a depth from 1 to 256");
        };
        self.at += word.len();
        Ok(Some(depth))
    }

    fn recursion_algorithm(&mut self) -> Result<Algorithm> {
        if self.eat("shortest =") {
            let goal = if self.sees("$") {
                Expr::Param(self.param_name()?)
            } else {
                self.nested(Self::record_literal)?
            };
            return Ok(Algorithm::Shortest(goal));
        }
        self.eat_one_of(&[("collect", Algorithm::Collect), ("path", Algorithm::Path)])
            .map_or_else(|| self.expected("collect, path or shortest="), Ok)
    }

    /// After a table's `TYPE`.
    pub fn table_type(&mut self) -> Result<TableType> {
        if let Some(plain) = self.eat_one_of(&[("ANY", TableType::Any), ("NORMAL", TableType::Normal)]) {
            return Ok(plain);
        }
        if !self.eat("RELATION") {
            return self.expected("ANY, NORMAL or RELATION");
        }
        let mut relation = Relation::default();
        loop {
            if self.eat_any(&["IN", "FROM"]) {
                relation.from = self.table_choice()?;
            } else if self.eat_any(&["OUT", "TO"]) {
                relation.to = self.table_choice()?;
            } else if self.eat("ENFORCED") {
                relation.enforced = true;
            } else {
                return Ok(TableType::Relation(relation));
            }
        }
    }

    /// `a | b`
    pub fn table_choice(&mut self) -> Result<Vec<Text>> {
        let mut names = vec![self.name()?];
        while self.eat("|") {
            names.push(self.name()?);
        }
        Ok(names)
    }

    /// After a field's `REFERENCE`.
    pub fn on_delete(&mut self) -> Result<OnDelete> {
        if !self.eat("ON DELETE") {
            return Ok(OnDelete::Ignore);
        }
        if self.eat("THEN") {
            return self.expr().map(OnDelete::Then);
        }
        self.eat_one_of(&OnDelete::KEYWORDS)
            .map_or_else(|| self.expected("IGNORE, REJECT, CASCADE, UNSET or THEN"), Ok)
    }
}

fn selecting_ids(from: Vec<Expr>) -> Select {
    let id = Field {
        expr: Expr::field("id"),
        alias: None,
    };
    Select {
        projection: Projection::Value(id),
        from,
        ..Select::default()
    }
}
