//! The type of what SurrealQL gives, from the definitions of fields. What those do not say is `unknown`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::query::Database;
use super::types::Type;
use crate::catalog::Table;
use crate::catalog::postgres::TypeKind;
use crate::query::Kind;
use crate::query::projection::output_name;
use crate::query::syntax::{
    Action, Command, DefineField, Expr, Operator, Output, Part, Projection, Rule, Select, Verb, Write, field_names,
};
use crate::value::{Text, Value};

const OPEN_OBJECT: Type = Type::Object {
    fields: Vec::new(),
    is_open: true,
};

pub struct Typer<'a> {
    pub database: Database<'a>,
    /// Those that LET has set so far.
    variables: BTreeMap<Text, Type>,
}

impl<'a> Typer<'a> {
    pub fn new(database: Database<'a>) -> Self {
        Self {
            database,
            variables: BTreeMap::new(),
        }
    }

    /// The type of a statement's result. It remembers that of a LET.
    pub fn statement(&mut self, statement: &Expr) -> Type {
        let Expr::Let(name, binding) = statement else {
            return self.expr(statement, &Type::Unknown);
        };
        let own = match &binding.0 {
            Some(kind) => of_kind(kind),
            None => self.expr(&binding.1, &Type::Unknown),
        };
        self.variables.insert(name.clone(), own);
        Type::UNDEFINED
    }

    /// `row` is the type of the row that it is evaluated on.
    pub fn expr(&self, expr: &Expr, row: &Type) -> Type {
        match expr {
            Expr::Value(value) => of_value(value),
            Expr::Param(name) => self.variables.get(name).cloned().unwrap_or(Type::Unknown),
            Expr::Path(path) => self.path(row, path),
            Expr::Access(start, path) => self.path(&self.expr(start, row), path),
            Expr::Object(entries) => self.object(entries, row),
            Expr::Array(items) => Type::any_of(items.iter().map(|item| self.expr(item, row))).list(),
            Expr::Record(table, _) => Type::Link(vec![table.clone()]),
            Expr::Not(_) => Type::BOOLEAN,
            Expr::Cast(cast) => of_kind(&cast.0),
            Expr::Binary(Operator::IfNullish, pair) => self.expr(&pair[0], row).required().or(self.expr(&pair[1], row)),
            Expr::Binary(operator, _) if operator.compares() => Type::BOOLEAN,
            Expr::Call(function, args) => self.call(function.name, args, row),
            Expr::Custom(name, _) => {
                let function = self.database.catalog.function(self.database.place, name);
                let returned = function.and_then(|function| function.returns.as_ref().map(of_kind));
                returned.unwrap_or(Type::Unknown)
            }
            Expr::Return(inner) => self.expr(inner, row),
            Expr::Select(select) => results(self.selected(select), select.only),
            Expr::Command(command) if let Command::Write(write) = &**command => {
                results(self.returned(write), write.only)
            }
            _ => Type::Unknown,
        }
    }

    fn object(&self, entries: &[(Text, Expr)], row: &Type) -> Type {
        let field = |(name, value): &(Text, Expr)| (name.clone(), self.expr(value, row));
        Type::object(entries.iter().map(field).collect())
    }

    fn call(&self, name: &str, args: &[Expr], row: &Type) -> Type {
        match (name, args) {
            ("count" | "array::len" | "string::len", _) => Type::NUMBER,
            ("string::concat" | "string::lowercase" | "string::uppercase" | "string::trim", _) => Type::STRING,
            ("time::now", _) => Type::Named("Datetime"),
            ("math::sum", [terms]) if self.expr(terms, row) == Type::NUMBER => Type::NUMBER,
            ("type::record", [Expr::Value(table), _]) if let Some(table) = table.as_text() => {
                Type::Link(vec![table.into()])
            }
            _ => Type::Unknown,
        }
    }

    fn path(&self, start: &Type, path: &[Part]) -> Type {
        let step = |own: Type, part| own.map(|member| self.step(member, part));
        path.iter().fold(start.clone(), step)
    }

    fn step(&self, start: &Type, part: &Part) -> Type {
        match (start, part) {
            (Type::Link(tables), Part::Field(_) | Part::All | Part::Pick(_)) => {
                self.fetched(tables).map(|row| self.step(row, part))
            }
            (Type::Object { fields, .. }, Part::Field(name)) => {
                let found = fields.iter().find(|(own, _)| own == name);
                found.map_or(Type::Unknown, |(_, own)| own.clone())
            }
            (Type::Object { .. }, Part::All) => start.clone(),
            (Type::Object { .. }, Part::Pick(picks)) => self.object(picks, start),
            (Type::Named("undefined"), Part::Field(_) | Part::All | Part::Pick(_)) => Type::UNDEFINED,
            (Type::Named("null"), Part::Field(_) | Part::All | Part::Pick(_)) => Type::NULL.or(Type::UNDEFINED),
            _ => Type::Unknown,
        }
    }

    /// What a link leads to. That row may be gone, or hidden.
    fn fetched(&self, tables: &[Text]) -> Type {
        if tables.is_empty() {
            return Type::Unknown;
        }
        Type::any_of(tables.iter().map(|name| self.row_of(name))).or(Type::UNDEFINED)
    }

    /// The table that FROM or a write names, if that is one and it is defined.
    pub fn table(&self, targets: &[Expr]) -> Option<&'a Arc<Table>> {
        let name = match targets {
            [Expr::Value(Value::Table(name))] => name.clone(),
            [target] => match self.expr(target, &Type::Unknown) {
                Type::Link(mut tables) if tables.len() == 1 => tables.remove(0),
                _ => return None,
            },
            _ => return None,
        };
        self.database.catalog.table(self.database.place, &name)
    }

    /// The type of the rows that FROM or a write names.
    pub fn source(&self, targets: &[Expr]) -> Type {
        match (targets, self.table(targets)) {
            (_, Some(table)) => self.row_of(table.name()),
            ([Expr::Select(subquery)], _) => self.selected(subquery),
            _ => Type::Unknown,
        }
    }

    fn row_of(&self, name: &Text) -> Type {
        let Some(table) = self.database.catalog.table(self.database.place, name) else {
            return Type::Unknown;
        };
        let mut fields = self.fields_within(table, &[]);
        fields.retain(|(own, _)| own != "id");
        fields.insert(0, ("id".into(), Type::Link(vec![name.clone()])));
        for end in ["in", "out"] {
            if table.is_relation() && fields.iter().all(|(own, _)| own != end) {
                fields.push((end.into(), Type::Link(Vec::new())));
            }
        }
        Type::Object {
            fields,
            is_open: !is_closed(table),
        }
    }

    /// The fields that are defined directly within the object at `path`.
    fn fields_within(&self, table: &Table, path: &[Part]) -> Vec<(Text, Type)> {
        let own = |field: &DefineField| match field.path.split_last() {
            Some((Part::Field(name), parent)) if parent == path => Some((name.clone(), self.field(table, field))),
            _ => None,
        };
        table.fields.iter().filter_map(own).collect()
    }

    fn field(&self, table: &Table, field: &DefineField) -> Type {
        let declared = field.kind.as_ref().map_or(Type::Unknown, of_kind);
        let mut own = declared.map(|member| match member {
            Type::Object { is_open: true, .. } => Type::Object {
                fields: self.fields_within(table, &field.path),
                is_open: field.flexible || !table.definition.schemafull,
            },
            Type::Named("string") => asserted_texts(field).unwrap_or(Type::STRING),
            _ => member.clone(),
        });
        if table.mirror.is_some() && field.computed.is_none() {
            own = self.as_in_postgres(table, field, own);
        }
        if *field.permissions.rule(Action::Select) != Rule::Full {
            own = own.or(Type::UNDEFINED);
        }
        own
    }

    /// A mirror's field allows NULL and any text, where its column may be NOT NULL or an enum.
    fn as_in_postgres(&self, table: &Table, field: &DefineField, mut own: Type) -> Type {
        let (Some(schema), [Part::Field(name)]) = (self.database.catalog.schema(self.database.place), &field.path[..])
        else {
            return own;
        };
        let mut columns = schema
            .mirrored_as(table.name())
            .into_iter()
            .flat_map(|(_, own)| &own.columns);
        let Some(column) = columns.find(|column| column.field.as_ref() == Some(name)) else {
            return own;
        };
        if let Some(TypeKind::Enum { labels }) = schema.types.get(&column.data_type).map(|own| &own.kind) {
            own = own.map(|member| match member {
                Type::Named("string") => Type::any_of(labels.iter().map(|label| Type::text(label))),
                _ => member.clone(),
            });
        }
        if column.is_not_null { own.required() } else { own }
    }

    /// One row of a SELECT's result.
    fn selected(&self, select: &Select) -> Type {
        if !select.split.is_empty() || select.explain {
            return Type::Unknown;
        }
        let source = self.source(&select.from);
        let mut row = self.projected(&select.projection, &source, select.group.as_deref());
        for omitted in &select.omit {
            row = edited(row, omitted, |_| None);
        }
        for fetched in &select.fetch {
            row = edited(row, fetched, |own| Some(self.with_links_fetched(own)));
        }
        row
    }

    fn with_links_fetched(&self, own: &Type) -> Type {
        own.map(|member| match member {
            Type::Link(tables) => self.fetched(tables),
            Type::List(element) => self.with_links_fetched(element).list(),
            Type::Set(_) | Type::Tuple(_) => Type::Unknown,
            _ => member.clone(),
        })
    }

    /// One row of a write's result.
    fn returned(&self, write: &Write) -> Type {
        let source = self.source(&write.targets);
        let is_delete = write.verb == Verb::Delete;
        match &write.output {
            _ if write.explain => Type::Unknown,
            None if is_delete => Type::NEVER,
            None => source,
            Some(Output::None) => Type::NEVER,
            Some(Output::Null) => Type::NULL,
            Some(Output::Before) if is_delete => source,
            Some(Output::Before) => source.or(Type::UNDEFINED),
            Some(Output::Projected(_)) if is_delete => Type::Unknown,
            Some(Output::Projected(projection)) => self.projected(projection, &source, None),
        }
    }

    fn projected(&self, projection: &Projection, source: &Type, group: Option<&[Vec<Part>]>) -> Type {
        let (all, fields) = match projection {
            Projection::Fields { all, fields } => (*all, fields),
            Projection::Value(field) if group.is_none() => return self.expr(&field.expr, source),
            Projection::Value(_) | Projection::Diff => return Type::Unknown,
        };
        let mut row = match source {
            _ if !all => Type::object(Vec::new()),
            Type::Object { .. } if group.is_none() => source.clone(),
            _ => return Type::Unknown,
        };
        for field in fields {
            let name = output_name(field);
            // In a group, a field that is neither a key nor an aggregate is a list of the rows' values.
            let is_one_value = match (group, &field.expr) {
                (None, _) => true,
                (Some(keys), _) if keys.contains(&name) => true,
                (Some(keys), Expr::Path(path)) => keys.contains(path),
                (Some(_), Expr::Call(function, _)) => matches!(function.name, "count" | "math::sum"),
                (Some(_), _) => false,
            };
            let own = if is_one_value {
                self.expr(&field.expr, source)
            } else {
                Type::Unknown
            };
            match (field_names(&name), name.first()) {
                // In `tags.name`, the result has a list in place of an object if `tags` is one.
                (Some(names), _) if names.len() == 1 || own != Type::Unknown => set_field(&mut row, &names, own),
                (_, Some(Part::Field(first))) => set_field(&mut row, std::slice::from_ref(first), Type::Unknown),
                _ => return Type::Unknown,
            }
        }
        row
    }
}

/// Whether its rows have no other fields than those that are defined.
pub fn is_closed(table: &Table) -> bool {
    (table.definition.schemafull || table.mirror.is_some()) && table.definition.view.is_none()
}

fn results(row: Type, only: bool) -> Type {
    if only { row.or(Type::UNDEFINED) } else { row.list() }
}

fn set_field(row: &mut Type, path: &[Text], own: Type) {
    let Some((name, rest)) = path.split_first() else {
        *row = own;
        return;
    };
    let Type::Object { fields, .. } = row else {
        *row = Type::Unknown;
        return;
    };
    let place = fields.iter().position(|(own, _)| own == name).unwrap_or_else(|| {
        fields.push((name.clone(), Type::object(Vec::new())));
        fields.len() - 1
    });
    set_field(&mut fields[place].1, rest, own);
}

/// The row after an OMIT or a FETCH of `path`. `edit` gives the field's new type, or `None` if it goes.
fn edited(row: Type, path: &Expr, edit: impl Fn(&Type) -> Option<Type>) -> Type {
    let (Type::Object { mut fields, is_open }, Expr::Path(path)) = (row, path) else {
        return Type::Unknown;
    };
    let [Part::Field(name), rest @ ..] = &path[..] else {
        return Type::Unknown;
    };
    if let Some(place) = fields.iter().position(|(own, _)| own == name) {
        match edit(&fields[place].1) {
            _ if !rest.is_empty() => fields[place].1 = Type::Unknown,
            Some(own) => fields[place].1 = own,
            None => _ = fields.remove(place),
        }
    }
    Type::Object { fields, is_open }
}

/// The texts of `ASSERT $value IN ['open', 'closed']`.
fn asserted_texts(field: &DefineField) -> Option<Type> {
    let Some(Expr::Binary(Operator::In, pair)) = &field.assert else {
        return None;
    };
    let values: Vec<&Value> = match &**pair {
        [Expr::Param(name), Expr::Value(Value::Array(items))] if name == "value" => items.iter().collect(),
        [Expr::Param(name), Expr::Array(items)] if name == "value" => {
            items.iter().map(Expr::constant).collect::<Option<_>>()?
        }
        _ => return None,
    };
    let texts = values.into_iter().filter_map(Value::as_text);
    Some(Type::any_of(texts.map(Type::text)))
}

fn of_value(value: &Value) -> Type {
    match value {
        Value::None => Type::UNDEFINED,
        Value::Null => Type::NULL,
        Value::Bool(_) => Type::BOOLEAN,
        Value::Int(_) | Value::Float(_) => Type::NUMBER,
        Value::String(_) => Type::STRING,
        Value::Record(id, _) => Type::Link(vec![id.table().clone()]),
        Value::Array(items) => Type::any_of(items.iter().map(of_value)).list(),
        Value::Object(fields) => Type::object(fields.iter().map(|(name, own)| (name.clone(), of_value(own))).collect()),
        _ => Type::Unknown,
    }
}

/// It follows `fromWire` of the JavaScript client.
pub fn of_kind(kind: &Kind) -> Type {
    match kind {
        Kind::Any | Kind::Function => Type::Unknown,
        Kind::None => Type::UNDEFINED,
        Kind::Null => Type::NULL,
        Kind::Bool => Type::BOOLEAN,
        Kind::Int | Kind::Float => Type::NUMBER,
        Kind::Decimal => Type::Named("Decimal"),
        Kind::Number => Type::NUMBER.or(Type::Named("Decimal")),
        Kind::String | Kind::Regex => Type::STRING,
        Kind::Bytes => Type::Named("Uint8Array"),
        Kind::Datetime => Type::Named("Datetime"),
        Kind::Duration => Type::Named("Duration"),
        Kind::Uuid => Type::Named("Uuid"),
        Kind::Range => Type::Named("Range"),
        Kind::Table(_) => Type::Named("Table"),
        Kind::Object => OPEN_OBJECT,
        Kind::Record(tables) => Type::Link(tables.clone()),
        Kind::Array(element, _) => of_kind(element).list(),
        Kind::Set(element, _) => Type::Set(of_kind(element).into()),
        Kind::Either(kinds) => Type::any_of(kinds.iter().map(of_kind)),
        Kind::Literal(Value::String(text)) => Type::text(text),
        Kind::Literal(constant @ (Value::Int(_) | Value::Bool(_))) => Type::Literal(constant.to_string()),
        Kind::Literal(constant) => of_value(constant),
        Kind::Tuple(kinds) => Type::Tuple(kinds.iter().map(of_kind).collect()),
        Kind::Shape(fields) => Type::object(fields.iter().map(|(name, own)| (name.clone(), of_kind(own))).collect()),
    }
}
