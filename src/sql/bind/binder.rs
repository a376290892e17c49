//! What binding one query keeps track of: its columns, its parameters, and whose rights apply at each point.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use super::scope::Variables;
use super::typed::Typed;
use crate::budget::Budget;
use crate::catalog::Table;
use crate::catalog::postgres::{Grantees, Oid, Role, Schema};
use crate::error::{Cause, Error, Result};
use crate::sql::error::{self, fail};
use crate::sql::plan::{Column, Columns, Expr, MAX_PLAN_SIZE, SETTINGS, Tree};
use crate::sql::scalar::{Collation, Type};
use crate::value::Text;

/// PostgreSQL's own bound.
const MAX_PARAMETERS: usize = 65_535;

pub fn parameter_column(number: usize) -> Column {
    Column(SETTINGS.0 + number as u32)
}

/// Finds a mirror by its name here.
pub type Mirrors<'a> = &'a dyn Fn(&Text) -> Option<Arc<Table>>;

/// What decides which rows and columns can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reader {
    /// A system user, who sees everything.
    System,
    /// The mirrors' own `PERMISSIONS`.
    Rules,
    /// PostgreSQL's grants and policies for this role.
    Role(Oid),
}

pub struct Binder<'a> {
    pub(super) schema: &'a Schema,
    pub(super) mirrors: Mirrors<'a>,
    pub(super) budget: &'a Budget,
    pub(super) default_collation: Collation,
    pub(super) context: Context,
    /// The functions that are being put in place, outermost first.
    pub(super) open_functions: Vec<Oid>,
    /// The type of each, once its use has told.
    pub parameters: Vec<Option<Type>>,
    pub tables_read: BTreeSet<Oid>,
    /// The computed columns whose value may be an error.
    pub(super) fallible: Columns,
    /// The number of the next column.
    pub width: u32,
    size: usize,
}

/// Whose SQL is being bound: the user's, or that of a policy, a view or a function.
#[derive(Clone)]
pub(super) struct Context {
    /// `current_user`, whom functions are run for.
    pub user: Reader,
    pub user_name: Text,
    /// Whom tables are read for. In a view, that is its owner.
    pub reader: Reader,
    /// It holds on through printed SQL, for the functions that are called from there.
    pub search_path: Rc<[Text]>,
    /// PostgreSQL has resolved its names already, and printed them in full.
    pub is_printed: bool,
    /// It is not the user's, and may meet rows that they cannot see.
    pub is_private: bool,
    /// How many calls of VOLATILE functions have been bound in it.
    pub volatile_calls: usize,
    /// It decides what a policy shows.
    pub is_in_policy: bool,
    /// It is a common table that nothing reads. PostgreSQL checks no grants there but those on schemas.
    pub is_never_run: bool,
    /// `SET row_security = off`: a table under policies is an error.
    pub refuses_policies: bool,
    /// The tables whose policies are being put in place.
    pub open_policies: Vec<Oid>,
    pub variables: Option<Rc<Variables>>,
    /// The columns that its own queries fill have this number or a higher one.
    pub first_column: u32,
}

impl<'a> Binder<'a> {
    pub fn new(schema: &'a Schema, mirrors: Mirrors<'a>, reader: Reader, user_name: Text, budget: &'a Budget) -> Self {
        Self {
            schema,
            mirrors,
            budget,
            default_collation: super::types::default_collation(schema),
            context: Context {
                user: reader,
                user_name,
                reader,
                search_path: schema.search_path.iter().cloned().collect(),
                is_printed: false,
                is_private: false,
                volatile_calls: 0,
                is_in_policy: false,
                is_never_run: false,
                refuses_policies: false,
                open_policies: Vec::new(),
                variables: None,
                first_column: 0,
            },
            open_functions: Vec::new(),
            parameters: Vec::new(),
            tables_read: BTreeSet::new(),
            fallible: Columns::new(),
            width: 1,
            size: 0,
        }
    }

    pub fn new_column(&mut self) -> Column {
        self.width += 1;
        self.size += 1;
        Column(self.width - 1)
    }

    /// The optimizer may put a computed column's expression in its place, so that counts too.
    pub(super) fn may_fail(&self, expr: &Expr) -> bool {
        expr.can_fail() || !expr.free().is_disjoint(&self.fallible)
    }

    pub(super) fn grow(&mut self, size: usize) -> Result<()> {
        self.size += size;
        if self.size > MAX_PLAN_SIZE {
            fail!(
                error::PROGRAM_LIMIT_EXCEEDED,
                "The query is too complex, with its policies, views and functions put in place. Split it into several"
            );
        }
        Ok(())
    }

    /// For a value that the plan needs in two places. Copies of copies grow fast, so they are counted.
    pub(super) fn copy(&mut self, value: &Typed) -> Result<Typed> {
        self.grow(value.expr.size())?;
        Ok(value.clone())
    }

    /// Binds one level further down.
    pub(super) fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.grow(1)?;
        let budget = self.budget;
        budget.descend(|| work(self))
    }

    pub(super) fn within<T>(&mut self, context: Context, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.context, context);
        let result = self.nested(work);
        self.context = outer;
        result
    }

    /// For SQL that PostgreSQL has printed from its catalog.
    pub(super) fn printed_context(&self) -> Context {
        Context {
            is_printed: true,
            is_private: true,
            variables: None,
            ..self.context.clone()
        }
    }

    /// Gives an error the position of the syntax at this byte of the user's text, unless it has one.
    pub(super) fn at<T>(&self, location: i32, result: Result<T>) -> Result<T> {
        result.map_err(|error| match (error.cause(), u32::try_from(location)) {
            (Cause::Sql { position: None, .. }, Ok(location)) if !self.context.is_private => {
                error::at_position(&error, Some(location + 1))
            }
            _ => error,
        })
    }

    pub(super) fn role(&self, reader: Reader) -> Option<&'a Role> {
        match reader {
            Reader::Role(oid) => Some(self.schema.roles.get(&oid).unwrap_or(Role::NOBODY)),
            Reader::System | Reader::Rules => None,
        }
    }

    pub(super) fn is_granted(&self, reader: Reader, grantees: &Grantees) -> bool {
        self.role(reader).is_none_or(|role| role.has_privilege(grantees))
    }

    /// Whose rights a view or a `SECURITY DEFINER` function has. Rules and system users know no owners.
    pub(super) fn as_owner(&self, owner: Oid) -> Reader {
        match self.context.user {
            Reader::Role(_) => Reader::Role(owner),
            other => other,
        }
    }

    pub(super) fn parameter(&mut self, number: i32) -> Result<Typed> {
        let number = usize::try_from(number).unwrap_or(0);
        if !(1..=MAX_PARAMETERS).contains(&number) {
            fail!(error::UNDEFINED_PARAMETER, "there is no parameter ${number}");
        }
        if self.parameters.len() < number {
            self.parameters.resize(number, None);
        }
        let data_type = self.parameters[number - 1].clone().unwrap_or(Type::Unknown);
        Ok(Typed::column(parameter_column(number), data_type))
    }
}

pub(super) fn permission_denied(kind: &str, name: &str) -> Error {
    error::error(
        error::INSUFFICIENT_PRIVILEGE,
        format_args!("permission denied for {kind} {name}"),
    )
}
