//! Puts the body of a PL/pgSQL function in its place.
//!
//! The bodies that we take have no loops, so one is a tree of choices. A variable is just the expression that
//! it was last given, and what follows an IF is bound once for each branch that comes to it. The result is a
//! plain expression or relation, which the optimizer sees through like any other. Where that would grow too
//! large, a value gets a column (`variables`), and branches come together again (`merge`).

mod failures;
mod merge;
mod variables;

use super::binder::Binder;
use super::relation::{Output, Relation};
use super::routine::{Declared, Outcome, raise};
use super::scope::Conflict;
use super::subquery::exists;
use super::typed::Typed;
use crate::catalog::postgres::Function as Routine;
use crate::error::Result;
use crate::sql::error::{self, fail, sqlstate, unsupported};
use crate::sql::parse::parse_query;
use crate::sql::plan::{Expr, Step, Tree, evaluated};
use crate::sql::plpgsql::{self, Statement};
use crate::sql::scalar::casts::Context;
use crate::sql::scalar::{Datum, Type};
use crate::value::Text;
use failures::Handlers;
use merge::Merge;

const SMALL_FORKS: usize = 2;
const SMALL_BYTES: usize = 1024;

/// The statements that are still to run: these, and then those of the blocks around.
#[derive(Clone, Copy, Default)]
struct Rest<'a> {
    statements: &'a [Statement],
    outer: Option<&'a Rest<'a>>,
    /// What catches an error of these statements.
    handlers: Option<&'a Handlers<'a>>,
}

#[derive(Clone, Copy)]
struct Body<'a> {
    routine: &'a Routine,
    result_type: &'a Type,
    /// What the statements at hand give: the function's result, or the state of a merge.
    declared: &'a Declared,
    merge: Option<&'a Merge>,
    has_handlers: bool,
    /// It costs little to bind what follows each of its branches anew.
    is_small: bool,
    /// It gives nothing and hides every error, as a function for logging does.
    is_silent: bool,
}

impl<'a> Rest<'a> {
    /// These statements first.
    fn after(&'a self, statements: &'a [Statement]) -> Self {
        Self {
            statements,
            outer: Some(self),
            handlers: self.handlers,
        }
    }
}

fn message(text: &str) -> Expr {
    Expr::Constant(text.into())
}

fn is_void(data_type: &Type) -> bool {
    matches!(data_type, Type::Other(name) if name == "void")
}

/// `EXCEPTION WHEN OTHERS THEN NULL` is around all of them.
fn hides_every_error(statements: &[Statement]) -> bool {
    statements.iter().all(|statement| match statement {
        Statement::Declare(_, _, None) | Statement::Forget(_) => true,
        Statement::Try(_, handlers) => {
            matches!(&handlers[..], [only] if only.catches_all() && only.statements.is_empty())
        }
        _ => false,
    })
}

/// Whether a condition holds, if constant arguments tell. An optional one that is NULL often spares a long branch.
fn known_truth(condition: &Expr) -> Option<bool> {
    match condition {
        Expr::Constant(Datum::Bool(holds)) => Some(*holds),
        Expr::IsNull(value) if let Expr::Constant(datum) = &**value => Some(datum.is_null()),
        Expr::Not(inner) => known_truth(inner).map(|holds| !holds),
        _ => None,
    }
}

/// Works out every value of every row, and is false.
fn all_evaluated(rows: &Relation) -> Expr {
    let values = rows.outputs.iter().map(|output| output.value.expr.clone());
    let test = Step::Filter(evaluated(values.collect()).negated());
    Expr::exists([&rows.steps[..], &[test]].concat())
}

impl Binder<'_> {
    pub(super) fn procedure(&mut self, routine: &Routine, declared: &Declared) -> Result<Outcome> {
        let program = plpgsql::parse(&routine.body, self.budget.limits)?;
        self.variables()?.conflict = match program.variable_conflict.as_str() {
            "use_column" => Conflict::Column,
            "use_variable" => Conflict::Variable,
            _ => Conflict::Error,
        };
        for (output, (_, data_type)) in routine.outputs.iter().zip(declared.columns()) {
            if self.variables()?.place_of(&output.name).is_none() {
                self.add_variable(&output.name, Typed::constant(Datum::Null, data_type))?;
            }
        }
        self.add_variable("found", Typed::bool(Expr::FALSE))?;
        let all: Vec<&Statement> = program.statements.iter().flat_map(Statement::walk).collect();
        let forks = all.iter().filter(|statement| statement.has_several_ways()).count();
        let body = Body {
            routine,
            result_type: &declared.data_type,
            declared,
            merge: None,
            is_small: forks <= SMALL_FORKS && routine.body.len() <= SMALL_BYTES,
            has_handlers: all.iter().any(|statement| matches!(statement, Statement::Try(..))),
            is_silent: is_void(&declared.data_type) && hides_every_error(&program.statements),
        };
        let rest = Rest {
            statements: &program.statements,
            ..Rest::default()
        };
        let outcome = self.run(rest, &body)?;
        // It was bound only to make sure that it writes nothing.
        if body.is_silent {
            return self.run(Rest::default(), &body);
        }
        Ok(outcome)
    }

    fn run(&mut self, mut rest: Rest, body: &Body) -> Result<Outcome> {
        let (statement, statements) = loop {
            match (rest.statements.split_first(), rest.outer) {
                (Some(split), _) => break split,
                (None, Some(outer)) => rest = *outer,
                (None, None) => return self.at_end(body),
            }
        };
        let rest = Rest { statements, ..rest };
        let outcome = self.nested(|binder| match binder.merge_for(statement, rest, body)? {
            Some(merge) => binder.run_merged(statement, &merge, rest, body),
            None => binder.run_statement(statement, rest, body),
        });
        // PostgreSQL checks the rights of a statement only when it runs it.
        outcome.or_else(|error| match sqlstate(&error) {
            Some(state @ error::INSUFFICIENT_PRIVILEGE) => self.handle(
                raise(state, Expr::Constant(error.message().into())),
                rest.handlers,
                body,
            ),
            _ => Err(error),
        })
    }

    fn at_end(&mut self, body: &Body) -> Result<Outcome> {
        if let Some(merge) = body.merge {
            return self.state_at_end(merge);
        }
        if body.declared.is_set || !body.routine.outputs.is_empty() || is_void(body.result_type) {
            return self.run_statement(&Statement::Return(None), Rest::default(), body);
        }
        let failure = raise("2F005", message("control reached end of function without RETURN"));
        Ok(body.declared.failing(failure))
    }

    fn run_statement(&mut self, statement: &Statement, rest: Rest, body: &Body) -> Result<Outcome> {
        match statement {
            Statement::Declare(name, data_type, text) => {
                let value = text.as_deref().map(|text| self.evaluate(text)).transpose()?;
                self.declare(name, data_type)?;
                let value = value.unwrap_or(Typed::constant(Datum::Null, Type::Unknown));
                self.assign_and_run(vec![(name.clone(), value)], rest, body)
            }
            Statement::Forget(count) => {
                let all = &mut self.variables()?.all;
                all.truncate(all.len().saturating_sub(*count));
                self.run(rest, body)
            }
            Statement::Assign(name, text) => {
                let value = self.evaluate(text)?;
                self.assign_and_run(vec![(name.clone(), value)], rest, body)
            }
            Statement::If(condition, then, otherwise) => {
                let condition = self.evaluate(condition)?;
                let condition = self.assignable(condition, &(Type::Bool, None))?.expr;
                if let Some(holds) = known_truth(&condition) {
                    return self.run(rest.after(if holds { then } else { otherwise }), body);
                }
                self.catching(&condition, rest, body, |binder| {
                    let then = binder.run_aside(|binder| binder.run(rest.after(then), body))?;
                    let otherwise = binder.run(rest.after(otherwise), body)?;
                    Ok(then.or_else(condition.clone(), otherwise))
                })
            }
            Statement::Try(statements, handlers) => self.run_try(statements, handlers, rest, body),
            Statement::Diagnostics if body.is_silent => self.run(rest, body),
            Statement::Diagnostics => Err(unsupported("GET DIAGNOSTICS")),
            Statement::Query { text, into, is_strict } => {
                let rows = self.statement(&parse_query(text, self.budget.limits)?)?;
                let copies =
                    into.len().saturating_sub(1) + usize::from(body.reads_found()) + 2 * usize::from(*is_strict);
                self.grow(rows.steps.size() * copies)?;
                match is_strict {
                    true => self.select_one_into(rows, into, rest, body),
                    false => self.select_into(rows, into, rest, body),
                }
            }
            Statement::Return(_) if body.routine.returns_set => Ok(body.returning(Expr::NULL)),
            Statement::Return(text) => {
                let value = self.result_value(text.as_deref(), body)?.expr;
                self.catching(&value, rest, body, |_| Ok(body.returning(value.clone())))
            }
            Statement::ReturnNext(text) => {
                let value = self.result_value(text.as_deref(), body)?;
                let tested = value.expr.clone();
                let mut row = Relation::unit();
                let name = Text::default();
                row.outputs.push(Output { name, value });
                self.catching(&tested, rest, body, |binder| binder.add_rows(row, rest, body))
            }
            Statement::ReturnQuery(text) => self.return_query(text, rest, body),
            Statement::Raise { sqlstate, message } => {
                let mut parts = Vec::new();
                for part in message {
                    let value = self.evaluate(part)?;
                    let text = self.convert(value, &Type::Text, Context::Explicit)?;
                    parts.push(text.with(Expr::Coalesce(vec![text.expr.clone(), self::message("<NULL>")])));
                }
                let message = self.call_builtin("concat", parts)?.expr;
                self.handle(raise(sqlstate, message), rest.handlers, body)
            }
        }
    }

    /// Binds one branch, and leaves the variables as they were for the next.
    fn run_aside(&mut self, branch: impl FnOnce(&mut Self) -> Result<Outcome>) -> Result<Outcome> {
        self.within(self.context.clone(), branch)
    }

    /// An expression of PL/pgSQL is a query without its SELECT.
    fn evaluate(&mut self, text: &str) -> Result<Typed> {
        let mut rows = self.statement(&parse_query(&format!("SELECT {text}"), self.budget.limits)?)?;
        match &mut rows.outputs[..] {
            [only]
                if only.value.data_type == Type::Unknown && only.value.expr.is_trivial() && rows.steps.len() == 1 =>
            {
                Ok(only.value.take())
            }
            _ => self.only_value(rows),
        }
    }

    /// `INTO STRICT`
    fn select_one_into(&mut self, rows: Relation, into: &[Text], rest: Rest, body: &Body) -> Result<Outcome> {
        let mut later = rows.clone();
        later.limit(Expr::Constant(1_i64.into()), Expr::NULL);
        let none = raise("P0002", message("query returned no rows"));
        let several = raise("P0003", message("query returned more than one row"));
        let mut failures = vec![(exists(rows.steps.clone()).negated(), none)];
        if !rows.is_single() {
            failures.push((exists(later.steps), several));
        }
        let is_one = Expr::Case(failures, Expr::TRUE.into());
        self.evaluating(is_one, rest, body, |binder| binder.select_into(rows, into, rest, body))
    }

    /// PERFORM has no variables to fill.
    fn select_into(&mut self, mut rows: Relation, into: &[Text], rest: Rest, body: &Body) -> Result<Outcome> {
        let is_found = body.reads_found().then(|| Typed::bool(exists(rows.steps.clone())));
        let found = Vec::from_iter(is_found.map(|is_found| ("found".into(), is_found)));
        if into.is_empty() {
            let tested = all_evaluated(&rows);
            return self.evaluating(tested, rest, body, |binder| binder.assign_and_run(found, rest, body));
        }
        rows.keep_first_row();
        let mut values = self.values_for(into, rows)?;
        values.extend(found);
        self.assign_and_run(values, rest, body)
    }

    fn return_query(&mut self, text: &str, rest: Rest, body: &Body) -> Result<Outcome> {
        let rows = self.statement(&parse_query(text, self.budget.limits)?)?;
        self.grow(rows.steps.size())?;
        self.variable_named("found")?.value = Typed::bool(exists(rows.steps.clone()));
        let tested = rest.handlers.map(|_| all_evaluated(&rows));
        let outcome = self.add_rows(rows, rest, body)?;
        let Some(tested) = tested else { return Ok(outcome) };
        // PostgreSQL would keep the rows that its own plan had given until then.
        let refusal = unsupported("Catching an error of RETURN QUERY");
        let refusal = raise(error::FEATURE_NOT_SUPPORTED, Expr::Constant(refusal.message().into()));
        Ok(outcome.or_else(failures::caught(tested).null_test(), body.declared.failing(refusal)))
    }

    /// The value of RETURN or RETURN NEXT, or else that of the OUT parameters.
    fn result_value(&mut self, text: Option<&str>, body: &Body) -> Result<Typed> {
        let value = match text {
            Some(text) => self.evaluate(text)?,
            None if is_void(body.result_type) => return Ok(Typed::constant("", body.result_type.clone())),
            None => {
                let mut fields = Vec::new();
                for output in &body.routine.outputs {
                    fields.push((output.name.clone(), self.variable_named(&output.name)?.value.clone()));
                }
                match fields.len() {
                    1 => fields.remove(0).1,
                    _ => Typed::record("record", fields),
                }
            }
        };
        self.assignable(value, &(body.result_type.clone(), None))
    }

    fn add_rows(&mut self, mut rows: Relation, rest: Rest, body: &Body) -> Result<Outcome> {
        self.conform(&mut rows, body.declared)?;
        let Outcome::Rows(mut later) = self.run(rest, body)? else {
            fail!(
                error::DATATYPE_MISMATCH,
                "cannot use RETURN NEXT or RETURN QUERY in a non-SETOF function"
            );
        };
        later.insert(0, rows);
        Ok(Outcome::Rows(later))
    }
}
