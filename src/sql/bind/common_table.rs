//! The queries of a WITH clause. Each is bound wherever it is named, so that it is narrowed as a subquery is.

use std::cell::Cell;

use pg_query::NodeEnum;
use pg_query::protobuf::{CommonTableExpr, CteMaterialize, Node, SelectStmt, SetOperation};

use super::ast;
use super::binder::{Binder, Context};
use super::coerce::common_type;
use super::relation::{Output, Relation, key_of_bytes};
use super::scope::{Scope, With, Working};
use super::typed::Typed;
use crate::error::Result;
use crate::sql::error::{self, fail, sqlstate, unsupported};
use crate::sql::plan::{Expr, Recursive, Step};

fn definition(node: &Node) -> Option<&CommonTableExpr> {
    match &node.node {
        Some(NodeEnum::CommonTableExpr(table)) => Some(table),
        _ => None,
    }
}

/// One that writes is refused even if nothing names it.
pub fn check(tables: &[Node]) -> Result<()> {
    for table in tables.iter().filter_map(definition) {
        ast::query(&table.ctequery)?;
        if table.search_clause.is_some() || table.cycle_clause.is_some() {
            return Err(unsupported("SEARCH or CYCLE in a recursive query"));
        }
    }
    Ok(())
}

pub fn rename_columns(outputs: &mut [Output], names: &[&str], table: &str) -> Result<()> {
    if names.len() > outputs.len() {
        fail!(
            error::INVALID_COLUMN_REFERENCE,
            "table \"{table}\" has {} columns available but {} columns specified",
            outputs.len(),
            names.len()
        );
    }
    for (output, name) in outputs.iter_mut().zip(names) {
        output.name = (*name).into();
    }
    Ok(())
}

impl Binder<'_> {
    /// `None` if no WITH clause around has this name.
    pub(super) fn common_table(&mut self, name: &str, scope: &Scope) -> Result<Option<Relation>> {
        for with in std::iter::successors(scope.with, |with| with.outer.with) {
            if let Some((_, working)) = with.own.filter(|(own, _)| *own == name) {
                return self.working_table(name, working).map(Some);
            }
            let mut tables = with.tables.iter().filter_map(definition).enumerate();
            if let Some((place, table)) = tables.find(|(_, table)| table.ctename == name) {
                return self.table_of_clause(with, place, table).map(Some);
            }
        }
        Ok(None)
    }

    /// Binds those of the query's own WITH clause that nothing has named, for their errors and their parameters.
    pub(super) fn check_unread_tables(&mut self, select: &SelectStmt, scope: &Scope) -> Result<()> {
        let (Some(_), Some(with)) = (&select.with_clause, scope.with) else {
            return Ok(());
        };
        // PostgreSQL has accepted the database's own SQL already.
        if self.context.is_private {
            return Ok(());
        }
        // A later one may name an earlier one, which then needs no check of its own.
        for (place, node) in with.tables.iter().enumerate().rev() {
            if let Some(table) = definition(node)
                && !with.is_bound[place].get()
            {
                let context = Context {
                    is_never_run: true,
                    ..self.context.clone()
                };
                match self.within(context, |binder| binder.table_of_clause(with, place, table)) {
                    // What is never run need not be supported.
                    Err(error) if sqlstate(&error) == Some(error::FEATURE_NOT_SUPPORTED) => {}
                    bound => _ = bound?,
                }
            }
        }
        Ok(())
    }

    fn table_of_clause(&mut self, with: &With, place: usize, table: &CommonTableExpr) -> Result<Relation> {
        let is_named_again = with.is_bound[place].replace(true);
        let visible = With {
            tables: if with.is_recursive {
                with.tables
            } else {
                &with.tables[..place]
            },
            own: with.is_recursive.then_some((&table.ctename, None)),
            ..*with
        };
        let select = ast::query(&table.ctequery)?;
        let has_own_clauses =
            !select.sort_clause.is_empty() || select.limit_count.is_some() || select.limit_offset.is_some();
        let mut relation = if with.is_recursive && select.op() == SetOperation::SetopUnion && !has_own_clauses {
            self.recursive(table, select, &visible)?
        } else {
            self.query(select, &visible.scope())?
        };
        rename_columns(&mut relation.outputs, &ast::names(&table.aliascolnames), &table.ctename)?;
        // PostgreSQL works out all of its columns, and a view or a function may count on one to fail.
        if is_named_again || table.ctematerialized() == CteMaterialize::Always {
            relation.keep_all_outputs();
        }
        Ok(relation)
    }

    fn working_table(&mut self, name: &str, working: Option<&Working>) -> Result<Relation> {
        let Some(working) = working.filter(|working| working.uses.get() == 0) else {
            fail!(
                error::INVALID_RECURSION,
                "the recursive reference to query \"{name}\" must appear once, on the right of its UNION"
            );
        };
        working.uses.set(1);
        let fields = working
            .outputs
            .iter()
            .map(|output| (output.name.clone(), output.value.clone()));
        let record_type = Typed::record("record", fields.collect()).data_type;
        let mut relation = self.unnest_records(Typed::column(working.column, record_type.array()))?;
        for (output, own) in relation.outputs.iter_mut().zip(&working.outputs) {
            output.value.derivation = own.value.derivation;
        }
        Ok(relation)
    }

    fn recursive(&mut self, table: &CommonTableExpr, select: &SelectStmt, with: &With) -> Result<Relation> {
        let (Some(first), Some(second)) = (&select.larg, &select.rarg) else {
            return Err(unsupported("This recursive query"));
        };
        let mut base = self.with_clause(select, &with.scope(), |binder, scope| binder.query(first, scope))?;
        rename_columns(&mut base.outputs, &ast::names(&table.aliascolnames), &table.ctename)?;
        let mut working = Working {
            column: self.new_column(),
            outputs: Vec::new(),
            uses: Cell::new(0),
        };
        let mut columns = Vec::new();
        for output in &mut base.outputs {
            output.value = self.known(output.value.take())?;
            let column = self.new_column();
            let value = output.value.with(Expr::Column(column));
            let name = output.name.clone();
            working.outputs.push(Output { name, value });
            columns.push(column);
        }
        let with = With {
            own: Some((&table.ctename, Some(&working))),
            ..*with
        };
        let mut next = self.with_clause(select, &with.scope(), |binder, scope| {
            let next = binder.query(second, scope)?;
            binder.check_unread_tables(select, scope)?;
            Ok(next)
        })?;
        if working.uses.get() == 0 || next.outputs.len() != columns.len() {
            return self.union(base, next, select.all);
        }

        let mut outputs = Vec::new();
        for ((own, later), column) in working.outputs.iter().zip(&next.outputs).zip(&columns) {
            let types = [&own.value.data_type, &later.value.data_type];
            if common_type(types.into_iter()).as_ref() != Some(types[0]) {
                fail!(
                    error::DATATYPE_MISMATCH,
                    "column \"{}\" of the recursive query has type {} at first, but then {}. Cast the first",
                    own.name,
                    types[0],
                    types[1]
                );
            }
            let comparator = match self.comparator(&own.value) {
                Err(_) if select.all => None,
                comparator => Some(comparator?.for_equality()),
            };
            outputs.push((*column, comparator));
        }
        self.fill(&mut base, &columns, &working.outputs)?;
        self.fill(&mut next, &columns, &working.outputs)?;
        let position = self.new_column();
        let recursive = Recursive {
            base: base.steps,
            next: next.steps,
            working: working.column,
            outputs,
            is_distinct: !select.all,
            position,
        };
        Ok(Relation {
            steps: vec![Step::Recursive(recursive.into())],
            outputs: working.outputs.clone(),
            identity: vec![key_of_bytes(position)],
            ..Relation::default()
        })
    }
}

impl<'a> With<'a> {
    /// For one of its own queries.
    fn scope(&'a self) -> Scope<'a> {
        Scope {
            with: Some(self),
            ..self.outer
        }
    }
}
