//! The built-in functions. Each family is one table of name, arity, purity and body.

mod core;

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use ahash::AHashMap;

use super::Scope;
use crate::error::{Error, Result, bail};
use crate::value::Value;

pub struct Function {
    pub name: &'static str,
    pub arity: RangeInclusive<usize>,
    pub purity: Purity,
    body: fn(Vec<Value>, &Scope) -> Result<Value>,
}

/// What a function's result depends on, besides its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purity {
    Pure,
    /// Nothing, but it takes milliseconds: password hashing.
    Slow,
    Clock,
    Random,
    /// Other rows.
    Records,
    /// The current row, and rows that it links to.
    Row,
}

const FAMILIES: &[&[Function]] = &[core::FUNCTIONS];

pub fn all() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().copied().flatten()
}

/// `name` is in lower case.
pub fn find(name: &str) -> Option<&'static Function> {
    static BY_NAME: LazyLock<AHashMap<&str, &Function>> =
        LazyLock::new(|| all().map(|function| (function.name, function)).collect());
    BY_NAME.get(name).copied()
}

/// `math::pi` and the like. `name` is in lower case.
pub fn constant(name: &str) -> Option<Value> {
    (name == "math::pi").then_some(std::f64::consts::PI.into())
}

/// The message for a name that `find` does not know.
pub fn why_unknown(name: &str) -> String {
    format!("There is no function {name}()")
}

/// The function that `receiver.name(…)` calls, with the receiver as its first argument.
pub fn method(receiver: &Value, name: &str) -> Result<&'static Function> {
    find(&format!("{}::{name}", receiver.type_name()))
        .ok_or_else(|| Error::invalid(format_args!("A {} has no method {name}()", receiver.type_name())))
}

/// Every function that `.name(…)` could call, whatever the receiver.
pub fn methods_named(name: &str) -> impl Iterator<Item = &'static Function> {
    all().filter(move |function| function.name.ends_with(name))
}

pub fn call(function: &Function, args: Vec<Value>, scope: &Scope) -> Result<Value> {
    if !function.arity.contains(&args.len()) {
        bail!("Incorrect arguments for function {}(): it does not take {} of them", function.name, args.len());
    }
    let result = (function.body)(args, scope)?;
    scope.budget().weigh(result.weight())?;
    scope.budget().limits.check(&result).map(|()| result)
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}
