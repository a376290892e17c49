// Lays optimistic writes over one result's real rows.
//
// A write's change must be laid over rows that lack the write, and dropped with the first rows that hold it. But from
// when it is sent until its position is known, a checkpoint may do either:
//
//     ── lacks it ──┤ sent ├── in doubt ──┤ confirmed ├── holds it ──
//
// So while a write that changes this result is in doubt, the overlay keeps the last real rows that were not. The
// exception is a write that creates a row with a known id: the real rows themselves then show whether they hold it.
import { report } from "./errors.js";
import { isSame, keepIfEqual, LOADING, type Result } from "./result.js";
import { format, RecordId, type Row } from "./values.js";

/** How far a write has come. Times are by `tick`. */
export interface Progress {
  /** The id of the row that it creates, as text. */
  readonly creates?: string;
  sentAt?: number;
  /** Every checkpoint from this time on holds it. */
  heldFrom?: number;
  hasFailed?: boolean;
}

type Update = (rows: readonly unknown[]) => readonly unknown[];

type Effect = "nothing" | "creates" | "changes";

interface Layer {
  write: Progress;
  update: Update;
  /** What `update` did when it last ran. */
  effect?: Effect;
}

type Rows = Pick<Result<unknown>, "rows" | "keys" | "columns" | "pending">;

const holds = ({ write }: Layer, at: number) => write.heldFrom !== undefined && at >= write.heldFrom;
const lacks = ({ write }: Layer, at: number) => write.sentAt === undefined || at < write.sentAt;
const isInDoubt = (layer: Layer, at: number) => !holds(layer, at) && !lacks(layer, at);

function idOf(row: unknown): string | undefined {
  const id = (row as Row | undefined)?.id;
  return id === undefined || id === null ? undefined : format(id);
}

/** Runs the application's function. If it throws, it has no effect. */
function run({ write, update }: Layer, before: readonly unknown[]): { rows: readonly unknown[]; effect: Effect } {
  let rows = before;
  try {
    // A copy, so that `sort` or `push` in that function does no harm.
    rows = [...update([...before])];
  } catch (error) {
    report(error);
  }
  if (isSame(before, rows)) return { rows, effect: "nothing" };
  const count = (list: readonly unknown[]) => list.filter((row) => idOf(row) === write.creates).length;
  return { rows, effect: write.creates !== undefined && count(rows) > count(before) ? "creates" : "changes" };
}

export class Overlay {
  #layers: Layer[] = [];
  /** The latest real rows about which no layer was in doubt. */
  #base?: Rows;
  /** The ids of rows that were first shown as optimistic ones. They keep the keys that they had then. */
  #added = new Set<string>();
  #last?: { base: Rows; layers: Layer[]; output: Rows };
  #shown: Result<unknown> = LOADING;

  add(write: Progress, update: Update): void {
    this.#layers = [...this.#layers, { write, update }];
  }

  /** Gives rows the keys that they have in another window of the same query. */
  takeKeysOf(other: Overlay): void {
    this.#added = new Set(other.#added);
  }

  /** Notes the writes whose created row is among these real ones. */
  recognize(rows: readonly unknown[], at: number): void {
    for (const layer of this.#layers) {
      const { write } = layer;
      if (write.creates === undefined || holds(layer, at)) continue;
      if (!rows.some((row) => idOf(row) === write.creates)) continue;
      // A row of another table may have the same id, so only a result that the write adds its row to can tell.
      if (layer.effect === "creates" || run(layer, rows).effect === "creates") write.heldFrom = at;
    }
  }

  /** The result to show, given the real one and when that was last known to be right. */
  over(real: Result<unknown>, at: number): Result<unknown> {
    this.#layers = this.#layers.filter(({ write }) => !write.hasFailed);
    const hasRows = real.status !== "loading" && real.status !== "error";
    if (!hasRows) {
      // The first rows will come with a later checkpoint, which holds all that is confirmed.
      this.#layers = this.#layers.filter(({ write }) => write.heldFrom === undefined);
      this.#base = this.#last = undefined;
      return (this.#shown = real);
    }
    if (!this.#layers.length && !this.#added.size && !this.#last) {
      this.#base = real;
      return (this.#shown = keepIfEqual(this.#shown, real));
    }

    // Finds each layer's effect.
    this.#applyLayers(this.#base ?? real);
    if (!this.#layers.some((layer) => isInDoubt(layer, at) && layer.effect === "changes")) {
      this.#base = real;
      const isOver = (layer: Layer) => holds(layer, at) || (isInDoubt(layer, at) && layer.effect === "nothing");
      this.#layers = this.#layers.filter((layer) => !isOver(layer));
    }
    // It was opened while a write was in doubt.
    if (!this.#base) return (this.#shown = keepIfEqual(this.#shown, { ...LOADING, error: real.error }));

    const output = this.#applyLayers(this.#base);
    if (!this.#layers.length && !this.#added.size) this.#last = undefined;
    const { status, error } = real;
    return (this.#shown = keepIfEqual(this.#shown, { ...output, status, ...(error && { error }) }));
  }

  #applyLayers(base: Rows): Rows {
    const last = this.#last;
    const layers = this.#layers;
    const isSameBase = last?.base.rows === base.rows && last.base.keys === base.keys;
    if (isSameBase && last.base.columns === base.columns && isSame(last.layers, layers)) return last.output;

    let { rows } = base;
    let keys = this.#keysOfReal(base);
    const changed = new Set<string>();
    for (const layer of layers) {
      const next = run(layer, rows);
      layer.effect = next.effect;
      if (next.effect === "nothing") continue;
      keys = this.#keysAfter({ rows, keys }, next.rows, changed);
      rows = next.rows;
    }
    const ids = new Set(this.#added.size ? rows.map(idOf) : []);
    for (const id of this.#added) if (!ids.has(id)) this.#added.delete(id);

    const pending = new Set(keys.filter((key) => changed.has(key)));
    if (isSame(keys, this.#shown.keys)) keys = this.#shown.keys;
    const { columns } = base;
    const output = { rows, keys, ...(columns && { columns }), ...(pending.size > 0 && { pending }) };
    this.#last = { base, layers, output };
    return output;
  }

  #keysOfReal({ rows, keys }: Rows): readonly string[] {
    if (!this.#added.size) return keys;
    // A join may give an id twice.
    const unclaimed = new Set<string | undefined>(this.#added);
    return keys.map((key, at) => (unclaimed.delete(idOf(rows[at])) ? `added ${idOf(rows[at])}` : key));
  }

  /** Gives each row the key of the row that it is, or replaces. Adds those of new and replaced rows to `changed`. */
  #keysAfter(before: Rows, rows: readonly unknown[], changed: Set<string>): string[] {
    const places = new Map<unknown, number[]>();
    before.rows.forEach((row, at) => places.set(row, [...(places.get(row) ?? []), at]));
    const origins = rows.map((row) => places.get(row)?.shift());
    const gone = new Set([...places.values()].flat());
    const taken = new Set(before.keys);

    return rows.map((row, at) => {
      const origin = origins[at];
      if (origin !== undefined) return before.keys[origin]!;
      const id = idOf(row);
      // A row with no id, such as a count, replaces the one that stood in its place.
      const replaced = id === undefined ? at : [...gone].find((place) => idOf(before.rows[place]) === id);
      const key = gone.delete(replaced!) ? before.keys[replaced!]! : this.#newKey(row, taken);
      changed.add(key);
      return key;
    });
  }

  #newKey(row: unknown, taken: Set<string>): string {
    const id = idOf(row);
    // A record id is the key that the server will give it.
    const isRecord = (row as Row | undefined)?.id instanceof RecordId;
    const wanted = isRecord ? id! : `added ${id ?? format(row)}`;
    let key = wanted;
    for (let number = 2; taken.has(key); number++) key = `${wanted} ${number}`;
    taken.add(key);
    if (id !== undefined && !isRecord) this.#added.add(id);
    return key;
  }
}
