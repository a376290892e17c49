//! The pairs of types that can be compared, the counts of NULLs, and the functions of enums.

use super::Registry;
use crate::error::Result;
use crate::sql::error::unexpected_type;
use crate::sql::scalar::{Datum, EnumType, Type};

/// Within each family, any type can be compared with any other.
const FAMILIES: &[&[&str]] = &[&["int2", "int4", "int8"], &["float4", "float8"], &["text", "name"]];
const ALONE: &str = "bool oid numeric money bpchar citext bytea uuid inet \
    anyenum anyarray record anyrange anymultirange";

pub fn register(registry: &mut Registry) {
    for family in FAMILIES {
        for left in *family {
            for right in *family {
                registry.comparisons(left, right);
            }
        }
    }
    for name in ALONE.split_whitespace() {
        registry.comparisons(name, name);
    }

    registry
        .total("num_nulls(variadic any) -> int4", |_, args| {
            Ok(args.iter().filter(|argument| argument.is_null()).count().into())
        })
        .takes_nulls();
    registry
        .total("num_nonnulls(variadic any) -> int4", |_, args| {
            Ok(args.iter().filter(|argument| !argument.is_null()).count().into())
        })
        .takes_nulls();
    register_enums(registry);
}

fn register_enums(registry: &mut Registry) {
    registry
        .total("enum_first(anyenum) -> anyenum", |call, _| {
            Ok(enumeration(&call.types[0])?
                .labels
                .first()
                .map(|label| label.as_str())
                .into())
        })
        .takes_nulls();
    registry
        .total("enum_last(anyenum) -> anyenum", |call, _| {
            Ok(enumeration(&call.types[0])?
                .labels
                .last()
                .map(|label| label.as_str())
                .into())
        })
        .takes_nulls();
    registry
        .total("enum_range(anyenum) -> anyarray", |call, _| {
            labels_between(enumeration(&call.types[0])?, &Datum::Null, &Datum::Null)
        })
        .takes_nulls();
    registry
        .total("enum_range(anyenum, anyenum) -> anyarray", |call, args| {
            labels_between(enumeration(&call.types[0])?, &args[0], &args[1])
        })
        .takes_nulls();
}

fn enumeration(data_type: &Type) -> Result<&EnumType> {
    match data_type {
        Type::Enum(enumeration) => Ok(enumeration),
        _ => Err(unexpected_type()),
    }
}

/// NULL stands for the first label, or for the last.
fn labels_between(enumeration: &EnumType, first: &Datum, last: &Datum) -> Result<Datum> {
    let position = |label: &Datum| label.text().ok().map(|label| enumeration.position(label)).transpose();
    let start = position(first)?.unwrap_or(0);
    let end = position(last)?.map_or(enumeration.labels.len(), |last| last + 1);
    // PostgreSQL stops at the last label, and so has gathered nothing if that comes before the first.
    let labels = enumeration.labels.get(start..end).unwrap_or_default();
    Ok(Datum::list(labels.iter().map(|label| label.as_str().into()).collect()))
}
