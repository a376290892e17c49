//! The built-in functions. Each family is one table of name, arity, purity and body.

mod args;
mod array;
mod closures;
mod crypto;
mod duration;
mod encoding;
mod general;
mod math;
mod mirrored;
mod names;
mod object;
mod parse;
mod random;
mod record;
mod search;
mod semver;
mod session;
mod set;
mod similarity;
mod string;
mod sum;
mod text_order;
mod time;
mod types;
mod validation;
mod vector;

use std::fmt;
use std::ops::RangeInclusive;

use args::Args;
pub use names::{constant, constants, find, method, methods_named, why_unknown};
pub use search::{call_of_term_count, is_outcome};
pub use sum::Sum;
pub use text_order::call_of_sort_key;

use super::Scope;
use crate::error::{Result, bail};
use crate::value::Value;

pub struct Function {
    pub name: &'static str,
    pub arity: RangeInclusive<usize>,
    pub purity: Purity,
    body: Body,
}

type Body = fn(&Args) -> Result<Value>;

/// What a function's result depends on, besides its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purity {
    Pure,
    /// Nothing, but it takes milliseconds: password hashing.
    Slow,
    Clock,
    Random,
    /// This field of `$session`.
    Session(&'static str),
    /// Other rows.
    Records,
    /// The current row, and rows that it links to.
    Row,
}

/// The end of the arity of a function that takes any number of arguments.
const MANY: usize = usize::MAX;

const FAMILIES: &[&[Function]] = &[
    general::FUNCTIONS,
    array::FUNCTIONS,
    closures::FUNCTIONS,
    crypto::FUNCTIONS,
    encoding::FUNCTIONS,
    parse::FUNCTIONS,
    session::FUNCTIONS,
    set::FUNCTIONS,
    vector::FUNCTIONS,
    duration::FUNCTIONS,
    math::FUNCTIONS,
    object::FUNCTIONS,
    random::FUNCTIONS,
    record::FUNCTIONS,
    search::FUNCTIONS,
    search::OUTCOMES,
    string::FUNCTIONS,
    validation::FUNCTIONS,
    similarity::FUNCTIONS,
    semver::FUNCTIONS,
    time::FUNCTIONS,
    time::PARTS,
    types::FUNCTIONS,
];

const fn pure(name: &'static str, arity: RangeInclusive<usize>, body: Body) -> Function {
    impure(Purity::Pure, name, arity, body)
}

const fn impure(purity: Purity, name: &'static str, arity: RangeInclusive<usize>, body: Body) -> Function {
    Function {
        name,
        arity,
        purity,
        body,
    }
}

fn ok(value: impl Into<Value>) -> Result<Value> {
    Ok(value.into())
}

pub fn all() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().copied().flatten()
}

/// The call that stands in for a missing argument: `time::year()` is read as `time::year(time::now())`,
/// so that `time::year(created)` does not count as reading the clock.
pub fn implied_argument(function: &Function) -> Option<&'static Function> {
    if time::PARTS.contains(function) {
        find("time::now")
    } else {
        None
    }
}

pub fn call(function: &Function, args: Vec<Value>, scope: &Scope) -> Result<Value> {
    function.check_arity(args.len())?;
    for arg in &args {
        scope.budget().weigh(arg.weight())?;
    }
    let is_of_identity = args.first().is_some_and(Value::is_of_identity);
    let mut result = if scope.source.has_mirrors() {
        mirrored::call_with_marks(function, args, scope)?
    } else {
        mirrored::call(function, &args, scope)?
    };
    // `array::first($token.groups)` is as much a part of the identity as `$token.groups[0]`.
    if is_of_identity {
        result = result.of_identity();
    }
    scope.budget().weigh(result.weight())?;
    scope.budget().limits.check(&result).map(|()| result)
}

impl Function {
    pub fn check_arity(&self, given: usize) -> Result<()> {
        let Function { name, arity, .. } = self;
        if !arity.contains(&given) {
            let wanted = match (*arity.start(), *arity.end()) {
                (least, MANY) => format!("at least {least}"),
                (least, most) if least == most => least.to_string(),
                (least, most) => format!("{least} to {most}"),
            };
            bail!("Incorrect arguments for function {name}(): it takes {wanted}, but was given {given}");
        }
        Ok(())
    }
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
