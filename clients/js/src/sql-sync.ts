// A live SQL result. It keeps the rows as the server sent them, and decodes each once, when it enters or changes.
import type { Frame } from "./socket.js";
import type { SqlStatement } from "./sql-statement.js";
import type { Column } from "./sql-values.js";
import type { Checkpoint } from "./subscriptions.js";
import { Sync } from "./sync.js";
import { format } from "./values.js";

export class SqlSync extends Sync<SqlStatement> {
  override readonly needsGrants = true;
  /** The application's row for each of the server's, under the present columns. */
  #decoded = new WeakMap<object, unknown>();
  #hasNewColumns = false;

  override receive(frame: Frame & { columns?: Column[] }): void {
    if (frame.action === "READY" && format(frame.columns) !== format(this.columns)) {
      this.columns = frame.columns;
      this.#decoded = new WeakMap();
      this.#hasNewColumns = true;
    }
    super.receive(frame);
  }

  /** Rows come before the READY that describes them, so they cannot be decoded as they arrive. */
  override beforeCheckpoint(): Promise<void> | undefined {
    if (!this.handle) return undefined;
    // Only a record's last change counts. An earlier one may have other columns.
    const latest = new Map(this.#hasNewColumns && this.resumesFrom() ? this.rows : []);
    for (const { op, record, result } of this.buffer) {
      if (op === "leave" || op === "delete") latest.delete(this.keyOf(record));
      else latest.set(this.keyOf(record), result);
    }
    return latest.size ? this.#decode([...latest.values()] as object[]) : undefined;
  }

  async #decode(rows: object[]): Promise<void> {
    const decoded = this.#decoded;
    const read = await this.query.read(rows, this.columns!);
    rows.forEach((row, at) => decoded.set(row, read[at]));
  }

  override checkpoint(checkpoint: Checkpoint): void {
    if (this.handle) this.#hasNewColumns = false;
    super.checkpoint(checkpoint);
  }

  protected override keyOf(record: unknown): string {
    return record as string;
  }

  protected override isUnchanged(before: unknown, row: unknown): boolean {
    return this.#decoded.has(before as object) && super.isUnchanged(before, row);
  }

  protected override present(row: unknown): unknown {
    return this.#decoded.get(row as object);
  }
}
