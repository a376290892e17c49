//! A domain is calculated with as its base type. A cast to one also tests its constraints.

use pg_query::protobuf::TypeName;

use super::ast::Qualified;
use super::binder::Binder;
use super::relation::Output;
use super::routine::raise;
use super::scope::{Item, Scope};
use super::typed::Typed;
use crate::catalog::postgres::{DataType, TypeKind};
use crate::error::Result;
use crate::sql::error::{self, unsupported};
use crate::sql::parse::parse_expression;
use crate::sql::plan::Expr;
use crate::sql::scalar::Type;

impl<'a> Binder<'a> {
    /// `value` has been cast to the base of the type that is written.
    pub(super) fn within_domain(&mut self, value: Typed, written: &TypeName) -> Result<Typed> {
        let mut refusals = Vec::new();
        let mut next = self.own_type(Qualified::of(&written.names)?)?;
        while let Some(DataType { name, kind, .. }) = next
            && let TypeKind::Domain { base, checks, .. } = kind
        {
            if !checks.is_empty() && !written.array_bounds.is_empty() {
                return Err(unsupported(format_args!("A cast to an array of the domain {name}")));
            }
            for check in checks {
                let is_violated = Expr::Not(self.check_on(check, &value)?.into());
                let message = format!("value for domain {name} violates check constraint {check}");
                refusals.push((
                    is_violated,
                    raise(error::CHECK_VIOLATION, Expr::Constant(message.into())),
                ));
            }
            next = self.schema.types.get(base);
        }
        if refusals.is_empty() {
            return Ok(value);
        }
        let expr = Expr::Case(refusals, value.expr.into());
        Ok(Typed { expr, ..value })
    }

    fn own_type(&self, name: Qualified) -> Result<Option<&'a DataType>> {
        if name.may_be_built_in() && Type::named(name.name).is_some() {
            return Ok(None);
        }
        let schema = self.schema;
        let in_namespace = |namespace| {
            let mut types = schema.types.values();
            types.find(|stored| stored.namespace == namespace && stored.name == name.name)
        };
        Ok(self.namespaces_for(name)?.into_iter().find_map(in_namespace))
    }

    fn check_on(&mut self, check: &str, value: &Typed) -> Result<Expr> {
        let subject = Output {
            name: "value".into(),
            value: self.copy(value)?,
        };
        let items = [Item::of(None, vec![subject])];
        self.within(self.printed_context(), |binder| {
            let node = parse_expression(check, binder.budget.limits)?;
            binder.condition(&node, &Scope::EMPTY.inner(&items, "a domain's constraint"), "CHECK")
        })
    }
}
