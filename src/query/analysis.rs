//! What an expression may depend on, found without evaluating it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::functions::{self, Purity};
use super::syntax::{
    self, Command, Data, DefineFunction, Expr, Lambda, Nesting, Output, Part, Rows, Rule, Select, Verb,
};
use super::{PROTECTED_PARAMS, Source};
use crate::value::text::is_word_byte;
use crate::value::{Text, Value};

/// Params that stand for the change at hand.
pub fn is_change_param(name: &str) -> bool {
    matches!(name, "before" | "after" | "event" | "value" | "input")
}

/// Errs on the side of depending.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub row: bool,
    /// Reads the row for certain, where `row` says only that it may.
    pub needs_row: bool,
    /// The fields of the row that it names.
    pub fields: BTreeSet<Text>,
    /// May read any field of the row, as `fn::shown($this)` does.
    pub whole_row: bool,
    /// Follows a path that is given as text. That can hold any expression, so everything counts as read.
    pub is_opaque: bool,
    /// Has a `THROW` whose message is not a constant.
    pub throws_values: bool,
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
        for path in select.group.iter().flatten() {
            self.visit_path(path, true, 0);
        }
        for expr in outer_clauses(select).chain(row_clauses(select)) {
            self.visit(expr, 0);
        }
        self.visit_named_paths(select, 0);
        self.visit_called(functions);
    }

    /// The bodies of the closures in a value, which whoever has the value may call.
    pub fn add_closures(&mut self, value: &Value, functions: Functions) {
        value.any_part(&mut |part| {
            if let Value::Closure(closure) = part {
                self.add(&Lambda::of(closure).body, functions);
                self.add_closures(&closure.captured.clone().into(), functions);
            }
            false
        });
    }

    /// Whether it may read this field of the row.
    pub fn reads_field(&self, name: &str) -> bool {
        self.whole_row || self.fields.contains(name)
    }

    pub fn reads_identity(&self) -> bool {
        PROTECTED_PARAMS.iter().any(|name| self.uses(name))
    }

    /// Whether it may be evaluated now, once, instead of for each row that reaches it.
    pub fn is_steady(&self, source: &dyn Source) -> bool {
        let is_clock_steady = !self.clock || source.is_clock_fixed();
        let are_records_steady = !self.records || source.may_read_ahead();
        self.random.is_none() && !self.writes && !self.slow && is_clock_steady && are_records_steady
    }

    pub fn uses(&self, param: &str) -> bool {
        self.is_opaque || self.params.iter().any(|(name, _)| name == param)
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
            Expr::Param(name) => self.param(name, None, depth),
            Expr::Path(path) => {
                match (depth, path.first()) {
                    (0, Some(Part::Field(name))) => self.read_row(Some(name)),
                    (0, Some(Part::Step(_))) => self.read_row(Some(&"id".into())),
                    (0, _) => self.read_row(None),
                    _ => {}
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
            Expr::Call(function, args) if function.purity == Purity::Row => {
                for arg in args {
                    self.visit_text_paths(arg, depth);
                }
            }
            Expr::Call(function, _) => {
                self.note(function);
                self.visit_children(expr, depth);
            }
            Expr::Custom(name, _) => {
                self.functions.insert(name.clone());
                self.visit_children(expr, depth);
            }
            Expr::Search(search) => {
                if let syntax::Search::Outcome(outcome) = &**search {
                    self.note(outcome.function);
                }
                self.visit_children(expr, depth);
            }
            Expr::Throw(message) => {
                self.throws_values |= message.constant().is_none();
                self.visit_children(expr, depth);
            }
            Expr::Select(select) => self.subquery(select, depth),
            Expr::Command(command) => self.command(command, depth),
            Expr::Policies(policies) => {
                self.read_row(None);
                self.records |= policies.reads_more;
            }
            _ => self.visit_children(expr, depth),
        }
    }

    fn visit_children(&mut self, expr: &Expr, depth: usize) {
        expr.for_each_child(&mut |child, nesting| self.visit_child(child, nesting, depth));
    }

    fn visit_child(&mut self, child: &Expr, nesting: Nesting, depth: usize) {
        match nesting {
            Nesting::Same => self.visit(child, depth),
            Nesting::Inner => self.visit(child, depth + 1),
            Nesting::Outer => self.visit_outer(child, depth),
        }
    }

    /// A statement is taken clause by clause, since it matters here which clause a child is: FROM names tables,
    /// FETCH takes paths as text, and the paths of GROUP BY can follow links.
    fn subquery(&mut self, select: &Select, depth: usize) {
        self.records = true;
        self.targets(&select.from, depth);
        for clause in outer_clauses(select) {
            self.visit_outer(clause, depth);
        }
        for clause in row_clauses(select) {
            self.visit(clause, depth + 1);
        }
        self.visit_named_paths(select, depth + 1);
        for path in select.row_paths() {
            self.visit_path(path, true, depth + 1);
        }
    }

    /// The paths of `AS`, `OMIT` and `FETCH`. The last two also take paths as text.
    fn visit_named_paths(&mut self, select: &Select, depth: usize) {
        for alias in select.aliases() {
            self.visit_place(alias, depth);
        }
        for listed in select.omit.iter().chain(&select.fetch) {
            match listed {
                Expr::Path(_) => self.visit(listed, depth),
                Expr::Call(function, _) if function.purity == Purity::Row => self.visit(listed, depth),
                _ => self.visit_text_paths(listed, depth),
            }
        }
    }

    /// A path that is written to. It follows no link, but its indexes and filters are evaluated.
    fn visit_place(&mut self, path: &[Part], depth: usize) {
        for part in path {
            self.visit_part(part, depth);
        }
    }

    /// An expression that gives a path as text, or a list of them.
    fn visit_text_paths(&mut self, texts: &Expr, depth: usize) {
        if let Expr::Value(texts) = texts
            && let Some(paths) = texts.elements().iter().map(plain_path).collect::<Option<Vec<_>>>()
        {
            for path in &paths {
                self.visit(path, depth);
            }
            return;
        }
        self.visit(texts, depth);
        self.is_opaque = true;
        self.records = true;
        self.clock = true;
        self.throws_values = true;
        self.params.extend(PROTECTED_PARAMS.map(|name| (name.into(), None)));
        // One level down, the text can still name the row as `$parent`.
        self.row |= depth <= 1;
        self.whole_row |= depth <= 1;
        self.needs_row |= depth == 0;
    }

    /// Notes that one field of the row is read or, with `None`, any.
    fn read_row(&mut self, field: Option<&Text>) {
        self.row = true;
        self.needs_row = true;
        self.whole_row |= field.is_none();
        self.fields.extend(field.cloned());
    }

    /// A clause that is evaluated once, where both the outer row's fields and `$parent` mean that row.
    fn visit_outer(&mut self, expr: &Expr, depth: usize) {
        let mut own = Self::default();
        own.visit(expr, depth);
        for (name, field) in &own.params {
            if depth == 0 && name == "parent" {
                self.read_row(field.as_ref());
            }
        }
        self.merge(own);
    }

    fn merge(&mut self, mut own: Self) {
        self.row |= own.row;
        self.needs_row |= own.needs_row;
        self.whole_row |= own.whole_row;
        self.is_opaque |= own.is_opaque;
        self.throws_values |= own.throws_values;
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
        self.writes |= !command.only_reads();
        if let Command::Template(template) = command {
            template.operands().for_each(|operand| self.visit(operand, depth));
        }
        let Command::Write(write) = command else { return };
        self.targets(&write.targets, depth);
        let mut clauses: Vec<&Expr> = write.filter.iter().collect();
        if let Some(timeout) = &write.timeout {
            self.visit_outer(timeout, depth);
        }
        match &write.data {
            Data::Set(assignments) => {
                for (path, _, value) in assignments {
                    self.visit_place(path, depth + 1);
                    clauses.push(value);
                }
            }
            Data::Unset(paths) => {
                for path in paths {
                    self.visit_place(path, depth + 1);
                }
            }
            Data::Content(value) | Data::Replace(value) | Data::Merge(value) | Data::Patch(value) => {
                clauses.push(value)
            }
            Data::Empty => {}
        }
        match &write.verb {
            Verb::Insert {
                rows: Rows::Objects(rows),
                ..
            } => clauses.push(rows),
            Verb::Insert {
                rows: Rows::Values(_, rows),
                ..
            } => clauses.extend(rows.iter().flatten()),
            Verb::Relate { from, to } => {
                self.visit_outer(from, depth);
                self.visit_outer(to, depth);
            }
            _ => {}
        }
        if let Some(Output::Projected(projection)) = &write.output {
            clauses.extend(projection.fields().iter().map(|field| &field.expr));
        }
        for clause in clauses {
            self.visit(clause, depth + 1);
        }
    }

    fn param(&mut self, name: &Text, field: Option<&Text>, depth: usize) {
        if matches!((name.as_str(), depth), ("this" | "self", 0) | ("parent", 1)) {
            self.read_row(field);
        }
        let name = if name == "self" { "this".into() } else { name.clone() };
        self.params.insert((name, field.cloned()));
    }

    /// `from_object` says that the path starts at an object, whose own fields take no link to reach.
    fn visit_path(&mut self, path: &[Part], from_object: bool, depth: usize) {
        for (at, part) in path.iter().enumerate() {
            self.visit_part(part, depth);
            // In `author.name`, `author` may be a link, and then `name` is read from another row.
            let may_start_at_link = at > 0 || !from_object;
            self.records |= may_start_at_link && !matches!(part, Part::Method(..) | Part::Call(_));
        }
    }

    fn visit_part(&mut self, part: &Part, depth: usize) {
        self.note_part(part);
        syntax::visit_path(std::slice::from_ref(part), &mut |child, nesting| {
            self.visit_child(child, nesting, depth)
        });
    }

    fn note_part(&mut self, part: &Part) {
        match part {
            Part::Method(name, _) => functions::methods_named(name).for_each(|function| self.note(function)),
            Part::Recurse(recursion) => {
                self.records = true;
                recursion.path.iter().for_each(|part| self.note_part(part));
            }
            _ => {}
        }
    }

    fn note(&mut self, function: &'static functions::Function) {
        self.throws_values |= function.name == "value::expect";
        match function.purity {
            Purity::Pure => {}
            Purity::Session(field) => drop(self.params.insert(("session".into(), Some(field.into())))),
            Purity::Slow => self.slow = true,
            Purity::Clock => self.clock = true,
            Purity::Random => self.random = Some(function.name),
            Purity::Records | Purity::Row => self.records = true,
        }
    }
}

/// The path that a text such as `'address.city'` spells, if it holds nothing but names.
fn plain_path(text: &Value) -> Option<Expr> {
    let names = text.as_text()?.split('.');
    let is_name = |name: &str| !name.is_empty() && name.bytes().all(is_word_byte);
    names
        .clone()
        .all(is_name)
        .then(|| Expr::Path(names.map(|name| Part::Field(name.into())).collect()))
}

fn outer_clauses(select: &Select) -> impl Iterator<Item = &Expr> {
    select.limit.iter().chain(&select.start).chain(&select.timeout)
}

fn row_clauses(select: &Select) -> impl Iterator<Item = &Expr> {
    let fields = select.projection.fields();
    let order = select.order.iter().map(|order| &order.by);
    fields
        .iter()
        .map(|field| &field.expr)
        .chain(&select.filter)
        .chain(order)
}
