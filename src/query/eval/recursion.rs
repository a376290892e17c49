//! Recursive paths: `.{1..3}->knows->person`, its algorithms, and trees that are built with `.@`.

use std::collections::BTreeSet;

use super::Scope;
use super::graph::flattened;
use crate::error::{Error, Result, bail};
use crate::query::syntax::{Algorithm, Expr, Part, Recursion};
use crate::value::{Object, Text, Value};

/// No path is followed more often than this.
const MAX_DEPTH: u32 = 256;

/// One recursive path while it is followed.
struct Walker<'a> {
    scope: &'a Scope<'a>,
    path: &'a [Part],
    min: u32,
    max: Option<u32>,
    inclusive: bool,
}

impl Scope<'_> {
    pub(super) fn recurse(&self, start: &Value, recursion: &Recursion) -> Result<Value> {
        for bound in recursion.min.into_iter().chain(recursion.max) {
            if !(1..=MAX_DEPTH).contains(&bound) {
                bail!("A recursive path takes a depth from 1 to {MAX_DEPTH}, not {bound}");
            }
        }
        let walker = Walker {
            scope: self,
            // A path is repeated at its end anyway.
            path: recursion.path.strip_suffix(&[Part::Repeat]).unwrap_or(&recursion.path),
            min: recursion.min.unwrap_or(1),
            max: recursion.max,
            inclusive: recursion.inclusive,
        };
        if walker.max.is_some_and(|max| max < walker.min) {
            return Ok(Value::None);
        }
        let start = match start {
            Value::Object(row) if let Some(id) = row.id() => id.clone().into(),
            other => other.clone(),
        };
        let is_tree = walker.path.iter().any(Part::repeats);
        let result = match &recursion.algorithm {
            None if is_tree => walker.tree(&start, walker.path, 1)?.unwrap_or_default(),
            None => walker.last_level(start)?,
            Some(_) if is_tree => bail!("A recursive path with `.@` takes no +collect, +path or +shortest"),
            Some(Algorithm::Collect) => walker.collect(start)?,
            Some(Algorithm::Path) => walker.all_ways(start)?,
            Some(Algorithm::Shortest(goal)) => walker.shortest_way(start, &self.eval(goal)?)?,
        };
        self.budget().limits.check(&result)?;
        Ok(result)
    }
}

impl Walker<'_> {
    /// The deepest level that is followed.
    fn deepest(&self) -> u32 {
        self.max.unwrap_or(MAX_DEPTH)
    }

    /// Is called where a path still goes on at the deepest level.
    fn require_bound(&self) -> Result<()> {
        match self.max {
            Some(_) => Ok(()),
            None => Err(Error::invalid(format_args!(
                "The recursive path has not ended after {MAX_DEPTH} levels. Give it a bound such as {{..5}}, or use +collect"
            ))),
        }
    }

    /// Follows the path once, to a record, a flat list of records, or NONE.
    fn advance(&self, from: &Value) -> Result<Value> {
        let reached = match from {
            Value::Array(each) | Value::Set(each) => self.scope.map(each, |one| self.scope.walk(one, self.path))?,
            one => self.scope.walk(one, self.path)?,
        };
        let records = present(&reached);
        if let Some(other) = records.iter().find(|value| !matches!(value, Value::Record(..))) {
            bail!(
                "A recursive path must lead to records, but found {}. Put the repeated part in brackets",
                other.brief()
            );
        }
        self.scope.budget().weigh(reached.weight())?;
        Ok(match reached {
            Value::Array(_) | Value::Set(_) => records.into(),
            one => one,
        })
    }

    fn neighbours(&self, from: &Value) -> Result<Vec<Value>> {
        Ok(present(&self.advance(from)?))
    }

    /// The records of the deepest level that has any.
    fn last_level(&self, mut level: Value) -> Result<Value> {
        for depth in 1..=self.deepest() {
            let next = self.advance(&level)?;
            if is_dead_end(&next) || next == level {
                return Ok(match next {
                    _ if depth > self.min => level,
                    Value::Array(_) => Vec::new().into(),
                    _ => Value::None,
                });
            }
            level = next;
        }
        self.require_bound()?;
        Ok(level)
    }

    fn collect(&self, start: Value) -> Result<Value> {
        let mut collected = self.first_way(&start);
        let mut seen: BTreeSet<Value> = collected.iter().cloned().collect();
        let mut level = start;
        for depth in 1..=self.deepest() {
            let mut next = self.neighbours(&level)?;
            if depth < self.min {
                // A record that is too near may still be collected further on.
                let mut in_level = BTreeSet::new();
                next.retain(|record| in_level.insert(record.clone()));
            } else {
                next.retain(|record| seen.insert(record.clone()));
                collected.extend_from_slice(&next);
            }
            if next.is_empty() {
                return Ok(collected.into());
            }
            level = next.into();
        }
        self.require_bound()?;
        Ok(collected.into())
    }

    /// What every way starts with.
    fn first_way(&self, start: &Value) -> Vec<Value> {
        if self.inclusive {
            vec![start.clone()]
        } else {
            Vec::new()
        }
    }

    /// Each way to a dead end or to the bound, the shortest first.
    fn all_ways(&self, start: Value) -> Result<Value> {
        let mut ended: Vec<Value> = Vec::new();
        let mut open = vec![self.first_way(&start)];
        for depth in 1..=self.deepest() {
            let mut longer = Vec::new();
            let mut weight = 0;
            for way in open {
                let next = self.neighbours(way.last().unwrap_or(&start))?;
                if next.is_empty() && depth > self.min {
                    ended.push(way.clone().into());
                }
                for record in next {
                    longer.push(self.extended(&way, record, &mut weight)?);
                }
            }
            if longer.is_empty() {
                return Ok(ended.into());
            }
            open = longer;
        }
        self.require_bound()?;
        ended.extend(open.into_iter().map(Value::from));
        Ok(ended.into())
    }

    /// As in SurrealDB, a search that the bound cuts short gives the ways that were still open.
    fn shortest_way(&self, start: Value, goal: &Value) -> Result<Value> {
        if !matches!(goal, Value::Record(..)) {
            bail!("+shortest takes a record id, not {}", goal.brief());
        }
        let mut seen = BTreeSet::from([start.clone()]);
        let mut open = vec![self.first_way(&start)];
        for depth in 1..=self.deepest() {
            let mut longer = Vec::new();
            let mut weight = 0;
            for way in open {
                for record in self.neighbours(way.last().unwrap_or(&start))? {
                    if depth >= self.min && record == *goal {
                        return Ok(self.extended(&way, record, &mut weight)?.into());
                    }
                    if seen.insert(record.clone()) {
                        longer.push(self.extended(&way, record, &mut weight)?);
                    }
                }
            }
            if longer.is_empty() {
                return Ok(Value::None);
            }
            open = longer;
        }
        self.require_bound()?;
        Ok(open.into_iter().map(Value::from).collect())
    }

    /// Ways multiply with each level, so `weight` adds up those of one level, and bounds them.
    fn extended(&self, way: &[Value], record: Value, weight: &mut usize) -> Result<Vec<Value>> {
        let longer = [way, &[record]].concat();
        *weight += longer.iter().map(Value::weight).sum::<usize>();
        self.scope.budget().limits.check_size(*weight)?;
        Ok(longer)
    }

    /// Follows a part of the path that has a `.@`. `None` if the branch ends before the least depth.
    fn tree(&self, from: &Value, path: &[Part], depth: u32) -> Result<Option<Value>> {
        let Some(at) = path.iter().position(Part::repeats) else {
            return self.scope.walk(from, path).map(Some);
        };
        let reached = self.scope.walk(from, &path[..at])?;
        let branches = self.scope.budget().descend(|| match &path[at] {
            Part::Pick(picks) => self.each(&reached, &|node| self.pick(node, picks, depth)),
            _ => self.repeat(&reached, depth),
        })?;
        branches
            .map(|branches| self.scope.walk(&branches, &path[at + 1..]))
            .transpose()
    }

    fn repeat(&self, reached: &Value, depth: u32) -> Result<Option<Value>> {
        let reached = match reached {
            Value::Array(_) | Value::Set(_) => present(reached).into(),
            one => one.clone(),
        };
        let branches = if is_dead_end(&reached) {
            reached
        } else if depth == self.deepest() {
            self.require_bound()?;
            reached
        } else {
            self.each(&reached, &|node| self.tree(node, self.path, depth + 1))?
                .unwrap_or_default()
        };
        let is_too_short = is_dead_end(&branches) && depth < self.min;
        Ok(if is_too_short { None } else { Some(branches) })
    }

    fn pick(&self, node: &Value, picks: &[(Text, Expr)], depth: u32) -> Result<Option<Value>> {
        let row = self.scope.walk(node, &[Part::All])?;
        if !matches!(row, Value::Object(_)) {
            return Ok(None);
        }
        let inner = Scope {
            on_result: true,
            ..self.scope.inner()
        };
        let scope = inner.on(&row);
        let on_row = Walker { scope: &scope, ..*self };
        let mut picked = Object::default();
        for (name, pick) in picks {
            let value = match pick {
                Expr::Path(path) => on_row.tree(&row, path, depth)?,
                other => Some(scope.eval(other)?),
            };
            let Some(value) = value else { return Ok(None) };
            picked.insert(name.clone(), value);
        }
        let picked = picked.into();
        self.scope.budget().limits.check(&picked)?;
        Ok(Some(picked))
    }

    /// The branch of one node, or those of a list without the ones that were cut.
    fn each(&self, nodes: &Value, branch: &dyn Fn(&Value) -> Result<Option<Value>>) -> Result<Option<Value>> {
        let (Value::Array(nodes) | Value::Set(nodes)) = nodes else {
            return branch(nodes);
        };
        let branches = self.scope.map(nodes, |node| Ok(branch(node)?.unwrap_or_default()))?;
        let kept = branches.elements().iter().filter(|branch| !branch.is_none());
        Ok(Some(kept.cloned().collect()))
    }
}

/// What a value holds at any depth of arrays, without NONE and NULL.
fn present(value: &Value) -> Vec<Value> {
    let mut values = flattened(value);
    values.retain(|value| !value.is_nullish());
    values
}

fn is_dead_end(value: &Value) -> bool {
    value.is_nullish() || value.members().is_empty()
}
