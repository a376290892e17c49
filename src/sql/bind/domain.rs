//! A domain is its base type, with constraints that are tested wherever a value is converted to it.

use super::ast::Qualified;
use super::binder::Binder;
use super::relation::Output;
use super::routine::raise;
use super::scope::{Item, Scope};
use super::table::inside;
use super::typed::Typed;
use crate::catalog::postgres::{Oid, TypeKind};
use crate::error::Result;
use crate::sql::error;
use crate::sql::parse::parse_expression;
use crate::sql::plan::{Expr, Quantified, evaluated};
use crate::sql::scalar::Type;

/// How the catalog lists NOT NULL among the checks. PostgreSQL prints a real one in parentheses.
const NOT_NULL: &str = "VALUE IS NOT NULL";

impl Binder<'_> {
    /// `None` if this is the name of another kind of type.
    pub(super) fn find_domain(&self, name: Qualified) -> Result<Option<Oid>> {
        if name.may_be_built_in() && Type::named(name.name).is_some() {
            return Ok(None);
        }
        for namespace in self.namespaces_for(name)? {
            let mut types = self.schema.types.iter();
            if let Some((oid, stored)) = types.find(|(_, own)| own.namespace == namespace && own.name == name.name) {
                return Ok(matches!(stored.kind, TypeKind::Domain { .. }).then_some(*oid));
            }
        }
        Ok(None)
    }

    /// The same value, which fails if the type is a domain that does not allow it.
    pub(super) fn check_domain(&mut self, value: Typed, oid: Oid) -> Result<Typed> {
        let schema = self.schema;
        let Some(stored) = schema.types.get(&oid) else {
            return Ok(value);
        };
        let (base, checks) = match &stored.kind {
            TypeKind::Domain { base, checks, .. } => (*base, checks),
            TypeKind::Array { element } => return self.check_elements(value, *element),
            _ => return Ok(value),
        };
        let name = &stored.name;
        let mut violations = Vec::new();
        for check in checks {
            let holds = self.constraint(check, &value);
            let holds = holds.map_err(|error| inside(&error, format_args!("In the domain {name}")))?;
            let (state, problem) = match check.as_str() {
                NOT_NULL => (
                    error::NOT_NULL_VIOLATION,
                    format!("domain {name} does not allow null values"),
                ),
                _ => (
                    error::CHECK_VIOLATION,
                    format!("value for domain {name} violates check constraint {check}"),
                ),
            };
            violations.push((holds.negated(), raise(state, Expr::Constant(problem.into()))));
        }
        let mut value = self.check_domain(value, base)?;
        if !violations.is_empty() {
            value.expr = Expr::Case(violations, value.expr.into());
        }
        Ok(value)
    }

    /// The same for each element of an array.
    pub(super) fn check_elements(&mut self, array: Typed, oid: Oid) -> Result<Typed> {
        let element = self.new_column();
        let checked = self.check_domain(Typed::column(element, self.schema_type(oid)), oid)?;
        if checked.expr.is_trivial() {
            return Ok(array);
        }
        let all_pass = Expr::Quantified(Box::new(Quantified {
            is_all: true,
            array: self.copy(&array)?.expr,
            element,
            test: evaluated(vec![checked.expr]),
        }));
        Ok(array.with(Expr::Case(vec![(all_pass, array.expr.clone())], Expr::NULL.into())))
    }

    fn constraint(&mut self, text: &str, value: &Typed) -> Result<Expr> {
        let output = Output {
            name: "value".into(),
            value: self.copy(value)?,
        };
        let items = [Item::of(None, vec![output])];
        self.within(self.printed_context(), |binder| {
            let condition = parse_expression(text, binder.budget.limits)?;
            binder.condition(&condition, &Scope::EMPTY.inner(&items, "a domain"), "CHECK")
        })
    }
}
