//! Reads a path from a stored row for the index: with no rule applied, and no function run.

use std::borrow::Cow;
use std::cell::RefCell;

use crate::catalog::Place;
use crate::error::Result;
use crate::store::{Rows, View};
use crate::value::{Object, RecordId, Text, Value};

/// A path through an array of links is given up after this many.
const MOST_LINKS: usize = 64;

/// Which links on a path are followed. Where one is not, the value is unknown and every test may pass.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Links {
    #[default]
    None,
    /// Any, within this database.
    All(Box<Place>),
    /// Only the row's own field, and only to this table: the one whose changes are listened for.
    To(Box<(Place, Text)>),
}

/// Resolves the paths of one change, reading each linked row once.
pub struct Resolver<'a> {
    view: &'a View,
    read: RefCell<Vec<(RecordId, Value)>>,
}

impl<'a> Resolver<'a> {
    pub fn new(view: &'a View) -> Self {
        Self {
            view,
            read: RefCell::default(),
        }
    }

    /// `None` if the value is unknown.
    pub fn value<'r>(&self, row: &'r Object, path: &[Text], links: &Links) -> Result<Option<Cow<'r, Value>>> {
        match path {
            [name] => Ok(Some(Cow::Borrowed(row.field(name)))),
            _ => Ok(self.walk(row.field(&path[0]), &path[1..], links, true)?.map(Cow::Owned)),
        }
    }

    fn walk(&self, value: &Value, path: &[Text], links: &Links, is_own: bool) -> Result<Option<Value>> {
        let Some((name, rest)) = path.split_first() else {
            return Ok(Some(value.clone()));
        };
        match (value, links) {
            (Value::Object(object), _) => self.walk(object.field(name), rest, links, false),
            (Value::Array(items), _) => items.iter().map(|item| self.walk(item, path, links, false)).collect(),
            (Value::Record(id, _), Links::All(place)) => self.follow(place, id, path, links),
            (Value::Record(id, _), Links::To(target)) if is_own && *id.table() == target.1 => {
                self.follow(&target.0, id, path, links)
            }
            (Value::Record(..), _) => Ok(None),
            _ => Ok(Some(Value::None)),
        }
    }

    fn follow(&self, place: &Place, id: &RecordId, path: &[Text], links: &Links) -> Result<Option<Value>> {
        let Some(table) = self.view.definitions().table(place, id.table()) else {
            return Ok(Some(Value::None));
        };
        if table.is_computed(&path[0]) || self.read.borrow().len() >= MOST_LINKS {
            return Ok(None);
        }
        let known = self
            .read
            .borrow()
            .iter()
            .find(|(other, _)| other == id)
            .map(|(_, row)| row.clone());
        let row = match known {
            Some(row) => row,
            None => {
                let row = Value::from(self.view.row(table.space, id)?);
                self.read.borrow_mut().push((id.clone(), row.clone()));
                row
            }
        };
        self.walk(&row, path, links, false)
    }
}
