// What an application is given of a query that is kept live.
import type { LqrouterError } from "./errors.js";
import type { Column } from "./sql-values.js";
import type { Row } from "./values.js";

/**
 * - `loading`: the first rows have not come yet.
 * - `cached`: the rows are from a snapshot or the cache, and the server has not confirmed them yet.
 * - `live`: the rows are the query's result, and follow it.
 * - `stale`: the same, but the server is far behind its source.
 * - `reconnecting`: the rows are the last that were known.
 * - `error`: there are no rows, and `error` says why.
 */
export type Status = "loading" | "cached" | "live" | "stale" | "reconnecting" | "error";

export interface Result<T = Row> {
  readonly rows: readonly T[];
  /** Each row's key, whatever the query selects. In SurrealQL it is the record id or the group, as text. */
  readonly keys: readonly string[];
  /** Of a SQL query, once its rows have come. */
  readonly columns?: readonly Column[];
  /** The keys of the rows that optimistic writes have added or changed, while there are any. */
  readonly pending?: ReadonlySet<string>;
  readonly status: Status;
  /** Why it failed, or why it is still loading or reconnecting. */
  readonly error?: LqrouterError;
}

export const LOADING: Result<never> = { rows: [], keys: [], status: "loading" };

export const isSame = (a: readonly unknown[], b: readonly unknown[]): boolean =>
  a.length === b.length && a.every((item, at) => Object.is(item, b[at]));

/** Gives `before` if `next` would be drawn the same. */
export function keepIfEqual(before: Result<unknown>, next: Result<unknown>): Result<unknown> {
  const parts = ({ rows, keys, columns, pending, status, error }: Result<unknown>) => [
    rows,
    keys,
    columns,
    pending,
    status,
    error?.message,
    error?.sqlstate,
  ];
  return isSame(parts(before), parts(next)) ? before : next;
}
