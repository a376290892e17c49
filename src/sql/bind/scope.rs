//! What an expression can name, and what its clause allows.

use std::cell::{Cell, RefCell};

use pg_query::protobuf::{Node, WindowDef};

use super::typed::Typed;
use crate::catalog::postgres::Oid;
use crate::error::Error;
use crate::sql::plan::{AggregateCall, Call, Column, Expr, SETTINGS, SortKey, WindowCall};
use crate::value::Text;

use super::relation::{Output, Relation};

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub items: &'a [Item],
    /// The query around a subquery.
    pub parent: Option<&'a Scope<'a>>,
    pub with: Option<&'a With<'a>>,
    /// Such as `WHERE`, for errors.
    pub clause: &'static str,
    pub allowed: Allowed,
    pub collected: Option<&'a RefCell<Collected>>,
}

/// The calls that give more than a value. Each allows those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Allowed {
    None,
    Aggregates,
    /// Also window functions, and functions that give rows.
    All,
}

/// A table, a subquery, a function or a join in FROM.
#[derive(Clone, Default)]
pub struct Item {
    pub alias: Option<Text>,
    /// For a table that has no alias.
    pub namespace: Option<Text>,
    pub columns: Vec<Named>,
    /// A join with USING shows the columns in its place.
    pub hides_columns: bool,
    /// The type of its whole row, unless that is `record`.
    pub row_type: Option<Text>,
    /// It is a function that gives one value, which is then its whole row.
    pub is_scalar: bool,
    /// On the outer side of a join, a column that is NULL exactly if there is no row.
    pub presence: Option<Column>,
    /// A query that groups by these may use all of its columns.
    pub primary_key: Vec<Column>,
}

#[derive(Clone)]
pub struct Named {
    pub name: Text,
    pub value: Typed,
    /// Why it cannot be used.
    pub denial: Option<Error>,
}

/// A WITH clause. Its queries are bound where they are used.
pub struct With<'a> {
    /// Those that can be named from here.
    pub tables: &'a [Node],
    /// For each of the clause's queries, whether anything has named it yet.
    pub is_bound: &'a [Cell<bool>],
    pub is_recursive: bool,
    /// The scope that the clause stands in.
    pub outer: Scope<'a>,
    /// The one that is being bound, if it may name itself.
    pub own: Option<(&'a str, Option<&'a Working>)>,
}

/// What a recursive query finds under its own name.
pub struct Working {
    pub column: Column,
    pub outputs: Vec<Output>,
    pub uses: Cell<usize>,
}

/// The calls of a select list that need steps of their own.
#[derive(Default)]
pub struct Collected {
    /// The query's own columns have this number or a higher one.
    pub first_column: u32,
    /// From this number on, columns are of the queries around it. Those before are a function's arguments.
    pub first_outer_column: u32,
    pub named_windows: Vec<WindowDef>,
    /// What must be worked out for each row before it is aggregated.
    pub aggregate_inputs: Vec<(Column, Expr)>,
    pub aggregates: Vec<AggregateCall>,
    /// The column of each `GROUPING(…)`, and its arguments.
    pub grouping_calls: Vec<(Column, Vec<Expr>)>,
    pub window_inputs: Vec<(Column, Expr)>,
    pub windows: Vec<CollectedWindow>,
    /// Built-in functions that give rows.
    pub set_calls: Vec<(Call, Vec<Column>)>,
    /// The database's own.
    pub set_relations: Vec<Relation>,
}

pub struct CollectedWindow {
    pub partition: Vec<SortKey>,
    pub order: Vec<SortKey>,
    pub calls: Vec<WindowCall>,
}

/// The parameters and variables of the function that is being put in place, each with its present value.
#[derive(Clone)]
pub struct Variables {
    pub function: Text,
    /// The parameters are the first.
    pub all: Vec<Variable>,
    pub parameters: usize,
    pub conflict: Conflict,
}

#[derive(Clone)]
pub struct Variable {
    pub name: Text,
    pub value: Typed,
    pub modifier: Option<i32>,
    /// Its type as it was declared, if that may be a domain.
    pub domain: Option<Oid>,
    /// It was declared as `record`, and takes the type of whatever it is given.
    pub is_dynamic: bool,
}

/// What a name means that is both a column's and a variable's.
#[derive(Clone, Copy, PartialEq)]
pub enum Conflict {
    Error,
    Column,
    Variable,
}

impl Scope<'static> {
    pub const EMPTY: Self = Self {
        items: &[],
        parent: None,
        with: None,
        clause: "this expression",
        allowed: Allowed::None,
        collected: None,
    };
}

impl<'a> Scope<'a> {
    /// For a clause of a query that stands in this scope.
    pub fn inner(&'a self, items: &'a [Item], clause: &'static str) -> Self {
        Self {
            items,
            parent: Some(self),
            with: self.with,
            clause,
            allowed: Allowed::None,
            collected: None,
        }
    }

    #[must_use]
    pub fn allowing(self, allowed: Allowed, clause: &'static str) -> Self {
        Self {
            allowed,
            clause,
            ..self
        }
    }

    /// Itself, and then those around it.
    pub fn levels(&'a self) -> impl Iterator<Item = &'a Self> {
        std::iter::successors(Some(self), |scope| scope.parent)
    }
}

impl Item {
    pub fn of(alias: Option<Text>, outputs: Vec<Output>) -> Self {
        let named = |Output { name, value }| Named {
            name,
            value,
            denial: None,
        };
        Self {
            alias,
            columns: outputs.into_iter().map(named).collect(),
            ..Self::default()
        }
    }
}

impl Collected {
    pub fn is_own(&self, column: Column) -> bool {
        (self.first_column..SETTINGS.0).contains(&column.0)
    }
}

impl Variables {
    pub fn place_of(&self, name: &str) -> Option<usize> {
        self.all.iter().rposition(|variable| variable.name == name)
    }
}
