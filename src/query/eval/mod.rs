//! Evaluates expressions in a [`Scope`]: a row, variables, and a [`Source`] for all the rest.

mod closure;
mod column_of;
mod compare;
mod control;
mod convert;
pub mod edit;
mod fallback;
mod graph;
mod highlight;
mod identity;
mod mirrored;
pub mod operators;
mod origin;
mod partial_row;
mod path;
pub mod projection;
mod recursion;
mod search;

use std::ops::Bound;
use std::sync::Arc;

pub use column_of::GroupSlots;
pub use compare::{is_ordered, may_need_conversion, orders_arrays};
use control::Stop;
pub use convert::{as_in_document, check_text_bound, first_typed, map_items, searches_within, to_kind};
use jiff::Timestamp;
use origin::Read;
pub use search::{TextStatistics, searched_path};

use super::functions;
use super::syntax::{Columns, Command, DefineAnalyzer, DefineFunction, Expr, Operator, Part, Policies, Select, Terms};
use crate::budget::Budget;
use crate::error::{Cause, Error, Result};
use crate::value::postgres::Type;
use crate::value::{Object, Range, RecordId, Text, Value};

/// Names that describe the session. Nothing can set or shadow them.
pub const PROTECTED_PARAMS: [&str; 4] = ["auth", "access", "token", "session"];

/// Everything outside the expression.
pub trait Source {
    fn budget(&self) -> &Budget;
    fn now(&self) -> Timestamp;
    /// Whether `now` holds for as long as a folded condition is used.
    fn is_clock_fixed(&self) -> bool {
        true
    }
    /// Whether folding may read other rows.
    fn may_read_ahead(&self) -> bool {
        true
    }
    /// The row that the scope may see there, or NONE.
    fn record(&self, id: &RecordId, scope: &Scope) -> Result<Value>;
    /// That row with at least these columns. A source that keeps track of what is read then knows that the others were not.
    fn part_of_record(&self, id: &RecordId, _: &Columns, scope: &Scope) -> Result<Value> {
        self.record(id, scope)
    }
    /// Where steps, with any filters between them, lead from a record.
    fn traverse(&self, _from: &RecordId, _steps: &[Part], _scope: &Scope) -> Result<Value> {
        Ok(Vec::new().into())
    }
    /// Whether this is an edge that the scope may see.
    fn is_edge(&self, _: &RecordId, _scope: &Scope) -> Result<bool> {
        Ok(false)
    }
    /// Says what the next result of a subquery will be used for, or that this is no longer known.
    fn set_search(&self, _search: Option<Search>) {}
    /// A protected or a defined param, if there is one of that name.
    fn param(&self, name: &str, scope: &Scope) -> Result<Option<Value>>;
    /// A defined function that the scope may call.
    fn function(&self, name: &str, scope: &Scope) -> Result<Arc<DefineFunction>>;
    /// Whether it runs an event or the like, to which no rule applies.
    fn is_triggered(&self) -> bool {
        false
    }
    fn analyzer(&self, name: &str) -> Result<Arc<DefineAnalyzer>> {
        Err(Error::not_found("Analyzer", name))
    }
    /// Of the rows of a table that the scope may see, for a search of the field at `path`.
    fn text_statistics(&self, table: &Text, _path: &[Text], _: &Arc<Terms>, _: &Scope) -> Result<Arc<TextStatistics>> {
        Err(Error::not_found("Table", table))
    }
    /// A table, if it is defined.
    fn columns(&self, _table: &str) -> Option<Arc<dyn super::ColumnTypes>> {
        None
    }
    /// False if there are none. It is asked all the time, so it must be quick.
    fn has_mirrors(&self) -> bool {
        false
    }
    fn mirrors(&self) -> Vec<Arc<dyn super::ColumnTypes>> {
        Vec::new()
    }
    /// The type of a stored value as the catalog has it: an enum with its labels.
    fn with_labels(&self, column_type: &Type) -> Type {
        column_type.clone()
    }
    fn select(&self, select: &Arc<Select>, scope: &Scope) -> Result<Value>;
    /// How many rows a SELECT gives, if that can be found without building them.
    fn count(&self, _select: &Arc<Select>, _scope: &Scope) -> Result<Option<Value>> {
        Ok(None)
    }
    fn command(&self, command: &Command, scope: &Scope) -> Result<Value>;
    /// Whether a stored row passes policies that a source like this one has made.
    fn passes_policies(&self, _: &Policies, _stored: &Object) -> Result<bool> {
        Ok(false)
    }
}

/// All that is asked of a subquery's result is whether it has this value.
pub struct Search {
    pub list: Arc<Select>,
    pub value: Value,
}

/// Variables, innermost first.
#[derive(Clone, Copy)]
pub enum Vars<'a> {
    Empty,
    Map(&'a Object, &'a Vars<'a>),
    List(&'a [(&'a str, &'a Value)], &'a Vars<'a>),
    /// Those of whoever called the function, or ran into the field clause, that is being evaluated.
    Caller(&'a Vars<'a>),
}

impl<'a> Vars<'a> {
    /// A variable that the running statement, function or clause has set itself.
    pub fn get(&self, name: &str) -> Option<&'a Value> {
        match self {
            Self::Empty | Self::Caller(_) => None,
            Self::Map(map, outer) => map.get(name).or_else(|| outer.get(name)),
            Self::List(list, outer) => list
                .iter()
                .find(|(key, _)| *key == name)
                .map(|(_, value)| *value)
                .or_else(|| outer.get(name)),
        }
    }

    /// Copies the variables that `is_wanted` names: the scope's own, and those of its callers.
    pub fn capture(&self, is_wanted: &dyn Fn(&Text) -> bool) -> (Object, Object) {
        let mut own = Object::default();
        let mut inherited = Object::default();
        let mut is_own = true;
        let mut vars = self;
        loop {
            let copies = if is_own { &mut own } else { &mut inherited };
            let mut copy = |name: Text, value: &Value| {
                if is_wanted(&name) && copies.get(&name).is_none() {
                    copies.insert(name, value.clone());
                }
            };
            vars = match vars {
                Self::Empty => return (own, inherited),
                Self::Map(map, outer) => {
                    for (name, value) in map.iter() {
                        copy(name.clone(), value);
                    }
                    outer
                }
                Self::List(list, outer) => {
                    for (name, value) in list.iter() {
                        copy((*name).into(), value);
                    }
                    outer
                }
                Self::Caller(caller) => {
                    is_own = false;
                    caller
                }
            };
        }
    }

    /// A variable of the nearest caller that has one of this name.
    fn inherited(&self, name: &str) -> Option<&'a Value> {
        match self {
            Self::Empty => None,
            Self::Map(_, outer) | Self::List(_, outer) => outer.inherited(name),
            Self::Caller(caller) => caller.get(name).or_else(|| caller.inherited(name)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub source: &'a dyn Source,
    pub vars: Vars<'a>,
    pub row: &'a Value,
    /// The row of the statement around this one.
    pub parent: &'a Value,
    /// Inside a permission rule, which reads everything and writes nothing.
    pub in_rule: bool,
    /// Inside one of the schema's own expressions, which any Editor may have written.
    pub in_schema: bool,
    /// Inside a rule, a field's clause, an event or the like, which sees more than the caller. So does a function that it calls.
    pub is_privileged: bool,
    /// The row is the user's own, so its fields are parts of an identity.
    pub on_identity: bool,
    /// The row is not a stored one, so an object in it that has an id is that table's row, and no copy of it.
    pub on_result: bool,
    /// The subquery in FROM whose result the row is.
    pub row_source: Option<&'a Select>,
    /// While a group's result is worked out.
    pub group_slots: Option<&'a dyn GroupSlots>,
}

impl<'a> Scope<'a> {
    pub fn new(source: &'a dyn Source, vars: &'a Object) -> Self {
        let vars = Vars::Map(vars, &Vars::Empty);
        let none = &Value::None;
        Self {
            source,
            vars,
            row: none,
            parent: none,
            in_rule: false,
            in_schema: false,
            is_privileged: false,
            on_identity: false,
            on_result: false,
            row_source: None,
            group_slots: None,
        }
    }

    /// The same statement, on another row.
    pub fn on<'b>(&'b self, row: &'b Value) -> Scope<'b> {
        Scope { row, ..*self }
    }

    /// A statement inside this one, whose `$parent` is this row.
    pub fn inner(&self) -> Self {
        Self {
            parent: self.row,
            row: &Value::None,
            on_identity: false,
            on_result: false,
            row_source: None,
            ..*self
        }
    }

    /// The scope of a SELECT that stands in this one.
    pub fn inside(&self, select: &Select) -> Self {
        Self {
            on_identity: self.selects_identity(select),
            ..self.inner()
        }
    }

    /// For a permission rule.
    pub fn for_rule(&self) -> Self {
        Self {
            in_rule: true,
            ..self.sealed()
        }
    }

    pub fn with<'b>(&'b self, vars: &'b [(&'b str, &'b Value)]) -> Scope<'b> {
        Scope {
            vars: Vars::List(vars, &self.vars),
            ..*self
        }
    }

    /// For the schema's expressions that a caller's variables must not reach, such as rules.
    pub fn sealed(&self) -> Self {
        let none = &Value::None;
        Self {
            vars: Vars::Empty,
            row: none,
            parent: none,
            in_schema: true,
            is_privileged: true,
            on_identity: false,
            on_result: false,
            row_source: None,
            ..*self
        }
    }

    /// For a field's clause or an event, which can read the caller's variables.
    pub fn called(&self) -> Scope<'_> {
        Scope {
            vars: Vars::Caller(&self.vars),
            ..self.sealed()
        }
    }

    /// For a function's body, which sees no more than its caller.
    pub fn for_function(&self) -> Scope<'_> {
        Scope {
            is_privileged: self.is_privileged,
            ..self.called()
        }
    }

    pub fn budget(&self) -> &'a Budget {
        self.source.budget()
    }

    pub fn eval(&self, expr: &Expr) -> Result<Value> {
        self.run(expr).or_else(Stop::into_result)
    }

    pub fn test(&self, condition: &Expr) -> Result<bool> {
        Ok(self.eval(condition)?.is_truthy())
    }

    /// Like `eval`, and says whether a `RETURN` ended it.
    pub fn eval_statement(&self, expr: &Expr) -> Result<(Value, bool)> {
        match self.run(expr) {
            Ok(value) => Ok((value, false)),
            Err(stop) => stop.into_result().map(|value| (value, true)),
        }
    }

    pub(crate) fn param(&self, name: &str) -> Result<Value> {
        match name {
            "this" | "self" if self.on_identity => Ok(self.row.clone().of_identity()),
            "this" | "self" => Ok(self.row.clone()),
            "parent" if !self.parent.is_none() => Ok(self.parent.clone()),
            _ if PROTECTED_PARAMS.contains(&name) => {
                Ok(self.source.param(name, self)?.unwrap_or_default().of_identity())
            }
            _ if let Some(value) = self.vars.get(name) => Ok(value.clone()),
            // A defined param comes first, or a caller could lift the limit in `ASSERT $value <= $limit`.
            _ if let Some(value) = self.source.param(name, self)? => Ok(value),
            _ => Ok(self.vars.inherited(name).cloned().unwrap_or_default()),
        }
    }

    fn run(&self, expr: &Expr) -> Result<Value, Stop> {
        match expr {
            Expr::Value(value) => Ok(value.clone()),
            _ => self.budget().descend(|| self.compute(expr)),
        }
    }

    fn compute(&self, expr: &Expr) -> Result<Value, Stop> {
        let checked = |value: Value| self.budget().limits.check(&value).map(|()| value);
        Ok(match expr {
            Expr::Value(value) => value.clone(),
            Expr::Param(name) => self.param(name)?,
            Expr::Path(path) if self.on_identity => self.walk(self.row, path)?.of_identity(),
            Expr::Path(path) => self.walk(self.row, path)?,
            Expr::Access(start, path) => {
                let mut whole = self.run(start)?;
                if self.source.has_mirrors() {
                    whole = self.with_mirrors_key(whole);
                }
                let part = self.walk(&whole, path)?;
                if self.source.has_mirrors() && part.elements().iter().all(Value::is_none) {
                    self.check_access(start, &whole, path)?;
                }
                self.of_subquery(start, part)
            }
            Expr::Array(items) => checked(self.array(items)?)?,
            Expr::Object(entries) => {
                let values = self.each(entries.iter().map(|(_, value)| value))?;
                checked(
                    entries
                        .iter()
                        .map(|(name, _)| name.clone())
                        .zip(values)
                        .collect::<Object>()
                        .into(),
                )?
            }
            Expr::Record(table, key) => RecordId::checked(table.clone(), self.run(key)?)?.into(),
            Expr::Range(range) => checked(
                Range {
                    start: self.bound(&range.0)?,
                    end: self.bound(&range.1)?,
                }
                .into(),
            )?,
            Expr::Not(operand) => operators::not(self.run(operand)?),
            Expr::Negate(operand) => operators::negate(&self.run(operand)?)?,
            Expr::Cast(cast) => {
                let value = self.weighed(&cast.1)?;
                if value.is_mirrored_null() {
                    return Ok(value.undetermined());
                }
                if self.keeps_unknown(&value) {
                    return Ok(value);
                }
                self.budget().afford(cast.0.effort(&value))?;
                let limits = self.budget().limits;
                if value.has_type() || self.source.has_mirrors() {
                    cast.0.cast(&value.untyped(), limits)?.derived_from([&value])
                } else {
                    cast.0.cast(&value, limits)?
                }
            }
            Expr::Coerce(coercion) => coercion.0.coerce_or_null(self.weighed(&coercion.1)?)?,
            Expr::And(terms) => self.first_with(terms, false)?,
            Expr::Or(terms) => self.standing_in(expr, self.first_with(terms, true)?),
            // Only the keywords can tell that a part of an identity is missing: `$auth != NONE`.
            Expr::Binary(operator, operands)
                if operator.tests_equality() && operands.iter().any(Expr::is_none_or_null) =>
            {
                let is_equal = self.operand(&operands[0])?.value == self.operand(&operands[1])?.value;
                (is_equal != operator.is_negation()).into()
            }
            Expr::Binary(operator, operands) if operator.compares() => {
                let mut left = self.operand(&operands[0])?;
                let mut right = self.operand(&operands[1])?;
                operators::open_sets(*operator, &mut left.value, &mut right.value);
                self.budget().weigh(left.value.weight())?;
                self.budget().weigh(right.value.weight())?;
                self.compare(*operator, operands, left, right)?
            }
            Expr::Binary(operator, operands) => match (operator, self.weighed(&operands[0])?) {
                (Operator::IfNullish, left) if !left.is_nullish() => left,
                (Operator::IfNullish, left) => self.fallback(expr, &left, self.weighed(&operands[1])?),
                (Operator::IfFalsy, left) if left.is_truthy() => left,
                (Operator::IfFalsy, left) => self
                    .standing_in(expr, self.weighed(&operands[1])?)
                    .derived_from([&left]),
                (_, left) => operators::apply(*operator, &left, &self.weighed(&operands[1])?, self.budget())?,
            },
            Expr::Call(function, args)
                if let ("count" | "array::len", [Expr::Select(select)]) = (function.name, &args[..])
                    && let Some(count) = self.source.count(select, self)? =>
            {
                count
            }
            Expr::Call(function, args) => {
                let result = functions::call(function, self.each(args)?, self)?;
                match args.first() {
                    Some(first) => self.of_subquery(first, result),
                    None => result,
                }
            }
            Expr::Custom(name, args) => self.call(&*self.source.function(name, self)?, self.each(args)?)?,
            Expr::Search(search) => self.search(search)?,
            Expr::Closure(lambda) => self.closure(lambda)?,
            Expr::If(branches, otherwise) => self.standing_in(expr, self.branch(branches, otherwise.as_deref())?),
            Expr::Block(statements) => self.block(statements)?,
            Expr::Let(name, binding) => self.binding(name, binding).map(|_| Value::None)?,
            Expr::For(name, parts) => self.repeat(name, &parts[0], &parts[1])?,
            Expr::Return(value) => return Err(Stop::Return(self.run(value)?)),
            Expr::Throw(value) => {
                return Err(Error::new(
                    Cause::Thrown,
                    format_args!("An error occurred: {}", self.run(value)?.to_text()),
                )
                .into());
            }
            Expr::Break => return Err(Stop::Break),
            Expr::Continue => return Err(Stop::Continue),
            Expr::Select(select) => self.of_subquery(expr, self.source.select(select, self)?),
            Expr::Command(command) => self.source.command(command, self)?,
            Expr::Policies(policies) => match self.row {
                Value::Object(stored) => self.source.passes_policies(policies, stored)?.into(),
                _ => false.into(),
            },
        })
    }

    /// Folding turns `fn::f(x)` into an array of its arguments' type checks, and its body. The call gives NULL
    /// if an argument is a mirror's NULL that its type refuses, so the array must too.
    fn array(&self, items: &[Expr]) -> Result<Value, Stop> {
        let values = self.each(items)?;
        for (item, value) in items.iter().zip(&values) {
            if let Expr::Coerce(check) = item
                && value.is_mirrored_null()
                && !check.0.holds(value)
            {
                return Ok(value.undetermined());
            }
        }
        Ok(values.into())
    }

    /// One side of a comparison.
    fn operand<'e>(&self, expr: &'e Expr) -> Result<Read<'e>, Stop> {
        match expr {
            Expr::Path(path) if !self.on_identity => self.budget().descend(|| Ok(self.read(self.row, path)?)),
            _ => self.run(expr).map(|value| Read { value, field: None }),
        }
    }

    /// Whether a conversion must leave this value as it is. In a rule, a missing claim must not become the text 'NONE'.
    pub(crate) fn keeps_unknown(&self, value: &Value) -> bool {
        self.in_rule && value.is_unknown()
    }

    fn weighed(&self, expr: &Expr) -> Result<Value, Stop> {
        let value = self.run(expr)?;
        self.budget().weigh(value.weight())?;
        Ok(value)
    }

    /// The values of a list. Long strings are copied, so the list as a whole is bounded too.
    fn each<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Value>, Stop> {
        let mut copied = 0;
        let each = exprs.into_iter().map(|expr| {
            let value = self.weighed(expr)?;
            copied += value.as_text().map_or(0, str::len);
            self.budget().limits.check_size(copied / 2)?;
            Ok(value)
        });
        each.collect()
    }

    fn bound(&self, bound: &Bound<Expr>) -> Result<Bound<Value>, Stop> {
        Ok(match bound {
            Bound::Included(expr) => Bound::Included(self.run(expr)?),
            Bound::Excluded(expr) => Bound::Excluded(self.run(expr)?),
            Bound::Unbounded => Bound::Unbounded,
        })
    }

    /// The first value whose truth is `truth`, or else the last. As in SQL, a term that is neither true nor false
    /// decides nothing, and is the result if no other does. But `a * b OR 0` still gives its fallback.
    fn first_with(&self, terms: &[Expr], truth: bool) -> Result<Value, Stop> {
        let mut value = Value::Bool(!truth);
        let mut undetermined = None;
        for term in terms {
            value = self.run(term)?;
            if value.is_undetermined() {
                undetermined = Some(value.clone());
            } else if value.is_truthy() == truth {
                return Ok(value);
            }
        }
        let is_fallback = truth && !value.is_nullish() && !matches!(value.plain(), Value::Bool(_));
        Ok(undetermined.filter(|_| !is_fallback).unwrap_or(value))
    }
}
