//! One table within a stream: whether its changes can be applied, and how they map.

use std::borrow::Cow;

use super::backfill::Backfill;
use super::mapping::TableMapping;
use super::mirror::Edit;
use super::settings::FollowedTable;
use super::stage::StagingTable;
use super::types::Mapper;
use crate::postgres::Lsn;
use crate::postgres::pgoutput::{Cell, Change};

/// The name and type of each column that the stream sends of a table.
pub type SentColumns = Vec<(String, u32)>;

pub struct TableSync {
    pub mapping: TableMapping,
    pub state: SyncState,
    pub backfill: Option<Backfill>,
    pub possible_rewrite: Option<PossibleRewrite>,
    /// The last transaction that truncated it.
    pub truncated_by: Option<u32>,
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

/// The table has new files. That needs no copy if `xid` made them with a TRUNCATE, as the stream
/// will have said by `position`.
pub struct PossibleRewrite {
    pub xid: u32,
    pub position: Lsn,
}

impl TableSync {
    pub fn new(mapping: TableMapping, state: SyncState) -> Self {
        Self {
            mapping,
            state,
            backfill: None,
            possible_rewrite: None,
            truncated_by: None,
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
        self.backfill.is_none() && self.possible_rewrite.is_none()
    }

    /// Whether the mirror's definition holds for its next commit too, and so can be altered.
    pub fn keeps_definition(&self) -> bool {
        self.possible_rewrite.is_none()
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
        let new = |at: usize| change.new.as_ref()?.get(layout[at]?);
        let mut edit = Edit { from: None, to: None };
        if change.new.is_some() {
            let id = mapping.id(
                |at| new(at).and_then(Cell::text).or(old(at).and_then(Cell::text)),
                mapper,
            )?;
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
