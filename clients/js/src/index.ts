// The package's surface. docs/client.md is its manual.
export { change, type OptimisticChange } from "./change.js";
export { type Client, createClient, type Options, type Outcome } from "./client.js";
export type { ConnectionState, Language } from "./connection.js";
export { type ErrorKind, LqrouterError, type Position } from "./errors.js";
export type { Change, Changes, ChangesOptions, Commit } from "./feed.js";
export { type Named, named, type NamedQuery } from "./named.js";
export type { Cache } from "./persistence.js";
export type { Notification } from "./plain.js";
export type { Query } from "./query.js";
export type { Result, Status } from "./result.js";
export type { Store, StoreOptions } from "./results.js";
export type { Snapshots } from "./snapshot.js";
export { type Sql, sql } from "./sql.js";
export type { SqlQuery, SqlResult, SqlText } from "./sql-statement.js";
export type { Column } from "./sql-values.js";
export { Datetime, Decimal, Duration, format, Range, RecordId, Table, Uuid } from "./values.js";
export type { Bound, Row, Variables } from "./values.js";
export type { WriteOptions, Written } from "./writes.js";
