//! Finds what a name stands for: a column, a whole row or a variable, and the schemas to look in.

use super::ast::Qualified;
use super::binder::{Binder, permission_denied};
use super::relation::Output;
use super::scope::{Conflict, Item, Named, Scope};
use super::typed::Typed;
use crate::error::{Error, Result};
use crate::sql::error::{self, fail};
use crate::sql::plan::Expr;
use crate::value::Text;

impl Named {
    pub fn read(&self) -> Result<Typed> {
        match &self.denial {
            Some(denial) => Err(denial.clone()),
            None => Ok(self.value.clone()),
        }
    }
}

impl Item {
    pub fn outputs(&self) -> Result<Vec<Output>> {
        let output = |named: &Named| {
            let value = named.read()?;
            let name = named.name.clone();
            Ok(Output { name, value })
        };
        self.columns.iter().map(output).collect()
    }

    fn whole_row(&self) -> Result<Typed> {
        let mut outputs = self.outputs()?;
        if self.is_scalar && outputs.len() == 1 {
            return Ok(outputs.remove(0).value);
        }
        let fields = outputs.into_iter().map(|output| (output.name, output.value)).collect();
        let mut row = Typed::record(self.row_type.as_deref().unwrap_or("record"), fields);
        if let Some(presence) = self.presence {
            row.expr = Expr::Case(vec![(Expr::Column(presence), row.expr)], Expr::NULL.into());
        }
        Ok(row)
    }
}

/// The columns that can be named without their table.
pub fn shown_columns(items: &[Item]) -> impl Iterator<Item = &Named> {
    let shown = items.iter().filter(|item| !item.hides_columns);
    shown.flat_map(|item| &item.columns)
}

/// The one with this name.
pub fn only_named<'a>(columns: impl Iterator<Item = &'a Named>, name: &str) -> Result<Option<&'a Named>> {
    let mut found = columns.filter(|column| column.name == name);
    let first = found.next();
    if found.next().is_some() {
        fail!(error::AMBIGUOUS_COLUMN, "column reference \"{name}\" is ambiguous");
    }
    Ok(first)
}

/// `table`, or `schema.table`.
pub fn find_item<'a>(scope: &'a Scope<'a>, names: &[&str]) -> Option<&'a Item> {
    let is_it = |item: &&Item| match names {
        [table] => item.alias.as_deref() == Some(table),
        [.., namespace, table] => item.alias.as_deref() == Some(table) && item.namespace.as_deref() == Some(namespace),
        [] => false,
    };
    scope.levels().flat_map(|level| level.items).find(is_it)
}

pub fn missing_item(names: &[&str]) -> Error {
    let message = format_args!("missing FROM-clause entry for table \"{}\"", names.join("."));
    error::error(error::UNDEFINED_TABLE, message)
}

/// ` Perhaps you meant "title"`, if one of these is near.
pub fn suggestion<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let distance = |other: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
    match known.min_by_key(|other| distance(other)) {
        Some(nearest) if distance(nearest) == 0 => format!(". Perhaps you meant \"{nearest}\", with the quotes"),
        Some(nearest) if distance(nearest) <= name.len().div_ceil(2) => format!(". Perhaps you meant \"{nearest}\""),
        _ => String::new(),
    }
}

fn unknown_column(scope: &Scope, table: &[&str], name: &str) -> Error {
    let item = find_item(scope, table);
    if item.is_none() && !table.is_empty() {
        return missing_item(table);
    }
    let all = scope.levels().flat_map(|level| level.items);
    let searched = all.filter(|other| item.is_none_or(|item| std::ptr::eq(item, *other)));
    let usable = searched
        .flat_map(|item| &item.columns)
        .filter(|named| named.denial.is_none());
    let hint = suggestion(name, usable.map(|named| named.name.as_str()));
    let shown = match table.last() {
        Some(table) => format!("{table}.{name}"),
        None => format!("\"{name}\""),
    };
    error::error(
        error::UNDEFINED_COLUMN,
        format_args!("column {shown} does not exist{hint}"),
    )
}

fn find_column(scope: &Scope, table: &[&str], name: &str) -> Result<Option<Typed>> {
    if let Some(item) = find_item(scope, table) {
        return only_named(item.columns.iter(), name)?.map(Named::read).transpose();
    }
    if !table.is_empty() {
        return Ok(None);
    }
    for level in scope.levels() {
        if let Some(named) = only_named(shown_columns(level.items), name)? {
            return named.read().map(Some);
        }
    }
    find_item(scope, &[name]).map(Item::whole_row).transpose()
}

impl Binder<'_> {
    pub(super) fn named_value(&mut self, names: &[&str], scope: &Scope) -> Result<Typed> {
        let Some((name, table)) = names.split_last() else {
            fail!(error::SYNTAX_ERROR, "* cannot be used here");
        };
        let variable = self.variable(names)?;
        let conflict = self.context.variables.as_ref().map(|variables| variables.conflict);
        if let (Some(variable), Some(Conflict::Variable)) = (&variable, conflict) {
            return Ok(variable.clone());
        }
        match (find_column(scope, table, name)?, variable) {
            (Some(_), Some(_)) if conflict == Some(Conflict::Error) => fail!(
                error::AMBIGUOUS_COLUMN,
                "column reference \"{name}\" is ambiguous: it could be a variable or a column"
            ),
            (Some(value), _) => self.copy(&value),
            (None, Some(variable)) => Ok(variable),
            (None, None) => Err(unknown_column(scope, table, name)),
        }
    }

    /// `t.*` as one value.
    pub(super) fn whole_row(&mut self, names: &[&str], scope: &Scope) -> Result<Typed> {
        match find_item(scope, names) {
            Some(item) => item.whole_row(),
            None => self.variable(names)?.ok_or_else(|| missing_item(names)),
        }
    }

    /// `name` or `record.field`, perhaps after the function's name.
    fn variable(&mut self, names: &[&str]) -> Result<Option<Typed>> {
        let Some(variables) = self.context.variables.clone() else {
            return Ok(None);
        };
        let names = match names {
            [function, rest @ ..] if variables.function == function && !rest.is_empty() => rest,
            _ => names,
        };
        let Some(place) = names.first().and_then(|name| variables.place_of(name)) else {
            return Ok(None);
        };
        let value = self.copy(&variables.all[place].value)?;
        Ok(match names {
            [_] => Some(value),
            [_, name] => {
                let place = value
                    .fields()
                    .and_then(|fields| fields.iter().position(|field| field.name == name));
                place.map(|place| value.field(place))
            }
            _ => None,
        })
    }

    fn may_use_namespace(&self, namespace: &str) -> Option<bool> {
        let users = self.schema.namespaces.get(namespace)?;
        Some(self.context.is_printed || self.is_granted(self.context.user, users))
    }

    /// The schemas in which to look for a name, in order.
    pub(super) fn namespaces_for(&self, name: Qualified) -> Result<Vec<Text>> {
        let Some(namespace) = name.namespace else {
            if self.context.is_printed {
                return Ok(Vec::new());
            }
            let path = self.context.search_path.iter();
            let named = path.map(|entry| {
                if entry == "$user" {
                    &self.context.user_name
                } else {
                    entry
                }
            });
            let usable = named.filter(|namespace| self.may_use_namespace(namespace) == Some(true));
            return Ok(usable.cloned().collect());
        };
        match self.may_use_namespace(namespace) {
            _ if matches!(namespace, "pg_catalog" | "information_schema") => Ok(Vec::new()),
            Some(true) => Ok(vec![namespace.into()]),
            Some(false) => Err(permission_denied("schema", namespace)),
            None => fail!(error::INVALID_SCHEMA_NAME, "schema \"{namespace}\" does not exist"),
        }
    }
}
