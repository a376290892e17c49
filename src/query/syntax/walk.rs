//! The one traversal of the syntax tree. Analyses are written on top of it.

use std::ops::Bound;

use super::{Algorithm, Command, Data, Expr, Output, Part, Rows, Select, Verb, Write};

/// Which row a child is evaluated on, seen from the expression around it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nesting {
    /// The same row, with the same `$parent`.
    Same,
    /// A row of its own, whose `$parent` is the row around it: a subquery's WHERE, or `[WHERE …]`.
    Inner,
    /// The row around it, which `$parent` names too: a subquery's FROM and LIMIT.
    Outer,
}

pub type Visitor<'v, 'a> = &'v mut dyn FnMut(&'a Expr, Nesting);

impl Expr {
    /// Calls `visit` with each expression directly inside this one.
    pub fn for_each_child<'a>(&'a self, visit: Visitor<'_, 'a>) {
        let mut same = |child: &'a Self| visit(child, Nesting::Same);
        match self {
            Self::Value(_) | Self::Param(_) | Self::Break | Self::Continue | Self::Policies(_) => {}
            Self::Path(path) => visit_path(path, visit),
            Self::Access(start, path) => {
                same(start);
                visit_path(path, visit);
            }
            Self::Array(items)
            | Self::And(items)
            | Self::Or(items)
            | Self::Block(items)
            | Self::Call(_, items)
            | Self::Custom(_, items) => items.iter().for_each(same),
            Self::Object(entries) => entries.iter().for_each(|(_, value)| same(value)),
            Self::Record(_, inner)
            | Self::Not(inner)
            | Self::Negate(inner)
            | Self::Return(inner)
            | Self::Throw(inner) => same(inner),
            Self::Cast(cast) | Self::Coerce(cast) => same(&cast.1),
            Self::Closure(lambda) => same(&lambda.body),
            Self::Search(search) => search.for_each_child(&mut same),
            Self::Let(_, binding) => same(&binding.1),
            Self::Binary(_, pair) | Self::For(_, pair) => pair.iter().for_each(same),
            Self::Range(range) => {
                for bound in [&range.0, &range.1] {
                    if let Bound::Included(inner) | Bound::Excluded(inner) = bound {
                        same(inner);
                    }
                }
            }
            Self::If(branches, otherwise) => {
                for (condition, body) in branches {
                    same(condition);
                    same(body);
                }
                otherwise.as_deref().into_iter().for_each(same);
            }
            Self::Select(select) => select.for_each_child(visit),
            Self::Command(command) => match &**command {
                Command::Write(write) => visit_write(write, visit),
                Command::Template(template) => template.operands().for_each(same),
                _ => {}
            },
        }
    }

    /// Calls `visit` with this expression and all that is inside it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Self)) {
        visit(self);
        self.for_each_child(&mut |child, _| child.walk(visit));
    }

    /// Whether `test` holds for this expression or one inside it.
    pub fn contains(&self, test: impl Fn(&Self) -> bool) -> bool {
        let mut is_found = false;
        self.walk(&mut |expr| is_found |= test(expr));
        is_found
    }
}

impl Select {
    pub fn for_each_child<'a>(&'a self, visit: Visitor<'_, 'a>) {
        for expr in self.from.iter().chain(&self.limit).chain(&self.start) {
            visit(expr, Nesting::Outer);
        }
        if let Some(timeout) = &self.timeout {
            visit(timeout, Nesting::Same);
        }
        for expr in self.row_clauses() {
            visit(expr, Nesting::Inner);
        }
        for path in self.row_paths().chain(self.aliases()) {
            visit_path(path, &mut |expr, _| visit(expr, Nesting::Inner));
        }
    }

    /// The expressions that are evaluated for each row.
    pub fn row_clauses(&self) -> impl Iterator<Item = &Expr> {
        self.filter.iter().chain(self.output_clauses())
    }

    /// Those of them that are evaluated after WHERE.
    pub fn output_clauses(&self) -> impl Iterator<Item = &Expr> {
        let fields = self.projection.fields().iter().map(|field| &field.expr);
        let order = self.order.iter().map(|order| &order.by);
        fields.chain(order).chain(&self.omit).chain(&self.fetch)
    }

    /// The paths of GROUP BY and SPLIT.
    pub fn row_paths(&self) -> impl Iterator<Item = &[Part]> {
        self.group.iter().flatten().chain(&self.split).map(Vec::as_slice)
    }

    /// The paths after `AS`. They are written to, but their indexes and filters are evaluated.
    pub fn aliases(&self) -> impl Iterator<Item = &[Part]> {
        self.projection
            .fields()
            .iter()
            .filter_map(|field| field.alias.as_deref())
    }
}

pub fn visit_path<'a>(path: &'a [Part], visit: Visitor<'_, 'a>) {
    for part in path {
        match part {
            Part::Method(_, args) | Part::Call(args) => args.iter().for_each(|arg| visit(arg, Nesting::Same)),
            Part::Index(index) => visit(index, Nesting::Same),
            Part::Where(condition) => visit(condition, Nesting::Inner),
            Part::Pick(picks) => picks.iter().for_each(|(_, pick)| visit(pick, Nesting::Inner)),
            Part::Step(step) => visit(step.subquery(), Nesting::Same),
            Part::Recurse(recursion) => {
                if let Some(Algorithm::Shortest(goal)) = &recursion.algorithm {
                    visit(goal, Nesting::Same);
                }
                visit_path(&recursion.path, visit);
            }
            Part::Field(_) | Part::All | Part::Last | Part::Optional | Part::Repeat => {}
        }
    }
}

fn visit_write<'a>(write: &'a Write, visit: Visitor<'_, 'a>) {
    for target in &write.targets {
        visit(target, Nesting::Outer);
    }
    if let Some(timeout) = &write.timeout {
        visit(timeout, Nesting::Same);
    }
    match &write.verb {
        Verb::Insert {
            rows: Rows::Objects(rows),
            ..
        } => visit(rows, Nesting::Outer),
        Verb::Insert {
            rows: Rows::Values(_, rows),
            ..
        } => {
            rows.iter().flatten().for_each(|value| visit(value, Nesting::Outer));
        }
        Verb::Relate { from, to } => {
            visit(from, Nesting::Outer);
            visit(to, Nesting::Outer);
        }
        _ => {}
    }
    let mut inner = |child: &'a Expr| visit(child, Nesting::Inner);
    write.filter.iter().for_each(&mut inner);
    match &write.data {
        Data::Set(assignments) => assignments.iter().for_each(|(_, _, value)| inner(value)),
        Data::Content(value) | Data::Replace(value) | Data::Merge(value) | Data::Patch(value) => inner(value),
        Data::Empty | Data::Unset(_) => {}
    }
    if let Some(Output::Projected(projection)) = &write.output {
        projection.fields().iter().for_each(|field| inner(&field.expr));
    }
}
