//! Rewrites a test that each row makes on another table as a test against one list of keys.
//!
//! "Is there a membership of mine for this row's room?" becomes "is this row's room one of my rooms?".
//! The predicate index can serve the second, so a kept result hears only of rows in those rooms.

use super::links::{MAX_LINKED_ROWS, declared_target, has_links_as_ids, likely_target, other_containers};
use super::selection::Tables;
use crate::catalog::Table;
use crate::error::Result;
use crate::query::Kind;
use crate::query::syntax::{Expr, Field, Operator, Order, Projection, RowPaths, Select, field_names};
use crate::value::{Text, Value};

pub struct SemiJoins<'a> {
    pub tables: &'a dyn Tables,
    /// The table whose rows the condition tests.
    pub table: &'a Table,
    /// Is given the subquery for a list, and says what stands for it. `None` if it fails.
    pub run: &'a dyn Fn(Expr) -> Result<Option<Expr>>,
}

/// A test that holds if `table` has a row for which all of `terms` hold.
struct Exists<'a> {
    table: &'a Text,
    terms: Vec<Expr>,
}

impl SemiJoins<'_> {
    /// The result is true for the same rows as the folded `condition`.
    pub fn rewrite(&self, condition: &Expr) -> Result<Expr> {
        let each = |terms: &[Expr]| terms.iter().map(|term| self.rewrite(term)).collect::<Result<Vec<_>>>();
        let rewritten = match condition {
            Expr::And(terms) => Some(Expr::And(each(terms)?)),
            Expr::Or(terms) => Some(Expr::Or(each(terms)?)),
            _ if let Some(exists) = Exists::of(condition) => self.narrow_exists(condition, exists)?,
            _ => self.rewrite_membership(condition)?,
        };
        Ok(rewritten.unwrap_or_else(|| condition.clone()))
    }

    /// Rewrites `room.members CONTAINS x` as `room IN (the rooms whose members contain x)`. Without
    /// this, each row of a kept result would depend on its room's whole list of members.
    fn rewrite_membership(&self, condition: &Expr) -> Result<Option<Expr>> {
        let Expr::Binary(Operator::Contains, pair) = condition else {
            return Ok(None);
        };
        let [list, member @ Expr::Value(_)] = &**pair else {
            return Ok(None);
        };
        let Some(path) = list.field_names().filter(|path| path.len() > 1) else {
            return Ok(None);
        };
        if self.table.is_computed(&path[0]) {
            return Ok(None);
        }
        let Some(target) =
            likely_target(self.tables, self.table, &path).filter(|target| has_links_as_ids(self.table, target))
        else {
            return Ok(None);
        };
        let has_member = Expr::binary(Expr::path(&path[1..]), Operator::Contains, member.clone());
        let Some(ids) = self.list(target.name(), Expr::field("id"), has_member)? else {
            return Ok(None);
        };

        // A field that holds anything but a link to that table is tested as before.
        let link_in = |values: Expr| Expr::binary(Expr::field(path[0].clone()), Operator::In, values);
        let others = other_containers(target.name()).map(|range| link_in(Expr::Value(range.into())));
        let other_rows = Expr::And(vec![Expr::Or(others.into()), condition.clone()]);
        Ok(Some(Expr::Or(vec![link_in(ids), other_rows])))
    }

    /// Puts `room IN (SELECT VALUE room FROM member WHERE user = $auth)` before a test for a member
    /// `WHERE room = $parent.room AND user = $auth`. The test itself stays, and has the last word.
    fn narrow_exists(&self, condition: &Expr, exists: Exists) -> Result<Option<Expr>> {
        let Some(inner) = self.tables.find_table(exists.table)? else {
            return Ok(None);
        };
        let mut terms = exists.terms;
        let Some((key, outer_path)) = terms.iter().find_map(join_condition) else {
            return Ok(None);
        };
        // Leaving a term out only makes the list longer.
        terms.retain(|term| !reads_outer_row(term));
        let is_indexed = terms
            .iter()
            .filter_map(fixed_field)
            .any(|path| inner.has_index_on(&path));
        // A mirror converts what it is compared with, so the two sides must be of one type already.
        let outer_kind = self.kind_at(self.table, &outer_path);
        let are_alike = match &outer_kind {
            _ if inner.mirror.is_some() => inner.kind_at(&key) == outer_kind.as_ref(),
            Some(Kind::Record(targets)) => targets.iter().all(
                |name| matches!(self.tables.find_table(name), Ok(Some(target)) if has_links_as_ids(&inner, &target)),
            ),
            _ => true,
        };
        if !is_indexed || !are_alike {
            return Ok(None);
        }
        let Some(keys) = self.list(inner.name(), Expr::path(&key), Expr::And(terms))? else {
            return Ok(None);
        };
        // Other values can be equal under `=` and not under IN, such as a text and a regular expression.
        let is_plain_key = |key: &Value| matches!(key, Value::Record(..) | Value::Int(_) | Value::Uuid(..));
        if matches!(&keys, Expr::Value(keys) if !keys.elements().iter().all(is_plain_key)) {
            return Ok(None);
        }
        let is_listed = Expr::binary(Expr::path(&outer_path), Operator::In, keys);
        Ok(Some(Expr::And(vec![is_listed, condition.clone()])))
    }

    /// The type of the mirrored column that a path ends at.
    fn kind_at(&self, table: &Table, path: &[Text]) -> Option<Kind> {
        match path {
            [id] if id == "id" => Some(Kind::Record([table.name().clone()].into())),
            [link, rest @ ..] if !rest.is_empty() => self.kind_at(&*declared_target(self.tables, table, link)?, rest),
            _ => table.kind_at(path).filter(|_| table.mirror.is_some()).cloned(),
        }
    }

    /// What stands for `SELECT VALUE value FROM table WHERE filter`, unless that is too long a list.
    fn list(&self, table: &Text, value: Expr, filter: Expr) -> Result<Option<Expr>> {
        let subquery = Select {
            projection: Projection::Value(Field {
                expr: value,
                alias: None,
            }),
            from: vec![Expr::Value(Value::Table(table.clone()))],
            filter: Some(filter),
            order: vec![Order::ascending(Expr::field("id"))],
            limit: Some(Expr::Value((MAX_LINKED_ROWS + 1).into())),
            ..Select::default()
        };
        let is_short = |list: &Expr| !matches!(list, Expr::Value(list) if list.elements().len() > MAX_LINKED_ROWS);
        // It is put into a condition that is already folded, whose constants convert nothing.
        let unmarked = |list| match list {
            Expr::Value(list) => Expr::Value(list.without_origin()),
            subquery => subquery,
        };
        Ok((self.run)(Expr::Select(subquery.into()))?
            .filter(is_short)
            .map(unmarked))
    }
}

impl<'a> Exists<'a> {
    /// Knows `(SELECT …)`, `(SELECT …) != []`, `count(SELECT …) > 0` and `x IN (SELECT VALUE field …)`.
    fn of(condition: &'a Expr) -> Option<Self> {
        let Expr::Binary(operator, pair) = condition else {
            return Self::of_subquery(condition);
        };
        match (&pair[0], operator, &pair[1]) {
            (Expr::Call(function, args), _, Expr::Value(Value::Int(number))) => {
                let is_count = matches!(function.name, "count" | "array::len") && args.len() == 1;
                let needs_a_row = matches!(
                    (operator, number),
                    (Operator::Greater, 0..)
                        | (Operator::GreaterOrEqual | Operator::Equal, 1..)
                        | (Operator::NotEqual, 0)
                );
                if is_count && needs_a_row {
                    Self::of_subquery(&args[0])
                } else {
                    None
                }
            }
            (subquery, Operator::NotEqual, Expr::Value(Value::Array(items))) if items.is_empty() => {
                Self::of_subquery(subquery)
            }
            (Expr::Value(wanted @ Value::Record(..)), Operator::In, subquery @ Expr::Select(select)) => {
                let Projection::Value(Field {
                    expr: field @ Expr::Path(_),
                    ..
                }) = &select.projection
                else {
                    return None;
                };
                let mut exists = Self::of_subquery(subquery)?;
                exists.terms.push(Expr::binary(
                    field.clone(),
                    Operator::Equal,
                    Expr::Value(wanted.clone()),
                ));
                Some(exists)
            }
            _ => None,
        }
    }

    /// A subquery that gives an empty array if no row passes its WHERE, and else the rows as they were tested.
    fn of_subquery(expr: &'a Expr) -> Option<Self> {
        let Expr::Select(select) = expr else { return None };
        if select.group.is_some()
            || select.only
            || select.explain
            || !select.split.is_empty()
            || !select.fetch.is_empty()
        {
            return None;
        }
        if select.nearest().is_some() {
            return None;
        }
        let terms = select.filter.as_ref()?.conjuncts().into_iter().cloned().collect();
        Some(Self {
            table: select.table()?,
            terms,
        })
    }
}

/// The two sides of `a = b`, both ways round.
fn sides(term: &Expr) -> Vec<(&Expr, &Expr)> {
    match term {
        Expr::Binary(Operator::Equal | Operator::Exact, pair) => vec![(&pair[0], &pair[1]), (&pair[1], &pair[0])],
        _ => Vec::new(),
    }
}

/// For `room = $parent.message.room`: the subquery's field, and the outer row's path.
fn join_condition(term: &Expr) -> Option<(Vec<Text>, Vec<Text>)> {
    sides(term).into_iter().find_map(|(field, other)| match other {
        Expr::Access(start, path) if matches!(&**start, Expr::Param(name) if name == "parent") => {
            Some((field.field_names()?, field_names(path)?))
        }
        _ => None,
    })
}

/// For `user = $auth`: the field.
fn fixed_field(term: &Expr) -> Option<Vec<Text>> {
    sides(term).into_iter().find_map(|(field, _)| field.field_names())
}

fn reads_outer_row(term: &Expr) -> bool {
    let subquery = Select {
        filter: Some(term.clone()),
        ..Select::default()
    };
    let read = RowPaths::of(&Expr::Select(subquery.into()));
    read.is_whole || !read.paths.is_empty()
}
