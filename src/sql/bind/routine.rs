//! Puts a call of one of the database's own functions in its place.

use super::ast::Qualified;
use super::binder::{Binder, Context, permission_denied};
use super::call::{Called, SetShape};
use super::overload::Match;
use super::relation::{Output, Relation};
use super::scope::{Conflict, Scope, Variable, Variables};
use super::table::inside;
use super::typed::Typed;
use crate::catalog::postgres::{Function as Routine, Oid, Schema};
use crate::error::{Error, Result};
use crate::sql::builtins::{Parameter, Pattern, Returns, Signature};
use crate::sql::error::{self, fail, sqlstate, unsupported};
use crate::sql::parse::{parse_expressions, parse_query};
use crate::sql::plan::{Expr, Function, Step, Tree, evaluated};
use crate::sql::scalar::casts;
use crate::sql::scalar::{Datum, Type};
use crate::value::Text;

/// A function's `SET` of one of these is followed here, or changes how it is run and not what it gives.
const HARMLESS_SETTINGS: &[&str] = &[
    "search_path",
    "row_security",
    "jit",
    "work_mem",
    "statement_timeout",
    "lock_timeout",
    "client_min_messages",
    "plan_cache_mode",
    "max_parallel_workers_per_gather",
];

/// What a function gives, or what is left of one from some statement on.
pub enum Outcome {
    Value(Expr),
    /// Relations with the function's columns, one after another.
    Rows(Vec<Relation>),
}

/// What a function is declared to give.
pub struct Declared {
    pub data_type: Type,
    pub is_set: bool,
}

pub fn raise(state: &str, message: Expr) -> Expr {
    Expr::call(Function::Raise(state.into()), vec![message], Type::Bool)
}

/// Whether it may have an EXCEPTION clause, which must not catch the error of an argument.
fn may_catch(routine: &Routine) -> bool {
    routine.language == "plpgsql" && routine.body.to_ascii_lowercase().contains("exception")
}

impl Declared {
    /// The type of each column of its rows.
    pub fn columns(&self) -> Vec<(Text, Type)> {
        match &self.data_type {
            Type::Record(record) => {
                let fields = record.fields.iter();
                fields
                    .map(|field| (field.name.clone(), field.data_type.clone()))
                    .collect()
            }
            scalar => vec![(Text::default(), scalar.clone())],
        }
    }

    pub fn nothing(&self) -> Outcome {
        match self.is_set {
            true => Outcome::Rows(Vec::new()),
            false => Outcome::Value(Expr::NULL),
        }
    }

    /// The outcome of a function that fails when it gets here.
    pub fn failing(&self, failure: Expr) -> Outcome {
        match self.is_set {
            true => Outcome::Rows(vec![self.no_rows(failure)]),
            false => Outcome::Value(failure),
        }
    }

    /// This outcome, unless the value fails first.
    pub fn after(&self, value: Expr, outcome: Outcome) -> Outcome {
        let test = match value.as_evaluated() {
            Some(_) => value,
            None => evaluated(vec![value]),
        };
        match outcome {
            Outcome::Rows(parts) if parts.is_empty() => self.failing(test.negated()),
            outcome => outcome.or_else(test, self.nothing()),
        }
    }

    fn no_rows(&self, condition: Expr) -> Relation {
        let output = |(name, data_type)| Output {
            name,
            value: Typed::constant(Datum::Null, data_type),
        };
        Relation {
            steps: vec![Step::Filter(condition)],
            outputs: self.columns().into_iter().map(output).collect(),
            ..Relation::unit()
        }
    }

    /// PostgreSQL checks the rights of a function's statement only when it runs it. So must we.
    fn deferring_denial(&self, outcome: Result<Outcome>) -> Result<Outcome> {
        outcome.or_else(|error: Error| match sqlstate(&error) {
            Some(state @ error::INSUFFICIENT_PRIVILEGE) => {
                Ok(self.failing(raise(state, Expr::Constant(error.message().into()))))
            }
            _ => Err(error),
        })
    }
}

impl Outcome {
    /// This if the condition is true, and else the other.
    pub fn or_else(self, condition: Expr, otherwise: Self) -> Self {
        let only_if = |rows: Vec<Relation>, condition: Expr| {
            rows.into_iter().map(move |mut relation| {
                relation
                    .steps
                    .splice(0..0, [Step::Filter(condition.clone()), Step::BARRIER_FOR_ALL]);
                relation
            })
        };
        match (self, otherwise) {
            (Self::Value(value), Self::Value(other)) => Self::Value(Expr::Case(vec![(condition, value)], other.into())),
            (Self::Rows(rows), Self::Rows(others)) => {
                let others = only_if(others, condition.clone().truth_test().negated());
                Self::Rows(only_if(rows, condition).chain(others).collect())
            }
            (own, _) => own,
        }
    }
}

/// The one query of a body in SQL.
fn body_query(routine: &Routine) -> String {
    let body = routine.body.trim();
    match (body.strip_prefix("RETURN "), body.strip_prefix("BEGIN ATOMIC")) {
        (Some(value), _) if routine.is_body_printed => format!("SELECT {value}"),
        (_, Some(block)) if routine.is_body_printed => {
            block.trim_end_matches("END").replacen(" RETURN ", " SELECT ", 1)
        }
        _ => body.into(),
    }
}

impl<'a> Binder<'a> {
    /// Those with this name, in the order of the search path.
    pub(super) fn own_functions(&self, name: Qualified) -> Result<Vec<(Oid, Signature)>> {
        let mut found = Vec::new();
        for namespace in self.namespaces_for(name)? {
            for (oid, routine) in &self.schema.functions {
                if routine.name == name.name && routine.namespace == namespace {
                    found.push((*oid, self.signature(routine)?));
                }
            }
        }
        Ok(found)
    }

    fn defaults(&self, routine: &Routine) -> Result<Vec<pg_query::Node>> {
        match &routine.defaults {
            Some(text) => parse_expressions(text, self.budget.limits),
            None => Ok(Vec::new()),
        }
    }

    fn signature(&self, routine: &Routine) -> Result<Signature> {
        let required = routine.inputs.len().saturating_sub(self.defaults(routine)?.len());
        let mut parameters = Vec::new();
        for (place, input) in routine.inputs.iter().enumerate() {
            let is_list = routine.is_variadic && place + 1 == routine.inputs.len();
            let pattern = match self.schema_pattern(input.data_type) {
                Pattern::Exact(Type::Array(element)) if is_list => Pattern::Exact(Type::clone(&element)),
                Pattern::AnyArray if is_list => Pattern::AnyElement,
                pattern => pattern,
            };
            parameters.push(Parameter {
                name: input.name.clone(),
                pattern,
                default: (place >= required).then(Text::default),
            });
        }
        Ok(Signature {
            name: routine.name.clone(),
            parameters,
            is_variadic: routine.is_variadic,
            returns: Returns::Value(self.schema_pattern(routine.result)),
        })
    }

    /// `given` has the arguments of each parameter.
    pub(super) fn call_own(&mut self, oid: Oid, found: &Match, given: Vec<Vec<Typed>>) -> Result<Called> {
        let routine = self.schema.functions.get(&oid).ok_or_else(error::unexpected_type)?;
        if !self.context.is_never_run && !self.is_granted(self.context.user, &routine.callers) {
            return Err(permission_denied("function", &routine.name));
        }
        let name = format!("{}.{}", routine.namespace, routine.name);
        if !matches!(routine.language.as_str(), "sql" | "plpgsql") {
            if let Some(value) = self.extension_function(routine, &given.concat())? {
                return Ok(Called::Value(value));
            }
            return Err(unsupported(format_args!("The function {name} ({})", routine.language)));
        }
        if self.open_functions.contains(&oid) {
            return Err(unsupported(format_args!(
                "The function {name}, which comes to call itself,"
            )));
        }
        self.context.volatile_calls += usize::from(routine.is_volatile);
        self.open_functions.push(oid);
        let called = self.inline(routine, found, given);
        self.open_functions.pop();
        called.map_err(|error| inside(&error, format_args!("In the function {name}")))
    }

    fn inline(&mut self, routine: &Routine, found: &Match, given: Vec<Vec<Typed>>) -> Result<Called> {
        let mut args = self.complete_arguments(routine, found, given)?;
        for (arg, input) in args.iter_mut().zip(&routine.inputs) {
            *arg = self.check_domain(arg.take(), input.data_type)?;
        }
        let declared = self.declared(routine, found)?;
        let context = self.context_of(routine, &args)?;
        let mut outcome = self.within(context, |binder| {
            let outcome = match routine.language.as_str() {
                "sql" => binder.sql_body(routine, &declared),
                _ => binder.procedure(routine, &declared),
            };
            declared.deferring_denial(outcome)
        })?;
        // An argument must fail before the body runs, or its error would tell what the body has come to.
        for arg in args.iter().rev() {
            let arg = self.copy(arg)?.expr;
            if routine.is_strict {
                outcome = outcome.or_else(arg.null_test().negated(), declared.nothing());
            } else if arg.raises() || (self.may_fail(&arg) && (routine.is_security_definer || may_catch(routine))) {
                outcome = declared.after(arg, outcome);
            }
        }
        let mut rows = match outcome {
            Outcome::Value(value) => {
                let value = Typed::new(value, declared.data_type);
                return self.check_domain(value, routine.result).map(Called::Value);
            }
            Outcome::Rows(rows) if rows.is_empty() => declared.no_rows(Expr::FALSE),
            Outcome::Rows(rows) => self.all_or_nothing(rows, routine.is_security_definer)?,
        };
        self.materialize(&mut rows)?;
        let mut outputs = std::mem::take(&mut rows.outputs);
        if let [only] = &routine.outputs[..] {
            outputs[0].name = only.name.clone();
        }
        let is_scalar = !matches!(declared.data_type, Type::Record(_));
        Ok(Called::Relation(rows, SetShape { outputs, is_scalar }))
    }

    /// One value for each parameter, with defaults put in and a variadic list as an array.
    fn complete_arguments(&mut self, routine: &Routine, found: &Match, given: Vec<Vec<Typed>>) -> Result<Vec<Typed>> {
        let defaults = self.defaults(routine)?;
        let required = given.len().saturating_sub(defaults.len());
        let count = given.len();
        let mut args = Vec::new();
        for (place, mut values) in given.into_iter().enumerate() {
            args.push(match values.first().map(|first| first.data_type.clone()) {
                Some(element_type) if routine.is_variadic && place + 1 == count => {
                    self.array_of(values, &element_type)?
                }
                Some(_) => values.remove(0),
                None => {
                    let default = &defaults[place - required];
                    let value = self.within(self.printed_context(), |binder| binder.expr(default, &Scope::EMPTY))?;
                    match found
                        .bindings
                        .resolve(&self.schema_pattern(routine.inputs[place].data_type))
                    {
                        Some(wanted) => self.convert(value, &wanted, casts::Context::Assignment)?,
                        None => self.known(value)?,
                    }
                }
            });
        }
        Ok(args)
    }

    fn declared(&self, routine: &Routine, found: &Match) -> Result<Declared> {
        let resolve = |oid: Oid| match found.bindings.resolve(&self.schema_pattern(oid)) {
            Some(Type::Other(name)) if name == "trigger" || (name == "void" && routine.language == "sql") => {
                Err(unsupported(format_args!("A function that returns {name}")))
            }
            Some(data_type) => Ok(data_type),
            None => Err(unsupported("A function that returns a record with no declared columns")),
        };
        let data_type = if routine.outputs.len() > 1 {
            let mut fields = Vec::new();
            for output in &routine.outputs {
                fields.push((
                    output.name.clone(),
                    Typed::constant(Datum::Null, resolve(output.data_type)?),
                ));
            }
            Typed::record("record", fields).data_type
        } else {
            resolve(routine.result)?
        };
        let is_set = routine.returns_set;
        Ok(Declared { data_type, is_set })
    }

    fn context_of(&self, routine: &Routine, args: &[Typed]) -> Result<Context> {
        let is_harmless = |name: &&Text| HARMLESS_SETTINGS.contains(&name.as_str()) || name.starts_with("enable_");
        if let Some(name) = routine.settings.keys().find(|name| !is_harmless(name)) {
            return Err(unsupported(format_args!("SET {name} on a function")));
        }
        let mut context = self.context.clone();
        if routine.is_security_definer {
            context.user = self.as_owner(routine.owner);
            let owner = self.schema.roles.get(&routine.owner);
            context.user_name = owner.map(|owner| owner.name.clone()).unwrap_or_default();
        }
        if let Some(setting) = routine.settings.get("search_path") {
            context.search_path = Schema::parse_search_path(setting).into();
        }
        if let Some(setting) = routine.settings.get("row_security") {
            context.refuses_policies = !Type::Bool.parse(setting, self.budget)?.is_true();
        }
        let variable = |(input, arg): (&crate::catalog::postgres::Parameter, &Typed)| Variable {
            name: input.name.clone(),
            value: arg.clone(),
            modifier: None,
            domain: Some(input.data_type),
            is_dynamic: false,
        };
        let variables = Variables {
            function: routine.name.clone(),
            all: routine.inputs.iter().zip(args).map(variable).collect(),
            parameters: args.len(),
            conflict: Conflict::Column,
        };
        Ok(Context {
            reader: context.user,
            is_printed: routine.is_body_printed,
            is_private: true,
            open_policies: Vec::new(),
            variables: Some(variables.into()),
            first_column: self.width,
            ..context
        })
    }

    fn sql_body(&mut self, routine: &Routine, declared: &Declared) -> Result<Outcome> {
        let query = parse_query(&body_query(routine), self.budget.limits);
        let query = query.map_err(|error| match sqlstate(&error) {
            Some(error::SYNTAX_ERROR | error::READ_ONLY_SQL_TRANSACTION) => {
                unsupported("A body that is not one SELECT")
            }
            _ => error,
        })?;
        let mut rows = self.statement(&query)?;
        self.conform(&mut rows, declared)?;
        if declared.is_set {
            return Ok(Outcome::Rows(vec![rows]));
        }
        rows.keep_first_row();
        if let Type::Record(record) = &declared.data_type {
            let fields = rows.outputs.drain(..).map(|output| (output.name, output.value));
            let value = Typed::record(&record.name, fields.collect());
            let name = Text::default();
            rows.outputs.push(Output { name, value });
        }
        Ok(Outcome::Value(self.only_value(rows)?.expr))
    }

    /// Gives a query's outputs the names and the types of the function's columns.
    pub(super) fn conform(&mut self, rows: &mut Relation, declared: &Declared) -> Result<()> {
        let columns = declared.columns();
        if let ([only], Type::Record(_)) = (&rows.outputs[..], &declared.data_type)
            && only.value.fields().is_some()
        {
            rows.outputs = self.fields_of(&only.value.clone())?;
        }
        if rows.outputs.len() != columns.len() {
            fail!(
                error::DATATYPE_MISMATCH,
                "structure of query does not match function result type"
            );
        }
        for (output, (name, data_type)) in rows.outputs.iter_mut().zip(columns) {
            output.value = self.convert(output.value.take(), &data_type, casts::Context::Assignment)?;
            output.name = name;
        }
        Ok(())
    }
}
