//! The indexes that named queries need: for each scan, the fields that it tests for equality, and then its order or range.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::folder::Queries;
use super::query::{Body, Database, budget};
use crate::catalog::{NeededIndexes, Table};
use crate::query::syntax::{Action, Command, Expr, Operator, Select};
use crate::query::{Inputs, Kind};
use crate::sql::builtins::Comparison;
use crate::sql::plan::{self, Block, Bound, Cover, Part, Scan, Step, Tree};
use crate::value::{Limits, Text, Value};

/// How one scan narrows its table.
#[derive(Default)]
struct Lookup {
    equal: BTreeSet<Text>,
    ranged: Vec<Text>,
    /// The order that a LIMIT cuts off, with whether each field is descending.
    order: Vec<(Text, bool)>,
}

/// A query that does not compile needs none.
pub fn needed_indexes(queries: &Queries, database: Database, limits: Limits) -> NeededIndexes {
    let mut search = Search {
        database,
        needed: NeededIndexes::new(),
        visited: BTreeSet::new(),
    };
    for query in queries.iter() {
        match &query.body {
            Body::Sql(text) => {
                let compiled = database.viewpoint().and_then(|own| own.compile(text, &budget(limits)));
                if let Ok(statement) = compiled {
                    search.block(&statement.block);
                }
            }
            Body::SurrealQl(script) => script.expressions().for_each(|statement| search.statements(statement)),
        }
    }
    search.needed
}

struct Search<'a> {
    database: Database<'a>,
    needed: NeededIndexes,
    /// The tables whose rules have been searched.
    visited: BTreeSet<Text>,
}

impl Search<'_> {
    fn block(&mut self, block: &Block) {
        let mut steps: Vec<&Step> = Vec::new();
        let trees = block.questions.iter().map(steps_in);
        steps.extend(trees.flatten());
        steps.extend(steps_in(&block.body.steps[..]));
        let mut bounded: Vec<(&Scan, &Bound)> = Vec::new();
        for step in &steps {
            if let Step::Limit(limit) = step
                && let Some(bound) = &limit.bound
                && let Some(scan) = limit.input.iter().find_map(as_scan)
            {
                bounded.push((scan, bound));
            }
        }
        for step in steps {
            match step {
                Step::Lookup(lookup) => self.block(&lookup.block),
                Step::Scan(scan) => {
                    let bound = bounded.iter().find(|(own, _)| std::ptr::eq(*own, &**scan));
                    let order = bound.map(|(_, bound)| order_of(scan, bound)).unwrap_or_default();
                    self.cover(scan, &scan.cover, order);
                }
                _ => {}
            }
        }
    }

    fn cover(&mut self, scan: &Scan, cover: &Cover, order: Vec<(Text, bool)>) {
        let field = |place: &usize| Some(scan.columns[*place].stored.as_ref()?.field.clone());
        let mut lookup = Lookup {
            order,
            ..Lookup::default()
        };
        let mut branches: Vec<&Cover> = Vec::new();
        let mut parts = vec![cover];
        while let Some(part) = parts.pop() {
            match part {
                Cover::All(inner) => parts.extend(inner),
                Cover::Hint(inner) => parts.push(inner),
                Cover::Any(inner) => branches.extend(inner),
                Cover::Compare(place, Comparison::Equal, _) | Cover::In(place, _) => lookup.equal.extend(field(place)),
                Cover::Compare(place, ..) => lookup.ranged.extend(field(place)),
                Cover::Key(_) => _ = lookup.equal.insert("id".into()),
                Cover::Gate(_) | Cover::IsNull(_) | Cover::Opaque(..) => {}
            }
        }
        if lookup.equal.is_empty() {
            for branch in branches {
                self.cover(scan, branch, Vec::new());
            }
        }
        self.add(&scan.table, lookup);
    }

    /// Searches each SELECT and each write within `expr`.
    fn statements(&mut self, expr: &Expr) {
        expr.walk(&mut |part| match part {
            Expr::Select(select) => self.scan(&select.from, select.filter.as_ref(), cut_order(select)),
            Expr::Command(command)
                if let Command::Write(write) = &**command
                    && write.filter.is_some() =>
            {
                self.scan(&write.targets, write.filter.as_ref(), Vec::new());
            }
            _ => {}
        });
    }

    fn scan(&mut self, targets: &[Expr], filter: Option<&Expr>, order: Vec<(Text, bool)>) {
        let [Expr::Value(Value::Table(name))] = targets else {
            return;
        };
        let Some(table) = self.database.catalog.table(self.database.place, name) else {
            return;
        };
        let rule = table.rule(Action::Select).condition();
        let mut lookup = Lookup {
            order,
            ..Lookup::default()
        };
        // If WHERE picks no rows, a rule such as `owner = $auth` may.
        for condition in filter.into_iter().chain(rule) {
            if lookup.equal.is_empty() {
                self.condition(table, condition, &mut lookup);
            }
        }
        self.add(table, lookup);
        if let Some(rule) = rule
            && self.visited.insert(name.clone())
        {
            self.statements(rule);
        }
    }

    fn condition(&mut self, table: &Arc<Table>, condition: &Expr, lookup: &mut Lookup) {
        let mut branches = Vec::new();
        for term in condition.conjuncts() {
            match term {
                Expr::Or(terms) => branches.extend(terms),
                Expr::Binary(operator, pair) => lookup.add_test(*operator, pair),
                _ => {}
            }
        }
        if lookup.equal.is_empty() {
            for branch in branches {
                let mut own = Lookup::default();
                self.condition(table, branch, &mut own);
                self.add(table, own);
            }
        }
    }

    fn add(&mut self, table: &Table, lookup: Lookup) {
        let fields = lookup.index(table);
        if !fields.is_empty() {
            self.needed.insert((table.name().clone(), fields));
        }
    }
}

impl Lookup {
    fn add_test(&mut self, operator: Operator, [left, right]: &[Expr; 2]) {
        let is_value = |expr: &Expr| !Inputs::of(expr, &|_| None).row;
        let field = match (top_level_field(left), top_level_field(right)) {
            (Some(field), _) if is_value(right) => field,
            (_, Some(field)) if is_value(left) && operator != Operator::In => field,
            _ => return,
        };
        match operator {
            Operator::Equal | Operator::Exact | Operator::In => _ = self.equal.insert(field),
            _ if operator.orders() => self.ranged.push(field),
            _ => {}
        }
    }

    /// The fields of the index that serves it. Empty if it needs none.
    fn index(mut self, table: &Table) -> Vec<Text> {
        let existing = table.indexes.iter().map(|index| {
            let fields = index.paths.iter().map_while(|path| match path.as_deref()? {
                [field] => Some(field.clone()),
                _ => None,
            });
            (index, fields.collect::<Vec<Text>>())
        });
        let finds_one_row = existing.clone().any(|(index, fields)| {
            let is_whole = fields.len() == index.paths.len();
            index.definition.unique && is_whole && fields.iter().all(|field| self.equal.contains(field))
        });
        if finds_one_row || self.equal.contains("id") {
            return Vec::new();
        }
        self.equal.retain(|field| can_index(table, field));

        // An index is read in one direction, and its entries end with the row's id.
        self.order.retain(|(field, _)| !self.equal.contains(field));
        let direction = self.order.first().map(|(_, descending)| *descending);
        let order = self.order.iter().take_while(|(_, own)| Some(*own) == direction);
        let mut rest: Vec<Text> = order.map(|(field, _)| field.clone()).collect();
        if rest.is_empty() {
            rest.extend(self.ranged.into_iter().find(|field| !self.equal.contains(field)));
        }
        let rest = rest.into_iter().take_while(|field| can_index(table, field));
        let wanted: Vec<Text> = self.equal.iter().cloned().chain(rest).collect();

        // One that is there serves as well if it has the equal fields in another order.
        let count = self.equal.len();
        let serves = |fields: &Vec<Text>| {
            fields.get(count..wanted.len()) == Some(&wanted[count..])
                && self.equal.iter().all(|field| fields[..count].contains(field))
        };
        match existing.map(|(_, fields)| fields).find(serves) {
            Some(fields) => fields[..wanted.len()].to_vec(),
            None => wanted,
        }
    }
}

/// The table itself is in the order of its ids, and an index on a list would have an entry for each element.
fn can_index(table: &Table, field: &Text) -> bool {
    let has_parts = match table.kind_at(std::slice::from_ref(field)) {
        Some(Kind::Array(..) | Kind::Set(..) | Kind::Tuple(_) | Kind::Object | Kind::Shape(_)) => true,
        Some(Kind::Any) | None => table.mirror.is_some(),
        Some(_) => false,
    };
    field != "id" && !has_parts && !table.is_computed(field)
}

fn top_level_field(expr: &Expr) -> Option<Text> {
    let [field] = expr.field_names()?.try_into().ok()?;
    Some(field)
}

/// The stored fields that a SELECT with a LIMIT is ordered by.
fn cut_order(select: &Select) -> Vec<(Text, bool)> {
    if select.limit.is_none() || select.group.is_some() {
        return Vec::new();
    }
    let stored = |by: &Expr| {
        let mut fields = select.projection.fields().iter();
        let aliased = fields.find(|field| matches!(by, Expr::Path(path) if field.alias.as_ref() == Some(path)));
        top_level_field(aliased.map_or(by, |field| &field.expr))
    };
    let plain = select.order.iter().take_while(|order| !order.collate && !order.numeric);
    plain
        .map_while(|order| Some((stored(&order.by)?, order.descending)))
        .collect()
}

/// The same for a scan in SQL.
fn order_of(scan: &Scan, bound: &Bound) -> Vec<(Text, bool)> {
    let field = |(key, value): &(plan::SortKey, plan::Expr)| {
        let column = scan.column_in(value).filter(|own| own.serves_order(&key.comparator))?;
        Some((column.stored.as_ref()?.field.clone(), key.descending))
    };
    bound.0.iter().map_while(field).collect()
}

fn steps_in(tree: &(impl Tree + ?Sized)) -> Vec<&Step> {
    let mut steps = Vec::new();
    tree.walk(&mut |part| {
        if let Part::Step(step) = part {
            steps.push(*step);
        }
    });
    steps
}

fn as_scan(step: &Step) -> Option<&Scan> {
    match step {
        Step::Scan(scan) => Some(scan),
        _ => None,
    }
}
