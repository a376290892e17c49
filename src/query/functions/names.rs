//! Finds functions, methods and constants by name, and says why a name is unknown.

use std::sync::LazyLock;

use ahash::AHashMap;

use super::{Function, all, duration, math, time};
use crate::error::{Error, Result};
use crate::value::Value;

/// Names, or their beginnings, that exist in SurrealQL and not here, with the feature that they belong to.
const UNSUPPORTED: &[(&[&str], &str)] = &[
    (&["geo::", "type::point", "type::geometry"], "geometry"),
    (
        &[
            "type::is_geometry",
            "type::is_point",
            "type::is_line",
            "type::is_polygon",
            "type::is_collection",
        ],
        "geometry",
    ),
    (
        &["type::is_multipoint", "type::is_multiline", "type::is_multipolygon"],
        "geometry",
    ),
    (
        &["vector::distance::mahalanobis", "vector::similarity::spearman"],
        "it, and nor has SurrealDB",
    ),
    (&["file::", "type::file"], "files"),
    (&["http::"], "HTTP requests from queries"),
    (&["api::"], "custom APIs"),
    (&["ml::", "mod::", "silo::"], "models and modules"),
    (&["sequence::"], "sequences"),
    (&["eval::", "schema::"], "this family of functions"),
    (&["sleep"], "sleeping"),
];

/// `name` is in lower case.
pub fn find(name: &str) -> Option<&'static Function> {
    static BY_NAME: LazyLock<AHashMap<&str, &Function>> =
        LazyLock::new(|| all().map(|function| (function.name, function)).collect());
    BY_NAME.get(name).copied()
}

pub fn constants() -> impl Iterator<Item = &'static (&'static str, Value)> {
    [math::CONSTANTS, time::CONSTANTS, duration::CONSTANTS]
        .into_iter()
        .flatten()
}

/// `math::pi` and the like. `name` is in lower case.
pub fn constant(name: &str) -> Option<Value> {
    constants()
        .find(|(known, _)| *known == name)
        .map(|(_, value)| value.clone())
}

/// The message for a name that `find` does not know.
pub fn why_unknown(name: &str) -> String {
    if let Some(message) = why_unsupported(name) {
        return message;
    }
    // Comparing takes quadratic time, and no name that is this long is a slip of the finger.
    let known = all()
        .map(|function| function.name)
        .chain(constants().map(|(name, _)| *name));
    let nearest = if name.len() < 64 {
        known.map(|known| (strsim::levenshtein(name, known), known)).min()
    } else {
        None
    };
    match nearest.filter(|(distance, _)| *distance <= name.len() / 2) {
        Some((_, nearest)) => format!("There is no function {name}(). Did you mean {nearest}?"),
        None => format!("There is no function {name}(). A function made with DEFINE FUNCTION is called as fn::name()"),
    }
}

fn why_unsupported(name: &str) -> Option<String> {
    let covers = |entry: &&str| {
        if entry.ends_with("::") {
            name.starts_with(entry)
        } else {
            name == *entry
        }
    };
    let (_, feature) = UNSUPPORTED.iter().find(|(entries, _)| entries.iter().any(covers))?;
    Some(format!("{name}() is not supported: lqrouter does not have {feature}"))
}

/// The family whose functions are a value's own methods.
fn family(receiver: &Value) -> &'static str {
    match receiver.plain() {
        _ if receiver.is_number() => "math",
        Value::Datetime(..) | Value::FarDate(_) => "time",
        _ => receiver.type_name(),
    }
}

/// Stands for the family of a method that every value has.
const ANY: &str = "";

/// The method that calls a function, if there is one, and the family that has it.
fn as_method(function: &Function) -> Option<(String, &'static str)> {
    let (family, name) = function.name.split_once("::")?;
    Some(match (family, name) {
        ("rand" | "crypto" | "meta" | "encoding" | "parse" | "search", _)
        | ("type", "field" | "fields" | "table")
        | ("time", "now") => return None,
        (_, name) if name.starts_with("from_") || *function.arity.end() == 0 => return None,
        ("vector", "distance::knn") => return None,
        ("array", "range" | "sequence") => return None,
        ("array", "repeat") => (name.into(), ANY),
        ("value", name) => (name.into(), ANY),
        ("vector", name) => (format!("vector_{}", name.replace("::", "_")), "array"),
        ("type", "of") => ("type_of".into(), ANY),
        ("type", name) if name.starts_with("is_") => (name.into(), ANY),
        ("type", name) => (format!("to_{name}"), ANY),
        _ => (name.replace("::", "_"), family),
    })
}

fn candidates(name: &str) -> &'static [(&'static str, &'static Function)] {
    static BY_NAME: LazyLock<AHashMap<String, Vec<(&str, &Function)>>> = LazyLock::new(|| {
        let mut methods = AHashMap::<_, Vec<_>>::new();
        for function in all() {
            if let Some((name, family)) = as_method(function) {
                methods.entry(name).or_default().push((family, function));
            }
        }
        for (alias, name) in [("every", "set::all"), ("some", "set::any"), ("includes", "set::any")] {
            let aliased = find(name).map(|function| ("set", function));
            methods.entry(alias.into()).or_default().extend(aliased);
        }
        methods
    });
    BY_NAME.get(name).map_or(&[], Vec::as_slice)
}

/// The function that `receiver.name(…)` calls, with the receiver as its first argument.
pub fn method(receiver: &Value, name: &str) -> Result<&'static Function> {
    let candidates = candidates(name);
    let of = |wanted: &str| {
        candidates
            .iter()
            .find(|(family, _)| *family == wanted)
            .map(|(_, function)| *function)
    };
    let as_text = || receiver.as_text().and_then(|_| of("string"));
    of(family(receiver))
        .or_else(|| of(ANY))
        .or_else(as_text)
        .ok_or_else(|| {
            let message = why_unsupported(&format!("{}::{name}", family(receiver)));
            Error::invalid(message.unwrap_or_else(|| format!("There is no method {name}() for {}", receiver.brief())))
        })
}

/// Every function that `.name(…)` could call, whatever the receiver.
pub fn methods_named(name: &str) -> impl Iterator<Item = &'static Function> + use<> {
    candidates(name).iter().map(|(_, function)| *function)
}
