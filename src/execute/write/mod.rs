//! CREATE, INSERT, UPDATE, UPSERT, RELATE and DELETE.
//!
//! `statement` goes through a statement's targets. `create` makes new rows and `change` alters or deletes stored ones.
//! Both have `conform` fit the row to the schema, and end in `put`, so every way to write a row gives the same event.
//! `relate` has what only edges need, and `cascade` and `references` what follows from deleting a record.
//! `delete` keeps that from changing which rows a statement means.

mod cascade;
mod change;
mod conform;
mod create;
mod delete;
mod put;
mod references;
mod relate;
mod returning;
mod statement;
mod writer;
