// The package's surface. docs/client.md is its manual.
export { type Client, createClient, type Outcome, type Store } from "./client.js";
export type { ConnectionState, Language, Options } from "./connection.js";
export { type ErrorKind, LqrouterError, type Position } from "./errors.js";
export type { Change, Changes, ChangesOptions, Commit } from "./feed.js";
export type { Notification } from "./plain.js";
export { type Sql, sql } from "./sql.js";
export type { SqlQuery, SqlResult, SqlText } from "./sql-statement.js";
export type { Column } from "./sql-values.js";
export type { Result, Status } from "./sync.js";
export { Datetime, Decimal, Duration, format, Range, RecordId, Table, Uuid } from "./values.js";
export type { Bound, Row, Variables } from "./values.js";
