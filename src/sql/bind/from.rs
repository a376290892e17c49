//! The items of FROM: tables, subqueries and functions.

use pg_query::NodeEnum;
use pg_query::protobuf::{Alias, FuncCall, JoinType, Node, RangeFunction, RangeVar};

use super::ast::{self, Qualified};
use super::binder::Binder;
use super::call::{Called, SetShape};
use super::common_table::rename_columns;
use super::relation::{Output, Relation};
use super::scope::{Item, Scope};
use super::typed::Typed;
use crate::error::Result;
use crate::sql::error::{self, fail, unsupported};
use crate::sql::plan::{Edge, Exclusion, Expr, Frame, Function, WindowCall, WindowFunction};
use crate::sql::scalar::{Datum, Type};
use crate::value::Text;

/// Some of a FROM clause. Its columns are in `items`, and not among the relation's outputs.
pub struct FromItem {
    pub relation: Relation,
    pub items: Vec<Item>,
}

fn alias_name(alias: &Option<Alias>) -> Option<Text> {
    alias.as_ref().map(|alias| alias.aliasname.as_str().into())
}

fn function_call(node: &Node) -> Option<&FuncCall> {
    match &node.node {
        Some(NodeEnum::FuncCall(call)) => Some(call),
        _ => None,
    }
}

impl Item {
    /// Applies `AS name (column, …)`.
    pub fn rename(&mut self, alias: &Option<Alias>) -> Result<()> {
        let Some(name) = alias_name(alias) else { return Ok(()) };
        let names = ast::column_aliases(alias);
        if names.len() > self.columns.len() {
            fail!(
                error::INVALID_COLUMN_REFERENCE,
                "table \"{name}\" has fewer columns than its alias names"
            );
        }
        for (column, name) in self.columns.iter_mut().zip(names) {
            column.name = name.into();
            self.row_type = None;
        }
        self.alias = Some(name);
        self.namespace = None;
        Ok(())
    }
}

impl Binder<'_> {
    pub(super) fn bind_from_clause(&mut self, nodes: &[Node], outer: &Scope) -> Result<FromItem> {
        let mut all = FromItem {
            relation: Relation::unit(),
            items: Vec::new(),
        };
        for node in nodes {
            let next = self.bind_from_item(node, &all.items, outer)?;
            all = self.join(all, next, JoinType::JoinInner, Expr::TRUE)?;
        }
        Ok(all)
    }

    /// `earlier` has the items before it, which it may read if it is LATERAL.
    pub(super) fn bind_from_item(&mut self, node: &Node, earlier: &[Item], outer: &Scope) -> Result<FromItem> {
        self.nested(|binder| match &node.node {
            Some(NodeEnum::RangeVar(table)) => {
                let bound = binder.named_item(table, outer);
                binder.at(table.location, bound)
            }
            Some(NodeEnum::JoinExpr(join)) => binder.written_join(join, earlier, outer),
            Some(NodeEnum::RangeSubselect(subquery)) => {
                let visible = if subquery.lateral { earlier } else { &[] };
                let relation = binder.query(ast::query(&subquery.subquery)?, &outer.inner(visible, "FROM"))?;
                let mut bound = binder.item_of(relation, None)?;
                bound.items[0].rename(&subquery.alias)?;
                Ok(bound)
            }
            Some(NodeEnum::RangeFunction(functions)) => {
                binder.function_item(functions, &outer.inner(earlier, "functions in FROM"))
            }
            _ => Err(ast::unsupported_syntax(node)),
        })
    }

    pub(super) fn item_of(&mut self, mut relation: Relation, alias: Option<Text>) -> Result<FromItem> {
        self.keep_private_outputs(&mut relation)?;
        self.materialize(&mut relation)?;
        let items = vec![Item::of(alias, std::mem::take(&mut relation.outputs))];
        Ok(FromItem { relation, items })
    }

    fn named_item(&mut self, table: &RangeVar, outer: &Scope) -> Result<FromItem> {
        let name = Qualified {
            namespace: Some(table.schemaname.as_str()).filter(|namespace| !namespace.is_empty()),
            name: &table.relname,
        };
        let common = match name.namespace {
            None => self.common_table(name.name, outer)?,
            Some(_) => None,
        };
        let mut bound = match common {
            Some(relation) => self.item_of(relation, Some(name.name.into()))?,
            None => self.table_or_view(name)?,
        };
        bound.items[0].rename(&table.alias)?;
        Ok(bound)
    }

    fn function_item(&mut self, written: &RangeFunction, scope: &Scope) -> Result<FromItem> {
        let mut called = Vec::new();
        for function in &written.functions {
            let node = &ast::list(function)[0];
            let name = ast::output_name(node);
            for one in self.calls_in_from(node, &written.coldeflist, scope)? {
                called.push((name.clone(), one));
            }
        }
        let alias = alias_name(&written.alias).or_else(|| called.first().map(|(name, _)| name.clone()));
        let is_alone = called.len() == 1;
        let mut relation = Relation::unit();
        let mut calls = Vec::new();
        let mut outputs = Vec::new();
        let is_one_value = matches!(called[..], [(_, Called::Value(_))]);
        let mut is_scalar = is_alone && !written.ordinality;
        for (name, one) in called {
            let mut shape = match one {
                Called::Rows(call, columns, shape) => {
                    calls.push((call, columns));
                    shape
                }
                Called::Relation(rows, shape) if is_alone => {
                    relation = rows;
                    shape
                }
                Called::Value(value) if is_alone => {
                    let column = self.compute(&mut relation.steps, value.expr.clone());
                    SetShape::of_values(value.with(Expr::Column(column)))
                }
                Called::Aggregate(_) => fail!(error::GROUPING_ERROR, "aggregate functions are not allowed in FROM"),
                _ => return Err(unsupported("ROWS FROM with one of the database's functions")),
            };
            if shape.is_scalar && shape.outputs[0].value.fields().is_some() {
                shape.outputs = self.fields_of(&shape.outputs[0].value)?;
                shape.is_scalar = false;
            }
            for output in shape.outputs.iter_mut().filter(|output| output.name.is_empty()) {
                output.name = alias.clone().filter(|_| is_alone).unwrap_or_else(|| name.clone());
            }
            is_scalar &= shape.is_scalar;
            outputs.extend(shape.outputs);
        }
        let ordinal = match calls.is_empty() {
            true if written.ordinality => self.number_rows(&mut relation),
            true => Expr::NULL,
            false => {
                let (rows, ordinal) = self.rows_of(calls);
                relation = rows;
                Expr::Column(ordinal)
            }
        };
        if written.ordinality {
            let value = Typed::new(ordinal, Type::Int8);
            let name = "ordinality".into();
            outputs.push(Output { name, value });
        }
        rename_columns(
            &mut outputs,
            &ast::column_aliases(&written.alias),
            alias.as_deref().unwrap_or_default(),
        )?;
        relation.outputs = outputs;
        if is_one_value {
            relation.keep_all_outputs();
        }
        let mut bound = self.item_of(relation, alias)?;
        bound.items[0].is_scalar = is_scalar;
        Ok(bound)
    }

    fn number_rows(&mut self, relation: &mut Relation) -> Expr {
        let output = self.new_column();
        let call = WindowCall {
            output,
            function: WindowFunction::RowNumber,
            args: Vec::new(),
            frame: Frame {
                start: Edge::Unbounded,
                end: Edge::Peers,
                exclusion: Exclusion::None,
            },
        };
        relation.window(Vec::new(), Vec::new(), vec![call]);
        Expr::Column(output)
    }

    /// `unnest(a, b)` is two calls, side by side.
    fn calls_in_from(&mut self, node: &Node, definitions: &[Node], scope: &Scope) -> Result<Vec<Called>> {
        let Some(call) = function_call(node) else {
            return Ok(vec![Called::Value(self.expr(node, scope)?)]);
        };
        let name = Qualified::of(&call.funcname)?;
        let called = match name.name.split_once('_') {
            _ if name.name == "unnest" && call.args.len() > 1 => {
                let arrays = self.exprs(&call.args, scope)?;
                let each = arrays
                    .into_iter()
                    .map(|array| self.resolve_builtin("unnest", vec![array]));
                return each.collect();
            }
            Some((family @ ("json" | "jsonb"), rest)) if rest.contains("record") && name.may_be_built_in() => {
                self.records_from_json(family, rest, call, definitions, scope)
            }
            _ if !definitions.is_empty() => Err(unsupported("A column definition list for this function")),
            _ => self.call(call, scope),
        };
        Ok(vec![self.at(call.location, called)?])
    }

    /// `json_to_record`, `jsonb_populate_recordset` and the like.
    pub(super) fn records_from_json(
        &mut self,
        family: &str,
        operation: &str,
        call: &FuncCall,
        definitions: &[Node],
        scope: &Scope,
    ) -> Result<Called> {
        let args = self.exprs(&call.args, scope)?;
        let (record_type, document) = match (operation.trim_end_matches("set"), &args[..]) {
            ("to_record", [document]) => (self.defined_record(definitions)?, document),
            ("populate_record", [base, document]) if base.expr == Expr::NULL && base.fields().is_some() => {
                (base.data_type.clone(), document)
            }
            _ => return Err(unsupported(format_args!("This call of {family}_{operation}"))),
        };
        let document_type = if family == "json" { Type::Json } else { Type::Jsonb };
        let document = self.implicitly(document.clone(), &document_type)?;
        if !operation.ends_with("set") {
            return Ok(Called::Value(self.apply(
                Function::JsonToRecord,
                vec![document],
                record_type,
            )?));
        }
        let elements = self.resolve_builtin(&format!("{family}_array_elements"), vec![document])?;
        let Called::Rows(call, columns, mut shape) = elements else {
            return Err(error::unexpected_type());
        };
        let element = shape.outputs.remove(0).value;
        let record = self.apply(Function::JsonToRecord, vec![element], record_type)?;
        Ok(Called::Rows(call, columns, SetShape::of_values(record)))
    }

    /// The type that `AS t (a int, b text)` defines.
    fn defined_record(&self, definitions: &[Node]) -> Result<Type> {
        let mut fields = Vec::new();
        for definition in definitions {
            let Some(NodeEnum::ColumnDef(column)) = &definition.node else {
                continue;
            };
            let written = column.type_name.as_ref().ok_or_else(error::unexpected_type)?;
            let (data_type, None) = self.written_type(written)? else {
                return Err(unsupported("A type modifier in a column definition list"));
            };
            fields.push((column.colname.as_str().into(), Typed::constant(Datum::Null, data_type)));
        }
        if fields.is_empty() {
            fail!(
                error::SYNTAX_ERROR,
                "a column definition list is required for functions returning \"record\""
            );
        }
        Ok(Typed::record("record", fields).data_type)
    }
}
