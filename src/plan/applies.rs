//! The sub-plans that a plan runs for each row: its links, FETCHes and subqueries.
//!
//! They are found in the query's text, so this is what is *expected*. A link of no declared type may
//! lead elsewhere, and a function may read more. Nothing may be unsafe for that reason.

use std::sync::Arc;

use super::links::likely_target;
use super::selection::{Tables, can_pin};
use super::steps::branches;
use crate::catalog::Table;
use crate::query::syntax::{
    Columns, Expr, Nesting, Operator, Part, Select, Step, field_names, target_table, visit_path,
};
use crate::query::{ColumnTypes, Pin, Scope};
use crate::value::Text;

/// The most sub-plans that are listed for one query.
const MAX_APPLIES: usize = 64;

pub struct Apply {
    pub table: Arc<Table>,
    pub kind: ApplyKind,
    /// What is known of the rows that it reads, from the plan around it.
    pub pins: Vec<Pin>,
    pub columns: Columns,
    pub children: Vec<Apply>,
}

pub enum ApplyKind {
    /// Through this field.
    Link(Text),
    Subquery(Arc<Select>),
}

impl Apply {
    /// Calls `visit` with this sub-plan and all below it.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Self)) {
        visit(self);
        self.children.iter().for_each(|child| child.walk(visit));
    }
}

/// `select` reads `table`, and all of its rows have `pins`. `filter` is its WHERE, folded.
pub fn applies(
    tables: &dyn Tables,
    select: &Select,
    filter: Option<&Expr>,
    table: &Table,
    pins: &[Pin],
    scope: &Scope,
) -> Vec<Apply> {
    Finder {
        tables,
        scope,
        found: 0,
    }
    .in_select(select, filter, table, pins)
}

struct Finder<'a> {
    tables: &'a dyn Tables,
    scope: &'a Scope<'a>,
    found: usize,
}

impl Finder<'_> {
    fn in_select(&mut self, select: &Select, filter: Option<&Expr>, table: &Table, pins: &[Pin]) -> Vec<Apply> {
        let mut applies = Vec::new();
        let mut paths: Vec<&[Text]> = select.summary().row.paths.iter().map(|path| &path[..]).collect();
        paths.sort_unstable();
        paths.dedup();
        for path in paths {
            applies.extend(self.link(table, path, pins, false));
        }
        for fetched in select.fetch.iter().filter_map(Expr::field_names) {
            applies.extend(self.link(table, &fetched, pins, true));
        }
        for clause in select.output_clauses().chain(filter) {
            self.subqueries(clause, pins, &mut applies);
        }
        applies
    }

    fn has_room(&mut self) -> bool {
        self.found += 1;
        self.found <= MAX_APPLIES
    }

    /// `is_fetched` says that the link at the end of the path is followed too.
    fn link(&mut self, table: &Table, path: &[Text], pins: &[Pin], is_fetched: bool) -> Option<Apply> {
        let (field, rest) = path.split_first()?;
        if rest.is_empty() && !is_fetched {
            return None;
        }
        let target = likely_target(self.tables, table, path)?;
        if !self.has_room() {
            return None;
        }
        let pins = renamed(pins, std::slice::from_ref(field), &[]);
        let columns = match rest.first() {
            Some(name) if !is_fetched => Columns::named([name.clone()]),
            _ => Columns::All,
        };
        let children = self.link(&target, rest, &pins, is_fetched).into_iter().collect();
        Some(Apply {
            table: target,
            kind: ApplyKind::Link(field.clone()),
            pins,
            columns,
            children,
        })
    }

    fn subqueries(&mut self, expr: &Expr, pins: &[Pin], applies: &mut Vec<Apply>) {
        if let Expr::Select(select) = expr {
            applies.extend(self.subquery(select, pins));
            return;
        }
        match expr {
            Expr::Path(path) => self.in_path(path, true, pins, applies),
            Expr::Access(start, path) => {
                self.subqueries(start, pins, applies);
                self.in_path(path, false, pins, applies);
            }
            _ => expr.for_each_child(&mut |child, nesting| self.in_child(child, nesting, pins, applies)),
        }
    }

    fn in_child(&mut self, child: &Expr, nesting: Nesting, pins: &[Pin], applies: &mut Vec<Apply>) {
        // Inside `[WHERE …]`, `$parent` is an element and not the row.
        let pins = if nesting == Nesting::Same { pins } else { &[] };
        self.subqueries(child, pins, applies);
    }

    fn in_path(&mut self, path: &[Part], starts_at_row: bool, pins: &[Pin], applies: &mut Vec<Apply>) {
        for (at, part) in path.iter().enumerate() {
            match part {
                Part::Step(step) => self.step(step, if starts_at_row && at == 0 { pins } else { &[] }, applies),
                Part::Recurse(recursion) => self.in_path(&recursion.path, false, pins, applies),
                _ => visit_path(std::slice::from_ref(part), &mut |child, nesting| {
                    self.in_child(child, nesting, pins, applies)
                }),
            }
        }
    }

    /// A step to edges or along references is a subquery, and one to the ends of edges a link.
    /// `pins` are those of the row that it starts from.
    fn step(&mut self, step: &Step, pins: &[Pin], applies: &mut Vec<Apply>) {
        let source = Expr::Access(Expr::Param("parent".into()).into(), vec![Part::Field("id".into())]);
        for branch in branches(step, self.tables).unwrap_or_default() {
            for join in &branch.joins {
                let select = if step.shapes_result() {
                    join.narrowed(step.select().clone(), source.clone())
                } else {
                    join.rows(step, source.clone())
                };
                applies.extend(self.subquery(&select.into(), pins));
            }
            if branch.joins.is_empty()
                && let (Some(end), Some(name)) = (branch.end, branch.target.and_then(target_table))
                && let Ok(Some(table)) = self.tables.find_table(name)
                && self.has_room()
            {
                let select = step.select();
                applies.push(Apply {
                    children: self.in_select(select, select.filter.as_ref(), &table, &[]),
                    table,
                    kind: ApplyKind::Link(end.into()),
                    pins: Vec::new(),
                    columns: select.summary().columns.clone(),
                });
            }
        }
    }

    fn subquery(&mut self, select: &Arc<Select>, outer_pins: &[Pin]) -> Option<Apply> {
        let table = self.tables.find_table(select.table()?).ok()??;
        if !self.has_room() {
            return None;
        }
        let terms = select.filter.iter().flat_map(Expr::conjuncts);
        let pins: Vec<Pin> = terms
            .flat_map(|term| self.pins_of_term(term, &table, outer_pins))
            .collect();
        let children = self.in_select(select, select.filter.as_ref(), &table, &pins);
        let columns = select.summary().columns.clone();
        Some(Apply {
            table,
            kind: ApplyKind::Subquery(select.clone()),
            pins,
            columns,
            children,
        })
    }

    /// What `field = $parent.other` or `field = $param` says about a subquery's rows.
    fn pins_of_term(&self, term: &Expr, table: &Table, outer_pins: &[Pin]) -> Vec<Pin> {
        let Expr::Binary(Operator::Equal | Operator::Exact, pair) = term else {
            return Vec::new();
        };
        let (path, other) = match (pair[0].field_names(), pair[1].field_names()) {
            (Some(path), None) => (path, &pair[1]),
            (None, Some(path)) => (path, &pair[0]),
            _ => return Vec::new(),
        };
        let constant = match other {
            Expr::Access(start, parts) if is_parent(start) => return from_parent(&path, parts, outer_pins),
            Expr::Value(value) => Some(value),
            Expr::Param(name) => self.scope.vars.get(name),
            _ => None,
        };
        let Some(constant) = constant else { return Vec::new() };
        let constant = &constant.without_origin();
        let conformed = table.conform(&path, Operator::Equal, constant).ok().flatten();
        let value = conformed.unwrap_or_else(|| constant.clone()).unmarked();
        if can_pin(&value) {
            vec![Pin {
                path: path.into(),
                value,
            }]
        } else {
            Vec::new()
        }
    }
}

fn is_parent(expr: &Expr) -> bool {
    matches!(expr, Expr::Param(name) if name == "parent")
}

/// The pins of rows whose `path` equals the outer row's `parent_parts`.
fn from_parent(path: &[Text], parent_parts: &[Part], outer_pins: &[Pin]) -> Vec<Pin> {
    match field_names(parent_parts).as_deref() {
        // The field links to the outer row, so all that is known of that row is known through it.
        Some([id]) if id == "id" => renamed(outer_pins, &[], path),
        Some(parent_path) => renamed(outer_pins, parent_path, path),
        None => Vec::new(),
    }
}

/// The pins whose paths start with `from`, with `to` in its place. A row's link to itself is its `id`.
fn renamed(pins: &[Pin], from: &[Text], to: &[Text]) -> Vec<Pin> {
    let rename = |pin: &Pin| {
        let rest = pin.path.strip_prefix(from)?;
        let path = match (to, rest) {
            ([], []) => vec!["id".into()],
            ([_, ..], [id]) if id == "id" => to.to_vec(),
            _ => [to, rest].concat(),
        };
        Some(Pin {
            path: path.into(),
            value: pin.value.clone(),
        })
    };
    pins.iter().filter_map(rename).collect()
}
