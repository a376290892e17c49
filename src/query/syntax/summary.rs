//! Which fields of its row an expression reads, and the facts about a SELECT that are worked out once.

use std::sync::{Arc, OnceLock};

use super::walk::{Nesting, visit_path};
use super::{Expr, Part, Projection, Select};
use crate::query::functions::{Purity, methods_named};
use crate::value::digest::Digest;
use crate::value::{Object, Text, Value};

/// Field names, one for each step: `author.name`.
pub type FieldPath = Arc<[Text]>;

/// The paths that are read from a row. Each is cut before its first part that is not a field.
#[derive(Clone, Debug, Default)]
pub struct RowPaths {
    pub paths: Vec<FieldPath>,
    /// The row is also used whole (`$this`, `*`), or by a name that is not known yet (`type::field($x)`).
    pub is_whole: bool,
}

/// The top-level fields of a row that something depends on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Columns {
    #[default]
    All,
    /// Sorted, and each once.
    Only(Arc<[Text]>),
}

/// Which names stand for the row in question, at some place in an expression.
#[derive(Clone, Copy)]
struct Names {
    /// `$this`, and a bare field.
    this: bool,
    parent: bool,
}

impl Names {
    const OWN_ROW: Self = Self {
        this: true,
        parent: false,
    };

    fn inside(self, nesting: Nesting) -> Self {
        match nesting {
            Nesting::Same => self,
            Nesting::Inner => Self {
                this: false,
                parent: self.this,
            },
            Nesting::Outer => Self {
                this: self.this,
                parent: self.this,
            },
        }
    }

    fn is_row(self, expr: &Expr) -> bool {
        match expr {
            Expr::Param(name) if name == "this" || name == "self" => self.this,
            Expr::Param(name) if name == "parent" => self.parent,
            _ => false,
        }
    }
}

impl RowPaths {
    pub fn of(expr: &Expr) -> Self {
        let mut found = Self::default();
        found.add(expr);
        found
    }

    pub fn add(&mut self, expr: &Expr) {
        self.visit(expr, Names::OWN_ROW);
    }

    fn visit(&mut self, expr: &Expr, names: Names) {
        match expr {
            Expr::Path(path) if names.this => self.add_path(path),
            Expr::Access(start, path) if names.is_row(start) => {
                self.add_path(path);
                // `start` itself is not visited: only this path of the row is read.
                self.visit_inside(path, names);
                return;
            }
            Expr::Param(_) if names.is_row(expr) => self.is_whole = true,
            Expr::Command(_) | Expr::Policies(_) => self.is_whole = true,
            _ => {}
        }
        self.is_whole |= takes_path_as_text(expr);
        expr.for_each_child(&mut |child, nesting| self.visit(child, names.inside(nesting)));
    }

    fn visit_inside(&mut self, path: &[Part], names: Names) {
        self.is_whole |= path.iter().any(is_row_method);
        visit_path(path, &mut |child, nesting| self.visit(child, names.inside(nesting)));
    }

    fn add_path(&mut self, path: &[Part]) {
        if let Some(Part::Step(_)) = path.first() {
            self.paths.push(["id".into()].into());
            return;
        }
        let names = path.iter().map_while(|part| match part {
            Part::Field(name) => Some(name.clone()),
            _ => None,
        });
        let names: FieldPath = names.collect();
        if names.is_empty() {
            self.is_whole = true;
        } else {
            self.paths.push(names);
        }
    }

    pub fn columns(&self) -> Columns {
        if self.is_whole {
            Columns::All
        } else {
            Columns::named(self.paths.iter().map(|path| path[0].clone()))
        }
    }
}

/// Such text can hold any expression, `$parent` too.
fn takes_path_as_text(expr: &Expr) -> bool {
    let is_text = |clause: &Expr| !matches!(clause, Expr::Path(_));
    match expr {
        Expr::Call(function, _) => function.purity == Purity::Row,
        Expr::Path(path) | Expr::Access(_, path) => path.iter().any(is_row_method),
        Expr::Select(select) => select.omit.iter().chain(&select.fetch).any(is_text),
        _ => false,
    }
}

fn is_row_method(part: &Part) -> bool {
    match part {
        Part::Method(name, _) => methods_named(name).any(|function| function.purity == Purity::Row),
        Part::Recurse(recursion) => recursion.path.iter().any(is_row_method),
        _ => false,
    }
}

impl Columns {
    pub fn named(names: impl IntoIterator<Item = Text>) -> Self {
        let mut names: Vec<Text> = names.into_iter().collect();
        names.sort_unstable();
        names.dedup();
        Self::Only(names.into())
    }

    pub fn includes(&self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.iter().any(|own| own == name),
        }
    }

    #[must_use]
    pub fn and(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Only(_), Self::Only(others)) if others.is_empty() => self.clone(),
            (Self::Only(names), Self::Only(others)) => Self::named(names.iter().chain(others.iter()).cloned()),
            _ => Self::All,
        }
    }

    /// Whether a write makes a row, deletes it, or alters one of these columns.
    pub fn differ(&self, before: Option<&Object>, after: Option<&Object>) -> bool {
        let (Some(before), Some(after)) = (before, after) else {
            return before.is_some() || after.is_some();
        };
        let Self::Only(names) = self else { return true };
        names.iter().any(|name| match (before.get(name), after.get(name)) {
            (Some(old), Some(new)) => !old.is_identical(new) || before.original(name) != after.original(name),
            (before, after) => before.is_some() != after.is_some(),
        })
    }

    /// The part of a row that these columns name.
    pub fn pick(&self, row: &Value) -> Value {
        match (self, row) {
            (Self::Only(names), _) if names.is_empty() => Value::None,
            (Self::Only(_), Value::Object(fields)) => {
                let picked = fields.iter().filter(|(name, _)| self.includes(name));
                Value::Object(picked.cloned().collect())
            }
            _ => row.clone(),
        }
    }
}

/// Facts about a SELECT that follow from its text alone.
#[derive(Debug)]
pub struct Summary {
    /// What it reads of each of its own rows.
    pub row: RowPaths,
    pub columns: Columns,
    /// What it reads of the row around it, as a subquery.
    pub outer_columns: Columns,
    /// Every param that it names.
    pub params: Vec<Text>,
    /// It calls a `fn::` or takes a path as text, so it may use more than it names.
    pub is_open: bool,
    digest: OnceLock<u128>,
}

/// Where a [`Select`] keeps its summary. It is no part of the statement: a copy starts without one,
/// since the copy may be edited.
#[derive(Debug, Default)]
pub struct SummaryCell(OnceLock<Box<Summary>>);

impl Clone for SummaryCell {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for SummaryCell {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Select {
    pub fn summary(&self) -> &Summary {
        self.summary.0.get_or_init(|| Box::new(Summary::of(self)))
    }

    /// Equal for SELECTs that say the same.
    pub fn digest(&self) -> u128 {
        *self.summary().digest.get_or_init(|| {
            let mut digest = Digest::default();
            digest.text(&self.to_string());
            // Planning puts constants into WHERE that the text does not tell apart.
            if let Some(filter) = &self.filter {
                filter.walk(&mut |part| {
                    if let Expr::Value(constant) = part {
                        digest.value(constant);
                    }
                });
            }
            digest.finish()
        })
    }
}

impl Summary {
    fn of(select: &Select) -> Self {
        let has_text_paths = select
            .omit
            .iter()
            .chain(&select.fetch)
            .any(|clause| !matches!(clause, Expr::Path(_)));
        let selects_all = matches!(
            select.projection,
            Projection::Diff | Projection::Fields { all: true, .. }
        );

        let mut row = RowPaths {
            paths: Vec::new(),
            is_whole: selects_all || has_text_paths,
        };
        select.row_clauses().for_each(|clause| row.add(clause));
        select.row_paths().for_each(|path| row.add(&Expr::Path(path.to_vec())));
        select
            .aliases()
            .for_each(|alias| row.visit_inside(alias, Names::OWN_ROW));

        let mut outer = RowPaths {
            paths: Vec::new(),
            is_whole: has_text_paths,
        };
        select.for_each_child(&mut |child, nesting| outer.visit(child, Names::OWN_ROW.inside(nesting)));

        let mut params = Vec::new();
        let mut is_open = has_text_paths;
        select.for_each_child(&mut |child, _| {
            child.walk(&mut |expr| match expr {
                Expr::Param(name) => params.push(name.clone()),
                Expr::Custom(..) | Expr::Command(_) => is_open = true,
                _ => is_open |= takes_path_as_text(expr),
            });
        });
        params.sort_unstable();
        params.dedup();

        Self {
            columns: row.columns(),
            row,
            outer_columns: outer.columns(),
            params,
            is_open,
            digest: OnceLock::new(),
        }
    }
}
