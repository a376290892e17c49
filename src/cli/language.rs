//! Which of the two languages a command's queries are in.

use crate::protocol::Format;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "lower")]
pub enum Language {
    Sql,
    SurrealQl,
}

impl Language {
    /// In JSON, a SQL value is what `to_jsonb` gives. In CBOR, a SurrealQL value keeps its type.
    pub fn format(self) -> Format {
        match self {
            Self::Sql => Format::Json,
            Self::SurrealQl => Format::Cbor,
        }
    }
}
