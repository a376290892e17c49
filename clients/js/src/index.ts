// The package's surface. docs/client.md is its manual.
// To keep it small, the build shortens the properties in package.json's `config.internal`. So none of those names
// can be that of a public property, or of a field that is read from the wire.
export { type Client, createClient, type Outcome, type Store } from "./client.js";
export type { ConnectionState, Options } from "./connection.js";
export { type ErrorKind, LqrouterError, type Position } from "./errors.js";
export type { Change, Changes, ChangesOptions, Commit } from "./feed.js";
export type { Notification } from "./plain.js";
export type { Result, Status } from "./sync.js";
export { Datetime, Decimal, Duration, format, Range, RecordId, Table, Uuid } from "./values.js";
export type { Bound, Row, Variables } from "./values.js";
