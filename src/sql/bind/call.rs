//! Binds a call of a function: one that is built in, or one of the database's own.

use pg_query::NodeEnum;
use pg_query::protobuf::{FuncCall, Node};

use super::ast::{self, Qualified};
use super::binder::Binder;
use super::names::suggestion;
use super::operator::{argument_type, result_type};
use super::overload::{self, Argument, Match, Mismatch};
use super::relation::{Output, Relation, key_of_ordinal};
use super::scope::{Allowed, Scope};
use super::typed::Typed;
use crate::error::{Error, Result};
use crate::sql::builtins::{self, Body, Builtin, Returns, Signature};
use crate::sql::error::{self, fail, unsupported};
use crate::sql::plan::{Call, Column, Function, Rows, Step, Tree};
use crate::sql::scalar::Type;
use crate::sql::scalar::casts::Context;
use crate::value::Text;

/// What a call comes to.
pub enum Called {
    Value(Typed),
    Aggregate(Aggregated),
    /// A built-in function that gives rows.
    Rows(Call, Vec<Column>, SetShape),
    /// One of the database's own that does.
    Relation(Relation, SetShape),
}

pub struct Aggregated {
    pub builtin: &'static Builtin,
    pub args: Vec<Typed>,
    pub result: Type,
}

/// The columns of a function that gives rows.
pub struct SetShape {
    pub outputs: Vec<Output>,
    /// It gives plain values and not records. If the one output has no name, it takes the function's or its alias.
    pub is_scalar: bool,
}

pub type Arguments<'n> = Vec<(Option<&'n str>, Typed)>;

impl SetShape {
    pub fn of_values(value: Typed) -> Self {
        let name = Text::default();
        Self {
            outputs: vec![Output { name, value }],
            is_scalar: true,
        }
    }

    fn into_value(mut self) -> Typed {
        if self.is_scalar {
            return self.outputs.remove(0).value;
        }
        let fields = self.outputs.into_iter().map(|output| (output.name, output.value));
        Typed::record("record", fields.collect())
    }
}

impl Binder<'_> {
    pub(super) fn call_in_expr(&mut self, call: &FuncCall, scope: &Scope) -> Result<Typed> {
        if let Some(window) = &call.over {
            return self.window_call(call, window, scope);
        }
        let called = self.call(call, scope)?;
        let collected = scope.collected.filter(|_| scope.allowed == Allowed::All);
        let (collected, called) = match (called, collected) {
            (Called::Aggregate(aggregated), _) => return self.aggregate_call(call, aggregated, scope),
            _ if call.agg_star || call.agg_distinct || call.agg_filter.is_some() || !call.agg_order.is_empty() => {
                let name = Qualified::of(&call.funcname)?;
                fail!(error::WRONG_OBJECT_TYPE, "{name} is not an aggregate function");
            }
            (Called::Value(value), _) => return Ok(value),
            (_, None) => fail!(
                error::FEATURE_NOT_SUPPORTED,
                "set-returning functions are not allowed in {}",
                scope.clause
            ),
            (called, Some(collected)) => (collected, called),
        };
        let mut collected = collected.borrow_mut();
        match called {
            Called::Rows(call, columns, shape) => {
                let read: Vec<Column> = call.args.iter().flat_map(Tree::free).collect();
                let mut earlier = collected.set_calls.iter().flat_map(|(_, outputs)| outputs);
                if earlier.any(|output| read.contains(output)) {
                    return Err(unsupported("A set-returning function within another, outside FROM,"));
                }
                let mut value = shape.into_value();
                match collected.set_calls.iter().find(|(other, _)| *other == call) {
                    Some((_, same)) => value.expr.rename(&mut |column| {
                        let place = columns.iter().position(|own| *own == column);
                        place.map_or(column, |place| same[place])
                    }),
                    None => collected.set_calls.push((call, columns)),
                }
                Ok(value)
            }
            Called::Relation(relation, shape) => {
                collected.set_relations.push(relation);
                Ok(shape.into_value())
            }
            Called::Value(_) | Called::Aggregate(_) => Err(error::unexpected_type()),
        }
    }

    pub(super) fn call(&mut self, call: &FuncCall, scope: &Scope) -> Result<Called> {
        let name = Qualified::of(&call.funcname)?;
        if call.agg_within_group {
            return self.ordered_set_call(call, name, scope);
        }
        if let Some((family @ ("json" | "jsonb"), operation @ "populate_record")) = name.name.split_once('_')
            && name.may_be_built_in()
        {
            return self.records_from_json(family, operation, call, &[], scope);
        }
        let args = self.arguments(call, scope)?;
        self.call_named(name, args)
    }

    /// What `WITHIN GROUP` sorts by is the last argument.
    fn ordered_set_call(&mut self, call: &FuncCall, name: Qualified, scope: &Scope) -> Result<Called> {
        if !builtins::named(name.name).iter().any(|builtin| builtin.is_ordered_set) {
            return Err(unsupported(format_args!("{name} … WITHIN GROUP")));
        }
        let mut args = self.arguments(call, scope)?;
        if let Some(collected) = scope.collected {
            let mut read = args.iter().flat_map(|(_, value)| value.expr.free());
            if read.any(|column| collected.borrow().is_own(column)) {
                return Err(unsupported(format_args!("A column as the fraction of {name}")));
            }
        }
        let [item] = &call.agg_order[..] else {
            fail!(error::UNDEFINED_FUNCTION, "{name} takes one expression in WITHIN GROUP");
        };
        let value = self.expr(ast::sort_item(item)?.0, scope)?;
        args.push((None, value));
        match self.call_named(name, args)? {
            called @ Called::Aggregate(_) => Ok(called),
            _ => fail!(error::WRONG_OBJECT_TYPE, "{name} is not an aggregate function"),
        }
    }

    pub(super) fn arguments<'n>(&mut self, call: &'n FuncCall, scope: &Scope) -> Result<Arguments<'n>> {
        let mut nodes: Vec<&Node> = call.args.iter().collect();
        if call.func_variadic {
            match nodes.pop().and_then(|last| last.node.as_ref()) {
                Some(NodeEnum::AArrayExpr(array)) => nodes.extend(&array.elements),
                _ => return Err(unsupported("VARIADIC before anything but ARRAY[…]")),
            }
        }
        let argument = |node: &'n Node| match &node.node {
            Some(NodeEnum::NamedArgExpr(named)) => {
                Ok((Some(named.name.as_str()), self.expr(ast::required(&named.arg)?, scope)?))
            }
            _ => Ok((None, self.expr(node, scope)?)),
        };
        nodes.into_iter().map(argument).collect()
    }

    /// For a construct that stands for a call.
    pub(super) fn resolve_builtin(&mut self, name: &str, args: Vec<Typed>) -> Result<Called> {
        let name = Qualified {
            namespace: Some("pg_catalog"),
            name,
        };
        self.call_named(name, args.into_iter().map(|arg| (None, arg)).collect())
    }

    pub(super) fn call_builtin(&mut self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        match self.resolve_builtin(name, args)? {
            Called::Value(value) => Ok(value),
            _ => Err(error::unexpected_type()),
        }
    }

    pub(super) fn call_named(&mut self, name: Qualified, mut args: Arguments) -> Result<Called> {
        if name.may_be_built_in() {
            let values: Vec<Typed> = args.iter().map(|(_, value)| value.clone()).collect();
            if let Some(value) = self.special_function(name.name, &values)? {
                return Ok(Called::Value(value));
            }
        }
        let built_in = self.builtins_named(name)?;
        let own = self.own_functions(name)?;
        let signatures: Vec<&Signature> = (built_in.iter().map(|builtin| &builtin.signature))
            .chain(own.iter().map(|(_, signature)| signature))
            .collect();
        let described = args.iter().map(|(name, value)| Argument {
            name: *name,
            data_type: &value.data_type,
        });
        let found = match overload::resolve(&signatures, &described.collect::<Vec<_>>(), false) {
            Ok(found) => found,
            // `date(x)` is a way to write a cast.
            Err(Mismatch::None)
                if args.len() == 1
                    && let Some(target) = self.find_type(name)? =>
            {
                let value = self.convert_to_fit(args.remove(0).1, &target, Context::Explicit)?;
                return Ok(Called::Value(match self.find_domain(name)? {
                    Some(domain) => self.check_domain(value, domain)?,
                    None => value,
                }));
            }
            Err(mismatch) => return Err(self.no_such_function(name, &args, &mismatch)),
        };
        let mut given: Vec<Vec<Typed>> = vec![Vec::new(); found.signature.parameters.len()];
        for (at, (_, value)) in args.into_iter().enumerate() {
            let wanted = argument_type(&found, at, &value.data_type)?;
            given[found.parameters[at]].push(self.implicitly(value, &wanted)?);
        }
        match built_in.get(found.place) {
            Some(builtin) => self.apply_builtin(builtin, &found, given),
            None => self.call_own(own[found.place - built_in.len()].0, &found, given),
        }
    }

    fn no_such_function(&self, name: Qualified, args: &Arguments, mismatch: &Mismatch) -> Error {
        let types: Vec<String> = args.iter().map(|(_, value)| value.data_type.to_string()).collect();
        let call = format!("{name}({})", types.join(", "));
        if matches!(mismatch, Mismatch::Several) {
            let message = format_args!("function {call} is not unique. Add a cast");
            return error::error(error::AMBIGUOUS_FUNCTION, message);
        }
        if name.name.contains("tsvector") || name.name.contains("tsquery") {
            return unsupported(format_args!("Full-text search, such as {call},"));
        }
        let hint = match builtins::named(name.name) {
            [] => suggestion(
                name.name,
                builtins::all().map(|builtin| builtin.signature.name.as_str()),
            ),
            _ => ". You might need to add a cast".into(),
        };
        let message = format_args!("function {call} does not exist, or is not supported by lqrouter{hint}");
        error::error(error::UNDEFINED_FUNCTION, message)
    }

    /// `given` has the arguments of each parameter.
    fn apply_builtin(&mut self, builtin: &'static Builtin, found: &Match, given: Vec<Vec<Typed>>) -> Result<Called> {
        let builtin = builtin.for_version(self.schema.version);
        let mut args = Vec::new();
        for (parameter, values) in builtin.signature.parameters.iter().zip(given) {
            match &parameter.default {
                Some(text) if values.is_empty() => {
                    let default = Typed::constant(text.as_str(), Type::Unknown);
                    args.push(self.implicitly(default, &result_type(found, &parameter.pattern)?)?);
                }
                _ => args.extend(values),
            }
        }
        let columns = match &builtin.signature.returns {
            Returns::Value(pattern) => {
                let result = result_type(found, pattern)?;
                return Ok(match builtin.body {
                    Body::Aggregate(_) => Called::Aggregate(Aggregated { builtin, args, result }),
                    _ => Called::Value(self.apply(Function::Builtin(builtin), args, result)?),
                });
            }
            Returns::Set(pattern) => vec![(Text::default(), pattern)],
            Returns::Table(columns) => columns.iter().map(|own| (own.name.clone(), &own.pattern)).collect(),
        };
        let (call, derivation) = self.call_of(Function::Builtin(builtin), args, result_type(found, columns[0].1)?)?;
        let mut outputs = Vec::new();
        let mut registers = Vec::new();
        for (name, pattern) in columns {
            let column = self.new_column();
            let value = Typed::column(column, result_type(found, pattern)?).collated(derivation);
            outputs.push(Output { name, value });
            registers.push(column);
        }
        let is_scalar = outputs.len() == 1;
        Ok(Called::Rows(call, registers, SetShape { outputs, is_scalar }))
    }

    /// The rows of built-in functions, side by side, and the column that counts them.
    pub(super) fn rows_of(&mut self, calls: Vec<(Call, Vec<Column>)>) -> (Relation, Column) {
        let ordinal = self.new_column();
        let relation = Relation {
            steps: vec![Step::Rows(Rows { calls, ordinal }.into())],
            identity: vec![key_of_ordinal(ordinal)],
            ..Relation::default()
        };
        (relation, ordinal)
    }

    /// The rows of an array of records, with an output for each field.
    pub(super) fn unnest_records(&mut self, records: Typed) -> Result<Relation> {
        let Called::Rows(call, columns, shape) = self.resolve_builtin("unnest", vec![records])? else {
            return Err(error::unexpected_type());
        };
        let (mut relation, _) = self.rows_of(vec![(call, columns)]);
        relation.outputs = self.fields_of(&shape.into_value())?;
        Ok(relation)
    }

    pub(super) fn fields_of(&mut self, record: &Typed) -> Result<Vec<Output>> {
        let Some(fields) = record.fields() else {
            fail!(error::WRONG_OBJECT_TYPE, "type {} is not composite", record.data_type);
        };
        let mut outputs = Vec::new();
        for (place, field) in fields.iter().enumerate() {
            let value = self.copy(record)?.field(place);
            let name = field.name.clone();
            outputs.push(Output { name, value });
        }
        Ok(outputs)
    }
}
