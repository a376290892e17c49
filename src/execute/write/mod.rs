//! CREATE, INSERT, UPDATE, UPSERT and DELETE.
//!
//! `statement` goes through a statement's targets. `create` makes new rows and `change` alters or deletes stored ones.
//! Both have `conform` fit the row to the schema, and end in `put`, so every way to write a row gives the same event.

mod change;
mod conform;
mod create;
mod put;
mod returning;
mod statement;
mod writer;
