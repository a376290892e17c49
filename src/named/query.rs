//! One named query, parsed.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::parameters::free_variables;
use super::targets::Targets;
use crate::budget::Budget;
use crate::catalog::{Catalog, Class, Identity, Place};
use crate::error::{Cause, Error, Result, bail};
use crate::query::syntax::{Expr, Live, Projection, Role, Select, Statement};
use crate::query::{Inputs, parse, parse_as_sync};
use crate::sql::Viewpoint;
use crate::sql::parse::{Prefix, parse_query, split_prefix, starts_with_live};
use crate::value::{Limits, Object, Text};

pub struct NamedQuery {
    pub name: Text,
    pub file_name: Text,
    /// As the file has it, but for its line endings.
    pub text: String,
    pub body: Body,
}

pub enum Body {
    /// Without a leading `LIVE`.
    Sql(Arc<str>),
    SurrealQl(SurrealQl),
}

pub struct SurrealQl {
    /// One statement, or else several between a BEGIN and a COMMIT.
    pub statements: Vec<Statement>,
    /// Set if it is one SELECT with only clauses that SYNC has.
    pub select: Option<Arc<Select>>,
    /// Those that it reads without setting them.
    variables: BTreeSet<Text>,
    targets: Targets,
}

/// The definitions that named queries run under.
#[derive(Clone, Copy)]
pub struct Database<'a> {
    pub catalog: &'a Arc<Catalog>,
    pub place: &'a Place,
}

impl<'a> Database<'a> {
    /// For compiling SQL with no grant or policy in the way.
    pub(super) fn viewpoint(&self) -> Result<Viewpoint<'a>> {
        Viewpoint::of(self.catalog, self.place, &Identity::system(Place::ROOT, Role::Viewer))
    }
}

/// For compiling one query.
pub(super) fn budget(limits: Limits) -> Budget {
    Budget::new(limits, std::time::Duration::from_secs(30), None)
}

impl NamedQuery {
    pub fn language(&self) -> &'static str {
        match self.body {
            Body::Sql(_) => "sql",
            Body::SurrealQl(_) => "surrealql",
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.language() == other.language() && self.text == other.text
    }
}

impl Body {
    pub(super) fn sql(text: &str, limits: Limits) -> Result<Self> {
        let (prefix, text) = split_prefix(text)?;
        if prefix == Prefix::Explain {
            bail!("A named query cannot be an EXPLAIN");
        }
        parse_query(&text, limits)?;
        Ok(Self::Sql(text.into()))
    }

    pub(super) fn surrealql(text: &str, limits: Limits) -> Result<Self> {
        let select = match parse_as_sync(text, limits) {
            Ok((Live::Sync(select), None)) => Some(select),
            Ok(_) => bail!("A named query has no SINCE, and cannot be LIVE CHANGES"),
            Err(error) if starts_with_live(text) => return Err(error),
            Err(_) => None,
        };
        let statements = match &select {
            Some(select) if select.projection == Projection::Diff => {
                bail!("A named query cannot be SELECT DIFF. Select the fields")
            }
            Some(select) => vec![Statement::Expr(Expr::Select(select.clone()))],
            None => as_one_transaction(parse(text, limits)?)?,
        };
        let variables = free_variables(expressions(&statements));
        Ok(Self::SurrealQl(SurrealQl {
            targets: Targets::of(expressions(&statements), &variables)?,
            variables,
            statements,
            select,
        }))
    }
}

fn as_one_transaction(mut statements: Vec<Statement>) -> Result<Vec<Statement>> {
    if let [Statement::Begin, inner @ .., Statement::Commit] = &statements[..] {
        statements = inner.to_vec();
    }
    if expressions(&statements).count() < statements.len() {
        bail!(
            "A named query is one transaction in one database. It cannot have USE, OPTION, KILL or CANCEL, LIVE among other statements, or a BEGIN or COMMIT in the middle"
        );
    }
    if statements.is_empty() {
        bail!("The file has no query");
    }
    if statements.len() > 1 {
        statements.insert(0, Statement::Begin);
        statements.push(Statement::Commit);
    }
    Ok(statements)
}

fn expressions(statements: &[Statement]) -> impl Iterator<Item = &Expr> {
    statements.iter().filter_map(|statement| match statement {
        Statement::Expr(expr) => Some(expr),
        _ => None,
    })
}

impl SurrealQl {
    /// Its statements, without BEGIN and COMMIT.
    pub(super) fn expressions(&self) -> impl Iterator<Item = &Expr> {
        expressions(&self.statements)
    }

    /// What a caller may set. A value must never take the place of a `DEFINE PARAM`.
    pub(super) fn parameters(&self, database: Database) -> Vec<&Text> {
        let is_defined = |name: &Text| database.catalog.get(database.place, Class::Param, name).is_some();
        self.variables.iter().filter(|name| !is_defined(name)).collect()
    }

    pub fn check_values(&self, values: &Object, database: Database) -> Result<()> {
        self.targets.check(values)?;
        let parameters = self.parameters(database);
        let Some((unknown, _)) = values.iter().find(|(name, _)| !parameters.contains(&name)) else {
            return Ok(());
        };
        let names: Vec<&str> = parameters.iter().map(|name| name.as_str()).collect();
        let known = match names[..] {
            [] => "It takes none".into(),
            _ => format!("It takes {}", names.join(", ")),
        };
        let message = format_args!("The query has no parameter `{unknown:.100}`. {known}");
        Err(Error::new(Cause::InvalidParams, message))
    }

    /// What it and the functions that it calls may read and do.
    pub fn inputs(&self, database: Database) -> Inputs {
        let mut inputs = Inputs::default();
        for expr in self.expressions() {
            inputs.add(expr, &|name| database.catalog.function(database.place, name));
        }
        inputs
    }
}
