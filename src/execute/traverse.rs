//! Takes the steps of a path: from records to their edges, from edges to their ends, and back along references.

use std::sync::Arc;

use super::select::only;
use super::{Dependency, Runner};
use crate::catalog::Table;
use crate::catalog::graph::{ENDS, looks_like_edge};
use crate::catalog::visibility::applies_rules;
use crate::error::{Result, bail};
use crate::plan::steps::{Branch, Join, branches};
use crate::query::syntax::{Columns, Expr, Part, RowPaths, Select, Step, target_table};
use crate::query::{KeyRanges, Scope};
use crate::value::{Object, Range, RecordId, Text, Value};

/// Something that a step has led to.
struct Reached {
    /// A record id, or what the step's SELECT made of a row.
    value: Value,
    /// Of an edge, a row with its ends. The next step then need not read it again.
    edge: Option<Value>,
}

impl Reached {
    fn new(value: Value) -> Self {
        Self { value, edge: None }
    }

    fn id(&self) -> Option<RecordId> {
        let id = match &self.value {
            Value::Record(id, _) => id,
            Value::Object(row) => row.id()?,
            _ => return None,
        };
        // A missing part of an identity names no record.
        (!id.key().holds_unknown()).then(|| id.unmarked())
    }
}

impl Runner<'_> {
    /// `parts` are steps, and filters between them.
    pub(super) fn take_steps(&self, from: &RecordId, parts: &[Part], scope: &Scope) -> Result<Value> {
        let mut reached = vec![Reached::new(from.clone().into())];
        let mut is_single = false;
        for part in parts {
            reached = match part {
                Part::Step(step) => self.take_step(step, &reached, scope)?,
                Part::Where(condition) => passing(reached, condition, scope)?,
                _ => reached,
            };
            is_single = matches!(part, Part::Step(step) if step.select().only);
        }
        let values: Vec<Value> = reached.into_iter().map(|reached| reached.value).collect();
        let result = if is_single { only(values)? } else { values.into() };
        scope.budget().limits.check(&result)?;
        Ok(result)
    }

    fn take_step(&self, step: &Step, sources: &[Reached], scope: &Scope) -> Result<Vec<Reached>> {
        // A view knows which definitions it rests on by their names.
        if step.select().from.is_empty() && self.is_noting_definitions() {
            bail!("A view cannot step to `?`. Name the tables");
        }
        let branches = branches(step, self)?;
        // A step's subquery is then the whole of it, so that an index can serve its ORDER BY and LIMIT.
        if step.shapes_result()
            && let ([source], [branch]) = (sources, &branches[..])
            && let [join] = &branch.joins[..]
            && let Some(Expr::Value(Value::Table(_))) = branch.target
            && let Some(id) = source.id()
            && self.edge_table(&id)?.is_none()
        {
            let select = join.narrowed(step.select().clone(), Expr::Value(id.into()));
            return results_of(select, scope);
        }
        let mut reached = Vec::new();
        let mut held = 0;
        for source in sources {
            for branch in &branches {
                let found = self.follow(step, branch, source, scope)?;
                self.hold(&mut held, found.iter().map(|found| found.value.weight()).sum())?;
                reached.extend(found);
            }
        }
        if !step.shapes_result() {
            return Ok(reached);
        }
        let mut ids = Vec::new();
        for id in reached.iter().filter_map(Reached::id) {
            // An edge may lead to a table that is not defined.
            if self.find_table(id.table())?.is_some() {
                ids.push(Value::from(id));
            }
        }
        let select = Select {
            from: vec![Expr::Value(ids.into())],
            filter: None,
            ..step.select().clone()
        };
        results_of(select, scope)
    }

    /// Where one branch of a step leads from one record.
    fn follow(&self, step: &Step, branch: &Branch, source: &Reached, scope: &Scope) -> Result<Vec<Reached>> {
        scope.budget().step()?;
        let Some(id) = source.id() else { return Ok(Vec::new()) };
        let mut reached = Vec::new();
        // Few edges have edges of their own, so `->likes->?` asks only the tables whose types allow them.
        let is_wildcard_after_edge = branch.target.is_none() && source.edge.is_some();
        for join in &branch.joins {
            if !is_wildcard_after_edge || join.may_link_to(id.table()) {
                reached.extend(joined(join, step, &id, scope)?);
            }
        }
        if let Some(end) = self.end_of(source, &id, branch, scope)?
            && self.admits_end(&end, step, scope)?
        {
            // A wildcard goes through the tables by name.
            let is_before = |other: &Reached| other.id().is_some_and(|other| other.table() < end.table());
            let at = reached.partition_point(is_before);
            reached.insert(at, Reached::new(end.into()));
        }
        if let Some(keys) = key_range(branch, scope)? {
            reached.retain(|reached| reached.id().is_some_and(|id| keys.contains(id.key())));
        }
        Ok(reached)
    }

    /// If `source` is an edge, the end that the branch leads to.
    fn end_of(&self, source: &Reached, id: &RecordId, branch: &Branch, scope: &Scope) -> Result<Option<RecordId>> {
        let Some(field) = branch.end else { return Ok(None) };
        let edge = match &source.edge {
            Some(edge) => edge.clone(),
            None if self.is_visible_edge(id, scope)? => self.follow_link(id, &end_columns(), scope)?,
            None => return Ok(None),
        };
        let wanted = branch.target.and_then(target_table);
        Ok(match edge.field(field) {
            Value::Record(end, _) if wanted.is_none_or(|table| table == end.table()) => Some(end.unmarked()),
            _ => None,
        })
    }

    /// Whether an end passes its table's rule, and then the step's WHERE. With neither it need not even exist.
    fn admits_end(&self, end: &RecordId, step: &Step, scope: &Scope) -> Result<bool> {
        let filter = step.select().filter.as_ref();
        if filter.is_none() && !applies_rules(&self.caller.identity, scope) {
            return Ok(true);
        }
        let filter = filter.unwrap_or(&Expr::TRUE);
        let row = self.follow_link(end, &RowPaths::of(filter).columns(), scope)?;
        Ok(!row.is_none() && scope.inner().on(&row).test(filter)?)
    }

    /// The table of this record, if that holds edges.
    fn edge_table(&self, id: &RecordId) -> Result<Option<Arc<Table>>> {
        Ok(self.find_table(id.table())?.filter(|table| table.holds_edges()))
    }

    pub(super) fn is_visible_edge(&self, id: &RecordId, scope: &Scope) -> Result<bool> {
        let Some(table) = self.edge_table(id)? else {
            return Ok(false);
        };
        if self.follow_link(id, &Columns::named([]), scope)?.is_none() {
            return Ok(false);
        }
        match self.stored_columns(&table, id, end_columns)? {
            Some(stored) => self.is_edge_row(&table, &stored),
            None => Ok(false),
        }
    }

    /// Whether a stored row of this table was made by `RELATE` or `INSERT RELATION`.
    pub(super) fn is_edge_row(&self, table: &Table, stored: &Object) -> Result<bool> {
        if !table.holds_edges() || !looks_like_edge(stored) {
            return Ok(false);
        }
        let (Some(space), Some(id)) = (table.plain_rows, stored.id()) else {
            return Ok(true);
        };
        self.depend_on(|| Dependency::rows(space, KeyRanges::equals("id", id.clone().into()), Columns::All))?;
        Ok(self.rows.row(space, id)?.is_none())
    }
}

fn end_columns() -> Columns {
    Columns::named(ENDS.map(Text::from))
}

/// The rows of a join that link to this record.
fn joined(join: &Join, step: &Step, id: &RecordId, scope: &Scope) -> Result<Vec<Reached>> {
    let select = join.rows(step, Expr::Value(id.clone().into()));
    let rows = scope.source.select(&select.into(), scope)?;
    let reached = |row: &Value| Reached {
        value: row.field("id").clone(),
        edge: join.finds_edges.then(|| row.clone()),
    };
    Ok(rows.elements().iter().map(reached).collect())
}

/// `ONLY` is left to the caller, since a further step takes a list.
fn results_of(select: Select, scope: &Scope) -> Result<Vec<Reached>> {
    let select = Select { only: false, ..select };
    let results = scope.source.select(&select.into(), scope)?;
    Ok(results.elements().iter().cloned().map(Reached::new).collect())
}

/// `[WHERE …]` after a step.
fn passing(reached: Vec<Reached>, condition: &Expr, scope: &Scope) -> Result<Vec<Reached>> {
    let inner = Scope {
        on_result: true,
        ..scope.inner()
    };
    let mut kept = Vec::new();
    for one in reached {
        if inner.on(&one.value).test(condition)? {
            kept.push(one);
        }
    }
    Ok(kept)
}

/// The keys of a branch such as `->likes:10..20`.
fn key_range(branch: &Branch, scope: &Scope) -> Result<Option<Range>> {
    let Some(target) = branch.target else { return Ok(None) };
    let outer = Scope {
        parent: scope.row,
        ..*scope
    };
    Ok(match &outer.eval(target)? {
        Value::Record(ids, _) if let Value::Range(keys) = ids.key() => Some(Range::clone(keys)),
        _ => None,
    })
}
