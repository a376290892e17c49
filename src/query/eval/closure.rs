//! Makes closures and calls them.
//!
//! A closure sees the variables and the row of the place where it is written, and has the rights of that place.
//! So one that is passed to a schema's function learns nothing of it, and what a closure reads is in its own text.

use std::sync::Arc;

use super::control::check_settable;
use super::{Scope, Vars};
use crate::error::{Result, bail};
use crate::object;
use crate::query::Inputs;
use crate::query::syntax::Lambda;
use crate::value::{Closure, Object, Text, Value};

impl Scope<'_> {
    pub(super) fn closure(&self, lambda: &Arc<Lambda>) -> Result<Value> {
        let inputs = Inputs::of(&lambda.body, &|_| None);
        // A function or a computed field may read variables that the body does not name.
        let may_read_any = !inputs.functions.is_empty() || inputs.records;
        // If each closure kept all those before it, their weights would double with each.
        let is_wanted = |name: &Text| inputs.uses(name) || (may_read_any && !self.vars.holds_closure(name));
        let (vars, inherited) = self.vars.capture(&is_wanted);
        let captured = object! {
            "vars" => vars,
            "inherited" => inherited,
            "row" => inputs.row.then(|| self.row.clone()),
            "parent" => inputs.uses("parent").then(|| self.parent.clone()),
            "in_rule" => self.in_rule,
            "is_triggered" => self.source.is_triggered(),
            "in_schema" => self.in_schema,
            "is_privileged" => self.is_privileged,
            "on_identity" => self.on_identity,
            "on_result" => self.on_result,
        };
        let limits = self.budget().limits;
        limits.check_depth(captured.depth() / 2)?;
        limits.check_size(captured.weight() / 8)?;
        let code = lambda.clone();
        Ok(Value::Closure(Closure { code, captured }.into()))
    }

    /// An argument that is missing is NONE, and one too many is left out.
    pub(crate) fn call_closure(&self, callee: &Value, args: &[Value]) -> Result<Value> {
        let Value::Closure(closure) = callee else {
            bail!("{} is not a function, so it cannot be called", callee.brief());
        };
        // It would run with the event's rights, which its author may not have.
        if self.source.is_triggered() && !closure.captured.field("is_triggered").is_truthy() {
            bail!("An event cannot call a closure of the statement that set it off");
        }
        // Its arguments may be hidden values, which it could throw, write elsewhere or tell by failing.
        if self.is_privileged && !closure.captured.field("is_privileged").is_truthy() {
            bail!(
                "A field's clause or a rule cannot call a closure of the statement that runs it. Pass a value instead"
            );
        }
        let lambda = Lambda::of(closure);
        let mut bound = Object::default();
        for (at, (name, kind)) in lambda.params.iter().enumerate() {
            check_settable(name)?;
            let arg = args.get(at).cloned().unwrap_or_default();
            self.budget().afford(kind.effort(&arg))?;
            let arg = kind
                .coerce_or_null(arg)
                .map_err(|error| error.context(format_args!("Incorrect argument ${name} for a closure")))?;
            bound.insert(name.clone(), arg);
        }
        let captured = |name| closure.captured.field(name);
        let of_callers = vars_in(captured("inherited"), &Vars::Empty);
        let inherited = Vars::Caller(&of_callers);
        let own = vars_in(captured("vars"), &inherited);
        let scope = Scope {
            vars: Vars::Map(&bound, &own),
            row: captured("row"),
            parent: captured("parent"),
            in_rule: captured("in_rule").is_truthy(),
            in_schema: captured("in_schema").is_truthy(),
            is_privileged: captured("is_privileged").is_truthy(),
            on_identity: captured("on_identity").is_truthy(),
            on_result: captured("on_result").is_truthy(),
            row_source: None,
            group_slots: None,
            ..*self
        };
        let result = self.budget().descend(|| scope.eval(&lambda.body))?;
        match &lambda.returns {
            Some(kind) => kind
                .coerce_or_null(result)
                .map_err(|error| error.context("Incorrect result of a closure")),
            None => Ok(result),
        }
    }
}

fn vars_in<'a>(captured: &'a Value, outer: &'a Vars<'a>) -> Vars<'a> {
    match captured {
        Value::Object(vars) => Vars::Map(vars, outer),
        _ => *outer,
    }
}

impl Vars<'_> {
    /// Whether a variable has a closure in it. The text that uses the variable then does not show all that it reads.
    pub fn holds_closure(&self, name: &str) -> bool {
        let value = self.get(name).or_else(|| self.inherited(name));
        value.is_some_and(Value::holds_closure)
    }
}
