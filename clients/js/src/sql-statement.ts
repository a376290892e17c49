// A SQL query, however it was written, as requests to the method `sql`.
import { copy } from "./codec.js";
import { type DrizzleQuery, fromDrizzle } from "./drizzle.js";
import { fromKysely, type KyselyQuery } from "./kysely.js";
import type { Sql } from "./sql.js";
import type { Source } from "./sql-source.js";
import { type Column, readRow, readValue, toParameter } from "./sql-values.js";
import { Statement } from "./statement.js";
import type { Row } from "./values.js";

/** Text with `$1`, `$2` and so on, as node-postgres takes it. */
export interface SqlText {
  text: string;
  values?: readonly unknown[];
  /** Gives each row as a list, so that two columns may have one name. */
  rowMode?: "array";
  /** Leaves each value as the server sent it: what `to_jsonb` gives, with a `Decimal` for an exact number. */
  raw?: boolean;
}

export type SqlQuery<T = Row> = Sql<T> | SqlText | KyselyQuery<T> | DrizzleQuery<T>;

export interface SqlResult<T = Row> {
  rows: T[];
  columns: Column[];
  /** The commit that the rows are of. */
  versionstamp?: number;
  /** The answer to `EXPLAIN LIVE`, which has no rows. */
  plan?: Row;
}

function sourceOf(query: SqlQuery<unknown>): Source {
  const has = (method: string) => typeof (query as unknown as Row | undefined)?.[method] === "function";
  if (has("compile") && has("clearWhere")) return fromKysely(query as KyselyQuery<unknown>);
  if (has("toSQL") && has("prepare")) return fromDrizzle(query as DrizzleQuery<unknown>);
  const { text, values = [], rowMode, raw = false } = (query ?? {}) as SqlText;
  if (typeof text !== "string" || !Array.isArray(values)) {
    throw new TypeError(
      "A query is text, sql`…`, { text, values }, a named query, or a select builder of Kysely or Drizzle",
    );
  }
  const arrays = rowMode === "array";
  const readList = (row: unknown, columns: Column[]) =>
    columns.map(({ type }, at) => readValue((row as unknown[])[at], type));
  const readOne = arrays ? readList : readRow;
  const read = (rows: unknown[], columns: Column[]) => (raw ? rows : rows.map((row) => readOne(row, columns)));
  return { text, values, arrays, read, shape: raw, isCustom: false };
}

export function sqlStatement(query: SqlQuery<unknown>): Statement {
  const source = sourceOf(query);
  return new Statement("sql", source.text, copy(toParameter(source.values) as unknown[]), source);
}
