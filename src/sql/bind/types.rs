//! Types and collations, from the schema's OIDs and from the names in a query.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use pg_query::protobuf::TypeName;

use super::ast::{self, Qualified};
use super::binder::Binder;
use super::typed::Derivation;
use crate::catalog::postgres::{self, LetterCase, Oid, Schema, TypeKind};
use crate::error::Result;
use crate::sql::builtins::Pattern;
use crate::sql::error::{self, fail, unsupported};
use crate::sql::scalar::{Collation, EnumType, Field, RangeType, RecordType, Type, casts};
use crate::value;

/// A collation is kept for good once it has been opened, and queries can name any.
const MAX_NAMED_COLLATIONS: usize = 256;

pub fn default_collation(schema: &Schema) -> Collation {
    let default = schema.collations.get(&Schema::DEFAULT_COLLATION);
    default.map_or(Collation::C, collation_of)
}

fn collation_of(stored: &postgres::Collation) -> Collation {
    Collation {
        order: value::postgres::Collation::named(&stored.order),
        case: stored.case,
    }
}

/// One of those that PostgreSQL makes from the system's locales, whose name tells all about it.
fn built_in_collation(name: &str) -> Result<Collation> {
    static NAMED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let language = name.split(['_', '-', '.']).next().unwrap_or_default();
    let (order, case) = match name.strip_suffix("-x-icu") {
        _ if matches!(name, "C" | "POSIX" | "ucs_basic") => return Ok(Collation::C),
        _ if name == "unicode" => ("icu:und".into(), LetterCase::Full),
        _ if name == "pg_c_utf8" => ("C".into(), LetterCase::Simple),
        Some(locale) => (format!("icu:{locale}"), LetterCase::Full),
        None if name.contains(['_', '.']) => (format!("libc:{name}"), LetterCase::Simple),
        None => fail!(error::UNDEFINED_OBJECT, "collation \"{name}\" does not exist"),
    };
    let mut named = NAMED.lock();
    if named.len() >= MAX_NAMED_COLLATIONS && !named.contains(&order) {
        return Err(unsupported(format_args!(
            "Naming more than {MAX_NAMED_COLLATIONS} different collations"
        )));
    }
    let is_tailored = matches!(language, "tr" | "az" | "lt");
    let collation = Collation {
        order: value::postgres::Collation::named(&order),
        case: if is_tailored { LetterCase::Tailored } else { case },
    };
    named.insert(order);
    collation.order.check()?;
    Ok(collation)
}

impl Binder<'_> {
    pub(super) fn schema_type(&self, oid: Oid) -> Type {
        let Some(stored) = self.schema.types.get(&oid) else {
            return Type::Other(format!("type {oid}").into());
        };
        let name = stored.name.clone();
        let built_in = Type::named(&name).filter(|found| stored.namespace == "pg_catalog" || *found == Type::Citext);
        match &stored.kind {
            _ if let Some(built_in) = built_in => built_in,
            TypeKind::Base => Type::Other(name),
            TypeKind::Array { element } => self.schema_type(*element).array(),
            TypeKind::Domain { base, .. } => self.schema_type(*base),
            TypeKind::Enum { labels } => {
                let labels = labels.clone();
                Type::Enum(EnumType { oid, name, labels }.into())
            }
            TypeKind::Range { element } => Type::Range(Arc::new(RangeType {
                multirange_name: name.replacen("range", "multirange", 1).into(),
                name,
                element: self.schema_type(*element),
                is_discrete: false,
            })),
            TypeKind::Multirange { range } => match self.schema_type(*range) {
                Type::Range(range) => Type::Multirange(range),
                _ => Type::Other(name),
            },
            TypeKind::Composite { fields } => self.record_type(&name, fields),
            TypeKind::Row { relation } => match self.schema.relations.get(relation) {
                Some(relation) => self.record_type(&name, &relation.columns),
                None => Type::Other(name),
            },
        }
    }

    pub(super) fn record_type(&self, name: &str, columns: &[postgres::Column]) -> Type {
        let field = |column: &postgres::Column| Field {
            name: column.name.clone(),
            data_type: self.schema_type(column.data_type),
        };
        Type::Record(Arc::new(RecordType {
            name: name.into(),
            fields: columns.iter().map(field).collect(),
        }))
    }

    /// The type of a function's parameter or result, which may stand for several.
    pub(super) fn schema_pattern(&self, oid: Oid) -> Pattern {
        match self.schema_type(oid) {
            Type::Other(name) if let Ok(pattern) = name.parse() => pattern,
            exact => Pattern::Exact(exact),
        }
    }

    pub(super) fn schema_collation(&self, oid: Oid) -> Derivation {
        match self.schema.collations.get(&oid) {
            Some(stored) if oid != Schema::DEFAULT_COLLATION => Derivation::Implicit(collation_of(stored)),
            _ => Derivation::Default,
        }
    }

    pub(super) fn collation_named(&self, name: Qualified) -> Result<Collation> {
        let namespaces = self.namespaces_for(name)?;
        let is_it = |stored: &&postgres::Collation| {
            let is_built_in = stored.namespace == "pg_catalog" && name.may_be_built_in();
            stored.name == name.name && (is_built_in || namespaces.contains(&stored.namespace))
        };
        match self.schema.collations.values().find(is_it) {
            Some(stored) => Ok(collation_of(stored)),
            None => built_in_collation(name.name),
        }
    }

    /// The type with this name, and a domain's modifier.
    pub(super) fn find_type(&self, name: Qualified) -> Result<Option<(Type, Option<i32>)>> {
        let built_in = Type::named(name.name).filter(|found| !matches!(found, Type::Citext | Type::Unknown));
        if let Some(built_in) = built_in.filter(|_| name.may_be_built_in()) {
            return Ok(Some((built_in, None)));
        }
        for namespace in self.namespaces_for(name)? {
            let mut types = self.schema.types.iter();
            if let Some((oid, stored)) =
                types.find(|(_, stored)| stored.namespace == namespace && stored.name == name.name)
            {
                let modifier = match stored.kind {
                    TypeKind::Domain { modifier, .. } if modifier >= 0 => Some(modifier),
                    _ => None,
                };
                return Ok(Some((self.schema_type(*oid), modifier)));
            }
            let mut relations = self.schema.relations.values();
            if let Some(relation) = relations.find(|stored| stored.namespace == namespace && stored.name == name.name) {
                return Ok(Some((self.record_type(name.name, &relation.columns), None)));
            }
        }
        Ok(None)
    }

    /// A type as a query writes it, with its modifier.
    pub(super) fn written_type(&self, written: &TypeName) -> Result<(Type, Option<i32>)> {
        let name = Qualified::of(&written.names)?;
        let Some((mut data_type, mut modifier)) = self.find_type(name)? else {
            fail!(
                error::UNDEFINED_OBJECT,
                "type \"{name}\" does not exist, or is not supported by lqrouter"
            );
        };
        if !written.typmods.is_empty() {
            let numbers: Option<Vec<i32>> = written.typmods.iter().map(ast::integer).collect();
            let numbers = numbers.ok_or_else(|| unsupported("A type modifier that is no integer"))?;
            modifier = Some(casts::modifier(&data_type, &numbers)?);
        }
        if !written.array_bounds.is_empty() {
            data_type = data_type.array();
        }
        Ok((data_type, modifier))
    }

    /// Whether `citext`'s own operators and functions can be found under this name. If not, those of `text` serve.
    pub(super) fn sees_citext(&self, name: Qualified) -> Result<bool> {
        let Some(citext) = self.schema.types.values().find(|stored| stored.name == "citext") else {
            return Ok(false);
        };
        // PostgreSQL prints the operator of a NULLIF or a CASE with no schema.
        let is_implied = self.context.is_printed && name.namespace.is_none();
        Ok(is_implied || self.namespaces_for(name)?.contains(&citext.namespace))
    }
}
