//! One table within a stream: whether its changes can be applied, and how they map.

use super::mirror::Edit;
use super::settings::Wanted;
use super::shape::Shape;
use super::stage::Staged;
use super::types::Mapper;
use super::widen::Widening;
use crate::postgres::Lsn;
use crate::postgres::pgoutput::{Cell, Change};

pub struct Track {
    pub shape: Shape,
    pub state: State,
    pub widening: Option<Widening>,
    pub doubt: Option<Doubt>,
    /// The last transaction that truncated it.
    pub truncated_by: Option<u32>,
    /// For each column, its place in a change. Worked out again after the shape or the stream's columns change.
    pub layout: Option<Vec<Option<usize>>>,
    /// Of its edits that wait for their commit.
    pub weight: usize,
}

pub enum State {
    Current,
    /// The stream cannot bring it up to date: it must be copied.
    Outdated,
    /// Its next commit replaces all of its rows.
    Staged(Box<Staged>),
}

/// The table has new files. That needs no copy if `transaction` made them with a TRUNCATE, as the stream
/// will have said by `position`.
pub struct Doubt {
    pub transaction: u32,
    pub position: Lsn,
}

impl Track {
    pub fn new(shape: Shape, state: State) -> Self {
        Self { shape, state, widening: None, doubt: None, truncated_by: None, layout: None, weight: 0 }
    }

    pub fn copied((shape, staged): (Shape, Staged)) -> Self {
        Self::new(shape, State::Staged(staged.into()))
    }

    pub fn staged(&self) -> Option<&Staged> {
        if let State::Staged(staged) = &self.state { Some(staged) } else { None }
    }

    /// Whether its rows are known to have its shape.
    pub fn is_whole(&self) -> bool {
        self.widening.is_none() && self.doubt.is_none()
    }

    /// Whether the mirror's definition holds for its next commit too, and so can be altered.
    pub fn keeps_definition(&self) -> bool {
        self.doubt.is_none()
            && match &self.state {
                State::Current => true,
                State::Outdated => false,
                State::Staged(staged) => staged.copied.is_none(),
            }
    }

    /// Whether it needs the changes of the transaction whose commit record starts here.
    pub fn needs(&self, commit: Lsn) -> bool {
        match &self.state {
            State::Current => true,
            State::Outdated => false,
            State::Staged(staged) => commit >= staged.position,
        }
    }

    /// False if changes with these columns do not fit the shape.
    pub fn lay_out(&mut self, sent: &[(String, u32)], wanted: &Wanted) -> bool {
        let columns = &self.shape.columns;
        let additions = self.widening.as_ref().map_or(&[][..], |widening| &widening.additions);
        let is_known =
            |(name, oid): &(String, u32)| columns.iter().any(|column| column.name == *name && column.oid == *oid);
        let places = columns.iter().map(|column| match sent.iter().position(|(name, _)| *name == column.name) {
            None => additions.iter().any(|(field, _)| *field == column.field).then_some(None),
            place => Some(place),
        });
        self.layout =
            places.collect::<Option<_>>().filter(|_| sent.iter().filter(|(name, _)| wanted.lists(name)).all(is_known));
        self.layout.is_some()
    }

    /// `None` if the change does not say which row it is about.
    pub fn edit(&self, change: &Change, mapper: &mut Mapper) -> Option<Edit> {
        let (shape, layout) = (&self.shape, self.layout.as_ref()?);
        let [old, new] =
            [&change.old, &change.new].map(|cells| move |at: usize| cells.as_ref()?.get(layout[at]?).copied());
        let text = |cell| if let Some(Cell::Text(text)) = cell { Some(text) } else { None };
        let mut edit = Edit { from: None, to: None };
        if change.new.is_some() {
            let id = shape.id(|at| text(new(at)).or(text(old(at))), mapper)?;
            let fields = shape.columns.iter().enumerate().filter_map(|(at, column)| match new(at)? {
                Cell::Unchanged => None,
                cell => Some((column.field.clone(), column.value(text(Some(cell)), mapper))),
            });
            let fields: Vec<_> = fields.collect();
            // A row that enters the publication's filter comes as an insert, which may lack its large values.
            if change.is_insert && fields.len() < layout.iter().flatten().count() {
                return None;
            }
            edit = Edit { from: (!change.is_insert).then(|| id.clone()), to: Some((id, fields)) };
        }
        if change.old.is_some() {
            edit.from = Some(shape.id(|at| text(old(at)), mapper)?);
        }
        Some(edit)
    }
}
