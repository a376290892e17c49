//! A table with its fields, indexes and events.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Space;
use super::mirror_types::MirrorTypes;
use crate::error::{Result, bail};
use crate::query::syntax::{
    Action, Columns, DefineAnalyzer, DefineEvent, DefineField, DefineIndex, DefineTable, Expr, FieldPath, Part,
    PathText, Permissions, RowPaths, Rule, field_names,
};
use crate::query::{ColumnTypes, Inputs, Kind};
use crate::value::postgres::Type;
use crate::value::{Text, Value};

#[derive(Clone, Debug)]
pub struct Table {
    pub definition: DefineTable,
    pub space: Space,
    /// By path, so that an object comes before its fields.
    pub fields: Vec<DefineField>,
    pub indexes: Vec<Index>,
    /// Its `COUNT` indexes, which find no rows.
    pub counts: Vec<Index>,
    /// Its indexes that are not whole yet, or its own rows if it is a view that is not.
    pub builds: Vec<Build>,
    /// By name, which is the order that they run in.
    pub events: Vec<DefineEvent>,
    /// Of a view: holds what it takes to keep its rows up to date.
    pub view_state: Option<Space>,
    /// Holds its history, while it or its database has a `CHANGEFEED`.
    pub changes: Option<Space>,
    /// Set if the rows are a copy of another database's, with what the follower knows of the original.
    pub mirror: Option<Value>,
    pub mirror_types: MirrorTypes,
    /// Set once a table that holds edges has had a row that only looks like one. It has the id of each such row.
    pub plain_rows: Option<Space>,
    /// Places in `fields`, each after those that it reads.
    computed: Vec<usize>,
    /// Places in `fields` of those that some identity may not select.
    restricted: Vec<usize>,
    rules_read_computed: bool,
    select_rule_columns: Columns,
    select_rule_has_subquery: bool,
}

#[derive(Clone, Debug)]
pub struct Index {
    pub definition: DefineIndex,
    pub space: Space,
    /// The field that each column holds, if a query can name it as a plain path.
    pub paths: Vec<Option<FieldPath>>,
    /// Of a FULLTEXT index: the analyzer that made its entries. `None` until that is defined.
    pub analyzer: Option<Arc<DefineAnalyzer>>,
    /// In a mirror, the type that each column is ordered by, if not as its plain values are.
    types: Vec<Option<Type>>,
}

/// An index that is being built in the background, or a view that is.
#[derive(Clone, Debug)]
pub struct Build {
    /// Tells it from other builds, and holds how far it has come.
    pub space: Space,
    /// `None` if it fills the table itself, which is a view.
    pub index: Option<Index>,
    /// The table's space and lineage when the index was begun. It starts again if the follower replaces the rows.
    pub(super) rows: Space,
    pub(super) lineage: Value,
    /// Set once it has been given up. It is then kept only to say why.
    pub failure: Option<Text>,
}

/// Each is a table, and the fields of an index that named queries need on it.
pub type NeededIndexes = BTreeSet<(Text, Vec<Text>)>;

impl Index {
    /// The comment of those that are defined on our own tables because a named query needs them.
    pub const FOR_NAMED_QUERIES: &str = "Serves a named query";
    /// The comment of the indexes and fields that the follower defines.
    pub const AUTOMATIC: &str = "Mirrors a PostgreSQL column";

    pub fn is_automatic(&self) -> bool {
        self.definition.comment.as_deref() == Some(Self::AUTOMATIC)
    }

    pub fn is_for_named_queries(&self) -> bool {
        self.definition.comment.as_deref() == Some(Self::FOR_NAMED_QUERIES)
    }

    /// Whether somebody defined it. One that came by itself must not get in anyone's way.
    pub fn is_chosen(&self) -> bool {
        !self.is_automatic() && !self.is_for_named_queries() && !self.definition.is_internal()
    }

    pub fn new(definition: DefineIndex, space: Space) -> Self {
        let named = |column: &[Part]| field_names(column.strip_suffix(&[Part::All]).unwrap_or(column)).map(Into::into);
        Self {
            paths: match definition.search {
                // It serves no comparison and no order.
                Some(_) => vec![None],
                None => definition.columns.iter().map(|column| named(column)).collect(),
            },
            analyzer: None,
            types: Vec::new(),
            definition,
            space,
        }
    }

    /// The same index, as one of this table's.
    #[must_use]
    pub fn of_table(mut self, table: &Table) -> Self {
        self.types = self
            .paths
            .iter()
            .map(|path| table.type_at(path.as_ref()?).cloned())
            .collect();
        self
    }

    pub fn type_of(&self, column: usize) -> Option<&Type> {
        self.types.get(column)?.as_ref()
    }

    /// A value as this column's entries have it: text is in its collation.
    pub fn entry_value(&self, column: usize, value: Value) -> Value {
        match self.type_of(column) {
            Some(column_type) if column_type.is_only_order() => column_type.apply(&value),
            _ => value,
        }
    }
}

pub fn top_field(field: &DefineField) -> &str {
    match field.path.first() {
        Some(Part::Field(name)) => name,
        _ => "",
    }
}

/// A function sees the row only through its arguments, so its body need not be looked at.
fn inputs(expr: &Expr) -> Inputs {
    Inputs::of(expr, &|_| None)
}

impl Table {
    pub fn new(definition: DefineTable, space: Space) -> Self {
        Self {
            definition,
            space,
            fields: Vec::new(),
            indexes: Vec::new(),
            counts: Vec::new(),
            builds: Vec::new(),
            events: Vec::new(),
            view_state: None,
            changes: None,
            mirror: None,
            mirror_types: MirrorTypes::default(),
            plain_rows: None,
            computed: Vec::new(),
            restricted: Vec::new(),
            rules_read_computed: false,
            select_rule_columns: Columns::All,
            select_rule_has_subquery: true,
        }
    }

    /// Works out what follows from the definitions. Call it after changing them.
    pub fn analyzed(mut self) -> Result<Self> {
        self.fields
            .sort_by_cached_key(|field| PathText(&field.path).to_string().replace('`', ""));
        self.events.sort_by(|a, b| a.name.cmp(&b.name));
        self.restricted =
            self.places(|field| *field.permissions.rule(Action::Select) != Rule::Full && top_field(field) != "id");
        self.computed = self.computing_order()?;
        self.mirror_types = self
            .mirror
            .as_ref()
            .map(MirrorTypes::of)
            .transpose()?
            .unwrap_or_default();
        self.indexes = std::mem::take(&mut self.indexes)
            .into_iter()
            .map(|index| index.of_table(&self))
            .collect();
        let mut builds = std::mem::take(&mut self.builds);
        for build in &mut builds {
            build.index = build.index.take().map(|index| index.of_table(&self));
        }
        self.builds = builds;
        let rules_read_computed = self.conditions().any(|condition| self.reads_computed(condition));
        let select_rule = self.rule(Action::Select).condition().unwrap_or(&Expr::TRUE);
        let select_rule_columns = if rules_read_computed {
            Columns::All
        } else {
            RowPaths::of(select_rule).columns()
        };
        let select_rule_has_subquery = select_rule.contains(|part| matches!(part, Expr::Select(_) | Expr::Custom(..)));
        Ok(Self {
            rules_read_computed,
            select_rule_columns,
            select_rule_has_subquery,
            ..self
        })
    }

    fn places(&self, wanted: fn(&DefineField) -> bool) -> Vec<usize> {
        (0..self.fields.len()).filter(|at| wanted(&self.fields[*at])).collect()
    }

    fn computing_order(&self) -> Result<Vec<usize>> {
        let mut waiting = self.places(|field| field.computed.is_some());
        let mut order = Vec::new();
        while !waiting.is_empty() {
            let reads = |at: &usize| self.fields[*at].computed.as_ref().map(inputs).unwrap_or_default();
            let is_ready = |at: &usize| {
                let named = reads(at).fields;
                !waiting
                    .iter()
                    .any(|other| named.contains(top_field(&self.fields[*other])))
            };
            // One that takes the whole row waits for as many of the others as it can.
            let first = waiting.iter().position(|at| is_ready(at) && !reads(at).whole_row);
            let Some(next) = first.or_else(|| waiting.iter().position(is_ready)) else {
                bail!(
                    "The computed fields of table '{}' depend on each other in a circle",
                    self.name()
                );
            };
            order.push(waiting.remove(next));
        }
        Ok(order)
    }

    /// The conditions of the table's rules and of its fields'.
    fn conditions(&self) -> impl Iterator<Item = &Expr> {
        let permissions = self
            .fields
            .iter()
            .map(|field| &field.permissions)
            .chain([&self.definition.permissions]);
        permissions
            .flat_map(|permissions| &permissions.0)
            .filter_map(Rule::condition)
    }

    /// Whether an expression may read a computed field of the row.
    pub fn reads_computed(&self, expr: &Expr) -> bool {
        if self.computed.is_empty() {
            return false;
        }
        let inputs = inputs(expr);
        self.computed().any(|field| inputs.reads_field(top_field(field)))
    }

    /// The same rows, fields and indexes under another definition.
    pub fn redefined(self, definition: DefineTable) -> Result<Self> {
        Self { definition, ..self }.analyzed()
    }

    pub fn name(&self) -> &Text {
        &self.definition.name
    }

    /// Whether the follower may replace all of its rows at once, by giving it a new space.
    pub fn is_replaceable(&self) -> bool {
        self.mirror.is_some() || self.definition.view.is_some()
    }

    /// The `COUNT` indexes too.
    pub fn all_indexes(&self) -> impl Iterator<Item = &Index> {
        self.indexes.iter().chain(&self.counts)
    }

    /// One that was defined, and no internal one.
    pub fn index(&self, name: &str) -> Option<&Index> {
        self.all_indexes()
            .find(|index| index.definition.name == name && !index.definition.is_internal())
    }

    /// In place of any of its name.
    pub fn put_index(&mut self, index: Index) {
        self.remove_index(&index.definition.name);
        if index.definition.count.is_some() {
            self.counts.push(index);
        } else {
            self.indexes.push(index);
        }
    }

    pub fn remove_index(&mut self, name: &str) {
        self.builds.retain(|build| build.index_name() != Some(name));
        self.indexes
            .retain(|index| index.definition.name != name || index.definition.is_internal());
        self.counts.retain(|index| index.definition.name != name);
    }

    pub fn rule(&self, action: Action) -> &Rule {
        self.definition.permissions.rule(action)
    }

    /// Names the table, or else one of its fields, if it has other `PERMISSIONS` than the default.
    pub fn first_with_permissions(&self) -> Option<String> {
        let table = self.name();
        if self.definition.permissions != Permissions::default() {
            return Some(format!("the table '{table}'"));
        }
        let field = self
            .fields
            .iter()
            .find(|field| field.permissions != Permissions::FULL)?;
        Some(format!("the field `{}` of '{table}'", PathText(&field.path)))
    }

    pub fn computed(&self) -> impl Iterator<Item = &DefineField> {
        self.computed.iter().map(|at| &self.fields[*at])
    }

    pub fn restricted(&self) -> impl Iterator<Item = &DefineField> {
        self.restricted.iter().map(|at| &self.fields[*at])
    }

    pub fn rules_read_computed(&self) -> bool {
        self.rules_read_computed
    }

    /// The stored columns that its select rule reads.
    pub fn select_rule_columns(&self) -> &Columns {
        &self.select_rule_columns
    }

    /// A function counts as one, since it may have one.
    pub fn select_rule_has_subquery(&self) -> bool {
        self.select_rule_has_subquery
    }

    /// Whether an index starts with this field.
    pub fn has_index_on(&self, path: &[Text]) -> bool {
        self.indexes.iter().any(|index| index.paths[0].as_deref() == Some(path))
    }

    pub fn is_computed(&self, name: &str) -> bool {
        self.computed().any(|field| top_field(field) == name)
    }

    /// Whether some identity may not see this top-level field, or a part of it.
    pub fn is_restricted(&self, name: &str) -> bool {
        self.restricted().any(|field| top_field(field) == name)
    }

    /// The declared type at a path, without NONE and NULL.
    pub fn kind_at(&self, path: &[Text]) -> Option<&Kind> {
        if let [column] = path
            && let Some(kind) = self.mirror_types.kinds.get(column)
            && !self.is_computed(column)
        {
            return Some(kind.required());
        }
        let is_there = |field: &&DefineField| {
            field.path.len() == path.len()
                && field
                    .path
                    .iter()
                    .zip(path)
                    .all(|(part, name)| matches!(part, Part::Field(own) if own == name))
        };
        self.fields.iter().find(is_there)?.kind.as_ref().map(Kind::required)
    }
}
