// A SYNC result: buffers changes, and applies them at checkpoints. It keeps the rows as the server sent them, and
// decodes each row of SQL once, when it enters or changes.
import { tick } from "./clock.js";
import { type LqrouterError, tell } from "./errors.js";
import { Overlay } from "./overlay.js";
import { type Operation, patch } from "./patch.js";
import { isSame, keepIfEqual, LOADING, type Result } from "./result.js";
import type { Frame } from "./socket.js";
import type { Column } from "./sql-values.js";
import type { Statement } from "./statement.js";
import { type Checkpoint, Subscription } from "./subscriptions.js";
import { format } from "./values.js";

/** The operand of `since`. `text` and `values` are there if the rows are of another window. */
interface Position {
  handle: string;
  cursor: string;
  text?: string;
  values?: unknown;
}

/** All that it takes to show a result again and resume it. The rows are as the server sent them. */
export interface Saved {
  rows: unknown[];
  keys: readonly string[];
  columns?: Column[];
  isOrdered: boolean;
  position: Position;
}

interface Change {
  op: "enter" | "update" | "leave" | "delete";
  record: unknown;
  result?: unknown;
  index?: number;
}

/** In SQL a record is text already. */
export const keyOf = (record: unknown): string => (typeof record === "string" ? record : format(record));

export class Sync extends Subscription<Statement> {
  /** Without optimistic writes. */
  real: Result<unknown> = LOADING;
  readonly overlay = new Overlay();
  /** Each listener, with the result that it was last given. */
  readonly listeners = new Set<{ listener: (result: Result<unknown>) => void; told?: Result<unknown> }>();
  /** It has failed for good. */
  hasEnded = false;
  /** The cache is being read, and may give a position to resume from. */
  restoring?: Promise<void>;
  /** Hears of each checkpoint and failure, whether or not the application listens. */
  observer?: () => void;
  /** When the real rows were last known to be right, by `tick`. */
  #at = 0;
  #rows = new Map<string, unknown>();
  /** The keys in order, if the query has ORDER BY. */
  #order: string[] = [];
  /** Where the rows stand. Without it, the next changes are the whole result. */
  #position?: Position;
  #buffer: Change[] = [];
  /** From the last READY. Set while checkpoints speak for this result. */
  #handle?: string;
  #columns?: Column[];
  #hasNewColumns = false;
  /** The application's row for each of the server's, under the present columns. */
  #decoded = new WeakMap<object, unknown>();

  constructor(statement: Statement) {
    super(statement);
    this.needsGrants = statement.method !== "query";
  }

  /** What the application sees. */
  get result(): Result<unknown> {
    return this.overlay.over(this.real, this.#at);
  }

  override resumesFrom(): unknown {
    return this.#position;
  }

  override prepare(): Promise<void> | undefined {
    return this.restoring;
  }

  receive(frame: Frame & { changes?: Change[]; handle?: string; columns?: Column[] }): void {
    if (frame.action === "ROWS") for (const change of frame.changes!) this.#buffer.push(change);
    if (frame.action === "READY") {
      this.#handle = frame.handle;
      if (format(frame.columns) !== format(this.#columns)) {
        this.#columns = frame.columns;
        this.#decoded = new WeakMap();
        this.#hasNewColumns = true;
      }
    }
    if (frame.action === "RESET") {
      // The old rows stay in view until all the new ones have come.
      this.#position = undefined;
      this.interrupt();
    }
  }

  /** Rows come before the READY that describes them, so they cannot be decoded as they arrive. */
  override beforeCheckpoint(): Promise<void> | undefined {
    if (!this.#handle || !this.#columns) return undefined;
    // Only a record's last change counts. An earlier one may have other columns.
    const latest = new Map(this.#hasNewColumns && this.#position ? this.#rows : []);
    for (const { op, record, result } of this.#buffer) {
      if (op === "leave" || op === "delete") latest.delete(keyOf(record));
      else latest.set(keyOf(record), result);
    }
    return latest.size ? this.#decode([...latest.values()]) : undefined;
  }

  async #decode(rows: unknown[]): Promise<void> {
    const decoded = this.#decoded;
    const read = await this.query.read(rows, this.#columns);
    rows.forEach((row, at) => decoded.set(row as object, read[at]));
  }

  override checkpoint({ cursor, stale, at }: Checkpoint): void {
    if (!this.#handle) return;
    const hasChanged = this.#buffer.length > 0 || this.#hasNewColumns || this.#position?.handle !== this.#handle;
    if (hasChanged) this.#apply();
    this.#hasNewColumns = false;
    this.#position = { handle: this.#handle, cursor };
    this.#showRows(stale ? "stale" : "live", at, hasChanged || this.real.status === "loading");
    this.observer?.();
  }

  #showRows(status: Result["status"], at: number, hasChanged: boolean): void {
    const columns = this.#columns;
    let { rows, keys } = this.real;
    if (hasChanged) {
      const newKeys = this.#order.length ? [...this.#order] : [...this.#rows.keys()];
      const sent = newKeys.map((key) => this.#rows.get(key));
      const newRows = columns ? sent.map((row) => this.#decoded.get(row as object)) : sent;
      if (!isSame(keys, newKeys)) keys = newKeys;
      if (!isSame(rows, newRows)) rows = newRows;
    }
    this.#at = at;
    this.#show({ rows, keys, ...(columns && { columns }), status });
    this.recognizeWrites();
  }

  /** Looks for rows that pending writes create. All results do so before any is drawn. */
  recognizeWrites(): void {
    this.overlay.recognize(this.real.rows, this.#at);
  }

  #apply(): void {
    const old = this.#rows;
    if (!this.#position) [this.#rows, this.#order] = [new Map<string, unknown>(), []];
    const [rows, order] = [this.#rows, this.#order];
    for (const { op, record, result, index } of this.#buffer.splice(0)) {
      const key = keyOf(record);
      const before = old.get(key);
      if (order.length && rows.has(key)) order.splice(order.indexOf(key), 1);
      if (op === "leave" || op === "delete") {
        rows.delete(key);
        continue;
      }
      const row = this.query.isDiff && op === "update" ? patch(rows.get(key), result as Operation[]) : result;
      // A row that only moved, or that came again after a RESET, stays the same object.
      rows.set(key, this.#isUnchanged(before, row) ? before : row);
      if (index !== undefined) order.splice(index, 0, key);
    }
  }

  #isUnchanged(before: unknown, row: unknown): boolean {
    if (before === undefined || (this.#columns && !this.#decoded.has(before as object))) return false;
    return format(before) === format(row);
  }

  /** Nothing if it cannot be resumed as it stands. */
  save(): Saved | undefined {
    const position = this.#position;
    if (!position || this.#hasNewColumns || this.real.status === "loading") return undefined;
    const { keys } = this.real;
    const rows = keys.map((key) => this.#rows.get(key));
    return { rows, keys, columns: this.#columns, isOrdered: this.#order.length > 0, position };
  }

  /** Shows saved rows, and resumes from them. `decoded` has each as the application gets it. */
  restore(saved: Saved, decoded: readonly unknown[]): void {
    this.#load(saved, decoded);
    this.#showRows("cached", tick(), true);
  }

  /** Resumes from a smaller window of the same query, so that only the added rows are sent. */
  growFrom(smaller: Sync): void {
    const saved = smaller.save();
    if (!saved) return;
    const { text, values } = smaller.query;
    const position = { ...saved.position, values, ...(text !== this.query.text && { text }) };
    this.#load({ ...saved, position }, smaller.real.rows);
    this.overlay.takeKeysOf(smaller.overlay);
  }

  #load({ rows, keys, columns, isOrdered, position }: Saved, decoded: readonly unknown[]): void {
    this.#rows = new Map(keys.map((key, at) => [key, rows[at]]));
    this.#order = isOrdered ? [...keys] : [];
    this.#position = position;
    this.#columns = columns;
    if (columns) rows.forEach((row, at) => this.#decoded.set(row as object, decoded[at]));
  }

  interrupt(error?: LqrouterError): void {
    const { status } = this.real;
    this.#buffer = [];
    this.#handle = undefined;
    if (status === "error") return;
    this.#show({ ...this.real, status: status === "loading" || status === "cached" ? status : "reconnecting", error });
  }

  fail(error: LqrouterError, isFinal: boolean): void {
    this.hasEnded = isFinal;
    this.#dropRows();
    this.#show({ ...LOADING, status: "error", error });
    this.observer?.();
  }

  /** The rows were another user's. */
  forget(): void {
    this.#dropRows();
    // A new object, so that listeners hear of the new user also while it was loading.
    this.real = { ...LOADING };
  }

  #dropRows(): void {
    this.#buffer = [];
    this.#rows = new Map();
    this.#handle = this.#position = undefined;
  }

  #show(next: Result<unknown>): void {
    this.real = keepIfEqual(this.real, next);
  }

  publish(): void {
    // The overlay must see every state, also while nobody listens.
    void this.result;
    for (const entry of this.listeners) {
      const { result } = this;
      if (entry.told !== result) tell(entry.listener, (entry.told = result));
    }
  }
}
