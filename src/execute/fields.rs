//! Applies a table's field definitions to a row that is about to be written.

use super::row_editor::BlindWrites;
use crate::catalog::graph::is_built_in;
use crate::catalog::visibility::Visibility;
use crate::catalog::{Table, top_field};
use crate::error::{Cause, Error, Result, bail};
use crate::query::edit::Missing;
use crate::query::syntax::{Action, Data, DefineField, Expr, Part, Path, PathText, Rule};
use crate::query::{Inputs, Kind, Scope, edit};
use crate::value::{RecordId, Value};

/// Runs each field's DEFAULT, VALUE, TYPE, ASSERT, READONLY and permission rule, for one write of one row.
pub struct SchemaEnforcer<'a> {
    pub visibility: Visibility<'a>,
    pub id: &'a RecordId,
    pub is_edge: bool,
    /// NONE for a new row.
    pub before: &'a Value,
    /// Whether the table's `select` rule hides the stored row from the caller.
    pub is_hidden: bool,
    /// Given if the caller may not read all of the stored row.
    pub blind_writes: Option<&'a BlindWrites>,
    pub data: &'a Data,
    pub scope: &'a Scope<'a>,
}

impl SchemaEnforcer<'_> {
    pub fn apply(&self, input: Value) -> Result<Value> {
        // A parent is checked before its parts, so its READONLY or ASSERT would tell whether a guess at one is right.
        let mut input = if self.before.is_none() {
            input
        } else {
            restore_hidden(self.visibility, input, self.before, 2, self.scope)?
        };
        // A value that was refused must not have swayed the rule of another field, so all is done again without it.
        loop {
            let mut refused = Vec::new();
            let mut kept = input.clone();
            let row = self.apply_once(input.clone(), &mut refused)?;
            self.find_erased(&row, &mut refused)?;
            for place in &refused {
                let place = up_to_set(&input, place);
                let old = at(self.before, place);
                if at(&input, place) != old {
                    kept = edit::set(kept, place, old, self.scope)?;
                }
            }
            if kept.is_identical(&input) {
                return Ok(row);
            }
            input = kept;
        }
    }

    /// Refuses the whole of a field whose change takes a protected part of it away.
    fn find_erased(&self, row: &Value, refused: &mut Vec<Path>) -> Result<()> {
        if !self.visibility.filtered {
            return Ok(());
        }
        for field in self.visibility.table.fields.iter().filter(|field| field.path.len() > 1) {
            for place in places(self.before, &field.path) {
                let old = at(self.before, &place);
                let none = &Value::None;
                let vars = params(none, old, none);
                if !old.is_none()
                    && at(row, &place).is_none()
                    && !self
                        .visibility
                        .allows_field(field, Action::Update, row, &vars, self.scope)?
                {
                    refused.push(place[..1].to_vec());
                    break;
                }
            }
        }
        Ok(())
    }

    fn apply_once(&self, mut row: Value, refused: &mut Vec<Path>) -> Result<Value> {
        let table = self.visibility.table;
        let input = row.clone();
        let mut absent: Vec<Path> = Vec::new();
        for field in &table.fields {
            if table.is_computed(top_field(field)) {
                row = edit::remove(row, &field.path, self.scope)?;
                continue;
            }
            let sets = sets_along(&row, &field.path);
            // A set would sort itself after each change, so that an index would no longer name the same element.
            for place in &sets {
                row = edit::at(row, place, Missing::Skip, self.scope, &mut |set| {
                    Ok(Some(set.set_as_array()))
                })?;
            }
            for place in places(&row, &field.path) {
                if absent.iter().any(|parent| place.starts_with(parent)) {
                    continue;
                }
                let value = self
                    .field_value(field, &place, &row, self.given(&input, &place), refused)
                    .map_err(|error| self.field_error(error, field, &place))?;
                // Defining `a.b` makes `a` an object, unless `a` has a type that lets it be missing.
                let lacks_parent = at(&row, &place[..place.len() - 1]).is_none();
                if lacks_parent || !value.is_identical(at(&row, &place)) {
                    row = edit::set(row, &place, &value, self.scope)?;
                }
                if value.is_nullish() && field.kind.is_some() {
                    absent.push(place);
                }
            }
            for place in sets.iter().rev() {
                let mut as_set = |list: Value| Ok(Some(Value::set(list.elements().iter().cloned())));
                row = edit::at(row, place, Missing::Skip, self.scope, &mut as_set)?;
            }
        }
        let row = edit::drop_none_fields(row);
        if table.definition.schemafull {
            let check = |row: &Value| check_defined(table, self.is_edge, row, &mut Vec::new());
            // Of a hidden row, the error may name only what the caller wrote.
            check(&row).map_err(|error| match self.blind_writes {
                Some(blind_writes) if self.is_hidden => check(&blind_writes.written)
                    .err()
                    .unwrap_or_else(|| Error::invalid("The row holds a field that its table does not define")),
                _ => error,
            })?;
        }
        Ok(row)
    }

    /// `$input`: NONE for a field that the statement left alone.
    fn given<'v>(&self, input: &'v Value, place: &[Part]) -> &'v Value {
        let is_named = match self.data {
            Data::Set(assignments) => assignments.iter().any(|(path, ..)| place.starts_with(path)),
            data => matches!(data, Data::Content(_) | Data::Replace(_)),
        };
        let value = at(input, place);
        if is_named || value != at(self.before, place) || self.is_blind_write(place) {
            value
        } else {
            &Value::None
        }
    }

    /// Whether the statement wrote to a place where the caller sees no value.
    fn is_blind_write(&self, place: &[Part]) -> bool {
        let Some(BlindWrites { visible, written }) = self.blind_writes else {
            return false;
        };
        let names = place.iter().take_while(|part| matches!(part, Part::Field(_))).count();
        let may_be_hidden =
            self.is_hidden || matches!(&place[0], Part::Field(name) if self.visibility.table.is_restricted(name));
        if !may_be_hidden || !at(visible, place).is_none() {
            return false;
        }
        if at(visible, &place[..names]).is_none() {
            return !at(written, &place[..names]).is_none();
        }
        // A part of an element of a visible array, which `items.pin = 1` writes in every element.
        let in_each: Path = place
            .iter()
            .filter(|part| matches!(part, Part::Field(_)))
            .cloned()
            .collect();
        !at(written, &in_each).is_none() || !at(written, place).is_none()
    }

    /// The value that one place in the row ends up with. If the field's rule refuses the change, that is the old
    /// value, and the place is added to `refused`.
    fn field_value(
        &self,
        field: &DefineField,
        place: &[Part],
        row: &Value,
        input: &Value,
        refused: &mut Vec<Path>,
    ) -> Result<Value> {
        let old = at(self.before, place);
        let is_new = self.before.is_none();
        let mut value = at(row, place).clone();
        let eval = |expr: &Expr, value: &Value| {
            self.scope
                .called()
                .on(row)
                .with(&params(value, old, input))
                .eval(expr)
                .map(Value::unmarked)
        };
        // A right guess at a hidden value changes nothing, but must fare as a wrong one does.
        if self.is_blind_write(place)
            && self
                .visibility
                .allows_field(field, Action::Update, row, &params(&value, old, input), self.scope)?
            && field.readonly
        {
            bail!("it is READONLY");
        }
        let coerce = |value: Value| match &field.kind {
            Some(kind) if place.len() == 1 && top_field(field) == "id" && !matches!(kind, Kind::Record(_)) => {
                kind.coerce(self.id.key().clone()).map(|_| value)
            }
            Some(kind) => kind.coerce(value),
            None => Ok(value),
        };
        let mut permitted = |value: Value| -> Result<Value> {
            let vars = params(&value, old, input);
            let action = if is_new { Action::Create } else { Action::Update };
            // `1.0` over `1` counts as no change, so it must not be stored unasked.
            if value == *old && self.visibility.filtered && *field.permissions.rule(action) != Rule::Full {
                return Ok(old.clone());
            }
            if self.visibility.allows_field(field, action, row, &vars, self.scope)? {
                return Ok(value);
            }
            refused.push(place.to_vec());
            Ok(old.clone())
        };
        // The rule judges the final value. For a hidden field it also comes first, or READONLY and
        // ASSERT would tell a caller who may not write it whether a guess is right.
        if self.is_hidden
            || (!is_new && self.visibility.filtered && self.visibility.table.is_restricted(top_field(field)))
        {
            value = permitted(value)?;
        }
        if field.readonly && !is_new {
            if (value.is_none() && matches!(self.data, Data::Content(_)))
                || coerce(value).is_ok_and(|value| value == *old)
            {
                return Ok(old.clone());
            }
            bail!("it is READONLY");
        }
        if let Some(default) = &field.default
            && value.is_none()
            && (is_new || field.default_always)
        {
            value = eval(default, &value)?;
        }
        if let Some(expr) = &field.value {
            if !value.is_none() {
                value = coerce(value)?;
            }
            value = eval(expr, &value)?;
        }
        let value = coerce(value)?;
        let is_left_out = value.is_none() && field.kind.is_some();
        if let Some(assert) = &field.assert
            && !is_left_out
            && !eval(assert, &value)?.is_truthy()
        {
            // The clause may hold a secret, such as an invitation code.
            if self.visibility.filtered {
                bail!("{} does not conform to the field's ASSERT", value.brief());
            }
            bail!("{} does not conform to: {assert}", value.brief());
        }
        permitted(value)
    }

    /// Names the field. If the caller may not see all of the row, the message quotes none of it.
    fn field_error(&self, error: Error, field: &DefineField, place: &[Part]) -> Error {
        let doing = if self.is_hidden {
            format!("Could not set field `{}`", PathText(&field.path))
        } else {
            format!("Could not set field `{}` of `{}`", PathText(place), self.id)
        };
        let mut inputs = Inputs::default();
        for clause in [&field.value, &field.default, &field.assert].into_iter().flatten() {
            inputs.add(clause, &|name| self.scope.source.function(name, self.scope).ok());
        }
        let reads_hidden = inputs.records
            || inputs.whole_row
            || inputs
                .fields
                .iter()
                .any(|name| self.visibility.table.is_restricted(name));
        let may_quote = self.blind_writes.is_none()
            || (!self.is_hidden && self.visibility.shows_stored(&[top_field(field).into()]) && !reads_hidden);
        match error.cause() {
            Cause::Invalid if may_quote => error.context(doing),
            _ if may_quote || error.is_fatal() => error,
            Cause::Thrown if !inputs.throws_values && !inputs.writes => error,
            Cause::Limit => error,
            _ => Error::invalid(format_args!("{doing}: the value does not fit the field's definition")),
        }
    }
}

/// Undoes the changes that the caller may not make to hidden fields, of those at least `depth` levels down.
pub fn restore_hidden(
    visibility: Visibility,
    row: Value,
    before: &Value,
    depth: usize,
    scope: &Scope,
) -> Result<Value> {
    let mut kept = row.clone();
    let action = if before.is_none() {
        Action::Create
    } else {
        Action::Update
    };
    for field in visibility
        .table
        .restricted()
        .filter(|field| visibility.filtered && field.path.len() >= depth)
    {
        for place in places(&row, &field.path) {
            let new = at(&row, &place);
            let old = at(before, &place);
            let vars = params(new, old, new);
            if !new.is_none() && new != old && !visibility.allows_field(field, action, &row, &vars, scope)? {
                let place = up_to_set(&row, &place);
                kept = edit::set(kept, place, at(before, place), scope)?;
            }
        }
    }
    Ok(kept)
}

/// The value at a path of names and indexes, with no link followed.
fn at<'a>(value: &'a Value, place: &[Part]) -> &'a Value {
    place.iter().fold(value, |value, part| match (value, part) {
        (_, Part::Field(name)) => value.field(name),
        (Value::Array(items) | Value::Set(items), Part::Index(Expr::Value(Value::Int(at)))) => {
            items.get(*at as usize).unwrap_or(&Value::None)
        }
        _ => &Value::None,
    })
}

/// The place of the first set that `place` leads into, or else `place`. A set's elements have no lasting places,
/// so a change to one is undone with the whole set.
fn up_to_set<'p>(row: &Value, place: &'p [Part]) -> &'p [Part] {
    let mut starts = (1..place.len()).map(|length| &place[..length]);
    starts.find(|start| at(row, start).is_set()).unwrap_or(place)
}

/// The places of the sets that a definition's path leads into, outermost first.
fn sets_along(row: &Value, path: &[Part]) -> Vec<Path> {
    if path.len() < 2 || !at(row, &path[..1]).any_part(&mut Value::is_set) {
        return Vec::new();
    }
    let passed = (1..path.len()).flat_map(|length| places(row, &path[..length]));
    passed.filter(|place| at(row, place).is_set()).collect()
}

/// The places in `row` that a definition's path stands for, with each `*` filled in.
/// If `tags` has two elements, `tags.*` stands for `tags[0]` and `tags[1]`.
fn places(row: &Value, path: &[Part]) -> Vec<Path> {
    fn collect(value: &Value, path: &[Part], here: &mut Path, out: &mut Vec<Path>) {
        let Some((first, rest)) = path.split_first() else {
            return out.push(here.clone());
        };
        let mut enter = |part: Part, rest: &[Part]| {
            let inner = at(value, std::slice::from_ref(&part));
            here.push(part);
            collect(inner, rest, here, out);
            here.pop();
        };
        let index = |at: usize| Part::Index(Expr::Value(at.into()));
        match (value, first) {
            (Value::Array(items) | Value::Set(items), Part::All | Part::Field(_)) => {
                // `items.price` means `items.*.price`.
                let rest = if *first == Part::All { rest } else { path };
                for at in 0..items.len() {
                    enter(index(at), rest);
                }
            }
            (Value::Object(object), Part::All) => {
                for (name, _) in object.iter() {
                    enter(Part::Field(name.clone()), rest);
                }
            }
            (_, Part::All) => {}
            _ => enter(first.clone(), rest),
        }
    }
    let mut out = Vec::new();
    collect(row, path, &mut Vec::new(), &mut out);
    out
}

/// In a schemafull table, refuses any field that no definition names.
fn check_defined(table: &Table, is_edge: bool, value: &Value, here: &mut Path) -> Result<()> {
    let children: Vec<(Part, &Value)> = match value {
        Value::Object(object) => object
            .iter()
            .map(|(name, value)| (Part::Field(name.clone()), value))
            .collect(),
        Value::Array(items) => items
            .iter()
            .filter(|item| item.depth() > 0)
            .map(|item| (Part::All, item))
            .collect(),
        _ => return Ok(()),
    };
    for (part, child) in children {
        let is_element = part == Part::All;
        here.push(part);
        let agrees = |(defined, part): (&Part, &Part)| {
            defined == part || *defined == Part::All || (*part == Part::All && matches!(defined, Part::Index(_)))
        };
        let mut definitions = table
            .fields
            .iter()
            .filter(|field| field.path.len() >= here.len() && field.path.iter().zip(&*here).all(agrees))
            .peekable();
        let needs_no_definition = matches!(&here[..], [Part::Field(name)] if is_built_in(name, is_edge));
        if definitions.peek().is_none() && !is_element && !needs_no_definition {
            bail!(
                "Found field '{}', but no such field exists for table '{}'. Define it, or make its object FLEXIBLE",
                PathText(here),
                table.name()
            );
        }
        let is_free = |field: &DefineField| {
            field.path.len() == here.len()
                && (field.flexible || field.kind.as_ref().is_some_and(|kind| !has_plain_object(kind)))
        };
        if !definitions.any(is_free) {
            check_defined(table, is_edge, child, here)?;
        }
        here.pop();
    }
    Ok(())
}

fn has_plain_object(kind: &Kind) -> bool {
    match kind {
        Kind::Object => true,
        Kind::Array(kind, _) => **kind == Kind::Any || has_plain_object(kind),
        Kind::Either(kinds) => kinds.iter().any(has_plain_object),
        _ => false,
    }
}

/// What a field's clauses and rules may read.
fn params<'a>(value: &'a Value, before: &'a Value, input: &'a Value) -> [(&'static str, &'a Value); 4] {
    [("value", value), ("after", value), ("before", before), ("input", input)]
}
