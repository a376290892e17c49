//! Rewrites a query with ORDER BY so that PostgreSQL itself says which of its rows tie.

use pg_query::protobuf::{LimitOption, ResTarget, SelectStmt, a_const};
use pg_query::{DeparseOptions, Node, NodeEnum, ParserOptions};

use crate::postgres::{identifier, literal};

/// The outermost SELECT of a query.
pub fn top_level(query: &str) -> Option<SelectStmt> {
    let parsed = pg_query::parse(query, ParserOptions::default()).ok()?;
    match parsed.protobuf.stmts.into_iter().next()?.stmt?.node? {
        NodeEnum::SelectStmt(select) => Some(*select),
        _ => None,
    }
}

/// A query that gives each row as JSON, and whether it ties with the one before. It goes on past a LIMIT while rows tie.
pub fn with_ties(mut select: SelectStmt, columns: &[String]) -> Option<String> {
    let mut row = "pg_catalog.to_jsonb(lqrouter_row.*)".to_owned();
    let mut same_keys = Vec::new();
    for (number, sort) in select.sort_clause.iter().enumerate() {
        let Some(NodeEnum::SortBy(sort)) = &sort.node else {
            return None;
        };
        let key = match output_column(sort.node.as_ref()?, columns) {
            Some(name) => name.clone(),
            None => {
                let name = format!("lqrouter_key_{number}");
                row += &format!(" - {}", literal(&name));
                let target = ResTarget {
                    name: name.clone(),
                    val: sort.node.clone(),
                    ..ResTarget::default()
                };
                select.target_list.push(Node {
                    node: Some(NodeEnum::ResTarget(target.into())),
                });
                name
            }
        };
        let key = identifier(&key);
        same_keys.push(format!("pg_catalog.lag({key}) OVER () IS NOT DISTINCT FROM {key}"));
    }
    let is_all = |count: &Node| matches!(&count.node, Some(NodeEnum::AConst(constant)) if constant.isnull);
    if select.limit_count.as_deref().is_some_and(|count| !is_all(count)) {
        select.set_limit_option(LimitOption::WithTies);
    }
    let query = NodeEnum::SelectStmt(select.into())
        .deparse(DeparseOptions::default())
        .ok()?;
    Some(format!(
        "SELECT {row}, {} FROM ({query}) lqrouter_row",
        same_keys.join(" AND ")
    ))
}

/// The column of the result that a sort key names, by its number or by its bare name.
fn output_column<'a>(key: &Node, columns: &'a [String]) -> Option<&'a String> {
    match key.node.as_ref()? {
        NodeEnum::AConst(constant) => match constant.val.as_ref()? {
            a_const::Val::Ival(number) => columns.get(usize::try_from(number.ival).ok()?.checked_sub(1)?),
            _ => None,
        },
        NodeEnum::ColumnRef(column) => match &column.fields[..] {
            [
                Node {
                    node: Some(NodeEnum::String(name)),
                },
            ] => columns.iter().find(|column| **column == name.sval),
            _ => None,
        },
        _ => None,
    }
}
