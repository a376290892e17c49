// A SQL query, however it was written, as requests to the method `sql`.
import { copy } from "./codec.js";
import { type DrizzleQuery, fromDrizzle } from "./drizzle.js";
import { LqrouterError } from "./errors.js";
import { fromKysely, type KyselyQuery } from "./kysely.js";
import type { Reply, Socket } from "./socket.js";
import type { Sql } from "./sql.js";
import type { Source } from "./sql-source.js";
import { type Column, readRow, readValue, toParameter } from "./sql-values.js";
import type { LiveQuery } from "./subscriptions.js";
import { format, type Row, type Uuid } from "./values.js";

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
    throw new TypeError("A query is text, sql`…`, { text, values }, or a select builder of Kysely or Drizzle");
  }
  const arrays = rowMode === "array";
  const readList = (row: unknown, columns: Column[]) =>
    columns.map(({ type }, at) => readValue((row as unknown[])[at], type));
  const readOne = arrays ? readList : readRow;
  const read = (rows: unknown[], columns: Column[]) => (raw ? rows : rows.map((row) => readOne(row, columns)));
  return { text, values, arrays, read, shape: raw, isCustom: false };
}

export class SqlStatement implements LiveQuery {
  /** Equal for equal queries, though each was built afresh. */
  readonly key: string;
  readonly isShareable: boolean;
  #source: Source;
  #values: unknown;

  constructor(query: SqlQuery<unknown>) {
    const { text, values, arrays, shape, isCustom } = (this.#source = sourceOf(query));
    this.#values = copy(toParameter(values));
    this.key = format([text, this.#values, arrays, shape]);
    this.isShareable = !isCustom;
  }

  params(options?: Row): unknown[] {
    const { text, arrays } = this.#source;
    return [text, this.#values, { arrays, ...options }];
  }

  subscribe(socket: Socket, since: unknown, reply: Reply<Uuid>): void {
    socket.send<{ id?: Uuid }>("sql", this.params({ live: true, since: since ?? null }), (error, result) => {
      if (error) reply(this.locate(error));
      else if (result?.id) reply(undefined, result.id);
      else reply(new LqrouterError("invalid", "This statement has no rows to keep. Run it with query"));
    });
  }

  /** The server's rows as the application's. */
  async read(rows: unknown[], columns: Column[]): Promise<unknown[]> {
    try {
      const read = await this.#source.read(rows, columns);
      if (read.length !== rows.length) throw new Error("a plugin added or removed rows");
      return read;
    } catch (error) {
      throw new LqrouterError("invalid", `The rows could not be decoded: ${String(error)}`, error);
    }
  }

  /** Gives an error the line and column of its offset. */
  locate(error: LqrouterError): LqrouterError {
    if (!error.offset) return error;
    // The server counts characters, where JavaScript counts their halves.
    const before = [...this.#source.text].slice(0, error.offset - 1);
    const line = before.filter((character) => character === "\n").length + 1;
    error.position = { line, column: before.length - before.lastIndexOf("\n") };
    return error;
  }
}
