//! The relational steps of a plan.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use super::block::Block;
use super::cover::Cover;
use super::expr::{Call, Column, Comparator, Expr, SortKey};
use super::stored::Stored;
use crate::catalog::Table;
use crate::catalog::postgres::Oid;
use crate::query;
use crate::sql::builtins::Builtin;
use crate::sql::scalar::{Collation, Type};
use crate::value::Text;

pub type Steps = Vec<Step>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Scan(Box<Scan>),
    Filter(Expr),
    Compute(Column, Expr),
    /// Computes a value ahead of its use. If that fails, the error is raised where the column is read.
    Prepare(Column, Expr),
    /// What follows and can fail must not be moved before this, where it could meet rows that a view hides.
    /// Those come from the steps before it whose columns have this number or a higher one.
    Barrier(Column),
    Rows(Box<Rows>),
    /// A left join: the rows of these steps or, if there are none, one row with NULL in these columns.
    Optional(Steps, Vec<Column>),
    /// The rows of each branch. All compute the same columns.
    Union(Vec<Steps>),
    Aggregate(Box<Aggregate>),
    Limit(Box<Limit>),
    Window(Box<Window>),
    Recursive(Box<Recursive>),
    /// A join with a subquery's result, which is kept and shared. The optimizer's last pass makes it a [`Lookup`].
    Shared(Steps, Vec<(SortKey, Expr)>, Vec<Column>),
    Lookup(Box<Lookup>),
}

impl Step {
    /// Follows a condition that all later steps must wait for, such as that of an IF. The binder gives out no column 0.
    pub const BARRIER_FOR_ALL: Self = Self::Barrier(Column(0));
}

/// The rows of a mirror that pass a condition.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scan {
    pub table: Mirror,
    pub relation: Oid,
    pub columns: Vec<ScanColumn>,
    /// It has the policies, and ahead of them only tests that cannot fail on a row. No row leaves the scan
    /// before it has passed, so no expression of the user's meets a hidden one.
    pub condition: Expr,
    pub permissions: Permissions,
    /// Conditions that later steps test. They only narrow what is read, and one that fails narrows nothing.
    pub hints: Vec<Expr>,
    /// The condition gives the whole key one value.
    pub is_unique: bool,
    pub cover: Cover,
    /// The stored fields that `columns` come from.
    pub fields: query::syntax::Columns,
}

/// What decides which rows of a scan the user may see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Permissions {
    None,
    /// They are in the condition. The number is equal where they give the same answers.
    Policies(u128),
    /// The table's `PERMISSIONS`.
    Rules,
}

#[derive(Clone, Debug)]
pub struct Mirror {
    pub table: Arc<Table>,
    /// How many columns its record id has.
    pub key_length: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ScanColumn {
    pub column: Column,
    pub name: Text,
    pub source: Source,
    pub data_type: Type,
    pub collation: Collation,
    pub is_not_null: bool,
    /// Its place in the record id.
    pub key_place: Option<usize>,
    /// Set if an index can test it.
    pub stored: Option<Stored>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// A field, and PostgreSQL's text for rows that do not have it yet.
    Field(Text, Option<String>),
    /// The bytes of the record id, which tell the row from all others.
    RowKey,
    /// A query may name it, but must not need it.
    Unfollowed,
}

/// Functions that give rows, side by side. The shorter ones are filled up with NULL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rows {
    pub calls: Vec<(Call, Vec<Column>)>,
    /// Counts the rows from 1.
    pub ordinal: Column,
}

/// Its rows have the columns of `keys` and `carried` as one of the group's rows has them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Aggregate {
    pub input: Steps,
    /// With none, there is one group even if there are no rows.
    pub keys: Vec<SortKey>,
    /// Columns that follow from the keys.
    pub carried: Vec<Column>,
    pub calls: Vec<AggregateCall>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AggregateCall {
    pub output: Column,
    pub kind: AggregateKind,
    pub builtin: &'static Builtin,
    pub args: Vec<Column>,
    pub types: Arc<[Type]>,
    pub result: Type,
    pub collation: Collation,
    pub filter: Option<Column>,
    pub is_distinct: bool,
    /// The order in which it takes its rows. Under DISTINCT, rows that are equal by it count once.
    pub order: Vec<SortKey>,
    pub hides_errors: bool,
}

/// How an aggregate follows its rows as they come and go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AggregateKind {
    Count,
    Sum,
    Average,
    /// The first or the last of its order.
    Least,
    Greatest,
    /// It is worked out again from all of the group's rows.
    Fold,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Limit {
    pub input: Steps,
    /// No two rows are equal by it.
    pub order: Vec<SortKey>,
    pub offset: Expr,
    pub count: Expr,
    /// The columns that later steps read.
    pub carried: Vec<Column>,
    /// Set if the input starts with a scan that only has to be read up to some point.
    pub bound: Option<Bound>,
}

/// The leading keys of an order, as far as they follow from the row of the first scan.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bound(pub Vec<(SortKey, Expr)>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub input: Steps,
    pub partition: Vec<SortKey>,
    /// Rows that are equal by it are *peers*.
    pub order: Vec<SortKey>,
    /// Puts peers in order.
    pub ties: Vec<SortKey>,
    pub calls: Vec<WindowCall>,
    /// `DISTINCT ON`: only the first row of each partition comes out.
    pub is_first_only: bool,
    /// The input's columns that the calls and later steps read.
    pub carried: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WindowCall {
    pub output: Column,
    pub function: WindowFunction,
    pub args: Vec<Column>,
    pub frame: Frame,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile,
    Lag,
    Lead,
    FirstValue,
    LastValue,
    NthValue,
    Aggregate(Box<AggregateCall>),
}

/// The rows of its partition that a window function looks at.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub start: Edge,
    pub end: Edge,
    pub exclusion: Exclusion,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Edge {
    Unbounded,
    CurrentRow,
    Peers,
    /// So many rows ahead, or back.
    Rows {
        offset: Column,
        is_preceding: bool,
    },
    /// The same in groups of peers.
    Groups {
        offset: Column,
        is_preceding: bool,
    },
    /// Where `key` reaches the value that the current row has in `limit`.
    Value {
        key: SortKey,
        limit: Column,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Exclusion {
    None,
    CurrentRow,
    Group,
    Ties,
}

/// `WITH RECURSIVE`
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Recursive {
    pub base: Steps,
    pub next: Steps,
    /// Where `next` finds the rows of the round before, as an array of records.
    pub working: Column,
    /// Both compute these. Those of a type that can be compared have its comparator.
    pub outputs: Vec<(Column, Option<Comparator>)>,
    pub is_distinct: bool,
    /// Bytes that tell a row from all others, and sort by its round.
    pub position: Column,
}

/// A join with the rows of a block.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lookup {
    pub block: Arc<Block>,
    pub args: Vec<Column>,
    /// The values that the block's key must have.
    pub key: Vec<Expr>,
    pub outputs: Vec<Column>,
}

impl Step {
    /// The steps whose rows it needs all of, before it gives one.
    pub fn input(&self) -> Option<&Steps> {
        match self {
            Self::Aggregate(aggregate) => Some(&aggregate.input),
            Self::Limit(limit) => Some(&limit.input),
            Self::Window(window) => Some(&window.input),
            _ => None,
        }
    }

    pub fn input_mut(&mut self) -> Option<&mut Steps> {
        match self {
            Self::Aggregate(aggregate) => Some(&mut aggregate.input),
            Self::Limit(limit) => Some(&mut limit.input),
            Self::Window(window) => Some(&mut window.input),
            _ => None,
        }
    }

    /// Whether it needs all of its input before it gives a row.
    pub fn is_blocking(&self) -> bool {
        self.input().is_some() || matches!(self, Self::Recursive(_))
    }

    /// Whether it gives at most one row for each that it is given.
    pub fn is_single(&self) -> bool {
        match self {
            Self::Filter(_) | Self::Compute(..) | Self::Prepare(..) | Self::Barrier(_) => true,
            Self::Scan(scan) => scan.is_unique,
            Self::Optional(steps, _) | Self::Shared(steps, ..) => steps.iter().all(Self::is_single),
            Self::Aggregate(aggregate) => aggregate.keys.is_empty(),
            Self::Limit(limit) => limit.count == Expr::Constant(1_i64.into()),
            Self::Rows(_) | Self::Union(_) | Self::Window(_) | Self::Recursive(_) | Self::Lookup(_) => false,
        }
    }
}

impl Scan {
    pub fn column(&self, column: Column) -> Option<&ScanColumn> {
        self.columns.iter().find(|own| own.column == column)
    }

    /// The one of its columns that an expression is, if any.
    pub fn column_in(&self, expr: &Expr) -> Option<&ScanColumn> {
        self.column(expr.as_column()?)
    }
}

impl Deref for Mirror {
    type Target = Table;

    fn deref(&self) -> &Table {
        &self.table
    }
}

impl PartialEq for Mirror {
    fn eq(&self, other: &Self) -> bool {
        self.space == other.space
    }
}

impl Eq for Mirror {}

impl Hash for Mirror {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.space.hash(state);
    }
}
