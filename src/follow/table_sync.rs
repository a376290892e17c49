//! One table within a stream: whether its changes can be applied, and how they map.

use std::borrow::Cow;

use super::backfill::Backfill;
use super::mapping::TableMapping;
use super::mirror::Edit;
use super::settings::FollowedTable;
use super::stage::StagingTable;
use super::storage::NewPartitions;
use super::types::Mapper;
use crate::postgres::Lsn;
use crate::postgres::pgoutput::{Cell, Change};

/// The name and type of each column that the stream sends of a table.
pub type SentColumns = Vec<(String, u32)>;

pub struct TableSync {
    pub mapping: TableMapping,
    pub state: SyncState,
    pub backfill: Option<Backfill>,
    pub new_partitions: Option<NewPartitions>,
    /// For each column, its place in a change. Worked out again after the mapping or the stream's columns change.
    pub layout: Option<Vec<Option<usize>>>,
    /// Of its edits that wait for their commit.
    pub weight: usize,
}

pub enum SyncState {
    Current,
    /// The stream cannot bring it up to date: it is held until it has been copied.
    Outdated,
    /// Its next commit replaces all of its rows.
    Staged(Box<StagingTable>),
}

impl TableSync {
    pub fn new(mapping: TableMapping, state: SyncState) -> Self {
        Self {
            mapping,
            state,
            backfill: None,
            new_partitions: None,
            layout: None,
            weight: 0,
        }
    }

    pub fn copied(mapping: TableMapping, staged: StagingTable) -> Self {
        Self::new(mapping, SyncState::Staged(staged.into()))
    }

    pub fn is_outdated(&self) -> bool {
        matches!(self.state, SyncState::Outdated)
    }

    pub fn staged(&self) -> Option<&StagingTable> {
        if let SyncState::Staged(staged) = &self.state {
            Some(staged)
        } else {
            None
        }
    }

    /// Whether its rows are known to have its mapping.
    pub fn matches_mapping(&self) -> bool {
        self.backfill.is_none() && self.new_partitions.is_none()
    }

    /// Whether the mirror's definition holds for its next commit too, and so can be altered.
    pub fn keeps_definition(&self) -> bool {
        self.new_partitions.is_none()
            && match &self.state {
                SyncState::Current => true,
                SyncState::Outdated => false,
                SyncState::Staged(staged) => staged.copied.is_none(),
            }
    }

    /// Whether it needs the changes of the transaction whose commit record starts here.
    pub fn needs(&self, commit: Lsn) -> bool {
        match &self.state {
            SyncState::Current => true,
            SyncState::Outdated => false,
            SyncState::Staged(staged) => commit >= staged.position,
        }
    }

    /// For each column of the mapping, its place among those that the stream sends. `None` if they do not fit it.
    fn layout_of(&self, sent: &[(String, u32)], followed: &FollowedTable) -> Option<Vec<Option<usize>>> {
        // A change from before an ADD COLUMN lacks the last ones. Any other order means that names have moved.
        let names: Vec<&str> = sent
            .iter()
            .map(|(name, _)| name.as_str())
            .filter(|name| followed.lists(name))
            .collect();
        if !self.mapping.sent().starts_with(&names) {
            return None;
        }
        let additions = self.backfill.as_ref().map_or(&[][..], |backfill| &backfill.additions);
        let mut layout = Vec::new();
        for column in &self.mapping.columns {
            let place = sent.iter().position(|(name, _)| *name == column.name);
            let fits = match place {
                Some(place) => sent[place].1 == column.oid,
                None => additions.iter().any(|field| field.name == column.field),
            };
            if !fits {
                return None;
            }
            layout.push(place);
        }
        Some(layout)
    }

    /// `None` if the change does not fit the mapping, or does not say which row it is about.
    pub fn edit(
        &mut self,
        change: &Change,
        sent: Option<&SentColumns>,
        followed: &FollowedTable,
        mapper: &mut Mapper,
    ) -> Option<Edit> {
        if self.layout.is_none() {
            self.layout = self.layout_of(sent?, followed);
        }
        let mapping = &self.mapping;
        let layout = self.layout.as_ref()?;
        let old = |at: usize| change.old.as_ref()?.get(layout[at]?);
        let new = |at: usize| match change.new.as_ref()?.get(layout[at]?)? {
            // With no key, the old row is sent whole.
            Cell::Unchanged if mapping.key.is_empty() && !change.is_insert => old(at),
            cell => Some(cell),
        };
        let new_text = |at: usize| match new(at) {
            cell if mapping.key.is_empty() => cell.and_then(Cell::text),
            cell => cell.and_then(Cell::text).or(old(at).and_then(Cell::text)),
        };
        let mut edit = Edit { from: None, to: None };
        if change.new.is_some() {
            let id = mapping.id(new_text, mapper)?;
            let mut fields = Vec::with_capacity(mapping.columns.len());
            for (at, column) in mapping.columns.iter().enumerate() {
                match new(at) {
                    // A row that enters the publication's filter comes as an insert, which may lack its large values.
                    Some(Cell::Unchanged) if change.is_insert => return None,
                    Some(Cell::Unchanged) | None => {}
                    Some(Cell::Text(text)) if !column.knows_labels(text) => return None,
                    Some(cell) => {
                        // Only text that was not UTF-8 is owned.
                        mapper.suspect |= matches!(cell, Cell::Text(Cow::Owned(_)));
                        fields.push(column.read(cell.text(), mapper));
                    }
                }
            }
            if !change.is_insert {
                edit.from = Some(id.clone());
            }
            edit.to = Some((id, fields));
        }
        if change.old.is_some() {
            edit.from = Some(mapping.id(|at| old(at).and_then(Cell::text), mapper)?);
        }
        Some(edit)
    }
}
