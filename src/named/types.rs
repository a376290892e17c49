//! A TypeScript type, and its text.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use crate::value::Text;

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Unknown,
    /// A keyword such as `string`, or the name of a class.
    Named(&'static str),
    /// A constant, as TypeScript writes it.
    Literal(String),
    /// A `RecordId`, with the tables that it may name. Empty for any.
    Link(Vec<Text>),
    List(Box<Type>),
    /// A list that is only read, so that a caller may pass a constant one.
    ReadonlyList(Box<Type>),
    Set(Box<Type>),
    Tuple(Vec<Type>),
    /// With no members it is `never`.
    Union(Vec<Type>),
    Object {
        fields: Vec<(Text, Type)>,
        /// It may have other fields too.
        is_open: bool,
    },
}

impl Type {
    pub const BOOLEAN: Self = Self::Named("boolean");
    pub const NUMBER: Self = Self::Named("number");
    pub const STRING: Self = Self::Named("string");
    pub const NULL: Self = Self::Named("null");
    pub const UNDEFINED: Self = Self::Named("undefined");
    pub const NEVER: Self = Self::Union(Vec::new());

    pub fn text(text: &str) -> Self {
        Self::Literal(quoted(text))
    }

    pub fn object(fields: Vec<(Text, Self)>) -> Self {
        Self::Object { fields, is_open: false }
    }

    pub fn any_of(types: impl IntoIterator<Item = Self>) -> Self {
        let mut members = Vec::new();
        for own in types {
            for member in own.members() {
                if !members.contains(member) {
                    members.push(member.clone());
                }
            }
        }
        if members.contains(&Self::Unknown) {
            Self::Unknown
        } else if members.len() == 1 {
            members.remove(0)
        } else {
            Self::Union(members)
        }
    }

    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self::any_of([self, other])
    }

    #[must_use]
    pub fn list(self) -> Self {
        Self::List(self.into())
    }

    /// Those of a union, or else itself.
    pub fn members(&self) -> &[Self] {
        match self {
            Self::Union(members) => members,
            _ => std::slice::from_ref(self),
        }
    }

    /// Replaces each member.
    #[must_use]
    pub fn map(&self, change: impl Fn(&Self) -> Self) -> Self {
        Self::any_of(self.members().iter().map(change))
    }

    /// Without `null` and `undefined`.
    #[must_use]
    pub fn required(&self) -> Self {
        let is_value = |member: &&Self| **member != Self::NULL && **member != Self::UNDEFINED;
        Self::any_of(self.members().iter().filter(is_value).cloned())
    }

    /// Adds the names that it mentions.
    pub fn collect_names(&self, names: &mut BTreeSet<&'static str>) {
        match self {
            Self::Unknown | Self::Literal(_) => {}
            Self::Named(name) => _ = names.insert(name),
            Self::Link(_) => _ = names.insert("RecordId"),
            Self::List(inner) | Self::ReadonlyList(inner) | Self::Set(inner) => inner.collect_names(names),
            Self::Tuple(members) | Self::Union(members) => members.iter().for_each(|own| own.collect_names(names)),
            Self::Object { fields, .. } => fields.iter().for_each(|(_, own)| own.collect_names(names)),
        }
    }
}

/// A string literal. JSON's escapes are JavaScript's too, but TypeScript also ends a line at U+2028 and U+2029.
pub fn quoted(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    json.replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029")
}

fn joined(types: &[Type], separator: &str) -> String {
    let texts: Vec<String> = types.iter().map(Type::to_string).collect();
    texts.join(separator)
}

/// As it stands before `[]`.
fn element(own: &Type) -> String {
    match own {
        Type::Union(_) | Type::ReadonlyList(_) => format!("({own})"),
        _ => own.to_string(),
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("unknown"),
            Self::Named(name) => f.write_str(name),
            Self::Literal(text) => f.write_str(text),
            Self::Link(_) => f.write_str("RecordId"),
            Self::List(inner) => write!(f, "{}[]", element(inner)),
            Self::ReadonlyList(inner) => write!(f, "readonly {}[]", element(inner)),
            Self::Set(inner) => write!(f, "Set<{inner}>"),
            Self::Tuple(members) => write!(f, "[{}]", joined(members, ", ")),
            Self::Union(members) if members.is_empty() => f.write_str("never"),
            Self::Union(members) if members.contains(&Self::Unknown) => f.write_str("unknown"),
            Self::Union(members) => f.write_str(&joined(members, " | ")),
            Self::Object { fields, is_open } if fields.is_empty() => {
                write!(f, "Record<string, {}>", if *is_open { "unknown" } else { "never" })
            }
            Self::Object { fields, is_open } => {
                let field = |(name, own): &(Text, Self)| {
                    let is_optional = own.members().contains(&Self::UNDEFINED);
                    format!("{}{}: {own}", quoted(name), if is_optional { "?" } else { "" })
                };
                let mut parts: Vec<String> = fields.iter().map(field).collect();
                if *is_open {
                    parts.push("[field: string]: unknown".into());
                }
                write!(f, "{{ {} }}", parts.join("; "))
            }
        }
    }
}
