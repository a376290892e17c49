//! GROUP BY and GROUP ALL: each group's aggregates, moved by what a row added before and adds now.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::change::{AffectedRows, Emit, RowChange, Transition};
use super::evaluator::Evaluator;
use super::ranking::{Edits, Entry, Placement, Ranking, Row};
use crate::error::{Error, Result};
use crate::plan::group::{Contribution, Group, Grouping};
use crate::plan::order::Next;
use crate::router::dependencies::Reader;
use crate::value::{Object, RecordId, Value};

#[derive(Clone)]
pub struct Groups {
    groups: BTreeMap<Value, KeptGroup>,
    ranking: Ranking,
    weight: usize,
}

#[derive(Clone)]
struct KeptGroup {
    aggregates: Group,
    /// Once it has been worked out.
    output: Option<GroupOutput>,
}

#[derive(Clone)]
struct GroupOutput {
    sort_key: Arc<[u8]>,
    result: Value,
}

fn group_weight(key: &Value) -> usize {
    512 + 4 * key.weight()
}

fn grouping<'a>(evaluator: &Evaluator<'a>) -> Result<&'a Grouping> {
    evaluator
        .plan
        .grouping
        .as_deref()
        .ok_or_else(|| Error::invalid("This query has no groups"))
}

fn contribution(evaluator: &Evaluator, id: &RecordId, stored: Option<&Object>) -> Result<Option<Contribution>> {
    let grouping = grouping(evaluator)?;
    evaluator.matching(id, stored, |scope| grouping.contribution(scope))
}

impl Groups {
    pub fn load(evaluator: &Evaluator) -> Result<Self> {
        let grouping = grouping(evaluator)?;
        let mut groups = Self {
            groups: BTreeMap::new(),
            ranking: Ranking::new(evaluator.plan.limit),
            weight: 0,
        };
        if grouping.is_total() {
            groups.open(&Vec::new().into(), grouping);
        }
        evaluator.scan(&evaluator.key_ranges()?, None, |id, stored, _| {
            if let Some(contribution) = contribution(evaluator, id, Some(stored))? {
                groups.add(&contribution, grouping);
                evaluator.check_weight(groups.weight)?;
            }
            Ok(Next::Row)
        })?;
        let keys = groups.groups.keys().cloned().collect();
        let mut edits = groups.ranking.begin();
        groups.refresh(keys, evaluator, &mut edits)?;
        Ok(groups)
    }

    pub fn weight(&self) -> usize {
        self.weight + self.ranking.weight()
    }

    pub fn rows(&self) -> Vec<Row> {
        let row = |entry: &Entry| Row {
            entry: entry.clone(),
            result: Some(self.result(&entry.id)),
        };
        self.ranking.shown().iter().map(row).collect()
    }

    /// A group's id has its key.
    fn result(&self, id: &RecordId) -> Value {
        let output = self.groups.get(id.key()).and_then(|group| group.output.as_ref());
        output.map(|output| output.result.clone()).unwrap_or_default()
    }

    /// Starts the group, unless it is there.
    fn open(&mut self, key: &Value, grouping: &Grouping) -> &mut KeptGroup {
        self.groups.entry(key.clone()).or_insert_with(|| {
            self.weight += group_weight(key);
            KeptGroup {
                aggregates: grouping.new_group(),
                output: None,
            }
        })
    }

    fn add(&mut self, contribution: &Contribution, grouping: &Grouping) {
        let group = self.open(&contribution.key, grouping);
        let grown = grouping.add(&mut group.aggregates, &contribution.inputs, true);
        self.weight += grown;
    }

    fn remove(&mut self, id: &RecordId, contribution: &Contribution, grouping: &Grouping) -> Result<()> {
        let group = self
            .groups
            .get_mut(&contribution.key)
            .filter(|group| group.aggregates.rows > 0);
        let group = group.ok_or_else(|| Error::invalid(format_args!("The groups of this query lost track of {id}")))?;
        self.weight -= grouping.remove(&mut group.aggregates, &contribution.inputs);
        Ok(())
    }

    /// Works out the results of these groups again, and gives what they were.
    fn refresh(
        &mut self,
        keys: BTreeSet<Value>,
        evaluator: &Evaluator,
        edits: &mut Edits,
    ) -> Result<BTreeMap<Value, Value>> {
        let grouping = grouping(evaluator)?;
        let mut removed = Vec::new();
        let mut added = Vec::new();
        let mut old_results = BTreeMap::new();
        for key in keys {
            // The key as the group first had it: `1.0` joins the group of `1`, and the client knows one id.
            let Some((key, mut group)) = self.groups.remove_entry(&key) else {
                continue;
            };
            let id = RecordId::new(evaluator.selection.table.name().clone(), key.clone());
            if let Some(output) = group.output.take() {
                self.weight -= output.result.weight();
                removed.push(output.sort_key);
                old_results.insert(key.clone(), output.result);
            }
            if group.aggregates.rows == 0 && !grouping.is_total() {
                self.weight -= group_weight(&key);
                evaluator.forget(Reader::Shown(id));
                continue;
            }
            let select = &evaluator.plan.select;
            let (output, reads) =
                evaluator.traced(|| grouping.result(select, &key, &group.aggregates, &evaluator.scope));
            let (sort_key, result) = output?;
            evaluator.record(Reader::Shown(id.clone()), reads)?;
            self.weight += result.weight();
            let sort_key: Arc<[u8]> = sort_key.into();
            added.push(Entry {
                key: sort_key.clone(),
                id,
            });
            group.output = Some(GroupOutput { sort_key, result });
            self.groups.insert(key, group);
        }
        self.ranking.replace(&removed, added, edits);
        Ok(old_results)
    }

    pub fn advance(&mut self, step: &Transition, affected: &AffectedRows, emit: Emit) -> Result<()> {
        let grouping = grouping(step.new)?;
        let mut dirty: BTreeSet<Value> = match &affected.groups {
            Some(ids) => ids.iter().map(|id| id.key().clone()).collect(),
            None => self.groups.keys().cloned().collect(),
        };
        for (id, images) in &affected.rows {
            if let Some(old) = contribution(step.old, id, images.before.as_ref())? {
                self.remove(id, &old, grouping)?;
                dirty.insert(old.key);
            }
            if let Some(new) = contribution(step.new, id, images.after.as_ref())? {
                self.add(&new, grouping);
                dirty.insert(new.key);
            }
        }
        let mut edits = self.ranking.begin();
        let old_results = self.refresh(dirty, step.new, &mut edits)?;
        let difference = self.ranking.finish(edits);
        for placement in difference.placements() {
            match placement {
                Placement::Leave { old } => emit(RowChange::Leave {
                    id: &difference.gone[old].1.id,
                    is_deleted: false,
                })?,
                Placement::Enter { new, index } => {
                    let id = &difference.come[new].1.id;
                    emit(RowChange::Enter {
                        id,
                        result: self.result(id),
                        index,
                    })?;
                }
                Placement::Stay {
                    new, index, has_moved, ..
                } => {
                    let id = &difference.come[new].1.id;
                    let old = old_results.get(id.key()).unwrap_or(&Value::None);
                    let new = self.result(id);
                    if has_moved || !old.is_identical(&new) {
                        emit(RowChange::Update {
                            id,
                            old_id: id,
                            old,
                            new,
                            index,
                        })?;
                    }
                }
            }
        }
        Ok(())
    }
}
