//! Applies PostgreSQL's grants and policies to SurrealQL.
