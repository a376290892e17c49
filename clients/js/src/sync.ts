// A SYNC result: buffers changes, and applies them at checkpoints.
import { type LqrouterError, tell } from "./errors.js";
import { type Operation, patch } from "./patch.js";
import type { Frame } from "./socket.js";
import type { Column } from "./sql-values.js";
import { type Checkpoint, type LiveQuery, Subscription } from "./subscriptions.js";
import { format, type Row } from "./values.js";

/**
 * - `loading`: the first rows have not come yet.
 * - `live`: the rows are the query's result, and follow it.
 * - `stale`: the same, but the server is far behind its source.
 * - `reconnecting`: the rows are the last that were known.
 * - `error`: there are no rows, and `error` says why.
 */
export type Status = "loading" | "live" | "stale" | "reconnecting" | "error";

export interface Result<T = Row> {
  readonly rows: readonly T[];
  /** Each row's key, whatever the query selects. In SurrealQL it is the record id or the group, as text. */
  readonly keys: readonly string[];
  /** Of a SQL query, once its rows have come. */
  readonly columns?: readonly Column[];
  readonly status: Status;
  /** Why it failed, or why it is still loading or reconnecting. */
  readonly error?: LqrouterError;
}

export const LOADING: Result<never> = { rows: [], keys: [], status: "loading" };

interface Change {
  op: "enter" | "update" | "leave" | "delete";
  record: unknown;
  result?: unknown;
  index?: number;
}

const isSame = (a: readonly unknown[], b: readonly unknown[]) =>
  a.length === b.length && a.every((item, at) => item === b[at]);

export class Sync<Query extends LiveQuery = LiveQuery> extends Subscription<Query> {
  result: Result<unknown> = LOADING;
  /** Each listener, with the result that it was last given. */
  readonly listeners = new Set<{ listener: (result: Result<unknown>) => void; told?: Result<unknown> }>();
  /** It has failed for good. */
  hasEnded = false;
  /** As the server sent them. */
  protected rows = new Map<string, unknown>();
  /** The keys in order, if the query has ORDER BY. */
  #order: string[] = [];
  /** Where `rows` stand. Without it, the next changes are the whole result. */
  #position?: { handle: string; cursor: string };
  protected buffer: Change[] = [];
  /** From the last READY. Set while checkpoints speak for this result. */
  protected handle?: string;
  protected columns?: Column[];

  override resumesFrom(): unknown {
    return this.#position;
  }

  receive(frame: Frame & { changes?: Change[]; handle?: string }): void {
    if (frame.action === "ROWS") for (const change of frame.changes!) this.buffer.push(change);
    if (frame.action === "READY") this.handle = frame.handle;
    if (frame.action === "RESET") {
      // The old rows stay in view until all the new ones have come.
      this.#position = undefined;
      this.interrupt();
    }
  }

  override checkpoint({ cursor, stale }: Checkpoint): void {
    if (!this.handle) return;
    let { rows, keys } = this.result;
    if (this.buffer.length || this.#position?.handle !== this.handle) {
      this.#apply();
      const newKeys = this.#order.length ? [...this.#order] : [...this.rows.keys()];
      const newRows = newKeys.map((key) => this.present(this.rows.get(key)));
      if (!isSame(keys, newKeys)) keys = newKeys;
      if (!isSame(rows, newRows)) rows = newRows;
    }
    this.#position = { handle: this.handle, cursor };
    const { columns } = this;
    this.#show({ rows, keys, ...(columns && { columns }), status: stale ? "stale" : "live" });
  }

  protected keyOf(record: unknown): string {
    return format(record);
  }

  protected isUnchanged(before: unknown, row: unknown): boolean {
    return format(before) === format(row);
  }

  /** A row as the application gets it. */
  protected present(row: unknown): unknown {
    return row;
  }

  #apply(): void {
    const old = this.rows;
    if (!this.#position) [this.rows, this.#order] = [new Map<string, unknown>(), []];
    const [rows, order] = [this.rows, this.#order];
    for (const { op, record, result, index } of this.buffer.splice(0)) {
      const key = this.keyOf(record);
      const before = old.get(key);
      if (order.length && rows.has(key)) order.splice(order.indexOf(key), 1);
      if (op === "leave" || op === "delete") {
        rows.delete(key);
        continue;
      }
      const row = this.query.isDiff && op === "update" ? patch(rows.get(key), result as Operation[]) : result;
      // A row that only moved, or that came again after a RESET, stays the same object.
      rows.set(key, before !== undefined && this.isUnchanged(before, row) ? before : row);
      if (index !== undefined) order.splice(index, 0, key);
    }
  }

  interrupt(error?: LqrouterError): void {
    const { status } = this.result;
    this.buffer = [];
    this.handle = undefined;
    if (status !== "error")
      this.#show({ ...this.result, status: status === "loading" ? status : "reconnecting", error });
  }

  fail(error: LqrouterError, isFinal: boolean): void {
    this.hasEnded = isFinal;
    this.buffer = [];
    this.rows = new Map();
    this.handle = this.#position = undefined;
    this.#show({ ...LOADING, status: "error", error });
  }

  #show(next: Result<unknown>): void {
    const parts = ({ rows, keys, columns, status, error }: Result<unknown>) => [
      rows,
      keys,
      columns,
      status,
      error?.message,
      error?.sqlstate,
    ];
    if (!isSame(parts(this.result), parts(next))) this.result = next;
  }

  publish(): void {
    for (const entry of this.listeners) {
      if (entry.told !== this.result) tell(entry.listener, (entry.told = this.result));
    }
  }
}
