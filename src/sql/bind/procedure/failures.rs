//! A statement fails where it stands, even if nothing reads its value, and an EXCEPTION clause catches that.
//!
//! Under such a clause, each statement is a choice too: if its value fails, the handler runs, with the variables
//! as they are at that point.

use super::{Body, Rest};
use crate::error::Result;
use crate::sql::bind::binder::Binder;
use crate::sql::bind::routine::Outcome;
use crate::sql::bind::typed::Typed;
use crate::sql::plan::{Expr, Failures, Function, Part, Tree, evaluated, may_have_several_rows};
use crate::sql::plpgsql::{CAUGHT_ERROR, Handler, Statement};
use crate::sql::scalar::Type;

pub(super) struct Handlers<'a> {
    list: &'a [Handler],
    /// How many variables there were at the start of the block.
    variables: usize,
    /// What follows the block.
    rest: Rest<'a>,
}

pub(super) fn caught(value: Expr) -> Expr {
    Expr::call(Function::Caught, vec![value], Type::Text)
}

impl Body<'_> {
    /// What of a value must be worked out where its statement stands, and not only where it is read.
    pub(super) fn parts_to_test(&self, value: &Expr) -> Vec<Expr> {
        if !value.can_fail() {
            return Vec::new();
        }
        // A later block must not catch the error of this statement.
        if self.has_handlers || !value.has_subquery() {
            return vec![value.clone()];
        }
        let failures = Failures::of_steps(&[], vec![value.clone()]);
        let counts_rows = value.contains(|part| matches!(part, Part::Expr(expr) if may_have_several_rows(expr)));
        // A lookup by `auth.uid()` is not worth running twice.
        match failures.depend_on_rows || counts_rows {
            true => vec![value.clone()],
            false => failures.guards,
        }
    }
}

impl Binder<'_> {
    pub(super) fn run_try(
        &mut self,
        statements: &[Statement],
        list: &[Handler],
        rest: Rest,
        body: &Body,
    ) -> Result<Outcome> {
        let variables = self.variables()?.all.len();
        let handlers = Handlers { list, variables, rest };
        let tried = Rest {
            handlers: Some(&handlers),
            ..rest.after(statements)
        };
        self.run(tried, body)
    }

    /// Goes on with `next` once a value has been worked out, whether or not `next` reads it.
    pub(super) fn evaluating(
        &mut self,
        value: Expr,
        rest: Rest,
        body: &Body,
        next: impl FnOnce(&mut Self) -> Result<Outcome>,
    ) -> Result<Outcome> {
        if rest.handlers.is_some() {
            return self.catching(&value, rest, body, next);
        }
        let outcome = next(self)?;
        Ok(match self.test_of(body.parts_to_test(&value))? {
            Some(test) => body.declared.after(test, outcome),
            None => outcome,
        })
    }

    /// Goes on with `next`, or with a handler if there is one and the value fails.
    pub(super) fn catching(
        &mut self,
        value: &Expr,
        rest: Rest,
        body: &Body,
        next: impl FnOnce(&mut Self) -> Result<Outcome>,
    ) -> Result<Outcome> {
        if rest.handlers.is_none() || !value.can_fail() {
            return next(self);
        }
        self.grow(value.size())?;
        let passed = self.run_aside(next)?;
        let handled = self.handle(evaluated(vec![value.clone()]), rest.handlers, body)?;
        Ok(passed.or_else(caught(value.clone()).null_test(), handled))
    }

    /// What becomes of the error of a value that is known to fail.
    pub(super) fn handle(&mut self, failure: Expr, handlers: Option<&Handlers>, body: &Body) -> Result<Outcome> {
        let Some(handlers) = handlers else {
            return Ok(body.declared.failing(failure));
        };
        self.grow(3 * failure.size())?;
        self.variables()?.all.truncate(handlers.variables);
        let sqlstate = Typed::new(caught(failure.clone()), Type::Text);
        let mut branches = Vec::new();
        for handler in handlers.list {
            let outcome = self.run_aside(|binder| {
                binder.add_variable("sqlstate", sqlstate.clone())?;
                binder.add_variable(CAUGHT_ERROR, Typed::bool(failure.clone()))?;
                let end = handlers.rest.after(&[Statement::Forget(2)]);
                binder.run(end.after(&handler.statements), body)
            })?;
            let mut tests = Vec::new();
            for prefix in &handler.prefixes {
                let args = vec![self.copy(&sqlstate)?, Typed::constant(prefix.as_str(), Type::Text)];
                tests.push(self.call_builtin("starts_with", args)?.expr);
            }
            branches.push((Expr::any(tests), outcome));
        }
        let mut outcome = match handlers.list.iter().any(Handler::catches_all) {
            true => body.declared.failing(failure),
            false => self.handle(failure, handlers.rest.handlers, body)?,
        };
        for (is_caught, handled) in branches.into_iter().rev() {
            outcome = handled.or_else(is_caught, outcome);
        }
        Ok(outcome)
    }
}
