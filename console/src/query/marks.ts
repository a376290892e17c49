// What changed between two states of a live result, for as long as that is highlighted.
import { format, type Row } from "lqrouter";

export interface Marked {
  key: string;
  row: unknown;
  mark?: { kind: "entered" | "changed" | "left"; fields: string[]; until: number };
}

/** In ms. */
export const MARK_TIME = 3000;
/** A busy window would otherwise fill with the rows that it has lost. */
const MOST_LEFT = 10;

export const isRow = (value: unknown): value is Row =>
  value instanceof Object && Object.getPrototypeOf(value) === Object.prototype;

/** A SQL row is a list, and its fields go by their positions. */
export function fieldsOf(row: unknown, isSql = false): Row {
  if (isSql) return { ...(row as Row) };
  return isRow(row) ? row : { value: row };
}

function changedFields(before: unknown, after: unknown, isSql: boolean): string[] {
  const [old, fresh] = [before, after].map((row) => new Map(Object.entries(fieldsOf(row, isSql))));
  const names = new Set([...old!.keys(), ...fresh!.keys()]);
  return [...names].filter((name) => format(old!.get(name)) !== format(fresh!.get(name)));
}

export interface Change {
  /** What is on screen, and what is to be. Both may be only the start of the result. */
  shown: Marked[];
  next: Marked[];
  /** The keys of the whole result, before and after. */
  had: ReadonlySet<string>;
  has: ReadonlySet<string>;
  isSql: boolean;
}

/** The next rows with their marks, and among them those that have left, each after the row that it followed. */
export function mark({ shown, next, had, has, isSql }: Change, now: number): Marked[] {
  const until = now + MARK_TIME;
  const old = new Map(shown.map((entry) => [entry.key, entry]));
  const marked = next.map((entry): Marked => {
    const before = old.get(entry.key);
    if (!had.has(entry.key)) return { ...entry, mark: { kind: "entered", fields: [], until } };
    // The client keeps an unchanged row the same object.
    if (!before || before.row === entry.row) return before ?? entry;
    return { ...entry, mark: { kind: "changed", fields: changedFields(before.row, entry.row, isSql), until } };
  });
  const gone = shown.filter(({ key }) => !has.has(key));
  const left = gone.map((entry): Marked => ({
    ...entry,
    mark: had.has(entry.key) ? { kind: "left", fields: [], until } : entry.mark,
  }));
  const latest = left.toSorted((a, b) => b.mark!.until - a.mark!.until).slice(0, MOST_LEFT);
  let place = 0;
  for (const { key } of shown) {
    const entry = latest.find((entry) => entry.key === key);
    if (entry) marked.splice(place++, 0, entry);
    else if (has.has(key)) place = marked.findIndex((entry) => entry.key === key) + 1 || place;
  }
  return marked;
}

export const expire = (shown: Marked[], now: number): Marked[] =>
  shown.flatMap((entry) => {
    if (!entry.mark || entry.mark.until > now) return [entry];
    return entry.mark.kind === "left" ? [] : [{ key: entry.key, row: entry.row }];
  });
