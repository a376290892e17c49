//! One step of a build, as one transaction: a batch of rows and, after the last, the definition.

use std::sync::Arc;

use super::progress::{Progress, check_no_failure, note_failure};
use crate::catalog::{Address, Build, Entry, Index, Space, Table};
use crate::error::{Error, Result};
use crate::execute::counts::Tally;
use crate::execute::{Runner, index};
use crate::query::Scope;
use crate::store::{Transaction, View};

pub struct Step<'a> {
    pub runner: &'a Runner<'a>,
    pub scope: &'a Scope<'a>,
    pub transaction: &'a Transaction,
    pub address: &'a Address,
    /// Of the build.
    pub space: Space,
}

/// What a step has done.
#[derive(Default)]
pub struct Stepped {
    pub rows: u64,
    /// What the next step of a `COUNT` index has to read.
    pub snapshot: Option<View>,
}

impl Step<'_> {
    /// The table and the build, unless that has ended meanwhile.
    fn find(&self) -> Option<(Table, Build)> {
        let Some(Entry::Table(table)) = self.runner.entry(self.address.clone()) else {
            return None;
        };
        let build = table.builds.iter().find(|build| build.space == self.space)?.clone();
        build.failure.is_none().then(|| (Arc::unwrap_or_clone(table), build))
    }

    fn save(&self, table: Table) -> Result<()> {
        let entry = Entry::Table(table.into());
        self.runner.put_definition(self.address, Some(&entry), self.scope)
    }

    /// `snapshot` is from this builder's last step, if nobody has taken one since.
    pub fn take(&self, mut progress: Progress, snapshot: Option<&View>) -> Result<Stepped> {
        let Some((mut table, build)) = self.find() else {
            return Ok(Stepped::default());
        };
        let rows_before = progress.rows;
        let mut stepped = Stepped::default();
        let is_last = match &build.index {
            None => self.fill_view(&table, &mut progress)?,
            Some(index) => {
                // Its field may have become COMPUTED, or its analyzer another.
                self.runner.check_index(&table, &index.definition)?;
                let afresh = self.runner.new_index(index.definition.clone(), &table)?;
                if !build.is_current(&table) || afresh.analyzer != index.analyzer {
                    self.start_again(table, afresh, progress.builder)?;
                    return Ok(stepped);
                }
                check_no_failure(self.transaction, self.space)?;
                if index.definition.count.is_some() {
                    stepped.snapshot = Some(snapshot.unwrap_or(self.transaction.base()).clone());
                    self.count(&table, index, &mut progress, snapshot)?
                } else {
                    self.fill_index(&table, index, &mut progress)?
                }
            }
        };
        stepped.rows = (progress.rows - rows_before).max(0) as u64;
        if !is_last {
            progress.save(self.transaction, self.space)?;
            return Ok(stepped);
        }

        table.builds.retain(|other| other.space != self.space);
        if let Some(index) = build.index {
            table.put_index(index);
        }
        self.save(table)?;
        Ok(stepped)
    }

    /// This and the next two say whether the batch was the last.
    fn fill_index(&self, table: &Table, index: &Index, progress: &mut Progress) -> Result<bool> {
        let batch = progress.read_batch(self.transaction.base(), table, |id, row| {
            index::update(self.transaction, index, id, None, Some(row))
        })?;
        batch.note_read(self.transaction);
        Ok(batch.is_last)
    }

    /// Writers add their differences whether or not their rows have been counted. So the index is right once it also has
    /// the rows of some snapshot, less what it held there.
    fn count(&self, table: &Table, index: &Index, progress: &mut Progress, snapshot: Option<&View>) -> Result<bool> {
        let base = self.transaction.base();
        let mut tally = Tally::default();
        if snapshot.is_none() {
            tally = tally.plus(Tally::stored(base, index)?, -1);
            progress.rows = 0;
            progress.after.clear();
        }
        let batch = progress.read_batch(snapshot.unwrap_or(base), table, |_, row| {
            tally = tally.plus(Tally::of(index, Some(row))?, 1);
            Ok(())
        })?;
        tally.add_to(index, self.transaction)?;
        Ok(batch.is_last)
    }

    fn fill_view(&self, view: &Table, progress: &mut Progress) -> Result<bool> {
        let sources: Vec<_> = view.definition.view.iter().flat_map(|select| select.tables()).collect();
        let Some(source) = sources.get(progress.source) else {
            return Ok(true);
        };
        let source = self.runner.table(source)?;
        let batch = self.runner.fill_view(view.name(), &source, self.scope, |add| {
            progress.read_batch(self.transaction.base(), &source, add)
        })?;
        batch.note_read(self.transaction);
        progress.source += usize::from(batch.is_last);
        Ok(progress.source == sources.len())
    }

    fn start_again(&self, mut table: Table, index: Index, builder: i64) -> Result<()> {
        let afresh = Build::new(self.space, &table, Some(index));
        table.builds.retain(|build| build.space != self.space);
        table.builds.push(afresh);
        note_failure(self.transaction, self.space, None)?;
        let progress = Progress {
            builder,
            ..Progress::default()
        };
        progress.save(self.transaction, self.space)?;
        self.save(table)
    }

    /// Gives the build up. What it has written is retired, since empty spaces take its place.
    pub fn fail(&self, error: &Error) -> Result<()> {
        let Some((mut table, mut build)) = self.find() else {
            return Ok(());
        };
        build.failure = Some(error.message().into());
        match &mut build.index {
            Some(index) => index.space = Space::generate(),
            None => {
                table.space = Space::generate();
                table.view_state = Some(Space::generate());
            }
        }
        table.builds.retain(|other| other.space != self.space);
        table.builds.push(build);
        self.save(table)
    }
}
