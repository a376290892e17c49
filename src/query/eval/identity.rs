//! Finds the subqueries with which a rule looks its user up. They are longer ways to write `$auth.org`, so what
//! they find missing must equal nothing too.

use super::{PROTECTED_PARAMS, Scope};
use crate::query::syntax::{Expr, Operator, Select};

impl Scope<'_> {
    /// Whether this is `SELECT … FROM $auth` or `SELECT … FROM user WHERE id = $auth`, in a rule.
    /// The rows that it reads are then parts of the identity.
    pub fn selects_identity(&self, select: &Select) -> bool {
        self.finds_by_identity(select, &|field| field.field_names().is_some_and(|path| path == ["id"]))
    }

    /// Whether this is such a subquery, or one like `SELECT … FROM member WHERE user = $auth`.
    /// Its result is then a part of the identity.
    pub fn looks_up_identity(&self, select: &Select) -> bool {
        self.finds_by_identity(select, &|field| field.field_names().is_some())
    }

    fn finds_by_identity(&self, select: &Select, is_key: &dyn Fn(&Expr) -> bool) -> bool {
        self.in_rule
            && (select.from.iter().all(|target| self.names_identity(target))
                || select
                    .filter
                    .as_ref()
                    .is_some_and(|filter| self.requires_identity(filter, is_key)))
    }

    /// Whether the condition holds only where a key matches the identity.
    fn requires_identity(&self, condition: &Expr, is_key: &dyn Fn(&Expr) -> bool) -> bool {
        match condition {
            Expr::And(terms) => terms.iter().any(|term| self.requires_identity(term, is_key)),
            Expr::Binary(Operator::Equal | Operator::Exact | Operator::In | Operator::Contains, pair) => {
                let [left, right] = &**pair;
                (is_key(left) && self.names_identity(right)) || (is_key(right) && self.names_identity(left))
            }
            _ => false,
        }
    }

    fn names_identity(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Param(name) if PROTECTED_PARAMS.contains(&name.as_str()) => true,
            Expr::Param(name) => self.vars.get(name).is_some_and(|value| value.is_of_identity()),
            Expr::Value(value) => value.is_of_identity(),
            Expr::Access(start, _) => self.names_identity(start),
            _ => false,
        }
    }
}
