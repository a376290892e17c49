//! What an expression may depend on, found without evaluating it.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use super::functions::{self, Purity};
use super::syntax::{Command, Data, DefineFunction, Expr, Output, Part, Rows, Rule, Select, Verb};
use crate::value::{Text, Value};

/// Params that stand for the change at hand.
pub fn is_change_param(name: &str) -> bool {
    matches!(name, "before" | "after" | "event" | "value" | "input")
}

/// Errs on the side of depending.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub row: bool,
    /// The fields of the row that it names.
    pub fields: BTreeSet<Text>,
    /// May read other rows: by a link, FETCH or a subquery.
    pub records: bool,
    pub clock: bool,
    /// The name of a random function that it calls.
    pub random: Option<&'static str>,
    /// Calls something too slow for the thread that orders or dispatches commits.
    pub slow: bool,
    pub writes: bool,
    /// Each param, with the field that is taken of it, if that is all.
    pub params: BTreeSet<(Text, Option<Text>)>,
    pub functions: BTreeSet<Text>,
    /// The tables that subqueries name.
    pub tables: BTreeSet<Text>,
}

pub type Functions<'a> = &'a dyn Fn(&str) -> Option<Arc<DefineFunction>>;

impl Inputs {
    pub fn of(expr: &Expr, functions: Functions) -> Self {
        let mut inputs = Self::default();
        inputs.add(expr, functions);
        inputs
    }

    pub fn add(&mut self, expr: &Expr, functions: Functions) {
        self.visit(expr, 0);
        self.visit_called(functions);
    }

    /// The clauses of a subscription's own SELECT.
    pub fn add_clauses(&mut self, select: &Select, functions: Functions) {
        self.records |= !select.fetch.is_empty();
        select.group.iter().flatten().for_each(|path| self.visit_path(path, true, 0));
        outer_clauses(select).chain(row_clauses(select)).for_each(|expr| self.visit(expr, 0));
        self.visit_called(functions);
    }

    pub fn uses(&self, param: &str) -> bool {
        self.params.iter().any(|(name, _)| name == param)
    }

    fn visit_called(&mut self, functions: Functions) {
        let mut visited = BTreeSet::new();
        while let Some(name) = self.functions.difference(&visited).next().cloned() {
            if let Some(function) = functions(&name) {
                // A function's body sees neither the caller's row nor its `$parent`.
                self.visit(&function.body, 2);
                if let Rule::Where(rule) = &function.permission {
                    self.visit(rule, 2);
                }
            }
            visited.insert(name);
        }
    }

    /// `depth` counts the subqueries and filters around `expr`, each of which has a row of its own.
    fn visit(&mut self, expr: &Expr, depth: usize) {
        match expr {
            Expr::Value(_) | Expr::Break | Expr::Continue => {}
            Expr::Param(name) => self.param(name, None, depth),
            Expr::Path(path) => {
                self.row |= depth == 0;
                if let (0, Some(Part::Field(name))) = (depth, path.first()) {
                    self.fields.insert(name.clone());
                }
                self.visit_path(path, true, depth);
            }
            Expr::Access(start, path) => {
                match (&**start, path.first()) {
                    (Expr::Param(name), Some(Part::Field(field))) => self.param(name, Some(field), depth),
                    _ => self.visit(start, depth),
                }
                let is_row = matches!(&**start, Expr::Param(name) if matches!(name.as_str(), "this" | "before" | "after" | "token"));
                self.visit_path(path, is_row, depth);
            }
            Expr::Call(function, args) => {
                self.note(function, depth);
                args.iter().for_each(|arg| self.visit(arg, depth));
            }
            Expr::Custom(name, args) => {
                self.functions.insert(name.clone());
                args.iter().for_each(|arg| self.visit(arg, depth));
            }
            Expr::Array(items) | Expr::And(items) | Expr::Or(items) | Expr::Block(items) => {
                items.iter().for_each(|item| self.visit(item, depth))
            }
            Expr::Object(entries) => entries.iter().for_each(|(_, value)| self.visit(value, depth)),
            Expr::Record(_, inner)
            | Expr::Not(inner)
            | Expr::Negate(inner)
            | Expr::Return(inner)
            | Expr::Throw(inner) => self.visit(inner, depth),
            Expr::Cast(cast) | Expr::Coerce(cast) => self.visit(&cast.1, depth),
            Expr::Let(_, binding) => self.visit(&binding.1, depth),
            Expr::Binary(_, pair) | Expr::For(_, pair) => pair.iter().for_each(|item| self.visit(item, depth)),
            Expr::Range(range) => {
                for bound in [&range.0, &range.1] {
                    if let Bound::Included(inner) | Bound::Excluded(inner) = bound {
                        self.visit(inner, depth);
                    }
                }
            }
            Expr::If(branches, otherwise) => {
                branches
                    .iter()
                    .flat_map(|(condition, body)| [condition, body])
                    .chain(otherwise.as_deref())
                    .for_each(|item| self.visit(item, depth));
            }
            Expr::Select(select) => {
                self.records = true;
                self.targets(&select.from, depth);
                outer_clauses(select).for_each(|item| self.visit_outer(item, depth));
                row_clauses(select).for_each(|item| self.visit(item, depth + 1));
                select
                    .group
                    .iter()
                    .flatten()
                    .chain(&select.split)
                    .for_each(|path| self.visit_path(path, true, depth + 1));
            }
            Expr::Command(command) => self.command(command, depth),
        }
    }

    /// A clause that is evaluated once, where both the outer row's fields and `$parent` mean that row.
    fn visit_outer(&mut self, expr: &Expr, depth: usize) {
        let mut own = Self::default();
        own.visit(expr, depth);
        own.row |= depth == 0 && own.uses("parent");
        self.row |= own.row;
        self.records |= own.records;
        self.clock |= own.clock;
        self.random = self.random.or(own.random);
        self.slow |= own.slow;
        self.writes |= own.writes;
        self.fields.append(&mut own.fields);
        self.params.append(&mut own.params);
        self.functions.append(&mut own.functions);
        self.tables.append(&mut own.tables);
    }

    fn targets(&mut self, targets: &[Expr], depth: usize) {
        for target in targets {
            match target {
                Expr::Value(Value::Table(name)) => drop(self.tables.insert(name.clone())),
                other => self.visit_outer(other, depth),
            }
        }
    }

    fn command(&mut self, command: &Command, depth: usize) {
        self.records = true;
        self.writes |= !matches!(command, Command::Info(_));
        let Command::Write(write) = command else { return };
        self.targets(&write.targets, depth);
        let mut clauses: Vec<&Expr> = write.filter.iter().collect();
        match &write.data {
            Data::Set(assignments) => clauses.extend(assignments.iter().map(|(_, _, value)| value)),
            Data::Content(value) | Data::Replace(value) | Data::Merge(value) | Data::Patch(value) => {
                clauses.push(value)
            }
            Data::Empty | Data::Unset(_) => {}
        }
        match &write.verb {
            Verb::Insert { rows: Rows::Objects(rows), .. } => clauses.push(rows),
            Verb::Insert { rows: Rows::Values(_, rows), .. } => clauses.extend(rows.iter().flatten()),
            _ => {}
        }
        if let Some(Output::Projected(projection)) = &write.output {
            clauses.extend(projection.fields().iter().map(|field| &field.expr));
        }
        clauses.into_iter().for_each(|clause| self.visit(clause, depth + 1));
    }

    fn param(&mut self, name: &Text, field: Option<&Text>, depth: usize) {
        if matches!((name.as_str(), depth), ("this" | "self", 0) | ("parent", 1)) {
            self.row = true;
            self.fields.extend(field.cloned());
        }
        self.params.insert((name.clone(), field.cloned()));
    }

    /// `from_object` says that the path starts at an object, whose own fields take no link to reach.
    fn visit_path(&mut self, path: &[Part], from_object: bool, depth: usize) {
        for (at, part) in path.iter().enumerate() {
            match part {
                Part::Method(name, args) => {
                    functions::methods_named(name).for_each(|function| self.note(function, depth));
                    args.iter().for_each(|arg| self.visit(arg, depth));
                    continue;
                }
                Part::Index(index) => self.visit(index, depth),
                Part::Where(condition) => self.visit(condition, depth + 1),
                Part::Pick(picks) => picks.iter().for_each(|(_, pick)| self.visit(pick, depth + 1)),
                Part::Field(_) | Part::All | Part::Last | Part::Optional => {}
            }
            self.records |= at > 0 || !from_object;
        }
    }

    fn note(&mut self, function: &'static functions::Function, depth: usize) {
        match function.purity {
            Purity::Pure => {}
            Purity::Slow => self.slow = true,
            Purity::Clock => self.clock = true,
            Purity::Random => self.random = Some(function.name),
            Purity::Records => self.records = true,
            Purity::Row => (self.row, self.records) = (self.row || depth == 0, true),
        }
    }
}

fn outer_clauses(select: &Select) -> impl Iterator<Item = &Expr> {
    select.limit.iter().chain(&select.start).chain(&select.timeout)
}

fn row_clauses(select: &Select) -> impl Iterator<Item = &Expr> {
    let fields = select.projection.fields();
    let order = select.order.iter().map(|order| &order.by);
    fields.iter().map(|field| &field.expr).chain(&select.filter).chain(order).chain(&select.omit).chain(&select.fetch)
}
