//! What a mirror's definition says of its columns.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::Result;
use crate::query::{Kind, parse_kind};
use crate::value::postgres::Type;
use crate::value::{KeyOrder, Text, Value};

/// It is read from [`super::Table::mirror`], where the follower writes:
///
/// | Field | Holds |
/// |---|---|
/// | `types` | For each column, its [`Type`] as text, or NULL if its plain values mean what they should |
/// | `kinds` | For each column, the type of its field, which holds whatever a migration says of that field |
/// | `reals` | The columns of `float4` |
/// | `keys` | For `id` and each link, the parts of its key: `int`, `uuid`, `string` or a [`Type`] |
/// | `key_orders` | For those that are not stored in PostgreSQL's order, the [`Type`] that orders each part, or NULL |
/// | `uncomputed` | For each generated column that is neither sent nor computed here, the reason |
/// | `is_held` | True while its rows are those of an earlier commit, since it is being copied afresh |
#[derive(Clone, Debug, Default)]
pub struct MirrorTypes {
    /// Empty until the table has been copied.
    pub columns: BTreeMap<Text, Option<Type>>,
    pub kinds: BTreeMap<Text, Kind>,
    pub reals: BTreeSet<Text>,
    pub keys: BTreeMap<Text, Vec<KeyPart>>,
    pub key_orders: BTreeMap<Text, KeyOrder>,
    pub uncomputed: BTreeMap<Text, Text>,
    pub is_held: bool,
}

#[derive(Clone, Debug)]
pub enum KeyPart {
    Plain(Kind),
    Typed(Type),
}

impl MirrorTypes {
    pub fn of(mirror: &Value) -> Result<Self> {
        let fields = |name: &str| match mirror.field(name) {
            Value::Object(fields) => &fields[..],
            _ => &[],
        };
        let mut types = Self {
            is_held: mirror.field("is_held").is_truthy(),
            ..Self::default()
        };
        for (column, column_type) in fields("types") {
            types
                .columns
                .insert(column.clone(), column_type.as_text().map(str::parse).transpose()?);
        }
        for (column, kind) in fields("kinds") {
            types
                .kinds
                .insert(column.clone(), parse_kind(kind.as_text().unwrap_or("any"))?);
        }
        let reals = mirror.field("reals").elements().iter();
        types.reals = reals.filter_map(Value::as_text).map(Text::from).collect();
        for (link, parts) in fields("keys") {
            let parts = parts.elements().iter().filter_map(Value::as_text).map(KeyPart::named);
            types.keys.insert(link.clone(), parts.collect::<Result<_>>()?);
        }
        for (link, parts) in fields("key_orders") {
            let parts = parts.elements().iter();
            let order = parts.map(|part| part.as_text().map(str::parse).transpose());
            types.key_orders.insert(link.clone(), order.collect::<Result<_>>()?);
        }
        for (column, reason) in fields("uncomputed") {
            types
                .uncomputed
                .insert(column.clone(), reason.as_text().unwrap_or_default().into());
        }
        Ok(types)
    }

    /// Whether the key of `id`, or of a link, has a part that is not compared as plain text is.
    pub fn has_typed_key(&self, field: &str) -> bool {
        self.keys
            .get(field)
            .is_some_and(|parts| parts.iter().any(|part| matches!(part, KeyPart::Typed(_))))
    }
}

impl KeyPart {
    fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "int" => Self::Plain(Kind::Int),
            "uuid" => Self::Plain(Kind::Uuid),
            "string" => Self::Plain(Kind::String),
            _ => Self::Typed(name.parse()?),
        })
    }
}
