//! Evaluates an expression on a frame.

use std::cmp::Ordering;

use super::builtins::{self, Body};
use super::error::{self, fail, sqlstate, unexpected_type};
use super::plan::{Call, Comparator, Expr, Function, In, Quantified, SortKey, Subquery};
use super::scalar::{Datum, Json, Type, casts};
use crate::budget::Budget;
use crate::error::{Error, Result};

/// What an expression cannot work out from the frame alone.
pub trait Environment {
    fn budget(&self) -> &Budget;
    fn now(&self) -> Result<Datum>;
    fn subquery(&self, subquery: &Subquery, frame: &mut [Datum]) -> Result<Datum>;
}

/// For an expression that has no subquery and does not read the clock.
pub struct Plain<'a>(pub &'a Budget);

impl Environment for Plain<'_> {
    fn budget(&self) -> &Budget {
        self.0
    }

    fn now(&self) -> Result<Datum> {
        Err(unexpected_type())
    }

    fn subquery(&self, _: &Subquery, _: &mut [Datum]) -> Result<Datum> {
        Err(unexpected_type())
    }
}

impl Expr {
    pub fn eval(&self, frame: &mut [Datum], environment: &dyn Environment) -> Result<Datum> {
        Ok(match self {
            Self::Constant(datum) => datum.clone(),
            Self::Column(column) => match &frame[column.0 as usize] {
                Datum::Failed(error) => return Err(error.clone()),
                datum => datum.clone(),
            },
            Self::Clock => environment.now()?,
            Self::And(terms) => decided_by(false, terms.iter().map(|term| term.eval(frame, environment)))?,
            Self::Or(terms) => decided_by(true, terms.iter().map(|term| term.eval(frame, environment)))?,
            Self::Not(inner) => match inner.eval(frame, environment)? {
                Datum::Null => Datum::Null,
                datum => (!datum.bool()?).into(),
            },
            Self::IsNull(inner) => inner.eval(frame, environment)?.is_null().into(),
            Self::Compare(compare) => {
                let left = compare.left.eval(frame, environment)?;
                let right = compare.right.eval(frame, environment)?;
                if left.is_null() || right.is_null() {
                    return Ok(Datum::Null);
                }
                let ordering = compare.comparator.compare(&left, &right)?;
                compare.comparison.holds(ordering).into()
            }
            Self::In(test) => test.eval(frame, environment)?,
            Self::Case(branches, otherwise) => {
                for (condition, result) in branches {
                    if condition.test(frame, environment)? {
                        return result.eval(frame, environment);
                    }
                }
                otherwise.eval(frame, environment)?
            }
            Self::Coalesce(choices) => {
                for choice in choices {
                    let datum = choice.eval(frame, environment)?;
                    if !datum.is_null() {
                        return Ok(datum);
                    }
                }
                Datum::Null
            }
            Self::Call(call) if call.function == Function::Caught => match call.eval_args(frame, environment) {
                Ok(_) => Datum::Null,
                Err(error) => caught(error)?,
            },
            Self::Call(call) => {
                let args = call.eval_args(frame, environment)?;
                let budget = environment.budget();
                budget.step()?;
                call.apply(args, budget).map_err(|error| call.withhold(error))?
            }
            Self::Quantified(quantified) => quantified.eval(frame, environment)?,
            Self::Subquery(subquery) => environment.subquery(subquery, frame)?,
        })
    }

    /// Whether it is true. Once a part of an AND is NULL, the rest is not looked at.
    pub fn test(&self, frame: &mut [Datum], environment: &dyn Environment) -> Result<bool> {
        let (terms, decisive) = match self {
            Self::And(terms) => (terms, false),
            Self::Or(terms) => (terms, true),
            _ => return Ok(self.eval(frame, environment)?.is_true()),
        };
        for term in terms {
            if term.test(frame, environment)? == decisive {
                return Ok(decisive);
            }
        }
        Ok(!decisive)
    }

    /// Its value or, if it fails, a datum that raises the error when it is read.
    pub fn eval_ahead(&self, frame: &mut [Datum], environment: &dyn Environment) -> Result<Datum> {
        match self.eval(frame, environment) {
            Err(error) if !error.is_fatal() => Ok(Datum::Failed(error)),
            result => result,
        }
    }
}

/// The SQLSTATE of an error that PostgreSQL would have too. Any other goes on, or a handler would hide it.
fn caught(error: Error) -> Result<Datum> {
    match sqlstate(&error) {
        None | Some(error::FEATURE_NOT_SUPPORTED | error::PROGRAM_LIMIT_EXCEEDED | error::INTERNAL_ERROR) => Err(error),
        Some(state) => Ok(state.into()),
    }
}

/// Three-valued AND, if `decisive` is false, or OR.
fn decided_by(decisive: bool, terms: impl Iterator<Item = Result<Datum>>) -> Result<Datum> {
    let mut result = Datum::Bool(!decisive);
    for term in terms {
        match term? {
            Datum::Null => result = Datum::Null,
            datum if datum.bool()? == decisive => return Ok(datum),
            _ => {}
        }
    }
    Ok(result)
}

impl In {
    fn eval(&self, frame: &mut [Datum], environment: &dyn Environment) -> Result<Datum> {
        let value = self.value.eval(frame, environment)?;
        let set = self.set.eval(frame, environment)?;
        if set.is_null() {
            return Ok(Datum::Null);
        }
        let elements = &set.array()?.elements;
        let Some(last) = elements.last() else {
            return Ok(false.into());
        };
        if value.is_null() {
            return Ok(Datum::Null);
        }
        let mut rest = &elements[..];
        while !rest.is_empty() {
            let middle = rest.len() / 2;
            rest = match self.comparator.compare(&value, &rest[middle])? {
                Ordering::Equal => return Ok(true.into()),
                Ordering::Less => &rest[..middle],
                Ordering::Greater => &rest[middle + 1..],
            };
        }
        Ok(if last.is_null() { Datum::Null } else { false.into() })
    }
}

impl Quantified {
    fn eval(&self, frame: &mut [Datum], environment: &dyn Environment) -> Result<Datum> {
        let array = self.array.eval(frame, environment)?;
        if array.is_null() {
            return Ok(Datum::Null);
        }
        let tests = array.array()?.elements.iter().map(|element| {
            environment.budget().step()?;
            frame[self.element.0 as usize] = element.clone();
            self.test.eval(frame, environment)
        });
        decided_by(!self.is_all, tests)
    }
}

impl Comparator {
    pub fn compare(&self, a: &Datum, b: &Datum) -> Result<Ordering> {
        self.data_type.compare(a, b, self.collation)
    }

    pub fn write_key(&self, datum: &Datum, out: &mut Vec<u8>) -> Result<()> {
        self.data_type.write_key(datum, self.collation, out)
    }
}

impl SortKey {
    pub fn write(&self, datum: &Datum, out: &mut Vec<u8>) -> Result<()> {
        if datum.is_null() {
            out.push(if self.nulls_first { 0 } else { 0xff });
            return Ok(());
        }
        let start = out.len();
        self.comparator.write_key(datum, out)?;
        if self.descending {
            out[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
        Ok(())
    }

    /// Appends bytes that sort as frames do by these keys.
    pub fn write_all(keys: &[Self], frame: &[Datum], out: &mut Vec<u8>) -> Result<()> {
        keys.iter()
            .try_for_each(|key| key.write(&frame[key.column.0 as usize], out))
    }

    pub fn bytes(keys: &[Self], frame: &[Datum]) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        Self::write_all(keys, frame, &mut bytes)?;
        Ok(bytes)
    }
}

/// An error with its SQLSTATE, but without the values that its message may quote.
pub fn withheld(error: Error) -> Error {
    let Some(state) = sqlstate(&error).filter(|state| *state != error::FEATURE_NOT_SUPPORTED) else {
        return error;
    };
    let what = match state {
        error::DIVISION_BY_ZERO => "division by zero",
        error::INVALID_TEXT_REPRESENTATION => "invalid input syntax",
        error::NUMERIC_VALUE_OUT_OF_RANGE => "value out of range",
        _ => "an error",
    };
    let why = "The details are left out, since they may quote a hidden value. Run the query in PostgreSQL to see them";
    error::error(state, format_args!("{what} in a policy, a view or a function. {why}"))
}

impl Call {
    pub fn eval_args(&self, frame: &mut [Datum], environment: &dyn Environment) -> Result<Vec<Datum>> {
        self.args.iter().map(|arg| arg.eval(frame, environment)).collect()
    }

    pub fn withhold(&self, error: Error) -> Error {
        if self.hides_errors { withheld(error) } else { error }
    }

    pub fn site<'a>(&'a self, budget: &'a Budget) -> builtins::Call<'a> {
        builtins::Call {
            types: &self.types,
            result: &self.result,
            collation: self.collation,
            budget,
        }
    }

    fn apply(&self, args: Vec<Datum>, budget: &Budget) -> Result<Datum> {
        let has_null = args.iter().any(Datum::is_null);
        match &self.function {
            Function::Builtin(builtin) if builtin.is_strict && has_null => Ok(Datum::Null),
            Function::Builtin(builtin) => match builtin.body {
                Body::Scalar(body) => body(&self.site(budget), &args),
                _ => Err(unexpected_type()),
            },
            Function::Stack => builtins::stack(&args),
            Function::Array => Ok(Datum::list(args)),
            Function::Record => Ok(Datum::Record(args.into())),
            Function::Greatest => self.extreme(args, Ordering::Greater),
            Function::Least => self.extreme(args, Ordering::Less),
            Function::Key(keys) => {
                let mut bytes = Vec::with_capacity(64);
                for (key, datum) in keys.iter().zip(&args) {
                    key.write(datum, &mut bytes)?;
                }
                Ok(Datum::Bytes(bytes.into()))
            }
            Function::Evaluated => Ok(true.into()),
            Function::Caught => Err(unexpected_type()),
            Function::Raise(state) => fail!(state, "{}", args[0].text().unwrap_or("<NULL>")),
            _ if has_null => Ok(Datum::Null),
            Function::Cast { .. } => casts::convert(&args[0], &self.types[0], &self.result, budget),
            Function::Modifier(modifier, context) => casts::apply_modifier(&args[0], &self.result, *modifier, *context),
            Function::Field(place) => args[0].record()?.get(*place).cloned().ok_or_else(unexpected_type),
            Function::Subscript => {
                let indexes: Vec<i64> = args[1..].iter().map(Datum::int).collect::<Result<_>>()?;
                Ok(builtins::subscript(args[0].array()?, &indexes))
            }
            Function::Slice(are_written) => {
                let mut written = args[1..].iter();
                let mut next = |is_written: bool| if is_written { written.next()?.int().ok() } else { None };
                let bounds: Vec<_> = are_written
                    .chunks(2)
                    .map(|pair| (next(pair[0]), next(pair[1])))
                    .collect();
                Ok(builtins::slice(args[0].array()?, &bounds))
            }
            Function::SortedSet => self.sorted_set(&args[0].array()?.elements, budget),
            Function::Setting { may_read_defaults } => setting(&args, *may_read_defaults),
            Function::JsonToRecord => match &self.result {
                Type::Record(record) => Ok(Datum::Record(
                    builtins::json_to_record(&args[0], record, budget)?.into(),
                )),
                _ => Err(unexpected_type()),
            },
        }
    }

    fn extreme(&self, args: Vec<Datum>, wanted: Ordering) -> Result<Datum> {
        let mut best = Datum::Null;
        for arg in args.into_iter().filter(|arg| !arg.is_null()) {
            if best.is_null() || self.result.compare(&arg, &best, self.collation)? == wanted {
                best = arg;
            }
        }
        Ok(best)
    }

    fn sorted_set(&self, elements: &[Datum], budget: &Budget) -> Result<Datum> {
        let element_type = self.result.element().ok_or_else(unexpected_type)?;
        let mut keyed = Vec::with_capacity(elements.len());
        for element in elements {
            budget.step()?;
            let mut key = Vec::new();
            element_type.write_key(element, self.collation, &mut key)?;
            keyed.push((key, element));
        }
        keyed.sort_by(|a, b| a.0.cmp(&b.0));
        keyed.dedup_by(|a, b| a.0 == b.0);
        Ok(Datum::list(
            keyed.into_iter().map(|(_, element)| element.clone()).collect(),
        ))
    }
}

fn setting(args: &[Datum], may_read_defaults: bool) -> Result<Datum> {
    let [own, defaults, name, is_optional] = args else {
        return Err(unexpected_type());
    };
    let name = name.text()?.to_ascii_lowercase();
    let find = |settings: &Datum| match settings {
        Datum::Jsonb(Json::Object(entries)) => entries.iter().find_map(|entry| match entry {
            (key, Json::String(value)) if **key == name => Some(Datum::Text(value.clone())),
            _ => None,
        }),
        _ => None,
    };
    match (find(own), find(defaults)) {
        (Some(value), _) => Ok(value),
        (None, Some(value)) if may_read_defaults => Ok(value),
        // Some databases keep their JWT secret in such a setting, and users here send SQL of their own.
        (None, Some(_)) => fail!(
            error::INSUFFICIENT_PRIVILEGE,
            "permission denied to read the database's setting \"{name}\", except through a policy, a view or a function"
        ),
        _ if !name.contains('.') => Err(error::unsupported(format_args!("Reading the setting \"{name}\""))),
        _ if is_optional.is_true() => Ok(Datum::Null),
        _ => fail!(
            error::UNDEFINED_OBJECT,
            "unrecognized configuration parameter \"{name}\". It is set from the token, by the provider's `settings`"
        ),
    }
}
