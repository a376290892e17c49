//! A table with its fields and indexes.

use std::collections::BTreeSet;

use super::Space;
use crate::error::{Result, bail};
use crate::query::syntax::{Action, DefineField, DefineIndex, DefineTable, Part, PathText, Rule, field_names};
use crate::query::{FieldPath, Inputs, Kind};
use crate::value::{Text, Value};

#[derive(Clone, Debug)]
pub struct Table {
    pub definition: DefineTable,
    pub space: Space,
    /// By path, so that an object comes before its fields.
    pub fields: Vec<DefineField>,
    pub indexes: Vec<Index>,
    /// Set if the rows are a copy of another database's, with what the follower knows of the original.
    pub mirror: Option<Value>,
    /// Places in `fields`, each after those that it reads.
    computed: Vec<usize>,
    /// Places in `fields` of those that some identity may not select.
    guarded: Vec<usize>,
    rules_read_computed: bool,
}

#[derive(Clone, Debug)]
pub struct Index {
    pub definition: DefineIndex,
    pub space: Space,
    /// The field that each column holds, if a query can name it as a plain path.
    pub paths: Vec<Option<FieldPath>>,
}

impl Index {
    pub fn new(definition: DefineIndex, space: Space) -> Self {
        let named = |column: &[Part]| field_names(column.strip_suffix(&[Part::All]).unwrap_or(column)).map(Into::into);
        Self { paths: definition.columns.iter().map(|column| named(column)).collect(), definition, space }
    }
}

pub fn top_field(field: &DefineField) -> &str {
    match field.path.first() {
        Some(Part::Field(name)) => name,
        _ => "",
    }
}

impl Table {
    pub fn new(definition: DefineTable, space: Space) -> Self {
        Self {
            definition,
            space,
            fields: Vec::new(),
            indexes: Vec::new(),
            mirror: None,
            computed: Vec::new(),
            guarded: Vec::new(),
            rules_read_computed: false,
        }
    }

    /// Works out what follows from the definitions. Call it after changing them.
    pub fn arranged(mut self) -> Result<Self> {
        self.fields.sort_by_cached_key(|field| PathText(&field.path).to_string().replace('`', ""));
        let places = |wanted: fn(&DefineField) -> bool| {
            (0..self.fields.len()).filter(|at| wanted(&self.fields[*at])).collect::<Vec<_>>()
        };
        let guarded = places(|field| *field.permissions.rule(Action::Select) != Rule::Full && top_field(field) != "id");
        let mut waiting = places(|field| field.computed.is_some());
        let names: BTreeSet<Text> = waiting.iter().map(|at| top_field(&self.fields[*at]).into()).collect();
        let mut computed = Vec::new();
        while !waiting.is_empty() {
            let is_ready = |at: &usize| {
                let reads = self.fields[*at]
                    .computed
                    .iter()
                    .flat_map(|expr| Inputs::of(expr, &|_| None).fields)
                    .collect::<Vec<_>>();
                !waiting.iter().any(|other| reads.iter().any(|name| name == top_field(&self.fields[*other])))
            };
            let Some(next) = waiting.iter().position(is_ready) else {
                bail!("The computed fields of table '{}' depend on each other in a circle", self.name());
            };
            computed.push(waiting.remove(next));
        }
        let mut rules = self
            .fields
            .iter()
            .map(|field| &field.permissions)
            .chain([&self.definition.permissions])
            .flat_map(|permissions| &permissions.0);
        let reads_computed = |rule: &Rule| matches!(rule, Rule::Where(condition) if !Inputs::of(condition, &|_| None).fields.is_disjoint(&names));
        let rules_read_computed = !names.is_empty() && rules.any(reads_computed);
        drop(rules);
        (self.computed, self.guarded, self.rules_read_computed) = (computed, guarded, rules_read_computed);
        Ok(self)
    }

    /// The same rows, fields and indexes under another definition.
    #[must_use]
    pub fn redefined(self, definition: DefineTable) -> Self {
        Self { definition, ..self }
    }

    pub fn name(&self) -> &Text {
        &self.definition.name
    }

    pub fn rule(&self, action: Action) -> &Rule {
        self.definition.permissions.rule(action)
    }

    pub fn computed(&self) -> impl Iterator<Item = &DefineField> {
        self.computed.iter().map(|at| &self.fields[*at])
    }

    pub fn guarded(&self) -> impl Iterator<Item = &DefineField> {
        self.guarded.iter().map(|at| &self.fields[*at])
    }

    pub(super) fn rules_read_computed(&self) -> bool {
        self.rules_read_computed
    }

    pub fn is_computed(&self, name: &str) -> bool {
        self.computed().any(|field| top_field(field) == name)
    }

    /// Whether some identity may not see this top-level field, or a part of it.
    pub fn is_guarded(&self, name: &str) -> bool {
        self.guarded().any(|field| top_field(field) == name)
    }

    /// The declared type at a path, without NONE and NULL.
    pub fn kind_at(&self, path: &[Text]) -> Option<&Kind> {
        let is_there = |field: &&DefineField| {
            field.path.len() == path.len()
                && field.path.iter().zip(path).all(|(part, name)| matches!(part, Part::Field(own) if own == name))
        };
        self.fields.iter().find(is_there)?.kind.as_ref().map(Kind::required)
    }
}
