//! The TypeScript types of a query in SQL. They follow `readValue` and `toParameter` of the JavaScript client.

use super::types::Type;
use crate::sql::Description;
use crate::sql::scalar::Type as SqlType;

const BIGINT: Type = Type::Named("bigint");
const BYTES: Type = Type::Named("Uint8Array");
const DATE: Type = Type::Named("Date");
const JSON: Type = Type::Named("Json");

pub fn values(description: &Description) -> Type {
    let parameters = description.parameters.iter();
    let types = parameters.map(|own| or_null(parameter(&own.data_type), own.is_nullable));
    Type::Tuple(types.collect())
}

pub fn row(description: &Description) -> Type {
    let fields = description.columns.iter().map(|column| {
        let own = if column.is_count {
            Type::NUMBER
        } else {
            value(&column.field.data_type)
        };
        (column.field.name.clone(), or_null(own, column.is_nullable))
    });
    Type::object(fields.collect())
}

fn or_null(own: Type, is_nullable: bool) -> Type {
    if is_nullable { own.or(Type::NULL) } else { own }
}

fn value(data_type: &SqlType) -> Type {
    match data_type {
        SqlType::Int8 => Type::NUMBER.or(BIGINT),
        SqlType::Oid => Type::NUMBER,
        SqlType::Numeric => Type::STRING,
        SqlType::Timestamp | SqlType::TimestampTz => DATE,
        SqlType::Bytea => BYTES,
        SqlType::Array(element) => value(element).or(Type::NULL).list(),
        _ => as_json(data_type),
    }
}

/// What `to_jsonb` gives. The client leaves the fields of a composite so.
fn as_json(data_type: &SqlType) -> Type {
    match data_type {
        SqlType::Bool => Type::BOOLEAN,
        SqlType::Int2 | SqlType::Int4 | SqlType::Int8 => Type::NUMBER,
        SqlType::Numeric | SqlType::Float4 | SqlType::Float8 => Type::NUMBER,
        SqlType::Json | SqlType::Jsonb => JSON,
        SqlType::Enum(enumeration) => Type::any_of(enumeration.labels.iter().map(|label| Type::text(label))),
        SqlType::Array(element) => as_json(element).or(Type::NULL).list(),
        SqlType::Record(record) => {
            let fields = record.fields.iter();
            let fields = fields.map(|field| (field.name.clone(), as_json(&field.data_type).or(Type::NULL)));
            Type::object(fields.collect())
        }
        _ => Type::STRING,
    }
}

fn parameter(data_type: &SqlType) -> Type {
    match data_type {
        SqlType::Numeric => Type::any_of([Type::NUMBER, BIGINT, Type::STRING]),
        SqlType::Date | SqlType::Timestamp | SqlType::TimestampTz => DATE.or(Type::STRING),
        SqlType::Array(element) => Type::ReadonlyList(parameter(element).into()),
        SqlType::Record(_) => Type::STRING,
        _ => value(data_type),
    }
}
