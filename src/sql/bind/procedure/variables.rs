//! Declarations and assignments.

use std::rc::Rc;

use super::{Body, Rest};
use crate::catalog::postgres::Oid;
use crate::error::Result;
use crate::sql::bind::ast::Qualified;
use crate::sql::bind::binder::Binder;
use crate::sql::bind::coerce::can_convert;
use crate::sql::bind::relation::{Output, Relation};
use crate::sql::bind::routine::Outcome;
use crate::sql::bind::scope::{Variable, Variables};
use crate::sql::bind::typed::Typed;
use crate::sql::error::{self, fail, unsupported};
use crate::sql::parse::parse_expression;
use crate::sql::plan::{Column, Expr, Step, Tree, evaluated};
use crate::sql::plpgsql::DeclaredType;
use crate::sql::scalar::casts::Context;
use crate::sql::scalar::{Datum, Type};
use crate::value::Text;

/// A larger value is not copied to each use of its variable, but gets a column.
const MAX_COPIED: usize = 256;

/// A type, its modifier, and the OID of what may be a domain.
type Declaration = (Type, Option<i32>, Option<Oid>);

impl Body<'_> {
    /// Most functions never name FOUND, and need not work it out.
    pub(super) fn reads_found(&self) -> bool {
        self.routine.body.to_ascii_lowercase().contains("found")
    }
}

impl Binder<'_> {
    pub(super) fn variables(&mut self) -> Result<&mut Variables> {
        let variables = self.context.variables.as_mut().ok_or_else(error::unexpected_type)?;
        Ok(Rc::make_mut(variables))
    }

    pub(super) fn variable_named(&mut self, name: &str) -> Result<&mut Variable> {
        let variables = self.variables()?;
        match variables.place_of(name) {
            Some(place) => Ok(&mut variables.all[place]),
            None => Err(unsupported(format_args!(
                "An assignment to `{name}`, which is no plain variable,"
            ))),
        }
    }

    pub(super) fn add_variable(&mut self, name: &str, value: Typed) -> Result<&mut Variable> {
        Ok(self.variables()?.all.push_mut(Variable {
            name: name.into(),
            value,
            modifier: None,
            domain: None,
            is_dynamic: false,
        }))
    }

    pub(super) fn declare(&mut self, name: &str, written: &DeclaredType) -> Result<()> {
        let (data_type, modifier, domain) = self.declared_type(written)?;
        let variable = self.add_variable(name, Typed::constant(Datum::Null, data_type))?;
        variable.modifier = modifier;
        variable.domain = domain;
        variable.is_dynamic = matches!(written, DeclaredType::Record);
        Ok(())
    }

    fn declared_type(&mut self, written: &DeclaredType) -> Result<Declaration> {
        match written {
            DeclaredType::Record => Ok((Type::Unknown, None, None)),
            DeclaredType::Named(text) => {
                let cast = parse_expression(&format!("NULL::{text}"), self.budget.limits)?;
                let Some(pg_query::NodeEnum::TypeCast(cast)) = cast.node else {
                    return Err(unsupported(format_args!("The declaration `{text}`")));
                };
                let written = cast.type_name.ok_or_else(error::unexpected_type)?;
                let (data_type, modifier) = self.written_type(&written)?;
                let domain = self.find_domain(Qualified::of(&written.names)?)?;
                Ok((data_type, modifier, domain.filter(|_| written.array_bounds.is_empty())))
            }
            DeclaredType::Like(names) => match &names[..] {
                [variable] => Ok((self.evaluate(variable)?.data_type, None, None)),
                [table, column] => self.column_type(Qualified::plain(table), column),
                [namespace, name, column] => {
                    let namespace = Some(namespace.as_str());
                    self.column_type(Qualified { namespace, name }, column)
                }
                _ => Err(unsupported("This %TYPE")),
            },
        }
    }

    fn column_type(&self, table: Qualified, name: &str) -> Result<Declaration> {
        let (_, relation) = self.find_relation(table)?;
        let Some(own) = relation.columns.iter().find(|column| column.name == name) else {
            fail!(
                error::UNDEFINED_COLUMN,
                "column \"{name}\" of relation \"{table}\" does not exist"
            );
        };
        let modifier = (own.modifier >= 0).then_some(own.modifier);
        Ok((self.schema_type(own.data_type), modifier, Some(own.data_type)))
    }

    /// Where there is no cast, PL/pgSQL goes through text.
    pub(super) fn assignable(&mut self, mut value: Typed, target: &(Type, Option<i32>)) -> Result<Typed> {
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

    fn fit_to_variable(&mut self, value: Typed, name: &str) -> Result<Typed> {
        let variable = self.variable_named(name)?;
        if variable.is_dynamic {
            return Ok(value);
        }
        let target = (variable.value.data_type.clone(), variable.modifier);
        let domain = variable.domain;
        let value = self.assignable(value, &target)?;
        match domain {
            Some(domain) => self.check_domain(value, domain),
            None => Ok(value),
        }
    }

    /// Gives these variables their values, and runs the rest.
    pub(super) fn assign_and_run(
        &mut self,
        mut values: Vec<(Text, Typed)>,
        rest: Rest,
        body: &Body,
    ) -> Result<Outcome> {
        let mut columns = Vec::new();
        let mut tested = Vec::new();
        for (name, value) in &mut values {
            *value = self.fit_to_variable(value.take(), name)?;
            let is_large = value.expr.size() > MAX_COPIED;
            if name != "found" && (!is_large || rest.handlers.is_some()) {
                tested.push(value.expr.clone());
            }
            if is_large {
                let column = self.variable_column();
                columns.push((column, std::mem::replace(&mut value.expr, Expr::Column(column))));
            }
        }
        self.evaluating(evaluated(tested), rest, body, |binder| {
            for (name, value) in values {
                binder.variable_named(&name)?.value = value;
            }
            let mut outcome = binder.run(rest, body)?;
            for (column, value) in columns {
                outcome = binder.with_column(column, value, outcome, body)?;
            }
            Ok(outcome)
        })
    }

    /// What each variable of an INTO gets from a query that has at most one row.
    pub(super) fn values_for(&mut self, into: &[Text], mut rows: Relation) -> Result<Vec<(Text, Typed)>> {
        let mut outputs = std::mem::take(&mut rows.outputs).into_iter();
        let value_of = |binder: &mut Self, output: Output| {
            let outputs = vec![output];
            binder.only_value(Relation {
                outputs,
                ..rows.clone()
            })
        };
        if let [name] = into
            && let variable = self.variable_named(name)?
            && (variable.is_dynamic || variable.value.fields().is_some())
        {
            let fields = outputs.map(|output| Ok((output.name, self.known(output.value)?)));
            let fields: Vec<(Text, Typed)> = fields.collect::<Result<_>>()?;
            let null = |(name, value): &(Text, Typed)| (name.clone(), value.with(Expr::NULL));
            let nulls = Typed::record("record", fields.iter().map(null).collect());
            let value = Typed::record("record", fields);
            let row = value_of(
                self,
                Output {
                    name: name.clone(),
                    value,
                },
            )?;
            // With no row, it is a record of NULLs and not NULL itself.
            let value = nulls.with(Expr::Coalesce(vec![row.expr, nulls.expr.clone()]));
            return Ok(vec![(name.clone(), value)]);
        }
        let mut values = Vec::new();
        for name in into {
            let value = match outputs.next() {
                Some(output) => value_of(self, output)?,
                None => Typed::constant(Datum::Null, Type::Unknown),
            };
            values.push((name.clone(), value));
        }
        Ok(values)
    }

    /// Later queries take it for an argument of the function, and not for a column of an outer query.
    pub(super) fn variable_column(&mut self) -> Column {
        let column = self.new_column();
        self.context.first_column = self.width;
        column
    }

    /// Works a value out ahead of an outcome, which reads it from this column.
    pub(super) fn with_column(
        &mut self,
        column: Column,
        value: Expr,
        mut outcome: Outcome,
        body: &Body,
    ) -> Result<Outcome> {
        if !body.parts_to_test(&value).is_empty() {
            outcome = body.declared.after(Expr::Column(column), outcome);
        }
        // The optimizer would copy a computed column to each of its uses again.
        let prepare = Step::Prepare(column, value);
        Ok(match outcome {
            Outcome::Value(outcome) => {
                let result = self.new_column();
                Outcome::Value(Expr::scalar(vec![prepare, Step::Compute(result, outcome)], result))
            }
            Outcome::Rows(mut all) => {
                self.grow(prepare.size() * all.len().saturating_sub(1))?;
                all.iter_mut().for_each(|rows| rows.steps.insert(0, prepare.clone()));
                Outcome::Rows(all)
            }
        })
    }
}
