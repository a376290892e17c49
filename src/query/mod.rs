//! The language: syntax tree, parser, evaluator and functions. It does no I/O: records, definitions and the
//! time of day come through [`Source`]. Only a [`Budget`] reads a clock, to know when time is up.

mod analysis;
pub mod analyzer;
mod columns;
mod correlate;
mod eval;
mod fold;
pub mod functions;
mod key_ranges;
mod kind;
mod parser;
mod pins;
pub mod syntax;

pub use analysis::{Inputs, is_change_param};
pub use columns::{ColumnTypes, IndexedForSearch, check_path};
pub use eval::{
    GroupSlots, PROTECTED_PARAMS, Scope, Search, Source, TextStatistics, Vars, as_in_document, check_text_bound, edit,
    is_ordered, map_items, operators, projection, searched_path, searches_within, to_kind,
};
pub use fold::fold;
pub use key_ranges::{KeyRanges, Term, Test};
pub use kind::Kind;
pub use parser::{
    guess_value, parse, parse_as_plain, parse_as_sync, parse_definition, parse_kind, parse_path, parse_record_id,
    parse_weighed,
};
pub use pins::{KnownFields, Pin};
