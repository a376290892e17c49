//! GROUP BY and GROUP ALL: each group's aggregates, moved by what a row added before and adds now.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Touched;
use super::ranking::{Change, Edits, Ranked, Ranking};
use super::rows::Rows;
use super::side::Side;
use crate::error::{Error, Result, bail};
use crate::execute::Next;
use crate::execute::group::{Contribution, Group, Grouping};
use crate::execute::order::SortKey;
use crate::router::flow::interests::Reader;
use crate::value::{Object, RecordId, Value};

pub struct Groups {
    grouping: Grouping,
    groups: BTreeMap<Value, Standing>,
    ranking: Ranking,
    weight: usize,
}

struct Standing {
    group: Group,
    /// Its sort key and its result, once worked out.
    shown: Option<(SortKey, Value)>,
}

fn weight(key: &Value) -> usize {
    512 + 4 * key.weight()
}

impl Groups {
    pub fn new(grouping: Grouping, bounds: (usize, usize)) -> Result<Self> {
        if let Some(expr) = grouping.collected() {
            bail!(
                "SYNC cannot keep `{expr}` up to date for a group, since that takes every value of it. Name it in GROUP BY, or use count, math::sum, math::mean, math::min or math::max"
            );
        }
        Ok(Self { grouping, groups: BTreeMap::new(), ranking: Ranking::new(bounds), weight: 0 })
    }

    pub fn weight(&self) -> usize {
        self.weight + self.ranking.weight()
    }

    fn contribution(&self, side: &Side, id: &RecordId, stored: Option<&Object>) -> Result<Option<Contribution>> {
        side.judge(id, stored, |scope| self.grouping.contribution(scope))
    }

    /// Starts the group, unless it is there.
    fn open(&mut self, key: &Value) {
        self.groups.entry(key.clone()).or_insert_with(|| {
            self.weight += weight(key);
            Standing { group: self.grouping.new_group(), shown: None }
        });
    }

    fn add(&mut self, Contribution { key, inputs }: &Contribution) {
        self.open(key);
        if let Some(standing) = self.groups.get_mut(key) {
            self.weight += self.grouping.add(&mut standing.group, inputs, true);
        }
    }

    pub fn load(&mut self, side: &Side) -> Result<()> {
        if self.grouping.is_total() {
            self.open(&Vec::new().into());
        }
        side.scan(&side.cover(), None, |id, stored, _, _| {
            self.contribution(side, id, Some(stored))?.inspect(|contribution| self.add(contribution));
            side.weigh(self.weight).map(|()| Next::Row)
        })?;
        self.settle(self.groups.keys().cloned().collect(), side, &mut Ranking::begin_from(&[])).map(drop)
    }

    /// Works out the results of these groups again, and gives what they were.
    fn settle(&mut self, keys: BTreeSet<Value>, side: &Side, edits: &mut Edits) -> Result<BTreeMap<Value, Value>> {
        let (mut removed, mut added, mut were) = (Vec::new(), Vec::new(), BTreeMap::new());
        for key in keys {
            // The key as the group first had it: `1.0` joins the group of `1`, and the client knows one id.
            let Some((key, mut standing)) = self.groups.remove_entry(&key) else { continue };
            let id = RecordId::new(side.query.table.clone(), key.clone());
            if let Some((sort_key, result)) = standing.shown.take() {
                self.weight -= result.weight();
                removed.push(sort_key);
                were.insert(key.clone(), result);
            }
            if standing.group.rows == 0 && !self.grouping.is_total() {
                self.weight -= weight(&key);
                side.forget(Reader::Shown(id))?;
                continue;
            }
            let (shown, reads) =
                side.runner.traced(|| self.grouping.result(side.select, &key, &standing.group, &side.scope()));
            let (sort_key, result) = shown?;
            side.record(Reader::Shown(id.clone()), reads)?;
            self.weight += result.weight();
            added.push(Arc::new(Ranked { key: sort_key.clone(), id }));
            self.groups.insert(key, Standing { shown: Some((sort_key, result)), ..standing });
        }
        self.ranking.replace(&removed, added, edits);
        Ok(were)
    }

    pub fn advance(
        &mut self,
        touched: &Touched,
        reread: &[RecordId],
        old: &Side,
        new: &Side,
        rows: &mut Rows,
    ) -> Result<()> {
        let mut dirty: BTreeSet<Value> = reread.iter().map(|id| id.key().clone()).collect();
        for (id, [before, after]) in touched {
            if let Some(Contribution { key, inputs }) = self.contribution(old, id, before.as_ref())? {
                let standing = self
                    .groups
                    .get_mut(&key)
                    .filter(|standing| standing.group.rows > 0)
                    .ok_or_else(|| Error::invalid(format_args!("The groups of this query lost track of {id}")))?;
                self.weight -= self.grouping.remove(&mut standing.group, &inputs);
                dirty.insert(key);
            }
            if let Some(contribution) = self.contribution(new, id, after.as_ref())? {
                self.add(&contribution);
                dirty.insert(contribution.key);
            }
        }
        let mut edits = self.ranking.begin();
        let were = self.settle(dirty, new, &mut edits)?;
        self.send(edits, &|key| were.get(key), rows)
    }

    pub fn send_since(&self, was: Option<&Self>, rows: &mut Rows) -> Result<()> {
        self.send(Ranking::begin_from(was.map_or(&[], |was| was.ranking.shown())), &|key| was?.result(key), rows)
    }

    fn result(&self, key: &Value) -> Option<&Value> {
        self.groups.get(key)?.shown.as_ref().map(|(_, result)| result)
    }

    fn send<'a>(&self, edits: Edits, was: &dyn Fn(&Value) -> Option<&'a Value>, rows: &mut Rows) -> Result<()> {
        let result = |id: &RecordId| self.result(id.key()).cloned().unwrap_or_default();
        self.ranking.changes(edits, |change| match change {
            Change::Leave(id) => rows.leave(id, false),
            Change::Enter(id, index) => rows.enter(id, result(id), index),
            Change::Stay(id, index, has_moved) => {
                rows.update(id, was(id.key()).unwrap_or(&Value::None), result(id), index, has_moved)
            }
        })
    }
}
