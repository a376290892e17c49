//! The values that everything is called on. They are listed in the files `edge_*.toml`.

use std::sync::LazyLock;

use lqrouter::sql::builtins::Signature;
use lqrouter::sql::scalar::{Datum, EnumType, Field, RecordType, Type};
use serde::Deserialize;

use super::referee::budget;

const FILES: &str = concat!(
    include_str!("edge_values.toml"),
    include_str!("edge_dates.toml"),
    include_str!("edge_json.toml")
);
static LISTS: LazyLock<Lists> = LazyLock::new(|| toml::from_str(FILES).unwrap());

#[derive(Deserialize)]
struct Lists {
    types: Vec<OfTypes>,
    arguments: Vec<OfArguments>,
}

#[derive(Deserialize)]
struct OfTypes {
    names: String,
    values: Vec<String>,
    #[serde(default)]
    doubtful: Vec<String>,
}

#[derive(Deserialize)]
struct OfArguments {
    functions: String,
    types: String,
    /// Positions from 1, or parameters' names.
    at: String,
    values: Vec<String>,
}

#[derive(Clone)]
pub struct Sample {
    pub text: Option<&'static str>,
    pub datum: Datum,
}

impl Sample {
    pub const NULL: Self = Self {
        text: None,
        datum: Datum::Null,
    };
}

fn has(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|own| own == word)
}

/// A built-in type, or one that the referee's database has.
pub fn named(name: &str) -> Type {
    if let Some(element) = name.strip_suffix("[]") {
        return named(element).array();
    }
    let field = |name: &str, data_type| Field {
        name: name.into(),
        data_type,
    };
    match name {
        "mood" => Type::Enum(
            EnumType {
                oid: 0,
                name: name.into(),
                labels: vec!["sad".into(), "ok".into(), "Very happy".into()],
            }
            .into(),
        ),
        "pair" => Type::Record(
            RecordType {
                name: name.into(),
                fields: vec![field("id", Type::Int4), field("label", Type::Text)],
            }
            .into(),
        ),
        _ => Type::named(name).unwrap(),
    }
}

/// All that have values listed.
pub fn types() -> Vec<Type> {
    let mut names: Vec<_> = LISTS
        .types
        .iter()
        .flat_map(|list| list.names.split_whitespace())
        .collect();
    names.sort_unstable();
    names.dedup();
    names.into_iter().map(named).collect()
}

fn lists_of(data_type: &Type) -> impl Iterator<Item = &'static OfTypes> + use<> {
    let name = data_type.name();
    LISTS.types.iter().filter(move |list| has(&list.names, &name))
}

fn read(texts: impl Iterator<Item = &'static String>, data_type: &Type) -> Vec<Sample> {
    let budget = budget();
    let read = |text: &'static String| Sample {
        text: Some(text),
        datum: data_type
            .parse(text, &budget)
            .unwrap_or_else(|error| panic!("{text} as {data_type}: {error}")),
    };
    texts.map(read).collect()
}

pub fn samples(data_type: &Type) -> Vec<Sample> {
    read(lists_of(data_type).flat_map(|list| &list.values), data_type)
}

/// Texts that may or may not be values of the type.
pub fn doubtful_texts(data_type: &Type) -> impl Iterator<Item = &'static str> + use<> {
    lists_of(data_type).flat_map(|list| &list.doubtful).map(String::as_str)
}

/// Those that are listed for this argument, counted from 0, or else those of its type.
pub fn for_argument(signature: &Signature, at: usize, data_type: &Type) -> Vec<Sample> {
    let name = signature.parameters.get(at).map_or("", |parameter| &parameter.name);
    let lists = LISTS.arguments.iter().filter(|list| {
        has(&list.functions, &signature.name)
            && has(&list.types, &data_type.name())
            && (has(&list.at, name) || has(&list.at, &(at + 1).to_string()))
    });
    let listed = read(lists.flat_map(|list| &list.values), data_type);
    let found = if listed.is_empty() { samples(data_type) } else { listed };
    assert!(
        !found.is_empty(),
        "edge_values.toml has no values of the type {data_type}"
    );
    found
}
