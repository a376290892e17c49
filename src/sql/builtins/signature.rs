//! What a function takes and gives. Those that are built in write it as text:
//!
//! ```text
//! substr(text, int4, int4) -> text
//! @>(anyarray, anyarray) -> bool
//! make_interval(years int4 = 0, months int4 = 0) -> interval
//! concat_ws(text, variadic any) -> text
//! unnest(anyarray) -> setof anyelement
//! jsonb_each(jsonb) -> table(key text, value jsonb)
//! ```

use strum::EnumString;

use crate::sql::scalar::Type;
use crate::value::Text;

#[derive(Clone, Debug)]
pub struct Signature {
    pub name: Text,
    pub parameters: Vec<Parameter>,
    /// The last parameter stands for one or more arguments, and has the type of each.
    pub is_variadic: bool,
    pub returns: Returns,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    /// Empty if it has none.
    pub name: Text,
    pub pattern: Pattern,
    /// For one that is built in, the text of its default value.
    pub default: Option<Text>,
}

/// A type, or one of PostgreSQL's pseudo-types that stand for several.
#[derive(Clone, Debug, PartialEq, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Pattern {
    #[strum(disabled)]
    Exact(Type),
    Any,
    Record,
    AnyElement,
    AnyNonArray,
    AnyEnum,
    AnyArray,
    AnyRange,
    AnyMultirange,
    AnyCompatible,
    AnyCompatibleArray,
}

#[derive(Clone, Debug)]
pub enum Returns {
    Value(Pattern),
    /// Rows of one column, which is named after the function or its alias.
    Set(Pattern),
    Table(Vec<Parameter>),
}

impl Signature {
    pub fn parse(text: &str) -> Option<Self> {
        let (call, result) = text.rsplit_once(") -> ")?;
        let (name, parameters) = call.split_once('(')?;
        let returns = if let Some(element) = result.strip_prefix("setof ") {
            Returns::Set(Pattern::parse(element)?)
        } else if let Some(columns) = result.strip_prefix("table(") {
            Returns::Table(Parameter::parse_list(columns.strip_suffix(')')?)?)
        } else {
            Returns::Value(Pattern::parse(result)?)
        };
        Some(Self {
            name: name.into(),
            is_variadic: parameters.contains("variadic "),
            parameters: Parameter::parse_list(&parameters.replace("variadic ", ""))?,
            returns,
        })
    }
}

impl Parameter {
    fn parse_list(text: &str) -> Option<Vec<Self>> {
        text.split_terminator(", ").map(Self::parse).collect()
    }

    fn parse(text: &str) -> Option<Self> {
        let (declared, default) = match text.split_once(" = ") {
            Some((declared, default)) => (declared, Some(default.into())),
            None => (text, None),
        };
        let (name, pattern) = declared.split_once(' ').unwrap_or(("", declared));
        Some(Self {
            name: name.into(),
            pattern: Pattern::parse(pattern)?,
            default,
        })
    }
}

impl Pattern {
    fn parse(text: &str) -> Option<Self> {
        match text.strip_suffix("[]") {
            Some(element) => Some(Self::Exact(Type::named(element)?.array())),
            None => Type::named(text).map(Self::Exact).or_else(|| text.parse().ok()),
        }
    }
}
