//! A SELECT in SurrealQL with the values of its inputs.

use std::sync::Arc;

use crate::catalog::{Catalog, Place};
use crate::execute::Runner;
use crate::plan::Output;
use crate::query::syntax::Select;
use crate::query::{Scope, Vars};
use crate::value::digest::Digest;
use crate::value::{Object, RecordId, Text, Value};

/// Depth is the order in which a slice brings nodes up to date: the deepest first. A query's own
/// subqueries have the depths 1 to 7, and those of rules 8 to 14. So "my channels" has depth 8 whether
/// the query or one of its subqueries meets the rule, and is one node for both. What is nested deeper
/// is run each time.
const MAX_DEPTH: u8 = 7;

pub struct SelectCall {
    pub select: Arc<Select>,
    pub table: Text,
    pub output: Output,
    pub depth: u8,
    /// Whether definitions other than its table's can change its result.
    pub reads_other_tables: bool,
    pub key: u128,
    inputs: Inputs,
}

/// What a SELECT can see of the scope that it stands in.
#[derive(Default)]
struct Inputs {
    vars: Object,
    /// Those of the callers of the function that it stands in.
    inherited_vars: Object,
    /// The fields of `$parent` that it reads.
    outer_row: Value,
    in_rule: bool,
    in_schema: bool,
    is_privileged: bool,
}

impl SelectCall {
    pub fn of_query(select: Arc<Select>, table: Text, vars: Object, reads_other_tables: bool) -> Self {
        Self::new(
            select,
            table,
            Output::Results,
            0,
            reads_other_tables,
            Inputs {
                vars,
                ..Inputs::default()
            },
        )
    }

    /// `None` if a node cannot keep this subquery. `outer_depth` is that of the query that met it.
    pub fn of_subquery(
        select: &Arc<Select>,
        output: Output,
        scope: &Scope,
        outer_depth: u8,
        catalog: &Catalog,
        place: &Place,
    ) -> Option<Self> {
        let table = select.table()?;
        let has_other_clauses =
            !select.split.is_empty() || select.explain || select.timeout.is_some() || select.indexes.is_some();
        if has_other_clauses || scope.on_identity || scope.selects_identity(select) {
            return None;
        }
        let (first, last) = if scope.in_rule {
            (MAX_DEPTH + 1, 2 * MAX_DEPTH)
        } else {
            (1, MAX_DEPTH)
        };
        let depth = first.max(outer_depth.saturating_add(1));
        if depth > last {
            return None;
        }
        // A function or a computed field may read variables that the subquery does not name.
        let summary = select.summary();
        let may_read_any = summary.is_open || catalog.tables(place).any(|table| table.computed().next().is_some());
        let (vars, inherited_vars) = scope
            .vars
            .capture(&|name| may_read_any || summary.params.contains(name));
        let mut outer_row = summary.outer_columns.pick(scope.row);
        // How a field compares depends on whether its row is a mirror's.
        if let (Value::Object(picked), Value::Record(id, _)) = (&mut outer_row, scope.row.field("id"))
            && picked.id().is_none()
        {
            picked.insert("id", RecordId::unknown_in(id.table()));
        }
        let inputs = Inputs {
            vars,
            inherited_vars,
            outer_row,
            in_rule: scope.in_rule,
            in_schema: scope.in_schema,
            is_privileged: scope.is_privileged,
        };
        Some(Self::new(select.clone(), table.clone(), output, depth, true, inputs))
    }

    fn new(
        select: Arc<Select>,
        table: Text,
        output: Output,
        depth: u8,
        reads_other_tables: bool,
        inputs: Inputs,
    ) -> Self {
        let mut key = Digest::default();
        key.number(select.digest());
        key.text(&table);
        key.number(depth.into());
        key.flag(output == Output::Count);
        key.flag(inputs.in_rule);
        key.flag(inputs.in_schema);
        key.flag(inputs.is_privileged);
        key.value(&inputs.vars.clone().into());
        key.value(&inputs.inherited_vars.clone().into());
        key.value(&inputs.outer_row);
        Self {
            select,
            table,
            output,
            depth,
            reads_other_tables,
            key: key.finish(),
            inputs,
        }
    }

    pub fn is_subquery(&self) -> bool {
        self.depth > 0
    }

    /// Calls `work` with the scope that the SELECT stands in.
    pub fn in_scope<T>(&self, runner: &Runner, work: impl FnOnce(&Scope) -> T) -> T {
        let inputs = &self.inputs;
        let inherited = Vars::Map(&inputs.inherited_vars, &Vars::Empty);
        let of_callers = Vars::Caller(&inherited);
        work(&Scope {
            vars: Vars::Map(&inputs.vars, &of_callers),
            row: &inputs.outer_row,
            in_rule: inputs.in_rule,
            in_schema: inputs.in_schema,
            is_privileged: inputs.is_privileged,
            ..runner.scope(&inputs.vars)
        })
    }

    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + self.inputs.vars.weight()
            + self.inputs.inherited_vars.weight()
            + self.inputs.outer_row.weight()
    }
}
