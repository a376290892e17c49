//! Blocks, branches, loops and calls of defined functions.

use super::{PROTECTED_PARAMS, Scope, Vars};
use crate::error::{Cause, Error, Result, bail};
use crate::query::Kind;
use crate::query::syntax::{DefineFunction, Expr};
use crate::value::{Object, Value};

/// Why evaluation left an expression early.
pub enum Stop {
    Error(Error),
    Return(Value),
    Break,
    Continue,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Stop {
    pub fn into_result(self) -> Result<Value> {
        match self {
            Self::Error(error) => Err(error),
            Self::Return(value) => Ok(value),
            Self::Break | Self::Continue => bail!("BREAK and CONTINUE must stand inside FOR"),
        }
    }
}

pub(super) fn check_settable(name: &str) -> Result<()> {
    if PROTECTED_PARAMS.contains(&name) {
        return Err(Error::new(
            Cause::ProtectedParameter(name.into()),
            format_args!("'{name}' is a protected variable and cannot be set"),
        ));
    }
    Ok(())
}

impl Scope<'_> {
    /// Refuses variables from a client that would shadow the session's.
    pub fn check_variables(vars: &Object) -> Result<()> {
        vars.iter().try_for_each(|(name, _)| check_settable(name))
    }

    /// The value that a `LET` gives its name.
    pub fn binding(&self, name: &str, (kind, value): &(Option<Kind>, Expr)) -> Result<Value> {
        check_settable(name)?;
        let value = self.eval(value)?;
        match kind {
            Some(kind) => {
                self.budget().afford(kind.effort(&value))?;
                kind.coerce_or_null(value)
                    .map_err(|error| error.context(format_args!("Could not set ${name}")))
            }
            None => Ok(value),
        }
    }

    pub(super) fn block(&self, statements: &[Expr]) -> Result<Value, Stop> {
        let mut locals = Object::default();
        let mut last = Value::None;
        for statement in statements {
            let scope = Scope {
                vars: Vars::Map(&locals, &self.vars),
                ..*self
            };
            last = match statement {
                Expr::Let(name, binding) => {
                    let value = scope.binding(name, binding)?;
                    locals.insert(name.clone(), value);
                    self.budget().limits.check_size(locals.weight() / 8)?;
                    Value::None
                }
                _ => scope.run(statement)?,
            };
        }
        Ok(last)
    }

    pub(super) fn branch(&self, branches: &[(Expr, Expr)], otherwise: Option<&Expr>) -> Result<Value, Stop> {
        for (condition, body) in branches {
            if self.run(condition)?.is_truthy() {
                return self.run(body);
            }
        }
        otherwise.map_or(Ok(Value::None), |body| self.run(body))
    }

    pub(super) fn repeat(&self, name: &str, over: &Expr, body: &Expr) -> Result<Value, Stop> {
        check_settable(name)?;
        let items: Box<dyn Iterator<Item = Value>> = match self.run(over)? {
            Value::Array(items) => Box::new(items.into_vec().into_iter()),
            Value::Range(range) if let Some(integers) = range.integers() => {
                Box::new(integers.map(|n| Value::Int(n as i64)))
            }
            other => bail!("FOR runs over an array or a range of integers, not {}", other.brief()),
        };
        for item in items {
            match self.with(&[(name, &item)]).run(body) {
                Ok(_) | Err(Stop::Continue) => {}
                Err(Stop::Break) => break,
                Err(stop) => return Err(stop),
            }
        }
        Ok(Value::None)
    }

    pub(super) fn call(&self, function: &DefineFunction, args: Vec<Value>) -> Result<Value> {
        let name = &function.name;
        if args.len() > function.params.len() {
            bail!("fn::{name}() takes at most {} arguments", function.params.len());
        }
        let mut given = function.params.iter().zip(&args);
        if let Some((_, null)) = given.find(|((_, kind), arg)| arg.is_mirrored_null() && !kind.holds(arg)) {
            return Ok(null.undetermined());
        }
        let mut args = args.into_iter();
        let bound = function
            .params
            .iter()
            .map(|(param, kind)| match kind.coerce(args.next().unwrap_or_default()) {
                Ok(value) => Ok((param.clone(), value)),
                Err(error) => Err(error.context(format_args!("Incorrect argument ${param} for fn::{name}()"))),
            });
        let bound: Object = bound.collect::<Result<_>>()?;
        let called = self.for_function();
        let result = Scope {
            vars: Vars::Map(&bound, &called.vars),
            ..called
        }
        .eval(&function.body)?;
        match &function.returns {
            Some(kind) => kind
                .coerce_or_null(result)
                .map_err(|error| error.context(format_args!("Incorrect result of fn::{name}()"))),
            None => Ok(result),
        }
    }
}
