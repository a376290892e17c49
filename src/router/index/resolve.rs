//! Reads a path from a stored row for the index: with no rule applied, and no function run.

use std::borrow::Cow;
use std::cell::RefCell;

use crate::catalog::Place;
use crate::error::Result;
use crate::plan::links::Links;
use crate::store::{Rows, View};
use crate::value::{Object, RecordId, Text, Value};

/// A path through an array of links is given up after this many.
const MAX_LINKS: usize = 64;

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
            _ => Ok(self
                .walk(row.field(&path[0]), &path[1..], links, Some(0))?
                .map(Cow::Owned)),
        }
    }

    /// `hops` is how many links led to the row that has `value` as a top-level field, if one has.
    fn walk(&self, value: &Value, path: &[Text], links: &Links, hops: Option<usize>) -> Result<Option<Value>> {
        let Some((name, rest)) = path.split_first() else {
            return Ok(Some(value.clone()));
        };
        match (value, links) {
            (Value::Object(object), _) => self.walk(object.field(name), rest, links, None),
            (Value::Array(items) | Value::Set(items), _) => {
                items.iter().map(|item| self.walk(item, path, links, None)).collect()
            }
            (Value::Record(id, _), Links::All(place)) => self.follow(place, id, path, links, hops),
            (Value::Record(id, _), Links::To(targets)) => {
                let (place, tables) = &**targets;
                if hops.and_then(|hops| tables.get(hops)) != Some(id.table()) {
                    return Ok(None);
                }
                self.follow(place, id, path, links, hops)
            }
            (Value::Record(..), Links::None) => Ok(None),
            _ => Ok(Some(Value::None)),
        }
    }

    fn follow(
        &self,
        place: &Place,
        id: &RecordId,
        path: &[Text],
        links: &Links,
        hops: Option<usize>,
    ) -> Result<Option<Value>> {
        let Some(table) = self.view.definitions().table(place, id.table()) else {
            return Ok(Some(Value::None));
        };
        let is_held = self.view.definitions().is_held(place, table);
        if is_held || table.is_computed(&path[0]) || self.read.borrow().len() >= MAX_LINKS {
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
                let row = Value::from(self.view.row(table.space, &table.stored_id(id))?);
                self.read.borrow_mut().push((id.clone(), row.clone()));
                row
            }
        };
        self.walk(row.field(&path[0]), &path[1..], links, hops.map(|hops| hops + 1))
    }
}
