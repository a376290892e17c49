//! Binds a SELECT, clause by clause in the order that they take effect.

use std::cell::{Cell, RefCell};

use pg_query::NodeEnum;
use pg_query::protobuf::{LimitOption, Node, SelectStmt, SetOperation};

use super::ast::{self, Direction};
use super::binder::Binder;
use super::from::FromItem;
use super::guards::keep_raising_columns;
use super::names::{find_item, only_named, shown_columns};
use super::relation::{Output, Relation};
use super::scope::{Allowed, Collected, Item, Scope, With};
use super::typed::Typed;
use crate::error::Result;
use crate::sql::error::{self, fail, unsupported};
use crate::sql::parse::not_a_query;
use crate::sql::plan::{
    Column, Comparator, Edge, Exclusion, Expr, Frame, SortKey, Step, Tree, Window, WindowCall, WindowFunction,
};
use crate::sql::scalar::Type;
use crate::value::Text;

/// PostgreSQL's own bound.
pub const MAX_OUTPUTS: usize = 1664;

/// The select list, followed by what ORDER BY and DISTINCT ON need besides.
pub struct Targets {
    pub names: Vec<Text>,
    pub values: Vec<Typed>,
    /// The places of those that call a VOLATILE function.
    volatile: Vec<usize>,
}

impl Direction {
    pub fn key(self, column: Column, comparator: Comparator) -> SortKey {
        SortKey {
            column,
            comparator,
            descending: self.descending,
            nulls_first: self.nulls_first,
        }
    }
}

impl Targets {
    /// The place of an output that is given by its name or its number.
    pub fn referred_to(&self, node: &Node, clause: &str) -> Result<Option<usize>> {
        if let Some(number) = ast::integer(node) {
            return match usize::try_from(number) {
                Ok(number) if (1..=self.names.len()).contains(&number) => Ok(Some(number - 1)),
                _ => fail!(
                    error::INVALID_COLUMN_REFERENCE,
                    "{clause} position {number} is not in select list"
                ),
            };
        }
        let Some(name) = ast::bare_column(node) else {
            return Ok(None);
        };
        let mut places = (0..self.names.len()).filter(|place| self.names[*place] == name);
        let Some(first) = places.next() else { return Ok(None) };
        if places.any(|other| !self.values[other].expr.is_same_as(&self.values[first].expr)) {
            fail!(error::AMBIGUOUS_COLUMN, "{clause} \"{name}\" is ambiguous");
        }
        Ok(Some(first))
    }
}

/// Adds the value, unless the same one is there already.
pub fn place_among(values: &mut Vec<Typed>, value: Typed) -> usize {
    let is_same = |other: &Typed| {
        other.data_type == value.data_type && other.derivation == value.derivation && other.expr.is_same_as(&value.expr)
    };
    values.iter().position(is_same).unwrap_or_else(|| {
        values.push(value);
        values.len() - 1
    })
}

impl Binder<'_> {
    /// A query that stands alone.
    pub fn statement(&mut self, select: &SelectStmt) -> Result<Relation> {
        let mut relation = self.query(select, &Scope::EMPTY)?;
        if self.context.is_private && relation.steps.raises() {
            keep_raising_columns(&mut relation.steps);
            self.grow(relation.steps[..].size())?;
            self.lead_with_guards(&mut relation.steps)?;
        }
        Ok(relation)
    }

    pub(super) fn query(&mut self, select: &SelectStmt, outer: &Scope) -> Result<Relation> {
        self.with_clause(select, outer, |binder, scope| {
            let relation = binder.query_body(select, scope)?;
            binder.check_unread_tables(select, scope)?;
            Ok(relation)
        })
    }

    /// Calls `work` with a scope that has the query's WITH clause.
    pub(super) fn with_clause<T>(
        &mut self,
        select: &SelectStmt,
        outer: &Scope,
        work: impl FnOnce(&mut Self, &Scope) -> Result<T>,
    ) -> Result<T> {
        if select.into_clause.is_some() {
            return Err(not_a_query());
        }
        if !select.locking_clause.is_empty() {
            return Err(unsupported("A locking clause such as FOR UPDATE"));
        }
        let Some(clause) = &select.with_clause else {
            return self.nested(|binder| work(binder, outer));
        };
        super::common_table::check(&clause.ctes)?;
        let is_bound = vec![Cell::new(false); clause.ctes.len()];
        let with = With {
            tables: &clause.ctes,
            is_bound: &is_bound,
            is_recursive: clause.recursive,
            outer: *outer,
            own: None,
        };
        let scope = Scope {
            with: Some(&with),
            ..*outer
        };
        self.nested(|binder| work(binder, &scope))
    }

    fn query_body(&mut self, select: &SelectStmt, outer: &Scope) -> Result<Relation> {
        let first_column = self.width;
        let mut whole = match select.op() {
            SetOperation::SetopUnion | SetOperation::SetopIntersect | SetOperation::SetopExcept => {
                self.set_operation(select, outer)?
            }
            _ if !select.values_lists.is_empty() => self.values(&select.values_lists, outer)?,
            _ => {
                let from = self.bind_from_clause(&select.from_clause, outer)?;
                return self.select_from(select, from, first_column, outer);
            }
        };
        // ORDER BY and LIMIT apply to it as to `SELECT * FROM (…)`.
        self.materialize(&mut whole)?;
        let items = vec![Item::of(None, std::mem::take(&mut whole.outputs))];
        let from = FromItem { relation: whole, items };
        self.select_from(select, from, first_column, outer)
    }

    fn select_from(
        &mut self,
        select: &SelectStmt,
        from: FromItem,
        first_column: u32,
        outer: &Scope,
    ) -> Result<Relation> {
        let FromItem { mut relation, items } = from;
        let named_windows = select.window_clause.iter().filter_map(|node| match &node.node {
            Some(NodeEnum::WindowDef(window)) => Some((**window).clone()),
            _ => None,
        });
        let collected = RefCell::new(Collected {
            first_column,
            first_outer_column: self.context.first_column,
            named_windows: named_windows.collect(),
            ..Collected::default()
        });
        let scope = Scope {
            collected: Some(&collected),
            ..outer.inner(&items, "WHERE")
        };
        if let Some(filter) = &select.where_clause {
            relation
                .steps
                .push(Step::Filter(self.condition(filter, &scope, "WHERE")?));
        }
        self.add_barrier(&mut relation, first_column);

        let scope = scope.allowing(Allowed::All, "the select list");
        let mut targets = self.targets(select, &scope)?;
        let mut order = Vec::new();
        for item in &select.sort_clause {
            let (node, direction) = ast::sort_item(item)?;
            order.push((self.target_for(node, &mut targets, &scope, "ORDER BY")?, direction));
        }
        let mut distinct_on = Vec::new();
        for node in select.distinct_clause.iter().filter(|node| node.node.is_some()) {
            distinct_on.push(self.target_for(node, &mut targets, &scope, "DISTINCT ON")?);
        }
        let grouping = self.grouping(select, &mut targets, &scope)?;
        self.check_named_windows(&scope, &collected)?;

        let mut collected = collected.take();
        if let Some(grouping) = grouping.or_else(|| collected.implied_grouping()) {
            self.group(&mut relation, &items, grouping, &mut targets, &mut collected)?;
        }
        add_windows(&mut relation, &mut collected);
        let step_count = relation.steps.len();
        self.add_set_functions(&mut relation, collected)?;
        // One that gives no rows leaves its row out, as a condition would.
        if relation.steps.len() > step_count {
            self.add_barrier(&mut relation, first_column);
        }

        let mut keys = Vec::new();
        for (place, direction) in &order {
            let key = self.target_key(&mut relation, &mut targets, *place)?;
            keys.push(direction.key(key.column, key.comparator));
        }
        if !distinct_on.is_empty() {
            let leading = order
                .iter()
                .take_while(|(place, _)| distinct_on.contains(place))
                .count();
            let is_among_leading = |place: &usize| order[..leading].iter().any(|(own, _)| own == place);
            if leading < order.len() && !distinct_on.iter().all(is_among_leading) {
                fail!(
                    error::INVALID_COLUMN_REFERENCE,
                    "SELECT DISTINCT ON expressions must match initial ORDER BY expressions"
                );
            }
            self.distinct_on(&mut relation, &mut targets, &distinct_on, &keys)?;
        } else if !select.distinct_clause.is_empty() {
            self.distinct(&mut relation, &mut targets)?;
        }
        if !keys.is_empty() {
            relation.order = keys;
        }
        if self.context.is_private {
            self.lead_with_guards(&mut relation.steps)?;
        }
        self.limit(select, &mut relation, outer)?;
        relation.kept_outputs = targets.volatile;
        let outputs = targets.names.into_iter().zip(targets.values);
        relation.outputs = outputs.map(|(name, value)| Output { name, value }).collect();
        Ok(relation)
    }

    /// After the conditions of a view or a function, which may be all that hides a row from the user.
    pub(super) fn add_barrier(&self, relation: &mut Relation, first_column: u32) {
        if self.context.is_private {
            relation.steps.push(Step::Barrier(Column(first_column)));
        }
    }

    fn targets(&mut self, select: &SelectStmt, scope: &Scope) -> Result<Targets> {
        let mut outputs = Vec::new();
        if select.larg.is_some() || !select.values_lists.is_empty() {
            outputs = scope.items[0].outputs()?;
        }
        let mut volatile = Vec::new();
        for node in &select.target_list {
            let first_place = outputs.len();
            let volatile_calls = self.context.volatile_calls;
            let Some(NodeEnum::ResTarget(target)) = &node.node else {
                return Err(unsupported("This select list"));
            };
            let node = ast::required(&target.val)?;
            let expanded = self.expand_star(node, scope);
            if let Some(all) = self.at(target.location, expanded)? {
                outputs.extend(all);
            } else {
                let name = match target.name.as_str() {
                    "" => ast::output_name(node),
                    alias => alias.into(),
                };
                let value = self.expr(node, scope)?;
                outputs.push(Output { name, value });
            }
            if self.context.volatile_calls > volatile_calls {
                volatile.extend(first_place..outputs.len());
            }
            if outputs.len() > MAX_OUTPUTS {
                fail!(
                    error::PROGRAM_LIMIT_EXCEEDED,
                    "target lists can have at most {MAX_OUTPUTS} entries"
                );
            }
        }
        let (names, values) = outputs.into_iter().map(|output| (output.name, output.value)).unzip();
        Ok(Targets {
            names,
            values,
            volatile,
        })
    }

    /// The columns that `*`, `t.*` or `(record).*` stands for, if it is one of those.
    pub(super) fn expand_star(&mut self, node: &Node, scope: &Scope) -> Result<Option<Vec<Output>>> {
        let outputs = match &node.node {
            Some(NodeEnum::ColumnRef(reference)) if reference.fields.last().is_some_and(ast::is_star) => {
                let names = ast::names(&reference.fields);
                match find_item(scope, &names) {
                    Some(item) => item.outputs()?,
                    None if !names.is_empty() => {
                        let record = self.whole_row(&names, scope)?;
                        self.fields_of(&record)?
                    }
                    None if scope.items.is_empty() => {
                        fail!(error::SYNTAX_ERROR, "SELECT * with no tables specified is not valid")
                    }
                    None => {
                        let shown = scope.items.iter().filter(|item| !item.hides_columns);
                        shown.map(Item::outputs).collect::<Result<Vec<_>>>()?.concat()
                    }
                }
            }
            Some(NodeEnum::AIndirection(access)) if access.indirection.last().is_some_and(ast::is_star) => {
                let value = self.expr(ast::required(&access.arg)?, scope)?;
                let record = self.access(value, &access.indirection[..access.indirection.len() - 1], scope)?;
                self.fields_of(&record)?
            }
            _ => return Ok(None),
        };
        self.grow(outputs.len())?;
        Ok(Some(outputs))
    }

    fn target_for(&mut self, node: &Node, targets: &mut Targets, scope: &Scope, clause: &str) -> Result<usize> {
        if let Some(place) = targets.referred_to(node, clause)? {
            return Ok(place);
        }
        let value = self.expr(node, scope)?;
        Ok(place_among(&mut targets.values, value))
    }

    /// Whether a name in GROUP BY is that of an input's column, which comes before an output's.
    pub(super) fn names_input(node: &Node, scope: &Scope) -> Result<bool> {
        match ast::bare_column(node) {
            Some(name) => Ok(only_named(shown_columns(scope.items), name)?.is_some()),
            None => Ok(false),
        }
    }

    /// Works a target out now, so that rows can be sorted by it.
    fn target_key(&mut self, relation: &mut Relation, targets: &mut Targets, place: usize) -> Result<SortKey> {
        let mut value = self.known(targets.values[place].take())?;
        let comparator = self.comparator(&value)?;
        let column = self.compute(&mut relation.steps, value.expr);
        value.expr = Expr::Column(column);
        targets.values[place] = value;
        Ok(SortKey::ascending(column, comparator))
    }

    fn distinct(&mut self, relation: &mut Relation, targets: &mut Targets) -> Result<()> {
        if targets.values.len() > targets.names.len() {
            fail!(
                error::INVALID_COLUMN_REFERENCE,
                "for SELECT DISTINCT, ORDER BY expressions must appear in select list"
            );
        }
        let keys = (0..targets.names.len()).map(|place| self.target_key(relation, targets, place));
        let keys = keys.collect::<Result<_>>()?;
        relation.aggregate(keys, Vec::new(), Vec::new());
        Ok(())
    }

    fn distinct_on(
        &mut self,
        relation: &mut Relation,
        targets: &mut Targets,
        places: &[usize],
        order: &[SortKey],
    ) -> Result<()> {
        let keys = places.iter().map(|place| self.target_key(relation, targets, *place));
        let partition: Vec<SortKey> = keys.map(|key| Ok(key?.for_equality())).collect::<Result<_>>()?;
        relation.unique = Some(partition.iter().map(|key| key.column).collect());
        let window = Window {
            ties: relation.total_order(),
            input: std::mem::take(&mut relation.steps),
            partition,
            order: order.to_vec(),
            calls: Vec::new(),
            is_first_only: true,
            carried: Vec::new(),
        };
        relation.steps.push(Step::Window(window.into()));
        Ok(())
    }

    fn add_set_functions(&mut self, relation: &mut Relation, mut collected: Collected) -> Result<()> {
        if !collected.set_calls.is_empty() {
            let (rows, _) = self.rows_of(collected.set_calls);
            collected.set_relations.push(rows);
        }
        if collected.set_relations.len() > 1 {
            return Err(unsupported(
                "One of the database's set-returning functions beside another, outside FROM,",
            ));
        }
        for rows in collected.set_relations {
            relation.pair_with(&rows);
            relation.steps.extend(rows.steps);
        }
        Ok(())
    }

    fn limit(&mut self, select: &SelectStmt, relation: &mut Relation, outer: &Scope) -> Result<()> {
        let mut number = |node: &Option<Box<Node>>, clause: &'static str| match node {
            Some(node) => {
                let value = self.expr(node, &outer.inner(&[], clause))?;
                self.require(value, &Type::Int8, clause)
            }
            None => Ok(Expr::NULL),
        };
        let mut offset = number(&select.limit_offset, "OFFSET")?;
        let count = number(&select.limit_count, "LIMIT")?;
        if offset == Expr::Constant(0_i64.into()) {
            offset = Expr::NULL;
        }
        if select.limit_option() == LimitOption::WithTies {
            self.keep_with_ties(relation, &offset, count)?;
            relation.limit(offset, Expr::NULL);
        } else if offset != Expr::NULL || count != Expr::NULL {
            relation.limit(offset, count);
        }
        Ok(())
    }

    /// Keeps the rows whose rank is within the limit.
    fn keep_with_ties(&mut self, relation: &mut Relation, offset: &Expr, count: Expr) -> Result<()> {
        let rank = WindowCall {
            output: self.new_column(),
            function: WindowFunction::Rank,
            args: Vec::new(),
            frame: Frame {
                start: Edge::Unbounded,
                end: Edge::Peers,
                exclusion: Exclusion::None,
            },
        };
        let number = |expr| Typed::new(expr, Type::Int8);
        let skipped = Expr::Coalesce(vec![offset.clone(), Expr::Constant(0_i64.into())]);
        let place = self.binary("-", number(Expr::Column(rank.output)), number(skipped))?;
        let is_within = self.binary("<=", place, number(count.clone()))?.expr;
        let is_any_wanted = self
            .binary(">", number(count), number(Expr::Constant(0_i64.into())))?
            .expr;
        let order = relation.order.clone();
        relation.window(Vec::new(), order, vec![rank]);
        relation
            .steps
            .push(Step::Filter(Expr::And(vec![is_within, is_any_wanted])));
        Ok(())
    }
}

fn add_windows(relation: &mut Relation, collected: &mut Collected) {
    relation.compute_inputs(std::mem::take(&mut collected.window_inputs));
    for window in std::mem::take(&mut collected.windows) {
        relation.window(window.partition, window.order, window.calls);
    }
}
