// The values that JavaScript has no type for, and any value as query text.

export type Row = Record<string, unknown>;
export type Variables = Record<string, unknown>;

/** Prints as its text, also in JSON. */
abstract class Printable {
  abstract toString(): string;

  toJSON(): string {
    return this.toString();
  }
}

abstract class Textual extends Printable {
  constructor(readonly text: string) {
    super();
  }

  toString(): string {
    return this.text;
  }
}

/** An exact number, such as `new Decimal("19.99")`. */
export class Decimal extends Textual {
  declare private decimal: never;
}

/** A table's name, where a query needs a table and not text. */
export class Table extends Textual {
  declare private table: never;
}

/** A uuid, from its hyphenated text. */
export class Uuid extends Textual {
  declare private uuid: never;

  constructor(text: string) {
    if (!/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(text)) throw new TypeError(`Not a uuid: ${text}`);
    super(text.toLowerCase());
  }
}

/** `new RecordId("issues", 1)` is `issues:1`. Compare ids with `equals`, or by their text. */
export class RecordId<Key = unknown> extends Printable {
  constructor(
    readonly table: string,
    readonly key: Key,
  ) {
    super();
  }

  equals(other: unknown): boolean {
    return format(this) === format(other);
  }

  toString(): string {
    return `${formatName(this.table)}:${formatKey(this.key)}`;
  }
}

/** A `Date` that also keeps the nanoseconds past its millisecond, so that it compares equal when it is sent back. */
export class Datetime extends Date {
  constructor(
    time: number | string,
    readonly nanoseconds = 0,
  ) {
    super(time);
  }

  override toJSON(): string {
    return this.toISOString()
      .replace("Z", `${String(this.nanoseconds).padStart(6, "0")}Z`)
      .replace(/\.?0*Z/, "Z");
  }
}

const UNITS = Object.entries({
  y: 31536e12,
  w: 6048e11,
  d: 864e11,
  h: 36e11,
  m: 6e10,
  s: 1e9,
  ms: 1e6,
  µs: 1e3,
  ns: 1,
});

export class Duration extends Printable {
  constructor(
    readonly seconds: number | bigint,
    readonly nanoseconds = 0,
  ) {
    super();
  }

  toString(): string {
    let rest = BigInt(this.seconds) * 1_000_000_000n + BigInt(this.nanoseconds);
    let text = "";
    for (const [unit, length] of UNITS) {
      const count = rest / BigInt(length);
      rest %= BigInt(length);
      if (count) text += count + unit;
    }
    return text || "0ns";
  }
}

export interface Bound {
  value: unknown;
  inclusive: boolean;
}

/** A bound that is left out is open. */
export class Range extends Printable {
  constructor(
    readonly start?: Bound,
    readonly end?: Bound,
  ) {
    super();
  }

  toString(print = format): string {
    const { start, end } = this;
    const from = start ? print(start.value) + (start.inclusive ? "" : ">") : "";
    return `${from}..${end ? (end.inclusive ? "=" : "") + print(end.value) : ""}`;
  }
}

const ESCAPES: Record<string, string> = { "\0": "0", "\n": "n", "\r": "r", "\t": "t" };

function quote(text: string, mark: string): string {
  const escaped = text.replace(RegExp(`[\\\\${mark}\0\n\r\t]`, "g"), (found) => `\\${ESCAPES[found] ?? found}`);
  return mark + escaped + mark;
}

/** A name that is never read as a keyword. */
export const quoteName = (name: string): string => quote(name, "`");

const formatName = (name: string, mark = "`") => (/^[a-z_]\w*$/i.test(name) ? name : quote(name, mark));

function formatKey(key: unknown): string {
  if (key instanceof Range) return key.toString(formatKey);
  if (typeof key !== "string") return format(key);
  return /^[\d_]*[a-z]\w*$/i.test(key) ? key : quoteName(key);
}

export const hex = (bytes: Uint8Array): string =>
  Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");

/** A value as query text. Equal values give equal text, whatever the order of their fields. */
export function format(value: unknown): string {
  if (value === undefined) return "NONE";
  if (value === null) return "NULL";
  if (typeof value === "string") return quote(value, value.includes("'") ? '"' : "'");
  if (Array.isArray(value)) return `[${Array.from(value, format).join(", ")}]`;
  if (value instanceof Date) return `d'${value.toJSON()}'`;
  if (value instanceof Uint8Array) return `b"${hex(value).toUpperCase()}"`;
  if (value instanceof Uuid) return `u'${value.text}'`;
  if (value instanceof Decimal) return `${value.text}dec`;
  if (value instanceof Table) return `(<table> ${format(value.text)})`;
  if (value instanceof Set) return `<set> ${format([...value])}`;
  if (typeof value !== "object" || value instanceof Printable) return (value as Printable).toString();
  const fields = Object.keys(value).sort();
  return `{ ${fields.map((name) => `${formatName(name, '"')}: ${format((value as Row)[name])}`).join(", ")} }`;
}
