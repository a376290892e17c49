//! Puts the body of a PL/pgSQL function in its place.
//!
//! The bodies that we take have no loops, so one is a tree of choices. A variable is just the expression that
//! it was last given, and what follows an IF is bound once for each branch that comes to it. The result is a
//! plain expression or relation, which the optimizer sees through like any other.

use std::rc::Rc;

use super::ast::Qualified;
use super::binder::Binder;
use super::coerce::can_convert;
use super::relation::{Output, Relation};
use super::routine::{Declared, Outcome, raise};
use super::scope::{Conflict, Variable, Variables};
use super::subquery::exists;
use super::typed::Typed;
use crate::catalog::postgres::Function as Routine;
use crate::error::Result;
use crate::sql::error::{self, fail, unsupported};
use crate::sql::parse::{parse_expression, parse_query};
use crate::sql::plan::{Expr, Function, Tree};
use crate::sql::plpgsql::{self, DeclaredType, Statement};
use crate::sql::scalar::casts::Context;
use crate::sql::scalar::{Datum, Type};
use crate::value::Text;

/// The statements that are still to run: these, and then those of the blocks around.
#[derive(Clone, Copy)]
struct Rest<'a> {
    statements: &'a [Statement],
    outer: Option<&'a Rest<'a>>,
}

struct Body<'a> {
    routine: &'a Routine,
    declared: &'a Declared,
}

fn message(text: &str) -> Expr {
    Expr::Constant(text.into())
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
                self.declare(&output.name, Some((data_type, None)))?;
            }
        }
        self.declare("found", Some((Type::Bool, None)))?;
        self.assign("found", Typed::bool(Expr::FALSE))?;
        let rest = Rest {
            statements: &program.statements,
            outer: None,
        };
        self.run(rest, &Body { routine, declared })
    }

    fn variables(&mut self) -> Result<&mut Variables> {
        let variables = self.context.variables.as_mut().ok_or_else(error::unexpected_type)?;
        Ok(Rc::make_mut(variables))
    }

    fn run(&mut self, mut rest: Rest, body: &Body) -> Result<Outcome> {
        let (statement, statements) = loop {
            match (rest.statements.split_first(), rest.outer) {
                (Some(split), _) => break split,
                (None, Some(outer)) => rest = *outer,
                (None, None) if body.declared.is_set || !body.routine.outputs.is_empty() => {
                    return self.returned(None, body);
                }
                (None, None) => {
                    let failure = raise("2F005", message("control reached end of function without RETURN"));
                    return Ok(body.declared.failing(failure));
                }
            }
        };
        let rest = Rest { statements, ..rest };
        let outcome = self.nested(|binder| binder.run_statement(statement, rest, body));
        body.declared.deferring_denial(outcome)
    }

    fn run_statement(&mut self, statement: &Statement, rest: Rest, body: &Body) -> Result<Outcome> {
        let declared = body.declared;
        match statement {
            Statement::Declare(name, data_type) => {
                let data_type = self.declared_type(data_type)?;
                self.declare(name, data_type)?;
                self.run(rest, body)
            }
            Statement::Forget(count) => {
                let all = &mut self.variables()?.all;
                all.truncate(all.len().saturating_sub(*count));
                self.run(rest, body)
            }
            Statement::Assign(name, text) => {
                let value = self.evaluate(text)?;
                let value = self.assign(name, value)?.expr;
                let outcome = self.run(rest, body)?;
                if !value.can_fail() || value.has_subquery() {
                    return Ok(outcome);
                }
                // It must fail even where nothing reads the variable.
                let is_evaluated = Expr::call(Function::Evaluated, vec![value], Type::Bool);
                Ok(outcome.or_else(is_evaluated, declared.nothing()))
            }
            Statement::If(condition, then, otherwise) => {
                let condition = self.evaluate(condition)?;
                let condition = self.assignable(condition, &(Type::Bool, None))?.expr;
                let variables = self.context.variables.clone();
                let branch = |statements| Rest {
                    statements,
                    outer: Some(&rest),
                };
                let then = self.run(branch(then), body)?;
                self.context.variables = variables;
                let otherwise = self.run(branch(otherwise), body)?;
                Ok(then.or_else(condition, otherwise))
            }
            Statement::Query { text, into, is_strict } => {
                let rows = self.statement(&parse_query(text, self.budget.limits)?)?;
                self.select_into(rows, into, *is_strict, rest, body)
            }
            Statement::Return(text) => self.returned(text.as_deref(), body),
            Statement::ReturnNext(text) => {
                let value = self.result_value(text.as_deref(), body)?;
                let mut row = Relation::unit();
                let name = Text::default();
                row.outputs.push(Output { name, value });
                self.add_rows(row, rest, body)
            }
            Statement::ReturnQuery(text) => {
                let rows = self.statement(&parse_query(text, self.budget.limits)?)?;
                self.grow(rows.steps.size())?;
                self.assign("found", Typed::bool(exists(rows.steps.clone())))?;
                self.add_rows(rows, rest, body)
            }
            Statement::Raise { sqlstate, message } => {
                let mut parts = Vec::new();
                for part in message {
                    let value = self.evaluate(part)?;
                    let text = self.convert(value, &Type::Text, Context::Explicit)?;
                    parts.push(text.with(Expr::Coalesce(vec![text.expr.clone(), self::message("<NULL>")])));
                }
                let message = self.call_builtin("concat", parts)?.expr;
                Ok(declared.failing(raise(sqlstate, message)))
            }
        }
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

    /// `None` is `record`.
    fn declared_type(&mut self, written: &DeclaredType) -> Result<Option<(Type, Option<i32>)>> {
        let column_type = |binder: &Self, table: Qualified, name: &str| {
            let (_, relation) = binder.find_relation(table)?;
            match relation.columns.iter().find(|column| column.name == name) {
                Some(own) => Ok((
                    binder.schema_type(own.data_type),
                    (own.modifier >= 0).then_some(own.modifier),
                )),
                None => fail!(
                    error::UNDEFINED_COLUMN,
                    "column \"{name}\" of relation \"{table}\" does not exist"
                ),
            }
        };
        Ok(Some(match written {
            DeclaredType::Record => return Ok(None),
            DeclaredType::Named(text) => {
                let cast = parse_expression(&format!("NULL::{text}"), self.budget.limits)?;
                let Some(pg_query::NodeEnum::TypeCast(cast)) = cast.node else {
                    return Err(unsupported(format_args!("The declaration `{text}`")));
                };
                self.written_type(&cast.type_name.ok_or_else(error::unexpected_type)?)?
            }
            DeclaredType::Like(names) => match &names[..] {
                [variable] => (self.evaluate(variable)?.data_type, None),
                [table, column] => column_type(self, Qualified::plain(table), column)?,
                [namespace, name, column] => {
                    let namespace = Some(namespace.as_str());
                    column_type(self, Qualified { namespace, name }, column)?
                }
                _ => return Err(unsupported("This %TYPE")),
            },
        }))
    }

    fn declare(&mut self, name: &str, data_type: Option<(Type, Option<i32>)>) -> Result<()> {
        let is_dynamic = data_type.is_none();
        let (data_type, modifier) = data_type.unwrap_or((Type::Unknown, None));
        self.variables()?.all.push(Variable {
            name: name.into(),
            value: Typed::constant(Datum::Null, data_type),
            modifier,
            is_dynamic,
        });
        Ok(())
    }

    /// Where there is no cast, PL/pgSQL goes through text.
    fn assignable(&mut self, mut value: Typed, target: &(Type, Option<i32>)) -> Result<Typed> {
        if !can_convert(&value.data_type, &target.0, Context::Assignment) {
            let text = self.call_builtin("concat", vec![value.clone()])?;
            let text = text.with(Expr::Case(
                vec![(value.expr.null_test(), Expr::NULL)],
                text.expr.clone().into(),
            ));
            value = self.convert(text, &target.0, Context::Explicit)?;
        }
        self.convert_to_fit(value, target, Context::Assignment)
    }

    /// Gives the variable's new value.
    fn assign(&mut self, name: &str, value: Typed) -> Result<Typed> {
        let Some(place) = self.variables()?.place_of(name) else {
            return Err(unsupported(format_args!(
                "An assignment to `{name}`, which is no plain variable,"
            )));
        };
        let variable = &self.variables()?.all[place];
        let target = (variable.value.data_type.clone(), variable.modifier);
        let value = match variable.is_dynamic {
            true => value,
            false => self.assignable(value, &target)?,
        };
        self.variables()?.all[place].value = value.clone();
        Ok(value)
    }

    fn select_into(
        &mut self,
        mut rows: Relation,
        into: &[Text],
        is_strict: bool,
        rest: Rest,
        body: &Body,
    ) -> Result<Outcome> {
        self.grow(rows.steps.size() * (into.len() + 2))?;
        let is_found = exists(rows.steps.clone());
        if !is_strict {
            rows.keep_first_row();
        }
        let mut outputs = std::mem::take(&mut rows.outputs);
        if let [name] = into {
            let variables = self.variables()?;
            let variable = variables.place_of(name).map(|place| &variables.all[place]);
            if variable.is_some_and(|variable| variable.is_dynamic || variable.value.fields().is_some()) {
                let fields = outputs
                    .drain(..)
                    .map(|output| Ok((output.name, self.known(output.value)?)));
                let value = Typed::record("record", fields.collect::<Result<_>>()?);
                let name = name.clone();
                outputs.push(Output { name, value });
            }
        }
        let mut outputs = outputs.into_iter();
        let mut checked = Expr::TRUE;
        for name in into {
            let Some(output) = outputs.next() else {
                self.assign(name, Typed::constant(Datum::Null, Type::Unknown))?;
                continue;
            };
            let value = self.only_value(Relation {
                outputs: vec![output],
                ..rows.clone()
            })?;
            checked = self.assign(name, value)?.expr;
        }
        self.assign("found", Typed::bool(is_found.clone()))?;
        let outcome = self.run(rest, body)?;
        if !is_strict {
            return Ok(outcome);
        }
        // Reading the value fails if there are several rows.
        let is_one = Expr::And(vec![
            is_found,
            Expr::call(Function::Evaluated, vec![checked], Type::Bool),
        ]);
        let failure = body.declared.failing(raise("P0002", message("query returned no rows")));
        Ok(outcome.or_else(is_one, failure))
    }

    /// The value of RETURN or RETURN NEXT, or else that of the OUT parameters.
    fn result_value(&mut self, text: Option<&str>, body: &Body) -> Result<Typed> {
        let value = match text {
            Some(text) => self.evaluate(text)?,
            None => {
                let mut fields = Vec::new();
                for output in &body.routine.outputs {
                    let variables = self.variables()?;
                    let place = variables.place_of(&output.name).ok_or_else(error::unexpected_type)?;
                    fields.push((output.name.clone(), variables.all[place].value.clone()));
                }
                match fields.len() {
                    1 => fields.remove(0).1,
                    _ => Typed::record("record", fields),
                }
            }
        };
        self.assignable(value, &(body.declared.data_type.clone(), None))
    }

    fn returned(&mut self, text: Option<&str>, body: &Body) -> Result<Outcome> {
        if body.declared.is_set {
            return Ok(Outcome::Rows(Vec::new()));
        }
        Ok(Outcome::Value(self.result_value(text, body)?.expr))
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
