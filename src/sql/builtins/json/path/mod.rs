//! The functions and operators that run a `jsonpath`.

mod evaluate;
mod steps;

use evaluate::{Scope, Stop};

use crate::error::Result;
use crate::sql::builtins::{Call, Registry};
use crate::sql::error::{INVALID_PARAMETER_VALUE, fail, unsupported};
use crate::sql::scalar::json::path::Path;
use crate::sql::scalar::{Datum, Json};

/// The SQLSTATEs of a path that does not fit its document.
const INVALID_SUBSCRIPT: &str = "22033";
const NON_NUMERIC_ITEM: &str = "22036";
const SINGLETON_REQUIRED: &str = "22038";
const ARRAY_NOT_FOUND: &str = "22039";
const MEMBER_NOT_FOUND: &str = "2203A";
const NUMBER_NOT_FOUND: &str = "2203B";
const OBJECT_NOT_FOUND: &str = "2203C";

pub fn register(registry: &mut Registry) {
    registry.scalar("@?(jsonb, jsonpath) -> bool", exists);
    registry.scalar("@@(jsonb, jsonpath) -> bool", is_match);
    registry.scalar("@@(text, text) -> bool", |_, _| Err(unsupported("Full-text search")));
    let parameters = "target jsonb, path jsonpath, vars jsonb = {}, silent bool = false";
    // Those with `_tz` differ only in methods for dates, which are not supported.
    for suffix in ["", "_tz"] {
        registry.scalar(&format!("jsonb_path_exists{suffix}({parameters}) -> bool"), exists);
        registry.scalar(&format!("jsonb_path_match{suffix}({parameters}) -> bool"), is_match);
        registry.rows(
            &format!("jsonb_path_query{suffix}({parameters}) -> setof jsonb"),
            |call, args, emit| query(call, args)?.into_iter().try_for_each(|item| emit(&[item.into()])),
        );
        registry.scalar(
            &format!("jsonb_path_query_array{suffix}({parameters}) -> jsonb"),
            |call, args| {
                Ok(Json::Array(query(call, args)?.into())
                    .within_limits(call.budget)?
                    .into())
            },
        );
        registry.scalar(
            &format!("jsonb_path_query_first{suffix}({parameters}) -> jsonb"),
            |call, args| Ok(query(call, args)?.into_iter().next().into()),
        );
    }
}

/// The operators are always silent.
fn is_silent(args: &[Datum]) -> bool {
    args.get(3).is_none_or(Datum::is_true)
}

/// Gives `None` if the path does not fit the document, and the call is silent about that.
fn run<T>(call: &Call, args: &[Datum], work: impl FnOnce(Scope, &Path) -> Result<T, Stop>) -> Result<Option<T>> {
    let path = Path::parse(args[1].text()?, call.budget)?;
    let variables = args.get(2).map(Datum::jsonb).transpose()?;
    if variables.is_some_and(|variables| !matches!(variables, Json::Object(_))) {
        fail!(INVALID_PARAMETER_VALUE, "\"vars\" argument is not an object");
    }
    match work(Scope::new(call, args[0].jsonb()?, variables, path.is_strict), &path) {
        Ok(result) => Ok(Some(result)),
        Err(Stop::Mismatch(error)) if !is_silent(args) => Err(error),
        Err(Stop::Mismatch(_) | Stop::Found) => Ok(None),
        Err(Stop::Failed(error)) => Err(error),
    }
}

fn exists(call: &Call, args: &[Datum]) -> Result<Datum> {
    run(call, args, |scope, path| scope.exists(&path.root)).map(Datum::from)
}

/// A silent call keeps the items that it found before an error.
fn query(call: &Call, args: &[Datum]) -> Result<Vec<Json>> {
    let mut items = Vec::new();
    run(call, args, |scope, path| scope.collect_into(&path.root, &mut items))?;
    Ok(items)
}

fn is_match(call: &Call, args: &[Datum]) -> Result<Datum> {
    match query(call, args)?[..] {
        [Json::Bool(flag)] => Ok(flag.into()),
        [Json::Null] => Ok(Datum::Null),
        _ if is_silent(args) => Ok(Datum::Null),
        _ => fail!(SINGLETON_REQUIRED, "single boolean result is expected"),
    }
}
