//! Binds the call of a window function.

use std::cell::RefCell;

use pg_query::protobuf::{FuncCall, Node, WindowDef};

use super::aggregate::Inputs;
use super::ast::{self, Qualified};
use super::binder::Binder;
use super::call::Called;
use super::scope::{Allowed, Collected, CollectedWindow, Scope};
use super::typed::Typed;
use crate::error::Result;
use crate::sql::error::{self, fail, unsupported};
use crate::sql::plan::{Column, Edge, Exclusion, Expr, Frame, SortKey, WindowCall, WindowFunction};
use crate::sql::scalar::{Datum, Type};

// The parser's bits for a frame.
const RANGE: i32 = 0x2;
const ROWS: i32 = 0x4;
const START_UNBOUNDED: i32 = 0x20;
const END_UNBOUNDED: i32 = 0x100;
const START_PRECEDING: i32 = 0x800;
const END_PRECEDING: i32 = 0x1000;
const EXCLUDE_CURRENT_ROW: i32 = 0x8000;
const EXCLUDE_GROUP: i32 = 0x10000;
const EXCLUDE_TIES: i32 = 0x20000;

const INPUTS: Inputs = |collected| &mut collected.window_inputs;

/// A window with what it takes from those that it names.
fn complete(window: &WindowDef, named: &[WindowDef], is_call: bool) -> Result<WindowDef> {
    let is_by_name = is_call && !window.name.is_empty();
    let name = if is_by_name { &window.name } else { &window.refname };
    if name.is_empty() {
        return Ok(window.clone());
    }
    let Some(place) = named.iter().position(|other| other.name == *name) else {
        fail!(error::UNDEFINED_OBJECT, "window \"{name}\" does not exist");
    };
    let base = complete(&named[place], &named[..place], false)?;
    if is_by_name {
        return Ok(base);
    }
    if !window.partition_clause.is_empty() || !(window.order_clause.is_empty() || base.order_clause.is_empty()) {
        fail!(error::WINDOWING_ERROR, "cannot override a clause of window \"{name}\"");
    }
    Ok(WindowDef {
        partition_clause: base.partition_clause,
        order_clause: [&base.order_clause[..], &window.order_clause].concat(),
        ..window.clone()
    })
}

/// Where the parts of one call are bound.
struct Site<'a> {
    scope: Scope<'a>,
    collected: &'a RefCell<Collected>,
}

impl Binder<'_> {
    pub(super) fn window_call(&mut self, call: &FuncCall, window: &WindowDef, scope: &Scope) -> Result<Typed> {
        let Some(collected) = scope.collected.filter(|_| scope.allowed == Allowed::All) else {
            fail!(
                error::WINDOWING_ERROR,
                "window functions are not allowed in {}",
                scope.clause
            );
        };
        let site = Site {
            scope: scope.allowing(Allowed::Aggregates, "a window function"),
            collected,
        };
        let window = complete(window, &collected.borrow().named_windows, true)?;
        let (partition, order, frame) = self.window_clauses(&window, &site)?;
        let (function, args, result) = self.window_function(call, &site)?;

        let mut collected = collected.borrow_mut();
        let windows = &mut collected.windows;
        let known = windows
            .iter()
            .position(|other| other.partition == partition && other.order == order);
        let place = known.unwrap_or_else(|| {
            let calls = Vec::new();
            windows.push(CollectedWindow {
                partition,
                order,
                calls,
            });
            windows.len() - 1
        });
        let calls = &mut windows[place].calls;
        let same = calls
            .iter()
            .find(|other| other.function == function && other.args == args && other.frame == frame);
        let output = match same {
            Some(same) => same.output,
            None => {
                let output = self.new_column();
                calls.push(WindowCall {
                    output,
                    function,
                    args,
                    frame,
                });
                output
            }
        };
        Ok(result.with(Expr::Column(output)))
    }

    /// Binds each definition of a WINDOW clause. One that no call uses still needs its grants, has its parameters,
    /// and makes the query grouped if it has an aggregate. The optimizer drops its keys.
    pub(super) fn check_named_windows(&mut self, scope: &Scope, collected: &RefCell<Collected>) -> Result<()> {
        let site = Site {
            scope: scope.allowing(Allowed::Aggregates, "window definitions"),
            collected,
        };
        let named = collected.borrow().named_windows.clone();
        for (place, window) in named.iter().enumerate() {
            let earlier = &named[..place];
            self.grow(earlier.len())?;
            if earlier.iter().any(|other| other.name == window.name) {
                fail!(error::WINDOWING_ERROR, "window \"{}\" is already defined", window.name);
            }
            self.window_clauses(&complete(window, earlier, false)?, &site)?;
        }
        Ok(())
    }

    /// Gives its partition, its order and its frame.
    fn window_clauses(&mut self, window: &WindowDef, site: &Site) -> Result<(Vec<SortKey>, Vec<SortKey>, Frame)> {
        let mut partition = Vec::new();
        for node in &window.partition_clause {
            let (value, column) = self.window_key(node, site)?;
            partition.push(SortKey::ascending(column, self.comparator(&value)?));
        }
        let mut order = Vec::new();
        for item in &window.order_clause {
            let (node, direction) = ast::sort_item(item)?;
            let (value, column) = self.window_key(node, site)?;
            order.push((direction.key(column, self.comparator(&value)?), value));
        }
        let frame = self.frame(window, &order, site)?;
        let order = order.into_iter().map(|(key, _)| key).collect();
        Ok((partition, order, frame))
    }

    fn window_key(&mut self, node: &Node, site: &Site) -> Result<(Typed, Column)> {
        let value = self.expr(node, &site.scope)?;
        let value = self.known(value)?;
        let column = self.input(value.expr.clone(), site.collected, INPUTS);
        Ok((value, column))
    }

    /// Gives the function, its arguments, and a value of its result's type.
    fn window_function(&mut self, call: &FuncCall, site: &Site) -> Result<(WindowFunction, Vec<Column>, Typed)> {
        let name = Qualified::of(&call.funcname)?;
        if call.agg_within_group {
            return Err(unsupported("WITHIN GROUP together with OVER"));
        }
        let arguments = self.arguments(call, &site.scope)?;
        let args: Vec<Typed> = arguments.iter().map(|(_, value)| value.clone()).collect();
        let of_type = |data_type| Typed::new(Expr::NULL, data_type);
        let (function, args, result) = match (name.name, &args[..]) {
            ("row_number", []) => (WindowFunction::RowNumber, args, of_type(Type::Int8)),
            ("rank", []) => (WindowFunction::Rank, args, of_type(Type::Int8)),
            ("dense_rank", []) => (WindowFunction::DenseRank, args, of_type(Type::Int8)),
            ("percent_rank", []) => (WindowFunction::PercentRank, args, of_type(Type::Float8)),
            ("cume_dist", []) => (WindowFunction::CumeDist, args, of_type(Type::Float8)),
            ("ntile", [count]) => {
                let count = self.implicitly(count.clone(), &Type::Int4)?;
                (WindowFunction::Ntile, vec![count], of_type(Type::Int4))
            }
            ("first_value" | "last_value", [value]) => {
                let function = match name.name {
                    "first_value" => WindowFunction::FirstValue,
                    _ => WindowFunction::LastValue,
                };
                let value = self.known(value.clone())?;
                (function, vec![value.clone()], value)
            }
            ("nth_value", [value, number]) => {
                let value = self.known(value.clone())?;
                let number = self.implicitly(number.clone(), &Type::Int4)?;
                (WindowFunction::NthValue, vec![value.clone(), number], value)
            }
            ("lag" | "lead", [value, rest @ ..]) if rest.len() <= 2 => {
                let offset = rest.first().cloned().unwrap_or(Typed::constant(1_i64, Type::Int4));
                let default = rest
                    .get(1)
                    .cloned()
                    .unwrap_or(Typed::constant(Datum::Null, Type::Unknown));
                let (mut args, result) = self.unify(vec![value.clone(), default], name.name)?;
                args.insert(1, self.implicitly(offset, &Type::Int4)?);
                let function = match name.name {
                    "lag" => WindowFunction::Lag,
                    _ => WindowFunction::Lead,
                };
                (function, args, result)
            }
            _ => {
                let Called::Aggregate(aggregated) = self.call_named(name, arguments)? else {
                    fail!(
                        error::WRONG_OBJECT_TYPE,
                        "OVER specified, but {name} is not a window function nor an aggregate"
                    );
                };
                if call.agg_distinct || !call.agg_order.is_empty() {
                    return Err(unsupported("DISTINCT or ORDER BY in the call of a window function"));
                }
                let (aggregate, result) = self.aggregate(call, aggregated, &site.scope, site.collected, INPUTS)?;
                (WindowFunction::Aggregate(aggregate.into()), Vec::new(), result)
            }
        };
        let columns = args.into_iter().map(|arg| self.input(arg.expr, site.collected, INPUTS));
        Ok((function, columns.collect(), result))
    }

    fn frame(&mut self, window: &WindowDef, order: &[(SortKey, Typed)], site: &Site) -> Result<Frame> {
        let has = |bit: i32| window.frame_options & bit != 0;
        let mut edge = |offset: &Option<Box<Node>>, is_unbounded: bool, is_preceding: bool| -> Result<Edge> {
            let Some(offset) = offset else {
                return Ok(match has(ROWS) {
                    _ if is_unbounded => Edge::Unbounded,
                    true => Edge::CurrentRow,
                    false => Edge::Peers,
                });
            };
            let offset = self.expr(offset, &site.scope.allowing(Allowed::None, "a window's frame"))?;
            if has(RANGE) {
                return self.value_edge(order, offset, is_preceding, site);
            }
            let offset = self.require(offset, &Type::Int8, "ROWS or GROUPS")?;
            let offset = self.input(offset, site.collected, INPUTS);
            Ok(match has(ROWS) {
                true => Edge::Rows { offset, is_preceding },
                false => Edge::Groups { offset, is_preceding },
            })
        };
        Ok(Frame {
            start: edge(&window.start_offset, has(START_UNBOUNDED), has(START_PRECEDING))?,
            end: edge(&window.end_offset, has(END_UNBOUNDED), has(END_PRECEDING))?,
            exclusion: match () {
                () if has(EXCLUDE_CURRENT_ROW) => Exclusion::CurrentRow,
                () if has(EXCLUDE_GROUP) => Exclusion::Group,
                () if has(EXCLUDE_TIES) => Exclusion::Ties,
                () => Exclusion::None,
            },
        })
    }

    /// `RANGE 3 PRECEDING`
    fn value_edge(
        &mut self,
        order: &[(SortKey, Typed)],
        offset: Typed,
        is_preceding: bool,
        site: &Site,
    ) -> Result<Edge> {
        let [(key, value)] = order else {
            fail!(
                error::WINDOWING_ERROR,
                "RANGE with an offset requires exactly one ORDER BY column"
            );
        };
        let (value, offset) = match &value.data_type {
            // As a numeric, the sum cannot overflow.
            Type::Int2 | Type::Int4 | Type::Int8 | Type::Numeric => (
                self.implicitly(value.clone(), &Type::Numeric)?,
                self.implicitly(offset, &Type::Numeric)?,
            ),
            Type::Float4 | Type::Float8 => (
                self.implicitly(value.clone(), &Type::Float8)?,
                self.implicitly(offset, &Type::Float8)?,
            ),
            Type::Date => (
                self.implicitly(value.clone(), &Type::Timestamp)?,
                self.implicitly(offset, &Type::Interval)?,
            ),
            Type::Timestamp | Type::TimestampTz | Type::Interval => {
                (value.clone(), self.implicitly(offset, &Type::Interval)?)
            }
            other => return Err(unsupported(format_args!("RANGE with an offset, for the type {other},"))),
        };
        let symbol = if is_preceding == key.descending { "+" } else { "-" };
        let limit = self.binary(symbol, value.clone(), offset)?;
        let key = SortKey {
            comparator: self.comparator(&value)?,
            column: self.input(value.expr, site.collected, INPUTS),
            ..key.clone()
        };
        let limit = self.input(limit.expr, site.collected, INPUTS);
        Ok(Edge::Value { key, limit })
    }
}
